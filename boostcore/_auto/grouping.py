"""Reads the dependencies between training rows: their groups and their time order."""

import hashlib
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boostcore._data.dataset import Dataset
from boostcore._data.groups import find_first_rows
from boostcore._data.query_groups import QueryGroups
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.data import ValidatedData
from boostcore._inputs import MetadataColumn, Schema, encode_query_ids, read_vector
from boostcore._inputs.vectors import reject_invalid_rows
from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._runtime import communicator
from boostcore._runtime.typing import Floats, Integers

MIN_TIME_STEPS = 4
MIN_ORDERED_FRACTION = 0.7  # of the steps between adjacent rows; a shuffled table has 0.5


def read_groups(arguments: FitArguments, data: ValidatedData) -> Dataset:
    """Return the training rows with the user's groups, from `fit` or from a column of X."""
    train, (groups, name), X = data.train, arguments.groups, arguments.train.X.value
    assert arguments.columns is not None
    if arguments.columns.groups is not None:
        keys = train.map_input(partial(_hash_column, arguments.columns.groups), X)
    elif groups is not None:
        keys, row_count = (
            encode_query_ids(read_vector(groups, name), name),
            len(data.all_targets[0][0]),
        )
        if len(keys) != row_count:
            raise ValueError(f"X has {row_count} rows, but {name} has {len(keys)}.")
        keys = keys if train.rows is None else keys[train.rows]
    else:
        return train
    return replace(train, groups=find_first_rows(keys))


def _hash_column(entry: Hashable, X: Any) -> Integers:
    """Return a key for each row that depends only on its value, so that partitions agree on it."""
    column = MetadataColumn.find("groups", entry, X)
    assert column is not None
    values, codes = column.read(X).strip_text().factorize()
    reject_invalid_rows(codes < 0, f"{column.label} is missing")
    digests = (hashlib.sha256(_encode_value(value)).digest()[:8] for value in values.tolist())
    return (np.frombuffer(b"".join(digests), "<u8") >> 2).astype(np.int64)[codes]


def _encode_value(value: str | float) -> bytes:
    return ascii(int(value) if isinstance(value, float) and value.is_integer() else value).encode()


def list_time_columns(schema: Schema) -> list[int]:
    return [index for index, kind in enumerate(schema.kinds) if kind.endswith("datetime")]


def find_time_order(
    train: Dataset, schema: Schema, *, is_required: bool
) -> tuple[int | None, Floats] | None:
    """Return the datetime column that the rows are most nearly sorted by, and each row's time.

    If there is none, the result is None, unless an order `is_required`. It is then the first
    datetime column that varies, or else the row index, with None for its column.
    """
    best_score, best = -1.0, None
    for column in list_time_columns(schema):
        times = train.map_table(partial(_read_column, column))
        steps = _compute_steps(times)
        ascents, descents = communicator.allreduce_sum(
            np.array([np.sum(steps > 0), np.sum(steps < 0)])
        )
        score = max(ascents, descents) / max(ascents + descents, MIN_TIME_STEPS + 1)
        if score < MIN_ORDERED_FRACTION:
            score = 0.0 if is_required and ascents + descents else -1.0
        if score > best_score:
            best_score, best = score, (column, times)
    if best is None and not is_required:
        return None
    row_offset, _ = communicator.compute_row_range(len(train.y))
    time_column, times = best or (None, row_offset + np.arange(len(train.y), dtype=float))
    if isinstance(train.y, QueryGroups):
        times = times[find_first_rows(train.y.ids)]
    return time_column, times


def _read_column(column: int, table: ColumnView) -> Floats:
    return table.read_column(column)


def _compute_steps(times: Floats) -> Floats:
    """Return the differences of consecutive finite `times`, across rank boundaries too."""
    times = times[np.isfinite(times)]
    previous_rank_ends = np.concatenate(
        [[], *communicator.allgather(times[-1:])[: communicator.get_rank()]]
    )
    return np.diff(np.append(previous_rank_ends[-1:], times))
