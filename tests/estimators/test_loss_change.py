"""Early stopping on a custom loss, against the same loss computed from its formula."""

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

from boostcore import (
    BoostClassifier,
    BoostRanker,
    BoostRegressor,
    LGBMRanker,
    LGBMRegressor,
    XGBRegressor,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1600, 4))
# The mean is constant, so RMSE is lowest in the first rounds. Only the spread depends on X.
Y = RNG.normal(size=1600) * np.where(X[:, 0] > 0, 5, 0.5)
# The survival time, negated for a censored row.
TIMES = RNG.exponential(np.exp(-X[:, 0])) * np.where(RNG.random(1600) < 0.7, 1, -1)
TRAIN, VAL = slice(800), slice(800, None)


class Expectile:
    def compute_loss(self, y, raw, sample_weight=None):
        return np.average(self.hessian(y, raw) * (raw - y) ** 2 / 2, weights=sample_weight)

    def gradient(self, y, raw):
        return self.hessian(y, raw) * (raw - y)

    def hessian(self, y, raw):
        return np.where(y > raw, 1.9, 0.1)


class Cox:
    def compute_loss(self, y, raw):
        order = np.argsort(-np.abs(y))
        return np.mean((np.logaddexp.accumulate(raw[order]) - raw[order]) * (y[order] > 0))

    def gradient(self, y, raw):
        return self.hessian(y, raw) - (y > 0)

    def hessian(self, y, raw):
        order, hazard = np.argsort(np.abs(y)), np.empty(len(y))
        hazard[order] = np.cumsum((y[order] > 0) / np.exp(raw[order])[::-1].cumsum()[::-1])
        return np.exp(raw) * hazard


class Squared:
    def gradient(self, y, raw):
        return raw - y

    def hessian(self, y, raw):
        return np.ones_like(raw)


def compute_expectile_derivatives(y, raw):
    return Expectile().gradient(y, raw), Expectile().hessian(y, raw)


def assert_curve_matches(curve, losses):
    expected = np.subtract(losses, losses[0])
    np.testing.assert_allclose(curve[: len(losses)], expected, atol=1e-3 * np.ptp(expected))


@pytest.mark.parametrize(("loss", "y", "max_ratio"), [(Expectile(), Y, 0.9), (Cox(), TIMES, 0.96)])
def test_default_fit_stops_on_custom_loss(loss, y, max_ratio):
    model = BoostRegressor(loss=loss, n_jobs=1).fit(X[TRAIN], y[TRAIN])
    by_formula = clone(model).set_params(eval_metric=loss.compute_loss).fit(X[TRAIN], y[TRAIN])
    assert_curve_matches(
        model.evals_result_["validation"]["loss_change"],
        by_formula.evals_result_["validation"]["compute_loss"][:20],
    )
    actual, expected = (loss.compute_loss(y[VAL], m.predict(X[VAL])) for m in (model, by_formula))
    constants = np.linspace(0, 6, 13)
    null_loss = min(loss.compute_loss(y[VAL], np.full(800, value)) for value in constants)
    assert actual == pytest.approx(expected, rel=0.02)
    assert actual < max_ratio * null_loss


def test_curve_is_weighted_and_follows_mean_of_boosters():
    weights = np.random.default_rng(1).integers(3, size=800)
    model = BoostRegressor(loss=Expectile(), n_estimators=9, n_members=2, n_jobs=1)
    model.fit(X[TRAIN], Y[TRAIN], X_val=X[VAL], y_val=Y[VAL], sample_weight_val=weights)
    losses = [Expectile().compute_loss(Y[VAL], p, weights) for p in model.staged_predict(X[VAL])]
    assert_curve_matches(model.evals_result_["validation"]["loss_change"], losses)


def test_curve_sums_over_classes():
    class Multinomial:
        def gradient(self, y, raw):
            return softmax(raw, axis=1) - np.eye(3)[y]

        def hessian(self, y, raw):
            return softmax(raw, axis=1) * (1 - softmax(raw, axis=1))

    y = np.digitize(X[:, 0] + Y / 9, [-0.5, 0.5])
    model = BoostClassifier(loss=Multinomial(), n_estimators=6, n_jobs=1)
    model.fit(X[TRAIN], y[TRAIN], X_val=X[VAL], y_val=y[VAL])
    losses = [log_loss(y[VAL], p) for p in model.staged_predict_proba(X[VAL])]
    assert_curve_matches(model.evals_result_["validation"]["loss_change"], losses)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_relative_tolerance_does_not_stop_early_on_noiseless_data(scale):
    y = scale * (3 * (X[:, 0] > 0) + 0.1 * (X[:, 1] > 0))
    custom, built_in = (
        BoostRegressor(loss=loss, eval_metric=metric, n_members=2, n_jobs=1).fit(X[:400], y[:400])
        for loss, metric in [(Squared(), None), ("squared_error", "mse")]
    )
    assert 0.9 * built_in.n_iter_ < custom.n_iter_ < 3 * built_in.n_iter_


