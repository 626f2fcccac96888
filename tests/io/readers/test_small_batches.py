"""An imported model predicts identically on the small-batch path and the general path."""

import numpy as np
import pandas as pd
import pytest
import reference_data
from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

SMALL_PARAMS = {"n_estimators": 5, "n_jobs": 1}
CODES = {"feature_types": [*"qqqqc"], "enable_categorical": True}


@pytest.mark.parametrize(
    ("reference", "options"),
    [
        (LGBMRegressor(verbose=-1, **SMALL_PARAMS), {"categorical_feature": [4]}),
        (
            LGBMRegressor(verbose=-1, zero_as_missing=True, **SMALL_PARAMS),
            {"categorical_feature": [4]},
        ),
        (XGBRegressor(**CODES, **SMALL_PARAMS), {}),
        (XGBRegressor(missing=0, **CODES, **SMALL_PARAMS), {}),
    ],
)
def test_small_array_batches_match_large_batch(reference, options, tmp_path):
    X, y = reference_data.make_numeric_data()
    model = reference_data.import_model(reference.fit(X, y, **options), tmp_path / "model.json")
    rows = reference_data.append_edge_case_codes(reference_data.make_threshold_rows(X, [0], [0.5]))
    expected = model.predict(np.tile(rows, (3, 1)))[: len(rows)]
    np.testing.assert_array_equal([model.predict_one(row) for row in rows], expected)
    np.testing.assert_array_equal([model.predict(row[None])[0] for row in rows], expected)
    assert (
        model._ensemble.input_spec.create_small_batch_encoder().read(np.ones((1, 5), int))
        is not None
    )


@pytest.mark.parametrize(
    "reference",
    [
        LGBMRegressor(verbose=-1, **SMALL_PARAMS),
        XGBRegressor(enable_categorical=True, **SMALL_PARAMS),
    ],
)
def test_small_frames_and_dicts_match_large_batch(reference, tmp_path):
    X, y = reference_data.make_frame_data()
    model = reference_data.import_model(reference.fit(X, y), tmp_path / "model.json")
    X["town"] = X["town"].cat.rename_categories({"Oslo": "Rome", "Bern": "NA", "Riga": " Riga"})
    X["floor"] = X["floor"].cat.rename_categories({1: 99})
    expected, records = model.predict(X), X.to_dict("records")
    np.testing.assert_array_equal([model.predict_one(row) for row in records], expected)
    np.testing.assert_array_equal(model.predict(X[:40]), expected[:40])
    encoder = model._ensemble.input_spec.create_small_batch_encoder()
    assert encoder.read(X[:40]) is not None
    assert all(encoder.read_row(row) is not None for row in records)


def test_small_batch_uses_categorical_dtype_codes(tmp_path):
    X, y = reference_data.make_numeric_data()
    reference = XGBRegressor(**CODES, **SMALL_PARAMS).fit(X, y)
    model, frame = reference_data.import_model(reference, tmp_path / "model.json"), pd.DataFrame(X)
    frame[4] = pd.Categorical(X[:, 4] * 10)
    np.testing.assert_array_equal(model.predict(frame[:40]), model.predict(frame)[:40])
