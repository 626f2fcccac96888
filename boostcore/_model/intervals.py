"""Conformal prediction intervals, scaled by a model of the absolute residual (Lei et al. 2018)."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._kernels.objective.gradients import exp
from boostcore._model.ensemble import TreeEnsemble
from boostcore._model.predictor import Predictor
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats


@dataclass(frozen=True, eq=False)
class ConformalModel:
    """A scale model and the normalized residuals of the validation rows."""

    model: TreeEnsemble  # predicts log |residual| from X and the prediction
    errors: Floats  # validation residuals divided by their predicted scale, ascending
    cumulative_weights: Floats  # of `errors`; the weights have mean 1
    bounds: tuple[float, float]  # known range of the target

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model)

    def predict_intervals(
        self, table: ColumnView, predictions: Floats, coverage: float, pool: ThreadPool
    ) -> Floats:
        """Return bounds of shape (n_rows, 2). Each tail has probability `(1 - coverage) / 2`."""
        # By exchangeability, a new residual has a uniform rank among `errors`.
        n_ranks = len(self.errors) + 1
        tail_weight = n_ranks * (1 - coverage) / 2 + 1e-9
        if tail_weight < 1:
            max_coverage = math.floor(1e6 * (1 - 2 / n_ranks)) / 1e6
            raise ValueError(
                f"coverage can be at most {max_coverage}, since only {len(self.errors)} "
                f"rows were held out; got {coverage}."
            )
        low = max(int(self.cumulative_weights.searchsorted(tail_weight, "right")) - 1, 0)
        high = min(
            int(self.cumulative_weights.searchsorted(n_ranks - tail_weight)), len(self.errors) - 1
        )
        table = self.predictor.add_derived_columns(
            table.hstack([predictions[:, np.newaxis]], [None])
        )
        scales = exp(self.predictor.predict_scores(table, pool), pool)[0]
        intervals = predictions[:, np.newaxis] + np.outer(scales, self.errors[[low, high]])
        return intervals.clip(*self.bounds)
