import pickle
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from boostcore._inputs import MAX_CATEGORIES, Schema

NAN = np.nan


def stack_blocks(features):
    for block in features.blocks:
        assert block.dtype in (np.float32, np.float64)
        assert block.flags.aligned
        assert len(block) == features.n_rows
    return np.hstack(features.blocks)


def fit_schema(X, **options):
    schema, features = Schema.fit_encode(X, **options)
    assert_array_equal(stack_blocks(schema.encode(X)), stack_blocks(features))
    return schema, stack_blocks(features)


def create_pandas_factory(dtype=None):
    return lambda values: pd.DataFrame({"a": pd.Series(values, dtype=dtype)})


def create_polars_factory(dtype=None):
    return lambda values: pl.DataFrame({"a": pl.Series(values, dtype=dtype, strict=False)})


def create_arrow_factory(dtype=None):
    return lambda values: pa.table({"a": pa.chunked_array([values[:1], values[1:]], dtype)})


def to_nested_list(values):
    return [[value] for value in values]


TEXT_FRAMES = [
    create_pandas_factory(object),
    create_pandas_factory("str"),
    create_pandas_factory("string[python]"),
    create_pandas_factory("category"),
    create_pandas_factory(pd.CategoricalDtype(["z", "c", "b", "a", *map(str, range(300))])),
    create_pandas_factory(pd.ArrowDtype(pa.string())),
    create_polars_factory(pl.String),
    create_polars_factory(pl.Categorical),
    create_arrow_factory(pa.string()),
    create_arrow_factory(pa.string_view()),
    create_arrow_factory(pa.dictionary(pa.int8(), pa.string())),
    lambda values: create_polars_factory(pl.Categorical)(values).to_arrow(),
    lambda values: pa.record_batch({"a": ["z", *values]}).slice(1),
]


@pytest.mark.parametrize("repeats", [1, 700])
@pytest.mark.parametrize("frame", TEXT_FRAMES)
def test_strings_encode_equally_in_every_library(frame, repeats):
    schema, X = fit_schema(frame(["c", "a", None, "b"] * repeats))
    assert schema == Schema(("a",), ("text",), (("a", "b", "c"),), normalizes_unicode=True)
    assert_array_equal(X[:, 0], [2, 0, NAN, 1] * repeats)
    new = frame(["z", None, "b"] * repeats)
    assert_array_equal(stack_blocks(schema.encode(new))[:, 0], [3, NAN, 1] * repeats)
    assert np.isnan(stack_blocks(schema.encode(frame([None] * 3 * repeats)))).all()
    assert stack_blocks(schema.encode(frame([]))).shape == (0, 1)


@pytest.mark.parametrize(
    "frame",
    [
        *map(create_pandas_factory, [None, object, "Int8", "Float32", "boolean", "int64[pyarrow]"]),
        *map(create_polars_factory, [None, pl.Float32, pl.Boolean, pl.Int128, pl.Decimal(5, 2)]),
        *map(create_arrow_factory, [pa.uint8(), pa.float64(), pa.decimal128(5, 2)]),
        create_pandas_factory(pd.SparseDtype(float)),
        to_nested_list,
    ],
)
def test_nullable_numbers_are_numerical_unless_declared(frame):
    schema, X = fit_schema(frame([1, None, 0]))
    assert schema.category_counts.tolist() == [-1]
    assert_array_equal(X[:, 0], [1, NAN, 0])
    schema, X = fit_schema(frame([1, None, 0]), categorical_features=[0])
    assert schema.categories == ((0, 1),)
    assert_array_equal(X[:, 0], [1, NAN, 0])


