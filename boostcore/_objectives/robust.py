"""Robust objectives, which grow linearly for large residuals.

Most have no curvature for a Newton step. The tree structure is fitted to the gradients alone, and
each leaf value is then computed from the leaf's residuals (Friedman 2001).
"""

import math
import sys
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from boostcore._data.weights import RowWeights
from boostcore._kernels.objective import gradients
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._metrics import metrics
from boostcore._metrics.metrics import Metric
from boostcore._model.links import Identity, Link, SortedQuantiles
from boostcore._objectives.base import Objective, OutputArrays, PerOutputObjective
from boostcore._objectives.init_score import minimize_output_constant
from boostcore._objectives.quantiles import compute_residual_quantile, leaf_quantiles
from boostcore._runtime.reductions import compute_weighted_mean
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats

# For `TiedQuantile`. A leaf is shrunk as if it had this much more weight, at a step of 0.
MAX_PRIOR_WEIGHT = 25.0
MAX_PRIOR_FRACTION = 0.05  # of the total weight, so that small tables still converge
MAX_RESIDUAL_RATIO = 10.0  # to the median distance of the untied targets from the tied value


def _compute_quantile(
    targets: Floats, weights: Floats | None, offsets: Floats | None, quantile: float = 0.5
) -> float:
    scores = np.zeros(len(targets)) if offsets is None else offsets
    return compute_residual_quantile(targets, scores, weights, quantile, ThreadPool(1))


def _compute_error_scale(
    targets: Floats, scores: Floats, weights: Floats | None, quantile: float, pool: ThreadPool
) -> float:
    # If most residuals are 0, a scale of 0 would give the other rows no gradient.
    scale = compute_residual_quantile(targets, scores, weights, quantile, pool, is_absolute=True)
    return scale or metrics.MAE.evaluate(targets, scores, weights)


class _LeafRenewalObjective(PerOutputObjective):
    has_constant_hessian = True

    def _get_quantile(self, output: int) -> float:
        return 0.5

    def _get_delta(self, output: int) -> float:
        """Return the Huber clipping distance around the leaf's quantile, or 0 for none."""
        return 0.0

    def _fit_output_init_score(
        self, output: int, targets: Floats, weights: Floats | None, offsets: Floats | None
    ) -> float:
        return _compute_quantile(targets, weights, offsets, self._get_quantile(output))

    def _compute_error_scales(
        self, y: Floats, scores: Floats, weights: Floats | None, quantile: float, pool: ThreadPool
    ) -> tuple[float, ...]:
        pairs = zip(self._get_output_targets(y), scores, strict=True)
        return tuple(_compute_error_scale(*pair, weights, quantile, pool) for pair in pairs)

    def renew_leaf_values(
        self,
        output: int,
        y: Floats,
        scores: Floats,
        weights: RowWeights,
        leaves: LeafPartition,
        values: Floats,
    ) -> None:
        quantile, delta = self._get_quantile(output), self._get_delta(output)
        leaf_quantiles(
            self._get_output_targets(y)[output], scores, weights, leaves, values, quantile, delta
        )


@dataclass(frozen=True)
class AbsoluteError(_LeafRenewalObjective):
    name = "absolute_error"
    default_metric = metrics.MAE

    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None:
        gradients.pinball(arrays, 0.5, 2, pool)


@dataclass(frozen=True)
class SmoothedAbsoluteError(AbsoluteError):
    """The absolute error, with the tree structure fitted to a smoothed version of it.

    The sign alone does not distinguish small residuals from large ones. The gradient is that of
    sqrt(error² + width²), where width is the round's median absolute residual, and the hessian is
    that of its quadratic majorizer. Test errors fall by 2 to 6% on most real datasets.
    """

    widths: tuple[float, ...] | None = None

    has_constant_hessian = False

    def adapt_to_target(self, y: Floats, weights: Floats | None) -> Objective:
        max_residuals = _find_max_residuals(self._get_output_targets(y), weights)
        return TiedQuantile((0.5,), max_residuals, 2.0) if max_residuals else self

    def adapt_to_scores(
        self, y: Floats, scores: Floats, weights: Floats | None, pool: ThreadPool
    ) -> Self:
        return replace(self, widths=self._compute_error_scales(y, scores, weights, 0.5, pool))

    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None:
        assert self.widths is not None, "adapt_to_scores sets widths"
        gradients.smoothed_absolute(arrays, max(self.widths[output], sys.float_info.min), pool)


