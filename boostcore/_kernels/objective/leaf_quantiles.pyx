"""Kernels for leaf renewal: quantiles of the residuals, and weighted sums per leaf.

For quantiles, the residuals are first grouped by leaf, and each leaf is then one task. Rows of zero
weight are excluded, and a leaf with no other rows keeps its value.
"""

import numpy as np

from libc.math cimport ceil, fabs, rint
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint16_t

from boostcore._kernels.objective.sort_keys cimport to_sort_key, from_sort_key
from boostcore._runtime.primitives cimport ceil_div, from_bits, prefetch, to_bits
from boostcore._runtime.thread_pool cimport ThreadPool
from boostcore._kernels.tree.quantizer cimport compute_fixed_point_scale
from boostcore._kernels.tree.leaves cimport LeafPartition
from boostcore._kernels.objective.math cimport clip
from boostcore._kernels.objective.selection cimport (
    MAX_SAMPLE,
    WeightedKeys,
    KeyRange,
    PivotWeights,
    filter_items,
    estimate_pivots,
    slice_items,
    select_quantile,
    get_sample_size,
    total_weight,
    sum_pivot_weights,
    get_weight,
)

cdef enum:
    WEIGHT_BITS = 52  # of the total weight, which is then exact as a float64
    SUM_BITS = 61
    PREFETCH_DISTANCE = 16
    PADDING = 16  # int64 values between two chunks' sums, to avoid false sharing

# The rows of one call, divided into one chunk per thread. Results are independent of the chunks.
cdef struct ChunkedRows:
    Py_ssize_t n_rows, n_chunks, n_leaves
    const uint16_t* leaf_indices
    const double* weights  # NULL for all ones
    double total_weight
    int64_t* chunk_sums  # (n_chunks, stride)
    Py_ssize_t stride


cdef ChunkedRows create_chunked_rows(
    const uint16_t* leaf_indices, weights, int64_t[:, ::1] chunk_sums, Py_ssize_t n_leaves
):
    return ChunkedRows(
        weights.n_rows, chunk_sums.shape[0], n_leaves, leaf_indices,
        get_optional_pointer(weights.values), weights.total, &chunk_sums[0, 0], chunk_sums.shape[1],
    )


cdef const double* get_optional_pointer(const double[::1] values) noexcept:
    if values is None:
        return NULL
    return &values[0]


cdef inline Py_ssize_t get_chunk_start(ChunkedRows rows, Py_ssize_t chunk) noexcept nogil:
    return ceil_div(rows.n_rows * chunk, rows.n_chunks)


cdef inline Py_ssize_t get_leaf_index(ChunkedRows rows, Py_ssize_t row) noexcept nogil:
    """Return the leaf of `row`, or `n_leaves` for a zero-weight row, whose leaf may be stale."""
    cdef Py_ssize_t leaf = rows.leaf_indices[row]
    if rows.weights:
        return leaf + (rows.n_leaves - leaf) * (rows.weights[row] == 0)
    return leaf


cdef struct ResidualArgs:
    ChunkedRows rows
    const double* targets
    const double* scores
    WeightedKeys items, scratch
    double weight_scale
    double quantile
    double delta  # Huber's clipping distance, or 0 for none
    double* values


cdef allocate_buffers(ResidualArgs* args):
    """Allocate `args.items` and `args.scratch`. The caller must keep the result alive."""
    cdef Py_ssize_t n = args.rows.n_rows
    cdef bint is_weighted = args.rows.weights != NULL
    cdef int64_t[:, ::1] buffer = np.empty((4 if is_weighted else 2, n), np.int64)
    args.items = WeightedKeys(&buffer[0, 0], NULL, n)
    args.scratch = WeightedKeys(&buffer[1, 0], NULL, n)
    if is_weighted:
        args.items.weights, args.scratch.weights = &buffer[2, 0], &buffer[3, 0]
        args.weight_scale = compute_fixed_point_scale(WEIGHT_BITS, args.rows.total_weight)
    return buffer


cdef inline void store_residual(
    ResidualArgs args, Py_ssize_t position, Py_ssize_t row, double value
) noexcept nogil:
    args.items.keys[position] = to_sort_key(value)
    if args.rows.weights:
        args.items.weights[position] = <int64_t>ceil(args.rows.weights[row] * args.weight_scale)


