"""Partition rows among the leaves of a tree.

Rows are divided once into shards, and a leaf is one segment of rows in every shard. A split
therefore processes each shard independently, with no merge between threads, and a row index takes
two bytes. A segment is partitioned into the same range of the shard's other buffer: left rows from
the front, right rows from the back. This reverses some segments, which does not affect integer
sums.
"""

cimport cython
from libc.string cimport memcpy, memset

from boostcore._kernels.tree.traversal cimport MAX_VECTORIZED_SPLITS, move_right
from boostcore._kernels.types cimport (
    BLOCK_ROWS,
    LEFT,
    MAX_BYTE_BINS,
    RIGHT,
    Bin,
    Feature,
    count_below,
)
from boostcore._runtime.primitives cimport ceil_div, prefetch, shuffle

cdef enum:
    MIN_SHARD_ROWS = 4096  # a split has a fixed cost in each shard
    MAX_SHARD_ROWS = 32768
    SHARDS_PER_THREAD = 4
    MAX_PREFETCH_LINES = 8  # cache lines prefetched for every eight rows


# A bin goes right if it exceeds the threshold after the shift, which may wrap around.
cdef struct ByteCondition:
    uint8_t shift
    uint8_t threshold

cdef struct PartitionArgs:
    void* partitioner
    const double* weights
    bint selects_positive_weights  # if false, selects the other rows
    const Split* splits
    const uint16_t* categories
    Py_ssize_t first, stop
    uint16_t* leaf_indices
    const int64_t* root_starts
    Py_ssize_t n_roots
    const ByteCondition* conditions


cdef inline PartitionArgs make_args(
    RowPartitioner partitioner, const Split* splits, const uint16_t* categories, Py_ssize_t first,
    Py_ssize_t stop
) noexcept nogil:
    return PartitionArgs(
        <void*>partitioner, NULL, False, splits, categories, first, stop, NULL, NULL, 0, NULL
    )


# Indexed by the sides of eight rows, one bit each with the first row's highest: the shuffle that
# moves left rows to the front and right rows to the back, and the number of left rows.
cdef uint8_t SHUFFLE_MASKS[256][16]
cdef uint8_t N_LEFT[256]


cdef void init_shuffle_masks() noexcept:
    cdef int side_bits, row, position
    for side_bits in range(256):
        for row in range(8):
            if side_bits >> (7 - row) & 1:
                position = N_LEFT[side_bits]
                N_LEFT[side_bits] += 1
            else:
                position = 7 - (row - N_LEFT[side_bits])
            SHUFFLE_MASKS[side_bits][2 * position] = 2 * row
            SHUFFLE_MASKS[side_bits][2 * position + 1] = 2 * row + 1


init_shuffle_masks()


cdef Py_ssize_t partition_segment(
    const Bin* bins, Py_ssize_t shard_rows, const uint8_t* sides, const uint16_t* rows,
    Py_ssize_t n_rows, uint16_t* out,
) noexcept nogil:
    """Partition `rows` into `out`, and return the number that go left.

    Each row is written to both ends of the unfilled range, and only one end advances. This avoids
    an unpredictable branch.
    """
    cdef Py_ssize_t i, j, side_bits, n_left = 0
    cdef uint16_t shuffled[8]
    # Prefetch the next shard's bins, unless the leaf reads few of their cache lines.
    cdef const char* prefetch_address = <const char*>(bins + shard_rows)
    cdef Py_ssize_t n_lines = shard_rows * sizeof(Bin) // (8 * n_rows) + 1
    if n_lines > MAX_PREFETCH_LINES:
        n_lines = 0
    for i in range(n_rows % 8):
        out[n_left] = out[n_left + n_rows - i - 1] = rows[i]
        n_left += sides[bins[rows[i]]]
    for i in range(n_rows % 8, n_rows, 8):
        for _ in range(n_lines):
            prefetch(prefetch_address)
            prefetch_address += 64
        side_bits = 0
        for j in range(8):
            side_bits += side_bits + sides[bins[rows[i + j]]]
        shuffle(rows + i, SHUFFLE_MASKS[side_bits], shuffled)
        memcpy(out + n_left, shuffled, sizeof(shuffled))
        memcpy(out + n_left + n_rows - i - 8, shuffled, sizeof(shuffled))
        n_left += N_LEFT[side_bits]
    return n_left


