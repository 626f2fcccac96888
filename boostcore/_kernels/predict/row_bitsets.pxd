# Traverses a tree for a block of rows with one bit per row, so that a split costs two operations on
# one cache line, regardless of the row count.
#
# Row `bit * SET_BYTES + i` is bit `bit` of byte i. This order lets compilers vectorize the
# conversions between bytes and bits.

from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from boostcore._runtime.primitives cimport ceil_div, optimization_barrier
from boostcore._kernels.types cimport BLOCK_ROWS

cdef enum:
    SET_BYTES = BLOCK_ROWS // 8
    SET_WORDS = BLOCK_ROWS // 64
    MAX_BITSET_LEAVES = 4096  # so that the leaf bitsets fit in the L2 cache
    MAX_DIGITS = 16  # bits of a leaf index
    PADDING_SETS = 7  # follow the leaf bitsets, to fill the last group of eight

cdef union RowBitset:
    uint8_t bytes[SET_BYTES]
    uint64_t words[SET_WORDS]

cdef struct BitsetSplit:
    uint16_t leaf
    uint16_t result  # index of the bitset of the rows that satisfy the condition


cdef inline void clear_sets(RowBitset* sets, Py_ssize_t n_sets) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_sets):
        optimization_barrier(sets)  # one long memset would be a slow string instruction
        memset(sets + i, 0, SET_BYTES)


cdef inline void evaluate_condition(
    const uint8_t* column, uint8_t mask, uint8_t threshold, RowBitset* result
) noexcept nogil:
    cdef uint8_t packed[SET_BYTES]
    cdef uint8_t byte
    cdef Py_ssize_t i, bit
    optimization_barrier(column)
    for i in range(SET_BYTES):
        byte = 0
        for bit in range(8):
            byte |= <uint8_t>(1 << bit) & -<uint8_t>(
                <uint8_t>(column[bit * SET_BYTES + i] & mask) > threshold
            )
        packed[i] = byte
    memcpy(result, packed, SET_BYTES)


cdef inline void apply_splits(
    const BitsetSplit* bitset_splits, Py_ssize_t n_splits, RowBitset* results, RowBitset* leaves
) noexcept nogil:
    """Apply the splits in order. Split k moves the rows that go right to leaf k + 1."""
    cdef uint64_t[SET_WORDS] left, right
    cdef const uint64_t* result
    cdef uint64_t* rows
    cdef Py_ssize_t k, i
    memset(leaves, 255, SET_BYTES)
    for k in range(n_splits):
        rows, result = leaves[bitset_splits[k].leaf].words, results[bitset_splits[k].result].words
        optimization_barrier(rows)
        for i in range(SET_WORDS):
            left[i], right[i] = rows[i] & ~result[i], rows[i] & result[i]
        for i in range(SET_WORDS):
            rows[i] = left[i]
        for i in range(SET_WORDS):
            leaves[k + 1].words[i] = right[i]


cdef inline void merge_groups(
    RowBitset* sets, Py_ssize_t n_groups, RowBitset* digits
) noexcept nogil:
    """Merge each group of eight sets. Write each row's 3-bit index in its group to `digits`."""
    cdef uint8_t[SET_BYTES] ones, twos, fours, merged
    cdef uint8_t second, third, last
    cdef RowBitset* octet
    cdef Py_ssize_t group, i
    for i in range(SET_BYTES):
        ones[i] = twos[i] = fours[i] = 0
    for group in range(n_groups):
        octet = sets + 8 * group
        optimization_barrier(octet)
        for i in range(SET_BYTES):  # gcc would unroll a loop over words, and leave it scalar
            second = octet[2].bytes[i] | octet[3].bytes[i]
            third = octet[4].bytes[i] | octet[5].bytes[i]
            last = octet[6].bytes[i] | octet[7].bytes[i]
            ones[i] |= octet[1].bytes[i] | octet[3].bytes[i] | octet[5].bytes[i] | octet[7].bytes[i]
            twos[i] |= second | last
            fours[i] |= third | last
            merged[i] = octet[0].bytes[i] | octet[1].bytes[i] | second | third | last
        memcpy(sets + group, merged, SET_BYTES)
    memcpy(digits, ones, SET_BYTES)
    memcpy(digits + 1, twos, SET_BYTES)
    memcpy(digits + 2, fours, SET_BYTES)


cdef inline void swap_bits(uint64_t* words, int step, uint64_t mask) noexcept nogil:
    cdef uint64_t changes
    cdef Py_ssize_t low
    for low in range(8):
        if not low & step:
            changes = (words[low] >> step ^ words[low + step]) & mask
            words[low] ^= changes << step
            words[low + step] ^= changes


cdef inline void transpose_bits(RowBitset* digits) noexcept nogil:
    """Convert eight bitsets, one per binary digit, to one byte per row, in place."""
    cdef uint64_t words[8]
    cdef Py_ssize_t i, digit
    for i in range(SET_WORDS):
        for digit in range(8):
            words[digit] = digits[digit].words[i]
        swap_bits(words, 4, 0x0F0F0F0F0F0F0F0FULL)
        swap_bits(words, 2, 0x3333333333333333ULL)
        swap_bits(words, 1, 0x5555555555555555ULL)
        for digit in range(8):
            digits[digit].words[i] = words[digit]


cdef inline void compute_digits(
    RowBitset* leaves, Py_ssize_t n_leaves, RowBitset* digits
) noexcept nogil:
    """Write the binary digits of each row's leaf index to `digits`. Overwrites `leaves`."""
    while n_leaves > 1:
        clear_sets(leaves + n_leaves, PADDING_SETS)
        n_leaves = ceil_div(n_leaves, 8)
        merge_groups(leaves, n_leaves, digits)
        digits += 3


cdef inline void decode_leaf_indices(
    RowBitset* digits, Py_ssize_t n_leaves, uint16_t* leaf_indices
) noexcept nogil:
    """Convert the `MAX_DIGITS` bitsets in `digits` to `leaf_indices`. Overwrites `digits`."""
    cdef const uint8_t* index_bytes = <uint8_t*>digits
    cdef Py_ssize_t i
    transpose_bits(digits)
    if n_leaves <= 256:
        for i in range(BLOCK_ROWS):
            leaf_indices[i] = index_bytes[i]
    else:
        transpose_bits(digits + 8)
        for i in range(BLOCK_ROWS):
            leaf_indices[i] = index_bytes[i] | index_bytes[BLOCK_ROWS + i] << 8
