"""Evaluates a custom loss, of which only the derivatives are known, on validation data.

The change of the loss along a round is the line integral of its gradient between the scores before
and after the round. This needs only the scores, so it holds for a mean of boosters too.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from boostcore._boosting.config import EvalResult, Evaluator
from boostcore._boosting.loss_integral import LossIntegral
from boostcore._data.dataset import Dataset
from boostcore._estimators.evaluators import FunctionEvaluator
from boostcore._objectives import CustomObjective
from boostcore._runtime.typing import Floats
from boostcore._runtime.warnings import warn

METRIC_NAME = "loss_change"


def adapt_evaluators(
    evaluators: Sequence[Evaluator], entries: Sequence[Any], loss: CustomObjective
) -> list[Evaluator]:
    """Adapt the evaluators of the `eval_metric` entries to `loss`. The entry None is the loss."""

    def adapt_evaluator(evaluator: Evaluator, entry: Any) -> Evaluator:
        if isinstance(evaluator, FunctionEvaluator):
            return replace(evaluator, custom_loss=loss)
        return LossChangeEvaluator(loss, evaluator) if entry is None else evaluator

    return list(map(adapt_evaluator, evaluators, entries))


class LossChangeEvaluator:
    """Reports the mean loss minus its value after the first round.

    `fallback` replaces it on a data set that the loss cannot be called on, as happens if the loss
    holds an array of the training rows.
    """

    def __init__(self, loss: CustomObjective, fallback: Evaluator) -> None:
        self._loss, self._fallback = loss, fallback
        self._integrals: dict[int, LossIntegral | None] = {}  # by the id of the data set

    def __call__(self, rows: Dataset, scores: Floats, predictions: Floats) -> Iterable[EvalResult]:
        if id(rows) in self._integrals:
            if integral := self._integrals[id(rows)]:
                integral.advance_to(scores)
        else:
            integral = self._integrals[id(rows)] = self._start_integral(rows, scores)
        if integral is None:
            return self._fallback(rows, scores, predictions)
        return [
            EvalResult(METRIC_NAME, integral.value, False, get_magnitude=integral.estimate_loss)
        ]

    def _start_integral(self, rows: Dataset, scores: Floats) -> LossIntegral | None:
        try:
            loss = self._loss.bind_rows(rows)
            loss.compute_derivatives(rows.y, scores)
        except Exception as error:
            warn(
                f"The custom loss failed on the {len(rows.y)} validation rows with {error!r}, so "
                "they are evaluated by the default metric instead. Set eval_metric, or compute the "
                "derivatives from the function's arguments alone."
            )
            return None
        return LossIntegral(loss, rows, scores)
