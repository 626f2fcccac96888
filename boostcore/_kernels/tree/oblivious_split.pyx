"""Find the split that all nodes at one depth share (Prokhorenkova et al. 2018).

A threshold is scored by the cosine between the rows' gradients and the steps of the resulting
leaves. The cosine's numerator (`dot_products`) and squared denominator (`sum_squares`) are sums
over the nodes, so histograms can be processed in batches, always in the same order. Categorical
features are split one-vs-rest.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from boostcore._kernels.tree.gain cimport SplitEvaluator, Thresholds, sum_extra_output_products
from boostcore._kernels.tree.regularization cimport compute_leaf_value
from boostcore._kernels.tree.split cimport count_entries, set_categorical_split
from boostcore._kernels.types cimport (
    LEFT,
    RIGHT,
    UNDECIDED,
    Feature,
    add_stats,
    get_hessian_sum,
    get_row_count,
    load_stats,
    subtract_stats,
)
from boostcore._runtime.primitives cimport to_double
from boostcore._runtime.random cimport derive_key, draw_normal, draw_uniform

cdef enum Formula:
    DEFAULT
    REGULARIZED  # or monotone
    MULTI_OUTPUT

# Adjacent thresholds of one node, and the location of their sums.
cdef struct ThresholdRange:
    Thresholds body, tail
    GradientStats body_total, tail_total
    const int8_t* directions
    const double* squares  # of the outputs after the first: left children, then right
    const double* products  # likewise, of body and tail
    double* dot_products
    double* sum_squares

cdef struct Child:
    double body_grad, body_hess, tail_grad, tail_hess
    bint has_value


cdef inline Child make_child(
    GradientStats body, GradientStats tail, SplitEvaluator evaluator
) noexcept nogil:
    cdef int64_t hess = get_hessian_sum(body, evaluator.count_bits)
    return Child(
        to_double(body.grad), to_double(hess), to_double(tail.grad),
        to_double(get_hessian_sum(tail, evaluator.count_bits)),
        (hess - evaluator.min_hess)
        | (get_row_count(body, evaluator.count_bits) - evaluator.min_rows) >= 0,
    )


cdef inline double compute_step(Child child, SplitEvaluator evaluator) noexcept nogil:
    return (
        -compute_leaf_value(child.body_grad, child.body_hess, evaluator.regularization)
        if child.has_value else 0
    )


cdef inline void add_threshold_scores(
    Formula formula, bint is_ordered, ThresholdRange span, SplitEvaluator evaluator
) noexcept nogil:
    cdef Py_ssize_t threshold, n_thresholds = span.body.n_thresholds
    cdef GradientStats body, tail, body_extra = GradientStats(0, 0)
    cdef GradientStats tail_extra = GradientStats(0, 0)
    cdef Child left, right
    cdef double vl, vr, al, ar, sl, sr  # negated steps, dot products and squared steps
    cdef double unsplit = compute_step(
        make_child(span.body_total, span.tail_total, evaluator), evaluator
    )
    cdef bint violates_constraint
    if span.body.extra:
        body_extra, tail_extra = span.body.extra[0], span.tail.extra[0]
    if not is_ordered:
        span.tail_total, span.products = span.body_total, span.squares
    for threshold in range(n_thresholds):
        body = add_stats(load_stats(span.body.lefts, threshold), body_extra)
        tail = add_stats(load_stats(span.tail.lefts, threshold), tail_extra) if is_ordered else body
        left = make_child(body, tail, evaluator)
        right = make_child(
            subtract_stats(span.body_total, body), subtract_stats(span.tail_total, tail), evaluator
        )
        if formula == REGULARIZED:
            vl, vr = compute_step(left, evaluator), compute_step(right, evaluator)
            violates_constraint = left.has_value & right.has_value & (
                span.directions[threshold] * (vl - vr) < 0
            )
            vl, vr = unsplit if violates_constraint else vl, unsplit if violates_constraint else vr
            al, ar, sl, sr = vl * left.tail_grad, vr * right.tail_grad, vl * vl, vr * vr
        else:
            al, ar = left.body_grad * left.tail_grad, right.body_grad * right.tail_grad
            sl, sr = left.body_grad * left.body_grad, right.body_grad * right.body_grad
            if formula == MULTI_OUTPUT:
                al, ar = al + span.products[threshold], ar + span.products[n_thresholds + threshold]
                sl, sr = sl + span.squares[threshold], sr + span.squares[n_thresholds + threshold]
            vl = 1 / (left.body_hess + evaluator.regularization.l2) if left.has_value else 0
            vr = 1 / (right.body_hess + evaluator.regularization.l2) if right.has_value else 0
            al, ar, sl, sr = al * vl, ar * vr, sl * (vl * vl), sr * (vr * vr)
        span.dot_products[threshold] += al + ar
        span.sum_squares[threshold] += sl * left.tail_hess + sr * right.tail_hess


cdef inline void add_by_formula(
    bint is_ordered, bint is_regularized, ThresholdRange span, SplitEvaluator evaluator
) noexcept nogil:
    if evaluator.n_output_pairs > 1:
        add_threshold_scores(MULTI_OUTPUT, is_ordered, span, evaluator)
    elif is_regularized:
        add_threshold_scores(REGULARIZED, is_ordered, span, evaluator)
    else:
        add_threshold_scores(DEFAULT, is_ordered, span, evaluator)


cdef void score_threshold_range(
    ObliviousSplitFinder self, BodyTailHistograms node, Py_ssize_t first, Py_ssize_t n_thresholds,
    Py_ssize_t missing, double* scratch,
) noexcept nogil:
    """Add the scores of `n_thresholds` thresholds of `node`, starting at entry `first`.

    Unless `missing` is -1, that entry is added to every left child.
    """
    cdef SplitEvaluator evaluator = self.finder.evaluator
    cdef Py_ssize_t output_pair, n_entries = self.finder.data.histogram_size, index = first
    cdef GradientStats* body_totals = <GradientStats*>scratch
    cdef GradientStats* tail_totals = body_totals + evaluator.n_output_pairs
    cdef double* squares = <double*>(tail_totals + evaluator.n_output_pairs)
    cdef ThresholdRange span
    for output_pair in range(evaluator.n_output_pairs):
        body_totals[output_pair] = node.body[(output_pair + 1) * n_entries - 1]
        tail_totals[output_pair] = node.tail[(output_pair + 1) * n_entries - 1]
    span.body = Thresholds(node.body + first, NULL, n_thresholds, n_entries)
    span.tail = Thresholds(node.tail + first, NULL, n_thresholds, n_entries)
    if missing >= 0:
        span.body.extra, span.tail.extra = node.body + missing, node.tail + missing
        index += n_entries
    span.body_total, span.tail_total = body_totals[0], tail_totals[0]
    span.directions = self.entry_directions + first
    span.squares = squares
    span.products = squares + 2 * n_thresholds
    span.dot_products, span.sum_squares = self.dot_products + index, self.sum_squares + index

    cdef bint is_regularized = (
        evaluator.regularization.l1 or evaluator.regularization.max_delta_step < INFINITY
        or self.finder.constraints.has_monotone_constraints
    )
    if evaluator.n_output_pairs > 1:
        sum_extra_output_products(
            &span.body, body_totals, &span.body, body_totals, evaluator.n_output_pairs, squares
        )
    if node.body == node.tail:
        add_by_formula(False, is_regularized, span, evaluator)
        return
    if evaluator.n_output_pairs > 1:
        sum_extra_output_products(
            &span.body, body_totals, &span.tail, tail_totals, evaluator.n_output_pairs,
            squares + 2 * n_thresholds
        )
    add_by_formula(True, is_regularized, span, evaluator)


cdef inline bint has_missing(const Feature* feature) noexcept nogil:
    return not feature.is_categorical and feature.n_used_bins == feature.n_bins


cdef void add_group(ObliviousSplitFinder self, Py_ssize_t group, int thread_index) noexcept nogil:
    cdef const Feature* features = self.finder.data.features
    cdef Py_ssize_t i, feature_index, missing, first = self.finder.group_starts[group]
    cdef Py_ssize_t stop = self.finder.group_starts[group + 1]
    # The total entry, treated as one more threshold, gives the score without a split.
    cdef Py_ssize_t n_thresholds = count_entries(features, first, stop)
    n_thresholds += group == self.finder.n_groups - 1
    cdef double* scratch = self.scratch + thread_index * self.scratch_size
    cdef const Feature* last
    cdef BodyTailHistograms node
    for i in range(self.n_siblings):
        self.finder.finalize_histograms(&self.siblings[i], group)
    for node in self.nodes[:self.n_nodes]:
        score_threshold_range(self, node, features[first].offset, n_thresholds, -1, scratch)
        feature_index = first
        while feature_index < stop:
            feature_index = self.finder.segment_stops[feature_index]
            last = &features[feature_index - 1]
            if has_missing(last):
                missing = last.offset + last.n_bins - 1
                score_threshold_range(self, node, last.offset, last.n_bins - 2, missing, scratch)


cdef void add_task(void* finder, Py_ssize_t group, int thread_index) noexcept nogil:
    add_group(<ObliviousSplitFinder>finder, group, thread_index)


cdef inline double compute_cosine(ObliviousSplitFinder self, Py_ssize_t index) noexcept nogil:
    """Return the cosine at `index` times the gradient norm, which all thresholds share."""
    return (
        self.dot_products[index] / sqrt(self.sum_squares[index]) if self.sum_squares[index] > 0
        else 0
    )


cdef void score_thresholds(
    ObliviousSplitFinder self, Py_ssize_t index, Py_ssize_t n_thresholds, uint64_t rng_key,
    double* scores
) noexcept nogil:
    """Write noisy cosines to `scores`, or -inf for a threshold that divides no node."""
    cdef double score, noise = self.noise
    cdef double unsplit = compute_cosine(self, self.finder.data.histogram_size - 1)
    cdef Py_ssize_t threshold
    for threshold in range(n_thresholds):
        score = compute_cosine(self, index + threshold)
        scores[threshold] = (
            score + noise * draw_normal(rng_key, threshold) if score != unsplit else -INFINITY
        )


cdef ObliviousCandidate select_threshold(
    ObliviousSplitFinder self, Py_ssize_t feature_index, double* scores
) noexcept nogil:
    """Return a feature's best threshold, with new noise for the comparison between features."""
    cdef const Feature* feature = &self.finder.data.features[feature_index]
    cdef Py_ssize_t threshold, n_entries = self.finder.data.histogram_size
    cdef Py_ssize_t n_thresholds = feature.n_used_bins - (not feature.is_categorical)
    cdef uint64_t rng_key = derive_key(self.rng_key, feature_index)
    cdef ObliviousCandidate candidate = ObliviousCandidate(-INFINITY, feature_index, 0, RIGHT)
    cdef int side
    for side in range(RIGHT, LEFT + has_missing(feature)):
        score_thresholds(
            self, side * n_entries + feature.offset, n_thresholds - side, rng_key + side, scores
        )
        for threshold in range(n_thresholds - side):
            if scores[threshold] > candidate.score:
                candidate.score = scores[threshold]
                candidate.threshold = threshold
                candidate.side = side
    if candidate.score > -INFINITY:
        candidate.score = compute_cosine(
            self, candidate.side * n_entries + feature.offset + candidate.threshold
        )
        candidate.score += self.noise * draw_normal(rng_key, feature.n_bins)
    return candidate


