"""Computes the weighted median of each row's predictions without sorting.

Each row has a range that contains its median. Vectorized loops bisect the ranges of many rows at
once, until both bounds are the same prediction.
"""

import numpy as np

from libc.math cimport INFINITY

from boostcore._runtime.primitives cimport ceil_div, get_data_pointer, optimization_barrier
from boostcore._runtime.thread_pool cimport ThreadPool

cdef enum:
    N_LANES = 32  # rows processed together until all have converged
    N_UNSNAPPED_STEPS = 7  # a third of the cost; they leave few predictions in range

cdef struct MedianArgs:
    const double* predictions  # (n_estimators, n_rows)
    const double* weights
    Py_ssize_t n_estimators, n_rows
    double half
    double* medians


cdef inline Py_ssize_t bisect_ranges(
    MedianArgs args, Py_ssize_t start, Py_ssize_t n_rows, double* low, double* high,
    bint should_snap,
) noexcept nogil:
    """Halve each range and count the open ones. With `should_snap`, bounds are predictions."""
    cdef double[N_LANES] middle, weight, below, above
    cdef const double* values
    cdef Py_ssize_t i, estimator, n_open = 0
    cdef double value, estimator_weight
    for i in range(n_rows):
        middle[i] = low[i] / 2 + high[i] / 2
        middle[i] = middle[i] if (low[i] <= middle[i]) & (middle[i] < high[i]) else low[i]
        below[i] = low[i] if should_snap else middle[i]
        above[i] = high[i] if should_snap else middle[i]
        weight[i] = 0
    for estimator in range(args.n_estimators):
        values = args.predictions + estimator * args.n_rows + start
        estimator_weight = args.weights[estimator]
        optimization_barrier(values)
        for i in range(n_rows):
            value = values[i]
            weight[i] += estimator_weight if value <= middle[i] else 0
            if should_snap:
                below[i] = value if (value <= middle[i]) & (value > below[i]) else below[i]
                above[i] = value if (value > middle[i]) & (value < above[i]) else above[i]
    for i in range(n_rows):
        high[i] = below[i] if weight[i] >= args.half else high[i]
        low[i] = low[i] if weight[i] >= args.half else above[i]
        n_open += low[i] < high[i]
    return n_open


cdef inline void find_medians(MedianArgs args, Py_ssize_t start, Py_ssize_t n_rows) noexcept nogil:
    cdef double[N_LANES] low, high
    cdef const double* values
    cdef Py_ssize_t i, estimator
    for i in range(n_rows):
        low[i], high[i] = INFINITY, -INFINITY
    for estimator in range(args.n_estimators):
        values = args.predictions + estimator * args.n_rows + start
        optimization_barrier(values)
        for i in range(n_rows):
            low[i], high[i] = min(low[i], values[i]), max(high[i], values[i])
    for _ in range(N_UNSNAPPED_STEPS):
        bisect_ranges(args, start, n_rows, low, high, False)
    while bisect_ranges(args, start, n_rows, low, high, True):
        pass
    for i in range(n_rows):
        args.medians[start + i] = low[i]


cdef void median_task(void* context, Py_ssize_t index, int _thread_index) noexcept nogil:
    cdef MedianArgs args = (<MedianArgs*>context)[0]
    cdef Py_ssize_t start = index * N_LANES
    if start + N_LANES <= args.n_rows:
        find_medians(args, start, N_LANES)
    else:
        find_medians(args, start, args.n_rows - start)


def compute_weighted_median(
    const double[:, ::1] predictions, const double[::1] weights, ThreadPool pool
):
    """Return, per column, the minimum prediction with half of the total weight at or below it."""
    cdef double[::1] medians = np.empty(predictions.shape[1])
    cdef Py_ssize_t estimator, n_estimators = predictions.shape[0], n_rows = predictions.shape[1]
    cdef MedianArgs args = MedianArgs(
        <double*>get_data_pointer(predictions), &weights[0], n_estimators, n_rows, 0,
        <double*>get_data_pointer(medians),
    )
    for estimator in range(n_estimators):
        args.half += weights[estimator] / 2
    with nogil:
        pool.run(median_task, &args, ceil_div(n_rows, N_LANES), 4.0 * n_rows * n_estimators)
    return medians.base
