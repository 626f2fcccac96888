"""Strings with fill values, ISO 8601 timestamps, Unicode forms, Arrow views and typos."""

import pickle
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from boostcore import BoostClassifier, BoostRegressor
from boostcore._estimators.records import MODEL_RECORDS
from boostcore._inputs import Schema
from boostcore._inputs.input_spec import InputSpec

ROW_COUNT = 300  # above the limits of both paths for small batches
Y = np.random.default_rng(0).normal(size=ROW_COUNT) + np.arange(ROW_COUNT) % 3
COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
FRAME_CONSTRUCTORS = [pd.DataFrame, pl.DataFrame, pa.table, lambda data: np.c_[data["a"]]]


def fit_model(X, **params):
    return BoostRegressor(n_estimators=10, **params).fit(X, Y)


def create_object_frame(values):
    return pd.DataFrame({"a": pd.Series(values, dtype=object)})


@pytest.mark.parametrize("fill_value", [-999, -999.0, 0])
@pytest.mark.parametrize("strings", [["red", "blue"], ["00123", "04567"]])
@pytest.mark.parametrize("convert", [pd.DataFrame.copy, np.array, lambda X: X.astype("category")])
def test_fill_value_among_strings_is_category(fill_value, strings, convert):
    frame = create_object_frame([*strings, None] * 100).fillna(fill_value)
    reference = create_object_frame([*strings, str(int(fill_value))] * 100)
    expected = fit_model(reference, categorical_features=["a"]).predict(reference)
    model = fit_model(convert(frame))
    assert_array_equal(model.predict(convert(frame)), expected)
    assert_array_equal(model.predict([[fill_value]] * 2), expected[[2, 2]])
    assert model.predict_one([fill_value]) == expected[2]
    assert model.explain(convert(frame)).data[2, 0] == str(int(fill_value))


def test_fill_value_that_fit_did_not_see_is_unseen():
    model = fit_model(create_object_frame(["red", "blue", "green"] * 100))
    expected = model.predict_one({"a": "pink"})
    assert model.predict(create_object_frame(["red", -999]))[1] == expected
    assert model.predict_one({"a": -999}) == expected


def test_listed_column_may_mix_strings_with_any_numbers():
    schema, _ = Schema.fit_encode([[101], [2.5], ["A1"], ["101"]], categorical_features=[0])
    assert schema.categories == (("101", "2.5", "A1"),)


def test_labels_may_not_mix_strings_and_numbers():
    with pytest.raises(TypeError, match="y mixes numbers and text, such as -999 in row 2"):
        BoostClassifier().fit([[0], [1], [2]], ["a", "b", -999])


@pytest.mark.parametrize("create_frame", FRAME_CONSTRUCTORS)
@pytest.mark.parametrize(
    ("pattern", "timezone"),
    [
        ("%Y-%m-%d", None),
        ("%Y-%m-%d %H:%M", None),
        ("%Y-%m-%dT%H:%M:%S.%f123", None),
        ("%Y-%m-%dT%H:%M:%SZ", "UTC"),
        ("%Y-%m-%d %H:%M:%S%z", "Europe/Berlin"),
    ],
)
def test_iso_strings_give_model_of_parsed_column(create_frame, pattern, timezone):
    times = pd.date_range("1969-06-01", periods=ROW_COUNT, freq="2000003123ms", tz=timezone)
    strings = ["NA", *times.strftime(pattern)[1:]]
    parsed = pd.DataFrame({"a": pd.to_datetime([None, *strings[1:]], utc=bool(timezone))})
    X = create_frame({"a": strings})
    (schema, features), (expected_schema, expected_features) = map(Schema.fit_encode, (X, parsed))
    assert schema.kinds == expected_schema.kinds
    assert_array_equal(features.blocks, expected_features.blocks)
    expected = fit_model(parsed).predict(parsed)
    for model in fit_model(X), fit_model(parsed):
        assert_array_equal(model.predict(X), expected)
        assert_array_equal(model.predict(parsed), expected)
        assert_array_equal([model.predict_one([text]) for text in strings[:5]], expected[:5])


