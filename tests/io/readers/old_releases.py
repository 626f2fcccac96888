"""Writes the files in `old_releases/`. Run it where the release named as its argument is installed.

The oldest releases need NumPy 1.
"""

import json
import sys
from pathlib import Path

import numpy as np

DIRECTORY = Path(__file__).with_suffix("")
STEPS = np.arange(120)
X = np.c_[np.sin(STEPS), np.cos(STEPS**2), STEPS % 5].round(3)
Y = X[:, 0] + X[:, 1] + 2 * np.isin(X[:, 2], [1, 4])
X[::7, 0] = np.nan
CLASSES, ROWS = np.digitize(Y, [0, 1.5]), X[:15]

MULTICLASS_PARAMS = {"objective": "multi:softprob", "num_class": 3}
# For each release, the target and the parameters of models whose format has changed since.
CASES = {
    "xgboost-1.2.1": {
        "logitraw": (Y > 1, {"objective": "binary:logitraw", "base_score": 0.3}),
        "dart": (Y > 1, {"objective": "binary:logistic", "booster": "dart", "rate_drop": 0.9}),
        "parallel": (
            CLASSES,
            {**MULTICLASS_PARAMS, "num_parallel_tree": 2, "subsample": 0.5, "max_depth": 1},
        ),
    },
    "xgboost-1.7.6": {"codes": (np.exp(Y), {"objective": "count:poisson"})},
    "xgboost-2.1.4": {
        "vectors": (CLASSES, {**MULTICLASS_PARAMS, "multi_strategy": "multi_output_tree"})
    },
    "lightgbm-2.3.1": {"codes": (Y > 1, {"objective": "binary", "min_data_per_group": 5})},
}


def write_xgboost(path, y, params):
    import xgboost

    types = {"feature_types": [*"qqc"], "enable_categorical": True} if "codes" in path.name else {}
    params = {"max_depth": 2, "tree_method": "hist", **params}
    booster = xgboost.train(params, xgboost.DMatrix(X, y, **types), 2)
    booster.save_model(str(path))
    return booster.predict(xgboost.DMatrix(ROWS, **types))


def write_lightgbm(path, y, params):
    import lightgbm

    data = lightgbm.Dataset(X, y.astype(float), categorical_feature=[2])
    booster = lightgbm.train({"num_leaves": 4, **params}, data, 2)
    booster.save_model(str(path))
    return booster.predict(ROWS)


if __name__ == "__main__":
    release, expected_path = sys.argv[1], DIRECTORY / "expected.json"
    write, suffix = (write_xgboost, "json") if "xgboost" in release else (write_lightgbm, "txt")
    expected = json.loads(expected_path.read_text()) if expected_path.exists() else {}
    for name, case in CASES[release].items():
        path = DIRECTORY / f"{release}-{name}.{suffix}"
        expected[path.name] = write(path, *case).tolist()
    expected_path.write_text(json.dumps(expected))
