"""Evaluation metrics, computed from predicted targets or class probabilities.

With multiple outputs or labels, a metric is the mean over them. A ranking metric is the mean over
the queries, each weighted by the mean weight of its rows.
"""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln

from boostcore._data.query_groups import Gain, QueryGroups
from boostcore._kernels.objective.ranking import argsort_by_query
from boostcore._runtime import communicator
from boostcore._runtime.reductions import (
    compute_reproducible_sum,
    compute_root_mean_square,
    compute_weighted_mean,
    scale_to_bits,
)
from boostcore._runtime.typing import Array, Floats, Integers

TINY = 1e-300  # replaces 0 in a logarithm or a divisor
MIN_COMPLEMENT = 1e-16  # floor on 1 - p, for a probability that has rounded to 1

MetricFunction = Callable[[Any, Floats, Floats | None], float]  # (y, predictions, weights)


class UndefinedMetricError(ValueError):
    """The metric has no value for these targets, whatever the predictions are."""


@dataclass(frozen=True)
class Metric:
    evaluate: MetricFunction
    is_higher_better: bool = False


def _average_outputs(
    evaluate: MetricFunction, y: Array, predictions: Floats, weights: Floats | None
) -> float:
    """Return the mean of `evaluate` over the outputs. A single column of `y` is broadcast."""
    columns = np.broadcast_arrays(np.atleast_2d(y.T), np.atleast_2d(predictions.T))
    values = [evaluate(y_true, y_pred, weights) for y_true, y_pred in zip(*columns, strict=True)]
    return math.fsum(values) / len(values)


def _average_rows(
    row_loss: Callable[[Array, Floats], Floats],
    y: Array,
    predictions: Floats,
    weights: Floats | None,
) -> float:
    return compute_weighted_mean(row_loss(y, predictions), weights)


def _create_per_output_metric(evaluate: MetricFunction, is_higher_better: bool = False) -> Metric:
    return Metric(partial(_average_outputs, evaluate), is_higher_better)


def create_balanced_metric(loss: Metric) -> Metric:
    """Return the geometric mean of `loss` over the outputs, which is invariant to their scales."""

    def evaluate(y: Array, predictions: Floats, weights: Floats | None) -> float:
        losses = [loss.evaluate(*pair, weights) for pair in zip(y.T, predictions.T, strict=True)]
        return statistics.geometric_mean([value for value in losses if value > 0] or [TINY])

    return Metric(evaluate)


def _create_mean_metric(row_loss: Callable[..., Floats], *parameters: float) -> Metric:
    """Return the metric that averages `row_loss(*parameters, y, predictions)`."""
    return _create_per_output_metric(partial(_average_rows, partial(row_loss, *parameters)))


# Regression.


def _rmse(y: Array, predictions: Floats, weights: Floats | None) -> float:
    """Return the root of the mean over both rows and outputs, as XGBoost does."""
    return compute_root_mean_square((predictions.T - y.T).T, weights)


def _mse(y: Array, predictions: Floats, weights: Floats | None) -> float:
    return _rmse(y, predictions, weights) ** 2


def _rmsle(y: Array, predictions: Floats, weights: Floats | None) -> float:
    if communicator.allreduce_sum((y <= -1).any()):
        raise UndefinedMetricError(
            "eval_metric 'rmsle' needs targets above -1 in the validation data."
        )
    return _rmse(np.log1p(y), np.log1p(np.maximum(predictions, MIN_COMPLEMENT - 1)), weights)


def _r2(y: Array, predictions: Floats, weights: Floats | None) -> float:
    error, centred = _rmse(y, predictions, weights), y - communicator.allgather_concat(y[:1])[0]
    std = compute_root_mean_square(centred - compute_weighted_mean(centred, weights), weights)
    if not std:
        raise UndefinedMetricError("R² needs validation targets that are not all equal.")
    return 1 - (error / std) ** 2


def _absolute_error(y: Array, predictions: Floats) -> Floats:
    return np.abs(predictions - y)


def _relative_error(min_denominator: float, y: Array, predictions: Floats) -> Floats:
    return np.abs(predictions - y) / np.maximum(np.abs(y), min_denominator)


def _pinball(
    quantiles: tuple[float, ...], y: Array, predictions: Floats, weights: Floats | None
) -> float:
    errors = np.atleast_2d(y.T - predictions.T)
    quantile = np.array(quantiles)[:, np.newaxis]
    return compute_weighted_mean((errors * (quantile - (errors < 0))).mean(axis=0), weights)


