"""Draws the rows that are held out for validation.

A fold size below 1 is a fraction of the rows, and any other a row count.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boostcore._data.groups import find_first_rows
from boostcore._data.query_groups import QueryGroups, get_target_values
from boostcore._kernels.data.hashing import draw_uniforms_by_id
from boostcore._kernels.data.target_encoding import KeyIndex
from boostcore._kernels.objective.row_sampling import draw_uniforms, make_rng_key
from boostcore._runtime import communicator
from boostcore._runtime.random_streams import RandomStream
from boostcore._runtime.reductions import count_labels
from boostcore._runtime.typing import Array, Floats, Integers

INVERSE_GOLDEN_RATIO = 0.6180339887498949  # its multiples modulo 1 have low discrepancy
# More groups or rows are not stratified: it gains nothing, and the sort would delay Ctrl-C.
MAX_STRATIFIED_UNITS = 2**18


class Fold(NamedTuple):
    """The increasing row indices of the training part and the holdout part of one split."""

    train: Integers
    holdout: Integers


def draw_folds(
    y: Array | QueryGroups, groups: Integers | None, sizes: Sequence[float], seed: int
) -> list[Fold]:
    """Return disjoint random folds of complete groups, one for each of `sizes` while rows remain.

    They are stratified by class, or by the range of y. A class's only row or group is never held
    out, and neither is a group that has most of the rows.
    """
    rng_key, targets = make_rng_key(seed, RandomStream.FOLDS), get_target_values(y)
    row_offset, row_count = communicator.compute_row_range(len(y))
    rows = np.arange(row_offset, row_offset + len(y))
    units = rows if groups is None else find_first_rows(groups)
    is_first = units == rows
    if communicator.allreduce_sum(np.count_nonzero(is_first)) > MAX_STRATIFIED_UNITS:
        ends = np.cumsum([_count_rows(size, row_count) for size in sizes]) / row_count
        fold_indices = ends.searchsorted(draw_uniforms_by_id(rng_key, units), "right")
        if targets.dtype.kind == "i":
            fold_indices[count_labels(targets)[targets] == 1] = -1
    else:
        unit_targets = communicator.allgather_concat(np.atleast_2d(targets.T)[0][is_first])
        codes = KeyIndex(communicator.allgather_concat(rows[is_first])).find(units)
        unit_sizes = communicator.allreduce_sum(np.bincount(codes, minlength=len(unit_targets)))
        fold_indices = _assign_stratified(unit_targets, unit_sizes, sizes, rng_key)[codes]
    folds = (
        Fold(np.flatnonzero(fold_indices != index), np.flatnonzero(fold_indices == index))
        for index in range(len(sizes))
    )
    if groups is not None:
        folds = (drop_unknown_classes(fold, y) for fold in folds)
    return [fold for fold in folds if communicator.allreduce_sum(len(fold.holdout))]


def draw_time_folds(y: Array | QueryGroups, times: Floats, sizes: Sequence[float]) -> list[Fold]:
    """Return folds of consecutive periods, latest first, each trained on the rows before it.

    Rows of equal time stay together. Rows whose time is NaN are always trained on.
    """
    times = np.where(np.isnan(times), -np.inf, times)
    row_count, sorted_times = (
        communicator.allreduce_sum(len(times)),
        communicator.allgather_concat(times[communicator.sample_global_rows(times)]),
    )
    sorted_times = np.sort(sorted_times)
    folds, stop, stop_time = [], len(sorted_times), np.inf
    for size in sizes:
        start = stop - max(_count_rows(size, row_count) * len(sorted_times) // row_count, 1)
        start = max(start, sorted_times.searchsorted(sorted_times[0], "right"))
        if start >= stop:
            break
        start_time = sorted_times[start]
        is_holdout = (times >= start_time) & (times < stop_time)
        fold = Fold(np.flatnonzero(times < start_time), np.flatnonzero(is_holdout))
        folds.append(drop_unknown_classes(fold, y))
        stop, stop_time = sorted_times.searchsorted(start_time), start_time
    return folds


def drop_unknown_classes(fold: Fold, y: Array | QueryGroups) -> Fold:
    """Return `fold` without the holdout rows whose class has no training row.

    The loss of such rows only increases, so they would trigger early stopping too soon.
    """
    if isinstance(y, QueryGroups) or y.dtype.kind != "i":
        return fold
    is_known = np.isin(y[fold.holdout], np.flatnonzero(count_labels(y[fold.train])))
    return (
        fold._replace(holdout=fold.holdout[is_known])
        if communicator.allreduce_sum(is_known.any())
        else fold
    )


def _count_rows(size: float, row_count: int) -> int:
    return max(round(size * row_count), 1) if size < 1 else int(size)


def _assign_stratified(
    targets: Array, unit_sizes: Integers, fold_sizes: Sequence[float], rng_key: int
) -> Integers:
    """Return the fold index of each unit, which is a group or a row, or -1 for none."""
    is_eligible = 2 * unit_sizes <= unit_sizes.sum()
    if targets.dtype.kind == "i":
        is_eligible &= np.bincount(targets)[targets] > 1
    order = _shuffle_stratified(targets, rng_key)
    order = order[is_eligible[order]]
    ends = np.append(0, unit_sizes[order].cumsum())
    fold_indices, start = np.full(len(targets), -1), 0
    for index, size in enumerate(fold_sizes):
        stop = ends.searchsorted(ends[start] + _count_rows(size, int(ends[-1])))
        stop = min(stop, len(order), start + len(targets) - 1)  # one unit is left to train on
        fold_indices[order[start:stop]] = index
        start = stop
    return fold_indices


def _shuffle_stratified(values: Array, rng_key: int) -> Integers:
    """Return a permutation in which every segment has about the same distribution of `values`."""
    draws = draw_uniforms(rng_key, len(values) + 1)
    sort_keys = np.empty(len(values))
    sort_keys[np.lexsort((draws[1:], values))] = (
        draws[0] + INVERSE_GOLDEN_RATIO * np.arange(len(values))
    ) % 1
    return sort_keys.argsort(kind="stable")