cdef void set_sides(
    const Feature* feature, const Split* split, const uint16_t* categories, uint8_t* sides
) noexcept nogil:
    cdef Py_ssize_t i
    memset(sides, RIGHT, feature.n_bins)
    if feature.is_categorical:
        for i in range(split.n_levels):
            sides[categories[split.first_level + i]] = LEFT
        sides[feature.n_bins - 2] = split.rare_side == LEFT
    else:
        memset(sides, LEFT, split.bin + 1)
    sides[feature.n_bins - 1] = split.missing_side == LEFT


cdef Py_ssize_t partition_sparse_segment(
    const Feature* feature, Py_ssize_t first_row, Py_ssize_t shard_rows, const uint8_t* sides,
    uint8_t* flags, const uint16_t* rows, Py_ssize_t n_rows, uint16_t* out,
) noexcept nogil:
    """Partition by a sparse feature, flagging the rows that go to the other side than zero."""
    cdef uint8_t zero_side = sides[feature.zero_bin]
    cdef uint8_t[2] sides_by_flag = [zero_side, not zero_side]
    cdef Py_ssize_t i, first = count_below(feature.nonzero_rows, feature.n_nonzeros, first_row)
    cdef Py_ssize_t stop = first
    while stop < feature.n_nonzeros and feature.nonzero_rows[stop] < first_row + shard_rows:
        flags[feature.nonzero_rows[stop] - first_row] = (
            sides[feature.nonzero_bins[stop]] != zero_side
        )
        stop += 1
    cdef Py_ssize_t n_left = partition_segment(flags, 0, sides_by_flag, rows, n_rows, out)
    for i in range(first, stop):
        flags[feature.nonzero_rows[i] - first_row] = False
    return n_left


cdef void partition_shard(
    RowPartitioner partitioner, const PartitionArgs* args, Py_ssize_t shard, int thread_index
) noexcept nogil:
    cdef Py_ssize_t k, n_left, first_row = shard * partitioner.shard_rows
    cdef uint8_t* sides = partitioner.sides + thread_index * partitioner.max_bins
    cdef Segment* segments = get_segments(partitioner, shard)
    cdef const Split* split
    cdef const Feature* feature
    cdef uint16_t* rows
    cdef uint16_t* out
    cdef Segment segment
    for k in range(args.first, args.stop):
        split = &args.splits[k]
        feature, segment = &partitioner.data.features[split.feature], segments[split.leaf]
        if not segment.length:
            segments[k + 1] = segment
            continue
        rows = get_row_buffer(partitioner, shard, segment.buffer_index) + segment.start
        out = get_row_buffer(partitioner, shard, 1 - segment.buffer_index) + segment.start
        set_sides(feature, split, args.categories, sides)
        if not feature.column:
            n_left = partition_sparse_segment(
                feature, first_row, partitioner.shard_rows, sides,
                partitioner.flags + thread_index * partitioner.shard_rows, rows, segment.length,
                out,
            )
        elif feature.is_16_bit:
            n_left = partition_segment(
                <uint16_t*>feature.column + first_row, partitioner.shard_rows, sides, rows,
                segment.length, out
            )
        else:
            n_left = partition_segment(
                <uint8_t*>feature.column + first_row, partitioner.shard_rows, sides, rows,
                segment.length, out
            )
        segments[split.leaf] = Segment(segment.start, n_left, 1 - segment.buffer_index)
        segments[k + 1] = Segment(
            segment.start + n_left, segment.length - n_left, 1 - segment.buffer_index
        )


cdef void reset_shard(
    RowPartitioner partitioner, const PartitionArgs* args, Py_ssize_t shard
) noexcept nogil:
    cdef Py_ssize_t row, root, start, stop, n_before, n_copied = 0
    cdef Py_ssize_t first_row = shard * partitioner.shard_rows
    cdef uint16_t* rows = get_row_buffer(partitioner, shard, 0)
    for root in range(args.n_roots):
        start = max(args.root_starts[root] - first_row, 0)
        stop = min(args.root_starts[root + 1] - first_row, partitioner.shard_rows)
        n_before = n_copied
        if args.weights:
            for row in range(start, stop):
                rows[n_copied] = row
                n_copied += (args.weights[first_row + row] > 0) == args.selects_positive_weights
        else:
            for row in range(start, stop):
                rows[row] = row
            n_copied += max(stop - start, 0)
        get_segments(partitioner, shard)[root] = Segment(n_before, n_copied - n_before, 0)