def _huber(delta: float, y: Array, predictions: Floats) -> Floats:
    abs_errors = np.abs(predictions - y)
    clipped = np.minimum(abs_errors, delta)
    return clipped * (abs_errors - clipped / 2)


def _pseudo_huber(slope: float, y: Array, predictions: Floats) -> Floats:
    errors = predictions - y
    return errors * (errors / (1 + np.hypot(1, errors / slope)))


def _tweedie_nll(power: float, y: Array, predictions: Floats) -> Floats:
    """Return the negative log-likelihood of each row, without the terms that depend only on `y`."""
    means = np.maximum(predictions, TINY)
    if power == 1:
        return means - y * np.log(means)
    if power == 2:
        return y / means + np.log(means)
    return means ** (1 - power) * (means / (2 - power) - y / (1 - power))


def _tweedie_deviance(power: float, y: Array, predictions: Floats) -> Floats:
    if communicator.allreduce_sum((y <= 0 if power == 2 else y < 0).any()):
        valid_range = "above 0" if power == 2 else "of 0 or more"
        raise UndefinedMetricError(
            f"A deviance of power {power:g} needs validation targets {valid_range}."
        )
    return 2 * (_tweedie_nll(power, y, predictions) - (y > 0) * _tweedie_nll(power, y, y))


def _poisson_nll(y: Array, predictions: Floats) -> Floats:
    return _tweedie_nll(1, y, predictions) + gammaln(y + 1)


def _summed_gamma_deviance(y: Array, predictions: Floats, weights: Floats | None) -> float:
    total = (
        communicator.allreduce_sum(len(y)) if weights is None else compute_reproducible_sum(weights)
    )
    return GAMMA_DEVIANCE.evaluate(y, predictions, weights) * total


def create_pinball_metric(quantiles: tuple[float, ...]) -> Metric:
    """Return the mean pinball loss over `quantiles`, with one prediction column per quantile."""
    return Metric(partial(_pinball, quantiles))


def create_huber_metric(delta: float) -> Metric:
    return _create_mean_metric(_huber, delta)


def create_pseudo_huber_metric(slope: float) -> Metric:
    return _create_mean_metric(_pseudo_huber, slope)


def create_tweedie_deviance_metric(power: float) -> Metric:
    return _create_mean_metric(_tweedie_deviance, power)


def create_tweedie_nll_metric(power: float) -> Metric:
    """Return XGBoost's `tweedie-nloglik`, which is LightGBM's `tweedie`."""
    return _create_mean_metric(_tweedie_nll, power)


MSE = Metric(_mse)
RMSE = Metric(_rmse)
RMSLE = Metric(_rmsle)
MAE = _create_mean_metric(_absolute_error)
MAPE = _create_mean_metric(_relative_error, float(np.finfo(float).eps))
R2 = _create_per_output_metric(_r2, is_higher_better=True)
POISSON_DEVIANCE = create_tweedie_deviance_metric(1)
GAMMA_DEVIANCE = create_tweedie_deviance_metric(2)
POISSON_NLL = _create_mean_metric(_poisson_nll)
GAMMA_NLL = create_tweedie_nll_metric(2)

# LightGBM defines these metrics differently.
LIGHTGBM_MAPE = _create_mean_metric(_relative_error, 1.0)
LIGHTGBM_POISSON = create_tweedie_nll_metric(1)
LIGHTGBM_GAMMA_DEVIANCE = Metric(_summed_gamma_deviance)


# Classification. `y` holds class labels, or for multilabel metrics indicators or probabilities with
# the shape of the predictions.


def get_label_probabilities(y: Array, probabilities: Floats) -> Floats:
    """Return `probabilities[i, y[i]]` for each row i."""
    return probabilities.ravel().take(np.arange(len(y)) * probabilities.shape[1] + y)


def _log_loss(y: Array, probabilities: Floats, weights: Floats | None) -> float:
    return -compute_weighted_mean(
        np.log(np.maximum(get_label_probabilities(y, probabilities), TINY)), weights
    )


def _exponential(y: Array, probabilities: Floats, weights: Floats | None) -> float:
    label_probability = np.maximum(get_label_probabilities(y, probabilities), TINY)
    return compute_weighted_mean(
        np.sqrt(get_label_probabilities(1 - y, probabilities) / label_probability), weights
    )


def _error(y: Array, probabilities: Floats, weights: Floats | None) -> float:
    return compute_weighted_mean((probabilities.argmax(axis=1) != y).astype(float), weights)


