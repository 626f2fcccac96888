"""Metric functions and scorers in `eval_metric`, and metrics that are undefined."""

from functools import partial

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.metrics import get_scorer, make_scorer

import boostcore
from boostcore import (
    AdaBoostClassifier,
    BoostClassifier,
    BoostRanker,
    BoostRegressor,
    CatBoostClassifier,
    LGBMClassifier,
    XGBClassifier,
    XGBRegressor,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4))
Y = X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(0, 0.5, 600)
BINARY, MULTICLASS, COUNTS = (Y > 0) * 1, np.digitize(Y, [-0.5, 0.5]), RNG.poisson(np.exp(Y / 2))
MULTILABEL = np.c_[BINARY, X[:, 1] > 0]
TRAIN, VAL = slice(400), slice(400, None)


def fit_and_get_curve(model, y, y_val=None, **arguments):
    """Return the last metric's values on the validation rows."""
    y_val = y[VAL] if y_val is None else y_val
    if type(model).__name__.startswith(("Boost", "Ada")):
        arguments |= {"X_val": X[VAL], "y_val": y_val}
    else:
        arguments["eval_set"] = [(X[VAL], y_val)]
    (curves,) = model.fit(X[TRAIN], y[TRAIN], **arguments).evals_result_.values()
    return list(curves.values())[-1]


def assert_direction(model, y, select_best):
    curve = fit_and_get_curve(model.set_params(n_estimators=12, early_stopping_rounds=12), y)
    assert np.argmax(curve) != np.argmin(curve)
    assert model.n_iter_ == select_best(curve) + 1


def compute_gini(y, p):
    return 2 * metrics.roc_auc_score(y, p) - 1


def compute_calibration_error(y, p):
    return np.abs(np.bincount((5 * p).astype(int), y - p)).sum() / len(y)


@pytest.mark.parametrize(
    "estimator_class", [BoostClassifier, XGBClassifier, CatBoostClassifier, AdaBoostClassifier]
)
def test_gini_is_maximized(estimator_class):
    assert_direction(estimator_class(eval_metric=compute_gini), BINARY, np.argmax)


@pytest.mark.parametrize(
    ("estimator_class", "y", "metric", "select_best"),
    [
        (BoostClassifier, MULTICLASS, partial(metrics.roc_auc_score, multi_class="ovr"), np.argmax),
        (BoostClassifier, MULTICLASS, lambda y, p: metrics.log_loss(y, p), np.argmin),
        (BoostClassifier, MULTILABEL, compute_gini, np.argmax),
        (BoostClassifier, BINARY, lambda y, p: metrics.precision_score(y, p > 0.5), np.argmax),
        (BoostClassifier, BINARY, compute_calibration_error, np.argmin),
        (BoostRegressor, Y, lambda y, p: np.corrcoef(y, p)[0, 1], np.argmax),
        (BoostRegressor, Y, lambda y, p: -np.abs(y - p).mean(), np.argmax),
        (BoostRegressor, Y, lambda y, p: abs(np.mean(y - p)), np.argmin),
        (partial(BoostRegressor, loss="poisson"), COUNTS, metrics.mean_poisson_deviance, np.argmin),
    ],
)
def test_direction_is_inferred(estimator_class, y, metric, select_best):
    assert_direction(estimator_class(eval_metric=metric), y, select_best)


def test_direction_is_inferred_on_raw_scores():
    classifier = XGBClassifier(
        objective=lambda y, raw: (expit(raw) - y, expit(raw) * expit(-raw)),
        eval_metric=lambda y, raw: np.mean((raw > 0) == y),
    )
    assert_direction(classifier, BINARY, np.argmax)
    regressor = XGBRegressor(
        objective=lambda y, raw: (np.exp(raw) - y, np.exp(raw)),
        eval_metric=lambda y, raw: metrics.mean_poisson_deviance(y, np.exp(raw)),
    )
    assert_direction(regressor, COUNTS, np.argmin)


