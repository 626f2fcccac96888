"""Each library's parameters for losses, samplers and constraints, with a matching test metric."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import huber
from sklearn import metrics
from tasks import Task

HUBER_DELTA = 1.0
QUANTILE = 0.9
POWER = 1.5


def compute_default_loss(task: Task, predictions: np.ndarray) -> float:
    if not task.is_classification:
        return metrics.root_mean_squared_error(task.y_test, predictions)
    predictions = predictions / predictions.sum(axis=1, keepdims=True, dtype=float)
    return metrics.log_loss(task.y_test, predictions, labels=np.unique(task.y_train))


def _on_target(measure: Callable[..., float], **options: Any) -> Callable[..., float]:
    return lambda task, predictions: measure(task.y_test, predictions.astype(float), **options)


def _inverse_ndcg(task: Task, scores: np.ndarray) -> float:
    """1 / NDCG@10 with exponential gains, so that lower is better here too."""
    by_query = (np.split(each, task.groups_test.cumsum()[:-1]) for each in (task.y_test, scores))
    return 1 / np.mean([
        metrics.ndcg_score([2**relevance - 1], [ranked], k=10)
        for relevance, ranked in zip(*by_query, strict=True)
        if len(relevance) > 1 and relevance.any()
    ])  # fmt: skip


@dataclass(frozen=True)
class Variant:
    """The parameters for each API, or None if it does not support the variant."""

    lightgbm: dict[str, Any] | None = field(default_factory=dict)
    xgboost: dict[str, Any] | None = field(default_factory=dict)
    loss: Callable[[Task, np.ndarray], float] = compute_default_loss


def _objective(lightgbm: str, xgboost: str, loss: Any, *extras: dict[str, Any]) -> Variant:
    lightgbm_params, xgboost_params = extras or ({}, {})
    return Variant(
        {"objective": lightgbm} | lightgbm_params, {"objective": xgboost} | xgboost_params, loss
    )


def variant(name: str, task: Task) -> Variant:
    return VARIANTS[name](task.X_train.shape[1])


def _monotone(n_columns: int) -> Variant:
    directions = [column % 3 - 1 for column in range(n_columns)]
    return Variant(
        {"monotone_constraints": directions}, {"monotone_constraints": tuple(directions)}
    )


def _interaction(n_columns: int) -> Variant:
    groups = [list(range(first, n_columns, 2)) for first in range(2)]
    return Variant({"interaction_constraints": groups}, {"interaction_constraints": str(groups)})


_deviance = partial(_on_target, metrics.mean_tweedie_deviance)
_FIXED = {
    "plain": Variant(),
    "absolute": _objective("l1", "reg:absoluteerror", _on_target(metrics.mean_absolute_error)),
    "huber": _objective(
        "huber",
        "reg:pseudohubererror",
        _on_target(lambda y, predictions: huber(HUBER_DELTA, y - predictions).mean()),
        {"alpha": HUBER_DELTA},
        {"huber_slope": HUBER_DELTA},
    ),
    "quantile": _objective(
        "quantile",
        "reg:quantileerror",
        _on_target(metrics.mean_pinball_loss, alpha=QUANTILE),
        {"alpha": QUANTILE},
        {"quantile_alpha": QUANTILE},
    ),
    "poisson": _objective("poisson", "count:poisson", _deviance(power=1)),
    "gamma": _objective("gamma", "reg:gamma", _deviance(power=2)),
    "tweedie": _objective(
        "tweedie", "reg:tweedie", _deviance(power=POWER), *[{"tweedie_variance_power": POWER}] * 2
    ),
    "lambdarank": _objective("lambdarank", "rank:ndcg", _inverse_ndcg),
    "pairwise": Variant(None, {"objective": "rank:pairwise"}, _inverse_ndcg),
    "goss": Variant({"data_sample_strategy": "goss"}, None),
    "mvs": Variant(None, {"sampling_method": "gradient_based", "subsample": 0.3}),
    "dart": Variant(
        {"boosting_type": "dart"}, {"booster": "dart", "rate_drop": 0.1, "skip_drop": 0.5}
    ),
}
# Each is made for a number of columns.
VARIANTS: dict[str, Callable[[int], Variant]] = {
    **{name: lambda _, fixed=fixed: fixed for name, fixed in _FIXED.items()},
    "monotone": _monotone,
    "interaction": _interaction,
}
