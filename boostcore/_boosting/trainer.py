"""The gradient boosting loop.

A `Trainer` advances all the boosters of a `TrainingConfig` in lockstep, so that their mean can be
evaluated after each round. `train_ensemble` adds early stopping, checkpoints and calibration.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boostcore._boosting.booster_trainer import BoosterTrainer, InitialState
from boostcore._boosting.calibration import compute_total_shifts, find_tree_factor
from boostcore._boosting.checkpoint import CheckpointStore
from boostcore._boosting.evaluation import Monitor
from boostcore._boosting.features import FeatureSet
from boostcore._boosting.screening import choose_features
from boostcore._boosting.training_config import HOLDOUT_NAME, TrainingConfig
from boostcore._boosting.updaters import is_tree_per_thread_faster
from boostcore._data.binning import BinEdges
from boostcore._data.dataset import Dataset
from boostcore._data.weights import RowWeights
from boostcore._model.ensemble import TreeEnsemble
from boostcore._model.predictor import Predictor
from boostcore._objectives import Objective
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.threads import SERIAL_POOL
from boostcore._runtime.typing import Floats, Integers

MAX_CONCURRENT_OUTPUTS = 64  # with more, boosters are refitted in turn, to bound the peak memory


class TrainingResult(NamedTuple):
    model: TreeEnsemble
    n_rounds: int  # of each booster, without those of the initial model
    holdout_rows: Dataset | None  # the eval set called `HOLDOUT_NAME`
    holdout_scores: Floats | None  # of those rows, after the last round that is kept
    initial_state: InitialState
    bins: BinEdges  # of the columns of X, at full resolution
    tree_factor: float = 1.0  # from calibration, as are the shifts
    intercept_shifts: Floats | None = None


class Trainer:
    """Trains the boosters of `config` one round at a time.

    Parameters
    ----------
    config : TrainingConfig
        The boosters, and the folds that they leave out.
    objective : Objective
        Gives the gradients and the initial score.
    train_set : Dataset
        The training rows, which all have a positive weight.
    category_counts : ndarray of shape (n_columns,)
        The number of categories of each column of X, or a negative number for a numerical one.
    eval_sets : mapping of str to Dataset
        The rows whose scores `get_eval_scores` returns. With folds, that is their held-out rows.
    pool : ThreadPool
        Runs either the boosters or the steps within each tree in parallel.
    init_model : Predictor, optional
        A model whose trees come first.
    bins : BinEdges, optional
        The bin edges of an earlier fit to the same rows.
    """

    def __init__(
        self,
        config: TrainingConfig,
        objective: Objective,
        train_set: Dataset,
        category_counts: Integers,
        eval_sets: Mapping[str, Dataset],
        pool: ThreadPool,
        init_model: Predictor | None = None,
        bins: BinEdges | None = None,
    ) -> None:
        if config.weight_factors is not None:
            row_weights = 1 if train_set.weights is None else train_set.weights
            train_set = replace(train_set, weights=config.weight_factors * row_weights)
        self.config, self.train_set, self._eval_names = config, train_set, list(eval_sets)
        configs, first = config.booster_configs, config.booster_configs[0]
        weights = RowWeights.from_values(train_set.weights, len(train_set.y))
        state = InitialState.from_data(first, objective, train_set, weights, init_model)
        if bins is None:
            min_rows = first.split_params.min_child_rows
            bins = train_set.choose_bins(
                weights.values, category_counts, first.max_bins, first.seed, pool, min_rows
            )
        self.initial_state, self.bins = state, bins

        runs_boosters_in_parallel = len(configs) > 1 and is_tree_per_thread_faster(weights)
        self._booster_pool = pool if runs_boosters_in_parallel else SERIAL_POOL
        tree_pool = SERIAL_POOL if runs_boosters_in_parallel else pool
        chosen = choose_features(
            configs, state, train_set, eval_sets, weights, category_counts, bins, pool,
            self._booster_pool, tree_pool,
        )  # fmt: skip

        def create_booster(index: int, _thread_index: int) -> BoosterTrainer:
            rows, booster_eval_sets = train_set, eval_sets
            if config.folds:
                fold = config.get_fold(index)
                rows = train_set.take(fold.train)
                booster_eval_sets = {HOLDOUT_NAME: train_set.take(fold.holdout)}
            features = FeatureSet(configs[index], rows, category_counts, *chosen[index], tree_pool)
            return BoosterTrainer(state, features, booster_eval_sets)

        self.boosters = self._booster_pool.map(create_booster, len(configs))
        if config.folds:
            folds = map(config.get_fold, range(len(configs)))
            self._holdout_indices = [
                config.holdout_rows.searchsorted(fold.holdout) for fold in folds
            ]
            self._prediction_counts = np.bincount(np.concatenate(self._holdout_indices))

    @property
    def n_rounds(self) -> int:
        return len(self.boosters[0].rounds)

    def update(self, checkpoint_store: CheckpointStore | None = None) -> None:
        """Add one round to every booster, restored from `checkpoint_store` if that has it."""

        def update_booster(index: int, _thread_index: int) -> None:
            booster = self.boosters[index]
            booster.add_due_features()
            booster.update(checkpoint_store.get_restored_round(index) if checkpoint_store else None)

        if len(self.boosters) == 1:
            update_booster(0, 0)
        else:
            self._booster_pool.map(update_booster, len(self.boosters))

    def get_eval_scores(self) -> dict[str, Floats]:
        """Return each eval set's raw scores, of shape (n_outputs, n_rows).

        A row's score is the mean over the boosters that were not trained on it.
        """
        boosters = self.boosters
        if len(boosters) == 1:
            return boosters[0].eval_scores
        if len(self.config.folds) < 2:
            return {
                name: _compute_mean([booster.eval_scores[name] for booster in boosters])
                for name in self._eval_names
            }
        totals = np.zeros((len(self.initial_state.baseline), len(self._prediction_counts)))
        for booster, indices in zip(boosters, self._holdout_indices, strict=True):
            for total, scores in zip(totals, booster.eval_scores[HOLDOUT_NAME], strict=True):
                total[indices] += scores
        return {HOLDOUT_NAME: totals / self._prediction_counts}

    def get_ensemble(self) -> TreeEnsemble:
        """Return the mean of the boosters as they are now, without the refit to all rows."""
        return self.average([booster.get_ensemble(self.n_rounds) for booster in self.boosters])

    def finish(self, n_rounds: int) -> list[TreeEnsemble]:
        """Return each booster's first `n_rounds`, fitted to all rows. No round may follow."""
        config, state = self.config, self.initial_state
        if not (config.folds and config.refits):
            return [booster.get_ensemble(n_rounds) for booster in self.boosters]
        grown = [(booster.features, booster.rounds) for booster in self.boosters]
        del grown[config.final_booster_count or len(grown) :]
        self.boosters.clear()  # frees their bins and histograms

        def fit_to_all_rows(index: int, _thread_index: int) -> TreeEnsemble:
            features, rounds = grown[index]
            if config.retrains:
                booster = BoosterTrainer(state, features.rebuild(self.train_set), {})
            else:
                features = features.rebuild_with_combinations(self.train_set)
                booster = BoosterTrainer(state, features, {}, structures=rounds)
            return booster.train(n_rounds)

        pool = SERIAL_POOL if len(state.baseline) > MAX_CONCURRENT_OUTPUTS else self._booster_pool
        return pool.map(fit_to_all_rows, len(grown))

    def average(self, ensembles: Sequence[TreeEnsemble], factor: float = 1.0) -> TreeEnsemble:
        """Return the initial model followed by the mean of `ensembles`, scaled by `factor`."""
        mean, init_model = ensembles[0], self.initial_state.init_model
        if len(ensembles) > 1:
            mean = mean.average(*ensembles[1:])
        if factor != 1:
            mean = replace(mean, value=factor * mean.value)
        return init_model.model.concatenate(mean) if init_model else mean


