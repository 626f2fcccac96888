"""Computes ordered target statistics (Prokhorenkova et al. 2018) and category frequencies.

A training row is encoded only from the rows before it in a permutation, so its own target cannot
leak into its encoding. Rows of the same `Dataset.groups` id, such as duplicates, are excluded too.
The model stores the encoding of all rows.
"""

from collections.abc import Sequence

import numpy as np

from boostcore._data.binning import quantize_weights
from boostcore._data.dataset import Dataset
from boostcore._data.query_groups import QueryGroups
from boostcore._data.weights import RowWeights
from boostcore._features.target_encoding import (
    KeyComponents,
    TargetEncoding,
    compute_combination_keys,
    create_component_encoder,
)
from boostcore._kernels.data.bin_edges import find_edges
from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._kernels.data.target_encoding import compute_ordered_means, factorize_keys
from boostcore._runtime import communicator
from boostcore._runtime.reductions import count_labels
from boostcore._runtime.thread_pool import ThreadPool, raise_if_interrupted
from boostcore._runtime.threads import get_pool_for_collectives
from boostcore._runtime.typing import Array, Floats, Integers

# Finer bins would reveal a row's index in the permutation. Two such features share a byte.
N_BINS = 16
PRIORS = 0.0, 0.5, 1.0  # their differences also encode the row count of a mean
MAX_TARGETS = 32  # the most frequent classes, or the first columns of y


class TargetEncoder:
    """Target-encodes the training rows under each of `permutations`.

    `blocks[p][e]` holds the rows' bin indices of encoding `e` under permutation `p`.
    """

    def __init__(
        self,
        train: Dataset,
        weights: Floats | None,
        permutations: Sequence[Integers],
        pool: ThreadPool,
    ) -> None:
        self.statistics: list[TargetEncoding] = []
        self.blocks: list[list[Array]] = [[] for _ in permutations]
        self.codes = create_component_encoder(train.table())
        self._weights, self._permutations, self._pool = weights, permutations, pool
        self._targets, self._block_ids = compute_encoding_targets(train.y, weights), train.groups
        n_targets = self._targets.shape[1]
        self._priors = np.array([PRIORS if n_targets == 1 else [1 / n_targets]] * n_targets)

    def add(self, combinations: Sequence[KeyComponents]) -> None:
        """Append a target encoding for each of `combinations`."""
        encoded = self._pool.map(
            lambda index, _: self._encode(combinations[index]), len(combinations)
        )
        for encoding, blocks in encoded:
            self.statistics.append(encoding)
            for permutation_blocks, block in zip(self.blocks, blocks, strict=True):
                permutation_blocks.append(block)

    def _encode(self, components: KeyComponents) -> tuple[TargetEncoding, list[Array]]:
        keys, groups, n_groups = (
            None,
            compute_combination_keys(components, self.codes),
            components[0].n_codes,
        )
        if len(components) > 1:
            keys, groups = factorize_keys(groups)
            n_groups = len(keys) + 1
        counts = _count_rows(groups, n_groups, self._block_ids)
        frequencies = _bin_frequencies(counts, counts[counts > 0])
        blocks = []
        for order in self._permutations:
            raise_if_interrupted()
            row_means, group_means = compute_ordered_means(
                groups, n_groups, order, self._targets, self._weights, self._priors, self._block_ids
            )
            blocks.append(_quantize(row_means, frequencies[groups]))
        return TargetEncoding(components, keys, _quantize(group_means, frequencies)), blocks


