"""Find the best split of each leaf from its histogram.

A numerical feature's bins are converted to prefix sums, so each is the left child of one threshold
and one vector loop scores them all. Prefix sums are linear, so the larger sibling gets its own by
subtraction. A feature that omits its zero bin uses suffix sums, each of which is a right child. The
candidate sets of a categorical feature use the same loop. Ties go to the lowest feature, then the
lowest bin, except in `draw_zero_gain_split`.
"""

cimport cython
from libc.math cimport INFINITY, ceil
from libc.string cimport memchr, memcpy

from boostcore._kernels.tree.constraints cimport split_bounds
from boostcore._kernels.tree.extremes cimport select_extremes
from boostcore._kernels.tree.gain cimport Thresholds, find_best_threshold, score_unsplit
from boostcore._kernels.tree.regularization cimport Regularization, compute_leaf_value
from boostcore._kernels.types cimport (
    LEFT,
    RIGHT,
    UNDECIDED,
    add_histogram,
    add_stats,
    count_output_pairs,
    get_hessian_sum,
    get_output_gradient,
    get_row_count,
    subtract_stats,
    sum_stats,
)
from boostcore._runtime.primitives cimport (
    Int64x2,
    add_int64x2,
    from_bits,
    load_int64x2,
    make_int64x2,
    store_int64x2,
    to_bits,
)
from boostcore._runtime.random cimport draw_uniform

cdef enum:
    GROUP_BINS = 512

cdef double GAIN_TOLERANCE = 1e-14  # a gain below this fraction of the score is rounding error
# In fixed-point units. Gradients that cancel leave a rounding residue, on which l2 makes the gain
# slightly negative.
cdef double ZERO_GAIN_TOLERANCE = 1e-6

MAX_CAT_THRESHOLD = MAX_LEFT_CATEGORIES


cdef inline Py_ssize_t update_best_split(
    SplitCandidate* best, Thresholds thresholds, const SplitEvaluator* evaluator,
    const SplitWorkspace* workspace
) noexcept nogil:
    """Update `best` and return the index of the threshold that improves it, or else -1."""
    cdef Py_ssize_t threshold = find_best_threshold(
        &thresholds, workspace.totals, evaluator, workspace.scratch, &best.score
    )
    if threshold >= 0:
        best.left = (
            add_stats(thresholds.lefts[threshold], thresholds.extra[0]) if thresholds.extra
            else thresholds.lefts[threshold]
        )
        best.parent_score = score_unsplit(workspace.totals, evaluator)
    return threshold


cdef Py_ssize_t find_feature(
    const Feature* features, Py_ssize_t first, Py_ssize_t last, Py_ssize_t entry
) noexcept nogil:
    cdef Py_ssize_t middle
    while first < last:
        middle = (first + last + 1) // 2
        first, last = (middle, last) if features[middle].offset <= entry else (first, middle - 1)
    return first


cdef inline Py_ssize_t count_before(
    const GradientStats* entries, Py_ssize_t n_entries, int count_bits, int64_t sign, int64_t n_rows
) noexcept nogil:
    """Count the `entries` with `sign * count < sign * n_rows`; `sign * count` must be sorted."""
    cdef Py_ssize_t half, first = 0
    while n_entries > 1:
        half = n_entries >> 1
        first += half & -<Py_ssize_t>(
            sign * (get_row_count(entries[first + half - 1], count_bits) - n_rows) < 0
        )
        n_entries -= half
    return first + (sign * (get_row_count(entries[first], count_bits) - n_rows) < 0)


cdef Py_ssize_t draw_threshold(
    const Feature* feature, const GradientStats* entries, const SplitWorkspace* workspace,
    double draw
) noexcept nogil:
    """Draw uniformly a threshold that leaves both children `min_rows`, or else the last."""
    cdef int bits = workspace.evaluator.count_bits
    cdef Py_ssize_t low, high, n_thresholds = feature.histogram_size - (not feature.omits_zero_bin)
    cdef int64_t min_count = workspace.evaluator.min_rows
    cdef int64_t max_count = get_row_count(workspace.totals[0], bits) - min_count
    if feature.omits_zero_bin:
        low = count_before(entries, n_thresholds, bits, -1, max_count)
        high = count_before(entries, n_thresholds, bits, -1, min_count - 1)
    else:
        low = count_before(entries, n_thresholds, bits, 1, min_count)
        high = count_before(entries, n_thresholds, bits, 1, max_count + 1)
    return min(low + <Py_ssize_t>(draw * max(high - low, 0)), n_thresholds - 1)


