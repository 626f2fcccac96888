"""Fitted estimators that together use every record of a model file.

Run as a script, this writes the fixtures of the current format version, which then never change.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import boostcore
from boostcore._io.container import VERSION

ROWS = np.arange(240)
FRAME = pd.DataFrame({
    "a[0], km": np.where(ROWS % 11, ROWS * 37 % 101 / 8, np.nan),
    "städt": np.array(["x", "y", "z", None, "x y", "x_y"], object)[ROWS * 5 % 6],
    7: pd.Categorical(ROWS * 7 % 5 * 10),
    "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(ROWS % 13, "D"),
    "years": 1 + ROWS % 4 / 2,
})  # fmt: skip
TARGET = ROWS * 37 % 101 / 25 + (ROWS * 5 % 6) * (ROWS * 7 % 5) % 3 * 3
LABEL = np.array(["low", "mid", "top"])[np.digitize(TARGET, [3, 6])]


def fit_models():
    rounds = {"n_estimators": 3}
    tree = DecisionTreeClassifier(max_depth=2)
    small = {"max_leaves": 4, **rounds}
    return {
        "classes": boostcore.BoostClassifier(class_weight={"top": 2}, **small).fit(
            FRAME, LABEL, X_val=FRAME, y_val=LABEL
        ),
        "automatic": boostcore.BoostRegressor(n_members=2, validation=0.3, **small).fit(
            FRAME, TARGET * FRAME["years"]
        ),
        "labels": boostcore.XGBClassifier(**small).fit(FRAME, np.c_[TARGET > 3, ROWS < 99]),
        "quantiles": boostcore.BoostRegressor(loss="quantile", quantiles=[0.2, 0.8], **small).fit(
            FRAME, TARGET
        ),
        "exposure": boostcore.BoostRegressor(
            loss="poisson", exposure="years", monotone_constraints={"a[0], km": 1}, **small
        ).fit(FRAME, TARGET),
        "ranker": boostcore.LGBMRanker(**rounds).fit(FRAME, TARGET // 3, group=[24] * 10),
        "statistics": boostcore.CatBoostRegressor(6, 0.1, 2).fit(FRAME, TARGET),
        "shared": boostcore.CatBoostClassifier(3, depth=2).fit(FRAME, LABEL),
        "friedman": boostcore.GradientBoostingClassifier(loss="exponential", **rounds).fit(
            FRAME, TARGET > 4
        ),
        "votes": boostcore.AdaBoostClassifier(tree, **rounds).fit(FRAME, LABEL),
        "median": boostcore.AdaBoostRegressor(**rounds).fit(FRAME, TARGET),
    }


def load_imported_models():
    directory = Path(__file__).parent / "readers" / "old_releases"
    names = {"lightgbm": "lightgbm-2.3.1-codes.txt", "xgboost": "xgboost-1.7.6-codes.json"}
    return {name: boostcore.load(directory / file) for name, file in names.items()}


def predict_outputs(model, X=None):
    if X is None:
        codes = (ROWS % 7.0)[: 12 * model.n_features_in_].reshape(12, -1)
        X = codes if model._ensemble.input_spec.imported_spec else FRAME[:12]
    methods = ["predict", "predict_proba", "decision_function"]
    methods += ["predict_interval"] * bool(getattr(model, "_spread", None))
    return {name: getattr(model, name)(X).tolist() for name in methods if hasattr(model, name)}


if __name__ == "__main__":
    directory = Path(__file__).with_name(f"version_{VERSION}")
    directory.mkdir()
    models = fit_models() | load_imported_models()
    for name, model in models.items():
        model.save(directory / f"{name}.boost")
    expected = {name: predict_outputs(model) for name, model in models.items()}
    (directory / "expected.json").write_text(json.dumps(expected) + "\n")
