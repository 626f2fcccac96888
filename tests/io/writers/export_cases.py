"""Fitted estimators of every API, and edge-case rows, for the export tests."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd

import boostcore as bc
from boostcore._data.feature_pairs import FeaturePair
from boostcore._model.ensemble import compute_offsets
from boostcore._model.predictor import Predictor

N_ROWS = 1500
START = pd.Timestamp("2024-03-01")


def make_frame(seed):
    rng = np.random.default_rng(seed)

    def with_missing_values(values):
        return pd.Series(values).mask(rng.random(N_ROWS) < 0.1)

    return pd.DataFrame({
        "amount": with_missing_values(
            rng.choice([*rng.normal(size=60), np.inf, -np.inf, 0], N_ROWS)
        ),
        "count": rng.integers(-3, 4, N_ROWS).astype(float),
        "town": with_missing_values([f"städt {i}" for i in rng.zipf(1.25, N_ROWS) % 150]),
        "colour": with_missing_values(rng.choice(["red", "NA", "sky blue", "None"], N_ROWS)),
        "code": pd.Categorical(with_missing_values(rng.integers(0, 9 + seed, N_ROWS) * 10)),
        "day": with_missing_values(START + pd.to_timedelta(rng.integers(0, 9e6, N_ROWS), "s")),
        "flag": rng.random(N_ROWS) < 0.5,
        "years": rng.uniform(0.5, 2, N_ROWS),
    })  # fmt: skip


def get_effect(column):
    return np.sin(pd.factorize(column)[0] * 7.0)


FRAME = make_frame(0)
SIGNAL = np.asarray(
    FRAME["amount"].clip(-2, 2).fillna(1) + 2 * np.isinf(FRAME["amount"])
    + FRAME["count"] * FRAME["years"] / 3 + get_effect(FRAME["town"])
    + 3 * get_effect(FRAME["colour"]) * get_effect(FRAME["code"]) + get_effect(FRAME["code"])
    + (FRAME["day"] > START + pd.Timedelta(days=50)) + FRAME["flag"] * get_effect(FRAME["colour"])
)  # fmt: skip
POSITIVE, BINARY = np.exp(SIGNAL / 3), SIGNAL > 1
CLASSES = np.array(["low", "mid", "high", "töp"])[np.digitize(SIGNAL, [0, 1, 2])]
MULTI_TARGET = np.c_[SIGNAL, FRAME["count"], FRAME["years"]]
FEW_ROUNDS = {"n_estimators": 12}
NO_DERIVED_FEATURES = {"column_pairs": 0, "max_combined_columns": 1, **FEW_ROUNDS}
NO_COMBINATIONS = {"iterations": 12, "depth": 4, "max_ctr_complexity": 1}

# Cases that both formats support: an estimator, y, and optional arguments of `fit`.
COMMON_CASES = {
    "regression": (bc.BoostRegressor(category_encoding="sets", **NO_DERIVED_FEATURES), SIGNAL),
    "encoded": (bc.BoostRegressor(**NO_DERIVED_FEATURES), SIGNAL),
    "weighted": (bc.LGBMRegressor(**FEW_ROUNDS), SIGNAL, {"sample_weight": FRAME["years"]}),
    "binary": (bc.BoostClassifier(**NO_DERIVED_FEATURES), BINARY),
    "classes": (bc.BoostClassifier(**NO_DERIVED_FEATURES), CLASSES),
    "oblivious": (
        bc.BoostRegressor(
            growth="oblivious", max_depth=5, category_encoding="sets", **NO_DERIVED_FEATURES
        ),
        SIGNAL,
    ),
    "oblivious classes": (
        bc.BoostClassifier(growth="oblivious", max_depth=4, **NO_DERIVED_FEATURES),
        CLASSES,
    ),
    "poisson": (bc.BoostRegressor(loss="poisson", **NO_DERIVED_FEATURES), POSITIVE),
    "quantile": (bc.BoostRegressor(loss="quantile", quantiles=0.8, **NO_DERIVED_FEATURES), SIGNAL),
    "targets": (bc.XGBRegressor(**FEW_ROUNDS), MULTI_TARGET),
    "labels": (bc.XGBClassifier(**FEW_ROUNDS), MULTI_TARGET > 1),
    "shares": (bc.XGBRegressor(objective="reg:logistic", **FEW_ROUNDS), POSITIVE / (1 + POSITIVE)),
    "lightgbm classes": (bc.LGBMClassifier(**FEW_ROUNDS), np.digitize(SIGNAL, [0, 2]) * 5),
    "ranker": (bc.LGBMRanker(**FEW_ROUNDS), np.digitize(SIGNAL, [0, 1, 2]), {"group": [30] * 50}),
    "exponential": (bc.GradientBoostingClassifier(loss="exponential", **FEW_ROUNDS), BINARY),
    "statistics": (bc.CatBoostRegressor(**NO_COMBINATIONS), SIGNAL),
    "vector leaves": (bc.CatBoostClassifier(**NO_COMBINATIONS), CLASSES),
    "votes": (bc.AdaBoostClassifier(max_splits=4, **FEW_ROUNDS), CLASSES),
    "gentle": (bc.AdaBoostClassifier(algorithm="gentle", **FEW_ROUNDS), BINARY),
    "logit": (bc.AdaBoostClassifier(algorithm="logit", **FEW_ROUNDS), CLASSES),
    "no splits": (bc.LGBMClassifier(min_split_gain=1e9, **FEW_ROUNDS), CLASSES),
    "some splits": (bc.XGBClassifier(gamma=25, n_estimators=20), CLASSES),
    "members": (
        bc.BoostClassifier(column_pairs=0, max_combined_columns=1, learning_rate=0.5),
        CLASSES,
    ),
    "stopped early": (
        bc.XGBRegressor(n_estimators=200, learning_rate=0.9, early_stopping_rounds=5),
        SIGNAL,
        {"eval_set": [(FRAME, SIGNAL / 2)], "verbose": False},
    ),
}
ONNX_ONLY = {
    "combinations": (bc.CatBoostRegressor(40, 0.2, 5), SIGNAL),
    "combined classes": (bc.CatBoostClassifier(150, depth=3), CLASSES),
    "exposure": (bc.BoostRegressor(loss="poisson", exposure="years", **FEW_ROUNDS), POSITIVE),
    "missing": (bc.XGBRegressor(missing=-2, **FEW_ROUNDS), SIGNAL),
    "zero is missing": (bc.XGBRegressor(missing=0, **FEW_ROUNDS), SIGNAL),
    "quantiles": (
        bc.BoostRegressor(loss="quantile", quantiles=[0.48, 0.5, 0.52], **FEW_ROUNDS),
        SIGNAL,
    ),
    "median": (bc.AdaBoostRegressor(**FEW_ROUNDS), SIGNAL),
    "log targets": (
        bc.XGBRegressor(objective="count:poisson", **FEW_ROUNDS),
        np.exp(MULTI_TARGET / 3),
    ),
}


@functools.cache
def fit_case(name):
    estimator, y, *arguments = (COMMON_CASES | ONNX_ONLY)[name]
    return estimator.fit(FRAME, y, **dict(*arguments))


def get_trees(estimator):
    return estimator._ensemble.predictor.model


def replace_trees(estimator, **changes):
    model = replace(get_trees(estimator), **changes)
    estimator._ensemble = replace(estimator._ensemble, predictor=Predictor(model))
    return estimator


def fit_with_pairs():
    """Return a model that splits at random on three columns and four pairs, and its X."""
    rng = np.random.default_rng(0)
    X = rng.choice([0, -0.0, 1, -1, 0.1, 0.3, 7, np.nan, np.inf, -np.inf], (N_ROWS, 3))
    sums = FeaturePair(0, "+", -1.0, 1), FeaturePair(1, "+", 0.3, 2, (0.1, None))
    pairs = *sums, FeaturePair(0, "*", 1.0, 2), FeaturePair(2, "/", 1.0, 0, (1.0, 7.0))
    estimator = bc.LGBMRegressor(**FEW_ROUNDS).fit(X, rng.normal(size=N_ROWS))
    n_splits = len(get_trees(estimator).column)
    columns = rng.integers(0, 7, n_splits, np.int32)
    thresholds = rng.choice([0, 0.1 * 0.3, 0.1 + 0.3 * 0.3, 1 / 7, -1, 70], n_splits)
    return replace_trees(estimator, pairs=pairs, column=columns, threshold=thresholds), X


def make_edge_case_rows(estimator):
    """Return rows with unseen categories, and with values at and next to the thresholds."""
    frame, model, rng = make_frame(1), get_trees(estimator), np.random.default_rng(2)
    frame.loc[::9, "town"], frame.loc[::13, "colour"] = "elsewhere", "pink"
    frame.loc[::17, "count"] = np.nan
    for name in "amount", "count":
        edges = model.threshold[model.column == frame.columns.get_loc(name)]
        if len(edges):
            with np.errstate(over="ignore"):
                near = np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
            near = np.where(abs(near) < 1e-30, 0, near)
            frame.loc[::2, name] = rng.choice(near, N_ROWS // 2)
    return pd.concat([frame, FRAME], ignore_index=True)


def to_seconds(times):
    return (times - pd.Timestamp(0)).dt.total_seconds()


def fit_random_trees(seed):
    """Return random trees with few distinct conditions and leaf values, and rows for them."""
    rng = np.random.default_rng(seed)
    numbers = rng.choice([0, 1, np.nan, np.inf, -np.inf], N_ROWS)
    X = np.c_[numbers, rng.integers(0, 3, N_ROWS), rng.integers(0, 80, N_ROWS)]
    estimator = bc.LGBMRegressor(n_estimators=1).fit(X, SIGNAL, categorical_feature=[1, 2])
    sizes = rng.integers(0, 6, 400)
    n_splits, n_leaves = sizes.sum(), sizes.sum() + len(sizes)
    columns = rng.choice(3, n_splits, p=[0.2, 0.6, 0.2]).astype(np.int32)
    sets = [np.flatnonzero(rng.random([0, 3, 80][each]) < rng.random()) for each in columns]
    replace_trees(
        estimator,
        tree_starts=compute_offsets(sizes),
        leaf=np.concatenate([rng.integers(np.arange(n) + 1, dtype=np.int32) for n in sizes]),
        column=columns,
        threshold=rng.choice([0, 1, np.inf, -np.inf], n_splits),
        category_starts=compute_offsets([len(each) for each in sets]),
        categories=np.concatenate(sets).astype(np.uint16),
        missing_left=rng.random(n_splits) < 0.3,
        rare_left=rng.random(n_splits) < 0.3,
        gain=np.ones(n_splits),
        value=rng.integers(0, 2, (1, n_leaves)).astype(float),
        weight=np.ones(n_leaves),
    )
    X[::7, 1], X[::11, 1], X[::13, 2], X[::17, 2] = np.nan, 5, np.nan, 99
    return estimator, X
