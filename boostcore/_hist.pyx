"""Build histograms: the gradient statistics of a leaf's rows in each bin of each feature.

A large fit spends most of its time here, and the loop is bound by its one store per row and feature
group. Gradient, hessian and row count therefore share one entry and one addition. A task
accumulates one tile of feature groups, or the CSR features, over one block of a leaf's rows. The
zeros of a sparse feature are skipped.
"""

cimport cython
from libc.stdint cimport int64_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

from boostcore._kernels.data.tiles cimport (
    TILE_GROUPS,
    FeatureGroup,
    HistogramRange,
    Tile,
    UnbundledRows,
)
from boostcore._kernels.tree.quantizer cimport PACKED_MAX_ROWS, unpack_stats
from boostcore._kernels.types cimport (
    CSR_NONZERO_COST,
    CSR_ROW_COST,
    Bin,
    Feature,
    add_histogram,
    count_output_pairs,
    sum_stats,
)
from boostcore._runtime.primitives cimport (
    Int64x2,
    OutOfLine,
    accumulate_int64x2,
    add_int64x2,
    ceil_div,
    load_bytes,
    load_int64x2,
    make_int64x2,
    optimization_barrier,
    prefetch,
    store_int64x2,
)

cdef enum:
    UNROLL_ROWS = 4  # rows per iteration, which share the lookup of each group's entries
    PREFETCH_DISTANCE = 64  # a deep leaf's rows are too far apart for the hardware prefetcher
    CSR_PREFETCH_DISTANCE = 8
    MERGE_BINS = 1024
    MIN_BLOCK_UPDATES_PER_BIN = 8  # a smaller block costs more to merge than it saves
    TILES_PER_THREAD = 4  # with this many, the tiles alone give enough parallelism

ctypedef fused Entry:
    uint64_t
    Int64x2

# The feature groups of a tile that the tree may use, and the first entry of each.
cdef struct ActiveGroups:
    Py_ssize_t n_groups
    Py_ssize_t indices[TILE_GROUPS]  # of each group within a row of the tile
    uint64_t* packed[TILE_GROUPS]
    GradientStats* unpacked_entries[TILE_GROUPS]


cdef inline void add_to_group(
    const ActiveGroups* active, Py_ssize_t group, const size_t* bins, const Entry* added,
    Py_ssize_t n_rows,
) noexcept nogil:
    cdef Entry* entries = (
        <Entry*>active.unpacked_entries[group] if Entry is Int64x2 else <Entry*>active.packed[group]
    )
    cdef Py_ssize_t i
    for i in range(n_rows):
        if Entry is Int64x2:
            accumulate_int64x2(&entries[bins[i]], added[i])
        else:
            entries[bins[i]] += added[i]


cdef inline void add_by_words(
    const uint8_t** rows, Py_ssize_t n_rows, const Entry* added, const ActiveGroups* active,
    Py_ssize_t first, Py_ssize_t n_groups,
) noexcept nogil:
    """Load a row's bins for `n_groups` groups at once, leaving the load ports to the entries."""
    cdef uint64_t words[UNROLL_ROWS]
    cdef size_t bins[UNROLL_ROWS]
    cdef Py_ssize_t i, group
    for i in range(n_rows):
        words[i] = load_bytes(rows[i] + first, n_groups)
    for group in range(n_groups):
        for i in range(n_rows):
            bins[i] = words[i] & 255
            words[i] >>= 8
            optimization_barrier(words[i])
        add_to_group(active, first + group, bins, added, n_rows)


cdef inline void add_rows(
    const Bin* tile, Py_ssize_t stride, const uint32_t* rows, Py_ssize_t n_rows,
    const Entry* row_stats, const ActiveGroups* active, bint has_inactive_features,
) noexcept nogil:
    """Add up to `UNROLL_ROWS` rows. `n_rows` and `has_inactive_features` must be constants."""
    cdef const Bin* starts[UNROLL_ROWS]
    cdef size_t bins[UNROLL_ROWS]
    cdef Entry added[UNROLL_ROWS]
    cdef Py_ssize_t i, group, first = 0, n_groups = active.n_groups
    for i in range(n_rows):
        prefetch(tile + rows[i + PREFETCH_DISTANCE] * stride)
        prefetch(row_stats + rows[i + PREFETCH_DISTANCE])
        starts[i] = tile + rows[i] * stride
        added[i] = row_stats[rows[i]]
    if Bin is uint8_t and not has_inactive_features:
        while first + 8 <= n_groups:
            add_by_words(starts, n_rows, added, active, first, 8)
            first += 8
        if first + 4 <= n_groups:
            add_by_words(starts, n_rows, added, active, first, 4)
            first += 4
    for group in range(first, n_groups):
        for i in range(n_rows):
            bins[i] = starts[i][active.indices[group] if has_inactive_features else group]
        add_to_group(active, group, bins, added, n_rows)


