from libc.stdint cimport int64_t, uint8_t, uint16_t

from boostcore._hist cimport HistogramRequest
from boostcore._kernels.tree.node_queue cimport Leaf, NodeQueue
from boostcore._kernels.tree.quantizer cimport WeightView
from boostcore._kernels.types cimport GradientStats, Split
from boostcore._learners.backend cimport TreeParams
from boostcore._learners.cpu cimport CpuBackend
from boostcore._runtime.arena cimport Arena


cdef class DataParallelBackend(CpuBackend):
    cdef Arena arena
    cdef HistogramRequest* local_requests

    cdef Py_ssize_t n_speculative  # only leaves with a lower index are split speculatively
    cdef Py_ssize_t first_scratch_leaf  # in `partitioner`; two for each of those leaves
    cdef Split* scratch_splits  # by scratch leaf
    cdef uint8_t* is_speculated  # by leaf
    cdef uint8_t* has_right  # by leaf: whether its histogram is the right child's
    cdef GradientStats* histograms  # by leaf
    cdef HistogramRequest* speculative_requests
    cdef HistogramRequest cached  # the precomputed histogram of the last split

    cdef Py_ssize_t plan_batches(
        self, TreeParams params, Py_ssize_t max_leaves, Py_ssize_t max_histograms, int _n_threads
    ) noexcept nogil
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
    cdef bint can_speculate(self, Py_ssize_t leaf) noexcept nogil
    cdef HistogramRequest speculate_split(self, Py_ssize_t leaf, const Leaf* node) noexcept nogil
