"""Compares each library with its boostcore equivalent, over many data shapes and tree sizes."""

import argparse
import pickle
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import tasks
from joblib import Memory
from libraries import Setting
from measure import Result, measure
from rich import box
from rich.console import Console
from rich.table import Table

CALLS = "predict", "one row", "explain", "save", "load"
BOOSTCORE_EQUIVALENTS = {
    "lightgbm": "boostcore-lgbm",
    "lightgbm-quantized": "boostcore-lgbm",
    "xgboost": "boostcore-xgb",
    "hessboost": "boostcore-xgb",
    "hessboost-quantized": "boostcore-xgb",
    "catboost": "boostcore-catboost",
}
LOSS_MARGIN = 1.01  # for the quantized modes and hessboost; the other libraries always count
MIN_MEGABYTES = 1.0  # below it, a peak says more about the allocator than about the fit

# A task, the form of its table, growth, leaves, threads and rounds.
SYNTHETIC = [
    ("dense-500x12", "float64", "leafwise", 15, 1, 100),
    ("amounts-2000x60", "pandas", "leafwise", 31, 2, 100),
    ("dense-8000x5", "float32", "depthwise", 64, 1, 100),
    ("dense-30000x200", "float64", "leafwise", 31, 1, 50),
    ("dense-4000x2000", "float32", "leafwise", 31, 2, 20),
    ("amounts-40000x700", "float32-F", "depthwise", 64, 2, 20),
    ("amounts-300000x5", "float64-F", "leafwise", 8, 1, 100),
    ("dense-200000x40", "polars", "leafwise", 1024, 2, 20),
    ("amounts-100000x20", "float32", "depthwise", 1024, 1, 50),
    ("amounts-2000000x16", "float64", "depthwise", 256, 2, 30),
    ("dense-10000000x8", "float32", "leafwise", 31, 2, 20),
    ("coarse-100000x50", "float32", "leafwise", 63, 1, 100),
    ("coarse-15000x400", "pandas", "depthwise", 16, 2, 100),
    ("strings-200000x12", "pandas", "leafwise", 127, 2, 50),
    ("strings-3000x24", "pandas", "depthwise", 32, 1, 100),
    ("gappy-150000x30", "polars", "depthwise", 64, 1, 100),
    ("gappy-6000x100", "float64-F", "leafwise", 63, 2, 100),
    ("tokens-60000x50000", "float64", "leafwise", 31, 2, 50),
    ("tfidf-10000x5000", "float32", "depthwise", 64, 1, 50),
    ("classes3-60000x25", "float64", "leafwise", 31, 1, 50),
    ("classes7-4000x40", "pandas", "depthwise", 16, 1, 50),
    ("classes26-30000x20", "float32-F", "leafwise", 15, 2, 30),
    ("dense-200000x30", "float32", "oblivious", 64, 2, 100),
    ("amounts-3000x15", "float64", "oblivious", 256, 1, 100),
]
REAL = [
    (name, "as it is", "depthwise" if index % 2 else "leafwise", 32, 1 + index // 2 % 2, 50)
    for index, name in enumerate(tasks.SUITE)
]


def get_references(setting: Setting) -> list[str]:
    return [
        reference
        for reference in BOOSTCORE_EQUIVALENTS
        if (reference == "catboost") == (setting.growth == "oblivious")
    ]


def measure_references(cell: tuple, task_file: Path, setting: Setting) -> dict[str, Result]:
    return {
        reference: measure(reference, task_file, setting, CALLS)
        for reference in get_references(setting)
    }


def compare(
    boostcore_result: dict[str, Result], peers: dict[str, Result]
) -> tuple[str, list[float]]:
    """Return the fastest library, and the minimum speedups, loss ratio and memory ratio."""
    pairs = {
        reference: (boostcore_result[BOOSTCORE_EQUIVALENTS[reference]], reference_result)
        for reference, reference_result in peers.items()
    }
    speedups = {
        reference: [
            reference_result.seconds[call] / seconds for call, seconds in own.seconds.items()
        ]
        for reference, (own, reference_result) in pairs.items()
        if reference_result.loss <= LOSS_MARGIN * own.loss
        or reference in ("lightgbm", "xgboost", "catboost")
    }
    closest = min(speedups, key=lambda reference: speedups[reference][0])
    own, reference_result = pairs[closest]
    min_megabytes = min(
        each.peak_megabytes for name, each in peers.items() if "hessboost" not in name
    )
    largest = max(each.peak_megabytes for each in boostcore_result.values())
    memory = max(largest, MIN_MEGABYTES) / max(min_megabytes, MIN_MEGABYTES)
    return closest, [
        *np.min(list(speedups.values()), axis=0),
        own.loss / reference_result.loss,
        memory,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="that a task's name must hold")
    parser.add_argument("--cache", help="cache directory for the reference libraries' results")
    arguments = parser.parse_args()
    measure_cached = Memory(arguments.cache, verbose=0).cache(
        measure_references, ignore=["task_file"]
    )
    headings = "fit", *CALLS, "loss", "memory", "2 threads"
    table = Table("task", "form", "trees", "threads", "fit s", "peer", *headings, box=box.MARKDOWN)
    all_ratios = []
    with tempfile.TemporaryDirectory() as directory:
        task_file = Path(directory, "task.pickle")
        for cell in SYNTHETIC + REAL:
            name, form, growth, n_leaves, n_threads, n_rounds = cell
            if not re.search(arguments.pattern, name):
                continue
            task_file.write_bytes(pickle.dumps(tasks.load(name).in_form(form), protocol=5))
            setting = Setting(growth, n_rounds, n_leaves, n_leaves.bit_length() - 1, n_threads)
            classes = {BOOSTCORE_EQUIVALENTS[reference] for reference in get_references(setting)}
            boostcore_result = {each: measure(each, task_file, setting, CALLS) for each in classes}
            reference, ratios = compare(boostcore_result, measure_cached(cell, task_file, setting))
            own, swapped = (
                boostcore_result[BOOSTCORE_EQUIVALENTS[reference]],
                replace(setting, n_threads=3 - n_threads),
            )
            other = measure(BOOSTCORE_EQUIVALENTS[reference], task_file, swapped, ())
            local_result, parallel_result = (own, other) if n_threads == 1 else (other, own)
            all_ratios.append(
                [*ratios, local_result.seconds["fit"] / parallel_result.seconds["fit"]]
            )
            table.add_row(
                *(name, form, f"{n_rounds} {growth} {n_leaves}", str(n_threads)),
                *(f"{own.seconds['fit']:.3f}", reference, *map(format_ratio, all_ratios[-1])),
            )
    means = np.exp(np.log(all_ratios).mean(axis=0))
    table.add_row("geometric mean", *[""] * 5, *map(format_ratio, means))
    Console(width=220).print(table)


def format_ratio(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 3 else 1 if ratio < 30 else 0}f}"


if __name__ == "__main__":
    main()
