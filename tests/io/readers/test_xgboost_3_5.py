"""Files of XGBoost 3.5. To rewrite them, run this module where that release is installed."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import boostcore

DIRECTORY = Path(__file__).with_name("xgboost_3_5")
CODES = np.arange(80) % 4
X = pd.DataFrame({
    "town": pd.Categorical.from_codes(CODES, ["Malmö", "Oslo", "東京", "a"]),
    "size": np.sin(np.arange(80)),
})  # fmt: skip
Y = np.exp(CODES + X["size"].to_numpy())
TEST_ROWS = X[:8]
CASES = {
    "strings.json": {},
    "strings.ubj": {},
    "normal.json": {"objective": "reg:normal"},
    "normal-vectors.ubj": {"objective": "reg:normal", "multi_strategy": "multi_output_tree"},
    "log1p.json": {"objective": "reg:squaredlog1perror"},
    "zero-base-score.json": {"objective": "count:poisson", "base_score": 0, "min_child_weight": 0},
}


def read_expected(name):
    return json.loads((DIRECTORY / "expected.json").read_text())[name]


@pytest.mark.parametrize("name", CASES)
def test_predictions_match_xgboost(name):
    model = boostcore.load(DIRECTORY / name)
    for rows in TEST_ROWS, TEST_ROWS.astype({"town": str}):
        np.testing.assert_allclose(model.predict(rows), read_expected(name), rtol=1e-5)


def test_log1p_link_is_saved_and_pickled(tmp_path):
    model = boostcore.load(DIRECTORY / "log1p.json")
    model.save(tmp_path / "model")
    for copy in boostcore.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(copy.predict(TEST_ROWS), read_expected("log1p.json"), rtol=1e-5)


def write_files():
    import xgboost

    expected = {}
    for name, params in CASES.items():
        model = xgboost.XGBRegressor(n_estimators=2, max_depth=2, enable_categorical=True, **params)
        model.fit(X, Y).save_model(DIRECTORY / name)
        expected[name] = model.predict(TEST_ROWS).tolist()
    (DIRECTORY / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    write_files()
