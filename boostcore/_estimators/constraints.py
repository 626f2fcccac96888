"""Parses monotone and interaction constraints into constraints by column index."""

import ast
import itertools
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, Literal

import numpy as np

from boostcore._estimators.params import ParamReader
from boostcore._inputs import Schema, resolve_column_position
from boostcore._learners.base import Constraints

# Columns in no interaction group form one group, form one group each, or are not split on.
UngroupedPolicy = Literal["together", "alone", "unused"]


def read_constraints(
    params: ParamReader, schema: Schema, ungrouped_policy: UngroupedPolicy
) -> Constraints:
    return Constraints(
        read_monotone_constraints(params, schema),
        _read_interaction_constraints(params, schema, ungrouped_policy),
    )


def read_monotone_constraints(params: ParamReader, schema: Schema) -> dict[int, int]:
    """Return a dict from the index of each constrained column to 1 (increasing) or -1."""
    name = "monotone_constraints"
    spec, user_name = _parse_param(params, name), params.get_user_name(name)
    if spec is None:
        return {}
    if isinstance(spec, Mapping):
        pairs = [(_get_column_index(key, schema, user_name), value) for key, value in spec.items()]
    elif _is_list(spec) and len(spec) == schema.n_features:
        pairs = list(enumerate(spec))
    else:
        params.raise_invalid(
            name, f"a dict by column, or a list for the {schema.n_features} columns of X"
        )
    if not all(isinstance(value, Real) and value in (-1, 0, 1) for _, value in pairs):
        params.raise_invalid(name, "1, 0 or -1 for each column")
    directions = {column_index: int(value) for column_index, value in pairs if value}
    for column_index in directions:
        label = column_index if schema.names is None else schema.names[column_index]
        if (
            schema.categories[column_index] is not None
            and column_index not in schema.ordinal_columns
        ):
            raise ValueError(
                f"{user_name} has {label!r}, a categorical column, which has no order. Make it an "
                "ordered categorical or an Enum, and do not list it as a categorical feature."
            )
        if schema.kinds[column_index] == "ignored":
            raise ValueError(f"{user_name} has the column {label!r}, which is not a feature.")
    return directions


def _read_interaction_constraints(
    params: ParamReader, schema: Schema, ungrouped_policy: UngroupedPolicy
) -> list[list[int]] | None:
    name, columns = "interaction_constraints", range(schema.n_features)
    if isinstance(params[name], str) and params[name] in ("no_interactions", "pairwise"):
        size = min(1 + (params[name] == "pairwise"), len(columns))
        return [list(group) for group in itertools.combinations(columns, size)]
    spec = _parse_param(params, name)
    if spec is None:
        return None
    if not (_is_list(spec) and all(_is_list(group) or isinstance(group, set) for group in spec)):
        params.raise_invalid(name, "a list of lists of columns, 'pairwise' or 'no_interactions'")
    groups = [sorted({_get_column_index(entry, schema, name) for entry in group}) for group in spec]
    ungrouped = sorted(set(columns).difference(*groups))
    added = {"together": [ungrouped], "alone": [[column] for column in ungrouped], "unused": []}[
        ungrouped_policy
    ]
    return [group for group in groups + added if group]


def _parse_param(params: ParamReader, name: str) -> Any:
    """Return the value of the parameter `name`, or None if it is empty.

    XGBoost and LightGBM also accept strings, such as "(1, 0, -1)" or "[0, 1], [2]".
    """
    value = params[name]
    if isinstance(value, str):
        try:
            value = ast.literal_eval(f"[{value}]")
        except (SyntaxError, ValueError):
            params.raise_invalid(name, "a dict, a list, or a string with a list literal")
        depth = 2 if name == "interaction_constraints" else 1
        if len(value) == 1 and _get_nesting_depth(value) > depth:
            value = value[0]
    return None if _is_list(value) and not len(value) else value


def _get_nesting_depth(value: Any) -> int:
    return 1 + max(map(_get_nesting_depth, value), default=1) if _is_list(value) else 0


def _is_list(value: Iterable[Any]) -> bool:
    return isinstance(value, list | tuple | range) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )


def _get_column_index(entry: Any, schema: Schema, parameter: str) -> int:
    return resolve_column_position(entry, schema.names, schema.n_features, parameter)
