"""Columns of X that a parameter refers to, by name or by position."""

import reprlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from boostcore._inputs.columns import Column
from boostcore._inputs.tables import as_table


def resolve_column_position(
    entry: Any, names: Sequence[Hashable] | None, n_columns: int, parameter: str
) -> int:
    """Return the position of the column that `entry` names or indexes; errors name `parameter`."""
    matches = set()
    if names and isinstance(entry, Hashable) and entry in names:
        matches.add(names.index(entry))
    if isinstance(entry, Integral) and not isinstance(entry, bool) and 0 <= int(entry) < n_columns:
        matches.add(int(entry))
    if len(matches) > 1:
        raise ValueError(
            f"{parameter} has {entry!r}, which is the name of one column of X and the position of "
            "another. Rename the columns."
        )
    if not matches:
        formatted = repr(entry) if isinstance(entry, Hashable) else reprlib.repr(entry)
        raise ValueError(
            f"{parameter} has {formatted}, which is neither the name of a column of X "
            f"nor a position from 0 to {n_columns - 1}."
        )
    return matches.pop()


def resolve_categorical_positions(
    categorical_features: Any, names: Sequence[Hashable] | None, n_columns: int, parameter: str
) -> set[int]:
    """Return the positions that a list of names or positions, or a boolean mask, selects."""
    if categorical_features is None:
        return set()
    if isinstance(categorical_features, str) or not isinstance(categorical_features, Iterable):
        raise TypeError(
            f"{parameter} must be None, a list of names or positions, or a boolean mask; "
            f"got {categorical_features!r}."
        )
    entries = list(categorical_features)
    if not any(isinstance(entry, bool | np.bool_) for entry in entries):
        return {resolve_column_position(each, names, n_columns, parameter) for each in entries}
    if len(entries) != n_columns or np.asarray(entries).dtype != bool:
        raise ValueError(
            f"As a mask, {parameter} needs one boolean for each of the {n_columns} "
            f"columns of X; got {len(entries)} entries: {reprlib.repr(entries)}."
        )
    return set(np.flatnonzero(entries).tolist())


@dataclass(frozen=True)
class MetadataColumn:
    """A column of X that is not a feature, such as the exposure. It is matched like a feature."""

    parameter: str
    position: int
    name: Hashable | None

    @classmethod
    def find(cls, parameter: str, entry: Any, X: Any) -> Self | None:
        if entry is None:
            return None
        table = as_table(X)
        position = resolve_column_position(entry, table.names, table.shape[1], parameter)
        return cls(parameter, position, table.names[position] if table.names else None)

    @property
    def label(self) -> str:
        return f"The {self.parameter} column {self.position if self.name is None else self.name!r}"

    def read(self, X: Any) -> Column:
        table = as_table(X)
        if self.name is None or table.names is None:
            if self.position < table.shape[1]:
                return table.column(self.position)
        elif self.name in table.names:
            return table.column(table.names.index(self.name))
        raise ValueError(f"{self.label} is not in X, but the model was fitted with it.")
