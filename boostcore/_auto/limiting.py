"""Clips targets and caps weights, so that a few rows cannot dominate the model."""

import math
from dataclasses import replace

import numpy as np

from boostcore._data.dataset import Dataset
from boostcore._data.outliers import find_outliers
from boostcore._data.query_groups import QueryGroups
from boostcore._estimators.data import ValidatedData
from boostcore._features.gradient_tests import MAX_OUTPUTS
from boostcore._kernels.objective.gradients import exp
from boostcore._runtime import communicator
from boostcore._runtime.reductions import (
    compute_root_mean_square,
    compute_weighted_mean,
    count_labels,
    scale_to_bits,
)
from boostcore._runtime.threads import SERIAL_POOL
from boostcore._runtime.typing import Array, Floats
from boostcore._runtime.warnings import warn

MAX_LISTED_ROWS = 5
# Weights are capped until their effective sample size is this fraction of the rows, or this count.
MIN_EFFECTIVE_FRACTION, MIN_EFFECTIVE_ROWS = 0.1, 1000
MAX_SHIFT_Z_SCORE = 3.5


def clip_outliers(data: ValidatedData, *, has_log_link: bool) -> tuple[ValidatedData, list[str]]:
    """Return `data` with outliers clipped to the range of the other targets, and the warnings."""
    train, messages = _clip_targets(data.train, "y", has_log_link, None)
    validation = {}
    for (name, rows), (_, y_name) in zip(
        data.validation.items(), data.all_targets[1:], strict=True
    ):
        validation[name], eval_messages = _clip_targets(rows, y_name, has_log_link, train)
        messages += eval_messages
    for message in messages:
        warn(f"{message} Correct the data, or pass clip_outliers=False.")
    return replace(data, train=train, validation=validation), messages


def _clip_targets(
    rows: Dataset, name: str, has_log_link: bool, train: Dataset | None
) -> tuple[Dataset, list[str]]:
    """Return `rows` with clipped targets, and a message for each affected output.

    For validation rows, pass `train`: targets within its range are not clipped.
    """
    y, messages = rows.y, []
    for output, targets in enumerate(np.atleast_2d(rows.y.T)):
        offsets = None if rows.offsets is None else rows.offsets[output % len(rows.offsets)]
        shifts = 0.0 if offsets is None or has_log_link else offsets
        if (outliers := find_outliers(targets - shifts, rows)) is None:
            continue
        is_outlier = outliers.is_outlier
        if has_log_link and offsets is not None:  # a large exposure explains a large count
            rates = targets * exp(-offsets, SERIAL_POOL)
            is_outlier &= rates > communicator.allreduce_min_max(rates[~is_outlier])[1]
        if train is not None:
            low, high = communicator.allreduce_min_max(np.atleast_2d(train.y.T)[output])
            is_outlier &= (targets < low) | (targets > high)
        if not communicator.allreduce_sum(is_outlier.any()):
            continue
        y = y.copy("F")
        clipped = (targets - shifts).clip(*outliers.bounds) + shifts
        np.atleast_2d(y.T)[output, is_outlier] = clipped[is_outlier]
        label = name if y.ndim == 1 else f"Column {output} of {name}"
        messages.append(_describe_outliers(label, rows, is_outlier, targets, clipped))
    return replace(rows, y=y), messages


def _describe_outliers(
    label: str, rows: Dataset, is_outlier: Array, targets: Floats, clipped: Floats
) -> str:
    local = np.flatnonzero(is_outlier)
    indices = (
        communicator.compute_row_range(len(targets))[0] + local
        if rows.rows is None
        else rows.rows[local]
    )
    columns = (
        communicator.allgather_concat(each) for each in (indices, targets[local], clipped[local])
    )
    entries = [
        f"{value:.10g} in row {index} was clipped to {bound:.6g}"
        for index, value, bound in zip(*columns, strict=True)
    ]
    ending = ", and so on." if len(entries) > MAX_LISTED_ROWS else "."
    return (
        f"{label} has {len(entries)} outlier(s) far beyond all other values: "
        f"{', '.join(entries[:MAX_LISTED_ROWS])}{ending}"
    )


def cap_weights(data: ValidatedData) -> tuple[ValidatedData, list[str]]:
    """Return `data` with its dominant weights capped, and a message for each capped set."""
    capped, messages = [], []
    for name, rows in ("training", data.train), *data.validation.items():
        if rows.weights is not None and not isinstance(rows.y, QueryGroups):
            weights = np.minimum(rows.weights, _compute_caps(rows.y, rows.weights))
            count = communicator.allreduce_sum(np.count_nonzero(weights < rows.weights))
            if count and not _shifts_mean(rows.y, rows.weights, weights):
                _, max_weight = communicator.allreduce_min_max(weights)
                messages.append(
                    f"The {count} largest weight(s) of the {name} rows were capped, at up to "
                    f"{max_weight:.6g}, because a few rows held most of the total."
                )
                rows = replace(rows, weights=weights)
        capped.append(rows)
    validation = dict(zip(data.validation, capped[1:], strict=True))
    return replace(data, train=capped[0], validation=validation), messages


def _shifts_mean(y: Array, weights: Floats, capped: Floats) -> bool:
    """Return whether capping moves the weighted mean of `y` by more than noise would.

    The heavy rows then differ from the others, and capping would bias the model.
    """
    change = weights / compute_weighted_mean(weights, None)
    change -= capped / compute_weighted_mean(capped, None)
    outputs = np.atleast_2d(y.T)[:MAX_OUTPUTS]
    if y.dtype.kind == "i":
        outputs = np.arange(min(len(count_labels(y)), MAX_OUTPUTS))[:, np.newaxis] == y
    max_shift = (
        MAX_SHIFT_Z_SCORE
        * compute_root_mean_square(change, None)
        / math.sqrt(communicator.allreduce_sum(len(y)))
    )
    for values in outputs.astype(float):
        centered = values - compute_weighted_mean(values, None)
        standardized = centered / (compute_root_mean_square(centered, None) or 1)
        if abs(compute_weighted_mean(change * standardized, None)) > max_shift:
            return True
    return False


def _compute_caps(y: Array, weights: Floats) -> Floats | float:
    """Return the maximum weight of each row. Each class has its own, to keep class weights."""
    if y.dtype.kind != "i":
        return _compute_cap(weights)
    return np.array([_compute_cap(weights[y == label]) for label in range(len(count_labels(y)))])[y]


def _compute_cap(weights: Floats) -> float:
    """Return the largest cap under which Kish's effective sample size reaches its minimum."""
    row_count, (low, high) = (
        communicator.allreduce_sum(len(weights)),
        communicator.allreduce_min_max(weights),
    )
    min_size = min(MIN_EFFECTIVE_FRACTION * row_count, MIN_EFFECTIVE_ROWS)

    def is_sufficient(cap: float) -> bool:
        scaled = np.rint(scale_to_bits(np.minimum(weights, cap), 15)[0]).astype(np.int64)
        total, sum_squares = map(
            int, communicator.allreduce_sum(np.array([scaled.sum(), scaled @ scaled]))
        )
        return total * total >= min_size * sum_squares

    if not row_count or is_sufficient(high):
        return math.inf
    while high > 1.05 * low:
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (middle, high) if is_sufficient(middle) else (low, middle)
    return low
