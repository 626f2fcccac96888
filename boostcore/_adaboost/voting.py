"""The voting variants, LogitBoost and AdaBoost.R2. See also `confidence_rated`."""

import math
from collections.abc import Sequence

import numpy as np

from boostcore._adaboost.trainer import BoostingInputs, BoostingRound, Variant
from boostcore._adaboost.weak_learners import ClassifierFit, Hypothesis, draw_with_replacement
from boostcore._kernels.objective.gradients import (
    compute_probabilities,
    compute_shifted_exp,
    compute_top_class,
)
from boostcore._kernels.objective.row_sampling import make_rng_key
from boostcore._model.links import Link, Median
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats
from boostcore._tree import GrownTree

EPSILON = float(np.finfo(float).eps)


class _ReweightingVariant(Variant):
    is_first = True  # true until a round has been accepted

    def __init__(self, inputs: BoostingInputs) -> None:
        super().__init__(inputs)
        self.boost_weights = self.normalize_weights(np.ones(len(self.y)))


class _Voting(_ReweightingVariant):
    is_voting = True

    def create_votes(self, fit: ClassifierFit, weight: float) -> list[Hypothesis]:
        """Return the hypothesis of `fit`. The binary score is class 1's votes minus class 0's."""
        if self.n_classes == 2:
            return [Hypothesis(fit.model, weight * (2.0 * fit.votes[np.newaxis] - 1))]
        return [Hypothesis(fit.model, weight * np.equal.outer(range(self.n_classes), fit.votes))]


class Discrete(_Voting):
    """SAMME (Zhu et al. 2009), which for two classes is Freund and Schapire's AdaBoost."""

    def __init__(self, inputs: BoostingInputs) -> None:
        super().__init__(inputs)
        self.weighted_class_count = np.count_nonzero(np.bincount(self.y))

    def inverse_temperature(self) -> float:
        return 1.0 if self.n_classes == 2 else math.inf

    def fit_round(self, rng_key: int) -> BoostingRound | None:
        boost_weights = np.maximum(self.boost_weights, EPSILON * len(self.y) / self.weights.total)
        fit = self.learner.fit_classifier(self.y, self.n_classes, boost_weights, rng_key)
        is_misclassified = fit.votes[fit.leaf_indices] != self.y
        error = self.compute_weighted_error(boost_weights, is_misclassified)
        if error == 0:
            return BoostingRound(self.create_votes(fit, 1.0), 1.0, error, is_last=True)
        class_count = self.weighted_class_count
        if error >= 1 - 1 / class_count - 8 * EPSILON:
            # With no valid split and balanced classes, return a model that predicts the prior.
            is_baseline = (
                self.is_first and isinstance(fit.model, GrownTree) and not fit.leaf_indices.any()
            )
            return (
                BoostingRound(self.create_votes(fit, 0.0), 1.0, error, is_last=True)
                if is_baseline
                else None
            )
        self.is_first = False
        alpha = self.options.learning_rate * math.log((1 - error) / error * (class_count - 1))
        # Decreasing the weights of correct rows, instead of increasing the others, cannot overflow.
        self.boost_weights = self.normalize_weights(
            boost_weights * np.array([math.exp(-alpha), 1]).take(is_misclassified)
        )
        return BoostingRound(self.create_votes(fit, alpha), alpha, error)


class Resample(_Voting):
    """Samples 2 * n_rows rows, then multiplies each one's weight by 1.1 if misclassified or 0.9."""

    is_resampled = True

    def fit_round(self, rng_key: int) -> BoostingRound:
        counts = draw_with_replacement(
            self.weights.multiply(self.boost_weights), 2 * len(self.y), rng_key
        )
        fit = self.learner.fit_classifier(self.y, self.n_classes, counts, rng_key)
        is_misclassified = fit.votes[fit.leaf_indices] != self.y
        error = self.compute_weighted_error(self.boost_weights, is_misclassified)
        factors = np.where(counts > 0, np.where(is_misclassified, 1.1, 0.9), 1.0)
        self.boost_weights = self.normalize_weights(self.boost_weights * factors)
        return BoostingRound(self.create_votes(fit, 1.0), 1.0, error)


