"""Samples the pairs of columns that a booster gets as derived features.

The probability of a pair increases with the gains of its columns and with their correlation, since
axis-aligned splits are least effective on correlated columns.
"""

from collections.abc import Container

import numpy as np

from boostcore._data.binning import BinEdges, choose_bins
from boostcore._data.dataset import Dataset
from boostcore._data.feature_pairs import FeaturePair
from boostcore._kernels.data.bin_mapper import BinMapper
from boostcore._kernels.objective.gradients import log
from boostcore._kernels.objective.row_sampling import draw_uniforms, make_rng_key
from boostcore._runtime.random_streams import RandomStream
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats

MAX_COLUMNS = 200
CORRELATION_OFFSET = 0.05  # added to each correlation, so that any pair may be drawn
CONTRAST_FRACTION = 2 / 3  # of the pairs, which cancel the columns' common trend


class PairSampler:
    """The candidate pairs of numerical columns, with their sampling weights."""

    def __init__(
        self, rows: Dataset, bins: BinEdges, gains: Floats, monotone_columns: Container[int]
    ) -> None:
        """Weight the candidates by `gains`, which has the total split gain of each column.

        `monotone_columns` are excluded, since a pair would not be monotone in them.
        """
        edges_by_column = {
            column: edges
            for column, edges in zip(bins.columns, bins.bin_edges, strict=True)
            if np.size(edges) > 1 and column not in monotone_columns
        }
        self._first, self._second = np.triu_indices(0)
        used_columns = [column for column in edges_by_column if gains[column] > 0]
        self._columns = sorted(
            sorted(used_columns, key=lambda column: -gains[column])[:MAX_COLUMNS]
        )
        if len(self._columns) < 2:
            return
        self._table, self._weights, self._n_columns = rows.table(), rows.weights, len(gains)
        self._edges = [np.asarray(edges_by_column[column]) for column in self._columns]
        self._first, self._second = np.triu_indices(len(self._columns), 1)
        self._correlations = self._compute_correlations()[self._first, self._second]
        importances = np.sqrt(gains[self._columns] / gains.max())
        self._sampling_weights = (
            (np.abs(self._correlations) + CORRELATION_OFFSET)
            * importances[self._first]
            * importances[self._second]
        )

    def draw(
        self, pair_count: int, max_bins: int, seed: int, pool: ThreadPool
    ) -> tuple[tuple[FeaturePair, ...], BinEdges]:
        """Sample up to `pair_count` pairs without replacement. Return them and their bin edges."""
        n_candidates = len(self._first)
        if not (n_candidates and pair_count):
            return (), BinEdges([], [])
        # Each candidate has a contrast and a trend form. The smallest exponential keys are drawn.
        draws = draw_uniforms(make_rng_key(seed, RandomStream.PAIRS), 2 * n_candidates)
        weights = np.outer(
            [CONTRAST_FRACTION, 1 - CONTRAST_FRACTION], self._sampling_weights
        ).ravel()
        sampling_keys = -log(1 - draws, pool) / np.maximum(weights, 1e-300)
        drawn = sampling_keys.argsort(kind="stable")[:pair_count].tolist()
        pairs = tuple(
            self._create_pair(index % n_candidates, index < n_candidates) for index in drawn
        )
        table = self._table.with_pairs(pairs)
        values = np.array([table.read_column(self._n_columns + i) for i in range(len(pairs))]).T
        category_counts = np.full(len(pairs), -1)
        pair_bins = choose_bins(
            [values], None, self._weights, category_counts, max_bins=max_bins, rng_key=0, pool=pool
        )
        columns = [self._n_columns + column for column in pair_bins.columns]
        return pairs, BinEdges(columns, pair_bins.bin_edges)

    def _create_pair(self, candidate: int, is_contrast: bool) -> FeaturePair:
        """Return a ratio or product of positive columns, and otherwise a scaled sum.

        Positive quantities tend to vary by a common factor, and others by a common shift. With
        `is_contrast`, the pair cancels that common trend.
        """
        sides = self._first[candidate], self._second[candidate]
        first, second = (self._columns[side] for side in sides)
        edges = [self._edges[side] for side in sides]
        is_opposed = is_contrast == (self._correlations[candidate] > 0)
        values = [self._table.read_column(column) for column in (first, second)]
        fills = _choose_fill_value(values[0], edges[0]), _choose_fill_value(values[1], edges[1])
        if not any((each <= 0).any() for each in values):
            return FeaturePair(first, "/" if is_opposed else "*", 1.0, second, fills)
        with np.errstate(all="ignore"):
            factor = float(_compute_central_range(edges[0]) / _compute_central_range(edges[1]))
        factor = factor if 0 < factor < np.inf else 1.0
        return FeaturePair(first, "+", -factor if is_opposed else factor, second, fills)

    def _compute_correlations(self) -> Floats:
        """Return the correlation matrix of the bin indices, whose integer sums are exact."""
        bin_mapper, by_column = BinMapper(self._columns, self._edges), []
        for feature, edges in enumerate(self._edges):
            codes = bin_mapper.compute_bins(self._table, feature).astype(float)
            is_present = codes <= len(edges)
            mean_bin = codes[is_present].sum() // max(is_present.sum(), 1)
            by_column.append((codes - mean_bin) * is_present)
        centered = np.array(by_column)
        products = centered @ centered.T
        norms = np.sqrt(np.maximum(products.diagonal(), 1))
        return products / np.outer(norms, norms)


def _choose_fill_value(values: Floats, edges: Floats) -> float | None:
    """Return the approximate median, or None if the trees can train on missing `values`."""
    return None if np.isnan(values).any() else float(edges[len(edges) // 2])


def _compute_central_range(edges: Floats) -> np.float64:
    """Return the width of the central three quarters of `edges`."""
    return edges[-1 - len(edges) // 8] - edges[len(edges) // 8]
