"""Measures a custom loss, of which only the derivatives are known, by integrating its gradient."""

import numpy as np

from boostcore._data.dataset import Dataset
from boostcore._objectives import CustomObjective
from boostcore._runtime.reductions import compute_weighted_mean
from boostcore._runtime.typing import Floats

# Three-point Gauss-Legendre nodes and weights on [0, 1]: exact for a loss of degree 6.
QUADRATURE = (0.5 - 0.15**0.5, 5 / 18), (0.5, 8 / 18), (0.5 + 0.15**0.5, 5 / 18)


class LossIntegral:
    """`value` is the mean loss on `dataset` at the current scores, minus that at the first."""

    def __init__(self, loss: CustomObjective, dataset: Dataset, scores: Floats) -> None:
        self._loss, self._rows, self._scores = loss, dataset, scores.copy()
        self.value = 0.0

    def advance_to(self, scores: Floats) -> None:
        """Add the change of the mean loss from the previous scores to `scores`."""
        step, y = scores - self._scores, self._rows.y
        mean_gradient = sum(
            weight * self._loss.compute_derivatives(y, self._scores + node * step)[0]
            for node, weight in QUADRATURE
        )
        self.value += self._compute_mean(mean_gradient * step)
        self._scores = scores.copy()

    def estimate_loss(self) -> float:
        """Return the order of magnitude of the loss above that of perfect predictions.

        This is the decrease from a Newton step on an average row. For squared error on normal
        residuals it is 2 / pi times the loss. With heavier tails it is less, so early stopping
        triggers later.
        """
        gradient, hessian = self._loss.compute_derivatives(self._rows.y, self._scores)
        mean_gradient, mean_hessian = map(self._compute_mean, np.abs([gradient, hessian]))
        return mean_gradient * (mean_gradient / (2 * mean_hessian)) if mean_hessian else 0.0

    def _compute_mean(self, values: Floats) -> float:
        return compute_weighted_mean(values.sum(axis=0), self._rows.weights)
