"""Parses `callbacks` into an early stopping rule, a learning rate schedule and functions.

XGBoost's and LightGBM's callback objects are recognized by class name, so that neither library is
imported.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from numbers import Real
from typing import Any

from boostcore import callback as callback_api
from boostcore._boosting.checkpoint import FileCheckpointStore
from boostcore._boosting.config import EarlyStoppingRule
from boostcore._boosting.evaluation import RunOptions
from boostcore._boosting.training_config import HOLDOUT_NAME, TrainingConfig
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.params import MAX_MAGNITUDE, ParamReader, is_function
from boostcore._inputs.sizes import MAX_COUNT

StoppingCallback = callback_api.EarlyStopping | callback_api.LightGBMEarlyStopping
ScheduleCallback = callback_api.LearningRateScheduler | callback_api.ResetParameterCallback

CALLBACK_CONVERTERS: dict[str, Callable[[Any], object]] = {
    "lightgbm._EarlyStoppingCallback": lambda source: callback_api.early_stopping(
        source.stopping_rounds, source.first_metric_only, min_delta=source.min_delta
    ),
    "lightgbm._LogEvaluationCallback": lambda source: callback_api.log_evaluation(source.period),
    "lightgbm._RecordEvaluationCallback": lambda source: callback_api.record_evaluation(
        source.eval_result
    ),
    "lightgbm._ResetParameterCallback": lambda source: callback_api.reset_parameter(
        **source.kwargs
    ),
    "xgboost.EarlyStopping": lambda source: callback_api.EarlyStopping(
        rounds=source.rounds,
        metric_name=source.metric_name,
        data_name=source.data,
        maximize=source.maximize,
        min_delta=source._min_delta,
    ),
    "xgboost.EvaluationMonitor": lambda source: callback_api.EvaluationMonitor(
        period=source.period
    ),
    "xgboost.LearningRateScheduler": lambda source: callback_api.LearningRateScheduler(
        source.learning_rates
    ),
}


@dataclass(frozen=True)
class ParsedCallbacks:
    """The callbacks of one fit, grouped by purpose."""

    run_options: RunOptions
    stopping_rule: EarlyStoppingRule | None
    schedule_callback: ScheduleCallback | None

    @classmethod
    def from_arguments(
        cls, arguments: FitArguments, stopping: StoppingCallback | None
    ) -> "ParsedCallbacks":
        """Parse `arguments.callbacks`. An early stopping callback overrides `stopping`."""
        callbacks = [_convert_callback(callback) for callback in arguments.callbacks]
        functions = [
            entry
            for entry in callbacks
            if not isinstance(entry, StoppingCallback | ScheduleCallback | callback_api.Checkpoint)
        ]
        checkpoint = _get_single_callback(
            [entry for entry in callbacks if isinstance(entry, callback_api.Checkpoint)]
        )
        if checkpoint:
            ParamReader(checkpoint).get_non_negative("every_seconds")
        for function in functions:
            if not is_function(function):
                raise TypeError(
                    f"callbacks has {function!r}, which is neither a function of a "
                    "boostcore.callback.Progress nor one of the callbacks in that module."
                )
        run_options = RunOptions(
            callbacks=functions,
            checkpoint_store=partial(FileCheckpointStore, checkpoint) if checkpoint else None,
            time_limit=arguments.time_limit or math.inf,
            show_progress=arguments.show_progress,
        )
        stopping = (
            _get_single_callback(
                [entry for entry in callbacks if isinstance(entry, StoppingCallback)]
            )
            or stopping
        )
        rates = _get_single_callback(
            [entry for entry in callbacks if isinstance(entry, ScheduleCallback)]
        )
        return cls(
            run_options, _create_stopping_rule(stopping, arguments) if stopping else None, rates
        )

    def apply_to(self, training_config: TrainingConfig) -> TrainingConfig:
        """Return `training_config` with the stopping rule and schedule of the callbacks, if any."""
        if self.stopping_rule:
            training_config = replace(
                training_config, stopping_rule=self.stopping_rule, extra_rounds_factor=1.0
            )
        if self.schedule_callback:
            booster_configs = [
                replace(entry, schedule=self._create_schedule(entry.learning_rate, entry.n_rounds))
                for entry in training_config.booster_configs
            ]
            training_config = replace(training_config, booster_configs=booster_configs)
        return training_config

    def _create_schedule(self, first_rate: float, n_rounds: int) -> Callable[[int], float]:
        """Return a function from round index to learning rate.

        `LearningRateScheduler` lags by one round, as in XGBoost, so round 0 uses `first_rate`.
        """
        assert self.schedule_callback
        rates = self.schedule_callback.learning_rates
        lag = isinstance(self.schedule_callback, callback_api.LearningRateScheduler)
        if not callable(rates) and len(rates) < n_rounds - lag:
            raise ValueError(f"callbacks gives {len(rates)} learning rates for {n_rounds} rounds.")
        lookup = rates if callable(rates) else rates.__getitem__

        @cache  # a Checkpoint also reads the rates, and the function may be stateful
        def get_rate(round_index: int) -> float:
            rate: Any = first_rate if round_index < lag else lookup(round_index - lag)
            if not (isinstance(rate, Real) and 0 < float(rate) <= MAX_MAGNITUDE):
                raise ValueError(f"callbacks gives the learning rate {rate!r}; it must be above 0.")
            return float(rate)

        return get_rate


def _convert_callback(callback: Any) -> Any:
    """Convert an XGBoost or LightGBM callback to boostcore's. Return any other unchanged."""
    callback_class = type(callback)
    convert = CALLBACK_CONVERTERS.get(
        f"{callback_class.__module__.partition('.')[0]}.{callback_class.__name__}"
    )
    return convert(callback) if convert else callback


def _get_single_callback[T](callbacks: Sequence[T]) -> T | None:
    if len(callbacks) > 1:
        raise ValueError(f"callbacks has several for the same purpose: {callbacks}. Keep one.")
    return callbacks[0] if callbacks else None


def _create_stopping_rule(
    rule: StoppingCallback, arguments: FitArguments
) -> EarlyStoppingRule | None:
    settings, names, train = ParamReader(rule), list(arguments.validation), arguments.train
    if (
        isinstance(rule, callback_api.LightGBMEarlyStopping)
        and settings.get_int("stopping_rounds", -MAX_COUNT) <= 0
    ):
        return None  # LightGBM disables early stopping if stopping_rounds <= 0
    if arguments.has_holdout:
        names = [HOLDOUT_NAME]
    if not names:
        is_callback = any(
            isinstance(_convert_callback(entry), StoppingCallback) for entry in arguments.callbacks
        )
        source = "An early stopping callback" if is_callback else "early_stopping_rounds"
        raise ValueError(f"{source} needs validation data. {arguments.validation_hint}")
    min_delta = settings.get_non_negative("min_delta")
    if isinstance(rule, callback_api.LightGBMEarlyStopping):
        if not arguments.has_holdout:
            names = [name for name in names if not arguments.validation[name].is_same_as(train)]
        metric = 0 if settings.get_bool("first_metric_only") else None
        round_count = settings.get_int("stopping_rounds", 1)
        return EarlyStoppingRule(round_count, names, metric, min_delta) if names else None
    return EarlyStoppingRule(
        settings.get_int("rounds", 1),
        [settings.get_choice("data_name", [None, *names]) or names[-1]],
        rule.metric_name or -1,
        min_delta,
        settings.get_optional_bool("maximize"),
    )
