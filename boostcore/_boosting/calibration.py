"""Corrections to a finished model: one factor on its trees, and a shift of its intercept."""

import math

import numpy as np

from boostcore._data.dataset import Dataset
from boostcore._features.target_encoding import append_target_encodings
from boostcore._kernels.objective.gradients import exp
from boostcore._model.ensemble import TreeEnsemble
from boostcore._model.predictor import Predictor
from boostcore._objectives import Objective
from boostcore._runtime.reductions import compute_weighted_mean
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats

STEP = 0.025
MAX_STEPS = 12  # so a few rows that are all right cannot make the model certain


def find_tree_factor(
    loss: Objective, rows: Dataset, init_scores: Floats, scores: Floats, pool: ThreadPool
) -> float:
    """Return the factor on `scores - init_scores` that minimizes the loss (Guo et al. 2017)."""

    def compute_loss(n_steps: int) -> float:
        scaled = init_scores + (1 + STEP * n_steps) * (scores - init_scores)
        return loss.default_metric.evaluate(
            rows.y, loss.transform_scores(scaled, pool), rows.weights
        )

    best, min_loss = 0, compute_loss(0)
    for direction in -1, 1:
        while abs(best) < MAX_STEPS and (value := compute_loss(best + direction)) < min_loss:
            best, min_loss = best + direction, value
    return 1 + STEP * best


def compute_total_shifts(model: TreeEnsemble, train: Dataset, pool: ThreadPool) -> Floats:
    """Return the shift of each log score that makes `model`'s predictions sum to the targets.

    The gamma and Tweedie losses minimize relative errors, whose optimum has a lower total.
    """
    table = append_target_encodings(train.table(pairs=model.pairs), model.target_encodings)
    scores = Predictor(model).predict_scores(table, pool)
    if train.offsets is not None:
        scores += train.offsets
    shifts = []
    for targets, means in zip(np.atleast_2d(train.y.T), exp(scores, pool), strict=True):
        actual, predicted = (
            compute_weighted_mean(each, train.weights) for each in (targets, means)
        )
        shifts.append(math.log(actual / predicted))
    return np.array(shifts)
