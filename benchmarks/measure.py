"""Times one library on one task, in a process of its own. Peak memory is read from Linux."""

import multiprocessing
import os
import pickle
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from libraries import LIBRARIES, MODEL_FACTORIES, Setting, explainer
from threadpoolctl import threadpool_limits
from variants import variant

REPEAT_FOR_SECONDS = 0.5  # a quick call is repeated, and its best time kept
EXPLAINED_ROWS = 64


@dataclass(frozen=True)
class Result:
    seconds: dict[str, float]  # by call
    peak_megabytes: float  # during the first fit, above the loaded data and libraries
    loss: float


def measure(
    library_name: str, task_file: Path, setting: Setting, calls: tuple[str, ...] = ("predict",)
) -> Result | None:
    """Time the fit and each of `calls`. Return None if the library does not support the task."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *LIBRARIES])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_measure_in_process, library_name, task_file, setting, calls).result()


def _measure_in_process(
    library_name: str, task_file: Path, setting: Setting, calls: tuple[str, ...]
) -> Result | None:
    # hessboost uses every core that it can, for part of a fit and for all of a prediction.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: setting.n_threads])
    with task_file.open("rb") as file:
        task = pickle.load(file)
    model = MODEL_FACTORIES[library_name](task, setting)
    if model is None:
        return None
    predict = model.predict_proba if task.is_classification else model.predict
    if library_name == "catboost":
        predict = partial(predict, thread_count=setting.n_threads)
    groups = {} if task.groups_train is None else {"group": task.groups_train}
    fit = partial(model.fit, task.X_train, task.y_train, **groups)
    model_file = task_file.with_name("model.pickle")
    by_name = {
        "predict": partial(predict, task.X_test),
        "one row": partial(predict, task.X_test[:1]),
        "explain": partial(explainer(model, setting), task.X_test[:EXPLAINED_ROWS]),
        "save": lambda: model_file.write_bytes(pickle.dumps(model)),
        "load": lambda: pickle.loads(model_file.read_bytes()),
    }

    with threadpool_limits(setting.n_threads):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _read_megabytes("VmHWM") - _read_megabytes(
            "RssFile"
        )  # without the libraries' code
        first_fit = _time_call(fit)
        peak = _read_megabytes("VmHWM") - _read_megabytes("RssFile") - before
        seconds = {"fit": best_seconds(fit, first_fit)}
        for name in calls:
            seconds[name] = best_seconds(by_name[name], for_seconds=REPEAT_FOR_SECONDS / len(calls))
        loss = variant(setting.variant, task).loss(task, predict(task.X_test))
    return Result(seconds, peak, float(loss))


def _time_call(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_seconds(
    call: Callable[[], object], *earlier: float, for_seconds: float = REPEAT_FOR_SECONDS
) -> float:
    times, total = list(earlier), sum(earlier)
    while total < for_seconds:
        times.append(_time_call(call))
        total += times[-1]
    return min(times)


def _read_megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
