"""Sampling, dropout, continued training, stopping rules, callbacks and model inspection."""

import gc
import io
import pickle
import sys
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import reference
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import boostcore
from boostcore import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BoostClassifier,
    BoostRegressor,
    LGBMRegressor,
    XGBRegressor,
)
from boostcore._metrics import metrics

X, Y = reference.make_mixed_table(1500)
TRAIN, VAL = slice(1000), slice(1000, None)
VALIDATION = {"X_val": X[VAL], "y_val": Y[VAL]}


@pytest.mark.parametrize(
    ("estimator_class", "params"),
    [
        (BoostRegressor, {"sampling": "goss", "subsample": 0.4}),
        (BoostRegressor, {"sampling": "mvs", "subsample": 0.4}),
        (BoostRegressor, {"dropout": 0.1}),
        (XGBRegressor, {"sampling_method": "gradient_based", "subsample": 0.4}),
        (XGBRegressor, {"booster": "dart", "one_drop": True, "sample_type": "weighted"}),
        (LGBMRegressor, {"boosting_type": "goss"}),
        (LGBMRegressor, {"data_sample_strategy": "goss", "top_rate": 0.3}),
        (LGBMRegressor, {"boosting_type": "dart", "max_drop": 3, "skip_drop": 0.8}),
    ],
)
def test_samplers_and_dropout_change_model_but_not_its_quality(estimator_class, params):
    default, varied = (
        estimator_class(n_estimators=60, learning_rate=0.15, **overrides).fit(X[TRAIN], Y[TRAIN])
        for overrides in ({}, params)
    )
    assert (default.predict(X) != varied.predict(X)).any()
    assert varied.score(X[VAL], Y[VAL]) > default.score(X[VAL], Y[VAL]) - 0.08


def test_goss_rejects_subsample_of_one():
    with pytest.raises(ValueError, match=r"subsample must be below 1.*'goss'"):
        BoostRegressor(sampling="goss", subsample=1).fit(X, Y)


@pytest.mark.parametrize("y", [Y, np.digitize(Y, [0, 1])], ids=["numbers", "classes"])
def test_dropout_stops_early_at_model_of_its_best_round(y):
    estimator_class = BoostRegressor if y is Y else BoostClassifier
    model = estimator_class(
        n_estimators=300, dropout=0.3, learning_rate=0.6, early_stopping_rounds=8
    )
    model.fit(X[TRAIN], y[TRAIN], X_val=X[VAL], y_val=y[VAL])
    (curve,) = model.evals_result_["validation"].values()
    assert len(curve) == model.n_iter_ + 8
    stopped = getattr(model, "predict_proba", model.predict)(X[VAL])
    metric = metrics.LOG_LOSS if hasattr(model, "classes_") else metrics.RMSE
    assert metric.evaluate(y[VAL], stopped, None) == pytest.approx(min(curve))
    model.set_params(n_estimators=model.n_iter_, early_stopping_rounds=None).fit(X[TRAIN], y[TRAIN])
    np.testing.assert_array_equal(getattr(model, "predict_proba", model.predict)(X[VAL]), stopped)


@pytest.mark.parametrize(
    ("model", "name", "y"),
    [
        (BoostRegressor(categorical_features=[4, 5], category_encoding="sets"), "init_model", Y),
        (BoostRegressor(loss="poisson", subsample=0.5), "init_model", np.abs(Y)),
        (BoostClassifier(), "init_model", np.array(list("abc"))[np.digitize(Y, [0, 1])]),
        (XGBRegressor(), "xgb_model", Y),
        (LGBMRegressor(objective="l1"), "init_model", Y),
    ],
)
def test_continued_training_equals_single_fit(model, name, y):
    first = clone(model).set_params(n_estimators=8).fit(X, y)
    before = pickle.dumps(first)
    second = clone(first).fit(X, y, **{name: first})
    single_fit = clone(model).set_params(n_estimators=16).fit(X, y)
    assert second.n_iter_ == 16
    np.testing.assert_array_equal(second.apply(X), single_fit.apply(X))
    np.testing.assert_array_equal(second.predict(X), single_fit.predict(X))
    assert pickle.dumps(first) == before


def test_continued_training_keeps_columns_categories_and_classes():
    frame = pd.DataFrame({"g": list("abc") * 30, "x": np.arange(90) % 2})
    first = BoostClassifier(n_estimators=20).fit(frame, frame["g"])
    later = pd.DataFrame({"x": 0, "g": list("cb") * 20})
    second = BoostClassifier(n_estimators=5).fit(later, later["g"], init_model=first)
    assert second.predict(frame).tolist() == frame["g"].tolist()
    with pytest.raises(ValueError, match="label that training did not, such as 'z'"):
        second.fit(later, ["z", "b"] * 20, init_model=first)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (BoostRegressor(loss="poisson"), {}, "init_model was fitted under a loss with another"),
        (BoostRegressor(loss="quantile", quantiles=[0.1, 0.9]), {}, "init_model has 1 output"),
        (BoostRegressor(), {"offset": Y}, "init_model has no offset"),
        (BoostRegressor(), {"X": X[:, 1:]}, "5 features"),
        (BoostRegressor(exposure=0), {}, "exposure must be the same column as for init_model"),
        (BoostRegressor(categorical_features=[4]), {}, "4, which init_model took as ordered"),
        (BoostClassifier(), {}, "init_model is a regressor"),
        (BoostRegressor(), {"init_model": BoostRegressor()}, "init_model must be a fitted"),
    ],
)
def test_incompatible_init_model_raises(model, arguments, message):
    first = BoostRegressor(n_estimators=2).fit(X, Y)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(**{"X": X, "y": np.abs(Y), "init_model": first} | arguments)


