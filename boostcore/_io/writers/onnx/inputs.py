"""Graph inputs, encoded in the same way as by `InputSpec`. Rows are on the first axis."""

import functools
import itertools
import sys
from collections import Counter
from collections.abc import Sequence

import numpy as np

from boostcore._inputs.category_codes import CategoryValues
from boostcore._inputs.float32 import to_float32
from boostcore._inputs.parse_checks import MAX_EXACT_INTEGER
from boostcore._inputs.patterns import MISSING_MARKERS
from boostcore._io.writers.onnx.graph import Graph, Value
from boostcore._io.writers.source import ExportSource

# onnxruntime converts Python's None to the string "None".
MISSING_PATTERNS = (
    *sorted(
        {
            "".join(letters)
            for marker in MISSING_MARKERS
            for letters in itertools.product(*zip(marker, marker.upper(), strict=True))
        }
    ),
    "None",
)


class Inputs:
    def __init__(self, graph: Graph, source: ExportSource) -> None:
        self._graph, self._source, schema = graph, source, source.schema
        self._string_columns = {
            column for column in range(schema.n_features) if self._is_string(column)
        }
        self._matrix, self._columns = None, {}
        if schema.names is None and not self._string_columns:
            self._matrix = graph.add_input("X", float, schema.n_features)
        else:
            for column, name in self._get_input_names().items():
                self._columns[column] = graph.add_input(
                    name, object if column in self._string_columns else float
                )
        width = source.offset_width
        self._offset = None
        if width:
            self._offset = graph.add_input("offset", float, *[width] * (width > 1))
        self.get_codes = functools.cache(self._read_codes)

    def read_numerical(self, columns: Sequence[int]) -> Value:
        """Return the numerical `columns` as a matrix, with NaN for missing values."""
        ordinal_columns = self._source.schema.ordinal_columns
        if set(columns).isdisjoint(ordinal_columns):
            return self._mask_missing(self._read_columns(columns))
        blocks = (
            self._compute_ranks(column)
            if column in ordinal_columns
            else self.read_numerical([column])
            for column in columns
        )
        return self._graph.add("Concat", *blocks, axis=1)

    def _compute_ranks(self, column: int) -> Value:
        """Return the ranks of an ordinal `column`, with NaN for missing or undeclared values."""
        ranks = np.r_[: len(self._get_categories(column) or ()), np.nan, np.nan]
        return self._graph.add("Gather", ranks, self.get_codes(column))

    def add_zeros(self) -> Value:
        graph = self._graph
        tensor = self._matrix or self._offset or next(iter(self._columns.values()))
        shape = graph.add("Concat", graph.add("Shape", tensor, end=1), [1], axis=0)
        return graph.add("ConstantOfShape", shape, value=np.zeros(1))

    def read_offsets(self) -> list[Value]:
        """Return the terms that are added to the raw scores of the trees."""
        graph, source, offsets = self._graph, self._source, []
        if self._offset:
            offset = graph.add("Reshape", self._offset, [-1, source.offset_width])
            offsets += self._with_check(offset, "The offset must be finite")
            if source.imported_spec is not None:
                offsets.append(graph.add("Neg", source.imported_spec.init_score))
        if source.exposure is not None:
            logs = graph.add("Log", self._read_columns([source.exposure]))
            offsets += self._with_check(logs, "The exposure must be finite and above zero")
        return offsets

    def _with_check(self, offset: Value, message: str) -> list[Value]:
        graph = self._graph
        is_invalid = graph.add("Or", graph.add("IsNaN", offset), graph.add("IsInf", offset))
        return [offset, graph.add_assertion(is_invalid, message, float)]

    def _read_columns(self, columns: Sequence[int]) -> Value:
        graph = self._graph
        if self._matrix:
            return graph.add("Gather", self._matrix, np.array(columns, np.int64), axis=1)
        column_vectors = (graph.add("Unsqueeze", self._columns[column], [1]) for column in columns)
        return graph.add("Concat", *column_vectors, axis=1)

    def _mask_missing(self, values: Value) -> Value:
        if (missing := self._source.missing) is None:
            return values
        return self._graph.add("Where", self._is_missing(values, float(missing)), np.nan, values)

    def _is_missing(self, values: Value, missing: float) -> Value:
        """Compare `values` with `missing` and its float32 rounding, for upcast float32 input."""
        graph, rounded = self._graph, float(to_float32(missing))
        is_missing = graph.add("Equal", values, missing)
        if rounded == missing or rounded == 0 or np.isinf(rounded):
            return is_missing
        return graph.add("Or", is_missing, graph.add("Equal", values, rounded))

    def _get_categories(self, column: int) -> CategoryValues | None:
        return self._source.schema.categories[column]

    def _is_stripped(self, column: int) -> bool:
        return column not in self._source.schema.padded_columns

    def _read_codes(self, column: int) -> Value:
        """Return the codes of `column`: n_categories if unseen, n_categories + 1 if missing."""
        categories = self._get_categories(column) or ()
        if column in self._string_columns:
            return self._encode_strings(column, [str(category) for category in categories])
        return self._encode_numbers(self._read_columns([column]), categories)

    def _encode_numbers(self, values: Value, categories: Sequence[float]) -> Value:
        keys, codes = (
            np.array([*categories, np.nan], float),
            [*range(len(categories)), len(categories) + 1],
        )
        return self._graph.add_lookup(values, keys, codes, len(categories))

    def _encode_strings(self, column: int, categories: list[str]) -> Value:
        graph, label = self._graph, self._source.format_column(column)
        category_codes = dict.fromkeys(MISSING_PATTERNS, len(categories) + 1)
        category_codes |= {category: code for code, category in enumerate(categories)}
        category_codes |= self._source.list_decomposed_forms(column)
        check_utf8(categories, f"The column {label}")
        keys, codes = np.array([*category_codes], object), [*category_codes.values()]
        strings = self._read_columns([column])
        if not self._is_stripped(column):
            return graph.add_lookup(strings, keys, codes, len(categories))
        # StringSplit with maxsplit=0 strips spaces, but returns no token for a blank string.
        pieces, _ = graph.add_with_outputs(2, "StringSplit", self._columns[column], maxsplit=0)
        empty_strings = graph.add("Expand", np.array("", object), graph.add("Shape", strings))
        strings = graph.add(
            "Gather", graph.add("Concat", pieces, empty_strings, axis=1), [0], axis=1
        )
        is_padded = graph.add("RegexFullMatch", strings, pattern=_get_padding_pattern())
        message = f"Strip the tabs, line ends and other white space around the text of {label}"
        return graph.add(
            "Add",
            graph.add_lookup(strings, keys, codes, len(categories)),
            graph.add_assertion(is_padded, message, np.int64),
        )

    def _is_string(self, column: int) -> bool:
        """Return whether `column` is a string input, as integers inexact in float64 are."""
        return self._source.schema.kinds[column] == "text" or any(
            isinstance(category, str)
            or (isinstance(category, int) and abs(category) >= MAX_EXACT_INTEGER)
            for category in self._get_categories(column) or ()
        )

    def _get_input_names(self) -> dict[int, str]:
        source, schema = self._source, self._source.schema
        names = {
            column: f"x{column}" if schema.names is None else str(schema.names[column])
            for column, kind in enumerate(schema.kinds)
            if kind != "ignored" or column == source.exposure
        }
        counts = Counter(names.values())
        if invalid := [
            source.format_column(i) for i, name in names.items() if counts[name] > 1 or not name
        ]:
            raise ValueError(
                f"Each ONNX input needs a unique, non-empty name, but the columns "
                f"{', '.join(invalid)} have none. Rename them."
            )
        check_utf8(list(names.values()), "The list of column names")
        return names


def check_utf8(strings: Sequence[str], description: str) -> None:
    for text in strings:
        if text.encode(errors="replace").decode() != text:
            raise ValueError(
                f"{description} contains {text!r}, but text in ONNX must be valid UTF-8."
            )


@functools.cache
def _get_padding_pattern() -> str:
    """Return a regular expression for the strings that `str.strip` would change."""
    spaces = filter(str.isspace, map(chr, range(sys.maxunicode + 1)))
    space = "[" + "".join(spaces) + "]"
    return f"(?s){space}.*|.*{space}"
