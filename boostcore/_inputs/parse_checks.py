"""Detect columns that were parsed incorrectly and would otherwise train without an error."""

import re
from collections.abc import Callable, Hashable
from itertools import filterfalse
from typing import Any

import numpy as np

from boostcore._inputs.columns import Column, ColumnKind
from boostcore._inputs.patterns import DATE, MISSING_MARKERS, NUMBER, NUMERIC_MISSING_MARKERS
from boostcore._inputs.timestamps import is_missing_marker, parse_timestamp
from boostcore._runtime.typing import Array
from boostcore._runtime.warnings import warn

MIN_NUMBERS = 3  # two values give the same split as numbers and as categories
MIN_DATES = 50  # fewer distinct dates are usable as categories
MAX_TYPO_FRACTION = 0.01  # of the rows; a more frequent string among numbers is a category
MIN_ROWS_FOR_TYPO = 20  # in fewer rows, one string among numbers is not rare
N_SAMPLED_VALUES = 200  # distinct values to test; enough to rule out most string columns
MAX_EXACT_INTEGER = 2**53  # float64 holds every integer up to this
UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)*")  # the name of a saved index in polars and pandas
NEGATIVE_INTEGER = re.compile(r"-\d+")
ALPHANUMERIC_CODE = re.compile(r"(?=.*\d)\w[\w-]*")  # such as "A1" or "12-B"

type RowCounter = Callable[[], tuple[Array, Array]]  # see `Column.count_rows`


def check_column_parsed(column: Column, name: Hashable, label: str, count_rows: RowCounter) -> None:
    """Raise for a saved row index, a wrong separator, or numbers or dates left as strings."""
    if column.kind == "text":
        _check_separator(column.values, str(name), label)
        _check_strings_parsed(column.values, label, count_rows)
    elif column.values.dtype.kind in "iu" and UNNAMED.fullmatch(str(name)):
        raise ValueError(
            f"{label} looks like row numbers that were saved with the file. Drop it, or give it "
            "a name if it is a feature."
        )


def _check_separator(distinct: Array, name: str, label: str) -> None:
    for separator in ";\t|":
        if separator in name and all(separator in text for text in distinct):
            raise ValueError(
                f"{label} has {separator!r} in its name and in every value. Read the file with "
                "that separator, or list the column in categorical_features."
            )


