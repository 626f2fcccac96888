"""Tests `explain`, and the equivalent LightGBM and CatBoost methods."""

import pickle
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

import boostcore
from boostcore.ensemble._adaboost import ALGORITHMS

RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(300, 4))
TARGET = X[:, 0] * X[:, 1] + X[:, 2]
LABEL = np.array(["low", "mid", "top"])[np.digitize(TARGET, [-0.5, 0.5])]
FRAME = pd.DataFrame({
    "size": np.where(X[:, 3] > 1, np.nan, X[:, 0]),
    "town": np.array(["a", "b", None], object)[np.digitize(X[:, 2], [0, 1])],
    "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(300) % 9, "D"),
    7: np.exp(X[:, 1]),
})  # fmt: skip
FEW_ROUNDS = {"n_estimators": 5}


def sum_contributions(explanation):
    return explanation.base_values + explanation.values.sum(axis=1)


@pytest.mark.parametrize("labels", [LABEL, TARGET > 0], ids=["three classes", "two"])
@pytest.mark.parametrize(
    "estimator",
    [
        boostcore.BoostClassifier(**FEW_ROUNDS),
        boostcore.XGBClassifier(booster="dart", rate_drop=0.5, **FEW_ROUNDS),
        boostcore.LGBMClassifier(**FEW_ROUNDS),
        boostcore.CatBoostClassifier(5, boosting_type="Ordered"),
        boostcore.GradientBoostingClassifier(**FEW_ROUNDS),
        *(boostcore.AdaBoostClassifier(algorithm=name, **FEW_ROUNDS) for name in ALGORITHMS),
    ],
    ids=lambda estimator: getattr(estimator, "algorithm", type(estimator).__name__),
)
def test_classifier_values_sum_to_decision_function(estimator, labels):
    scores = estimator.fit(FRAME, labels).decision_function(FRAME)
    assert sum_contributions(estimator.explain(FRAME)) == pytest.approx(scores)
    explanation = estimator.explain(FRAME, FRAME[:20])
    assert sum_contributions(explanation) == pytest.approx(scores)
    assert explanation.base_values[0] == pytest.approx(scores[:20].mean(axis=0))
    assert explanation.output_names == (["low", "mid", "top"] if scores.ndim == 2 else None)


def test_values_sum_to_predictions():
    relevance = np.digitize(TARGET, [0, 1])
    for estimator in [
        boostcore.BoostRegressor(**FEW_ROUNDS).fit(X, np.c_[TARGET, X[:, 3]]),
        boostcore.BoostRegressor(**FEW_ROUNDS).fit(X, np.ones(300)),
        boostcore.LGBMRanker(**FEW_ROUNDS).fit(X, relevance, group=[30] * 10),
    ]:
        assert sum_contributions(estimator.explain(X)) == pytest.approx(estimator.predict(X))
        pairs = estimator.explain(X, interactions=True)
        assert pairs.values.sum(axis=2) == pytest.approx(estimator.explain(X).values)


@pytest.mark.parametrize("estimator", [boostcore.BoostRegressor, boostcore.CatBoostRegressor])
def test_base_value_equals_mean_training_score(estimator):
    fitted = estimator(**FEW_ROUNDS).fit(X, TARGET)
    assert fitted.explain(X).base_values == pytest.approx(fitted.predict(X).mean(), abs=0.02)


def test_quantiles_are_sorted_as_in_predict():
    quantiles = [0.48, 0.5, 0.52]
    estimator = boostcore.BoostRegressor(loss="quantile", quantiles=quantiles, n_estimators=40)
    explanation = estimator.fit(X, TARGET).explain(X)
    assert len(np.unique(explanation.base_values[:, 0])) > 1  # some did cross
    assert sum_contributions(explanation) == pytest.approx(estimator.predict(X))
    assert explanation.output_names == quantiles


def test_offset_is_added_to_base_value():
    estimator = boostcore.BoostRegressor(**FEW_ROUNDS).fit(X, TARGET, offset=X[:, 3])
    explanation = estimator.explain(X, X[:9], offset=X[:, 3])
    assert sum_contributions(explanation) == pytest.approx(estimator.predict(X, offset=X[:, 3]))
    assert np.ptp(explanation.base_values - X[:, 3]) < 1e-12
    with pytest.raises(ValueError, match="Pass offset"):
        estimator.explain(X)


def test_exposure_column_gets_shap_value():
    estimator = boostcore.BoostRegressor(loss="poisson", exposure=7, **FEW_ROUNDS).fit(
        FRAME, TARGET**2
    )
    for background, mean in (None, 0), (FRAME[:9], X[:9, 1].mean()):
        explanation = estimator.explain(FRAME, background)
        assert explanation.values[:, 3] == pytest.approx(X[:, 1] - mean)
        assert np.exp(sum_contributions(explanation)) == pytest.approx(estimator.predict(FRAME))
        pairs = estimator.explain(FRAME, background, interactions=True)
        assert pairs.values.sum(axis=2) == pytest.approx(explanation.values)