def test_null_values_encode_as_nan():
    _, X = fit_schema(to_nested_list([None, NAN, pd.NA, pd.NaT, Decimal("0.1"), True, -np.inf]))
    assert_array_equal(X[:, 0], [NAN, NAN, NAN, NAN, 0.1, 1, -np.inf])
    assert_array_equal(fit_schema(np.ma.array([[1, 2]], mask=[[0, 1]]))[1], [[1, NAN]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_not_copied(dtype):
    X = np.ones((10_000, 4), dtype)[::2, ::-1]
    assert Schema.fit_encode(X)[1].blocks[0] is X
    frame = pd.DataFrame(X)
    (block,) = Schema.fit_encode(frame)[1].blocks
    assert np.shares_memory(block, frame[0].to_numpy())
    frame[4] = frame[0] + 1
    assert np.shares_memory(Schema.fit_encode(frame)[1].blocks[4], frame[4].to_numpy())


@pytest.mark.parametrize(
    ("dtype", "expected_dtype"),
    [("?", "f4"), ("i2", "f4"), ("f2", "f4"), ("i4", "f8"), (">f8", "f8")],
)
def test_other_numbers_widen_to_native_floats(dtype, expected_dtype):
    _, X = fit_schema(np.eye(2, dtype=dtype))
    assert X.dtype == expected_dtype
    assert_array_equal(X, np.eye(2))


def test_unaligned_floats_are_aligned():
    assert_array_equal(fit_schema(np.frombuffer(bytes(17), offset=1).reshape(2, 1))[1], [[0], [0]])


@pytest.mark.parametrize(
    "frame",
    [
        create_pandas_factory("Int64"),
        create_polars_factory(),
        create_arrow_factory(pa.int64()),
        to_nested_list,
    ],
)
def test_large_integers_warn_unless_categorical(frame):
    X = frame([2**60, 2**60 + 1, None])
    with pytest.warns(UserWarning, match=r"Column .* 2\*\*53"):
        Schema.fit_encode(X)
    assert fit_schema(X, categorical_features=[0])[0].categories == ((2**60, 2**60 + 1),)


@pytest.mark.parametrize(
    "frame",
    [
        *map(create_pandas_factory, [object, "M8[ms]", "M8[ns]", "timestamp[us][pyarrow]"]),
        *map(create_polars_factory, [pl.Datetime("ms"), pl.Datetime("ns")]),
        create_arrow_factory(pa.timestamp("us")),
    ],
)
def test_datetimes_are_seconds_in_any_unit(frame):
    _, X = fit_schema(frame([datetime(2024, 1, 1, 0, 0, 0, 123_000), None]))
    assert_array_equal(X[:, 0], [1704067200.123, NAN])


@pytest.mark.parametrize(
    "frame",
    [
        create_pandas_factory(),
        create_polars_factory(),
        lambda values: pa.table({"a": values}),
        to_nested_list,
    ],
)
@pytest.mark.parametrize(
    ("value", "kind", "seconds"),
    [
        (date(1970, 1, 2), "datetime", 86400),
        (timedelta(seconds=-1.5), "timedelta", -1.5),
        (datetime(1970, 1, 1, tzinfo=timezone(timedelta(hours=1))), "zoned datetime", -3600),
    ],
)
def test_dates_durations_and_zoned_times_are_seconds(frame, value, kind, seconds):
    schema, X = fit_schema(frame([value, None]))
    assert schema.kinds == (kind,)
    assert_array_equal(X[:, 0], [seconds, NAN])


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (1.0, "x", "text .* number"),
        ("x", 1.0, "number .* text"),
        (date(2024, 1, 1), 1.0, "number .* datetime"),
        (datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC), "zoned datetime .* datetime"),
    ],
)
def test_changed_column_kind_raises_unless_all_missing(before, after, message):
    frame = create_pandas_factory()
    schema, _ = fit_schema(frame([before]))
    with pytest.raises(TypeError, match=f"'a'.* {message}"):
        schema.encode(frame([after]))
    assert np.isnan(stack_blocks(schema.encode(frame([NAN])))).all()
    assert np.isnan(
        stack_blocks(
            fit_schema(frame([NAN]))[0].encode(create_pandas_factory(object)([str(after)]))
        )
    ).all()


def test_columns_match_by_name_and_arrays_by_position():
    schema, _ = fit_schema(pd.DataFrame({"a b": [0.0], "a_b": [0.0], 7: [0.0]}))
    assert schema.names == ("a b", "a_b", 7)
    new = pd.DataFrame({7: [3.0], "a_b": [2.0], "a b": [1.0]})
    for X in new, new.assign(extra=[{}]):
        assert_array_equal(stack_blocks(schema.encode(X)), [[1, 2, 3]])
    with pytest.warns(UserWarning, match="X has no column names"):
        assert_array_equal(stack_blocks(schema.encode([[1, 2, 3]])), [[1, 2, 3]])
    with pytest.raises(ValueError, match=r"lacks .*\[7\].*\['seven'\]"):
        schema.encode(new.rename(columns={7: "seven"}))
    with pytest.raises(ValueError, match=r"X has 1 features, but \w+ is expecting 3 features"):
        schema.encode([[1]])


def test_array_values_are_categories_not_codes():
    schema, _ = fit_schema(create_pandas_factory("category")([20, 10]))
    assert_array_equal(
        stack_blocks(schema.encode([[10.0], [20], [1], [NAN]]))[:, 0], [0, 1, 2, NAN]
    )


