"""Finds targets that are too far from the others to be part of their distribution.

Under a loss that predicts the mean, one such value moves every prediction. A large target is kept
if the tail of the others makes it plausible, or if X distinguishes it from the other rows.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from boostcore._data.dataset import Dataset
from boostcore._runtime import communicator
from boostcore._runtime.typing import Array, Floats, Integers

MIN_ROWS_PER_OUTLIER = 20
ROWS_PER_OUTLIER = (
    500  # above `MIN_OUTLIER_LIMIT`; more frequent values are part of the distribution
)
MIN_OUTLIER_LIMIT, MAX_OUTLIERS = 10, 100
# Codes for a missing value: 999, 9999 and so on. Any number of them may be outliers.
MISSING_CODES = 10.0 ** np.arange(3, 16) - 1
MIN_GAP_RATIO = 3.0  # of an outlier's distance from the median to that of the next target
MIN_GAP_NEGATIVE_LOG_P = 7.0  # the negative log probability of that ratio under the fitted tail
MIN_TAIL_ROWS, MAX_TAIL_ROWS = 4, 50  # that the tail is fitted to
MAX_CLUSTER_P_VALUE = 0.01
CLUSTER_SAMPLE_ROWS = 5000

# Thresholds for targets that are not clipped, but whose errors dominate the loss.
SMALL_COUNT_DOMINANT_RATIO, DOMINANT_RATIO = 20.0, 1000.0
SMALL_DOMINANT_COUNT = 3
MIN_RELATIVE_DISTANCE = 1e-15  # below this fraction of the next distance, the others are all equal


class Outliers(NamedTuple):
    is_outlier: Array  # for each local row
    bounds: tuple[float, float]  # of the other values


def compute_median(values: Floats) -> float:
    return float(
        np.median(communicator.allgather_concat(values[communicator.sample_global_rows(values)]))
    )


def find_outliers(values: Floats, rows: Dataset) -> Outliers | None:
    """Return the outliers among `values`, which has one value for each of `rows`, if any."""
    row_count = communicator.allreduce_sum(len(values))
    max_count = min(max(MIN_OUTLIER_LIMIT, row_count // ROWS_PER_OUTLIER), MAX_OUTLIERS)
    is_code = np.abs(values) >= MISSING_CODES[0]
    is_code[is_code] = np.isin(np.abs(values[is_code]), MISSING_CODES)
    max_count = min(
        max_count + communicator.allreduce_sum(int(is_code.sum())),
        row_count // MIN_ROWS_PER_OUTLIER,
    )
    if not max_count:
        return None
    tail_count = min(max(row_count // 10, MIN_TAIL_ROWS), MAX_TAIL_ROWS)
    distances = np.abs(values - compute_median(values))
    largest = _select_largest(distances, max_count + tail_count + 1)
    threshold = _find_gap(largest[largest > 0], max_count, tail_count)
    if threshold is None:
        return None
    is_outlier = distances > threshold
    candidates = np.flatnonzero(is_outlier & ~is_code)
    is_outlier[candidates[_find_clustered(rows, candidates)]] = False
    if not communicator.allreduce_sum(is_outlier.any()):
        return None
    return Outliers(is_outlier, communicator.allreduce_min_max(values[distances <= threshold]))


def _select_largest(values: Floats, count: int) -> Floats:
    """Return the largest values of all ranks, in decreasing order."""
    if len(values) > count:
        values = np.partition(values, -count)[-count:]
    return np.sort(communicator.allgather_concat(values))[::-1][:count]


def _find_gap(largest: Floats, max_count: int, tail_count: int) -> float | None:
    """Return the distance below the lowest gap that a Pareto tail cannot explain.

    In such a tail, k times the log ratio of the k-th distance to the next is exponential, with the
    mean that Hill's estimator gives.
    """
    last_count = min(max_count, len(largest) - MIN_TAIL_ROWS - 1)
    for count in range(last_count, 0, -1):
        if largest[count - 1] / MIN_GAP_RATIO < largest[count]:
            continue
        logs = [math.log(each) for each in largest[count - 1 : count + tail_count + 1]]
        tail_index = math.fsum(logs[1:-1]) / (len(logs) - 2) - logs[-1]
        if count * (logs[0] - logs[1]) > MIN_GAP_NEGATIVE_LOG_P * tail_index:
            return float(largest[count])
    return None


def _find_clustered(rows: Dataset, candidates: Integers) -> Array:
    """Return which `candidates` share a range of some column with improbably many of the others."""
    row_offset, count = communicator.compute_row_range(len(candidates))
    selected = rows.take(candidates)
    # Rows of one group, such as copies, are no evidence for each other.
    groups = (
        np.arange(count)
        if selected.groups is None
        else communicator.allgather_concat(selected.groups)
    )
    _, first_indices, group_codes = np.unique(groups, return_index=True, return_inverse=True)
    is_clustered = np.zeros(len(first_indices), bool)
    if len(first_indices) > 1:
        table = selected.allgather_rows().table(np.sort(first_indices))
        sample = rows.sample(CLUSTER_SAMPLE_ROWS, rng_key=0).allgather_rows().table()
        low, high = np.triu_indices(len(first_indices), 1)
        max_p_value = MAX_CLUSTER_P_VALUE / (table.n_columns * len(low))
        for column in range(table.n_columns):
            values, population = table.read_column(column), np.sort(sample.read_column(column))
            order = values.argsort(kind="stable")
            covered = population.searchsorted(values[order[high]], "right")
            covered -= population.searchsorted(values[order[low]])
            fractions = np.maximum(covered, 1) / len(population)
            p_values = bdtrc(high - low - 1, len(first_indices) - 1, fractions)
            # A range at either end of the column is not placed by one of the candidates.
            ends = population[[0, -1]]
            is_at_end = (values[order[low]] <= ends[0]) | (values[order[high]] >= ends[1])
            p_values[is_at_end] = 2 * bdtrc(high - low, len(first_indices), fractions)[is_at_end]
            is_significant = p_values < max_p_value
            for first, last in zip(low[is_significant], high[is_significant], strict=True):
                is_clustered[first_indices.argsort()[order[first : last + 1]]] = True
    return is_clustered[group_codes][row_offset : row_offset + len(candidates)]


def has_dominant_targets(y: Floats) -> bool:
    """Return whether some targets are so extreme that their errors dominate the loss."""
    y = communicator.allgather_concat(y[communicator.sample_global_rows(y)])
    distances = np.abs(y - np.median(y, axis=0)).reshape(len(y), -1)
    distances = np.sort(distances, axis=0)[len(y) // 2 :]
    if len(distances) <= 2 * SMALL_DOMINANT_COUNT:
        return False
    ratios = np.full((len(distances) - 1, 1), DOMINANT_RATIO)
    ratios[-max(SMALL_DOMINANT_COUNT, len(y) // 1000) :] = SMALL_COUNT_DOMINANT_RATIO
    lower, upper = distances[:-1], distances[1:]
    return bool(((upper / ratios > lower) & (lower > MIN_RELATIVE_DISTANCE * upper)).any())
