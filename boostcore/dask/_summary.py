"""The first pass over the partitions: sizes, categories, classes, labels, weights and offsets."""

import itertools
import operator
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask import delayed
from distributed import Client, Future
from sklearn.base import is_classifier

from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.data import DatasetArguments, TargetSpec
from boostcore._estimators.gradient import GradientBooster
from boostcore._inputs import MetadataColumn, Schema, count_columns, resolve_categorical_positions
from boostcore._inputs.input_spec import InputSpec, check_offset_use
from boostcore._inputs.sizes import MAX_COUNT
from boostcore._inputs.summaries import ColumnSummary, infer_schema, summarize_columns
from boostcore._inputs.tables import as_table
from boostcore._inputs.targets import find_representative_rows
from boostcore._inputs.weights import create_zero_weight_error
from boostcore._runtime.typing import Floats
from boostcore._runtime.warnings import CapturedWarning, capture_warnings, warn
from boostcore.dask._cluster import ClusterMonitor
from boostcore.dask._partitions import (
    PartitionInfo,
    annotate_errors,
    check_pairing,
    compute_checksum,
    create_partitions,
    get_header,
    read_partition_weights,
    take,
)


class PartitionLabels(NamedTuple):
    """The labels, weights and offsets of a partition's rows of positive weight."""

    y: Any  # not yet encoded
    weights: Floats | None
    offsets: Floats | None
    checksum: bytes


class _PartitionSummary(NamedTuple):
    n_input_rows: int
    n_rows: int  # of positive weight
    checksum: bytes = b""
    columns: list[ColumnSummary] | None = None
    labels: Any = None  # one row of y for each class
    warnings: Sequence[CapturedWarning] = ()


class _SchemaOptions(NamedTuple):
    """The options for schema inference, which runs on the training partitions only."""

    names: tuple[Hashable, ...] | None
    declared: set[int]
    ignored: set[int]
    has_classes: bool


@dataclass(frozen=True)
class DatasetPartitions:
    """The partitions of a training or validation set. `infos` omits empty partitions."""

    partitions: list[Any]
    label_futures: list[Future]
    infos: list[PartitionInfo]


def scan_datasets(
    client: Client, estimator: GradientBooster, arguments: FitArguments
) -> tuple[InputSpec, TargetSpec, dict[str | None, DatasetPartitions]]:
    """Return the input and target specifications, and the datasets by name (None for training)."""
    train, columns = arguments.train, arguments.columns
    assert columns is not None
    datasets: Mapping[str | None, DatasetArguments] = {None: train, **arguments.validation}  # type: ignore[dict-item]
    partitions = {name: create_partitions(rows) for name, rows in datasets.items()}
    header, offset = as_table(get_header(train.X.value)), train.offset.value
    for rows in arguments.validation.values():
        check_offset_use(
            rows.offset.value, offset is not None, rows.offset.name, "The training data"
        )
    if not header.shape[1]:
        raise ValueError("X has 0 feature(s) while a minimum of 1 is required.")
    exposure = MetadataColumn.find("exposure", columns.exposure, header)
    groups = MetadataColumn.find("groups", columns.groups, header)
    width = 0 if offset is None else count_columns(offset) or 1
    input_spec = InputSpec(
        Schema(None, (), ()), exposure, None, columns.missing, estimator._offset_name, width
    )
    schema_options = _SchemaOptions(
        header.names,
        resolve_categorical_positions(
            columns.categorical_features,
            header.names,
            header.shape[1],
            columns.categorical_parameter_name,
        ),
        {column.position for column in (exposure, groups) if column},
        is_classifier(estimator),
    )

    monitor = ClusterMonitor(client)
    monitor.identify_workers()  # raises on a version mismatch
    scanned, summaries = {}, {}
    for name, dataset_partitions in partitions.items():
        options = delayed((input_spec, schema_options if name is None else None), traverse=False)
        scans = [
            delayed(_scan_partition)(each, partition_index, options)
            for partition_index, each in enumerate(dataset_partitions)
        ]
        futures = client.compute(
            [delayed(operator.getitem)(each, i) for each in scans for i in (0, 1)]
        )
        summaries[name] = monitor.gather_results(futures[::2])
        scanned[name] = DatasetPartitions(
            dataset_partitions,
            futures[1::2],
            _create_partition_infos(summaries[name], datasets[name]),
        )
    all_summaries = itertools.chain(*summaries.values())
    for warning in dict.fromkeys(warning for each in all_summaries for warning in each.warnings):
        warn(*warning)

    by_partition = [each.columns for each in summaries[None] if each.n_input_rows]
    row_counts = [each.n_input_rows for each in summaries[None] if each.n_input_rows]
    schema = infer_schema(
        header, by_partition, row_counts, columns.min_category_rows, columns.max_categories
    )
    labels = [each.labels for each in summaries[None] if each.labels is not None]
    concatenate: Any = pd.concat if hasattr(labels[0], "iloc") else np.concatenate
    target, _ = estimator._infer_target_spec(concatenate(labels), None)
    return replace(input_spec, schema=schema), target, scanned


def _create_partition_infos(
    summaries: Sequence[_PartitionSummary], rows: DatasetArguments
) -> list[PartitionInfo]:
    row_offsets = [0, *itertools.accumulate(each.n_rows for each in summaries)]
    if not any(each.n_input_rows for each in summaries):
        raise ValueError(f"{rows.X.name} has 0 rows; it needs at least 1.")
    if not row_offsets[-1]:
        raise create_zero_weight_error(rows.weights.name)
    if row_offsets[-1] > MAX_COUNT:
        raise ValueError(
            f"{rows.X.name} has {row_offsets[-1]:,} rows, above the limit of {MAX_COUNT:,}."
        )
    return [
        PartitionInfo(partition_index, row_offsets[partition_index], each.n_rows, each.checksum)
        for partition_index, each in enumerate(summaries)
        if each.n_rows
    ]


def _scan_partition(
    rows: DatasetArguments, partition_index: int, options: tuple[InputSpec, _SchemaOptions | None]
) -> tuple[_PartitionSummary, PartitionLabels | None]:
    (input_spec, schema_options), (X, name) = options, rows.X
    n_input_rows = X.shape[0]
    with annotate_errors(partition_index, name), capture_warnings() as warnings:
        check_pairing(rows)
        if not n_input_rows:
            return _PartitionSummary(0, 0), None
        weights = read_partition_weights(rows)
        offsets = input_spec.compute_score_offsets(X, n_input_rows, *rows.offset)
        row_indices = np.arange(n_input_rows) if weights is None else np.flatnonzero(weights)
        partition_labels = PartitionLabels(
            take(rows.y.value, row_indices),
            None if weights is None else weights[row_indices],
            None if offsets is None else offsets.take(row_indices, axis=1),
            compute_checksum(X),
        )
        columns = labels = None
        if schema_options:
            table = as_table(X)
            if str(table.names) != str(schema_options.names):  # as text, since a name may be NaN
                raise ValueError(
                    f"A partition of {name} has the columns {table.names}, but its meta has "
                    f"{schema_options.names}."
                )
            columns = summarize_columns(
                table, weights, schema_options.declared, schema_options.ignored
            )
        if (
            schema_options
            and schema_options.has_classes
            and (count_columns(rows.y.value) or 1) == 1
        ):
            labels = take(rows.y.value, find_representative_rows(rows.y.value))
        elif schema_options and len(row_indices):
            labels = take(partition_labels.y, np.arange(1))
    return _PartitionSummary(
        n_input_rows, len(row_indices), partition_labels.checksum, columns, labels, warnings
    ), partition_labels
