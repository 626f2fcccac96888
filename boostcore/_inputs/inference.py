"""Decide how a training column is read. Local fits and Dask partitions share these rules."""

from typing import NamedTuple

from boostcore._inputs.category_codes import CategoryValues
from boostcore._inputs.columns import Column
from boostcore._inputs.ordinals import read_declared_orders
from boostcore._inputs.parse_checks import check_mixed_column
from boostcore._inputs.tables import InputTable
from boostcore._inputs.timestamps import parse_timestamps


class TrainingColumn(NamedTuple):
    raw: Column  # before strings are normalized or parsed
    column: Column
    is_declared: bool  # categorical by its dtype or by a parameter
    orders: list[CategoryValues]  # as `read_declared_orders` returns them


def read_training_column(table: InputTable, position: int, *, is_listed: bool) -> TrainingColumn:
    """`is_listed` is whether a parameter names the column as categorical, and so as unordered."""
    raw, label = table.column(position, allows_mixed=True), table.label(position)
    is_declared = is_listed or raw.is_category_typed
    if raw.kind == "mixed":
        if not is_declared:
            check_mixed_column(raw, label)
        raw = raw.format_numbers()
    column = raw.normalize_text()
    if column.kind == "text" and not is_declared:
        column = parse_timestamps(column) or column
    may_be_ordinal = raw.is_category_typed and not is_listed
    orders = read_declared_orders(table.source(position), label) if may_be_ordinal else []
    return TrainingColumn(raw, column, is_declared, orders)