def _accuracy(y: Array, probabilities: Floats, weights: Floats | None) -> float:
    return 1 - _error(y, probabilities, weights)


def _f_score(
    recall_weight: float, y: Array, probabilities: Floats, weights: Floats | None
) -> float:
    """Return the F-score of class 1: precision at `recall_weight` 0, F1 at 0.5, recall at 1."""
    if not communicator.allreduce_sum(y.any()):
        raise UndefinedMetricError(
            "Precision, recall and F1 need rows of the positive class in the validation data."
        )
    predicted_labels = probabilities.argmax(axis=1)
    hits = compute_weighted_mean((y * predicted_labels).astype(float), weights)
    return hits and hits / compute_weighted_mean(
        recall_weight * y + (1 - recall_weight) * predicted_labels, weights
    )


def _brier(y: Array, probabilities: Floats, weights: Floats | None) -> float:
    """Return the Brier score, summed over classes but halved for two, as in scikit-learn."""
    n_classes = probabilities.shape[1]
    mean = _mse(y[:, np.newaxis] == np.arange(n_classes), probabilities, weights)
    return mean if n_classes == 2 else mean * n_classes


def _cross_entropy(
    min_positive: float, min_negative: float, y: Array, probabilities: Floats
) -> Floats:
    positive, negative = (
        np.maximum(probabilities, min_positive),
        np.maximum(1 - probabilities, min_negative),
    )
    return (y - 1) * np.log(negative) - y * np.log(positive)


def _label_error(threshold: float, y: Array, probabilities: Floats) -> Floats:
    return np.where(probabilities > threshold, 1 - y, y)


def _compute_cumulative_weights(
    name: str, y: Array, scores: Floats, weights: Floats | None
) -> tuple[Floats, Floats]:
    """Return the positive and negative weight at or above each distinct score, descending."""
    y, scores, weights = map(communicator.allgather_concat, (y, scores, weights))
    order = np.argsort(scores)[::-1]
    ranked, positive = scores[order], y[order].astype(float, copy=False)
    negative = 1 - positive
    if weights is not None:
        weights, _ = scale_to_bits(weights[order], 0)
        positive, negative = positive * weights, negative * weights
    ends = np.flatnonzero(np.r_[ranked[1:] != ranked[:-1], True])
    positive, negative = positive.cumsum()[ends], negative.cumsum()[ends]
    if not (positive[-1] and negative[-1]):
        raise UndefinedMetricError(
            f"eval_metric {name!r} needs rows of every class in the validation data."
        )
    return positive, negative


def _auc(y: Array, scores: Floats, weights: Floats | None) -> float:
    positive, negative = _compute_cumulative_weights("auc", y, scores, weights)
    area = np.trapezoid(np.r_[0, positive], np.r_[0, negative])
    return float(area / (positive[-1] * negative[-1]))


def _average_precision(y: Array, scores: Floats, weights: Floats | None) -> float:
    positive, negative = _compute_cumulative_weights("average_precision", y, scores, weights)
    precision = positive / np.maximum(positive + negative, TINY)
    return float((np.diff(positive, prepend=0) * precision).sum() / positive[-1])


def _average_one_vs_rest(
    evaluate: MetricFunction, y: Array, probabilities: Floats, weights: Floats | None
) -> float:
    """Return `evaluate` for class 1 if binary, and otherwise its one-vs-rest macro average."""
    n_classes = probabilities.shape[1]
    labels = [1] if n_classes == 2 else range(n_classes)
    return float(np.mean([evaluate(y == k, probabilities[:, k], weights) for k in labels]))


def create_floored_cross_entropy_metric(floor: float) -> Metric:
    """Return the cross-entropy with p and 1 - p floored at `floor`, for p outside [0, 1]."""
    return _create_mean_metric(_cross_entropy, floor, floor)


def create_threshold_error_metric(threshold: float) -> Metric:
    """Return the error rate when a prediction above `threshold` is classified as 1."""
    return _create_mean_metric(_label_error, threshold)


LOG_LOSS = Metric(_log_loss)
EXPONENTIAL = Metric(_exponential)
ERROR = Metric(_error)
ACCURACY = Metric(_accuracy, is_higher_better=True)
PRECISION = Metric(partial(_f_score, 0.0), is_higher_better=True)
F1 = Metric(partial(_f_score, 0.5), is_higher_better=True)
RECALL = Metric(partial(_f_score, 1.0), is_higher_better=True)
BRIER = Metric(_brier)
AUC = Metric(partial(_average_one_vs_rest, _auc), is_higher_better=True)
AVERAGE_PRECISION = Metric(partial(_average_one_vs_rest, _average_precision), is_higher_better=True)

