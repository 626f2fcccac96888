"""Classes of weight 0 give the same model on Dask as on one machine."""

import numpy as np
import pytest
from dask_cases import assert_same_fit

from boostcore import BoostClassifier, LGBMClassifier, XGBClassifier

X = np.random.default_rng(0).normal(size=(600, 2))
X = X[X[:, 0].argsort()]  # so that the last partition has only the last class
LABELS = np.digitize(X[:, 0], [-0.7, -0.2])


@pytest.mark.parametrize("class_count", [2, 3])
def test_class_with_zero_sample_weight_keeps_its_column(threads, class_count):
    y = LABELS if class_count == 3 else LABELS // 2
    model = assert_same_fit(XGBClassifier(n_estimators=3), X, y, sample_weight=y < y.max())
    probabilities = model.predict_proba(X)
    assert probabilities.shape == (600, class_count)
    assert probabilities[:, -1].max() < 1e-6


@pytest.mark.parametrize(
    ("model", "empty_class", "validation"),
    [
        (BoostClassifier(n_estimators=3, n_members=2), 0, {"X_val": X[::2], "y_val": LABELS[::2]}),
        (BoostClassifier(n_estimators=3, validation=0.2), 1, {}),
        (LGBMClassifier(n_estimators=3), 2, {"eval_set": [(X[::2], LABELS[::2])]}),
    ],
)
def test_class_with_zero_class_weight_keeps_its_column(threads, model, empty_class, validation):
    model.set_params(class_weight={empty_class: 0})
    fitted = assert_same_fit(model, X, LABELS, **validation)
    probabilities = fitted.predict_proba(X)
    assert probabilities.shape == (600, 3)
    assert probabilities[:, empty_class].max() < 1e-6
