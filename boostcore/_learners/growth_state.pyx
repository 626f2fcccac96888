"""The tree under construction and its histograms, shared by all growth policies.

After a split, only the smaller child's histogram is built. The larger child's is the parent's
minus that one. If the histogram pool is empty, a leaf near the back of the queue is evicted.
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from boostcore._kernels.tree.column_sampler cimport (
    STREAM_THRESHOLDS,
    sample_node_features,
    sample_tree_features,
)
from boostcore._kernels.tree.histogram_pool cimport (
    acquire_histogram,
    release_all_histograms,
    release_histogram,
)
from boostcore._kernels.tree.regularization cimport Bounds
from boostcore._kernels.types cimport GradientStats, get_row_count
from boostcore._runtime.random cimport derive_key


@cython.final
cdef class GrowthState:
    def __cinit__(
        self, GrowthBackend backend, BinnedData data, TreeParams params,
        FeatureConstraints constraints, root_starts
    ):
        cdef Arena arena = Arena()
        self.arena, self.backend, self.data, self.params = arena, backend, data, params
        self.constraints, self.root_starts = constraints, root_starts
        self.n_roots = len(root_starts) - 1
        cdef Py_ssize_t max_leaves = params.max_leaves * self.n_roots
        cdef Py_ssize_t max_requests = 2 * backend.max_batch
        self.open_leaves = <Leaf*>arena.allocate(max_leaves, sizeof(Leaf))
        self.splits = <Split*>arena.allocate(max_leaves, sizeof(Split))
        self.categories = <uint16_t*>arena.allocate(
            max_leaves * backend.finder.split_params.max_cat_threshold, sizeof(uint16_t)
        )
        self.totals = <LeafTotal*>arena.allocate(max_leaves, sizeof(LeafTotal))
        self.queue = NodeQueue(
            <Py_ssize_t*>arena.allocate(max_leaves, sizeof(Py_ssize_t)), 0, self.open_leaves,
            params.is_leafwise
        )
        self.histogram_pool = HistogramPool(
            <GradientStats*>arena.allocate(
                backend.n_histograms * backend.histogram_size, sizeof(GradientStats)
            ),
            <GradientStats**>arena.allocate(backend.n_histograms, sizeof(GradientStats*)),
            backend.n_histograms, backend.histogram_size, 0,
        )
        self.sampler = ColumnSampler(
            params.colsample_bytree, params.colsample_bylevel, params.colsample_bynode,
            data.n_features, <uint8_t*>arena.allocate(data.n_features, 1), 0
        )
        self.requests = <HistogramRequest*>arena.allocate(max_requests, sizeof(HistogramRequest))
        self.siblings = <Siblings*>arena.allocate(max_requests, sizeof(Siblings))
        self.feature_masks = <uint8_t*>arena.allocate(max_requests, data.n_features)

    cdef int start_tree(
        self, const double* grad, const double* hess, WeightView weights, uint64_t rng_key
    ) except -1 nogil:
        """Reset the tree to its roots, and return whether it has rows and features to split."""
        cdef Py_ssize_t root, n_rows = 0
        self.n_splits = self.n_categories = self.queue.size = self.n_requests = 0
        release_all_histograms(&self.histogram_pool)
        sample_tree_features(&self.sampler, rng_key)
        self.backend.start_tree(
            grad, hess, weights, &self.root_starts[0], self.n_roots, self.sampler.is_active
        )
        self.init_leaves(self.n_roots, 0, 0)
        for root in range(self.n_roots):
            n_rows += self.count_rows(root)
        return n_rows > 0 and self.data.n_features > 0

    cdef int init_leaves(
        self, Py_ssize_t n_leaves, Py_ssize_t n_parents, Py_ssize_t depth
    ) except -1 nogil:
        """Reset `n_leaves` leaves to their row counts. The first `n_parents` keep histograms."""
        cdef Py_ssize_t i
        cdef Leaf* leaf
        for i in range(n_leaves):
            leaf = &self.open_leaves[i]
            leaf.bounds, leaf.depth, leaf.extra_l2 = Bounds(-INFINITY, INFINITY), depth, 0
            if i >= n_parents:
                leaf.histogram = NULL
        return self.backend.count_rows(self.open_leaves, n_leaves)

    cdef const uint8_t* sample_leaf_features(
        self, Py_ssize_t leaf, Py_ssize_t node_index, uint8_t* out
    ) noexcept nogil:
        return sample_node_features(
            &self.sampler, self.constraints, self.splits, self.n_splits, leaf,
            self.open_leaves[leaf].depth, node_index, out
        )

    cdef Py_ssize_t count_rows(self, Py_ssize_t leaf) noexcept nogil:
        return get_row_count(self.open_leaves[leaf].total, self.backend.quantizer.scale.count_bits)

    cdef void append_split(self, const SplitCandidate* chosen, Py_ssize_t leaf) noexcept nogil:
        cdef Split* split = &self.splits[self.n_splits]
        split[0] = chosen.split
        split.leaf, split.first_level = leaf, self.n_categories
        memcpy(
            self.categories + self.n_categories, chosen.categories,
            split.n_levels * sizeof(uint16_t)
        )
        self.n_categories += split.n_levels
        self.n_splits += 1

    cdef void plan_histograms(
        self, Py_ssize_t left, const uint8_t* left_mask, Py_ssize_t right, const uint8_t* right_mask
    ) noexcept nogil:
        """Request the histograms of the children with a mask. `left` holds the parent's."""
        cdef GradientStats* inherited = self.open_leaves[left].histogram
        cdef bint is_left_larger = self.count_rows(left) > self.count_rows(right)
        cdef Py_ssize_t larger = left if is_left_larger else right
        cdef const uint8_t* larger_mask = left_mask if is_left_larger else right_mask
        cdef const uint8_t* smaller_mask = right_mask if is_left_larger else left_mask
        self.open_leaves[left].histogram = NULL
        if inherited and larger_mask:
            self.open_leaves[larger].histogram = inherited
            if self.count_rows(left + right - larger):
                self.request_histogram(left + right - larger, smaller_mask)
                self.siblings[self.n_requests - 1].derived = self.make_node(larger, larger_mask)
            return
        release_histogram(&self.histogram_pool, inherited)
        if left_mask:
            self.request_histogram(left, left_mask)
        if right_mask:
            self.request_histogram(right, right_mask)

    cdef void request_histogram(self, Py_ssize_t leaf, const uint8_t* feature_mask) noexcept nogil:
        self.evict_if_full()
        cdef GradientStats* histogram = acquire_histogram(&self.histogram_pool)
        self.open_leaves[leaf].histogram = histogram
        self.requests[self.n_requests] = HistogramRequest(leaf, self.count_rows(leaf), histogram)
        self.siblings[self.n_requests].built = self.make_node(leaf, feature_mask)
        memset(&self.siblings[self.n_requests].derived, 0, sizeof(Node))
        self.n_requests += 1

    cdef Node make_node(self, Py_ssize_t leaf, const uint8_t* feature_mask) noexcept nogil:
        cdef Leaf* state = &self.open_leaves[leaf]
        cdef uint64_t rng_key = derive_key(
            derive_key(self.sampler.rng_key, STREAM_THRESHOLDS), leaf << 16 | state.depth
        )
        return Node(state.total, state.bounds, state.histogram, feature_mask, &state.best, rng_key)

    cdef int build_with_totals(self) except -1 nogil:
        """Build the requested histograms, and set each built node's `total`."""
        cdef Py_ssize_t i
        self.backend.build_histograms(self.requests, self.n_requests, True)
        for i in range(self.n_requests):
            self.siblings[i].built.total = self.requests[i].histogram[self.data.histogram_size - 1]
        return 0

    cdef void evict_if_full(self) noexcept nogil:
        """Free one histogram if none is free. A batch fits the pool, so a queued leaf has one."""
        cdef Py_ssize_t index = self.queue.size
        while not self.histogram_pool.n_free:
            index -= 1
            self.evict_histogram(self.queue.heap[index])

    cdef void evict_histogram(self, Py_ssize_t leaf) noexcept nogil:
        release_histogram(&self.histogram_pool, self.open_leaves[leaf].histogram)
        self.open_leaves[leaf].histogram = NULL
