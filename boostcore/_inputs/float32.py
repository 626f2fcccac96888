"""Rounding from float64 to float32, the precision in which XGBoost reads its input."""

from typing import Any

import numpy as np

from boostcore._runtime.typing import Array, Floats

FLOAT32_OVERFLOW = 2.0**128  # the value after the largest float32, if the exponent were unbounded


def to_float32(values: Any) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32)


def find_last_float64_below(limits: Array) -> Floats:
    """Return the largest float64 that rounds to a float32 below each of `limits`."""
    with np.errstate(over="ignore", invalid="ignore"):
        neighbors = np.array([np.nextafter(limits, np.float32(-np.inf)), limits], float)
        midpoints = neighbors.clip(-FLOAT32_OVERFLOW, FLOAT32_OVERFLOW).mean(axis=0)
        return np.where(to_float32(midpoints) < limits, midpoints, np.nextafter(midpoints, -np.inf))


def compute_rounding_interval(value: float) -> tuple[float, float]:
    """Return the minimum and maximum float64 that round to the same float32 as `value`."""
    below, above = find_last_float64_below(to_float32([value, -value]))
    return float(np.nextafter(below, np.inf)), float(np.nextafter(-above, -np.inf))
