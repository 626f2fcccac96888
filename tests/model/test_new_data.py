"""Lists of dicts, and the warnings for new data that does not match the training data."""

from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import boostcore
from boostcore import BoostRegressor

ROW_COUNT = 300
FRAME = pd.DataFrame({"x": np.arange(ROW_COUNT) / 7, "job": ["cook", "nurse", "vet"] * 100})
Y = FRAME["x"] + 10 * (FRAME["job"] == "vet")
RECORDS = FRAME.to_dict("records")
ORDERED_JOB = pd.CategoricalDtype(["vet", "cook", "nurse"], ordered=True)


@pytest.fixture(scope="module", params=["unordered", "ordered"])
def model(request):
    X = FRAME.astype({"job": ORDERED_JOB}) if request.param == "ordered" else FRAME
    return BoostRegressor(n_estimators=10).fit(X, Y)


@pytest.mark.parametrize("row_count", [2, ROW_COUNT])
@pytest.mark.parametrize("mapping_type", [dict, MappingProxyType])
def test_list_of_dicts_is_matched_by_name(model, row_count, mapping_type):
    rows = [mapping_type(row) for row in RECORDS[:row_count]]
    rows[1] = {"extra": [], **dict(reversed(RECORDS[1].items()))}
    assert_array_equal(model.predict(rows), model.predict(FRAME)[:row_count])
    assert_array_equal(model.explain(rows).values, model.explain(FRAME[:row_count]).values)


@pytest.mark.parametrize("name", ["Boost", "LGBM", "XGB", "CatBoost", "AdaBoost"])
def test_fit_accepts_list_of_dicts(name):
    model = getattr(boostcore, f"{name}Regressor")(n_estimators=5)
    expected = model.fit(FRAME, Y).predict(FRAME)
    assert_array_equal(model.fit(RECORDS, Y).predict(FRAME), expected)
    assert model.feature_names_in_.tolist() == ["x", "job"]


def test_invalid_dict_rows_raise(model):
    with pytest.raises(ValueError, match="Row 1 of X has no key 'job'"):
        model.predict([RECORDS[0], {"x": 1}])
    with pytest.raises(TypeError, match="row 1 is a list"):
        model.predict([RECORDS[0], [1, "vet"]])
    with pytest.raises(TypeError, match="fitted without column names"):
        BoostRegressor(n_estimators=1).fit(FRAME.to_numpy(), Y).predict(RECORDS[:2])


@pytest.mark.parametrize("row_count", [1, ROW_COUNT])
def test_array_after_frame_warns_once_at_caller(model, row_count):
    array, expected = FRAME.to_numpy()[:row_count], model.predict(FRAME[:row_count])
    for X in array, array.tolist():
        with pytest.warns(UserWarning, match=r"no column names.*\['x', 'job'\]") as caught:
            assert_array_equal(model.predict(X), expected)
        assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(UserWarning, match="no column names"):
        assert model.predict_one(array[0]) == expected[0]


def test_array_after_default_column_names_does_not_warn():
    array = FRAME.to_numpy()
    model = BoostRegressor(n_estimators=2).fit(pd.DataFrame(array), Y)
    assert_array_equal(model.predict(array), model.predict(pd.DataFrame(array)))


@pytest.mark.parametrize("row_count", [1, 50, ROW_COUNT])
@pytest.mark.parametrize("constructor", [pd.DataFrame, pl.DataFrame, list])
def test_upper_case_categories_warn(model, row_count, constructor):
    rows = [row | {"job": row["job"].upper()} for row in RECORDS[:row_count]]
    with pytest.warns(UserWarning, match="'job'.*'COOK' differs from 'cook' only in letter case"):
        model.predict(constructor(rows))
    with pytest.warns(UserWarning, match="'COOK' differs"):
        model.predict_one(rows[0])


@pytest.mark.parametrize("row_count", [50, ROW_COUNT])
def test_recoded_categories_warn(model, row_count):
    with pytest.warns(UserWarning, match="'job' of X has only categories that were unseen.*'c', "):
        model.predict(FRAME.assign(job=FRAME["job"].str[0])[:row_count])
    codes = np.arange(ROW_COUNT)[:, None] % 3.0
    numeric = BoostRegressor(n_estimators=2, categorical_features=[0]).fit(codes, Y)
    with pytest.warns(UserWarning, match=r"it has 10\.0, 11\.0, 12\.0, and fit had 0\.0"):
        numeric.predict(codes[:row_count] + 10)


@pytest.mark.parametrize(
    "jobs",
    [
        ["pilot"],
        list("abcdefgh"),
        ["pilot"] * ROW_COUNT,
        [*"ab" * 50, "cook"],
        [f"id{index}" for index in range(ROW_COUNT)],
    ],
)
def test_new_ids_do_not_warn(model, jobs):
    predictions = model.predict(pd.DataFrame({"x": 1.0, "job": jobs}))
    assert predictions[0] == model.predict_one({"x": 1.0, "job": "actor"})
