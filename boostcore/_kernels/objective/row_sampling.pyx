"""Random subsets of rows and features."""

import numpy as np

from libc.math cimport fabs, sqrt

from boostcore._runtime.primitives cimport ceil_div, get_data_pointer
from boostcore._runtime.random cimport KEY_STEP, derive_key, draw_uniform
from boostcore._runtime.thread_pool cimport ThreadPool
from boostcore._kernels.types cimport BLOCK_ROWS, TASK_ROWS


def make_rng_key(uint64_t seed, *path):
    """Return a distinct key for each `seed` and `path` of integers, such as (stream, round)."""
    for index in path:
        seed = derive_key(seed, index)
    return seed


def advance_rng_key(uint64_t rng_key, uint64_t n):
    """Return the key whose draw i equals draw `n` + i of `rng_key`."""
    return rng_key + n * KEY_STEP


cdef struct UniformDrawArgs:
    uint64_t rng_key
    double fraction
    Py_ssize_t n_rows
    const double* weights
    double* sampled_weights


cdef void draw_task(void* context, Py_ssize_t index, int _thread_index) noexcept nogil:
    cdef UniformDrawArgs args = (<UniformDrawArgs*>context)[0]
    cdef Py_ssize_t row, start = index * TASK_ROWS, stop = min(start + TASK_ROWS, args.n_rows)
    for row in range(start, stop):
        args.sampled_weights[row] = 1.0 if draw_uniform(args.rng_key, row) < args.fraction else 0.0
    if args.weights:
        for row in range(start, stop):
            args.sampled_weights[row] *= args.weights[row]


def draw_rows(
    uint64_t rng_key, double fraction, Py_ssize_t n_rows, const double[::1] weights, ThreadPool pool
):
    """Return each row's weight (1 if `weights` is None) with probability `fraction`, else 0."""
    cdef double[::1] sampled_weights = np.empty(n_rows)
    cdef UniformDrawArgs args = UniformDrawArgs(
        rng_key, fraction, n_rows, NULL, <double*>get_data_pointer(sampled_weights)
    )
    if weights is not None:
        args.weights = <double*>get_data_pointer(weights)
    with nogil:
        pool.run(draw_task, &args, ceil_div(n_rows, TASK_ROWS), 2.0 * n_rows)
    return sampled_weights.base


cdef struct GradientView:
    Py_ssize_t n_outputs, n_rows
    const double* grad
    const double* hess  # NULL to use the squared gradient
    const double* weights  # NULL for all ones
    double scale  # keeps products of gradients within float64's range


cdef GradientView create_gradient_view(
    const double[:, ::1] grad, const double[:, ::1] hess, const double[::1] weights, double scale
) noexcept:
    cdef GradientView gradients = GradientView(
        grad.shape[0], grad.shape[1], <double*>get_data_pointer(grad), NULL, NULL, scale
    )
    if hess is not None:
        gradients.hess = <double*>get_data_pointer(hess)
    if weights is not None:
        gradients.weights = <double*>get_data_pointer(weights)
    return gradients


cdef inline void compute_magnitudes(
    GradientView gradients, Py_ssize_t start, Py_ssize_t n_rows, double* magnitudes
) noexcept nogil:
    cdef Py_ssize_t i, output
    cdef const double* grad
    cdef const double* other
    cdef double other_scale = 1 if gradients.hess else gradients.scale
    for i in range(n_rows):
        magnitudes[i] = 0
    for output in range(gradients.n_outputs):
        grad = gradients.grad + output * gradients.n_rows + start
        other = gradients.hess + output * gradients.n_rows + start if gradients.hess else grad
        for i in range(n_rows):
            magnitudes[i] += fabs(grad[i] * gradients.scale * (other[i] * other_scale))
    if gradients.weights:
        for i in range(n_rows):
            magnitudes[i] *= gradients.weights[start + i] * gradients.weights[start + i]


def compute_row_magnitudes(grad, hess, weights, double scale):
    """Return each row's sum over outputs of |g·h|, or of g² if `hess` is None.

    Both g and h are multiplied by the row's weight.
    """
    cdef GradientView gradients = create_gradient_view(grad, hess, weights, scale)
    cdef double[::1] magnitudes = np.empty(gradients.n_rows)
    compute_magnitudes(gradients, 0, gradients.n_rows, &magnitudes[0])
    return magnitudes.base


