"""Objectives that only the XGBoost and LightGBM APIs use."""

from dataclasses import dataclass

import numpy as np

from boostcore._data.weights import RowWeights
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._metrics import metrics
from boostcore._model.links import Sigmoid
from boostcore._objectives.base import OutputArrays
from boostcore._objectives.classification import CrossEntropy, LogLoss
from boostcore._objectives.robust import AbsoluteError
from boostcore._runtime import communicator
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats, Integers


@dataclass(frozen=True)
class RelativeError(AbsoluteError):
    """LightGBM's `mape`: the absolute error divided by max(1, |y|).

    The divisor scales the gradients and the weights of the leaf medians, but not the hessians.
    """

    name = "relative_error"
    default_metric = metrics.LIGHTGBM_MAPE

    def _fit_output_init_score(
        self, output: int, targets: Floats, weights: Floats | None, offsets: Floats | None
    ) -> float:
        factors = _compute_relative_weights(targets)
        weights = factors if weights is None else weights * factors
        return super()._fit_output_init_score(output, targets, weights, offsets)

    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None:
        super()._compute_output_gradients(output, arrays, pool)
        targets, _, grad, _ = arrays
        np.divide(grad, np.maximum(np.abs(targets), 1), out=grad)

    def renew_leaf_values(
        self,
        output: int,
        y: Floats,
        scores: Floats,
        weights: RowWeights,
        leaves: LeafPartition,
        values: Floats,
    ) -> None:
        factors = _compute_relative_weights(self._get_output_targets(y)[output])
        weights = weights.with_scaled_values(weights.multiply(factors), 1).with_wide_range()
        super().renew_leaf_values(output, y, scores, weights, leaves, values)


def _compute_relative_weights(targets: Floats) -> Floats:
    """Return 1 / max(1, |targets|), scaled to a maximum of 1 to keep fixed-point precision."""
    magnitudes = np.abs(targets).clip(min=1)
    return communicator.allreduce_min_max(magnitudes)[0] / magnitudes


@dataclass(frozen=True)
class WeightedCrossEntropy(CrossEntropy):
    """XGBoost's `scale_pos_weight`: a target of exactly 1 is weighted by `positive_weight`."""

    positive_weight: float

    def _get_row_factors(self, targets: Floats) -> Floats:
        return np.where(targets == 1, self.positive_weight, 1.0)

    def _fit_output_init_score(
        self, output: int, targets: Floats, weights: Floats | None, offsets: Floats | None
    ) -> float:
        factors = self._get_row_factors(targets)
        weights = factors if weights is None else weights * factors
        return super()._fit_output_init_score(output, targets, weights, offsets)

    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None:
        super()._compute_output_gradients(output, arrays, pool)
        targets, _, grad, hess = arrays
        factors = self._get_row_factors(targets)
        grad *= factors
        hess *= factors


@dataclass(frozen=True)
class OneVsRest(LogLoss):
    """LightGBM's `multiclassova`, for three classes or more. Probabilities need not sum to 1."""

    hess_factor: float = 1.0

    name = "one_against_rest"
    link = Sigmoid()

    def fit_init_score(
        self, y: Integers, weights: Floats | None, offsets: Floats | None = None
    ) -> Floats:
        return CrossEntropy().fit_init_score(self._encode_one_hot(y), weights, offsets)

    def compute_gradients(
        self, y: Integers, scores: Floats, grad: Floats, hess: Floats, pool: ThreadPool
    ) -> None:
        CrossEntropy().compute_gradients(self._encode_one_hot(y), scores, grad, hess, pool)

    def _encode_one_hot(self, y: Integers) -> Floats:
        """Return column-major class indicators of shape (n_rows, n_classes)."""
        return np.equal.outer(np.arange(self.n_classes), y).astype(float).T
