cimport cython
from libc.stdint cimport int64_t, uint16_t

from boostcore._kernels.tree.partition cimport RowPartitioner
from boostcore._kernels.tree.quantizer cimport GradientQuantizer
from boostcore._kernels.types cimport GradientStats, LeafTotal
from boostcore._runtime.arena cimport Arena
from boostcore._runtime.thread_pool cimport ThreadPool


@cython.final
cdef class LeafPartition:
    cdef Arena arena
    cdef ThreadPool pool
    cdef RowPartitioner partitioner
    cdef GradientQuantizer quantizer  # for `sum_gradients`
    cdef Py_ssize_t n_rows, stride
    cdef uint16_t* leaf_indices
    cdef GradientStats* sums  # (n_threads, stride)
    cdef int64_t* weights  # (n_threads, stride)

    cdef int is_impure(self, GradientQuantizer quantizer, Py_ssize_t leaf_index) except -1 nogil
    cdef int sum_leaves(
        self, GradientQuantizer quantizer, Py_ssize_t n_leaves, bint compute_weights,
        bint is_sample, LeafTotal* totals,
    ) except -1 nogil
