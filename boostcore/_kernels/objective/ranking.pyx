"""Sorts each query's rows by score, and computes pairwise ranking gradients (Burges 2010).

The rows of query q are `rows[starts[q]:starts[q + 1]]`. Gains are in that grouped order, while
scores and derivatives are in the row order of the dataset.
"""

import numpy as np

from libc.math cimport fabs
from libc.string cimport memcpy, memset

from boostcore._runtime.arena cimport Arena
from boostcore._runtime.primitives cimport ceil_div
from boostcore._runtime.thread_pool cimport ThreadPool
from boostcore._kernels.objective.math cimport LOG2_E, MIN_HESS, fast_exp, fast_log

cdef extern from *:
    const double MIN_DISTANCE "0.01"  # added to a score difference before dividing by it
    const double MIN_EXP_SCORE "1e-100"  # below this, `exp_score` is rescaled to avoid underflow

cdef enum:
    N_LANES = 8  # fixed for all instruction sets, since it determines the summation order
    MAX_COUNTED = 256  # longer lists use merge sort
    TASK_ROWS = 1024


cdef struct ScoreList:
    double* scores
    Py_ssize_t* indices  # into `QueryData.rows`


cdef inline ScoreList offset_list(ScoreList items, Py_ssize_t start) noexcept nogil:
    return ScoreList(items.scores + start, items.indices + start)


cdef void sort_by_counting(ScoreList items, ScoreList out, Py_ssize_t n) noexcept nogil:
    """Sort by counting larger scores: quadratic, but vectorized and branch-free."""
    cdef Py_ssize_t ranks[MAX_COUNTED]
    cdef Py_ssize_t i, j
    cdef double score
    memset(ranks, 0, n * sizeof(Py_ssize_t))
    for i in range(n):
        score = items.scores[i]
        for j in range(n):
            ranks[j] += (score > items.scores[j]) | (score == items.scores[j]) & (i < j)
    for i in range(n):
        out.scores[ranks[i]], out.indices[ranks[i]] = items.scores[i], items.indices[i]


