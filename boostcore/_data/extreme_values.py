"""Detects the few values that are large enough to dominate a sum of squares."""

import numpy as np

from boostcore._runtime.typing import Array, Floats

REFERENCE_QUANTILE = 0.99
MAX_RATIO = 100.0  # of an absolute value to that quantile of all of them


def flag_extreme_values(values: Floats) -> Array:
    """Return a mask of the entries of `values` far above the rest of their column in magnitude."""
    magnitudes = np.abs(values)
    reference = np.quantile(magnitudes, REFERENCE_QUANTILE, axis=0, method="lower")
    return (reference > 0) & (magnitudes > MAX_RATIO * reference)
