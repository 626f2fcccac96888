cimport cython
from libc.stdint cimport uint8_t

from boostcore._kernels.tree.oblivious_split cimport BodyTailHistograms, ObliviousSplitFinder
from boostcore._kernels.tree.split cimport SplitCandidate
from boostcore._learners.backend cimport GrowthBackend
from boostcore._learners.growth_state cimport GrowthState
from boostcore._runtime.arena cimport Arena


@cython.final
cdef class ObliviousGrower:
    cdef Arena arena
    cdef GrowthState state
    cdef GrowthBackend backend
    cdef ObliviousSplitFinder oblivious
    cdef BodyTailHistograms* body_tails
    cdef SplitCandidate* level_splits  # one per depth

    cdef int grow_tree(self, bint is_splittable, double noise, bint compute_values) except -1 nogil
    cdef bint can_deepen(self, Py_ssize_t depth) noexcept nogil
    cdef int partition_level(self, Py_ssize_t depth) except -1 nogil
    cdef int score_level(self, Py_ssize_t depth) except -1 nogil
    cdef const uint8_t* get_mask_if_nonempty(self, Py_ssize_t leaf) noexcept nogil
    cdef Py_ssize_t list_body_tails(
        self, Py_ssize_t parent, Py_ssize_t stop, Py_ssize_t n_parents, Py_ssize_t n_sides
    ) noexcept nogil
    cdef int finish_tree(self) except -1 nogil
