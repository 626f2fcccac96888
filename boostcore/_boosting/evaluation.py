"""Evaluates each round of gradient boosting or AdaBoost, runs the callbacks and stops the fit."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from boostcore._boosting.booster_trainer import BoosterTrainer
from boostcore._boosting.checkpoint import CheckpointStore
from boostcore._boosting.config import EarlyStoppingRule, EvalResult, ValidationConfig
from boostcore._boosting.monitored_metric import get_metric_sign
from boostcore._boosting.progress_bar import ProgressBar
from boostcore._data.dataset import Dataset
from boostcore._kernels.data.bin_mapper import BinMapper
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._model.links import Link
from boostcore._runtime import communicator
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats

History = dict[str, dict[str, list[float]]]  # by data set and metric, a value for each round


@dataclass(frozen=True)
class Progress:
    """The argument of a callback after each round. Rounds of an `init_model` are not counted."""

    n_rounds: int  # so far
    max_rounds: int
    seconds: float  # since `fit` was called
    history: History  # as `evals_result_`, so far; not to be changed


Callback = Callable[[Progress], object]  # returns True to end the fit


class Listener(Protocol):
    """Is notified at the start and end of each round, and may request the current model."""

    def begin_round(self) -> None: ...

    def end_round(self, get_current_model: Callable[[], Any] | None) -> bool:
        """Return True to stop training."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options that control a fit without changing its trees."""

    callbacks: Sequence[Callback] = ()
    checkpoint_store: Callable[[Dataset, Sequence[BoosterTrainer]], CheckpointStore] | None = (
        None  # opens it
    )
    time_limit: float = math.inf
    n_restored_rounds: int = (
        0  # from before a worker was lost, which the time limit does not cut short
    )
    show_progress: bool | None = None  # None: once it is slow, on a terminal or in a notebook
    started: float = field(default_factory=time.monotonic)

    def invoke_callbacks(self, progress: Progress) -> bool:
        """Call each callback. Only True stops training, not another truthy return value."""
        results = [callback(progress) for callback in self.callbacks]
        return any(result is True or result is np.True_ for result in results)


class Summary(NamedTuple):
    """The metrics of the last round that is kept."""

    values: dict[str, dict[str, float]]  # by data set and metric
    deciding_value: float | None  # of the metric that early stopping monitored


@dataclass
class _MetricHistory:
    """The values of one monitored metric on one eval set."""

    label: str
    values: list[float]
    sign: int  # makes lower better
    get_magnitude: Callable[[], float] | None = None
    n_best: int = 1  # rounds at its best

    def update(self, stopping_rule: EarlyStoppingRule) -> None:
        if math.isnan(self.values[-1]):
            raise ValueError(f"{self.label} is NaN, so early stopping cannot compare the rounds.")
        best, min_gain = self.values[self.n_best - 1], stopping_rule.min_delta
        if stopping_rule.min_relative_delta and math.isfinite(best):
            magnitude = self.get_magnitude() if self.get_magnitude else abs(best)
            min_gain += stopping_rule.min_relative_delta * min(
                magnitude, abs(self.values[0] - best)
            )
        if self.sign * (best - self.values[-1]) > min_gain:
            self.n_best = len(self.values)


