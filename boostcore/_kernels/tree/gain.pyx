"""Score the thresholds of one node in a vector loop. Gain is that score minus the node's own.

With weight times a class indicator as gradient and the weight as hessian, the second-order gain
equals the decrease in Gini impurity, so that criterion needs no separate code.
"""

from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from boostcore._kernels.tree.regularization cimport (
    clamp,
    compute_leaf_score,
    compute_leaf_value,
    compute_score_at,
)
from boostcore._kernels.types cimport (
    add_stats,
    get_hessian_sum,
    get_row_count,
    load_stats,
    subtract_stats,
)
from boostcore._runtime.primitives cimport from_bits, small_to_double, to_bits, to_double

cdef enum Formula:
    DEFAULT
    REGULARIZED
    BOUNDED
    MULTI_OUTPUT
    MISCLASSIFICATION

cdef enum:
    BOUND_BLOCK_SIZE = 32

cdef double MAX_BOUND_HESS = 2.0 ** 52  # up to which a hessian converts exactly, and cheaply
cdef double BOUND_MARGIN = 1e-6  # relative to a score; the bound's rounding error is under 1e-7

# For children whose hessians plus l2 are a and b, and m = G / (a + b), the default score is G * m +
# (left gradient - m * a)**2 * (a + b) / (a * b). Comparing it needs no division.
cdef struct GainBound:
    double l2
    double hess  # a + b
    double mean_grad  # m
    double base_score  # G * m


cdef inline double compute_dot_product(GradientStats a, GradientStats b) noexcept nogil:
    """Return the dot product of the output pairs `a` and `b`."""
    return (
        to_double(a.grad) * to_double(b.grad)
        + to_double(<int64_t>a.hess_count) * to_double(<int64_t>b.hess_count)
    )


cdef inline double score_margin(int64_t margin) noexcept nogil:
    """Return twice the correctly classified weight, minus a constant."""
    return fabs(to_double(margin))


cdef inline void add_products(
    Thresholds thresholds, GradientStats total, Thresholds others, GradientStats other_total,
    Py_ssize_t output_pair, double* sums
) noexcept nogil:
    cdef const GradientStats* lefts = thresholds.lefts + output_pair * thresholds.stride
    cdef const GradientStats* other_lefts = others.lefts + output_pair * others.stride
    cdef GradientStats left, other, extra = GradientStats(0, 0), other_extra = GradientStats(0, 0)
    cdef Py_ssize_t threshold
    if thresholds.extra:
        extra = thresholds.extra[output_pair * thresholds.stride]
        other_extra = others.extra[output_pair * others.stride]
    for threshold in range(thresholds.n_thresholds):
        left = add_stats(load_stats(lefts, threshold), extra)
        other = add_stats(load_stats(other_lefts, threshold), other_extra)
        sums[threshold] += compute_dot_product(left, other)
        sums[thresholds.n_thresholds + threshold] += compute_dot_product(
            subtract_stats(total, left), subtract_stats(other_total, other)
        )


cdef void sum_extra_output_products(
    const Thresholds* thresholds, const GradientStats* totals, const Thresholds* others,
    const GradientStats* other_totals, Py_ssize_t n_output_pairs, double* sums,
) noexcept nogil:
    """Write dot products over the outputs after the first to `sums`: left children, then right."""
    cdef Py_ssize_t output_pair
    memset(sums, 0, 2 * thresholds.n_thresholds * sizeof(double))
    for output_pair in range(1, n_output_pairs):
        if thresholds == others:  # squares take half the loads
            add_products(
                thresholds[0], totals[output_pair], thresholds[0], totals[output_pair], output_pair,
                sums
            )
        else:
            add_products(
                thresholds[0], totals[output_pair], others[0], other_totals[output_pair],
                output_pair, sums
            )


cdef inline bint is_bounded(const SplitEvaluator* evaluator) noexcept nogil:
    return (
        evaluator.direction or evaluator.bounds.lower > -INFINITY
        or evaluator.bounds.upper < INFINITY
    )


cdef inline double compute_bounded_score(
    GradientStats total, const SplitEvaluator* evaluator
) noexcept nogil:
    """Return the score at the clipped value, which is negative if that is far from the optimum."""
    cdef double hess = get_hessian_sum(total, evaluator.count_bits)
    cdef double value = clamp(
        compute_leaf_value(total.grad, hess, evaluator.regularization), evaluator.bounds
    )
    return compute_score_at(value, total.grad, hess, evaluator.regularization)


