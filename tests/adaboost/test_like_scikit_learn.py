import numpy as np
import pytest
from sklearn import ensemble
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.tree import DecisionTreeClassifier

from boostcore import AdaBoostClassifier, AdaBoostRegressor


def make_data(n_classes, n_rows=600):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(n_rows, 5)).astype(np.float32)
    y = (X @ rng.normal(size=(5, n_classes)) + rng.normal(size=(n_rows, n_classes))).argmax(axis=1)
    return X, y, rng.uniform(0.5, 2.5, n_rows)  # uneven weights keep gains from tying


@pytest.mark.parametrize("learning_rate", [1.0, 0.4])
@pytest.mark.parametrize("n_classes", [2, 3, 4, 7])
def test_discrete_matches_sklearn_in_every_round(n_classes, learning_rate):
    X, y, weights = make_data(n_classes)
    settings = {"n_estimators": 100, "learning_rate": learning_rate}
    model = AdaBoostClassifier(**settings).fit(X, y, weights)
    reference_model = ensemble.AdaBoostClassifier(**settings).fit(X, y, weights)
    trees = model._ensemble.predictor.model
    assert trees.column.tolist() == [stump.tree_.feature[0] for stump in reference_model]
    np.testing.assert_allclose(
        trees.threshold, [stump.tree_.threshold[0] for stump in reference_model]
    )
    for name in "estimator_weights_", "estimator_errors_", "feature_importances_":
        np.testing.assert_allclose(getattr(model, name), getattr(reference_model, name), atol=1e-10)
    for name in "staged_decision_function", "staged_predict":
        np.testing.assert_allclose(
            list(getattr(model, name)(X)), list(getattr(reference_model, name)(X)), atol=1e-10
        )
    assert list(model.staged_score(X, y)) == list(reference_model.staged_score(X, y))


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    "limits", [{"max_depth": 3}, {"max_leaf_nodes": 6}, {"max_depth": 4, "min_samples_leaf": 30}]
)
def test_supported_decision_tree_is_compiled_and_matches_sklearn(limits, n_classes):
    X, y, weights = make_data(n_classes)
    tree = DecisionTreeClassifier(**limits)
    model = AdaBoostClassifier(tree, n_estimators=10).fit(X, y, weights)
    reference_model = ensemble.AdaBoostClassifier(tree, n_estimators=10).fit(X, y, weights)
    assert not hasattr(model, "estimators_")
    np.testing.assert_allclose(
        model.decision_function(X), reference_model.decision_function(X), atol=1e-10
    )


def test_unsupported_decision_tree_is_fitted_by_sklearn():
    X, y, weights = make_data(3)
    tree = DecisionTreeClassifier(max_depth=2, criterion="entropy")
    model = AdaBoostClassifier(tree, n_estimators=10).fit(X, y, weights)
    reference_model = ensemble.AdaBoostClassifier(tree, n_estimators=10).fit(X, y, weights)
    assert [estimator.criterion for estimator in model.estimators_] == ["entropy"] * 10
    np.testing.assert_allclose(
        model.decision_function(X), reference_model.decision_function(X), atol=1e-10
    )
    np.testing.assert_allclose(model.feature_importances_, reference_model.feature_importances_)


def test_breast_cancer_accuracy_matches_sklearn():
    X, X_test, y, y_test = train_test_split(
        *load_breast_cancer(return_X_y=True), test_size=0.2, random_state=42
    )
    model = AdaBoostClassifier(n_estimators=100, random_state=42).fit(X, y)
    assert round(model.score(X_test, y_test), 4) == 0.9737


def test_regressor_accuracy_matches_sklearn():
    X, y = load_diabetes(return_X_y=True)
    model, reference_model = (
        np.mean(
            [cross_val_score(estimator_class(random_state=seed), X, y, cv=3) for seed in range(3)]
        )
        for estimator_class in (AdaBoostRegressor, ensemble.AdaBoostRegressor)
    )
    assert model == pytest.approx(reference_model, abs=0.02)