def test_few_iso_dates_are_datetimes_unless_listed():
    X = [["2024-03-01"], ["2024-03-02"]]
    assert Schema.fit_encode(X)[0].kinds == ("datetime",)
    assert Schema.fit_encode(X, categorical_features=[0])[0].kinds == ("text",)


@pytest.mark.parametrize("invalid", ["01/02/2024", "2024-02-30", "2024-03-01T00:00Z", "soon"])
def test_invalid_timestamp_is_quoted_with_its_row(invalid):
    strings = pd.date_range("2024-01-01", periods=ROW_COUNT).strftime("%Y-%m-%d").tolist()
    model = fit_model(pd.DataFrame({"a": strings}))
    strings[17] = invalid
    with pytest.raises(TypeError, match=f"'{invalid}' in row 17"):
        model.predict(pd.DataFrame({"a": strings}))
    with pytest.raises(ValueError, match=f"look like dates.*'{invalid}' in row 17"):
        fit_model(pd.DataFrame({"a": strings}))


@pytest.mark.parametrize("typo", ["about 12", "<5"])
@pytest.mark.parametrize(
    "numbers", [np.arange(ROW_COUNT) / 4, np.arange(ROW_COUNT), np.arange(ROW_COUNT) % 4 / 2]
)
@pytest.mark.parametrize("create_frame", [*FRAME_CONSTRUCTORS, None])
def test_typo_among_numbers_is_quoted_with_its_row(typo, numbers, create_frame):
    values = numbers.tolist()
    values[17] = typo
    X = create_frame({"a": list(map(str, values))}) if create_frame else create_object_frame(values)
    with pytest.raises((TypeError, ValueError), match=f"'{typo}' in row 17"):
        fit_model(X)
    with pytest.raises(TypeError, match=f"'{typo}' in row 17"):
        fit_model(pd.DataFrame({"a": numbers})).predict(X)


def test_frequent_string_among_few_digits_is_category():
    schema, _ = Schema.fit_encode(create_object_frame(["0", "1", "2", "3+"] * 50))
    assert schema.categories == (("0", "1", "2", "3+"),)


@pytest.mark.parametrize("create_frame", FRAME_CONSTRUCTORS)
def test_composed_and_decomposed_accents_are_one_category(create_frame):
    reference = create_frame({"a": [COMPOSED, "tea", "milk"] * 100})
    X = create_frame({"a": [COMPOSED, "tea", "milk", DECOMPOSED, "tea", "milk"] * 50})
    expected = fit_model(reference).predict(reference)
    model = pickle.loads(pickle.dumps(fit_model(X)))
    assert_array_equal(model.predict(X), expected)
    assert model.predict_one([DECOMPOSED]) == model.predict_one([COMPOSED]) == expected[0]


@pytest.mark.parametrize(
    ("categories", "expected"),
    [((DECOMPOSED, COMPOSED), [1, 0]), ((DECOMPOSED,), [1, 0]), ((COMPOSED,), [0, 1])],
)
def test_version_1_schema_distinguishes_unicode_forms(categories, expected):
    record = {"names": None, "kinds": ("text",), "levels": (categories,)}
    schema = MODEL_RECORDS["schema"].create_instance(record)
    input_spec, X = InputSpec(schema, None, None, None), [[COMPOSED], [DECOMPOSED]]
    assert_array_equal(input_spec.encode(X).blocks[0][:, 0], expected)
    assert_array_equal(input_spec.create_small_batch_encoder().read(X)[:, 0], expected)


@pytest.mark.parametrize("arrow_type", [pa.string_view(), pa.large_string()])
@pytest.mark.parametrize("is_dictionary", [False, True])
@pytest.mark.parametrize("row_count", [3, ROW_COUNT])
def test_arrow_string_types_match_plain_strings(arrow_type, is_dictionary, row_count):
    strings = ["a string of over 12 bytes", "b", None] * 100
    array = pa.array(strings, arrow_type)
    table = pa.table({"a": array.dictionary_encode() if is_dictionary else array})
    expected = fit_model(create_object_frame(strings)).predict(create_object_frame(strings))
    for X in table, table.to_pandas(types_mapper=pd.ArrowDtype):
        assert_array_equal(fit_model(X).predict(X[:row_count]), expected[:row_count])
