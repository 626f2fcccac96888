# Structs, constants and inline functions that the kernels share.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:
    BLOCK_ROWS = 512  # rows per vectorized loop, so that its buffers stay in L1
    TASK_ROWS = 4096  # rows in one task of a pass over all rows
    MAX_BYTE_BINS = 256
    # Costs of the unbundled CSR storage, in units of one histogram addition from a tile.
    CSR_ROW_COST = 10
    CSR_NONZERO_COST = 2

# A feature's last bin holds its missing values. A categorical feature has one bin per category,
# then one for rare and unseen categories, then the missing bin.
ctypedef fused Bin:
    uint8_t
    uint16_t

cdef struct Feature:
    Py_ssize_t n_bins
    Py_ssize_t n_used_bins  # the highest bin of any training row plus 1; at least 2
    Py_ssize_t zero_bin
    Py_ssize_t offset, histogram_size  # this feature's range in a histogram
    bint is_categorical
    bint is_16_bit
    bint is_sparse  # histograms sum only its nonzeros: the rows outside `zero_bin`
    # Set for a sparse feature with no bin below `zero_bin` and no missing values. Its histogram has
    # only the used bins above `zero_bin`, one per threshold. Other features have an entry per bin.
    bint omits_zero_bin
    void* column  # each row's bin; NULL if only the nonzeros are stored
    Py_ssize_t n_nonzeros
    int32_t* nonzero_rows  # ascending
    uint16_t* nonzero_bins


cdef inline Py_ssize_t get_histogram_index(const Feature* feature, Py_ssize_t bin) noexcept nogil:
    return bin - feature.omits_zero_bin


cdef inline void store_typed_bins(
    Bin* start, Py_ssize_t stride, const uint32_t* bins, Py_ssize_t n_rows
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_rows):
        start[i * stride] = <Bin>bins[i]


cdef inline void store_bins(
    void* array, bint is_16_bit, Py_ssize_t start, Py_ssize_t stride, const uint32_t* bins,
    Py_ssize_t n_rows,
) noexcept nogil:
    if is_16_bit:
        store_typed_bins(<uint16_t*>array + start, stride, bins, n_rows)
    else:
        store_typed_bins(<uint8_t*>array + start, stride, bins, n_rows)


cdef inline Py_ssize_t count_below(const int32_t* rows, Py_ssize_t n, int64_t row) noexcept nogil:
    """Return how many of the `n` ascending `rows` are less than `row`."""
    cdef Py_ssize_t half, first = 0
    while n > 1:
        half = n >> 1
        first += half if rows[first + half - 1] < row else 0
        n -= half
    return first + (n > 0 and rows[first] < row)


# Fixed-point sums over a set of rows. Integer addition is exact in any order.
cdef struct GradientStats:
    int64_t grad
    uint64_t hess_count  # the hessian sum, with the row count in the low `count_bits` bits

# A tree may fit the gradients of several outputs, which share one hessian. The first array of
# `GradientStats` holds output 0 and the hessian; each further array holds a pair of outputs.
cdef inline Py_ssize_t count_output_pairs(Py_ssize_t n_outputs) noexcept nogil:
    return n_outputs // 2 + 1


cdef inline int64_t* get_output_gradient(
    const GradientStats* sums, Py_ssize_t stride, Py_ssize_t k
) noexcept nogil:
    """Return a pointer to output `k` of `sums[0]`. That of `sums[i]` is at offset `2 * i`.

    `stride` is the distance between the arrays of consecutive output pairs.
    """
    return <int64_t*>(sums + (k + 1) // 2 * stride) + (k > 0 and k % 2 == 0)


cdef struct LeafTotal:
    double grad, hess, weight

cdef enum Side:
    RIGHT = 0
    LEFT = 1
    UNDECIDED = 2  # no training row had such a value

# A tree is the list of its splits: split k moves the right child of `leaf` to leaf k + 1.
cdef struct Split:
    double gain
    int32_t leaf
    int32_t feature
    int32_t bin  # numerical feature: the last bin that goes left
    int32_t first_level  # categorical feature: offset of its left categories in the tree's list
    int32_t n_levels
    int8_t missing_side
    int8_t rare_side


cdef inline GradientStats add_stats(GradientStats a, GradientStats b) noexcept nogil:
    a.grad += b.grad
    a.hess_count += b.hess_count
    return a


cdef inline GradientStats subtract_stats(GradientStats a, GradientStats b) noexcept nogil:
    a.grad -= b.grad
    a.hess_count -= b.hess_count
    return a


cdef inline GradientStats load_stats(
    const GradientStats* histogram, Py_ssize_t index
) noexcept nogil:
    """Load `histogram[index]` as two int64 values.

    With mixed types, gcc emits separate loads and leaves a loop's last iterations scalar.
    """
    return GradientStats(
        (<const int64_t*>histogram)[2 * index], (<const int64_t*>histogram)[2 * index + 1]
    )


cdef inline GradientStats sum_stats(const GradientStats* bins, Py_ssize_t n_bins) noexcept nogil:
    cdef GradientStats total = GradientStats(0, 0)
    cdef Py_ssize_t bin
    for bin in range(n_bins):
        total = add_stats(total, bins[bin])
    return total


cdef inline void add_histogram(
    GradientStats* sums, const GradientStats* added, Py_ssize_t n_bins, int sign
) noexcept nogil:
    """Add `sign * added` to `sums` as flat uint64 arrays, which vectorizes better than fields."""
    cdef Py_ssize_t i
    for i in range(2 * n_bins):
        (<uint64_t*>sums)[i] += sign * (<const uint64_t*>added)[i]


cdef inline int64_t get_row_count(GradientStats sums, int count_bits) noexcept nogil:
    return sums.hess_count & ((<uint64_t>1 << count_bits) - 1)


cdef inline int64_t get_hessian_sum(GradientStats sums, int count_bits) noexcept nogil:
    return sums.hess_count >> count_bits
