"""Rules for the values other than NaN that are read as missing in a numeric block."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from boostcore._runtime.typing import Array


class MissingValueRule(NamedTuple):
    """Values in [`low`, `high`] are missing, and optionally the implicit zeros of sparse blocks."""

    low: float = np.inf
    high: float = -np.inf
    includes_implicit_zeros: bool = False

    def mask_as_nan(self, block: Any) -> Any:
        """Return `block` with NaN for missing values. Prediction masks in `ColumnView` instead."""
        if issparse(block) and self.includes_implicit_zeros:
            block = densify(block, np.nan)
        if self.low > self.high:
            return block
        if issparse(block):
            block = block.copy()
            block.data = self.mask_as_nan(block.data)
            return block
        is_missing = (block >= np.float64(self.low)) & (block <= np.float64(self.high))
        return np.where(is_missing, np.nan, block)


def densify(columns: Any, fill_value: float) -> Array:
    """Return the CSC array `columns` as a dense array, with `fill_value` for implicit zeros."""
    values = np.full(columns.shape, fill_value, columns.dtype, order="F")
    column_indices = np.repeat(np.arange(columns.shape[1]), np.diff(columns.indptr))
    values[columns.indices, column_indices] = columns.data
    return values
