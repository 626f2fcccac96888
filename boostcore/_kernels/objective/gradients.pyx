"""Gradient and link kernels. Arrays of scores have shape (n_outputs, n_rows)."""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t

from boostcore._runtime.primitives cimport ceil_div, optimization_barrier, get_data_pointer
from boostcore._runtime.thread_pool cimport ThreadPool
from boostcore._kernels.objective.math cimport (
    MIN_HESS,
    ProbabilityPair,
    clip,
    fast_exp,
    fast_log,
    sigmoid,
)
from boostcore._kernels.types cimport BLOCK_ROWS, TASK_ROWS

cdef extern from *:
    # Derivatives are clipped slightly above the maximum target, so that their sums are finite.
    const double MAX_LOG "348.0"
    const double MAX_DERIVATIVE "1e151"
    const double SQUARED_LOG_FLOOR "1e-6"  # XGBoost's floor on 1 + score and the hessian


# The inputs and outputs of one kernel call.
cdef struct GradientArrays:
    Py_ssize_t n_rows, n_outputs
    Py_ssize_t stride  # from one output to the next
    const double* scores
    const double* targets
    const int32_t* labels
    double parameter  # the objective's quantile, width or power
    double grad_factor, hess_factor
    double* grad
    double* hess
    double* probabilities  # (n_rows, n_classes)
    double* results  # shaped like the scores
    Py_ssize_t* classes

