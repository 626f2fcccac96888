"""Compares test loss, fit time and prediction intervals at defaults, on one thread.

The reference libraries run on the first split, with cached results. boostcore runs on all splits.
"""

import argparse
from collections.abc import Iterable, Sequence

import at_defaults
import lightgbm
import numpy as np
import tasks
from rich import box
from rich.console import Console
from rich.table import Table

import boostcore

REFERENCES = "catboost", "chimeraboost", "lightgbm", "xgboost"
COVERAGE = 0.9


def geometric_mean(values: Iterable[Sequence[float]]) -> np.ndarray:
    return np.exp(np.log(list(values)).mean(axis=0))


def compute_loss_ratios(
    name: str, n_splits: int, peers: dict[str, at_defaults.Result]
) -> list[float]:
    """Return boostcore's loss ratios, fit time and time ratios, in the column order of `main`."""
    splits = [tasks.load(name, split=split) for split in range(n_splits)]
    boostcore_result = [at_defaults.measure("boostcore", task) for task in splits]
    lightgbm_results = [
        peers["lightgbm"],
        *(at_defaults.measure("lightgbm", task) for task in splits[1:]),
    ]
    best, first = min(result.loss for result in peers.values()), boostcore_result[0]
    seconds = np.mean([result.fit_seconds for result in boostcore_result])
    return [
        first.loss / peers["catboost"].loss,
        first.loss / peers["chimeraboost"].loss,
        first.loss / best,
        first.loss / lightgbm_results[0].loss,
        geometric_mean(
            [a.loss / b.loss] for a, b in zip(boostcore_result, lightgbm_results, strict=True)
        )[0],
        seconds,
        *(
            seconds / peers[reference].fit_seconds
            for reference in ("catboost", "chimeraboost", "lightgbm")
        ),
    ]


def compare_intervals(task: tasks.Task) -> tuple[float, float, float]:
    """Return boostcore's coverage, LightGBM's, and their width ratio at equal test coverage."""
    y, train = task.y_test, (task.X_train, task.y_train)
    low, high = boostcore.BoostRegressor().fit(*train).predict_interval(task.X_test, COVERAGE).T
    coverage = np.mean((low <= y) & (y <= high))
    reference_low, reference_high = (
        lightgbm.LGBMRegressor(objective="quantile", alpha=level, verbose=-1)
        .fit(*train)
        .predict(task.X_test)
        for level in ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)
    )
    misses = np.maximum(reference_low - y, y - reference_high)
    reference_width = np.mean(reference_high - reference_low) + 2 * np.quantile(misses, coverage)
    return coverage, np.mean(misses <= 0), np.mean(high - low) / reference_width


def print_table(headings: Sequence[str], rows: dict[str, Sequence[float]]) -> None:
    table = Table("task", *headings, box=box.MARKDOWN)
    for name, values in (*rows.items(), ("geometric mean", geometric_mean(rows.values()))):
        table.add_row(name, *(f"{value:.3f}" for value in values))
    Console(width=200).print(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tasks", nargs="*", default=["suite"], help="or suite, tuned, aside, uci, robustness"
    )
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--rerun", nargs="*", default=[], choices=REFERENCES, help="these peers")
    arguments = parser.parse_args()
    names = [name for pattern in arguments.tasks for name in tasks.expand(pattern)]
    rows = {}
    for name in names:
        peers = {
            each: at_defaults.get_reference_result(each, name, rerun=each in arguments.rerun)
            for each in REFERENCES
        }
        rows[name] = compute_loss_ratios(name, arguments.splits, peers)
    losses = "loss / CatBoost", "/ ChimeraBoost", "/ best peer", "/ LightGBM", "/ it, all splits"
    print_table([*losses, "fit s", "/ CatBoost", "/ ChimeraBoost", "/ LightGBM"], rows)

    splits = range(arguments.splits)
    rows = {
        name: np.mean(
            [compare_intervals(tasks.load(name, split=split)) for split in splits], axis=0
        )
        for name in names
        if name in tasks.REGRESSION and name not in tasks.ROBUSTNESS
    }
    if rows:
        print_table(["coverage", "LightGBM's own", "width / LightGBM's"], rows)


if __name__ == "__main__":
    main()