cdef void count_task(void* context, Py_ssize_t chunk, int _thread_index) noexcept nogil:
    cdef ChunkedRows rows = (<ResidualArgs*>context).rows
    cdef int64_t* counts = rows.chunk_sums + chunk * rows.stride
    cdef Py_ssize_t row
    for row in range(get_chunk_start(rows, chunk), get_chunk_start(rows, chunk + 1)):
        counts[get_leaf_index(rows, row)] += 1


cdef void convert_counts_to_offsets(ChunkedRows rows) noexcept nogil:
    cdef Py_ssize_t leaf, chunk
    cdef int64_t position = 0
    cdef int64_t* counter
    for leaf in range(rows.n_leaves + 1):
        for chunk in range(rows.n_chunks):
            counter = rows.chunk_sums + chunk * rows.stride + leaf
            counter[0], position = position, position + counter[0]


cdef void group_task(void* context, Py_ssize_t chunk, int _thread_index) noexcept nogil:
    cdef ResidualArgs args = (<ResidualArgs*>context)[0]
    cdef int64_t* positions = args.rows.chunk_sums + chunk * args.rows.stride
    cdef Py_ssize_t row, leaf, position
    for row in range(get_chunk_start(args.rows, chunk), get_chunk_start(args.rows, chunk + 1)):
        leaf = get_leaf_index(args.rows, row)
        position = positions[leaf]
        positions[leaf] = position + 1
        store_residual(args, position, row, args.targets[row] - args.scores[row])
        # There are more leaves than the hardware prefetcher can follow.
        prefetch(args.items.keys + position + PREFETCH_DISTANCE)
        if args.rows.weights:
            prefetch(args.items.weights + position + PREFETCH_DISTANCE)


cdef double compute_clipped_mean(
    WeightedKeys items, int64_t total, double centre, double delta
) noexcept nogil:
    """Return the weighted mean difference from `centre`, with each clipped to ±`delta`."""
    cdef int64_t max_distance = 0, result = 0
    cdef Py_ssize_t i
    for i in range(items.n):
        max_distance = max(max_distance, to_bits(fabs(from_sort_key(items.keys[i]) - centre)))
    cdef double scale = compute_fixed_point_scale(SUM_BITS, min(delta, from_bits(max_distance)))
    cdef double term, fraction = 1.0 / total
    for i in range(items.n):
        term = clip(from_sort_key(items.keys[i]) - centre, delta) * scale
        result += <int64_t>(term * (fraction * get_weight(items, i)))
    return result / scale


cdef void leaf_task(void* context, Py_ssize_t leaf, int _thread_index) noexcept nogil:
    cdef ResidualArgs* args = <ResidualArgs*>context
    # After grouping, the last chunk's offsets are the end of each leaf.
    cdef const int64_t* ends = args.rows.chunk_sums + (args.rows.n_chunks - 1) * args.rows.stride
    cdef Py_ssize_t start = ends[leaf - 1] if leaf else 0, stop = ends[leaf]
    if start == stop:
        return
    cdef WeightedKeys items = slice_items(args.items, start, stop)
    cdef int64_t total = total_weight(items)
    cdef double value = select_quantile(
        items, slice_items(args.scratch, start, stop), total, args.quantile * total
    )
    args.values[leaf] = (
        value + compute_clipped_mean(items, total, value, args.delta) if args.delta else value
    )


