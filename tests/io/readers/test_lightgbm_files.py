import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from reference_data import (
    N_ROWS,
    TOWNS,
    append_edge_case_codes,
    import_model,
    make_frame_data,
    make_numeric_data,
    make_target,
    make_threshold_rows,
)
from scipy import sparse

import boostcore

SMALL_PARAMS = {
    "n_estimators": 8,
    "num_leaves": 12,
    "min_child_samples": 5,
    "verbose": -1,
    "n_jobs": 1,
}
SMALL_PARAMS |= {"min_data_per_group": 5, "cat_smooth": 1}
RANDOM_FOREST_PARAMS = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.txt"


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12, strict=True)


def make_split_rows(reference, X):
    splits = reference.booster_.trees_to_dataframe().query("decision_type == '<='")
    columns = [int(name.removeprefix("Column_")) for name in splits["split_feature"]]
    return make_threshold_rows(X, columns, splits["threshold"])


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        *(("number", {"objective": name}) for name in ("l2", "l1", "huber", "fair", "quantile")),
        *(("positive", {"objective": name}) for name in ("mape", "poisson", "gamma", "tweedie")),
        ("fraction", {"objective": "cross_entropy"}),
        ("fraction", {"objective": "cross_entropy_lambda"}),
        ("number", {"reg_sqrt": True}),
        ("number", {"objective": "l1", "reg_sqrt": True}),
        ("number", {"objective": "huber", "reg_sqrt": True}),
        ("number", {"zero_as_missing": True}),
        ("number", {"use_missing": False}),
        ("number", {"boosting_type": "dart", "drop_rate": 0.5}),
        ("number", RANDOM_FOREST_PARAMS),
        ("number", {"objective": lambda y, raw: (raw - y, np.ones_like(y))}),
    ],
)
def test_regressors_match_reference_at_and_near_every_threshold(path, kind, params):
    X, y = make_numeric_data()
    reference = lightgbm.LGBMRegressor(**SMALL_PARAMS, **params).fit(X, make_target(y, kind))
    imported, rows = import_model(reference, path), make_split_rows(reference, X)
    assert type(imported) is boostcore.LGBMRegressor
    for data in rows, rows.clip(-1e38, 1e38).astype(np.float32), sparse.csr_matrix(X):
        assert_close(imported.predict(data), reference.booster_.predict(data))
    assert np.array_equal(imported.apply(rows), reference.predict(rows, pred_leaf=True))
    rounds = {"start_iteration": 2, "num_iteration": 3}
    assert_close(imported.predict(X, **rounds), reference.predict(X, **rounds))
    assert np.array_equal(imported.feature_importances_, reference.feature_importances_)


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("binary", {}),
        ("binary", {"sigmoid": 0.4}),
        ("binary", RANDOM_FOREST_PARAMS),
        ("binary", {"objective": "multiclass", "num_class": 2}),
        ("multiclass", {}),
        ("multiclass", RANDOM_FOREST_PARAMS),
        ("multiclass", {"objective": "multiclassova"}),
        ("multiclass", {"objective": "multiclassova", "sigmoid": 2.5}),
    ],
)
def test_classifiers_match_reference(path, kind, params):
    X, y = make_numeric_data()
    reference = lightgbm.LGBMClassifier(**SMALL_PARAMS, **params).fit(X, make_target(y, kind))
    imported, rows = import_model(reference, path), make_split_rows(reference, X)
    expected = reference.booster_.predict(rows)
    expected = np.c_[1 - expected, expected] if expected.ndim == 1 else expected
    assert_close(imported.predict_proba(rows), expected)
    assert np.array_equal(imported.predict(rows), expected.argmax(axis=1))
    assert np.array_equal(imported.classes_, reference.classes_)
    n_summed = 8 if params is RANDOM_FOREST_PARAMS else 1
    assert_close(
        imported.predict(rows, raw_score=True) * n_summed, reference.predict(rows, raw_score=True)
    )


