"""The peak memory of a multiclass fit, in float64 arrays of rows x classes."""

import tracemalloc

import numpy as np
import pytest

from boostcore import AdaBoostClassifier
from boostcore.ensemble._adaboost import ALGORITHMS


@pytest.mark.parametrize("algorithm", sorted(ALGORITHMS.keys() - {"SAMME"}))
@pytest.mark.parametrize(("row_count", "class_count"), [(3000, 400), (5000, 250)])
def test_peak_memory_is_at_most_three_arrays(algorithm, row_count, class_count):
    X = np.random.default_rng(0).uniform(size=(row_count, 1))
    y = (X[:, 0] * class_count).astype(int)
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=1, n_jobs=1)
    tracemalloc.start()
    try:
        model.fit(X, y)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes <= 3 * 8 * row_count * class_count
