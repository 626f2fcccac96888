"""Evaluates scikit-learn's scorer objects, which take an estimator, on computed predictions."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from boostcore._estimators.data import TargetSpec
from boostcore._model.links import to_user_shape
from boostcore._runtime.typing import Array, Floats


def is_scorer(value: Any) -> bool:
    """Return whether `value` is a result of `make_scorer` or `get_scorer`."""
    return callable(value) and hasattr(value, "_score_func")


def get_scorer_name(scorer: Any) -> str:
    """Return the name of the scorer's function, with scikit-learn's "neg_" if it is negated."""
    name = getattr(scorer._score_func, "__name__", "scorer")
    return f"neg_{name}" if scorer._sign < 0 else name


def evaluate_scorer(
    scorer: Any,
    target: TargetSpec,
    y: Array,
    scores: Floats,
    predictions: Floats,
    **weights: Floats,
) -> float:
    """Call `scorer` on an estimator whose methods return `scores` and `predictions`."""
    estimator = _PrecomputedEstimator(target, scores, predictions)
    return scorer(estimator, np.empty((len(y), 0)), y, **weights)


class _PrecomputedEstimator(BaseEstimator):
    def __init__(self, target: TargetSpec, scores: Floats, predictions: Floats) -> None:
        self.target, self.scores, self.predictions = target, scores, predictions
        self.classes_ = target.classes

    def predict(self, X: Any) -> Array:
        if self.classes_ is None:
            return self.predictions.copy()
        if self.target.is_multilabel:
            return (self.predictions > 0.5).astype(int)
        return self.classes_[self.predictions.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Floats:
        return self.predictions.copy()

    def decision_function(self, X: Any) -> Floats:
        return to_user_shape(self.scores).copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes_ is None else "classifier"
        return tags
