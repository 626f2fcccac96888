"""Numerical features that are computed from two numerical columns.

Splits are axis-aligned, so trees can only approximate a difference or a ratio by many steps.
"""

from typing import Literal, NamedTuple


class FeaturePair(NamedTuple):
    """The feature `first operator (factor * second)`, in float64. NaN is a missing value.

    A product or ratio clips its operands to at least `MIN_OPERAND`, so it never changes sign.
    """

    first: int
    operator: Literal["+", "*", "/"]
    factor: float
    second: int
    # Replacements for NaN in a column that had no missing values in training. Without them, a NaN
    # would also discard the other operand.
    fills: tuple[float | None, float | None] = None, None

    @property
    def columns(self) -> tuple[int, ...]:
        return self.first, self.second
