"""Input above a documented limit raises an error that names the limit."""

import numpy as np
import pytest
from scipy import sparse

import boostcore
from boostcore import AdaBoostClassifier, BoostClassifier, BoostRegressor, LGBMClassifier
from boostcore._inputs import sizes

X = np.arange(2050.0)[:, np.newaxis]
Y = X[:, 0]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2**40, 1), "1,099,511,627,776 rows, above the limit of 2,147,483,647"),
        ((2, 2**40), "1,099,511,627,776 columns, above the limit of 67,108,864"),
    ],
)
@pytest.mark.parametrize("form", [sparse.coo_array, lambda shape: np.broadcast_to(0, shape)])
def test_oversized_input_is_rejected_before_reading(shape, message, form):
    huge = form(shape)
    for name in boostcore.__all__:
        if name.endswith(("Classifier", "Regressor", "Ranker")):
            with pytest.raises(ValueError, match=f"X has {message}"):
                getattr(boostcore, name)().fit(huge, [0, 1])
    model = BoostRegressor(n_estimators=1)
    with pytest.raises(ValueError, match=f"X_val has {message}"):
        model.fit(X, Y, X_val=huge, y_val=[0, 1])
    with pytest.raises(ValueError, match=f"X has {message}"):
        model.fit(X, Y).predict(huge)


@pytest.mark.parametrize(
    "model",
    [
        BoostClassifier(n_estimators=1, max_leaves=2),
        LGBMClassifier(n_estimators=1, num_leaves=2),
        AdaBoostClassifier(n_estimators=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_1100_classes_fit(model):
    probabilities = model.fit(X, Y % 1100).predict_proba(X[:3])
    assert probabilities.shape == (3, 1100)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_class_count_limit():
    labels = np.arange(65_537)
    features, weights = labels[:, np.newaxis] % 8, labels < 8  # few rows keep the scores small
    model = AdaBoostClassifier(n_estimators=1, max_splits=7)
    model.fit(features[:-1], labels[:-1], weights[:-1])
    assert model.n_classes_ == 65_536
    assert model.predict(features[:8]).tolist() == list(range(8))
    with pytest.raises(ValueError, match="65,537 classes, above the limit of 65,536"):
        model.fit(features, labels, weights)


@pytest.mark.parametrize("estimator_class", [BoostClassifier, AdaBoostClassifier])
def test_scores_that_exceed_the_physical_memory_are_rejected(estimator_class, monkeypatch):
    monkeypatch.setattr(sizes, "get_physical_memory", lambda: 24 * 2050 * 10)
    assert estimator_class(n_estimators=1).fit(X, Y // 205).n_classes_ == 10
    with pytest.raises(ValueError, match=r"2,050 rows and 11 classes.*limit of 20,500"):
        estimator_class(n_estimators=1).fit(X, Y % 11)


@pytest.mark.parametrize("estimator_class", [BoostClassifier, AdaBoostClassifier])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y, "2,050 classes, and 2,050 of them have only one row.*regressor.*identifier"),
        ([f"user-{index}" for index in range(2050)], "identifier"),
        (Y % 1300 * 50, "from 0.0 to 64950.0 look like a continuous quantity, so use a regressor"),
    ],
)
def test_identifiers_and_continuous_labels_are_rejected(estimator_class, y, message):
    with pytest.raises(ValueError, match=message):
        estimator_class().fit(X, y)


def test_leaf_and_bin_count_limits():
    values = np.arange(65_536)
    bits, line = values[:, np.newaxis] >> np.arange(16) & 1, values[1:, np.newaxis]
    model = BoostRegressor(n_estimators=1, max_leaves=65_536, reg_lambda=0).fit(bits, values)
    assert len(np.unique(model.apply(bits))) == 65_536
    model.set_params(max_leaves=2, max_bins=65_535).fit(line, line[:, 0] > 54_321)
    assert np.count_nonzero(model.apply(line)) == 65_535 - 54_321
    for name, limit in ("max_leaves", 65_536), ("max_bins", 65_535):
        with pytest.raises(ValueError, match=f"{name} must be an integer from 2 to {limit}"):
            BoostRegressor(**{name: limit + 1}).fit(X, Y)


def test_oblivious_depth_limit():
    assert boostcore.CatBoostRegressor(1, depth=16).fit(X, Y).tree_count_ == 1
    with pytest.raises(ValueError, match=r"depth must be an integer from \d to 16"):
        boostcore.CatBoostRegressor(depth=17).fit(X, Y)
    with pytest.raises(ValueError, match="on 2050 rows allows a depth of at most 12"):
        boostcore.CatBoostRegressor(depth=13, boosting_type="Ordered").fit(X, Y)
