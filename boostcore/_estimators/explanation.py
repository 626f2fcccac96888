"""The result type of `explain`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from boostcore._runtime.typing import Array, Floats


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """SHAP values. The sum of a row's values and its base value is its raw score.

    `values` has shape (n_rows, n_features), or (n_rows, n_features, n_features) with interactions.
    For a model with several outputs, `values` and `base_values` have an additional last axis of
    length n_outputs.
    """

    values: Floats
    base_values: Floats
    data: Array  # (n_rows, n_features): floats, or objects if X has text or times
    feature_names: list[str]
    output_names: list[Any] | None = None  # None for a single output

    @property
    def has_interactions(self) -> bool:
        return self.values.ndim == self.base_values.ndim + 2

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Self:
        """Select `rows`. An integer index keeps the row axis."""
        if isinstance(rows, tuple):
            raise TypeError("Index an explanation by rows alone; for_output(name) picks an output.")
        rows = np.atleast_1d(np.arange(len(self))[rows])
        return replace(
            self, values=self.values[rows], base_values=self.base_values[rows], data=self.data[rows]
        )

    def for_output(self, name: Any) -> Self:
        """Return the explanation of the output `name`, which must be in `output_names`."""
        if self.output_names is None:
            raise ValueError(f"There is only one output, so {name!r} cannot be picked.")
        if name not in self.output_names:
            raise ValueError(f"The output must be one of {self.output_names}; got {name!r}.")
        index = self.output_names.index(name)
        values, base_values = self.values[..., index], self.base_values[..., index]
        return replace(self, values=values, base_values=base_values, output_names=None)

    def to_shap(self) -> Any:
        """Convert to a `shap.Explanation`, for use with the plots of the shap package."""
        try:
            import shap
        except ImportError as error:
            raise ImportError('to_shap needs shap: pip install "boostcore[shap]".') from error
        has_objects = self.data.dtype == object
        return shap.Explanation(
            self.values,
            base_values=self.base_values,
            data=np.column_stack([to_numeric(column) for column in self.data.T]),
            display_data=np.column_stack(list(map(_to_display_values, self.data.T)))
            if has_objects
            else None,
            feature_names=self.feature_names,
            output_names=self.output_names and list(map(str, self.output_names)),
        )

    def __repr__(self) -> str:
        outputs = "" if self.output_names is None else f", {len(self.output_names)} outputs"
        pairs = " and their interactions" if self.has_interactions else ""
        n_rows, n_features = self.data.shape
        return f"<Explanation of {n_rows} rows, {n_features} features{pairs}{outputs}>"


def to_numeric(column: Array) -> Floats:
    """Convert a column of `data` to floats, replacing strings and times by their ranks."""
    if _is_numeric(column):
        return column.astype(float)
    ranks, is_present = np.full(len(column), np.nan), column == column
    ranks[is_present] = np.unique(column[is_present], return_inverse=True)[1]
    return ranks


def _is_numeric(column: Array) -> bool:
    return column.dtype != object or all(isinstance(value, float) for value in column)


def _to_display_values(column: Array) -> Array:
    """Convert a non-numeric `column` to strings, by which shap detects a categorical column."""
    return column if _is_numeric(column) else column.astype(str).astype(object)
