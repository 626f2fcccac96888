"""Checks a configuration's fixed choices against alternatives on the validation rows.

The trial fits are deterministic and report to no callback, so a resumed fit repeats them.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from boostcore._boosting.config import EarlyStoppingRule, EvalResult, ValidationConfig
from boostcore._boosting.evaluation import Callback, Monitor, Progress, RunOptions
from boostcore._boosting.loss_integral import LossIntegral
from boostcore._boosting.trainer import TrainingResult, train_ensemble
from boostcore._boosting.training_config import HOLDOUT_NAME, TrainingConfig
from boostcore._data.binning import BinEdges
from boostcore._data.dataset import Dataset
from boostcore._data.folds import Fold
from boostcore._data.query_groups import QueryGroups
from boostcore._metrics import metrics
from boostcore._model.predictor import Predictor
from boostcore._objectives import CustomObjective, Objective
from boostcore._runtime import communicator
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats, Integers

TRIAL_ROUNDS = 100
TRIAL_STOPPING = EarlyStoppingRule(12, [HOLDOUT_NAME])
SLOPE_ROUNDS = 8  # over which a trial's rate of improvement is measured
MIN_TRIAL_GAIN, MIN_GAIN = 0.02, 0.04  # as fractions of the validation loss
MIN_T_SCORE = 1.5
BLOCK_COUNT = 8  # of validation rows, over which the gain's standard error is estimated
MIN_BLOCK_ROWS = 4
MAX_BACKTEST_BOOSTERS = 6
MIN_USEFUL_ROUNDS = 0.05  # if even the first round of a continued fit raises the loss


@dataclass(frozen=True)
class Selector:
    """Trains a configuration, or the variant of it that validation favors."""

    loss: Objective
    train: Dataset
    category_counts: Integers
    init_model: Predictor | None
    monitor: Monitor
    pool: ThreadPool

    def train_best(self, config: TrainingConfig) -> tuple[TrainingConfig, TrainingResult]:
        """Return the chosen configuration and its result. The monitor gets its history."""
        if config.rate_folds is not None:
            config = self._tune_learning_rate(config, config.rate_folds)
        incumbent = self._train(config, self.monitor)
        challenger = config.challenger
        if challenger and not self.monitor.is_cut_short and self._passes_trial(config, incumbent):
            # A copy, since an evaluator may keep state for each data set.
            datasets = {HOLDOUT_NAME: replace(self._validation_rows)}
            validation = replace(self.monitor.validation, datasets=datasets)
            with self._create_monitor(challenger, validation) as monitor:
                result = self._train(challenger, monitor, incumbent.bins)
            if self._is_clearly_better(result, incumbent, config.is_temporal):
                self.monitor.adopt_history(monitor)
                config, incumbent = challenger, result
        if config.backtest_folds:
            incumbent = self._run_backtest(config, incumbent)
        return config, incumbent

    def _run_backtest(self, config: TrainingConfig, incumbent: TrainingResult) -> TrainingResult:
        """Return `incumbent` with the validation rows, scores and quantiles of later periods."""
        count = max(
            len(config.backtest_folds),
            min(config.final_booster_count or 1, MAX_BACKTEST_BOOSTERS),
        )
        booster_configs = itertools.islice(itertools.cycle(config.booster_configs), count)
        backtest = TrainingConfig(
            [
                replace(booster, n_rounds=incumbent.n_rounds, residual_tol=None)
                for booster in booster_configs
            ],
            config.backtest_folds,
            refits=False,
            calibrates_quantiles=config.calibrates_quantiles,
            weight_factors=config.weight_factors,
            is_temporal=True,
        )
        datasets = {HOLDOUT_NAME: backtest.take_holdout_rows(self.train)}
        validation = ValidationConfig(datasets, self.monitor.validation.evaluators, None)
        with Monitor(
            validation, RunOptions(show_progress=False), incumbent.n_rounds, self.pool
        ) as monitor:
            result = self._train(backtest, monitor, incumbent.bins)
        monitor.stop_reason = self.monitor.stop_reason
        self.monitor.adopt_history(monitor)
        assert result.holdout_scores is not None
        if result.intercept_shifts is not None:
            model = replace(
                incumbent.model, baseline=incumbent.model.baseline + result.intercept_shifts
            )
            incumbent = incumbent._replace(model=model, intercept_shifts=result.intercept_shifts)
        elif incumbent.intercept_shifts is not None:
            result.holdout_scores[:] += incumbent.intercept_shifts[:, np.newaxis]
        return incumbent._replace(
            holdout_rows=result.holdout_rows, holdout_scores=result.holdout_scores
        )

    def _train(
        self, config: TrainingConfig, monitor: Monitor, bins: BinEdges | None = None
    ) -> TrainingResult:
        arguments = self.loss, self.train, self.category_counts, self.init_model
        return train_ensemble(config, *arguments, monitor, self.pool, bins)

    def _create_monitor(
        self,
        config: TrainingConfig,
        validation: ValidationConfig,
        callbacks: Sequence[Callback] = (),
    ) -> Monitor:
        main = self.monitor.run_options
        run_options = RunOptions(
            callbacks=callbacks,
            time_limit=main.time_limit,
            started=main.started,
            show_progress=False,
        )
        return Monitor(validation, run_options, config.n_rounds, self.pool)

    def _compute_loss(self, rows: Dataset, scores: Floats, reference: Floats | None) -> float:
        """Return the objective's own metric, oriented so that 0 is perfect.

        A custom loss has none, so it is integrated from its estimate at the `reference` scores.
        """
        if isinstance(self.loss, CustomObjective) and reference is not None:
            integral = LossIntegral(self.loss.bind_rows(rows), rows, reference)
            reference_loss = integral.estimate_loss()
            integral.advance_to(scores)
            return reference_loss + integral.value
        metric = self.loss.default_metric
        if not isinstance(rows.y, QueryGroups) and rows.y.ndim > 1:
            metric = metrics.create_balanced_metric(metric)
        value = metric.evaluate(rows.y, self.loss.transform_scores(scores, self.pool), rows.weights)
        return 1 - value if metric.is_higher_better else value

    def _run_trial(
        self,
        config: TrainingConfig,
        folds: Sequence[Fold],
        bins: BinEdges | None = None,
        callbacks: Sequence[Callback] = (),
        reference: Floats | None = None,
    ) -> tuple[TrainingResult, Dataset, list[float]]:
        """Train `config`'s first booster per fold. Also return the validation rows and losses."""
        trial = TrainingConfig(
            [config.booster_configs[0]] * max(len(folds), 1),
            folds,
            refits=False,
            weight_factors=config.weight_factors,
        )
        rows = self.train.take(trial.holdout_rows) if folds else self._validation_rows

        def evaluate(rows: Dataset, scores: Floats, _predictions: Floats) -> list[EvalResult]:
            return [EvalResult("loss", self._compute_loss(rows, scores, reference), False)]

        validation = ValidationConfig({HOLDOUT_NAME: rows}, [evaluate], TRIAL_STOPPING)
        with self._create_monitor(trial, validation, callbacks) as monitor:
            result = self._train(trial, monitor, bins)
        return result, rows, monitor.history[HOLDOUT_NAME]["loss"]

    @property
    def _validation_rows(self) -> Dataset:
        return self.monitor.validation.datasets[HOLDOUT_NAME]

    def _tune_learning_rate(self, config: TrainingConfig, folds: Sequence[Fold]) -> TrainingConfig:
        """Spread the steps that lower the validation loss of `init_model` over all the rounds.

        If the loss turns upward, half of them are taken, since its minimum is a noisy estimate.
        """
        results = []
        for booster in config.booster_configs[0], *config.rate_alternatives:
            trial, rows, losses = self._run_trial(replace(config, booster_configs=[booster]), folds)
            init_scores = trial.initial_state.compute_scores(rows, self.pool)
            losses = [self._compute_loss(rows, init_scores, None), *losses]
            best_count = int(np.argmin(losses))
            is_overfitted = best_count < config.n_rounds
            factor = max(best_count, MIN_USEFUL_ROUNDS) / config.n_rounds / (1 + is_overfitted)
            booster = replace(booster, learning_rate=factor * booster.learning_rate)
            results.append((min(losses), booster))
        _, best = min(results, key=lambda result: result[0])
        return replace(config, booster_configs=[best] * len(config.booster_configs))

    def _passes_trial(self, config: TrainingConfig, incumbent: TrainingResult) -> bool:
        """Return whether the challenger beats `incumbent` on one fold in a short fit."""
        assert config.challenger
        assert incumbent.holdout_scores is not None
        rows, scores = self._validation_rows, incumbent.holdout_scores
        if communicator.allreduce_sum(len(rows.y)) < BLOCK_COUNT * MIN_BLOCK_ROWS:
            return False
        if config.folds:
            indices = config.holdout_rows.searchsorted(config.folds[0].holdout)
            rows, scores = rows.take(indices), scores.take(indices, axis=1)
        try:
            target_loss = (1 - MIN_TRIAL_GAIN) * self._compute_loss(rows, scores, scores)
        except Exception:
            if not isinstance(self.loss, CustomObjective):
                raise
            return False  # the loss accepts only the training rows, as the user has been warned

        def should_stop(progress: Progress) -> bool:
            # Learning curves flatten, so the recent slope bounds what the other rounds can gain.
            losses = progress.history[HOLDOUT_NAME]["loss"]
            slope = math.inf
            if len(losses) > SLOPE_ROUNDS:
                slope = (losses[-1 - SLOPE_ROUNDS] - losses[-1]) / SLOPE_ROUNDS
            rounds_left = TRIAL_ROUNDS - progress.n_rounds
            max_gain = max(slope * rounds_left / 2, MIN_GAIN * target_loss)
            return not (rounds_left and 0 < losses[-1] - target_loss < max_gain)

        challenger, folds = config.challenger, config.folds[:1]
        _, _, losses = self._run_trial(challenger, folds, incumbent.bins, [should_stop], scores)
        return min(losses) < target_loss

    def _is_clearly_better(
        self, challenger: TrainingResult, incumbent: TrainingResult, is_temporal: bool
    ) -> bool:
        """Return whether the gain is large, and consistent over blocks of the validation rows."""
        rows = self._validation_rows

        new_scores, old_scores = challenger.holdout_scores, incumbent.holdout_scores
        assert new_scores is not None
        assert old_scores is not None

        def compute_log_ratio(indices: Integers) -> float:
            block, reference = rows.take(indices), old_scores.take(indices, axis=1)
            old_loss, new_loss = (
                max(self._compute_loss(block, scores, reference), metrics.TINY)
                for scores in (reference, new_scores.take(indices, axis=1))
            )
            return math.log(old_loss) - math.log(new_loss)

        if compute_log_ratio(np.arange(len(rows.y))) < -math.log(1 - MIN_GAIN):
            return False
        blocks = rows.groups if is_temporal else rows.draw_by_group(0) * BLOCK_COUNT // 1
        indices_by_block = [np.flatnonzero(blocks == index) for index in range(BLOCK_COUNT)]
        gains = [
            compute_log_ratio(each)
            for each in indices_by_block
            if communicator.allreduce_sum(len(each))
        ]
        return len(gains) == 1 or bool(
            np.mean(gains) * math.sqrt(len(gains)) > MIN_T_SCORE * np.std(gains, ddof=1)
        )