cdef void merge_halves(
    ScoreList halves, ScoreList out, Py_ssize_t middle, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i, source, left = 0, right = middle
    cdef bint is_left
    for i in range(n):
        is_left = right == n or left < middle and halves.scores[left] >= halves.scores[right]
        source = left if is_left else right
        out.scores[i], out.indices[i] = halves.scores[source], halves.indices[source]
        left += is_left
        right += not is_left


cdef void sort_descending(ScoreList items, ScoreList out, Py_ssize_t n) noexcept nogil:
    """Stably sort `n` items by descending score into `out`. `items` is overwritten."""
    cdef Py_ssize_t middle = n // 2
    if n <= MAX_COUNTED:
        sort_by_counting(items, out, n)
        return
    sort_descending(items, out, middle)
    sort_descending(offset_list(items, middle), offset_list(out, middle), n - middle)
    memcpy(items.scores, out.scores, n * sizeof(double))
    memcpy(items.indices, out.indices, n * sizeof(Py_ssize_t))
    merge_halves(items, out, middle, n)


cdef struct QueryData:
    const Py_ssize_t* rows
    const Py_ssize_t* starts
    Py_ssize_t n_queries, n_rows, max_group_size
    const double* scores
    ScoreList unsorted, ranked  # buffers of `max_group_size` items per thread


cdef QueryData create_query_data(
    queries, const double[::1] scores, Arena arena, int n_threads
) except *:
    cdef const Py_ssize_t[::1] rows = queries.rows, starts = queries.query_offsets
    cdef Py_ssize_t max_group_size = N_LANES * ceil_div(queries.max_group_size, N_LANES)
    cdef Py_ssize_t n = n_threads * max_group_size
    cdef ScoreList buffers = ScoreList(
        <double*>arena.allocate(2 * n, sizeof(double)),
        <Py_ssize_t*>arena.allocate(2 * n, sizeof(size_t)),
    )
    return QueryData(
        &rows[0], &starts[0], len(starts) - 1, len(rows), max_group_size, &scores[0], buffers,
        offset_list(buffers, n),
    )


cdef ScoreList rank_query(
    const QueryData* queries, Py_ssize_t query, int thread_index
) noexcept nogil:
    cdef ScoreList unsorted = offset_list(queries.unsorted, thread_index * queries.max_group_size)
    cdef ScoreList ranked = offset_list(queries.ranked, thread_index * queries.max_group_size)
    cdef Py_ssize_t i, start = queries.starts[query], n = queries.starts[query + 1] - start
    for i in range(n):
        unsorted.scores[i], unsorted.indices[i] = queries.scores[queries.rows[start + i]], start + i
    sort_descending(unsorted, ranked, n)
    return ranked


def argsort_by_query(queries, scores):
    """Return the indices into `queries.rows` that sort each query by descending score."""
    cdef Arena arena = Arena()
    cdef QueryData args = create_query_data(queries, scores, arena, 1)
    cdef Py_ssize_t[::1] indices = np.empty(args.n_rows, np.intp)
    cdef Py_ssize_t query, start, n
    with nogil:
        for query in range(args.n_queries):
            start, n = args.starts[query], args.starts[query + 1] - args.starts[query]
            memcpy(&indices[start], rank_query(&args, query, 0).indices, n * sizeof(Py_ssize_t))
    return indices.base


# Consecutive ranks of one query. A single struct lets the compiler rule out aliasing.
cdef struct Lanes:
    double[N_LANES] rank  # 0 beyond the end of the query, so that no row pairs with those lanes
    double[N_LANES] score, gain, discount
    double[N_LANES] exp_score  # exp(sigmoid * score), up to a common factor
    double[N_LANES] grad, hess

cdef struct RankingParams:
    Py_ssize_t truncation_level
    double sigmoid, hess_factor
    bint is_ndcg_weighted, divides_by_distance, normalize

cdef struct RankingArgs:
    QueryData queries
    RankingParams params
    Py_ssize_t n_tasks
    const double* gains
    const double* discounts
    Lanes* lanes  # a buffer of `max_group_size` rows per thread
    double* grad
    double* hess


cdef inline void set_exp_scores(
    Lanes* lanes, const Lanes* end, double max_score, double sigmoid
) noexcept nogil:
    cdef Py_ssize_t i
    while lanes < end:
        for i in range(N_LANES):
            lanes.exp_score[i] = fast_exp(min(sigmoid * (lanes.score[i] - max_score), 0.0))
        lanes += 1


cdef inline double sum_lanes(const double* x) noexcept nogil:
    return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]))


cdef inline void accumulate_row_pairs(
    Lanes* block, Py_ssize_t lane, const Lanes* end, bint is_ndcg_weighted, bint should_divide,
    double* lambda_sums,
) noexcept nogil:
    """Add the derivatives of one row's pairs with all lower-ranked rows.

    The absolute lambdas are added to `lambda_sums`.
    """
    cdef double[N_LANES] grads, hessians
    cdef double rank = block.rank[lane], score = block.score[lane], gain = block.gain[lane]
    cdef double discount = block.discount[lane], inverse_exp_score = 1 / block.exp_score[lane]
    cdef double delta_ndcg, odds, distance, reciprocal, pair_lambda, pair_hessian
    cdef Lanes* other = block
    cdef Py_ssize_t i
    for i in range(N_LANES):
        grads[i] = hessians[i] = 0
    while other < end:
        for i in range(N_LANES):
            delta_ndcg = gain - other.gain[i]  # positive if correctly ordered
            if is_ndcg_weighted:
                delta_ndcg *= discount - other.discount[i]
            else:
                delta_ndcg = 1.0 if delta_ndcg > 0 else -1.0 if delta_ndcg < 0 else 0.0
            delta_ndcg = delta_ndcg if other.rank[i] > rank else 0
            odds = other.exp_score[i] * inverse_exp_score
            distance = MIN_DISTANCE + fabs(score - other.score[i]) if should_divide else 1
            reciprocal = 1 / ((1 + odds) * distance)  # one division for both denominators
            pair_lambda = delta_ndcg * reciprocal * (odds if delta_ndcg > 0 else 1)
            pair_hessian = fabs(delta_ndcg * reciprocal) * odds * (reciprocal * distance)
            other.grad[i] += pair_lambda
            other.hess[i] += pair_hessian
            grads[i] += pair_lambda
            hessians[i] += pair_hessian
            lambda_sums[i] += fabs(pair_lambda)
        other += 1
    block.grad[lane] -= sum_lanes(grads)
    block.hess[lane] += sum_lanes(hessians)


