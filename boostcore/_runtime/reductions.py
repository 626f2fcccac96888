"""Sums that do not depend on the order of their terms or on the CPU.

In a distributed fit, every function reduces over the values of all workers.
"""

import math

import numpy as np

from boostcore._runtime import communicator
from boostcore._runtime.typing import Floats, Integers


def scale_to_bits(values: Floats, bits: int) -> tuple[Floats, int]:
    """Return `(values * 2**shift, shift)`, for the largest shift with magnitudes below 2**bits."""
    minimum, maximum = communicator.allreduce_min_max(values)
    shift = bits - math.frexp(max(maximum, -minimum))[1]
    return values * 2.0 ** (shift // 2) * 2.0 ** (shift - shift // 2), shift


def compute_reproducible_sum(terms: Floats) -> float:
    return _sum_fixed_point(terms, communicator.allreduce_sum(len(terms)))


def _sum_fixed_point(terms: Floats, n_terms: int) -> float:
    """Sum in fixed point, rounding each term to about 2**-62 of the largest possible total."""
    scaled, shift = scale_to_bits(terms, 62 - n_terms.bit_length())
    return math.ldexp(
        communicator.allreduce_sum(np.rint(scaled, out=scaled).sum(dtype=np.int64)), -shift
    )


def count_labels(labels: Integers) -> Integers:
    """Return the row count of each label from 0 to the maximum label."""
    return communicator.allreduce_sum(
        np.bincount(labels, minlength=communicator.allreduce_max(labels.max(initial=0)) + 1)
    )


def sum_label_weights(labels: Integers, n_labels: int, weights: Floats | None) -> Floats:
    """Return the total weight of each label, or its row count if `weights` is None."""
    totals = communicator.allreduce_sum(np.bincount(labels, minlength=n_labels)).astype(float)
    if weights is not None:
        for label in np.flatnonzero(totals):
            totals[label] = compute_reproducible_sum(weights[labels == label])
    return totals


def compute_weighted_mean(values: Floats, weights: Floats | None) -> float:
    n_rows = communicator.allreduce_sum(len(values))
    if weights is None:
        return _sum_fixed_point(values, n_rows) / n_rows
    weights, _ = scale_to_bits(weights, 0)
    return _sum_fixed_point(values * weights, n_rows) / _sum_fixed_point(weights, n_rows)


def compute_root_mean_square(values: Floats, weights: Floats | None) -> float:
    """Return the root mean square over all items of `values`, with one weight per row."""
    # Prevents the squares from overflowing or underflowing.
    values, shift = scale_to_bits(values, 0)
    squares = values * values
    mean = compute_weighted_mean(squares if squares.ndim == 1 else squares.mean(axis=1), weights)
    return math.ldexp(math.sqrt(mean), -shift)