cdef void search_random_thresholds(
    SplitFinder self, Py_ssize_t first, Py_ssize_t last, const Node* node, SplitCandidate* best,
    const SplitWorkspace* workspace,
) noexcept nogil:
    """Try one random threshold of each feature from `first` to `last` (Geurts et al. 2006).

    Only `last` may have missing values.
    """
    cdef const Feature* features = self.data.features
    cdef const GradientStats* histogram = node.histogram
    cdef Py_ssize_t n_entries = self.data.histogram_size
    cdef bint omits_zero_bin = features[first].omits_zero_bin
    cdef Py_ssize_t end = features[last].offset + features[last].histogram_size - 1
    cdef bint has_missing = not omits_zero_bin and histogram[end].hess_count != 0
    cdef Py_ssize_t bins[MAX_LEFT_CATEGORIES]
    cdef Py_ssize_t i, threshold, output_pair, feature, n_features
    cdef Thresholds thresholds = Thresholds(workspace.lefts, NULL, 0, MAX_LEFT_CATEGORIES)
    cdef SplitEvaluator evaluator = workspace.evaluator
    cdef GradientStats* lefts
    cdef const GradientStats* entries
    evaluator.direction = (
        self.constraints.monotone_constraints[first] * (-1 if omits_zero_bin else 1)
    )
    while first <= last:
        thresholds.n_thresholds = n_features = min(last + 1 - first, MAX_LEFT_CATEGORIES - 2)
        for i in range(n_features):
            feature = first + i
            bins[i] = draw_threshold(
                &features[feature], histogram + features[feature].offset, workspace,
                draw_uniform(node.rng_key, feature),
            )
        # Missing values are also tried on the left of the random threshold, and alone.
        if has_missing and first + n_features > last:
            bins[n_features] = bins[n_features - 1]
            bins[n_features + 1] = features[last].histogram_size - 2
            thresholds.n_thresholds += 2
        for output_pair in range(evaluator.n_output_pairs):
            lefts = workspace.lefts + output_pair * MAX_LEFT_CATEGORIES
            entries = histogram + output_pair * n_entries
            for i in range(thresholds.n_thresholds):
                lefts[i] = entries[features[min(first + i, last)].offset + bins[i]]
            if thresholds.n_thresholds > n_features:
                lefts[n_features] = add_stats(lefts[n_features], entries[end])
        threshold = update_best_split(best, thresholds, &evaluator, workspace)
        if threshold >= 0:
            feature = min(first + threshold, last)
            set_numerical_split(
                self, best, feature, bins[threshold],
                threshold == n_features if has_missing and feature == last else UNDECIDED,
                workspace,
            )
        first += n_features


cdef inline void set_numerical_split(
    SplitFinder self, SplitCandidate* best, Py_ssize_t feature, Py_ssize_t bin, int missing_side,
    const SplitWorkspace* workspace,
) noexcept nogil:
    best.split.feature, best.split.bin, best.split.missing_side = feature, bin, missing_side
    best.split.rare_side, best.split.n_levels, best.extra_l2 = RIGHT, 0, 0
    if self.data.features[feature].omits_zero_bin:
        best.left = subtract_stats(workspace.totals[0], best.left)


cdef void search_numerical(
    SplitFinder self, Py_ssize_t first, Py_ssize_t last, const GradientStats* histogram,
    SplitCandidate* best, const SplitWorkspace* workspace,
) noexcept nogil:
    """Search features `first` to `last` in one loop. Only `last` may have missing values.

    The entries between the thresholds of two features leave a child empty, so they are invalid.
    """
    cdef const Feature* features = self.data.features
    cdef bint omits_zero_bin = features[first].omits_zero_bin
    cdef Py_ssize_t threshold, feature
    cdef Py_ssize_t end = (
        features[last].offset + features[last].histogram_size - (not omits_zero_bin)
    )
    cdef bint has_missing = not omits_zero_bin and histogram[end].hess_count != 0
    cdef Thresholds thresholds = Thresholds(NULL, NULL, 0, self.data.histogram_size)
    cdef SplitEvaluator evaluator = workspace.evaluator
    cdef int side
    evaluator.direction = (
        self.constraints.monotone_constraints[first] * (-1 if omits_zero_bin else 1)
    )
    for side in range(RIGHT, LEFT + has_missing):
        thresholds.lefts = histogram + features[first].offset
        thresholds.n_thresholds = end - features[first].offset
        threshold = update_best_split(best, thresholds, &evaluator, workspace)
        if threshold >= 0:
            threshold += features[first].offset
            feature = find_feature(features, first, last, threshold)
            set_numerical_split(
                self, best, feature, threshold - features[feature].offset,
                side if has_missing and feature == last else UNDECIDED, workspace,
            )
        first, thresholds.extra = last, histogram + end


