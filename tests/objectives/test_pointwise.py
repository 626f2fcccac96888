"""Compare each pointwise objective with its formula."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit, logsumexp
from scipy.special import huber as huber_loss

from boostcore import _objectives as losses
from boostcore._runtime.thread_pool import ThreadPool

N_ROWS = 1203


def draw_reals(rng, shape):
    return rng.standard_t(3, shape)


def draw_counts(rng, shape):
    return rng.poisson(1.5, shape).astype(float)


def draw_positive_values(rng, shape):
    return rng.gamma(2, size=shape)


def draw_fractions(rng, shape):
    return rng.uniform(-0.5, 1.2, shape).clip(0, 1)


def create_label_sampler(n_classes):
    return lambda rng, shape: rng.binomial(n_classes - 1, 0.3, shape).astype(np.int32)


def create_pinball_loss(*quantiles):
    quantile = np.array(quantiles)[:, None]
    return lambda y, f: np.maximum(quantile * (y - f), (quantile - 1) * (y - f))


@dataclass
class Case:
    loss: losses.Objective
    draw: Callable
    formula: Callable  # of targets and scores, with the rows on the last axis
    n_outputs: int = 1

    def data(self, n_rows=N_ROWS):
        rng = np.random.default_rng(0)
        y, scores = self.draw(rng, n_rows), rng.uniform(-0.5, 2, (self.n_outputs, n_rows))
        return y, scores, rng.exponential(size=n_rows)

    def row_losses(self, y, scores):
        return np.atleast_2d(self.formula(y, scores)).sum(axis=0)


REGRESSION = [
    Case(losses.SquaredError(), draw_reals, lambda y, f: (y - f) ** 2 / 2),
    Case(losses.AbsoluteError(), draw_reals, lambda y, f: abs(y - f)),
    Case(losses.Huber(0.8), draw_reals, lambda y, f: huber_loss(0.8, y - f)),
    Case(losses.PseudoHuber(2.0), draw_reals, lambda y, f: 4 * np.sqrt(1 + ((y - f) / 2) ** 2)),
    Case(
        losses.SquaredLogError(),
        draw_positive_values,
        lambda y, f: (np.log1p(f) - np.log1p(y)) ** 2 / 2,
    ),
    Case(losses.Quantile((0.8,)), draw_reals, create_pinball_loss(0.8)),
    Case(losses.Poisson(), draw_counts, lambda y, f: np.exp(f) - y * f),
    Case(losses.Gamma(), draw_positive_values, lambda y, f: y * np.exp(-f) + f),
    Case(
        losses.Tweedie(1.3),
        draw_counts,
        lambda y, f: y * np.exp(-0.3 * f) / 0.3 + np.exp(0.7 * f) / 0.7,
    ),
    Case(losses.CrossEntropy(), draw_fractions, lambda y, f: np.logaddexp(0, f) - y * f),
]
CASES = [
    *REGRESSION,
    Case(losses.Quantile((0.9, 0.1, 0.5)), draw_reals, create_pinball_loss(0.9, 0.1, 0.5), 3),
    Case(losses.Exponential(), create_label_sampler(2), lambda y, f: np.exp((1 - 2 * y) * f)),
    Case(losses.LogLoss(2, 1.0), create_label_sampler(2), lambda y, f: np.logaddexp(0, f) - y * f),
    Case(
        losses.LogLoss(4, 1.0),
        create_label_sampler(4),
        lambda y, f: logsumexp(f, 0) - np.choose(y, f),
        4,
    ),
]


def parametrize_cases(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.loss.name)


def compute_gradients(loss, y, scores, n_threads=1):
    grad, hess = np.empty_like(scores), np.empty_like(scores)
    with ThreadPool(n_threads) as pool:
        loss.adapt_to_scores(y, scores, None, ThreadPool(1)).compute_gradients(
            y, scores, grad, hess, pool
        )
    return grad, hess


@parametrize_cases(CASES)
def test_derivatives_agree_with_finite_differences(case):
    y, scores, _ = case.data()
    grad, hess = compute_gradients(case.loss, y, scores)
    for output, step in enumerate(np.eye(case.n_outputs)[:, :, None]):
        low, high = (case.row_losses(y, scores + h * step) for h in (-1e-6, 1e-6))
        np.testing.assert_allclose(grad[output], (high - low) / 2e-6, atol=1e-6)
        low, at, high = (case.row_losses(y, scores + h * step) for h in (-5e-4, 0, 5e-4))
        curvature = (
            1 if case.loss.has_constant_hessian else np.maximum((high - 2 * at + low) / 25e-8, 0)
        )
        np.testing.assert_allclose(hess[output], curvature, rtol=1e-5, atol=1e-5)


@parametrize_cases(CASES)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("has_offsets", [False, True])
def test_init_score_minimizes_loss(case, is_weighted, has_offsets):
    y, scores, weights = case.data()
    weights = weights if is_weighted else None
    baseline = case.loss.fit_init_score(y, weights, scores / 4 if has_offsets else None)
    at_baseline = baseline[:, None] + scores / 4 * has_offsets
    assert baseline.shape == (case.n_outputs,)
    min_loss = np.average(case.row_losses(y, at_baseline), weights=weights)
    for step in np.eye(case.n_outputs)[:, :, None]:
        for size in (-1e-5, 1e-5):
            moved = np.average(case.row_losses(y, at_baseline + size * step), weights=weights)
            assert moved > min_loss - 1e-14


@parametrize_cases(CASES)
def test_init_score_with_integer_weights_equals_repeated_rows(case):
    y, _, weights = case.data()
    repeats = np.ceil(weights)
    expected = case.loss.fit_init_score(np.repeat(y, repeats.astype(int)), None)
    np.testing.assert_allclose(case.loss.fit_init_score(y, repeats), expected, rtol=1e-10)


@parametrize_cases(CASES)
def test_gradients_are_independent_of_thread_count_and_pickling(case):
    y, scores, _ = case.data(40_000)
    unpickled = pickle.loads(pickle.dumps(case.loss))
    assert unpickled == case.loss
    np.testing.assert_array_equal(
        compute_gradients(unpickled, y, scores, 3), compute_gradients(case.loss, y, scores)
    )


@parametrize_cases(CASES)
@pytest.mark.parametrize("scale", [1e3, 1e150])
def test_extreme_scores_give_finite_results(case, scale):
    y, scores, _ = case.data()
    scores = (scores - 1) * scale
    grad, hess = compute_gradients(case.loss, y, scores)
    assert np.isfinite([grad, hess]).all()
    assert (hess > 0).all()
    assert np.isfinite(case.loss.transform_scores(scores, ThreadPool(1))).all()


@pytest.mark.parametrize("loss", [*(case.loss for case in REGRESSION), losses.Huber()], ids=repr)
def test_multiple_targets_are_independent(loss):
    rng = np.random.default_rng(0)
    y = np.asfortranarray(rng.uniform(0.1, 1, (N_ROWS, 3)) * [1, 0.1, 0.5])
    scores, weights = rng.uniform(size=(3, N_ROWS)), rng.exponential(size=N_ROWS)
    grad, hess = compute_gradients(loss, y, scores)
    baseline, predictions = (
        loss.fit_init_score(y, weights, scores),
        loss.transform_scores(scores, ThreadPool(1)),
    )
    for k in range(3):
        output_scores = scores[k : k + 1]
        np.testing.assert_array_equal(
            compute_gradients(loss, y[:, k], output_scores), [grad[[k]], hess[[k]]]
        )
        assert loss.fit_init_score(y[:, k], weights, output_scores) == baseline[k]
        np.testing.assert_array_equal(
            loss.transform_scores(output_scores, ThreadPool(1)), predictions[:, k]
        )


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize(
    "loss",
    [
        *(losses.AbsoluteError(), losses.Huber(), losses.Quantile((0.3,))),
        *(losses.Poisson(), losses.Gamma(), losses.Tweedie(1.5)),
    ],
    ids=repr,
)
def test_first_step_is_independent_of_target_scale(loss, unit):
    def compute_first_step(y):
        scores = np.full((1, N_ROWS), loss.fit_init_score(y, None))
        grad, hess = compute_gradients(loss.adapt_to_target(y, None), y, scores)
        return loss.transform_scores(scores, ThreadPool(1)) / y, grad[0] / abs(grad).max(), hess[0]

    y = draw_positive_values(np.random.default_rng(0), N_ROWS)
    np.testing.assert_allclose(compute_first_step(y * unit), compute_first_step(y), atol=1e-9)


@pytest.mark.parametrize("loss", [losses.Huber(), losses.PseudoHuber(1.0), losses.AbsoluteError()])
def test_init_score_is_shift_equivariant(loss):
    y = draw_positive_values(np.random.default_rng(0), N_ROWS)
    assert loss.fit_init_score(y + 1e9, None) - 1e9 == pytest.approx(
        loss.fit_init_score(y, None), abs=1e-5
    )
    assert loss.fit_init_score(np.full(9, 0.1), None) == 0.1


def test_huber_delta_is_quantile_of_absolute_residuals():
    y, scores, weights = CASES[0].data()
    expected = np.quantile(abs(y - scores[0]), 0.7, weights=weights, method="inverted_cdf")
    assert losses.Huber(delta_quantile=0.7).adapt_to_scores(
        y, scores, weights, ThreadPool(1)
    ).delta == (expected,)


def test_huber_gradient_is_nonzero_when_most_residuals_are_zero():
    grad, _ = compute_gradients(losses.Huber(), np.r_[np.zeros(99), 5.0], np.zeros((1, 100)))
    assert grad[0, -1] < 0


def test_poisson_hess_factor_scales_only_hessian():
    y, scores, _ = REGRESSION[6].data()
    grad, hess = compute_gradients(losses.Poisson(), y, scores)
    np.testing.assert_array_equal(
        compute_gradients(losses.Poisson(2.0), y, scores), [grad, 2 * hess]
    )


def test_quantile_predictions_do_not_cross():
    scores = np.array([[1.0, 9], [2, 1], [3, 5]])
    predictions = losses.Quantile((0.9, 0.1, 0.5)).transform_scores(scores, ThreadPool(1))
    assert predictions.tolist() == [[3, 1, 2], [9, 1, 5]]


@pytest.mark.parametrize(
    ("loss", "inverse_link"),
    [
        (losses.Gamma(), np.exp),
        (losses.CrossEntropy(), expit),
        (losses.Exponential(), lambda f: np.c_[expit(-2 * f), expit(2 * f)]),
    ],
)
def test_transform_scores_applies_inverse_link(loss, inverse_link):
    scores = np.linspace(-300, 300, N_ROWS)
    predictions = loss.transform_scores(scores[None], ThreadPool(1))
    np.testing.assert_allclose(predictions, inverse_link(scores), rtol=1e-13)


def test_mean_residual_is_on_prediction_scale():
    scores, weights = np.log([[1.0, 3]]), np.array([1.0, 3])
    assert losses.Poisson().compute_mean_residual(
        np.array([2.0, 1]), scores, weights, ThreadPool(1)
    ) == (pytest.approx((1 + 3 * 2) / 4))
    assert losses.LogLoss(2, 1.0).compute_mean_residual(
        np.int32([0, 1]), scores, weights, ThreadPool(1)
    ) == (pytest.approx((0.5 + 3 * 0.25) / 4))


@pytest.mark.parametrize(
    ("loss", "invalid"),
    [
        (losses.Poisson(), -1e-9),
        (losses.Tweedie(1.5), -1),
        (losses.Gamma(), 0),
        (losses.SquaredLogError(), -1),
        (losses.CrossEntropy(), 1.5),
        (losses.FirstOrder(losses.Exponential()), 2),
    ],
)
@pytest.mark.parametrize("shape", [(6,), (6, 2)])
def test_out_of_range_target_raises(loss, invalid, shape):
    y = np.ones(shape)
    loss.check_target(y, "y_val")
    y[[2, 5]] = invalid
    with pytest.raises(ValueError, match=rf"{loss.name}.*y_val.* 2 row\(s\), first in row 2"):
        loss.check_target(y, "y_val")


def test_log_link_rejects_all_zero_targets():
    with pytest.raises(ValueError, match=r"poisson.*0 in every row"):
        losses.Poisson().fit_init_score(np.zeros(5), None)


def test_absent_label_has_init_probability_near_zero():
    baseline = losses.CrossEntropy().fit_init_score(np.array([[0.0, 0], [0, 1]], order="F"), None)
    np.testing.assert_allclose(expit(baseline), [0, 0.5], atol=1e-14)
    assert np.isfinite(baseline).all()


def test_multiple_quantiles_reject_multiple_targets():
    with pytest.raises(ValueError, match="multiple quantiles or multiple targets"):
        losses.Quantile((0.1, 0.9)).check_target(np.ones((5, 2)), "y")


def test_smoothed_absolute_error_width_is_median_residual():
    y, scores = np.random.default_rng(0).normal(size=(2, 1, 301))
    grad, hess, errors = np.empty_like(y), np.empty_like(y), scores - y
    loss = losses.SmoothedAbsoluteError().adapt_to_scores(y[0], scores, None, ThreadPool(1))
    loss.compute_gradients(y[0], scores, grad, hess, ThreadPool(1))
    width = np.median(abs(errors))
    slopes = (np.hypot(errors + 1e-6, width) - np.hypot(errors - 1e-6, width)) / 2e-6
    np.testing.assert_allclose(grad, slopes, atol=1e-8)
    np.testing.assert_allclose(hess, width * grad / errors)
