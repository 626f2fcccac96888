"""Compares each objective's test loss with LightGBM's and XGBoost's, over random splits."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import tasks
from libraries import MODEL_FACTORIES, Setting
from rich import box
from rich.console import Console
from rich.table import Table
from sklearn.model_selection import train_test_split
from variants import variant

CASES = {
    "absolute": ["protein", "diamonds"],
    "huber": ["protein", "doctor_visits"],
    "quantile": ["protein", "diamonds"],
    "poisson": ["car_counts", "doctor_visits"],
    "gamma": ["car_severity", "diamonds"],
    "tweedie": ["car_costs", "medical_costs"],
    "lambdarank": ["lambdarank"],
    "pairwise": ["lambdarank"],
}
BOOSTCORE_MODELS, REFERENCES = ["boostcore", "boostcore-xgb"], ["lightgbm", "xgboost"]


def resplit_task(task: tasks.Task, seed: int) -> tasks.Task:
    """Return a new split with 75% training rows, without splitting any query."""
    join = pd.concat if isinstance(task.X_train, pd.DataFrame) else np.vstack
    X, y = join([task.X_train, task.X_test]), np.append(task.y_train, task.y_test)
    if task.groups_train is None:
        return tasks.Task(*train_test_split(X, y, random_state=seed), task.is_classification)
    sizes = np.append(task.groups_train, task.groups_test)
    is_tested = np.random.default_rng(seed).permutation(len(sizes)) < len(sizes) / 4
    rows = np.repeat(is_tested, sizes)
    parts = X[~rows], X[rows], y[~rows], y[rows]
    return tasks.Task(*parts, False, sizes[~is_tested], sizes[is_tested])


def test_loss(library_name: str, task: tasks.Task, name: str) -> float:
    model = MODEL_FACTORIES[library_name](task, Setting("leafwise", 100, 31, 6, 1, name))
    if model is None:
        return np.inf
    groups = {} if task.groups_train is None else {"group": task.groups_train}
    model.fit(task.X_train, task.y_train, **groups)
    return variant(name, task).loss(task, model.predict(task.X_test))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--splits", type=int, default=20)
    arguments = parser.parse_args()
    table = Table(
        "loss", "task", *BOOSTCORE_MODELS, *REFERENCES, "better over better", box=box.MARKDOWN
    )
    for name, task_names in CASES.items():
        for task_name in task_names:
            task = tasks.load(task_name, arguments.data_dir)
            splits = (resplit_task(task, seed) for seed in range(arguments.splits))
            losses = np.array(
                [[test_loss(c, s, name) for c in BOOSTCORE_MODELS + REFERENCES] for s in splits]
            )
            means = losses.mean(axis=0)
            ratios = losses[:, means[:2].argmin()] / losses[:, 2 + means[2:].argmin()]
            ratio = f"{ratios.mean():.3f} ± {ratios.std(ddof=1) / len(ratios) ** 0.5:.3f}"
            table.add_row(name, task_name, *(f"{mean:.5g}" for mean in means), ratio)
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
