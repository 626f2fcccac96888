"""Many more threads than cores, with concurrent callers and forks."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import reference

import boostcore
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.threads import count_threads

X, Y = reference.make_mixed_table(12_000)


@pytest.fixture(autouse=True)
def force_threading(monkeypatch):
    monkeypatch.setattr("boostcore._runtime.threads.CYCLES_PER_THREAD", 1)


def predictions(n_jobs):
    """Return predictions from parallelism within a tree, across trees, and in target encoding."""
    common = {"n_estimators": 2, "n_jobs": n_jobs}
    oblivious = boostcore.BoostRegressor(growth="oblivious", categorical_features=[4, 5], **common)
    many = boostcore.BoostClassifier(max_leaves=4, **common).fit(X[:700], np.arange(700) % 64)
    models = boostcore.XGBRegressor(**common).fit(X, Y), oblivious.fit(X, Y), many
    return b"".join(model.predict(X).tobytes() for model in models)


def test_callers_with_64_threads_each():
    threads = set(threading.enumerate())
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(predictions, [64] * 3)) == {predictions(1)}
    assert set(threading.enumerate()) == threads


ALLOWED_CPUS = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
requires_two_cpus = pytest.mark.skipif(len(ALLOWED_CPUS) < 2, reason="needs an affinity of 2 CPUs")


@requires_two_cpus
def test_default_thread_count_follows_narrowed_affinity():
    expected = count_threads(None)
    try:
        os.sched_setaffinity(0, {min(ALLOWED_CPUS)})
        assert count_threads(None) == 1
    finally:
        os.sched_setaffinity(0, ALLOWED_CPUS)
    assert count_threads(None) == expected


@requires_two_cpus
def test_default_thread_count_follows_affinity_widened_after_import(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    script = f"""
import os
os.sched_setaffinity(0, {{{min(ALLOWED_CPUS)}}})
import joblib
from boostcore._runtime.threads import count_threads
assert count_threads(None) == 1
os.sched_setaffinity(0, {ALLOWED_CPUS})
print(count_threads(None), joblib.cpu_count(only_physical_cores=True))
"""
    thread_count, expected = subprocess.check_output([sys.executable, "-c", script]).split()
    assert thread_count == expected


def test_tasks_run_once_with_exclusive_thread_index():
    def run_stress(seed):
        locks = [threading.Lock() for _ in range(64)]

        def task(index, thread_index):
            assert locks[thread_index].acquire(blocking=False)
            ran.append(index)
            np.sort(Y[:600])  # releases the GIL
            locks[thread_index].release()

        with ThreadPool(64) as pool:
            for n_tasks in np.random.default_rng(seed).integers(0, 130, 60):
                ran = []
                pool.map(task, n_tasks)
                assert sorted(ran) == list(range(n_tasks))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run_stress, range(3)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.skipif(
    "libasan" in os.environ.get("LD_PRELOAD", ""),
    reason="a child may inherit a lock that another thread held in the sanitizer's allocator",
)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forks_while_another_thread_is_fitting():
    expected, is_fitting, is_done = predictions(1), threading.Event(), threading.Event()
    callbacks = [lambda _: is_fitting.set(), lambda _: is_done.is_set()]
    booster = partial(boostcore.BoostRegressor, learning_rate=0.02)
    model = booster(n_estimators=2**31 - 1, n_jobs=8, callbacks=callbacks)
    with ThreadPoolExecutor(1) as threads:
        fitting = threads.submit(model.fit, X, Y)
        try:
            assert is_fitting.wait(60)
            with multiprocessing.get_context("fork").Pool(3) as children:
                assert set(children.map_async(predictions, [64, 8, 2]).get(300)) == {expected}
        finally:
            is_done.set()
    serial_model = booster(n_estimators=fitting.result().n_iter_, n_jobs=1).fit(X, Y)
    np.testing.assert_array_equal(model.predict(X), serial_model.predict(X))
