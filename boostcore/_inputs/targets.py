"""Validate regression targets, and turn class labels into codes."""

import unicodedata
from typing import Any

import numpy as np

from boostcore._inputs.arrays import BYTES_CODEC
from boostcore._inputs.columns import Column
from boostcore._inputs.parse_checks import check_labels_parsed
from boostcore._inputs.vectors import (
    check_magnitude,
    read_numeric_table,
    read_vector,
    reject_invalid_rows,
    to_finite_floats,
)
from boostcore._inputs.weights import check_weight_count
from boostcore._runtime.typing import Array
from boostcore._runtime.warnings import warn

MAX_CLASSES = 2**16  # each class costs a tree per round and a score per row


def read_regression_target(y: Any, name: str = "y") -> Array:
    """Return the target as contiguous float64. This may be the caller's own array."""
    target = to_finite_floats(_read_target(y, name), name)
    check_magnitude(target, name)
    return target


def read_target_columns(y: Any, n_columns: int, name: str, *, are_labels: bool) -> Array:
    """Return multi-output targets as float64 in Fortran order. Label indicators must be 0 or 1."""
    if n_columns > MAX_CLASSES:
        raise ValueError(f"{name} has {n_columns:,} columns, above the limit of {MAX_CLASSES:,}.")
    targets = read_numeric_table(y, name)
    if targets.shape[1] != n_columns:
        raise ValueError(f"{name} has {targets.shape[1]} column(s), but training had {n_columns}.")
    check_magnitude(targets, name)
    if are_labels:
        problem = f"{name} has several columns, one for each label, but is neither 0 nor 1"
        reject_invalid_rows((targets != 0) & (targets != 1), problem)
    return targets


def infer_classes(y: Any, weights: Array | None) -> tuple[Array, Array]:
    """Return the sorted labels, those of rows of weight 0 included, and each row's int32 code."""
    labels, codes = _factorize_labels(y, "y")
    check_weight_count(weights, len(codes), "y")
    is_used = np.zeros(len(labels), bool)
    is_used[codes] = True
    classes = labels[is_used]
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, above the limit of {MAX_CLASSES:,}. If it is a "
            "continuous quantity, use a regressor."
        )
    classes.sort()
    if classes.dtype == object:
        classes = _merge_equivalent_labels(classes)
        check_labels_parsed(classes.tolist(), "y")
        _warn_case_variants(classes.tolist())
    if len(classes) < 2:
        description = f"only one class, {classes.item()!r}," if len(classes) else "no class"
        raise ValueError(f"y has {description} in its rows. A classifier needs at least two.")
    class_indices = find_class_indices(labels.tolist(), classes)
    if isinstance(y, np.ndarray) and y.dtype.kind in "SU":
        if y.dtype.kind == "S":
            classes = np.strings.encode(classes.astype(str), *BYTES_CODEC)
        classes = classes.astype(y.dtype)
    return classes, class_indices[codes]


def encode_classes(y: Any, classes: Array, name: str) -> Array:
    """Return the int32 position in `classes` of each label."""
    labels, codes = _factorize_labels(y, name)
    class_codes: Array = find_class_indices(labels.tolist(), classes)[codes]
    is_unknown = class_codes == len(classes)
    if is_unknown.any():
        label = labels.item(codes[is_unknown.argmax()])
        reject_invalid_rows(
            is_unknown, f"{name} has a label that training did not, such as {label!r},"
        )
    return class_codes


def normalize_labels(y: Any) -> Array:
    """Return the labels of any container as a NumPy array that scikit-learn's metrics accept."""
    labels, codes = _factorize_labels(y, "y")
    if labels.dtype == object:
        labels = np.array(list(map(_normalize_label, labels.tolist())), object)
    return labels[codes]


def find_representative_rows(y: Any) -> Array:
    """Return the index of one row for each distinct label of `y`."""
    labels, codes = _factorize_labels(y, "y")
    rows = np.full(len(labels), -1)
    rows[codes] = np.arange(len(codes))
    return rows[rows >= 0]


def find_class_indices(labels: list[Any], classes: Array) -> Array:
    """Return the int32 index in `classes` of each label, or `len(classes)` for an unknown one.

    An exact match takes precedence, since a stored model may have two Unicode forms as classes.
    """
    if classes.dtype.kind == "S":
        classes = np.strings.decode(classes, *BYTES_CODEC)
    exact = {label: index for index, label in enumerate(classes.tolist())}
    normalized = {_normalize_label(label): index for label, index in exact.items()}
    indices = (
        exact[label] if label in exact else normalized.get(_normalize_label(label), len(classes))
        for label in labels
    )
    return np.fromiter(indices, np.int32, len(labels))


def _normalize_label(label: Any) -> Any:
    """Return a string or bytes label as a string in Unicode form NFC, and any other unchanged."""
    if isinstance(label, bytes):
        label = label.decode(*BYTES_CODEC)
    return unicodedata.normalize("NFC", label) if isinstance(label, str) else label


def _merge_equivalent_labels(labels: Array) -> Array:
    """Keep one of the sorted `labels` that are equal in NFC: the composed one, if it occurs.

    The other labels are not normalized, so that predictions compare equal to the user's y.
    """
    representatives: dict[str, str] = {}
    for label in labels.tolist():
        normalized = _normalize_label(label)
        if label == normalized or normalized not in representatives:
            representatives[normalized] = label
    return np.array(sorted(representatives.values()), object)


def _warn_case_variants(labels: list[str]) -> None:
    first_variants: dict[str, str] = {}
    for label in labels:
        first = first_variants.setdefault(_normalize_label(label).casefold(), label)
        if first != label:
            warn(
                f"y has the labels {first!r} and {label!r}, which differ only in case and are "
                "fitted as separate classes. If they are one class, convert y to lower case."
            )
            return


def _read_target(y: Any, name: str) -> Column:
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    return read_vector(y, name)


def _factorize_labels(y: Any, name: str) -> tuple[Array, Array]:
    column = _read_target(y, name)
    if column.kind not in ("number", "text", "missing"):
        raise ValueError(f"Unknown label type: {name} holds {column.kind} values. Use strings.")
    if column.values.dtype.kind == "f":
        numbers = to_finite_floats(column, name)
        problem = f"Unknown label type: continuous. {name} is fractional"
        reject_invalid_rows(
            numbers != np.rint(numbers), problem, "Use a regressor, or whole numbers."
        )
    labels, codes = column.factorize()
    reject_invalid_rows(codes < 0, f"{name} is missing")
    return labels, codes
