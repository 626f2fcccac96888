"""Chooses the validation folds from the `validation` parameter, groups and time order."""

import itertools
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from boostcore._auto.defaults import MAX_BOOSTERS, TIME_FOLD_SIZES, is_auto
from boostcore._auto.grouping import find_time_order
from boostcore._data.folds import Fold, draw_folds, draw_time_folds, drop_unknown_classes
from boostcore._data.query_groups import QueryGroups
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.data import ValidatedData
from boostcore._estimators.params import ParamReader
from boostcore._inputs import MetadataColumn, encode_query_ids
from boostcore._runtime import communicator
from boostcore._runtime.reductions import count_labels
from boostcore._runtime.typing import Integers

MIN_HOLDOUT_ROWS = 8  # with fewer, the best round is mostly noise
METHODS = "auto", "random", "time"


class ValidationScheme(NamedTuple):
    """The folds of a fit, with the method and reason that `fit_report_` shows."""

    folds: list[Fold]
    method: str  # as `fit_report_["validation"]` names it
    reason: str
    random_folds: Sequence[Fold] = ()  # for early stopping, if `folds` are time folds


def has_fold_sizes(params: ParamReader) -> bool:
    """Return whether `validation` lists the row count of each fold, as `params_` does."""
    sizes = params["validation"]
    return isinstance(sizes, list | tuple) and all(isinstance(size, Integral) for size in sizes)


def has_splitter(params: ParamReader) -> bool:
    """Return whether `validation` is a scikit-learn splitter or a list of explicit splits."""
    value = params["validation"]
    is_splitter = hasattr(value, "split") and not isinstance(value, str | type)
    return is_splitter or (isinstance(value, list | tuple) and not has_fold_sizes(params))


def choose_validation(
    params: ParamReader,
    arguments: FitArguments,
    data: ValidatedData,
    auto_sizes: Sequence[float],
    seed: int,
) -> ValidationScheme:
    """Return the folds of `data.train`.

    `auto_sizes` has the size of each random fold, and applies unless `validation` gives sizes.
    """
    train, value = data.train, params["validation"]
    if has_splitter(params):
        folds = [
            drop_unknown_classes(each, train.y)
            for each in _create_splitter_folds(value, arguments, data)
        ]
        return ValidationScheme(folds, "splitter", "validation gives the splits.")
    method, sizes = (value, None) if isinstance(value, str) else ("auto", _read_sizes(params))
    if method not in METHODS:
        _raise_invalid_validation(params)

    row_count = communicator.allreduce_sum(len(train.y))
    if sizes and has_fold_sizes(params) and max(2 * max(sizes), sum(sizes)) > row_count:
        sizes = None  # they are from `params_` of a larger table

    has_user_groups = arguments.groups.value is not None or _get_group_column(arguments) is not None
    if method == "time" or (method == "auto" and not has_user_groups):
        time_sizes = sizes if sizes and not has_fold_sizes(params) else TIME_FOLD_SIZES
        scheme = _choose_time_folds(data, time_sizes, is_required=method == "time")
        if scheme and (method == "time" or _is_usable(scheme.folds, data)):
            folds = _draw_by_group(data, sizes or auto_sizes, seed)
            random_folds = folds if _is_usable(folds, data) else []
            return _require_folds(scheme)._replace(random_folds=random_folds)

    name, reason = "random", "The rows are taken to be independent."
    if has_user_groups:
        name, reason = "groups", "The rows of each group are held out together."
    elif train.groups is not None:
        name, reason = "duplicates", "X has copies of rows, which are held out together."
    elif isinstance(train.y, QueryGroups):
        name, reason = "queries", "Whole queries are held out."
    scheme = ValidationScheme(_draw_by_group(data, sizes or auto_sizes, seed), name, reason)
    if is_auto(params, "validation") and not _is_usable(scheme.folds, data):
        return ValidationScheme([], "none", "Too few rows, groups or classes could be held out.")
    return _require_folds(scheme)


def _draw_by_group(data: ValidatedData, sizes: Sequence[float], seed: int) -> list[Fold]:
    y, groups = data.train.y, data.train.groups
    return draw_folds(
        y, y.ids if groups is None and isinstance(y, QueryGroups) else groups, sizes, seed
    )


