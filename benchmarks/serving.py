"""Times one row and a batch for models that LightGBM and XGBoost trained, there and in boostcore.

    python benchmarks/serving.py [--models NAME ...] [--cache DIRECTORY]

Everything runs on one thread and is timed by the CPU's clock. Times are in microseconds.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from hessboost.sklearn import HessboostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier, XGBRegressor

import boostcore

N_TRAIN, N_BATCH, N_COLUMNS, N_CATEGORICAL, N_CLASSES = 40_000, 10_000, 28, 6, 5
N_SINGLE_ROWS = 50  # different rows in turn, so that no branch is learnt
REPEAT_FOR_SECONDS = 0.15

LIGHTGBM = {"n_jobs": 1, "verbose": -1}
XGBOOST = {"n_jobs": 1, "n_estimators": 100, "learning_rate": 0.1}
MODELS = {
    "lightgbm-100x31": LGBMRegressor(**LIGHTGBM),
    "lightgbm-1000x63": LGBMRegressor(n_estimators=1000, num_leaves=63, **LIGHTGBM),
    "lightgbm-100x255": LGBMRegressor(num_leaves=255, **LIGHTGBM),
    "lightgbm-classes": LGBMClassifier(**LIGHTGBM),
    "lightgbm-categories": LGBMRegressor(**LIGHTGBM),
    "xgboost-depth-6": XGBRegressor(max_depth=6, **XGBOOST),
    "xgboost-depth-10": XGBRegressor(max_depth=10, **XGBOOST),
    "xgboost-classes": XGBClassifier(**XGBOOST),
    "xgboost-categories": XGBRegressor(enable_categorical=True, **XGBOOST),
}
# boostcore cannot import these, so they train trees of the shape of xgboost-depth-6.
OTHERS = {
    "hessboost": HessboostRegressor(max_depth=6, **XGBOOST),
    "catboost": CatBoostRegressor(
        100, depth=6, thread_count=1, verbose=0, allow_writing_files=False
    ),
}
DEFAULT = {"boostcore-default": boostcore.BoostRegressor(n_jobs=1)}  # on fewer rows, to save time
ALL = MODELS | OTHERS | DEFAULT


def create_data(name: str, n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, N_COLUMNS)).astype(np.float32)
    first, second = np.hsplit(X, 2)
    y = np.sin(first * second).sum(axis=1) + X[:, :8].sum(axis=1) + random.normal(size=n_rows)
    frame = pd.DataFrame(X, columns=[f"x{i}" for i in range(N_COLUMNS)])
    if name.endswith("categories"):
        for column in frame.columns[:N_CATEGORICAL]:
            codes = np.digitize(frame[column], np.linspace(-2, 2, 29))
            frame[column] = pd.Categorical.from_codes(codes, [f"level {i}" for i in range(30)])
    if name.endswith("classes"):
        y = np.digitize(y, np.linspace(-3, 3, N_CLASSES - 1))
    return frame, y


def fit_model(name: str) -> Any:
    frame, y = create_data(name, N_TRAIN // 8 if name in DEFAULT else N_TRAIN, seed=0)
    return ALL[name].fit(frame, y)


def time_predict(predict: Callable[[Any], Any], inputs: list[Any]) -> float:
    """Return the mean time per input in microseconds, from the fastest of several passes."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < REPEAT_FOR_SECONDS:
        start = time.process_time()
        for each in inputs:
            predict(each)
        times.append(time.process_time() - start)
    return 1e6 * min(times) / len(inputs)


def time_input_formats(model: Any, frame: pd.DataFrame) -> dict[str, float]:
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    predict = getattr(model, method)
    if isinstance(model, CatBoostRegressor):
        predict = partial(predict, thread_count=1)
    is_numeric = (frame.dtypes == np.float32).all()
    batch = np.ascontiguousarray(frame) if is_numeric else frame
    times = {
        "batch": time_predict(predict, [batch]) / len(frame),
        "frame": time_predict(predict, [frame[i : i + 1] for i in range(N_SINGLE_ROWS)]),
    }
    if is_numeric:
        times["array"] = time_predict(predict, [batch[i : i + 1] for i in range(N_SINGLE_ROWS)])
    if predict_one := getattr(model, f"{method}_one", None):
        times["dict"] = time_predict(predict_one, frame[:N_SINGLE_ROWS].to_dict("records"))
    return times


def import_model(reference: Any, frame: pd.DataFrame) -> Any:
    with tempfile.TemporaryDirectory() as directory:
        getattr(reference, "booster_", reference).save_model(path := Path(directory, "model.json"))
        model = boostcore.load(path).set_params(n_jobs=1)
    method = "predict_proba" if hasattr(reference, "predict_proba") else "predict"
    expected = getattr(reference, method)(frame[:500])
    np.testing.assert_allclose(getattr(model, method)(frame[:500]), expected, atol=1e-4)
    return model


def format_cell(reference_result: float | None, boostcore_result: float | None) -> str:
    if reference_result is None:
        return ""
    shown = [
        f"{each:,.0f}" if each >= 100 else f"{each:.3g}"
        for each in (reference_result, boostcore_result)
        if each
    ]
    return " / ".join(shown) + (
        f" ({reference_result / boostcore_result:.1f}x)" if boostcore_result else ""
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=ALL, default=ALL)
    parser.add_argument("--cache", help="cache directory for the trained models")
    arguments = parser.parse_args()
    fit = joblib.Memory(arguments.cache, verbose=0).cache(fit_model)
    # The other libraries would warn on every array input, which would distort their times.
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    warnings.filterwarnings("ignore", "X has no column names")
    print("| Model | Batch, per row | One row: array | Frame | Their frame / our dict |")
    print("|---|--:|--:|--:|--:|")
    for name in arguments.models:
        reference, (frame, _) = fit(name), create_data(name, N_BATCH, seed=1)
        reference_result = time_input_formats(reference, frame)
        boostcore_result = (
            time_input_formats(import_model(reference, frame), frame) if name in MODELS else {}
        )
        cells = [
            format_cell(reference_result.get(input_format), boostcore_result.get(input_format))
            for input_format in ("batch", "array", "frame")
        ]
        cells.append(
            format_cell(reference_result["frame"], boostcore_result["dict"])
            if boostcore_result
            else format_cell(reference_result.get("dict"), None)
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
