"""Pairwise ranking objectives: RankNet and LambdaMART (Burges 2010)."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from boostcore._data.query_groups import Gain, QueryGroups
from boostcore._kernels.objective.ranking import compute_pairwise_gradients
from boostcore._metrics import metrics
from boostcore._metrics.metrics import Metric
from boostcore._objectives.base import MAX_LOG_ODDS_STEP, Objective
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats


@dataclass(frozen=True, kw_only=True)
class _RankingObjective(Objective):
    """The logistic loss of the score difference of each pair of unequal labels in a query.

    truncation_level: a pair is used if one of its rows ranks within this many; None uses all.
    sigmoid: the factor on the score difference.
    divides_by_distance: divide a pair's weight by 0.01 plus the absolute score difference, unless
        all scores of the query are equal. This favours pairs that a small step reorders.
    normalize: scale a query whose absolute lambdas sum to s so that they sum to log2(1 + s), which
        keeps long queries from dominating.
    hess_factor: the factor on the hessians. Values above 1 shorten every step.

    The defaults had the best cross-validation score, by a small margin, on LightGBM's example data.
    """

    truncation_level: int | None = 30
    sigmoid: float = 1.0
    divides_by_distance: bool = False
    normalize: bool = True
    hess_factor: float = 1.0

    @classmethod
    def from_xgboost_params(
        cls,
        truncation_level: int | None,
        normalization: bool,
        score_normalization: bool,
        **kwargs: Any,
    ) -> Self:
        """Create the objective from XGBoost's `lambdarank_*` parameters, with `topk` pairs."""
        return cls(
            truncation_level=truncation_level,
            divides_by_distance=score_normalization,
            normalize=normalization,
            hess_factor=2.0,
            **kwargs,
        )

    @property
    def max_delta_step(self) -> float:
        return MAX_LOG_ODDS_STEP / self.sigmoid

    @abstractmethod
    def _get_gains(self, y: QueryGroups) -> Floats: ...

    def fit_init_score(
        self, y: QueryGroups, weights: Floats | None, offsets: Floats | None = None
    ) -> Floats:
        return np.zeros(1)  # a constant does not affect the ranking

    def compute_gradients(
        self, y: QueryGroups, scores: Floats, grad: Floats, hess: Floats, pool: ThreadPool
    ) -> None:
        params = vars(self) | {
            "truncation_level": min(self.truncation_level or y.max_group_size, y.max_group_size),
            "is_ndcg_weighted": isinstance(self, LambdaRank),
        }
        compute_pairwise_gradients(y, self._get_gains(y), scores[0], grad[0], hess[0], params, pool)

    def compute_mean_residual(
        self, y: QueryGroups, scores: Floats, weights: Floats | None, pool: ThreadPool
    ) -> float:
        """Return 1 - NDCG, since the scores do not estimate the labels."""
        return 1 - self.default_metric.evaluate(y, scores[0], weights)


@dataclass(frozen=True, kw_only=True)
class Pairwise(_RankingObjective):
    """RankNet: all pairs have equal weight."""

    name = "pairwise"
    default_metric = metrics.create_ndcg_metric(gain="linear")

    def check_target(self, y: QueryGroups, name: str) -> None:
        y.check_labels("linear", f"For the {self.name} loss, {name}")

    def _get_gains(self, y: QueryGroups) -> Floats:
        return y.grouped_labels


@dataclass(frozen=True, kw_only=True)
class LambdaRank(_RankingObjective):
    """LambdaMART: a pair's weight is the change in NDCG, under `gain`, if its rows are swapped."""

    gain: Gain = "linear"

    name = "lambdarank"

    @classmethod
    def from_lightgbm_params(
        cls, truncation_level: int, norm: bool, sigmoid: float, gain: Gain
    ) -> Self:
        """Create the objective from LightGBM's `lambdarank_*`, `sigmoid` and `label_gain`."""
        return cls(
            truncation_level=truncation_level,
            sigmoid=sigmoid,
            divides_by_distance=norm,
            normalize=norm,
            gain=gain,
        )

    @property
    def default_metric(self) -> Metric:
        return metrics.create_ndcg_metric(self.truncation_level, self.gain)

    def check_target(self, y: QueryGroups, name: str) -> None:
        y.check_labels(self.gain, f"For the {self.name} loss, {name}")

    def _get_gains(self, y: QueryGroups) -> Floats:
        return y.get_normalized_gains(self.gain, self.truncation_level)
