"""Ordered categoricals, ordered Arrow dictionaries and polars Enums are split by their order."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boostcore
from boostcore import BoostRegressor, CatBoostRegressor, LGBMRegressor, XGBRegressor
from boostcore._inputs import Schema
from boostcore.plot._conditions import SplitFormatter

RNG = np.random.default_rng(0)
CATEGORIES = [f"grade {index}" for index in RNG.permutation(30)]  # not in alphabetical order
CODES = np.repeat(np.arange(30), 5)
Y = CODES + RNG.normal(size=len(CODES))


def create_pandas_frame(codes):
    return pd.DataFrame({"a": pd.Categorical.from_codes(codes, CATEGORIES, ordered=True)})


def create_arrow_table(codes):
    indices = pa.array(codes, pa.int8())
    return pa.table({"a": pa.DictionaryArray.from_arrays(indices, CATEGORIES, ordered=True)})


def create_polars_frame(codes):
    return pl.DataFrame({"a": [CATEGORIES[code] for code in codes]}, {"a": pl.Enum(CATEGORIES)})


def create_arrow_backed_frame(codes):
    return create_arrow_table(codes).to_pandas(types_mapper=pd.ArrowDtype)


def compute_rmse(predictions, expected):
    return np.sqrt(np.mean((predictions - expected) ** 2))


@pytest.mark.parametrize(
    "create_frame",
    [create_pandas_frame, create_arrow_table, create_polars_frame, create_arrow_backed_frame],
)
@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(n_estimators=30),
        XGBRegressor(n_estimators=10),
        BoostRegressor(n_estimators=10, category_encoding="sets"),
        boostcore.AdaBoostRegressor(n_estimators=5),
    ],
)
def test_ordinal_column_gives_model_of_its_codes(create_frame, model):
    expected = model.fit(CODES[:, None], Y).predict(CODES[:, None])
    model.fit(create_frame(CODES), Y)
    assert compute_rmse(expected, CODES) < 3
    assert_array_equal(model.predict(create_frame(CODES)), expected)


def test_values_are_matched_by_value_after_loading(tmp_path):
    model = XGBRegressor(n_estimators=10, missing=3).fit(create_pandas_frame(CODES), Y)
    expected = model.predict(create_pandas_frame([*range(30), -1, -1] * 10))
    assert expected[3] == pytest.approx(3, abs=1.5)  # rank 3 is not the `missing` value 3
    model.save(tmp_path / "model.boost")
    model = boostcore.load(tmp_path / "model.boost")
    values = [*CATEGORIES, None, "undeclared"] * 10
    for column in values, pd.Categorical(values, ordered=True):
        assert_array_equal(model.predict(pd.DataFrame({"a": column})), expected)
    assert_array_equal([model.predict_one({"a": value}) for value in values], expected)
    explanation = model.explain(pd.DataFrame({"a": CATEGORIES}))
    assert explanation.data[:, 0].tolist() == CATEGORIES
    assert_allclose(explanation.values[:, 0] + explanation.base_values, expected[:30], atol=1e-9)


@pytest.mark.parametrize("model", [BoostRegressor(), XGBRegressor(), CatBoostRegressor(50)])
@pytest.mark.parametrize("empty_codes", [[0], [12], [20, 21, 22]])
def test_category_without_rows_lies_between_its_neighbours(model, empty_codes):
    is_kept = ~np.isin(CODES, empty_codes)
    model.fit(create_pandas_frame(CODES[is_kept]), Y[is_kept])
    predictions = model.predict(create_pandas_frame(np.arange(30)))
    neighbours = predictions[[abs(empty_codes[0] - 1), empty_codes[-1] + 1]]
    assert (neighbours.min() <= predictions[empty_codes]).all()
    assert (predictions[empty_codes] <= neighbours.max()).all()


@pytest.mark.parametrize("estimator_class", [BoostRegressor, LGBMRegressor, CatBoostRegressor])
def test_monotone_constraint_follows_declared_order(estimator_class):
    model = estimator_class(n_estimators=30, monotone_constraints=[1])
    model.fit(create_polars_frame(CODES), Y + 8 * np.sin(CODES))
    steps = np.diff(model.predict(create_polars_frame(range(30))))
    assert steps.min() >= 0
    assert steps.sum() > 5


def test_listed_column_stays_unordered():
    frame = create_pandas_frame(CODES)
    model = BoostRegressor(n_estimators=10, categorical_features=["a"])
    expected = model.fit(frame.astype(str), Y).predict(frame)
    assert_array_equal(model.fit(frame, Y).predict(frame), expected)
    with pytest.raises(ValueError, match="'a', a categorical column"):
        model.set_params(monotone_constraints=[1]).fit(frame, Y)


@pytest.mark.parametrize(("category_count", "row_count"), [(30, 200), (400, 2000)])
def test_default_fit_does_not_lose_on_order_unrelated_to_y(category_count, row_count):
    rng = np.random.default_rng(1)
    codes = rng.integers(category_count, size=row_count + 1000)
    y = 2 * rng.normal(size=category_count)[codes] + rng.normal(size=len(codes))
    categories = [f"c{index}" for index in range(category_count)]
    strings = pl.DataFrame({"a": np.array(categories)[codes], "b": rng.normal(size=len(codes))})
    string_error, enum_error = (
        compute_rmse(
            BoostRegressor(n_jobs=1).fit(X[:row_count], y[:row_count]).predict(X[row_count:]),
            y[row_count:],
        )
        for X in (strings, strings.cast({"a": pl.Enum(categories)}))
    )
    assert enum_error < 1.03 * string_error


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.cut([1, 30, 5], [0, 2, 10, 100]), [0, 2, 1]),
        (pd.Categorical([10, 30, 20], [30, 20, 15, 10], ordered=True), [3, 0, 1]),
        (pd.Categorical([" b", "a", "b"], ["b", " b", "a"], ordered=True), [0, 1, 0]),
    ],
)
def test_intervals_numbers_and_padded_strings_become_ranks(column, expected):
    _, features = Schema.fit_encode(pd.DataFrame({"a": column}), min_category_rows=3)
    assert_array_equal(features.blocks[0][:, 0], expected)


def create_chunked_table(*dictionaries):
    chunks = [pa.DictionaryArray.from_arrays([0, 1], each, ordered=True) for each in dictionaries]
    return pa.table({"a": pa.chunked_array(chunks)})


def test_orders_of_chunks_are_merged():
    schema, features = Schema.fit_encode(create_chunked_table(["mid", "high"], ["low", "mid"]))
    assert schema.categories == (("low", "mid", "high"),)
    assert_array_equal(features.blocks[0][:, 0], [1, 2, 0, 1])


@pytest.mark.parametrize("second", [["high", "low"], ["low", "mid"]])
def test_conflicting_or_incomplete_orders_warn(second):
    with pytest.warns(UserWarning, match="'a' of X is ordered, but .* treated as unordered"):
        schema, _ = Schema.fit_encode(create_chunked_table(["low", "high"], second))
    assert schema.ordinal_columns == ()


def test_plot_label_names_category_of_threshold():
    model = XGBRegressor(n_estimators=1, max_depth=1).fit(create_pandas_frame(CODES), CODES > 9)
    formatter = SplitFormatter(
        model._ensemble.predictor.model, model._ensemble.input_spec.schema, ["a"]
    )
    assert formatter.format_split(0) == f"a\n≤ {CATEGORIES[9]}"


@pytest.mark.parametrize("is_declared", [True, False])
def test_continued_training_learns_new_ordinal_category(is_declared):
    categories = ["low", "mid", "high", "top"]
    X = pd.DataFrame({"a": pd.Categorical(categories * 50, categories, ordered=True)})
    y = np.tile([0, 1, 2, -10], 50)
    first_batch = X[y >= 0].astype(pd.CategoricalDtype(categories[: 3 + is_declared], ordered=True))
    first = XGBRegressor().fit(first_batch, y[y >= 0])
    model = XGBRegressor().fit(X, y, xgb_model=first)
    assert_allclose(model.predict(X[:4]), y[:4], atol=0.05)
