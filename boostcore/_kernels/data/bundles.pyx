"""Exclusive feature bundling (Ke et al. 2017) of sparse features with disjoint nonzero rows.

A feature joins the newest open bundle that has capacity and no conflicting row, which keeps the
columns of a one-hot encoding together. Each row has one bit per open bundle, so one pass over a
feature's nonzeros tests all bundles. No conflict is tolerated, so bundling never changes a model.
"""

from libc.stdint cimport uint64_t

from boostcore._kernels.types cimport CSR_NONZERO_COST, CSR_ROW_COST, MAX_BYTE_BINS
from boostcore._runtime.arena cimport Arena

cdef enum:
    MAX_OPEN = 64
    MAX_BUNDLE_BINS = 4096  # so that a bundle's histogram stays in L1
    MIN_ROWS_PER_BIN = 32  # for bundles over one byte, since each bin costs time in every leaf

cdef struct Bundle:
    Py_ssize_t histogram_size
    Py_ssize_t n_nonzeros
    Py_ssize_t output_index  # index among the bundles that are kept

# The bundles that may still grow.
cdef struct Window:
    Bundle bundles[MAX_OPEN]
    Py_ssize_t n_open, max_bins
    uint64_t* row_masks  # for each row, a bit mask of the bundles with a nonzero in it


cdef Py_ssize_t assign_bundle(Window* window, const Feature* feature) noexcept nogil:
    """Add `feature` to a bundle and return its index, or -1 if `window` is full."""
    cdef uint64_t conflicts = 0
    cdef Py_ssize_t i, bundle = window.n_open - 1
    for i in range(feature.n_nonzeros):
        conflicts |= window.row_masks[feature.nonzero_rows[i]]
    while bundle >= 0 and (
        conflicts >> bundle & 1
        or window.bundles[bundle].histogram_size + feature.histogram_size > window.max_bins
    ):
        bundle -= 1
    if bundle < 0:
        if window.n_open == MAX_OPEN:
            return -1
        bundle = window.n_open
        window.bundles[bundle] = Bundle(1, 0, -1)  # bin 0 is for rows without a nonzero
        window.n_open += 1
    window.bundles[bundle].histogram_size += feature.histogram_size
    window.bundles[bundle].n_nonzeros += feature.n_nonzeros
    for i in range(feature.n_nonzeros):
        window.row_masks[feature.nonzero_rows[i]] |= <uint64_t>1 << bundle
    return bundle


cdef Py_ssize_t close_window(
    Window* window, const Feature* features, Py_ssize_t n_features, Py_ssize_t n_rows,
    int32_t* bundle_indices, Py_ssize_t n_kept, bint keeps_all,
) noexcept nogil:
    """Assign indices from `n_kept` to the sufficiently dense bundles, and return the new count."""
    cdef Py_ssize_t i, index
    for i in range(window.n_open):
        if keeps_all or window.bundles[i].n_nonzeros * CSR_NONZERO_COST >= n_rows:
            window.bundles[i].output_index = n_kept
            n_kept += 1
    for index in range(n_features):
        if bundle_indices[index] >= 0:
            bundle_indices[index] = window.bundles[bundle_indices[index]].output_index
            for i in range(features[index].n_nonzeros):
                window.row_masks[features[index].nonzero_rows[i]] = 0
    window.n_open = 0
    return n_kept


cdef Py_ssize_t find_bundles(
    const Feature* features, Py_ssize_t n_features, Py_ssize_t n_rows, int32_t* bundle_indices
) except -1:
    """Write each feature's bundle index, or -1, and return the number of bundles."""
    cdef Arena arena = Arena()
    cdef Window window
    cdef const Feature* feature
    cdef Py_ssize_t index, first = 0, n_kept = 0, n_nonzeros = 0
    cdef bint bundles_all = True
    window.n_open, window.row_masks = 0, <uint64_t*>arena.allocate(n_rows, sizeof(uint64_t))
    window.max_bins = max(min(n_rows // MIN_ROWS_PER_BIN, MAX_BUNDLE_BINS), MAX_BYTE_BINS)
    for index in range(n_features):
        feature, bundle_indices[index] = &features[index], -1
        if feature.is_sparse and feature.histogram_size >= window.max_bins:
            bundles_all = False
        elif feature.is_sparse:
            n_nonzeros += feature.n_nonzeros
            bundle_indices[index] = assign_bundle(&window, feature)
            if bundle_indices[index] < 0:
                n_kept = close_window(
                    &window, features + first, index - first, n_rows, bundle_indices + first,
                    n_kept, False,
                )
                first, bundles_all = index, False
                bundle_indices[index] = assign_bundle(&window, feature)
    # Keep low-density bundles too, if that makes the unbundled CSR storage unnecessary.
    cdef double csr_cost = CSR_ROW_COST + CSR_NONZERO_COST * <double>n_nonzeros / n_rows
    return close_window(
        &window, features + first, n_features - first, n_rows, bundle_indices + first, n_kept,
        bundles_all and window.n_open <= csr_cost,
    )
