"""The default encoding, bins and thresholds adapt to data that needs a higher resolution."""

import tracemalloc

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from boostcore import BoostClassifier, BoostRegressor, LGBMRegressor

RNG = np.random.default_rng(0)


def create_panel(entity_count, period_count, log_deviation):
    entities, periods = np.divmod(np.arange(entity_count * period_count), period_count)
    sizes, growth = RNG.lognormal(0, log_deviation, entity_count), RNG.normal(1, 1, entity_count)
    frame = pd.DataFrame({"country": [f"country {i}" for i in entities], "year": periods})
    return frame, sizes[entities] * (1 + 0.01 * growth[entities] * periods)


def create_steps(sizes):
    X = RNG.random((5000, 3)).round(2)
    return X, (X > [0.3, 0.55, 0.8]) @ sizes + 0.1 * RNG.normal(size=len(X))


def create_lookup(value_count, noise):
    codes = RNG.integers(value_count, size=5000)
    y = RNG.normal(size=value_count)[codes] + noise * RNG.normal(size=len(codes))
    return np.c_[codes, RNG.normal(size=len(codes))], y


def create_exceedance(column_count, threshold):
    X = RNG.normal(size=(12_000, column_count))
    return X, threshold < X.max(axis=1)


TABLES = {
    "panel": create_panel(200, 19, 2.0),
    "short panel": create_panel(60, 12, 1.0),
    "steps": create_steps([100, 10, 1]),
    "larger steps": create_steps([1000, -30, 0.5]),
    "lookup": create_lookup(200, 0.1),
    "noisy lookup": create_lookup(250, 0.5),
    "any of 40": create_exceedance(40, 2.9),
    "any of 30": create_exceedance(30, 2.5),
}


def compute_loss(model, X, y):
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    if y.dtype == bool:
        return log_loss(y_test, model.fit(X_train, y_train).predict_proba(X_test))
    return root_mean_squared_error(y_test, model.fit(X_train, y_train).predict(X_test))


@pytest.mark.parametrize("name", TABLES)
def test_default_fit_matches_single_booster_with_direct_splits(name):
    X, y = TABLES[name]
    estimator_class = BoostClassifier if y.dtype == bool else BoostRegressor
    single_booster = estimator_class(n_estimators=100, category_encoding="sets")
    assert compute_loss(estimator_class(), X, y) < 1.1 * compute_loss(single_booster, X, y)


class Squared:
    def gradient(self, y, raw):
        return raw - y

    def hessian(self, y, raw):
        return np.ones(len(y))


@pytest.mark.parametrize("loss", ["squared_error", Squared()], ids=["named", "custom"])
@pytest.mark.parametrize("has_validation_set", [False, True])
def test_selected_challenger_reports_its_history(loss, has_validation_set):
    X, y = TABLES["larger steps"]
    validation = {"X_val": X[4000:], "y_val": y[4000:]} if has_validation_set else {}
    model = BoostRegressor(loss=loss).fit(X[:3000], y[:3000], **validation)
    assert model.fit_report_["model"].startswith("one booster with exact splits")
    assert (model.params_["n_members"], model.params_["random_cuts"]) == (1, 0)
    assert model.fit_report_["stop_reason"] == f"no improvement since round {model.n_iter_}"
    low, high = model.predict_interval(X[3000:4000]).T
    assert 0.87 < np.mean((low <= y[3000:4000]) & (y[3000:4000] <= high)) < 0.94
    assert np.mean(high - low) < 0.4


@pytest.mark.parametrize("model", [BoostRegressor(), BoostRegressor(n_estimators=100)], ids=repr)
@pytest.mark.parametrize(
    ("column", "sentinel", "row_count", "target"),
    [
        (RNG.integers(1, 101, 20_000), 0, 10, 10),
        (RNG.random(20_000), 999, 20, -10),
        (RNG.integers(1, 101, 20_000) * 2, 101, 10, 10),
        (RNG.normal(size=20_000), 0, 20, -10),
        (RNG.integers(1000, size=20_000), -999, 10, 10),
    ],
)
def test_sentinel_value_has_separate_prediction(model, column, sentinel, row_count, target):
    rng = np.random.default_rng(1)
    x, y = column.astype(float), np.sin(6 * column / column.max()) + 0.1 * rng.normal(size=20_000)
    x[:row_count], y[:row_count] = sentinel, target
    assert model.fit(x[:, np.newaxis], y).predict([[sentinel]]) == pytest.approx(target, abs=0.2)


def test_sentinel_value_has_separate_bin_in_lightgbm_api():
    x = np.where(np.arange(20_000) < 20, 999, RNG.random(20_000))[:, np.newaxis]
    model = LGBMRegressor().fit(x, -10 * (x[:, 0] == 999))
    assert_allclose(model.predict([[999], [0.9999]]), [-10, 0], atol=0.01)


@pytest.mark.parametrize("n_estimators", [30, 100])
@pytest.mark.parametrize(("category_count", "effect"), [(500, 0.0), (2000, 0.0), (300, 0.5)])
def test_many_categories_are_regularized_at_any_size(category_count, effect, n_estimators):
    rng = np.random.default_rng(1)
    codes, signal = rng.integers(category_count, size=8000), rng.normal(size=8000)
    X = pd.DataFrame({"signal": signal, "code": pd.Categorical(codes)})
    y = signal + effect * rng.normal(size=category_count)[codes] > rng.logistic(size=8000)
    reference = lightgbm.LGBMClassifier(n_estimators=n_estimators, n_jobs=1, verbose=-1)
    loss = compute_loss(BoostClassifier(n_estimators=n_estimators), X, y)
    assert loss < np.log(2)
    # LightGBM ignores categories as small as the second table's, and then only its rate differs.
    assert loss < 1.02 * compute_loss(reference, X, y)


def test_weak_category_effect_is_split_directly():
    rng = np.random.default_rng(1)
    codes, signal = rng.integers(400, size=8000), rng.integers(5, size=8000)
    X = pd.DataFrame({"signal": signal, "code": pd.Categorical(codes)})
    y = 10 * signal + rng.normal(size=400)[codes] + 0.1 * rng.normal(size=8000)
    assert compute_loss(BoostRegressor(n_estimators=100), X, y) < 0.25


@pytest.mark.parametrize("n_estimators", ["auto", 100])
@pytest.mark.parametrize("estimator_class", [BoostClassifier, BoostRegressor])
def test_continued_training_on_new_rows_improves_model(estimator_class, n_estimators):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(6000, 6))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2 + rng.normal(size=len(X))
    y = y > 0 if estimator_class is BoostClassifier else y

    def evaluate(model):
        if y.dtype == bool:
            return log_loss(y[3000:], model.predict_proba(X[3000:]))
        return root_mean_squared_error(y[3000:], model.predict(X[3000:]))

    first = estimator_class().fit(X[:1000], y[:1000])
    continued = estimator_class(n_estimators=n_estimators)
    assert evaluate(continued.fit(X[1000:3000], y[1000:3000], init_model=first)) < evaluate(first)
    if n_estimators == 100:  # on the rows that it has seen, nothing is left to learn
        assert evaluate(
            clone(continued).fit(X[:1000], y[:1000], init_model=first)
        ) < 1.02 * evaluate(first)


@pytest.mark.parametrize(("row_count", "class_count"), [(6000, 300), (3000, 1000)])
def test_many_classes_need_at_most_eight_score_arrays(row_count, class_count):
    X, y = RNG.normal(size=(row_count, 5)), np.arange(row_count) % class_count
    tracemalloc.start()
    try:
        BoostClassifier().fit(X, y)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * (8 * row_count * class_count)
