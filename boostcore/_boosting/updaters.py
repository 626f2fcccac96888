"""One round of gradient boosting, with a tree for each output."""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from boostcore._boosting.features import FeatureSet
from boostcore._data.weights import RowWeights
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._kernels.objective.row_sampling import make_rng_key
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._objectives import Objective
from boostcore._runtime import communicator
from boostcore._runtime.random_streams import RandomStream
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats, Integers
from boostcore._tree import GrownTree, TreeGrower

# Up to this, the steps within a tree are too short to parallelize, so each thread grows a tree.
MAX_ROWS_FOR_TREE_PER_THREAD = 200_000
MAX_LEAF_VALUE = 1e152  # above what any valid target requires

Round = list[GrownTree]  # a tree for each output, or one with a row of values for each


class ScoreUpdater(NamedTuple):
    """Binned rows and their current raw scores, of shape (n_outputs, n_rows)."""

    leaves: LeafPartition
    scores: Floats

    def add(self, trees: Round, factor: float = 1.0) -> None:
        outputs = iter(self.scores)
        for tree in trees:
            self.leaves.assign_leaves(tree)
            for values in np.atleast_2d(tree.values if factor == 1 else factor * tree.values):
                self.leaves.add_to_scores(values, next(outputs))


class RoundUpdater:
    """Grows one tree per output in each round, and keeps the training rows' raw scores.

    With target encoding, successive rounds cycle through the permutations.
    """

    def __init__(self, loss: Objective, features: FeatureSet, scores: Floats) -> None:
        config, weights = features.config, features.weights
        self.config, self.loss, self.y, self.weights = config, loss, features.train.y, weights
        self.scores, self.grad, self.hess = scores, np.empty_like(scores), np.empty_like(scores)
        self.features, self.pool = features, features.pool
        self.sampling_key = make_rng_key(config.seed, RandomStream.ROWS)
        self.tree_params = config.tree_params.clip_max_leaves(
            weights.n_global_rows // config.split_params.min_child_rows
        )
        self.max_leaves = self.tree_params.max_leaves  # for the next round
        self.reload_features()

    def reload_features(self) -> None:
        """Create the growers. Call this again after features have been added."""
        pool, n_permuted_copies = self.pool, self.features.n_permuted_copies
        has_tree_per_thread = len(self.scores) >= pool.size and is_tree_per_thread_faster(
            self.weights
        )
        self._output_pool = pool if has_tree_per_thread else ThreadPool(1)
        tree_pool, n_growers = (
            ThreadPool(1) if has_tree_per_thread else pool,
            self._output_pool.size,
        )
        self.growers: list[list[TreeGrower]] = []  # by permutation and thread
        for permutation_index in range(n_permuted_copies):
            data = self.create_tiled_data(permutation_index)
            self.growers.append(
                [
                    self.create_grower(data, tree_pool, n_permuted_copies * n_growers)
                    for _ in range(n_growers)
                ]
            )

    def create_tiled_data(
        self, permutation_index: int, rows: Integers | None = None, n_roots: int = 1
    ) -> BinnedData:
        data = self.features.bin_training_rows(permutation_index, rows)
        data.add_tiles(
            n_roots * min(self.tree_params.max_leaves, 2 * self.config.get_max_leaves(0)), self.pool
        )
        return data

    def create_grower(
        self,
        data: BinnedData,
        pool: ThreadPool,
        n_growers: int,
        n_gradient_outputs: int = 1,
        root_starts: Integers | None = None,
    ) -> TreeGrower:
        tree_params, split_params = asdict(self.tree_params), asdict(self.config.split_params)
        constraints, pool_bytes = self.features.constraints, self.config.pool_bytes // n_growers
        return TreeGrower(
            data,
            tree_params,
            split_params,
            pool,
            pool_bytes,
            n_gradient_outputs,
            constraints,
            root_starts,
        )

    def get_grower(self, round_index: int, thread_index: int = 0) -> TreeGrower:
        grower = self.growers[round_index % len(self.growers)][thread_index]
        grower.set_max_leaves(self.max_leaves)
        return grower

    def get_leaf_partition(self, round_index: int) -> LeafPartition:
        """Return the partition through which that round's leaf values are added to the scores."""
        return self.growers[round_index % len(self.growers)][0].leaves

    def grow_round(self, round_index: int, learning_rate: float) -> Round:
        """Grow the trees of one round, and add them to the scores."""
        y, scores, loss = self.y, self.scores, self.compute_gradients()
        weights = self.sample(self.weights, self.grad, self.hess, round_index)

        def add_tree(output: int, thread_index: int) -> GrownTree:
            grower = self.get_grower(round_index, thread_index)
            key = make_rng_key(self.config.seed, RandomStream.FEATURES, round_index, output)
            hess = None if loss.has_constant_hessian else self.hess[output]
            tree = grower.grow_tree(self.grad[output], hess, weights, key)
            loss.renew_leaf_values(output, y, scores[output], weights, grower.leaves, tree.values)
            grower.enforce_monotonicity(tree)
            shrink(tree.values, learning_rate, loss.max_delta_step)
            grower.leaves.add_to_scores(tree.values, scores[output])
            return tree

        return self._output_pool.map(add_tree, len(scores))

    def replay_round(self, round_index: int, learning_rate: float, trees: Round) -> None:
        """Restore the state that `grow_round` left when it returned `trees`."""
        ScoreUpdater(self.get_leaf_partition(round_index), self.scores).add(trees)

    def compute_gradients(self) -> Objective:
        """Fill `grad` and `hess`, and return the objective of this round."""
        loss = self.loss.adapt_to_scores(self.y, self.scores, self.weights.values, self.pool)
        loss.compute_gradients(self.y, self.scores, self.grad, self.hess, self.pool)
        return loss

    def sample(
        self, weights: RowWeights, grad: Floats, hess: Floats, round_index: int
    ) -> RowWeights:
        if self.config.sampler is None:
            return weights
        return self.config.sampler.sample_rows(
            weights, grad, hess, round_index, self.sampling_key, self.pool
        )

    def has_small_residuals(self) -> bool:
        tolerance = self.config.residual_tol
        return tolerance is not None and (
            self.loss.compute_mean_residual(self.y, self.scores, self.weights.values, self.pool)
            < tolerance
        )


def is_tree_per_thread_faster(weights: RowWeights) -> bool:
    """Return whether trees should be grown concurrently. Collectives require one at a time."""
    return weights.n_rows <= MAX_ROWS_FOR_TREE_PER_THREAD and not communicator.is_distributed()


def shrink(values: Floats, learning_rate: float, max_step: float) -> None:
    """Scale leaf `values` by `learning_rate` and clip them to `max_step`, in place."""
    values *= learning_rate
    max_value = np.abs(values).max()
    if max_value > max_step:
        values.clip(-max_step, max_step, out=values)
    elif not max_value < MAX_LEAF_VALUE:
        raise ValueError(f"The fit diverges with learning_rate={learning_rate}. Use a lower one.")
