"""Row-major bin storage for histogram construction.

Dense features with few bins are packed into one byte. One addition then updates their joint
histogram, which is marginalized afterwards. Mutually exclusive sparse features are bundled, and the
other sparse features are stored in CSR format. All of these formats are lossless.
"""

import numpy as np

cimport cython
from libc.stdint cimport uint8_t, uint16_t
from libc.string cimport memset

from boostcore._kernels.data.bundles cimport find_bundles
from boostcore._runtime.primitives cimport ceil_div, get_data_pointer
from boostcore._kernels.types cimport (
    BLOCK_ROWS,
    MAX_BYTE_BINS,
    Bin,
    get_histogram_index,
    store_bins,
)


cdef Py_ssize_t pack_dense(BinnedRows self, Py_ssize_t max_bins, FeatureGroup* groups) except -1:
    """Group the dense features, and return the group count.

    Each group starts with the largest remaining feature, and adds the smallest while the product of
    their bin counts is at most `max_bins`.
    """
    cdef const Feature* features = self.features
    dense = [index for index in range(self.n_features) if not features[index].is_sparse]
    sizes = [features[<Py_ssize_t>index].n_used_bins for index in dense]
    cdef int32_t[::1] order = np.array(dense, np.int32)[np.argsort(sizes, kind="stable")]
    cdef int32_t* group_features = <int32_t*>self.arena.allocate(len(dense), sizeof(int32_t))
    cdef Py_ssize_t first = 0, last = len(dense)
    cdef FeatureGroup* group = groups
    while first < last:
        last -= 1
        group_features[0] = order[last]
        group[0] = FeatureGroup(features[group_features[0]].n_used_bins, 1, group_features, False)
        while first < last and (
            group.histogram_size * features[order[first]].n_used_bins <= max_bins
        ):
            group_features[group.n_features] = order[first]
            group.histogram_size *= features[order[first]].n_used_bins
            group.n_features += 1
            first += 1
        group_features += group.n_features
        group += 1
    return group - groups


cdef int pack_bundles(
    BinnedRows self, const int32_t[::1] bundle_indices, FeatureGroup* groups
) except -1:
    cdef Py_ssize_t index
    cdef FeatureGroup* group
    sizes = np.bincount(np.add(bundle_indices, 1))[1:]
    for index, size in enumerate(sizes):
        groups[index] = FeatureGroup(
            1, 0, <int32_t*>self.arena.allocate(size, sizeof(int32_t)), True
        )
    for index in range(self.n_features):
        if bundle_indices[index] >= 0:
            group = &groups[bundle_indices[index]]
            group.features[group.n_features] = index
            group.n_features += 1
            group.histogram_size += self.features[index].histogram_size
    return 0


cdef int allocate_tiles(BinnedRows self, const FeatureGroup* groups) except -1:
    cdef Py_ssize_t index, group_index, first, n_bytes = 0
    cdef Py_ssize_t n_rows = BLOCK_ROWS * ceil_div(self.n_rows, BLOCK_ROWS)
    cdef Tile* tile
    self.n_tiles = ceil_div(self.n_groups, TILE_GROUPS)
    self.tiles = <Tile*>self.arena.allocate(self.n_tiles, sizeof(Tile))
    for index in range(self.n_tiles):
        tile, first = &self.tiles[index], self.n_groups * index // self.n_tiles
        tile.groups = groups + first
        tile.n_groups = self.n_groups * (index + 1) // self.n_tiles - first
        for group_index in range(tile.n_groups):
            tile.histogram_size += tile.groups[group_index].histogram_size
            tile.is_16_bit |= tile.groups[group_index].histogram_size > MAX_BYTE_BINS
        # With a power of two, no row straddles two cache lines.
        tile.stride = 1 << int(tile.n_groups - 1).bit_length()
        n_bytes += tile.stride << tile.is_16_bit

    cdef char* rows = <char*>self.arena.allocate(n_rows, n_bytes)
    for index in range(self.n_tiles):
        tile = &self.tiles[index]
        tile.rows = rows
        rows += n_rows * tile.stride << tile.is_16_bit
    return 0


cdef inline void pack_bins(uint32_t* packed_bins, const Bin* bins, uint32_t base) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(BLOCK_ROWS):
        packed_bins[i] = packed_bins[i] * base + bins[i]


cdef void fill_dense_groups(void* context, Py_ssize_t block, int _thread_index) noexcept nogil:
    cdef uint32_t packed_bins[BLOCK_ROWS]
    cdef Py_ssize_t group_index, feature_index, start = block * BLOCK_ROWS
    cdef const Feature* feature
    cdef const FeatureGroup* group
    cdef Tile tile
    for tile in (<BinnedRows>context).tiles[:(<BinnedRows>context).n_tiles]:
        for group_index in range(tile.n_groups):
            group = &tile.groups[group_index]
            if group.is_bundle:
                break
            memset(packed_bins, 0, sizeof(packed_bins))
            for feature_index in range(group.n_features):
                feature = &(<BinnedRows>context).features[group.features[feature_index]]
                if feature.is_16_bit:
                    pack_bins(packed_bins, <uint16_t*>feature.column + start, feature.n_used_bins)
                else:
                    pack_bins(packed_bins, <uint8_t*>feature.column + start, feature.n_used_bins)
            store_bins(
                tile.rows, tile.is_16_bit, start * tile.stride + group_index, tile.stride,
                packed_bins, BLOCK_ROWS,
            )


