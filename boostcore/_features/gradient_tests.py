"""Tests on the gradients for detail that coarse bins and target encoding would lose.

The gradients are rounded to integers, so the sums do not depend on the order of the rows.
"""

import math
from collections.abc import Mapping

import numpy as np

from boostcore._data.binning import BinEdges
from boostcore._data.dataset import Dataset
from boostcore._data.groups import find_first_rows
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._runtime import communicator
from boostcore._runtime.reductions import (
    compute_root_mean_square,
    compute_weighted_mean,
    scale_to_bits,
)
from boostcore._runtime.thread_pool import raise_if_interrupted
from boostcore._runtime.typing import Floats, Integers

GRADIENT_BITS = 20
MAX_OUTPUTS = 8  # that are tested
MIN_STEP_Z_SCORE = 4.5  # between the mean gradients of two adjacent bins
MIN_VARIANCE_FRACTION = 1e-6  # in the rows that are used; less may be a rounding error
EXPLAINED_Z_SCORE = 3.0  # standard errors that are subtracted from an explained fraction


class GradientTests:
    """Holds the centered gradients, of shape (n_outputs, n_rows), and their standard deviations."""

    def __init__(self, gradients: Floats) -> None:
        self._outputs: list[tuple[Floats, float]] = []
        for values in gradients[:MAX_OUTPUTS]:
            values = np.rint(
                scale_to_bits(values - compute_weighted_mean(values, None), GRADIENT_BITS)[0]
            )
            if deviation := compute_root_mean_square(values, None):
                self._outputs.append((values, deviation))

    def _sum_by_code(self, codes: Integers, code_count: int) -> tuple[Floats, Floats]:
        """Return each code's row count, and its gradient sums in standard deviations."""
        local = [np.bincount(codes, values, code_count) for values, _ in self._outputs]
        totals = communicator.allreduce_sum(
            np.array([np.bincount(codes, minlength=code_count), *local], float)
        )
        deviations = np.array([deviation for _, deviation in self._outputs])
        return totals[0], totals[1:] / deviations[:, np.newaxis]

    def find_change_point_edges(
        self, table: ColumnView, bins: BinEdges, min_edge_count: int
    ) -> dict[int, Floats]:
        """Return, by column, the bin edges at which the mean gradient changes abruptly."""
        change_point_edges = {}
        for column, edges in zip(bins.columns, bins.bin_edges, strict=True):
            if isinstance(edges, int) or len(edges) < min_edge_count:
                continue
            raise_if_interrupted()
            codes = BinMapper([column], [edges]).compute_bins(table, 0)
            counts, sums = self._sum_by_code(codes, len(edges) + 2)
            inverse_counts = 1 / np.maximum(counts[:-1], 1)  # the last bin has the missing values
            steps = np.abs(np.diff(sums[:, :-1] * inverse_counts)).max(axis=0, initial=0)
            errors = np.sqrt(inverse_counts[:-1] + inverse_counts[1:])
            change_point_edges[column] = edges[steps > MIN_STEP_Z_SCORE * errors]
        return change_point_edges

    def compute_explained_fraction(self, codes: Integers, code_count: int) -> float:
        """Return a lower bound on the variance fraction that `codes` explain in any output.

        This is the adjusted R² of a one-way ANOVA, without the codes that have a single row.
        """
        counts, sums = self._sum_by_code(codes, code_count)
        row_count, is_single, is_repeated = counts.sum(), counts == 1, counts > 1
        used_rows, used_codes = row_count - is_single.sum(), is_repeated.sum()
        best = 0.0
        for output_sums in sums if used_codes > 1 else ():
            total = row_count - math.fsum(output_sums[is_single] ** 2)
            total -= math.fsum(output_sums[is_repeated]) ** 2 / used_rows
            within = row_count - math.fsum(output_sums**2 / np.maximum(counts, 1))
            if total > MIN_VARIANCE_FRACTION * row_count:
                best = max(best, 1 - within / (used_rows - used_codes) / (total / (used_rows - 1)))
        return best - EXPLAINED_Z_SCORE * math.sqrt(2 * used_codes) / max(used_rows - used_codes, 1)


def compute_explained_fractions(
    values: Floats, train: Dataset, category_counts: Mapping[int, int], codes: Integers
) -> dict[int, float]:
    """Return the fraction of the variance of `values` that each column's categories explain.

    `values` has shape (n_outputs, n_rows), and `codes` is from `read_category_codes`. Only the
    first row of each group counts, since copies would explain each other.
    """
    rows: Integers | slice = slice(None)
    if train.groups is not None:
        row_offset, _ = communicator.compute_row_range(len(train.y))
        rows = np.flatnonzero(find_first_rows(train.groups) - row_offset == np.arange(len(train.y)))
    screen = GradientTests(values[:MAX_OUTPUTS, rows])
    return {
        column: screen.compute_explained_fraction(codes[rows, index], category_count + 2)
        for index, (column, category_count) in enumerate(category_counts.items())
    }


def read_category_codes(category_counts: Mapping[int, int], table: ColumnView) -> Integers:
    """Return the codes of those columns, of shape (n_rows, n_columns)."""
    bin_mapper = BinMapper(list(category_counts), list(category_counts.values()))
    return np.array(
        [bin_mapper.compute_bins(table, i) for i in range(bin_mapper.n_features)], np.int32
    ).T
