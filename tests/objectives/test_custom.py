"""Test the init score, array shapes and error messages of custom objectives."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from boostcore._model.links import Exp, Identity, InverseLink, Softmax
from boostcore._objectives import CustomObjective, LogLoss, Poisson
from boostcore._runtime.thread_pool import ThreadPool

Y = np.arange(6.0)


def squared(y, raw):
    return raw - y, np.ones_like(raw)


def multinomial(y, raw):
    p = softmax(raw, axis=1)
    return p - np.eye(3)[y], p * (1 - p)


def compute_gradients(loss, y, scores):
    grad, hess = np.empty_like(scores), np.empty_like(scores)
    loss.compute_gradients(y, scores, grad, hess, ThreadPool(1))
    return grad, hess


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_init_score_search_does_not_overflow(unit):
    rng = np.random.default_rng(0)
    y, weights, offsets = rng.exponential(size=(3, 200))
    loss = CustomObjective(lambda y, raw: (np.exp(raw) - y, np.exp(raw)), Exp(), 1)
    expected = Poisson().fit_init_score(y * unit, weights, offsets[None])
    assert loss.fit_init_score(y * unit, weights, offsets[None]) == pytest.approx(
        expected, abs=1e-9
    )
    assert CustomObjective(squared, Identity(), 1).fit_init_score(
        y * unit, None
    ) / unit == pytest.approx(y.mean())


def test_init_score_minimizes_loss_without_curvature():
    loss = CustomObjective(lambda y, raw: (np.sign(raw - y), np.ones_like(y)), Identity(), 1)
    assert loss.fit_init_score(np.array([-3.0, 40, 1e6]), None) == pytest.approx(40)


def test_custom_softmax_matches_builtin():
    rng, loss = np.random.default_rng(0), CustomObjective(multinomial, Softmax(), 3)
    y, scores = rng.binomial(2, 0.2, 300).astype(np.int32), rng.normal(size=(3, 300))
    np.testing.assert_allclose(
        compute_gradients(loss, y, scores), compute_gradients(LogLoss(3, 1.0), y, scores), 1e-10
    )
    (start,) = loss.transform_scores(loss.fit_init_score(y, None)[:, None], ThreadPool(1))
    np.testing.assert_allclose(start, np.bincount(y) / 300, 1e-5)


def test_explicit_init_score_is_used():
    assert (
        CustomObjective(multinomial, Softmax(), 3, init_score=0.5).fit_init_score(Y, None).tolist()
        == [0.5] * 3
    )
    with pytest.raises(ValueError, match="start is"):
        CustomObjective(multinomial, Softmax(), 3, init_score=[1, 2]).fit_init_score(Y, None)


def test_unbounded_loss_raises():
    with pytest.raises(ValueError, match="no finite minimum"):
        CustomObjective(lambda y, raw: (y - raw, np.ones(6)), Identity(), 1).fit_init_score(Y, None)


def test_zero_hessians_are_floored():
    _, hess = compute_gradients(
        CustomObjective(lambda y, raw: (y, y), Identity(), 1), Y, np.zeros((1, 6))
    )
    assert 0 < hess[0, 0] < 1e-12
    np.testing.assert_array_equal(hess[0, 1:], Y[1:])


def test_negative_hessians_become_absolute_values():
    _, hessian = compute_gradients(
        CustomObjective(lambda y, raw: (y, 3.5 - y), Identity(), 1), Y, np.zeros((1, 6))
    )
    np.testing.assert_array_equal(hessian[0], np.abs(3.5 - Y))


@pytest.mark.parametrize(
    ("derivatives", "error", "message"),
    [
        (lambda y, raw: raw - y, TypeError, r"\(gradient, hessian\), not ndarray"),
        (lambda y, raw: (y[1:], y), ValueError, r"gradient .* \(6,\).* \(5,\)"),
        (lambda y, raw: (y, None), ValueError, "hessian must be real numbers"),
        (lambda y, raw: (np.where(y == 4, np.nan, y), y), ValueError, r"gradient is NaN.*row 4"),
        (lambda y, raw: (y, -1 - y), ValueError, "negative in every row"),
        (lambda y, raw: (y, 0 * y), ValueError, "0 in every row"),
        (lambda y, raw: raw.fill(1), ValueError, "read-only"),
        (lambda y, raw: y.fill(1), ValueError, "read-only"),
    ],
)
def test_invalid_derivatives_raise(derivatives, error, message):
    with pytest.raises(error, match=message):
        compute_gradients(CustomObjective(derivatives, Identity(), 1), Y, np.zeros((1, 6)))
    assert Y.flags.writeable


def test_custom_link_receives_copy_of_scores():
    scores = Y[None].copy()
    predictions = InverseLink(lambda raw: expit(raw, out=raw)).transform_scores(
        scores, ThreadPool(1)
    )
    np.testing.assert_array_equal([predictions, scores[0]], [expit(Y), Y])
    with pytest.raises(ValueError, match=r"returned shape \(\)"):
        InverseLink(np.mean).transform_scores(scores, ThreadPool(1))
