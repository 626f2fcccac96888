"""Builds the feature matrix of the trees: the input and derived columns that splits use."""

import functools

import numpy as np

from boostcore._data.feature_pairs import FeaturePair
from boostcore._features.target_encoding import KeyComponent, TargetEncoding, get_encoding_indices
from boostcore._io.writers.onnx.graph import Graph, Value
from boostcore._io.writers.onnx.inputs import Inputs
from boostcore._kernels.data.bin_mapper import MIN_OPERAND
from boostcore._model.ensemble import TreeEnsemble
from boostcore._runtime.typing import Integers

OPERATORS = {"+": "Sum", "*": "Mul", "/": "Div"}


def add_features(graph: Graph, model: TreeEnsemble, inputs: Inputs) -> tuple[Value, Integers]:
    """Return the feature matrix, and the index of each split's column in it."""
    features = _FeatureBuilder(graph, inputs)
    first_pair, first_encoded = model.first_pair_column, model.first_encoded_column
    used = np.unique(model.column)
    raw, pairs, encoded = np.split(used, used.searchsorted([first_pair, first_encoded]))
    numerical, categorical = (
        raw[model.category_counts[raw] < 0],
        raw[model.category_counts[raw] >= 0],
    )

    blocks = [inputs.read_numerical(numerical.tolist())] if len(numerical) else []
    blocks += [graph.cast(inputs.get_codes(column), float) for column in categorical.tolist()]
    blocks += [features.add_pair(model.get_pair(column)) for column in pairs.tolist()]
    encoding_indices, offsets = (
        get_encoding_indices(model.target_encodings),
        encoded - first_encoded,
    )
    for index in np.unique(encoding_indices[offsets]):
        bin_columns = offsets[encoding_indices[offsets] == index] - encoding_indices.searchsorted(
            index
        )
        blocks.append(features.add_target_encoding(model.target_encodings[index], bin_columns))

    position = np.zeros(first_encoded + len(encoding_indices), np.int64)
    position[np.concatenate([numerical, categorical, pairs, encoded])] = np.arange(len(used))
    return graph.add("Concat", *blocks or [inputs.add_zeros()], axis=1), position[model.column]


class _FeatureBuilder:
    def __init__(self, graph: Graph, inputs: Inputs) -> None:
        self._graph, self._inputs = graph, inputs
        self._get_values = functools.cache(lambda column: inputs.read_numerical([column]))
        self._get_operand = functools.cache(self._add_operand)
        self._get_codes = functools.cache(self._add_codes)

    def add_pair(self, pair: FeaturePair) -> Value:
        graph = self._graph
        first, second = (
            self._get_operand(column, fill, pair.operator != "+")
            for column, fill in zip(pair.columns, pair.fills, strict=True)
        )
        return graph.add(OPERATORS[pair.operator], first, graph.add("Mul", second, pair.factor))

    def _add_operand(self, column: int, fill: float | None, is_positive: bool) -> Value:
        graph, values = self._graph, self._get_values(column)
        if fill is not None:
            values = graph.add("Where", graph.add("IsNaN", values), fill, values)
        if is_positive:
            is_below = graph.add("Less", values, MIN_OPERAND)
            values = graph.add("Where", is_below, MIN_OPERAND, values)
        return values

    def add_target_encoding(self, encoding: TargetEncoding, encoded: Integers) -> Value:
        graph, groups = self._graph, self._get_codes(encoding.components[0])
        for component in encoding.components[1:]:
            groups = graph.add(
                "Add", graph.add("Mul", groups, component.n_codes), self._get_codes(component)
            )
        if (keys := encoding.keys) is not None:
            groups = graph.add_lookup(groups, keys, np.arange(len(keys)), len(keys))
        return graph.cast(graph.add("GatherND", encoding.bins[:, encoded], groups), float)

    def _add_codes(self, component: KeyComponent) -> Value:
        if isinstance(component.bin_edges, int):
            return self._inputs.get_codes(component.column)
        graph, values = self._graph, self._get_values(component.column)
        are_below = graph.add("Less", np.array(component.bin_edges, float), values)
        ranks = graph.add("ReduceSum", graph.cast(are_below, np.int64), [1])
        return graph.add("Where", graph.add("IsNaN", values), component.n_codes - 1, ranks)
