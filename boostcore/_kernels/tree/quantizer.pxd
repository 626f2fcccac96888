cimport cython
from libc.stdint cimport int64_t, uint64_t

from boostcore._kernels.types cimport GradientStats
from boostcore._runtime.arena cimport Arena
from boostcore._runtime.thread_pool cimport ThreadPool

# A packed entry is one word: 26 bits of gradient, 25 of hessian and 13 of row count. A row's
# gradient and hessian are below 2**13, so 2**12 rows sum without a carry between fields.
cdef enum:
    PACKED_ROW_BITS = 13
    PACKED_MAX_ROWS = 4096
    PACKED_HESS_SHIFT = 13
    PACKED_GRAD_SHIFT = 38

# Powers of two that scale gradients and hessians to integers.
cdef struct QuantizationScale:
    double grad
    double hess
    int count_bits

cdef struct WeightView:
    const double* values  # NULL for all ones
    double total  # an upper bound on their sum
    double max_value
    bint are_integers  # a weight of k then counts as k equal rows
    bint has_narrow_range  # so that weighted gradients can be packed

cdef struct RowSummary:
    int64_t max_grad_bits
    int64_t max_hess_bits
    int64_t n_underflows
    int64_t n_weighted
    char padding[96]  # prevents false sharing between threads


@cython.final
cdef class GradientQuantizer:
    cdef Arena arena
    cdef ThreadPool pool
    cdef bint is_distributed  # the rows are sharded across ranks
    cdef Py_ssize_t row_offset  # global index of the first local row
    cdef double previous_grad  # of the row before `row_offset`
    cdef Py_ssize_t n_rows, n_outputs
    cdef readonly bint can_pack
    cdef RowSummary* summaries
    cdef const double* grad  # (n_outputs, n_rows)
    cdef const double* hess  # NULL for all ones
    cdef WeightView weights
    cdef double max_grad, max_hess

    cdef readonly bint is_packed
    cdef QuantizationScale scale  # of `quantized`
    cdef QuantizationScale leaf_scale  # the finest that cannot overflow
    cdef void* quantized  # (n_output_pairs, n_rows)

    cdef int compute_leaf_scale(
        self, const double* grad, const double* hess, WeightView weights
    ) except -1 nogil
    cdef int quantize(
        self, const double* grad, const double* hess, WeightView weights
    ) except -1 nogil
    cdef void quantize_int64(
        self, Py_ssize_t start, Py_ssize_t n_rows, QuantizationScale scale, GradientStats* out
    ) noexcept nogil
    cdef void quantize_arrays_int64(
        self, const double* grad, const double* hess, const double* weights, Py_ssize_t n_rows,
        QuantizationScale scale, GradientStats* out,
    ) noexcept nogil
    cdef const double* get_hessians(self, Py_ssize_t start) noexcept nogil
    cdef const double* get_weights(self, Py_ssize_t start) noexcept nogil


cdef double compute_fixed_point_scale(int bits, double bound) noexcept nogil
cdef WeightView view_weights(weights) except *


cdef inline GradientStats unpack_stats(uint64_t cell, int count_bits) noexcept nogil:
    cdef uint64_t count = cell & ((1 << PACKED_HESS_SHIFT) - 1)
    cdef uint64_t hess = cell << (64 - PACKED_GRAD_SHIFT) >> (
        64 - PACKED_GRAD_SHIFT + PACKED_HESS_SHIFT
    )
    return GradientStats(<int64_t>cell >> PACKED_GRAD_SHIFT, hess << count_bits | count)
