"""Ranking labels: the relevance label and the query of each row."""

from functools import cached_property
from typing import Literal, Self

import numpy as np

from boostcore._inputs.vectors import reject_invalid_rows
from boostcore._kernels.objective.gradients import exp, log
from boostcore._kernels.objective.ranking import argsort_by_query
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Array, Floats, Integers

# The gain of a relevance label: 2**label - 1, the label itself, or an entry of a table that is
# indexed by label. Fractional labels interpolate the table linearly.
Gain = Literal["exponential", "linear"] | tuple[float, ...]

LN2 = 0.6931471805599453
MAX_EXPONENTIAL_LABEL = 500  # keeps sums of gains far from overflow


class QueryGroups:
    """Relevance `labels` and query `ids`, both of shape (n_rows,), in any row order.

    `rows` holds the row indices sorted by query. An array in that order is called *grouped*.
    """

    def __init__(self, labels: Floats, ids: Integers) -> None:
        self.labels, self.ids = np.ascontiguousarray(labels, np.float64), ids
        self._gains: dict[tuple[Gain, int | None], Floats] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.labels[rows], self.ids[rows])

    @cached_property
    def rows(self) -> Integers:
        return np.argsort(self.ids, kind="stable")

    @cached_property
    def query_offsets(self) -> Integers:
        """The offset of each query in `rows`, followed by the number of rows."""
        ids = self.ids[self.rows]
        return np.flatnonzero(np.r_[True, ids[1:] != ids[:-1], True])

    @cached_property
    def sizes(self) -> Integers:
        return np.diff(self.query_offsets)

    @cached_property
    def max_group_size(self) -> int:
        return int(self.sizes.max())

    @cached_property
    def ranks(self) -> Integers:
        """The position of each grouped row within its query."""
        return np.arange(len(self)) - self.broadcast_to_rows(self.query_offsets[:-1])

    @cached_property
    def discounts(self) -> Floats:
        """The DCG discount 1 / log2(rank + 2) of each rank below `max_group_size`."""
        return LN2 / log(np.arange(2.0, self.max_group_size + 2), ThreadPool(1))

    @cached_property
    def grouped_labels(self) -> Floats:
        return self.labels[self.rows]

    def sum_by_query(self, grouped_values: Array) -> Array:
        """Return the sum of `grouped_values` over each query."""
        return np.add.reduceat(grouped_values, self.query_offsets[:-1])

    def broadcast_to_rows(self, query_values: Array) -> Array:
        """Return a grouped array that repeats `query_values[q]` for each row of query q."""
        return np.repeat(query_values, self.sizes)

    def get_row_discounts(self, truncation_level: int | None) -> Floats:
        """Return the grouped DCG discounts, which are 0 from rank `truncation_level` on."""
        discounts = self.discounts.copy()
        discounts[truncation_level or self.max_group_size :] = 0
        return discounts[self.ranks]

    def get_normalized_gains(self, gain: Gain, truncation_level: int | None) -> Floats:
        """Return the grouped gains, scaled so that the ideal DCG at `truncation_level` is 1."""
        if (gain, truncation_level) not in self._gains:
            self.check_labels(gain, "y")
            gains = _compute_gains(self.grouped_labels, gain)
            best_order = argsort_by_query(self, self.labels)
            ideal = self.sum_by_query(gains[best_order] * self.get_row_discounts(truncation_level))
            self._gains[gain, truncation_level] = gains / self.broadcast_to_rows(
                np.where(ideal > 0, ideal, 1)
            )
        return self._gains[gain, truncation_level]

    def check_labels(self, gain: Gain, name: str) -> None:
        """Raise `ValueError` if `gain` is undefined for a label of the argument called `name`."""
        reject_invalid_rows(~(self.labels >= 0), f"{name} is not a grade of 0 or more")
        if isinstance(gain, tuple):
            message = f"{name} exceeds {len(gain) - 1}, the last label in the gain table,"
            reject_invalid_rows(
                self.labels > len(gain) - 1, message, "Define a gain for every label."
            )
        elif gain == "exponential":
            message = f"{name} exceeds {MAX_EXPONENTIAL_LABEL}, the limit for gains of 2**label,"
            reject_invalid_rows(self.labels > MAX_EXPONENTIAL_LABEL, message, "Use smaller labels.")


def get_target_values(y: Array | QueryGroups) -> Array:
    """Return the relevance labels if `y` is `QueryGroups`, and otherwise `y`."""
    return y.labels if isinstance(y, QueryGroups) else y


def _compute_gains(labels: Floats, gain: Gain) -> Floats:
    if gain == "linear":
        return labels
    fraction, integer_part = np.modf(labels)
    index = integer_part.astype(np.int32)
    if gain == "exponential":
        return np.ldexp(exp(fraction * LN2, ThreadPool(1)), index) - 1
    table = np.array([*gain, gain[-1]])
    return table[index] + fraction * np.diff(table)[index]