cdef void select_in_group(
    ObliviousSplitFinder self, Py_ssize_t group, int thread_index
) noexcept nogil:
    cdef ObliviousCandidate candidate, best = ObliviousCandidate(-INFINITY, 0, 0, RIGHT)
    cdef Py_ssize_t feature_index
    for feature_index in range(
        self.finder.group_starts[group], self.finder.group_starts[group + 1]
    ):
        if self.feature_mask[feature_index]:
            candidate = select_threshold(
                self, feature_index, self.scratch + thread_index * self.scratch_size
            )
            if candidate.score > best.score:
                best = candidate
    self.group_bests[group] = best


cdef void select_task(void* finder, Py_ssize_t group, int thread_index) noexcept nogil:
    select_in_group(<ObliviousSplitFinder>finder, group, thread_index)


cdef ObliviousCandidate draw_zero_gain_candidate(ObliviousSplitFinder self) noexcept nogil:
    """Return a random threshold that divides the root, or a score of -inf if there is none."""
    cdef Py_ssize_t i, j, feature_index, threshold, threshold_count, row_count
    cdef Py_ssize_t feature_count = self.finder.data.n_features
    cdef int count_bits = self.finder.evaluator.count_bits
    cdef int64_t root_row_count = get_row_count(
        self.root[self.finder.data.histogram_size - 1], count_bits
    )
    cdef uint64_t rng_key = derive_key(self.rng_key, feature_count)
    cdef const Feature* feature
    for i in range(feature_count):
        feature_index = (<Py_ssize_t>(draw_uniform(rng_key, 0) * feature_count) + i) % feature_count
        feature = &self.finder.data.features[feature_index]
        threshold_count = feature.n_used_bins - (not feature.is_categorical)
        for j in range(threshold_count if self.feature_mask[feature_index] else 0):
            threshold = (
                <Py_ssize_t>(draw_uniform(rng_key, 1) * threshold_count) + j
            ) % threshold_count
            row_count = get_row_count(self.root[feature.offset + threshold], count_bits)
            if 0 < row_count < root_row_count:
                return ObliviousCandidate(0, feature_index, threshold, RIGHT)
    return ObliviousCandidate(-INFINITY, 0, 0, RIGHT)


