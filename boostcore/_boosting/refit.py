"""Fits new leaf values to trees that were grown on fewer rows, which is faster than regrowing."""

import numpy as np

from boostcore._boosting.features import FeatureSet
from boostcore._boosting.multi_output import MultiOutputUpdater
from boostcore._boosting.updaters import Round
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._objectives import Objective
from boostcore._runtime.typing import Floats


class RefitUpdater(MultiOutputUpdater):
    def __init__(
        self, loss: Objective, features: FeatureSet, scores: Floats, structures: list[Round]
    ) -> None:
        self._structures = iter(structures)
        super().__init__(loss, features, scores)

    def reload_features(self) -> None:
        features = self.features
        self._leaves = [
            LeafPartition(
                features.bin_training_rows(permutation_index),
                self.tree_params.max_leaves,
                self.pool,
            )
            for permutation_index in range(features.n_permuted_copies)
        ]

    def get_leaf_partition(self, round_index: int) -> LeafPartition:
        return self._leaves[round_index % len(self._leaves)]

    def grow_round(self, round_index: int, learning_rate: float) -> Round:
        loss, leaves, trees = self.compute_gradients(), self.get_leaf_partition(round_index), []
        for output, tree in enumerate(next(self._structures)):
            leaves.assign_leaves(tree)
            rows = self.rows.select_outputs(output, len(np.atleast_2d(tree.values)))
            trees.append(self.fit_leaf_values(tree, loss, rows, leaves, learning_rate))
        return trees
