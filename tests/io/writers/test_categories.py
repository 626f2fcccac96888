"""Ordinal columns, Unicode forms and fill values in both export formats."""

import unicodedata

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from optional_imports import import_onnxruntime

import boostcore as bc

ROW_COUNT = 600
RNG = np.random.default_rng(0)
GRADES = [f"grade {index}" for index in RNG.permutation(40)]
GRADE_CODES = RNG.choice([-1, *range(0, 40, 2), 7], ROW_COUNT)  # most odd ranks have no row
DRINKS = [unicodedata.normalize(form, "café") for form in ("NFC", "NFD")] + ["tea", "thé"]
FRAME = pd.DataFrame({
    "x": RNG.normal(size=ROW_COUNT),
    "grade": pd.Categorical.from_codes(GRADE_CODES, GRADES, ordered=True),
    "size": pd.Categorical(RNG.choice([8, 2, 4], ROW_COUNT), [8, 4, 2], ordered=True),
    "drink": RNG.choice(DRINKS, ROW_COUNT),
})  # fmt: skip
Y = (
    FRAME["x"] + GRADE_CODES / 10 + 3 * np.sin(GRADE_CODES) + FRAME["size"].cat.codes
    + 2 * FRAME["drink"].str.startswith("c")
)  # fmt: skip
NEW_ROWS = FRAME.assign(
    grade=RNG.choice(np.array([*GRADES, "undeclared", None]), ROW_COUNT),
    size=RNG.choice([2, 3, 4, 8, np.nan], ROW_COUNT),
)
MODELS = [
    bc.LGBMRegressor(n_estimators=20),
    bc.BoostRegressor(n_estimators=20, n_members=2, column_pairs=0, max_combined_columns=1),
    bc.CatBoostRegressor(20, depth=4, max_ctr_complexity=1),
]


def predict_with_onnx(model, path, inputs):
    model.to_onnx(path)
    return import_onnxruntime().InferenceSession(path).run(None, inputs)[0]


@pytest.mark.parametrize("model", [*MODELS, bc.BoostRegressor(n_estimators=60, n_members=2)])
def test_onnx_matches_predict(model, tmp_path):
    inputs = {name: NEW_ROWS[name].to_numpy(float) for name in ("x", "size")}
    inputs |= {name: NEW_ROWS[name].to_numpy(object, na_value="") for name in ("grade", "drink")}
    predictions = predict_with_onnx(model.fit(FRAME, Y), tmp_path / "model.onnx", inputs)
    assert_allclose(predictions, model.predict(NEW_ROWS), atol=1e-12)


@pytest.mark.parametrize("model", MODELS)
def test_lightgbm_matches_predict(model, tmp_path):
    model.fit(FRAME, Y).to_lightgbm(tmp_path / "model.txt", missing_level="(missing)")
    X = NEW_ROWS.astype(dict.fromkeys(["grade", "size", "drink"], "category"))
    predictions = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(X)
    assert_allclose(predictions, model.predict(NEW_ROWS), atol=1e-12)


def test_onnx_recognizes_missing_in_a_widened_float32_array(tmp_path):
    X = np.tile(np.float32([-999.9, -2000, -1000, 5]), 20)[:, None]
    model = bc.XGBRegressor(missing=-999.9).fit(X, np.tile([10, 0, 1, 2], 20))
    predictions = predict_with_onnx(model, tmp_path / "model.onnx", {"X": X.astype(float)})
    assert_allclose(predictions[:4], [10, 0, 1, 2], atol=0.01)
