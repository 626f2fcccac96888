"""Compares SHAP speed with LightGBM, XGBoost and shap, on the same models and one thread."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import shap
import tasks
import xgboost
from rich import box
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

import boostcore

MODELS = {  # each of 100 trees
    "LightGBM, 31 leaves": lambda: lightgbm.LGBMRegressor(n_jobs=1, verbose=-1),
    "LightGBM, 255 leaves": lambda: lightgbm.LGBMRegressor(num_leaves=255, n_jobs=1, verbose=-1),
    "XGBoost, depth 3": lambda: xgboost.XGBRegressor(max_depth=3, n_jobs=1),
    "XGBoost, depth 6": lambda: xgboost.XGBRegressor(n_jobs=1),
}
CASES = [  # the kind of SHAP values, and the row count
    ("paths", 1),
    ("paths", 10),
    ("paths", 500),
    ("interactions", 30),
    ("background", 1),
    ("background", 10),
    ("background", 300),
]
N_BACKGROUND = 100
REPEATED_SECONDS = 0.15


def time_call(call: Callable[[], Any]) -> tuple[float, Any]:
    """Return the minimum CPU time of `call` in seconds, and its result."""
    times: list[float] = []
    while sum(times) < REPEATED_SECONDS:
        start = time.process_time()
        result = call()
        times.append(time.process_time() - start)
    return min(times), result


def import_model(reference: Any) -> Any:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.json")
        getattr(reference, "booster_", reference).save_model(path)
        return boostcore.load(path)


def create_reference_call(reference: Any, kind: str, rows: np.ndarray) -> Callable[[], Any] | None:
    if isinstance(reference, lightgbm.LGBMModel):
        if kind == "paths":
            return lambda: reference.booster_.predict(rows, pred_contrib=True, num_threads=1)[
                :, :-1
            ]
    elif kind != "background":
        booster, matrix = reference.get_booster(), lambda: xgboost.DMatrix(rows, nthread=1)
        if kind == "paths":
            return lambda: booster.predict(matrix(), pred_contribs=True)[:, :-1]
        return lambda: booster.predict(matrix(), pred_interactions=True)[:, :-1, :-1]
    return None


def create_shap_call(
    reference: Any, kind: str, rows: np.ndarray, background: Any
) -> Callable[[], Any]:
    explainer = shap.TreeExplainer(reference, background)
    explainer.model.model_type = "internal"  # or it would only call the model's own library
    if kind == "interactions":
        return lambda: explainer.shap_interaction_values(rows)
    return lambda: explainer.shap_values(rows, check_additivity=False)


def compare(reference: Any, model: Any, kind: str, rows: np.ndarray, background: Any) -> list[str]:
    background = background if kind == "background" else None
    model.explain(rows[:1])  # as shap's explainer is made beforehand
    seconds, found = time_call(
        lambda: model.explain(rows, background, interactions=kind == "interactions").values
    )
    calls = (
        create_reference_call(reference, kind, rows),
        create_shap_call(reference, kind, rows, background),
    )
    results = [call and time_call(call) for call in calls]
    fastest = min(result[0] for result in results if result)
    max_error = max(np.abs(result[1] - found).max() for result in results if result)
    reference_times = [f"{1000 * result[0]:.2f}" if result else "" for result in results]
    return [
        f"{1000 * seconds:.2f}",
        *reference_times,
        f"{fastest / seconds:.1f}x",
        f"{max_error:.0e}",
    ]


def compare_with_references(task: tasks.Task) -> Table:
    headings = "model", "values", "rows", "ms", "its library's", "shap's", "speedup", "max error"
    table = Table(*headings, box=box.MARKDOWN)
    for name, make in MODELS.items():
        reference = make().fit(task.X_train, task.y_train)
        model, background = import_model(reference), task.X_train[:N_BACKGROUND]
        for kind, n_rows in CASES:
            cells = compare(reference, model, kind, task.X_test[:n_rows], background)
            table.add_row(name, kind, str(n_rows), *cells)
    return table


def time_default_models(names: list[str]) -> Table:
    headings = "1 row", "1,000 rows", "100, interactions", "1,000, background"
    table = Table("table", "trees", *(f"ms: {each}" for each in headings), box=box.MARKDOWN)
    for name in names:
        task = tasks.load(name)
        kind = boostcore.BoostClassifier if task.is_classification else boostcore.BoostRegressor
        model, X = kind(verbose=False).fit(task.X_train, task.y_train), task.X_train
        calls = [
            partial(model.explain, X[:1]),
            partial(model.explain, X[:1000]),
            partial(model.explain, X[:100], interactions=True),
            partial(model.explain, X[:1000], X[-N_BACKGROUND:]),
        ]
        times = [f"{1000 * time_call(call)[0]:.1f}" for call in calls]
        table.add_row(name, str(model.apply(X[:1]).shape[1]), *times)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="20000x28", help="rows x columns of synthetic data")
    parser.add_argument("--defaults", nargs="+", help="time the default model of these tables")
    options = parser.parse_args()
    if options.defaults:
        table = time_default_models(options.defaults)
    else:
        table = compare_with_references(tasks.load(f"amounts-{options.shape}"))
    Console(width=130).print(table)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