@pytest.mark.parametrize("objective", ["lambdarank", "rank_xendcg"])
def test_rankers_match_reference(path, objective):
    X, y = make_numeric_data()
    reference = lightgbm.LGBMRanker(objective=objective, **SMALL_PARAMS)
    imported = import_model(
        reference.fit(X, make_target(y, "multiclass"), group=[20] * (N_ROWS // 20)), path
    )
    assert type(imported) is boostcore.LGBMRanker
    assert_close(imported.predict(X), reference.predict(X))


@pytest.mark.filterwarnings("ignore:.*categorical_feature")
@pytest.mark.parametrize("factor", [1, 11, 20_000])
@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_codes_may_be_large_negative_fractional_or_unseen(path, factor, zero_as_missing):
    X, y = make_numeric_data()
    X[:, 4] *= factor
    reference = lightgbm.LGBMRegressor(zero_as_missing=zero_as_missing, **SMALL_PARAMS)
    imported, rows = (
        import_model(reference.fit(X, y, categorical_feature=[4]), path),
        append_edge_case_codes(X),
    )
    assert len(imported._model.categories)
    for data in rows, sparse.csc_matrix(rows), pd.DataFrame(rows):
        assert_close(imported.predict(data), reference.booster_.predict(data))


def test_frame_is_matched_by_column_name_and_category(path):
    X, y = make_frame_data()
    reference = lightgbm.LGBMRegressor(**SMALL_PARAMS).fit(X, y)
    imported, new = import_model(reference, path), make_frame_data(1)[0]
    new["town"] = new["town"].cat.set_categories(["Rome", *sorted(TOWNS)])
    new.loc[::7, "town"] = "Rome"
    expected = reference.predict(new)
    object_frame = new.astype({"town": object, "floor": int})
    for data in (
        new,
        new.iloc[:, ::-1],
        object_frame,
        pl.from_pandas(object_frame),
        object_frame.to_numpy(),
    ):
        assert_close(imported.predict(data), expected)
    assert imported.feature_name_ == reference.feature_name_


def test_array_input_is_read_as_category_codes(path):
    X, y = make_frame_data()
    reference = lightgbm.LGBMRegressor(**SMALL_PARAMS).fit(X, y)
    codes = X.assign(town=X["town"].cat.codes, floor=X["floor"].cat.codes).to_numpy()
    assert_close(import_model(reference, path).predict(codes), reference.predict(X))


@pytest.mark.parametrize("has_ambiguous_column", [False, True])
def test_ordered_and_constant_categories_are_matched_to_columns(path, has_ambiguous_column):
    X, y = make_frame_data()
    X["floor"] = X["floor"].cat.as_ordered()
    X.insert(0, "same", pd.Categorical(["x"] * N_ROWS))
    if has_ambiguous_column:
        X["flag"] = (X["d"] > 0).astype(int)
    reference = lightgbm.LGBMRegressor(**SMALL_PARAMS).fit(X, y)
    imported = import_model(reference, path)
    new = X.assign(floor=X["floor"].cat.set_categories([30, 1, 5], ordered=True))
    assert_close(imported.predict(new), reference.predict(new))
    if has_ambiguous_column:
        with pytest.raises(TypeError, match="does not say which"):
            imported.predict(X.astype({"floor": int}))
    else:
        assert_close(imported.predict(X.astype({"floor": int})), reference.predict(X))


def test_single_leaf_model_predicts_constant(path):
    X, _ = make_numeric_data()
    reference = lightgbm.LGBMRegressor(**SMALL_PARAMS).fit(X, np.full(N_ROWS, 3.0))
    assert_close(import_model(reference, path).predict(X), np.full(N_ROWS, 3.0))


def test_leaf_weight_equals_row_count(path):
    X, y = make_numeric_data()
    reference = lightgbm.LGBMClassifier(**SMALL_PARAMS).fit(X, y > 0)
    counts = [np.bincount(leaves) for leaves in reference.predict(X, pred_leaf=True).T]
    assert np.array_equal(import_model(reference, path)._model.weight, np.concatenate(counts))


def test_crlf_line_endings_are_accepted(path):
    X, y = make_frame_data()
    reference = lightgbm.LGBMRegressor(**SMALL_PARAMS).fit(X, y)
    path.write_bytes(reference.booster_.model_to_string().replace("\n", "\r\n").encode())
    assert_close(boostcore.load(path).predict(X), reference.predict(X))


def test_linear_trees_are_rejected(path):
    reference = lightgbm.LGBMRegressor(linear_tree=True, **SMALL_PARAMS).fit(*make_numeric_data())
    with pytest.raises(ValueError, match=r"model\.txt' cannot be imported.*linear_tree"):
        import_model(reference, path)