cdef OutOfLine accumulate_rows(
    const Bin* bins, const Tile* tile, const uint32_t* rows, Py_ssize_t n_rows,
    const Entry* row_stats, const ActiveGroups* active,
) noexcept nogil:
    cdef Py_ssize_t i, stride = tile.stride, n_unrolled = n_rows // UNROLL_ROWS
    if active.n_groups == tile.n_groups:
        for i in range(n_unrolled):
            add_rows(bins, stride, rows + i * UNROLL_ROWS, UNROLL_ROWS, row_stats, active, False)
    else:
        for i in range(n_unrolled):
            add_rows(bins, stride, rows + i * UNROLL_ROWS, UNROLL_ROWS, row_stats, active, True)
    for i in range(n_unrolled * UNROLL_ROWS, n_rows):
        add_rows(bins, stride, rows + i, 1, row_stats, active, True)


cdef inline void accumulate_tile(
    const Tile* tile, const uint32_t* rows, Py_ssize_t n_rows, const Entry* row_stats,
    const ActiveGroups* active,
) noexcept nogil:
    if tile.is_16_bit:
        accumulate_rows(<const uint16_t*>tile.rows, tile, rows, n_rows, row_stats, active)
    else:
        accumulate_rows(<const uint8_t*>tile.rows, tile, rows, n_rows, row_stats, active)


cdef inline void flush_packed(
    uint64_t* entries, GradientStats* sums, Py_ssize_t n_bins, int count_bits, bint is_first
) noexcept nogil:
    """Add packed `entries` to the 64-bit `sums` and reset them, before they can overflow."""
    cdef Py_ssize_t bin
    cdef uint64_t* words = <uint64_t*>sums
    cdef GradientStats added
    for bin in range(n_bins):
        added = unpack_stats(entries[bin], count_bits)
        words[2 * bin] = added.grad + (0 if is_first else words[2 * bin])
        words[2 * bin + 1] = added.hess_count + (0 if is_first else words[2 * bin + 1])
        entries[bin] = 0


cdef Py_ssize_t drop_zero_rows(
    uint32_t* rows, Py_ssize_t n_rows, const GradientStats* entries
) noexcept nogil:
    """Remove the `rows` whose `entries` are zero, and return how many remain.

    Output pairs after the first hold no row count, and are mostly zero for class indicators.
    """
    cdef Py_ssize_t i, n_kept = 0
    cdef uint32_t row
    for i in range(n_rows):
        row = rows[i]
        rows[n_kept] = row
        n_kept += (entries[row].grad | entries[row].hess_count) != 0
    return n_kept


cdef Py_ssize_t list_rows(
    HistogramBuilder self, RowBlock block, Py_ssize_t n_done, Py_ssize_t output_pair, uint32_t* rows
) noexcept nogil:
    """Write the block's next batch to `rows`, padded for prefetching, and return its length."""
    cdef Py_ssize_t n_rows = min(PACKED_MAX_ROWS, block.n_rows - n_done)
    memset(rows + n_rows, 0, PREFETCH_DISTANCE * sizeof(uint32_t))
    self.partitioner.list_rows(
        block.leaf, block.skip + n_done, min(n_rows + PREFETCH_DISTANCE, block.n_rows - n_done),
        rows
    )
    return (
        drop_zero_rows(rows, n_rows, get_int64_stats(self, output_pair)) if output_pair else n_rows
    )


cdef inline const GradientStats* get_int64_stats(
    HistogramBuilder self, Py_ssize_t output_pair
) noexcept nogil:
    return <const GradientStats*>self.quantizer.quantized + output_pair * self.data.n_rows


