"""Continued training learns new categories, and leaves the trees of `init_model` unchanged."""

import itertools
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import clone

import boostcore
from boostcore import (
    BoostRegressor,
    CatBoostRegressor,
    GradientBoostingRegressor,
    LGBMRegressor,
    XGBRegressor,
)

TARGETS = np.array([0.0, 1.0, 10.0, -10.0])
FIRST_CODES, SECOND_CODES = np.arange(400) % 2, np.arange(800) % 4
REGRESSORS = [
    BoostRegressor(),
    BoostRegressor(n_estimators=40, learning_rate=0.3),
    LGBMRegressor(n_estimators=40, learning_rate=0.3),
    XGBRegressor(n_estimators=40, enable_categorical=True),
    CatBoostRegressor(60, 0.3),
    GradientBoostingRegressor(n_estimators=40, learning_rate=0.3),
]


def continue_training(init_model, X, y, **fit_params):
    if isinstance(init_model, GradientBoostingRegressor):
        model = pickle.loads(pickle.dumps(init_model))
        return model.set_params(warm_start=True, n_estimators=80).fit(X, y, **fit_params)
    name = "xgb_model" if isinstance(init_model, XGBRegressor) else "init_model"
    return clone(init_model).fit(X, y, **{name: init_model}, **fit_params)


def assert_init_trees_unchanged(init_model, continued, X):
    expected = init_model.apply(X)
    np.testing.assert_array_equal(continued.apply(X)[:, : expected.shape[1]], expected)


def make_frame(categories, codes):
    return pd.DataFrame({"group": pd.Categorical(np.array(categories)[codes])})


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
@pytest.mark.parametrize("categories", [[0, 1, 2, 3], ["m", "c", "a", "k"]])
def test_new_categories_are_learned(model, categories):
    init_model = clone(model).fit(make_frame(categories, FIRST_CODES), TARGETS[FIRST_CODES])
    before, X = pickle.dumps(init_model), make_frame(categories, SECOND_CODES)
    continued = continue_training(init_model, X, TARGETS[SECOND_CODES])
    np.testing.assert_allclose(continued.predict(X[:4]), TARGETS, atol=0.1)
    assert_init_trees_unchanged(init_model, continued, X)
    assert pickle.dumps(init_model) == before
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(continued)).predict(X), continued.predict(X)
    )


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
@pytest.mark.parametrize("values", [[0.5, 1.5, 2.5, 3.5], ["a", "b", "c", "d"]])
def test_column_that_was_all_missing_is_used(model, values):
    first = pd.DataFrame({"x": FIRST_CODES, "late": np.nan})
    init_model = clone(model).fit(first, TARGETS[FIRST_CODES])
    X = pd.DataFrame({"late": np.array(values)[SECOND_CODES], "x": SECOND_CODES % 2})
    continued = continue_training(init_model, X, TARGETS[SECOND_CODES])
    np.testing.assert_allclose(continued.predict(X[:4]), TARGETS, atol=0.1)
    assert_init_trees_unchanged(init_model, continued, X)


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_categories_that_were_rare_are_learned(model):
    categories, codes = list("bdac"), np.r_[FIRST_CODES, 2, 2, 3, 3]
    init_model = clone(model).fit(make_frame(categories, codes), TARGETS[codes % 2])
    X = make_frame(categories, SECOND_CODES)
    continued = continue_training(init_model, X, TARGETS[SECOND_CODES])
    np.testing.assert_allclose(continued.predict(X[:4]), TARGETS, atol=0.1)
    assert_init_trees_unchanged(init_model, continued, X)


@pytest.mark.parametrize(
    "model",
    [
        CatBoostRegressor(60, 0.3, depth=4),
        BoostRegressor(n_estimators=20, min_samples_leaf=1),
        BoostRegressor(n_estimators=20, n_members=2),
    ],
    ids=repr,
)
def test_init_model_splits_and_target_encodings_keep_leaf_indices(model):
    rng = np.random.default_rng(0)
    names = np.array([f"c{index:02}" for index in range(40)] + [None], object)
    effects = rng.normal(size=(41, 41))

    def make_batch(choices):
        a, b = rng.choice(choices, (2, 3000))
        X = pd.DataFrame({"a": names[a], "b": names[b]})
        return X, effects[a, b] + effects[a, 0]

    first, y = make_batch([*range(0, 30, 2), 40])
    first.loc[:9, "a"], y[:10] = names[1:20:2], 9  # rare categories
    init_model = clone(model).fit(first, y)
    if isinstance(model, CatBoostRegressor):
        assert any(len(encoding.components) == 2 for encoding in init_model._model.target_encodings)
    continued = continue_training(init_model, *make_batch(range(35)))
    grid = pd.DataFrame(itertools.product([*names, "NA"], repeat=2), columns=["a", "b"])
    assert_init_trees_unchanged(init_model, pickle.loads(pickle.dumps(continued)), grid)


