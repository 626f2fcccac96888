"""Row sampling for each boosting round. A row that is not sampled gets weight 0."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from boostcore._data.weights import RowWeights
from boostcore._kernels.data.bin_edges import find_weight_cap
from boostcore._kernels.objective import row_sampling
from boostcore._kernels.objective.gradients import exp, log
from boostcore._kernels.objective.row_sampling import make_rng_key
from boostcore._runtime import communicator
from boostcore._runtime.reductions import compute_weighted_mean, scale_to_bits
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats

SAMPLE_ROWS = 1024  # a threshold from this many rows misses its fraction by about 0.01
FLOOR_FRACTION = 1 / 16  # of the squared mean norm; added so that no row has probability 0


class Sampler(Protocol):
    @property
    def fraction(self) -> float:
        """The expected fraction of rows that are sampled."""

    def sample_rows(
        self,
        weights: RowWeights,
        grad: Floats,
        hess: Floats,
        round_index: int,
        rng_key: int,
        pool: ThreadPool,
    ) -> RowWeights:
        """Return the weights of round `round_index`; `grad` has shape (n_outputs, n_rows)."""


@dataclass(frozen=True)
class UniformSampler:
    fraction: float
    rounds_per_draw: int = 1

    def sample_rows(
        self,
        weights: RowWeights,
        grad: Floats,
        hess: Floats,
        round_index: int,
        rng_key: int,
        pool: ThreadPool,
    ) -> RowWeights:
        if self.fraction == 1:
            return weights
        rng_key = weights.offset_rng_key(make_rng_key(rng_key, round_index // self.rounds_per_draw))
        sampled_weights = row_sampling.draw_rows(
            rng_key, self.fraction, weights.n_rows, weights.values, pool
        )
        return replace(weights, values=sampled_weights)


@dataclass(frozen=True)
class GossSampler:
    """Gradient-based one-side sampling (Ke et al. 2017), ranking rows by |g·h| as LightGBM does."""

    top_fraction: float
    other_fraction: float
    n_warmup_rounds: int

    @property
    def fraction(self) -> float:
        return self.top_fraction + self.other_fraction

    def sample_rows(
        self,
        weights: RowWeights,
        grad: Floats,
        hess: Floats,
        round_index: int,
        rng_key: int,
        pool: ThreadPool,
    ) -> RowWeights:
        if round_index < self.n_warmup_rounds or self.fraction >= 1:
            return weights
        sample = _GradientSample.from_gradients(
            weights, grad, hess, make_rng_key(rng_key, round_index, 0)
        )
        n_others = len(sample.magnitudes) - max(1, int(len(sample.magnitudes) * self.top_fraction))
        threshold = np.partition(sample.magnitudes, n_others)[n_others]
        probability = self.other_fraction / (1 - self.top_fraction)
        sampled_weights = row_sampling.draw_one_side(
            weights.offset_rng_key(make_rng_key(rng_key, round_index, 1)),
            grad,
            hess,
            weights.values,
            sample.scale,
            threshold,
            probability,
            pool,
        )
        return weights.with_scaled_values(sampled_weights, 1 / probability)


@dataclass(frozen=True)
class MinimalVarianceSampler:
    """Sampling with probability proportional to the gradient norm (Ibragimov and Gusev 2019)."""

    fraction: float

    def sample_rows(
        self,
        weights: RowWeights,
        grad: Floats,
        hess: Floats,
        round_index: int,
        rng_key: int,
        pool: ThreadPool,
    ) -> RowWeights:
        if self.fraction == 1:
            return weights
        sample = _GradientSample.from_gradients(
            weights, grad, None, make_rng_key(rng_key, round_index, 0)
        )
        with communicator.local_context():
            floor = FLOOR_FRACTION * compute_weighted_mean(np.sqrt(sample.magnitudes), None) ** 2
        if not floor:
            return weights
        threshold = find_weight_cap(
            np.sqrt(sample.magnitudes + floor), self.fraction * len(sample.magnitudes)
        )
        rng_key = weights.offset_rng_key(make_rng_key(rng_key, round_index, 1))
        sampled_weights = row_sampling.draw_by_gradient(
            rng_key, grad, weights.values, sample.scale, threshold, floor, pool
        )
        return weights.with_scaled_values(sampled_weights, max(threshold / floor**0.5, 1))


@dataclass(frozen=True)
class BayesianBootstrap:
    """Multiplies each weight by an exponential variate to the power `temperature`."""

    temperature: float
    fraction = 1.0

    def sample_rows(
        self,
        weights: RowWeights,
        grad: Floats,
        hess: Floats,
        round_index: int,
        rng_key: int,
        pool: ThreadPool,
    ) -> RowWeights:
        draws = -log(
            row_sampling.draw_uniforms(make_rng_key(rng_key, round_index), weights.n_rows)
            + 2.0**-53,
            pool,
        )
        if self.temperature != 1:
            draws = exp(self.temperature * log(draws, pool), pool)
        return weights.with_scaled_values(weights.multiply(draws), draws.max())


class _GradientSample(NamedTuple):
    """Gradient magnitudes of at most `SAMPLE_ROWS` rows, from which a threshold is estimated."""

    magnitudes: Floats
    scale: float  # multiplies the gradients

    @classmethod
    def from_gradients(
        cls, weights: RowWeights, grad: Floats, hess: Floats | None, rng_key: int
    ) -> Self:
        if weights.n_global_rows <= SAMPLE_ROWS:
            rows = np.arange(weights.n_global_rows)
        else:
            rows = (
                row_sampling.draw_uniforms(rng_key, SAMPLE_ROWS) * weights.n_global_rows
            ).astype(np.intp)
        grad, hess, values = communicator.gather_rows(
            rows - weights.first_row, grad, hess, weights.values
        )
        with communicator.local_context():
            scale = 2.0 ** min(scale_to_bits(grad, 0)[1], 1000)
        return cls(row_sampling.compute_row_magnitudes(grad, hess, values, scale), scale)
