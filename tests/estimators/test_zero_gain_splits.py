"""Exactly balanced interactions, where no single split has any gain."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

import boostcore


def make_factorial_design(value_count, column_count, repeat_count):
    rows = np.indices((value_count,) * column_count).reshape(column_count, -1).T
    return np.tile(rows, (repeat_count, 1))


@pytest.mark.parametrize(
    "model",
    [
        boostcore.GradientBoostingClassifier(),
        boostcore.GradientBoostingRegressor(),
        boostcore.BoostClassifier(n_estimators=100),
        boostcore.BoostRegressor(n_estimators=100),
        boostcore.BoostClassifier(n_estimators=100, growth="oblivious"),
        boostcore.CatBoostClassifier(100, bootstrap_type="No"),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    ("column_count", "xor_columns"), [(2, [0, 1]), (3, [0, 1, 2]), (6, [4, 5])], ids=str
)
def test_balanced_xor_is_learned(model, column_count, xor_columns):
    X = make_factorial_design(2, column_count, 25)
    y = X[:, xor_columns].sum(axis=1) % 2
    assert clone(model).fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize(
    "model",
    [
        boostcore.GradientBoostingClassifier(n_estimators=30, max_depth=4),
        boostcore.AdaBoostClassifier(DecisionTreeClassifier(max_depth=4)),
        boostcore.BoostClassifier(n_estimators=30),
    ],
    ids=repr,
)
@pytest.mark.parametrize("class_count", [2, 3])
def test_sum_modulo_class_count_is_learned(model, class_count):
    X = make_factorial_design(class_count, 2, 20)
    y = X.sum(axis=1) % class_count
    assert clone(model).fit(X, y).score(X, y) == 1


def test_default_fit_learns_balanced_xor():
    X = make_factorial_design(2, 2, 25)
    y = X.sum(axis=1) % 2
    assert boostcore.BoostClassifier().fit(X, y).score(X, y) == 1


def test_adaboost_splits_for_zero_gain_below_root():
    X = make_factorial_design(2, 3, 10)
    y = X.sum(axis=1) % 2
    model = boostcore.AdaBoostClassifier(DecisionTreeClassifier(max_depth=3))
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("row_count", [200, 20_000])
def test_pure_leaf_is_not_split(row_count):
    X = np.random.default_rng(0).integers(10, size=(row_count, 3))
    model = boostcore.GradientBoostingRegressor(n_estimators=1, max_depth=None)
    assert len(np.unique(model.fit(X, 0.3 * (X[:, 0] > 6)).apply(X))) == 2


def test_minimum_gain_rejects_split_of_zero_gain():
    X = make_factorial_design(2, 2, 25)
    model = boostcore.GradientBoostingRegressor(min_impurity_decrease=1e-9)
    np.testing.assert_array_equal(model.fit(X, X.sum(axis=1) % 2).predict(X), 0.5)