def _check_strings_parsed(distinct: Array, label: str, count_rows: RowCounter) -> None:
    """Raise if 90% of the distinct strings, or 99% of the rows, are numbers or dates.

    Missing value markers are not counted.
    """
    sampled = distinct[:: len(distinct) // N_SAMPLED_VALUES + 1].tolist()
    for description, pattern, minimum in (
        ("numbers", NUMBER, MIN_NUMBERS),
        ("dates", DATE, MIN_DATES),
    ):
        if sum(bool(pattern.fullmatch(text.strip())) for text in sampled) < len(sampled) // 4:
            continue
        strings = distinct.tolist()
        others = list(filterfalse(str.isdigit, strings))
        markers = [text for text in others if text.strip().lower() in NUMERIC_MISSING_MARKERS]
        examples = [text for text in others if pattern.fullmatch(text.strip())]
        digits = list(filter(str.isdigit, strings)) if pattern is NUMBER else []
        valid = examples + digits
        if len(valid) < minimum:
            continue
        invalid = set(strings).difference(valid, markers)
        row_counts, first_rows = count_rows()
        invalid_count = row_counts[[text in invalid for text in strings]].sum()
        has_typos = 0 < invalid_count <= MAX_TYPO_FRACTION * row_counts.sum() or (
            invalid_count == 1 and row_counts.sum() >= MIN_ROWS_FOR_TYPO
        )
        if len(valid) < 0.9 * (len(strings) - len(markers)) and not has_typos:
            continue
        if pattern is NUMBER and _are_digit_codes(digits, examples, markers, invalid, has_typos):
            return
        unparsed = invalid or _find_unparsed(valid, are_numbers=pattern is NUMBER) or markers
        first_row_by_string = dict(zip(strings, first_rows.tolist(), strict=True))
        value = min(unparsed or valid, key=first_row_by_string.__getitem__)
        raise ValueError(
            f"{label} is text with {len(strings)} distinct values that look like "
            f"{description}, but some were not parsed, such as {value!r} in row "
            f"{first_row_by_string[value]}. Correct or convert them (in pandas, with to_numeric or "
            "to_datetime), or list the column in categorical_features."
        )


def _are_digit_codes(
    digits: list[str], others: list[str], markers: list[str], invalid: set[str], has_typos: bool
) -> bool:
    """Return whether digit strings are category codes, as opposed to unparsed numbers.

    They are numbers if whitespace, a missing marker or a typo prevented parsing. `others` holds the
    numeric strings that are not only digits, and `invalid` the non-numeric strings.
    """
    if len(others) == 1 and NEGATIVE_INTEGER.fullmatch(others[0]):  # a fill value
        others = []
    if not all(text.strip().isdigit() for text in others):
        return False
    has_typos = has_typos and not any(map(ALPHANUMERIC_CODE.fullmatch, invalid))
    return not (others or markers or has_typos) or any(map(_is_zero_padded, digits + others))


def _find_unparsed(strings: list[str], *, are_numbers: bool) -> list[str]:
    """Return the `strings` in no standard format, or else timestamps of the less frequent kind."""
    if are_numbers:
        return list(filterfalse(_is_float_literal, strings))
    by_offset_flag: dict[bool | None, list[str]] = {None: [], False: [], True: []}
    for text in strings:
        parsed = parse_timestamp(text.strip())
        by_offset_flag[parsed[1] if parsed else None].append(text)
    return by_offset_flag[None] or min(by_offset_flag[False], by_offset_flag[True], key=len)


def _is_float_literal(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def check_mixed_column(column: Column, label: str) -> None:
    """Raise if the strings are mixed with more than one number; one comes from `fillna(-999)`."""
    if sum(not isinstance(value, str) for value in column.values) > 1:
        raise create_mixed_error(column, label, ", or list it in categorical_features")


def create_mixed_error(column: Column, label: str, alternative: str = "") -> TypeError:
    """Return an error that quotes the first value of the less frequent type."""
    row_counts, _ = column.count_rows()
    string_count = row_counts[[isinstance(value, str) for value in column.values]].sum()
    is_mostly_text = 2 * string_count > row_counts.sum()
    example = describe_first_row(column, lambda value: isinstance(value, str) != is_mostly_text)
    return TypeError(
        f"{label} mixes numbers and text{example}. Convert its values to one type{alternative}."
    )


def describe_invalid_value(column: Column, expected_kind: ColumnKind) -> str:
    """Return a clause with the first string of `column` that is no value of `expected_kind`."""

    def is_invalid(value: Any) -> bool:
        if not isinstance(value, str) or is_missing_marker(text := value.strip()):
            return False
        if expected_kind == "number":
            return not _is_float_literal(text)
        parsed = parse_timestamp(text)
        return not parsed or parsed[1] != (expected_kind == "zoned datetime")

    if column.kind not in ("text", "mixed"):
        return ""
    return describe_first_row(column, is_invalid) or describe_first_row(
        column, lambda value: isinstance(value, str)
    )


def describe_first_row(column: Column, predicate: Callable[[Any], Any]) -> str:
    match = column.find_first_row(predicate)
    return f", such as {match[0]!r} in row {match[1]}" if match else ""


def _is_zero_padded(digits: str) -> bool:
    return digits.strip()[:-1].startswith("0")


def check_labels_parsed(labels: list[str], name: str) -> None:
    """Raise if whitespace, or a missing marker among numbers, would create a separate class."""
    first_variants: dict[str, str] = {}
    for text in sorted(labels):
        if (first := first_variants.setdefault(text.strip(), text)) != text:
            raise ValueError(f"{name} has both {first!r} and {text!r}. Strip the spaces.")
    markers = {text for text in first_variants if text.lower() in MISSING_MARKERS}
    others = first_variants.keys() - markers
    if markers and len(others) > 1 and all(map(NUMBER.fullmatch, others)):
        raise ValueError(
            f"{name} has {min(markers)!r} among numbers. Drop the rows without a label, or rename "
            "that class."
        )


def may_lose_precision(numbers: Array) -> bool:
    is_wide = numbers.dtype.kind in "iu" and numbers.dtype.itemsize >= 8 and numbers.size > 0
    return is_wide and max(int(numbers.max()), -int(numbers.min())) > MAX_EXACT_INTEGER


def warn_if_precision_lost(numbers: Array, label: str) -> None:
    if not may_lose_precision(numbers):
        return
    distinct = np.unique(numbers)
    if len(np.unique(distinct.astype(np.float64))) < len(distinct):
        warn_precision_loss(label, "Subtract an offset, or list it in categorical_features.")


def warn_precision_loss(label: str, fix: str) -> None:
    warn(
        f"{label} has integers beyond 2**53 that are equal as float64, so no split can separate "
        f"them. {fix}",
    )
