"""Tests of target clipping and weight capping, and that heavy tails keep their mean."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, mean_absolute_error, root_mean_squared_error

from boostcore import BoostClassifier, BoostRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(7000, 4))
SIGNAL = X[:, 0] + 0.5 * np.sin(2 * X[:, 1])
NOISE = RNG.normal(size=len(X))
WAGES = 100 * np.exp(0.2 * SIGNAL + 0.25 * NOISE)
TRAIN, TEST = slice(2000), slice(2000, None)


def compute_rmse(model):
    return root_mean_squared_error(WAGES[TEST], model.predict(X[TEST]))


def corrupt(rows, value):
    y = WAGES[TRAIN].copy()
    y[rows] = value
    return y


@pytest.mark.parametrize(
    ("params", "rows", "value"),
    [
        ({}, [17], 99_999),
        ({}, [800], 4000),
        ({}, [5, 600, 1900], -9999),
        ({}, list(range(0, 2000, 40)), 99_999),
        ({}, list(range(0, 2000, 250)), 50_000),
        ({"n_estimators": 50}, [17], 99_999),
        ({"loss": "gamma"}, [17], 1e7),
    ],
)
def test_corrupted_targets_are_clipped_with_warning(params, rows, value):
    clean = BoostRegressor(**params).fit(X[TRAIN], WAGES[TRAIN])
    with pytest.warns(UserWarning, match=f"{value:.0f} in row {rows[0]} was clipped"):
        model = BoostRegressor(**params).fit(X[TRAIN], corrupt(rows, value))
    assert compute_rmse(model) < 1.05 * compute_rmse(clean)
    assert f"{len(rows)} outlier(s)" in model.fit_report_["limits"][0]
    assert clean.fit_report_["limits"] == []


def test_clipping_can_be_disabled():
    y = corrupt([17], 99_999)
    model = BoostRegressor(n_estimators=50, clip_outliers=False).fit(X[TRAIN], y)
    assert model.predict(X[TRAIN]).mean() == pytest.approx(y.mean(), rel=0.01)


def test_clipping_warning_names_column_and_original_row_index():
    y, weights = np.c_[WAGES[TRAIN], corrupt([17], 99_999)], np.arange(2000) >= 10
    with pytest.warns(UserWarning, match="Column 1 of y .* 99999 in row 17 "):
        BoostRegressor(n_estimators=2).fit(X[TRAIN], y, weights)
    assert y[17, 1] == 99_999


def test_corrupted_validation_target_does_not_stop_fit():
    clean = BoostRegressor().fit(X[TRAIN], WAGES[TRAIN])
    y_val = np.where(np.arange(1000) == 3, 99_999, WAGES[-1000:])
    with pytest.warns(UserWarning, match="y_val has 1 outlier"):
        model = BoostRegressor().fit(X[TRAIN], WAGES[TRAIN], X_val=X[-1000:], y_val=y_val)
    assert compute_rmse(model) < 1.02 * compute_rmse(clean)


def test_copies_of_corrupted_row_are_clipped():
    with pytest.warns(UserWarning, match="y has 2 outlier"):
        BoostRegressor().fit(np.tile(X[TRAIN], (2, 1)), np.tile(corrupt([17], 99_999), 2))


@pytest.mark.parametrize("seed", range(10))
def test_heavy_tails_keep_their_mean(seed):
    rng = np.random.default_rng(seed)
    claims = rng.pareto(1.2, 2000) * (rng.random(2000) < 0.1)
    for y in claims, rng.lognormal(0, 2.5, 2000), rng.standard_t(2, 2000):
        model = BoostRegressor(n_estimators=1).fit(X[TRAIN], y)
        assert model.fit_report_["limits"] == []


def test_large_targets_that_column_explains_are_kept():
    frame = pd.DataFrame({"x": X[TRAIN, 0], "tier": ["vip"] * 4 + ["basic"] * 1996})
    y = corrupt(slice(4), 50_000 + WAGES[:4])
    assert_allclose(BoostRegressor().fit(frame, y).predict(frame[:4]), 50_100, rtol=0.01)


def test_large_targets_at_end_of_column_are_kept():
    features = np.c_[np.arange(100), X[:100], X[100:200]]
    y = np.r_[900, 400, 200, 10 + NOISE[:97]]
    assert BoostRegressor(n_estimators=100).fit(features, y).predict(features[:1]) > 800


def test_large_count_with_large_exposure_is_not_clipped():
    frame = pd.DataFrame({"x": X[TRAIN, 0], "years": np.where(np.arange(2000) == 5, 1e4, 1)})
    counts = np.random.default_rng(1).poisson(3 * frame["years"])
    model = BoostRegressor(loss="poisson", exposure="years", n_estimators=5).fit(frame, counts)
    assert model.fit_report_["limits"] == []


@pytest.mark.parametrize("seed", range(4))
def test_log_normal_weights_under_absolute_error(seed):
    y, weights = SIGNAL + NOISE, np.random.default_rng(seed).lognormal(0, 3, 2000)
    model = BoostRegressor(loss="absolute_error").fit(X[TRAIN], y[TRAIN], weights)
    assert mean_absolute_error(y[TEST], model.predict(X[TEST])) < 0.95
    assert "weight(s) of the training rows were capped" in model.fit_report_["limits"][0]


@pytest.mark.parametrize("distribution", ["lognormal", "pareto"])
def test_heavy_tailed_weights_do_not_stop_classifier(distribution):
    rng, labels = np.random.default_rng(1), SIGNAL + NOISE > 0
    weights = rng.lognormal(0, 3, 2000) if distribution == "lognormal" else rng.pareto(0.5, 2000)
    unweighted, weighted = (
        log_loss(labels[TEST], model.predict_proba(X[TEST]))
        for model in (BoostClassifier().fit(X[TRAIN], labels[TRAIN], w) for w in (None, weights))
    )
    assert weighted < 1.12 * unweighted


def test_class_weights_and_weights_shared_by_many_rows_are_not_capped():
    rare = SIGNAL[TRAIN] + NOISE[TRAIN] > 3.3
    assert BoostClassifier(class_weight="balanced").fit(X[TRAIN], rare).fit_report_["limits"] == []
    is_heavy = np.arange(2000) < 300
    y, weights = SIGNAL[TRAIN] + 10 * is_heavy, np.where(is_heavy, 1000, 1)
    model = BoostRegressor().fit(X[TRAIN], y, weights)
    assert np.mean(model.predict(X[TEST]) - SIGNAL[TEST]) == pytest.approx(10, abs=0.3)


def test_heavy_rows_with_distinct_targets_are_not_capped():
    is_heavy = np.arange(2000) < 40
    y, weights = NOISE[TRAIN] + 10 * is_heavy, np.where(is_heavy, 10_000, 1)
    assert BoostRegressor().fit(X[TRAIN], y, weights).predict(X[TEST]).mean() > 9


def test_totals_use_uncapped_weights():
    y, weights = np.floor(WAGES[TRAIN] / 30), np.random.default_rng(0).lognormal(0, 3, 2000)
    model = BoostRegressor(loss="poisson").fit(X[TRAIN], y, weights)
    assert len(model.fit_report_["limits"]) == 1
    assert weights @ model.predict(X[TRAIN]) == pytest.approx(weights @ y)


SKEWED_TARGETS = np.exp(0.5 * SIGNAL + 1.3 * NOISE)


@pytest.mark.parametrize("n_estimators", ["auto", 100])
@pytest.mark.parametrize(
    ("loss", "y"),
    [
        ("tweedie", SKEWED_TARGETS * (X[:, 3] > 0)),
        ("gamma", SKEWED_TARGETS),
        ("poisson", np.floor(SKEWED_TARGETS)),
    ],
)
def test_predictions_sum_to_training_total(loss, y, n_estimators):
    frame = pd.DataFrame(X[TRAIN, :3]).assign(code=[f"c{i % 70}" for i in range(2000)])
    weights = 1 + np.arange(2000) % 3
    model = BoostRegressor(loss=loss, n_estimators=n_estimators).fit(frame, y[TRAIN], weights)
    assert weights @ model.predict(frame) == pytest.approx(weights @ y[TRAIN], rel=1e-9)
    assert_allclose(list(model.staged_predict(frame[:9]))[-1], model.predict(frame[:9]))


@pytest.mark.parametrize("loss", ["tweedie", "gamma"])
def test_exposure_is_rate_with_weights(loss):
    years = np.random.default_rng(1).uniform(0.01, 2, 2000)
    features, totals = np.round(X[TRAIN, :1]), SKEWED_TARGETS[TRAIN] * years**0.3
    params = {"loss": loss, "n_estimators": 300, "learning_rate": 0.3, "reg_lambda": 0}
    model = BoostRegressor(exposure=1, **params).fit(np.c_[features, years], totals)
    for value in -1, 0, 1:
        rows = features[:, 0] == value
        rate = totals[rows].sum() / years[rows].sum()
        assert model.predict([[value, 1]]) == pytest.approx(rate, rel=1e-3)
    assert_array_equal(model.feature_importances_, [1, 0])