def test_data_has_input_values_in_fit_order():
    estimator = boostcore.BoostRegressor(**FEW_ROUNDS).fit(FRAME.rename(columns=str), TARGET)
    rows = {"7": [2, 3], "town": ["new", None], "size": [None, 0.5], "other": [0, 0]}
    explanation = estimator.explain(pl.DataFrame(rows | {"day": [datetime(2025, 1, 2), None]}))
    assert explanation.feature_names == ["size", "town", "day", "7"]
    assert explanation.data[0, 1:].tolist() == ["new", np.datetime64("2025-01-02"), 2]
    assert pd.isna(explanation.data).tolist() == [[1, 0, 0, 0], [0, 1, 1, 0]]


def test_explain_supports_sparse_empty_and_unpickled():
    dense = np.where(np.abs(X) > 0.7, X, 0)
    estimator = boostcore.BoostRegressor(**FEW_ROUNDS).fit(dense, TARGET)
    expected = estimator.explain(dense, dense[:9])
    result = pickle.loads(pickle.dumps(estimator)).explain(sparse.csr_array(dense), dense[:9])
    assert np.array_equal(result.values, expected.values)
    assert np.array_equal(result.data, dense)
    assert result.feature_names == ["x0", "x1", "x2", "x3"]
    assert estimator.explain(dense[:0], interactions=True).values.shape == (0, 4, 4)


def test_explanation_selects_rows_and_outputs():
    full_result = boostcore.BoostClassifier(**FEW_ROUNDS).fit(X, LABEL).explain(X)
    subset = full_result[LABEL == "mid"][-1].for_output("top")
    row = np.flatnonzero(LABEL == "mid")[-1]
    assert np.array_equal(subset.values, full_result.values[[row], :, 2])
    assert np.array_equal(subset.data, X[[row]])
    assert repr(full_result) == "<Explanation of 300 rows, 4 features, 3 outputs>"
    with pytest.raises(ValueError, match=r"one of \['low', 'mid', 'top'\]; got 2"):
        full_result.for_output(2)


def test_explain_errors_name_cause(monkeypatch):
    with pytest.raises(NotFittedError):
        boostcore.BoostRegressor().explain(X)
    with pytest.raises(TypeError, match="median"):
        boostcore.AdaBoostRegressor(**FEW_ROUNDS).fit(X, TARGET).explain(X)
    with pytest.raises(TypeError, match="weak learner is GaussianNB"):
        boostcore.AdaBoostClassifier(GaussianNB(), **FEW_ROUNDS).fit(X, LABEL).explain(X)
    estimator = boostcore.BoostRegressor(**FEW_ROUNDS).fit(X, TARGET)
    for background, cause in (X[:0], "no rows"), (X[:, :2], "2 features"), (100, "2-D"):
        with pytest.raises(ValueError, match=f"background must be a table like X.*{cause}"):
            estimator.explain(X, background)
    with pytest.raises((TypeError, ValueError), match="interactions"):
        estimator.explain(X, interactions="yes")
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match=r"boostcore\[shap\]"):
        estimator.explain(X).to_shap()


def test_lightgbm_pred_contrib_matches_explain():
    estimator = boostcore.LGBMClassifier(**FEW_ROUNDS).fit(X, LABEL, feature_name=list("abcd"))
    explanation, result = estimator.explain(X), estimator.predict(X, pred_contrib=True)
    assert explanation.feature_names == list("abcd")
    assert np.array_equal(result[:, 5:9], explanation.values[..., 1])
    assert np.array_equal(result[:, 4::5], explanation.base_values)
    rounds = {"start_iteration": 1, "num_iteration": 2}
    contributions = estimator.predict_proba(X, pred_contrib=True, **rounds).reshape(300, 3, 5)
    assert contributions.sum(axis=2) == pytest.approx(
        estimator.predict(X, raw_score=True, **rounds)
    )
    matrices = estimator.predict(sparse.csr_matrix(X), pred_contrib=True)
    assert np.array_equal(sparse.hstack(matrices).toarray(), result)


def test_catboost_shap_values_match_explain():
    estimator, pool = boostcore.CatBoostClassifier(5).fit(FRAME, LABEL), boostcore.Pool(FRAME)
    values = estimator.get_feature_importance(pool, type="ShapValues")
    assert np.array_equal(values[:, :, :-1].swapaxes(1, 2), estimator.explain(pool).values)
    assert values.sum(axis=2) == pytest.approx(estimator.predict(pool, "RawFormulaVal"))
    assert estimator.get_feature_importance(pool, "ShapInteractionValues").sum(axis=3) == (
        pytest.approx(values)
    )
    estimator = boostcore.CatBoostRegressor(5).fit(FRAME, TARGET)
    values = estimator.get_feature_importance(FRAME, "ShapValues", reference_data=FRAME[:9])
    assert np.array_equal(values[:, :-1], estimator.explain(FRAME, FRAME[:9]).values)
    with pytest.raises(ValueError, match="needs data"):
        estimator.get_feature_importance(type="ShapValues")
