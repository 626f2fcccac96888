"""The back end that processes the local rows on a thread pool."""

from boostcore._kernels.data.binned_data cimport BinnedData
from boostcore._kernels.tree.constraints cimport FeatureConstraints
from boostcore._kernels.tree.leaves cimport LeafPartition
from boostcore._kernels.tree.quantizer cimport GradientQuantizer
from boostcore._kernels.tree.split cimport SplitFinder, SplitParams
from boostcore._kernels.types cimport GradientStats, count_output_pairs
from boostcore._runtime.thread_pool cimport ThreadPool

cdef enum:
    BATCH_PER_THREAD = 4  # splits per batch, if the growth order allows batches
    MAX_OBLIVIOUS_BATCH = 32
    OBLIVIOUS_BATCH_ENTRIES = 16384  # histogram entries per thread, scored while still in L2
    CACHED_POOL_BYTES = 8 << 20  # above this, loading an entry costs as much as updating one


cdef class CpuBackend(GrowthBackend):
    """Combines the quantizer, row partitioner, histogram builder and split finder."""

    def __init__(
        self, BinnedData data, TreeParams params, SplitParams split_params,
        FeatureConstraints constraints, Py_ssize_t n_outputs, Py_ssize_t n_roots,
        Py_ssize_t pool_bytes, ThreadPool pool
    ):
        cdef Py_ssize_t max_leaves = params.max_leaves * n_roots
        self.histogram_size = count_output_pairs(n_outputs) * data.histogram_size
        cdef Py_ssize_t max_histograms = pool_bytes // sizeof(GradientStats) // max(
            self.histogram_size, 1
        )
        cdef Py_ssize_t n_speculative = self.plan_batches(
            params, max_leaves, max_histograms, pool.size
        )
        self.n_histograms = max(
            min(max_histograms, max_leaves + 2 * self.max_batch), 2 * self.max_batch
        )
        self.leaves = LeafPartition(data, max_leaves + 2 * n_speculative, pool)
        self.partitioner = self.leaves.partitioner
        self.quantizer = GradientQuantizer(
            data.n_rows, n_outputs, data.histogram_size // max(data.n_features, 1), pool
        )
        self.builder = HistogramBuilder(
            data, self.partitioner, self.quantizer, max(2 * self.max_batch, n_speculative), pool
        )
        self.finder = SplitFinder(
            data, split_params, constraints, n_outputs, 2 * self.max_batch, pool
        )
        cdef size_t used_bytes = self.n_histograms * self.histogram_size * sizeof(GradientStats)
        if used_bytes > CACHED_POOL_BYTES and not self.quantizer.is_distributed:
            self.min_rows_to_cache = data.histogram_size / self.builder.row_cost

    cdef Py_ssize_t plan_batches(
        self, TreeParams params, Py_ssize_t max_leaves, Py_ssize_t max_histograms, int n_threads
    ) noexcept nogil:
        """Set `max_batch`, and return the number of leaves that can be split speculatively."""
        self.max_batch = 1
        if params.is_oblivious:  # an even number, so that a body and its tail are in one batch
            self.max_batch = 2 * max(1, min(
                n_threads * OBLIVIOUS_BATCH_ENTRIES // (4 * self.histogram_size),
                MAX_OBLIVIOUS_BATCH,
            ))
        elif not params.is_leafwise and n_threads > 1:
            self.max_batch = max(1, min(BATCH_PER_THREAD * n_threads, max_histograms // 2))
        return 0

    cdef int start_tree(
        self, const double* grad, const double* hess, WeightView weights,
        const int64_t* root_starts, Py_ssize_t n_roots, const uint8_t* is_active
    ) except -1 nogil:
        self.weights, self.is_active = weights.values, is_active
        self.quantizer.quantize(grad, hess, weights)
        self.partitioner.reset(weights.values, root_starts, n_roots)
        self.finder.start_tree(self.quantizer.scale, is_active)
        return 0

    cdef int count_rows(self, Leaf* leaves, Py_ssize_t n_leaves) except -1 nogil:
        cdef Py_ssize_t leaf
        for leaf in range(n_leaves):
            leaves[leaf].total = GradientStats(0, self.partitioner.count_rows(leaf))
        return 0

    cdef int partition_rows(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t first, Py_ssize_t stop,
        Py_ssize_t n_rows
    ) except -1 nogil:
        self.partitioner.partition_rows(splits, categories, first, stop, n_rows)
        return 0

    cdef int build_histograms(
        self, const HistogramRequest* requests, Py_ssize_t n_requests, bint compute_totals
    ) except -1 nogil:
        return self.builder.build_histograms(requests, n_requests, self.is_active, compute_totals)

    cdef int find_splits(
        self, const Siblings* nodes, Py_ssize_t n_nodes, bint is_root
    ) except -1 nogil:
        self.finder.find_splits(nodes, n_nodes, is_root)
        return 0

    cdef int is_impure(self, Py_ssize_t leaf) except -1 nogil:
        return self.leaves.is_impure(self.quantizer, leaf)

    cdef int sum_leaves(self, Py_ssize_t n_leaves, LeafTotal* totals) except -1 nogil:
        cdef Py_ssize_t leaf
        self.n_sampled_rows = 0
        for leaf in range(n_leaves):
            self.n_sampled_rows += self.partitioner.count_rows(leaf)
        cdef bint is_sample = 2 * self.n_sampled_rows <= self.leaves.n_rows
        if not is_sample:
            self.partitioner.write_leaf_indices(n_leaves, self.leaves.leaf_indices)
        return self.leaves.sum_leaves(
            self.quantizer, n_leaves, self.weights != NULL, is_sample, totals
        )

    cdef int assign_unsampled_rows(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t n_splits
    ) except -1 nogil:
        if self.n_sampled_rows < self.leaves.n_rows:
            self.partitioner.assign_leaves(
                splits, categories, n_splits, self.weights, self.leaves.leaf_indices
            )
        return 0

    cdef int assign_and_sum_leaves(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t n_splits,
        LeafTotal* totals
    ) except -1 nogil:
        self.partitioner.assign_leaves(splits, categories, n_splits, NULL, self.leaves.leaf_indices)
        return self.leaves.sum_leaves(self.quantizer, n_splits + 1, True, False, totals)