class DistributedTargetEncoder(TargetEncoder):
    """The distributed `TargetEncoder`, with an identical result.

    A hash shuffle sends all rows of one key to one rank, which orders them by `sort_keys`.
    """

    def __init__(
        self, train: Dataset, weights: RowWeights, sort_keys: Sequence[Array], pool: ThreadPool
    ) -> None:
        super().__init__(train, weights.values, sort_keys, get_pool_for_collectives(pool))
        self._first_row = weights.first_row

    def _encode(self, components: KeyComponents) -> tuple[TargetEncoding, list[Array]]:
        keys = compute_combination_keys(components, self.codes)
        shuffle, rows = communicator.HashShuffle(keys), self._first_row + np.arange(len(keys))
        keys, rows, targets, weights, block_ids, *sort_keys = shuffle.scatter(
            keys, rows, self._targets, self._weights, self._block_ids, *self._permutations
        )
        keys, groups = factorize_keys(keys)
        counts = _count_rows(groups, len(keys) + 1, block_ids)
        frequencies = _bin_frequencies(counts, communicator.allgather_concat(counts[:-1]))
        blocks = []
        for each in sort_keys:
            order = each.argsort(kind="stable")
            row_means, group_means = compute_ordered_means(
                groups, len(counts), order, targets, weights, self._priors, block_ids
            )
            blocks.append(
                np.asfortranarray(shuffle.unscatter(_quantize(row_means, frequencies[groups])))
            )
        local_bins = _quantize(group_means, frequencies)
        keys, seen, unseen = (
            communicator.allgather_concat(keys),
            communicator.allgather_concat(local_bins[:-1]),
            local_bins[-1:],
        )
        if len(components) == 1:
            bins = unseen.repeat(components[0].n_codes, axis=0)
            bins[keys] = seen
            return TargetEncoding(components, None, np.asfortranarray(bins)), blocks
        # Group codes are assigned in order of first appearance.
        first_indices = np.maximum.accumulate(groups).searchsorted(np.arange(len(counts) - 1))
        order = communicator.allgather_concat(rows[first_indices]).argsort()
        bins = np.asfortranarray(np.concatenate([seen[order], unseen]))
        return TargetEncoding(components, keys[order], bins), blocks


def _count_rows(codes: Integers, code_count: int, block_ids: Integers | None) -> Floats:
    """Return the number of rows of each code, in which a block counts once.

    Weights and copies are left out because they may reveal a row's target, as oversampling does.
    """
    if block_ids is not None:
        codes = factorize_keys(block_ids * code_count + codes)[0] % code_count
    return np.bincount(codes, minlength=code_count).astype(float)


def _bin_frequencies(counts: Floats, seen: Floats) -> Array:
    """Return the quantile bin of each of `counts`, among the nonzero counts `seen`."""
    return _compute_quantile_edges(seen, seen).searchsorted(counts).astype(np.uint8)


def _compute_quantile_edges(values: Floats, weights: Floats | None) -> Floats:
    """Return the edges of up to `N_BINS` bins of approximately equal weight."""
    with communicator.local_context():
        weights = None if weights is None else quantize_weights(weights)
    table, first = ColumnView([values[:, np.newaxis]]), np.zeros(1, np.int64)
    (edges,) = find_edges(table, weights, first, N_BINS, 1, False)
    return np.empty(0) if edges is None else edges


def _quantize(means: Array, frequencies: Array) -> Array:
    """Return the uint8 bins of `means`, which are in [0, 1], followed by `frequencies`."""
    bins = np.empty((len(means), means.shape[1] + 1), np.uint8, "F")
    bins[:, :-1], bins[:, -1] = means * np.float32(N_BINS - 1), frequencies
    return bins


def compute_encoding_targets(
    labels_or_queries: Array | QueryGroups, weights: Floats | None
) -> Array:
    """Return the values to average, in [0, 1] and of shape (n_rows, n_targets).

    They are class indicators for classification, and otherwise the scaled quantile bin of y.
    """
    y: Array = (
        labels_or_queries.labels
        if isinstance(labels_or_queries, QueryGroups)
        else labels_or_queries
    )
    if y.dtype.kind == "i":
        counts = count_labels(y)
        labels = [1] if len(counts) == 2 else np.argsort(-counts, kind="stable")[:MAX_TARGETS]
        return (y[:, np.newaxis] == np.sort(labels)).astype(np.float32)
    columns = np.atleast_2d(y.T)[:MAX_TARGETS]
    targets = np.empty((len(y), len(columns)), np.float32)
    for index, column in enumerate(columns):
        rows = communicator.sample_global_rows(column)
        edges = _compute_quantile_edges(
            communicator.allgather_concat(column[rows]),
            communicator.allgather_concat(weights if weights is None else weights[rows]),
        )
        targets[:, index] = edges.searchsorted(column) / max(len(edges), 1)
    return targets