class Monitor:
    """Each round calls `begin_round`, `measure` (with validation data) and `should_continue`."""

    def __init__(
        self,
        validation: ValidationConfig,
        run_options: RunOptions,
        max_rounds: int,
        pool: ThreadPool,
        listener: Listener | None = None,
    ) -> None:
        self.validation, self._listener = validation, listener
        self.history: History = {name: {} for name in validation.datasets}
        self.run_options, self._max_rounds, self._pool = run_options, max_rounds, pool
        self._bar = ProgressBar(max_rounds, run_options.show_progress)
        self._n_rounds = 0
        self.stop_reason = "no further round could improve the model"
        self.is_cut_short = False  # by the time limit or a callback
        self._monitored: list[_MetricHistory] = []  # the first one decides which rounds are kept

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            metric = self._format_metric(self.best_round_count)
            self._bar.complete(f"{metric}, {self.stop_reason}".removeprefix(", "))
        self._bar.close()

    def adopt_history(self, other: "Monitor") -> None:
        """Report the rounds of `other`, whose model replaces the one that this monitor followed."""
        self.history, self._monitored, self._n_rounds = (
            other.history,
            other._monitored,
            other._n_rounds,
        )
        self.stop_reason = other.stop_reason

    def _format_metric(self, round_count: int) -> str:
        """Return the last metric of the last data set after that many rounds, as `name=value`."""
        for curves in reversed(self.history.values()):
            for name, values in reversed(curves.items()):
                return f"{name}={values[round_count - 1]:.5g}"
        return ""

    @property
    def best_round_count(self) -> int:
        return self._monitored[0].n_best if self._monitored else self._n_rounds

    def summary(self) -> Summary:
        last = self.best_round_count - 1
        kept_values = {
            dataset: {metric: values[last] for metric, values in curves.items()}
            for dataset, curves in self.history.items()
        }
        return Summary(kept_values, self._monitored[0].values[last] if self._monitored else None)

    def begin_round(self) -> None:
        if self._listener:
            self._listener.begin_round()

    def measure(self, scores: Mapping[str, Floats], link: Link) -> None:
        validation, stopping_rule = self.validation, self.validation.stopping_rule
        for name, rows in validation.datasets.items():
            predictions = link.transform_scores(scores[name], self._pool)
            results = _index_by_name(
                result
                for evaluator in validation.evaluators
                for result in evaluator(rows, scores[name], predictions)
            )
            for result in results.values():
                self.history[name].setdefault(result.name, []).append(result.value)
            if stopping_rule and not self._n_rounds and name in stopping_rule.datasets:
                self._start_monitoring(stopping_rule, name, results)

    def should_continue(self, get_current_model: Callable[[], Any] | None = None) -> bool:
        """`get_current_model` gives the loop's result with all the rounds up to now."""
        self._n_rounds += 1
        run_options, stopping_rule = self.run_options, self.validation.stopping_rule
        seconds = time.monotonic() - run_options.started
        self._bar.show(self._n_rounds, seconds, self._format_metric(self._n_rounds))
        is_late = (
            seconds >= run_options.time_limit and self._n_rounds >= run_options.n_restored_rounds
        )
        is_ended = False
        if run_options.callbacks or run_options.time_limit < math.inf:
            progress = Progress(self._n_rounds, self._max_rounds, seconds, self.history)
            flags = communicator.allreduce_sum(
                np.array([is_late, run_options.invoke_callbacks(progress)])
            )
            is_late, is_ended = flags.tolist()
        if self._listener:
            is_ended |= self._listener.end_round(get_current_model)
        if stopping_rule and self._should_stop_early(stopping_rule):
            self.stop_reason = f"no improvement since round {self.best_round_count}"
            return False
        self.is_cut_short = is_late or is_ended
        if self.is_cut_short:
            self.stop_reason = "stopped by a callback" if is_ended else "reached time_limit"
        elif self._n_rounds == self._max_rounds:
            self.stop_reason = f"reached the limit of {self._max_rounds} rounds"
        return not self.is_cut_short

    def _start_monitoring(
        self, stopping_rule: EarlyStoppingRule, dataset: str, results: Mapping[str, EvalResult]
    ) -> None:
        """Select the monitored metrics. A custom metric's name is known only once it is called."""
        names = list(results)
        if isinstance(stopping_rule.metric, str):
            if stopping_rule.metric not in names:
                raise ValueError(
                    f"Early stopping monitors {stopping_rule.metric!r}, "
                    f"but the metrics are {names}."
                )
            names = [stopping_rule.metric]
        elif not names:
            raise ValueError("Early stopping needs a metric, but none is measured.")
        elif stopping_rule.metric is not None:
            names = [names[stopping_rule.metric]]
        for name in names:
            label, values = f"The metric {name!r} on {dataset!r}", self.history[dataset][name]
            sign = get_metric_sign(results[name], stopping_rule.is_higher_better, label)
            self._monitored.append(_MetricHistory(label, values, sign, results[name].get_magnitude))

    def _should_stop_early(self, stopping_rule: EarlyStoppingRule) -> bool:
        for history in self._monitored:
            history.update(stopping_rule)
            if self._n_rounds >= max(
                history.n_best + stopping_rule.n_rounds, history.n_best * stopping_rule.min_ratio
            ):
                self._monitored = [history]
                return True
        return False


def _index_by_name(results: Iterable[EvalResult]) -> dict[str, EvalResult]:
    """Return the results by name. A metric may be requested twice."""
    by_name: dict[str, EvalResult] = {}
    for result in results:
        first = by_name.setdefault(result.name, result)
        if first.value < result.value or first.value > result.value:
            raise ValueError(f"eval_metric has two metrics called {result.name!r}. Rename one.")
    return by_name


def create_validation_partitions(
    validation: ValidationConfig, bin_mapper: BinMapper, max_leaves: int, pool: ThreadPool
) -> dict[str, LeafPartition]:
    """Return a leaf partition of each eval set, binned like the training rows."""
    return {
        name: LeafPartition(BinnedData(dataset.table(), bin_mapper, pool), max_leaves, pool)
        for name, dataset in validation.datasets.items()
    }
