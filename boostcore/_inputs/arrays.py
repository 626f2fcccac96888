"""Read NumPy arrays and Python objects as columns. `label` names the column in errors."""

import reprlib
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from types import NoneType
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas

from boostcore._inputs.columns import Column, ColumnKind, as_floats
from boostcore._inputs.parse_checks import MAX_EXACT_INTEGER, warn_precision_loss
from boostcore._runtime.typing import Array

BYTES_CODEC = "utf-8", "surrogateescape"  # round-trips arbitrary bytes


def as_array(data: Any) -> Array:
    """Like `np.asarray`, but masked entries become missing and each value keeps its kind."""
    array = np.asarray(data)
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        null: Any = np.nan if array.dtype.kind in "biuf" else None
        if array.dtype.kind in "Mm":
            null = np.array("NaT", array.dtype)
        return np.where(data.mask, null, array)
    if array.dtype.kind == "U" and not isinstance(data, np.ndarray):
        return np.asarray(data, dtype=object)
    is_nested = (
        array.ndim == 2 and isinstance(data, list | tuple) and type(data[0]) is not np.ndarray
    )
    return np.asarray(data, dtype=object) if is_nested and _may_be_lossy(array) else array


def _may_be_lossy(array: Array) -> bool:
    """Return whether NumPy's promotion to a common dtype may have changed some values."""
    if array.dtype.kind == "f":
        return bool((np.abs(array, dtype=np.float64) >= MAX_EXACT_INTEGER).any())
    return array.dtype.kind in "Mm"


def read_array(values: Array, label: str) -> Column:
    match values.dtype.kind:
        case "b" | "i" | "u" | "f":
            return Column("number", as_floats(values) if values.itemsize > 8 else values)
        case "M":
            return Column("datetime", _to_seconds(values))
        case "m" if np.datetime_data(values.dtype)[0] in ("Y", "M"):
            raise ValueError(f"{label} holds years or months, whose length varies. Use days.")
        case "m":
            return Column("timedelta", _to_seconds(values))
        case "S":
            return read_objects(np.strings.decode(values, *BYTES_CODEC).tolist(), label)
        case _:
            return read_objects(values.tolist(), label)


def read_objects(items: list[Any], label: str) -> Column:
    """Read Python objects of one kind, or strings and numbers; only distinct ones are inspected."""
    types = set(map(type, items))
    if types - {NoneType} == {float}:
        return Column("number", np.array(items, np.float64))
    try:
        distinct = list(dict.fromkeys(items))
    except TypeError:
        distinct = items  # `_infer_kind` raises for the unhashable item
    kind: ColumnKind = "text"
    present = distinct
    if types != {str}:
        kind, present = _infer_common_kind(distinct, label)
    code_by_value = dict.fromkeys(distinct, -1) | dict(
        zip(present, range(len(present)), strict=True)
    )
    codes = np.fromiter(map(code_by_value.__getitem__, items), np.intp, len(items))
    return Column(kind, _pack(present, kind, label), codes)


def _infer_common_kind(items: list[Any], label: str) -> tuple[ColumnKind, list[Any]]:
    """Return the common kind of `items`, and the items that are not missing."""
    by_kind: dict[ColumnKind, list[Any]] = {}
    for item in items:
        by_kind.setdefault(_infer_kind(item, label), []).append(item)
    by_kind.pop("missing", None)
    if by_kind.keys() == {"number", "text"}:
        return "mixed", by_kind["number"] + _pack(by_kind["text"], "text", label).tolist()
    if len(by_kind) > 1:
        examples = " and ".join(f"{kind} ({values[0]!r})" for kind, values in by_kind.items())
        raise TypeError(f"{label} mixes {examples}. Convert its values to one type.")
    return by_kind.popitem() if by_kind else ("missing", [])


def _infer_kind(item: Any, label: str) -> ColumnKind:
    pd = get_pandas()
    if isinstance(item, str) or (pd and isinstance(item, pd.Interval)):
        return "text"
    if item is None or (pd and item is pd.NA):
        return "missing"
    kind: ColumnKind
    is_time_of_day = isinstance(item, time) and not item.tzinfo
    if is_time_of_day or isinstance(item, timedelta | np.timedelta64):
        kind = "timedelta"  # checked first, since np.timedelta64 is an integer type
    elif isinstance(item, Real | Decimal | np.bool_):
        kind = "number"
    elif isinstance(item, date | np.datetime64) or (pd and isinstance(item, pd.Period)):
        kind = "zoned datetime" if getattr(item, "tzinfo", None) else "datetime"
    elif isinstance(item, complex | np.complexfloating):
        raise ValueError(f"Complex data not supported: {label} holds {item}. Use real numbers.")
    else:
        raise TypeError(
            f"{label} holds the {type(item).__name__} {reprlib.repr(item)}, but each value of the "
            "argument must be a string, a number, a date or a duration. Convert or drop it."
        )
    return kind if item == item else "missing"  # NaN and NaT differ from themselves


def _pack(items: list[Any], kind: ColumnKind, label: str) -> Array:
    if kind == "mixed":
        return np.array(items, dtype=object)
    if kind == "text":
        # Convert subclasses to `str`, which gives the value of an enum member.
        strings = [str.__str__(item) if isinstance(item, str) else str(item) for item in items]
        return np.array(strings, dtype=object)
    if kind in ("number", "missing"):
        return _pack_numbers(items, label)
    # A common unit might overflow: nanosecond timestamps end in 2262.
    scalar_type = np.timedelta64 if kind == "timedelta" else np.datetime64
    times, seconds = [scalar_type(_to_numpy_time(item)) for item in items], np.empty(len(items))
    for dtype in {each.dtype for each in times}:
        rows = [row for row, each in enumerate(times) if each.dtype == dtype]
        seconds[rows] = read_array(np.array([times[row] for row in rows]), label).values
    return seconds


def _pack_numbers(distinct: list[Any], label: str) -> Array:
    numbers = np.array(distinct)
    if numbers.dtype.kind in "biu":
        return numbers
    try:
        numbers = numbers.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"{label} holds a number beyond float64. Rescale it.") from error
    large = numbers[np.abs(numbers) >= MAX_EXACT_INTEGER]
    if len(np.unique(large)) < len(large):
        warn_precision_loss(label, "Subtract an offset, or make it text.")
    return numbers


def _to_numpy_time(item: Any) -> Any:
    if hasattr(item, "to_timestamp"):
        item = item.to_timestamp()
    if hasattr(item, "to_numpy"):  # pandas scalars, whose nanoseconds NumPy would drop
        return item.to_numpy()
    if isinstance(item, datetime) and item.tzinfo:
        return item.astimezone(UTC).replace(tzinfo=None)
    if isinstance(item, time):
        return datetime.combine(date.min, item) - datetime.min
    return item


def _to_seconds(times: Array) -> Array:
    """Convert integer and fractional seconds separately, so that all units round equally."""
    truncated = times.astype(f"{times.dtype.kind}8[s]")
    seconds: Array = truncated.view(np.int64) + (times - truncated) / np.timedelta64(1, "s")
    return seconds
