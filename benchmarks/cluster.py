"""Measures speed, network traffic, the default fit and memory on two Dask workers.

Everything runs on 127.0.0.1, but LightGBM and XGBoost listen on every interface. On Linux, isolate
them by running the script under `unshare -rn`, as in:

unshare -rn sh -c "ip link set lo up && python benchmarks/cluster.py"
"""

import argparse
import contextlib
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask.array as da
import dask.dataframe as dd
import lightgbm.dask
import numpy as np
import pandas as pd
import tasks
import xgboost.dask
from distributed import Client, LocalCluster, wait
from sklearn.metrics import log_loss

import boostcore.dask
from boostcore import BoostClassifier, BoostRegressor, LGBMClassifier, XGBClassifier
from boostcore.dask import _transport, _worker

N_WORKERS = 2
PARTITION_ROWS = 250_000
PARQUET_SHAPE, FILE_ROWS, MEMORY_LIMIT = (3_200_000, 120), 25_000, 1_400_000_000


@contextlib.contextmanager
def cluster(memory_limit: int | None = None) -> Iterator[Client]:
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": memory_limit}
    with (
        LocalCluster(n_workers=N_WORKERS, threads_per_worker=1, **options) as workers,
        Client(workers) as client,
    ):
        client.run(_count_traffic)
        yield client


def _count_traffic() -> None:
    """Record the size and time of each message that this worker sends from the first round on."""
    write, follow = _transport.DaskTransport._write, _worker.WorkerSession._attach_boosters

    def counted(self: Any, rank: int, message: Any) -> Any:
        size = len(message) if isinstance(message, bytes) else message.data.nbytes
        _transport.sent.append((size, time.perf_counter()))
        return write(self, rank, message)

    def from_now(*arguments: Any) -> Any:
        _transport.sent = []
        return follow(*arguments)

    _transport.sent, _transport.DaskTransport._write, _worker.WorkerSession._attach_boosters = (
        [],
        counted,
        from_now,
    )


def _get_traffic(client: Client, n_trees: int) -> tuple[float, float, float]:
    """Return the round trips, megabytes sent by one worker, and milliseconds, per tree."""
    sizes, times = np.array(next(iter(client.run(lambda: _transport.sent).values()))).T
    return len(sizes) / n_trees, sizes.sum() / 1e6 / n_trees, 1000 * np.ptp(times) / n_trees


