"""Callbacks with XGBoost's and LightGBM's names. Every estimator accepts them.

Any function of a `Progress` is also a callback: it is called after each round, and stops training
by returning True. See `docs/training.md`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from boostcore._boosting.checkpoint import Checkpoint
from boostcore._boosting.evaluation import Callback, History, Progress
from boostcore._runtime.public import set_public_module

__all__ = [
    "Checkpoint",
    "EarlyStopping",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "Progress",
    "early_stopping",
    "log_evaluation",
    "record_evaluation",
    "reset_parameter",
]

set_public_module(__name__, Checkpoint, Progress)

LearningRates = Callable[[int], float] | Sequence[float]


@dataclass(frozen=True, kw_only=True)
class EarlyStopping:
    """Stop training when a metric has not improved by `min_delta` for `rounds` rounds.

    `metric_name` and `data_name` default to the last metric and the last validation set. `maximize`
    overrides the direction of the metric.
    """

    rounds: int
    metric_name: str | None = None
    data_name: str | None = None
    maximize: bool | None = None
    save_best: bool = True  # ignored: the model is always truncated to its best round
    min_delta: float = 0.0


@dataclass(frozen=True)
class LightGBMEarlyStopping:
    """The callback that `early_stopping` returns."""

    stopping_rounds: int
    first_metric_only: bool
    min_delta: float

    def __reduce__(self) -> tuple[Any, ...]:
        return early_stopping, (self.stopping_rounds, self.first_metric_only, True, self.min_delta)


def early_stopping(
    stopping_rounds: int,
    first_metric_only: bool = False,
    verbose: bool = True,
    min_delta: float = 0.0,
) -> LightGBMEarlyStopping:
    """Stop training when any metric has not improved by `min_delta` for `stopping_rounds` rounds.

    Every validation set except the training set is monitored. With `first_metric_only`, only the
    first metric is. `verbose` is ignored.
    """
    return LightGBMEarlyStopping(stopping_rounds, first_metric_only, min_delta)


@dataclass(frozen=True, kw_only=True)
class EvaluationMonitor:
    """Print the metrics every `period` rounds and in the last round, numbering rounds from 0."""

    period: int = 1

    def __call__(self, progress: Progress) -> None:
        round_index, is_last = progress.n_rounds - 1, progress.n_rounds == progress.max_rounds
        if self.period > 0 and (round_index % self.period == 0 or is_last):
            _print_metrics(round_index, "{}-{}:{:.5f}", progress.history)


def log_evaluation(period: int = 1, show_stdv: bool = True) -> Callback:
    """Print the metrics every `period` rounds, numbering rounds from 1."""
    return _BoundCallback(log_evaluation, _log_metrics, period)


def record_evaluation(eval_result: dict[str, Any]) -> Callback:
    """Record the metrics of each round in `eval_result`, in the format of `evals_result_`."""
    return _BoundCallback(record_evaluation, _record_metrics, eval_result)


@dataclass(frozen=True)
class LearningRateScheduler:
    """Set the learning rate of round i + 1 to `learning_rates[i]` or `learning_rates(i)`."""

    learning_rates: LearningRates


@dataclass(frozen=True)
class ResetParameterCallback:
    """The callback that `reset_parameter` returns."""

    learning_rates: LearningRates

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(reset_parameter, learning_rate=self.learning_rates), ()


def reset_parameter(*, learning_rate: LearningRates) -> ResetParameterCallback:
    """Set the learning rate of round i, from 0, to `learning_rate[i]` or `learning_rate(i)`."""
    return ResetParameterCallback(learning_rate)


@dataclass(frozen=True, eq=False, repr=False)
class _BoundCallback:
    """Calls `function(argument, progress)`. It is pickled as the public `factory(argument)`."""

    factory: Callable[[Any], Callback]
    function: Callable[[Any, Progress], None]
    argument: Any

    def __call__(self, progress: Progress) -> None:
        self.function(self.argument, progress)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.factory, (self.argument,)

    def __repr__(self) -> str:
        return f"{self.factory.__name__}({self.argument!r})"


def _log_metrics(period: int, progress: Progress) -> None:
    if period > 0 and progress.n_rounds % period == 0:
        _print_metrics(progress.n_rounds, "{}'s {}: {:g}", progress.history)


def _record_metrics(result: dict[str, Any], progress: Progress) -> None:
    if progress.n_rounds == 1:
        result.clear()
    for dataset, metric, value in _get_latest_results(progress.history):
        result.setdefault(dataset, {}).setdefault(metric, []).append(value)


def _get_latest_results(history: History) -> list[tuple[str, str, float]]:
    return [
        (dataset, metric, values[-1])
        for dataset, curves in history.items()
        for metric, values in curves.items()
    ]


def _print_metrics(round_index: int, template: str, history: History) -> None:
    if latest := _get_latest_results(history):
        print(f"[{round_index}]", *(template.format(*result) for result in latest), sep="\t")
