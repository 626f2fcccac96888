"""Collective reductions, with one thread per rank."""

import bisect
import pickle
import queue
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import pytest

from boostcore._data.weights import RowWeights
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._metrics.metrics import LIGHTGBM_GAMMA_DEVIANCE
from boostcore._objectives.quantiles import compute_residual_quantile
from boostcore._runtime import communicator
from boostcore._runtime.reductions import compute_root_mean_square
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._tree import TreeGrower


class QueueTransport:
    def __init__(self, rank, queues):
        self.rank, self.queues = rank, queues

    def send(self, rank, message):
        self.queues[rank][self.rank].put(pickle.dumps(message))

    def receive(self, rank):
        return pickle.loads(self.queues[self.rank][rank].get(timeout=600))


def run_on_ranks(function, offsets, *arrays):
    """Split `arrays` at `offsets` and return the result of `function` on each rank's shard."""
    shards = list(zip(*(np.split(array, offsets) for array in arrays), strict=True))
    queues = [[queue.SimpleQueue() for _ in shards] for _ in shards]

    def work(rank):
        with communicator.distributed_context(rank, len(shards), QueueTransport(rank, queues)):
            return function(*shards[rank])

    with ThreadPoolExecutor(len(shards)) as pool:
        return list(pool.map(work, range(len(shards))))


@pytest.mark.parametrize("size", [2, 3, 5, 7, 8, 13])
def test_reductions_match_local_result(size):
    rng = np.random.default_rng(size)
    values, weights = rng.normal(size=40).round(1), rng.integers(1, 4, 40) / 2
    offsets = np.sort([0, *rng.integers(40, size=size - 2)])

    def evaluate(values, weights):
        quantiles = [
            compute_residual_quantile(values, np.zeros(len(values)), each, level, ThreadPool(1))
            for each in (None, weights)
            for level in (0.01, 0.25, 0.5, 0.99)
        ]
        return (
            compute_root_mean_square(values, weights),
            quantiles,
            communicator.allgather_concat(values).tolist(),
        )

    assert run_on_ranks(evaluate, offsets, values, weights) == [evaluate(values, weights)] * size


@pytest.mark.parametrize("shape", [(50,), (50, 3)])
def test_global_sample_is_independent_of_partitioning(shape, monkeypatch):
    monkeypatch.setattr(communicator, "MAX_GLOBAL_SAMPLE_ROWS", 8)
    values = np.random.default_rng(0).normal(size=shape).round()

    def sample_rows(values, numbers):
        return communicator.allgather_concat(
            numbers[communicator.sample_global_rows(values)]
        ).tolist()

    rows = sample_rows(values, np.arange(50))
    assert set(rows) == {*range(0, 50, 7), *np.ravel([values.argmin(0), values.argmax(0)])}
    assert run_on_ranks(sample_rows, [0, 3, 3, 31], values, np.arange(50)) == [rows] * 5


def test_weighted_metric_is_independent_of_partitioning():
    rng = np.random.default_rng(0)
    for arrays in rng.exponential(size=(10, 3, 500)):
        evaluate = LIGHTGBM_GAMMA_DEVIANCE.evaluate
        assert run_on_ranks(evaluate, [77, 300], *arrays) == [evaluate(*arrays)] * 3


def test_gradient_packing_threshold_matches_local_fit():
    n_rows, offsets = 24_000, [4095, 4095, 13_001]

    def is_packed(grad):
        data = BinnedData(
            ColumnView([grad[:, np.newaxis]]), BinMapper([0], [np.zeros(1)]), ThreadPool(1)
        )
        data.add_tiles(2, ThreadPool(1))
        shape = asdict(TreeParams(is_leafwise=True, max_leaves=2))
        grower = TreeGrower(data, shape, asdict(SplitParams()), ThreadPool(1))
        grower.grow_tree(grad, np.ones(len(grad)), RowWeights.from_values(None, len(grad)), 0)
        return grower.quantizer.is_packed

    def create_gradients(n_steps):
        """Return gradients with tiny steps, also at each shard and task boundary."""
        rows = np.r_[4095:12_000:1024, 13_001:20_000:1024, 8192, 20_001 + 2 * np.arange(n_steps)]
        grad = (-1.0) ** np.arange(n_rows)
        grad[rows] = grad[rows - 1] * (1 - 1e-9)
        return grad

    n_steps = bisect.bisect(range(1900), False, key=lambda n: not is_packed(create_gradients(n)))
    assert 0 < n_steps < 1900
    assert run_on_ranks(is_packed, offsets, create_gradients(n_steps - 1)) == [True] * 4
    assert run_on_ranks(is_packed, offsets, create_gradients(n_steps)) == [False] * 4
