"""Squared error objectives, on the target or on its logarithm."""

import math
from dataclasses import dataclass

from boostcore._kernels.objective import gradients
from boostcore._metrics import metrics
from boostcore._objectives.base import OutputArrays, PerOutputObjective
from boostcore._objectives.init_score import minimize_output_constant
from boostcore._runtime import communicator
from boostcore._runtime.reductions import compute_weighted_mean
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats


@dataclass(frozen=True)
class SquaredError(PerOutputObjective):
    name = "squared_error"
    default_metric = metrics.RMSE
    has_constant_hessian = True

    def _fit_output_init_score(
        self, output: int, targets: Floats, weights: Floats | None, offsets: Floats | None
    ) -> float:
        residuals = targets if offsets is None else targets - offsets
        # Centring on the midrange avoids cancellation, and is exact for a constant target.
        min_residual, max_residual = communicator.allreduce_min_max(residuals)
        middle = min_residual / 2 + max_residual / 2
        return middle + compute_weighted_mean(residuals - middle, weights)

    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None:
        gradients.squared_error(arrays, pool)


@dataclass(frozen=True)
class SquaredLogError(PerOutputObjective):
    """XGBoost's `reg:squaredlogerror`: (log(1 + score) - log(1 + y))² / 2."""

    name = "squared_log_error"
    default_metric = metrics.RMSLE

    def check_target(self, y: Floats, name: str) -> None:
        self._reject_targets(y <= -1, name, "above -1")

    def _fit_output_init_score(
        self, output: int, targets: Floats, weights: Floats | None, offsets: Floats | None
    ) -> float:
        estimate = math.expm1(
            compute_weighted_mean(gradients.log(1 + targets, ThreadPool(1)), weights)
        )
        kernel = gradients.squared_log_error
        return minimize_output_constant(kernel, targets, estimate, 1 + estimate, weights, offsets)

    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None:
        gradients.squared_log_error(arrays, pool)
