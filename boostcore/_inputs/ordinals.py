"""Read the order of categories that an ordered categorical, dictionary or Enum declares."""

import itertools
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Any

from narwhals.dependencies import get_pandas, get_polars, get_pyarrow

from boostcore._inputs.category_codes import MAX_CATEGORIES, CategoryValues
from boostcore._inputs.columns import Column
from boostcore._inputs.series import read_arrow, read_pandas, read_polars
from boostcore._runtime.warnings import warn


def read_declared_orders(series: Any, label: str) -> list[CategoryValues]:
    """Return the categories of each chunk of the categorical `series`; empty if it is unordered."""
    return [_list_categories(column) for column in _read_dictionaries(series, label)]


def merge_orders(orders: Iterable[CategoryValues], label: str) -> CategoryValues | None:
    """Return the one order that agrees with all `orders`; None if the column stays unordered.

    Arrow chunks and Dask partitions may each declare a subset of the categories.
    """
    distinct = list(dict.fromkeys(orders))
    if not distinct or len(set().union(*distinct)) > MAX_CATEGORIES:
        return None
    if len(distinct) == 1:
        return distinct[0]
    sorter = TopologicalSorter[Any]({category: () for order in distinct for category in order})
    adjacent = {pair for order in distinct for pair in itertools.pairwise(order)}
    for lower, higher in adjacent:
        sorter.add(higher, lower)
    try:
        merged = tuple(sorter.static_order())
        if adjacent.issuperset(itertools.pairwise(merged)):  # otherwise it is one of several
            return merged
    except CycleError:
        pass
    warn(
        f"{label} is ordered, but the categories of its chunks or partitions do not determine one "
        "order, so it is treated as unordered. Give them all the same list of categories."
    )
    return None


def _read_dictionaries(series: Any, label: str) -> list[Column]:
    pd, pl, pa = get_pandas(), get_polars(), get_pyarrow()
    if pd and isinstance(series, pd.Series):
        if isinstance(series.dtype, pd.ArrowDtype):
            return _read_dictionaries(pa.array(series.array), label)
        return [read_pandas(series.dtype.categories, label)] if series.dtype.ordered else []
    if pl and isinstance(series, pl.Series):
        return [read_polars(series.dtype.categories, label)] if series.dtype == pl.Enum else []
    chunks = series.chunks if isinstance(series, pa.ChunkedArray) else [series]
    return [read_arrow(chunk.dictionary, label) for chunk in chunks if chunk.type.ordered]


def _list_categories(dictionary: Column) -> CategoryValues:
    values, codes = dictionary.normalize_text().factorize()
    return tuple(dict.fromkeys(values[codes[codes >= 0]].tolist()))
