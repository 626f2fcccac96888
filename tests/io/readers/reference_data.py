"""Training data for the reference libraries, and rows that test the boundaries of their splits."""

import numpy as np
import pandas as pd

import boostcore

N_ROWS = 600
TOWNS = ["Oslo", "Bern", "a b", "Riga", "Kyiv", "Lima", "Pune"]
EDGE_CASE_CODES = [-3, -1, -0.5, -0.0, 0.5, 1.999, 2.9999999999, 7, 31, 32, 70_000, 3e9, np.nan]


def make_numeric_data(seed=0):
    """Return `(X, y)` with NaN in column 0, zeros in column 1 and category codes in column 4."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N_ROWS, 5))
    X[rng.random(N_ROWS) < 0.4, 1] = 0
    X[:, 4] = rng.integers(0, 7, N_ROWS)
    y = X[:, 0] + np.sign(X[:, 1]) + X[:, 2] * X[:, 3] + 2 * np.isin(X[:, 4], [0, 3, 5])
    X[rng.random(N_ROWS) < 0.15, 0] = np.nan
    return X, y + rng.normal(size=N_ROWS) / 4


def make_frame_data(seed=0):
    """Return `(X, y)` where `X` is a DataFrame with a string and an integer categorical column."""
    X, y = make_numeric_data(seed)
    table = pd.DataFrame(X[:, :4], columns=["net pay", "b", "c", "d"])
    table.insert(1, "town", pd.Categorical.from_codes(X[:, 4].astype(int), TOWNS))
    table["floor"] = pd.Categorical(np.where(X[:, 2] > 0, 30, np.where(X[:, 3] > 0, 1, -2)))
    table.loc[::17, "town"] = np.nan
    return table, y + 2 * (table["floor"] == 30).to_numpy()


def make_target(y, kind):
    return {
        "number": y,
        "positive": np.exp(y / 3),
        "fraction": 1 / (1 + np.exp(-y)),
        "binary": (y > 1).astype(int),
        "multiclass": np.digitize(y, [0, 2]),
        "columns": np.c_[y, -(y**2), y > 0],
        "multilabel": np.c_[y > 0, y > 2, abs(y) < 1].astype(int),
    }[kind]


def make_threshold_rows(X, columns, thresholds):
    """Return `X` and rows at or adjacent to each of `thresholds`, in float32 and float64."""
    float64_values = np.asarray(thresholds, float)
    float32_values = float64_values.clip(-1e38, 1e38).astype(np.float32)
    neighbors = [
        np.nextafter(float32_values, np.float32(end)).astype(float) for end in (-np.inf, np.inf)
    ]
    points = [
        float64_values,
        float32_values.astype(float),
        *neighbors,
        *((float32_values + each) / 2 for each in neighbors),
    ]
    values = np.concatenate([np.nextafter(p, to) for p in points for to in (-np.inf, p, np.inf)])
    rows = X[np.random.default_rng(0).integers(0, len(X), len(values))]
    rows[np.arange(len(values)), np.resize(columns, len(values))] = values
    special_rows = [np.where(np.arange(X.shape[1]) == column, value, X[:20])
           for column in range(X.shape[1])
           for value in (np.nan, 0, -0.0, 1e-36, -1e-36, 2e-35, -2e-35)]  # fmt: skip
    return np.vstack([X, rows, *special_rows])


def append_edge_case_codes(X):
    return np.vstack([X, *(np.c_[X[:30, :4], np.full(30, code)] for code in EDGE_CASE_CODES)])


def import_model(reference, path):
    """Save the fitted `reference` model to `path`, and load it with boostcore."""
    getattr(reference, "booster_", reference).save_model(path)
    return boostcore.load(path)
