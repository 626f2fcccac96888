"""The back end for sharded rows: each rank sums its own rows, and an allreduce adds the sums.

An allreduce is a network round trip, and leaf-wise growth requests one histogram at a time. The
leaves at the front of the queue are therefore split speculatively: their rows are partitioned into
scratch leaves, and the histograms of their smaller children are summed in one allreduce.
Partitioning leaves the parent's row buffer intact, so a misprediction costs only time.
"""

from boostcore._runtime import communicator

from libc.string cimport memcpy, memset

from boostcore._kernels.tree.node_queue cimport pop_leaf, push_leaf
from boostcore._kernels.tree.partition cimport RowPartitioner, get_segments
from boostcore._kernels.types cimport get_row_count
from boostcore._runtime.int64_views cimport view_as_int64

cdef enum:
    MAX_DISTRIBUTED_BATCH = 128


cdef void copy_segments(
    RowPartitioner partitioner, Py_ssize_t source, Py_ssize_t leaf
) noexcept nogil:
    cdef Py_ssize_t shard
    for shard in range(partitioner.n_shards):
        get_segments(partitioner, shard)[leaf] = get_segments(partitioner, shard)[source]


cdef class DataParallelBackend(CpuBackend):
    """Takes the arguments of `CpuBackend`. All ranks must make the same calls."""

    def __init__(self, *args):
        super().__init__(*args)
        cdef Py_ssize_t count = self.n_speculative, n_leaves = self.partitioner.max_leaves
        self.arena, self.first_scratch_leaf = Arena(), n_leaves - 2 * count
        self.local_requests = <HistogramRequest*>self.arena.allocate(
            max(2 * self.max_batch, count), sizeof(HistogramRequest)
        )
        self.scratch_splits = <Split*>self.arena.allocate(n_leaves, sizeof(Split))
        self.is_speculated = <uint8_t*>self.arena.allocate(count, 1)
        self.has_right = <uint8_t*>self.arena.allocate(count, 1)
        self.histograms = <GradientStats*>self.arena.allocate(
            count * self.histogram_size, sizeof(GradientStats)
        )
        self.speculative_requests = <HistogramRequest*>self.arena.allocate(
            count, sizeof(HistogramRequest)
        )

    cdef Py_ssize_t plan_batches(
        self, TreeParams params, Py_ssize_t max_leaves, Py_ssize_t max_histograms, int _n_threads
    ) noexcept nogil:
        """Ignore the thread count: a batch is one allreduce, and must be equal on all ranks."""
        if params.is_leafwise and not params.is_oblivious:
            self.max_batch, self.n_speculative = 1, min(max_leaves, max_histograms)
        else:
            self.max_batch = max(
                1, min(MAX_DISTRIBUTED_BATCH, max_leaves // 2, max_histograms // 2)
            )
        return self.n_speculative

    cdef int start_tree(
        self, const double* grad, const double* hess, WeightView weights,
        const int64_t* root_starts, Py_ssize_t n_roots, const uint8_t* is_active
    ) except -1 nogil:
        memset(self.is_speculated, False, self.n_speculative)
        self.cached.histogram = NULL
        return CpuBackend.start_tree(self, grad, hess, weights, root_starts, n_roots, is_active)

    cdef int count_rows(self, Leaf* leaves, Py_ssize_t n_leaves) except -1 nogil:
        CpuBackend.count_rows(self, leaves, n_leaves)
        with gil:
            communicator.allreduce_sum_in_place(
                *[view_as_int64(&leaves[leaf].total, 2) for leaf in range(n_leaves)]
            )
        return 0

    cdef int prefetch_splits(
        self, NodeQueue* queue, Py_ssize_t n_remaining, Py_ssize_t max_depth
    ) except -1 nogil:
        """Speculatively split the first leaves in `queue`, at most half of `n_remaining`."""
        cdef Py_ssize_t leaf, n_queued = queue.size, n_requests = 0
        cdef const Leaf* node
        if not self.can_speculate(queue.heap[0]):
            return 0
        for _ in range(min(n_remaining // 2, n_queued)):
            leaf = pop_leaf(queue)
            queue.heap[queue.size], node = leaf, &queue.leaves[leaf]
            if self.can_speculate(leaf) and node.depth + 1 < max_depth:
                self.speculative_requests[n_requests] = self.speculate_split(leaf, node)
                n_requests += 1
        while queue.size < n_queued:
            push_leaf(queue, queue.heap[queue.size])
        return self.build_histograms(self.speculative_requests, n_requests, False)

    cdef int partition_rows(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t first, Py_ssize_t stop,
        Py_ssize_t n_rows
    ) except -1 nogil:
        cdef Py_ssize_t left = splits[first].leaf, right = first + 1
        if left >= self.n_speculative or not self.is_speculated[left]:
            return CpuBackend.partition_rows(self, splits, categories, first, stop, n_rows)
        self.is_speculated[left] = False
        copy_segments(self.partitioner, self.first_scratch_leaf + 2 * left, left)
        copy_segments(self.partitioner, self.first_scratch_leaf + 2 * left + 1, right)
        self.cached = HistogramRequest(
            right if self.has_right[left] else left, 0, self.histograms + left * self.histogram_size
        )
        return 0

    cdef int build_histograms(
        self, const HistogramRequest* requests, Py_ssize_t n_requests, bint compute_totals
    ) except -1 nogil:
        cdef Py_ssize_t i, n_local = 0, size = self.histogram_size
        cdef HistogramRequest request
        cdef const GradientStats* cached = self.cached.histogram
        self.cached.histogram = NULL
        if cached and n_requests == 1 and requests[0].leaf == self.cached.leaf:
            memcpy(requests[0].histogram, cached, size * sizeof(GradientStats))
            return 0
        for request in requests[:n_requests]:
            request.n_rows = self.partitioner.count_rows(request.leaf)
            if request.n_rows:
                self.local_requests[n_local] = request
                n_local += 1
            else:
                memset(request.histogram, 0, size * sizeof(GradientStats))
        CpuBackend.build_histograms(self, self.local_requests, n_local, compute_totals)
        if n_requests:
            with gil:
                communicator.allreduce_sum_in_place(
                    *[view_as_int64(requests[i].histogram, 2 * size) for i in range(n_requests)]
                )
        return 0

    cdef bint can_speculate(self, Py_ssize_t leaf) noexcept nogil:
        return leaf < self.n_speculative and not self.is_speculated[leaf]

    cdef HistogramRequest speculate_split(self, Py_ssize_t leaf, const Leaf* node) noexcept nogil:
        """Partition `leaf` into scratch leaves, and return the request for the smaller one."""
        cdef Py_ssize_t scratch = self.first_scratch_leaf + 2 * leaf
        cdef int bits = self.quantizer.scale.count_bits
        cdef bint is_right_smaller = (
            2 * get_row_count(node.best.left, bits) > get_row_count(node.total, bits)
        )
        self.is_speculated[leaf], self.has_right[leaf] = True, is_right_smaller
        self.scratch_splits[scratch] = node.best.split
        self.scratch_splits[scratch].leaf, self.scratch_splits[scratch].first_level = scratch, 0
        copy_segments(self.partitioner, leaf, scratch)
        self.partitioner.partition_rows(
            self.scratch_splits, node.best.categories, scratch, scratch + 1,
            self.partitioner.count_rows(leaf)
        )
        return HistogramRequest(
            scratch + is_right_smaller, 0, self.histograms + leaf * self.histogram_size
        )
