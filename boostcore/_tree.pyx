"""Grow one tree over a `GrowthBackend`, without the GIL and in memory allocated once per fit.

Every leaf with a valid split is in one priority queue. Leaf-wise growth pops the highest gain
first. Level-wise growth pops the shallowest leaves first, and can therefore split them in batches.
Oblivious growth is in `boostcore._learners.oblivious`.
"""

from typing import NamedTuple

import numpy as np

from boostcore._learners import base
from boostcore._runtime import communicator

cimport cython
from libc.stdint cimport uint8_t, uint64_t

from boostcore._kernels.data.binned_data cimport BinnedData
from boostcore._kernels.tree.constraints cimport FeatureConstraints
from boostcore._kernels.tree.leaves cimport LeafPartition
from boostcore._kernels.tree.node_queue cimport Leaf, pop_leaf, push_leaf
from boostcore._kernels.tree.quantizer cimport GradientQuantizer, WeightView, view_weights
from boostcore._kernels.tree.regularization cimport Regularization, compute_leaf_value
from boostcore._kernels.tree.split cimport SplitCandidate, SplitParams
from boostcore._kernels.types cimport LEFT, RIGHT, UNDECIDED, Split, subtract_stats
from boostcore._learners.backend cimport GrowthBackend, TreeParams
from boostcore._learners.cpu cimport CpuBackend
from boostcore._learners.data_parallel cimport DataParallelBackend
from boostcore._learners.growth_state cimport GrowthState
from boostcore._learners.oblivious cimport ObliviousGrower
from boostcore._runtime.arena cimport Arena
from boostcore._runtime.primitives cimport get_data_pointer
from boostcore._runtime.thread_pool cimport ThreadPool, poll_interrupt

MAX_LEAVES = base.MAX_LEAVES
HISTOGRAM_POOL_BYTES = 256 * 2**20

SPLIT_DTYPE = np.dtype(
    [
        ("gain", "f8"), ("leaf", "i4"), ("feature", "i4"), ("bin", "i4"), ("first_level", "i4"),
        ("n_levels", "i4"), ("missing_left", "?"), ("rare_left", "?"),
    ],
    align=True,
)

GrownTree = NamedTuple(
    "GrownTree",
    [("splits", object), ("categories", object), ("values", object), ("weights", object)],
)


cdef object copy_to_array(const void* start, Py_ssize_t length, dtype):
    return np.frombuffer((<const char*>start)[:length * np.dtype(dtype).itemsize], dtype)


