import numpy as np
import pytest

from boostcore import BoostRegressor

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(24_000, 3))
NOISE = 0.2 + 2 * X[:, 1]
Y = 5 * X[:, 0] + NOISE * RNG.normal(size=len(X))
TRAIN, TEST = slice(4000), slice(4000, None)


def is_covered(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


@pytest.fixture(scope="module")
def model():
    return BoostRegressor().fit(X[TRAIN], Y[TRAIN])


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.98])
def test_intervals_have_requested_coverage(model, coverage):
    actual = is_covered(model.predict_interval(X[TEST], coverage), Y[TEST]).mean()
    assert actual == pytest.approx(coverage, abs=0.025)


def test_intervals_are_wider_where_noise_is_larger(model):
    bounds, is_low_noise = model.predict_interval(X[TEST]), NOISE[TEST] < 1
    assert np.corrcoef(np.diff(bounds)[:, 0], NOISE[TEST])[0, 1] > 0.9
    for rows in is_low_noise, ~is_low_noise:
        assert is_covered(bounds, Y[TEST])[rows].mean() == pytest.approx(0.9, abs=0.04)


def test_poisson_intervals_scale_with_offset_and_are_non_negative():
    offset = np.log(0.1 + 30 * X[:, 2] ** 2)
    counts = RNG.poisson(np.exp(X[:, 0] + offset))
    model = BoostRegressor(loss="poisson").fit(X[TRAIN, :2], counts[TRAIN], offset=offset[TRAIN])
    bounds = model.predict_interval(X[TEST, :2], offset=offset[TEST])
    assert bounds.min() == 0
    assert is_covered(bounds, counts[TEST]).mean() == pytest.approx(0.9, abs=0.03)
    assert np.corrcoef(np.diff(bounds)[:, 0], offset[TEST])[0, 1] > 0.8


def test_coverage_is_weighted():
    is_high_noise = np.arange(len(X)) % 2 == 0
    y, weights = (
        RNG.normal(size=len(X)) * np.where(is_high_noise, 5, 1),
        np.where(is_high_noise, 9.0, 1),
    )
    bounds = BoostRegressor().fit(X[TRAIN], y[TRAIN], weights[TRAIN]).predict_interval(X[TEST], 0.7)
    actual = np.average(is_covered(bounds, y[TEST]), weights=weights[TEST])
    assert actual == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize(
    ("params", "arguments"),
    [({"validation": 0.3}, {}), ({}, {"X_val": X[-2000:], "y_val": Y[-2000:]})],
)
def test_fixed_rounds_require_validation_rows_for_intervals(params, arguments):
    model = BoostRegressor(n_estimators=40, max_leaves=4, **params)
    bounds = model.fit(X[TRAIN], Y[TRAIN], **arguments).predict_interval(X[TEST])
    assert is_covered(bounds, Y[TEST]).mean() == pytest.approx(0.9, abs=0.025)
    with pytest.raises(ValueError, match="validation rows that are new to the model"):
        model.set_params(validation="auto").fit(X[TRAIN], Y[TRAIN]).predict_interval(X)


def test_intervals_handle_constant_target_and_empty_input(model):
    constant = BoostRegressor().fit(X[:50], np.full(50, 7.0))
    np.testing.assert_array_equal(constant.predict_interval(X[:2]), 7)
    assert model.predict_interval(X[:0]).shape == (0, 2)


def test_invalid_coverage_and_multi_target_model_raise(model):
    with pytest.raises(ValueError, match="coverage must be a number above 0 and below 1"):
        model.predict_interval(X, 90)
    with pytest.raises(ValueError, match=r"at most 0\.846153, since only 12 rows"):
        BoostRegressor().fit(X[:20], Y[:20]).predict_interval(X)
    with pytest.raises(ValueError, match="one target"):
        BoostRegressor().fit(X[:50], X[:50, :2]).predict_interval(X)


def test_intervals_raise_if_init_model_may_have_seen_holdout(model):
    with pytest.raises(ValueError, match="without init_model"):
        BoostRegressor().fit(X[TRAIN], Y[TRAIN], init_model=model).predict_interval(X)


def test_log_link_intervals_are_non_negative():
    targets = np.random.default_rng(1).gamma(0.5, np.exp(3 * X[:600, 0]))
    assert BoostRegressor(loss="gamma").fit(X[:600], targets).predict_interval(X).min() >= 0
