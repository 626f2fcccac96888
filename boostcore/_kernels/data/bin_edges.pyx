"""Bin edges at weighted quantiles.

The weight of each distinct value is clipped. A value heavier than a bin counts as exactly one bin,
which leaves the other bins to the remaining values. A very light value counts as a fixed fraction
of the mean weight, so that low-weight rows and sparse tails still get bins. A sentinel, which is
far from its neighbors or much heavier than they are, also counts as one bin.
"""

import numpy as np

from libc.math cimport INFINITY, ceil
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from boostcore._kernels.data.bin_mapper cimport ColumnView, RawColumn
from boostcore._runtime.primitives cimport get_data_pointer

cdef double MIN_WEIGHT_FRACTION = 0.25

cdef enum:  # for scaling the bin count by density
    ROWS_PER_NONZERO_FOR_ALL_BINS = 8
    MIN_BINS = 8
    MAX_BIN_REDUCTION = 32


cdef enum:  # for sentinels
    NEIGHBOUR_COUNT = 16  # distinct values on one side
    MIN_GAP_RATIO = 4  # of the distance to a sentinel to the range of its neighbors
    MIN_WEIGHT_RATIO = 5  # of its weight to the mean weight of the values around it
    BINS_PER_SENTINEL = 16


cdef Py_ssize_t merge_equal(double* values, double* weights, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, last = 0
    for i in range(1, n):
        if values[i] == values[last]:
            weights[last] += weights[i]
        else:
            last += 1
            values[last], weights[last] = values[i], weights[i]
    return last + 1


cdef struct WeightCap:
    double cap  # the weight of one bin
    Py_ssize_t n_heavy  # values that reach it


cdef WeightCap find_cap(const double* weights, Py_ssize_t n, double n_bins) noexcept nogil:
    """Find the cap at which the clipped `weights` sum to `n_bins` times the cap."""
    cdef WeightCap result = WeightCap(INFINITY, -1)
    cdef Py_ssize_t i, n_heavy
    cdef double light_weight
    while True:
        n_heavy, light_weight = 0, 0
        for i in range(n):
            n_heavy += weights[i] >= result.cap
            light_weight += weights[i] if weights[i] < result.cap else 0
        if n_heavy <= result.n_heavy or n_heavy >= n_bins:
            return result
        result = WeightCap(light_weight / (n_bins - n_heavy), n_heavy)


cdef inline bint is_sentinel(
    const double* values, const double* weights, Py_ssize_t n, Py_ssize_t i, double strictness
) noexcept nogil:
    """Return whether value `i` exceeds either ratio for sentinels, multiplied by `strictness`."""
    cdef double ratio = strictness * MIN_GAP_RATIO, total = 0
    cdef Py_ssize_t j, first = max(i - NEIGHBOUR_COUNT, 0), last = min(i + NEIGHBOUR_COUNT, n - 1)
    if i > NEIGHBOUR_COUNT and (
        values[i] - values[i - 1] > ratio * (values[i - 1] - values[first - 1])
    ):
        return True
    if last < n - 1 and values[i + 1] - values[i] > ratio * (values[last + 1] - values[i + 1]):
        return True
    if weights[i] <= 2 * min(weights[max(i - 1, 0)], weights[min(i + 1, n - 1)]):
        return False
    for j in range(first, last + 1):
        total += weights[j]
    return weights[i] * (last - first) >= strictness * MIN_WEIGHT_RATIO * (total - weights[i])


cdef void promote_sentinels(
    const double* values, double* weights, Py_ssize_t n, Py_ssize_t max_count, double* scratch
) noexcept nogil:
    """Give the clearest sentinels, at most `max_count`, infinite weight and so their own bins."""
    cdef Py_ssize_t i, count = max_count + 1
    cdef double strictness = 1
    while max_count and count > max_count:
        count = 0
        for i in range(n):
            if is_sentinel(values, weights, n, i, strictness):
                scratch[count] = i
                count += 1
                if count > max_count:
                    break
        strictness *= 1.5
    for i in range(count if max_count else 0):
        weights[<Py_ssize_t>scratch[i]] = INFINITY


cdef inline double compute_midpoint(double low, double high) noexcept nogil:
    """Return an edge in [low, high): the midpoint, unless it rounds out of that interval."""
    cdef double middle = low / 2 + high / 2
    return middle if low <= middle < high else low


cdef Py_ssize_t compute_quantile_edges(
    const double* values, double* weights, Py_ssize_t n, Py_ssize_t max_bins, double* edges
) noexcept nogil:
    cdef Py_ssize_t i, n_bins_left = max_bins
    if n <= max_bins:
        for i in range(1, n):
            edges[i - 1] = compute_midpoint(values[i - 1], values[i])
        return n - 1

    promote_sentinels(values, weights, n, (max_bins - 1) // BINS_PER_SENTINEL, edges)
    cdef WeightCap capped = find_cap(weights, n, max_bins)
    cdef double remaining = 0, min_weight = MIN_WEIGHT_FRACTION * capped.cap * max_bins / n
    for i in range(n):
        weights[i] = max(min(weights[i], capped.cap), min_weight)
        remaining += weights[i]

    cdef double filled = weights[0], target = remaining / max_bins
    cdef bint is_next_to_heavy
    for i in range(1, n):
        capped.n_heavy -= weights[i - 1] == capped.cap
        is_next_to_heavy = max(weights[i - 1], weights[i]) == capped.cap
        if n_bins_left > 1 and (
            filled + weights[i] / 2 > target
            or is_next_to_heavy and n_bins_left > capped.n_heavy + 1
        ):
            edges[max_bins - n_bins_left] = compute_midpoint(values[i - 1], values[i])
            n_bins_left -= 1
            remaining -= filled
            filled, target = 0, remaining / n_bins_left
        filled += weights[i]
    return max_bins - n_bins_left


def find_weight_cap(const double[::1] weights, double n_caps):
    """Return the cap at which the clipped `weights` sum to `n_caps` times the cap."""
    return find_cap(&weights[0], weights.shape[0], n_caps).cap


cdef Py_ssize_t read_nonzeros(
    ColumnView table, Py_ssize_t column, const double* row_weights, double* values, double* weights
) noexcept nogil:
    cdef RawColumn raw = table.columns[column]
    cdef Py_ssize_t i, n = 0
    cdef double value
    table.read(column, 0, raw.n_nonzeros, values)
    for i in range(raw.n_nonzeros):
        value = values[n] = values[i]
        if row_weights:
            weights[n] = row_weights[raw.nonzero_rows[i] if raw.is_sparse else i]
        n += value != 0
    return n


cdef bint is_sorted(const double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(1, n):
        if not values[i - 1] <= values[i]:
            return False
    return True


cdef Py_ssize_t scale_bin_count(Py_ssize_t max_bins, double density) noexcept nogil:
    cdef double fraction = max(ROWS_PER_NONZERO_FOR_ALL_BINS * density, 1.0 / MAX_BIN_REDUCTION)
    return min(max_bins, max(<Py_ssize_t>ceil(fraction * max_bins), <Py_ssize_t>MIN_BINS))


def find_edges(
    ColumnView table, const double[::1] row_weights, const int64_t[::1] columns,
    Py_ssize_t max_bins,
    Py_ssize_t min_rows, bint scales_by_density,
):
    """Return each column's edges, or None if it is constant or has under `min_rows` nonzeros.

    `row_weights` are integers, so their sums are exact in any order. With `scales_by_density`, a
    mostly zero column gets a bin count proportional to its nonzero fraction.
    """
    cdef Py_ssize_t i, j, n, n_present, n_edges, n_bins = max_bins
    cdef Py_ssize_t max_values = max(
        [table.columns[columns[j]].n_nonzeros for j in range(len(columns))]
    )
    value_array, weight_array = np.empty((2, max_values + 1))
    cdef double[::1] values = value_array, weights = weight_array, edges = np.empty(max_bins)
    cdef const double* weight_data = NULL
    if row_weights is not None:
        weight_data = &row_weights[0]
    cdef double zero_weight, total = np.sum(row_weights) if weight_data else table.n_rows
    cdef double[::1] column_edges
    cdef list result = [None] * len(columns)
    for j in range(len(columns)):
        if table.columns[columns[j]].n_nonzeros < min_rows:
            continue
        with nogil:
            n = read_nonzeros(table, columns[j], weight_data, &values[1], &weights[1])
            zero_weight = total - n
            for i in range(n if weight_data else 0):
                zero_weight -= weights[i + 1] - 1
        if n < min_rows:
            continue
        if scales_by_density:
            n_bins = scale_bin_count(max_bins, 1 - zero_weight / total)

        # Represent all zeros, if there are any, by one weighted value.
        values[0], weights[0] = (0.0, zero_weight) if zero_weight else (values[n], weights[n])
        n += zero_weight > 0
        if not is_sorted(&values[0], n):
            if weight_data:
                order = value_array[:n].argsort()
                value_array[:n], weight_array[:n] = value_array[order], weight_array[order]
            else:
                value_array[:n].sort()
        with nogil:
            n_present, n_edges = n, 0
            while n_present and values[n_present - 1] != values[n_present - 1]:
                n_present -= 1
            for i in range(0 if weight_data else n):
                weights[i] = 1 if values[i] else zero_weight
            if n_present:
                i = merge_equal(&values[0], &weights[0], n_present)
                n_edges = compute_quantile_edges(&values[0], &weights[0], i, n_bins, &edges[0])
        if n_edges or 0 < n_present < n:
            result[j] = np.empty(n_edges)
            column_edges = result[j]
            memcpy(get_data_pointer(column_edges), &edges[0], n_edges * sizeof(double))
    return result
