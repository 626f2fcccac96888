"""With few distinct values binning is exact, so the trees must equal XGBoost's."""

import numpy as np
import pandas as pd
import pytest
import xgboost

import boostcore

PARAM_SETS = [
    {},
    {"reg_alpha": 0.7, "reg_lambda": 4},
    {"gamma": 0.8, "min_child_weight": 6},
    {"max_delta_step": 0.6},
    {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0},
]


def make_data(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(12, size=(800, 5)).astype(float)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 60 - 1 + rng.normal(size=800)
    X[:, 1:3][rng.random((800, 2)) < 0.15] = np.nan
    return X, y, rng.uniform(0.5, 2.5, 800)  # uneven weights keep gains from tying


@pytest.mark.parametrize("params", PARAM_SETS)
@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("seed", range(2))
def test_training_predictions_match(seed, n_classes, params):
    X, y, weights = make_data(seed)
    name, method = "XGBRegressor", "predict"
    if n_classes:
        name, method = "XGBClassifier", "predict_proba"
        y = pd.qcut(y, n_classes, labels=False)
    actual, expected = (
        getattr(library, name)(**{"n_estimators": 10, "max_depth": 4, "n_jobs": 1} | params)
        for library in (boostcore, xgboost)
    )
    np.testing.assert_allclose(
        getattr(actual.fit(X, y, sample_weight=weights), method)(X),
        getattr(expected.fit(X, y, sample_weight=weights), method)(X),
        rtol=0,
        atol=1e-5,
    )


@pytest.mark.parametrize("n_levels", [3, 9])
def test_category_splits_match(n_levels):
    X, y, _ = make_data(0)
    frame = pd.DataFrame({"g": pd.Categorical(X[:, 0].astype(int) % n_levels), "x": X[:, 1]})
    params = {"n_estimators": 10, "max_depth": 3, "enable_categorical": True, "n_jobs": 1}
    actual, expected = (
        library.XGBRegressor(**params).fit(frame, y).predict(frame)
        for library in (boostcore, xgboost)
    )
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("params", "missing_y", "expected"),
    [
        ({}, None, [0, 4 / 3]),
        ({"gamma": 2.1}, None, [0, 4 / 3]),
        ({"gamma": 2.2}, None, [0.8, 0.8]),
        ({"reg_alpha": 1}, None, [0, 1]),
        ({}, 2, [0, 1.5, 1.5]),
        ({}, 0, [0, 4 / 3, 0]),
    ],
)
def test_single_split_matches_closed_form(params, missing_y, expected):
    x, y = [0, 0, 1, 1, np.nan], [0, 0, 2, 2, missing_y]
    n_rows = 4 if missing_y is None else 5
    model = boostcore.XGBRegressor(n_estimators=1, learning_rate=1, base_score=0, **params)
    model.fit(np.c_[x[:n_rows]], y[:n_rows])
    assert model.predict(np.c_[[0, 1, np.nan]])[: len(expected)] == pytest.approx(expected)


def make_positive_data():
    X, y, weights = make_data(0)
    return X, np.exp(y / 3) / np.exp(y / 3).mean(), weights


def create_model_pair(name, **params):
    params = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1} | params
    return [getattr(library, name)(**params) for library in (boostcore, xgboost)]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "count:poisson"},
        {"objective": "reg:gamma"},
        {"objective": "reg:tweedie", "tweedie_variance_power": 1.3},
        {"objective": "reg:pseudohubererror", "huber_slope": 2},
        {"objective": "reg:squaredlogerror"},
        {"interaction_constraints": "[[0, 1], [1, 2]]"},
        {"missing": 3},
        {"eta": 0.1, "alpha": 0.5, "lambda": 3, "min_split_loss": 0.1},
        {"rate_drop": 1},
        {"rate_drop": 1, "normalize_type": "forest"},
    ],
    ids=str,
)
def test_regression_and_its_metric_match(params):
    X, y, _ = make_positive_data()
    actual, expected = create_model_pair("XGBRegressor", base_score=1, **params)
    for model in actual, expected:
        model.fit(X, y, eval_set=[(X[:300], y[:300])], verbose=False)
    assert_close(actual.predict(X), expected.predict(X))
    ((name, curve),) = expected.evals_result()["validation_0"].items()
    assert_close(actual.evals_result()["validation_0"][name], curve)


