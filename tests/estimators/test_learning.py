"""Inputs on which boosting libraries are known to produce incorrect models without an error."""

import numpy as np
import pandas as pd
import pytest
import reference
from sklearn.base import clone

from boostcore import BoostRegressor, CatBoostRegressor, LGBMRegressor, XGBRegressor

STEP = np.repeat([0.0, 1.0], 50)
X_STEP, X_ENDPOINTS = STEP[:, None], np.c_[[0.0, 1.0]]


def compute_rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def make_sine_data(n_rows):
    X = np.random.default_rng(0).uniform(-1, 1, (n_rows, 3))
    return X, np.sin(4 * X[:, 0]) + X[:, 1]


@pytest.mark.parametrize("n_rows", [2000, 60_000])
def test_target_outlier_does_not_degrade_other_rows(regressor, family, n_rows):
    X, y = make_sine_data(n_rows)
    X[:, 2], X[:40] = 0, 1  # the outlier has 39 duplicates, so its residual stays large
    y[0] = 1e8
    if family == "Boost":
        regressor.set_params(clip_outliers=False)
    if family == "CatBoost":  # its split noise scales with the gradients, as in CatBoost
        regressor.set_params(random_strength=0, bootstrap_type="No")
    assert compute_rmse(regressor.set_params(n_estimators=250).fit(X, y), X[40:], y[40:]) < 0.05


@pytest.mark.parametrize("family", ["Boost", "XGB", "LGBM"])  # depth 3 is too shallow here
@pytest.mark.parametrize("n_rows", [3000, 60_000])
def test_extreme_weights_do_not_degrade_other_rows(regressor, family, n_rows):
    X, y = make_sine_data(n_rows)
    weights = np.ones(n_rows)
    weights[:10], weights[10:100] = 1e8, 1e-8
    assert compute_rmse(regressor.fit(X, y, sample_weight=weights), X, y) < 0.1


@pytest.mark.parametrize("n_outliers", [3, 100])
def test_multiple_target_outliers_do_not_degrade_other_rows(n_outliers):
    X = np.random.default_rng(0).normal(size=(10_000, 3))
    X[:, 0] = np.arange(len(X)) < n_outliers
    y = X[:, 1] + 1e8 * X[:, 0]
    for model in BoostRegressor(), LGBMRegressor(min_child_samples=1):
        assert np.std((model.fit(X, y).predict(X) - y)[n_outliers:]) < 0.05


def test_log_uniform_weights_give_finite_accurate_scores(classifier):
    X, y = make_sine_data(30_000)
    weights = 10 ** np.random.default_rng(1).uniform(-8, 8, len(y))
    classifier.fit(X, y > 0, sample_weight=weights)
    assert np.isfinite(classifier.decision_function(X)).all()
    assert classifier.score(X, y > 0) > 0.95


def test_low_weight_rows_are_fitted_with_high_weight_rows(regressor):
    X, y = make_sine_data(60_000)
    is_heavy = X[:, 0] < 0
    X[:, 2], y[is_heavy] = is_heavy, 0
    if isinstance(regressor, CatBoostRegressor):  # its penalties follow the mean weight
        regressor.set_params(l2_leaf_reg=0, random_strength=0)
    regressor.fit(X, y, sample_weight=np.where(is_heavy, 1e8, 1))
    assert compute_rmse(regressor, X[~is_heavy], y[~is_heavy]) < 0.1


@pytest.mark.parametrize("unit", [1e-100, 1e-12, 1e12, 1e100])
def test_predictions_scale_with_target(regressor, unit):
    X, y = make_sine_data(500)
    scale = 2.0 ** round(np.log2(unit))
    expected = regressor.fit(X, y).predict(X)
    np.testing.assert_array_equal(regressor.fit(X, y * scale).predict(X) / scale, expected)


def test_large_feature_and_target_shifts_keep_precision(regressor):
    regressor.fit(X_STEP + 1.7e9, STEP + 1e9)
    assert regressor.predict(X_ENDPOINTS + 1.7e9) - 1e9 == pytest.approx([0, 1], abs=1e-5)


@pytest.mark.parametrize("weight", [1e-320, 0.01, 1e8])
def test_uniform_weights_of_any_magnitude(regressor, weight):
    regressor.fit(X_STEP, STEP, sample_weight=np.full(100, weight))
    assert regressor.predict(X_ENDPOINTS) == pytest.approx([0, 1], abs=1e-6)


def test_integer_weights_equal_repeated_rows():
    X, y = reference.make_mixed_table(1500)
    X[:, 5] %= 40  # no category is rare, since rarity is based on row counts
    repeats = np.random.default_rng(0).integers(4, size=len(y))
    model = BoostRegressor(n_estimators=20, categorical_features=[4, 5], category_encoding="sets")
    weighted = model.fit(X, y, repeats).predict(X)
    repeated = model.fit(X.repeat(repeats, axis=0), y.repeat(repeats)).predict(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-9)


def test_zero_weight_equals_dropped_row(regressor):
    X, y = reference.make_mixed_table(1000)
    kept = np.arange(len(y)) % 3 > 0
    regressor.set_params(subsample=0.8, n_estimators=10)
    expected = regressor.fit(X[kept], y[kept]).predict(X)
    regressor.fit(X, np.where(kept, y, 1e30), sample_weight=kept)
    np.testing.assert_array_equal(regressor.predict(X), expected)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("light_weight", "expected"), [(1, 20), (9, 10)])
def test_unseen_missing_value_goes_to_higher_weight_child(regressor, sign, light_weight, expected):
    x = np.repeat([1.0, 2.0], [20, 80])
    regressor.fit(sign * x[:, None], 10 * x, sample_weight=np.where(x == 1, light_weight, 1))
    assert regressor.predict([[np.nan]]) == pytest.approx([expected], abs=1e-3)


