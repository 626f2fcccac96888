"""Maps raw scores of shape (n_rows, n_outputs) to the results of `predict` and `predict_proba`."""

import numpy as np

from boostcore._io.writers.onnx.graph import Graph, Value
from boostcore._io.writers.onnx.inputs import check_utf8
from boostcore._io.writers.source import ExportSource
from boostcore._model import links
from boostcore._runtime.typing import Array, Floats

MAX_EXPONENT = 700.0  # as in the kernels, so that a prediction is positive and finite
NEAR_ZERO = 2e-8  # below this, x approximates log(1 + x) better than the direct formula


def add_outputs(graph: Graph, source: ExportSource, scores: Value) -> None:
    n_outputs = len(source.model.baseline)
    if source.mark_type is not None:
        indicators = graph.cast(graph.add("Greater", scores, 0.0), source.mark_type)
        graph.add_output("label", indicators, source.mark_type, n_outputs)
    elif source.classes is not None:
        labels = _to_label_array(source.classes)
        class_indices = graph.add(
            "ArgMax", _add_class_scores(graph, scores, n_outputs), axis=1, keepdims=0
        )
        graph.add_output("label", graph.add("Gather", labels, class_indices), labels.dtype)

    name = "prediction" if source.classes is None else "probabilities"
    predictions, width = _add_link(graph, source.link, scores, n_outputs)
    if width == 1:
        graph.add_output(name, graph.add("Squeeze", predictions, [1]), float)
    else:
        graph.add_output(name, predictions, float, width)


def _add_link(graph: Graph, link: links.Link, scores: Value, n_outputs: int) -> tuple[Value, int]:
    """Apply `link` to `scores`. Return the predictions and their column count."""
    match link:
        case links.Identity():
            return scores, n_outputs
        case links.Exp():
            return _add_exp(graph, scores), n_outputs
        case links.Sigmoid():
            odds = _add_exp(graph, scores)
            return graph.add("Div", odds, graph.add("Add", odds, 1.0)), n_outputs
        case links.Softmax():
            return graph.add("Softmax", _add_class_scores(graph, scores, n_outputs)), max(
                n_outputs, 2
            )
        case links.ScaledSoftmax(inverse_temperature):
            scores = graph.add("Mul", scores, float(inverse_temperature))
            return _add_link(graph, links.Softmax(), scores, n_outputs)
        case links.ScaledSigmoid(inverse_temperature):
            scores = graph.add("Mul", scores, float(inverse_temperature))
            return _add_link(graph, links.Sigmoid(), scores, n_outputs)
        case links.Softplus():
            return _add_softplus(graph, scores), n_outputs
        case links.Expm1():
            return graph.add("Sub", _add_exp(graph, scores), 1.0), n_outputs
        case links.SignedSquare():
            return graph.add("Mul", scores, graph.add("Abs", scores)), n_outputs
        case links.Step(is_binary):
            indicators = graph.cast(graph.add("Greater", scores, 0.0), float)
            if is_binary:
                return graph.add("Concat", graph.add("Sub", 1.0, indicators), indicators, axis=1), 2
            return indicators, n_outputs
        case links.SortedQuantiles(quantiles):
            ascending, _ = _add_sort(graph, scores, n_outputs)
            return graph.add(
                "Gather", ascending, np.argsort(np.argsort(quantiles)), axis=1
            ), n_outputs
        case links.Median(weights):
            return _add_median(graph, scores, weights), 1
    raise ValueError("ONNX cannot express the inverse link of your loss, which is Python code.")


def _add_exp(graph: Graph, scores: Value) -> Value:
    return graph.add("Exp", graph.add("Clip", scores, -MAX_EXPONENT, MAX_EXPONENT))


def _add_softplus(graph: Graph, scores: Value) -> Value:
    small = _add_exp(graph, graph.add("Neg", graph.add("Abs", scores)))
    logs = graph.add("Log", graph.add("Add", small, 1.0))
    remainder = graph.add("Where", graph.add("Less", small, NEAR_ZERO), small, logs)
    return graph.add("Add", graph.add("Max", scores, 0.0), remainder)


def _add_class_scores(graph: Graph, scores: Value, n_outputs: int) -> Value:
    """Return a score per class. In binary classification, class 0 has the score 0."""
    return graph.add("Pad", scores, [0, 1, 0, 0]) if n_outputs == 1 else scores


def _add_sort(graph: Graph, scores: Value, n_outputs: int) -> list[Value]:
    """Return each row's scores in ascending order, and their output indices."""
    padded = graph.add("Pad", scores, [1, 0, 0, 0])  # some runtimes crash on no rows
    results = graph.add_with_outputs(2, "TopK", padded, [n_outputs], largest=0)
    return [graph.add("Slice", each, [1], [np.iinfo(np.int64).max], [0]) for each in results]


def _add_median(graph: Graph, scores: Value, weights: Floats) -> Value:
    ascending, estimators = _add_sort(graph, scores, len(weights))
    cumulative_weights = graph.add("CumSum", graph.add("Gather", weights, estimators), 1)
    is_below_half = graph.add("Less", cumulative_weights, np.cumsum(weights / 2)[-1])
    middle = graph.add("ReduceSum", graph.cast(is_below_half, np.int64), [1])
    return graph.add("GatherElements", ascending, middle, axis=1)


def _to_label_array(classes: Array) -> Array:
    labels = classes.tolist()
    if all(isinstance(label, str) for label in labels):
        check_utf8(labels, "classes_")
        return np.array([str.__str__(label) for label in labels], object)
    numbers = np.array(labels) if classes.dtype == object else classes
    if numbers.dtype.kind not in "biuf":
        raise ValueError(f"ONNX has no type for labels such as {labels[0]!r}. Use text or numbers.")
    return numbers