@dataclass(frozen=True)
class Quantile(_LeafRenewalObjective):
    """The pinball loss, with one output per quantile, or per column of `y` for one quantile."""

    quantiles: tuple[float, ...]

    name = "quantile"

    @property
    def default_metric(self) -> Metric:
        return metrics.create_pinball_metric(self.quantiles)

    def check_target(self, y: Floats, name: str) -> None:
        if len(self.quantiles) > 1 and math.prod(y.shape[1:]) > 1:
            raise ValueError(
                f"The quantile loss takes multiple quantiles or multiple targets, but got "
                f"quantiles={self.quantiles} and {y.shape[1]} columns in {name}. "
                "Fit one model per column."
            )

    @property
    def link(self) -> Link:
        return SortedQuantiles(self.quantiles) if len(self.quantiles) > 1 else Identity()

    def _get_output_targets(self, y: Floats) -> Floats:
        self.check_target(y, "y")
        return np.broadcast_to(y.T, (len(self.quantiles) * math.prod(y.shape[1:]), len(y)))

    def adapt_to_target(self, y: Floats, weights: Floats | None) -> Objective:
        max_residuals = _find_max_residuals(np.atleast_2d(y.T), weights)
        return TiedQuantile(self.quantiles, max_residuals) if max_residuals else self

    def _get_quantile(self, output: int) -> float:
        return self.quantiles[output % len(self.quantiles)]

    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None:
        gradients.pinball(arrays, self._get_quantile(output), 1, pool)


@dataclass(frozen=True)
class TiedQuantile(Quantile):
    """The pinball loss for a target that has one value in most rows, such as a zero-inflated one.

    Most residuals are then nearly 0, and their signs would dominate the splits, so the gradient is
    smoothed near 0. A leaf's quantile is either 0 or a jump to the untied values. A step of 0 would
    repeat the same tree in every round, so a gradient step is added. A jump overfits a small leaf,
    so the sum is shrunk.
    """

    max_residuals: tuple[float, ...]  # for each column of `y`; keeps outliers out of `widths`
    gradient_factor: float = 1.0  # 2 for the absolute error
    widths: tuple[float, ...] | None = None

    def adapt_to_scores(
        self, y: Floats, scores: Floats, weights: Floats | None, pool: ThreadPool
    ) -> Self:
        """Set each width to the power mean of order 1/2 of the absolute residuals.

        Their median would be 0.
        """
        roots = np.sqrt(
            np.minimum(np.abs(self._get_output_targets(y) - scores).T, self.max_residuals)
        ).T
        return replace(
            self, widths=tuple(compute_weighted_mean(row, weights) ** 2 for row in roots)
        )

    def _get_width(self, output: int) -> float:
        assert self.widths is not None, "adapt_to_scores sets widths"
        return max(self.widths[output], sys.float_info.min)

    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None:
        _, _, grad, hess = arrays
        gradients.smoothed_absolute(arrays, self._get_width(output), pool)
        quantile, factor = self._get_quantile(output), self.gradient_factor
        grad *= np.where(grad > 0, factor * (1 - quantile), factor * quantile)
        hess.fill(1)

    def renew_leaf_values(
        self,
        output: int,
        y: Floats,
        scores: Floats,
        weights: RowWeights,
        leaves: LeafPartition,
        values: Floats,
    ) -> None:
        super().renew_leaf_values(output, y, scores, weights, leaves, values)
        grad, hess = np.empty((2, 1, len(scores)))
        self._compute_output_gradients(
            output, (self._get_output_targets(y)[output], scores, grad[0], hess[0]), ThreadPool(1)
        )
        (leaf_grad,), (leaf_weight,), _ = leaves.sum_gradients(
            grad, hess, weights, len(values), False
        )
        step_size = 2 * self._get_width(output) / self.gradient_factor
        prior_weight = min(MAX_PRIOR_WEIGHT, MAX_PRIOR_FRACTION * weights.total)
        values[:] = (leaf_weight * values - step_size * leaf_grad) / (leaf_weight + prior_weight)


