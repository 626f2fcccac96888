"""Memory exhaustion and leaks. As a script, fits under increasing address space limits."""

import contextlib
import gc
import itertools
import multiprocessing
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import boostcore

requires_linux_without_asan = pytest.mark.skipif(
    sys.platform != "linux" or "libasan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs Linux's account of memory, which the address sanitizer's own would swamp",
)


def fits(n_rows, n_jobs):
    """Return one function per API and input kind, which fits a new model and predicts."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(n_rows, 4)), rng.integers(0, 20, n_rows)]
    y, labels = X[:, 0] + X[:, 4], np.arange(n_rows) % 4
    sparse_X = sparse.csr_array(X * (rng.random(X.shape) < 0.1))

    def fit(name, X, y, fitting=None, **params):
        threads = {"thread_count" if name.startswith("Cat") else "n_jobs": n_jobs}
        model = getattr(boostcore, name)(n_estimators=2, **threads, **params)
        return lambda: clone(model).fit(X, y, **fitting or {}).predict(X)

    return [
        fit("BoostRegressor", X, y, {"X_val": X, "y_val": y}, loss="huber", subsample=0.5),
        fit("BoostRanker", X, labels, {"qid": np.arange(n_rows) // 10}),
        fit("XGBClassifier", sparse_X, labels),
        fit("LGBMRegressor", X, y, boosting_type="dart", categorical_feature=[4]),
        fit("GradientBoostingClassifier", X, labels),
        fit("CatBoostClassifier", X, labels, cat_features=[4], depth=3),
        fit("CatBoostRegressor", X, y, boosting_type="Ordered", depth=3),
        fit("AdaBoostClassifier", X, labels),
        fit("AdaBoostRegressor", X, y),
    ]


def get_address_space():
    return int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")


def fit_under_limits(growth):
    """Assert that each fit either raises `MemoryError` or matches the unlimited result."""
    import resource

    # NumPy crashes if it cannot get an iterator's small buffer, so the heap is left with holes.
    heap_blocks = [bytes(90_000) for _ in range(200)]
    del heap_blocks[::2]
    before = resource.getrlimit(resource.RLIMIT_AS)
    for fit in fits(30_000, 8):
        expected, n_failures = fit(), 0
        for headroom in 2 ** np.arange(16, 28, growth):
            resource.setrlimit(resource.RLIMIT_AS, (get_address_space() + int(headroom), before[1]))
            try:
                result = fit()
            except MemoryError:
                result, n_failures = expected, n_failures + 1
            finally:
                resource.setrlimit(resource.RLIMIT_AS, before)
            np.testing.assert_array_equal(result, expected)
            assert threading.active_count() == 1
        print(n_failures)


@requires_linux_without_asan
def test_memory_exhaustion_raises_memory_error():
    # glibc would otherwise reuse freed memory, regardless of the limit.
    tuning = {"MALLOC_MMAP_THRESHOLD_": "100000", "MALLOC_ARENA_MAX": "1"}
    command = [sys.executable, __file__, "1"]
    result = subprocess.run(
        command, env=os.environ | tuning, capture_output=True, text=True, timeout=600
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert [0 < int(n_failures) < 12 for n_failures in result.stdout.split()] == [True] * 9


@pytest.mark.parametrize("allocator", ["zeros", "empty"])
def test_allocation_failure_propagates(allocator, monkeypatch):
    """Fail the n-th call of `allocator`, for every n. Kernels allocate only through these two."""
    allocate = getattr(np, allocator)

    def failing(*args, **kwargs):
        if threading.current_thread() is threading.main_thread() and next(counter) == failing_call:
            raise MemoryError
        return allocate(*args, **kwargs)

    for fit in fits(60, 1):
        expected, counter, failing_call = fit(), itertools.count(), None
        with monkeypatch.context() as patch:
            patch.setattr(np, allocator, failing)
            for failing_call in itertools.count():
                counter = itertools.count()
                with contextlib.suppress(MemoryError):
                    fit()
                    assert 0 < next(counter) <= failing_call, "a failure was swallowed"
                    break
        np.testing.assert_array_equal(fit(), expected)


def test_worker_thread_error_keeps_type(monkeypatch):
    def shrink(*_):
        barrier.wait()
        if threading.current_thread() is not threading.main_thread():
            np.empty(2**60, np.uint8)

    barrier = threading.Barrier(2, timeout=30)
    monkeypatch.setattr("boostcore._runtime.threads.CYCLES_PER_THREAD", 1)
    monkeypatch.setattr("boostcore._boosting.updaters.shrink", shrink)
    with pytest.raises(MemoryError):
        boostcore.XGBRegressor(n_jobs=2).fit([[0], [1]], [[0, 1], [1, 0]])


def measure_leaked_bytes():
    """Return the memory growth over 1,000 fits. tracemalloc sees all kernel allocations."""
    boostcore._runtime.threads.CYCLES_PER_THREAD = 1
    all_fits = fits(60, 2)

    def measure_bytes_after(n_passes):
        for fit in all_fits * n_passes:
            fit()
        # Python keeps the names of a few thousand attribute look-ups.
        sys._clear_internal_caches()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    rebuild_with_combinations = measure_bytes_after(12)
    return measure_bytes_after(112) - rebuild_with_combinations


def test_repeated_fits_leak_no_memory():
    """Measure in a new process, since other tests leave threads that allocate."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        n_bytes = pool.submit(measure_leaked_bytes).result()
    assert n_bytes < 16_000  # less than the smallest object for each fit


if __name__ == "__main__":
    boostcore._runtime.threads.CYCLES_PER_THREAD = 1
    fit_under_limits(float(sys.argv[1]))
