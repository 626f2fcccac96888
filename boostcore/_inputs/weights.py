"""Validate row weights."""

from typing import Any

from boostcore._inputs.vectors import read_vector, reject_invalid_rows, to_finite_floats
from boostcore._runtime.typing import Array

MAX_WEIGHT = 1e100  # weighted sums of the largest targets stay finite


def check_weights(sample_weight: Any, name: str = "sample_weight") -> Array | None:
    """Return the weights as contiguous float64, unscaled. This may be the caller's own array."""
    if sample_weight is None:
        return None
    weights = read_weights(sample_weight, name)
    if not weights.any():
        raise create_zero_weight_error(name)
    return weights


def read_weights(sample_weight: Any, name: str) -> Array:
    weights = to_finite_floats(read_vector(sample_weight, name), name)
    reject_invalid_rows(weights < 0, f"{name} is negative")
    reject_invalid_rows(
        weights > MAX_WEIGHT, f"{name} exceeds {MAX_WEIGHT:g}", "Divide it by its mean."
    )
    return weights


def create_zero_weight_error(name: str) -> ValueError:
    return ValueError(f"{name} has no weight above zero. Give some row a positive weight.")


def check_weight_count(weights: Array | None, n_rows: int, data_name: str) -> None:
    if weights is not None and len(weights) != n_rows:
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but {data_name} has {n_rows} rows. "
            "Pass one weight per row."
        )