cdef struct GradientDrawArgs:
    uint64_t rng_key
    GradientView gradients
    double threshold
    double floor
    double* sampled_weights


cdef inline void draw_block(
    GradientDrawArgs args, Py_ssize_t start, Py_ssize_t n_rows
) noexcept nogil:
    cdef double magnitudes[BLOCK_ROWS]
    cdef double* sampled_weights = args.sampled_weights + start
    cdef double factor = 1 / args.floor
    cdef Py_ssize_t i
    compute_magnitudes(args.gradients, start, n_rows, magnitudes)
    if args.gradients.hess:
        for i in range(n_rows):
            sampled_weights[i] = 1.0 if magnitudes[i] >= args.threshold else factor
    else:
        for i in range(n_rows):
            sampled_weights[i] = max(args.threshold / sqrt(magnitudes[i] + args.floor), 1.0)
    for i in range(n_rows):
        sampled_weights[i] = (
            sampled_weights[i]
            if draw_uniform(args.rng_key, start + i) * sampled_weights[i] < 1
            else 0.0
        )
    if args.gradients.weights:
        for i in range(n_rows):
            sampled_weights[i] *= args.gradients.weights[start + i]


cdef void gradient_draw_task(void* context, Py_ssize_t index, int _thread_index) noexcept nogil:
    cdef GradientDrawArgs args = (<GradientDrawArgs*>context)[0]
    cdef Py_ssize_t start = index * TASK_ROWS, stop = min(start + TASK_ROWS, args.gradients.n_rows)
    while start < stop:
        draw_block(args, start, min(BLOCK_ROWS, stop - start))
        start += BLOCK_ROWS


cdef object draw_by_magnitude(GradientDrawArgs args, ThreadPool pool):
    """Return weight / probability for sampled rows, which keeps sums unbiased, and else 0."""
    cdef Py_ssize_t n_rows = args.gradients.n_rows
    cdef double[::1] sampled_weights = np.empty(n_rows)
    args.sampled_weights = <double*>get_data_pointer(sampled_weights)
    with nogil:
        pool.run(gradient_draw_task, &args, ceil_div(n_rows, TASK_ROWS), 3.0 * n_rows)
    return sampled_weights.base


def draw_one_side(
    uint64_t rng_key, grad, hess, weights, double scale, double threshold, double probability,
    ThreadPool pool,
):
    """Keep rows whose magnitude is at least `threshold`, and the others with `probability`."""
    cdef GradientView gradients = create_gradient_view(grad, hess, weights, scale)
    return draw_by_magnitude(
        GradientDrawArgs(rng_key, gradients, threshold, probability, NULL), pool
    )


def draw_by_gradient(
    uint64_t rng_key, grad, weights, double scale, double threshold, double floor, ThreadPool pool
):
    """Sample each row with probability min(sqrt(magnitude + floor) / threshold, 1)."""
    cdef GradientView gradients = create_gradient_view(grad, None, weights, scale)
    return draw_by_magnitude(GradientDrawArgs(rng_key, gradients, threshold, floor, NULL), pool)


def draw_uniforms(uint64_t rng_key, Py_ssize_t n):
    """Return `n` uniform variates in [0, 1)."""
    cdef double[::1] samples = np.empty(n)
    cdef Py_ssize_t i
    for i in range(n):
        samples[i] = draw_uniform(rng_key, i)
    return samples.base


cdef void sample_features(
    uint64_t rng_key, double fraction, const uint8_t* feature_mask, uint8_t* sampled_mask,
    Py_ssize_t n_features,
) noexcept nogil:
    """Set `sampled_mask` for `fraction` of the features in `feature_mask`, and at least one.

    The two masks may alias.
    """
    cdef Py_ssize_t feature, n_candidates = 0
    for feature in range(n_features):
        sampled_mask[feature] = feature_mask[feature]
        n_candidates += feature_mask[feature]
    if fraction >= 1:
        return
    cdef Py_ssize_t n_remaining = max(1, <Py_ssize_t>(fraction * n_candidates + 0.5))
    for feature in range(n_features):
        if sampled_mask[feature]:
            sampled_mask[feature] = draw_uniform(rng_key, feature) * n_candidates < n_remaining
            n_remaining -= sampled_mask[feature]
            n_candidates -= 1