cdef void set_categorical_split(
    SplitCandidate* best, Py_ssize_t feature, const GradientStats* bins, Py_ssize_t n_bins,
    const uint16_t* chosen, Py_ssize_t n_chosen,
) noexcept nogil:
    cdef Split* split = &best.split
    cdef uint16_t bin
    split.feature, split.bin, split.n_levels = feature, 0, 0
    split.rare_side = RIGHT if bins[n_bins - 2].hess_count else UNDECIDED
    split.missing_side = RIGHT if bins[n_bins - 1].hess_count else UNDECIDED
    for bin in chosen[:n_chosen]:
        if bin == n_bins - 1:
            split.missing_side = LEFT
        elif bin == n_bins - 2:
            split.rare_side = LEFT
        else:
            best.categories[split.n_levels] = bin
            split.n_levels += 1


cdef void search_category_prefixes(
    SplitFinder self, Py_ssize_t feature, const GradientStats* bins, const uint16_t* order,
    Py_ssize_t n_ordered, SplitCandidate* best, const SplitWorkspace* workspace,
) noexcept nogil:
    """Try each prefix of the categories in `order` as the left child."""
    cdef SplitEvaluator evaluator = workspace.evaluator
    evaluator.extra_l2 = self.split_params.cat_l2 * self.scale.hess
    evaluator.min_rows = max(evaluator.min_rows, self.split_params.min_group_rows)
    cdef Thresholds thresholds = Thresholds(workspace.lefts, NULL, 0, MAX_LEFT_CATEGORIES)
    cdef Py_ssize_t sizes[MAX_LEFT_CATEGORIES]
    cdef Py_ssize_t i, threshold, output_pair
    cdef int64_t n_rows = 0, next_rows = evaluator.min_rows
    cdef GradientStats left
    for i in range(n_ordered):
        n_rows += get_row_count(bins[order[i]], evaluator.count_bits)
        if n_rows >= next_rows:
            sizes[thresholds.n_thresholds] = i + 1
            next_rows = n_rows + self.split_params.min_group_rows
            thresholds.n_thresholds += 1
    for output_pair in range(evaluator.n_output_pairs):
        left, i = GradientStats(0, 0), 0
        for threshold in range(thresholds.n_thresholds):
            while i < sizes[threshold]:
                left = add_stats(left, bins[output_pair * self.data.histogram_size + order[i]])
                i += 1
            workspace.lefts[output_pair * MAX_LEFT_CATEGORIES + threshold] = left
    threshold = update_best_split(best, thresholds, &evaluator, workspace)
    if threshold >= 0:
        set_categorical_split(
            best, feature, bins, self.data.features[feature].n_bins, order, sizes[threshold]
        )
        best.extra_l2 = self.split_params.cat_l2


