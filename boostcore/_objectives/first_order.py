"""Friedman's (2001) boosting: least-squares trees on the gradient, then Newton leaf values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boostcore._data.weights import RowWeights
from boostcore._kernels.objective.leaf_quantiles import sum_by_leaf
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._metrics.metrics import Metric
from boostcore._model.links import Link
from boostcore._objectives.base import Objective
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats


@dataclass(frozen=True)
class FirstOrder(Objective):
    loss: Objective

    has_constant_hessian = True

    @property
    def name(self) -> str:
        return self.loss.name

    @property
    def default_metric(self) -> Metric:
        return self.loss.default_metric

    @property
    def max_delta_step(self) -> float:
        return self.loss.max_delta_step

    @property
    def link(self) -> Link:
        return self.loss.link

    def check_target(self, y: Any, name: str) -> None:
        self.loss.check_target(y, name)

    def count_outputs(self, y: Any) -> int:
        return self.loss.count_outputs(y)

    def adapt_to_target(self, y: Any, weights: Floats | None) -> Objective:
        # The quantile loss keeps its exact gradient on tied targets too, as in scikit-learn.
        return (
            self
            if self.loss.has_constant_hessian
            else FirstOrder(self.loss.adapt_to_target(y, weights))
        )

    def fit_init_score(
        self, y: Any, weights: Floats | None, offsets: Floats | None = None
    ) -> Floats:
        return self.loss.fit_init_score(y, weights, offsets)

    def adapt_to_scores(
        self, y: Any, scores: Floats, weights: Floats | None, pool: ThreadPool
    ) -> Objective:
        loss = self.loss.adapt_to_scores(y, scores, weights, pool)
        return loss if loss.has_constant_hessian else _NewtonLeaves(loss, [])

    def compute_gradients(
        self, y: Any, scores: Floats, grad: Floats, hess: Floats, pool: ThreadPool
    ) -> None:
        self.loss.compute_gradients(y, scores, grad, hess, pool)
        hess.fill(1)

    def compute_mean_residual(
        self, y: Any, scores: Floats, weights: Floats | None, pool: ThreadPool
    ) -> float:
        return self.loss.compute_mean_residual(y, scores, weights, pool)


@dataclass(frozen=True)
class _NewtonLeaves(FirstOrder):
    """The objective of one round, which stores the true derivatives for leaf renewal.

    They cannot be recomputed later, since the trees of other outputs change the scores.
    """

    derivatives: list[Floats]

    def compute_gradients(
        self, y: Any, scores: Floats, grad: Floats, hess: Floats, pool: ThreadPool
    ) -> None:
        self.derivatives[:] = grad, np.empty_like(hess)
        self.loss.compute_gradients(y, scores, grad, self.derivatives[1], pool)
        hess.fill(1)

    def renew_leaf_values(
        self,
        output: int,
        y: Any,
        scores: Floats,
        weights: RowWeights,
        leaves: LeafPartition,
        values: Floats,
    ) -> None:
        grad, hess = (
            sum_by_leaf(terms[output], weights, leaves, len(values)) for terms in self.derivatives
        )
        np.divide(-grad, hess, out=values, where=hess > 0)
