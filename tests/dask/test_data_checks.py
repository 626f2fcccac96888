"""The default fit makes the same decisions about the data on a cluster as on one machine."""

import numpy as np
import pandas as pd
import pytest
from dask_cases import THIRDS, UNEVEN, assert_same_fit, make_mixed_table

from boostcore import BoostClassifier, BoostRegressor

pytestmark = pytest.mark.usefixtures("threads")

X, Y = make_mixed_table(900)
RNG = np.random.default_rng(1)
SHORT = {"n_estimators": 6, "n_members": 2, "max_combined_columns": 1}


def test_duplicate_rows_across_partitions_are_grouped():
    rows = np.r_[:900, :900:2]
    features, y = X.iloc[rows].reset_index(drop=True), Y.iloc[rows].reset_index(drop=True)
    model = assert_same_fit(BoostClassifier(validation=0.3, **SHORT), features, y > 1, UNEVEN)
    assert model.fit_report_["validation"] == "duplicates"


def test_time_order_is_found_across_partitions():
    features = X.assign(day=pd.to_datetime(np.arange(900) // 150, unit="D"))
    model = assert_same_fit(BoostRegressor(validation=0.3, **SHORT), features, Y, UNEVEN)
    assert (model.fit_report_["validation"], model.fit_report_["fold_sizes"]) == ("time", [300])


@pytest.mark.parametrize("column", ["item", "count"])
def test_groups_name_column(column):
    model = BoostRegressor(validation="random", groups=column, **SHORT)
    assert assert_same_fit(model, X, Y, THIRDS).fit_report_["validation"] == "groups"


def test_outliers_are_clipped_and_weights_capped():
    y, weights = Y.mask(Y.index.isin([5, 700]), 1e6), pd.Series(RNG.lognormal(0, 3, 900))
    with pytest.warns(UserWarning, match="1000000 in row 5 .* 1000000 in row 700 "):
        model = assert_same_fit(BoostRegressor(**SHORT), X, y, UNEVEN, sample_weight=weights)
    assert len(model.fit_report_["limits"]) == 2


def test_totals_and_quantiles_are_calibrated():
    features, targets = X.assign(years=RNG.uniform(0.1, 2, 900)), np.exp(Y / 2)
    model = BoostRegressor(loss="tweedie", exposure="years", **SHORT)
    assert_same_fit(model, features, targets, THIRDS)
    assert model.predict(features).sum() == pytest.approx(targets.sum())
    model = BoostRegressor(loss="quantile", quantiles=[0.1, 0.9], validation=0.3, **SHORT)
    assert len(assert_same_fit(model, X, Y).fit_report_["intercept_shifts"]) == 2


@pytest.mark.parametrize("signal", [0, 10], ids=["dominant", "after the signal"])
def test_categories_with_strong_effects_are_split_directly(signal):
    y = pd.Series(RNG.normal(size=20)[pd.factorize(X["shop"])[0]] + signal * (X["a"] > 0))
    model = assert_same_fit(BoostRegressor(n_estimators=20), X, y, THIRDS)
    assert (model._model.column == X.columns.get_loc("shop")).any()


def test_one_booster_replaces_mean_of_boosters():
    features = RNG.integers(200, size=(900, 2)).astype(float)
    y = (features > 77) @ [1000.0, 10.0] + 0.1 * RNG.normal(size=900)
    model = BoostRegressor(validation=0.3, learning_rate=0.8, early_stopping_rounds=2, max_leaves=4)
    assert assert_same_fit(model, features, y).params_["n_members"] == 1
