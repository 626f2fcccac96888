"""Extends a fitted model's columns by what a later batch of training data adds to them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore._inputs import MetadataColumn, Schema, resolve_categorical_positions
from boostcore._inputs.category_codes import (
    count_category_rows,
    encode_categories,
    index_categories,
    select_categories,
)
from boostcore._inputs.imported import ImportedInputSpec
from boostcore._inputs.input_spec import ColumnOptions, InputSpec
from boostcore._inputs.tables import InputTable, as_table
from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._model.ensemble import TreeEnsemble
from boostcore._model.recoding import MAX_SPLIT_CATEGORIES, recode_categories
from boostcore._runtime.typing import Array, Floats, Integers

MAX_IMPORTED_CODE = 2**31 - 1


def extend_model_inputs(
    input_spec: InputSpec,
    model: TreeEnsemble,
    X: Any,
    options: ColumnOptions,
    weights: Floats | None,
) -> tuple[InputSpec, TreeEnsemble]:
    """Return the input_spec with the new categories of `X`, and the model rewritten for it.

    A column that had only missing values gets the type that it has in `X`. The returned model
    gives every input the same scores as `model`.
    """
    table = (
        as_table(X) if input_spec.imported_spec is None else input_spec.imported_spec.read_table(X)
    )
    positions = input_spec.schema.locate(table)
    groups = MetadataColumn.find("groups", options.groups, X)
    used = {*positions, groups.position if groups else -1}
    if unknown := [name for index, name in enumerate(table.names or ()) if index not in used]:
        raise ValueError(
            f"The columns {unknown} are new, and continued training cannot add columns. Drop "
            "them, or fit a new model."
        )
    if not table.shape[0] or (weights is not None and len(weights) != table.shape[0]):
        return input_spec, model  # encoding the data reports these errors
    if input_spec.imported_spec is None:
        schema, source_codes = _extend_schema(input_spec.schema, model, table, options, weights)
        input_spec = replace(input_spec, schema=schema)
    else:
        input_spec, source_codes = _extend_imported(
            input_spec, input_spec.imported_spec, X, options, weights
        )
    if source_codes:
        model = recode_categories(model, source_codes)
    if not np.array_equal(model.category_counts, input_spec.schema.category_counts):
        model = replace(model, category_counts=input_spec.schema.category_counts)
    return input_spec, model


def _extend_schema(
    schema: Schema,
    model: TreeEnsemble,
    table: InputTable,
    options: ColumnOptions,
    weights: Floats | None,
) -> tuple[Schema, dict[int, Integers]]:
    """Return the extended schema, and the source codes of each column that gained categories."""
    columns = [
        column
        for column, (kind, categories) in enumerate(
            zip(schema.kinds, schema.categories, strict=True)
        )
        if categories is not None or kind == "missing"
    ]
    if not columns:
        return schema, {}
    declared = resolve_categorical_positions(
        options.categorical_features,
        schema.names,
        schema.n_features,
        options.categorical_parameter_name,
    )
    batch, features = Schema.fit_encode(
        _select_columns(table, schema, columns),
        categorical_features=[schema.categories[i] is not None or i in declared for i in columns],
        weights=weights,
        min_category_rows=options.min_category_rows,
        max_categories=options.max_categories + max(schema.category_counts.max(), 0),
    )
    attributes = {name: list(getattr(schema, name)) for name in ("kinds", "categories")}
    source_codes = {}
    for index, (column, block) in enumerate(zip(columns, features.blocks, strict=True)):
        known, candidates = schema.categories[column], batch.categories[index]
        if known is None:
            for name, values in attributes.items():
                values[column] = getattr(batch, name)[index]
            known = None if candidates is None else ()
            attributes["categories"][column] = known
        if known is None or not candidates or batch.kinds[index] != attributes["kinds"][column]:
            continue  # encoding the data reports a changed type
        max_count = options.max_categories
        if (model.column == column).any():
            max_count = min(max_count, MAX_SPLIT_CATEGORIES)
        merged = _merge_categories(known, candidates, block[:, 0], weights, max_count)
        if column in schema.ordinal_columns:
            # The existing thresholds are on ranks, so new categories follow the known ones.
            added = tuple(sorted(set(merged).difference(known)))
            if added and model.monotone_constraints[column]:
                raise ValueError(
                    f"Column {(schema.names or range(schema.n_features))[column]!r} of X has the "
                    f"new category {added[0]!r}, which has no rank in its monotone constraint. "
                    "Declare all categories in the first fit."
                )
            attributes["categories"][column] = known + added
            continue
        attributes["categories"][column] = merged
        if len(merged) > len(known) and schema.categories[column] is not None:
            source_codes[column] = _find_source_codes(known, merged)
    changes: dict[str, Any] = {name: tuple(values) for name, values in attributes.items()}
    return replace(schema, **changes), source_codes


def _select_columns(table: InputTable, schema: Schema, columns: Sequence[int]) -> InputTable:
    """Return a view of the schema's `columns` in `table`, with the labels that errors need."""
    all_positions = schema.locate(table)
    positions = [all_positions[column] for column in columns]
    return InputTable(
        (table.shape[0], len(columns)),
        tuple(positions if table.names is None else (table.names[i] for i in positions)),
        lambda index: table.source(positions[index]),
        table.read,
    )


