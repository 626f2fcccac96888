"""Argument formats and combinations that XGBoost and LightGBM scripts use."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

import boostcore
from boostcore import (
    GradientBoostingClassifier,
    LGBMClassifier,
    LGBMRanker,
    LGBMRegressor,
    XGBClassifier,
    XGBRegressor,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y_MULTICLASS = np.digitize(X[:, 0] + RNG.normal(size=200), [-0.5, 0.5])
Y_BINARY = np.minimum(Y_MULTICLASS, 1)
WEIGHTS = RNG.exponential(size=200)


@pytest.mark.parametrize("eval_weights", [None, WEIGHTS[::-1]])
def test_training_eval_set_inherits_weights_unless_overridden(eval_weights):
    model = LGBMClassifier(n_estimators=3)
    model.fit(X, Y_BINARY, WEIGHTS, eval_set=[(X, Y_BINARY)], eval_sample_weight=[eval_weights])
    expected = log_loss(
        Y_BINARY,
        model.predict_proba(X),
        sample_weight=WEIGHTS if eval_weights is None else eval_weights,
    )
    assert model.best_score_["training"]["binary_logloss"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "added", "names"),
    [
        ("AUC", None, ["auc"]),
        ("", None, ["binary_logloss"]),
        ("none", "auc, Binary_Error", ["auc", "binary_error"]),
    ],
)
def test_lightgbm_metrics_are_case_insensitive_and_comma_separated(metric, added, names):
    model = LGBMClassifier(n_estimators=2, metric=metric)
    model.fit(X, Y_BINARY, eval_set=[(X, Y_BINARY)], eval_metric=added)
    assert list(model.evals_result_["training"]) == names


@pytest.mark.parametrize(
    ("eval_set", "n_sets"),
    [(([X, Y_BINARY], [X, Y_BINARY]), 2), ((X, Y_BINARY), 1), ((list(X[:2]), [0, 1]), 1)],
)
def test_eval_set_tuple_is_one_pair_or_sequence_of_pairs(eval_set, n_sets):
    model = XGBClassifier(n_estimators=2).fit(X, Y_BINARY, eval_set=eval_set)
    assert len(model.evals_result()) == n_sets


def test_softmax_passes_labels_to_metric_function():
    y = np.array(["a", "b", "c"])[Y_MULTICLASS]
    model = XGBClassifier(n_estimators=3, objective="multi:softmax", eval_metric=accuracy_score)
    curves = model.fit(X, y, eval_set=[(X, y)]).evals_result()["validation_0"]
    assert list(curves) == ["mlogloss", "accuracy_score"]
    assert curves["accuracy_score"][-1] == model.score(X, y)


def test_lightgbm_predicts_leaves_and_takes_thread_count():
    model = LGBMClassifier(n_estimators=3, task="train", n_jobs=2).fit(X, Y_BINARY)
    np.testing.assert_array_equal(model.predict_proba(X, pred_leaf=True), model.apply(X))
    np.testing.assert_array_equal(model.predict_proba(X, num_threads=1), model.predict_proba(X))
    assert (model.n_jobs, model.num_threads) == (2, None)
    with pytest.raises(ValueError, match="num_threads must be an integer"):
        model.predict(X, num_threads="all")
    with pytest.raises(ValueError, match="task must be 'train'"):
        LGBMClassifier(task="refit").fit(X, Y_BINARY)


def test_lightgbm_objective_attribute():
    assert not hasattr(LGBMClassifier(), "objective_")
    assert LGBMClassifier(n_estimators=1).fit(X, Y_BINARY).objective_ == "binary"
    assert LGBMClassifier(n_estimators=1).fit(X, Y_MULTICLASS).objective_ == "multiclass"
    assert LGBMRegressor(n_estimators=1).fit(X, Y_BINARY).objective_ == "regression"
    assert LGBMRegressor(n_estimators=1, application="l1").fit(X, Y_BINARY).objective_ == "l1"
    assert LGBMRanker(n_estimators=1).fit(X, Y_BINARY, group=[200]).objective_ == "lambdarank"


@pytest.mark.parametrize("unit", [1, 1e12])
def test_mape_fits_medians_weighted_by_reciprocal_targets(unit):
    x, y = np.repeat([[0], [1]], 30, axis=0), unit * np.r_[[2, 10, 11] * 10, [40, 90, 99] * 10]
    model = LGBMRegressor(objective="mape", n_estimators=9, learning_rate=1)
    model.fit(x, y, eval_set=[(x, y)])
    assert model.predict([[0], [1]]) == pytest.approx([2 * unit, 40 * unit])
    expected = np.mean(np.abs(model.predict(x) - y) / y)
    assert model.best_score_["training"] == {"mape": pytest.approx(expected)}


def test_multiclassova_is_binary_model_for_each_class():
    model = LGBMClassifier(n_estimators=4, objective="multiclassova").fit(X, Y_MULTICLASS, WEIGHTS)
    for label, probabilities in enumerate(model.predict_proba(X).T):
        binary = LGBMClassifier(n_estimators=4).fit(X, np.equal(Y_MULTICLASS, label), WEIGHTS)
        assert probabilities == pytest.approx(binary.predict_proba(X)[:, 1])


def test_lightgbm_metrics_apply_across_tasks():
    model = LGBMClassifier(n_estimators=3, metric="mse,mae,rmse").fit(
        X, Y_BINARY, eval_set=[(X, Y_BINARY)]
    )
    errors = model.predict_proba(X)[:, 1] - Y_BINARY
    squared = np.mean(errors**2)
    expected = {"l2": squared, "l1": np.abs(errors).mean(), "rmse": squared**0.5}
    assert model.best_score_["training"] == pytest.approx(expected)
    model = LGBMRegressor(n_estimators=3, metric="auc,binary").fit(
        X, Y_BINARY, eval_set=[(X, Y_BINARY)]
    )
    probabilities = model.predict(X)
    expected = {
        "auc": roc_auc_score(Y_BINARY, probabilities),
        "binary_logloss": log_loss(Y_BINARY, probabilities),
    }
    assert model.best_score_["training"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LGBMRegressor(metric="auc"), "'auc' needs validation targets from 0 to 1"),
        (XGBRegressor(eval_metric="logloss"), "'logloss' needs validation targets from 0 to 1"),
        (LGBMClassifier(metric="l2"), "must be one of .*got 'l2'"),
        (XGBClassifier(eval_metric="error@0.7"), "must be one of .*got 'error@0.7'"),
        (XGBRegressor(eval_metric="error@nan"), "whose @ suffix is invalid"),
        (XGBRegressor(scale_pos_weight=2), "scale_pos_weight needs a y of two classes"),
        (XGBRegressor(importance_type="cover"), "importance_type must be one of"),
    ],
)
def test_param_incompatible_with_target_raises(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y_MULTICLASS, eval_set=[(X, Y_MULTICLASS)])


def test_get_xgb_params_resolves_aliases():
    params = XGBRegressor(eta=0.05).get_xgb_params()
    assert params["learning_rate"] == 0.05
    assert "eta" not in params


def test_warm_start_without_new_rounds_validates_data():
    model = GradientBoostingClassifier(n_estimators=2, warm_start=True).fit(X, Y_BINARY)
    before = model.predict_proba(X)
    for bad_X, bad_y, message in [
        (X[:, :2], Y_BINARY, "features|columns"),
        (X, Y_BINARY[:9], "200 rows, but y has 9"),
        (X, Y_MULTICLASS, "2"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(bad_X, bad_y)
    np.testing.assert_array_equal(model.fit(X, Y_BINARY).predict_proba(X), before)


@pytest.mark.parametrize(("unit", "weight"), [(1, 1), (1e-12, 9), (1e12, 0.1)])
def test_lightgbm_gamma_counts_leaf_rows_by_hessian(unit, weight):
    x = np.repeat([[0], [1]], [30, 170], axis=0)
    y = unit * np.where(x[:, 0], 1, 0.2)  # the 30 small targets have the hessian sum of 6.8 rows
    for n_rows, n_splits in (7, 1), (8, 0):
        model = LGBMRegressor(objective="gamma", n_estimators=1, min_child_samples=n_rows)
        assert model.fit(x, y, np.full(200, weight)).feature_importances_.sum() == n_splits


def test_monotone_constraint_requires_constrained_init_model():
    x = np.linspace(0, 1, 100)[:, None]
    increasing = boostcore.BoostRegressor(n_estimators=2, monotone_constraints={0: 1})
    constrained = clone(increasing).fit(x, x[:, 0], init_model=clone(increasing).fit(x, x[:, 0]))
    assert clone(increasing).fit(x, x[:, 0], init_model=constrained).n_iter_ == 6
    unconstrained = boostcore.BoostRegressor(n_estimators=2).fit(x, x[:, 0], init_model=constrained)
    with pytest.raises(ValueError, match="monotone_constraints cannot hold for column 0"):
        increasing.fit(x, x[:, 0], init_model=unconstrained)


def test_duplicate_metric_names_raise():
    x = np.arange(20.0)
    model = boostcore.BoostRegressor(eval_metric=[lambda y, p: 1.0, lambda y, p: 2.0])
    with pytest.raises(ValueError, match="two metrics called '<lambda>'"):
        model.fit(x[:, None], x, X_val=x[:, None], y_val=x)


def test_continued_fit_with_offset_equals_single_fit():
    x, y, offset = np.random.default_rng(0).normal(size=(3, 300))
    model = boostcore.BoostRegressor(loss="absolute_error", learning_rate=np.float32(1))
    single_fit = clone(model).set_params(n_estimators=40).fit(x[:, None], y, offset=offset)
    half = clone(model.set_params(n_estimators=20)).fit(x[:, None], y, offset=offset)
    model.fit(x[:, None], y, offset=offset, init_model=half)
    np.testing.assert_array_equal(model._model.value, single_fit._model.value)


@pytest.mark.parametrize("name", ["Boost", "LGBM", "GradientBoosting", "AdaBoost"])
def test_class_dependent_weights_do_not_leak_through_id_column(name):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=4000), "id": [f"u{i}" for i in range(4000)]})
    y = frame.x.to_numpy() + rng.normal(size=4000) > 1
    model = getattr(boostcore, f"{name}Classifier")(n_estimators=20)
    with_id, without = (
        model.fit(X[:2000], y[:2000], sample_weight=1 + 4 * y[:2000]).predict_proba(X[2000:])
        for X in (frame, frame[["x"]])
    )
    np.testing.assert_array_equal(with_id, without)