cdef double accumulate_query_pairs(
    Lanes* lanes, Py_ssize_t n, RankingParams params, bint should_divide
) noexcept nogil:
    """Accumulate the derivatives of the `n` rows, and return the sum of absolute lambdas."""
    cdef double lambda_sums[N_LANES]
    cdef const Lanes* end = lanes + ceil_div(n, N_LANES)
    cdef Lanes* block
    cdef size_t i, lane
    memset(lambda_sums, 0, sizeof(lambda_sums))
    for i in range(<size_t>min(params.truncation_level, n - 1)):
        block, lane = lanes + i // N_LANES, i % N_LANES
        if block.exp_score[lane] < MIN_EXP_SCORE:
            set_exp_scores(block, end, block.score[lane], params.sigmoid)
        if params.is_ndcg_weighted:
            accumulate_row_pairs(block, lane, end, True, should_divide, lambda_sums)
        else:
            accumulate_row_pairs(block, lane, end, False, should_divide, lambda_sums)
    return sum_lanes(lambda_sums)


cdef void compute_query_gradients(
    const RankingArgs* args, Py_ssize_t query, int thread_index
) noexcept nogil:
    cdef RankingParams params = args.params
    cdef ScoreList ranked = rank_query(&args.queries, query, thread_index)
    cdef size_t i, lane, n = args.queries.starts[query + 1] - args.queries.starts[query]
    cdef Lanes* lanes = args.lanes + thread_index * args.queries.max_group_size // N_LANES
    cdef Lanes* block
    # An `exp_score` of 0 triggers `set_exp_scores`.
    memset(lanes, 0, ceil_div(n, N_LANES) * sizeof(Lanes))
    for i in range(n):
        block, lane = lanes + i // N_LANES, i % N_LANES
        block.rank[lane], block.score[lane] = i, ranked.scores[i]
        block.gain[lane], block.discount[lane] = args.gains[ranked.indices[i]], args.discounts[i]

    cdef bint should_divide = (
        params.divides_by_distance and ranked.scores[0] != ranked.scores[n - 1]
    )
    cdef double factor = params.sigmoid
    cdef double lambda_sum = 2 * factor * accumulate_query_pairs(lanes, n, params, should_divide)
    if params.normalize:
        factor *= LOG2_E * (fast_log(1 + lambda_sum) / lambda_sum if lambda_sum > 1e-8 else 1)
    cdef double hess_factor = factor * params.sigmoid * params.hess_factor
    cdef Py_ssize_t row
    for i in range(n):
        block, lane, row = lanes + i // N_LANES, i % N_LANES, args.queries.rows[ranked.indices[i]]
        args.grad[row] = block.grad[lane] * factor
        args.hess[row] = max(block.hess[lane] * hess_factor, MIN_HESS)


cdef void ranking_task(void* context, Py_ssize_t index, int thread_index) noexcept nogil:
    cdef const RankingArgs* args = <RankingArgs*>context
    cdef Py_ssize_t query, n = args.queries.n_queries
    for query in range(index * n // args.n_tasks, (index + 1) * n // args.n_tasks):
        compute_query_gradients(args, query, thread_index)


def compute_pairwise_gradients(
    queries, const double[::1] gains, scores, double[::1] grad, double[::1] hess,
    RankingParams params, ThreadPool pool,
):
    """Write the derivatives of the pairwise logistic loss to `grad` and `hess`.

    A pair is used if its gains differ and its upper row ranks within `params.truncation_level`.
    With `params.is_ndcg_weighted`, its weight is the gain difference times the discount difference.
    """
    cdef Arena arena = Arena()
    cdef const double[::1] discounts = queries.discounts
    cdef QueryData query_data = create_query_data(queries, scores, arena, pool.size)
    cdef RankingArgs args = RankingArgs(
        query_data, params, min(query_data.n_queries, ceil_div(query_data.n_rows, TASK_ROWS)),
        &gains[0], &discounts[0],
        <Lanes*>arena.allocate(pool.size * query_data.max_group_size // N_LANES, sizeof(Lanes)),
        &grad[0], &hess[0],
    )
    with nogil:
        pool.run_interruptibly(ranking_task, &args, args.n_tasks, 60.0 * query_data.n_rows)