def train_ensemble(
    config: TrainingConfig,
    objective: Objective,
    train_set: Dataset,
    category_counts: Integers,
    init_model: Predictor | None,
    monitor: Monitor,
    pool: ThreadPool,
    bins: BinEdges | None = None,
) -> TrainingResult:
    """Train until `monitor` stops, and return the calibrated model of the rounds that it keeps."""
    eval_sets = monitor.validation.datasets
    trainer = Trainer(
        config, objective, train_set, category_counts, eval_sets, pool, init_model, bins
    )
    holdout, holdout_scores = eval_sets.get(HOLDOUT_NAME), _run_rounds(trainer, monitor)
    n_rounds = min(config.count_kept_rounds(monitor.best_round_count), trainer.n_rounds)
    ensembles, state, factor, shifts = trainer.finish(n_rounds), trainer.initial_state, 1.0, None
    if config.calibrates and holdout and holdout_scores is not None:
        init_scores = state.compute_scores(holdout, pool)
        factor = find_tree_factor(objective, holdout, init_scores, holdout_scores, pool)
        holdout_scores = init_scores + factor * (holdout_scores - init_scores)
    model = trainer.average(ensembles, factor)
    if config.calibrates_quantiles and holdout and not config.backtest_folds:
        shifts = objective.fit_init_score(holdout.y, holdout.weights, holdout_scores)
    elif config.matches_totals:
        if config.total_weights is not None:
            train_set = replace(train_set, weights=config.total_weights)
        shifts = compute_total_shifts(model, train_set, pool)
    if shifts is not None:
        model = replace(model, baseline=model.baseline + shifts)
        if holdout_scores is not None:
            holdout_scores += shifts[:, np.newaxis]
    return TrainingResult(
        model, n_rounds, holdout, holdout_scores, state, trainer.bins, factor, shifts
    )


def _run_rounds(trainer: Trainer, monitor: Monitor) -> Floats | None:
    """Run the rounds, and return the holdout's scores after the last one that is kept."""
    config, open_store = trainer.config, monitor.run_options.checkpoint_store
    store = open_store(trainer.train_set, trainer.boosters) if open_store else None
    holdout_scores = None
    try:
        for round_count in range(1, config.n_rounds + 1):
            monitor.begin_round()
            trainer.update(store)
            if store:
                store.save_rounds()
            if scores := trainer.get_eval_scores():
                monitor.measure(scores, trainer.initial_state.loss)
            should_continue = monitor.should_continue(trainer.get_ensemble)
            is_kept = round_count <= config.count_kept_rounds(monitor.best_round_count)
            if is_kept and HOLDOUT_NAME in scores:
                holdout_scores = scores[HOLDOUT_NAME].copy()
            if not should_continue:
                break
            if all(booster.fit.has_small_residuals() for booster in trainer.boosters):
                monitor.stop_reason = "reached residual_tol"
                break
    finally:
        if store:
            store.save_rounds(should_flush=True)
    return holdout_scores


def _compute_mean(scores: Sequence[Floats]) -> Floats:
    return sum(scores[1:], scores[0]) / len(scores)