def _find_max_residuals(columns: Floats, weights: Floats | None) -> tuple[float, ...] | None:
    """Return `TiedQuantile.max_residuals`, or None if no column is mostly but not wholly tied."""
    max_residuals = []
    for targets in columns:
        distances = np.abs(targets - _compute_quantile(targets, weights, None))
        is_untied, max_residual = distances > 0, math.inf
        if 0 < compute_weighted_mean(is_untied.astype(float), weights) < 0.5:
            untied_weights = None if weights is None else weights[is_untied]
            max_residual = MAX_RESIDUAL_RATIO * _compute_quantile(
                distances[is_untied], untied_weights, None
            )
        max_residuals.append(max_residual)
    return tuple(max_residuals) if min(max_residuals) < math.inf else None


@dataclass(frozen=True)
class Huber(_LeafRenewalObjective):
    """Squared loss for residuals up to `delta` (a scalar or one per output), and linear beyond.

    If `delta` is None, each round uses the `delta_quantile` of the absolute residuals, so that the
    fit is independent of the target's scale.
    """

    delta: float | tuple[float, ...] | None = None
    delta_quantile: float = 0.9

    name = "huber"

    @property
    def default_metric(self) -> Metric:
        """The Huber loss, or MAE if `delta` varies, since rounds would not be comparable."""
        return (
            metrics.create_huber_metric(self.delta)
            if isinstance(self.delta, float | int)
            else metrics.MAE
        )

    def adapt_to_scores(
        self, y: Floats, scores: Floats, weights: Floats | None, pool: ThreadPool
    ) -> Self:
        if self.delta is not None:
            return self
        return replace(
            self, delta=self._compute_error_scales(y, scores, weights, self.delta_quantile, pool)
        )

    def _get_delta(self, output: int) -> float:
        assert self.delta is not None, "adapt_to_scores sets delta"
        return self.delta[output] if isinstance(self.delta, tuple) else self.delta

    def _fit_output_init_score(
        self, output: int, targets: Floats, weights: Floats | None, offsets: Floats | None
    ) -> float:
        median = _compute_quantile(targets, weights, offsets)
        if self.delta is None:
            scores = np.full(len(targets), median) if offsets is None else offsets + median
            delta = _compute_error_scale(
                targets, scores, weights, self.delta_quantile, ThreadPool(1)
            )
        else:
            delta = self._get_delta(output)
        compute_gradients = partial(Huber(delta)._compute_output_gradients, output)
        return minimize_output_constant(compute_gradients, targets, median, delta, weights, offsets)

    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None:
        gradients.huber(arrays, self._get_delta(output), pool)


@dataclass(frozen=True)
class PseudoHuber(PerOutputObjective):
    """XGBoost's pseudo-Huber loss, which is smooth and uses Newton leaf values."""

    slope: float

    name = "pseudo_huber"

    @property
    def default_metric(self) -> Metric:
        return metrics.create_pseudo_huber_metric(self.slope)

    def _fit_output_init_score(
        self, output: int, targets: Floats, weights: Floats | None, offsets: Floats | None
    ) -> float:
        median, compute_gradients = (
            _compute_quantile(targets, weights, offsets),
            partial(self._compute_output_gradients, output),
        )
        return minimize_output_constant(
            compute_gradients, targets, median, self.slope, weights, offsets
        )

    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None:
        gradients.pseudo_huber(arrays, self.slope, pool)
