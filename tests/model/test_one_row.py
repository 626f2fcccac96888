"""The single-row and small-batch fast paths must be bit-identical to the general path."""

import pickle
from collections import defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import boostcore
from boostcore._inputs import Schema
from boostcore._inputs.input_spec import InputSpec
from boostcore._inputs.small_batches import create_row_table

RNG, N_ROWS = np.random.default_rng(0), 600
FRAME = pd.DataFrame({
    "x": np.where(RNG.random(N_ROWS) < 0.1, np.nan, RNG.normal(size=N_ROWS)),
    "count": RNG.integers(9, size=N_ROWS),
    "flag": RNG.random(N_ROWS) < 0.5,
    "job": RNG.choice(np.array(["cook", "nurse", "vet", "NA", None], object), N_ROWS),
    7: pd.Categorical(RNG.integers(6, size=N_ROWS) * 10),
    "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(RNG.integers(10**15, size=N_ROWS), "ns"),
    "wait": pd.to_timedelta(RNG.integers(-(10**9), 10**9, size=N_ROWS), "us"),
    "years": RNG.uniform(0.5, 2, N_ROWS),
})  # fmt: skip
TARGET = (
    np.abs(FRAME["x"].fillna(2))
    + (FRAME["job"] == "vet") * FRAME[7].astype(int) / 10
    + FRAME["day"].dt.day / 4
    + (FRAME["wait"] > pd.Timedelta(0)) * FRAME["count"] / 3
).to_numpy()
LABEL = np.array(["low", "mid", "top"])[np.digitize(TARGET, [3, 5])]
RECORDS = FRAME.to_dict("records")

