"""Chooses the bin edges of each column."""

import itertools
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from boostcore._inputs.category_codes import MAX_CATEGORIES, NUMERICAL, ORDINAL
from boostcore._kernels.data.bin_edges import find_edges
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.objective.row_sampling import draw_rows
from boostcore._runtime import communicator
from boostcore._runtime.reductions import scale_to_bits
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Array, Floats, Integers

MAX_BINS = 65535  # with the missing bin, a bin index fits in two bytes
SAMPLE_ROWS = 200_000
MAX_COLUMNS_FOR_FULL_BINS = 1000  # above this, the bin count is scaled by density to save time
VALUES_PER_TASK = 2**16
MIN_VALUES_FOR_THREADS = 1000  # per column; shorter columns are binned mostly under the GIL

BinSpec = Floats | int  # a numerical column's edges, or a categorical column's category count


@dataclass(frozen=True)
class BinEdges:
    """The features of a fit: feature `i` is column `columns[i]`, binned by `bin_edges[i]`."""

    columns: list[int]
    bin_edges: list[BinSpec]
    ordinal_columns: frozenset[int] = frozenset()  # these keep a bin for each category

    def create_bin_mapper(self) -> BinMapper:
        return BinMapper(self.columns, self.bin_edges)

    def coarsen(
        self,
        max_bins: int,
        phase: int,
        excluded_columns: Container[int] = (),
        required_edges: Mapping[int, Floats] | None = None,
    ) -> "BinEdges":
        """Return a copy in which columns with over `max_bins` bins keep only every n-th edge.

        `phase` selects the first edge kept. A column also keeps its `required_edges`. Ordinal
        columns and `excluded_columns` are unchanged.
        """
        specs = list(self.bin_edges)
        for feature, (column, spec) in enumerate(zip(self.columns, specs, strict=True)):
            is_excluded = column in excluded_columns or column in self.ordinal_columns
            if not isinstance(spec, int) and len(spec) >= max_bins and not is_excluded:
                step = -(-len(spec) // (max_bins - 1))
                specs[feature] = spec[phase % step :: step].copy()
                if required_edges and len(required_edges.get(column, ())):
                    specs[feature] = np.union1d(specs[feature], required_edges[column])
        return replace(self, bin_edges=specs)

    def get_upper_edges(self, features: Integers, bins: Integers) -> Floats:
        """Return the upper edge of each bin: infinity for a last bin, NaN for a categorical one."""
        used, inverse = np.unique(features, return_inverse=True)
        specs = (self.bin_edges[feature] for feature in used.tolist())
        ends = [[np.nan] if isinstance(spec, int) else np.append(spec, np.inf) for spec in specs]
        offsets = np.cumsum([0, *map(len, ends)])
        return np.concatenate([*ends, []])[offsets[inverse] + bins]


class BinningParams(NamedTuple):
    """The binning parameters of numerical columns; see `find_edges`."""

    max_bins: int
    min_rows: int
    scales_by_density: bool


class BinningSource(Protocol):
    """The local or distributed rows from which bin edges are computed."""

    @property
    def n_rows(self) -> int: ...

    def find_varying_columns(self, columns: list[int]) -> list[int]:
        """Return the subset of `columns` that is not constant."""

    def compute_sample_edges(
        self, rng_key: int, fraction: float, columns: Integers, params: BinningParams
    ) -> dict[int, BinSpec]:
        """Compute edges from the `fraction` of rows that `draw_rows` samples with `rng_key`."""

    def compute_edges(self, columns: Integers, params: BinningParams) -> dict[int, BinSpec]: ...


class _InMemorySource:
    def __init__(
        self, blocks: list[Array], rows: Integers | None, weights: Floats | None, pool: ThreadPool
    ) -> None:
        self._blocks, self._rows, self._weights, self._pool = blocks, rows, weights, pool
        self._table = ColumnView(blocks, rows)
        self.n_rows = self._table.n_rows

    def find_varying_columns(self, columns: list[int]) -> list[int]:
        return [column for column in columns if len(np.unique(self._table.read_column(column))) > 1]

    def compute_sample_edges(
        self, rng_key: int, fraction: float, columns: Integers, params: BinningParams
    ) -> dict[int, BinSpec]:
        sampled = np.flatnonzero(draw_rows(rng_key, fraction, self.n_rows, None, self._pool))
        rows = sampled if self._rows is None else self._rows[sampled]
        weights = None if self._weights is None else self._weights[sampled]
        return _InMemorySource(self._blocks, rows, weights, self._pool).compute_edges(
            columns, params
        )

    def compute_edges(self, columns: Integers, params: BinningParams) -> dict[int, BinSpec]:
        weights = None if self._weights is None else quantize_weights(self._weights)
        return compute_bin_edges(self._table, weights, columns, params, self._pool)


def choose_bins(
    blocks: list[Array],
    rows: Integers | None,
    weights: Floats | None,
    category_counts: Integers,
    *,
    max_bins: int,
    rng_key: int,
    pool: ThreadPool,
    min_rows: int = 1,
) -> BinEdges:
    """Choose bin edges from the `rows` of `blocks`, or from all rows if `rows` is None."""
    return choose_bins_from_source(
        _InMemorySource(blocks, rows, weights, pool), category_counts, max_bins, rng_key, min_rows
    )


def choose_bins_from_source(
    source: BinningSource, category_counts: Integers, max_bins: int, rng_key: int, min_rows: int
) -> BinEdges:
    """Choose bin edges from `source`. `category_counts` is negative for non-categorical columns.

    Wide input drops the columns with fewer than `min_rows` nonzero rows.
    """
    if max_bins == 256:
        max_bins = 255  # so that the missing bin also fits in one byte
    is_wide = len(category_counts) > MAX_COLUMNS_FOR_FULL_BINS
    params = BinningParams(max_bins, min_rows if is_wide else 1, is_wide)
    maybe_constant = np.flatnonzero((category_counts == 0) | (category_counts == 1)).tolist()
    categorical = [
        *np.flatnonzero(category_counts > 1).tolist(),
        *source.find_varying_columns(maybe_constant),
    ]
    specs: dict[int, BinSpec] = {column: int(category_counts[column]) for column in categorical}
    if len(ordinal := np.flatnonzero(category_counts == ORDINAL)):
        specs |= source.compute_edges(ordinal, BinningParams(MAX_CATEGORIES, 1, False))

    numerical, sample_rows = (
        np.flatnonzero(category_counts == NUMERICAL),
        max(SAMPLE_ROWS, 16 * max_bins),
    )
    if len(numerical) and source.n_rows > sample_rows:
        specs |= source.compute_sample_edges(
            rng_key, sample_rows / source.n_rows, numerical, params
        )
        # A column that is constant in the sample may still vary in other rows, so scan all of them.
        numerical = np.setdiff1d(numerical, [column for column in specs if np.size(specs[column])])
    if len(numerical):
        specs |= source.compute_edges(numerical, params)
    if (
        not specs and len(numerical) and params.min_rows > 1
    ):  # the result is empty only if all columns are constant
        specs |= source.compute_edges(numerical, params._replace(min_rows=1))
    columns = sorted(specs)
    return BinEdges(columns, [specs[column] for column in columns], frozenset(ordinal.tolist()))


def compute_bin_edges(
    table: ColumnView,
    integer_weights: Floats | None,
    columns: Integers,
    params: BinningParams,
    pool: ThreadPool,
) -> dict[int, BinSpec]:
    """Return the edges by column index, omitting columns that cannot be split."""
    n_values = table.n_values // table.n_columns + 1
    tasks = np.array_split(
        columns, min(len(columns), len(columns) * n_values // VALUES_PER_TASK + 1)
    )
    results = (pool if n_values >= MIN_VALUES_FOR_THREADS else ThreadPool(1)).map(
        lambda task, _: find_edges(table, integer_weights, tasks[task], *params), len(tasks)
    )
    pairs = zip(columns.tolist(), itertools.chain.from_iterable(results), strict=True)
    return {column: edges for column, edges in pairs if edges is not None}


def quantize_weights(weights: Floats) -> Floats:
    """Scale and round `weights` to positive integers whose sums are exact in any order."""
    bits = 52 - communicator.allreduce_sum(len(weights)).bit_length()
    return np.maximum(np.rint(scale_to_bits(weights, bits)[0]), 1.0)