def _time_call(call: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def _scatter_rows(client: Client, *arrays: np.ndarray) -> list[da.Array]:
    """Distribute `arrays` so that each worker holds half of the rows."""
    workers, n_rows, distributed = sorted(client.nthreads()), len(arrays[0]), []
    size = min(PARTITION_ROWS, n_rows // N_WORKERS)
    for array in arrays:
        blocks = []
        for start in range(0, n_rows, size):
            block, worker = array[start : start + size], workers[start * N_WORKERS // n_rows]
            future = client.scatter(block, workers=[worker], hash=False)
            blocks.append(da.from_delayed(future, block.shape, block.dtype))
        distributed.append(da.concatenate(blocks).map_blocks(np.copy).persist())  # for alignment
    wait(distributed)
    return distributed


def _create_models(n_rounds: int) -> dict[str, tuple[Any, Any, Any]]:
    """Return the boostcore, LightGBM and XGBoost models by growth policy, as in `libraries.py`."""
    common = {"n_estimators": n_rounds, "learning_rate": 0.1}
    by_level = {"max_depth": 6, "min_child_weight": 1.0, "reg_lambda": 1.0, **common}
    return {
        "level-wise": (
            XGBClassifier(**by_level),
            lightgbm.dask.DaskLGBMClassifier(
                num_leaves=64, min_child_samples=1, verbose=-1, **by_level
            ),
            xgboost.dask.DaskXGBClassifier(**by_level),
        ),
        "leaf-wise": (
            LGBMClassifier(num_leaves=63, **common),
            lightgbm.dask.DaskLGBMClassifier(num_leaves=63, verbose=-1, **common),
            xgboost.dask.DaskXGBClassifier(
                grow_policy="lossguide", max_leaves=63, max_depth=0, **common
            ),
        ),
    }


def speed(options: argparse.Namespace) -> None:
    task = tasks.load(f"dense-{options.rows}x28")
    X_test, y_test = task.X_test[:200_000], task.y_test[:200_000]
    print("| Growth | Fit | Seconds | Test log loss |\n|---|---|---|---|")
    with cluster() as client:
        X, y = _scatter_rows(client, task.X_train, task.y_train)

        def show(growth: str, name: str, seconds: float, probabilities: np.ndarray) -> None:
            print(f"| {growth} | {name} | {seconds:.1f} | {log_loss(y_test, probabilities):.4f} |")

        for growth in options.growth:
            boostcore_model, *peers = _create_models(options.rounds)[growth]
            seconds = _time_call(boostcore.dask.fit, boostcore_model, X, y)
            distributed = boostcore_model.predict_proba(X_test)
            show(growth, "boostcore.dask", seconds, distributed)
            seconds = _time_call(
                boostcore_model.set_params(n_jobs=N_WORKERS).fit, task.X_train, task.y_train
            )
            assert np.array_equal(boostcore_model.predict_proba(X_test), distributed)
            show(growth, "boostcore, 2 threads", seconds, distributed)
            for name, reference in zip(options.peers, peers, strict=False):
                seconds = _time_call(reference.fit, X, y)
                if name == "lightgbm.dask":
                    show(growth, name, seconds, reference.to_local().predict_proba(X_test))
                else:
                    show(growth, name, seconds, reference.get_booster().inplace_predict(X_test))


def traffic(options: argparse.Namespace) -> None:
    """Measure communication, with so few rows that it dominates the time."""
    task, n_rounds = tasks.load("dense-20000x28"), 50
    models = {
        growth: boostcore_model
        for growth, (boostcore_model, *_) in _create_models(n_rounds).items()
    }
    models["oblivious"] = BoostClassifier(n_estimators=n_rounds, growth="oblivious", max_leaves=64)
    print("| Growth | Round trips | MB | ms |\n|---|---|---|---|")
    with cluster() as client:
        X, y = _scatter_rows(client, task.X_train, task.y_train)
        for growth, model in models.items():
            boostcore.dask.fit(model, X, y)
            print(
                "| {} | {:.1f} | {:.1f} | {:.0f} |".format(growth, *_get_traffic(client, n_rounds))
            )


def defaults(options: argparse.Namespace) -> None:
    task = tasks.load(options.task)
    frame = task.X_train.rename(columns=str).reset_index(drop=True)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), str))
    local_model, distributed = BoostClassifier(n_jobs=N_WORKERS), BoostClassifier()
    with cluster() as client, tempfile.TemporaryDirectory() as directory:
        dd.from_pandas(frame.assign(y=task.y_train), 4).to_parquet(directory, write_index=False)
        rows = dd.read_parquet(directory)
        times = [
            _time_call(local_model.fit, frame, task.y_train),
            _time_call(boostcore.dask.fit, distributed, rows.drop(columns="y"), rows["y"]),
        ]
        n_trips = _get_traffic(client, 1)[0]
    for name, model, seconds in zip(
        ("2 threads", "Dask"), (local_model, distributed), times, strict=True
    ):
        loss = log_loss(task.y_test, model.predict_proba(task.X_test.rename(columns=str)))
        print(f"{name}: {seconds:.1f} s, {model.n_iter_} rounds, log loss {loss!r}")
    print(f"{n_trips:.0f} round trips")


def _write_file(path: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((FILE_ROWS, PARQUET_SHAPE[1]))).add_prefix("x")
    frame["y"] = frame["x0"] * frame["x1"] + rng.normal(0, 0.1, FILE_ROWS)
    frame.to_parquet(path, compression=None, use_dictionary=False)


def _read_peak_bytes() -> int:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def memory(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as directory, cluster(MEMORY_LIMIT) as client:
        paths = [Path(directory, f"{i:03}.parquet") for i in range(PARQUET_SHAPE[0] // FILE_ROWS)]
        client.gather(client.map(_write_file, paths, range(len(paths))))
        rows, workers = dd.read_parquet(directory), client.nthreads()
        model = BoostRegressor(n_estimators=20, learning_rate=0.3)
        seconds = _time_call(boostcore.dask.fit, model, rows.drop(columns="y"), rows["y"])
        assert client.nthreads() == workers, "a worker was restarted"
        size, peak = (
            sum(path.stat().st_size for path in paths),
            client.run(_read_peak_bytes).values(),
        )
        first = pd.read_parquet(paths[0])
    print(
        f"{size / 1e9:.2f} GB of Parquet on {N_WORKERS} workers of {MEMORY_LIMIT / 1e9:g} GB: "
        f"{seconds:.1f} s, peak {max(peak) / 1e9:.2f} GB on a worker, "
        f"R² {model.score(first.drop(columns='y'), first['y']):.3f}"
    )


def main() -> None:
    parts = {each.__name__: each for each in (speed, traffic, defaults, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument(
        "--growth", nargs="+", choices=_create_models(1), default=list(_create_models(1))
    )
    parser.add_argument("--task", default="flights", help="for the default fit; of two classes")
    parser.add_argument("--no-peers", dest="peers", action="store_const", const=[])
    parser.set_defaults(peers=["lightgbm.dask", "xgboost.dask"])
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
