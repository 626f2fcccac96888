"""With few distinct values binning is exact, so the trees must equal scikit-learn's."""

import numpy as np
import pytest
from sklearn import ensemble

import boostcore

RNG = np.random.default_rng(0)
X = RNG.integers(12, size=(600, 4)).astype(float)
Y = 2 * np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 30 + 2 * RNG.normal(size=600)
WEIGHTS = RNG.uniform(0.5, 2.5, 600)  # uneven weights keep gains from tying


def fit_model_pair(name, y, weights, **params):
    params = {"n_estimators": 8, "learning_rate": 0.3, "random_state": 0} | params
    return [getattr(lib, name)(**params).fit(X, y, weights) for lib in (boostcore, ensemble)]


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"init": "zero"},
        {"loss": "absolute_error"},
        {"loss": "huber", "alpha": 0.8, "init": "zero"},  # the default init score is the median
        {"loss": "quantile", "alpha": 0.7, "init": "zero"},  # avoids a zero residual
        {"max_leaf_nodes": 6, "max_depth": None},
        {"min_samples_leaf": 0.05, "min_impurity_decrease": 0.05},
        {"min_weight_fraction_leaf": 0.1},
    ],
    ids=str,
)
def test_regressors_match(params):
    boostcore_model, reference_model = fit_model_pair(
        "GradientBoostingRegressor", Y, WEIGHTS, **params
    )
    np.testing.assert_allclose(boostcore_model.predict(X), reference_model.predict(X), atol=1e-6)
    np.testing.assert_allclose(
        boostcore_model.feature_importances_, reference_model.feature_importances_, atol=1e-3
    )


@pytest.mark.parametrize(
    ("loss", "thresholds"), [("log_loss", [1]), ("log_loss", [0, 2]), ("exponential", [1])]
)
def test_classifiers_match(loss, thresholds):
    boostcore_model, reference_model = fit_model_pair(
        "GradientBoostingClassifier", np.digitize(Y, thresholds), WEIGHTS, loss=loss
    )
    np.testing.assert_allclose(
        boostcore_model.predict_proba(X), reference_model.predict_proba(X), atol=1e-6
    )
    assert boostcore_model.apply(X).shape == reference_model.apply(X).shape


def test_early_stopping_matches_holdout_and_round_count():
    params = {"n_iter_no_change": 3, "validation_fraction": 0.3, "min_samples_split": 90}
    boostcore_model, reference_model = fit_model_pair(
        "GradientBoostingRegressor", Y, None, n_estimators=200, **params
    )
    assert 5 < boostcore_model.n_estimators_ == reference_model.n_estimators_ < 200
    assert boostcore_model.fit(X, Y * 1e-6).n_estimators_ == reference_model.n_estimators_


def test_warm_start_adds_remaining_rounds():
    model = boostcore.GradientBoostingRegressor(n_estimators=20, subsample=0.7, max_features="sqrt")
    expected = model.fit(X, Y).predict(X)
    model.set_params(n_estimators=5).fit(X, Y).set_params(n_estimators=20, warm_start=True)
    np.testing.assert_array_equal(model.fit(X, Y).predict(X), expected)
    with pytest.raises(ValueError, match="n_estimators must be an integer from 20"):
        model.set_params(n_estimators=19).fit(X, Y)


def test_monitor_stops_fit():
    model = boostcore.GradientBoostingRegressor().fit(X, Y, monitor=lambda i, *_: i == 6)
    assert model.n_estimators_ == 7


@pytest.mark.parametrize("outlier", [1e8, -1e6])
def test_outlier_is_isolated_as_in_scikit_learn(outlier):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 3))
    y = 3 * features[:, 0] + 2 * features[:, 1] * features[:, 2] + rng.normal(size=2000)
    y[7] = outlier
    error, reference_error = (
        np.median(np.abs(model.fit(features[:1000], y[:1000]).predict(features[1000:]) - y[1000:]))
        for model in (
            library.GradientBoostingRegressor(n_estimators=50, learning_rate=0.3, random_state=0)
            for library in (boostcore, ensemble)
        )
    )
    assert error < 1.2 * reference_error


def test_max_bins_rejects_other_strings():
    with pytest.raises(ValueError, match="max_bins must be 'auto' or an integer"):
        boostcore.GradientBoostingRegressor(max_bins="exact").fit(X, Y)