cdef inline int64_t score_thresholds(
    Formula formula, Thresholds thresholds, GradientStats total, SplitEvaluator evaluator,
    const double* extra_squares, int64_t* scores
) noexcept nogil:
    """Write `scores` as bits, which order the same and vectorize, and return their maximum."""
    cdef Py_ssize_t threshold
    cdef GradientStats left, extra = GradientStats(0, 0)
    cdef int64_t left_hess, right_grad, max_bits = 0
    cdef int64_t total_hess = get_hessian_sum(total, evaluator.count_bits)
    cdef int64_t max_hess = total_hess - evaluator.min_hess
    cdef int64_t max_rows = get_row_count(total, evaluator.count_bits) - evaluator.min_rows
    cdef int64_t left_rows, violation
    cdef double gl, gr, hl, hr, vl, vr, score
    # Offset bounded scores so that the node's own, and thus any better one, is positive.
    cdef double score_offset = (
        max(-2 * compute_bounded_score(total, &evaluator), 0.0) if formula == BOUNDED else 0
    )
    if thresholds.extra:
        extra = thresholds.extra[0]
    evaluator.regularization.l2 += evaluator.extra_l2
    for threshold in range(thresholds.n_thresholds):
        left = add_stats(load_stats(thresholds.lefts, threshold), extra)
        left_hess = get_hessian_sum(left, evaluator.count_bits)
        left_rows = get_row_count(left, evaluator.count_bits)
        right_grad = total.grad - left.grad
        gl, gr = to_double(left.grad), to_double(right_grad)
        hl, hr = to_double(left_hess), to_double(total_hess - left_hess)
        if formula == MISCLASSIFICATION:
            score = score_margin(left.grad - right_grad)
        elif formula == REGULARIZED:
            score = (
                compute_leaf_score(gl, hl, evaluator.regularization)
                + compute_leaf_score(gr, hr, evaluator.regularization)
            )
        elif formula == BOUNDED:
            vl = clamp(compute_leaf_value(gl, hl, evaluator.regularization), evaluator.bounds)
            vr = clamp(compute_leaf_value(gr, hr, evaluator.regularization), evaluator.bounds)
            score = (
                compute_score_at(vl, gl, hl, evaluator.regularization)
                + compute_score_at(vr, gr, hr, evaluator.regularization) + score_offset
            )
            score = score if (score > 0) & (evaluator.direction * (vr - vl) >= 0) else 0
        else:  # without l1 or max_delta_step, one division is enough
            gl = gl * gl
            gr = gr * gr
            hl = hl + evaluator.regularization.l2
            hr = hr + evaluator.regularization.l2
            if formula == MULTI_OUTPUT:
                gl = gl + extra_squares[threshold]
                gr = gr + extra_squares[thresholds.n_thresholds + threshold]
            score = (gl * hr + gr * hl) / (hl * hr)
        violation = (
            (left_hess - evaluator.min_hess) | (left_rows - evaluator.min_rows)
            | (max_hess - left_hess) | (max_rows - left_rows)
        )
        scores[threshold] = 0 if violation < 0 else to_bits(score) + 1  # 0 means invalid
        max_bits = max(max_bits, scores[threshold])
    return max_bits


cdef inline Py_ssize_t find_max_score(
    const int64_t* scores, int64_t max_bits, double* best
) noexcept nogil:
    cdef Py_ssize_t threshold = 0
    if max_bits <= to_bits(best[0]):
        return -1
    while scores[threshold] != max_bits:
        threshold += 1
    best[0] = from_bits(max_bits)
    return threshold


cdef inline bint may_exceed_best_gain(
    const GradientStats* lefts, GradientStats extra, GradientStats total,
    const SplitEvaluator* evaluator, GainBound bound, double min_gain
) noexcept nogil:
    """Return False only if no `excess**2` in the block exceeds `min_gain * a * b`."""
    cdef Py_ssize_t threshold
    cdef GradientStats left
    cdef int count_bits = evaluator.count_bits
    cdef int64_t left_rows, signs = 0, min_rows = evaluator.min_rows
    cdef int64_t max_rows = get_row_count(total, count_bits) - min_rows
    cdef double a, excess, total_hess = bound.hess * (1 - 1e-15)  # so that b rounds down
    for threshold in range(BOUND_BLOCK_SIZE):
        left = add_stats(load_stats(lefts, threshold), extra)
        left_rows = get_row_count(left, count_bits)
        a = small_to_double(get_hessian_sum(left, count_bits)) + bound.l2
        excess = to_double(left.grad) - bound.mean_grad * a
        signs |= to_bits(min_gain * a * (total_hess - a) - excess * excess) & ~(
            (left_rows - min_rows) | (max_rows - left_rows)
        )
    return signs < 0


