import json

import numpy as np
import pandas as pd
import pytest
import xgboost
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

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*booster=dart", "ignore:.*(binary.logitraw|reg.squaredlogerror).*deprecated"
)

SMALL_PARAMS = {"n_estimators": 6, "max_depth": 4, "n_jobs": 1}
VECTORS = {"multi_strategy": "multi_output_tree"}
CODES = {"enable_categorical": True, "feature_types": ["q", "q", "q", "q", "c"]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def get_ensemble(document):
    booster = document["learner"]["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def make_split_rows(path, X):
    splits = [
        (column, np.float32(condition))
        for tree in get_ensemble(json.loads(path.read_text()))["trees"]
        for left, column, condition in zip(
            tree["left_children"], tree["split_indices"], tree["split_conditions"], strict=True
        )
        if left >= 0
    ]
    return make_threshold_rows(X, *zip(*splits, strict=True))


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("number", {}),
        ("number", {"objective": "reg:absoluteerror"}),
        ("number", {"objective": "reg:pseudohubererror"}),
        ("number", {"objective": "reg:quantileerror", "quantile_alpha": [0.4, 0.5, 0.6]}),
        *(
            ("positive", {"objective": name})
            for name in ("reg:squaredlogerror", "count:poisson", "reg:gamma", "reg:tweedie")
        ),
        ("positive", {"objective": "survival:cox"}),
        ("fraction", {"objective": "reg:logistic"}),
        ("fraction", {"objective": "binary:logistic"}),
        ("binary", {"objective": "binary:logitraw", "base_score": 0.3}),
        ("number", {"booster": "dart", "rate_drop": 0.5}),
        ("number", {"num_parallel_tree": 3, "subsample": 0.5}),
        ("number", {"tree_method": "exact", "gamma": 8, "max_depth": 6}),
        ("number", {"grow_policy": "lossguide", "max_leaves": 20, "max_depth": 0}),
        ("columns", {}),
        ("columns", {"num_parallel_tree": 2, "subsample": 0.5}),
        ("columns", VECTORS),
    ],
)
def test_regressors_match_reference_at_and_near_every_threshold(path, kind, params):
    X, y = make_numeric_data()
    reference = xgboost.XGBRegressor(**SMALL_PARAMS | params).fit(X, make_target(y, kind))
    imported, rows = import_model(reference, path), make_split_rows(path, X)
    assert type(imported) is boostcore.XGBRegressor
    for data in rows, rows.astype(np.float32), sparse.csr_matrix(X):
        assert_close(imported.predict(data), reference.predict(data))
    rounds = {"iteration_range": (2, 5), "output_margin": True}
    assert_close(imported.predict(X, **rounds), reference.predict(X, **rounds))
    assert_close(
        import_model(reference, path.with_suffix(".ubj")).predict(rows), reference.predict(rows)
    )


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("binary", {}),
        ("binary", {"base_score": 1e-8}),
        ("binary", {"objective": "binary:hinge"}),
        ("binary", {"objective": "multi:softprob", "num_class": 2}),
        ("multiclass", {}),
        ("multiclass", {"objective": "multi:softmax"}),
        ("multiclass", {"booster": "dart", "rate_drop": 0.5}),
        ("multiclass", {"num_parallel_tree": 2, "subsample": 0.5}),
        ("multiclass", VECTORS),
        ("multilabel", {}),
        ("multilabel", VECTORS),
    ],
)
def test_classifiers_match_reference(path, kind, params):
    X, y = make_numeric_data()
    reference = xgboost.XGBClassifier(**SMALL_PARAMS, **params).fit(X, make_target(y, kind))
    imported = import_model(reference, path)
    assert_close(imported.predict_proba(X), reference.predict_proba(X))
    assert_close(imported.predict(X, output_margin=True), reference.predict(X, output_margin=True))
    labels = (
        reference.predict_proba(X).argmax(axis=1) if "num_class" in params else reference.predict(X)
    )
    assert np.array_equal(imported.predict(X), labels)


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:map", "rank:pairwise"])
def test_rankers_match_reference(path, objective):
    X, y = make_numeric_data()
    reference = xgboost.XGBRanker(objective=objective, **SMALL_PARAMS)
    imported = import_model(reference.fit(X, y > 1, qid=np.arange(N_ROWS) // 20), path)
    assert type(imported) is boostcore.XGBRanker
    assert_close(imported.predict(X), reference.predict(X))


def test_survival_times_match_reference(path):
    X, y = make_numeric_data()
    data = xgboost.DMatrix(X, label_lower_bound=np.exp(y), label_upper_bound=np.exp(y + 1))
    reference = xgboost.train({"objective": "survival:aft", "nthread": 1}, data, 4)
    assert_close(import_model(reference, path).predict(X), reference.predict(data))


@pytest.mark.parametrize("n_parallel", [1, 2])
def test_rounds_after_best_iteration_are_dropped(path, n_parallel):
    (X, y), (X_val, y_val) = make_numeric_data(), make_numeric_data(1)
    reference = xgboost.XGBClassifier(
        early_stopping_rounds=3, num_parallel_tree=n_parallel, n_jobs=1
    )
    reference.fit(
        X,
        make_target(y, "multiclass"),
        eval_set=[(X_val, make_target(y_val, "multiclass"))],
        verbose=False,
    )
    imported = import_model(reference, path)
    assert (imported.best_iteration, imported.best_score) == (
        reference.best_iteration,
        reference.best_score,
    )
    assert_close(imported.predict_proba(X), reference.predict_proba(X))


@pytest.mark.parametrize("max_cat_to_onehot", [1, 100])
def test_codes_may_be_large_negative_fractional_or_unseen(path, max_cat_to_onehot):
    X, y = make_numeric_data()
    X[::11, 4] = np.nan
    reference = xgboost.XGBRegressor(
        max_cat_to_onehot=max_cat_to_onehot, **SMALL_PARAMS, **CODES
    ).fit(X, y)
    imported, rows = import_model(reference, path), append_edge_case_codes(X)
    assert len(imported._model.categories)
    for data in rows, sparse.csr_matrix(rows):
        assert_close(imported.predict(data), reference.predict(data))


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_frame_is_matched_by_column_name_and_category(path, suffix):
    X, y = make_frame_data()
    reference = xgboost.XGBRegressor(enable_categorical=True, **SMALL_PARAMS).fit(X, y)
    imported, new = import_model(reference, path.with_suffix(suffix)), make_frame_data(1)[0]
    codes = new.assign(town=new["town"].cat.codes.replace(-1, np.nan), floor=new["floor"].cat.codes)
    new["town"] = new["town"].cat.set_categories(sorted(TOWNS))
    object_frame = new.astype({"town": object, "floor": int})
    for data in new, new.iloc[:, ::-1], object_frame, codes.to_numpy():
        assert_close(imported.predict(data), reference.predict(new))
    assert_close(
        imported.predict(object_frame.assign(town="Rome")),
        reference.predict(codes.assign(town=7).values),
    )


def test_explicit_zero_is_value_and_implicit_zero_is_missing(path):
    X, y = make_numeric_data()
    reference = xgboost.XGBRegressor(**SMALL_PARAMS).fit(sparse.csr_matrix(X), y)
    imported, stored = import_model(reference, path), sparse.csr_matrix(X)
    stored.data[::3] = 0
    for data in stored, stored.tocsc(), stored.toarray():
        assert_close(imported.predict(data), reference.predict(data))


@pytest.mark.parametrize("missing", [0.0, 3.0, 0.1])
def test_load_model_keeps_estimators_missing(path, missing):
    X, y = make_numeric_data()
    X[::5, 2], X[1::5, 2] = missing, np.nextafter(missing, 9)
    reference = xgboost.XGBRegressor(missing=missing, **SMALL_PARAMS, **CODES).fit(X, y)
    reference.save_model(path)
    imported = boostcore.XGBRegressor(missing=missing, n_jobs=1).load_model(path)
    assert imported.n_jobs == 1
    for data in X, X[:3], np.tile(X, (3, 1)), sparse.csr_matrix(X):
        assert_close(imported.predict(data), reference.predict(data))


def test_leaf_weight_equals_hessian_sum(path):
    X, y = make_numeric_data()
    weights = np.random.default_rng(0).random(N_ROWS)
    imported = import_model(
        xgboost.XGBRegressor(**SMALL_PARAMS).fit(X, y, sample_weight=weights), path
    )
    totals = [np.bincount(leaves, weights) for leaves in imported.apply(X).T]
    assert_close(imported._model.weight, np.concatenate(totals))


@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_linear_booster_is_rejected(path):
    reference = xgboost.XGBRegressor(booster="gblinear", n_estimators=2, n_jobs=1).fit(
        *make_numeric_data()
    )
    with pytest.raises(ValueError, match=r"model\.json' cannot be imported.*gblinear"):
        import_model(reference, path)


def test_non_ascii_categories_match_reference_or_raise(path):
    X, y = make_frame_data()
    X["town"] = X["town"].cat.rename_categories(["Malmö", "a", "東京", "b", "c", "Köln", "d"])
    reference = xgboost.XGBRegressor(enable_categorical=True, **SMALL_PARAMS).fit(X, y)
    imported = import_model(reference, path)
    assert_close(imported.predict(X), reference.predict(X))
    resorted = X.assign(town=X["town"].cat.set_categories(sorted(X["town"].cat.categories)))
    if json.loads(path.read_text())["version"] >= [3, 4]:
        assert_close(imported.predict(resorted), reference.predict(X))
    else:
        with pytest.raises(ValueError, match="must have the categories of training"):
            imported.predict(resorted)


def test_file_without_categories_uses_frame_codes(path):
    X, y = make_frame_data()
    reference = xgboost.XGBRegressor(enable_categorical=True, **SMALL_PARAMS).fit(X, y)
    document = json.loads(reference.get_booster().save_raw("json"))
    del get_ensemble(document)["cats"]
    path.write_text(json.dumps(document, indent=2))
    assert_close(boostcore.load(path).predict(X), reference.predict(X))
    with pytest.raises(TypeError, match=r"'town'.*has no categories for it"):
        boostcore.load(path).predict(X.astype({"town": object}))
    with pytest.raises(ValueError, match=r"'town'.*has 2 categories, but had at least"):
        boostcore.load(path).predict(X[1:3].assign(town=pd.Categorical(["Oslo", "Pune"])))


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
@pytest.mark.parametrize(
    ("dtype", "categories"),
    [
        ("uint8", [1, 100, 200, 255]),
        ("uint16", [80, 443, 40_000, 50_000]),
        ("uint32", [1, 2, 3_000_000_000, 4_000_000_000]),
        ("uint64", [1, 2**40, 2**62 + 1, 2**62 + 2]),
        *(
            (f"int{bits}", [-(2 ** (bits - 1)), -1, 0, 2 ** (bits - 1) - 1])
            for bits in (8, 16, 32, 64)
        ),
    ],
)
def test_integer_categories_of_every_dtype(path, suffix, dtype, categories):
    codes = np.arange(200) % 4
    X = pd.DataFrame({"port": pd.Categorical.from_codes(codes, pd.Index(categories, dtype))})
    reference = xgboost.XGBRegressor(enable_categorical=True, **SMALL_PARAMS).fit(X, 10.0 * codes)
    model = import_model(reference, path.with_suffix(suffix))
    for rows in X, X.astype(dtype), X[:4], X[:4].astype(dtype):
        assert_close(model.predict(rows), reference.predict(X[: len(rows)]))


def test_missing_set_after_import_changes_predictions(path):
    X, y = make_numeric_data()
    rows = np.nan_to_num(X, nan=999)
    reference = xgboost.XGBRegressor(missing=999, **SMALL_PARAMS).fit(rows, y)
    model = import_model(reference, path)
    unmarked = model.predict(rows)
    assert not np.allclose(unmarked, reference.predict(rows), atol=1e-3)
    assert_close(model.set_params(missing=999).predict(rows), reference.predict(rows))
    model.missing = np.nan
    assert_close(model.predict(rows), unmarked)
