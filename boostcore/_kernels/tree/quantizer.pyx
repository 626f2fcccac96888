"""Quantize the gradients and hessians of one tree to integers.

Integer sums are exact in any order, so a model is independent of the thread count and sibling
subtraction has no error. Packed (13-bit) entries accumulate a third faster than 64-bit
`GradientStats`, but one outlier can make ordinary rows round to zero, so they are used only if few
rows underflow. Leaf values always come from 64-bit sums.
"""

from boostcore._runtime import communicator

cimport cython
from libc.math cimport ceil, fabs, frexp, ldexp, rint
from libc.stdint cimport int32_t

from boostcore._kernels.types cimport TASK_ROWS, count_output_pairs, get_output_gradient
from boostcore._runtime.int64_views cimport view_as_int64
from boostcore._runtime.primitives cimport (
    ceil_div,
    from_bits,
    get_data_pointer,
    to_bits,
    to_integer,
)
from boostcore._runtime.thread_pool cimport Task

cdef enum:
    MIN_PACKED_ROWS = 10000  # with fewer rows, unpacking costs more than packing saves
    MAX_PACKED_BINS = 1024  # likewise with more bins per feature
    MIN_ROWS_PER_UNDERFLOW = 32
    TOTAL_BITS = 62  # of a 64-bit sum, leaving headroom for each row's rounding
    ROW_BITS = 42  # of an unweighted row, so that integer weights multiply exactly

cdef double ONES[TASK_ROWS]
ONES = [1.0 for _ in range(TASK_ROWS)]


cdef double compute_fixed_point_scale(int bits, double bound) noexcept nogil:
    """Return the largest power of two that scales `bound` to less than 2**bits."""
    cdef int exponent
    frexp(bound, &exponent)
    return ldexp(1.0, min(bits - exponent, 1000))


cdef WeightView view_weights(weights) except *:
    """Return a view of the `RowWeights` `weights`, which must outlive it."""
    cdef const double[::1] values = weights.values
    cdef WeightView weight_view = WeightView(
        NULL, weights.total, weights.max_weight, weights.are_integers, weights.has_narrow_range
    )
    if values is not None:
        weight_view.values = <double*>get_data_pointer(values)
    return weight_view


cdef double compute_int64_scale(
    int total_bits, double max_value, double total_weight
) noexcept nogil:
    return min(
        compute_fixed_point_scale(total_bits, max_value * total_weight),
        compute_fixed_point_scale(ROW_BITS, max_value)
    )


cdef inline Py_ssize_t count_task_rows(Py_ssize_t index, Py_ssize_t n_rows) noexcept nogil:
    return min(TASK_ROWS, n_rows - index * TASK_ROWS)


cdef void find_maxima_task(void* context, Py_ssize_t index, int thread_index) noexcept nogil:
    """Find the maximum magnitudes as bits: an integer maximum vectorizes, a float one does not."""
    cdef RowSummary* summary = &(<GradientQuantizer>context).summaries[thread_index]
    cdef const double* grad = (<GradientQuantizer>context).grad + index * TASK_ROWS
    cdef const double* hess = (<GradientQuantizer>context).get_hessians(index * TASK_ROWS)
    cdef int64_t max_grad = summary.max_grad_bits, max_hess = summary.max_hess_bits
    cdef Py_ssize_t i, n_rows = (<GradientQuantizer>context).n_rows
    for _ in range((<GradientQuantizer>context).n_outputs):
        for i in range(count_task_rows(index, n_rows)):
            max_grad = max(max_grad, to_bits(fabs(grad[i])))
            max_hess = max(max_hess, to_bits(hess[i]))
        grad += n_rows
    summary.max_grad_bits, summary.max_hess_bits = max_grad, max_hess


cdef inline bint is_underflow(double scaled) noexcept nogil:
    return (scaled != 0) & (fabs(scaled) < 1)


