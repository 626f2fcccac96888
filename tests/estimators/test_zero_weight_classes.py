"""A class whose rows all have weight 0 keeps its column, with a probability near 0."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

from boostcore import (
    AdaBoostClassifier,
    BoostClassifier,
    CatBoostClassifier,
    GradientBoostingClassifier,
    LGBMClassifier,
    XGBClassifier,
)
from boostcore.ensemble._adaboost import ALGORITHMS

LABELS = np.arange(300) % 3
X = 4 * np.eye(3)[LABELS] + np.random.default_rng(0).normal(size=(300, 3)) / 2
CLASSIFIERS = [
    BoostClassifier(n_members=2),
    BoostClassifier(n_estimators=20),
    LGBMClassifier(n_estimators=20),
    XGBClassifier(n_estimators=20),
    CatBoostClassifier(100, 0.5, depth=2),
    GradientBoostingClassifier(n_estimators=20),
    AdaBoostClassifier(LogisticRegression(), n_estimators=2),
    AdaBoostClassifier(LogisticRegression(), algorithm="real", n_estimators=2),
    AdaBoostClassifier(LinearRegression(), algorithm="logit", n_estimators=2),
    *(
        AdaBoostClassifier(algorithm=algorithm, n_estimators=5)
        for algorithm in sorted(ALGORITHMS.keys() - {"SAMME"})
    ),
]


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize(("class_count", "empty_class"), [(3, 0), (3, 2), (2, 0), (2, 1)])
def test_class_with_zero_sample_weight_keeps_its_column(model, class_count, empty_class):
    features, y = X[class_count > LABELS], LABELS[class_count > LABELS]
    has_weight = y != empty_class
    model = clone(model).fit(features, y, sample_weight=has_weight)
    probabilities = model.predict_proba(features)
    assert model.classes_.tolist() == list(range(class_count))
    assert probabilities.shape == (len(y), class_count)
    assert probabilities[:, empty_class].max() < 0.02
    assert np.isfinite(model.decision_function(features)).all()
    assert np.isfinite(model.predict_log_proba(features)).all()
    assert model.score(features, y, has_weight) > 0.99
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.predict_proba(features), probabilities)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        (BoostClassifier(n_estimators=10), {"class_weight": {1: 0}}),
        (BoostClassifier(n_members=2), {"class_weight": {0: 1, 1: 0.0, 2: 1}}),
        (LGBMClassifier(n_estimators=10), {"class_weight": {1: 0}}),
        (CatBoostClassifier(10), {"class_weights": [1, 0, 1]}),
    ],
)
def test_zero_class_weight_equals_zero_sample_weight(model, params):
    expected = clone(model).fit(X, LABELS, sample_weight=LABELS != 1).predict_proba(X)
    actual = clone(model).set_params(**params).fit(X, LABELS).predict_proba(X)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("model", CLASSIFIERS[1:2] + CLASSIFIERS[-1:], ids=repr)
def test_validation_ignores_class_without_training_weight(model):
    has_weight = LABELS != 1
    expected = clone(model).fit(
        X, LABELS, has_weight, X_val=X[has_weight], y_val=LABELS[has_weight]
    )
    actual = clone(model).fit(X, LABELS, has_weight, X_val=X, y_val=LABELS)
    assert actual.evals_result_ == expected.evals_result_


def test_class_weights_that_are_all_zero_are_rejected():
    with pytest.raises(ValueError, match="class weights are 0 for every row"):
        BoostClassifier(class_weight={0: 0, 1: 0, 2: 0}).fit(X, LABELS)


@pytest.mark.parametrize(("class_count", "expected"), [(3, [0.5, 0, 0.5]), (2, [1, 0])])
def test_init_scores_are_finite_with_offset(class_count, expected):
    y = np.arange(300) % class_count
    offset = X if class_count == 3 else X[:, 0]
    model = BoostClassifier(n_estimators=1, learning_rate=1e-9).fit(X, y, y != 1, offset=offset)
    mean_probabilities = model.predict_proba(X, offset=offset)[y != 1].mean(axis=0)
    np.testing.assert_allclose(mean_probabilities, expected, atol=1e-5)


def test_discrete_adaboost_does_not_count_class_without_weight():
    noisy, has_weight = X + 3 * np.random.default_rng(1).normal(size=X.shape), LABELS != 1
    expected = AdaBoostClassifier(n_estimators=10).fit(noisy[has_weight], LABELS[has_weight])
    model = AdaBoostClassifier(n_estimators=10).fit(noisy, LABELS, has_weight)
    np.testing.assert_allclose(model.estimator_weights_, expected.estimator_weights_)
    np.testing.assert_allclose(
        model.margins(noisy, LABELS)[has_weight],
        expected.margins(noisy[has_weight], LABELS[has_weight]),
    )