def _get_group_column(arguments: FitArguments) -> Any:
    return arguments.columns and arguments.columns.groups


def _read_sizes(params: ParamReader) -> list[float]:
    value = params["validation"]
    if has_fold_sizes(params) and len(value) <= MAX_BOOSTERS and min(value) > 0:
        return list(value)
    if not isinstance(value, Real):
        _raise_invalid_validation(params)
    return [params.get_in_open_interval("validation", 0, 1)]


def _raise_invalid_validation(params: ParamReader) -> None:
    params.raise_invalid(
        "validation",
        "'auto', a fraction of the rows, 'random', 'time', a list of positive fold sizes, or a "
        "scikit-learn splitter",
    )


def _choose_time_folds(
    data: ValidatedData, sizes: Sequence[float], *, is_required: bool
) -> ValidationScheme | None:
    schema = data.required_input_spec.schema
    if (order := find_time_order(data.train, schema, is_required=is_required)) is None:
        return None
    column, times = order
    source = "the order of the rows"
    if column is not None:
        source = f"the column {schema.names[column] if schema.names else column!r}"
    reason = f"Each fold is later than its training rows, by {source}."
    return ValidationScheme(draw_time_folds(data.train.y, times, sizes), "time", reason)


def _is_usable(folds: Sequence[Fold], data: ValidatedData) -> bool:
    """Return whether `folds` hold out enough rows and classes for early stopping."""
    y, holdout = (
        data.train.y,
        np.concatenate([np.empty(0, np.intp), *(fold.holdout for fold in folds)]),
    )
    if isinstance(y, QueryGroups) and not y.labels[holdout].any():
        return False  # the ranking metrics are undefined
    has_labels = isinstance(y, np.ndarray) and y.dtype.kind == "i"
    return communicator.allreduce_sum(len(holdout)) >= MIN_HOLDOUT_ROWS and not (
        has_labels and np.count_nonzero(count_labels(y[holdout])) == 1
    )


def _require_folds(scheme: ValidationScheme) -> ValidationScheme:
    if not scheme.folds:
        raise ValueError("validation requires at least two rows or groups to hold one out.")
    return scheme


def _create_splitter_folds(
    splitter: Any, arguments: FitArguments, data: ValidatedData
) -> list[Fold]:
    """Return the folds of `splitter`, which receives all input rows, even those of weight 0."""
    y, groups, splits = data.all_targets[0][0], arguments.groups.value, splitter
    if not isinstance(splitter, list | tuple):
        if column := MetadataColumn.find(
            "groups", _get_group_column(arguments), arguments.train.X.value
        ):
            groups = encode_query_ids(column.read(arguments.train.X.value), column.label)
        if groups is None and isinstance(y, QueryGroups) and _takes_groups(splitter):
            groups = y.ids
        splits = splitter.split(arguments.train.X.value, arguments.train.y.value, groups)
    splits = list(itertools.islice(splits, MAX_BOOSTERS + 1))
    if not 0 < len(splits) <= MAX_BOOSTERS:
        raise ValueError(f"validation must give 1 to {MAX_BOOSTERS} splits of the rows.")
    weighted_rows = slice(None) if data.train.rows is None else data.train.rows
    return [_create_fold(split, len(y), weighted_rows) for split in splits]


def _takes_groups(splitter: Any) -> bool:
    routing = getattr(splitter, "get_metadata_routing", None)
    return bool(routing and routing().consumes("split", ["groups"]))


def _create_fold(split: Any, n_rows: int, weighted_rows: Integers | slice) -> Fold:
    """Validate a `(train, test)` pair of row indices, and restrict it to `weighted_rows`."""
    masks = np.zeros((2, n_rows), bool)
    try:
        for mask, rows in zip(masks, split, strict=True):
            mask[np.asarray(rows)] = True
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"A split of validation must be two arrays of rows. {error}") from error
    if masks.all(axis=0).any():
        raise ValueError("A split of validation has rows both to train on and to hold out.")
    train, holdout = (np.flatnonzero(mask[weighted_rows]) for mask in masks)
    if not (len(train) and len(holdout)):
        raise ValueError("A split of validation has no rows of positive weight on one side.")
    return Fold(train, holdout)
