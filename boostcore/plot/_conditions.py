"""Formats split conditions in terms of the input's column names and values."""

from textwrap import fill

import numpy as np

from boostcore._inputs import Schema
from boostcore._inputs.columns import ColumnKind
from boostcore._inputs.display import convert_seconds_to_times
from boostcore._model.ensemble import TreeEnsemble
from boostcore._model.structure import get_left_codes, map_codes_to_groups
from boostcore._runtime.typing import Array
from boostcore.plot._style import format_number, format_value, truncate_label

MAX_CATEGORIES = 5
TIME_KINDS = "datetime", "zoned datetime", "timedelta"
LINE_CHARACTERS = 22
MINUS, TIMES = "\N{MINUS SIGN}", "\N{MULTIPLICATION SIGN}"


class SplitFormatter:
    def __init__(self, model: TreeEnsemble, schema: Schema, names: list[str]) -> None:
        self._model, self._schema = model, schema
        self._names = [truncate_label(name) for name in names]

    def format_split(self, split: int) -> str:
        """Return the condition of `split` as wrapped text. Rows that satisfy it go left."""
        model, column = self._model, int(self._model.column[split])
        if column >= model.first_encoded_column:
            lines = self._format_encoded_split(split)
        elif column >= model.first_pair_column:
            lines = [self._format_pair(column), self._format_threshold(split, "number")]
        elif column in self._schema.ordinal_columns:
            lines = [self._names[column], self._format_ordinal_split(split, column)]
        elif model.category_counts[column] < 0:
            lines = [self._names[column], self._format_threshold(split, self._schema.kinds[column])]
        else:
            goes_left = np.zeros(model.category_counts[column] + 2, bool)
            goes_left[get_left_codes(model, split)] = True
            lines = [self._names[column], self._format_categories(column, goes_left)]
        return "\n".join(fill(line, LINE_CHARACTERS, break_on_hyphens=False) for line in lines)

    def _format_threshold(self, split: int, kind: ColumnKind) -> str:
        threshold, missing_left = self._model.threshold[split], self._model.missing_left[split]
        if threshold == (-np.inf if missing_left else np.inf):
            return "is missing" if missing_left else "is present"
        is_time = kind in TIME_KINDS and np.isfinite(threshold)
        text = (
            format_value(convert_seconds_to_times(threshold, kind))
            if is_time
            else format_number(threshold, 6)
        )
        return f"≤ {text}{' or missing' * bool(missing_left)}"

    def _format_ordinal_split(self, split: int, column: int) -> str:
        categories, threshold = self._schema.categories[column] or (), self._model.threshold[split]
        if not 0 <= threshold < len(categories):
            return self._format_threshold(split, "number")
        category, kind = categories[int(threshold)], self._schema.kinds[column]
        text = format_value(
            convert_seconds_to_times(np.array(category), kind)[()]
            if kind in TIME_KINDS
            else category
        )
        return f"≤ {text}{' or missing' * bool(self._model.missing_left[split])}"

    def _format_categories(self, column: int, goes_left: Array) -> str:
        """List the categories on the side opposite to unseen ones.

        The last two elements of `goes_left` are for unseen and for missing values.
        """
        is_negated, categories = bool(goes_left[-2]), self._schema.categories[column] or ()
        selected = [categories[code] for code in np.flatnonzero(goes_left[:-2] != is_negated)]
        kind, shown = self._schema.kinds[column], selected[: MAX_CATEGORIES + 1]
        if kind in TIME_KINDS:
            shown = list(convert_seconds_to_times(np.array(shown), kind))
        tokens = ["missing"] * bool(goes_left[-1] != is_negated) + [
            format_value(category) for category in shown
        ]
        if len(selected) > len(shown):
            tokens[-1] = f"{len(selected) - MAX_CATEGORIES:,} more"
        if not tokens:
            return "is anything" if is_negated else "is nothing"
        listed = " or ".join([", ".join(tokens[:-1]), tokens[-1]]) if tokens[1:] else tokens[0]
        return f"is {'not ' * is_negated}{listed}"

    def _format_pair(self, column: int) -> str:
        pair = self._model.get_pair(column)
        first, second = self._names[pair.first], self._names[pair.second]
        factor = abs(pair.factor) if pair.operator == "+" else pair.factor
        if factor != 1:
            second = f"{format_number(factor, 3)} {TIMES} {second}"
            second = second if pair.operator == "+" else f"({second})"
        sign = {"+": "+" if pair.factor > 0 else MINUS, "*": TIMES, "/": "/"}[pair.operator]
        return f"{first} {sign} {second}"

    def _format_encoded_split(self, split: int) -> list[str]:
        """Describe a split on a target encoding by the categories that it sends left."""
        model = self._model
        encoding, encoded_column = model.get_target_encoding(model.column[split])
        goes_left = encoding.bins[:, encoded_column] <= model.threshold[split]
        name = " & ".join(self._names[column] for column in encoding.columns)
        note = (
            "(by frequency)" if encoded_column == encoding.bins.shape[1] - 1 else "(by target mean)"
        )
        if encoding.keys is None:
            (component,) = encoding.components
            goes_left = goes_left[map_codes_to_groups(component, self._schema)]
            return [name, self._format_categories(component.column, goes_left), note]
        return [name, f"is in {goes_left[:-1].sum():,} of {len(encoding.keys):,} groups", note]
