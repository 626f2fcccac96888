"""Ablation study of the default fit: loss and time ratios with each component disabled.

Each ratio is a geometric mean over the tasks whose model the change affects.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
import tasks
from rich import box
from rich.console import Console
from rich.table import Table
from variants import compute_default_loss

import boostcore
from boostcore._auto.planner import Planner
from boostcore._boosting.training_config import TrainingConfig

Change = (
    dict[str, Any] | Callable[[TrainingConfig], TrainingConfig]
)  # overrides the parameters, or transforms the training config


def override_booster_configs(**changes: Any) -> Change:
    return lambda training_config: replace(
        training_config,
        booster_configs=[replace(each, **changes) for each in training_config.booster_configs],
    )


ABLATIONS: dict[str, Change] = {
    "one member": {"n_members": 1},
    "leaf-wise members only": {"growth": "leafwise"},
    "oblivious members only": {"growth": "oblivious"},
    "no pairs": {"column_pairs": 0},
    "no random cuts": {"random_cuts": 0},
    "sets in place of statistics": {"category_encoding": "sets"},
    "no combinations": {"max_combined_columns": 1},
    "32 leaves throughout": {"max_leaves": 32},
    "rate 0.09 throughout": {"learning_rate": 0.09},
    "no row sampling": {"subsample": 1},
    "no column sampling": {"colsample_bytree": 1},
    "255 bins for every column": {"max_bins": 255},
    "no refit": lambda training_config: replace(training_config, refits=False),
    "no overshoot": lambda training_config: replace(training_config, extra_rounds_factor=1.0),
    "no challenger": lambda training_config: replace(training_config, challenger=None),
    "no calibration": lambda training_config: replace(training_config, calibrates=False),
    "a tree for each class": override_booster_configs(
        is_sketched=False, has_multi_output_trees=False
    ),
}


def measure(task: tasks.Task, change: Change) -> tuple[float, float]:
    kind = boostcore.BoostClassifier if task.is_classification else boostcore.BoostRegressor
    params, alter = (
        (change, lambda training_config: training_config)
        if isinstance(change, dict)
        else ({}, change)
    )
    model, create_training_config = (
        kind(n_jobs=1, verbose=False, **params),
        Planner.create_training_config,
    )
    with mock.patch.object(
        Planner, "create_training_config", lambda planner: alter(create_training_config(planner))
    ):
        start = time.process_time()
        model.fit(task.X_train, task.y_train)
        seconds = time.process_time() - start
    return compute_default_loss(
        task, getattr(model, "predict_proba", model.predict)(task.X_test)
    ), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["suite"])
    parser.add_argument("--only", nargs="*", default=list(ABLATIONS), choices=ABLATIONS)
    arguments = parser.parse_args()
    loaded = {name: tasks.load(name) for each in arguments.tasks for name in tasks.expand(each)}
    baseline = {name: measure(task, {}) for name, task in loaded.items()}
    table = Table("change", "tasks", "loss", "most on", "time", box=box.MARKDOWN)
    for label in arguments.only:
        ratios = {
            name: np.divide(measure(task, ABLATIONS[label]), baseline[name])
            for name, task in loaded.items()
        }
        ratios = {name: pair for name, pair in ratios.items() if pair[0] != 1}
        if ratios:
            loss, seconds = np.exp(np.log(list(ratios.values())).mean(axis=0))
            worst_task = max(ratios, key=lambda name: ratios[name][0])
            worst = f"{worst_task} {ratios[worst_task][0]:.2f}"
            table.add_row(label, str(len(ratios)), f"{loss:.3f}", worst, f"{seconds:.2f}")
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
