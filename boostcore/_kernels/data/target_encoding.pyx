"""Target statistics over the rows that share a key: a category code, or a combination of codes.

Keys are non-negative. Each loop is serial and has a fixed order, so its results are reproducible.
"""

import numpy as np

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from boostcore._kernels.data.bin_mapper cimport BinMapper, ColumnView, RawColumn, copy_with_capacity
from boostcore._kernels.types cimport BLOCK_ROWS
from boostcore._runtime.arena cimport Arena
from boostcore._runtime.primitives cimport ceil_div, get_data_pointer, prefetch
from boostcore._runtime.thread_pool cimport poll_interrupt

cdef enum:
    PREFETCH_DISTANCE = 16

# A slot in a hash table with linear probing.
cdef struct HashSlot:
    int64_t key_plus_one  # 0 marks an empty slot
    int64_t code

cdef struct HashTable:
    HashSlot* start
    int shift
    size_t mask

# An encoding's bins, indexed by a key of `n_components` codes, or by its position in `index`.
cdef struct Lookup:
    Py_ssize_t n_components
    Py_ssize_t* features  # the bin mapper's feature for each component
    void* index
    const uint8_t* bins
    Py_ssize_t width, group_stride, column_stride


cdef object allocate_hash_table(Py_ssize_t n_keys, HashTable* hash_table):
    """Initialize `hash_table` with a load factor of at most 1/2, and return its memory's owner."""
    cdef int bits = int(n_keys).bit_length() + 1
    cdef int64_t[:, ::1] memory = np.zeros((1 << bits, 2), np.int64)
    hash_table[0] = HashTable(<HashSlot*>&memory[0, 0], 64 - bits, memory.shape[0] - 1)
    return memory


