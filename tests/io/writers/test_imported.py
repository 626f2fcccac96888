"""Exports models that LightGBM and XGBoost trained and boostcore imported."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from export_cases import BINARY, CLASSES, FRAME, POSITIVE, SIGNAL, get_trees
from optional_imports import import_onnxruntime

import boostcore

X = np.c_[
    FRAME["amount"].clip(-9, 9), FRAME["count"], FRAME["years"], FRAME["code"].astype(float) / 10
]
ODD_CODES = [-3, -1, -0.0, 0.5, 1.999, 31, 32, 70_000, np.nan]
TABLE = pd.DataFrame({
    "count": FRAME["count"],
    "colour": pd.Categorical(FRAME["colour"].replace("red", " red")),
    "code": pd.Categorical(FRAME["code"].astype("Int64")),
})  # fmt: skip
FRACTIONS, NUMBERED = POSITIVE / (1 + POSITIVE), pd.factorize(CLASSES)[0]


def load_from_lightgbm(path, X, y, **params):
    data = lightgbm.Dataset(X, y, categorical_feature=[3] if isinstance(X, np.ndarray) else "auto")
    lightgbm.train({"verbose": -1, "num_threads": 1, **params}, data, 8).save_model(path / "a.txt")
    return boostcore.load(path / "a.txt")


def load_from_xgboost(path, X, y, missing=np.nan, **params):
    types = [*"qqqc"] if isinstance(X, np.ndarray) else None
    reference_model = xgboost.XGBRegressor(
        n_estimators=8, n_jobs=1, enable_categorical=True, feature_types=types, missing=missing
    )
    reference_model.set_params(**params).fit(X, y).get_booster().save_model(path / "a.json")
    if np.isnan(missing):
        return boostcore.load(path / "a.json")
    return boostcore.XGBRegressor(missing=missing).load_model(path / "a.json")


def make_edge_case_rows(model):
    trees = get_trees(model)
    rows = [np.c_[X[:20, :3], np.full(20, code)] for code in ODD_CODES]
    for column in range(3):
        edges = trees.threshold[trees.column == column]
        values = np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), np.nan, 0]
        rows.append(np.resize(X, (len(values), 4)))
        rows[-1][:, column] = values
    return np.vstack([X, *rows])


def predict_values(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def assert_onnx_agrees(path, model, inputs, X):
    model.to_onnx(path / "b.onnx")
    *labels, numbers = import_onnxruntime().InferenceSession(path / "b.onnx").run(None, inputs)
    np.testing.assert_allclose(
        numbers, predict_values(model, X), rtol=1e-11, atol=1e-13, strict=True
    )
    assert all(np.array_equal(each, model.predict(X)) for each in labels)


def assert_lightgbm_agrees(path, model, inputs, X, **options):
    model.to_lightgbm(path / "b.txt", **options)
    predictions = lightgbm.Booster(model_file=path / "b.txt").predict(inputs, num_threads=1)
    expected = predict_values(model, X)
    expected = expected[:, 1] if expected.ndim > predictions.ndim else expected
    np.testing.assert_allclose(predictions, expected, rtol=1e-11, atol=1e-13, strict=True)


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (SIGNAL, {"reg_sqrt": True}),
        (SIGNAL, {"use_missing": False}),
        (SIGNAL, {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5}),
        (FRACTIONS, {"objective": "cross_entropy_lambda"}),
        (BINARY, {"objective": "binary", "sigmoid": 0.7}),
        (BINARY, {"objective": "multiclass", "num_class": 2}),
        (NUMBERED, {"objective": "multiclassova", "num_class": 4, "sigmoid": 1.3}),
    ],
)
def test_imported_lightgbm_models_export(tmp_path, y, params):
    model = load_from_lightgbm(tmp_path, X, y, **params)
    rows = np.r_[make_edge_case_rows(model), np.c_[X[:20, :3], np.full(20, -0.5)]]
    assert_onnx_agrees(tmp_path, model, {"X": rows}, rows)
    assert_lightgbm_agrees(tmp_path, model, rows, rows)


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (SIGNAL, {"num_parallel_tree": 2}),
        (FRACTIONS, {"objective": "reg:logistic"}),
        (np.c_[SIGNAL, POSITIVE], {"multi_strategy": "multi_output_tree"}),
    ],
)
def test_imported_xgboost_models_export(tmp_path, y, params):
    model = load_from_xgboost(tmp_path, X, y, **params)
    rows = np.r_[make_edge_case_rows(model), [[0, 0, 1, -0.5], [0, 0, 1, 2.9999999999]]]
    assert_onnx_agrees(tmp_path, model, {"X": rows}, rows)
    rows = np.where(abs(rows) < 1e-35, 0, rows)[:-2]
    filled = np.c_[rows[:, :3], np.nan_to_num(rows[:, 3], nan=99)]
    assert_lightgbm_agrees(tmp_path, model, filled, rows, missing_level=99)


@pytest.mark.parametrize(
    ("read", "params", "cause"),
    [
        (load_from_lightgbm, {"zero_as_missing": True}, "missing=0"),
        (load_from_xgboost, {"missing": 2.0}, "missing=2"),
        (load_from_xgboost, {"objective": "binary:hinge"}, "hinge"),
    ],
)
def test_onnx_only_features_raise_for_lightgbm(tmp_path, read, params, cause):
    model = read(tmp_path, X, BINARY * 1, **params)
    rows = np.r_[make_edge_case_rows(model), X + 1e-36, X + 1e-9]
    assert_onnx_agrees(tmp_path, model, {"X": rows}, rows)
    with pytest.raises(ValueError, match=cause):
        model.to_lightgbm(tmp_path / "b.txt")


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("read", [load_from_lightgbm, load_from_xgboost])
def test_frame_categories_are_preserved(tmp_path, read, is_ordered):
    codes = pd.Categorical(TABLE["code"].dropna().astype(int), ordered=is_ordered)
    model = read(
        tmp_path, TABLE.dropna(subset="code").assign(code=codes), SIGNAL[TABLE["code"].notna()]
    )
    colours = np.resize(
        np.array([" red", "red", "NA", None, "sky blue", "pink", "None"]), len(TABLE)
    )
    rows = TABLE.assign(colour=pd.Categorical(colours), code=pd.Categorical(X[:, 3] * 20))
    inputs = {
        "count": X[:, 1],
        "colour": np.where(pd.isna(colours), "", colours),
        "code": X[:, 3] * 20,
    }
    assert_onnx_agrees(tmp_path, model, inputs, rows)
    if read is load_from_lightgbm:
        assert_lightgbm_agrees(tmp_path, model, rows, rows)
    else:
        filled = {name: rows[name].cat.add_categories(-1).fillna(-1) for name in ("colour", "code")}
        assert_lightgbm_agrees(tmp_path, model, rows.assign(**filled), rows, missing_level=-1)


def test_unassigned_category_lists_raise_for_onnx(tmp_path):
    sizes = pd.Categorical.from_codes(BINARY * 1, ["small", "large"], ordered=True)
    model = load_from_lightgbm(tmp_path, pd.DataFrame({"a": FRAME["flag"] * 1, "b": sizes}), SIGNAL)
    with pytest.raises(ValueError, match="does not say which columns"):
        model.to_onnx(tmp_path / "b.onnx")