cdef void accumulate_block(
    HistogramBuilder self, RowBlock block, Py_ssize_t output_pair, const Tile* tile,
    const ActiveGroups* active
) noexcept nogil:
    """Write the sums of the rows of `block` to `active.unpacked_entries`."""
    cdef bint is_packed = self.quantizer.is_packed
    cdef uint32_t rows[PACKED_MAX_ROWS + PREFETCH_DISTANCE]
    cdef Py_ssize_t i, n_rows, n_done = 0
    if not is_packed:
        for i in range(active.n_groups):
            memset(
                active.unpacked_entries[i], 0,
                tile.groups[active.indices[i]].histogram_size * sizeof(GradientStats)
            )
    while active.n_groups and n_done < block.n_rows:
        n_rows = list_rows(self, block, n_done, output_pair, rows)
        if is_packed:
            accumulate_tile(tile, rows, n_rows, <const uint64_t*>self.quantizer.quantized, active)
            for i in range(active.n_groups):
                flush_packed(
                    active.packed[i], active.unpacked_entries[i],
                    tile.groups[active.indices[i]].histogram_size, self.quantizer.scale.count_bits,
                    n_done == 0,
                )
        else:
            accumulate_tile(
                tile, rows, n_rows, <const Int64x2*>get_int64_stats(self, output_pair), active
            )
        n_done += PACKED_MAX_ROWS


cdef OutOfLine accumulate_csr(
    UnbundledRows csr, const uint32_t* rows, Py_ssize_t n_rows, const Entry* row_stats,
    int count_bits, GradientStats* histogram, GradientStats* total,
) noexcept nogil:
    """Add `rows` directly to 64-bit sums: flushing so many packed entries would be slower."""
    cdef Py_ssize_t i
    cdef int64_t nonzero
    cdef const uint32_t* next_indices
    cdef GradientStats stats
    cdef Int64x2 added, row_total = load_int64x2(total)
    for i in range(n_rows):
        prefetch(csr.row_starts + rows[i + 2 * CSR_PREFETCH_DISTANCE])
        prefetch(row_stats + rows[i + 2 * CSR_PREFETCH_DISTANCE])
        next_indices = csr.histogram_indices + csr.row_starts[rows[i + CSR_PREFETCH_DISTANCE]]
        prefetch(next_indices)
        prefetch(next_indices + 16)
        prefetch(next_indices + 32)
        if Entry is Int64x2:
            added = row_stats[rows[i]]
        else:
            stats = unpack_stats(row_stats[rows[i]], count_bits)
            added = make_int64x2(stats.grad, stats.hess_count)
        row_total = add_int64x2(row_total, added)
        for nonzero in range(csr.row_starts[rows[i]], csr.row_starts[rows[i] + 1]):
            accumulate_int64x2(histogram + csr.histogram_indices[nonzero], added)
    store_int64x2(total, row_total)


cdef void build_csr(
    HistogramBuilder self, RowBlock block, Py_ssize_t output_pair, GradientStats* histogram
) noexcept nogil:
    cdef UnbundledRows csr = self.row_major.unbundled
    cdef GradientStats* total = histogram + self.data.histogram_size - 1
    cdef int count_bits = self.quantizer.scale.count_bits
    cdef const uint64_t* packed = <const uint64_t*>self.quantizer.quantized
    cdef const Int64x2* unpacked_entries = <const Int64x2*>get_int64_stats(self, output_pair)
    cdef uint32_t rows[PACKED_MAX_ROWS + PREFETCH_DISTANCE]
    cdef Py_ssize_t n_rows, n_done = 0
    cdef HistogramRange index_range
    total[0] = GradientStats(0, 0)
    for index_range in csr.ranges[:csr.n_ranges]:
        memset(histogram + index_range.start, 0, index_range.histogram_size * sizeof(GradientStats))
    while n_done < block.n_rows:
        n_rows = list_rows(self, block, n_done, output_pair, rows)
        if self.quantizer.is_packed:
            accumulate_csr(csr, rows, n_rows, packed, count_bits, histogram, total)
        else:
            accumulate_csr(csr, rows, n_rows, unpacked_entries, count_bits, histogram, total)
        n_done += PACKED_MAX_ROWS


