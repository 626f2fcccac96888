"""Callbacks, metrics, aliases and prediction options of the XGBoost and LightGBM APIs."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import reference
from scipy import sparse
from sklearn.base import clone

import boostcore
from boostcore import LGBMClassifier, LGBMRegressor, XGBRegressor
from boostcore._estimators.params import get_declarations

X, Y = reference.make_mixed_table(1500)
TRAIN, VAL = (X[:1000], Y[:1000]), (X[1000:], Y[1000:])


def create_lightgbm_stub(name, **attributes):
    """Return a stub with the class name, module and attributes of a LightGBM callback."""
    return type(name, (), {"__module__": "lightgbm.callback", **attributes})()


@pytest.mark.parametrize("use_boostcore_callbacks", [True, False])
def test_lightgbm_callbacks(use_boostcore_callbacks, capsys):
    record = {"stale": 1}
    callbacks = [
        boostcore.early_stopping(5),
        boostcore.log_evaluation(10),
        boostcore.record_evaluation(record),
        boostcore.reset_parameter(learning_rate=[0.4] * 100),
    ]
    if not use_boostcore_callbacks:
        stopping = {"stopping_rounds": 5, "first_metric_only": False, "min_delta": 0.0}
        callbacks = [
            create_lightgbm_stub("_EarlyStoppingCallback", **stopping),
            create_lightgbm_stub("_LogEvaluationCallback", period=10),
            create_lightgbm_stub("_RecordEvaluationCallback", eval_result=record),
            create_lightgbm_stub("_ResetParameterCallback", kwargs={"learning_rate": [0.4] * 100}),
        ]
    model = LGBMRegressor().fit(*TRAIN, eval_set=[VAL, TRAIN], callbacks=callbacks)
    curve = record["valid_0"]["l2"]
    assert record == model.evals_result_
    assert list(record) == ["valid_0", "training"]
    assert model.best_iteration_ == np.argmin(curve) + 1 == len(curve) - 5
    assert model.best_score_["valid_0"] == {"l2": min(curve)}
    assert capsys.readouterr().out.startswith(f"[10]\tvalid_0's l2: {curve[9]:g}\ttraining's l2")
    expected = LGBMRegressor(learning_rate=0.4, n_estimators=model.best_iteration_).fit(*TRAIN)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))


@pytest.mark.parametrize(("first_metric_only", "n_kept"), [(False, 1), (True, 20)])
def test_lightgbm_stops_when_any_metric_stops_improving(first_metric_only, n_kept):
    def flat(y, predictions, weights):
        return "flat", float(weights[0]), True

    model = LGBMRegressor(
        n_estimators=20, early_stopping_round=3, first_metric_only=first_metric_only
    )
    weights = [np.full(500, 2)]
    model.fit(*TRAIN, eval_set=[VAL], eval_sample_weight=weights, eval_metric=[flat, "mae"])
    assert list(model.evals_result_["valid_0"]) == ["l1", "l2", "flat"]
    assert (model.n_estimators_, model.best_score_["valid_0"]["flat"]) == (n_kept, 2)


def test_lightgbm_metric_replaces_default_metric():
    labels = np.digitize(Y, [0, 1])
    for metric, expected in [
        (None, ["multi_logloss"]),
        ("auc,binary_error", ["auc", "multi_error"]),
        ("None", []),
    ]:
        model = LGBMClassifier(n_estimators=2, metric=metric)
        model.fit(X, labels, eval_X=X[:99], eval_y=labels[:99])
        assert list(model.evals_result_["valid_0"]) == expected


def test_lightgbm_detects_training_data_in_eval_set():
    model = LGBMRegressor(n_estimators=2).fit(*TRAIN, eval_set=[TRAIN, VAL, TRAIN])
    assert list(model.evals_result_) == ["training", "valid_1", "valid_2"]


@pytest.mark.parametrize("callbacks", [None, [boostcore.early_stopping(3)]])
def test_lightgbm_does_not_stop_on_training_rows(callbacks):
    # AUC is 1 from the first round, so it never improves.
    y = X[:, 4] == X[0, 4]
    model = LGBMClassifier(n_estimators=12, metric="auc", early_stopping_rounds=3)
    model.fit(X, y, eval_set=[(X, y)], callbacks=callbacks)
    assert model.evals_result_["training"]["auc"] == [1] * 12
    assert model.n_estimators_ == 12


def test_lightgbm_predicts_with_round_range():
    model = LGBMClassifier(n_estimators=6).fit(X, Y > 0, categorical_feature=[4, 5])
    stages = list(model.staged_decision_function(X))
    np.testing.assert_array_equal(model.predict(X, raw_score=True, num_iteration=4), stages[3])
    np.testing.assert_array_equal(model.predict_proba(X, True, num_iteration=99), stages[5])
    assert model.predict(X, raw_score=True, start_iteration=2) == pytest.approx(
        stages[5] - stages[1]
    )
    leaves = model.predict(X, pred_leaf=True, start_iteration=1, num_iteration=2)
    np.testing.assert_array_equal(leaves, model.apply(X)[:, 1:3])
    assert model.feature_importances_.sum() == 6 * 30


def test_lightgbm_names_columns_of_array():
    model, names = LGBMRegressor(n_estimators=3), list("abcdef")
    expected = model.fit(X, Y, categorical_feature=[5]).predict(X)
    assert model.feature_name_[5] == "Column_5"
    model.fit(X, Y, feature_name=names, categorical_feature=["f"])
    assert model.feature_name_ == names
    np.testing.assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("estimator_class", [XGBRegressor, LGBMRegressor])
def test_alias_equals_canonical_parameter(estimator_class):
    def predictions(**params):
        return clone(estimator_class(n_estimators=3, **params)).fit(X, Y).predict(X)

    expected = predictions(learning_rate=0.5, random_state=4, subsample=0.5, reg_lambda=9)
    aliased = predictions(eta=0.5, seed=4, subsample=0.5, **{"lambda": 9})
    np.testing.assert_array_equal(aliased, expected)
    with pytest.raises(ValueError, match=r"learning_rate=0.2 and eta=0.5 are the same"):
        predictions(eta=0.5, learning_rate=0.2)


def test_unsupported_value_raises():
    LGBMRegressor(n_estimators=1, extra_trees=False).fit(X, Y)
    with pytest.raises(ValueError, match="extra_trees must be False"):
        LGBMRegressor(extra_trees=True).fit(X, Y)
    with pytest.raises(TypeError, match="cegb_tradeoff"):
        LGBMRegressor(cegb_tradeoff=2)
    with pytest.raises(ValueError, match=r"iteration_range must lie within.*\(0, 2\)"):
        XGBRegressor(n_estimators=2).fit(X, Y).predict(X, iteration_range=(0, 3))


def test_xgboost_prints_only_with_verbose(capsys):
    model = XGBRegressor(n_estimators=4).fit(*TRAIN, eval_set=[VAL])
    assert capsys.readouterr() == ("", "")
    model.fit(*TRAIN, eval_set=[VAL], verbose=2)
    assert re.findall(r"\[(\d)\]\tvalidation_0-rmse:", capsys.readouterr().out) == ["0", "2", "3"]


def test_xgboost_missing_marker_in_sparse_matrix():
    with_marker, model = np.nan_to_num(X, nan=-999), XGBRegressor(n_estimators=3)
    expected = model.fit(X, Y).predict(X)
    model.set_params(missing=-999).fit(sparse.csc_array(with_marker), Y)
    np.testing.assert_array_equal(model.predict(with_marker), expected)
    with pytest.raises(ValueError, match="missing=0 would make a sparse X dense"):
        model.set_params(missing=0).fit(sparse.csc_array(with_marker), Y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_xgboost_missing_marker_does_not_copy_in_predict(dtype):
    rows = np.tile(X, (50_000 // len(X), 4)).astype(dtype)
    with_marker, y = np.nan_to_num(rows, nan=-99.9), np.resize(Y, len(rows))
    expected = XGBRegressor(n_estimators=3).fit(rows, y).predict(rows)
    model = XGBRegressor(n_estimators=3, missing=-99.9, n_jobs=1).fit(with_marker, y)
    tracemalloc.start()
    predictions = model.predict(with_marker)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(predictions, expected)
    assert peak < with_marker.nbytes / 2


@pytest.mark.parametrize(
    ("family", "column"), [("XGB", 2), ("LGBM", 3), ("GradientBoosting", 4), ("CatBoost", 2)]
)
def test_docs_table_matches_param_declarations(family, column):
    name = "catboost" if family == "CatBoost" else "switching"
    page = (Path(__file__).parents[2] / f"docs/{name}.md").read_text("utf-8")
    table = page.partition("## Parameters")[2].partition("\n## ")[0]
    rows = [line.split("|") for line in table.splitlines() if line.startswith("| ")][1:]
    treatments = {n: row[1].strip() for row in rows for n in re.findall(r"`(\w+)`", row[column])}
    for name in filter(lambda name: name.startswith(family), boostcore.__all__):
        estimator_class = getattr(boostcore, name)
        for parameter in set(estimator_class().get_params()) - {
            "sigmoid"
        }:  # which depends on the task
            for key, label in [
                ("alias_of", "Aliases"),
                ("check", "Ignored"),
                ("only", "Refused"),
            ]:
                is_declared = parameter in get_declarations(estimator_class, key)
                assert treatments[parameter].startswith(label) == is_declared, parameter
