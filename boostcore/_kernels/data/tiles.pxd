cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from boostcore._kernels.types cimport Feature
from boostcore._runtime.arena cimport Arena
from boostcore._runtime.thread_pool cimport ThreadPool

cdef enum:
    TILE_GROUPS = 32  # a tile's row is half a cache line, and its histograms about fill L1

# Features stored as one value per row: their bins in mixed radix, the first most significant. In a
# bundle, the value is 0, or the nonzero's index in the features' concatenated histograms.
cdef struct FeatureGroup:
    Py_ssize_t histogram_size
    Py_ssize_t n_features
    int32_t* features
    bint is_bundle

# Feature groups in row-major order.
cdef struct Tile:
    const FeatureGroup* groups
    Py_ssize_t n_groups
    Py_ssize_t histogram_size
    Py_ssize_t stride  # groups from one row to the next
    bint is_16_bit
    void* rows

cdef struct HistogramRange:
    Py_ssize_t start
    Py_ssize_t histogram_size

# The nonzeros of the unbundled sparse features, in CSR format.
cdef struct UnbundledRows:
    Py_ssize_t n_nonzeros
    int64_t* row_starts
    uint32_t* histogram_indices  # one per nonzero
    Py_ssize_t n_ranges
    HistogramRange* ranges  # the histogram ranges of these features


@cython.final
cdef class BinnedRows:
    cdef readonly Py_ssize_t n_groups, n_bundles
    cdef Arena arena
    cdef const Feature* features
    cdef Py_ssize_t n_features, n_rows, n_tiles
    cdef Tile* tiles
    cdef UnbundledRows unbundled

    cdef int fill(
        self, const Feature* features, Py_ssize_t n_features, Py_ssize_t n_rows,
        Py_ssize_t max_leaves, bint may_bundle, ThreadPool pool,
    ) except -1
