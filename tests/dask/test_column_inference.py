"""Partitions are read by the rules of a local fit, although each has only some of the values."""

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dask_cases import THIRDS, assert_same_fit, to_dask
from numpy.testing import assert_array_equal

import boostcore.dask
from boostcore import BoostRegressor, LGBMRegressor

ROW_COUNT = 600
ROW_INDICES = np.arange(ROW_COUNT)
RNG = np.random.default_rng(0)
CODES = 2 * RNG.integers(100, size=ROW_COUNT)
Y = pd.Series(np.sin(CODES) + ROW_INDICES / 200 + ROW_INDICES % 2 + RNG.normal(size=ROW_COUNT))
DATES = pd.date_range("2024-01-01", periods=ROW_COUNT).strftime("%Y-%m-%d")
IN_FIRST_PARTITION = THIRDS[1] * ROW_COUNT > ROW_INDICES


@pytest.mark.parametrize("converts_strings", [True, False])
@pytest.mark.parametrize(
    "estimator", [LGBMRegressor(n_estimators=5), BoostRegressor(n_estimators=5, n_members=2)]
)
def test_distributed_fit_equals_local_fit(threads, estimator, converts_strings):
    colors = pd.Series(["red", "blue"] * (ROW_COUNT // 2), dtype=object)
    X = pd.DataFrame({
        "grade": pd.Categorical.from_codes(CODES, [f"g{i}" for i in range(200)], ordered=True),
        "day": DATES,
        "filled": colors.mask(IN_FIRST_PARTITION, -999),
        "release": np.where(IN_FIRST_PARTITION, DATES[ROW_INDICES % 2], "unreleased"),
        "drink": np.where(IN_FIRST_PARTITION, "cafe\u0301", ["caf\xe9", "tea"] * (ROW_COUNT // 2)),
        "rare_first": np.where(IN_FIRST_PARTITION, [f"id{i}" for i in ROW_INDICES], colors),
        "arrow": pd.arrays.ArrowExtensionArray(pa.array(colors, pa.large_string())),
    })  # fmt: skip
    with dask.config.set({"dataframe.convert-string": converts_strings}):
        model = assert_same_fit(estimator, X, Y, THIRDS)
        assert_array_equal(boostcore.dask.predict(model, to_dask(X)).compute(), model.predict(X))
    schema = model._ensemble.input_spec.schema
    assert schema.ordinal_columns == (0,)
    assert schema.kinds == ("text", "datetime", *["text"] * 5)


def test_typo_is_quoted_with_its_global_row(threads):
    X = pd.DataFrame({"a": np.where(ROW_INDICES == 417, "about 12", (CODES / 4).astype(str))})
    with pytest.raises(ValueError, match="'about 12' in row 417"):
        boostcore.dask.fit(LGBMRegressor(), to_dask(X, THIRDS), to_dask(Y, THIRDS))
