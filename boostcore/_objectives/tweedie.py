"""The Tweedie family, from Poisson to gamma. The raw score is the logarithm of the mean."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

from boostcore._kernels.objective import gradients
from boostcore._metrics import metrics
from boostcore._metrics.metrics import Metric
from boostcore._model.links import Exp
from boostcore._objectives.base import MAX_LOG_STEP, OutputArrays, PerOutputObjective
from boostcore._runtime import communicator
from boostcore._runtime.reductions import compute_weighted_mean
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats


@dataclass(frozen=True)
class Tweedie(PerOutputObjective):
    """The Tweedie loss: the variance is proportional to mean ** `power`, for a power in [1, 2]."""

    power: float
    hess_factor: float = 1.0  # values above 1 shorten every step
    factors: tuple[float, ...] = field(default=(), kw_only=True)  # scale each output's loss

    max_delta_step = MAX_LOG_STEP

    @property
    def name(self) -> str:
        return "tweedie"

    @property
    def default_metric(self) -> Metric:
        return metrics.create_tweedie_deviance_metric(self.power)

    def check_target(self, y: Floats, name: str) -> None:
        if self.power == 2:
            self._reject_targets(y <= 0, name, "above 0")
        else:
            self._reject_targets(y < 0, name, "of 0 or more")

    def adapt_to_target(self, y: Floats, weights: Floats | None) -> Self:
        """Scale the loss so that the initial mean hessian is 1, as the leaf limits assume."""
        factors = gradients.exp((self.power - 2) * self.fit_init_score(y, weights), ThreadPool(1))
        return replace(self, factors=tuple(factors.tolist()))

    @property
    def link(self) -> Exp:
        return Exp()

    def _fit_output_init_score(
        self, output: int, targets: Floats, weights: Floats | None, offsets: Floats | None
    ) -> float:
        if offsets is None:
            max_offset, observed, expected = 0.0, targets, 1.0
        else:
            _, max_offset = communicator.allreduce_min_max(offsets)  # subtracted to avoid overflow
            observed = targets * gradients.exp(
                (1 - self.power) * (offsets - max_offset), ThreadPool(1)
            )
            exposures = gradients.exp((2 - self.power) * (offsets - max_offset), ThreadPool(1))
            expected = compute_weighted_mean(exposures, weights)
        mean = compute_weighted_mean(observed, weights)
        if not mean > 0:
            raise self._create_no_minimum_error("is 0 in every row")
        return math.log(mean / expected) - max_offset

    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None:
        factor = self.factors[output] if self.factors else 1.0
        gradients.tweedie(arrays, self.power, factor, self.hess_factor, pool)


@dataclass(frozen=True)
class Poisson(Tweedie):
    power: float = field(default=1.0, init=False, repr=False)

    name = "poisson"


@dataclass(frozen=True)
class Gamma(Tweedie):
    power: float = field(default=2.0, init=False, repr=False)

    name = "gamma"