def test_residual_tol_stops_fit():
    model = BoostRegressor(n_estimators=99, learning_rate=0.3, residual_tol=0.3).fit(X, Y)
    *_, before, last = (np.abs(stage - Y).mean() for stage in model.staged_predict(X))
    assert last < 0.3 <= before


@pytest.mark.parametrize("estimator_class", [BoostRegressor, AdaBoostRegressor])
def test_time_limit_stops_fit(estimator_class, monkeypatch):
    clock = SimpleNamespace(now=time.monotonic(), monotonic=lambda: clock.now)
    monkeypatch.setattr("boostcore._boosting.evaluation.time", clock)
    model = estimator_class(
        time_limit=2500, callbacks=[lambda _: setattr(clock, "now", clock.now + 1000)]
    )
    assert model.set_params(n_estimators=50).fit(X, Y).n_iter_ == 4


@pytest.mark.parametrize("estimator_class", [BoostRegressor, AdaBoostRegressor])
def test_callback_runs_each_round_and_can_stop_or_raise(estimator_class):
    seen = []

    def callback(progress):
        seen.append(
            (progress.n_rounds, progress.max_rounds, progress.history["validation"]["mae"][-1])
        )
        return progress.n_rounds == 3

    model = estimator_class(n_estimators=9, eval_metric="mae", callbacks=[callback]).fit(
        X, Y, **VALIDATION
    )
    curve = model.evals_result_["validation"]["mae"]
    assert seen == [(1, 9, curve[0]), (2, 9, curve[1]), (3, 9, curve[2])]
    with pytest.raises(ZeroDivisionError):
        model.set_params(callbacks=[lambda _: 1 / 0]).fit(X, Y)
    assert model.n_iter_ == 3


def test_score_function_metric_is_maximized():
    labels = np.where(Y > 0, "yes", "no")
    model = BoostClassifier(eval_metric=["auc", roc_auc_score], early_stopping_rounds=3)
    model.fit(X[TRAIN], labels[TRAIN], X_val=X[VAL], y_val=labels[VAL])
    curves = model.evals_result_["validation"]
    assert curves["roc_auc_score"] == pytest.approx(curves["auc"])
    assert model.n_iter_ == np.argmax(curves["auc"]) + 1 > 1


@pytest.mark.parametrize(
    ("metric", "message"), [(lambda y, p: np.nan, "is NaN"), (lambda y, p: p, "return a number")]
)
def test_invalid_metric_value_raises(metric, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BoostRegressor(eval_metric=metric, early_stopping_rounds=3).fit(X, Y, **VALIDATION)


@pytest.mark.parametrize(
    ("verbose", "is_terminal", "delay", "is_shown"),
    [
        (None, True, 0, True),
        (None, True, 1e9, False),
        (None, False, 0, False),
        (False, True, 0, False),
        (True, False, 1e9, True),
    ],
)
def test_progress_bar_visibility(verbose, is_terminal, delay, is_shown, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("boostcore._boosting.progress_bar.DELAY", delay)
    BoostRegressor(n_estimators=7, verbose=verbose).fit(X, Y)
    assert "7/7" in stream.getvalue() if is_shown else not stream.getvalue()


@pytest.mark.parametrize(
    "model",
    [
        BoostClassifier(n_estimators=6),
        boostcore.XGBClassifier(n_estimators=6),
        AdaBoostClassifier(n_estimators=6, max_splits=3),
    ],
)
def test_apply_and_feature_importances(model):
    model.fit(X, np.digitize(X[:, 2] + Y / 4, [-0.5, 0.5]))
    trees = model._ensemble.predictor.model
    expected = [reference.compute_leaf_indices(trees, tree, X) for tree in range(trees.n_trees)]
    np.testing.assert_array_equal(model.apply(X).T, expected)
    assert model.feature_importances_.argmax() == 2
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_apply_delegates_to_sklearn_trees():
    tree = DecisionTreeClassifier(max_depth=2, criterion="entropy")
    model = AdaBoostClassifier(tree, n_estimators=3).fit(X, Y > 0)
    np.testing.assert_array_equal(model.apply(X)[:, 2], model.estimators_[2].apply(X))


def test_implicit_sparse_entry_is_zero(regressor):
    step = np.repeat([0.0, 1.0], 50)
    regressor.fit(sparse.csr_array(step[:, None]), step)
    assert regressor.predict([[0.0], [1.0]]) == pytest.approx([0, 1], abs=1e-6)


def test_no_reference_to_data_is_kept():
    def objective(y, raw, weights):
        return (raw - y) * weights, weights

    arrays = X.copy(), Y.copy(), np.ones(len(Y)), Y / 2
    model = LGBMRegressor(n_estimators=2, objective=objective)
    model.fit(*arrays, eval_set=[arrays[:2]])
    references = [weakref.ref(array) for array in arrays]
    del arrays
    gc.collect()
    assert [reference() is None for reference in references] == [True] * 4
    assert model.n_iter_ == 2