@cython.final
cdef class TreeGrower:
    """Grows trees on `data`. `leaves` holds each row's leaf index in the last tree.

    `pool_bytes` limits the memory for histograms. `root_starts` gives the row offsets of the
    bodies and tails of ordered boosting.
    """

    cdef readonly LeafPartition leaves
    cdef readonly GradientQuantizer quantizer
    cdef Arena arena
    cdef GrowthBackend backend
    cdef GrowthState state
    cdef ObliviousGrower oblivious_grower  # None unless the trees are oblivious
    cdef Py_ssize_t leaf_capacity
    cdef double* subtree_weights

    def __cinit__(
        self, BinnedData data, TreeParams params, SplitParams split_params, ThreadPool pool,
        Py_ssize_t pool_bytes=HISTOGRAM_POOL_BYTES, Py_ssize_t n_outputs=1,
        FeatureConstraints constraints=None, root_starts=None,
    ):
        if root_starts is None:
            root_starts = np.array([0, data.n_rows])
        if constraints is None:
            constraints = FeatureConstraints(np.zeros(data.n_features, np.int8), None, None)
        backend_class = DataParallelBackend if communicator.is_distributed() else CpuBackend
        self.backend = backend_class(
            data, params, split_params, constraints, n_outputs, len(root_starts) - 1, pool_bytes,
            pool
        )
        self.leaves, self.quantizer = self.backend.leaves, self.backend.quantizer
        self.state = GrowthState(self.backend, data, params, constraints, root_starts)
        self.arena, self.leaf_capacity = Arena(), params.max_leaves
        self.subtree_weights = <double*>self.arena.allocate(params.max_leaves, sizeof(double))
        if params.is_oblivious:
            self.oblivious_grower = ObliviousGrower(self.state)

    def grow_tree(
        self, const double[::1] grad, const double[::1] hess, weights, uint64_t rng_key,
        double noise=0, bint compute_values=True,
    ):
        """Return a `GrownTree` whose values are the unshrunk Newton steps of the first output.

        `grad` is the flattened (n_outputs, n_rows) array, and `hess=None` means all ones. Rows of
        zero weight do not affect the tree. `noise` is the standard deviation of the noise added
        to the scores of oblivious splits. With `compute_values=False`, an oblivious tree's values
        and weights are 0 and `leaves` is not set.
        """
        cdef WeightView weight_view = view_weights(weights)
        cdef const double* hess_data = NULL if hess is None else <double*>get_data_pointer(hess)
        cdef bint is_splittable
        with nogil:
            is_splittable = self.state.start_tree(
                <double*>get_data_pointer(grad), hess_data, weight_view, rng_key
            )
            if self.state.params.is_oblivious:
                self.oblivious_grower.grow_tree(is_splittable, noise, compute_values)
            else:
                self.grow_by_queue(is_splittable)
                self.finish_tree(weight_view.values != NULL)
        return self.export_tree()

    def set_max_leaves(self, Py_ssize_t max_leaves):
        """Limit later trees to `max_leaves`, at most the limit given at construction."""
        self.state.params.max_leaves = min(max_leaves, self.leaf_capacity)

    def enforce_monotonicity(self, tree):
        """Clip the values of `tree`, the last one grown, to satisfy the monotone constraints."""
        if self.state.constraints.has_monotone_constraints:
            hessians = np.array(
                [total.hess for total in self.state.totals[:self.state.n_splits + 1]]
            )
            self.state.constraints.enforce_monotonicity(tree.splits, hessians, tree.values)

    cdef int grow_by_queue(self, bint is_splittable) except -1 nogil:
        cdef const uint8_t* root_mask
        if is_splittable:
            root_mask = self.state.sample_leaf_features(0, 0, self.state.feature_masks)
            self.state.request_histogram(0, root_mask)
            self.state.build_with_totals()
            self.state.open_leaves[0].total = self.state.siblings[0].built.total
            self.backend.find_splits(self.state.siblings, 1, True)
            self.enqueue_or_close(0)
        while self.state.queue.size and self.state.n_splits + 1 < self.state.params.max_leaves:
            poll_interrupt(&self.state.next_poll_time)
            self.backend.prefetch_splits(
                &self.state.queue, self.state.params.max_leaves - 1 - self.state.n_splits,
                self.state.params.max_depth
            )
            self.split_batch()
        return 0

    cdef int split_batch(self) except -1 nogil:
        """Split up to `max_batch` queued leaves of equal depth, and search their children."""
        cdef Py_ssize_t k, first = self.state.n_splits, n_rows = 0
        cdef Py_ssize_t stop = min(first + self.backend.max_batch, self.state.params.max_leaves - 1)
        cdef Py_ssize_t depth = self.state.open_leaves[self.state.queue.heap[0]].depth
        while (
            self.state.n_splits < stop and self.state.queue.size
            and self.state.open_leaves[self.state.queue.heap[0]].depth == depth
        ):
            n_rows += self.state.count_rows(self.state.queue.heap[0])
            self.record_split(pop_leaf(&self.state.queue))
        self.backend.partition_rows(
            self.state.splits, self.state.categories, first, self.state.n_splits, n_rows
        )
        if self.state.n_splits + 1 == self.state.params.max_leaves:
            return 0

        self.state.n_requests = 0
        for k in range(first, self.state.n_splits):
            self.plan_children(
                k, self.state.feature_masks + 2 * (k - first) * self.state.data.n_features
            )
        self.backend.build_histograms(self.state.requests, self.state.n_requests, False)
        self.backend.find_splits(self.state.siblings, self.state.n_requests, False)
        for k in range(first, self.state.n_splits):
            self.enqueue_or_close(self.state.splits[k].leaf)
            self.enqueue_or_close(k + 1)
        return 0

    cdef void record_split(self, Py_ssize_t leaf) noexcept nogil:
        """Split `leaf`. The left child keeps its index and, for now, its histogram."""
        cdef Leaf* left = &self.state.open_leaves[leaf]
        cdef Leaf* right = &self.state.open_leaves[self.state.n_splits + 1]
        cdef Py_ssize_t feature = left.best.split.feature
        self.state.append_split(&left.best, leaf)
        right.total, right.histogram = subtract_stats(left.total, left.best.left), NULL
        left.total = left.best.left
        self.backend.finder.bound_children(
            feature, left.total, right.total, &left.bounds, &right.bounds
        )
        right.depth = left.depth = left.depth + 1
        right.extra_l2 = left.extra_l2 = left.best.extra_l2
        right.best.score = left.best.score = 0

    cdef void plan_children(self, Py_ssize_t k, uint8_t* feature_masks) noexcept nogil:
        """Sample features and request histograms for the children of split `k`."""
        cdef Py_ssize_t left = self.state.splits[k].leaf, right = k + 1
        cdef const uint8_t* left_mask = NULL
        cdef const uint8_t* right_mask = NULL
        if self.can_split(left):
            left_mask = self.state.sample_leaf_features(left, 2 * k + 1, feature_masks)
        if self.can_split(right):
            right_mask = self.state.sample_leaf_features(
                right, 2 * k + 2, feature_masks + self.state.data.n_features
            )
        self.state.plan_histograms(left, left_mask, right, right_mask)

    cdef bint can_split(self, Py_ssize_t leaf) noexcept nogil:
        return (
            self.state.open_leaves[leaf].depth < self.state.params.max_depth
            and self.backend.finder.can_split(self.state.open_leaves[leaf].total)
        )

    cdef int enqueue_or_close(self, Py_ssize_t leaf) except -1 nogil:
        """Queue `leaf` if it has a valid split, and release its histogram unless it is reusable."""
        cdef SplitCandidate* best = &self.state.open_leaves[leaf].best
        if best.score and best.needs_impurity_check:
            best.needs_impurity_check = False
            if not self.backend.is_impure(leaf):
                best.score = 0
        if not best.score or self.state.count_rows(leaf) < self.backend.min_rows_to_cache:
            self.state.evict_histogram(leaf)
        if best.score:
            push_leaf(&self.state.queue, leaf)
        return 0

    cdef int finish_tree(self, bint has_weights) except -1 nogil:
        cdef Py_ssize_t leaf, n_splits = self.state.n_splits
        self.backend.sum_leaves(n_splits + 1, self.state.totals)
        if not has_weights:
            for leaf in range(n_splits + 1):
                self.state.totals[leaf].weight = self.state.count_rows(leaf)
        self.resolve_default_sides()
        return self.backend.assign_unsampled_rows(
            self.state.splits, self.state.categories, n_splits
        )

    cdef void resolve_default_sides(self) noexcept nogil:
        """Send missing and rare values that a split never saw to its child with more weight."""
        cdef double* weights = self.subtree_weights
        cdef Py_ssize_t k
        cdef Split* split
        cdef int heavier
        for k in range(self.state.n_splits + 1):
            weights[k] = self.state.totals[k].weight
        for k in reversed(range(self.state.n_splits)):
            split = &self.state.splits[k]
            heavier = LEFT if weights[split.leaf] > weights[k + 1] else RIGHT
            weights[split.leaf] += weights[k + 1]
            if split.missing_side == UNDECIDED:
                split.missing_side = heavier
            if split.rare_side == UNDECIDED:
                split.rare_side = heavier

    cdef object export_tree(self):
        cdef Py_ssize_t k, n_leaves = self.state.n_splits + 1
        cdef double[::1] values = np.zeros(n_leaves), weights = np.empty(n_leaves)
        cdef SplitParams split_params = self.backend.finder.split_params
        cdef Regularization regularization = Regularization(
            split_params.l1, split_params.l2, split_params.max_delta_step
        )
        for k in range(n_leaves):
            weights[k] = self.state.totals[k].weight
            regularization.l2 = split_params.l2 + self.state.open_leaves[k].extra_l2
            if self.state.totals[k].hess:  # sampling may leave a tree no rows
                values[k] = compute_leaf_value(
                    self.state.totals[k].grad, self.state.totals[k].hess, regularization
                )
        for k in range(self.state.n_splits):
            self.state.splits[k].gain *= self.backend.finder.gain_unit
        return GrownTree(
            copy_to_array(self.state.splits, self.state.n_splits, SPLIT_DTYPE),
            copy_to_array(self.state.categories, self.state.n_categories, np.uint16),
            values.base,
            weights.base,
        )