cdef void search_category_partitions(
    SplitFinder self, Py_ssize_t feature, const GradientStats* bins, SplitCandidate* best,
    const SplitWorkspace* workspace
) noexcept nogil:
    """Sort the categories by mean step, and grow a left set from each end (Fisher 1958).

    This finds the optimal set for one output. With several, each output's order is tried.
    """
    cdef Py_ssize_t i, output, end, n_eligible = 0
    cdef int count_bits = self.evaluator.count_bits
    cdef int64_t min_category_rows = self.split_params.min_category_rows
    cdef int64_t* eligible_bins = workspace.eligible_bins
    cdef double* keys = workspace.keys
    cdef Py_ssize_t n_categories = self.data.features[feature].n_bins - 2
    for i in range(n_categories + 2):  # rare and missing bins must not be empty
        eligible_bins[n_eligible] = i
        n_eligible += (
            get_row_count(bins[i], count_bits) >= max(
                min_category_rows, <int64_t>(i >= n_categories)
            )
        )

    cdef Py_ssize_t n_selected = min(self.split_params.max_cat_threshold, (n_eligible + 1) // 2)
    cdef double smoothing = max(self.split_params.cat_smooth * self.scale.hess, 1.0)
    cdef uint16_t ends[2][MAX_LEFT_CATEGORIES]
    cdef const int64_t* grads
    for output in range(self.n_outputs):
        grads = get_output_gradient(bins, self.data.histogram_size, output)
        for i in range(n_eligible):
            keys[i] = (
                grads[2 * eligible_bins[i]]
                / (get_hessian_sum(bins[eligible_bins[i]], count_bits) + smoothing)
            )
        select_extremes(keys, eligible_bins, n_eligible, n_selected, ends[0], ends[1])
        for end in range(2):
            search_category_prefixes(self, feature, bins, ends[end], n_selected, best, workspace)


cdef void search_one_hot(
    SplitFinder self, Py_ssize_t feature, const GradientStats* bins, SplitCandidate* best,
    const SplitWorkspace* workspace
) noexcept nogil:
    cdef Thresholds thresholds = Thresholds(
        bins, NULL, self.data.features[feature].n_bins, self.data.histogram_size
    )
    cdef Py_ssize_t threshold = update_best_split(best, thresholds, &workspace.evaluator, workspace)
    cdef uint16_t category = threshold
    if threshold >= 0:
        set_categorical_split(best, feature, bins, thresholds.n_thresholds, &category, 1)
        best.extra_l2 = 0


cdef void search_features(
    SplitFinder self, Py_ssize_t feature_index, Py_ssize_t stop, const Node* node,
    SplitCandidate* best, SplitWorkspace* workspace,
) noexcept nogil:
    cdef const Feature* features = self.data.features
    cdef const GradientStats* bins
    cdef const uint8_t* first_excluded
    cdef Py_ssize_t output_pair, segment_stop
    cdef bint has_random_thresholds = (
        draw_uniform(
            node.rng_key, self.data.n_features
        ) < self.split_params.random_threshold_fraction
    )
    workspace.evaluator = self.evaluator
    workspace.evaluator.bounds = node.bounds
    for output_pair in range(self.evaluator.n_output_pairs):
        workspace.totals[output_pair] = node.histogram[
            (output_pair + 1) * self.data.histogram_size - 1
        ]
    while feature_index < stop:
        segment_stop = feature_index + 1
        if node.feature_mask[feature_index]:
            bins = node.histogram + features[feature_index].offset
            if not features[feature_index].is_categorical:
                segment_stop = min(self.segment_stops[feature_index], stop)
                first_excluded = <const uint8_t*>memchr(
                    node.feature_mask + feature_index, False, segment_stop - feature_index
                )
                segment_stop = (
                    first_excluded - node.feature_mask if first_excluded else segment_stop
                )
                if has_random_thresholds:
                    search_random_thresholds(
                        self, feature_index, segment_stop - 1, node, best, workspace
                    )
                else:
                    search_numerical(
                        self, feature_index, segment_stop - 1, node.histogram, best, workspace
                    )
            elif features[feature_index].n_bins - 2 <= self.split_params.max_one_hot_categories:
                search_one_hot(self, feature_index, bins, best, workspace)
            else:
                search_category_partitions(self, feature_index, bins, best, workspace)
        feature_index = segment_stop


cdef inline void compute_prefix_sums(GradientStats* bins, Py_ssize_t n_bins) noexcept nogil:
    """Accumulate `bins` in place, four at a time to shorten the dependency chain."""
    cdef Int64x2 partial, before, total = make_int64x2(0, 0)
    cdef Py_ssize_t i, bin
    for bin in range(0, n_bins - 3, 4):
        before, partial = total, make_int64x2(0, 0)
        for i in range(4):
            partial = add_int64x2(partial, load_int64x2(bins + bin + i))
            total = add_int64x2(before, partial)
            store_int64x2(bins + bin + i, total)
    for bin in range(n_bins & ~3, n_bins):
        total = add_int64x2(total, load_int64x2(bins + bin))
        store_int64x2(bins + bin, total)


cdef inline void compute_suffix_sums(
    GradientStats* entries, const uint8_t* is_last, Py_ssize_t n
) noexcept nogil:
    """Accumulate `entries` backwards within each feature, with no branch on feature length."""
    cdef uint64_t carry_mask, grad = 0, hess_count = 0
    cdef Py_ssize_t i
    for i in reversed(range(n)):
        carry_mask = <uint64_t>is_last[i] - 1
        entries[i].grad = grad = (grad & carry_mask) + entries[i].grad
        entries[i].hess_count = hess_count = (hess_count & carry_mask) + entries[i].hess_count


cdef void accumulate_bins(
    SplitFinder self, Py_ssize_t feature_index, Py_ssize_t stop, GradientStats* histogram
) noexcept nogil:
    cdef const Feature* feature
    cdef GradientStats* entries
    cdef Py_ssize_t n_entries, next_index
    while feature_index < stop:
        feature, next_index = &self.data.features[feature_index], feature_index + 1
        entries = histogram + feature.offset
        if feature.omits_zero_bin:
            next_index = self.segment_stops[feature_index]
            n_entries = count_entries(self.data.features, feature_index, next_index)
            if n_entries > next_index - feature_index:
                compute_suffix_sums(entries, self.is_last_entry + feature.offset, n_entries)
        elif self.is_active[feature_index] and not feature.is_categorical:
            if feature.is_sparse:
                entries[feature.zero_bin] = subtract_stats(
                    histogram[self.data.histogram_size - 1], sum_stats(entries, feature.n_bins)
                )
            compute_prefix_sums(entries, feature.n_bins - 1)
        feature_index = next_index


cdef void search_group(SplitFinder self, Py_ssize_t index, int thread_index) noexcept nogil:
    cdef const Siblings* siblings = &self.siblings[index // self.n_groups]
    cdef Py_ssize_t first = self.group_starts[index % self.n_groups]
    cdef Py_ssize_t stop = self.group_starts[index % self.n_groups + 1]
    cdef Py_ssize_t side
    self.finalize_histograms(siblings, index % self.n_groups)

    # A split below this thread's best in another group need not be located or recorded.
    cdef SplitWorkspace* workspace = &self.workspaces[thread_index]
    cdef const Node* node
    cdef SplitCandidate* best
    cdef double min_score
    if workspace.siblings_index != self.n_siblings_searched + index // self.n_groups:
        workspace.siblings_index = self.n_siblings_searched + index // self.n_groups
        workspace.best_scores[0] = workspace.best_scores[1] = 0
    for side in range(2):
        node = &siblings.derived if side else &siblings.built
        best = &self.group_bests[2 * index + side]
        best.score = min_score = from_bits(max(to_bits(workspace.best_scores[side]) - 1, 0))
        if node.feature_mask:
            search_features(self, first, stop, node, best, workspace)
        if best.score == min_score:
            best.score = 0
        workspace.best_scores[side] = max(workspace.best_scores[side], best.score)


cdef void search_task(void* finder, Py_ssize_t index, int thread_index) noexcept nogil:
    search_group(<SplitFinder>finder, index, thread_index)


cdef void draw_zero_gain_split(SplitFinder self, const Node* node) noexcept nogil:
    """Set `node.best` to a split of a random feature, given that no feature has any gain.

    The lowest feature would be the same in every round, and may be irrelevant to the target.
    """
    cdef Py_ssize_t i, feature_index, feature_count = self.data.n_features
    cdef Py_ssize_t first = <Py_ssize_t>(
        draw_uniform(node.rng_key, feature_count + 1) * feature_count
    )
    for i in range(feature_count):
        feature_index = (first + i) % feature_count
        search_features(
            self, feature_index, feature_index + 1, node, node.best, &self.workspaces[0]
        )
        if node.best.score:
            node.best.split.gain, node.best.needs_impurity_check = 0, True
            return


cdef void select_best_split(
    SplitFinder self, const Node* node, const SplitCandidate* bests, bint must_split
) noexcept nogil:
    """Set `node.best` to the best of `bests`, which have stride 2, if it passes `min_gain`."""
    cdef const SplitCandidate* best = bests
    cdef Py_ssize_t group
    for group in range(1, self.n_groups):
        if bests[2 * group].score > best.score:
            best = &bests[2 * group]
    cdef double gain = best.score - best.parent_score
    node.best.score = 0
    cdef bint is_significant = gain > GAIN_TOLERANCE * (best.score + 1)
    if (
        best.score and (
            must_split or is_significant and gain * self.gain_unit >= self.split_params.min_gain
        )
    ):
        memcpy(node.best, best, <char*>&best.categories[best.split.n_levels] - <char*>best)
        node.best.split.gain, node.best.needs_impurity_check = max(gain, 0.0), False
    elif best.score and self.split_params.allows_zero_gain:
        if gain > -GAIN_TOLERANCE * best.score - ZERO_GAIN_TOLERANCE:
            draw_zero_gain_split(self, node)


cdef bint is_contiguous_with_next(SplitFinder self, Py_ssize_t feature_index) noexcept:
    """Return whether one loop can search features `feature_index` and `feature_index + 1`."""
    cdef const Feature* feature = &self.data.features[feature_index]
    return not (
        feature[0].is_categorical or feature[1].is_categorical
        or feature[0].omits_zero_bin != feature[1].omits_zero_bin
        or feature.n_used_bins == feature.n_bins
        or self.constraints.monotone_constraints[feature_index]
        != self.constraints.monotone_constraints[feature_index + 1]
    )


cdef Py_ssize_t group_features(SplitFinder self) except -1:
    """Divide the features into search groups, and return the maximum entries in a group."""
    cdef const Feature* features = self.data.features
    cdef Py_ssize_t feature_index, group, n_entries = 0, max_entries = 0
    cdef Py_ssize_t n_features = self.data.n_features
    self.group_starts = <Py_ssize_t*>self.arena.allocate(n_features + 1, sizeof(Py_ssize_t))
    self.segment_stops = <int32_t*>self.arena.allocate(n_features, sizeof(int32_t))
    self.is_last_entry = <uint8_t*>self.arena.allocate(self.data.histogram_size, 1)
    for feature_index in range(n_features):
        self.is_last_entry[
            features[feature_index].offset + features[feature_index].histogram_size - 1
        ] = True
        n_entries += features[feature_index].histogram_size
        max_entries = max(max_entries, n_entries)
        if n_entries >= GROUP_BINS or feature_index == n_features - 1:
            self.n_groups += 1
            self.group_starts[self.n_groups], n_entries = feature_index + 1, 0
    for group in range(self.n_groups):
        for feature_index in reversed(
            range(self.group_starts[group], self.group_starts[group + 1])
        ):
            self.segment_stops[feature_index] = feature_index + 1
            if (
                feature_index + 1 < self.group_starts[group + 1]
                and is_contiguous_with_next(self, feature_index)
            ):
                self.segment_stops[feature_index] = self.segment_stops[feature_index + 1]
    return max_entries


@cython.final
cdef class SplitFinder:
    def __cinit__(
        self, BinnedData data, SplitParams split_params, FeatureConstraints constraints,
        Py_ssize_t n_outputs, Py_ssize_t max_siblings, ThreadPool pool,
    ):
        cdef SplitWorkspace* workspace
        self.n_outputs, self.evaluator.n_output_pairs = n_outputs, count_output_pairs(n_outputs)
        self.arena, self.data, self.split_params, self.pool = Arena(), data, split_params, pool
        self.constraints, self.evaluator.bounds = constraints, Bounds(-INFINITY, INFINITY)
        # Under these limits a gain of zero means that the split was rejected.
        if split_params.min_gain or split_params.l1 or constraints.has_monotone_constraints:
            self.split_params.allows_zero_gain = False
        self.max_group_entries = group_features(self)
        cdef Py_ssize_t max_bins = self.max_group_entries
        cdef Py_ssize_t n_output_pairs = self.evaluator.n_output_pairs
        self.group_bests = <SplitCandidate*>self.arena.allocate(
            2 * max_siblings * self.n_groups, sizeof(SplitCandidate)
        )
        self.workspaces = <SplitWorkspace*>self.arena.allocate(pool.size, sizeof(SplitWorkspace))
        for thread_index in range(pool.size):
            workspace = &self.workspaces[thread_index]
            workspace.totals = <GradientStats*>self.arena.allocate(
                n_output_pairs, sizeof(GradientStats)
            )
            workspace.lefts = <GradientStats*>self.arena.allocate(
                n_output_pairs * MAX_LEFT_CATEGORIES, sizeof(GradientStats)
            )
            workspace.eligible_bins = <int64_t*>self.arena.allocate(max_bins, sizeof(int64_t))
            workspace.keys = <double*>self.arena.allocate(max_bins, sizeof(double))
            workspace.scratch = <double*>self.arena.allocate(3 * max_bins, sizeof(double))

    cdef void start_tree(self, QuantizationScale scale, const uint8_t* is_active) noexcept nogil:
        cdef SplitParams* split_params = &self.split_params
        cdef double min_hess = min(
            max(ceil(split_params.min_child_hess * scale.hess), 1.0), 2.0 ** 62
        )
        self.scale, self.is_active = scale, is_active
        self.evaluator.regularization = Regularization(
            split_params.l1 * scale.grad, split_params.l2 * scale.hess,
            split_params.max_delta_step * scale.grad / scale.hess
        )
        self.evaluator.min_hess = <int64_t>min_hess
        self.evaluator.min_rows = split_params.min_child_rows
        self.evaluator.count_bits = scale.count_bits
        self.evaluator.by_misclassification = split_params.by_misclassification
        self.gain_unit = 0.5 if split_params.by_misclassification else scale.hess / scale.grad
        self.gain_unit /= scale.grad

    cdef bint can_split(self, GradientStats total) noexcept nogil:
        cdef int64_t hess = get_hessian_sum(total, self.evaluator.count_bits)
        return (
            get_row_count(total, self.evaluator.count_bits) // 2 >= self.evaluator.min_rows
            and hess // 2 >= self.evaluator.min_hess
            and hess >= self.split_params.min_parent_hess * self.scale.hess
        )

    cdef void bound_children(
        self, Py_ssize_t feature, GradientStats left, GradientStats right, Bounds* left_bounds,
        Bounds* right_bounds
    ) noexcept nogil:
        """Derive the children's bounds from the parent's, which `left_bounds` holds on entry."""
        cdef SplitEvaluator* evaluator = &self.evaluator
        split_bounds(
            self.constraints.monotone_constraints[feature],
            compute_leaf_value(
                left.grad, get_hessian_sum(left, evaluator.count_bits), evaluator.regularization
            ),
            compute_leaf_value(
                right.grad, get_hessian_sum(right, evaluator.count_bits), evaluator.regularization
            ),
            left_bounds, right_bounds,
        )

    cdef void finalize_totals(self, const Siblings* siblings) noexcept nogil:
        """Set the total entries of both histograms, which every group reads."""
        cdef Py_ssize_t last = self.data.histogram_size - 1
        siblings.built.histogram[last] = siblings.built.total
        for _ in range(self.evaluator.n_output_pairs if siblings.derived.histogram else 0):
            add_histogram(siblings.derived.histogram + last, siblings.built.histogram + last, 1, -1)
            last += self.data.histogram_size

    cdef void finalize_histograms(self, const Siblings* siblings, Py_ssize_t group) noexcept nogil:
        """Compute the prefix sums of the features in `group`, in the histograms of both siblings.
        """
        cdef Py_ssize_t first = self.group_starts[group], stop = self.group_starts[group + 1]
        cdef Py_ssize_t output_pair, start
        for output_pair in range(self.evaluator.n_output_pairs):
            start = output_pair * self.data.histogram_size
            accumulate_bins(self, first, stop, siblings.built.histogram + start)
            if siblings.derived.histogram:
                start += self.data.features[first].offset
                add_histogram(
                    siblings.derived.histogram + start, siblings.built.histogram + start,
                    count_entries(self.data.features, first, stop), -1,
                )

    cdef void find_splits(
        self, const Siblings* siblings, Py_ssize_t n_siblings, bint is_root
    ) noexcept nogil:
        """Finalize the histograms, and set `best` (in `gain_unit`s) of each node that has a mask.
        """
        cdef bint must_split = is_root and self.split_params.root_always_splits
        cdef const SplitCandidate* bests
        cdef Py_ssize_t i
        self.siblings = siblings
        for i in range(n_siblings):
            self.finalize_totals(&siblings[i])
        self.pool.run(
            search_task, <void*>self, n_siblings * self.n_groups,
            5.0 * n_siblings * self.evaluator.n_output_pairs * self.data.histogram_size,
        )
        self.n_siblings_searched += n_siblings
        for i in range(n_siblings):
            bests = self.group_bests + 2 * i * self.n_groups
            if siblings[i].built.feature_mask:
                select_best_split(self, &siblings[i].built, bests, must_split)
            if siblings[i].derived.feature_mask:
                select_best_split(self, &siblings[i].derived, bests + 1, False)
