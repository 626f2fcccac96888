cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t

from boostcore._hist cimport HistogramRequest
from boostcore._kernels.data.binned_data cimport BinnedData
from boostcore._kernels.tree.column_sampler cimport ColumnSampler
from boostcore._kernels.tree.constraints cimport FeatureConstraints
from boostcore._kernels.tree.histogram_pool cimport HistogramPool
from boostcore._kernels.tree.node_queue cimport Leaf, NodeQueue
from boostcore._kernels.tree.quantizer cimport WeightView
from boostcore._kernels.tree.split cimport Node, Siblings, SplitCandidate
from boostcore._kernels.types cimport LeafTotal, Split
from boostcore._learners.backend cimport GrowthBackend, TreeParams
from boostcore._runtime.arena cimport Arena


@cython.final
cdef class GrowthState:
    cdef Arena arena
    cdef GrowthBackend backend
    cdef BinnedData data  # read only for its dimensions
    cdef TreeParams params
    cdef FeatureConstraints constraints
    cdef const int64_t[::1] root_starts
    cdef Py_ssize_t n_roots
    cdef double next_poll_time
    cdef NodeQueue queue
    cdef HistogramPool histogram_pool
    cdef ColumnSampler sampler

    # The current tree.
    cdef Leaf* open_leaves
    cdef Split* splits
    cdef uint16_t* categories
    cdef Py_ssize_t n_splits, n_categories
    cdef LeafTotal* totals

    # The current batch of nodes.
    cdef Py_ssize_t n_requests
    cdef HistogramRequest* requests
    cdef Siblings* siblings
    cdef uint8_t* feature_masks  # (2 * max_batch, n_features)

    cdef int start_tree(
        self, const double* grad, const double* hess, WeightView weights, uint64_t rng_key
    ) except -1 nogil
    cdef int init_leaves(
        self, Py_ssize_t n_leaves, Py_ssize_t n_parents, Py_ssize_t depth
    ) except -1 nogil
    cdef const uint8_t* sample_leaf_features(
        self, Py_ssize_t leaf, Py_ssize_t node_index, uint8_t* out
    ) noexcept nogil
    cdef Py_ssize_t count_rows(self, Py_ssize_t leaf) noexcept nogil
    cdef void append_split(self, const SplitCandidate* chosen, Py_ssize_t leaf) noexcept nogil
    cdef void plan_histograms(
        self, Py_ssize_t left, const uint8_t* left_mask, Py_ssize_t right, const uint8_t* right_mask
    ) noexcept nogil
    cdef void request_histogram(self, Py_ssize_t leaf, const uint8_t* feature_mask) noexcept nogil
    cdef Node make_node(self, Py_ssize_t leaf, const uint8_t* feature_mask) noexcept nogil
    cdef int build_with_totals(self) except -1 nogil
    cdef void evict_if_full(self) noexcept nogil
    cdef void evict_histogram(self, Py_ssize_t leaf) noexcept nogil
