"""Encode nested Python values as an .npz archive of a JSON document and the arrays it refers to.

JSON scalars and lists are stored directly. Any other value is stored as an object with a single
key, which names its type.
"""

import contextlib
import io
import json
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from boostcore._io.archives import ARRAY_KINDS, read_arrays

JSON_SCALAR_TYPES = {type(None), bool, int, str}
COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


class Record(NamedTuple):
    """A class that a file may hold. `fields` maps each key in the file to its attribute."""

    constructor: Callable[..., Any]
    fields: Mapping[str, str]

    def create_instance(self, values_by_key: Mapping[str, Any]) -> Any:
        return self.constructor(**{self.fields[key]: value for key, value in values_by_key.items()})


Records = Mapping[str, Record]  # keyed by the record's name in a file


def define_record(constructor: Callable[..., Any], keys: str = "", /, **renamed: str) -> Record:
    """Return a `Record`. `keys` equal their attribute names; `renamed` maps key to attribute."""
    return Record(constructor, {key: key for key in keys.split()} | renamed)


def pack(value: Any, records: Records, fallback_encoder: Callable[[Any], Any]) -> bytes:
    """Encode `value` as an .npz archive.

    `fallback_encoder` returns the replacement for a value whose type is neither built in nor in
    `records`.
    """
    names = {record.constructor: name for name, record in records.items()}
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        value_type = type(value)
        if value_type in JSON_SCALAR_TYPES:
            return value
        if value_type is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if value_type in (list, range):
            return list(
                value if JSON_SCALAR_TYPES.issuperset(map(type, value)) else map(encode, value)
            )
        if value_type in COLLECTIONS.values():
            return {value_type.__name__: encode(list(value))}
        if value_type is dict:
            return {"dict": [encode(list(pair)) for pair in value.items()]}
        if value_type in names:
            fields = records[names[value_type]].fields.items()
            return {names[value_type]: {key: encode(getattr(value, name)) for key, name in fields}}
        if isinstance(value, np.dtype):
            return {"dtype": value.str}
        if (
            isinstance(value, np.generic)
            and value.dtype.kind in "biufU"
            and value_type != np.longdouble
        ):
            return encode(value.item())
        if value_type is np.ndarray and value.dtype == object and value.ndim == 1:
            return {"objects": encode(value.tolist())}
        if value_type is np.ndarray and value.dtype.kind in ARRAY_KINDS:
            arrays[name := str(len(arrays))] = value
            return {"array": name}
        return encode(fallback_encoder(value))

    text = json.dumps(encode(value), separators=(",", ":"))
    archive = io.BytesIO()
    np.savez(archive, json=np.frombuffer(text.encode(), np.uint8), **arrays)
    return archive.getvalue()


def unpack(content: bytes, records: Records) -> Any:
    """Decode the result of `pack`. The only classes instantiated are built in or in `records`."""
    arrays = read_arrays(content)
    decoders: dict[str, Callable[[Any], Any]] = {
        **COLLECTIONS,
        "float": float,
        "dict": dict,
        "dtype": np.dtype,
        "objects": lambda items: np.fromiter(items, object, len(items)),
        "array": arrays.pop,  # a second reference could multiply the memory, and is an error
    }

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return (
                value
                if JSON_SCALAR_TYPES.issuperset(map(type, value))
                else list(map(decode, value))
            )
        if not isinstance(value, dict):
            return value
        ((type_name, content),) = value.items()
        if type_name in decoders:
            return decoders[type_name](decode(content))
        return records[type_name].create_instance(
            {key: decode(item) for key, item in content.items()}
        )

    return decode(json.loads(arrays.pop("json").tobytes()))


@contextlib.contextmanager
def wrap_content_errors(name: str) -> Iterator[None]:
    """Convert any exception except `MemoryError` to a `ValueError` that names the file `name`.

    Content with a valid checksum can still be malformed, and can then raise any exception type.
    """
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{name} has invalid content: {type(error).__name__}: {error}") from error


def require(condition: Any, message: str) -> None:
    """Raise `ValueError` with `message` unless every element of `condition` is true."""
    if not np.all(condition):
        raise ValueError(f"{message}.")


def require_array(array: Any, dtype: Any, shape: tuple[int | None, ...], name: str) -> None:
    """Raise `ValueError` unless `array` has `dtype` and `shape`, where None matches any length."""
    require(
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(
            expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
        )
        and (dtype is not bool or (array.view(np.uint8) <= 1).all()),
        f"{name} must be an array of dtype {np.dtype(dtype)} and shape {shape}",
    )