def test_monotone_models_match_within_rounding():
    X, y, _ = make_data(0)
    actual, expected = create_model_pair("XGBRegressor", monotone_constraints="(0, 1, -1, 1, 0)")
    np.testing.assert_allclose(
        actual.fit(X, y).predict(X), expected.fit(X, y).predict(X), atol=0.01
    )


def test_margins_ranges_and_importances_match():
    X, y, weights = make_data(0)
    margin = X[:, 3] / 10
    actual, expected = create_model_pair("XGBClassifier", scale_pos_weight=3)
    for model in actual, expected:
        model.fit(X, y > 0, sample_weight=weights, base_margin=margin)
    for rounds in None, (0, 3), (2, 5):
        arguments = {"base_margin": margin, "iteration_range": rounds}
        assert_close(actual.predict_proba(X, **arguments), expected.predict_proba(X, **arguments))
        assert_close(
            *(model.predict(X, output_margin=True, **arguments) for model in (actual, expected))
        )
    for kind in "gain", "total_gain", "weight":
        actual.importance_type = expected.importance_type = kind
        assert_close(actual.feature_importances_, expected.feature_importances_)


def test_several_targets_and_several_labels_match():
    X, y, weights = make_data(0)
    targets = np.c_[y, np.cos(X[:, 3]) - y]
    actual, expected = (
        m.fit(X, targets, sample_weight=weights) for m in create_model_pair("XGBRegressor")
    )
    assert_close(actual.predict(X), expected.predict(X))
    actual, expected = (
        m.fit(X, targets > 0, sample_weight=weights) for m in create_model_pair("XGBClassifier")
    )
    assert_close(actual.predict_proba(X), expected.predict_proba(X))


def test_custom_objective_and_metric_match():
    def objective(y, margin, sample_weight):
        p = 1 / (1 + np.exp(-margin))
        return (p - y) * sample_weight, p * (1 - p) * sample_weight

    def mean_margin(y, margin):
        return float(np.mean(margin * y))

    X, y, weights = make_data(0)
    actual, expected = create_model_pair(
        "XGBClassifier", objective=objective, eval_metric=mean_margin
    )
    for model in actual, expected:
        model.fit(X, y > 0, sample_weight=weights, eval_set=[(X[:99], y[:99] > 0)], verbose=False)
    assert_close(actual.predict_proba(X), expected.predict_proba(X))
    assert_close(
        *(model.evals_result()["validation_0"]["mean_margin"] for model in (actual, expected))
    )


@pytest.mark.parametrize("module", [xgboost.callback, boostcore.callback])
def test_callbacks_match(module):
    def create_callbacks(module):
        stopping = {"metric_name": "mae", "data_name": "validation_0", "min_delta": 0.003}
        return [
            module.LearningRateScheduler(lambda round_index: 0.5 / (1 + round_index % 3)),
            module.EarlyStopping(rounds=4, **stopping),
        ]

    X, y, _ = make_data(0)
    actual, expected = create_model_pair(
        "XGBRegressor", n_estimators=99, eval_metric=["mae", "rmse"]
    )
    for model, source in (actual, module), (expected, xgboost.callback):
        model.set_params(callbacks=create_callbacks(source))
        model.fit(X[:500], y[:500], eval_set=[(X[500:], y[500:]), (X[:9], y[:9])], verbose=False)
    assert 2 < actual.best_iteration == expected.best_iteration < 90
    assert_close(actual.best_score, expected.best_score)
    assert_close(actual.predict(X), expected.predict(X))


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:pairwise"])
def test_rankers_match(objective):
    X, y, _ = make_data(0)
    labels, margin = pd.qcut(y, 4, labels=False), np.random.default_rng(0).normal(size=len(y))
    actual, expected = (
        model.fit(X, labels, group=[20] * 40, base_margin=margin).predict(X, base_margin=margin)
        for model in create_model_pair("XGBRanker", objective=objective)
    )
    assert_close(actual, expected)


