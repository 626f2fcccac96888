"""Inputs that other boosting libraries read incorrectly, tested with every estimator class."""

import tracemalloc
from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import boostcore

PREFIXES = ["Boost", "XGB", "LGBM", "GradientBoosting", "CatBoost", "AdaBoost"]
STEP = np.repeat([0, 1], 50)
X_STEP, X_ENDPOINTS = STEP[:, None].astype(float), [[0.0], [1.0]]
EXPECTED = pytest.approx([0, 1], abs=0.02)


@pytest.fixture(params=PREFIXES)
def prefix(request):
    return request.param


@pytest.fixture
def regressor(prefix):
    return getattr(boostcore, f"{prefix}Regressor")(n_estimators=100, learning_rate=0.3)


@pytest.fixture
def classifier(prefix):
    return getattr(boostcore, f"{prefix}Classifier")(n_estimators=20, learning_rate=0.3)


@pytest.mark.parametrize(
    "names",
    [["a[0], km", 'é "b"'], [7, 0], [1.5, np.nan], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])],
)
def test_any_names_match_in_any_order_after_saving(regressor, names, tmp_path):
    frame = pd.DataFrame(np.c_[STEP, 0 * STEP], columns=names)
    regressor.fit(frame, STEP).save(tmp_path / "model")
    loaded = boostcore.load(tmp_path / "model")
    assert loaded.predict(frame.iloc[[0, -1], ::-1]) == EXPECTED
    assert str(loaded.feature_names_in_.tolist()) == str(list(names))


def test_array_values_are_not_category_codes(regressor):
    regressor.fit(pd.DataFrame({"g": pd.Categorical(10 + 10 * STEP)}), STEP)
    assert regressor.predict(np.array([[10], [20]])) == EXPECTED


def test_missing_target_raises(regressor, classifier):
    for model in regressor, classifier:
        with pytest.raises(ValueError, match=r"y is missing.* 50 row\(s\), first in row 50"):
            model.fit(X_STEP, np.where(STEP, np.nan, 10))


def test_small_weights_large_values_and_sparse_zeros_together(regressor, classifier):
    for model in regressor, classifier:
        model.fit(sparse.csr_array(np.c_[STEP + 1.7e9, STEP * 0]), STEP, sample_weight=[0.01] * 100)
        assert model.predict([[1.7e9, 0], [1.7e9 + 1, 0]]) == EXPECTED


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_fit_is_invariant_to_feature_scale(regressor, unit):
    assert regressor.fit(X_STEP * unit, STEP).predict([[0], [unit]]) == EXPECTED


def test_frequent_categories_are_fitted_among_rare_ones(regressor, classifier):
    rng = np.random.default_rng(0)
    codes = np.r_[rng.integers(40, size=30_000), rng.integers(20_000, size=60_000)]
    frame, effects = pd.DataFrame({"g": pd.Categorical(codes)}), rng.normal(size=20_000)[codes]
    y, frequent = effects + rng.normal(size=len(codes)), slice(30_000)
    regressor.fit(frame, y)
    assert regressor.score(frame[frequent], effects[frequent]) > 0.85
    classifier.set_params(n_estimators=100).fit(frame, y > 0)
    assert classifier.score(frame[frequent], effects[frequent] > 0) > 0.85


def test_cat_features_survive_clone():
    assert clone(boostcore.CatBoostClassifier(cat_features=["g"])).cat_features == ["g"]


def test_rows_are_paired_by_position(regressor):
    index = np.random.default_rng(0).permutation(100)
    y, weights = pd.Series(STEP, index), pd.Series(np.arange(100) % 50 > 9, index[::-1])
    y[~weights.to_numpy()] = 9
    assert (
        regressor.fit(pd.DataFrame(X_STEP), y, sample_weight=weights).predict(X_ENDPOINTS)
        == EXPECTED
    )


@pytest.mark.parametrize("convert", [np.array, np.ndarray.tolist, sparse.csr_array, pd.DataFrame])
def test_all_missing_column_accepts_any_kind(regressor, convert):
    regressor.fit(convert(np.c_[STEP, STEP * np.nan]), STEP)
    assert regressor.predict([[0, "a"], [1, "b"]]) == EXPECTED


def test_continued_training_on_array_uses_filled_column_but_not_exposure():
    options = {"n_estimators": 3, "loss": "poisson", "exposure": 2}
    noise = np.arange(100) % 3
    first = boostcore.BoostRegressor(**options).fit(np.c_[noise, STEP * np.nan, 1 + STEP], STEP)
    model = boostcore.BoostRegressor(**options)
    model.fit(np.c_[noise, STEP, 1.0 + STEP], STEP, init_model=first)
    assert model.feature_importances_[1] > 0.99
    assert model.feature_importances_[2] == 0


