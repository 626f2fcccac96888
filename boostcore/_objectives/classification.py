"""Objectives whose predictions are probabilities."""

import math
from dataclasses import dataclass

import numpy as np

from boostcore._kernels.objective import gradients
from boostcore._metrics import metrics
from boostcore._model.links import Link, ScaledSoftmax, Sigmoid, Softmax
from boostcore._objectives.base import (
    MAX_LOG_ODDS_STEP,
    Objective,
    OutputArrays,
    PerOutputObjective,
)
from boostcore._objectives.init_score import minimize_constant, minimize_output_constant
from boostcore._runtime.reductions import compute_weighted_mean, sum_label_weights
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Array, Floats, Integers

MIN_CLASS_FRACTION = 1e-15  # floor on the class prior, so that an absent class has a finite score


class _ClassificationObjective(Objective):
    max_delta_step = MAX_LOG_ODDS_STEP

    def _compute_log_totals(
        self, y: Integers, weights: Floats | None, class_count: int
    ) -> tuple[Floats, Array]:
        """Return each class's log total weight, floored to be finite, and whether it is nonzero."""
        totals = sum_label_weights(y, class_count, weights)
        floor = math.log(totals.max()) + math.log(MIN_CLASS_FRACTION)
        logs = [math.log(total) if total else floor for total in totals.tolist()]
        return np.array(logs), totals > 0

    def _adjust_for_offsets(
        self,
        estimate: Floats,
        has_weight: Array,
        y: Integers,
        weights: Floats | None,
        offsets: Floats | None,
    ) -> Floats:
        if offsets is None:
            return estimate
        estimate = estimate - [
            compute_weighted_mean(output_values, weights) for output_values in offsets
        ]
        # The loss has no minimum along the score of a class without weight, so that stays fixed.
        if np.count_nonzero(has_weight) == 1:
            return estimate

        def compute_gradients(scores: Floats, grad: Floats, hess: Floats) -> None:
            self.compute_gradients(y, scores, grad, hess, ThreadPool(1))
            grad[np.flatnonzero(~has_weight)] = 0

        return minimize_constant(compute_gradients, estimate, 1.0, weights, offsets)


@dataclass(frozen=True)
class LogLoss(_ClassificationObjective):
    """Cross-entropy for labels from 0 to `n_classes` - 1.

    Binary classification has one raw score, the log-odds of class 1.
    """

    n_classes: int
    hess_factor: float  # scales the softmax hessians, since all classes are updated at once

    name = "log_loss"
    default_metric = metrics.LOG_LOSS

    @property
    def link(self) -> Link:
        return Softmax()

    def count_outputs(self, y: Integers) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def fit_init_score(
        self, y: Integers, weights: Floats | None, offsets: Floats | None = None
    ) -> Floats:
        logs, has_weight = self._compute_log_totals(y, weights, self.n_classes)
        estimate = np.diff(logs) if self.n_classes == 2 else logs - math.fsum(logs) / len(logs)
        return self._adjust_for_offsets(estimate, has_weight, y, weights, offsets)

    def compute_gradients(
        self, y: Integers, scores: Floats, grad: Floats, hess: Floats, pool: ThreadPool
    ) -> None:
        gradients.log_loss(y, scores, grad, hess, self.hess_factor, pool)


@dataclass(frozen=True)
class Exponential(_ClassificationObjective):
    """AdaBoost's binary loss. The raw score is half the log-odds of class 1."""

    name = "exponential"
    default_metric = metrics.EXPONENTIAL
    link = ScaledSoftmax(2.0)

    def check_target(self, y: Integers, name: str) -> None:
        self._reject_targets(y > 1, name, "of two classes only")

    def fit_init_score(
        self, y: Integers, weights: Floats | None, offsets: Floats | None = None
    ) -> Floats:
        self.check_target(y, "y")
        logs, has_weight = self._compute_log_totals(y, weights, 2)
        return self._adjust_for_offsets(np.diff(logs) / 2, has_weight, y, weights, offsets)

    def compute_gradients(
        self, y: Integers, scores: Floats, grad: Floats, hess: Floats, pool: ThreadPool
    ) -> None:
        gradients.exponential(y, scores, grad, hess, pool)


@dataclass(frozen=True)
class CrossEntropy(PerOutputObjective):
    """Binary cross-entropy for each column of `y`, which holds indicators or probabilities."""

    name = "cross_entropy"
    default_metric = metrics.CROSS_ENTROPY
    link = Sigmoid()
    max_delta_step = MAX_LOG_ODDS_STEP

    def check_target(self, y: Floats, name: str) -> None:
        self._reject_targets((y < 0) | (y > 1), name, "from 0 to 1")

    def _fit_output_init_score(
        self, output: int, targets: Floats, weights: Floats | None, offsets: Floats | None
    ) -> float:
        # The floor keeps a label that is absent from a fold from failing the whole fit.
        positive, negative = (
            compute_weighted_mean(targets, weights),
            compute_weighted_mean(1 - targets, weights),
        )
        log_odds = math.log(max(positive, MIN_CLASS_FRACTION) / max(negative, MIN_CLASS_FRACTION))
        if offsets is None:
            return log_odds
        estimate = log_odds - compute_weighted_mean(offsets, weights)
        if min(positive, negative) < MIN_CLASS_FRACTION:
            return estimate
        return minimize_output_constant(
            gradients.cross_entropy, targets, estimate, 1.0, weights, offsets
        )

    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None:
        gradients.cross_entropy(arrays, pool)