def test_nested_list_with_strings_keeps_numbers_numerical():
    schema, X = fit_schema([[1.5, "b"], [2, "a"]])
    assert schema.kinds == ("number", "text")
    assert_array_equal(X, [[1.5, 1], [2, 0]])


def test_intervals_are_categories():
    schema, _ = fit_schema(pd.DataFrame({"a": pd.cut([1, 3], [0, 2, 4])}))
    assert schema.categories == (("(0, 2]", "(2, 4]"),)


@pytest.mark.parametrize("declared", [["b"], [1], [False, True], np.array([False, True])])
def test_categories_are_declared_by_name_position_or_mask(declared):
    schema, _ = fit_schema(
        pd.DataFrame({"a": [1.0, 2], "b": [0.5, 7]}), categorical_features=declared
    )
    assert schema.categories == (None, (0.5, 7))


@pytest.mark.parametrize("declared", ["a", 1, ["c"], [2], [-1], [True], [True, 1], [0]])
def test_invalid_categorical_features_raise(declared):
    with pytest.raises((TypeError, ValueError), match="categorical_features"):
        Schema.fit_encode(pd.DataFrame({"a": [1], 0: [2]}), categorical_features=declared)


def test_category_counts_exclude_zero_weight_rows():
    weights = np.array([2, 0.1, 0.1, 1, 0, 0, 0])
    schema, X = fit_schema(to_nested_list("abbccdd"), weights=weights, min_category_rows=2)
    assert schema.categories == (("b",),)
    assert_array_equal(X[:, 0], [1, 0, 0, 1, 1, 1, 1])
    with pytest.raises(ValueError, match="sample_weight"):
        Schema.fit_encode([[1]], weights=weights)


def test_most_frequent_categories_are_kept_with_ties_by_value():
    X = np.r_[49_999, np.arange(50_000)[::-1]][:, None]
    assert fit_schema(X, categorical_features=[0])[0].categories == (
        (*range(MAX_CATEGORIES - 1), 49_999),
    )


@pytest.mark.parametrize(
    "texts",
    [
        [f"{i},5" for i in range(60)],
        [f"01/03/{1950 + i}" for i in range(60)],
        [*map(str, range(60)), "?"],
    ],
)
def test_unparsed_numbers_and_dates_raise_unless_declared(texts):
    with pytest.raises(ValueError, match=r"'a'.*such as.*categorical_features"):
        Schema.fit_encode(create_pandas_factory()(texts))
    assert fit_schema(create_pandas_factory()(texts), categorical_features=["a"])[
        0
    ].category_counts == len(texts)
    assert fit_schema(create_pandas_factory("category")(texts))[0].category_counts == len(texts)


def test_whitespace_is_stripped_unless_categories_are_padded():
    schema, X = fit_schema(to_nested_list([" b", "a", "b ", " "]))
    assert schema.categories == (("a", "b"),)
    assert_array_equal(X[:, 0], [1, 0, 1, NAN])
    padded = Schema(None, ("text",), ((" a", "a"),))
    assert_array_equal(stack_blocks(padded.encode(to_nested_list([" a", "a"])))[:, 0], [0, 1])


def test_digit_codes_stay_categories():
    assert fit_schema(to_nested_list(map(str, range(500))))[0].category_counts == 500


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "duplicate.*'a'"),
        (create_pandas_factory()([1, 2, "x"]), "'a'.*mixes numbers and text, such as 'x' in row 2"),
        (
            create_pandas_factory()([date(2024, 1, 1), "x"]),
            r"'a'.*mixes datetime .* and text \('x'\)",
        ),
        (create_polars_factory()([[1], [2]]), r"'a'.*list \[1\]"),
        ([[{}], [1]], "argument must be .* string.* number"),
        (np.ones((2, 2), complex), "Complex data not supported"),
        (np.ones(3), "Reshape your data"),
        (np.ones((0, 3)), r"0 sample\(s\)"),
        (np.ones((12, 0)), r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required"),
        (scipy.sparse.coo_array(np.ones(3)), "Reshape your data"),
        (scipy.sparse.eye(3, dtype=complex), "Complex data not supported"),
        (pl.LazyFrame({"a": [1]}), "collect"),
    ],
)
def test_invalid_table_raises(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Schema.fit_encode(X)


def test_schema_pickle_excludes_caches_and_pandas():
    schema, _ = Schema.fit_encode(create_pandas_factory("category")(["x", "y"]))
    saved = pickle.dumps(schema)
    schema.encode([["y"]])
    assert pickle.dumps(schema) == saved
    assert b"pandas" not in saved
    assert_array_equal(stack_blocks(pickle.loads(saved).encode([["y"]])), [[1]])
