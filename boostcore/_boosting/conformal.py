"""Fits the model behind `predict_interval` to a regressor's errors on its validation rows.

The model of the absolute errors is cross-fitted, so that no error is scaled by a model that saw it.
"""

import math
from collections.abc import Sequence

import numpy as np

from boostcore._boosting.config import (
    BoosterConfig,
    EarlyStoppingRule,
    EncodingConfig,
    EvalResult,
    ValidationConfig,
)
from boostcore._boosting.evaluation import Monitor, RunOptions
from boostcore._boosting.trainer import train_ensemble
from boostcore._boosting.training_config import HOLDOUT_NAME, TrainingConfig
from boostcore._data.binning import BinEdges
from boostcore._data.dataset import Dataset
from boostcore._data.folds import draw_folds
from boostcore._kernels.objective.gradients import exp
from boostcore._kernels.objective.row_sampling import advance_rng_key, draw_uniforms, make_rng_key
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._model.ensemble import TreeEnsemble
from boostcore._model.intervals import ConformalModel
from boostcore._objectives import Gamma
from boostcore._runtime import communicator
from boostcore._runtime.random_streams import RandomStream
from boostcore._runtime.reductions import compute_weighted_mean
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats, Integers

MIN_ROWS = 8
MAX_ROWS = 20_000
MIN_RELATIVE_ERROR = 1e-3  # of the mean error, since the gamma loss requires positive targets
MIN_BOUND_FRACTION = 0.01  # of the targets; so many at the minimum or maximum make it a bound
MAX_PERIODS = 8  # that are each left out in turn, in place of random halves
LOSS = Gamma()


def learn_spread(
    holdout: Dataset,
    predictions: Floats,
    targets: Floats,
    category_counts: Integers,
    seed: int,
    pool: ThreadPool,
    time_columns: Sequence[int] | None = None,
) -> ConformalModel | None:
    """Return the conformal model, or None if `holdout` has too few rows.

    `targets` are those of all the training rows. `time_columns` are the datetime columns if the
    validation rows are from later periods, and otherwise None.
    """
    row_offset, holdout_count = communicator.compute_row_range(len(holdout.y))
    if holdout_count < MIN_ROWS:
        return None
    if holdout_count > MAX_ROWS:
        draws = draw_uniforms(
            advance_rng_key(make_rng_key(seed, RandomStream.FOLDS), row_offset), len(holdout.y)
        )
        sampled = np.flatnonzero(draws < MAX_ROWS / holdout_count)
        holdout, predictions = holdout.take(sampled), predictions[sampled]
    holdout, predictions, bounds = (
        holdout.allgather_rows(),
        communicator.allgather_concat(predictions),
        _find_bounds(targets),
    )
    with communicator.local_context():
        return ConformalModel(
            *_fit_scale_model(holdout, predictions, category_counts, seed, pool, time_columns),
            bounds,
        )


def _fit_scale_model(
    holdout: Dataset,
    predictions: Floats,
    category_counts: Integers,
    seed: int,
    pool: ThreadPool,
    time_columns: Sequence[int] | None,
) -> tuple[TreeEnsemble, Floats, Floats]:
    """Return the model of the absolute errors, the sorted scaled errors, and their ranks."""
    errors, column = holdout.y - predictions, np.zeros((holdout.X[0].shape[0], 1))
    column[slice(None) if holdout.rows is None else holdout.rows, 0] = predictions
    abs_errors = np.abs(errors)
    abs_errors += max(
        MIN_RELATIVE_ERROR * compute_weighted_mean(abs_errors, holdout.weights), 1e-140
    )
    rows = Dataset(
        [*holdout.X, column], holdout.rows, abs_errors, holdout.weights, groups=holdout.groups
    )

    config = BoosterConfig(
        n_rounds=100,
        learning_rate=0.2,
        tree_params=TreeParams(is_leafwise=True, max_leaves=8),
        split_params=SplitParams(l2=10.0, min_child_rows=30, random_threshold_fraction=1.0),
        max_bins=31,
        seed=seed,
        encoding=EncodingConfig(max_components=1),
        n_permutations=1,
    )
    half_sizes = [math.ceil(len(abs_errors) / 2), len(abs_errors)]
    folds = draw_folds(
        abs_errors, holdout.groups, half_sizes if time_columns is None else [1] * MAX_PERIODS, seed
    )
    if sum(len(fold.holdout) for fold in folds) < len(abs_errors):  # one group has most of the rows
        folds = draw_folds(abs_errors, None, half_sizes, seed)
    category_counts = np.append(category_counts, -1)
    bins = rows.choose_bins(rows.weights, category_counts, config.max_bins, seed, pool)
    if time_columns:  # the error sizes of one period say little about those of the next
        kept = [i for i, column in enumerate(bins.columns) if column not in time_columns]
        bins = BinEdges([bins.columns[i] for i in kept], [bins.bin_edges[i] for i in kept])
    training_config = TrainingConfig([config] * len(folds), folds, refits=False)
    validation = ValidationConfig(
        {HOLDOUT_NAME: rows}, [_evaluate], EarlyStoppingRule(8, [HOLDOUT_NAME])
    )
    with Monitor(
        validation, RunOptions(show_progress=False), training_config.n_rounds, pool
    ) as monitor:
        result = train_ensemble(
            training_config, LOSS, rows, category_counts, None, monitor, pool, bins
        )
    assert result.holdout_scores is not None
    errors = errors / exp(result.holdout_scores, pool)[0]
    if time_columns is not None:  # the target may drift the other way next
        errors = np.abs(errors)
        errors[errors.argsort(kind="stable")[::2]] *= -1
    order = errors.argsort(kind="stable")
    weights = np.ones(len(order)) if holdout.weights is None else holdout.weights[order]
    ranks = np.cumsum(weights / compute_weighted_mean(weights, None))
    return result.model, errors[order], ranks


def _evaluate(rows: Dataset, _scores: Floats, predictions: Floats) -> list[EvalResult]:
    return [
        EvalResult(
            LOSS.name, LOSS.default_metric.evaluate(rows.y, predictions, rows.weights), False
        )
    ]


def _find_bounds(targets: Floats) -> tuple[float, float]:
    """Return the bounds of the target, such as 0 for counts or both ends of a rating scale."""
    (min_target, max_target), n_rows = (
        communicator.allreduce_min_max(targets),
        communicator.allreduce_sum(len(targets)),
    )

    def get_bound(end: float, default: float) -> float:
        n_at_end = communicator.allreduce_sum(np.count_nonzero(targets == end))
        return float(end) if n_at_end > max(MIN_BOUND_FRACTION * n_rows, 5) else default

    return get_bound(min_target, -math.inf), get_bound(max_target, math.inf)
