"""Validates the arguments of `fit` and converts them to `Dataset`s."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import indexable

from boostcore._data.dataset import Dataset
from boostcore._data.query_groups import QueryGroups
from boostcore._inputs import (
    EncodedColumns,
    MetadataColumn,
    check_weights,
    count_columns,
    encode_classes,
    encode_query_ids,
    expand_group_sizes,
    infer_classes,
    read_regression_target,
    read_target_columns,
    read_vector,
)
from boostcore._inputs.input_spec import InputSpec, check_offset_use
from boostcore._inputs.sizes import check_class_counts, check_score_memory
from boostcore._runtime.reductions import count_labels
from boostcore._runtime.typing import Array, Floats, Integers

TYPICAL_BINS = 255
CYCLES_PER_VALUE, CYCLES_PER_BIN = 50.0, 1000.0  # over a few rounds, to amortize a thread


class NamedArgument(NamedTuple):
    """An argument of `fit`, with the name that error messages use for it."""

    value: Any
    name: str


ABSENT = NamedArgument(None, "")  # an argument that the estimator's API does not have


class DatasetArguments(NamedTuple):
    """The unvalidated arguments that make up one training or validation set."""

    X: NamedArgument
    y: NamedArgument
    weights: NamedArgument
    offset: NamedArgument = ABSENT
    qid: NamedArgument = ABSENT
    group: NamedArgument = ABSENT  # the size of each query; an alternative to `qid`

    @classmethod
    def from_values(cls, names: Mapping[str, str] | None = None, **arguments: Any) -> Self:
        """Wrap each of `arguments`. `names` maps a field to its public name, where they differ."""
        user_names = {"weights": "sample_weight", **(names or {})}
        return cls(
            **{
                key: NamedArgument(value, user_names.get(key, key))
                for key, value in arguments.items()
            }
        )

    def is_same_as(self, other: "DatasetArguments") -> bool:
        """Return whether `other` has the identical `X` and `y` objects."""
        return self.X.value is other.X.value and self.y.value is other.y.value


def collect_validation_arguments(**arguments: Any) -> dict[str, DatasetArguments]:
    """Return the validation set from `X_val`, `y_val` and so on, or {} if none is passed."""
    if all(value is None for value in arguments.values()):
        return {}
    if arguments["X"] is None or arguments["y"] is None:
        raise ValueError("Validation needs both X_val and y_val.")
    names = {key: f"{key}_val" for key in arguments} | {"weights": "sample_weight_val"}
    return {"validation": DatasetArguments.from_values(names, **arguments)}


@dataclass(frozen=True, eq=False)
class TargetSpec:
    """Describes the encoding of y. With `classes` and `n_columns > 1`, y is multilabel."""

    classes: Array | None = None
    n_columns: int = 1
    is_ranked: bool = False
    mark_type: np.dtype[Any] | None = None  # the indicator dtype of a multilabel y

    @classmethod
    def from_values(cls, y: Any, *, takes_columns: bool) -> tuple[Self, Array]:
        target = cls(n_columns=(takes_columns and count_columns(y)) or 1)
        return target, target.encode(y, "y")

    @classmethod
    def from_labels(
        cls, y: Any, weights: Floats | None, *, takes_columns: bool
    ) -> tuple[Self, Array]:
        n_columns = (takes_columns and count_columns(y)) or 1
        if n_columns == 1:
            classes, labels = infer_classes(y, weights)
            return cls(classes), labels
        is_typed = hasattr(y, "dtype") and y.dtype.kind in "biuf"
        target = cls(
            np.arange(n_columns), n_columns, mark_type=y.dtype if is_typed else np.dtype(int)
        )
        return target, target.encode(y, "y")

    @property
    def is_multilabel(self) -> bool:
        return self.mark_type is not None

    @property
    def n_classes(self) -> int:
        """The number of classes per column of y, or 0 for a numerical target."""
        return 0 if self.classes is None else 2 if self.is_multilabel else len(self.classes)

    @property
    def n_outputs(self) -> int:
        """The number of raw scores per row that the target requires."""
        return self.n_classes if self.n_classes > 2 else self.n_columns

    def encode(self, y: Any, name: str) -> Array:
        """Validate and encode `y`. Error messages refer to it as `name`."""
        if self.n_columns > 1:
            return read_target_columns(y, self.n_columns, name, are_labels=self.is_multilabel)
        if self.classes is None:
            return read_regression_target(y, name)
        return encode_classes(y, self.classes, name)


@dataclass(frozen=True)
class ValidatedData:
    """The encoded datasets of a fit. If `input_spec` is None, X is passed through unencoded."""

    input_spec: InputSpec | None
    target: TargetSpec
    train: Dataset
    validation: dict[str, Dataset]
    all_targets: list[tuple[Any, str]]  # each y and its name, including rows of zero weight

    @classmethod
    def from_train_set(
        cls,
        input_spec: InputSpec | None,
        target: TargetSpec,
        train: Dataset,
        validation_rows: Mapping[str, DatasetArguments],
    ) -> Self:
        """Encode `validation_rows` with the specs of `train`, and drop the rows of zero weight."""
        validation, all_targets = {}, [(train.y, "y")]
        for name, rows in validation_rows.items():
            dataset = encode_dataset(rows, input_spec, target, "The training data")
            validation[name] = dataset.drop_zero_weights()
            all_targets.append((dataset.y, rows.y.name))
        return cls(input_spec, target, train.drop_zero_weights(), validation, all_targets)

    def check_target_size(self, *, is_continued: bool = False) -> None:
        """Raise if y has too many classes or columns for the training rows or for the memory.

        In continued training the classes are known, so a batch may have one row of each.
        """
        target, y = self.target, self.train.y
        classes = None if target.is_multilabel else target.classes
        if classes is not None and len(classes) > 2 and not is_continued:
            check_class_counts(classes, count_labels(y))
        check_score_memory(len(y), target.n_outputs, has_classes=classes is not None)

    @property
    def required_input_spec(self) -> InputSpec:
        assert self.input_spec is not None
        return self.input_spec

    @property
    def parallel_cycles(self) -> float:
        """The estimated CPU cycles from which the thread count is chosen.

        Threads parallelize the work within one round, so the number of rounds is not a factor.
        """
        n_values = 0 if self.input_spec is None else self.train.n_values
        n_searched = n_values * min(1, TYPICAL_BINS / max(len(self.train.y), 1))
        return (CYCLES_PER_VALUE * n_values + CYCLES_PER_BIN * n_searched) * self.target.n_outputs


def make_indexable(X: Any, name: str = "X") -> tuple[Any, int]:
    """Return `X` in a form that supports row indexing, and its row count, without encoding it."""
    if not hasattr(X, "__len__") and not hasattr(X, "shape") and not hasattr(X, "__array__"):
        raise TypeError(f"{name} must be a sequence of rows; got {type(X).__name__}.")
    (X,) = indexable(X)
    return X, X.shape[0] if hasattr(X, "shape") else len(X)


@contextmanager
def prefix_errors(argument_name: str) -> Iterator[None]:
    """Prefix the message of an input error with the `argument_name` of the table being read."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(f"In {argument_name}: {error}") from error


