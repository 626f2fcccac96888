"""An imported model supports the same operations as a fitted estimator."""

import pickle
import subprocess
import sys

import lightgbm
import numpy as np
import pytest
import xgboost
from optional_imports import import_onnxruntime
from reference_data import import_model, make_frame_data, make_numeric_data, make_target
from scipy import sparse
from sklearn.metrics import log_loss, mean_squared_error

import boostcore

LIGHTGBM_PARAMS = {"n_estimators": 5, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1}
XGBOOST_PARAMS = {"n_estimators": 5, "enable_categorical": True, "n_jobs": 1}
REFERENCE_FACTORIES = {
    "LGBMRegressor": lambda **params: lightgbm.LGBMRegressor(**LIGHTGBM_PARAMS, **params),
    "LGBMClassifier": lambda **params: lightgbm.LGBMClassifier(**LIGHTGBM_PARAMS, **params),
    "XGBRegressor": lambda **params: xgboost.XGBRegressor(**XGBOOST_PARAMS, **params),
    "XGBClassifier": lambda **params: xgboost.XGBClassifier(**XGBOOST_PARAMS, **params),
}
RANDOM_FOREST_PARAMS = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def predict_outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def continue_training(init_model, X, y, **arguments):
    name = "xgb_model" if type(init_model).__name__.startswith("XGB") else "init_model"
    continued = type(init_model)(**init_model.get_params()).set_params(n_estimators=5)
    return continued.fit(X, y, **{name: init_model}, **arguments)


def predict_first_rounds(model, X):
    is_lightgbm = type(model).__name__.startswith("LGBM")
    rounds = {"num_iteration": 5} if is_lightgbm else {"iteration_range": (0, 5)}
    return getattr(model, "predict_proba", model.predict)(X, **rounds)


@pytest.mark.parametrize(
    ("name", "kind", "params"),
    [
        ("LGBMRegressor", "number", {"reg_sqrt": True, "zero_as_missing": True}),
        (
            "LGBMRegressor",
            "fraction",
            {"objective": "cross_entropy_lambda", **RANDOM_FOREST_PARAMS},
        ),
        ("LGBMClassifier", "multiclass", {"objective": "multiclassova", "sigmoid": 2}),
        ("XGBClassifier", "binary", {"objective": "binary:hinge", "num_parallel_tree": 2}),
        ("XGBClassifier", "binary", {"objective": "multi:softprob", "num_class": 2}),
        ("XGBClassifier", "multilabel", {}),
    ],
)
def test_imported_model_supports_save_pickle_and_explain(path, name, kind, params):
    X, y = make_frame_data()
    imported = import_model(REFERENCE_FACTORIES[name](**params).fit(X, make_target(y, kind)), path)
    imported.save(path := path.with_suffix(".boost"))
    for restored in boostcore.load(path), pickle.loads(pickle.dumps(imported)):
        assert np.array_equal(predict_outputs(restored, X), predict_outputs(imported, X))
        assert np.array_equal(predict_first_rounds(restored, X), predict_outputs(imported, X))
    explanation = imported.explain(X[:20])
    raw = imported.predict(X[:20], **{"raw_score" if "LGBM" in name else "output_margin": True})
    np.testing.assert_allclose(explanation.values.sum(1) + explanation.base_values, raw, atol=1e-9)


@pytest.mark.parametrize("library", ["LGBM", "XGB"])
@pytest.mark.parametrize("kind", ["number", "binary", "multiclass"])
def test_imported_model_supports_continued_training(path, library, kind):
    X, y = make_frame_data()
    y, is_regression = make_target(y, kind), kind == "number"
    init_model = import_model(
        REFERENCE_FACTORIES[library + ("Regressor" if is_regression else "Classifier")]().fit(X, y),
        path,
    )
    continued, loss = (
        continue_training(init_model, X, y),
        mean_squared_error if is_regression else log_loss,
    )
    assert loss(y, predict_outputs(continued, X)) < 0.9 * loss(y, predict_outputs(init_model, X))
    assert np.array_equal(predict_first_rounds(continued, X), predict_outputs(init_model, X))


def test_native_estimator_accepts_imported_init_model(path):
    X, y = make_frame_data()
    init_model = import_model(REFERENCE_FACTORIES["LGBMRegressor"]().fit(X, y), path)
    continued = boostcore.BoostRegressor(n_estimators=20).fit(X, y, init_model=init_model)
    assert continued.score(X, y) > init_model.score(X, y) + 0.1


@pytest.mark.parametrize(
    ("name", "params"), [("XGBRegressor", {}), ("LGBMRegressor", {"zero_as_missing": True})]
)
def test_continued_training_treats_implicit_zeros_as_missing(path, name, params):
    X, y = make_numeric_data()
    init_model = import_model(
        REFERENCE_FACTORIES[name](**params).fit(sparse.csr_matrix(X), y), path
    )
    masked = np.where(X == 0, np.nan, X)
    continued = continue_training(init_model, sparse.csr_matrix(X), y)
    assert np.array_equal(continued.predict(sparse.csr_matrix(X)), continued.predict(masked))
    assert np.array_equal(
        continued.predict(masked), continue_training(init_model, masked, y).predict(masked)
    )