def test_direction_is_inferred_for_queries():
    model = BoostRanker(eval_metric=lambda y, p: y[p.argmax()], early_stopping_rounds=9)
    model.set_params(n_estimators=9, max_depth=2)
    queries = {"qid": np.arange(400) // 5, "qid_val": np.arange(200) // 5}
    curve = fit_and_get_curve(model, MULTICLASS, **queries)
    assert model.n_iter_ == np.argmax(curve) + 1 > 1


def test_explicit_direction_overrides_inferred_one():
    metric = partial(compute_gini)
    metric.greater_is_better = False
    assert_direction(BoostClassifier(eval_metric=metric), BINARY, np.argmin)


@pytest.mark.parametrize("metric", [lambda y, p: np.mean(p - y), lambda y, p: np.mean(y <= p)])
def test_unknown_direction_is_error_only_if_early_stopping_needs_it(metric):
    model = BoostRegressor(eval_metric=[metric, "rmse"], n_estimators=3, early_stopping_rounds=3)
    assert len(fit_and_get_curve(model, Y)) == 3
    with pytest.raises(ValueError, match=r"cannot infer its direction.*greater_is_better"):
        fit_and_get_curve(model.set_params(eval_metric=metric), Y)
    model.set_params(callbacks=[boostcore.callback.EarlyStopping(rounds=3, maximize=True)])
    assert np.argmax(fit_and_get_curve(model, Y)) + 1 == model.n_iter_


@pytest.mark.parametrize(
    ("estimator_class", "y", "scorer"),
    [
        (BoostClassifier, BINARY, get_scorer("roc_auc")),
        (BoostClassifier, np.where(BINARY, "b", "a"), make_scorer(metrics.f1_score, pos_label="a")),
        (BoostClassifier, MULTILABEL, get_scorer("f1_macro")),
        (XGBClassifier, MULTICLASS, get_scorer("neg_log_loss")),
        (CatBoostClassifier, MULTICLASS, get_scorer("balanced_accuracy")),
        (AdaBoostClassifier, MULTICLASS, get_scorer("accuracy")),
        (BoostRegressor, Y, make_scorer(metrics.max_error, greater_is_better=False)),
    ],
)
def test_scorer_is_maximized_and_equals_its_value_on_model(estimator_class, y, scorer):
    model = estimator_class(eval_metric=scorer, n_estimators=8, early_stopping_rounds=8)
    assert max(fit_and_get_curve(model, y)) == pytest.approx(scorer(model, X[VAL], y[VAL]))


def test_lightgbm_takes_scorer_with_weights():
    model, scorer, weights = LGBMClassifier(n_estimators=3), get_scorer("accuracy"), 1 + COUNTS[VAL]
    curve = fit_and_get_curve(model, BINARY, eval_metric=scorer, eval_sample_weight=[weights])
    assert curve[-1] == pytest.approx(model.score(X[VAL], BINARY[VAL], weights))


@pytest.mark.parametrize(
    ("model", "y", "y_val", "reason"),
    [
        (BoostClassifier(eval_metric="auc"), BINARY, np.zeros(200), "every class"),
        (BoostClassifier(eval_metric="auc"), MULTICLASS, BINARY[VAL], "every class"),
        (AdaBoostClassifier(eval_metric="auc"), BINARY, np.ones(200), "every class"),
        (XGBClassifier(eval_metric="aucpr"), BINARY, np.zeros(200), "every class"),
        (LGBMClassifier(metric="auc"), BINARY, np.zeros(200), "every class"),
        (CatBoostClassifier(eval_metric="Recall"), BINARY, np.zeros(200), "positive class"),
        (BoostRegressor(eval_metric="r2"), Y, np.ones(200), "not all equal"),
        (BoostRegressor(eval_metric="rmsle"), Y, Y[VAL], "above -1"),
        (BoostRegressor(eval_metric="gamma_deviance"), COUNTS, COUNTS[VAL], "above 0"),
    ],
)
def test_undefined_metric_is_nan_unless_monitored(model, y, y_val, reason, tmp_path):
    options = {"use_best_model": False} if isinstance(model, CatBoostClassifier) else {}
    curve = fit_and_get_curve(model.set_params(n_estimators=3), y, y_val, **options)
    np.testing.assert_array_equal(curve, [np.nan] * 3)
    model.save(tmp_path / "model.boost")
    np.testing.assert_equal(
        boostcore.load(tmp_path / "model.boost").evals_result_, model.evals_result_
    )
    with pytest.raises(ValueError, match=f"is NaN, so early stopping.*{reason}"):
        fit_and_get_curve(model.set_params(early_stopping_rounds=2), y, y_val)
