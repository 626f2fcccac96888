"""Inverse link functions, from raw scores of shape (n_outputs, n_rows) to predictions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from boostcore._kernels.objective.gradients import compute_probabilities, exp, expit
from boostcore._kernels.predict.median import compute_weighted_median
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats, Integers

N_NEWTON_STEPS = 30
SCORES_PER_BLOCK = 2**16  # bounds the temporary arrays of a calibration
MIN_LOGIT_SCALE = 0.01  # keeps the score order even for an uninformative model


class Link(Protocol):
    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        """Return targets of shape (n_rows,) or (n_rows, n_outputs), or class probabilities."""


def to_user_shape(scores: Floats) -> Floats:
    """Return a view of `scores` of shape (n_rows,) for one output, else (n_rows, n_outputs)."""
    return scores[0] if len(scores) == 1 else scores.T


@dataclass(frozen=True)
class Identity:
    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        return to_user_shape(scores)


@dataclass(frozen=True)
class Exp:
    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        return to_user_shape(exp(scores, pool))


@dataclass(frozen=True)
class Sigmoid:
    """An independent probability for each output."""

    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        return to_user_shape(expit(scores, pool))


@dataclass(frozen=True)
class Softmax:
    """Probabilities of shape (n_rows, n_classes). A single score is the log-odds of class 1."""

    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        return compute_probabilities(scores, pool)


@dataclass(frozen=True)
class ScaledSigmoid:
    """The sigmoid of `inverse_temperature * score`, for each output."""

    inverse_temperature: float

    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        return to_user_shape(expit(self.inverse_temperature * scores, pool))


@dataclass(frozen=True)
class Softplus:
    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        return to_user_shape(np.logaddexp(0, scores))


@dataclass(frozen=True)
class Expm1:
    """The inverse of log(1 + y)."""

    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        return to_user_shape(np.expm1(scores))


@dataclass(frozen=True)
class SignedSquare:
    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        return to_user_shape(scores * np.abs(scores))


@dataclass(frozen=True)
class Step:
    """1 for a positive score, else 0. With `is_binary`, the complement is the first column."""

    is_binary: bool = False

    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        indicators = np.vstack([scores <= 0, scores > 0]) if self.is_binary else scores > 0
        return to_user_shape(indicators.astype(float))


@dataclass(frozen=True)
class SortedQuantiles:
    """Sorts each row's quantiles, which removes crossings and never increases the total loss."""

    quantiles: tuple[float, ...]

    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        return to_user_shape(np.sort(scores, axis=0)[np.argsort(np.argsort(self.quantiles))])


@dataclass(frozen=True)
class InverseLink:
    """A user function from raw scores to predictions, both with rows on the first axis."""

    function: Callable[[Floats], Any]

    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        predictions = np.asarray(self.function(to_user_shape(scores).copy()), np.float64)
        if predictions.ndim not in (1, 2) or len(predictions) != scores.shape[1]:
            raise ValueError(
                f"The loss's inverse link returned shape {predictions.shape} for scores of shape "
                f"{to_user_shape(scores).shape}. It must return a value or a row of values for "
                "each row."
            )
        return predictions


@dataclass(frozen=True, eq=False)
class Median:
    """The weighted median of the first `len(weights)` outputs."""

    weights: Floats

    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        return compute_weighted_median(scores[: len(self.weights)], self.weights, pool)


@dataclass(frozen=True)
class ScaledSoftmax:
    """The softmax of `inverse_temperature * scores`, or the sigmoid for a single score."""

    inverse_temperature: float

    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        return compute_probabilities(self.inverse_temperature * scores, pool)

    @classmethod
    def from_scores(cls, scores: Floats, labels: Integers, weights: Floats) -> Self:
        """Fit the inverse temperature that minimizes the log loss, by bracketed Newton steps.

        Labels are smoothed by one pseudo-count as in Platt (1999), which keeps the result finite
        when every row is classified correctly.
        """
        class_count = max(len(scores), 2)
        block_rows = max(SCORES_PER_BLOCK // class_count, 1)
        blocks = [slice(start, start + block_rows) for start in range(0, len(labels), block_rows)]
        row_sums, means, mean_squares = np.empty((3, len(labels)))
        for rows in blocks:
            row_sums[rows] = _subtract_label_score(scores[:, rows], labels[rows]).sum(axis=0)
        smoothing = 1 / (np.bincount(labels, weights)[labels] + 2)
        expected = (weights * smoothing * row_sums).sum() / (class_count - 1)
        inverse_temperature, low, high = 0.0, 0.0, math.inf
        for _ in range(N_NEWTON_STEPS):
            for rows in blocks:
                block = np.ascontiguousarray(scores[:, rows])
                class_scores = _subtract_label_score(block, labels[rows])
                terms = np.ascontiguousarray(
                    cls(inverse_temperature).transform_scores(block, ThreadPool(1)).T
                )
                terms *= class_scores
                means[rows], mean_squares[rows] = (
                    terms.sum(axis=0),
                    (terms * class_scores).sum(axis=0),
                )
            gradient = (weights * means).sum() - expected
            hessian = (weights * (mean_squares - means * means)).sum()
            low, high = (inverse_temperature, high) if gradient < 0 else (low, inverse_temperature)
            if (
                not hessian > 0
                or low == high
                or abs(gradient) < 1e-3 * hessian * inverse_temperature
            ):
                break
            inverse_temperature -= gradient / hessian
            if not low < inverse_temperature < high:
                inverse_temperature = (low + high) / 2
        max_abs_score = float(max(scores.max(), -scores.min()))
        return cls(max(float(inverse_temperature), MIN_LOGIT_SCALE / (max_abs_score or 1)))


def _subtract_label_score(scores: Floats, labels: Integers) -> Floats:
    """Return each class's score minus that of the row's label, of shape (n_classes, n_rows)."""
    class_scores = np.vstack([np.zeros_like(scores), scores]) if len(scores) == 1 else scores
    return class_scores - class_scores[labels, np.arange(len(labels))]
