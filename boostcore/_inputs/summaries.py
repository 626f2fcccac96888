"""Infer the schema of a partitioned table, with the same result as `Schema.fit_encode`."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from boostcore._inputs.category_codes import CategoryValues, count_category_rows, select_categories
from boostcore._inputs.columns import Column, ColumnKind
from boostcore._inputs.inference import TrainingColumn, read_training_column
from boostcore._inputs.ordinals import merge_orders
from boostcore._inputs.parse_checks import MIN_DATES, check_column_parsed, warn_if_precision_lost
from boostcore._inputs.schema import Schema, find_positions_to_inspect
from boostcore._inputs.tables import InputTable
from boostcore._runtime.typing import Array


class ColumnSummary(NamedTuple):
    """The summary of one column in one partition. Only a categorical column lists its values."""

    kind: ColumnKind
    is_declared: bool = False
    raw_values: Array = np.empty(0)  # the distinct values, before whitespace is stripped
    values: Array = np.empty(0)
    counts: Array | None = None
    raw_row_counts: tuple[Array, Array] | None = None  # `Column.count_rows` of `raw_values`
    orders: Sequence[CategoryValues] = ()
    # The summary to use if other partitions hold strings and this one only dates or a fill value.
    as_text: "ColumnSummary | None" = None


def summarize_columns(
    table: InputTable, weights: Array | None, declared: Collection[int], ignored: Collection[int]
) -> list[ColumnSummary]:
    """Summarize each column of one partition. `declared` and `ignored` hold column positions."""
    n_columns = table.shape[1]
    summaries = [ColumnSummary("ignored" if i in ignored else "number") for i in range(n_columns)]
    to_inspect = range(n_columns) if table.matrix is None else find_positions_to_inspect(table)
    for position in {*to_inspect, *declared} - {*ignored}:
        training = read_training_column(table, position, is_listed=position in declared)
        column = training.column
        if column.is_all_missing():
            summaries[position] = ColumnSummary("missing", orders=training.orders)
            continue
        if training.is_declared or column.kind == "text":
            summary = _summarize_categories(training, weights)
        else:
            warn_if_precision_lost(column.values, table.label(position))
            summary = ColumnSummary(column.kind, raw_values=column.values[:0].copy())
        summaries[position] = summary._replace(as_text=_summarize_as_text(training, weights))
    return summaries


def _summarize_categories(training: TrainingColumn, weights: Array | None) -> ColumnSummary:
    raw, column, is_declared, orders = training
    values, codes = column.factorize()
    counts = count_category_rows(values, codes, weights)
    if is_declared:
        return ColumnSummary(column.kind, True, values[:0], values, counts, orders=orders)
    return ColumnSummary(column.kind, False, raw.values, values, counts, raw.count_rows())


def _summarize_as_text(training: TrainingColumn, weights: Array | None) -> ColumnSummary | None:
    raw = training.raw
    if raw.kind == "number" and raw.codes is not None and len(raw.values) == 1:
        raw = raw.format_numbers()
    elif raw.kind == training.column.kind or len(raw.values) >= MIN_DATES:
        return None
    return _summarize_categories(training._replace(raw=raw, column=raw.normalize_text()), weights)


def infer_schema(
    header: InputTable,
    by_partition: Sequence[list[ColumnSummary]],
    row_counts: Sequence[int],
    min_category_rows: int,
    max_categories: int,
) -> Schema:
    """Merge the summaries `by_partition` into a schema.

    `header` has the table's columns and needs no rows. `row_counts` has each partition's size.
    """
    kinds: list[ColumnKind] = []
    column_categories: list[CategoryValues | None] = []
    ordinal_columns = []
    row_offsets = np.cumsum([0, *row_counts[:-1]])
    for position, summaries in enumerate(zip(*by_partition, strict=True)):
        if any(each.kind == "text" for each in summaries):
            summaries = tuple(each.as_text or each for each in summaries)
        non_missing = [each for each in summaries if each.kind != "missing"] or summaries
        first, label, categories = non_missing[0], header.label(position), None
        if len(types := {_describe_type(each) for each in non_missing}) > 1:
            raise TypeError(
                f"{label} holds {' in some partitions and '.join(sorted(types))} in others. "
                "Convert its values to one type."
            )
        if not first.is_declared:
            raw_values, codes = np.unique(
                np.concatenate([each.raw_values for each in non_missing]), return_inverse=True
            )
            name = header.names[position] if header.names else None
            count_rows = partial(_merge_row_counts, summaries, row_offsets, codes)
            check_column_parsed(Column(first.kind, raw_values), name, label, count_rows)
        if all(each.orders for each in non_missing) and first.kind != "missing":
            categories = merge_orders((order for each in summaries for order in each.orders), label)
        if categories is not None:
            ordinal_columns.append(position)
        elif first.counts is not None:
            listed = np.concatenate([each.values for each in non_missing])
            values, value_codes = np.unique(listed, return_inverse=True)
            counts = np.bincount(value_codes, np.concatenate([each.counts for each in non_missing]))
            categories = select_categories(values, counts, min_category_rows, max_categories)
        kinds.append(first.kind)
        column_categories.append(categories)
    return Schema(
        header.names,
        tuple(kinds),
        tuple(column_categories),
        tuple(ordinal_columns),
        normalizes_unicode=True,
    )


def _merge_row_counts(
    summaries: Sequence[ColumnSummary], row_offsets: Array, codes: Array
) -> tuple[Array, Array]:
    """Return the global `Column.count_rows`. `codes` index the concatenated `raw_values`."""
    row_counts, first_rows = np.hstack(
        [
            (summary.raw_row_counts[0], summary.raw_row_counts[1] + row_offset)
            for summary, row_offset in zip(summaries, row_offsets, strict=True)
            if summary.raw_row_counts
        ]
    )
    merged_first_rows = np.full(codes.max() + 1, first_rows.max())
    np.minimum.at(merged_first_rows, codes, first_rows)
    return np.bincount(codes, row_counts), merged_first_rows


def _describe_type(summary: ColumnSummary) -> str:
    is_coded = summary.is_declared and summary.kind != "text"
    return f"{summary.kind} {'categories' if is_coded else 'values'}"
