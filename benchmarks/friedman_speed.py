"""Compares the speed of `GradientBoosting*` with scikit-learn's, at defaults on one thread."""

import argparse
import time

import tasks
from rich import box
from rich.console import Console
from rich.table import Table
from sklearn import ensemble
from threadpoolctl import threadpool_limits
from variants import VARIANTS

import boostcore

CASES = [  # the class, its loss, and the variant whose test loss suits it
    ("Classifier", "log_loss", "plain"),
    ("Classifier", "exponential", "plain"),
    ("Regressor", "squared_error", "plain"),
    ("Regressor", "absolute_error", "absolute"),
    ("Regressor", "huber", "huber"),
    ("Regressor", "quantile", "quantile"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="100000x10", help="rows x columns of synthetic data")
    shape = parser.parse_args().shape
    headings = "loss", "fit s", "scikit-learn's", "speedup", "test loss", "scikit-learn's"
    table = Table(*headings, box=box.MARKDOWN)
    for kind, loss, variant in CASES:
        task = tasks.load(f"{'dense' if kind == 'Classifier' else 'amounts'}-{shape}")
        seconds, losses = [], []
        for library in boostcore, ensemble:
            model = getattr(library, f"GradientBoosting{kind}")(loss=loss, random_state=0)
            start = time.perf_counter()
            model.fit(task.X_train, task.y_train)
            seconds.append(time.perf_counter() - start)
            predict = model.predict_proba if task.is_classification else model.predict
            losses.append(VARIANTS[variant](0).loss(task, predict(task.X_test)))
        speedup = f"{seconds[1] / seconds[0]:.0f}x"
        table.add_row(loss, *(f"{s:.3f}" for s in seconds), speedup, *(f"{x:.5g}" for x in losses))
    Console(width=120).print(table)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
