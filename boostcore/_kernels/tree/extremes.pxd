# Selects the categories with the lowest and the highest keys, each list sorted from its extreme.
# Ties keep their input order in both lists.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint16_t

from boostcore._kernels.objective.sort_keys cimport to_sort_key

cdef enum:
    LANES = 8
    MAX_SELECTED = 256
    MAX_RANKED = 256  # up to this many keys, comparing all pairs is faster than sorting


cdef inline void select_lowest(
    const double* keys, const int64_t* bins, Py_ssize_t n, double sign, Py_ssize_t n_selected,
    uint16_t* lowest,
) noexcept nogil:
    """Write the `n_selected` bins with the lowest `sign * key` to `lowest`, by insertion."""
    cdef double lowest_keys[MAX_SELECTED]
    cdef double key
    cdef Py_ssize_t i, index
    for i in range(n):
        key = sign * keys[i]
        if i >= n_selected and key >= lowest_keys[n_selected - 1]:
            continue
        index = min(i, n_selected - 1)
        while index and lowest_keys[index - 1] > key:
            lowest_keys[index], lowest[index] = lowest_keys[index - 1], lowest[index - 1]
            index -= 1
        lowest_keys[index], lowest[index] = key, bins[i]


cdef inline int64_t compute_rank(int64_t key, const int64_t* keys, Py_ssize_t n) noexcept nogil:
    cdef int64_t rank = 0
    cdef Py_ssize_t i
    for i in range(n):
        rank += keys[i] < key
    return rank


cdef inline void order_by_rank(
    const double* keys, const int64_t* bins, Py_ssize_t n, uint16_t* ascending, uint16_t* descending
) noexcept nogil:
    cdef int64_t sort_keys[MAX_RANKED]
    cdef uint16_t[MAX_RANKED] n_below, n_equal, tie_index
    cdef Py_ssize_t i, n_padded = (n + LANES - 1) // LANES * LANES
    for i in range(n_padded):
        sort_keys[i], n_equal[i] = to_sort_key(keys[i] if i < n else INFINITY), 0
    # Every absent category has the key 0.
    cdef int64_t rank_of_zero = compute_rank(to_sort_key(0), sort_keys, n_padded)
    for i in range(n):
        n_below[i] = compute_rank(sort_keys[i], sort_keys, n_padded) if keys[i] else rank_of_zero
    for i in range(n):
        tie_index[i] = n_equal[n_below[i]]
        n_equal[n_below[i]] += 1
    for i in range(n):
        ascending[n_below[i] + tie_index[i]] = bins[i]
        descending[n - n_below[i] - n_equal[n_below[i]] + tie_index[i]] = bins[i]


cdef inline void select_extremes(
    const double* keys, const int64_t* bins, Py_ssize_t n, Py_ssize_t n_selected, uint16_t* lowest,
    uint16_t* highest,
) noexcept nogil:
    """Write at least `n_selected` bins to `lowest` and `highest`, of capacity `MAX_SELECTED`."""
    if n <= MAX_RANKED:
        order_by_rank(keys, bins, n, lowest, highest)
    else:
        select_lowest(keys, bins, n, 1, n_selected, lowest)
        select_lowest(keys, bins, n, -1, n_selected, highest)