cdef Py_ssize_t find_best_default_threshold(
    Thresholds thresholds, GradientStats total, const SplitEvaluator* evaluator, int64_t* scores,
    double* best
) noexcept nogil:
    """Score only the blocks that pass a gain bound: most thresholds are far below `best`."""
    cdef double l2 = evaluator.regularization.l2 + evaluator.extra_l2, grad = total.grad
    cdef double hess = get_hessian_sum(total, evaluator.count_bits) + 2 * l2
    cdef GainBound bound = GainBound(l2, hess, grad / hess, grad * (grad / hess))
    cdef bint uses_bound = thresholds.n_thresholds >= BOUND_BLOCK_SIZE and hess < MAX_BOUND_HESS
    cdef Thresholds block = Thresholds(
        NULL, thresholds.extra, BOUND_BLOCK_SIZE if uses_bound else thresholds.n_thresholds, 0
    )
    cdef Py_ssize_t threshold, best_index = -1, start = 0
    cdef double min_gain, per_hess = 1 / hess
    while start < thresholds.n_thresholds:
        # The last block may overlap another.
        start = min(start, thresholds.n_thresholds - block.n_thresholds)
        block.lefts = thresholds.lefts + start
        min_gain = ((1 - BOUND_MARGIN) * best[0] - bound.base_score) * per_hess
        if not (uses_bound and min_gain > 0) or (
            may_exceed_best_gain(
                block.lefts, thresholds.extra[0], total, evaluator, bound, min_gain
            ) if thresholds.extra
            else may_exceed_best_gain(
                block.lefts, GradientStats(0, 0), total, evaluator, bound, min_gain
            )
        ):
            threshold = find_max_score(
                scores, score_thresholds(DEFAULT, block, total, evaluator[0], NULL, scores), best
            )
            best_index = start + threshold if threshold >= 0 else best_index
        start += block.n_thresholds
    return best_index


cdef Py_ssize_t find_best_threshold(
    const Thresholds* thresholds, const GradientStats* totals, const SplitEvaluator* evaluator,
    double* scratch, double* best_score
) noexcept nogil:
    """Return the first threshold with the maximum score if it raises `best_score`, or else -1.

    `totals` has the node's sums for each output pair. `scratch` has three doubles per threshold.
    """
    cdef int64_t* scores = <int64_t*>scratch
    cdef double* extra_squares = scratch + thresholds.n_thresholds
    cdef int64_t max_bits
    if evaluator.by_misclassification:
        max_bits = score_thresholds(
            MISCLASSIFICATION, thresholds[0], totals[0], evaluator[0], NULL, scores
        )
    elif evaluator.n_output_pairs > 1:
        sum_extra_output_products(
            thresholds, totals, thresholds, totals, evaluator.n_output_pairs, extra_squares
        )
        max_bits = score_thresholds(
            MULTI_OUTPUT, thresholds[0], totals[0], evaluator[0], extra_squares, scores
        )
    elif is_bounded(evaluator):
        max_bits = score_thresholds(BOUNDED, thresholds[0], totals[0], evaluator[0], NULL, scores)
    elif evaluator.regularization.l1 == 0 and evaluator.regularization.max_delta_step == INFINITY:
        return find_best_default_threshold(thresholds[0], totals[0], evaluator, scores, best_score)
    else:
        max_bits = score_thresholds(
            REGULARIZED, thresholds[0], totals[0], evaluator[0], NULL, scores
        )
    return find_max_score(scores, max_bits, best_score)


cdef double score_unsplit(
    const GradientStats* totals, const SplitEvaluator* evaluator
) noexcept nogil:
    if evaluator.by_misclassification:
        return score_margin(totals[0].grad)
    if is_bounded(evaluator):
        return fabs(compute_bounded_score(totals[0], evaluator))
    cdef double hess = get_hessian_sum(totals[0], evaluator.count_bits)
    cdef double score = compute_leaf_score(totals[0].grad, hess, evaluator.regularization)
    cdef Py_ssize_t output_pair
    for output_pair in range(1, evaluator.n_output_pairs):
        score += (
            compute_dot_product(totals[output_pair], totals[output_pair])
            / (hess + evaluator.regularization.l2)
        )
    return score