def encode_dataset(
    rows: DatasetArguments, input_spec: InputSpec | None, target: TargetSpec, model_name: str
) -> Dataset:
    """Encode `rows` with `input_spec` and `target`, which were inferred for `model_name`."""
    y, features = target.encode(*rows.y), None
    if input_spec is not None:
        check_offset_use(
            rows.offset.value, input_spec.offset_width > 0, rows.offset.name, model_name
        )
        with prefix_errors(rows.X.name):
            features = input_spec.encode(rows.X.value)
    return create_dataset(rows, input_spec, target, features, y, check_weights(*rows.weights))


def create_dataset(
    rows: DatasetArguments,
    input_spec: InputSpec | None,
    target: TargetSpec,
    features: EncodedColumns | None,
    y: Array,
    weights: Floats | None,
) -> Dataset:
    """Combine the encoded `features`, `y` and `weights` with the offsets and queries of `rows`."""
    X, n_rows = make_indexable(*rows.X) if features is None else (features.blocks, features.n_rows)
    if not n_rows:
        raise ValueError(f"{rows.X.name} has 0 rows; it needs at least 1.")
    for values, name in (y, rows.y.name), (weights, rows.weights.name):
        if values is not None and len(values) != n_rows:
            raise ValueError(f"{rows.X.name} has {n_rows} rows, but {name} has {len(values)}.")
    if input_spec is None:
        return Dataset(X, None, y, weights)
    offsets = input_spec.compute_score_offsets(rows.X.value, n_rows, *rows.offset)
    if target.is_ranked:
        return Dataset(
            X,
            None,
            QueryGroups(y, read_query_codes(rows, input_spec.qid, n_rows)),
            weights,
            offsets,
        )
    return Dataset(X, None, y, weights, offsets)


def read_query_codes(
    rows: DatasetArguments, column: MetadataColumn | None, n_rows: int
) -> Integers:
    """Return each row's query code, from exactly one of `qid`, `group` and the qid `column`."""
    sources = [argument.name for argument in (rows.qid, rows.group) if argument.value is not None]
    if column and not sources:
        return encode_query_ids(column.read(rows.X.value), column.label)
    if not sources:
        argument_names = " or ".join(
            argument.name for argument in (rows.qid, rows.group) if argument.name
        )
        raise ValueError(
            f"Ranking needs the query of each row of {rows.X.name}. Pass {argument_names}."
        )
    if len(sources) > 1:
        raise ValueError(f"{' and '.join(sources)} both give the queries. Pass only one.")
    if rows.group.value is not None:
        return expand_group_sizes(read_vector(*rows.group), n_rows, rows.group.name)
    codes = encode_query_ids(read_vector(*rows.qid), rows.qid.name)
    if len(codes) != n_rows:
        raise ValueError(f"{rows.X.name} has {n_rows} rows, but {rows.qid.name} has {len(codes)}.")
    return codes
