"""Ctrl-C handling. These fits never finish, so a test that returns was interrupted."""

import _thread
import threading
from dataclasses import asdict

import numpy as np
import pytest
import reference

import boostcore
from boostcore._data.weights import RowWeights
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._tree import TreeGrower

X, Y = reference.make_mixed_table(20_000)
LABELS = np.arange(len(Y)) % 7
MAX_ROUNDS = 2**31 - 1


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (boostcore.BoostRegressor(max_leaves=4096, n_jobs=4), Y),
        (boostcore.BoostClassifier(max_leaves=4096, n_jobs=4), LABELS),
        (boostcore.BoostRegressor(growth="oblivious", categorical_features=[4, 5], n_jobs=4), Y),
        (boostcore.AdaBoostClassifier(algorithm="resample", n_jobs=4), LABELS),
    ],
    ids=["within_tree", "across_trees", "target_encoding", "adaboost"],
)
def test_interrupt_preserves_estimator_and_joins_threads(model, y):
    timer = threading.Timer(0.02, _thread.interrupt_main)
    model.set_params(n_estimators=1).fit(X[:500], y[:500])
    model.set_params(
        n_estimators=MAX_ROUNDS,
        callbacks=[lambda progress: progress.n_rounds == 1 and timer.start()],
    )
    before, threads = dict(vars(model)), set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    timer.join()
    assert set(threading.enumerate()) == threads
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


@pytest.mark.parametrize("is_oblivious", [False, True])
def test_worker_thread_cancels_tree_growth(is_oblivious):
    data = BinnedData(ColumnView([X]), BinMapper([0], [np.linspace(-2, 2, 200)]), ThreadPool(1))
    data.add_tiles(64, ThreadPool(1))
    shape = TreeParams(is_leafwise=False, is_oblivious=is_oblivious, max_leaves=64)
    grower = TreeGrower(data, asdict(shape), asdict(SplitParams()), ThreadPool(1))
    barrier = threading.Barrier(2, timeout=30)

    def task(_index, thread_index):
        barrier.wait()
        if not thread_index:
            raise KeyboardInterrupt
        while True:
            grower.grow_tree(Y, np.ones(len(Y)), RowWeights.from_values(None, len(Y)), 0)

    with pytest.raises(KeyboardInterrupt), ThreadPool(2) as pool:
        pool.map(task, 2)


@pytest.mark.parametrize("n_jobs", [1, 4])
def test_interrupt_cancels_explain(n_jobs):
    model = boostcore.BoostRegressor(n_estimators=1, max_leaves=1024, n_jobs=n_jobs).fit(X, Y)
    timer, threads = threading.Timer(0.1, _thread.interrupt_main), set(threading.enumerate())
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.explain(X, background=X, interactions=True)
    timer.join()
    assert set(threading.enumerate()) == threads
