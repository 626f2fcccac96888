"""A library-independent column: its kind, its values and optionally a code per row."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from boostcore._runtime.typing import Array

type ColumnKind = Literal[
    "number", "text", "datetime", "zoned datetime", "timedelta", "missing", "ignored", "mixed"
]

# Integers within this range are used directly as codes, which avoids sorting the rows.
MAX_DIRECT_SPAN = 2**16
N_PROBE_ROWS = 64  # nearly always enough to show that a column is not all missing


@dataclass(slots=True)
class Column:
    """Row `i` holds `values[codes[i]]`, or `values[i]` if there are no codes.

    Code -1 and NaN mean missing. Numbers keep their dtype and times are float64 seconds. Text
    always has codes, and its values are distinct `str` objects. Some values may be in no row.
    A mixed column is like text, with numbers among its values. No schema has that kind.
    """

    kind: ColumnKind
    values: Array
    codes: Array | None = None
    is_category_typed: bool = False

    def take(self, rows: Array) -> "Column":
        """Select rows by position; -1 gives a missing row."""
        return replace(self, codes=rows if self.codes is None else look_up(self.codes, rows, -1))

    def scatter(self, missing: Array) -> "Column":
        """Insert missing rows where the mask `missing` is True."""
        if not missing.any():
            return self
        return self.take(np.where(missing, -1, np.cumsum(~missing) - 1))

    def strip_text(self) -> "Column":
        """Strip whitespace from the strings. An empty string becomes missing."""
        return self._map_to_text(str.strip) if self.kind == "text" else self

    def normalize_text(self) -> "Column":
        """Return the column with numbers among strings formatted, stripped, in Unicode form NFC."""
        column = (self.format_numbers() if self.kind == "mixed" else self).strip_text()
        if column.kind != "text" or all(map(str.isascii, column.values)):
            return column
        return column._map_to_text(partial(unicodedata.normalize, "NFC"))

    def format_numbers(self) -> "Column":
        """Return a numeric or mixed column as a text column, by `format_category`."""
        values, codes = self.factorize()
        return replace(self, kind="text", values=values.astype(object), codes=codes)._map_to_text(
            format_category
        )

    def _map_to_text(self, function: Callable[[Any], str]) -> "Column":
        """Merge the values that `function` maps to one string. The empty string is missing."""
        assert self.codes is not None
        values = self.values.tolist()
        strings = list(map(function, values))
        if strings == values and all(strings):
            return self
        code_by_value = {
            text: code for code, text in enumerate(dict.fromkeys(filter(None, strings)))
        }
        merged = np.array([code_by_value.get(text, -1) for text in strings], np.int32)
        distinct = np.array(list(code_by_value), object)
        return replace(self, values=distinct, codes=look_up(merged, self.codes, -1))

    def to_floats(self) -> Array:
        """Return one float per row, NaN if missing. The column must not hold strings."""
        values = as_floats(self.values)
        return values if self.codes is None else look_up(values, self.codes, np.nan)

    def is_all_missing(self) -> bool:
        if self.kind in ("text", "mixed") and self.codes is not None:
            return bool(self.codes.max(initial=-1) < 0)
        n_rows = len(self.values if self.codes is None else self.codes)
        first = np.arange(min(n_rows, N_PROBE_ROWS))
        rows = first if self.codes is None else self.codes[first]
        return bool(
            np.isnan(self.values[rows[rows >= 0]]).all() and np.isnan(self.to_floats()).all()
        )

    def factorize(self) -> tuple[Array, Array]:
        """Return the distinct values, unordered and possibly unused, and each row's code."""
        if self.kind in ("text", "mixed") and self.codes is not None:
            return self.values, self.codes
        missing = np.isnan(self.values)
        distinct, codes = _factorize_numbers(
            self.values[~missing] if missing.any() else self.values
        )
        if missing.any():
            present_codes, codes = codes, np.full(len(missing), -1)
            codes[~missing] = present_codes
        return distinct, codes if self.codes is None else look_up(codes, self.codes, -1)

    def count_rows(self) -> tuple[Array, Array]:
        """Return the row count and the first row index of each value that `factorize` returns."""
        values, codes = self.factorize()
        row_indices = np.flatnonzero(codes >= 0)
        first_rows = np.full(len(values), len(codes))
        np.minimum.at(first_rows, codes[row_indices], row_indices)
        return np.bincount(codes[row_indices], minlength=len(values)), first_rows

    def find_first_row(self, predicate: Callable[[Any], Any]) -> tuple[Any, int] | None:
        """Return the first value that satisfies `predicate` and its row index, or None."""
        values, codes = self.factorize()
        is_match = np.fromiter(map(predicate, values.tolist()), bool, len(values))
        row_indices = np.flatnonzero(look_up(is_match, codes, False))
        if not len(row_indices):
            return None
        return values.item(codes[row_indices[0]]), int(row_indices[0])


def format_category(value: Any) -> str:
    """Return the string that stands for `value` among strings. -999 and -999.0 give the same."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return str(bool(value))
    return str(int(value)) if abs(value) < np.inf and value == int(value) else str(float(value))


def look_up(table: Array, codes: Array, missing: float) -> Array:
    """Return `table[codes]`, with `missing` for code -1."""
    return np.concatenate([table, np.array([missing], table.dtype)]).take(codes)


def as_floats(numbers: Array) -> Array:
    """Return aligned, native floats wide enough for the dtype, copying only if necessary."""
    fits_float32 = numbers.itemsize <= (4 if numbers.dtype.kind == "f" else 2)
    return numbers.astype(
        np.float32 if fits_float32 else np.float64, copy=not numbers.flags.aligned
    )


def _factorize_numbers(numbers: Array) -> tuple[Array, Array]:
    if len(numbers):
        low, high = numbers.min(), numbers.max()
        span = high.item() - low.item()
        if span < min(len(numbers), MAX_DIRECT_SPAN) and _are_integers(numbers):
            # Intermediate integers may overflow, but the results are in range and therefore exact.
            distinct = low + np.arange(int(span) + 1).astype(numbers.dtype)
            return distinct, np.subtract(numbers, low, dtype=np.int32, casting="unsafe")
    distinct, codes = np.unique(numbers, return_inverse=True)
    return distinct, codes


def _are_integers(numbers: Array) -> bool:
    """Return whether `numbers` are integers, or integer-valued floats with exact arithmetic."""
    if numbers.dtype.kind != "f":
        return True
    exact_below = min(2 ** np.finfo(numbers.dtype).nmant, 2**30)
    return bool(np.abs(numbers).max() < exact_below and (np.rint(numbers) == numbers).all())
