cimport cython
from libc.stdint cimport int8_t, uint8_t, uint64_t

from boostcore._kernels.tree.split cimport Siblings, SplitCandidate, SplitFinder
from boostcore._kernels.types cimport GradientStats
from boostcore._runtime.arena cimport Arena

# The histograms of a node's body (the rows that set its children's values) and tail (the rows that
# score them). They differ only in ordered boosting.
cdef struct BodyTailHistograms:
    const GradientStats* body
    const GradientStats* tail

cdef struct ObliviousCandidate:
    double score  # including noise
    Py_ssize_t feature, threshold
    int side  # of the missing values


@cython.final
cdef class ObliviousSplitFinder:
    cdef Arena arena
    cdef SplitFinder finder
    cdef int8_t* entry_directions  # for each histogram entry, treated as a left child
    # Shape (2, histogram_size), for missing values on the right and on the left.
    cdef double* dot_products
    cdef double* sum_squares
    cdef double* scratch  # (n_threads, scratch_size)
    cdef Py_ssize_t scratch_size
    cdef GradientStats* root  # the first output pair of the root's histogram
    cdef ObliviousCandidate* group_bests  # for each group

    # Arguments of the current call.
    cdef const Siblings* siblings
    cdef const BodyTailHistograms* nodes
    cdef Py_ssize_t n_siblings, n_nodes
    cdef const uint8_t* feature_mask
    cdef double noise
    cdef uint64_t rng_key

    cdef void start_level(self) noexcept nogil
    cdef void keep_root(self, const GradientStats* histogram) noexcept nogil
    cdef void add_nodes(
        self, const Siblings* siblings, Py_ssize_t n_siblings, const BodyTailHistograms* nodes,
        Py_ssize_t n_nodes,
    ) noexcept nogil
    cdef bint select_split(
        self, const uint8_t* feature_mask, double noise, uint64_t rng_key, bint has_gradient,
        SplitCandidate* best,
    ) noexcept nogil
