"""Builds `params_` and `fit_report_` from a finished fit."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from boostcore._auto.defaults import GROW_POLICIES
from boostcore._boosting.config import BoosterConfig
from boostcore._boosting.evaluation import Monitor
from boostcore._boosting.sampling import GossSampler, MinimalVarianceSampler
from boostcore._boosting.trainer import TrainingResult
from boostcore._boosting.training_config import HOLDOUT_NAME, TrainingConfig
from boostcore._data.folds import Fold
from boostcore._estimators.params import ParamReader
from boostcore._runtime import communicator

# These are omitted from `params_`: they either change only `n_estimators`, or change nothing.
RUN_PARAMETERS = {"early_stopping_rounds", "time_limit", "callbacks", "verbose", "n_jobs"}


def describe_params(
    params: ParamReader, changed: dict[str, Any], training_config: TrainingConfig, round_count: int
) -> dict[str, Any]:
    """Return constructor arguments for the same configuration, with `changed` from the defaults.

    A list has a value for each booster, and a tuple those of the first and the last round.
    """

    def get_range(get_value: Callable[[int], Any]) -> Any:
        first, last = get_value(0), get_value(round_count - 1)
        return first if first == last else (first, last)

    def describe_booster(config: BoosterConfig) -> dict[str, Any]:
        tree_params, split_params, sampler = config.tree_params, config.split_params, config.sampler
        return {
            "learning_rate": get_range(config.get_learning_rate),
            "growth": GROW_POLICIES[2 if tree_params.is_oblivious else not tree_params.is_leafwise],
            "max_leaves": get_range(config.get_max_leaves),
            "max_bins": config.max_bins,
            "random_cuts": split_params.random_threshold_fraction,
            "column_pairs": config.n_pairs,
            "min_samples_leaf": split_params.min_child_rows,
            "min_child_weight": split_params.min_child_hess,
            "reg_lambda": split_params.l2,
            "sampling": {GossSampler: "goss", MinimalVarianceSampler: "mvs"}.get(
                type(sampler), "uniform"
            ),
            "subsample": sampler.fraction if sampler else 1.0,
            "colsample_bytree": tree_params.colsample_bytree,
        }

    boosters = [
        describe_booster(config)
        for config in training_config.booster_configs[: training_config.final_booster_count]
    ]
    by_name = {name: [booster[name] for booster in boosters] for name in boosters[0]}
    resolved = {name: each if len(set(each)) > 1 else each[0] for name, each in by_name.items()}
    if training_config.booster_configs[
        0
    ].n_full_resolution_columns:  # a single number would hold for every column
        resolved["max_bins"] = by_name["max_bins"]
    if training_config.group_column is not None:
        changed = changed | {"groups": training_config.group_column}
    validation = params["validation"]
    if not isinstance(validation, str) or validation == "auto":
        validation = _count_fold_rows(training_config.folds)
    return {
        **{name: value for name, value in changed.items() if name not in RUN_PARAMETERS},
        "n_estimators": round_count,
        "n_members": len(boosters),
        "validation": validation,
        **resolved,
        # "auto" is a choice for each column, except in the booster that replaces the default mean.
        "category_encoding": "exact"
        if training_config.has_exact_categories
        else params["category_encoding"],
    }


def describe_fit(
    training_config: TrainingConfig, result: TrainingResult, monitor: Monitor
) -> dict[str, Any]:
    """Return `fit_report_`, whose keys `docs/defaults.md` lists."""
    shifts = result.intercept_shifts
    return asdict(training_config.report) | {
        "limits": list(training_config.report.limits),
        "fold_sizes": _count_fold_rows(training_config.backtest_folds or training_config.folds),
        "validation_metrics": {
            name: values[result.n_rounds - 1]
            for name, values in monitor.history.get(HOLDOUT_NAME, {}).items()
        },
        "stop_reason": monitor.stop_reason,
        "tree_factor": result.tree_factor,
        "intercept_shifts": [] if shifts is None else shifts.tolist(),
    }


def _count_fold_rows(folds: Sequence[Fold]) -> list[int]:
    return [communicator.allreduce_sum(len(fold.holdout)) for fold in folds]
