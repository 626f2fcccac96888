"""Compare the ranking objectives with a reference loop over the pairs."""

import itertools

import numpy as np
import pytest
import xgboost
from scipy.special import expit

from boostcore._data.query_groups import QueryGroups
from boostcore._objectives import LambdaRank, Pairwise
from boostcore._runtime.thread_pool import ThreadPool


def make_shuffled_queries(sizes, step=0.5):
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(rng.permutation(len(sizes)) * 7 - 20, sizes))
    return QueryGroups(rng.integers(5, size=len(ids)) * step, ids), rng.normal(size=len(ids))


def compute_gradients(loss, y, scores, n_threads=1):
    grad, hess = np.empty((2, 1, len(y)))
    with ThreadPool(n_threads) as pool:
        loss.compute_gradients(y, scores[None], grad, hess, pool)
    return grad[0], hess[0]


def compute_gains(labels, gain):
    if isinstance(gain, tuple):
        return np.interp(labels, range(len(gain)), gain)
    return labels if gain == "linear" else 2**labels - 1


def compute_reference_gradients(loss, y, scores):
    grad, hess = np.zeros((2, len(y)))
    for query in np.unique(y.ids):
        rows = sorted(np.flatnonzero(y.ids == query), key=lambda row: -scores[row])
        gains = compute_gains(y.labels[rows], getattr(loss, "gain", "linear"))
        discounts = 1 / np.log2(np.arange(len(rows)) + 2)
        ideal, total = (np.sort(gains)[::-1] * discounts)[: loss.truncation_level].sum(), 0
        for i, j in itertools.combinations(range(len(rows)), 2):
            if i >= (loss.truncation_level or len(rows)) or gains[i] == gains[j]:
                continue
            better, worse = (rows[i], rows[j]) if gains[i] > gains[j] else (rows[j], rows[i])
            score_difference, weight = scores[better] - scores[worse], 1
            if isinstance(loss, LambdaRank):
                weight = abs(gains[i] - gains[j]) * (discounts[i] - discounts[j]) / ideal
            if loss.divides_by_distance and scores[rows[0]] != scores[rows[-1]]:
                weight /= 0.01 + abs(score_difference)
            pair_lambda = weight * loss.sigmoid * expit(-loss.sigmoid * score_difference)
            grad[[better, worse]] += -pair_lambda, pair_lambda
            hess[[better, worse]] += (
                pair_lambda * loss.sigmoid * expit(loss.sigmoid * score_difference)
            )
            total += 2 * pair_lambda
        if loss.normalize and total:
            grad[rows] *= np.log1p(total) / np.log(2) / total
            hess[rows] *= np.log1p(total) / np.log(2) / total
    return grad, hess * loss.hess_factor


@pytest.mark.parametrize(
    "loss",
    [
        LambdaRank(),
        LambdaRank.from_lightgbm_params(30, norm=True, sigmoid=1.0, gain="exponential"),
        LambdaRank.from_lightgbm_params(3, norm=False, sigmoid=2.0, gain=(0.0, 1.0, 10.0)),
        LambdaRank.from_xgboost_params(None, True, True, gain="linear"),
        Pairwise(),
        Pairwise.from_xgboost_params(5, normalization=False, score_normalization=False),
    ],
    ids=repr,
)
@pytest.mark.parametrize("scale", [0, 1, 2000])
def test_gradients_match_pairwise_loop(loss, scale):
    y, scores = make_shuffled_queries([1, 2, 2, 3, 8, 9, 16, 41])
    scores = (scores * scale).round(1)
    actual, expected = (
        compute_gradients(loss, y, scores),
        compute_reference_gradients(loss, y, scores),
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-12)
    assert (actual[1] > 0).all()


def test_long_query_with_ties_matches_reference():
    y, scores = make_shuffled_queries([700, 5])
    loss, scores = LambdaRank(truncation_level=4), scores.round(1)
    np.testing.assert_allclose(
        compute_gradients(loss, y, scores), compute_reference_gradients(loss, y, scores), atol=1e-13
    )


def test_unnormalized_pairwise_gradients_match_finite_differences():
    y, scores = make_shuffled_queries([5, 12])
    is_pair = (y.ids[:, None] == y.ids) & (y.labels[:, None] > y.labels)

    def total(scores):
        return np.logaddexp(0, scores - scores[:, None])[is_pair].sum()

    low, high = (np.array([total(scores + h * e) for e in np.eye(len(y))]) for h in (-1e-3, 1e-3))
    loss = Pairwise(truncation_level=None, divides_by_distance=False, normalize=False)
    expected = (high - low) / 2e-3, (high - 2 * total(scores) + low) / 1e-6
    np.testing.assert_allclose(compute_gradients(loss, y, scores), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("objective", "loss"),
    [
        ("rank:ndcg", LambdaRank.from_xgboost_params(32, True, True, gain="exponential")),
        ("rank:pairwise", Pairwise.from_xgboost_params(32, True, True)),
    ],
)
def test_newton_steps_match_xgboost(objective, loss):
    y, scores = make_shuffled_queries([10, 50], step=1)
    y = y[y.rows]
    X = np.eye(len(y))
    data = xgboost.DMatrix(X, y.labels, qid=y.ids - y.ids.min(), base_margin=scores)
    settings = {"objective": objective, "eta": 1, "lambda": 0, "min_child_weight": 0}
    booster = xgboost.train(settings | {"max_depth": 99, "nthread": 1}, data, 1)
    grad, hess = compute_gradients(loss, y, scores)
    steps = booster.predict(data, output_margin=True) - scores
    assert np.median(abs(steps + grad / hess)) < 1e-5


def test_result_is_independent_of_thread_count():
    y, scores = make_shuffled_queries(np.arange(1, 150))
    one, many = (compute_gradients(LambdaRank(), y, scores, n_threads) for n_threads in (1, 3))
    np.testing.assert_array_equal(one, many)


def test_query_subset_has_equal_gradients():
    y, scores = make_shuffled_queries([4, 20, 9])
    kept = np.flatnonzero(y.ids != y.ids[0])
    grad, _ = compute_gradients(LambdaRank(), y, scores)
    np.testing.assert_array_equal(
        compute_gradients(LambdaRank(), y[kept], scores[kept])[0], grad[kept]
    )


@pytest.mark.parametrize(
    ("loss", "label"),
    [(Pairwise(), -1), (LambdaRank(gain="exponential"), 501), (LambdaRank(gain=(0.0, 1.0)), 1.5)],
)
def test_label_without_gain_raises(loss, label):
    with pytest.raises(ValueError, match=rf"{loss.name}.*y_val.* 1 row\(s\), first in row 2"):
        loss.check_target(QueryGroups(np.array([0, 1, label]), np.array([5, 5, 3])), "y_val")
