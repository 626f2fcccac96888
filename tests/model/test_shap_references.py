"""Compares the SHAP values of imported models with those of LightGBM, XGBoost and shap."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost

import boostcore

RANDOM = np.random.default_rng(2)
X = np.where(RANDOM.random((800, 5)) < 0.1, np.nan, RANDOM.normal(size=(800, 5))).astype("f4")
TOWN_CODES = RANDOM.integers(0, 9, 800)
FRAME = (
    pd.DataFrame(X)
    .add_prefix("a ")
    .assign(town=pd.Categorical.from_codes(TOWN_CODES, [*"abcdefghi"]))
)
TARGET = np.nan_to_num(X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2])) + TOWN_CODES % 3
TARGETS = {"Regressor": TARGET, "Classifier": np.digitize(TARGET, [0.5, 1.5])}


@pytest.mark.parametrize("task", TARGETS)
def test_contributions_match_lightgbm(task, tmp_path):
    reference_model = getattr(lightgbm, f"LGBM{task}")(n_estimators=8, n_jobs=1, verbose=-1)
    reference_model.fit(FRAME, TARGETS[task]).booster_.save_model(tmp_path / "model.txt")
    model = boostcore.load(tmp_path / "model.txt")
    expected = reference_model.predict(FRAME, pred_contrib=True)
    assert model.predict(FRAME, pred_contrib=True) == pytest.approx(expected, abs=1e-12)
    assert model.explain(FRAME).data[:, -1].tolist() == FRAME["town"].tolist()


@pytest.mark.parametrize("task", TARGETS)
def test_contributions_and_interactions_match_xgboost(task, tmp_path):
    reference_model = getattr(xgboost, f"XGB{task}")(
        n_estimators=8, n_jobs=1, enable_categorical=True
    )
    reference_model.fit(FRAME, TARGETS[task]).save_model(tmp_path / "model.json")
    model, rows = boostcore.load(tmp_path / "model.json"), FRAME[:50]
    matrix, booster = xgboost.DMatrix(rows, enable_categorical=True), reference_model.get_booster()
    values = booster.predict(matrix, pred_contribs=True)
    pairs = booster.predict(matrix, pred_interactions=True)
    if task == "Classifier":
        values, pairs = np.moveaxis(values, 1, -1), np.moveaxis(pairs, 1, -1)
    assert model.explain(rows).values == pytest.approx(values[:, :-1], abs=1e-5)
    assert model.explain(rows).base_values == pytest.approx(values[:, -1], abs=1e-5)
    result = model.explain(rows, interactions=True).values
    assert result == pytest.approx(pairs[:, :-1, :-1], abs=1e-5)


def test_interventional_values_match_shap(tmp_path):
    reference_model = lightgbm.LGBMRegressor(n_estimators=8, n_jobs=1, verbose=-1).fit(X, TARGET)
    reference_model.booster_.save_model(tmp_path / "model.txt")
    result = boostcore.load(tmp_path / "model.txt").explain(X[:100], X[-60:])
    expected = shap.TreeExplainer(reference_model, X[-60:], feature_perturbation="interventional")(
        X[:100]
    )
    assert result.values == pytest.approx(expected.values, abs=1e-6)
    assert result.base_values == pytest.approx(expected.base_values, abs=1e-6)