cdef void quantize_packed_task(void* context, Py_ssize_t index, int thread_index) noexcept nogil:
    cdef Py_ssize_t i, start = index * TASK_ROWS
    cdef const double* grad = (<GradientQuantizer>context).grad + start
    cdef const double* hess = (<GradientQuantizer>context).get_hessians(start)
    cdef const double* weights = (<GradientQuantizer>context).get_weights(start)
    cdef uint64_t* quantized = <uint64_t*>(<GradientQuantizer>context).quantized + start
    cdef QuantizationScale scale = (<GradientQuantizer>context).scale
    cdef RowSummary* summary = &(<GradientQuantizer>context).summaries[thread_index]
    cdef double g, h, max_value = (1 << PACKED_ROW_BITS) - 1
    cdef Py_ssize_t n_rows = count_task_rows(index, (<GradientQuantizer>context).n_rows)
    cdef int64_t n_underflows = 0, n_weighted = 0
    # Outliers can give ordinary rows a large common gradient, so differences underflow too.
    for i in range(1, n_rows):
        n_underflows += is_underflow((grad[i] - grad[i - 1]) * weights[i] * scale.grad)
    for i in range(n_rows):
        g = grad[i] * weights[i] * scale.grad
        h = hess[i] * weights[i] * scale.hess
        n_underflows += is_underflow(g) | is_underflow(h)
        n_weighted += weights[i] > 0
        # The hessian rounds down, so a child that passes `min_child_weight` really has it.
        quantized[i] = (
            <uint64_t><int32_t>rint(min(g, max_value)) << PACKED_GRAD_SHIFT
            | <uint64_t><int32_t>h << PACKED_HESS_SHIFT
            | 1
        )
    summary.n_underflows += n_underflows
    summary.n_weighted += n_weighted


cdef inline int64_t quantize_gradient(double scaled, double weight, bint is_integer) noexcept nogil:
    return to_integer((rint(scaled) if is_integer else scaled) * weight)


cdef void quantize_outputs(
    GradientQuantizer self, Py_ssize_t start, Py_ssize_t n_rows
) noexcept nogil:
    cdef GradientStats* quantized = <GradientStats*>self.quantized + start
    cdef const double* weights = self.get_weights(start)
    cdef const double* grad
    cdef int64_t* words
    cdef Py_ssize_t i, output
    self.quantize_int64(start, n_rows, self.scale, quantized)
    for output in range(1, self.n_outputs):
        grad = self.grad + output * self.n_rows + start
        words = get_output_gradient(quantized, self.n_rows, output)
        for i in range(n_rows):
            words[2 * i] = quantize_gradient(
                grad[i] * self.scale.grad, weights[i], self.weights.are_integers
            )


cdef void quantize_int64_task(void* context, Py_ssize_t index, int _thread_index) noexcept nogil:
    quantize_outputs(
        <GradientQuantizer>context, index * TASK_ROWS,
        count_task_rows(index, (<GradientQuantizer>context).n_rows)
    )


cdef RowSummary scan_rows(GradientQuantizer self, Task task) noexcept nogil:
    cdef RowSummary total
    cdef int thread_index
    total.max_grad_bits = total.max_hess_bits = total.n_underflows = total.n_weighted = 0
    for thread_index in range(self.pool.size):
        self.summaries[thread_index] = total
    self.pool.run(task, <void*>self, ceil_div(self.n_rows, TASK_ROWS), self.n_rows)
    for thread_index in range(self.pool.size):
        total.max_grad_bits = max(total.max_grad_bits, self.summaries[thread_index].max_grad_bits)
        total.max_hess_bits = max(total.max_hess_bits, self.summaries[thread_index].max_hess_bits)
        total.n_underflows += self.summaries[thread_index].n_underflows
        total.n_weighted += self.summaries[thread_index].n_weighted
    return total


cdef int allreduce_maxima(GradientQuantizer self, RowSummary* summary) except -1 with gil:
    last = [self.grad[self.n_rows - 1]] if self.n_rows else []
    max_grads, max_hesses, lasts = zip(
        *communicator.allgather((summary.max_grad_bits, summary.max_hess_bits, last))
    )
    summary.max_grad_bits, summary.max_hess_bits = max(max_grads), max(max_hesses)
    self.previous_grad = sum(lasts[:communicator.get_rank()], [0.0]).pop()
    return 0


cdef int64_t count_difference_underflows(GradientQuantizer self, Py_ssize_t row) noexcept:
    """Count underflows of `grad[i] - grad[i - 1]` at `i = row` and every `TASK_ROWS` after it."""
    cdef int64_t n_underflows = 0
    cdef double difference
    while row < self.n_rows:
        difference = self.grad[row] - (self.grad[row - 1] if row else self.previous_grad)
        n_underflows += is_underflow(difference * self.get_weights(row)[0] * self.scale.grad)
        row += TASK_ROWS
    return n_underflows


cdef int allreduce_underflows(GradientQuantizer self, RowSummary* summary) except -1 with gil:
    """Sum the counts in `summary` over all ranks.

    A task skips the difference at its first row, so first correct the count to the task boundaries
    of a single process.
    """
    summary.n_underflows += count_difference_underflows(self, 0)
    summary.n_underflows -= count_difference_underflows(
        self, (TASK_ROWS - self.row_offset % TASK_ROWS) % TASK_ROWS
    )
    communicator.allreduce_sum_in_place(
        view_as_int64(&summary.n_underflows, 1), view_as_int64(&summary.n_weighted, 1)
    )
    return 0