cdef void write_shard_indices(
    RowPartitioner partitioner, const PartitionArgs* args, Py_ssize_t shard
) noexcept nogil:
    cdef uint16_t* leaf_indices = args.leaf_indices + shard * partitioner.shard_rows
    cdef const uint16_t* rows
    cdef Py_ssize_t i, leaf
    cdef Segment segment
    for leaf in range(args.stop + 1):
        segment = get_segments(partitioner, shard)[leaf]
        rows = get_row_buffer(partitioner, shard, segment.buffer_index) + segment.start
        for i in range(segment.length):
            leaf_indices[rows[i]] = leaf


cdef void reset_task(void* args, Py_ssize_t shard, int _thread_index) noexcept nogil:
    reset_shard(<RowPartitioner>(<PartitionArgs*>args).partitioner, <PartitionArgs*>args, shard)


cdef void partition_task(void* args, Py_ssize_t shard, int thread_index) noexcept nogil:
    partition_shard(
        <RowPartitioner>(<PartitionArgs*>args).partitioner, <PartitionArgs*>args, shard,
        thread_index
    )


cdef void write_indices_task(void* args, Py_ssize_t shard, int _thread_index) noexcept nogil:
    write_shard_indices(
        <RowPartitioner>(<PartitionArgs*>args).partitioner, <PartitionArgs*>args, shard
    )


cdef void assign_task(void* args, Py_ssize_t shard, int thread_index) noexcept nogil:
    reset_task(args, shard, thread_index)
    partition_task(args, shard, thread_index)
    write_indices_task(args, shard, thread_index)


cdef bint make_byte_condition(
    const Feature* feature, const Split* split, const uint16_t* categories, ByteCondition* condition
) noexcept nogil:
    """Write `split` to `condition` and return True if its left bins are cyclically contiguous."""
    cdef uint8_t sides[MAX_BYTE_BINS]
    cdef Py_ssize_t bin, first = 0, last = split.bin, n_ranges = 0, n_bins = feature.n_bins
    if feature.is_16_bit or not feature.column:
        return False
    if feature.is_categorical:
        set_sides(feature, split, categories, sides)
        for bin in range(n_bins):
            if sides[bin] and not sides[bin - 1 if bin else n_bins - 1]:
                first, n_ranges = bin, n_ranges + 1
            if sides[bin] and not sides[bin + 1 if bin + 1 < n_bins else 0]:
                last = bin
    elif split.missing_side == LEFT:
        first = n_bins - 1
    condition[0] = ByteCondition(<uint8_t>-first, <uint8_t>(last - first))
    return n_ranges == feature.is_categorical


cdef bint can_vectorize(
    RowPartitioner partitioner, const PartitionArgs* args, ByteCondition* conditions
) noexcept nogil:
    cdef const Feature* features = partitioner.data.features
    cdef const Split* splits = args.splits
    cdef Py_ssize_t k
    if args.stop > MAX_VECTORIZED_SPLITS:
        return False
    for k in range(args.stop):
        if not make_byte_condition(
            &features[splits[k].feature], &splits[k], args.categories, &conditions[k]
        ):
            return False
    return True


