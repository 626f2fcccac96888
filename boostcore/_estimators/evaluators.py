"""Creates the evaluators of the validation sets from metric names and user functions."""

import contextlib
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from boostcore._boosting.config import EvalResult, Evaluator
from boostcore._data.dataset import Dataset
from boostcore._data.query_groups import QueryGroups, get_target_values
from boostcore._estimators.data import TargetSpec
from boostcore._estimators.metric_direction import (
    Probe,
    create_gradient_probes,
    create_target_probes,
    infer_is_higher_better,
)
from boostcore._estimators.scorers import evaluate_scorer, get_scorer_name, is_scorer
from boostcore._metrics import metrics
from boostcore._metrics.metrics import Metric, UndefinedMetricError
from boostcore._model.links import to_user_shape
from boostcore._objectives import CustomObjective
from boostcore._runtime import communicator
from boostcore._runtime.typing import Array, Floats

# A name ending in "@" maps to a factory, which receives the suffix: "5" for "ndcg@5".
MetricRegistry = Mapping[str, Metric | Callable[[str], Metric]]


class ClassMetrics(NamedTuple):
    log_loss: Metric
    error: Metric
    auc: Metric
    average_precision: Metric

    @classmethod
    def from_target_format(cls, *, is_per_column: bool) -> "ClassMetrics":
        """Return the metrics for class indices, or if `is_per_column` for targets in [0, 1]."""
        if is_per_column:
            return cls(
                metrics.CROSS_ENTROPY,
                metrics.LABEL_ERROR,
                metrics.LABEL_AUC,
                metrics.LABEL_AVERAGE_PRECISION,
            )
        return cls(metrics.LOG_LOSS, metrics.ERROR, metrics.AUC, metrics.AVERAGE_PRECISION)

    def to_registry(
        self, log_losses: Sequence[str], errors: Sequence[str], average_precision: str
    ) -> dict[str, Metric]:
        """Return the metrics under the names that one library uses for them."""
        return {
            **dict.fromkeys(log_losses, self.log_loss),
            **dict.fromkeys(errors, self.error),
            "auc": self.auc,
            average_precision: self.average_precision,
        }


def create_top_k_metrics(
    name: str, create_metric: Callable[[int | None], Metric]
) -> MetricRegistry:
    """Return registry entries for the ranking metric `name`, and `name@k` for the top k rows."""

    def create_top_k_metric(k: str) -> Metric:
        if int(k) < 1:
            raise ValueError(k)
        return create_metric(int(k))

    return {name: create_metric(None), f"{name}@": create_top_k_metric}


def create_metric_evaluator(name: str, metric: Metric) -> Evaluator:
    """Return an evaluator of `metric` that reports its value as `name`.

    An undefined metric is NaN, which is an error only if early stopping monitors it.
    """

    def evaluate(rows: Dataset, _scores: Floats, predictions: Floats) -> list[EvalResult]:
        try:
            value = metric.evaluate(rows.y, predictions, rows.weights)
        except UndefinedMetricError as error:
            return [
                EvalResult(name, math.nan, metric.is_higher_better, undefined_reason=str(error))
            ]
        return [EvalResult(name, value, metric.is_higher_better)]

    return evaluate


def create_named_evaluator(
    name: object, registry: MetricRegistry, parameter: str = "eval_metric"
) -> Evaluator:
    """Return the evaluator of the metric `name` in `registry`. Errors refer to `parameter`."""
    if isinstance(name, str):
        stem, at, suffix = name.partition("@")
        entry = registry.get(stem + at)
        if isinstance(entry, Metric):
            return create_metric_evaluator(name, entry)
        if entry:
            try:
                return create_metric_evaluator(name, entry(suffix))
            except ValueError:
                raise ValueError(f"{parameter} has {name!r}, whose @ suffix is invalid.") from None
    names = [name + "k" * name.endswith("@") for name in registry]
    raise ValueError(f"{parameter} must be one of {names}, a function or a list; got {name!r}.")