def create_arrow_dictionaries(*dictionaries):
    """Return a chunked array in which each chunk repeats the first entry of its dictionary."""
    indices = pa.array([0] * 50, pa.int8())
    return pa.chunked_array([pa.DictionaryArray.from_arrays(indices, d) for d in dictionaries])


def repeat_two_values(low, high):
    return [low] * 150 + [high] * 150


DAYS = repeat_two_values(date(2024, 1, 1), date(2024, 1, 2))
TIMES = repeat_two_values(time(9, 30), time(9, 30, 1))
DECIMALS = repeat_two_values(Decimal("0.1"), Decimal("0.2"))
UNCOMMON_COLUMNS = [
    *map(
        pl.Series,
        [DAYS, TIMES, DECIMALS, repeat_two_values(timedelta(0), timedelta(microseconds=1))],
    ),
    pl.Series(repeat_two_values("a", "b"), dtype=pl.Object),
    pl.Series(repeat_two_values(1, 2**100), dtype=pl.Int128),
    pa.array(DAYS, pa.date64()),
    pa.array(TIMES, pa.time32("s")),
    pa.array(TIMES, pa.time64("ns")),
    pa.array(DECIMALS, pa.decimal256(40, 2)),
    pa.array(np.array(repeat_two_values(1, 2), np.float16)),
    pa.array(repeat_two_values("a", "b"), pa.large_string()),
    pa.array(DAYS).dictionary_encode(),
    create_arrow_dictionaries(["a", None], [None, "b"]),
    create_arrow_dictionaries(*([f"{letter}{i}" for i in range(100)] for letter in "ab")),
    pd.Series(TIMES),
    pd.Series(
        repeat_two_values(pd.Timestamp("2024-01-01 00:00:00.000000001"), date.max), dtype=object
    ),
    pd.Series(repeat_two_values(pd.Interval(0, 1), pd.Interval(1, 2)), dtype=object),
    pd.Series(repeat_two_values(pd.Period("2023"), pd.Period("2024")), dtype=object),
    pd.Series(DECIMALS, dtype=pd.ArrowDtype(pa.decimal128(3, 1))),
    pd.Series(
        repeat_two_values("a", None), dtype=pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))
    ),
    pd.Series(repeat_two_values("2024-01", "2024-02"), dtype="period[M]"),
    pd.Series(repeat_two_values(pd.Interval(0, 1), None), dtype="interval"),
    pd.Series(pd.to_datetime(DAYS)).dt.tz_localize("Asia/Tokyo"),
    pd.Series(repeat_two_values(0, 3), dtype=pd.SparseDtype(int)),
    pd.Series(repeat_two_values(0, 3), dtype=pd.SparseDtype(int, 3)),
    pd.Series(repeat_two_values(False, True), dtype=pd.SparseDtype(bool)),
    pd.Series(repeat_two_values("a", "b"), dtype=pd.SparseDtype(object, "a")),
    np.array(repeat_two_values("é".encode(), b"\xff")),
    np.array(repeat_two_values("a", "b"), np.dtypes.StringDType()),
    np.array(repeat_two_values(1, 2), np.longdouble),
    np.ma.array(np.zeros(300, "M8[ns]"), mask=repeat_two_values(False, True)),
]


def create_table(column):
    if isinstance(column, np.ndarray):
        return column[:, None]
    if isinstance(column, pd.Series | pl.Series):
        return column.rename("a").to_frame()
    return pa.table({"a": column})


@pytest.mark.parametrize("column", UNCOMMON_COLUMNS)
def test_uncommon_dtypes_fit_and_round_trip(column, tmp_path):
    X, y = create_table(column), np.arange(len(column)) >= len(column) // 2
    boostcore.BoostClassifier(n_estimators=3).fit(X, y).save(tmp_path / "model")
    model = boostcore.load(tmp_path / "model")
    for rows in slice(None), slice(-1, None), slice(0):
        assert_array_equal(model.predict(X[rows]), y[rows])


@pytest.mark.parametrize(
    "column",
    [
        *map(pl.Series, [[b"a", b"b"], [{"b": 1}, {"b": 2}]]),
        pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Int8, 2)),
        *map(pa.array, [[b"a", b"b"], [{"b": 1}, {"b": 2}], [[1], [2]]]),
        pd.Series([1j, 2]),
        pd.Series([0, 10**400], dtype=object),
    ],
)
def test_unsupported_dtype_error_names_column(column):
    with pytest.raises((TypeError, ValueError), match="Column 'a'"):
        boostcore.BoostRegressor(n_estimators=1).fit(create_table(column), [0, 1])