FITS = {
    "default": lambda: boostcore.BoostClassifier(time_limit=1).fit(FRAME, LABEL),
    "native": lambda: boostcore.BoostClassifier(n_estimators=9).fit(FRAME, LABEL),
    "quantiles": lambda: boostcore.BoostRegressor(
        n_estimators=9, loss="quantile", quantiles=[0.2, 0.8]
    ).fit(FRAME, TARGET),
    "exposure": lambda: boostcore.BoostRegressor(
        n_estimators=9, loss="poisson", exposure="years"
    ).fit(FRAME, TARGET),
    "labels": lambda: boostcore.XGBClassifier(n_estimators=9).fit(
        FRAME, np.c_[TARGET > 3, FRAME["flag"]]
    ),
    "missing": lambda: boostcore.XGBRegressor(n_estimators=9, missing=3).fit(FRAME, TARGET),
    "binary": lambda: boostcore.LGBMClassifier(n_estimators=140).fit(FRAME, TARGET > 4),
    "ranker": lambda: boostcore.LGBMRanker(n_estimators=9).fit(FRAME, TARGET // 3, group=[60] * 10),
    "statistics": lambda: boostcore.CatBoostRegressor(30, 0.3, 4).fit(FRAME, TARGET),
    "vectors": lambda: boostcore.CatBoostClassifier(9, depth=3).fit(FRAME, LABEL),
    "friedman": lambda: boostcore.GradientBoostingClassifier(n_estimators=9).fit(FRAME, LABEL),
    "votes": lambda: boostcore.AdaBoostClassifier(n_estimators=9).fit(FRAME, LABEL),
    "median": lambda: boostcore.AdaBoostRegressor(n_estimators=9).fit(FRAME, TARGET),
}


@pytest.fixture(scope="module", params=FITS)
def model(request):
    return FITS[request.param]()


@pytest.fixture(scope="module")
def regressor():
    return FITS["exposure"]()


@pytest.mark.filterwarnings("ignore:X has no column names")
def test_small_batch_matches_large_batch(model):
    for method in "predict", "predict_proba":
        if hasattr(model, method):
            expected, predict_one = getattr(model, method)(FRAME), getattr(model, f"{method}_one")
            np.testing.assert_array_equal(
                [predict_one(row) for row in RECORDS], expected, strict=False
            )
            for n_rows in 1, 2, 9, 64, 65, 201:
                for small_batch in FRAME[:n_rows], FRAME[:n_rows].to_numpy(object):
                    result = getattr(model, method)(small_batch)
                    np.testing.assert_array_equal(result, expected[:n_rows], strict=True)


class Job(StrEnum):
    COOK = "cook"


NULLS = [None, np.nan, np.float32("nan"), pd.NA, pd.NaT]
NUMBERS = [0, -0.0, 10, 10.0, True, np.True_, np.int8(10), np.float32(0.1), np.float16(0.1), 3]
TEXTS = ["cook", " cook\t", np.str_("cook"), "pilot", "", "  ", "NA", "na", " ? ", "10", "a\0"]
NAIVE = [
    datetime(2024, 3, 1, 2, 3, 4, 567_891),
    datetime(1931, 3, 1, 2, 3, 4, 1),
    date(2024, 3, 1),
    pd.Timestamp("1969-12-31 23:59:58.123456789"),
    np.datetime64("1960-01-01T00:00:00.001"),
    "1969-12-31T23:59:58.123456789",
]
ZONED = [
    datetime(2024, 10, 27, 2, 30, 0, 7, ZoneInfo("Europe/Berlin"), fold=1),
    datetime(1950, 1, 1, tzinfo=timezone(-timedelta(hours=3, minutes=30))),
    pd.Timestamp("2024-03-01 00:00:00.000000001", tz="Asia/Tokyo"),
    "2024-03-01 12:00+05:30",
]
DURATIONS = [timedelta(-3, 5, 7), pd.Timedelta(-1_234_567_891, "ns"), np.timedelta64(1500, "ms")]
FAST_PATH_VALUES = {
    "number": [*NUMBERS, Decimal("0.1")],
    "text": TEXTS,
    "datetime": NAIVE,
    "zoned datetime": ZONED,
    "timedelta": DURATIONS,
}
UNCOMMON_VALUES = [
    *(np.inf, 2**53 + 1, np.uint64(2**64 - 1), 10**30, 10**400, Decimal("NaN"), Fraction(1, 3)),
    *(
        np.longdouble(3),
        3 + 1e-9,
        Job.COOK,
        b"cook",
        [1],
        {},
        1j,
        time(9, 30),
        np.datetime64("2024"),
    ),
    *(np.datetime64("NaT", "ns"), np.timedelta64(1, "M"), pd.Period("2024-03"), pd.Interval(0, 1)),
    *(datetime.max, datetime(1, 1, 1, tzinfo=UTC), timedelta.max),
]
CATEGORIES = {"number": (0, 1, 10, 2**53), "text": ("NA", "cook"), "datetime": (1709251200.0,)}


def create_input_spec(kind, categories=None, missing=None):
    return InputSpec(Schema(("a",), (kind,), (categories,)), None, None, missing)


@pytest.mark.parametrize("missing", [None, 3, 0.1])
@pytest.mark.parametrize(
    ("kind", "categories"),
    [
        *CATEGORIES.items(),
        ("text", ("", " cook\t")),
        *((kind, None) for kind in (*FAST_PATH_VALUES, "missing", "ignored") if kind != "text"),
    ],
)
def test_fast_path_matches_general_path_or_returns_none(kind, categories, missing):
    input_spec = create_input_spec(kind, categories, missing)
    reader = input_spec.create_small_batch_encoder()
    for value in (
        *NULLS,
        *(each for values in FAST_PATH_VALUES.values() for each in values),
        *UNCOMMON_VALUES,
    ):
        if (codes := reader.read_row({"a": value})) is None:
            continue
        tables = [create_row_table({"a": value})]
        if any(value is each for each in (*NULLS, *FAST_PATH_VALUES.get(kind, ()))):
            tables.append(pd.DataFrame({"a": [value]}))
        for table in tables:
            np.testing.assert_array_equal(codes, input_spec.encode(table).blocks[0], repr(value))


@pytest.mark.parametrize("kind", FAST_PATH_VALUES)
def test_common_values_use_fast_path(kind):
    reader = create_input_spec(kind, CATEGORIES.get(kind)).create_small_batch_encoder()
    for value in *NULLS, *FAST_PATH_VALUES[kind]:
        assert reader.read_row({"a": value}) is not None, value


@pytest.mark.parametrize(
    ("kind", "frame"),
    [
        ("datetime", pl.DataFrame({"a": [1, None, -(10**18) - 1]}).cast(pl.Datetime("ns"))),
        ("datetime", pl.DataFrame({"a": [10**7, 3]}).cast(pl.Date)),
        ("zoned datetime", pl.DataFrame({"a": [1, 2]}).cast(pl.Datetime("ns", "Asia/Tokyo"))),
        ("timedelta", pl.DataFrame({"a": [1, -999]}).cast(pl.Duration("ns"))),
        ("timedelta", pl.DataFrame({"a": [1, 999]}).cast(pl.Time)),
        ("number", pl.DataFrame({"a": [Decimal("0.1"), None], "b": [[1], [2]]})),
        ("number", pl.DataFrame({"b": ["x", "y"], "a": [0.1, None]}, {"b": str, "a": pl.Float32})),
        ("text", pl.DataFrame({"a": ["cook", None, " NA"]}, {"a": pl.Categorical})),
        ("number", pd.DataFrame({"a": pd.array([1, None]), "b": [1j, 2j]})),
        ("number", pd.DataFrame({"b": [0.5, 1], "a": [2**53 + 1, 10]})),
        ("number", pd.DataFrame({"b": np.float32([0.5, 1]), "a": [2**24 + 1, 10]})),
        ("number", pd.DataFrame({"b": np.float32([0.5]), "a": pd.Categorical([2**24 + 1])})),
        ("number", pd.DataFrame({"b": [True], "a": pd.array([10], "Int8")})),
        ("number", pd.DataFrame({"a": pd.array([0.1, None], "Float32")})),
        ("number", pd.DataFrame({"a": pd.Categorical([2**53 + 1, None])})),
        ("number", pd.DataFrame({"a": pd.array([10, None], "int64[pyarrow]")})),
        ("datetime", pd.DataFrame({"a": pd.array([1, None], "timestamp[ns][pyarrow]")})),
        ("datetime", pd.DataFrame({"a": np.array([1, "NaT"], "M8[ns]")})),
        ("timedelta", pd.DataFrame({"a": pd.Categorical(pd.to_timedelta([1, None], "ns"))})),
        ("timedelta", pd.DataFrame({"a": pd.array([1_000_000_001], "time64[ns][pyarrow]")})),
    ],
)
def test_small_frame_encoding_matches_general_path(kind, frame):
    for categories in {CATEGORIES.get(kind), CATEGORIES["text"] if kind == "text" else None}:
        input_spec = create_input_spec(kind, categories)
        expected, codes = (
            input_spec.encode(frame).blocks[0],
            input_spec.create_small_batch_encoder().read(frame),
        )
        np.testing.assert_array_equal(expected if codes is None else codes, expected)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *(("x", value) for value in ("1.5", date(2024, 1, 1), [1], 1j, b"1")),
        *(("years", value) for value in (0, -1.0, None, np.inf, "1")),
        *(("job", 1), ("day", ZONED[0]), ("day", "01/03/2024"), ("wait", 5), (7, "10")),
    ],
)
def test_invalid_value_raises_same_error_as_frame(regressor, column, value):
    row = RECORDS[0] | {column: value}
    with pytest.raises((TypeError, ValueError)) as frame_error:
        regressor.predict(pd.DataFrame([row]))
    with pytest.raises(frame_error.type) as row_error:
        regressor.predict_one(row)
    assert str(row_error.value) == str(frame_error.value)


