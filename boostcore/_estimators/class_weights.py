"""Class weights, which are applied as factors on the sample weights."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from boostcore._data.dataset import Dataset
from boostcore._estimators.data import NamedArgument, TargetSpec, ValidatedData
from boostcore._inputs.targets import find_class_indices
from boostcore._runtime import communicator
from boostcore._runtime.reductions import sum_label_weights
from boostcore._runtime.typing import Floats

MAX_CLASS_WEIGHT = 1e20  # bounds a nonzero class weight and its reciprocal


def compute_class_factors(
    argument: NamedArgument, target: TargetSpec, rows: Dataset
) -> Floats | None:
    """Return the weight factor of each class, of shape (n_classes,), or None if unweighted.

    `argument.value` is a dict from class to weight, or "balanced", which gives each class the same
    total weight in `rows`.
    """
    weights, name = argument
    if weights is None:
        return None
    if target.classes is None or target.is_multilabel:
        raise ValueError(f"{name} needs a y with one class for each row. Use sample_weight.")
    if isinstance(weights, str) and weights == "balanced":
        totals = sum_class_weights(target, rows)
        return sum(totals.tolist()) / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    if not isinstance(weights, Mapping) or not all(
        isinstance(weight, Real)
        and (weight == 0 or 1 / MAX_CLASS_WEIGHT <= weight <= MAX_CLASS_WEIGHT)  # type: ignore[operator]
        for weight in weights.values()
    ):
        raise ValueError(
            f"{name} must be 'balanced' or a dict from class to a weight that is 0 or from "
            f"{1 / MAX_CLASS_WEIGHT:g} to {MAX_CLASS_WEIGHT:g}; got {weights!r}."
        )
    class_count = len(target.classes)
    indices = find_class_indices(list(weights), target.classes).tolist()
    unknown = [label for label, index in zip(weights, indices, strict=True) if index == class_count]
    # A fold may omit a rare class, so an unknown label is an error only if a class has no weight.
    if unknown and not set(indices).issuperset(range(class_count)):
        raise ValueError(
            f"{name} has the labels {unknown}, but the classes are {target.classes.tolist()}."
        )
    by_index = dict(zip(indices, weights.values(), strict=True))
    return np.array([by_index.get(index, 1) for index in range(class_count)], float)


def compute_binary_class_factors(weight: float, name: str, target: TargetSpec) -> Floats | None:
    """Return the class factors `[1, weight]`, or None if `weight` is 1."""
    if weight == 1:
        return None
    if target.n_classes != 2 or target.is_multilabel:
        raise ValueError(f"{name} needs a y of two classes. Use sample_weight.")
    return np.array([1, weight])


def sum_class_weights(target: TargetSpec, rows: Dataset) -> Floats:
    """Return the total sample weight of each class in `rows`, over all ranks."""
    return sum_label_weights(rows.y, target.n_classes, rows.weights)


def apply_class_factors(rows: Dataset, factors: Floats | None) -> Dataset:
    """Multiply each row's weight by its class's factor, and drop the rows whose factor is 0."""
    if factors is None:
        return rows
    if not factors.all():
        rows = rows.take(np.flatnonzero(factors[rows.y]))
        if not communicator.allreduce_sum(len(rows.y)):
            raise ValueError(
                "The class weights are 0 for every row of the training data or of a validation "
                "set. Give a positive weight to a class that occurs in it."
            )
    weights = factors[rows.y]
    if rows.weights is not None:
        weights = np.maximum(weights * rows.weights, np.finfo(float).smallest_subnormal)
    return replace(rows, weights=weights)


def apply_class_factors_to_all_sets(data: ValidatedData, factors: Floats | None) -> ValidatedData:
    validation = {
        name: apply_class_factors(rows, factors) for name, rows in data.validation.items()
    }
    return replace(data, train=apply_class_factors(data.train, factors), validation=validation)


def drop_unweighted_classes(data: ValidatedData) -> ValidatedData:
    """Drop the validation rows of classes that have no training weight.

    Their loss increases as the other classes are learned, which would trigger early stopping.
    """
    if data.target.n_classes <= 2 or not data.validation:
        return data
    has_weight = sum_label_weights(data.train.y, data.target.n_classes, None) > 0
    if has_weight.all():
        return data
    validation = {}
    for name, rows in data.validation.items():
        row_indices = np.flatnonzero(has_weight[rows.y])
        validation[name] = (
            rows.take(row_indices) if communicator.allreduce_sum(len(row_indices)) else rows
        )
    return replace(data, validation=validation)