CROSS_ENTROPY = _create_mean_metric(_cross_entropy, TINY, MIN_COMPLEMENT)
LABEL_ERROR = create_threshold_error_metric(0.5)
LABEL_AUC = _create_per_output_metric(_auc, is_higher_better=True)
LABEL_AVERAGE_PRECISION = _create_per_output_metric(_average_precision, is_higher_better=True)


# Ranking.


def _average_queries(
    y: QueryGroups, values: Floats, weights: Floats | None, empty_query_score: float | None
) -> float:
    """A query without a relevant row scores `empty_query_score`, or is excluded if that is None."""
    is_relevant = y.sum_by_query(y.grouped_labels) > 0
    query_weights = None if weights is None else y.sum_by_query(weights[y.rows]) / y.sizes
    if empty_query_score is not None:
        return compute_weighted_mean(
            np.where(is_relevant, values, empty_query_score), query_weights
        )
    if not is_relevant.any():
        raise UndefinedMetricError("NDCG and MAP need a query with a relevance label above 0.")
    return compute_weighted_mean(
        values[is_relevant], None if query_weights is None else query_weights[is_relevant]
    )


def _rank_rows(y: QueryGroups, scores: Floats) -> tuple[Integers, Integers]:
    """Return the order of `y.rows` by descending score in each query, and each rank's tie group."""
    order = argsort_by_query(y, np.ascontiguousarray(scores))
    ranked = scores[y.rows[order]]
    return order, np.cumsum((y.ranks == 0) | (ranked != np.roll(ranked, 1))) - 1


def _compute_ndcg(k: int | None, gain: Gain, y: QueryGroups, scores: Floats) -> Floats:
    order, tie = _rank_rows(y, scores)
    discounts = (np.bincount(tie, y.get_row_discounts(k)) / np.bincount(tie))[tie]
    gains = y.get_normalized_gains(gain, k)[order]
    return np.where(y.sum_by_query(gains) > 0, y.sum_by_query(gains * discounts), 1.0)


def _compute_average_precision(k: int | None, y: QueryGroups, scores: Floats) -> Floats:
    """Return each query's expected value over all orders of its tied rows."""
    k, (order, tie) = k or y.max_group_size, _rank_rows(y, scores)
    hits = (y.grouped_labels > 0)[order].astype(float)
    query_hits, tie_sizes = y.sum_by_query(hits), np.bincount(tie)
    tie_hits, tie_start = np.bincount(tie, hits)[tie], (tie_sizes.cumsum() - tie_sizes)[tie]
    # Given a hit at a rank, each earlier rank of its tie group is a hit with this probability.
    other_hit_probability = (tie_hits - 1) / np.maximum(tie_sizes[tie] - 1, 1)
    hits_before_tie = (hits.cumsum() - hits)[tie_start] - y.broadcast_to_rows(
        query_hits.cumsum() - query_hits
    )
    hit_count = hits_before_tie + 1 + (np.arange(len(y)) - tie_start) * other_hit_probability
    precisions = tie_hits / tie_sizes[tie] * (y.ranks < k) * hit_count / (y.ranks + 1)
    return y.sum_by_query(precisions) / query_hits.clip(1, k)


def _create_ranking_metric(
    compute_query_values: Callable[[QueryGroups, Floats], Floats], empty_query_score: float | None
) -> Metric:
    def evaluate(y: QueryGroups, scores: Floats, weights: Floats | None) -> float:
        return _average_queries(y, compute_query_values(y, scores), weights, empty_query_score)

    return Metric(evaluate, is_higher_better=True)


def create_ndcg_metric(
    k: int | None = None, gain: Gain = "exponential", empty_query_score: float | None = None
) -> Metric:
    """Return NDCG at `k`, or over all rows if `k` is None.

    Tied rows get the mean discount of their ranks. XGBoost and LightGBM keep ties in input order,
    which overrates the first rounds on data that is sorted by label.
    """
    return _create_ranking_metric(partial(_compute_ndcg, k, gain), empty_query_score)


def create_mean_average_precision_metric(
    k: int | None = None, empty_query_score: float | None = None
) -> Metric:
    """Return MAP at `k`. Labels above 0 are relevant, and the order of ties has no effect."""
    return _create_ranking_metric(partial(_compute_average_precision, k), empty_query_score)