@pytest.mark.parametrize(
    ("model", "metric_names"),
    [(XGBRegressor(), ["rmse", "loss_change"]), (LGBMRegressor(metric="None"), ["loss_change"])],
)
def test_custom_objective_is_monitored_for_early_stopping(model, metric_names):
    model.set_params(objective=compute_expectile_derivatives, early_stopping_rounds=5, max_depth=1)
    (curves,) = model.fit(X[TRAIN], Y[TRAIN], eval_set=[(X[VAL], Y[VAL])]).evals_result_.values()
    losses = [Expectile().compute_loss(Y[VAL], p) for p in model.staged_predict(X[VAL])]
    assert list(curves) == metric_names
    assert_curve_matches(curves["loss_change"], losses)
    assert model.n_iter_ == np.argmin(curves["loss_change"]) + 1 > 5


def test_lightgbm_keeps_its_documented_default_metric():
    model = LGBMRegressor(objective=compute_expectile_derivatives, n_estimators=2)
    model.fit(X[TRAIN], Y[TRAIN], eval_set=[(X[VAL], Y[VAL])])
    assert list(model.evals_result_["valid_0"]) == ["l2"]


def test_ranking_objective_gets_validation_query_sizes():
    def compute_listwise_derivatives(y, raw, weights, sizes):
        p = np.concatenate([softmax(query) for query in np.split(raw, np.cumsum(sizes)[:-1])])
        return p - y, p * (1 - p)

    scores = (X[:, 0] + Y / 9).reshape(-1, 8)
    y = (scores == scores.max(axis=1, keepdims=True)).ravel().astype(float)
    model = LGBMRanker(objective=compute_listwise_derivatives, metric="None", n_estimators=6)
    model.fit(
        X[400:], y[400:], group=[8] * 150, eval_set=[(X[:400], y[:400])], eval_group=[[8] * 50]
    )
    losses = [
        (logsumexp(p.reshape(-1, 8), axis=1).sum() - p @ y[:400]) / 400
        for p in model.staged_predict(X[:400])
    ]
    assert_curve_matches(model.evals_result_["valid_0"]["loss_change"], losses)


def test_native_ranker_evaluates_its_custom_loss():
    y, qid = np.digitize(X[:, 0], [-1, 0, 1]), np.arange(800) // 8
    model = BoostRanker(loss=Squared(), n_estimators=5, n_jobs=1)
    model.fit(X[TRAIN], y[TRAIN], qid=qid, X_val=X[VAL], y_val=y[VAL], qid_val=qid)
    losses = [np.mean((p - y[VAL]) ** 2) / 2 for p in model.staged_predict(X[VAL])]
    assert_curve_matches(model.evals_result_["validation"]["loss_change"], losses)


def test_loss_that_holds_training_rows_falls_back_with_warning():
    model = XGBRegressor(objective=lambda y, raw: (raw - Y[TRAIN], np.ones(800)), n_estimators=2)
    with pytest.warns(UserWarning, match="failed on the 50 validation rows.*Set eval_metric"):
        model.fit(X[TRAIN], Y[TRAIN], eval_set=[(X[:50], Y[:50])])
    assert list(model.evals_result_["validation_0"]) == ["rmse"]


def test_metric_direction_follows_loss_where_y_is_not_best_score():
    def compute_concordance(y, risk):
        is_comparable = (y[:, None] > 0) & (y[:, None] < np.abs(y))
        return np.sign(risk[:, None] - risk)[is_comparable].mean()

    model = BoostRegressor(loss=Cox(), eval_metric=compute_concordance, early_stopping_rounds=3)
    model.set_params(n_estimators=30, max_depth=1, n_jobs=1)
    model.fit(X[TRAIN], TIMES[TRAIN], X_val=X[-200:], y_val=TIMES[-200:])
    curve = model.evals_result_["validation"]["compute_concordance"]
    assert model.n_iter_ == np.argmax(curve) + 1 > 1


def test_focal_loss_trains_despite_negative_hessians():
    negative_counts = []

    class Focal:
        def gradient(self, y, raw):
            sign = 2 * y - 1
            p = expit(sign * raw)
            return sign * (1 - p) ** 2 * (2 * p * np.log(p) + p - 1)

        def hessian(self, y, raw):
            values = (self.gradient(y, raw + 1e-5) - self.gradient(y, raw - 1e-5)) / 2e-5
            negative_counts.append((values < 0).sum())
            return values

    y = X[:, 0] + X[:, 1] + Y / 9 > 3
    model = BoostClassifier(loss=Focal(), n_jobs=1).fit(X[TRAIN], y[TRAIN])
    baseline = BoostClassifier(n_jobs=1).fit(X[TRAIN], y[TRAIN])
    actual, expected = (
        roc_auc_score(y[VAL], m.decision_function(X[VAL])) for m in (model, baseline)
    )
    assert max(negative_counts) > 0
    assert actual > expected - 0.02


def test_cauchy_loss_trains_despite_negative_hessians():
    def compute_cauchy_derivatives(y, raw):
        error = raw - y
        return error / (1 + error**2), (1 - error**2) / (1 + error**2) ** 2

    y = 2 * np.sign(X[:, 0]) + np.random.default_rng(1).standard_cauchy(1600) / 5
    model = XGBRegressor(objective=compute_cauchy_derivatives, max_depth=1, n_estimators=30)
    assert np.median(np.abs(model.fit(X, y).predict(X) - 2 * np.sign(X[:, 0]))) < 0.05
