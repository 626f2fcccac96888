"""Trains one booster, a round at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from boostcore._boosting.config import BoosterConfig
from boostcore._boosting.features import FeatureSet
from boostcore._boosting.multi_output import MultiOutputUpdater
from boostcore._boosting.ordered import OrderedUpdater
from boostcore._boosting.refit import RefitUpdater
from boostcore._boosting.rounds import DartRounds, Rounds
from boostcore._boosting.sketched import SketchedUpdater
from boostcore._boosting.updaters import Round, RoundUpdater, ScoreUpdater
from boostcore._data.dataset import Dataset
from boostcore._data.weights import RowWeights
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._model.ensemble import TreeEnsemble, broadcast_baseline
from boostcore._model.predictor import Predictor
from boostcore._objectives import Objective
from boostcore._runtime.thread_pool import ThreadPool, raise_if_interrupted
from boostcore._runtime.typing import Floats


@dataclass(frozen=True)
class InitialState:
    """The objective and the scores that all the boosters of a fit start from."""

    loss: Objective
    baseline: Floats
    init_model: Predictor | None  # whose trees come first

    @classmethod
    def from_data(
        cls,
        config: BoosterConfig,
        loss: Objective,
        train: Dataset,
        weights: RowWeights,
        init_model: Predictor | None,
    ) -> Self:
        loss = loss.adapt_to_target(train.y, weights.values)
        n_outputs, offsets = loss.count_outputs(train.y), train.offsets
        if init_model:
            return cls(loss, init_model.model.baseline, init_model)
        if config.init_score is not None:
            return cls(loss, np.full(n_outputs, config.init_score), None)
        if offsets is not None:
            offsets = np.ascontiguousarray(np.broadcast_to(offsets, (n_outputs, len(train.y))))
        return cls(loss, loss.fit_init_score(train.y, weights.values, offsets), None)

    def compute_scores(self, rows: Dataset, pool: ThreadPool) -> Floats:
        """Return the raw scores before the first round, of shape (n_outputs, n_rows).

        The terms are added in the order of one uninterrupted fit, so that the rounding is equal.
        """
        scores = broadcast_baseline(self.baseline, len(rows.y))
        if rows.offsets is not None:
            scores += rows.offsets
        if self.init_model:
            self.init_model.add_scores(
                self.init_model.add_derived_columns(rows.table()), scores, pool
            )
        return scores

    def compute_gradients(self, rows: Dataset, weights: RowWeights, pool: ThreadPool) -> Floats:
        """Return the unweighted gradients before the first round, of shape (n_outputs, n_rows)."""
        scores = self.compute_scores(rows, pool)
        gradients, loss = (
            np.empty_like(scores),
            self.loss.adapt_to_scores(rows.y, scores, weights.values, pool),
        )
        loss.compute_gradients(rows.y, scores, gradients, np.empty_like(scores), pool)
        return gradients


class BoosterTrainer:
    """Trains one booster. `eval_scores` has the current raw scores of each of `eval_sets`.

    With `structures`, it grows no trees, but fits new leaf values to the trees of those rounds.
    """

    def __init__(
        self,
        state: InitialState,
        features: FeatureSet,
        eval_sets: Mapping[str, Dataset],
        structures: list[Round] | None = None,
    ) -> None:
        self._state, self.features, self._eval_sets = state, features, eval_sets
        config, pool = features.config, features.pool
        scores = state.compute_scores(features.train, pool)
        self.fit = (
            _get_updater_class(config)(state.loss, features, scores)
            if structures is None
            else RefitUpdater(state.loss, features, scores, structures)
        )
        self.eval_scores = {
            name: state.compute_scores(rows, pool) for name, rows in eval_sets.items()
        }
        self._rounds = (
            DartRounds(self.fit, self._create_score_updaters(), config.dropout)
            if config.dropout
            else Rounds(self.fit, self._create_score_updaters())
        )

    @property
    def rounds(self) -> list[Round]:
        return self._rounds.rounds

    def add_due_features(self) -> None:
        """Add the combinations and direct splits that the gradients support, in their rounds."""
        round_index, features = len(self.rounds), self.features
        selects_combinations = round_index in features.combination_rounds
        selects_direct_splits = round_index in features.direct_split_rounds
        if not (selects_combinations or selects_direct_splits):
            return
        feature_count = len(features.bins.columns)
        self.fit.compute_gradients()
        if selects_combinations:
            recent_trees = [tree for trees in self.rounds[round_index // 2 :] for tree in trees]
            features.add_combinations(recent_trees, self.fit.grad)
        if selects_direct_splits:
            features.add_direct_splits(self.fit.grad)
        if len(features.bins.columns) > feature_count:
            self.fit.reload_features()
            self._rounds.eval_sets = self._create_score_updaters()

    def update(self, restored: Round | None = None) -> None:
        """Add one round. Its trees are grown, unless they are `restored` from a checkpoint."""
        config, init_model = self.features.config, self._state.init_model
        round_index, round_offset = len(self.rounds), init_model.model.n_rounds if init_model else 0
        self.fit.max_leaves = config.get_max_leaves(round_index)
        self._rounds.add(
            round_offset + round_index, config.get_learning_rate(round_index), restored
        )

    def train(self, n_rounds: int) -> TreeEnsemble:
        """Add `n_rounds` without evaluation, and return their trees."""
        for _ in range(n_rounds):
            raise_if_interrupted()
            self.add_due_features()
            self.update()
        return self.get_ensemble(n_rounds)

    def get_ensemble(self, n_rounds: int) -> TreeEnsemble:
        """Return the trees of the first `n_rounds`, without those of the initial model."""
        return self.features.create_ensemble(self._state.baseline, self._rounds.get_trees(n_rounds))

    def _create_score_updaters(self) -> list[ScoreUpdater]:
        features, max_leaves = self.features, self.fit.tree_params.max_leaves
        return [
            ScoreUpdater(
                LeafPartition(features.bin_eval_rows(rows), max_leaves, features.pool),
                self.eval_scores[name],
            )
            for name, rows in self._eval_sets.items()
        ]


def _get_updater_class(config: BoosterConfig) -> type[RoundUpdater]:
    if config.is_ordered:
        return OrderedUpdater
    if config.is_sketched:
        return SketchedUpdater
    return MultiOutputUpdater if config.has_multi_output_trees else RoundUpdater
