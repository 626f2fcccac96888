"""The default fit validates on rows that represent new ones, and reports how."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GroupKFold, cross_validate

from boostcore import BoostClassifier, BoostRanker, BoostRegressor, CatBoostClassifier

ROW_COUNT = 1000
RNG = np.random.default_rng(0)
X = RNG.normal(size=(6000, 6))
Y = X[:, 0] + np.sin(X[:, 1]) + RNG.normal(size=len(X))
LABELS = (Y > 0.8).astype(int)
TRAIN, TEST = np.arange(ROW_COUNT), slice(ROW_COUNT, None)
POSITIVES = np.flatnonzero(LABELS[TRAIN])
RESAMPLED_ROWS = {
    "twice": np.tile(TRAIN, 2),
    "ten times": np.repeat(TRAIN, 10),
    "one-to-many join": np.repeat(TRAIN[:200], 10 + TRAIN[:200] % 7),
    "30% twice": np.r_[TRAIN, TRAIN[:300]],
    "bootstrap": RNG.integers(ROW_COUNT, size=ROW_COUNT),
}


def compute_coverage(bounds, y):
    return np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))


def compute_log_loss(model, features=X):
    return log_loss(LABELS[TEST], model.predict_proba(features[TEST]))


@pytest.mark.parametrize("name", RESAMPLED_ROWS)
def test_copies_of_rows_give_loss_of_distinct_rows(name):
    rows = RESAMPLED_ROWS[name]
    model = BoostClassifier().fit(X[rows], LABELS[rows])
    clean = BoostClassifier().fit(X[np.unique(rows)], LABELS[np.unique(rows)])
    assert model.fit_report_["validation"] == "duplicates"
    assert compute_log_loss(model) < 1.03 * compute_log_loss(clean)
    reported = model.fit_report_["validation_metrics"]["log_loss"]
    assert reported == pytest.approx(compute_log_loss(model), rel=0.15)


def test_random_oversampling_gives_loss_of_same_class_weights():
    rows = np.r_[TRAIN, np.random.default_rng(1).choice(POSITIVES, 2 * len(POSITIVES))]
    oversampled = BoostClassifier().fit(X[rows], LABELS[rows])
    weighted = BoostClassifier(class_weight={1: 3}).fit(X[TRAIN], LABELS[TRAIN])
    assert compute_log_loss(oversampled) < 1.03 * compute_log_loss(weighted)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_intervals_cover_with_copies_of_rows(convert):
    rows = RESAMPLED_ROWS["twice"]
    model = BoostRegressor().fit(convert(X[rows]), Y[rows])
    assert 0.87 < compute_coverage(model.predict_interval(convert(X[TEST])), Y[TEST]) < 0.93


@pytest.mark.parametrize(
    "model",
    [BoostClassifier(), BoostClassifier(n_estimators=20), CatBoostClassifier(100, verbose=False)],
    ids=repr,
)
def test_target_encoding_does_not_leak_through_copies(model):
    frame = pd.DataFrame(X[:, :2]).assign(id=[f"id {i}" for i in range(len(X))])
    rows = np.r_[TRAIN, TRAIN, POSITIVES]  # the count of an id reveals its label too
    model.fit(frame.iloc[rows], LABELS[rows])
    assert model.feature_importances_[2] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("noise", [0.0, 0.3])
@pytest.mark.parametrize("is_balanced", [False, True])
def test_natural_repeats_are_not_grouped(noise, is_balanced):
    rng = np.random.default_rng(2)
    cells = np.arange(3000) % 150 if is_balanced else rng.integers(150, size=3000)
    features, effects = np.c_[cells, cells // 10, cells % 7], rng.normal(size=150)[cells]
    model = BoostRegressor().fit(features, effects + noise * rng.normal(size=len(cells)))
    assert model.fit_report_["validation"] == "random"
    assert root_mean_squared_error(effects, model.predict(features)) < 0.1


def test_natural_repeats_with_noisy_labels_are_not_grouped():
    features = np.round(X[:, :4])
    assert BoostClassifier().fit(features, LABELS).fit_report_["validation"] == "random"


def create_series(seed, row_count=3000):
    """Return a frame in time order, and a target with a level that changes slowly."""
    rng = np.random.default_rng(seed)
    level = np.convolve(rng.normal(size=row_count + 79), np.ones(80) / 9, "valid")
    times = pd.date_range("2024-01-01", periods=row_count, freq="h")
    frame = pd.DataFrame({"time": times, "load": rng.normal(size=row_count)})
    return frame, level + frame["load"].to_numpy() + 0.2 * rng.normal(size=row_count)


@pytest.mark.parametrize("seed", [0, 1])
def test_rows_in_time_order_are_validated_on_later_rows(seed):
    frame, y = create_series(seed)
    past, future = slice(2400), slice(2400, None)
    model = BoostRegressor().fit(frame[past], y[past])
    shuffled = BoostRegressor(validation="random").fit(frame[past], y[past])
    assert [each.fit_report_["validation"] for each in (model, shuffled)] == ["time", "random"]
    assert "'time'" in model.fit_report_["validation_reason"]
    error = root_mean_squared_error(y[future], model.predict(frame[future]))
    assert error < 1.5 * model.fit_report_["validation_metrics"]["rmse"]
    assert_array_equal(model.predict(frame), shuffled.predict(frame))
    assert error > 2 * shuffled.fit_report_["validation_metrics"]["rmse"]


def test_intervals_and_quantiles_cover_later_rows():
    coverages = []
    for frame, y in map(create_series, range(5)):
        intervals = BoostRegressor().fit(frame[:2400], y[:2400]).predict_interval(frame[2400:])
        band = BoostRegressor(loss="quantile", quantiles=[0.05, 0.95]).fit(frame[:2400], y[:2400])
        bounds = intervals, band.predict(frame[2400:])
        coverages.append([compute_coverage(each, y[2400:]) for each in bounds])
    assert np.mean(coverages, axis=0).min() >= 0.83


@pytest.mark.parametrize("has_new_category", [False, True])
def test_time_folds_fit_effect_that_starts_in_latest_period(has_new_category):
    is_late = np.arange(2500) >= 1700
    frame = pd.DataFrame({"x": X[:2500, 0], "day": pd.date_range("2020", periods=2500)})
    if has_new_category:
        is_late &= X[:2500, 1] > 0
        frame["product"] = np.where(is_late, "new", "old")
    y = 10 * is_late + 0.3 * X[:2500, 0] + X[:2500, 5]
    model = BoostRegressor().fit(frame[:2000], y[:2000])
    assert model.fit_report_["validation"] == "time"
    assert root_mean_squared_error(y[2000:], model.predict(frame[2000:])) < 1.2


def test_rows_of_aggregated_counts_are_held_out_together():
    rng, probabilities = np.random.default_rng(1), 1 / (1 + np.exp(1 - X[:, 0]))
    trials = rng.integers(5, 100, ROW_COUNT)
    events = rng.binomial(trials, probabilities[TRAIN])
    model = BoostClassifier().fit(
        X[np.r_[TRAIN, TRAIN]], np.repeat([1, 0], ROW_COUNT), np.r_[events, trials - events]
    )
    assert root_mean_squared_error(probabilities[TEST], model.predict_proba(X[TEST])[:, 1]) < 0.03


def get_holdout_targets(frame, y, **params):
    seen = []
    metric = lambda y_true, y_pred: seen.append(y_true) or np.abs(y_true - y_pred).mean()  # noqa: E731
    BoostRegressor(eval_metric=metric, **params).fit(frame, y)
    return seen[-1]


@pytest.mark.parametrize(
    ("order", "validation"),
    [
        (np.arange(600), "auto"),
        (np.arange(600)[::-1], "auto"),
        (np.arange(600).reshape(-1, 6).T.ravel(), "auto"),  # by entity, and then by time
        (RNG.permutation(600), "time"),
    ],
)
def test_time_folds_hold_out_latest_rows_in_any_row_order(order, validation):
    frame, y = create_series(0, 600)
    holdout = get_holdout_targets(frame.iloc[order], y[order], validation=validation)
    assert_array_equal(np.sort(holdout), np.sort(y[240:]))


def test_time_folds_use_row_order_without_datetime_column():
    assert_array_equal(get_holdout_targets(X[:600], Y[:600], validation="time"), Y[240:600])


def test_shuffled_rows_with_datetime_column_get_random_folds():
    frame, y = create_series(0, 600)
    order = np.random.default_rng(0).permutation(600)
    assert BoostRegressor().fit(frame.iloc[order], y[order]).fit_report_["validation"] == "random"


def test_time_folds_keep_equal_times_and_queries_together():
    days = pd.DataFrame({"day": pd.to_datetime(np.arange(600) // 70, unit="D"), "x": X[:600, 0]})
    assert BoostRegressor().fit(days, Y[:600]).fit_report_["fold_sizes"] == [180, 140, 140]
    ranker = BoostRanker(validation="time").fit(X[:600], LABELS[:600], qid=np.arange(600) // 50)
    assert ranker.fit_report_["fold_sizes"] == [150, 150, 150]


def create_patients():
    patients = np.arange(600) // 10
    frame = pd.DataFrame(X[patients, :3] + 0.001 * X[:600, :3], columns=["a", "b", "c"])
    return frame.assign(patient=[f"p{each}" for each in patients]), X[patients, 5]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_groups_column_is_excluded_from_features(convert):
    frame, y = create_patients()
    expected = BoostRegressor().fit(frame.iloc[:, :3], y, groups=frame["patient"])
    by_parameter = BoostRegressor(groups="patient").fit(convert(frame), y)
    for model in by_parameter, BoostRegressor().fit(convert(frame), y, groups="patient"):
        assert model.evals_result_ == expected.evals_result_
        assert model.fit_report_["validation"] == "groups"
        assert_array_equal(model.predict(frame.iloc[:, :3]), expected.predict(frame.iloc[:, :3]))


@pytest.mark.parametrize("validation", ["auto", GroupKFold(3)], ids=str)
def test_groups_column_applies_in_cross_validate(validation):
    frame, y = create_patients()
    model = BoostRegressor(groups="patient", validation=validation)
    result = cross_validate(model, frame, y, cv=2, return_estimator=True)
    for fitted in result["estimator"]:
        assert fitted.fit_report_["validation_metrics"]["rmse"] > 0.6 * y.std()


def test_invalid_groups_columns_are_rejected():
    frame, y = create_patients()
    with pytest.raises(ValueError, match="groups has 'person', which is neither"):
        BoostRegressor(groups="person").fit(frame, y)
    with pytest.raises(ValueError, match="both as a parameter and to fit"):
        BoostRegressor(groups="patient").fit(frame, y, groups=frame["patient"])
    frame.loc[7, "patient"] = None
    with pytest.raises(ValueError, match=r"groups column 'patient' is missing .* row 7"):
        BoostRegressor(groups="patient").fit(frame, y)


@pytest.mark.parametrize("scale", [1.0, 0.2 + np.abs(X[:, 2])], ids=["constant", "varying"])
def test_quantiles_have_their_nominal_coverage(scale):
    y = X[:, 0] + scale * X[:, 5]
    model = BoostRegressor(loss="quantile", quantiles=[0.05, 0.95]).fit(X[TRAIN, :5], y[TRAIN])
    assert 0.88 <= compute_coverage(model.predict(X[TEST, :5]), y[TEST]) <= 0.92
