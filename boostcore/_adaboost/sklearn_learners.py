"""Any scikit-learn estimator as a weak learner. It receives X without conversion."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from boostcore._adaboost.weak_learners import (
    ClassifierFit,
    Hypothesis,
    RegressorFit,
    draw_with_replacement,
)
from boostcore._boosting.config import ValidationConfig
from boostcore._data.dataset import Dataset
from boostcore._data.weights import RowWeights
from boostcore._kernels.objective.row_sampling import make_rng_key
from boostcore._runtime.typing import Array, Floats, Integers

N_PROBABILITY_BINS = 8  # a binary classifier's probabilities are binned into this many leaves


@dataclass(frozen=True, eq=False)
class FittedWeakLearner:
    """A fitted estimator, and the mapping from its predictions to leaf indices.

    The leaf is the predicted class or, if `is_graded`, the bin of the probability of class 1.
    Stored models hold these attribute names.
    """

    estimator: Any
    classes: Array | None = None  # None for a regressor
    is_graded: bool = False

    def predict_leaf_indices(self, X: Any) -> Integers:
        assert self.classes is not None
        if not self.is_graded:
            return self.classes.searchsorted(np.ravel(self.estimator.predict(X)))
        is_positive = self.estimator.classes_ == self.classes[1]
        positive = self.estimator.predict_proba(X)[:, is_positive].sum(axis=1)
        return np.minimum(positive * N_PROBABILITY_BINS, N_PROBABILITY_BINS - 1).astype(np.intp)

    def compute_outputs(self, values: Floats, X: Any) -> Floats:
        if self.classes is not None:
            return values.take(self.predict_leaf_indices(X), axis=1)
        predictions = np.ravel(self.estimator.predict(X)).astype(float)
        if not np.isfinite(predictions).all():
            raise ValueError(f"The weak learner {self.estimator!r} predicted NaN or infinity.")
        return values * predictions


class SklearnWeakLearner:
    """Fits clones of `estimator`, with `sample_weight` if it accepts that or else by resampling."""

    def __init__(
        self,
        estimator: Any,
        train: Dataset,
        weights: RowWeights,
        validation: ValidationConfig,
        classes: Array | None,
        *,
        is_resampled: bool,
        uses_probabilities: bool,
    ) -> None:
        self._estimator, self._weights, self._classes = estimator, weights, classes
        self._is_resampled = is_resampled
        self._is_graded = uses_probabilities and hasattr(estimator, "predict_proba")
        self._X = _select_rows(train)
        self._eval_sets = {
            name: _select_rows(dataset) for name, dataset in validation.datasets.items()
        }

    def fit_classifier(
        self, labels: Integers, n_classes: int, boost_weights: Floats, rng_key: int
    ) -> ClassifierFit:
        # Pass the original labels, which the estimator's parameters may name, except in
        # one-vs-rest.
        assert self._classes is not None
        classes = self._classes if len(self._classes) == n_classes else np.arange(n_classes)
        learner = FittedWeakLearner(
            self._fit(classes[labels], boost_weights, rng_key, True), classes, self._is_graded
        )
        votes = (
            np.arange(N_PROBABILITY_BINS) * 2 // N_PROBABILITY_BINS
            if self._is_graded
            else np.arange(n_classes)
        )
        return ClassifierFit(learner, learner.predict_leaf_indices(self._X), votes)

    def fit_regressor(self, target: Floats, boost_weights: Floats, rng_key: int) -> RegressorFit:
        learner, unscaled = (
            FittedWeakLearner(self._fit(target, boost_weights, rng_key, False)),
            np.ones((1, 1)),
        )
        return RegressorFit(
            Hypothesis(learner, unscaled), learner.compute_outputs(unscaled, self._X)[0]
        )

    def predict_scores(self, hypothesis: Hypothesis, dataset_name: str) -> Floats:
        learner: FittedWeakLearner = hypothesis.model
        return learner.compute_outputs(hypothesis.values, self._eval_sets[dataset_name])

    def release_buffers(self) -> None:
        """Do nothing: the estimators keep no training buffers here."""

    def _fit(self, y: Array, boost_weights: Floats, rng_key: int, is_classifying: bool) -> Any:
        estimator = clone(self._estimator)
        seed_params = [name for name in estimator.get_params() if name.endswith("random_state")]
        estimator.set_params(
            **{name: make_rng_key(rng_key, i) >> 33 for i, name in enumerate(seed_params)}
        )
        if is_classifying and (y == y[0]).all():  # only one class is present
            return DummyClassifier().fit(self._X, y)
        counts = boost_weights
        if not self._is_resampled:
            weights = self._weights.multiply(boost_weights)
            if has_fit_parameter(estimator, "sample_weight"):
                # Scale to the total sample weight, so that regularization is as strong as without
                # boosting.
                weights = weights * (self._weights.total / weights.sum())
                estimator.fit(self._X, y, sample_weight=weights)
                return estimator
            counts = draw_with_replacement(weights, len(y), rng_key)
        rows = np.repeat(np.arange(len(y)), counts.astype(np.intp))
        if is_classifying and (y[rows] == y[rows[0]]).all():
            estimator = DummyClassifier()  # many classifiers reject a single class
        try:
            estimator.fit(_safe_indexing(self._X, rows), y[rows])
        except Exception as error:
            error.add_note(f"AdaBoost resampled X to {len(set(rows))} distinct rows.")
            raise
        return estimator


def _select_rows(dataset: Dataset) -> Any:
    return dataset.X if dataset.rows is None else _safe_indexing(dataset.X, dataset.rows)
