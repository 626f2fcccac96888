"""Stores one booster's rounds, and updates the scores of its eval sets."""

import functools

import numpy as np

from boostcore._boosting.dart import Drop, Dropout, update_scales
from boostcore._boosting.updaters import Round, RoundUpdater, ScoreUpdater
from boostcore._kernels.objective.row_sampling import make_rng_key
from boostcore._runtime.random_streams import RandomStream
from boostcore._tree import GrownTree


class Rounds:
    """Rounds whose leaf values never change."""

    def __init__(self, fit: RoundUpdater, eval_sets: list[ScoreUpdater]) -> None:
        self.fit, self.eval_sets = fit, eval_sets
        self.rounds: list[Round] = []

    def add(self, round_index: int, learning_rate: float, restored: Round | None) -> None:
        """Add a round. Its trees are grown, unless they are `restored` from a checkpoint."""
        if restored:
            self.fit.replay_round(round_index, learning_rate, restored)
        self.rounds.append(restored or self.fit.grow_round(round_index, learning_rate))
        for rows in self.eval_sets:
            rows.add(self.rounds[-1])

    def get_trees(self, n_rounds: int) -> list[GrownTree]:
        """Return the trees with the values that they had after `n_rounds`."""
        return [tree for trees in self.rounds[:n_rounds] for tree in trees]


class DartRounds(Rounds):
    """Rounds that later ones scale down. The trees keep their values, and the drops are logged."""

    def __init__(self, fit: RoundUpdater, eval_sets: list[ScoreUpdater], dropout: Dropout) -> None:
        super().__init__(fit, eval_sets)
        self.dropout = dropout
        self.drops: list[Drop] = []
        self.scales = np.empty(0)
        self.dropped_scores = np.empty_like(fit.scores)

    def add(self, round_index: int, learning_rate: float, restored: Round | None) -> None:
        key = make_rng_key(self.fit.config.seed, RandomStream.DROPOUT, round_index)
        drop = self.dropout.draw(self.scales, learning_rate, key)
        if len(drop.rounds):
            self._drop_rounds(drop, round_index - len(self.rounds))
        super().add(round_index, learning_rate * drop.new_factor, restored)
        if len(drop.rounds):
            self.fit.scores += drop.old_factor * self.dropped_scores
        self.drops.append(drop)
        self.scales = update_scales(self.scales, drop)

    def _drop_rounds(self, drop: Drop, round_offset: int) -> None:
        self.dropped_scores.fill(0)
        for index in drop.rounds:
            scale = self.scales[index] / self.drops[index].new_factor
            leaves = self.fit.get_leaf_partition(round_offset + index)
            ScoreUpdater(leaves, self.dropped_scores).add(self.rounds[index], scale)
            for rows in self.eval_sets:
                rows.add(self.rounds[index], (drop.old_factor - 1) * scale)
        self.fit.scores -= self.dropped_scores

    def get_trees(self, n_rounds: int) -> list[GrownTree]:
        scales = functools.reduce(update_scales, self.drops[:n_rounds], np.empty(0))
        return [
            tree._replace(values=tree.values * (scale / drop.new_factor))
            for trees, drop, scale in zip(self.rounds, self.drops, scales, strict=False)
            for tree in trees
        ]
