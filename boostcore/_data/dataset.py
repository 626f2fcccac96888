"""The rows of a fit, with their targets, weights, offsets and groups."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from boostcore._data.binning import BinEdges, BinSpec, choose_bins
from boostcore._data.feature_pairs import FeaturePair
from boostcore._data.query_groups import QueryGroups
from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._kernels.data.hashing import draw_uniforms_by_id
from boostcore._kernels.objective.row_sampling import advance_rng_key, draw_uniforms, make_rng_key
from boostcore._runtime import communicator
from boostcore._runtime.random_streams import RandomStream
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Array, Floats, Integers


@dataclass(frozen=True)
class Dataset:
    """A subset of the rows of `X`, with their targets, weights, offsets and groups.

    `X` is never copied: `rows` indexes it, and the other fields have one entry per selected row.
    Training requires positive weights. In distributed training, these are the local rows.
    """

    X: Any  # encoded blocks, or the user's input if a scikit-learn weak learner is trained
    rows: Integers | None  # indices into X; None for all rows
    y: Any  # in the format that the objective expects
    weights: Floats | None
    offsets: Floats | None = None  # (n_outputs, n_rows), or (1, n_rows) if equal for all outputs
    # The group id of each row. Rows of one group, such as duplicates, are not independent.
    groups: Integers | None = None

    def drop_zero_weights(self) -> Self:
        """Return the rows of positive weight."""
        if self.weights is None or self.weights.all():
            return self
        return self.take(np.flatnonzero(self.weights))

    def take(self, rows: Integers) -> Self:
        """Return the subset at the indices `rows`, which must be increasing."""
        y = self.y[rows]
        return type(self)(
            self.X,
            rows if self.rows is None else self.rows[rows],
            np.asfortranarray(y) if isinstance(y, np.ndarray) else y,
            None if self.weights is None else self.weights[rows],
            None if self.offsets is None else self.offsets.take(rows, axis=1),
            None if self.groups is None else self.groups[rows],
        )

    def draw_by_group(self, rng_key: int) -> Floats:
        """Return a number in [0, 1) for each row, which is equal within a group or a query."""
        ids = self.y.ids if self.groups is None and isinstance(self.y, QueryGroups) else self.groups
        if ids is None:
            row_offset, _ = communicator.compute_row_range(len(self.y))
            return draw_uniforms(advance_rng_key(rng_key, row_offset), len(self.y))
        return draw_uniforms_by_id(rng_key, np.ascontiguousarray(ids, np.int64))

    def map_table(self, function: Callable[[ColumnView], Array]) -> Array:
        """Return `function`'s value for each row of the encoded, unbinned X."""
        return function(self.table())

    def map_input(self, function: Callable[[Any], Array], X: Any) -> Array:
        """Return `function`'s value for each row, computed from `X` as the user passed it."""
        values = function(X)
        return values if self.rows is None else values[self.rows]

    def sample(self, n_rows: int, rng_key: int) -> Self:
        """Return a random sample of about `n_rows` global rows at most, keeping queries intact."""
        row_offset, n_global_rows = communicator.compute_row_range(len(self.y))
        if n_global_rows <= n_rows:
            return self
        units = self.y.ids if isinstance(self.y, QueryGroups) else np.arange(len(self.y))
        draws = draw_uniforms(advance_rng_key(rng_key, row_offset), int(units.max(initial=0)) + 1)[
            units
        ]
        smallest_draws = (
            draws if len(draws) <= n_rows else np.partition(draws, n_rows)[: n_rows + 1]
        )
        max_draw = np.partition(communicator.allgather_concat(smallest_draws), n_rows)[n_rows]
        return self.take(np.flatnonzero(draws <= max_draw))

    @property
    def n_values(self) -> int:
        """The number of values in the encoded blocks, counting only nonzeros of sparse ones."""
        return sum(block.size for block in self.X)

    def allgather_rows(self) -> "Dataset":
        """Return the rows of all ranks, with their unbinned values."""
        return self

    def load(self, bins: BinEdges, pairs: Mapping[FeaturePair, BinSpec]) -> None:
        """Prepare `table` to resolve `bins` and `pairs`, in a subclass that stores only bins."""

    def table(self, rows: Integers | None = None, pairs: Sequence[FeaturePair] = ()) -> ColumnView:
        """Return a view of the rows at `rows`, or of all, with `pairs` after the columns of X."""
        return ColumnView(self.X, self.get_source_rows(rows)).with_pairs(pairs)

    def get_source_rows(self, rows: Integers | None) -> Integers | None:
        """Convert indices into this dataset to indices into `X`. None means all rows."""
        if rows is None:
            return self.rows
        return rows if self.rows is None else self.rows[rows]

    def choose_bins(
        self,
        weights: Floats | None,
        category_counts: Integers,
        max_bins: int,
        seed: int,
        pool: ThreadPool,
        min_rows: int = 1,
    ) -> BinEdges:
        """Compute up to `max_bins` bins for each non-constant column."""
        rng_key = make_rng_key(seed, RandomStream.BIN_SAMPLE)
        return choose_bins(
            self.X,
            self.rows,
            weights,
            category_counts,
            max_bins=max_bins,
            rng_key=rng_key,
            pool=pool,
            min_rows=min_rows,
        )
