# The leaves of a growing tree, and the priority queue of those that have a valid split.

from boostcore._kernels.tree.regularization cimport Bounds
from boostcore._kernels.tree.split cimport SplitCandidate
from boostcore._kernels.types cimport GradientStats


cdef struct Leaf:
    GradientStats total
    Bounds bounds
    GradientStats* histogram  # NULL once it is evicted
    Py_ssize_t depth
    double extra_l2
    SplitCandidate best

cdef struct NodeQueue:
    Py_ssize_t* heap  # a binary heap of indices into `leaves`
    Py_ssize_t size
    const Leaf* leaves
    bint is_leafwise  # order by gain; otherwise by depth, then gain


cdef inline bint has_priority(
    const NodeQueue* queue, Py_ssize_t leaf, Py_ssize_t other
) noexcept nogil:
    cdef const Leaf* a = &queue.leaves[leaf]
    cdef const Leaf* b = &queue.leaves[other]
    if not queue.is_leafwise and a.depth != b.depth:
        return a.depth < b.depth
    if a.best.split.gain != b.best.split.gain:
        return a.best.split.gain > b.best.split.gain
    return leaf < other


cdef inline void push_leaf(NodeQueue* queue, Py_ssize_t leaf) noexcept nogil:
    cdef Py_ssize_t index = queue.size
    while index and has_priority(queue, leaf, queue.heap[(index - 1) // 2]):
        queue.heap[index] = queue.heap[(index - 1) // 2]
        index = (index - 1) // 2
    queue.heap[index] = leaf
    queue.size += 1


cdef inline Py_ssize_t pop_leaf(NodeQueue* queue) noexcept nogil:
    queue.size -= 1
    cdef Py_ssize_t first = queue.heap[0], last = queue.heap[queue.size]
    cdef Py_ssize_t index = 0, child = 1
    while child < queue.size:
        if child + 1 < queue.size:
            child += has_priority(queue, queue.heap[child + 1], queue.heap[child])
        if not has_priority(queue, queue.heap[child], last):
            break
        queue.heap[index] = queue.heap[child]
        index, child = child, 2 * child + 1
    queue.heap[index] = last
    return first