def leaf_quantiles(
    const double[::1] targets, const double[::1] scores, weights, LeafPartition leaves,
    double[::1] values, double quantile, double delta=0, const uint16_t[::1] leaf_indices=None,
):
    """Set `values[leaf]` to the weighted `quantile` of the leaf's residuals.

    If `delta` is nonzero, add the mean difference from that quantile, clipped to ±`delta`. From the
    median, this is the Huber step of Friedman (2001). `leaf_indices` overrides the leaf assignment
    in `leaves`, for rows that came from other ranks.
    """
    cdef ThreadPool pool = leaves.pool
    chunk_sums = np.zeros((pool.size, len(values) + PADDING), np.int64)
    cdef ResidualArgs args
    args.rows = create_chunked_rows(
        leaves.leaf_indices if leaf_indices is None else &leaf_indices[0], weights, chunk_sums,
        len(values),
    )
    args.targets, args.scores, args.values = &targets[0], &scores[0], &values[0]
    args.quantile, args.delta = quantile, delta
    _buffer = allocate_buffers(&args)
    with nogil:
        pool.run(count_task, &args, args.rows.n_chunks, args.rows.n_rows)
        convert_counts_to_offsets(args.rows)
        pool.run(group_task, &args, args.rows.n_chunks, 4.0 * args.rows.n_rows)
        pool.run(leaf_task, &args, args.rows.n_leaves, 4.0 * args.rows.n_rows)


# A quantile over all rows needs no grouping, and stores only the residuals between two pivots.
cdef struct FilterArgs:
    ResidualArgs residuals
    bint is_absolute
    KeyRange pivots

cdef struct FilterResult:
    int64_t total, below, up_to, n_kept


cdef inline WeightedKeys load_residuals(
    FilterArgs args, Py_ssize_t start, Py_ssize_t n_rows, Py_ssize_t step, int64_t* buffer
) noexcept nogil:
    """Load every `step`-th residual into `buffer`, which holds `MAX_SAMPLE` keys and weights."""
    cdef ResidualArgs residual_args = args.residuals
    cdef Py_ssize_t i, row
    cdef double residual
    residual_args.items = WeightedKeys(buffer, NULL, n_rows)
    if residual_args.rows.weights:
        residual_args.items.weights = buffer + MAX_SAMPLE
    for i in range(n_rows):
        row = start + i * step
        residual = residual_args.targets[row] - residual_args.scores[row]
        store_residual(residual_args, i, row, fabs(residual) if args.is_absolute else residual)
    return residual_args.items


cdef void filter_task(void* context, Py_ssize_t chunk, int _thread_index) noexcept nogil:
    """Sum the chunk's weights, and compact the residuals between the pivots to its start."""
    cdef FilterArgs args = (<FilterArgs*>context)[0]
    cdef ChunkedRows rows = args.residuals.rows
    cdef int64_t buffer[2 * MAX_SAMPLE]
    cdef FilterResult filtered = FilterResult(0, 0, 0, 0)
    cdef Py_ssize_t start = get_chunk_start(rows, chunk), stop = get_chunk_start(rows, chunk + 1)
    cdef WeightedKeys block, kept = slice_items(args.residuals.items, start, stop)
    cdef PivotWeights pivot_weights
    while start < stop:
        block = load_residuals(args, start, min(stop - start, <Py_ssize_t>MAX_SAMPLE), 1, buffer)
        pivot_weights = sum_pivot_weights(block, args.pivots)
        filtered.total += total_weight(block)
        filtered.below += pivot_weights.below
        filtered.up_to += pivot_weights.up_to
        filtered.n_kept += filter_items(
            block, args.pivots, slice_items(kept, filtered.n_kept, kept.n)
        ).n
        start += block.n
    (<FilterResult*>rows.chunk_sums)[chunk] = filtered


cdef FilterResult filter_residuals(FilterArgs* args, ThreadPool pool) noexcept nogil:
    """Compact all residuals between the pivots to the start of `args.residuals.items`."""
    cdef ChunkedRows rows = args.residuals.rows
    cdef WeightedKeys kept, items = args.residuals.items
    cdef FilterResult chunk_result, filtered = FilterResult(0, 0, 0, 0)
    cdef Py_ssize_t chunk, start
    pool.run(filter_task, args, rows.n_chunks, 3.0 * rows.n_rows)
    for chunk in range(rows.n_chunks):
        chunk_result, start = (<FilterResult*>rows.chunk_sums)[chunk], get_chunk_start(rows, chunk)
        kept = slice_items(items, start, start + chunk_result.n_kept)
        filtered.total += chunk_result.total
        filtered.below += chunk_result.below
        filtered.up_to += chunk_result.up_to
        filtered.n_kept += filter_items(
            kept, args.pivots, slice_items(items, filtered.n_kept, items.n)
        ).n
    return filtered