def _merge_categories(
    known: tuple[Any, ...],
    candidates: tuple[Any, ...],
    row_codes: Array,
    weights: Floats | None,
    max_count: int,
) -> tuple[Any, ...]:
    """Return `known` and the most frequent new `candidates`, which `row_codes` index, sorted."""
    values = np.array(candidates, object if isinstance(candidates[0], str) else None)
    is_candidate = row_codes < len(candidates)
    counts = count_category_rows(
        values, np.where(is_candidate, row_codes, -1).astype(np.intp), weights
    )
    # A string such as "NA" that the model reads as missing must stay missing.
    is_new = encode_categories(values, np.arange(len(values)), index_categories(known)) == len(
        known
    )
    added = select_categories(values[is_new], counts[is_new], 1, max(max_count - len(known), 0))
    return tuple(sorted(known + added)) if added else known


def _find_source_codes(known: Sequence[Any], merged: Sequence[Any]) -> Integers:
    """Return the code under `known` of each of `merged`, of rare values and of missing values."""
    codes, rare_code = index_categories(tuple(known)), len(known)
    return np.array([*(codes.get(each, rare_code) for each in merged), rare_code, rare_code + 1])


def _extend_imported(
    input_spec: InputSpec,
    imported: ImportedInputSpec,
    X: Any,
    options: ColumnOptions,
    weights: Floats | None,
) -> tuple[InputSpec, dict[int, Integers]]:
    """Return the extended input_spec of an imported model, and its columns' source codes."""
    schema = input_spec.schema
    if not (imported.codes or imported.categories):
        return input_spec, {}
    extended, appended_codes = _append_categories(schema, imported, imported.read_table(X), weights)
    raw_codes = ColumnView(replace(extended, codes={}).encode(schema, X, input_spec.missing).blocks)
    category_lists = dict(zip(extended.category_columns, extended.categories or (), strict=False))
    all_codes, categories, source_codes = dict(imported.codes), list(schema.categories), {}
    for column, known in imported.codes.items():
        values = np.floor(raw_codes.read_column(column))
        is_counted = (values >= 0) & (values <= MAX_IMPORTED_CODE)
        if weights is not None:
            is_counted &= weights > 0
        candidates, counts = np.unique(values[is_counted].astype(np.int64), return_counts=True)
        appended = appended_codes.get(column, np.empty(0, np.int64))
        is_new = (counts >= options.min_category_rows) & ~np.isin(candidates, known)
        added = np.union1d(candidates[is_new], appended)
        if not len(added):
            continue
        merged = all_codes[column] = np.union1d(known, added)
        max_count = min(options.max_categories, MAX_SPLIT_CATEGORIES)
        names = category_lists.get(column)
        label = f"Column {column if schema.names is None else schema.names[column]!r} of X"
        if len(merged) > max_count:
            raise ValueError(
                f"{label} has {len(added):,} categories that are new to the {imported.library} "
                f"model, which can have {max_count:,} in total. Fit a new model."
            )
        if names and merged[-1] >= len(names):
            raise ValueError(
                f"{label} has the code {merged[-1]}, but the {imported.library} model has only "
                f"{len(names)} categories. Pass a data frame with the categories themselves."
            )
        codes = merged.tolist()
        categories[column] = tuple([names[code] for code in codes] if names else codes)
        source_codes[column] = _find_source_codes(known.tolist(), codes)
        if imported.library == "LightGBM":  # which reads an unlisted category as missing
            source_codes[column][merged.searchsorted(appended)] = len(known) + 1
    schema = replace(schema, categories=tuple(categories))
    return replace(
        input_spec, schema=schema, imported_spec=replace(extended, codes=all_codes)
    ), source_codes


def _append_categories(
    schema: Schema, imported: ImportedInputSpec, table: InputTable, weights: Floats | None
) -> tuple[ImportedInputSpec, dict[int, Integers]]:
    """Append the new categories of `table` to the file's lists; return their codes by column."""
    if not imported.categories or (table.matrix is not None and table.names is None):
        return imported, {}
    columns = {i: table.column(position) for i, position in enumerate(schema.locate(table))}
    category_lists = []
    appended_codes: dict[int, Integers] = {}
    for column, known in zip(
        imported.find_category_columns(columns), imported.categories, strict=True
    ):
        added: tuple[Any, ...] = ()
        if columns[column].kind == ("text" if not known or isinstance(known[0], str) else "number"):
            values, codes = columns[column].factorize()
            is_new = encode_categories(
                values, np.arange(len(values)), index_categories(known)
            ) == len(known)
            counts = count_category_rows(values, codes, weights)
            added = select_categories(values[is_new], counts[is_new], 1, len(values))
        if added and column not in imported.codes:
            raise ValueError(
                f"{table.label(schema.locate(table)[column])} has the new category {added[0]!r}, "
                f"but the {imported.library} model has no categorical splits for it to extend. "
                "Replace such values with NaN, or fit a new model."
            )
        category_lists.append(known + added)
        appended_codes[column] = len(known) + np.arange(len(added))
    return replace(imported, categories=tuple(category_lists)), appended_codes
