"""Parse Universal Binary JSON (draft 12), XGBoost's format unless the file name ends in `.json`.

Each `_read_*` function parses `data` at the byte `offset` and returns `(value, end_offset)`.
"""

from typing import Any

import numpy as np

from boostcore._io.values import require

TYPES = {b"i": "i1", b"U": "u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
NUMERIC_DTYPES = {marker: np.dtype(name) for marker, name in TYPES.items()}
COUNT_BYTES = {
    marker: dtype.itemsize for marker, dtype in NUMERIC_DTYPES.items() if dtype.kind != "f"
}
CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(data: bytes) -> Any:
    """Parse `data`. A typed numeric array is returned as a NumPy view of `data`."""
    value, offset = _read_value(data, 0)
    require(offset == len(data), f"unexpected data follows the model at byte {offset}")
    return value


def _read_value(data: bytes, offset: int) -> tuple[Any, int]:
    marker = data[offset : offset + 1]
    if marker == b"[":
        return _read_array(data, offset + 1)
    if marker == b"S":
        return _read_string(data, offset + 1)
    if marker == b"{":
        return _read_object(data, offset + 1)
    if marker in NUMERIC_DTYPES:
        number, offset = _read_numbers(data, offset + 1, NUMERIC_DTYPES[marker], 1)
        return number.item(), offset
    if marker in CONSTANTS:
        return CONSTANTS[marker], offset + 1
    raise _create_parse_error(data, offset)


def _read_object(data: bytes, offset: int) -> tuple[dict[str, Any], int]:
    entries = {}
    while data[offset : offset + 1] != b"}":
        key, offset = _read_string(data, offset)
        entries[key], offset = _read_value(data, offset)
    return entries, offset + 1


def _read_array(data: bytes, offset: int) -> tuple[Any, int]:
    marker, count = data[offset : offset + 1], None
    if marker == b"$" and (dtype := NUMERIC_DTYPES.get(data[offset + 1 : offset + 2])) is not None:
        count, offset = _read_count(data, offset + 3)
        return _read_numbers(data, offset, dtype, count)
    if marker == b"#":
        count, offset = _read_count(data, offset + 1)
    items: list[Any] = []
    while data[offset : offset + 1] != b"]" if count is None else len(items) < count:
        item, offset = _read_value(data, offset)
        items.append(item)
    return items, offset + (count is None)


def _read_numbers(data: bytes, offset: int, dtype: np.dtype[Any], count: int) -> tuple[Any, int]:
    end = offset + count * dtype.itemsize
    if end > len(data):
        raise _create_parse_error(data, end)
    return np.frombuffer(data, dtype, count, offset), end


def _read_string(data: bytes, offset: int) -> tuple[str, int]:
    count, offset = _read_count(data, offset)
    return data[offset : offset + count].decode(), offset + count


def _read_count(data: bytes, offset: int) -> tuple[int, int]:
    if (n_bytes := COUNT_BYTES.get(data[offset : offset + 1])) is None:
        raise _create_parse_error(data, offset)
    end = offset + 1 + n_bytes
    return int.from_bytes(data[offset + 1 : end]), end


def _create_parse_error(data: bytes, offset: int) -> ValueError:
    if offset >= len(data):
        return ValueError("it ends inside a value.")
    return ValueError(f"it has an unknown marker at byte {offset}.")