class Logit(Variant):
    """LogitBoost (Friedman, Hastie and Tibshirani 2000): Newton steps on the log loss.

    The paper subtracts the mean of a round's K fits from each fit. That changes no probability, so
    `decision_function` does it instead, and each tree updates only one score.
    """

    fits_regressors = True
    MAX_RESPONSE = 3.0

    def __init__(self, inputs: BoostingInputs) -> None:
        super().__init__(inputs)
        self.output_classes: Sequence[int] = [1] if self.n_classes == 2 else range(self.n_classes)
        self.scores = np.zeros((len(self.output_classes), len(self.y)))
        self.uniform = self.normalize_weights(np.ones(len(self.y)))

    def release_buffers(self) -> None:
        super().release_buffers()
        del self.scores

    def inverse_temperature(self) -> float:
        return 2.0 if self.n_classes == 2 else 1.0

    def fit_round(self, rng_key: int) -> BoostingRound:
        learning_rate = self.options.learning_rate * (self.n_classes - 1) / self.n_classes
        logits = self.inverse_temperature() * self.scores if self.n_classes == 2 else self.scores
        probabilities = compute_probabilities(logits, ThreadPool(1))
        hypotheses = []
        for scores, label in zip(self.scores, self.output_classes, strict=True):
            is_label = self.y == label
            p = probabilities[:, label]
            label_probability = np.where(is_label, p, 1 - p)
            abs_response = 1 / np.maximum(label_probability, 1 / self.MAX_RESPONSE)
            boost_weights = np.maximum((1 - label_probability) / abs_response, EPSILON)
            response = np.where(is_label, abs_response, -abs_response)
            (model, values), fitted = self.learner.fit_regressor(
                response, boost_weights, make_rng_key(rng_key, label)
            )
            scores += learning_rate * fitted
            hypotheses.append(Hypothesis(model, learning_rate * values))
        is_misclassified = compute_top_class(self.scores, ThreadPool(1)) != self.y
        return BoostingRound(
            hypotheses, 1.0, self.compute_weighted_error(self.uniform, is_misclassified)
        )


class R2(_ReweightingVariant):
    """AdaBoost.R2 (Drucker 1997). Each round is one output; the link is their weighted median."""

    fits_regressors = is_resampled = True
    ERROR_TOLERANCE = 1e-12  # errors below this fraction of the target's range count as 0

    def fit_round(self, rng_key: int) -> BoostingRound | None:
        counts = draw_with_replacement(
            self.weights.multiply(self.boost_weights), len(self.y), rng_key
        )
        hypothesis, fitted = self.learner.fit_regressor(self.y, counts, rng_key)
        abs_errors = np.abs(fitted - self.y)
        if abs_errors.max() <= self.ERROR_TOLERANCE * np.ptp(self.y):
            return BoostingRound([hypothesis], 1.0, 0.0, is_last=True)
        losses = self.compute_losses(abs_errors / abs_errors.max())
        error = self.compute_weighted_error(self.boost_weights, losses)
        if error >= 0.5:
            return BoostingRound([hypothesis], 1.0, error, is_last=True) if self.is_first else None
        alpha = self.options.learning_rate * math.log((1 - error) / max(error, 1e-300))
        factors = compute_shifted_exp(
            alpha * losses, alpha * losses.max()
        )  # beta ** (rate * (1 - L))
        self.boost_weights, self.is_first = (
            self.normalize_weights(self.boost_weights * factors),
            False,
        )
        return BoostingRound([hypothesis], alpha, error)

    def compute_losses(self, abs_errors: Floats) -> Floats:
        if self.options.loss == "exponential":
            return 1 - compute_shifted_exp(-abs_errors, 0)
        return abs_errors * abs_errors if self.options.loss == "square" else abs_errors

    def create_link(self, rounds: Sequence[BoostingRound]) -> Link:
        return Median(np.array([item.weight for item in rounds]))

    def group_hypotheses(self, rounds: Sequence[BoostingRound]) -> list[list[Hypothesis]]:
        return [[item.hypotheses[0] for item in rounds]]

    def accumulate_scores(self, scores: Floats, output_classes: Floats) -> Floats:
        return np.vstack([scores, output_classes])