@cython.final
cdef class GradientQuantizer:
    def __cinit__(self, Py_ssize_t n_rows, Py_ssize_t n_outputs, double mean_bins, ThreadPool pool):
        self.row_offset, n_global_rows = communicator.compute_row_range(n_rows)
        self.arena, self.pool, self.n_rows, self.n_outputs = Arena(), pool, n_rows, n_outputs
        self.is_distributed = communicator.is_distributed()
        self.scale.count_bits = n_global_rows.bit_length()
        self.can_pack = (
            n_outputs == 1 and n_global_rows >= MIN_PACKED_ROWS and mean_bins <= MAX_PACKED_BINS
            and PACKED_ROW_BITS + 2 * self.scale.count_bits <= 64  # the total fits `hess_count`
        )
        self.summaries = <RowSummary*>self.arena.allocate(pool.size, sizeof(RowSummary))
        self.quantized = self.arena.allocate(
            count_output_pairs(n_outputs) * n_rows, sizeof(GradientStats)
        )

    cdef int compute_leaf_scale(
        self, const double* grad, const double* hess, WeightView weights
    ) except -1 nogil:
        """Store the inputs and set `leaf_scale`, which is all that `quantize_int64` requires."""
        self.grad, self.hess, self.weights = grad, hess, weights
        cdef RowSummary summary = scan_rows(self, find_maxima_task)
        if self.is_distributed:
            allreduce_maxima(self, &summary)
        self.max_grad = from_bits(summary.max_grad_bits)
        self.max_hess = from_bits(summary.max_hess_bits)
        self.leaf_scale.grad = compute_int64_scale(TOTAL_BITS, self.max_grad, weights.total)
        self.leaf_scale.hess = compute_int64_scale(TOTAL_BITS, self.max_hess, weights.total)
        return 0

    cdef int quantize(
        self, const double* grad, const double* hess, WeightView weights
    ) except -1 nogil:
        cdef RowSummary summary
        self.compute_leaf_scale(grad, hess, weights)
        self.is_packed = self.can_pack and weights.has_narrow_range
        if self.is_packed:
            self.scale.grad = compute_fixed_point_scale(
                PACKED_ROW_BITS, self.max_grad * weights.max_value
            )
            self.scale.hess = compute_fixed_point_scale(
                PACKED_ROW_BITS, self.max_hess * weights.max_value
            )
            summary = scan_rows(self, quantize_packed_task)
            if self.is_distributed:
                allreduce_underflows(self, &summary)
            self.is_packed = summary.n_underflows * MIN_ROWS_PER_UNDERFLOW <= summary.n_weighted
        if not self.is_packed:
            self.scale.grad = self.leaf_scale.grad
            self.scale.hess = compute_int64_scale(
                63 - self.scale.count_bits, self.max_hess, weights.total
            )
            self.pool.run_interruptibly(
                quantize_int64_task, <void*>self, ceil_div(self.n_rows, TASK_ROWS),
                self.n_rows * self.n_outputs,
            )
        return 0

    cdef void quantize_int64(
        self, Py_ssize_t start, Py_ssize_t n_rows, QuantizationScale scale, GradientStats* out
    ) noexcept nogil:
        """Write the 64-bit statistics of `n_rows <= TASK_ROWS` rows from `start` to `out`."""
        self.quantize_arrays_int64(
            self.grad + start, self.get_hessians(start), self.get_weights(start), n_rows, scale, out
        )

    cdef void quantize_arrays_int64(
        self, const double* grad, const double* hess, const double* weights, Py_ssize_t n_rows,
        QuantizationScale scale, GradientStats* out,
    ) noexcept nogil:
        """Quantize `n_rows` rows to `out`, rounding hessians up so that none becomes zero."""
        cdef bint are_integers = self.weights.are_integers
        cdef uint64_t count = scale.count_bits > 0
        cdef uint64_t* words = <uint64_t*>out
        cdef Py_ssize_t i
        cdef double h
        for i in range(n_rows):
            h = hess[i] * scale.hess
            h = ceil(h) * weights[i] if are_integers else ceil(h * weights[i])
            words[2 * i] = quantize_gradient(grad[i] * scale.grad, weights[i], are_integers)
            words[2 * i + 1] = <uint64_t>to_integer(h) << scale.count_bits | count

    cdef const double* get_hessians(self, Py_ssize_t start) noexcept nogil:
        return self.hess + start if self.hess else &ONES[0]

    cdef const double* get_weights(self, Py_ssize_t start) noexcept nogil:
        return self.weights.values + start if self.weights.values else &ONES[0]