@pytest.mark.filterwarnings("ignore:X has no column names")
def test_predict_one_accepts_all_row_types(regressor):
    row = RECORDS[3]
    expected = regressor.predict_one(row)
    assert type(expected) is float
    for other in (
        {"extra": object(), **dict(reversed(row.items()))},
        row | {"count": Fraction(row["count"])},
        defaultdict(int, row),
        FRAME.iloc[3][::-1],
        tuple(row.values()),
        np.array(list(row.values()), object),
    ):
        assert regressor.predict_one(other) == expected
    assert regressor.predict(FRAME[3:4].iloc[:, ::-1].assign(extra="x")) == expected
    assert pickle.loads(pickle.dumps(regressor)).predict_one(row) == expected


def test_named_tuple_is_matched_by_name():
    model = boostcore.XGBRegressor(n_estimators=5).fit(FRAME[["x", "count"]], TARGET)
    row = namedtuple("Row", "count x")(8, 0.5)
    assert model.predict_one(row) == model.predict_one({"x": 0.5, "count": 8})


def test_invalid_rows_raise(regressor):
    short = {name: value for name, value in RECORDS[0].items() if name not in ("job", "day")}
    for row in short, defaultdict(int, short):
        with pytest.raises(ValueError, match=r"lacks columns that it had at fit: \['job', 'day'\]"):
            regressor.predict_one(row)
    with pytest.raises(ValueError, match="exposure column 'years' is not in X"):
        regressor.predict_one({key: value for key, value in RECORDS[0].items() if key != "years"})
    with pytest.raises(ValueError, match="X has 2 features"):
        regressor.predict_one([1, 2])
    with pytest.raises(ValueError, match="lacks columns"):
        regressor.predict_one({})
    with pytest.raises(ValueError, match="duplicate column names"):
        regressor.predict(pd.concat([FRAME[:1], FRAME[["x"]][:1]], axis=1))
    for row in FRAME[:1], "text", None, np.zeros((1, 8)):
        with pytest.raises(TypeError, match="must be a dict or a sequence"):
            regressor.predict_one(row)
    with pytest.raises(NotFittedError):
        boostcore.BoostRegressor().predict_one({})


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_offsets_and_rows_without_names(n_outputs):
    X = FRAME[["x", "count", "years"]].to_numpy()
    y, offsets = (LABEL, X[:, [2, 1, 2]]) if n_outputs == 3 else (TARGET > 4, X[:, 2])
    model = boostcore.BoostClassifier(n_estimators=5).fit(X, y, offset=offsets)
    expected = model.predict_proba(X, offset=offsets)
    for row, offset, expected_row in zip(X[:30], offsets, expected, strict=False):
        np.testing.assert_array_equal(model.predict_proba_one(row, offset=offset), expected_row)
    for small_batch in X[:4], np.asfortranarray(X)[:4], X[:4].astype(">f8"), X[:4].tolist():
        np.testing.assert_array_equal(
            model.predict_proba(small_batch, offset=offsets[:4]), expected[:4]
        )
    with pytest.raises(ValueError, match="need one too"):
        model.predict_one(X[0])
    with pytest.raises(ValueError, match="missing"):
        model.predict_one(X[0], offset=np.nan)
    with pytest.raises(TypeError, match="fitted without column names"):
        model.predict_one({"x": 1, "count": 2, "years": 3}, offset=offsets[0])


@pytest.mark.parametrize("has_names", [False, True])
def test_predict_one_supports_sklearn_weak_learner(has_names):
    frame = FRAME[["count", "years"]]
    X = frame if has_names else frame.to_numpy()
    model = boostcore.AdaBoostClassifier(LogisticRegression(), n_estimators=3).fit(X, TARGET > 4)
    result = model.predict_proba_one(RECORDS[0] if has_names else X[0])
    np.testing.assert_array_equal(result, model.predict_proba(X[:1])[0])


def test_predict_one_is_thread_safe():
    model = FITS["statistics"]()
    with ThreadPoolExecutor(8) as pool:
        result = list(pool.map(model.predict_one, RECORDS * 3))
    np.testing.assert_array_equal(result, np.tile(model.predict(FRAME), 3))
