"""Graph inputs of an imported model, encoded in the same way as by its `ImportedInputSpec`."""

from collections.abc import Sequence

import numpy as np

from boostcore._inputs.category_codes import CategoryValues
from boostcore._inputs.imported import ZERO_THRESHOLD, ImportedInputSpec
from boostcore._io.writers.onnx.graph import Graph, Value
from boostcore._io.writers.onnx.inputs import Inputs
from boostcore._io.writers.source import ExportSource


class ImportedInputs(Inputs):
    """Takes category values for a column with a stored category list, and otherwise codes."""

    def __init__(
        self, graph: Graph, source: ExportSource, imported_spec: ImportedInputSpec
    ) -> None:
        if imported_spec.categories and not (
            imported_spec.category_columns and source.schema.names
        ):
            raise ValueError(
                f"{imported_spec.library}'s file does not say which columns its lists of "
                "categories belong to, and an ONNX graph has to know."
            )
        self._known_codes, self._is_xgboost = (
            imported_spec.codes,
            imported_spec.library == "XGBoost",
        )
        self._category_lists = dict(
            zip(imported_spec.category_columns, imported_spec.categories or (), strict=True)
        )
        super().__init__(graph, source)

    def read_numerical(self, columns: Sequence[int]) -> Value:
        if self._category_lists.keys().isdisjoint(columns):
            return self._mask_missing(self._read_columns(columns))
        return self._mask_missing(
            self._graph.add("Concat", *map(self._read_column, columns), axis=1)
        )

    def _read_codes(self, column: int) -> Value:
        graph, values = self._graph, self._read_column(column)
        if self._is_xgboost:
            integers = graph.cast(
                graph.add("Floor", self._to_float32(self._mask_missing(values))), float
            )
        else:
            magnitudes = graph.add("Floor", graph.add("Abs", values))
            integers = graph.add("Mul", graph.add("Sign", values), magnitudes)
        return self._encode_numbers(integers, self._known_codes[column].tolist())

    def _read_column(self, column: int) -> Value:
        """Return `column` as the original library's trees receive it."""
        if column not in self._category_lists:
            return self._read_columns([column])
        n_categories = len(self._category_lists[column])
        numbers = np.r_[:n_categories, n_categories if self._is_xgboost else np.nan, np.nan]
        return self._graph.add("Gather", numbers, super()._read_codes(column))

    def _get_categories(self, column: int) -> CategoryValues | None:
        return self._category_lists.get(column)

    def _is_stripped(self, column: int) -> bool:
        return False

    def _is_missing(self, values: Value, missing: float) -> Value:
        graph = self._graph
        if self._is_xgboost:
            return graph.add("Equal", self._to_float32(values), self._to_float32(missing))
        return graph.add("LessOrEqual", graph.add("Abs", values), ZERO_THRESHOLD)

    def _to_float32(self, values: Value | float) -> Value:
        return self._graph.cast(values, np.float32)
