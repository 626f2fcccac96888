"""Metadata routing through scikit-learn's meta-estimators equals passing arguments directly."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import boostcore

RNG = np.random.default_rng(0)
X = RNG.normal(5, 3, (240, 3))
OFFSET, WEIGHTS, QID = RNG.normal(size=240), RNG.uniform(1, 4, 240), np.arange(240) // 12
Y = X[:, 0] - X[:, 1] + OFFSET
RELEVANCE_LABELS = np.digitize(Y, [-3, 0, 3])
OFFSET_NAMES = {"Boost": "offset", "XGB": "base_margin", "LGBM": "init_score"}
OFFSET_NAMES["CatBoost"] = "baseline"


@pytest.fixture(autouse=True)
def enable_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def create_model(name, **params):
    return getattr(boostcore, name)(n_estimators=5, **params)


def create_scaler():
    return StandardScaler().set_fit_request(sample_weight=False)


def cross_validate_manually(model, y, folds, fit_params, score_params):
    def select_rows(arguments, rows):
        return {name: values[rows] for name, values in arguments.items()}

    return [
        clone(model)
        .fit(X[train], y[train], **select_rows(fit_params, train))
        .score(X[test], y[test], **select_rows(score_params, test))
        for train, test in folds
    ]


@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
@pytest.mark.parametrize("family", [*OFFSET_NAMES, "GradientBoosting", "AdaBoost"])
def test_aliased_weights_are_routed_in_grid_search(family, kind):
    model, y = create_model(family + kind), Y if kind == "Regressor" else RELEVANCE_LABELS
    model.set_fit_request(sample_weight="cost").set_score_request(sample_weight="worth")
    search = GridSearchCV(model, {"learning_rate": [0.3]}, cv=KFold(2))
    search.fit(X, y, cost=WEIGHTS, worth=1 / WEIGHTS)
    model.set_params(learning_rate=0.3)
    weights = {"sample_weight": WEIGHTS}, {"sample_weight": 1 / WEIGHTS}
    assert_allclose(
        search.best_score_, np.mean(cross_validate_manually(model, y, KFold(2).split(X), *weights))
    )
    assert_array_equal(search.predict(X), model.fit(X, y, sample_weight=WEIGHTS).predict(X))


@pytest.mark.parametrize(("family", "name"), OFFSET_NAMES.items())
def test_offset_is_routed_to_fit_score_and_predict(family, name):
    model = create_model(f"{family}Regressor").set_fit_request(**{name: "offset"})
    model.set_score_request(offset=True).set_predict_request(offset=True)
    scores = cross_validate(model, X, Y, cv=KFold(2), params={"offset": OFFSET})["test_score"]
    assert_allclose(
        scores,
        cross_validate_manually(model, Y, KFold(2).split(X), {name: OFFSET}, {"offset": OFFSET}),
    )

    pipeline = make_pipeline(create_scaler(), clone(model)).fit(X, Y, offset=OFFSET)
    scaled = pipeline[0].transform(X)
    expected = model.fit(scaled, Y, **{name: OFFSET}).predict(scaled, offset=OFFSET)
    assert_array_equal(pipeline.predict(X, offset=OFFSET), expected)


@pytest.mark.parametrize("family", ["Boost", "XGB", "LGBM"])
def test_qid_is_routed_to_splitter_fit_and_score(family):
    model = (
        create_model(f"{family}Ranker")
        .set_fit_request(qid="groups")
        .set_score_request(qid="groups")
    )
    result = cross_validate(model, X, RELEVANCE_LABELS, cv=GroupKFold(2), params={"groups": QID})
    folds = GroupKFold(2).split(X, groups=QID)
    assert_allclose(
        result["test_score"],
        cross_validate_manually(model, RELEVANCE_LABELS, folds, {"qid": QID}, {"qid": QID}),
    )


@pytest.mark.parametrize("name", ["BoostRegressor", "AdaBoostRegressor"])
def test_pipeline_transforms_validation_rows(name):
    model = create_model(name, early_stopping_rounds=2).set_fit_request(X_val=True, y_val=True)
    pipeline = Pipeline(
        [("scale", create_scaler()), ("model", clone(model))], transform_input=["X_val"]
    )
    pipeline.fit(X[:160], Y[:160], X_val=X[160:], y_val=Y[160:])
    scaled = pipeline[0].transform(X)
    model.fit(scaled[:160], Y[:160], X_val=scaled[160:], y_val=Y[160:])
    assert pipeline[1].evals_result_ == model.evals_result_


@pytest.mark.parametrize("name", ["CatBoostClassifier", "CatBoostRegressor"])
def test_catboost_data_argument_is_not_metadata(name):
    with pytest.raises(TypeError, match="data"):
        create_model(name).set_predict_request(data=True)