@dataclass
class FunctionEvaluator:
    """Evaluates `function(y_true, y_pred)` or a scorer, on all rows or on each query.

    The direction is the function's `greater_is_better`, or else is inferred on the first dataset
    where the value is not NaN. If inference fails, higher is better if `is_named_as_score`.
    """

    function: Callable[..., Any]
    target: TargetSpec
    takes_scores: bool = False
    takes_labels: bool = False
    is_named_as_score: bool = False
    custom_loss: CustomObjective | None = None
    _is_higher_better: bool | None = field(default=None, init=False)
    _has_resolved_direction: bool = field(default=False, init=False)

    @property
    def name(self) -> str:
        if is_scorer(self.function):
            return get_scorer_name(self.function)
        return getattr(self.function, "__name__", type(self.function).__name__)

    def __call__(self, rows: Dataset, scores: Floats, predictions: Floats) -> list[EvalResult]:
        output = Probe(scores, predictions)
        value = self._evaluate(rows, output)
        if not (self._has_resolved_direction or math.isnan(value)):
            self._is_higher_better = self._resolve_direction(rows, output)
            self._has_resolved_direction = True
        return [EvalResult(self.name, value, self._is_higher_better)]

    def _resolve_direction(self, rows: Dataset, output: Probe) -> bool | None:
        function = self.function
        while isinstance(function, partial) and not hasattr(function, "greater_is_better"):
            function = function.func
        if is_scorer(function):
            return True
        if hasattr(function, "greater_is_better"):
            return bool(function.greater_is_better)
        probes = self._create_probes(rows, output)
        is_higher_better = infer_is_higher_better(partial(self._evaluate, rows), probes)
        return True if is_higher_better is None and self.is_named_as_score else is_higher_better

    def _create_probes(self, rows: Dataset, output: Probe) -> list[Probe]:
        if self.custom_loss and self.target.classes is None:
            with contextlib.suppress(Exception):  # the loss may accept only the training rows
                return create_gradient_probes(self.custom_loss, rows, output.scores)
        return create_target_probes(self.target, rows, output)

    def _evaluate(self, rows: Dataset, output: Probe) -> float:
        if isinstance(rows.y, QueryGroups):
            value = _mean_over_queries(
                self._evaluate_query, rows.y, output.predictions, rows.weights
            )
        elif rows.weights is None:
            value = self._call_function(rows.y, output)
        elif takes_argument(self.function, "sample_weight"):
            value = self._call_function(rows.y, output, sample_weight=rows.weights.copy())
        else:
            raise TypeError(
                f"Validation rows have weights, but eval_metric {self.name!r} takes no "
                "sample_weight."
            )
        return _check_metric_value(self.name, value)

    def _evaluate_query(self, labels: Floats, predictions: Floats) -> Any:
        return self._call_function(labels, Probe(predictions[np.newaxis], predictions))

    def _call_function(self, encoded_y: Array, output: Probe, **weights: Floats) -> Any:
        target, (scores, predictions) = self.target, output
        classes = None if target.is_multilabel else target.classes
        y = copy_user_targets(encoded_y) if classes is None else classes[encoded_y]
        if is_scorer(self.function):
            return evaluate_scorer(self.function, target, y, scores, predictions, **weights)
        if classes is not None and self.takes_labels:
            return self.function(y, classes[predictions.argmax(axis=1)], **weights)
        y_pred = copy_user_predictions(target, scores if self.takes_scores else None, predictions)
        return self.function(y, y_pred, **weights)


def wrap_with_allgather(evaluator: Evaluator) -> Evaluator:
    """Wrap `evaluator` to run on rank 0 with the rows of all ranks, and broadcast its result."""

    def evaluate_global(rows: Dataset, scores: Floats, predictions: Floats) -> Iterable[EvalResult]:
        global_rows = Dataset(
            None,
            None,
            communicator.allgather_concat(rows.y),
            communicator.allgather_concat(rows.weights),
        )
        scores = communicator.allgather_concat(scores, axis=1)
        predictions = communicator.allgather_concat(predictions)
        return communicator.allgather(
            [] if communicator.get_rank() else list(evaluator(global_rows, scores, predictions))
        )[0]

    return evaluate_global


def _mean_over_queries(
    function: Callable[..., Any], y: QueryGroups, scores: Floats, weights: Floats | None
) -> float:
    """Return the weighted mean of `function` over the queries that have at least two rows."""
    queries = [rows for rows in np.split(y.rows, y.query_offsets[1:-1]) if len(rows) > 1]
    if not queries:
        return np.nan
    values = [function(y.labels[rows], scores[rows]) for rows in queries]
    query_weights = None if weights is None else [weights[rows].mean() for rows in queries]
    return float(np.average(values, weights=query_weights))


def create_eval_result(name: str, value: Any, is_higher_better: Any) -> EvalResult:
    return EvalResult(name, _check_metric_value(name, value), bool(is_higher_better))


def _check_metric_value(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"eval_metric {name!r} must return a number; got {value!r}.")
    return float(value)


def copy_user_targets(y: Array | QueryGroups) -> Floats:
    """Return a float copy of `y`, since a user function may modify its arguments."""
    return np.array(get_target_values(y), float)


def copy_user_predictions(target: TargetSpec, scores: Floats | None, predictions: Floats) -> Floats:
    """Return a copy of `scores`, or of `predictions` if `scores` is None.

    For a binary target, only the probability of the positive class is returned.
    """
    if scores is not None:
        return np.array(to_user_shape(scores))
    is_binary = target.n_classes == 2 and not target.is_multilabel
    return np.array(predictions[:, 1] if is_binary else predictions)


def takes_argument(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(
        parameter.name == name or parameter.kind is parameter.VAR_KEYWORD
        for parameter in parameters
    )
