"""Calibrates the scores of an AdaBoost classifier to probabilities."""

import math
from dataclasses import replace

import numpy as np

from boostcore._data.dataset import Dataset
from boostcore._data.weights import RowWeights
from boostcore._estimators.base import FittedEnsemble
from boostcore._estimators.fitted_ensembles import FittedTrees, transpose_scores
from boostcore._model.links import ScaledSoftmax
from boostcore._model.predictor import Predictor
from boostcore._objectives.classification import MIN_CLASS_FRACTION
from boostcore._runtime.threads import create_thread_pool
from boostcore._runtime.typing import Array, Floats


def calibrate_ensemble(
    ensemble: FittedEnsemble,
    dataset: Dataset,
    has_weight: Array,
    max_inverse_temperature: float,
    n_jobs: int | None,
) -> tuple[FittedEnsemble, ScaledSoftmax]:
    """Return the ensemble and the link that minimizes its log loss on `dataset`.

    `has_weight` tells for each class whether it has training rows of positive weight. The other
    classes get an init score that makes their probability negligible.
    """
    scores = _compute_scores(ensemble, dataset, n_jobs)
    weights = RowWeights.from_values(dataset.weights, len(dataset.y)).multiply(
        np.ones(len(dataset.y))
    )
    if has_weight.all():
        link = ScaledSoftmax.from_scores(scores, dataset.y, weights)
        return ensemble, ScaledSoftmax(min(link.inverse_temperature, max_inverse_temperature))

    inverse_temperature, rows = 1.0, np.flatnonzero(has_weight[dataset.y])
    if np.count_nonzero(has_weight) > 1 and len(rows):
        labels = (has_weight.cumsum() - 1)[dataset.y[rows]]
        link = ScaledSoftmax.from_scores(scores[np.ix_(has_weight, rows)], labels, weights[rows])
        inverse_temperature = min(link.inverse_temperature, max_inverse_temperature)
    penalty = np.ptp(scores) - math.log(MIN_CLASS_FRACTION) / inverse_temperature
    init_scores = np.where(has_weight, 0.0, -penalty)
    if len(has_weight) == 2:
        init_scores = np.diff(init_scores)
    return _set_init_scores(ensemble, init_scores), ScaledSoftmax(inverse_temperature)


def _compute_scores(ensemble: FittedEnsemble, dataset: Dataset, n_jobs: int | None) -> Floats:
    """Return the scores of the rows of `dataset`, of shape (n_outputs, n_rows)."""
    if isinstance(ensemble, FittedTrees):
        with create_thread_pool(
            ensemble.predictor.cycles_per_row * len(dataset.y), n_jobs
        ) as thread_pool:
            return ensemble.predictor.predict_scores(dataset.table(), thread_pool)
    scores = ensemble.predict(dataset.X, transpose_scores, n_jobs)
    return (scores if dataset.rows is None else scores[dataset.rows]).T


def _set_init_scores(ensemble: FittedEnsemble, init_scores: Floats) -> FittedEnsemble:
    if isinstance(ensemble, FittedTrees):
        model = replace(ensemble.predictor.model, baseline=init_scores)
        return replace(ensemble, predictor=Predictor(model))
    return replace(ensemble, init_scores=init_scores)
