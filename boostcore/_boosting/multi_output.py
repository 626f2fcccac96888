"""A round as in CatBoost: one tree for all outputs, whose structure is chosen before its values.

The structure is a least-squares fit to a sample of the gradients. The values are Newton steps on
all rows, whose target encodings come from another permutation than the structure's.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from boostcore._boosting.updaters import Round, RoundUpdater, shrink
from boostcore._data.extreme_values import flag_extreme_values
from boostcore._data.weights import RowWeights
from boostcore._kernels.objective.row_sampling import make_rng_key
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._objectives import Objective
from boostcore._objectives.base import PerOutputObjective
from boostcore._runtime.random_streams import RandomStream
from boostcore._runtime.reductions import compute_root_mean_square
from boostcore._runtime.typing import Floats
from boostcore._tree import GrownTree, TreeGrower

# Newton steps end once the expected gain is below this fraction of the first step's.
MIN_STEP_GAIN_FRACTION = 0.01
# Under a log or logit link the third derivative is bounded by the second, so a Newton step of
# length s decreases the loss whenever exp(s) <= 1 + s + s**2.
MAX_SAFE_STEP = 1.79
MAX_BACKTRACKS = 8
NOISE_ROWS = 1024  # whose gradients set the scale of the noise
NOISE_ROUNDS = 8  # for which that scale is kept


class Rows(NamedTuple):
    """Rows with their raw scores, and the gradients and hessians at those scores."""

    y: Any
    weights: RowWeights
    scores: Floats
    grad: Floats
    hess: Floats
    first_output: int = 0

    def select_outputs(self, first: int, n_outputs: int) -> "Rows":
        by_output = (
            each[first : first + n_outputs] for each in (self.scores, self.grad, self.hess)
        )
        scores, grad, hess = by_output
        return Rows(self.y, self.weights, scores, grad, hess, first)


class MultiOutputUpdater(RoundUpdater):
    _gradient_rms = 0.0

    def reload_features(self) -> None:
        n_permuted_copies = self.features.n_permuted_copies
        self.growers = []
        for permutation_index in range(n_permuted_copies):
            self.growers.append(
                [
                    self.create_grower(
                        self.create_tiled_data(permutation_index),
                        self.pool,
                        n_permuted_copies,
                        self.n_gradient_outputs,
                    )
                ]
            )

    @property
    def n_gradient_outputs(self) -> int:
        """The number of gradient outputs that determine a tree's structure."""
        return len(self.scores)

    @property
    def rows(self) -> Rows:
        return Rows(self.y, self.weights, self.scores, self.grad, self.hess)

    def grow_round(self, round_index: int, learning_rate: float) -> Round:
        loss = self.compute_gradients()
        grower, rows = self.get_structure_learner(round_index)
        tree = grower.grow_tree(
            rows.grad.ravel(),
            None,
            self.sample(rows.weights, rows.grad, rows.hess, round_index),
            make_rng_key(self.config.seed, RandomStream.FEATURES, round_index),
            self._compute_split_noise(round_index),
            compute_values=False,
        )
        leaves = self.get_leaf_partition(round_index)
        leaves.assign_leaves(tree)
        return [self.fit_leaf_values(tree, loss, self.rows, leaves, learning_rate)]

    def fit_leaf_values(
        self,
        tree: GrownTree,
        loss: Objective,
        rows: Rows,
        leaves: LeafPartition,
        learning_rate: float,
    ) -> GrownTree:
        """Return `tree` with leaf values fitted to `rows`, and add those to their scores."""
        n_leaves, n_steps = len(tree.weights), self.config.n_leaf_steps
        values, leaf_weights = self.leaf_values(loss, rows, leaves, n_leaves, n_steps)
        for output_values in values:
            self.features.constraints.enforce_monotonicity(tree.splits, leaf_weights, output_values)
        self.add(values, learning_rate, leaves, rows.scores)
        return GrownTree(tree.splits, tree.categories, values, leaf_weights)

    def replay_round(self, round_index: int, learning_rate: float, trees: Round) -> None:
        if self._is_noise_scale_stale(round_index):
            self.compute_gradients()
            self._compute_split_noise(round_index)
        super().replay_round(round_index, learning_rate, trees)

    def get_structure_learner(self, round_index: int) -> tuple[TreeGrower, Rows]:
        """Return the grower and the rows that choose the structure of that round's tree."""
        return self.growers[(round_index + 1) % len(self.growers)][0], self.rows

    def add(
        self, values: Floats, learning_rate: float, leaves: LeafPartition, scores: Floats
    ) -> None:
        shrink(values, learning_rate, self.loss.max_delta_step)
        for output_values, output_scores in zip(values, scores, strict=True):
            leaves.add_to_scores(output_values, output_scores)

    def leaf_values(
        self, loss: Objective, rows: Rows, leaves: LeafPartition, n_leaves: int, n_steps: int
    ) -> tuple[Floats, Floats]:
        """Return the values, of shape (n_outputs, n_leaves), and the leaf weights.

        With `n_steps` above 1, the gradients and hessians of `rows` are overwritten.
        """
        grad, hess, leaf_weights = leaves.sum_gradients(
            rows.grad, rows.hess, rows.weights, n_leaves, True
        )
        values = self._compute_newton_steps(grad, hess)
        if n_steps > 1:
            values = self._repeat_newton_steps(loss, rows, leaves, grad, values, n_steps)
        for output, (output_values, scores) in enumerate(zip(values, rows.scores, strict=True)):
            loss.renew_leaf_values(
                rows.first_output + output, rows.y, scores, rows.weights, leaves, output_values
            )
        return values, leaf_weights[0].copy()

    def _repeat_newton_steps(
        self,
        loss: Objective,
        rows: Rows,
        leaves: LeafPartition,
        grad: Floats,
        steps: Floats,
        max_steps: int,
    ) -> Floats:
        """Return the sum of up to `max_steps` steps, given the first and the gradient before it."""
        steps, new_grad, hess = self._backtrack(loss, rows, leaves, 0.0, grad, steps)
        values, min_decrease = steps, MIN_STEP_GAIN_FRACTION * _compute_expected_gain(grad, steps)
        is_separable = _is_separable(loss, len(steps))
        for step_index in range(1, max_steps):
            # After a step that ended on a steeper opposite slope, its midpoint is the better guess.
            should_bisect = is_separable & (new_grad * np.sign(grad) < -np.abs(grad))
            grad = new_grad
            steps = np.where(should_bisect, -steps / 2, self._compute_newton_steps(grad, hess))
            is_last = (
                step_index == max_steps - 1 or _compute_expected_gain(grad, steps) <= min_decrease
            )
            if not (is_last and is_separable and np.abs(steps).max() <= _get_safe_step(loss)):
                steps, new_grad, hess = self._backtrack(loss, rows, leaves, values, grad, steps)
            values = values + steps
            if is_last:
                break
        return values

    def _backtrack(
        self,
        loss: Objective,
        rows: Rows,
        leaves: LeafPartition,
        values: Floats | float,
        grad: Floats,
        steps: Floats,
    ) -> tuple[Floats, Floats, Floats]:
        """Shorten each leaf's step from `values`, where the gradient is `grad`, until it descends.

        Return the steps, and the leaves' gradients and hessians after them. The loss is convex, so
        a step that stops short of the minimum decreases it. One that passes the minimum is accepted
        only if it has a safe length. The outputs of a softmax may overshoot together even then, so
        their step must also end on a smaller slope than it started on.
        """
        safe_step, is_separable = _get_safe_step(loss), _is_separable(loss, len(steps))
        for attempt in range(MAX_BACKTRACKS + 1):
            scores = rows.scores.copy()
            for output_values, output_scores in zip(values + steps, scores, strict=True):
                leaves.add_to_scores(output_values, output_scores)
            loss.compute_gradients(rows.y, scores, rows.grad, rows.hess, self.pool)
            new_grad, hess, _ = leaves.sum_gradients(
                rows.grad, rows.hess, rows.weights, steps.shape[1], False
            )
            if is_separable and np.abs(steps).max() <= safe_step:
                break
            lengths = np.abs(steps).max(axis=0)
            directions = steps / np.where(lengths > 0, lengths, 1)
            max_safe_slopes = np.inf if is_separable else -(grad * directions).sum(axis=0)
            max_slopes = np.where(lengths > safe_step, 0, max_safe_slopes)
            overshoots = (new_grad * directions).sum(axis=0) > max_slopes
            if not overshoots.any() or attempt == MAX_BACKTRACKS:
                break
            steps = np.where(overshoots, directions * np.minimum(lengths / 2, safe_step), steps)
        return steps, new_grad, hess

    def _compute_newton_steps(self, grad: Floats, hess: Floats) -> Floats:
        split_params, steps = self.config.split_params, np.zeros(grad.shape)
        if split_params.l1:
            grad = grad - grad.clip(-split_params.l1, split_params.l1)
        return np.divide(grad, -split_params.l2 - hess, out=steps, where=hess > 0)

    def _is_noise_scale_stale(self, round_index: int) -> bool:
        return round_index % NOISE_ROUNDS == 0 or not self._gradient_rms

    def _compute_split_noise(self, round_index: int) -> float:
        """Return the split noise, which decays once learning_rate * rounds exceeds ln(n_rows)."""
        config, n_rows = self.config, self.weights.n_rows
        if not config.split_noise:
            return 0.0
        if self._is_noise_scale_stale(round_index):
            sampled = self.grad[:, :: n_rows // NOISE_ROWS + 1].ravel()
            if self.loss.name == "squared_error":  # an outlier's noise would hide every split
                sampled = sampled[~flag_extreme_values(sampled)]
            self._gradient_rms = compute_root_mean_square(sampled, None)
        remaining = n_rows * math.exp(-config.learning_rate * round_index)
        return config.split_noise * self._gradient_rms * remaining / (1 + remaining)


def _is_separable(loss: Objective, output_count: int) -> bool:
    return output_count == 1 or isinstance(loss, PerOutputObjective)


def _get_safe_step(loss: Objective) -> float:
    """Return the longest Newton step known to decrease `loss`. Only links limit `max_step`."""
    return MAX_SAFE_STEP if math.isfinite(loss.max_delta_step) else math.inf


def _compute_expected_gain(grad: Floats, steps: Floats) -> float:
    """Return twice the decrease of the loss that `steps` would give if it were quadratic."""
    with np.errstate(over="ignore"):
        return float(np.abs(grad * steps).sum())