def test_rows_of_zero_weight_add_no_category():
    model = BoostRegressor(n_estimators=5)
    init_model = model.fit(make_frame(list("abcd"), FIRST_CODES), TARGETS[FIRST_CODES])
    X, y = make_frame(list("abcd"), SECOND_CODES), TARGETS[SECOND_CODES]
    continued = continue_training(init_model, X, y, sample_weight=SECOND_CODES < 3)
    assert continued._trees.input_spec.schema.categories == (("a", "b", "c"),)


@pytest.mark.parametrize("model", REGRESSORS[1:], ids=repr)
def test_new_column_is_rejected(model):
    X, y = make_frame(list("ab"), FIRST_CODES), TARGETS[FIRST_CODES]
    with pytest.raises(ValueError, match=r"In X: The columns \['extra'\] are new"):
        continue_training(clone(model).fit(X, y), X.assign(extra=y), y)


def import_model(library, X, y, directory):
    """Train `library` on the categorical column of `X`, and load its file."""
    if library == "lightgbm":
        dataset = lightgbm.Dataset(X, y, categorical_feature=[0])
        booster = lightgbm.train({"verbose": -1, "num_threads": 1}, dataset, 5)
    else:
        matrix = xgboost.DMatrix(X, y, feature_types=["c"], enable_categorical=True)
        booster = xgboost.train({"nthread": 1}, matrix, 5)
    path = directory / ("model.txt" if library == "lightgbm" else "model.json")
    booster.save_model(path)
    return boostcore.load(path).set_params(n_estimators=40, learning_rate=0.3)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("categories", [None, [5, 7, 1, 6], ["m", "c", "a", "k"]])
def test_imported_models_learn_new_categories(library, categories, tmp_path):
    first, X = (
        make_frame(categories, codes) if categories else codes[:, np.newaxis]
        for codes in (FIRST_CODES, SECOND_CODES)
    )
    init_model = import_model(library, first, TARGETS[FIRST_CODES], tmp_path)
    continued = continue_training(init_model, X, TARGETS[SECOND_CODES])
    continued.save(tmp_path / "later.boost")
    restored = boostcore.load(tmp_path / "later.boost")
    np.testing.assert_allclose(restored.predict(X), TARGETS[SECOND_CODES], atol=0.1)
    np.testing.assert_array_equal(restored.predict(X[:4]), continued.predict(X)[:4])
    assert_init_trees_unchanged(init_model, continued, X)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_imported_models_reject_codes_without_category(library, tmp_path):
    first = make_frame(list("ab"), FIRST_CODES)
    init_model = import_model(library, first, TARGETS[FIRST_CODES], tmp_path)
    with pytest.raises(ValueError, match=r"has the code 3, but the \w+ model has only 2"):
        continue_training(init_model, SECOND_CODES[:, np.newaxis], TARGETS[SECOND_CODES])


@pytest.mark.parametrize("is_first_all_missing", [False, True])
def test_new_categories_of_ordered_column_are_learned(is_first_all_missing):
    def make_ordered_frame(codes):
        X = make_frame(list("bdac"), codes)
        return X.assign(group=X["group"].cat.as_ordered())

    first, X = make_ordered_frame(FIRST_CODES), make_ordered_frame(SECOND_CODES)
    first = first.assign(group=np.nan) if is_first_all_missing else first
    init_model = clone(REGRESSORS[1]).fit(first.assign(x=FIRST_CODES), TARGETS[FIRST_CODES] / 2)
    X = X.assign(x=SECOND_CODES % 2)
    continued = continue_training(init_model, X, TARGETS[SECOND_CODES])
    np.testing.assert_allclose(continued.predict(X[:4]), TARGETS, atol=0.1)
    assert_init_trees_unchanged(init_model, continued, X)