cdef inline size_t hash_key(HashTable hash_table, int64_t key) noexcept nogil:
    cdef uint64_t mixed = <uint64_t>key * 0x9E3779B97F4A7C15ULL
    return (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL >> hash_table.shift


cdef inline HashSlot* find_slot(
    HashTable hash_table, const int64_t* keys, Py_ssize_t i, Py_ssize_t n_keys
) noexcept nogil:
    """Return the slot that holds `keys[i]`, or the first empty slot in its probe sequence."""
    prefetch(hash_table.start + hash_key(hash_table, keys[min(i + PREFETCH_DISTANCE, n_keys - 1)]))
    cdef size_t index = hash_key(hash_table, keys[i])
    while (
        hash_table.start[index].key_plus_one
        and hash_table.start[index].key_plus_one != keys[i] + 1
    ):
        index = (index + 1) & hash_table.mask
    return hash_table.start + index


@cython.final
cdef class KeyIndex:
    """An immutable, thread-safe map from distinct keys to their positions."""

    cdef HashTable hash_table
    cdef object memory
    cdef Py_ssize_t n_keys

    def __cinit__(self, const int64_t[::1] keys):
        cdef Py_ssize_t i
        self.n_keys = keys.shape[0]
        # Most misses then need one probe.
        self.memory = allocate_hash_table(2 * self.n_keys, &self.hash_table)
        for i in range(self.n_keys):
            find_slot(self.hash_table, &keys[0], i, self.n_keys)[0] = HashSlot(keys[i] + 1, i)

    def find(self, const int64_t[::1] keys):
        """Return the position of each key, or the key count for an unknown key."""
        cdef int64_t[::1] key_codes = np.array(keys)
        with nogil:
            self.replace_with_codes(<int64_t*>get_data_pointer(key_codes), key_codes.shape[0])
        return key_codes.base

    cdef void replace_with_codes(self, int64_t* keys, Py_ssize_t n_keys) noexcept nogil:
        cdef const HashSlot* slot
        cdef Py_ssize_t i
        for i in range(n_keys):
            slot = find_slot(self.hash_table, keys, i, n_keys)
            keys[i] = slot.code if slot.key_plus_one else self.n_keys


@cython.final
cdef class TargetEncodingLookup:
    """An immutable, thread-safe lookup of each row's encoded values.

    Each of `encodings` is a tuple of the `bin_mapper` features that form its key, its `KeyIndex` or
    None, and its bins.
    """

    cdef Arena arena
    cdef BinMapper bin_mapper
    cdef list encodings
    cdef Lookup* lookups
    cdef Py_ssize_t n_lookups, n_columns

    def __cinit__(self, BinMapper bin_mapper, list encodings):
        cdef const uint8_t[:, :] bins
        cdef KeyIndex index
        cdef Lookup* lookup
        self.arena, self.bin_mapper, self.encodings = Arena(), bin_mapper, encodings
        self.lookups = <Lookup*>self.arena.allocate(len(encodings), sizeof(Lookup))
        for features, index, bins in encodings:
            lookup = &self.lookups[self.n_lookups]
            lookup[0] = Lookup(
                len(features), <Py_ssize_t*>self.arena.allocate(len(features), sizeof(Py_ssize_t)),
                NULL, &bins[0, 0], bins.shape[1], bins.strides[0], bins.strides[1],
            )
            if index is not None:
                lookup.index = <void*>index
            for component, feature in enumerate(features):
                lookup.features[component] = feature
            self.n_lookups += 1
            self.n_columns += lookup.width

    def hstack(self, ColumnView table):
        """Return a view of `table` followed by the encoded columns."""
        cdef ColumnView extended = copy_with_capacity(table, self.n_columns)
        cdef Py_ssize_t i, column, n_rows = table.n_rows
        cdef int64_t* groups = <int64_t*>extended.arena.allocate(
            self.n_lookups * n_rows, sizeof(int64_t)
        )
        cdef Arena scratch = Arena() if n_rows > BLOCK_ROWS else extended.arena
        cdef uint32_t* codes = <uint32_t*>scratch.allocate(self.bin_mapper.n_features * n_rows, 4)
        cdef RawColumn* raw
        with nogil:
            self.find_groups(table, codes, groups)
        for i in range(self.n_lookups):
            for column in range(self.lookups[i].width):
                raw = &extended.columns[extended.n_columns]
                raw.start = <char*>self.lookups[i].bins + column * self.lookups[i].column_stride
                raw.stride, raw.item_size = self.lookups[i].group_stride, 1
                raw.rows, raw.n_nonzeros = groups + i * n_rows, n_rows
                extended.n_columns += 1
        extended.n_values += n_rows * self.n_columns
        extended.references.append(self)
        return extended

    cdef int find_groups(self, ColumnView table, uint32_t* codes, int64_t* groups) except -1 nogil:
        """Write each row's group for each encoding to `groups`, which must be zeroed."""
        cdef Py_ssize_t i, block, component, feature, row, n_codes, n_rows = table.n_rows
        cdef bint is_long = n_rows > BLOCK_ROWS
        cdef double next_poll_time = 0
        for feature in range(self.bin_mapper.n_features):
            if is_long:
                poll_interrupt(&next_poll_time)
            for block in range(ceil_div(n_rows, BLOCK_ROWS)):
                row = block * BLOCK_ROWS
                self.bin_mapper.find_bins(
                    table, feature, row, min(BLOCK_ROWS, n_rows - row),
                    codes + feature * n_rows + row,
                )
        for i in range(self.n_lookups):
            if is_long:
                poll_interrupt(&next_poll_time)
            for component in range(self.lookups[i].n_components):
                feature = self.lookups[i].features[component]
                n_codes = self.bin_mapper.feature_mappers[feature].missing_bin + 1
                for row in range(n_rows):
                    groups[row] = groups[row] * n_codes + codes[feature * n_rows + row]
            if self.lookups[i].index:
                (<KeyIndex>self.lookups[i].index).replace_with_codes(groups, n_rows)
            groups += n_rows
        return 0


def factorize_keys(const int64_t[::1] keys):
    """Return the distinct `keys` in order of appearance, and each key's index among them."""
    cdef Py_ssize_t i, n_distinct = 0, n_keys = keys.shape[0]
    cdef int64_t[::1] distinct = np.empty(n_keys, np.int64), key_codes = np.empty(n_keys, np.int64)
    cdef HashTable hash_table
    cdef HashSlot* slot
    _memory = allocate_hash_table(min(n_keys, np.max(keys, initial=0) + 1), &hash_table)
    with nogil:
        for i in range(n_keys):
            slot = find_slot(hash_table, &keys[0], i, n_keys)
            if not slot.key_plus_one:
                slot[0], distinct[n_distinct] = HashSlot(keys[i] + 1, n_distinct), keys[i]
                n_distinct += 1
            key_codes[i] = slot.code
    return distinct.base[:n_distinct].copy(), key_codes.base


cdef inline void write_means(
    const double* sums, const double* priors, Py_ssize_t n_targets, Py_ssize_t n_priors, float* out
) noexcept nogil:
    """Write the smoothed means to `out`. `sums` has the weight, then the weighted targets."""
    cdef double inverse_weight = 1 / (sums[0] + 1)
    cdef Py_ssize_t target, prior
    for target in range(n_targets):
        for prior in range(target * n_priors, (target + 1) * n_priors):
            out[prior] = (sums[1 + target] + priors[prior]) * inverse_weight


def compute_ordered_means(
    const int64_t[::1] groups, Py_ssize_t n_groups, const int64_t[::1] order,
    const float[:, ::1] targets, const double[::1] weights, const double[:, ::1] priors,
    const int64_t[::1] block_ids=None,
):
    """Compute ordered target statistics (Prokhorenkova et al. 2018) for each target and prior.

    A mean is (sum of targets + prior) / (row count + 1). Return each row's mean over the earlier
    rows of its group in `order`, and each group's mean over all its rows. Rows with equal
    `block_ids` are adjacent in `order`, and are excluded from each other's means.
    """
    cdef Py_ssize_t i, row, prefetch_row, target, n_rows = groups.shape[0], added_count = 0
    cdef Py_ssize_t n_targets = priors.shape[0], n_priors = priors.shape[1]
    cdef float[:, ::1] row_means = np.empty((n_rows, n_targets * n_priors), np.float32)
    cdef float[:, ::1] group_means = np.empty((n_groups, n_targets * n_priors), np.float32)
    cdef double[:, ::1] all_sums = np.zeros((n_groups, 1 + n_targets))
    cdef double* sums
    cdef double weight
    cdef bint has_blocks = block_ids is not None
    with nogil:
        for i in range(n_rows):
            row, prefetch_row = order[i], order[min(i + PREFETCH_DISTANCE, n_rows - 1)]
            prefetch(&groups[prefetch_row])
            prefetch(&targets[prefetch_row, 0])
            sums = &all_sums[groups[row], 0]
            write_means(sums, &priors[0, 0], n_targets, n_priors, &row_means[row, 0])
            if has_blocks and i + 1 < n_rows and block_ids[order[i + 1]] == block_ids[row]:
                continue
            while added_count <= i:
                row = order[added_count]
                sums, weight = &all_sums[groups[row], 0], 1.0 if weights is None else weights[row]
                sums[0] += weight
                for target in range(n_targets):
                    sums[1 + target] += weight * targets[row, target]
                added_count += 1
        for i in range(n_groups):
            write_means(&all_sums[i, 0], &priors[0, 0], n_targets, n_priors, &group_means[i, 0])
    return row_means.base, group_means.base


def compute_gradient_correlation(
    const int64_t[::1] keys, const double[:, ::1] grad, double smoothing
):
    """Measure how well the mean gradient of earlier rows with the same key predicts a row's.

    `grad` has shape (n_rows, n_outputs). Return, for each distinct key, the dot product of
    gradients and predictions, and its variance under the null hypothesis that keys are
    uninformative.
    """
    distinct, key_codes = factorize_keys(keys)
    cdef const int64_t[::1] groups = key_codes
    cdef Py_ssize_t row, output, n_rows = grad.shape[0], n_outputs = grad.shape[1]
    cdef double[:, ::1] all_sums = np.zeros((len(distinct), 3 + n_outputs))
    cdef double* sums
    cdef double term
    with nogil:
        for row in range(n_rows):
            prefetch(&all_sums[groups[min(row + PREFETCH_DISTANCE, n_rows - 1)], 0])
            sums, term = &all_sums[groups[row], 0], 0
            for output in range(n_outputs):
                term += grad[row, output] * sums[3 + output]
                sums[3 + output] += grad[row, output]
            term /= sums[0] + smoothing
            sums[0] += 1
            sums[1] += term
            sums[2] += term * term
    return all_sums.base[:, 1], all_sums.base[:, 2]
