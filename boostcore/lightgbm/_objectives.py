"""LightGBM's objective and metric names."""

import math
from numbers import Real
from typing import Any

import numpy as np

from boostcore import _objectives as losses
from boostcore._data.query_groups import Gain
from boostcore._estimators.compatibility import (
    adapt_metrics_to_classifier,
    adapt_metrics_to_regressor,
)
from boostcore._estimators.data import TargetSpec
from boostcore._estimators.evaluators import ClassMetrics, MetricRegistry
from boostcore._estimators.gradient import ObjectiveSpec, create_log_loss
from boostcore._estimators.params import ParamReader, as_list, coerce_integer
from boostcore._metrics import metrics
from boostcore._metrics.metrics import Metric
from boostcore._objectives import Objective
from boostcore._objectives.compatibility import OneVsRest, RelativeError

NO_METRIC = "none", "na", "null", "custom"
# Aliases of objectives and metrics. Results are recorded under the canonical name, the key.
ALIASES = {
    "l2": ["regression", "regression_l2", "mse", "mean_squared_error"],
    "rmse": ["l2_root", "root_mean_squared_error"],
    "l1": ["regression_l1", "mae", "mean_absolute_error"],
    "mape": ["mean_absolute_percentage_error"],
    "cross_entropy": ["xentropy"],
    "ndcg": ["lambdarank"],
    "map": ["mean_average_precision"],
}
CANONICAL_NAMES = {other: canonical for canonical, others in ALIASES.items() for other in others}
ONE_VS_REST_NAMES = "multiclassova", "multiclass_ova", "ova", "ovr"
LOG_LOSSES = (
    "logloss",
    "binary",
    "binary_logloss",
    "multiclass",
    "softmax",
    "multi_logloss",
    *ONE_VS_REST_NAMES,
)
ERRORS = "error", "binary_error", "multi_error"
BASIC_METRICS = {"l2": metrics.MSE, "rmse": metrics.RMSE, "l1": metrics.MAE}
# LightGBM's log loss metrics clip probabilities to these minimums.
MIN_PROBABILITIES = {"binary_logloss": 1e-15, "cross_entropy": 1e-12}


def create_classification_objectives(
    params: ParamReader, target: TargetSpec
) -> dict[str | None, ObjectiveSpec]:
    name, binary_names = params["objective"], ("binary", "cross_entropy", "xentropy")
    if name in binary_names and target.n_classes > 2:
        raise ValueError(f"objective is {name!r}, but y has {target.n_classes} classes.")
    names = None, *binary_names, "multiclass", "softmax"
    loss = create_log_loss(target)
    one_vs_rest = OneVsRest(target.n_classes) if target.n_classes > 2 else loss
    return {
        **dict.fromkeys(names, ObjectiveSpec(loss, "logloss")),
        **dict.fromkeys(ONE_VS_REST_NAMES, ObjectiveSpec(one_vs_rest, "logloss")),
    }


def create_regression_objectives(params: ParamReader) -> dict[str | None, ObjectiveSpec]:
    if params["objective"] == "quantile":
        params.get_in_open_interval("alpha", 0, 1)
    alpha, power = params.get_positive("alpha"), params.get_float("tweedie_variance_power", 1, 2)
    hess_factor = math.exp(params.get_float("poisson_max_delta_step", 0, 100))
    by_metric: dict[str, Objective] = {
        "l2": losses.SquaredError(),
        "rmse": losses.SquaredError(),
        "l1": losses.SmoothedAbsoluteError(),
        "mape": RelativeError(),
        "huber": losses.Huber(alpha),
        "quantile": losses.Quantile((alpha,)),
        "poisson": losses.Poisson(hess_factor),
        "gamma": losses.Gamma(),
        "tweedie": losses.Tweedie(power),
        "cross_entropy": losses.CrossEntropy(),
    }
    choices: dict[str | None, ObjectiveSpec] = {
        name: ObjectiveSpec(loss, canonical)
        for canonical, loss in by_metric.items()
        for name in (canonical, *ALIASES.get(canonical, ()))
    }
    return choices | {
        None: choices["l2"],
        "binary": ObjectiveSpec(losses.CrossEntropy(), "logloss"),
    }


def create_ranking_objectives(params: ParamReader) -> dict[str | None, ObjectiveSpec]:
    loss = losses.LambdaRank.from_lightgbm_params(
        params.get_int("lambdarank_truncation_level", 1),
        params.get_bool("lambdarank_norm"),
        params.get_float("sigmoid", 1e-20, 1e20),
        read_gain(params),
    )
    return dict.fromkeys([None, "lambdarank"], ObjectiveSpec(loss, "ndcg"))


