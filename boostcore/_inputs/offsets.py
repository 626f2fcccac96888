"""Validate the offsets and exposures that are added to the raw scores."""

from typing import Any

import numpy as np

from boostcore._inputs.columns import Column
from boostcore._inputs.vectors import (
    MAX_MAGNITUDE,
    check_magnitude,
    read_numeric_table,
    reject_invalid_rows,
    to_finite_floats,
)
from boostcore._runtime.typing import Floats


def check_offsets(offset: Any, n_rows: int, name: str) -> Floats:
    """Return `offset` as finite float64 of shape (n_columns, n_rows)."""
    if type(offset) is list and len(offset) == n_rows == 1:
        (number,) = offset
        if isinstance(number, float) and abs(number) <= MAX_MAGNITUDE:
            return np.array([[number]])
    offsets = read_numeric_table(offset, name)
    if len(offsets) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {len(offsets)}.")
    check_magnitude(offsets, name)
    return offsets.T


def check_exposure(column: Column, name: str) -> Floats:
    exposure = to_finite_floats(column, name)
    reject_invalid_rows(exposure <= 0, f"{name} is not above zero")
    return exposure