@pytest.mark.parametrize(
    ("name", "objective", "n_columns"),
    [
        ("XGBClassifier", "binary:logistic", 1),
        ("XGBClassifier", "binary:logistic", 2),
        ("XGBRegressor", "reg:squarederror", 1),
        ("XGBRegressor", "reg:logistic", 2),
    ],
)
def test_classification_and_regression_metrics_match_for_both_tasks(name, objective, n_columns):
    X, y, weights = make_data(0)
    labels = np.c_[y > 0, y + 6 * X[:, 3] > 33][:, -n_columns:].squeeze().astype(int)
    names = ["rmse", "mae", "logloss", "error", "error@0.7", "auc"]
    actual, expected = create_model_pair(
        name, objective=objective, eval_metric=names, learning_rate=0.2
    )
    for model in actual, expected:
        model.fit(X, labels, eval_set=[(X, labels)], sample_weight_eval_set=[weights], verbose=0)
    for metric in names:
        assert_close(
            *(model.evals_result()["validation_0"][metric] for model in (actual, expected))
        )


@pytest.mark.parametrize("name", ["XGBClassifier", "XGBRegressor"])
def test_scale_pos_weight_matches_for_multilabel_and_soft_labels(name):
    X, y, weights = make_data(0)
    is_labels = name == "XGBClassifier"
    targets = np.c_[y > 0, y + X[:, 3] > 7] if is_labels else y.clip(0, 1)
    actual, expected = (
        model.fit(X, targets, sample_weight=weights).predict(X, output_margin=True)
        for model in create_model_pair(
            name, objective="binary:logistic", scale_pos_weight=3, base_score=0.4
        )
    )
    assert_close(actual, expected)


@pytest.mark.parametrize("kind", ["numbers", "counts", "columns", "two", "three"])
def test_intercepts_and_booster_parameters_match(kind):
    X, y, _ = make_positive_data()
    targets = {"columns": np.c_[y, -y], "two": y > 1, "three": np.digitize(y, [0.7, 1])}
    name = "XGBClassifier" if kind in ("two", "three") else "XGBRegressor"
    params = {"objective": "count:poisson"} if kind == "counts" else {}
    actual, expected = (
        model.fit(X, targets.get(kind, y)) for model in create_model_pair(name, **params)
    )
    assert actual.intercept_.shape == expected.intercept_.shape
    assert_close(actual.intercept_, expected.intercept_)
    arguments = {
        key: value for key, value in expected.get_xgb_params().items() if value is not None
    }
    arguments.pop("num_class", None)
    assert arguments.items() <= actual.get_xgb_params().items()
    assert "n_estimators" not in actual.get_xgb_params()


def test_category_absent_from_leaf_is_sorted_as_zero_gradient():
    effects = {"a": 10, "b": -1, **dict.fromkeys("cdefgh", -20)}
    rows = [(0, category, effect) for category, effect in effects.items()]
    rows += [(1, category, 500) for category in [*effects, "z"]]
    frame = pd.DataFrame(rows * 5, columns=["side", "level", "y"]).astype({"level": "category"})
    X, y = frame[["side", "level"]], frame["y"]
    params = {"n_estimators": 1, "max_depth": 2, "base_score": 0, "enable_categorical": True}
    actual, expected = (
        library.XGBRegressor(**params).fit(X, y).predict(X.assign(side=0))
        for library in (boostcore, xgboost)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
    assert actual[X["level"] == "z"][0] == actual[0]
