"""Select the categories of a categorical column, and map its values to their codes."""

from collections.abc import Mapping
from itertools import repeat
from typing import Any

import numpy as np

from boostcore._inputs.columns import look_up
from boostcore._inputs.patterns import MISSING_MARKERS
from boostcore._runtime.typing import Array

type CategoryValues = tuple[Any, ...]

MAX_CATEGORIES = 2**14 - 2  # with the rare and missing codes, this fits in 14 bits
MAX_ENCODED_CATEGORIES = 2**24 - 2  # with target encoding; float32 holds these codes exactly

# Sentinels for a column's category count. An ordinal column holds the ranks of its categories.
NUMERICAL, ORDINAL = -1, -2


def count_category_rows(values: Array, codes: Array, weights: Array | None) -> Array:
    """Return the number of rows of positive weight that have each of the distinct `values`."""
    is_counted = None if weights is None else weights > 0
    return np.bincount(np.add(codes, 1, dtype=np.intp), is_counted, len(values) + 1)[1:]


def select_categories(
    values: Array, counts: Array, min_rows: int, max_categories: int
) -> CategoryValues:
    """Return up to `max_categories` most frequent values with at least `min_rows` rows, sorted.

    Weights are ignored: they may depend on the class, so rarity by weight would leak the label.
    """
    is_frequent = counts >= max(min_rows, 1)
    values, counts = values[is_frequent], counts[is_frequent]
    by_value = np.argsort(values)
    selected = np.argsort(-counts[by_value], kind="stable")[:max_categories]
    return tuple(values[by_value[np.sort(selected)]].tolist())


def index_categories(categories: CategoryValues) -> dict[Any, int]:
    return {category: code for code, category in enumerate(categories)}


def look_up_codes(values: Array, code_by_value: Mapping[Any, int], dtype: type[Any]) -> Array:
    """Return each value's code, or `len(code_by_value)` if unknown. Equal ints and floats match."""
    return np.fromiter(
        map(code_by_value.get, values.tolist(), repeat(len(code_by_value))), dtype, len(values)
    )


def encode_categories(values: Array, codes: Array, code_by_value: Mapping[Any, int]) -> Array:
    """Return a float32 code per row, with NaN for missing values.

    An unknown string that is a missing marker is missing, since file readers differ on "NA".
    """
    table = look_up_codes(values, code_by_value, np.float32)
    if values.dtype == object and len(others := (table == len(code_by_value)).nonzero()[0]):
        is_missing = map(MISSING_MARKERS.__contains__, map(str.lower, values[others].tolist()))
        table[others[np.fromiter(is_missing, bool, len(others))]] = np.nan
    return look_up(table, codes, np.nan)