def compute_residual_quantile(
    const double[::1] targets, const double[::1] scores, const double[::1] weights, double quantile,
    ThreadPool pool, bint is_absolute=False,
):
    """Return the weighted `quantile` of the residuals, or of their absolute values."""
    cdef Py_ssize_t n_rows = len(targets), n_sampled = get_sample_size(n_rows)
    cdef int64_t[:, ::1] chunk_sums = np.empty((pool.size, sizeof(FilterResult) // 8), np.int64)
    cdef int64_t buffer[2 * MAX_SAMPLE]
    cdef FilterArgs args
    cdef FilterResult filtered
    cdef double target_weight, result
    cdef double bound = n_rows * (1 if weights is None else np.max(weights))
    args.residuals.rows = ChunkedRows(
        n_rows, pool.size, 1, NULL, get_optional_pointer(weights), bound, &chunk_sums[0, 0],
        chunk_sums.shape[1],
    )
    args.residuals.targets, args.residuals.scores = &targets[0], &scores[0]
    args.is_absolute = is_absolute
    _buffer = allocate_buffers(&args.residuals)
    with nogil:
        args.pivots = estimate_pivots(
            load_residuals(args, 0, n_sampled, n_rows // n_sampled, buffer), quantile
        )
        filtered = filter_residuals(&args, pool)
        target_weight = quantile * filtered.total
        if not filtered.below < target_weight < filtered.up_to:
            args.pivots = KeyRange(INT64_MIN, INT64_MAX)
            filtered = filter_residuals(&args, pool)
        result = select_quantile(
            slice_items(args.residuals.items, 0, filtered.n_kept), args.residuals.scratch,
            filtered.up_to - filtered.below, target_weight - filtered.below,
        )
    return result


cdef struct LeafSumArgs:
    ChunkedRows rows
    const double* terms
    double scale


cdef void max_abs_task(void* context, Py_ssize_t chunk, int _thread_index) noexcept nogil:
    cdef LeafSumArgs args = (<LeafSumArgs*>context)[0]
    cdef int64_t bits = 0  # an integer maximum vectorizes, unlike a float maximum
    cdef Py_ssize_t row
    for row in range(get_chunk_start(args.rows, chunk), get_chunk_start(args.rows, chunk + 1)):
        bits = max(bits, to_bits(fabs(args.terms[row])))
    args.rows.chunk_sums[chunk * args.rows.stride + args.rows.n_leaves] = bits


cdef void leaf_sum_task(void* context, Py_ssize_t chunk, int _thread_index) noexcept nogil:
    cdef LeafSumArgs args = (<LeafSumArgs*>context)[0]
    cdef int64_t* totals = args.rows.chunk_sums + chunk * args.rows.stride
    cdef Py_ssize_t row
    cdef double term
    for row in range(get_chunk_start(args.rows, chunk), get_chunk_start(args.rows, chunk + 1)):
        term = args.terms[row] * args.scale * (args.rows.weights[row] if args.rows.weights else 1)
        totals[get_leaf_index(args.rows, row)] += <int64_t>rint(term)


def sum_by_leaf(const double[::1] terms, weights, LeafPartition leaves, Py_ssize_t n_leaves):
    """Return the weighted sum of `terms` in each leaf, accumulated in fixed point."""
    cdef ThreadPool pool = leaves.pool
    chunk_sums = np.zeros((pool.size, n_leaves + PADDING), np.int64)
    cdef ChunkedRows rows = create_chunked_rows(leaves.leaf_indices, weights, chunk_sums, n_leaves)
    cdef LeafSumArgs args = LeafSumArgs(rows, &terms[0], 0)
    with nogil:
        pool.run(max_abs_task, &args, args.rows.n_chunks, args.rows.n_rows)
    args.scale = compute_fixed_point_scale(
        SUM_BITS, from_bits(chunk_sums[:, n_leaves].max()) * args.rows.total_weight
    )
    with nogil:
        pool.run(leaf_sum_task, &args, args.rows.n_chunks, 3.0 * args.rows.n_rows)
    return chunk_sums[:, :n_leaves].sum(axis=0) / args.scale