ctypedef void (*BlockFunction)(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil


cdef void squared_error_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(start, stop):
        rows.grad[row] = rows.scores[row] - rows.targets[row]
        rows.hess[row] = 1


cdef void pinball_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """A residual of exactly 0 gets gradient 0, which distinguishes it from both signs."""
    cdef Py_ssize_t row
    cdef double error
    cdef double above = rows.grad_factor * (1 - rows.parameter)
    cdef double below = -rows.grad_factor * rows.parameter
    for row in range(start, stop):
        error = rows.scores[row] - rows.targets[row]
        rows.grad[row] = above if error > 0 else below if error < 0 else 0
        rows.hess[row] = 1


cdef void huber_block(const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t row
    cdef double delta = rows.parameter
    for row in range(start, stop):
        rows.grad[row] = clip(rows.scores[row] - rows.targets[row], delta)
        rows.hess[row] = 1


cdef void pseudo_huber_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t row
    cdef double error, damping, slope = rows.parameter, inverse_slope = 1 / slope
    for row in range(start, stop):
        error = clip((rows.scores[row] - rows.targets[row]) * inverse_slope, MAX_DERIVATIVE)
        damping = 1 / sqrt(1 + error * error)
        rows.grad[row] = error * damping * slope
        rows.hess[row] = max(damping * damping * damping, MIN_HESS)


cdef void smoothed_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """The hessian floor limits the effect of outliers, and survives 13-bit quantization."""
    cdef Py_ssize_t row
    cdef double error, damping, inverse_width = 1 / rows.parameter
    for row in range(start, stop):
        error = clip((rows.scores[row] - rows.targets[row]) * inverse_width, MAX_DERIVATIVE)
        damping = 1 / sqrt(1 + error * error)
        rows.grad[row] = error * damping
        rows.hess[row] = max(damping, 1.0 / 64)


cdef void squared_log_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t row
    cdef double score, slope, relative_error, error
    for row in range(start, stop):
        score = max(rows.scores[row], SQUARED_LOG_FLOOR - 1)
        slope = 1 / (1 + score)
        relative_error = (rows.targets[row] - score) * slope
        error = fast_log((1 + rows.targets[row]) * slope)
        # For a small error, adding 1 loses precision, so use the Taylor series of log1p.
        error = (
            relative_error * (1 - relative_error * (1.0 / 2 - relative_error * (1.0 / 3)))
            if fabs(relative_error) < 1e-4
            else error
        )
        rows.grad[row] = -error * slope
        rows.hess[row] = max((1 + error) * slope * slope, SQUARED_LOG_FLOOR)


cdef inline void tweedie_rows(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop, double power
) noexcept nogil:
    """A constant power of 1 or 2 saves one of the two exponentials."""
    cdef Py_ssize_t row
    cdef double score, target_term, mean_term
    cdef double grad_factor = rows.grad_factor, hess_factor = rows.grad_factor * rows.hess_factor
    for row in range(start, stop):
        score = clip(rows.scores[row], MAX_LOG)
        target_term = rows.targets[row] * (1 if power == 1 else fast_exp((1 - power) * score))
        mean_term = 1 if power == 2 else fast_exp((2 - power) * score)
        rows.grad[row] = clip(grad_factor * (mean_term - target_term), MAX_DERIVATIVE)
        rows.hess[row] = min(
            max(hess_factor * ((2 - power) * mean_term + (power - 1) * target_term), 1e-300),
            MAX_DERIVATIVE,
        )


cdef void tweedie_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    if rows.parameter == 1:
        tweedie_rows(rows, start, stop, 1)
    elif rows.parameter == 2:
        tweedie_rows(rows, start, stop, 2)
    else:
        tweedie_rows(rows, start, stop, rows.parameter)


cdef void cross_entropy_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t row
    cdef ProbabilityPair pair
    for row in range(start, stop):
        pair = sigmoid(rows.scores[row])
        rows.grad[row] = (1 - rows.targets[row]) * pair.positive - rows.targets[row] * pair.negative
        rows.hess[row] = max(pair.negative * pair.positive, MIN_HESS)


cdef void exponential_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t row
    cdef double sign, loss
    for row in range(start, stop):
        sign = 1 - 2 * rows.labels[row]
        loss = fast_exp(min(sign * rows.scores[row], MAX_LOG))
        rows.grad[row] = sign * loss
        rows.hess[row] = max(loss, MIN_HESS)


cdef void exp_block(const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(start, stop):
        rows.results[row] = fast_exp(min(rows.scores[row], 700.0))


cdef void log_block(const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(start, stop):
        rows.results[row] = fast_log(rows.scores[row])


cdef void expit_block(const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(start, stop):
        rows.results[row] = sigmoid(rows.scores[row]).positive


cdef void logistic_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t row
    cdef ProbabilityPair pair
    for row in range(start, stop):
        pair = sigmoid(rows.scores[row])
        rows.grad[row] = -pair.negative if rows.labels[row] else pair.positive
        rows.hess[row] = max(pair.negative * pair.positive, MIN_HESS)


cdef void sigmoid_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(start, stop):
        (<ProbabilityPair*>rows.probabilities)[row] = sigmoid(rows.scores[row])


cdef inline void softmax(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t n_rows, double* out,
    Py_ssize_t output_stride,
    Py_ssize_t row_stride,
) noexcept nogil:
    cdef double max_score[BLOCK_ROWS]
    cdef double total[BLOCK_ROWS]
    cdef double power
    cdef const double* scores = rows.scores + start
    cdef Py_ssize_t i, k, stride = rows.stride
    for i in range(n_rows):
        max_score[i], total[i] = -INFINITY, 0
    for k in range(rows.n_outputs):
        for i in range(n_rows):
            max_score[i] = max(max_score[i], scores[k * stride + i])
    for k in range(rows.n_outputs):
        for i in range(n_rows):
            power = fast_exp(scores[k * stride + i] - max_score[i])
            out[k * output_stride + i * row_stride] = power
            total[i] += power
    for i in range(n_rows):
        total[i] = 1 / total[i]
    for k in range(rows.n_outputs):
        for i in range(n_rows):
            out[k * output_stride + i * row_stride] *= total[i]


cdef void softmax_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t n_classes = rows.n_outputs
    softmax(rows, start, stop - start, rows.probabilities + start * n_classes, 1, n_classes)


cdef void multiclass_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t row, k, stride = rows.stride
    cdef double p, factor = rows.hess_factor
    softmax(rows, start, stop - start, rows.grad + start, stride, 1)
    for k in range(rows.n_outputs):
        for row in range(start, stop):
            p = rows.grad[k * stride + row]
            rows.hess[k * stride + row] = max(factor * p * (1 - p), MIN_HESS)
    for row in range(start, stop):
        rows.grad[rows.labels[row] * stride + row] -= 1


cdef void top_class_block(
    const GradientArrays* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef double max_score[BLOCK_ROWS]
    cdef const double* scores = rows.scores + start
    cdef Py_ssize_t* classes = rows.classes + start
    cdef Py_ssize_t i, k, n_rows = stop - start
    cdef bint is_binary = rows.n_outputs == 1
    for i in range(n_rows):
        max_score[i], classes[i] = scores[i], is_binary & (scores[i] > 0)
    for k in range(1, rows.n_outputs):
        scores += rows.stride
        optimization_barrier(scores)
        for i in range(n_rows):
            classes[i] = k if scores[i] > max_score[i] else classes[i]
            max_score[i] = max(max_score[i], scores[i])


cdef struct GradientArgs:
    BlockFunction block_function
    GradientArrays* rows


cdef void gradient_task(void* context, Py_ssize_t index, int _thread_index) noexcept nogil:
    cdef GradientArgs* args = <GradientArgs*>context
    cdef Py_ssize_t start = index * TASK_ROWS, stop = min(start + TASK_ROWS, args.rows.n_rows)
    while start < stop:
        args.block_function(args.rows, start, min(start + BLOCK_ROWS, stop))
        start += BLOCK_ROWS


cdef int run_blocks(
    BlockFunction block_function, GradientArrays* rows, const double[:, ::1] scores, ThreadPool pool
) except -1:
    cdef GradientArgs args = GradientArgs(block_function, rows)
    rows.scores = <double*>get_data_pointer(scores)
    rows.n_outputs, rows.n_rows = scores.shape[0], scores.shape[1]
    rows.stride = rows.n_rows
    with nogil:
        pool.run_interruptibly(
            gradient_task, &args, ceil_div(rows.n_rows, TASK_ROWS),
            2.0 * rows.n_rows * rows.n_outputs,
        )
    return 0


cdef run_gradient_kernel(
    BlockFunction block_function, tuple arrays, ThreadPool pool, double parameter=0,
    double grad_factor=1, double hess_factor=1,
):
    """Run `block_function` on one output's `arrays`: targets, scores, grad and hess."""
    cdef const double[::1] targets = arrays[0]
    cdef double[::1] grad = arrays[2], hess = arrays[3]
    cdef GradientArrays rows
    rows.targets = <double*>get_data_pointer(targets)
    rows.grad, rows.hess = <double*>get_data_pointer(grad), <double*>get_data_pointer(hess)
    rows.parameter, rows.grad_factor, rows.hess_factor = parameter, grad_factor, hess_factor
    run_blocks(block_function, &rows, arrays[1][np.newaxis], pool)


cdef run_elementwise(BlockFunction block_function, values, ThreadPool pool):
    results = np.empty(values.shape)
    cdef double[::1] flat = results.reshape(-1)
    cdef GradientArrays rows
    rows.results = <double*>get_data_pointer(flat)
    run_blocks(block_function, &rows, values.ravel()[np.newaxis], pool)
    return results


def squared_error(tuple arrays, ThreadPool pool):
    run_gradient_kernel(squared_error_block, arrays, pool)


def pinball(tuple arrays, double quantile, double factor, ThreadPool pool):
    run_gradient_kernel(pinball_block, arrays, pool, quantile, factor)


def huber(tuple arrays, double delta, ThreadPool pool):
    run_gradient_kernel(huber_block, arrays, pool, delta)


def pseudo_huber(tuple arrays, double slope, ThreadPool pool):
    run_gradient_kernel(pseudo_huber_block, arrays, pool, slope)


def smoothed_absolute(tuple arrays, double width, ThreadPool pool):
    run_gradient_kernel(smoothed_block, arrays, pool, width)


def squared_log_error(tuple arrays, ThreadPool pool):
    run_gradient_kernel(squared_log_block, arrays, pool)


def tweedie(tuple arrays, double power, double factor, double hess_factor, ThreadPool pool):
    """Multiply both derivatives by `factor`, and the hessian also by `hess_factor`."""
    run_gradient_kernel(tweedie_block, arrays, pool, power, factor, hess_factor)


def cross_entropy(tuple arrays, ThreadPool pool):
    run_gradient_kernel(cross_entropy_block, arrays, pool)


def exponential(
    const int32_t[::1] labels, scores, double[:, ::1] grad, double[:, ::1] hess, ThreadPool pool
):
    cdef GradientArrays rows
    rows.labels = <int32_t*>get_data_pointer(labels)
    rows.grad, rows.hess = <double*>get_data_pointer(grad), <double*>get_data_pointer(hess)
    run_blocks(exponential_block, &rows, scores, pool)


def log_loss(
    const int32_t[::1] labels, scores, double[:, ::1] grad, double[:, ::1] hess,
    double hess_factor, ThreadPool pool,
):
    """Write logistic derivatives for one output, or softmax ones with scaled hessians."""
    cdef GradientArrays rows
    rows.labels = <int32_t*>get_data_pointer(labels)
    rows.grad, rows.hess = <double*>get_data_pointer(grad), <double*>get_data_pointer(hess)
    rows.hess_factor = hess_factor
    run_blocks(logistic_block if len(scores) == 1 else multiclass_block, &rows, scores, pool)


def compute_probabilities(scores, ThreadPool pool):
    """Return probabilities of shape (n_rows, n_classes). One output means two classes."""
    cdef double[:, ::1] result = np.empty((scores.shape[1], max(len(scores), 2)))
    cdef GradientArrays rows
    rows.probabilities = <double*>get_data_pointer(result)
    run_blocks(sigmoid_block if len(scores) == 1 else softmax_block, &rows, scores, pool)
    return result.base


def exp(values, ThreadPool pool):
    """Return exp(values), clipped to be positive and finite."""
    return run_elementwise(exp_block, values, pool)


def log(values, ThreadPool pool):
    return run_elementwise(log_block, values, pool)


def expit(values, ThreadPool pool):
    return run_elementwise(expit_block, values, pool)


def compute_top_class(scores, ThreadPool pool):
    """Return each row's argmax class, the first in a tie. One output means two classes."""
    cdef Py_ssize_t[::1] result = np.empty(scores.shape[1], np.intp)
    cdef GradientArrays rows
    rows.classes = <Py_ssize_t*>get_data_pointer(result)
    run_blocks(top_class_block, &rows, scores, pool)
    return result.base


def compute_shifted_exp(const double[::1] log_values, double max_score):
    """Return exp(log_values - max_score), which is always > 0. No value may exceed `max_score`."""
    cdef double[::1] result = np.empty(log_values.shape[0])
    cdef Py_ssize_t i
    for i in range(log_values.shape[0]):
        result[i] = fast_exp(log_values[i] - max_score)
    return result.base
