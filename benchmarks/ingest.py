"""Times the conversion of a frame with string columns to bins, and its scaling with rows."""

import argparse
import os
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import catboost
import hessboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xgboost
from rich import box
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

import boostcore

N_NUMBERS = 5
CATEGORY_COUNTS = {"size": 3, "state": 50, "brand": 200, "town": 1000, "product": 10_000}
TEXTS = list(CATEGORY_COUNTS)
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


def make_table(n_rows: int) -> tuple[pa.Table, np.ndarray]:
    rng = np.random.default_rng(0)
    columns = {f"x{i}": rng.normal(size=n_rows) for i in range(N_NUMBERS)}
    for name, n_categories in CATEGORY_COUNTS.items():
        category_values = pa.array([f"{name} {i}" for i in range(n_categories)])
        columns[name] = category_values.take((n_categories * rng.random(n_rows) ** 2).astype(int))
    return pa.table(columns), columns["x0"] + rng.normal(size=n_rows)


def as_categories(frame: Any) -> Any:
    """Convert to a pandas frame with category columns, which every library accepts."""
    frame = frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()
    return frame.astype(dict.fromkeys(TEXTS, "category"))


FORMS: dict[str, Callable[[pa.Table], Any]] = {
    "pandas str": pa.Table.to_pandas,
    "pandas object": lambda table: pd.DataFrame(
        {name: pd.Series(table[name].to_numpy(), dtype=object if name in TEXTS else float)
         for name in table.column_names}
    ),
    "pandas category": as_categories,
    "polars String": pl.from_arrow,
    "Arrow string": lambda table: table,
}  # fmt: skip


def with_boostcore(X: Any, y: np.ndarray, n_threads: int) -> None:
    boostcore.BoostRegressor(n_estimators=1, max_leaves=2, n_jobs=n_threads).fit(X, y)


def with_lightgbm(X: Any, y: np.ndarray, n_threads: int) -> None:
    lightgbm.Dataset(X, y, params={"num_threads": n_threads, "verbose": -1}).construct()


def with_xgboost(X: Any, y: np.ndarray, n_threads: int) -> None:
    xgboost.QuantileDMatrix(X, y, enable_categorical=True, nthread=n_threads)


def with_hessboost(X: Any, y: np.ndarray, n_threads: int) -> None:
    hessboost.BinnedMatrix(hessboost.DMatrix(X, y))


def with_catboost(X: Any, y: np.ndarray, n_threads: int) -> None:
    catboost.Pool(X, y, cat_features=TEXTS, thread_count=n_threads).quantize()


REFERENCES = {
    "LightGBM": with_lightgbm,
    "XGBoost": with_xgboost,
    "hessboost": with_hessboost,
    "CatBoost": with_catboost,
}


def best_seconds(call: Callable[[], object], clock: Callable[[], float], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def peak_megabytes(call: Callable[[], object]) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def compare_with_references(n_rows: int, n_threads: int, seconds: Callable[..., float]) -> Table:
    """Time each library on category columns, with and without the conversion to them."""
    table, y = make_table(n_rows)
    categories = as_categories(table)
    local_result = {
        name: seconds(partial(reference, categories, y, n_threads))
        for name, reference in REFERENCES.items()
    }
    report = Table("Frame", "boostcore", *REFERENCES, box=box.MARKDOWN)
    for name, form in FORMS.items():
        X = form(table)
        conversion = seconds(partial(as_categories, X))
        cells = [f"{conversion + each:.3f} ({each:.3f})" for each in local_result.values()]
        report.add_row(name, f"{seconds(partial(with_boostcore, X, y, n_threads)):.3f}", *cells)
    return report


def growth(n_rows: int, n_threads: int, seconds: Callable[..., float]) -> Table:
    headings = "Rows", "Frame s", "Frame MB", "Array s", "Array MB"
    report = Table(*headings, box=box.MARKDOWN)
    for size in n_rows, 3 * n_rows, 10 * n_rows:
        table, y = make_table(size)
        array = np.random.default_rng(0).random((size, 28), np.float32)
        cells = []
        for X in table.to_pandas(), array:
            fit = partial(with_boostcore, X, y, n_threads)
            cells += [f"{seconds(fit):.3f}", f"{peak_megabytes(fit):.0f}"]
        report.add_row(f"{size:,}", *cells)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--clock", choices=CLOCKS, default="wall")
    options = parser.parse_args()
    seconds = partial(best_seconds, clock=CLOCKS[options.clock], repeats=options.repeats)
    os.environ["RAYON_NUM_THREADS"] = str(options.threads)  # hessboost's pool
    with threadpool_limits(options.threads):
        for report in compare_with_references, growth:
            Console(width=120).print(report(options.rows, options.threads, seconds))


if __name__ == "__main__":
    main()
