# Vectorized traversal of a small tree: each split is applied in turn to a whole block of rows.

from libc.stdint cimport uint8_t

from boostcore._kernels.types cimport BLOCK_ROWS
from boostcore._runtime.primitives cimport optimization_barrier

cdef enum:
    MAX_VECTORIZED_SPLITS = 255  # a leaf index is one byte


cdef inline void move_right(
    uint8_t* leaves, const uint8_t* column, uint8_t shift, uint8_t mask, uint8_t threshold,
    uint8_t leaf, uint8_t new_leaf,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef bint moves
    # Without the barrier, gcc merges the loops of two splits and fails to vectorize them.
    optimization_barrier(column)
    for i in range(BLOCK_ROWS):
        # `&`, since `and` is a branch and would leave the loop scalar.
        moves = (<uint8_t>(column[i] + shift & mask) > threshold) & (leaves[i] == leaf)
        leaves[i] = new_leaf if moves else leaves[i]