def test_wide_sparse_matrix_is_not_densified(path):
    X, y = make_numeric_data()
    wide = sparse.csr_array(X)
    wide.resize(len(X), 20_000)
    imported = import_model(REFERENCE_FACTORIES["XGBRegressor"]().fit(wide, y), path)
    expected = imported.predict(wide)
    wide.resize(2_000_000, 20_000)  # 320 GB, if dense
    assert np.array_equal(imported.predict(wide)[: len(X)], expected)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("LGBMRegressor", {"objective": "quantile", "alpha": 0.2}),
        ("LGBMRegressor", {"objective": "tweedie", "tweedie_variance_power": 1.2}),
        ("XGBRegressor", {"objective": "reg:tweedie", "tweedie_variance_power": 1.2}),
        ("XGBRegressor", {"objective": "reg:pseudohubererror", "huber_slope": 2.2}),
        ("XGBRegressor", {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}),
    ],
)
def test_objective_parameters_are_imported(path, name, params):
    X, y = make_numeric_data()
    imported = import_model(REFERENCE_FACTORIES[name](**params).fit(X, np.exp(y / 3)), path)
    assert {key: imported.get_params()[key] for key in params} == params
    assert continue_training(imported, X, np.exp(y / 3)).n_iter_ == 10


def test_base_margin_replaces_base_score(path):
    X, y = make_numeric_data()
    y, margin = np.exp(y / 3), X[:, 2] / 2
    reference = REFERENCE_FACTORIES["XGBRegressor"](objective="count:poisson", base_score=3)
    imported = import_model(reference.fit(X, y, base_margin=margin), path)
    expected = reference.predict(X, base_margin=margin)
    np.testing.assert_allclose(imported.predict(X, base_margin=margin), expected, rtol=1e-5)
    np.testing.assert_allclose(imported.predict(X), reference.predict(X), rtol=1e-5)

    np.testing.assert_allclose(imported.predict(X[:2], base_margin=margin[:2]), expected[:2], 1e-5)

    continued = continue_training(imported, X, y, base_margin=margin)
    first = continued.predict(X, base_margin=margin, iteration_range=(0, 5))
    np.testing.assert_allclose(first, expected, rtol=1e-5)
    with pytest.raises(ValueError, match="has an offset"):
        continued.predict(X)
    continued.to_onnx(path)
    session = import_onnxruntime().InferenceSession(path)
    (exported,) = session.run(None, {"X": X, "offset": margin})
    np.testing.assert_allclose(exported, continued.predict(X, base_margin=margin))


def test_init_score_is_added_to_predictions(path):
    X, y = make_numeric_data()
    reference = REFERENCE_FACTORIES["LGBMRegressor"]().fit(X, y, init_score=X[:, 2].copy())
    imported = import_model(reference, path)
    np.testing.assert_allclose(
        imported.predict(X, init_score=X[:, 2]), reference.predict(X) + X[:, 2]
    )


@pytest.mark.parametrize(
    "importance_type", ["weight", "gain", "total_gain", "cover", "total_cover"]
)
def test_importances_match_xgboost(path, importance_type):
    X, y = make_frame_data()
    reference = REFERENCE_FACTORIES["XGBClassifier"](importance_type=importance_type).fit(
        X, make_target(y, "multiclass")
    )
    imported = import_model(reference, path).set_params(importance_type=importance_type)
    np.testing.assert_allclose(
        imported.feature_importances_, reference.feature_importances_, rtol=1e-5
    )


def test_load_model_receiver_determines_task_of_logistic_model(path):
    X, y = make_numeric_data()
    reference = REFERENCE_FACTORIES["LGBMRegressor"](objective="binary").fit(X, y > 0)
    reference.booster_.save_model(path)
    np.testing.assert_allclose(
        boostcore.LGBMRegressor().load_model(path).predict(X), reference.predict(X)
    )
    assert boostcore.LGBMClassifier().load_model(path).classes_.tolist() == [0, 1]
    with pytest.raises(TypeError, match="holds a LGBMClassifier, not a XGBClassifier"):
        boostcore.XGBClassifier().load_model(path)


def test_refit_and_load_model_discard_imported_random_forest_state(path):
    X, y = make_numeric_data()
    imported = import_model(
        REFERENCE_FACTORIES["LGBMRegressor"](**RANDOM_FOREST_PARAMS).fit(X, y), path
    )
    fresh = boostcore.LGBMRegressor(n_estimators=8).fit(X, y)
    fresh.save(path := path.with_suffix(".boost"))
    refitted = pickle.loads(pickle.dumps(imported)).set_params(boosting_type="gbdt").fit(X, y)
    for model in imported.load_model(path), refitted:
        assert np.array_equal(predict_first_rounds(model, X), predict_first_rounds(fresh, X))


def test_neither_library_is_imported(tmp_path):
    paths = [tmp_path / "lightgbm.txt", tmp_path / "xgboost.json"]
    for name, path in zip(["LGBMRegressor", "XGBRegressor"], paths, strict=True):
        import_model(REFERENCE_FACTORIES[name]().fit(*make_numeric_data()), path)
    code = "import sys, boostcore; [boostcore.load(path) for path in sys.argv[1:]]\n"
    code += "print({'lightgbm', 'xgboost'} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    assert result.stdout == "set()\n", result.stderr
