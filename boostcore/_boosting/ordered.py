"""Ordered boosting (Prokhorenkova et al. 2018): no row's gradient has seen its own target.

A permutation has a supporting model for each of some prefixes, its bodies, which double in length.
A model is fitted on its body alone and is evaluated on its tail, the rows up to the next body's
end. It is kept only as the scores of both. All bodies and tails are concatenated into one table, in
which each is a root of the same oblivious tree.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boostcore._boosting.multi_output import MultiOutputUpdater, Rows
from boostcore._boosting.updaters import Round
from boostcore._data.weights import RowWeights
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._model.ensemble import compute_offsets
from boostcore._objectives import Objective
from boostcore._runtime.typing import Integers
from boostcore._tree import MAX_LEAVES, GrownTree, TreeGrower


def body_ends(n_rows: int) -> list[int]:
    """Return the row count of each body, followed by the end of the last tail."""
    ends = [1 if n_rows <= 500 else min(100, n_rows // 50)]
    while len(ends) < 2 or ends[-1] < n_rows:
        ends.append(min(n_rows, 2 * ends[-1]))
    return ends


class OrderedUpdater(MultiOutputUpdater):
    """The first permutation gives the stored leaf values, and the others choose the structures."""

    supports: Sequence[Rows] = ()  # for each permutation but the first

    def reload_features(self) -> None:
        features, ends = self.features, np.array(body_ends(self.weights.n_rows))
        self.root_starts = compute_offsets(np.column_stack([ends[:-1], np.diff(ends)]).ravel())
        n_roots = len(self.root_starts) - 1
        if n_roots * self.tree_params.max_leaves > MAX_LEAVES:
            raise ValueError(
                f"Ordered boosting on {self.weights.n_rows} rows allows a depth of at most "
                f"{(MAX_LEAVES // n_roots).bit_length() - 1}."
            )
        self.growers = []
        self.leaves = LeafPartition(
            features.bin_training_rows(0), self.tree_params.max_leaves, self.pool
        )
        permutations = range(len(features.orders))[1:] or [0]
        all_rows = [
            np.concatenate([features.orders[i][:end] for end in ends[1:]]) for i in permutations
        ]
        for index, rows in zip(permutations, all_rows, strict=True):
            data = self.create_tiled_data(index % features.n_permuted_copies, rows, n_roots)
            self.growers.append(
                [
                    self.create_grower(
                        data, self.pool, len(permutations), len(self.scores), self.root_starts
                    )
                ]
            )
        self.supports = self.supports or [self._create_support(rows) for rows in all_rows]

    def _create_support(self, rows: Integers) -> Rows:
        row_weights, scores = self.weights.values, self.scores.take(rows, axis=1)
        weights = RowWeights.from_values(None, len(rows))
        if row_weights is not None:  # a row recurs, so the bound on the total grows
            total = self.weights.total * (len(self.root_starts) // 2)
            weights = replace(
                self.weights,
                values=row_weights[rows],
                n_rows=len(rows),
                total=total,
                are_integers=False,
            )
        y = np.asfortranarray(self.y[rows])
        return Rows(y, weights, scores, np.empty_like(scores), np.empty_like(scores))

    def get_leaf_partition(self, round_index: int) -> LeafPartition:
        return self.leaves

    def get_structure_learner(self, round_index: int) -> tuple[TreeGrower, Rows]:
        index = round_index % len(self.supports)
        return self.growers[index][0], self.supports[index]

    def grow_round(self, round_index: int, learning_rate: float) -> Round:
        losses = self._compute_support_gradients()
        trees = super().grow_round(round_index, learning_rate)
        self._advance_supports(trees[0], losses, learning_rate)
        return trees

    def replay_round(self, round_index: int, learning_rate: float, trees: Round) -> None:
        super().replay_round(round_index, learning_rate, trees)
        self._advance_supports(trees[0], self._compute_support_gradients(), learning_rate)

    def _compute_support_gradients(self) -> list[Objective]:
        losses = []
        for y, weights, scores, grad, hess, _ in self.supports:
            losses.append(self.loss.adapt_to_scores(y, scores, weights.values, self.pool))
            losses[-1].compute_gradients(y, scores, grad, hess, self.pool)
        return losses

    def _advance_supports(
        self, tree: GrownTree, losses: list[Objective], learning_rate: float
    ) -> None:
        n_leaves, n_roots = len(tree.weights), len(self.root_starts) - 1
        for (grower,), support, loss in zip(self.growers, self.supports, losses, strict=True):
            grower.leaves.assign_leaves(tree)
            grower.leaves.offset_leaf_indices(self.root_starts, n_leaves)
            values, _ = self.leaf_values(loss, support, grower.leaves, n_roots * n_leaves, 1)
            by_root = values.reshape(len(values), n_roots, n_leaves)
            by_root[:, 1::2] = by_root[:, ::2]  # a tail takes its body's values
            self.add(values, learning_rate, grower.leaves, support.scores)
