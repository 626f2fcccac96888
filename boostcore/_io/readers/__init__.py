"""Read the model files of LightGBM and XGBoost without importing either library."""

from collections.abc import Callable

import numpy as np

from boostcore._io.readers import lightgbm, xgboost
from boostcore._io.readers.imported import ImportedModel, Task, UnsupportedError
from boostcore._io.readers.signatures import reject_unsupported_format

__all__ = ["ImportedModel", "Task", "read_imported_model"]

BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def read_imported_model(data: bytes, name: str) -> ImportedModel | None:
    """Parse `data`, or return None if it has neither format. Errors refer to it as `name`."""
    data = data.removeprefix(BYTE_ORDER_MARK)
    try:
        reject_unsupported_format(data)
        data = data.lstrip()
        if data.startswith((b"tree\n", b"tree\r")):
            return _call_reader(lightgbm.read_model, "LightGBM", data, name)
        return (
            _call_reader(xgboost.read_model, "XGBoost", data, name)
            if data.startswith(b"{")
            else None
        )
    except UnsupportedError as error:
        raise ValueError(f"{name} cannot be imported: {error}") from None


def _call_reader(
    reader: Callable[[bytes], ImportedModel], library: str, data: bytes, name: str
) -> ImportedModel:
    """Return `reader(data)`, and convert any exception from invalid content to `ValueError`."""
    try:
        with np.errstate(all="ignore"):  # overflow results are rejected by validation
            return reader(data)
    except (UnsupportedError, MemoryError):
        raise
    except KeyError as error:
        raise ValueError(
            f"{name} is an incomplete {library} model: key {error} is missing."
        ) from error
    except Exception as error:
        raise ValueError(f"{name} is a corrupted or truncated {library} model: {error}") from error