cdef void traverse_block(
    RowPartitioner partitioner, const PartitionArgs* args, Py_ssize_t start
) noexcept nogil:
    cdef uint8_t leaves[BLOCK_ROWS]
    cdef const uint8_t* column
    cdef const Split* split
    cdef Py_ssize_t i, k
    memset(leaves, 0, BLOCK_ROWS)
    for k in range(args.stop):
        split = &args.splits[k]
        column = <uint8_t*>partitioner.data.features[split.feature].column + start
        if not k or split.feature != args.splits[k - 1].feature:
            for i in range(BLOCK_ROWS // 64):  # too many columns for the hardware prefetcher
                prefetch(column + BLOCK_ROWS + 64 * i)
        move_right(
            leaves, column, args.conditions[k].shift, 255, args.conditions[k].threshold, split.leaf,
            k + 1
        )
    for i in range(min(BLOCK_ROWS, partitioner.data.n_rows - start)):
        args.leaf_indices[start + i] = leaves[i]


cdef void traverse_task(void* args, Py_ssize_t index, int _thread_index) noexcept nogil:
    traverse_block(
        <RowPartitioner>(<PartitionArgs*>args).partitioner, <PartitionArgs*>args, index * BLOCK_ROWS
    )


@cython.final
cdef class RowPartitioner:
    def __cinit__(self, BinnedData data, Py_ssize_t max_leaves, ThreadPool pool):
        self.arena, self.data, self.max_leaves, self.pool = Arena(), data, max_leaves, pool
        self.n_shards = max(
            ceil_div(data.n_rows, MAX_SHARD_ROWS),
            min(data.n_rows // MIN_SHARD_ROWS, SHARDS_PER_THREAD * pool.size),
            1,  # a rank may have no rows
        )
        self.shard_rows = ceil_div(data.n_rows, self.n_shards)
        self.row_buffers = <uint16_t*>self.arena.allocate(2 * self.n_shards * self.shard_rows, 2)
        self.segments = <Segment*>self.arena.allocate(self.n_shards * max_leaves, sizeof(Segment))
        for feature in data.features[:data.n_features]:
            self.max_bins = max(self.max_bins, 128 * ceil_div(feature.n_bins, 128))
        self.sides = <uint8_t*>self.arena.allocate(pool.size, self.max_bins)
        self.flags = <uint8_t*>self.arena.allocate(pool.size, self.shard_rows)

    cdef void reset(
        self, const double* weights, const int64_t* root_starts, Py_ssize_t n_roots
    ) noexcept nogil:
        """Assign to leaf i the rows of positive weight in `root_starts[i]:root_starts[i + 1]`."""
        cdef PartitionArgs args = make_args(self, NULL, NULL, 0, 0)
        args.weights, args.selects_positive_weights = weights, True
        args.root_starts, args.n_roots = root_starts, n_roots
        self.pool.run(reset_task, &args, self.n_shards, self.data.n_rows)

    cdef Py_ssize_t count_rows(self, Py_ssize_t leaf) noexcept nogil:
        cdef Py_ssize_t shard, n_rows = 0
        for shard in range(self.n_shards):
            n_rows += get_segments(self, shard)[leaf].length
        return n_rows

    cdef void partition_rows(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t first, Py_ssize_t stop,
        Py_ssize_t n_rows,
    ) noexcept nogil:
        """Apply `splits[first:stop]`, whose leaves hold `n_rows` rows in total."""
        cdef PartitionArgs args = make_args(self, splits, categories, first, stop)
        self.pool.run(partition_task, &args, self.n_shards, 3.0 * n_rows)

    cdef void list_rows(
        self, Py_ssize_t leaf, Py_ssize_t skip, Py_ssize_t n_rows, uint32_t* rows
    ) noexcept nogil:
        """Write the indices of `n_rows` rows of `leaf` to `rows`, skipping the first `skip`."""
        cdef Py_ssize_t i, n_copied, shard = 0
        cdef const uint16_t* local
        cdef uint32_t first_row
        cdef Segment segment
        while n_rows:
            segment = get_segments(self, shard)[leaf]
            if skip < segment.length:
                local = get_row_buffer(self, shard, segment.buffer_index) + segment.start + skip
                first_row, n_copied = shard * self.shard_rows, min(n_rows, segment.length - skip)
                for i in range(n_copied):
                    rows[i] = first_row + local[i]
                rows += n_copied
                n_rows -= n_copied
            skip = max(skip - segment.length, 0)
            shard += 1

    cdef void write_leaf_indices(self, Py_ssize_t n_leaves, uint16_t* leaf_indices) noexcept nogil:
        cdef PartitionArgs args = make_args(self, NULL, NULL, 0, n_leaves - 1)
        args.leaf_indices = leaf_indices
        self.pool.run(write_indices_task, &args, self.n_shards, self.data.n_rows)

    cdef void assign_leaves(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t n_splits,
        const double* weights, uint16_t* leaf_indices,
    ) noexcept nogil:
        """Write every row's leaf in a finished tree to `leaf_indices`.

        If `weights` is not NULL, the rows of positive weight must already be partitioned.
        """
        cdef Py_ssize_t n_rows = self.data.n_rows
        cdef int64_t[2] all_rows = [0, n_rows]
        cdef ByteCondition conditions[MAX_VECTORIZED_SPLITS]
        cdef PartitionArgs args = make_args(self, splits, categories, 0, n_splits)
        args.weights, args.leaf_indices, args.conditions = weights, leaf_indices, conditions
        args.root_starts, args.n_roots = all_rows, 1
        if can_vectorize(self, &args, conditions):
            self.pool.run(traverse_task, &args, ceil_div(n_rows, BLOCK_ROWS), 2.0 * n_rows)
            return
        if weights:
            self.write_leaf_indices(n_splits + 1, leaf_indices)
        self.pool.run(assign_task, &args, self.n_shards, 10.0 * n_rows)