def test_missingness_is_learned(regressor):
    regressor.fit(np.where(X_STEP, np.nan, 5), STEP)
    assert regressor.predict(np.c_[[5, np.inf, np.nan]]) == pytest.approx([0, 0, 1], abs=1e-6)


def test_infinities_are_extreme_values(regressor):
    x = np.repeat([-np.inf, 0, np.inf, np.nan], 25)
    regressor.fit(x[:, None], np.arange(100) // 25)
    assert regressor.predict(x[::25, None]) == pytest.approx([0, 1, 2, 3], abs=1e-4)


@pytest.mark.parametrize("categories", ["ab", "ba"])
def test_unseen_category_goes_to_higher_weight_child(regressor, categories):
    frame = pd.DataFrame({"g": np.repeat(list(categories), [80, 20])})
    regressor.fit(frame, np.repeat([0, 10], [80, 20]))
    assert regressor.predict(pd.DataFrame({"g": ["z", None]})) == pytest.approx([0, 0], abs=1e-3)


def test_unseen_category_is_grouped_with_rare_categories():
    frame = pd.DataFrame({"g": ["common"] * 200 + [f"rare {i}" for i in range(50)]})
    model = BoostRegressor().fit(frame, np.repeat([0, 10], [200, 50]))
    assert model.predict(pd.DataFrame({"g": ["z"]})) == pytest.approx([10], abs=1e-3)


def test_missing_is_category_and_columns_match_by_name(regressor, family):
    frame = pd.DataFrame({"a[0], km": ["a", "b", "c", None] * 25, "other": 0.0})
    regressor.fit(frame, [0, 1, 2, 3] * 25)
    error = 0.2 if family == "CatBoost" else 1e-4  # ordered target encodings are noisy
    assert regressor.predict(frame.iloc[:4, ::-1]) == pytest.approx([0, 1, 2, 3], abs=error)
    assert regressor.feature_names_in_.tolist() == ["a[0], km", "other"]


def test_high_cardinality_column_is_learned(regressor, family):
    rng = np.random.default_rng(0)
    codes = rng.integers(1000, size=50_000)
    frame, y = pd.DataFrame({"g": pd.Categorical(codes)}), rng.normal(size=1000)[codes]
    assert compute_rmse(regressor.fit(frame, y), frame, y) < (
        0.15 if family == "CatBoost" else 0.05
    )


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [2, 4], [7, -1, 3]])
def test_predict_preserves_label_values_and_dtype(classifier, labels):
    y = np.repeat(labels, 50)
    X = np.repeat(np.arange(len(labels)), 50)[:, None]
    predictions = classifier.fit(X, y).predict(X)
    assert predictions.dtype == y.dtype
    assert predictions.tolist() == y.tolist()
    assert classifier.classes_.tolist() == sorted(labels)


def test_one_positive_in_ten_thousand_stays_calibrated(classifier):
    X, _ = make_sine_data(30_000)
    y = np.arange(len(X)) < 3
    unseen = np.random.default_rng(1).uniform(-1, 1, (5000, 3))
    p = classifier.set_params(learning_rate=0.1).fit(X, y).predict_proba(unseen)[:, 1]
    assert ((p > 0) & (p < 1)).all()
    assert p.mean() < 1e-3


def test_constant_data_gives_constants(regressor):
    assert regressor.fit(X_STEP, np.full(100, 0.1)).predict(X_ENDPOINTS).tolist() == [0.1, 0.1]
    for X in [[1.0, 2.0]], pd.DataFrame({"g": ["a"]}):
        with pytest.warns(UserWarning, match="constant"):
            assert regressor.fit(X, [7.5]).predict(X).tolist() == [7.5]


def test_no_rows_give_empty_predictions(classifier):
    classifier.fit(X_STEP, np.repeat(["a", "b"], 50))
    assert classifier.predict(X_STEP[:0]).shape == (0,)
    assert classifier.predict_proba(X_STEP[:0]).shape == (0, 2)


@pytest.mark.parametrize("n_rows", [3000, 30_000])
def test_min_child_samples_is_exact(n_rows):
    X, y = reference.make_mixed_table(n_rows)
    model = LGBMRegressor(n_estimators=5, num_leaves=400, min_child_samples=13).fit(X, y)
    trees = model._ensemble.predictor.model
    counts = [np.bincount(reference.compute_leaf_indices(trees, tree, X)) for tree in range(5)]
    assert np.concatenate(counts).min() == 13


def test_max_bin_above_256():
    x = np.arange(2000.0)[:, None]
    model = XGBRegressor(n_estimators=1, learning_rate=1, reg_lambda=0, max_depth=0, max_bin=2000)
    assert model.fit(x, x[:, 0]).predict(x) == pytest.approx(x[:, 0], abs=1e-6)


@pytest.mark.parametrize("name", ["subsample", "colsample_bytree", "colsample_bynode"])
@pytest.mark.parametrize("family", ["Boost", "XGB", "LGBM"])
def test_sampling_depends_on_random_state(regressor, name):
    X, y = reference.make_mixed_table(2000)
    regressor.set_params(**{name: 0.5})
    first, again, other = (
        clone(regressor).set_params(random_state=seed).fit(X, y) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first.predict(X), again.predict(X))
    assert (first.predict(X) != other.predict(X)).any()
    assert first.score(X, y) > 0.8


def test_empty_subsample_leaves_scores_unchanged(regressor):
    assert regressor.set_params(subsample=1e-12).fit(X_STEP, STEP).predict(X_ENDPOINTS)[0] == 0.5
