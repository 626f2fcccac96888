"""The absolute and quantile losses on targets that have one value in most rows."""

import numpy as np
import pytest
import xgboost
from sklearn.metrics import mean_pinball_loss

import boostcore
from boostcore import _objectives as losses

ROW_COUNT = 2000
RNG = np.random.default_rng(0)
X = RNG.integers(10, size=(2 * ROW_COUNT, 4))
NONZERO_VALUES = RNG.uniform(100, 200, len(X))
TARGETS = {
    "zero_inflated": np.where(np.isin(X[:, 0], [2, 7]), NONZERO_VALUES, 0),
    "interaction": np.where((X[:, :3] // 2).sum(axis=1) % 5 == 0, NONZERO_VALUES, 0),
    "capped": np.where(X[:, 0] + RNG.normal(size=len(X)) > 7, NONZERO_VALUES, 500),
}


def compute_test_loss(model, y, quantile=0.5):
    model.fit(X[:ROW_COUNT], y[:ROW_COUNT])
    return mean_pinball_loss(y[ROW_COUNT:], model.predict(X[ROW_COUNT:]), alpha=quantile)


@pytest.mark.parametrize(
    ("target_name", "quantile"),
    [("zero_inflated", 0.5), ("interaction", 0.5), ("capped", 0.5), ("zero_inflated", 0.9)],
)
def test_loss_is_within_5_percent_of_xgboost(target_name, quantile):
    params = {"objective": "reg:quantileerror", "quantile_alpha": quantile}
    if quantile == 0.5:
        params = {"objective": "reg:absoluteerror"}
    loss, reference_loss = (
        compute_test_loss(library.XGBRegressor(n_jobs=1, **params), TARGETS[target_name], quantile)
        for library in (boostcore, xgboost)
    )
    assert loss < 1.05 * reference_loss


@pytest.mark.parametrize(
    "model",
    [
        boostcore.BoostRegressor(loss="absolute_error", n_estimators=100),
        boostcore.LGBMRegressor(objective="huber"),
        boostcore.LGBMRegressor(objective="l1"),
        boostcore.CatBoostRegressor(100, 0.2, loss_function="MAE"),
        boostcore.GradientBoostingRegressor(loss="absolute_error"),
    ],
    ids=repr,
)
def test_loss_is_near_that_of_true_median(model):
    y = TARGETS["zero_inflated"]
    min_loss = mean_pinball_loss(y[ROW_COUNT:], np.where(y > 0, 150, 0)[ROW_COUNT:])
    assert compute_test_loss(model, y) < 1.1 * min_loss


def test_outlier_barely_changes_loss():
    y, model = TARGETS["zero_inflated"], boostcore.XGBRegressor(objective="reg:absoluteerror")
    corrupted = y.copy()
    corrupted[y.argmax() % ROW_COUNT] = 1e12
    assert compute_test_loss(model, corrupted) < 1.05 * compute_test_loss(model, y)


def test_several_quantiles_or_targets_equal_separate_fits():
    def fit_and_predict(y, quantiles):
        model = boostcore.BoostRegressor(loss="quantile", quantiles=quantiles, n_estimators=10)
        return model.fit(X, y).predict(X)

    y, capped = TARGETS["zero_inflated"], TARGETS["capped"]
    expected = np.c_[fit_and_predict(y, 0.1), fit_and_predict(y, 0.9)]
    np.testing.assert_allclose(fit_and_predict(y, [0.1, 0.9]), np.sort(expected), atol=1e-9)
    expected = np.c_[fit_and_predict(y, 0.9), fit_and_predict(capped, 0.9)]
    np.testing.assert_allclose(fit_and_predict(np.c_[y, capped], 0.9), expected, atol=1e-9)


@pytest.mark.parametrize("loss", [losses.SmoothedAbsoluteError(), losses.Quantile((0.9,))])
@pytest.mark.parametrize("y", [NONZERO_VALUES, np.maximum(NONZERO_VALUES, 140), np.zeros(10)])
def test_other_targets_keep_exact_loss(loss, y):
    assert loss.adapt_to_target(y, None) is loss
