"""Exact quantiles of the residuals, in local and distributed training."""

import math
from dataclasses import replace

import numpy as np

from boostcore._data.weights import RowWeights
from boostcore._kernels.objective import leaf_quantiles as quantile_kernels
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._runtime import communicator
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats, Integers

N_PROBES = 2048  # per allreduce, so that six allreduces find a 64-bit key
WEIGHT_BITS = 52  # must equal WEIGHT_BITS in the kernel
MAX_SORT_KEY = 2**63 - 1


def leaf_quantiles(
    targets: Floats,
    scores: Floats,
    weights: RowWeights,
    leaves: LeafPartition,
    values: Floats,
    quantile: float,
    delta: float,
) -> None:
    """Set `values` to the `quantile` of each leaf's residuals, plus a Huber step for `delta`.

    In distributed training, the residuals of each leaf are shuffled to one rank.
    """
    if not communicator.is_distributed():
        quantile_kernels.leaf_quantiles(targets, scores, weights, leaves, values, quantile, delta)
        return
    leaf_indices = leaves.get_leaf_indices()
    leaf_indices, residuals, shuffled_weights = communicator.HashShuffle(leaf_indices).scatter(
        leaf_indices, targets - scores, weights.values
    )
    if n_rows := len(leaf_indices):
        weights = replace(weights, values=shuffled_weights, n_rows=n_rows)
        quantile_kernels.leaf_quantiles(
            residuals, np.zeros(n_rows), weights, leaves, values, quantile, delta, leaf_indices
        )
    world_size = communicator.get_world_size()
    local_values = values[communicator.get_rank() :: world_size].copy()
    for rank, rank_values in enumerate(communicator.allgather(local_values)):
        values[rank::world_size] = rank_values


def compute_residual_quantile(
    targets: Floats,
    scores: Floats,
    weights: Floats | None,
    quantile: float,
    pool: ThreadPool,
    is_absolute: bool = False,
) -> float:
    """Return the weighted `quantile` of the residuals, or of their absolute values."""
    if not communicator.is_distributed():
        return quantile_kernels.compute_residual_quantile(
            targets, scores, weights, quantile, pool, is_absolute
        )
    residuals = targets - scores
    keys = _convert_sort_keys(
        (np.abs(residuals) if is_absolute else residuals + 0.0).view(np.int64)
    )
    if weights is None:
        return _search_global_quantile(np.sort(keys), np.arange(len(keys) + 1), quantile)
    order, bound = (
        keys.argsort(),
        communicator.allreduce_sum(len(keys)) * communicator.allreduce_min_max(weights)[1],
    )
    scale = 2.0 ** min(WEIGHT_BITS - math.frexp(bound)[1], 1000)
    integer_weights = np.ceil(weights[order] * scale).astype(np.int64)
    return _search_global_quantile(keys[order], np.append(0, integer_weights.cumsum()), quantile)


def _search_global_quantile(keys: Integers, weight_before: Integers, quantile: float) -> float:
    """Return the global `quantile` by a multiway search over the range of sort keys.

    `keys` holds the sorted local keys, and `weight_before[i]` is the weight of `keys[:i]`.
    """
    total = int(communicator.allreduce_sum(weight_before[-1]))
    target_weight, low, high, cumulative_weight = (
        quantile * total,
        -MAX_SORT_KEY,
        MAX_SORT_KEY,
        total,
    )
    while high - low > 1:
        probes = [*range(low, high, (high - low) // N_PROBES + 1), high]
        probe_weights = communicator.allreduce_sum(
            weight_before[keys.searchsorted(probes, "right")]
        )
        index = probe_weights.searchsorted(max(math.ceil(target_weight), 1))
        low, high, cumulative_weight = probes[index - 1], probes[index], probe_weights[index]
    if cumulative_weight != target_weight or target_weight == total:
        return _decode_sort_key(high)
    next_key = keys[keys.searchsorted(high, "right") :][:1]
    return (
        _decode_sort_key(high) / 2
        + _decode_sort_key(communicator.allgather_concat(next_key).min()) / 2
    )


def _convert_sort_keys(bits: Integers) -> Integers:
    """Convert float64 bit patterns to order-preserving integer keys, or the reverse."""
    return bits ^ (bits >> 63 & MAX_SORT_KEY)


def _decode_sort_key(key: int) -> float:
    return float(_convert_sort_keys(np.array([key], np.int64)).view(float)[0])
