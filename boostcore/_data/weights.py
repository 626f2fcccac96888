"""Row weights, with the bounds that fixed-point sums need."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from boostcore._kernels.objective.row_sampling import advance_rng_key
from boostcore._runtime import communicator
from boostcore._runtime.reductions import compute_reproducible_sum, scale_to_bits
from boostcore._runtime.typing import Floats

MAX_NARROW_RANGE_RATIO = 256  # maximum over minimum weight, for packed histogram entries
MAX_INTEGER_TOTAL = 2**31  # above this, quantizing before weighting loses too much precision


@dataclass(frozen=True)
class RowWeights:
    values: Floats | None  # None if all weights are 1
    n_rows: int
    first_row: int  # global index of this rank's first row
    n_global_rows: int
    total: float
    max_weight: float = 1.0
    are_integers: bool = True
    has_narrow_range: bool = True

    @classmethod
    def from_values(cls, values: Floats | None, n_rows: int) -> Self:
        """Create the weights from positive `values`, or from None for unit weights.

        Leaf limits are absolute, so values whose mean is below 1 are scaled to a mean of 1.
        """
        first_row, n_global_rows = communicator.compute_row_range(n_rows)
        if values is None:
            return cls(None, n_rows, first_row, n_global_rows, n_global_rows)
        if compute_reproducible_sum(values) < n_global_rows:
            values, _ = scale_to_bits(values, 0)
            values /= compute_reproducible_sum(values) / n_global_rows
        total, (min_weight, max_weight) = (
            compute_reproducible_sum(values),
            communicator.allreduce_min_max(values),
        )
        return cls(
            values,
            n_rows,
            first_row,
            n_global_rows,
            total,
            max_weight,
            are_integers=total <= MAX_INTEGER_TOTAL
            and not communicator.allreduce_sum((values != np.rint(values)).any()),
            has_narrow_range=bool(max_weight <= MAX_NARROW_RANGE_RATIO * min_weight),
        )

    @classmethod
    def from_counts(cls, counts: Floats) -> Self:
        """Create the weights from the number of times that each row was sampled."""
        n_rows = len(counts)
        return cls(counts, n_rows, 0, n_rows, counts.sum(), counts.max(), has_narrow_range=False)

    def with_wide_range(self) -> Self:
        """Return a copy that disables packed histograms, for gradients that include weights."""
        return replace(self, has_narrow_range=False)

    def offset_rng_key(self, rng_key: int) -> int:
        """Return the key under which the local rows get the draws of their global indices."""
        return advance_rng_key(rng_key, self.first_row)

    def multiply(self, row_values: Floats) -> Floats:
        return row_values if self.values is None else row_values * self.values

    def with_scaled_values(self, values: Floats, factor: float) -> Self:
        """Return weights with the new `values`, each at most `factor` times the current one."""
        return replace(
            self,
            values=values,
            total=self.total * factor,
            max_weight=self.max_weight * factor,
            are_integers=False,
        )