def read_gain(params: ParamReader) -> Gain:
    if params["label_gain"] is None:
        return "exponential"
    gains = np.ravel(params["label_gain"]).tolist()
    are_numbers = len(gains) > 1 and all(isinstance(item, Real) for item in gains)
    if not (are_numbers and all(0 <= item < 1e100 for item in gains) and sorted(gains) == gains):
        params.raise_invalid(
            "label_gain", "a sorted list of non-negative numbers, one per relevance label"
        )
    return tuple(map(float, gains))


def create_regression_metrics(
    params: ParamReader, target: TargetSpec, loss: Objective
) -> MetricRegistry:
    label_metrics = _create_label_metrics(target, is_per_column=True)
    if loss.name != "cross_entropy":
        for name, floor in MIN_PROBABILITIES.items():
            label_metrics[name] = metrics.create_floored_cross_entropy_metric(floor)
    return {
        **BASIC_METRICS,
        "mape": metrics.LIGHTGBM_MAPE,
        "r2": metrics.R2,
        "huber": metrics.create_huber_metric(params["alpha"]),
        "quantile": metrics.create_pinball_metric((params["alpha"],)),
        "poisson": metrics.LIGHTGBM_POISSON,
        "gamma": metrics.GAMMA_NLL,
        "gamma_deviance": metrics.LIGHTGBM_GAMMA_DEVIANCE,
        "tweedie": metrics.create_tweedie_nll_metric(params["tweedie_variance_power"]),
        **adapt_metrics_to_regressor(label_metrics),
    }


def create_classification_metrics(target: TargetSpec) -> MetricRegistry:
    return {
        **_create_label_metrics(target, is_per_column=target.is_multilabel),
        **adapt_metrics_to_classifier(target, BASIC_METRICS),
    }


def _create_label_metrics(target: TargetSpec, *, is_per_column: bool) -> dict[str, Metric]:
    loss_name, error_name = _get_class_metric_names(target)
    class_metrics = ClassMetrics.from_target_format(is_per_column=is_per_column)
    return class_metrics.to_registry(
        [loss_name, "cross_entropy"], [error_name], "average_precision"
    )


def get_canonical_metric_name(entry: Any, target: TargetSpec) -> Any:
    """Return the name of the metric `entry` in the registry and in `evals_result_`."""
    if not isinstance(entry, str):
        return entry
    loss_name, error_name = _get_class_metric_names(target)
    if entry in LOG_LOSSES:
        return loss_name
    return error_name if entry in ERRORS else CANONICAL_NAMES.get(entry, entry)


def _get_class_metric_names(target: TargetSpec) -> tuple[str, str]:
    kind = "multi" if target.n_classes > 2 else "binary"
    return f"{kind}_logloss", f"{kind}_error"


def resolve_metrics(params: ParamReader, eval_metric: Any, default: str | None = None) -> list[Any]:
    """Return the metrics of `eval_metric`, and of the parameter `metric` or else `default`."""
    listed = _parse_metric_list(params["metric"]) or [default]
    added = _parse_metric_list(eval_metric)
    names = [item for item in added if not callable(item) and item not in listed] + listed
    return [item for item in names if item not in NO_METRIC] + [*filter(callable, added)]


def resolve_ranking_metrics(params: ParamReader, eval_metric: Any, eval_at: Any) -> list[Any]:
    """Return the metrics, with "ndcg" and "map" expanded for each cutoff in `eval_at`."""
    entries: list[Any] = []
    cutoffs = eval_at if params["eval_at"] is None else params["eval_at"]
    cutoffs = list(map(coerce_integer, np.ravel(cutoffs).tolist()))
    if not (cutoffs and all(isinstance(k, int) and k > 0 for k in cutoffs)):
        raise ValueError(
            f"{params.get_user_name('eval_at')} must list counts above 0; got {cutoffs!r}."
        )
    for entry in resolve_metrics(params, eval_metric, "ndcg"):
        name = CANONICAL_NAMES.get(entry, entry) if isinstance(entry, str) else entry
        entries += [f"{name}@{k}" for k in sorted(cutoffs)] if name in ("ndcg", "map") else [entry]
    return entries


def _parse_metric_list(value: Any) -> list[Any]:
    """Split `value` into metrics. Names are case-insensitive and may be comma-separated."""
    entries: list[Any] = []
    for item in as_list(value):
        entries += item.lower().replace(",", " ").split() if isinstance(item, str) else [item]
    return entries
