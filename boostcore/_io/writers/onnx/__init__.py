"""Writes a model as a float64 ONNX graph, from the raw input columns to the predictions."""

from boostcore._io.writers.onnx.features import add_features
from boostcore._io.writers.onnx.graph import Graph
from boostcore._io.writers.onnx.imported import ImportedInputs
from boostcore._io.writers.onnx.inputs import Inputs
from boostcore._io.writers.onnx.outputs import add_outputs
from boostcore._io.writers.onnx.trees import add_scores
from boostcore._io.writers.source import ExportSource


def serialize_onnx(source: ExportSource) -> bytes:
    graph = Graph()
    imported_spec = source.imported_spec
    inputs = (
        ImportedInputs(graph, source, imported_spec) if imported_spec else Inputs(graph, source)
    )
    scores = add_scores(graph, source.model, *add_features(graph, source.model, inputs))
    add_outputs(graph, source, graph.add("Sum", scores, *inputs.read_offsets()))
    return graph.to_bytes()
