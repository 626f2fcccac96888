"""Measures a library at its defaults on one thread.

Results of the reference libraries are cached in a file, by machine and library version.
"""

import importlib
import importlib.metadata
import json
import os
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import tasks
from measure import best_seconds
from threadpoolctl import threadpool_limits
from variants import compute_default_loss

import boostcore

os.environ["RAYON_NUM_THREADS"] = "1"  # hessboost's n_jobs does not cover all of its work

RESULTS = Path(__file__).with_name("peer_results.json")
ORDERED = {"boosting_type": "Ordered", "iterations": 200}


class Result(NamedTuple):
    fit_seconds: float
    predict_seconds: float
    loss: float


def _get_estimator_class(library: str, prefix: str, task: tasks.Task) -> Any:
    suffix = "Classifier" if task.is_classification else "Regressor"
    return getattr(importlib.import_module(library), prefix + suffix)


def _get_categorical_columns(task: tasks.Task) -> list[str] | None:
    is_frame = isinstance(task.X_train, pd.DataFrame)
    return list(task.X_train.select_dtypes("category")) if is_frame else None


def _create_catboost(library: str, task: tasks.Task, **options: Any) -> Any:
    quiet = {"verbose": False, "allow_writing_files": False}
    kind = _get_estimator_class(library, "CatBoost", task)
    return kind(cat_features=_get_categorical_columns(task), thread_count=1, **quiet, **options)


MODELS: dict[str, Callable[[tasks.Task], Any]] = {
    "boostcore": lambda task: _get_estimator_class("boostcore", "Boost", task)(
        n_jobs=1, verbose=False
    ),
    "boostcore-catboost": partial(_create_catboost, "boostcore"),
    "boostcore-catboost-ordered": partial(_create_catboost, "boostcore", **ORDERED),
    "boostcore-lgbm": lambda task: _get_estimator_class("boostcore", "LGBM", task)(
        n_jobs=1, verbose=-1
    ),
    "catboost": partial(_create_catboost, "catboost"),
    "catboost-ordered": partial(_create_catboost, "catboost", **ORDERED),
    "chimeraboost": lambda task: _get_estimator_class("chimeraboost", "ChimeraBoost", task)(
        cat_features=_get_categorical_columns(task), thread_count=1, random_state=0
    ),
    "hessboost": lambda task: _get_estimator_class("hessboost.sklearn", "Hessboost", task)(
        n_jobs=1
    ),
    "lightgbm": lambda task: _get_estimator_class("lightgbm", "LGBM", task)(n_jobs=1, verbose=-1),
    "xgboost": lambda task: _get_estimator_class("xgboost", "XGB", task)(
        n_jobs=1, enable_categorical=True
    ),
}


def _fill_missing_categories(X: Any) -> Any:
    """Replace missing categories, which CatBoost rejects, by the category "missing"."""
    if not isinstance(X, pd.DataFrame):
        return X
    text = X.select_dtypes("category").astype(object).fillna("missing").astype("category")
    return X.assign(**text)


def measure(name: str, task: tasks.Task) -> Result:
    model, X_train, X_test = MODELS[name](task), task.X_train, task.X_test
    predict = model.predict_proba if task.is_classification else model.predict
    if "catboost" in name:
        X_train, X_test = _fill_missing_categories(X_train), _fill_missing_categories(X_test)
        predict = partial(predict, thread_count=1)
    with threadpool_limits(1):
        if name == "chimeraboost":  # it compiles its kernels on first use
            importlib.import_module(name).warmup()
            MODELS[name](task).set_params(n_estimators=5).fit(X_train[:4000], task.y_train[:4000])
        fit_model = partial(model.fit, X_train, task.y_train, sample_weight=task.weights_train)
        start = time.perf_counter()
        fit_model()
        fit = best_seconds(fit_model, time.perf_counter() - start)
        loss = compute_default_loss(task, predict(X_test))
        return Result(fit, best_seconds(lambda: predict(X_test)), loss)


def _describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    return f"{model}, {boostcore.instruction_set()}"


def get_reference_result(name: str, task_name: str, *, rerun: bool = False) -> Result:
    """Return the result of library `name` on the first split, from the cache unless `rerun`."""
    kept = json.loads(RESULTS.read_text())
    library = name.removesuffix("-ordered")
    version = importlib.metadata.version("xgboost-cpu" if library == "xgboost" else library)
    by_peer = kept.setdefault(_describe_machine(), {})
    by_task = by_peer.setdefault(f"{name} {version}", {})
    if rerun or task_name not in by_task:
        by_task[task_name] = measure(name, tasks.load(task_name))._asdict()
        RESULTS.write_text(json.dumps(kept, indent=1) + "\n")
    return Result(**by_task[task_name])
