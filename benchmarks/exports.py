"""The size of the default estimators' ONNX files, and their CPU time in onnxruntime."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
import tasks
from rich import box
from rich.console import Console
from rich.table import Table

import boostcore

HEADINGS = "task", "trees", "leaves", "MB", "export s", "load s", "µs a row", "one row µs", "error"
N_ROWS, N_SINGLE_RUNS = 2000, 20


def time_call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def measure(name: str, path: Path) -> list[str]:
    task = tasks.load(name)
    kind = boostcore.BoostClassifier if task.is_classification else boostcore.BoostRegressor
    model = kind(n_jobs=1, verbose=False).fit(task.X_train, task.y_train)
    _, export_time = time_call(model.to_onnx, path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, load_time = time_call(onnxruntime.InferenceSession, path, options)

    X, inputs = pd.DataFrame(task.X_test[:N_ROWS]).rename(columns=str), {}
    for each in session.get_inputs():
        if each.name == "X":
            inputs["X"] = X.to_numpy(float)
        elif each.type == "tensor(string)":
            inputs[each.name] = X[each.name].to_numpy(object, na_value="")
        else:
            inputs[each.name] = X[each.name].to_numpy(float)
    outputs, batch_time = time_call(session.run, None, inputs)
    row = {name: values[:1] for name, values in inputs.items()}
    _, single_time = time_call(lambda: [session.run(None, row) for _ in range(N_SINGLE_RUNS)])
    expected = getattr(model, "predict_proba", model.predict)(task.X_test[:N_ROWS])
    trees = model._ensemble.predictor.model
    return [
        name,
        f"{trees.n_trees:,}",
        f"{len(trees.weight):,}",
        f"{path.stat().st_size / 1e6:.1f}",
        f"{export_time:.2f}",
        f"{load_time:.2f}",
        f"{batch_time / len(X) * 1e6:.0f}",
        f"{single_time / N_SINGLE_RUNS * 1e6:.0f}",
        f"{np.abs(outputs[-1] - expected).max() / np.abs(expected).max():.0e}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["adult", "diamonds", "letter"])
    table = Table(*HEADINGS, box=box.MARKDOWN)
    with tempfile.TemporaryDirectory() as directory:
        for name in parser.parse_args().tasks:
            table.add_row(*measure(name, Path(directory, "model.onnx")))
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
