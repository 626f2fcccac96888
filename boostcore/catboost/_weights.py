"""Makes the CatBoost classes independent of the scale of the sample weights.

CatBoost multiplies `l2_leaf_reg` by the mean weight. Rescaling the weights to a mean of 1 does the
same, and also covers `random_strength`, `min_data_in_leaf` and the priors of target encodings.
"""

from dataclasses import replace

import numpy as np

from boostcore._data.dataset import Dataset
from boostcore._runtime.reductions import compute_weighted_mean


def normalize_weights(train: Dataset) -> Dataset:
    """Return `train` with a mean weight of at most 1, which `RowWeights` then raises to 1."""
    weights = train.weights
    if weights is None:
        return train
    if weights.min() == weights.max():
        return replace(train, weights=None)
    if compute_weighted_mean(weights, None) <= 1:
        return train
    # Training requires positive weights, so the quotient must not underflow to 0.
    min_weight = np.finfo(float).smallest_subnormal
    return replace(train, weights=np.maximum(weights / weights.max(), min_weight))