def test_masked_datetime_is_missing():
    times = np.array([[0], [10**18]], "M8[ns]").repeat(50, axis=0)
    model = boostcore.BoostClassifier(n_estimators=3).fit(times, STEP)
    assert model.predict(np.ma.array(times, mask=np.arange(100) == 5))[-1] == 1


def test_distant_date_mixed_with_nanoseconds_keeps_order():
    times = [[pd.Timestamp("2024-01-01 00:00:00.000000001")], [date.max]]
    model = boostcore.BoostClassifier(n_estimators=3).fit([times[i] for i in STEP], STEP)
    assert model.predict([[date(2024, 1, 1)], [date.max]]).tolist() == [0, 1]


@pytest.mark.parametrize("other", [0.5, np.timedelta64(1, "s"), np.datetime64(1, "ns")])
def test_nested_list_preserves_column_types(other):
    rows = [[2**60 + int(step), other] for step in STEP]
    model = boostcore.BoostClassifier(n_estimators=3, categorical_features=[0]).fit(rows, STEP)
    assert_array_equal(model.predict(pd.DataFrame(rows)), STEP)


def test_integers_beyond_64_bits_warn_on_precision_loss():
    rows = [[2**100 + int(step), step] for step in STEP]
    with pytest.warns(UserWarning, match=r"Column 0 .* 2\*\*53"):
        boostcore.BoostRegressor(n_estimators=1).fit(rows, STEP)


def test_pandas_index_is_excluded_in_arrow_and_polars():
    table = pa.table(pd.DataFrame({"x": STEP}, index=np.arange(100) ** 2))
    for X in table, pl.from_arrow(table):
        model = boostcore.BoostRegressor(n_estimators=1).fit(X, STEP)
        assert model.feature_names_in_.tolist() == ["x"]


def test_column_named_na_is_matched():
    frame = pd.DataFrame(np.c_[STEP, 0 * STEP], columns=pd.Index([pd.NA, "a"], dtype="string"))
    model = boostcore.BoostClassifier(n_estimators=3).fit(frame, STEP)
    assert_array_equal(model.predict(frame.iloc[:, ::-1]), STEP)


@pytest.mark.parametrize("labels", [pd.Series([False, True], dtype=object), np.array([b"a", b"b"])])
def test_score_accepts_same_labels_as_fit(classifier, labels):
    assert classifier.fit(X_STEP, labels[STEP]).score(X_STEP, labels[STEP]) == 1


def test_singleton_class_stays_in_training_set():
    X, y = np.arange(100.0)[:, None], np.arange(100) == 99
    model = boostcore.GradientBoostingClassifier(n_iter_no_change=3).fit(X, y)
    assert model.predict_proba(X)[:, 1].argmax() == 99


def test_records_are_named_columns():
    frame = pd.DataFrame({"g": np.array(["a", "b"])[STEP], "x": 1.0})
    model = boostcore.BoostClassifier(n_estimators=3).fit(frame.to_records(index=False), STEP)
    assert_array_equal(model.predict(frame[["x", "g"]]), STEP)


def test_labels_may_be_any_bytes():
    y = np.array(["é".encode(), b"\xff"])[STEP]
    model = boostcore.BoostClassifier(n_estimators=3).fit(X_STEP, y, X_val=X_STEP, y_val=y)
    assert_array_equal(model.predict(X_STEP), y, strict=True)


def measure_peak_bytes(model, X):
    y = np.random.default_rng(0).normal(size=len(X))
    tracemalloc.start()
    model.set_params(n_estimators=1).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, pd.DataFrame])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_array_is_not_copied(regressor, dtype, convert):
    X = np.random.default_rng(0).integers(20, size=(60_000, 100)).astype(dtype)
    X[::3, ::2] = np.nan
    assert measure_peak_bytes(regressor, convert(X)) < X.nbytes


def test_sparse_columns_of_frame_stay_sparse_and_give_dense_model():
    rng, n = np.random.default_rng(0), 20_000
    frame = pd.DataFrame({"x": rng.random(n), "g": rng.integers(500, size=n)})
    frame = pd.get_dummies(frame, columns=["g"], sparse=True)
    model = boostcore.BoostRegressor(max_leaves=4)
    assert measure_peak_bytes(model, frame) < frame.size
    dense = frame.to_numpy(float)
    expected = model.predict(frame)
    measure_peak_bytes(model, dense)
    assert_array_equal(model.predict(dense), expected)
