"""Parses LightGBM's validation arguments, and calls functions with LightGBM's signatures."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from boostcore._boosting.config import EvalResult
from boostcore._data.dataset import Dataset
from boostcore._data.query_groups import QueryGroups
from boostcore._estimators.data import DatasetArguments, NamedArgument, TargetSpec
from boostcore._estimators.eval_sets import read_eval_sets
from boostcore._estimators.evaluators import (
    copy_user_predictions,
    copy_user_targets,
    create_eval_result,
)
from boostcore._runtime.typing import Floats


def is_auto(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == "auto")


def read_validation_sets(
    eval_set: Any, eval_X: Any, eval_y: Any, weights: Any, scores: Any, **others: NamedArgument
) -> list[DatasetArguments]:
    if eval_X is not None or eval_y is not None:
        Xs, ys = (eval_X, eval_y) if isinstance(eval_X, tuple) else ((eval_X,), (eval_y,))
        if eval_set is not None or eval_X is None or eval_y is None or len(Xs) != len(ys):
            raise ValueError("Give either eval_set, or both eval_X and eval_y, of equal length.")
        eval_set = list(zip(Xs, ys, strict=True))
    return read_eval_sets(
        eval_set,
        weights=NamedArgument(weights, "eval_sample_weight"),
        offset=NamedArgument(scores, "eval_init_score"),
        **others,
    )


def name_validation_sets(
    datasets: list[DatasetArguments], names: Any, train: DatasetArguments
) -> dict[str, DatasetArguments]:
    """Return `datasets` by name. The training set inherits unset arguments from `train`."""
    datasets = [
        _inherit_arguments(rows, train) if rows.is_same_as(train) else rows for rows in datasets
    ]
    if names is None:
        first = next((i for i, rows in enumerate(datasets) if rows.is_same_as(train)), None)
        names = ["training" if i == first else f"valid_{i}" for i in range(len(datasets))]
    if not len(set(names)) == len(names) == len(datasets):
        raise ValueError(f"eval_names must name each pair of eval_set once; got {names!r}.")
    return dict(zip(names, datasets, strict=True))


def _inherit_arguments(rows: DatasetArguments, train: DatasetArguments) -> DatasetArguments:
    if rows.qid.value is not None or rows.group.value is not None:
        train = train._replace(qid=rows.qid, group=rows.group)
    pairs = zip(rows, train, strict=True)
    return DatasetArguments(
        *(inherited if argument.value is None else argument for argument, inherited in pairs)
    )


def get_extra_arguments(function: Callable[..., Any], rows: Dataset, name: str) -> list[Any]:
    """Return the arguments of `function` after (y_true, y_pred): weights, then query sizes."""
    parameters = inspect.signature(function).parameters.values()
    n_extra = sum(entry.kind <= entry.POSITIONAL_OR_KEYWORD for entry in parameters) - 2
    if not 0 <= n_extra <= 2:
        raise TypeError(f"A function for {name} must take 2, 3 or 4 arguments; got {function!r}.")
    sizes = None
    if n_extra == 2 and isinstance(rows.y, QueryGroups):
        if (np.diff(rows.y.ids) < 0).any():
            raise ValueError(
                f"{name} takes the query sizes, so each query's rows must be adjacent."
            )
        sizes = rows.y.sizes.copy()
    return [None if rows.weights is None else rows.weights.copy(), sizes][:n_extra]


def evaluate_function(
    function: Callable[..., Any],
    target: TargetSpec,
    takes_scores: bool,
    rows: Dataset,
    scores: Floats,
    predictions: Floats,
) -> list[EvalResult]:
    y_pred = copy_user_predictions(target, scores if takes_scores else None, predictions)
    result = function(
        copy_user_targets(rows.y), y_pred, *get_extra_arguments(function, rows, "eval_metric")
    )
    results = result if isinstance(result, list) else [result]
    if not all(isinstance(entry, tuple) and len(entry) == 3 for entry in results):
        raise TypeError(
            f"An eval_metric must return (name, value, is_higher_better); got {result!r}."
        )
    return [create_eval_result(*entry) for entry in results]
