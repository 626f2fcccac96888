"""Finds duplicate rows, so that validation and target encoding can group them.

Rows also repeat naturally, when the columns have few distinct values. New rows then repeat the
training rows too, and grouping would hide what the model gains by memorizing them.
"""

import math
from dataclasses import replace

import numpy as np

from boostcore._data.dataset import Dataset
from boostcore._data.query_groups import QueryGroups
from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._kernels.data.hashing import HASH_MASK, hash_rows
from boostcore._kernels.data.target_encoding import factorize_keys
from boostcore._runtime import communicator
from boostcore._runtime.typing import Array, Floats, Integers

MAX_INSPECTED_ROWS = 2**17  # a larger table is sampled by row hash, which keeps copies together
MIN_REPEATED_FRACTION = 0.02  # of the rows, or of the rows of one class
MIN_AGREEMENT_ODDS_RATIO = 20  # natural repeats reach it only if X almost determines y
MIN_SATURATED_COUNT = 10  # rows with equal X; if nearly all rows have as many, no row is new
MIN_SATURATED_FRACTION = 0.9
MIN_DISTINCT_ROWS = 32  # fewer are a lookup table
MIN_COLLISION_RATIO = 2  # of equal pairs of rows, to the number that near copies predict
COLLISION_SAMPLE_ROWS = 2000


def find_first_rows(keys: Integers) -> Integers:
    """Return, for each row, the global index of the first row with the same non-negative key."""
    row_offset, _ = communicator.compute_row_range(len(keys))
    rows = np.arange(row_offset, row_offset + len(keys))
    if not communicator.is_distributed():
        return _select_first(keys, rows)
    shuffle = communicator.HashShuffle(keys)
    return shuffle.unscatter(_select_first(*shuffle.scatter(keys, rows)))


def _select_first(keys: Integers, rows: Integers) -> Integers:
    distinct, codes = factorize_keys(np.ascontiguousarray(keys, np.int64))
    return rows[np.maximum.accumulate(codes).searchsorted(np.arange(len(distinct)))][codes]


def group_duplicates(train: Dataset) -> Dataset:
    """Return `train` with rows of equal X as its groups, if it has copies and no groups yet."""
    if train.groups is not None or isinstance(train.y, QueryGroups):
        return train
    row_hashes = train.map_table(hash_rows)
    if not _has_copies(train, row_hashes):
        return train
    return replace(train, groups=find_first_rows(row_hashes))


def _has_copies(train: Dataset, row_hashes: Integers) -> bool:
    """Return whether the equal rows of `train` are duplicates rather than natural repeats."""
    row_count = communicator.allreduce_sum(len(row_hashes))
    step = -(-row_count // MAX_INSPECTED_ROWS)
    sampled = np.flatnonzero(row_hashes % step == 0)
    targets = np.atleast_2d(train.y[sampled].T).T.astype(float)
    x_hashes, y_hashes, counts = _count_distinct(
        row_hashes[sampled], hash_rows(ColumnView([targets]))
    )
    _, x_codes = np.unique(x_hashes, return_inverse=True)
    sizes = np.bincount(x_codes, counts)
    if not (sizes > 1).any():
        return False

    # Copies agree in y. Large sets of equal rows are left out, as they tend to be natural.
    _, y_codes = np.unique(y_hashes, return_inverse=True)
    is_small = sizes <= np.median(sizes[sizes > 1])
    agreeing = _count_pairs(counts[is_small[x_codes]])
    conflicting = _count_pairs(sizes[is_small]) - agreeing
    random_agreement = _compute_collision_rate(np.bincount(y_codes, counts))
    agreeing_odds, random_odds = agreeing * (1 - random_agreement), conflicting * random_agreement
    has_classes = train.y.dtype.kind == "i"
    if has_classes and agreeing == 0 and train.weights is not None:
        # Aggregated counts, with a row for each class. Each would contradict its held-out partner.
        return conflicting >= max(MIN_REPEATED_FRACTION * sizes.sum(), MIN_DISTINCT_ROWS)
    strata = y_codes if has_classes else np.zeros_like(y_codes)
    repeated_fractions = np.bincount(strata, counts - 1) / np.bincount(strata, counts)
    if repeated_fractions.max() < MIN_REPEATED_FRACTION:
        return False
    if agreeing_odds <= MIN_AGREEMENT_ODDS_RATIO * random_odds:
        return False

    # So do natural repeats of a noise-free target.
    if step * len(sizes) < MIN_DISTINCT_ROWS:
        return False
    sample = train.sample(COLLISION_SAMPLE_ROWS, rng_key=0).allgather_rows().table()
    is_saturated = sizes[sizes >= MIN_SATURATED_COUNT].sum() >= MIN_SATURATED_FRACTION * sizes.sum()
    if is_saturated and _is_lookup_table(sample):
        return False
    collision_rate = step * _count_pairs(sizes) / (row_count * (row_count - 1))
    return not _collides_by_chance(sample, collision_rate / MIN_COLLISION_RATIO)


def _is_lookup_table(table: ColumnView) -> bool:
    """Return whether the rows are identified by one column of codes, or by indicator columns."""
    distinct_count, max_value_count = len(np.unique(hash_rows(table))), 0
    for column in range(table.n_columns):
        values = np.unique(table.read_column(column))
        if len(values) == distinct_count and np.array_equal(
            values, np.rint(values), equal_nan=True
        ):
            return True
        max_value_count = max(max_value_count, len(values))
    return max_value_count <= 2


def _count_distinct(x_hashes: Integers, y_hashes: Integers) -> tuple[Integers, Integers, Floats]:
    """Return the distinct (X, y) pairs of all ranks, and the row count of each."""

    def merge(x: Integers, y: Integers, counts: Floats) -> tuple[Integers, Integers, Floats]:
        _, codes = factorize_keys((x + 3 * y) & HASH_MASK)
        first_indices = np.maximum.accumulate(codes).searchsorted(
            np.arange(codes.max(initial=-1) + 1)
        )
        return x[first_indices], y[first_indices], np.bincount(codes, counts)

    local = merge(x_hashes, y_hashes, np.ones(len(x_hashes)))
    return (
        merge(*map(communicator.allgather_concat, local))
        if communicator.is_distributed()
        else local
    )


def _count_pairs(counts: Floats) -> float:
    """Return the number of ordered pairs of rows within sets of the sizes `counts`."""
    return math.fsum(counts * (counts - 1))


def _compute_collision_rate(counts: Floats) -> float:
    """Return the probability that two rows are in the same set."""
    return _count_pairs(counts) / max(counts.sum() * (counts.sum() - 1), 1)


def _collides_by_chance(table: ColumnView, min_rate: float) -> bool:
    """Return whether near copies predict that two rows are equal with probability `min_rate`.

    Of the pairs that agree in all columns but one, that column's collision rate agree in it too.
    """
    row_hashes, min_pair_count = hash_rows(table), min_rate * table.n_rows * (table.n_rows - 1)
    equal_pair_count = _count_pairs(_count_values(row_hashes))
    for column in range(table.n_columns):
        rate = _compute_collision_rate(_count_values(table.read_column(column)))
        if 0 < rate < 1:
            other_hashes = (row_hashes - hash_rows(table, column)) & HASH_MASK
            near_pair_count = _count_pairs(_count_values(other_hashes)) - equal_pair_count
            near_pair_count -= 2 * math.sqrt(2 * near_pair_count)  # two standard errors
            if near_pair_count * rate / (1 - rate) >= min_pair_count:
                return True
    return False


def _count_values(values: Array) -> Floats:
    return np.unique(values, return_counts=True)[1].astype(float)
