import math

import numpy as np
import pytest
from scipy.special import expit, softmax

from boostcore._objectives import LogLoss, SquaredError
from boostcore._runtime.reductions import compute_reproducible_sum
from boostcore._runtime.thread_pool import ThreadPool

N_ROWS = 5003


def compute_gradients(loss, y, scores):
    grad, hess = np.empty_like(scores), np.empty_like(scores)
    loss.compute_gradients(y, scores, grad, hess, ThreadPool(1))
    return grad, hess


def test_squared_error():
    y, scores = np.random.default_rng(0).normal(size=(2, N_ROWS))
    grad, hess = compute_gradients(SquaredError(), y, scores[None])
    np.testing.assert_array_equal(grad[0], scores - y)
    assert (hess == 1).all()


@pytest.mark.parametrize("scale", [1e-3, 1, 30, 1e6])
def test_logistic_is_precise_in_both_tails(scale):
    rng, loss = np.random.default_rng(0), LogLoss(2, 1.0)
    y, scores = rng.integers(2, size=N_ROWS, dtype=np.int32), rng.normal(0, scale, (1, N_ROWS))
    p, q = expit(scores[0]), expit(-scores[0])
    grad, hess = compute_gradients(loss, y, scores)
    close = {"rtol": 1e-13, "atol": 1e-300}
    np.testing.assert_allclose(grad[0], np.where(y, -q, p), **close)
    np.testing.assert_allclose(hess[0], np.maximum(p * q, 1e-16), **close)
    np.testing.assert_allclose(loss.transform_scores(scores, ThreadPool(1)), np.c_[q, p], **close)


@pytest.mark.parametrize("scale", [1, 30, 1e6])
@pytest.mark.parametrize("n_classes", [3, 26])
def test_softmax(n_classes, scale):
    rng, loss = np.random.default_rng(0), LogLoss(n_classes, 2.0)
    y = rng.integers(n_classes, size=N_ROWS, dtype=np.int32)
    scores = rng.normal(0, scale, (n_classes, N_ROWS))
    p = softmax(scores, axis=0)
    grad, hess = compute_gradients(loss, y, scores)
    np.testing.assert_allclose(grad, p - np.eye(n_classes)[:, y], atol=1e-13)
    np.testing.assert_allclose(hess, 2 * p * (1 - p), atol=1e-13)
    np.testing.assert_allclose(
        loss.transform_scores(scores, ThreadPool(1)), p.T, rtol=1e-13, atol=1e-300
    )


@pytest.mark.parametrize("loss", [SquaredError(), LogLoss(2, 1.0), LogLoss(5, 1.0)])
def test_init_score_zeroes_weighted_gradient(loss):
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=N_ROWS)
    if isinstance(loss, LogLoss):
        y = rng.binomial(loss.n_classes - 1, 0.3, N_ROWS).astype(np.int32)
    else:
        y = rng.exponential(size=N_ROWS)
    grad, _ = compute_gradients(loss, y, np.tile(loss.fit_init_score(y, weights)[:, None], N_ROWS))
    np.testing.assert_allclose(grad @ weights, 0, atol=1e-9)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_reproducible_sum_is_order_independent(scale):
    rng = np.random.default_rng(0)
    terms = scale * rng.lognormal(size=N_ROWS)
    assert compute_reproducible_sum(terms) == compute_reproducible_sum(rng.permutation(terms))
    assert compute_reproducible_sum(terms) == pytest.approx(math.fsum(terms), rel=1e-14, abs=0)
