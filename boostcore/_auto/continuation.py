"""The metadata that makes two consecutive fits of 50 rounds equal one fit of 100."""

from dataclasses import replace
from typing import Any

import numpy as np

from boostcore._boosting.trainer import TrainingResult
from boostcore._boosting.training_config import TrainingConfig
from boostcore._data.dataset import Dataset
from boostcore._data.query_groups import get_target_values
from boostcore._estimators.continuation import InitModel
from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._kernels.data.hashing import hash_rows
from boostcore._model.predictor import Predictor
from boostcore._runtime import communicator


def describe_continuation(
    training_config: TrainingConfig, train: Dataset, result: TrainingResult
) -> dict[str, Any]:
    """Return the digest of the targets, unless validation chose the rounds, and the baseline."""
    return {
        "target_digest": None if training_config.stopping_rule else _compute_target_digest(train),
        "unshifted_baseline": result.initial_state.baseline.tolist()
        if training_config.matches_totals
        else None,
    }


def extends_same_fit(init_model: InitModel, train: Dataset) -> bool:
    """Return whether `init_model` had a fixed number of rounds on the same training rows."""
    return init_model.continuation.get("target_digest") == _compute_target_digest(train)


def restore_baseline(init_model: InitModel) -> InitModel:
    """Undo the shift to the training total, which the continued fit computes again."""
    baseline, model = (
        init_model.continuation.get("unshifted_baseline"),
        init_model.ensemble.predictor.model,
    )
    if baseline is None:
        return init_model
    model = replace(model, baseline=np.array(baseline, float).reshape(model.baseline.shape))
    return init_model._replace(ensemble=replace(init_model.ensemble, predictor=Predictor(model)))


def _compute_target_digest(train: Dataset) -> int:
    targets = np.atleast_2d(get_target_values(train.y).T).T.astype(float, copy=False)
    row_offset, _ = communicator.compute_row_range(len(targets))
    # An odd factor for each row makes the sum depend on their order.
    factors = np.arange(2 * row_offset + 1, 2 * (row_offset + len(targets)), 2, dtype=np.uint64)
    hashes = hash_rows(ColumnView([targets])).view(np.uint64) * factors
    return communicator.allreduce_sum(int(hashes.sum())) % 2**64