cdef inline bint is_balanced(ObliviousSplitFinder self) noexcept nogil:
    """Return whether the gradients cancel exactly in every node at the current depth."""
    cdef Py_ssize_t total_index = self.finder.data.histogram_size - 1
    return self.root[total_index].grad == 0 and self.sum_squares[total_index] == 0


cdef void write_split(
    ObliviousSplitFinder self, ObliviousCandidate candidate, SplitCandidate* best
) noexcept nogil:
    """Write `candidate` to `best`. Values unseen in training go to the side with more hessian."""
    cdef const Feature* feature = &self.finder.data.features[candidate.feature]
    cdef const GradientStats* entries = self.root + feature.offset
    cdef GradientStats total = self.root[self.finder.data.histogram_size - 1]
    cdef GradientStats left = (
        subtract_stats(total, entries[candidate.threshold]) if feature.omits_zero_bin
        else entries[candidate.threshold]
    )
    cdef int heavier = LEFT if left.hess_count > subtract_stats(total, left).hess_count else RIGHT
    cdef unsigned short category = candidate.threshold
    if feature.is_categorical:
        set_categorical_split(best, candidate.feature, entries, feature.n_bins, &category, 1)
    else:
        best.split.feature = candidate.feature
        best.split.bin = candidate.threshold
        best.split.n_levels = 0
        best.split.missing_side = candidate.side if has_missing(feature) else UNDECIDED
        best.split.rare_side = RIGHT
    if best.split.missing_side == UNDECIDED:
        best.split.missing_side = heavier
    if best.split.rare_side == UNDECIDED:
        best.split.rare_side = heavier


