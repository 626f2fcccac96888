"""XGBoost's objective and metric names."""

import math

from boostcore import _objectives as losses
from boostcore._data.query_groups import Gain
from boostcore._estimators.compatibility import (
    adapt_metrics_to_classifier,
    adapt_metrics_to_regressor,
    get_scale_pos_weight,
)
from boostcore._estimators.data import TargetSpec
from boostcore._estimators.evaluators import ClassMetrics, MetricRegistry
from boostcore._estimators.gradient import ObjectiveSpec, create_log_loss
from boostcore._estimators.params import ParamReader
from boostcore._metrics import metrics
from boostcore._metrics.compatibility import adapt_to_positive_class, add_target_range_check
from boostcore._metrics.metrics import Metric
from boostcore._objectives import Objective
from boostcore._objectives.compatibility import WeightedCrossEntropy
from boostcore.xgboost._params import get_max_delta_step

MIN_PROBABILITY = 1e-16  # XGBoost's logloss clips probabilities to this minimum


def create_classification_objectives(
    params: ParamReader, target: TargetSpec
) -> dict[str | None, ObjectiveSpec]:
    metric = "mlogloss" if target.n_classes > 2 else "logloss"
    names = None, "binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax"
    loss = _create_cross_entropy(params) if target.is_multilabel else create_log_loss(target, 2.0)
    return dict.fromkeys(names, ObjectiveSpec(loss, metric))


def create_regression_objectives(params: ParamReader) -> dict[str | None, ObjectiveSpec]:
    power = params.get_float("tweedie_variance_power", 1, 2)
    step = min(get_max_delta_step(params, is_poisson=True), 100)
    squared = ObjectiveSpec(losses.SquaredError(), "rmse")
    return {
        **dict.fromkeys([None, "reg:squarederror", "reg:linear"], squared),
        "reg:squaredlogerror": ObjectiveSpec(losses.SquaredLogError(), "rmsle"),
        "reg:absoluteerror": ObjectiveSpec(losses.SmoothedAbsoluteError(), "mae"),
        "reg:pseudohubererror": ObjectiveSpec(
            losses.PseudoHuber(params.get_float("huber_slope", 1e-100, 1e100)), "mphe"
        ),
        "reg:quantileerror": ObjectiveSpec(losses.Quantile(_read_quantiles(params)), "quantile"),
        "reg:logistic": ObjectiveSpec(_create_cross_entropy(params), "rmse"),
        "binary:logistic": ObjectiveSpec(_create_cross_entropy(params), "logloss"),
        "count:poisson": ObjectiveSpec(losses.Poisson(math.exp(step)), "poisson-nloglik"),
        "reg:gamma": ObjectiveSpec(losses.Gamma(), "gamma-deviance"),
        "reg:tweedie": ObjectiveSpec(losses.Tweedie(power), f"tweedie-nloglik@{power:g}"),
    }


def _create_cross_entropy(params: ParamReader) -> Objective:
    weight = get_scale_pos_weight(params)
    return losses.CrossEntropy() if weight == 1 else WeightedCrossEntropy(weight)


def create_ranking_objectives(params: ParamReader) -> dict[str | None, ObjectiveSpec]:
    truncation_level = params.get_int("lambdarank_num_pair_per_sample", 1)
    flags = (
        params.get_bool("lambdarank_normalization"),
        params.get_bool("lambdarank_score_normalization"),
    )
    ndcg = losses.LambdaRank.from_xgboost_params(truncation_level, *flags, gain=read_gain(params))
    return {
        **dict.fromkeys([None, "rank:ndcg"], ObjectiveSpec(ndcg, f"ndcg@{truncation_level}")),
        "rank:pairwise": ObjectiveSpec(
            losses.Pairwise.from_xgboost_params(truncation_level, *flags),
            f"ndcg@{truncation_level}",
        ),
    }


def read_gain(params: ParamReader) -> Gain:
    return "exponential" if params.get_bool("ndcg_exp_gain") else "linear"


def _read_quantiles(params: ParamReader) -> tuple[float, ...]:
    is_unset = params["quantile_alpha"] is None and params["objective"] != "reg:quantileerror"
    return (0.5,) if is_unset else params.get_quantiles("quantile_alpha")


def create_regression_metrics(params: ParamReader, loss: Objective) -> MetricRegistry:
    quantile = {"quantile": metrics.create_pinball_metric(_read_quantiles(params))}
    if isinstance(loss, losses.Quantile) and len(loss.quantiles) > 1:
        return quantile
    label_metrics = ClassMetrics.from_target_format(is_per_column=True)
    if loss.name != "cross_entropy":
        label_metrics = label_metrics._replace(
            log_loss=metrics.create_floored_cross_entropy_metric(MIN_PROBABILITY)
        )
    return {
        "rmse": metrics.RMSE,
        "rmsle": metrics.RMSLE,
        "mae": metrics.MAE,
        "mape": metrics.MAPE,
        "mphe": metrics.create_pseudo_huber_metric(params["huber_slope"]),
        "poisson-nloglik": metrics.POISSON_NLL,
        "gamma-nloglik": metrics.GAMMA_NLL,
        "gamma-deviance": metrics.GAMMA_DEVIANCE,
        "tweedie-nloglik@": _create_tweedie_metric,
        **quantile,
        **adapt_metrics_to_regressor(_to_registry(label_metrics)),
        "error@": lambda text: add_target_range_check(_create_error_metric(text), f"error@{text}"),
    }


def create_classification_metrics(target: TargetSpec) -> MetricRegistry:
    registry: MetricRegistry = {
        **_to_registry(ClassMetrics.from_target_format(is_per_column=target.is_multilabel)),
        **adapt_metrics_to_classifier(target, {"rmse": metrics.RMSE, "mae": metrics.MAE}),
    }
    if target.is_multilabel:
        return {**registry, "error@": _create_error_metric}
    if target.n_classes == 2:
        return {
            **registry,
            "error@": lambda text: adapt_to_positive_class(_create_error_metric(text)),
        }
    return registry


def _to_registry(class_metrics: ClassMetrics) -> dict[str, Metric]:
    return class_metrics.to_registry(["logloss", "mlogloss"], ["error", "merror"], "aucpr")


def _create_error_metric(threshold: str) -> Metric:
    if not math.isfinite(float(threshold)):
        raise ValueError(threshold)
    return metrics.create_threshold_error_metric(float(threshold))


def _create_tweedie_metric(power: str) -> Metric:
    if not 1 <= float(power) <= 2:
        raise ValueError(power)
    return metrics.create_tweedie_nll_metric(float(power))
