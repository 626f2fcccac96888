"""Lazy prediction, one partition at a time."""

import copy
import itertools
from typing import Any, NamedTuple

import dask.array as da
import pandas as pd
from dask import delayed
from sklearn.utils.validation import check_is_fitted

from boostcore._estimators.data import NamedArgument
from boostcore.dask._partitions import align_partitions, check_table, get_header

METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "predict_interval",
    "decision_function",
    "apply",
)
OFFSETS = "offset", "base_margin", "init_score"
OTHER_RESULTS = "pred_leaf", "pred_contrib"  # options that change LightGBM's predict_proba


class _PredictionCall(NamedTuple):
    model: Any
    method: str
    options: dict[str, Any]
    offset_names: list[str]


def predict(model: Any, X: Any, method: str = "predict", **options: Any) -> Any:
    """Return the lazily computed results of the fitted model's `method` on `X`.

    A Dask array gives an array. A data frame gives a series or a frame with the same index.
    `options` are passed to the method for each partition; an offset must be partitioned like `X`.
    """
    if method not in METHODS or not hasattr(model, method):
        supported = [name for name in METHODS if hasattr(model, name)]
        raise ValueError(f"method must be one of {supported}; got {method!r}.")
    check_is_fitted(model)
    check_table(X, "X")
    model = copy.copy(model)  # a later fit must not change what is computed
    vars(model).pop("callbacks", None)  # which may not be picklable
    names = [name for name in OFFSETS if options.get(name) is not None]
    offsets = [_align_offset(X, NamedArgument(options.pop(name), name)) for name in names]
    call = _PredictionCall(model, method, options, names)
    meta = _predict_partition(get_header(X), call, *map(get_header, offsets))
    shared = delayed(call, traverse=False)  # one copy for all the partitions
    if not isinstance(X, da.Array):
        return X.map_partitions(
            _predict_partition, shared, *offsets, meta=meta, enforce_metadata=False
        )
    widths = dict(zip("kl", meta.shape[1:], strict=False))
    return da.blockwise(
        _predict_partition,
        ("i", *widths),
        X,
        "ij",
        shared,
        None,
        *itertools.chain.from_iterable((each, "im"[: each.ndim]) for each in offsets),
        new_axes=widths,
        align_arrays=False,
        concatenate=True,
        meta=meta,
    )


def _align_offset(X: Any, offset: NamedArgument) -> Any:
    values = align_partitions(NamedArgument(X, "X"), offset)
    if isinstance(values, da.Array) != isinstance(X, da.Array):
        raise TypeError(f"X and {offset.name} must be both arrays, or both frames.")
    return values


def _predict_partition(X: Any, call: _PredictionCall, *offsets: Any) -> Any:
    by_name = dict(zip(call.offset_names, offsets, strict=True))
    results = getattr(call.model, call.method)(X, **call.options, **by_name)
    if not isinstance(X, pd.DataFrame):
        return results
    if results.ndim == 1:
        return pd.Series(results, X.index)
    if results.ndim > 2:
        raise ValueError(f"{call.method} gives 3 dimensions here, so X must be a Dask array.")
    is_by_class = call.method.endswith("proba") and not any(map(call.options.get, OTHER_RESULTS))
    return pd.DataFrame(results, X.index, call.model.classes_ if is_by_class else None)