cdef void unbundle(
    const FeatureGroup* group, const Feature* features, const GradientStats* entries,
    GradientStats* histogram
) noexcept nogil:
    cdef Py_ssize_t position
    cdef const Feature* feature
    entries += 1
    for position in range(group.n_features):
        feature = &features[group.features[position]]
        histogram[feature.offset] = entries[0]
        if feature.histogram_size > 1:
            memcpy(
                histogram + feature.offset, entries, feature.histogram_size * sizeof(GradientStats)
            )
        entries += feature.histogram_size


cdef void marginalize(
    const FeatureGroup* group, const Feature* features, GradientStats* joint,
    GradientStats* histogram
) noexcept nogil:
    """Compute each feature's bins from `joint`: sum the highest radix component, then drop it."""
    cdef Py_ssize_t position, bin, i, n_below = group.histogram_size
    cdef const Feature* feature
    cdef GradientStats* entries
    cdef Int64x2 total
    for position in range(group.n_features):
        feature = &features[group.features[position]]
        n_below //= feature.n_used_bins
        for bin in range(feature.n_used_bins):
            entries = joint + bin * n_below
            total = load_int64x2(entries)
            for i in range(1, n_below):
                total = add_int64x2(total, load_int64x2(entries + i))
            store_int64x2(histogram + feature.offset + bin, total)
            if bin:
                add_histogram(joint, entries, n_below, 1)


cdef inline bint has_active_feature(
    const FeatureGroup* group, const uint8_t* is_active
) noexcept nogil:
    cdef Py_ssize_t position
    for position in range(group.n_features):
        if is_active[group.features[position]]:
            return True
    return False


cdef void build_tile(
    HistogramBuilder self, const Tile* tile, RowBlock block, Py_ssize_t output_pair,
    GradientStats* histogram, bint compute_total, int thread_index,
) noexcept nogil:
    cdef const Feature* features = self.data.features
    cdef const Feature* feature
    cdef const FeatureGroup* group
    cdef ActiveGroups active
    cdef Py_ssize_t i, position, bin, offset = thread_index * self.tile_size
    active.n_groups = 0
    for i in range(tile.n_groups):
        group = &tile.groups[i]
        if has_active_feature(group, self.is_active) or compute_total and i == tile.n_groups - 1:
            active.indices[active.n_groups] = i
            active.packed[active.n_groups] = self.packed_entries + offset
            active.unpacked_entries[active.n_groups] = (
                self.joint_entries + offset if group.n_features > 1 or group.is_bundle
                else histogram + features[group.features[0]].offset
            )
            active.n_groups += 1
            offset += 8 * ceil_div(group.histogram_size, 8)  # whole cache lines flush faster

    accumulate_block(self, block, output_pair, tile, &active)

    if compute_total:
        histogram[self.data.histogram_size - 1] = sum_stats(
            active.unpacked_entries[active.n_groups - 1],
            tile.groups[tile.n_groups - 1].histogram_size
        )
    for i in range(active.n_groups):
        group = &tile.groups[active.indices[i]]
        if group.is_bundle:
            unbundle(group, features, active.unpacked_entries[i], histogram)
            continue
        if group.n_features > 1:
            marginalize(group, features, active.unpacked_entries[i], histogram)
        for position in range(group.n_features):
            feature = &features[group.features[position]]
            for bin in range(feature.n_used_bins, feature.n_bins):
                histogram[feature.offset + bin] = GradientStats(0, 0)


