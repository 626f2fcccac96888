from libc.stdint cimport int64_t, uint8_t, uint16_t

from boostcore._hist cimport HistogramRequest
from boostcore._kernels.tree.leaves cimport LeafPartition
from boostcore._kernels.tree.node_queue cimport Leaf, NodeQueue
from boostcore._kernels.tree.quantizer cimport GradientQuantizer, WeightView
from boostcore._kernels.tree.split cimport Siblings, SplitFinder
from boostcore._kernels.types cimport LeafTotal, Split


# Mirrors `boostcore._learners.base.TreeParams`, which documents the fields.
cdef struct TreeParams:
    bint is_leafwise, is_oblivious
    Py_ssize_t max_leaves, max_depth
    double colsample_bytree, colsample_bylevel, colsample_bynode


cdef class GrowthBackend:
    cdef LeafPartition leaves
    cdef GradientQuantizer quantizer
    cdef SplitFinder finder
    cdef Py_ssize_t max_batch  # splits per batch; a batch requests up to two histograms for each
    cdef Py_ssize_t n_histograms  # the capacity of the histogram pool
    cdef Py_ssize_t histogram_size  # in entries, over all output pairs
    cdef double min_rows_to_cache  # a smaller leaf's histogram is not kept for subtraction

    cdef int start_tree(
        self, const double* grad, const double* hess, WeightView weights,
        const int64_t* root_starts, Py_ssize_t n_roots, const uint8_t* is_active
    ) except -1 nogil
    cdef int count_rows(self, Leaf* leaves, Py_ssize_t n_leaves) except -1 nogil
    cdef int prefetch_splits(
        self, NodeQueue* queue, Py_ssize_t n_remaining, Py_ssize_t max_depth
    ) except -1 nogil
    cdef int partition_rows(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t first, Py_ssize_t stop,
        Py_ssize_t n_rows
    ) except -1 nogil
    cdef int build_histograms(
        self, const HistogramRequest* requests, Py_ssize_t n_requests, bint compute_totals
    ) except -1 nogil
    cdef int find_splits(
        self, const Siblings* nodes, Py_ssize_t n_nodes, bint is_root
    ) except -1 nogil
    cdef int is_impure(self, Py_ssize_t leaf) except -1 nogil
    cdef int sum_leaves(self, Py_ssize_t n_leaves, LeafTotal* totals) except -1 nogil
    cdef int assign_unsampled_rows(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t n_splits
    ) except -1 nogil
    cdef int assign_and_sum_leaves(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t n_splits,
        LeafTotal* totals
    ) except -1 nogil
