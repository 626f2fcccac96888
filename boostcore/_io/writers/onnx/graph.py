"""An incremental builder of ONNX graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boostcore._io.writers.source import MAX_BYTES

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    raise ImportError('to_onnx needs the onnx package: pip install "boostcore[onnx]"') from error

ML = "ai.onnx.ml"
ML_OPERATORS = "LabelEncoder", "TreeEnsemble"
OPSETS = {"": 21, ML: 5}
IR_VERSION = 10  # the minimum that supports OPSETS


class Value(str):
    """The name of a tensor in the graph."""


class Graph:
    def __init__(self) -> None:
        opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
        self._model = onnx.ModelProto(
            ir_version=IR_VERSION, opset_import=opsets, producer_name="boostcore"
        )
        self._graph = self._model.graph
        self._graph.name = "boostcore"
        self._names: set[str] = set()
        self._n_bytes = 0

    def add_input(self, name: str, dtype: Any, *widths: int) -> Value:
        """Declare a graph input. Call this before adding nodes, so that `name` is available."""
        value = self._reserve_name(name)
        self._graph.input.append(_create_value_info(value, dtype, widths))
        return value

    def add_output(self, name: str, result: Value, dtype: Any, *widths: int) -> None:
        value = self._reserve_name(name)
        self._graph.node.add(op_type="Identity", input=[result], output=[value])
        self._graph.output.append(_create_value_info(value, dtype, widths))

    def add(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        """Add a node with one output. Operands that are not a `Value` become constants."""
        return self.add_with_outputs(1, operator, *operands, **attributes)[0]

    def add_with_outputs(
        self, n_outputs: int, operator: str, *operands: Any, name: str = "", **attributes: Any
    ) -> list[Value]:
        outputs = [self._reserve_name(f"{operator}_{len(self._names)}") for _ in range(n_outputs)]
        inputs = [
            each if isinstance(each, Value) else self._add_constant(each) for each in operands
        ]
        for key, value in attributes.items():
            attributes[key] = _to_tensor(value) if isinstance(value, np.ndarray) else value
        domain = ML if operator in ML_OPERATORS else ""
        node = helper.make_node(operator, inputs, outputs, name, domain=domain, **attributes)
        self._add_size(node)
        self._graph.node.append(node)
        return outputs

    def cast(self, value: Value | float, dtype: Any) -> Value:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def add_lookup(self, value: Value, keys: Any, codes: Any, default: int) -> Value:
        """Map each element of `value` from `keys` to `codes`, or to `default` if not found."""
        return self.add(
            "LabelEncoder",
            value,
            keys_tensor=keys,
            values_tensor=np.asarray(codes, np.int64),
            default_tensor=np.array([default], np.int64),
        )

    def add_assertion(self, is_invalid: Value, message: str, dtype: Any) -> Value:
        """Return zeros, or fail at inference with `message` where `is_invalid` is true.

        ONNX has no assertion, but an out-of-range index raises an error with the node's name.
        """
        return self.add("Gather", np.zeros(1, dtype), self.cast(is_invalid, np.int64), name=message)

    def to_bytes(self) -> bytes:
        return self._model.SerializeToString()

    def _add_constant(self, content: Any) -> Value:
        tensor = _to_tensor(np.asarray(content))
        tensor.name = value = self._reserve_name(f"constant_{len(self._names)}")
        self._add_size(tensor)
        self._graph.initializer.append(tensor)
        return value

    def _reserve_name(self, name: str) -> Value:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return Value(name)

    def _add_size(self, proto: Any) -> None:
        self._n_bytes += proto.ByteSize() + 16  # includes protobuf framing
        if self._n_bytes > MAX_BYTES:
            raise ValueError("This model is over the 2 GB that ONNX holds. Fit fewer trees.")


def _to_tensor(array: Any) -> Any:
    return numpy_helper.from_array(array)


def _create_value_info(name: str, dtype: Any, widths: Sequence[int]) -> Any:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, ["rows", *widths])