cdef void build_block_histogram(
    HistogramBuilder self, Py_ssize_t index, int thread_index
) noexcept nogil:
    """Run task `index`. The last column task of a block also computes its total."""
    cdef Py_ssize_t column_task = index % self.n_column_tasks
    cdef Py_ssize_t output_pair = index // self.n_column_tasks % self.n_output_pairs
    cdef RowBlock block = self.blocks[index // self.n_column_tasks // self.n_output_pairs]
    cdef GradientStats* histogram = block.histogram + output_pair * self.data.histogram_size
    cdef bint compute_total = self.compute_totals and column_task == self.n_column_tasks - 1
    if column_task == self.row_major.n_tiles:
        build_csr(self, block, output_pair, histogram)
    else:
        build_tile(
            self, &self.row_major.tiles[column_task], block, output_pair, histogram, compute_total,
            thread_index
        )


cdef void build_task(void* builder, Py_ssize_t index, int thread_index) noexcept nogil:
    build_block_histogram(<HistogramBuilder>builder, index, thread_index)


cdef void merge_task(void* builder, Py_ssize_t index, int _thread_index) noexcept nogil:
    cdef Py_ssize_t start = index * MERGE_BINS
    cdef Py_ssize_t n_bins = min(MERGE_BINS, (<HistogramBuilder>builder).size - start)
    cdef RowBlock block
    for block in (<HistogramBuilder>builder).blocks[:(<HistogramBuilder>builder).n_blocks]:
        if block.merge_target:
            add_histogram(block.merge_target + start, block.histogram + start, n_bins, 1)


@cython.final
cdef class HistogramBuilder:
    def __cinit__(
        self, BinnedData data, RowPartitioner partitioner, GradientQuantizer quantizer,
        Py_ssize_t max_requests, ThreadPool pool,
    ):
        self.arena, self.pool = Arena(), pool
        self.data, self.partitioner, self.quantizer = data, partitioner, quantizer
        self.blocks = <RowBlock*>self.arena.allocate(max_requests + pool.size, sizeof(RowBlock))
        self.n_output_pairs = count_output_pairs(quantizer.n_outputs)
        self.size, self.row_major = self.n_output_pairs * data.histogram_size, data.row_major
        cdef bint has_csr = self.row_major.unbundled.n_ranges > 0
        self.n_column_tasks = self.row_major.n_tiles + has_csr
        self.row_cost = (
            self.row_major.n_groups + CSR_ROW_COST * has_csr
            + CSR_NONZERO_COST * <double>self.row_major.unbundled.n_nonzeros / data.n_rows
        )
        if has_csr or self.n_output_pairs * self.n_column_tasks < TILES_PER_THREAD * pool.size:
            self.scratch_histograms = <GradientStats*>self.arena.allocate(
                (pool.size - 1) * self.size, sizeof(GradientStats)
            )
        for tile in self.row_major.tiles[:self.row_major.n_tiles]:
            self.tile_size = max(
                self.tile_size, 64 * ceil_div(tile.histogram_size + 8 * TILE_GROUPS, 64)
            )
        self.packed_entries = <uint64_t*>self.arena.allocate(pool.size * self.tile_size, 8)
        self.joint_entries = <GradientStats*>self.arena.allocate(
            pool.size * self.tile_size, sizeof(GradientStats)
        )

    cdef int build_histograms(
        self, const HistogramRequest* requests, Py_ssize_t n_requests, const uint8_t* is_active,
        bint compute_totals,
    ) except -1 nogil:
        """Fill each request's histogram for the features in `is_active`. No leaf may be empty.

        With one output pair, the total entry is written only if `compute_totals` is true.
        """
        cdef Py_ssize_t i, n_blocks, n_rows = 0, n_scratch = 0, n_bins = self.size
        cdef double row_cost = self.n_output_pairs * self.row_cost
        cdef HistogramRequest request
        cdef RowBlock* block = self.blocks
        for request in requests[:n_requests]:
            n_rows += request.n_rows
        for request in requests[:n_requests]:
            # Threads are divided in proportion to rows, so under `pool.size` scratch buffers are
            # used.
            n_blocks = 1 if not self.scratch_histograms else max(1, min(
                ceil_div(self.pool.size * request.n_rows, n_rows),
                <Py_ssize_t>(request.n_rows * row_cost) // (MIN_BLOCK_UPDATES_PER_BIN * n_bins),
            ))
            for i in range(n_blocks):
                block.leaf, block.skip = request.leaf, request.n_rows * i // n_blocks
                block.n_rows = request.n_rows * (i + 1) // n_blocks - block.skip
                block.histogram = (
                    self.scratch_histograms + n_scratch * n_bins if i else request.histogram
                )
                block.merge_target = request.histogram if i else NULL
                n_scratch += i > 0
                block += 1
        self.is_active, self.n_blocks = is_active, block - self.blocks
        self.compute_totals = compute_totals or self.n_output_pairs > 1
        self.pool.run_interruptibly(
            build_task, <void*>self, self.n_blocks * self.n_output_pairs * self.n_column_tasks,
            1.5 * n_rows * row_cost + self.n_blocks * n_bins,
        )
        if n_scratch:
            self.pool.run(merge_task, <void*>self, ceil_div(n_bins, MERGE_BINS), 4.0 * n_bins)
        return 0
