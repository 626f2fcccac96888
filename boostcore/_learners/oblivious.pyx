"""Oblivious growth: the leaves at one depth are scored in order, and all share one split.

Ordered boosting starts from several roots, alternately bodies and tails. A leaf's index is its
root's plus `n_roots` times its path, which has one bit per depth.
"""

cimport cython
from libc.string cimport memset

from boostcore._kernels.tree.column_sampler cimport STREAM_NOISE
from boostcore._kernels.tree.node_queue cimport Leaf
from boostcore._kernels.types cimport LeafTotal
from boostcore._runtime.random cimport derive_key
from boostcore._runtime.thread_pool cimport poll_interrupt

cdef enum:
    MAX_OBLIVIOUS_DEPTH = 16


@cython.final
cdef class ObliviousGrower:
    def __cinit__(self, GrowthState state):
        self.arena, self.state, self.backend = Arena(), state, state.backend
        self.oblivious = ObliviousSplitFinder(self.backend.finder)
        self.body_tails = <BodyTailHistograms*>self.arena.allocate(
            2 * self.backend.max_batch, sizeof(BodyTailHistograms)
        )
        self.level_splits = <SplitCandidate*>self.arena.allocate(
            MAX_OBLIVIOUS_DEPTH, sizeof(SplitCandidate)
        )

    cdef int grow_tree(self, bint is_splittable, double noise, bint compute_values) except -1 nogil:
        """Grow the tree in `state`, which has no splits unless `is_splittable`."""
        cdef Py_ssize_t leaf, level, depth = 0
        cdef bint should_continue = is_splittable and self.can_deepen(0)
        for leaf in range(self.state.n_roots - 1):  # as if these splits had made the roots
            self.state.splits[leaf].leaf = -1
        self.state.n_splits = self.state.n_roots - 1
        while should_continue:
            self.score_level(depth)
            if not self.oblivious.select_split(
                self.state.sample_leaf_features(0, depth, self.state.feature_masks), noise,
                derive_key(derive_key(self.state.sampler.rng_key, STREAM_NOISE), depth),
                self.backend.quantizer.max_grad > 0, &self.level_splits[depth],
            ):
                break
            depth += 1
            should_continue = self.can_deepen(depth)
            if should_continue:
                self.partition_level(depth)

        self.state.n_splits = self.state.n_categories = 0
        for level in range(depth):
            self.level_splits[level].split.gain /= 1 << level
            for leaf in range(1 << level):
                self.state.append_split(&self.level_splits[level], leaf)
        memset(self.state.totals, 0, (self.state.n_splits + 1) * sizeof(LeafTotal))
        if compute_values:
            self.finish_tree()
        return 0

    cdef bint can_deepen(self, Py_ssize_t depth) noexcept nogil:
        return depth < self.state.params.max_depth and 2 << depth <= self.state.params.max_leaves

    cdef int partition_level(self, Py_ssize_t depth) except -1 nogil:
        """Create the leaves at `depth`. The left children keep their parents' histograms."""
        cdef Py_ssize_t leaf, n_parents = self.state.n_splits + 1
        for leaf in range(n_parents):
            self.state.append_split(&self.level_splits[depth - 1], leaf)
        self.backend.partition_rows(
            self.state.splits, self.state.categories, n_parents - 1, self.state.n_splits,
            self.state.data.n_rows
        )
        return self.state.init_leaves(2 * n_parents, n_parents, depth)

    cdef int score_level(self, Py_ssize_t depth) except -1 nogil:
        """Score the leaves at `depth` in batches of parents, or of roots at depth 0."""
        cdef Py_ssize_t n_sides = 2 if depth else 1
        cdef Py_ssize_t n_parents = (self.state.n_splits + 1) // n_sides
        cdef Py_ssize_t parent, side, stop, first = 0
        self.oblivious.start_level()
        while first < n_parents:
            poll_interrupt(&self.state.next_poll_time)
            stop, self.state.n_requests = min(first + self.backend.max_batch, n_parents), 0
            for parent in range(first, stop):
                if depth:
                    self.state.plan_histograms(
                        parent, self.get_mask_if_nonempty(parent), n_parents + parent,
                        self.get_mask_if_nonempty(n_parents + parent),
                    )
                elif self.state.count_rows(parent):
                    self.state.request_histogram(parent, self.state.sampler.is_active)
            self.state.build_with_totals()
            self.oblivious.add_nodes(
                self.state.siblings, self.state.n_requests, self.body_tails,
                self.list_body_tails(first, stop, n_parents, n_sides),
            )
            if not depth and self.state.n_requests:
                self.oblivious.keep_root(self.state.requests[self.state.n_requests - 1].histogram)
            # Keep histograms for the next depth only if the next batch still fits the pool.
            for parent in range(first, stop):
                for side in range(n_sides):
                    if (
                        self.state.histogram_pool.n_free < 2 * self.backend.max_batch
                        or not self.can_deepen(depth + 1)
                    ):
                        self.state.evict_histogram(side * n_parents + parent)
            first = stop
        return 0

    cdef const uint8_t* get_mask_if_nonempty(self, Py_ssize_t leaf) noexcept nogil:
        if self.state.count_rows(leaf):
            return self.state.sampler.is_active
        return NULL

    cdef Py_ssize_t list_body_tails(
        self, Py_ssize_t parent, Py_ssize_t stop, Py_ssize_t n_parents, Py_ssize_t n_sides
    ) noexcept nogil:
        """Fill `body_tails` with the nonempty nodes of a batch, and return their number."""
        cdef Py_ssize_t side, n_body_tails = 0, to_tail = self.state.n_roots > 1
        cdef const Leaf* body
        while parent < stop:
            for side in range(n_sides):
                body = &self.state.open_leaves[side * n_parents + parent]
                self.body_tails[n_body_tails] = BodyTailHistograms(
                    body.histogram, body[to_tail].histogram
                )
                n_body_tails += body.histogram != NULL and body[to_tail].histogram != NULL
            parent += 1 + to_tail
        return n_body_tails

    cdef int finish_tree(self) except -1 nogil:
        """Sum the leaves. One below `min_child_hess` cannot skip its split, so its value is 0."""
        cdef Py_ssize_t leaf
        cdef LeafTotal* totals = self.state.totals
        self.backend.assign_and_sum_leaves(
            self.state.splits, self.state.categories, self.state.n_splits, totals
        )
        for leaf in range(self.state.n_splits + 1):
            self.state.open_leaves[leaf].extra_l2 = 0
            if totals[leaf].hess < self.backend.finder.split_params.min_child_hess:
                totals[leaf].grad = 0
        return 0
