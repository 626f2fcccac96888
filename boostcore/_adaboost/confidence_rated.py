"""The six confidence-rated variants that Wu and Nagahashi (2015) compare.

They are binary, with y = ±1. `positive` and `negative` hold the fraction of the total weight that
each leaf has in either class. A row's margin is y times its cumulative score. Parameterized,
Margin-pruning and Penalized are reconstructed from the paper's description.
"""

import math
from abc import abstractmethod

import numpy as np

from boostcore._adaboost.trainer import BoostingInputs, BoostingRound, Variant
from boostcore._adaboost.weak_learners import ClassifierFit, Hypothesis, sum_class_weights
from boostcore._kernels.objective.gradients import compute_shifted_exp
from boostcore._kernels.objective.row_sampling import make_rng_key
from boostcore._runtime.typing import Array, Floats, Integers


class ConfidenceRated(Variant):
    """A binary variant that separates `positive_class` from the other classes of `inputs.y`."""

    def __init__(self, inputs: BoostingInputs, positive_class: int = 1) -> None:
        super().__init__(inputs)
        self.positive_class = positive_class
        self.margins = np.zeros(len(self.y))

    def compute_binary_labels(self) -> Integers:
        """Return the indicator of `positive_class`. Caching it would take rows x classes bytes."""
        return (self.y == self.positive_class).view(np.int8)

    @classmethod
    def from_inputs(cls, inputs: BoostingInputs) -> Variant:
        return cls(inputs) if inputs.n_classes == 2 else OneVsRestVariant(cls, inputs)

    @abstractmethod
    def compute_leaf_values(
        self, negative: Floats, positive: Floats, fit: ClassifierFit
    ) -> Floats: ...

    def compute_log_weights(self) -> Floats:
        return -self.margins

    def update_margins(self, steps: Floats) -> None:
        self.margins += steps

    def fit_round(self, rng_key: int) -> BoostingRound:
        boost_weights = self.compute_distribution(self.compute_log_weights())
        labels = self.compute_binary_labels()
        fit = self.learner.fit_classifier(labels, 2, boost_weights, rng_key)
        negative, positive = self.sum_leaf_weights(fit, boost_weights)
        values = self.options.learning_rate * self.compute_leaf_values(negative, positive, fit)
        self.update_margins((2.0 * labels - 1) * values[fit.leaf_indices])
        error = float(np.minimum(negative, positive).sum())
        return BoostingRound(
            [Hypothesis(fit.model, values[np.newaxis])], 1.0, error, not values.any()
        )

    def compute_distribution(self, log_weights: Floats) -> Floats:
        return self.normalize_weights(compute_shifted_exp(log_weights, log_weights.max()))

    def sum_leaf_weights(self, fit: ClassifierFit, boost_weights: Floats) -> Floats:
        labels, weights = self.compute_binary_labels(), self.weights.multiply(boost_weights)
        return sum_class_weights(fit.leaf_indices, len(fit.votes), labels, 2, weights).T

    def is_near_top_weight(self) -> Array:
        """Return u > max u - (max u - min u) / gamma, for raw weights u with a maximum of 1."""
        u = compute_shifted_exp(-self.margins, -self.margins.min())
        return u > 1 - (1 - u.min()) / self.options.reset_gamma


class Real(ConfidenceRated):
    """Schapire and Singer (1999)."""

    def inverse_temperature(self) -> float:
        return 2.0

    def compute_leaf_values(self, negative: Floats, positive: Floats, fit: ClassifierFit) -> Floats:
        epsilon = self.options.smoothing or 1 / (2 * self.weights.total)
        log = np.vectorize(math.log, otypes=[float])  # np.log varies between processors
        return (log(positive + epsilon) - log(negative + epsilon)) / 2


class Gentle(ConfidenceRated):
    """Friedman, Hastie and Tibshirani (2000)."""

    def inverse_temperature(self) -> float:
        return 2.0

    def compute_leaf_values(self, negative: Floats, positive: Floats, fit: ClassifierFit) -> Floats:
        return (positive - negative) / np.where(positive + negative > 0, positive + negative, 1)


class Modest(ConfidenceRated):
    """Vezhnevets and Vezhnevets (2005): shrinks leaves that also hold rows with large margins."""

    def compute_leaf_values(self, negative: Floats, positive: Floats, fit: ClassifierFit) -> Floats:
        if self.options.is_reciprocal:
            inverted = self.compute_distribution(self.margins)
        else:
            inverted = self.normalize_weights(1 - self.compute_distribution(-self.margins))
        easy_negative, easy_positive = self.sum_leaf_weights(fit, inverted)
        values = positive * (1 - easy_positive) - negative * (1 - easy_negative)
        if self.options.keeps_sign:
            values[np.sign(values) != np.sign(positive - negative)] = 0
        return values


class Parameterized(Real):
    """Reduces the weights of rows that are far from the decision boundary, on either side."""

    def compute_log_weights(self) -> Floats:
        return -self.margins - self.options.margin_penalty * np.abs(self.margins)


class MarginPruning(Gentle):
    """Resets the margins of the rows with the largest weights."""

    def inverse_temperature(self) -> float:
        return math.inf

    def update_margins(self, steps: Floats) -> None:
        super().update_margins(steps)
        self.margins[self.is_near_top_weight()] = 0


class Penalized(ConfidenceRated):
    """Shrinks leaves by their misclassified small-margin rows; resets high-weight errors."""

    def __init__(self, inputs: BoostingInputs, positive_class: int = 1) -> None:
        super().__init__(inputs, positive_class)
        self.abs_score_sums = np.zeros(len(self.y))  # each row's sum of absolute leaf values

    def compute_leaf_values(self, negative: Floats, positive: Floats, fit: ClassifierFit) -> Floats:
        feedback = self.compute_distribution(
            -self.margins / np.where(self.abs_score_sums > 0, self.abs_score_sums, 1)
        )
        negative_feedback, positive_feedback = self.sum_leaf_weights(fit, feedback)
        misclassified_feedback = np.where(positive > negative, negative_feedback, positive_feedback)
        return (positive - negative) * (1 - misclassified_feedback)

    def update_margins(self, steps: Floats) -> None:
        super().update_margins(steps)
        self.abs_score_sums += np.abs(steps)
        is_reset = self.is_near_top_weight() & (self.margins < 0)
        self.margins[is_reset] = self.abs_score_sums[is_reset] = 0


class OneVsRestVariant(Variant):
    """One binary variant per class, trained in lockstep."""

    def __init__(self, binary: type[ConfidenceRated], inputs: BoostingInputs) -> None:
        super().__init__(inputs)
        self.boosters = [binary(inputs, label) for label in range(inputs.n_classes)]

    def release_buffers(self) -> None:
        super().release_buffers()
        self.boosters.clear()

    def fit_round(self, rng_key: int) -> BoostingRound:
        rounds = [item.fit_round(make_rng_key(rng_key, k)) for k, item in enumerate(self.boosters)]
        return BoostingRound(
            [item.hypotheses[0] for item in rounds],
            1.0,
            sum(item.error for item in rounds) / len(rounds),
            all(item.is_last for item in rounds),
        )
