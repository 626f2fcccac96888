"""Times loading a model file and predicting, in the library that wrote it and in boostcore."""

import argparse
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import xgboost
from rich import box
from rich.console import Console
from rich.table import Table
from sklearn.datasets import make_friedman1
from threadpoolctl import threadpool_limits

import boostcore

CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


def write_reference_files(directory: Path, n_trees: int) -> dict[Path, Callable[[], Any]]:
    """Write models of default tree size, and return each path with its library's loader."""
    X, y = make_friedman1(10_000, 28, noise=1, random_state=0)
    lightgbm_model = lightgbm.LGBMRegressor(n_estimators=n_trees, n_jobs=1, verbose=-1).fit(X, y)
    xgboost_model = xgboost.XGBRegressor(n_estimators=n_trees, learning_rate=0.05, n_jobs=1).fit(
        X, y
    )
    text, *others = (directory / name for name in ("LightGBM.txt", "XGBoost.json", "XGBoost.ubj"))
    lightgbm_model.booster_.save_model(text)
    loaders = {text: partial(lightgbm.Booster, model_file=text)}
    for path in others:
        xgboost_model.save_model(path)
        loaders[path] = partial(xgboost.Booster, model_file=path)
    return loaders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--clock", choices=CLOCKS, default="wall")
    options = parser.parse_args()

    def milliseconds(call: Callable[[], object]) -> float:
        return 1000 * min(timeit.repeat(call, timer=CLOCKS[options.clock], repeat=3, number=1))

    X = make_friedman1(options.rows, 28, random_state=1)[0].astype(np.float32)
    table = Table("File", "Step", "Peer, ms", "boostcore, ms", "Ratio", box=box.MARKDOWN)
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(options.threads):
        for path, load in write_reference_files(Path(directory), options.trees).items():
            reference, model = load(), boostcore.load(path).set_params(n_jobs=options.threads)
            if isinstance(reference, xgboost.Booster):
                reference.set_param("nthread", options.threads)
                predict = partial(reference.inplace_predict, X)
            else:
                predict = partial(reference.predict, X, num_threads=options.threads)
            np.testing.assert_allclose(model.predict(X), predict(), atol=1e-3)
            steps = {
                "load": (load, partial(boostcore.load, path)),
                "predict": (predict, partial(model.predict, X)),
            }
            for step, calls in steps.items():
                reference_ms, boostcore_ms = map(milliseconds, calls)
                table.add_row(
                    path.name,
                    step,
                    f"{reference_ms:.0f}",
                    f"{boostcore_ms:.0f}",
                    f"{reference_ms / boostcore_ms:.1f}",
                )
    Console().print(table)


if __name__ == "__main__":
    main()