@cython.final
cdef class ObliviousSplitFinder:
    """Oblivious split search, using the groups, evaluator and prefix sums of `finder`."""

    def __cinit__(self, SplitFinder finder):
        cdef Py_ssize_t feature_index, n_entries = finder.data.histogram_size
        cdef const Feature* feature
        self.arena, self.finder = Arena(), finder
        self.dot_products = <double*>self.arena.allocate(2 * n_entries, sizeof(double))
        self.sum_squares = <double*>self.arena.allocate(2 * n_entries, sizeof(double))
        self.scratch_size = 4 * (finder.max_group_entries + finder.evaluator.n_output_pairs + 8)
        self.scratch = <double*>self.arena.allocate(finder.pool.size * self.scratch_size, 8)
        self.root = <GradientStats*>self.arena.allocate(n_entries, sizeof(GradientStats))
        self.group_bests = <ObliviousCandidate*>self.arena.allocate(
            finder.n_groups, sizeof(ObliviousCandidate)
        )
        self.entry_directions = <int8_t*>self.arena.allocate(n_entries, 1)
        for feature_index in range(finder.data.n_features):
            feature = &finder.data.features[feature_index]
            memset(
                self.entry_directions + feature.offset,
                finder.constraints.monotone_constraints[feature_index]
                * (-1 if feature.omits_zero_bin else 1),
                feature.histogram_size,
            )

    cdef void start_level(self) noexcept nogil:
        memset(self.dot_products, 0, 2 * self.finder.data.histogram_size * sizeof(double))
        memset(self.sum_squares, 0, 2 * self.finder.data.histogram_size * sizeof(double))

    cdef void keep_root(self, const GradientStats* histogram) noexcept nogil:
        memcpy(self.root, histogram, self.finder.data.histogram_size * sizeof(GradientStats))

    cdef void add_nodes(
        self, const Siblings* siblings, Py_ssize_t n_siblings, const BodyTailHistograms* nodes,
        Py_ssize_t n_nodes,
    ) noexcept nogil:
        """Finalize the histograms of `siblings`, and add `nodes` to the sums of this depth."""
        cdef Py_ssize_t i
        self.siblings, self.n_siblings = siblings, n_siblings
        self.nodes, self.n_nodes = nodes, n_nodes
        for i in range(n_siblings):
            self.finder.finalize_totals(&siblings[i])
        self.finder.pool.run(
            add_task, <void*>self, self.finder.n_groups,
            4.0 * n_nodes * self.finder.evaluator.n_output_pairs * self.finder.data.histogram_size,
        )

    cdef bint select_split(
        self, const uint8_t* feature_mask, double noise, uint64_t rng_key, bint has_gradient,
        SplitCandidate* best,
    ) noexcept nogil:
        """Return whether a split passes `min_gain`. Write it to `best`, in `gain_unit`s."""
        cdef Py_ssize_t n_entries = self.finder.data.histogram_size
        self.feature_mask, self.rng_key = feature_mask, rng_key
        self.noise = noise / sqrt(self.finder.gain_unit) if noise else 0
        self.finder.pool.run(select_task, <void*>self, self.finder.n_groups, 4.0 * n_entries)
        cdef ObliviousCandidate other, candidate = self.group_bests[0]
        for other in self.group_bests[1:self.finder.n_groups]:
            if other.score > candidate.score:
                candidate = other
        # In a balanced XOR no single split has a gain, but the split at the next depth does.
        if candidate.score == -INFINITY and has_gradient and is_balanced(self):
            candidate = draw_zero_gain_candidate(self)
        if candidate.score == -INFINITY:
            return False
        write_split(self, candidate, best)
        cdef Py_ssize_t first = self.finder.data.features[candidate.feature].offset
        cdef double after = max(
            compute_cosine(self, candidate.side * n_entries + first + candidate.threshold), 0.0
        )
        cdef double before = max(compute_cosine(self, n_entries - 1), 0.0)
        best.split.gain = max(after * after - before * before, 0.0)
        return best.split.gain * self.finder.gain_unit >= self.finder.split_params.min_gain
