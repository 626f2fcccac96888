"""Encode the query of each row as an integer code."""

import numpy as np

from boostcore._inputs.columns import Column
from boostcore._inputs.vectors import reject_invalid_rows, to_finite_floats
from boostcore._runtime.typing import Integers


def encode_query_ids(ids: Column, name: str) -> Integers:
    """Return a code for each of the row `ids`, numbered in order of first appearance."""
    _, codes = ids.factorize()
    reject_invalid_rows(codes < 0, f"{name} is missing")
    _, first_rows, codes = np.unique(codes, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[codes]


def expand_group_sizes(sizes: Column, n_rows: int, name: str) -> Integers:
    """Return a query code per row, from the `sizes` of consecutive queries."""
    counts = to_finite_floats(sizes, name)
    is_invalid = (counts < 0) | (counts != np.rint(counts))
    reject_invalid_rows(
        is_invalid, f"{name} is not a count", "Give the number of rows in each query."
    )
    if counts.sum() != n_rows:
        raise ValueError(f"{name} adds up to {counts.sum():.0f} rows, but there are {n_rows}.")
    return np.repeat(np.arange(len(counts)), counts.astype(np.intp))
