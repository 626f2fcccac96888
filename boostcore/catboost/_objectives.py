"""CatBoost's objective and metric names, which may have a parameter: "Quantile:alpha=0.9"."""

import itertools
import re
from collections.abc import Callable, Mapping

from boostcore import _objectives as losses
from boostcore._estimators.data import TargetSpec
from boostcore._estimators.evaluators import ClassMetrics, MetricRegistry
from boostcore._estimators.gradient import create_log_loss
from boostcore._metrics import metrics
from boostcore._objectives import Objective

# The parameter's name, its default, and a factory that returns None for out-of-range values.
LossSpec = tuple[str, str | None, Callable[..., Objective | None]]


def _create_quantile_objective(*quantiles: float) -> Objective | None:
    are_increasing = all(a < b for a, b in itertools.pairwise([0, *quantiles, 1]))
    return losses.Quantile(quantiles) if are_increasing else None


UNPARAMETERIZED_LOSSES: dict[str, Objective] = {
    "RMSE": losses.SquaredError(),
    "MultiRMSE": losses.SquaredError(),
    "MAE": losses.SmoothedAbsoluteError(),
    "Poisson": losses.Poisson(),
}
PARAMETERIZED_LOSSES: Mapping[str, LossSpec] = {
    "Quantile": ("alpha", "0.5", lambda quantile: _create_quantile_objective(quantile)),
    "MultiQuantile": ("alpha", None, _create_quantile_objective),
    "Huber": ("delta", None, lambda delta: losses.Huber(delta) if 0 < delta < 1e150 else None),
    "Tweedie": ("variance_power", None, lambda p: losses.Tweedie(p) if 1 < p < 2 else None),
}
REGRESSION_LOSS_NAMES = [
    *UNPARAMETERIZED_LOSSES,
    *(f"{name}:{spec[0]}=..." for name, spec in PARAMETERIZED_LOSSES.items()),
]


def parse_regression_objective(text: object) -> Objective | None:
    """Return the objective that `text` specifies, or None if `text` is invalid."""
    match = re.fullmatch(r"(\w+)(?::(\w+)=(.+))?", text) if isinstance(text, str) else None
    if not match or match[1] not in PARAMETERIZED_LOSSES:
        return UNPARAMETERIZED_LOSSES.get(match[0]) if match else None
    parameter, default, create_objective = PARAMETERIZED_LOSSES[match[1]]
    numbers = match[3] if match[2] == parameter else None if match[2] else default
    try:
        return create_objective(*map(float, numbers.split(","))) if numbers else None
    except (TypeError, ValueError):
        return None


def create_classification_objectives(target: TargetSpec) -> dict[str, Objective]:
    """Return the objectives that support `target`, by name. The first is the default."""
    if target.is_multilabel:
        return dict.fromkeys(["MultiLogloss", "MultiCrossEntropy"], create_log_loss(target))
    names = ["Logloss", "CrossEntropy", "MultiClass"] if target.n_classes == 2 else ["MultiClass"]
    return dict.fromkeys(names, create_log_loss(target, hess_factor=1.0))


def create_classification_metrics(target: TargetSpec) -> MetricRegistry:
    choices = ClassMetrics.from_target_format(is_per_column=target.is_multilabel)
    registry = dict.fromkeys(create_classification_objectives(target), choices.log_loss)
    registry |= {"AUC": choices.auc, "PRAUC": choices.average_precision}
    if target.is_multilabel:
        return registry | {"HammingLoss": choices.error}
    registry |= {"Accuracy": metrics.ACCURACY, "ZeroOneLoss": choices.error}
    if target.n_classes == 2:
        registry |= {"F1": metrics.F1, "Precision": metrics.PRECISION, "Recall": metrics.RECALL}
    return registry


REGRESSION_METRICS: MetricRegistry = {
    "RMSE": metrics.RMSE,
    "MultiRMSE": metrics.RMSE,
    "MAE": metrics.MAE,
    "MAPE": metrics.LIGHTGBM_MAPE,  # both divide by max(1, |y|)
    "R2": metrics.R2,
    "Poisson": metrics.LIGHTGBM_POISSON,  # both omit the log-factorial term
}
