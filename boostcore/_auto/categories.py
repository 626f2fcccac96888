"""Finds the categorical columns for which target encoding is unsuitable."""

from functools import partial

import numpy as np

from boostcore._boosting.features import MIN_CATEGORY_ROWS
from boostcore._data.dataset import Dataset
from boostcore._data.query_groups import QueryGroups
from boostcore._features.gradient_tests import compute_explained_fractions, read_category_codes
from boostcore._features.target_encoder import compute_encoding_targets
from boostcore._inputs import MAX_CATEGORIES
from boostcore._runtime.typing import Array, Floats, Integers

MAX_ONE_HOT_CATEGORIES = 12  # in a mean of boosters; no automatic fit encodes such a column
MIN_DOMINANT_FRACTION = 0.75  # of the target's variance
MIN_ROWS_WITHOUT_EVIDENCE = 10  # per category, on average


def find_dominant_columns(
    train: Dataset, category_counts: Integers, row_count: int
) -> tuple[int, ...]:
    """Return columns such as the country in a panel, whose effect target encoding would blur."""
    max_count = min(MAX_CATEGORIES, row_count // MIN_CATEGORY_ROWS)
    is_candidate = (category_counts > MAX_ONE_HOT_CATEGORIES) & (category_counts <= max_count)
    if not is_candidate.any() or isinstance(train.y, QueryGroups) or train.y.dtype.kind == "i":
        return ()
    fractions = _compute_fractions(np.atleast_2d(train.y.T), train, category_counts, is_candidate)
    return tuple(column for column, each in fractions.items() if each >= MIN_DOMINANT_FRACTION)


def find_noise_columns(
    train: Dataset, category_counts: Integers, row_count: int
) -> tuple[int, ...]:
    """Return id-like columns with no significant effect, whose encoding adds only noise."""
    is_candidate = category_counts > max(
        MAX_ONE_HOT_CATEGORIES, row_count // MIN_ROWS_WITHOUT_EVIDENCE
    )
    if not is_candidate.any():
        return ()
    targets = compute_encoding_targets(train.y, train.weights).T.astype(float)
    fractions = _compute_fractions(targets, train, category_counts, is_candidate)
    return tuple(column for column, each in fractions.items() if each <= 0)


def _compute_fractions(
    values: Floats, train: Dataset, category_counts: Integers, is_selected: Array
) -> dict[int, float]:
    counts = {
        column: int(category_counts[column]) for column in np.flatnonzero(is_selected).tolist()
    }
    codes = train.map_table(partial(read_category_codes, counts))
    return compute_explained_fractions(values, train, counts, codes)
