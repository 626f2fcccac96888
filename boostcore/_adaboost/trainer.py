"""The AdaBoost loop: fit a weak learner, compute its estimator weight, and reweight the rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from boostcore._adaboost.weak_learners import Hypothesis, WeakLearner
from boostcore._boosting.evaluation import Monitor
from boostcore._data.weights import RowWeights
from boostcore._kernels.objective.row_sampling import make_rng_key
from boostcore._model.links import Link, ScaledSoftmax
from boostcore._runtime.random_streams import RandomStream
from boostcore._runtime.typing import Array, Floats


class BoostingRound(NamedTuple):
    hypotheses: list[Hypothesis]  # one for all outputs, or one per output
    weight: float
    error: float
    is_last: bool = False


@dataclass(frozen=True, kw_only=True)
class VariantOptions:
    """The hyperparameters of the variants' formulas."""

    learning_rate: float
    loss: str = "linear"
    smoothing: float | None = None
    margin_penalty: float = 0.5
    reset_gamma: float = 50.0
    is_reciprocal: bool = False
    keeps_sign: bool = True


class BoostingInputs(NamedTuple):
    y: Array  # regression targets, or class labels from 0
    n_classes: int
    weights: RowWeights
    learner: WeakLearner
    options: VariantOptions


class Variant(ABC):
    """The state and update formulas of one AdaBoost variant.

    Its boosting weights, `boost_weights`, exclude the sample weights.
    """

    fits_regressors: ClassVar[bool] = False
    is_resampled: ClassVar[bool] = False
    is_voting: ClassVar[bool] = False  # each round votes for one class per row

    def __init__(self, inputs: BoostingInputs) -> None:
        self.y, self.n_classes, self.weights, self.learner, self.options = inputs

    @classmethod
    def from_inputs(cls, inputs: BoostingInputs) -> "Variant":
        return cls(inputs)

    @abstractmethod
    def fit_round(self, rng_key: int) -> BoostingRound | None:
        """Fit one round. Return None if the weak learner does not improve the ensemble."""

    def release_buffers(self) -> None:
        """Free the arrays of rows x classes after the last round, before calibration."""
        self.learner.release_buffers()

    def inverse_temperature(self) -> float:
        """Return the theoretical factor from scores to log-odds, or infinity if there is none."""
        return math.inf

    def create_link(self, rounds: Sequence[BoostingRound]) -> Link:
        """Return the link that is used to evaluate the ensemble of `rounds`."""
        return ScaledSoftmax(min(self.inverse_temperature(), 1.0))

    def group_hypotheses(self, rounds: Sequence[BoostingRound]) -> list[list[Hypothesis]]:
        """Return groups of hypotheses that sum to the scores. Each group covers all outputs."""
        return [item.hypotheses for item in rounds]

    def accumulate_scores(self, scores: Floats, outputs: Floats) -> Floats:
        """Return `scores` updated with the `outputs` of one more round."""
        return scores + outputs

    def normalize_weights(self, boost_weights: Floats) -> Floats:
        """Return `boost_weights`, scaled so that their sample-weighted sum is 1."""
        return boost_weights / self.weights.multiply(boost_weights).sum()

    def compute_weighted_error(self, boost_weights: Floats, row_losses: Array) -> float:
        """Return the mean of `row_losses` under the normalized `boost_weights`."""
        return float(self.weights.multiply(boost_weights * row_losses).sum())


def run_boosting_rounds(
    variant: Variant, n_rounds: int, seed: int, monitor: Monitor
) -> list[BoostingRound]:
    """Train `variant` for at most `n_rounds`, and return the rounds up to the best one."""
    rounds: list[BoostingRound] = []
    scores: dict[str, Floats] = {}
    for round_index in range(n_rounds):
        monitor.begin_round()
        new_round = variant.fit_round(make_rng_key(seed, RandomStream.LEARNER, round_index))
        if new_round is None:
            break
        rounds.append(new_round)
        for name in monitor.validation.datasets:
            outputs = np.vstack(
                [
                    variant.learner.predict_scores(hypothesis, name)
                    for hypothesis in new_round.hypotheses
                ]
            )
            scores[name] = (
                variant.accumulate_scores(scores[name], outputs) if round_index else outputs
            )
        if scores:
            monitor.measure(scores, variant.create_link(rounds))
        if not monitor.should_continue(rounds.copy) or new_round.is_last:
            break
    if not rounds:
        raise ValueError("The weak learner does no better than chance, so it cannot be boosted.")
    return rounds[: monitor.best_round_count]
