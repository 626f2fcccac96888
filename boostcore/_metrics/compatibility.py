"""Adapters for metrics that XGBoost and LightGBM also accept on another task."""

from dataclasses import replace

from boostcore._metrics.metrics import Metric
from boostcore._runtime.typing import Array, Floats


def adapt_to_positive_class(metric: Metric) -> Metric:
    """Return a metric that applies the regression `metric` to the probability of class 1."""

    def evaluate(y: Array, probabilities: Floats, weights: Floats | None) -> float:
        return metric.evaluate(y.astype(float), probabilities[:, 1], weights)

    return replace(metric, evaluate=evaluate)


def add_target_range_check(metric: Metric, name: str) -> Metric:
    """Return `metric` with a check that the targets are in [0, 1], for use by regressors."""

    def evaluate(y: Array, predictions: Floats, weights: Floats | None) -> float:
        if ((y < 0) | (y > 1)).any():
            raise ValueError(f"The metric {name!r} needs validation targets from 0 to 1.")
        return metric.evaluate(y, predictions, weights)

    return replace(metric, evaluate=evaluate)