cdef void fill_bundles(void* context, Py_ssize_t index, int _thread_index) noexcept nogil:
    cdef Tile tile = (<BinnedRows>context).tiles[index]
    cdef const Feature* feature
    cdef Py_ssize_t i, group_index, feature_index
    cdef const FeatureGroup* group
    cdef uint32_t bundle_bin, first
    for group_index in range(tile.n_groups):
        group, first = &tile.groups[group_index], 1
        for feature_index in range(group.n_features if group.is_bundle else 0):
            feature = &(<BinnedRows>context).features[group.features[feature_index]]
            for i in range(feature.n_nonzeros):
                bundle_bin = first + get_histogram_index(feature, feature.nonzero_bins[i])
                store_bins(
                    tile.rows, tile.is_16_bit, feature.nonzero_rows[i] * tile.stride + group_index,
                    1, &bundle_bin, 1,
                )
            first += feature.histogram_size


cdef int build_unbundled_rows(BinnedRows self, const int32_t* bundle_indices) except -1:
    cdef UnbundledRows* unbundled = &self.unbundled
    cdef const Feature* feature
    cdef Py_ssize_t i, end = -1
    cdef list feature_indices = [
        index for index in range(self.n_features)
        if self.features[index].is_sparse and bundle_indices[index] < 0
    ]
    if not feature_indices:
        return 0
    unbundled.ranges = <HistogramRange*>self.arena.allocate(
        len(feature_indices), sizeof(HistogramRange)
    )
    cdef int64_t* starts = <int64_t*>self.arena.allocate(self.n_rows + 1, sizeof(int64_t))
    for index in feature_indices:
        feature = &self.features[<Py_ssize_t>index]
        if feature.offset != end:
            unbundled.ranges[unbundled.n_ranges].start = feature.offset
            unbundled.n_ranges += 1
        unbundled.ranges[unbundled.n_ranges - 1].histogram_size += feature.histogram_size
        end = feature.offset + feature.histogram_size
        for i in range(feature.n_nonzeros):
            starts[feature.nonzero_rows[i]] += 1
    for i in range(self.n_rows):
        starts[i + 1] += starts[i]

    # Each row is filled backwards, so that `starts` ends up holding the row offsets.
    unbundled.n_nonzeros, unbundled.row_starts = starts[self.n_rows], starts
    unbundled.histogram_indices = <uint32_t*>self.arena.allocate(
        unbundled.n_nonzeros, sizeof(uint32_t)
    )
    for index in reversed(feature_indices):
        feature = &self.features[<Py_ssize_t>index]
        for i in range(feature.n_nonzeros):
            starts[feature.nonzero_rows[i]] -= 1
            unbundled.histogram_indices[starts[feature.nonzero_rows[i]]] = (
                feature.offset + get_histogram_index(feature, feature.nonzero_bins[i])
            )
    return 0


@cython.final
cdef class BinnedRows:
    cdef int fill(
        self, const Feature* features, Py_ssize_t n_features, Py_ssize_t n_rows,
        Py_ssize_t max_leaves, bint may_bundle, ThreadPool pool,
    ) except -1:
        self.arena, self.features, self.n_features = Arena(), features, n_features
        self.n_rows = n_rows
        cdef FeatureGroup* groups = <FeatureGroup*>self.arena.allocate(
            n_features, sizeof(FeatureGroup)
        )
        # A joint histogram entry costs about as much as a row, so small leaves get less packing.
        self.n_groups = pack_dense(self, min(MAX_BYTE_BINS, 3 * n_rows // (2 * max_leaves)), groups)

        cdef int32_t[::1] bundle_indices = np.full(n_features, -1, np.int32)
        if may_bundle:
            self.n_bundles = find_bundles(
                features, n_features, n_rows, <int32_t*>get_data_pointer(bundle_indices)
            )
            pack_bundles(self, bundle_indices, groups + self.n_groups)
            self.n_groups += self.n_bundles
        build_unbundled_rows(self, <int32_t*>get_data_pointer(bundle_indices))

        allocate_tiles(self, groups)
        cdef Py_ssize_t n_blocks = ceil_div(n_rows, BLOCK_ROWS)
        with nogil:
            pool.run_interruptibly(
                fill_dense_groups, <void*>self, n_blocks, 2.0 * n_rows * self.n_groups
            )
            pool.run(fill_bundles, <void*>self, self.n_tiles, 4.0 * n_rows * self.n_bundles)
        return 0
