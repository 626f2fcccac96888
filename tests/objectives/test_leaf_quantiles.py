"""Compare renewed leaf values with NumPy."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy.special import softmax

from boostcore import _objectives as losses
from boostcore._data.weights import RowWeights
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._kernels.objective.leaf_quantiles import compute_residual_quantile
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._tree import TreeGrower

N_ROWS, N_LEAVES, UNSET = 40_000, 12, 77.0
DISTRIBUTIONS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "few values": lambda rng, n: rng.integers(-1, 2, n).astype(float),
    "sorted": lambda rng, n: np.arange(n) - n / 2,
    "all sizes": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-140, 140, n),
}


def renew_leaf_values(loss, y, scores, weights, n_threads=1, output=0):
    """Return leaf values and leaf indices of a tree with geometrically decreasing leaf sizes."""
    x = np.minimum(np.random.default_rng(1).geometric(0.5, len(y)), N_LEAVES).astype(float)
    tree_params, grad = TreeParams(is_leafwise=True, max_leaves=N_LEAVES), np.empty_like(scores)
    all_rows = RowWeights.from_values(None, len(y))
    with ThreadPool(n_threads) as pool:
        data = BinnedData(
            ColumnView([x[:, None]]), BinMapper([0], [np.arange(1.5, N_LEAVES)]), pool
        )
        data.add_tiles(N_LEAVES, pool)
        grower = TreeGrower(data, asdict(tree_params), asdict(SplitParams()), pool)
        grower.grow_tree(x, np.ones(len(y)), all_rows, 0)
        if weights is not None:
            all_rows = replace(all_rows, values=weights, total=weights.sum())
        loss, values = (
            loss.adapt_to_scores(y, scores, None, ThreadPool(1)),
            np.full(N_LEAVES, UNSET),
        )
        loss.compute_gradients(y, scores, grad, np.empty_like(scores), pool)
        loss.renew_leaf_values(output, y, scores[output], all_rows, grower.leaves, values)
    return values, grower.leaves.get_leaf_indices()


def compute_quantile(values, quantile, repeats):
    return np.quantile(np.repeat(values, repeats), quantile, method="averaged_inverted_cdf")


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("quantile", [0.001, 0.5, 0.75])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_leaf_value_is_weighted_quantile(distribution, quantile, is_weighted):
    rng = np.random.default_rng(0)
    y, scores = DISTRIBUTIONS[distribution](rng, N_ROWS), np.zeros((2, N_ROWS))
    repeats = rng.integers(4, size=N_ROWS) if is_weighted else np.ones(N_ROWS, int)
    weights = repeats.astype(float) if is_weighted else None
    values, leaf = renew_leaf_values(losses.Quantile((0.2, quantile)), y, scores, weights, output=1)
    expected = [
        compute_quantile(y[leaf == k], quantile, repeats[leaf == k]) for k in range(N_LEAVES)
    ]
    np.testing.assert_allclose(values, expected, rtol=1e-15)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("n_rows", [1, 2, 7, 600, 20_000])
def test_selection_is_exact_with_wide_weight_range(distribution, n_rows):
    rng = np.random.default_rng(0)
    y, weights = DISTRIBUTIONS[distribution](rng, n_rows), rng.lognormal(0, 4, n_rows)
    for quantile in (0.01, 0.5, 0.9):
        expected = np.quantile(y, quantile, weights=weights, method="inverted_cdf")
        assert (
            compute_residual_quantile(y, np.zeros(n_rows), weights, quantile, ThreadPool(1))
            == expected
        )


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("n_rows", [2, 40, 30_000])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_residual_quantile_matches_numpy(distribution, n_rows, n_threads):
    y, ones = DISTRIBUTIONS[distribution](np.random.default_rng(0), n_rows), np.ones(n_rows, int)
    with ThreadPool(n_threads) as pool:
        for quantile in np.arange(33) / 32:
            actual = compute_residual_quantile(y, np.zeros(n_rows), None, quantile, pool)
            assert actual == pytest.approx(compute_quantile(y, quantile, ones), rel=1e-13, abs=0)


def test_huber_step_is_median_plus_mean_clipped_distance():
    rng = np.random.default_rng(0)
    y, scores = rng.lognormal(size=N_ROWS), rng.normal(size=(1, N_ROWS))
    repeats = rng.integers(4, size=N_ROWS)
    values, leaf = renew_leaf_values(losses.Huber(1.5), y, scores, repeats.astype(float))
    for k, value in enumerate(values):
        residuals = np.repeat((y - scores[0])[leaf == k], repeats[leaf == k])
        median = np.median(residuals)
        assert value == pytest.approx(median + (residuals - median).clip(-1.5, 1.5).mean(), 1e-12)


def test_huber_step_is_mean_for_large_delta():
    y = np.random.default_rng(0).lognormal(size=N_ROWS) * 1e-12
    values, leaf = renew_leaf_values(losses.Huber(1.0), y, np.zeros((1, N_ROWS)), None)
    np.testing.assert_allclose(values, np.bincount(leaf, y) / np.bincount(leaf), rtol=1e-11)


def test_first_order_uses_unit_hessians_and_newton_leaf_values():
    rng, loss = np.random.default_rng(0), losses.FirstOrder(losses.LogLoss(3, 1.5))
    y, scores = rng.integers(3, size=N_ROWS, dtype=np.int32), rng.normal(size=(3, N_ROWS))
    weights = rng.exponential(size=N_ROWS) * (rng.random(N_ROWS) < 0.8)
    grad, hess = np.empty((2, 3, N_ROWS))
    loss.adapt_to_scores(y, scores, weights, ThreadPool(1)).compute_gradients(
        y, scores, grad, hess, ThreadPool(1)
    )
    assert (hess == 1).all()
    values, leaf = renew_leaf_values(loss, y, scores, weights, output=2)
    p = softmax(scores, axis=0)[2]
    steps = np.bincount(leaf, weights * ((y == 2) - p)) / np.bincount(leaf, weights * p * (1 - p))
    np.testing.assert_allclose(values, steps * 2 / 3, atol=1e-11)


@pytest.mark.parametrize("loss", [losses.SquaredError(), losses.AbsoluteError(), losses.Huber()])
def test_first_order_preserves_constant_hessian_objective(loss):
    y, scores = np.arange(9.0), np.zeros((1, 9))
    assert losses.FirstOrder(loss).adapt_to_scores(
        y, scores, None, ThreadPool(1)
    ) == loss.adapt_to_scores(y, scores, None, ThreadPool(1))


RENEWING_OBJECTIVES = [losses.AbsoluteError(), losses.Huber(), losses.FirstOrder(losses.Gamma())]


@pytest.mark.parametrize("loss", RENEWING_OBJECTIVES, ids=repr)
def test_result_is_independent_of_thread_count(loss):
    rng = np.random.default_rng(0)
    y, weights, scores = rng.exponential(size=(3, N_ROWS))
    one, many = (
        renew_leaf_values(loss, y, scores[None], weights, n_threads)[0] for n_threads in (1, 3)
    )
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize("loss", RENEWING_OBJECTIVES, ids=repr)
def test_zero_weight_leaf_value_is_unchanged(loss):
    y, scores = np.random.default_rng(0).exponential(size=N_ROWS), np.zeros((1, N_ROWS))
    values, leaf = renew_leaf_values(loss, y, scores, None)
    without, _ = renew_leaf_values(loss, y, scores, (leaf != 3).astype(float))
    np.testing.assert_allclose(without, np.where(np.arange(N_LEAVES) == 3, UNSET, values))
