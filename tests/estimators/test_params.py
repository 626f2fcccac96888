"""Parameters that are inherited, integral floats, or not applicable to a fit."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import boostcore
from boostcore import (
    AdaBoostClassifier,
    BoostRegressor,
    CatBoostRegressor,
    GradientBoostingRegressor,
    LGBMClassifier,
    LGBMRanker,
    LGBMRegressor,
    XGBClassifier,
    XGBRanker,
    XGBRegressor,
)

X = np.random.default_rng(0).normal(size=(120, 3))
Y = (X[:, 0] + X[:, 1] > 0).astype(int)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
ESTIMATOR_CLASSES = [
    getattr(boostcore, name)
    for name in boostcore.__all__
    if name.endswith(("Classifier", "Regressor", "Ranker"))
]


def fit_model(estimator_class, X=X, **params):
    queries = {"qid": np.arange(120) // 6} if estimator_class.__name__.endswith("Ranker") else {}
    return estimator_class(**{"n_estimators": 2} | params).fit(X, Y, **queries)


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_clone_of_subclass_keeps_inherited_params(estimator_class):
    class Tagged(estimator_class):
        def __init__(self, *, tag="a", **kwargs):
            super().__init__(**kwargs)
            self.tag = tag

    model = clone(Tagged(tag="b", n_estimators=3).set_params(learning_rate=0.5))
    expected = estimator_class(n_estimators=3, learning_rate=0.5).get_params() | {"tag": "b"}
    assert type(model) is Tagged
    np.testing.assert_equal(model.get_params(), expected)


def test_clone_of_subclass_that_fixes_param():
    class Stumps(XGBRegressor):
        def __init__(self, **kwargs):
            super().__init__(max_depth=1, **kwargs)

    class Tagged(Stumps):
        def __init__(self, tag="a", **kwargs):
            super().__init__(**kwargs)
            self.tag = tag

    model = Tagged("b", n_estimators=3, monotone_constraints=[1, 0, 0]).fit(X, Y)
    cloned = clone(model)
    assert not hasattr(cloned, "n_iter_")
    assert cloned.tag == "b"
    assert cloned.monotone_constraints is not model.monotone_constraints
    np.testing.assert_array_equal(cloned.fit(X, Y).predict(X), model.predict(X))


@pytest.mark.filterwarnings("ignore:.* is ignored")
@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_every_integer_param_accepts_integral_float(estimator_class):
    accepted_names = []
    for name in estimator_class().get_params():
        try:
            expected = fit_model(estimator_class, **{name: 2}).predict(X)
        except (ValueError, TypeError):
            continue
        if name not in ("exposure", "groups", "qid"):  # columns, for which 2.0 could be a name
            actual = fit_model(estimator_class, **{name: 2.0}).predict(X)
            np.testing.assert_array_equal(actual, expected, err_msg=name)
            accepted_names.append(name)
    assert {"n_estimators", "random_state"} < set(accepted_names)


def test_integral_floats_in_arguments_and_numpy_types():
    xgb, lgbm = fit_model(XGBRegressor, max_depth=np.float32(5)), fit_model(LGBMRegressor)
    catboost = fit_model(CatBoostRegressor)
    for model, actual in [
        (xgb, xgb.predict(X, iteration_range=(0.0, 1.0))),
        (lgbm, lgbm.predict(X, start_iteration=0.0, num_iteration=1.0)),
        (catboost, catboost.predict(X, ntree_end=1.0)),
    ]:
        np.testing.assert_array_equal(actual, next(model.staged_predict(X)))
    assert fit_model(GradientBoostingRegressor, max_features=1.0).max_features_ == 3
    with pytest.raises(ValueError, match=r"max_depth must be an integer .*; got 5\.5"):
        fit_model(XGBRegressor, max_depth=5.5)


@pytest.mark.parametrize(
    ("estimator_class", "name", "value", "reason"),
    [
        (XGBRegressor, "device", "cuda", "runs on the CPU"),
        (XGBRanker, "device", "cuda:1", "runs on the CPU"),
        (XGBRegressor, "gpu_id", 0, "runs on the CPU"),
        (XGBRegressor, "tree_method", "gpu_hist", "runs on the CPU"),
        (XGBRegressor, "tree_method", "exact", "histograms"),
        (XGBRegressor, "predictor", "gpu_predictor", "runs on the CPU"),
        (XGBRegressor, "tweedie_variance_power", 1.2, "reg:tweedie"),
        (XGBRegressor, "quantile_alpha", 0.9, "reg:quantileerror"),
        (XGBRegressor, "huber_slope", 3, "reg:pseudohubererror"),
        (LGBMRegressor, "device", "gpu", "runs on the CPU"),
        (LGBMClassifier, "device_type", "CUDA", "runs on the CPU"),
        (LGBMRegressor, "subsample_for_bin", 50, "200000 rows"),
        (LGBMRegressor, "use_quantized_grad", True, "precision"),
        (LGBMRegressor, "alpha", 0.1, "'huber' or 'quantile'"),
        (LGBMRegressor, "poisson_max_delta_step", 1, "poisson"),
        (LGBMRegressor, "tweedie_variance_power", 1.2, "tweedie"),
        (CatBoostRegressor, "task_type", "GPU", "runs on the CPU"),
        (CatBoostRegressor, "used_ram_limit", "2gb", "not limited"),
        (CatBoostRegressor, "min_data_in_leaf", 50, "Depthwise"),
        (BoostRegressor, "tweedie_power", 1.2, "tweedie"),
        (GradientBoostingRegressor, "alpha", 0.1, "'huber' or 'quantile'"),
        (AdaBoostClassifier, "margin_penalty", 0.1, "parameterized"),
    ],
)
def test_ignored_value_is_reported(estimator_class, name, value, reason):
    with pytest.warns(UserWarning, match=f"{name}={value!r} is ignored: .*{reason}") as caught:
        model = fit_model(estimator_class, **{name: value})
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_array_equal(model.predict(X), fit_model(estimator_class).predict(X))


def test_ranking_param_under_custom_objective_is_reported():
    with pytest.warns(UserWarning, match="sigmoid=2 is ignored"):
        fit_model(LGBMRanker, objective=lambda y, raw: (raw - y, np.ones(len(y))), sigmoid=2)


@pytest.mark.parametrize(
    ("estimator_class", "params"),
    [
        (XGBRegressor, {"device": "cpu", "tree_method": "hist", "gpu_id": -1, "verbosity": 0}),
        (XGBRegressor, {"huber_slope": 3, "eval_metric": "mphe"}),
        (LGBMRegressor, {"subsample_for_bin": 200_000, "tree_learner": "data", "silent": "warn"}),
        (LGBMRegressor, {"alpha": 0.1, "metric": "quantile"}),
        (CatBoostRegressor, {"task_type": "CPU", "devices": "0:1", "nan_mode": "Forbidden"}),
        (BoostRegressor, {"tweedie_power": 1.2, "eval_metric": "tweedie_deviance"}),
    ],
)
def test_supported_value_is_not_reported(estimator_class, params):
    model = fit_model(estimator_class, **params)
    np.testing.assert_array_equal(model.predict(X), fit_model(estimator_class).predict(X))


@pytest.mark.parametrize("estimator_class", [XGBRegressor, LGBMRegressor])
def test_unknown_device_is_error(estimator_class):
    with pytest.raises(ValueError, match=r"device must be 'cpu', .*; got 'banana'"):
        fit_model(estimator_class, device="banana")


@pytest.mark.parametrize(
    ("convert", "column"), [(np.asarray, "1"), (sparse.csr_array, "1"), (pd.DataFrame, "'b'")]
)
def test_nan_mode_applies_to_missing_numbers(convert, column):
    data = convert(FRAME.assign(b=FRAME["b"].where(FRAME.index != 7)))
    with pytest.raises(ValueError, match=f"Column {column} of X has missing values.*'Forbidden'"):
        fit_model(CatBoostRegressor, data, nan_mode="Forbidden")
    with pytest.warns(UserWarning, match="nan_mode='Max' is ignored"):
        fit_model(CatBoostRegressor, data, nan_mode="Max")


def test_nan_mode_allows_missing_category():
    data = FRAME.assign(d=["u", "v", None] * 40)
    assert fit_model(CatBoostRegressor, data, nan_mode="Forbidden").n_iter_ == 2


def test_metric_period_sets_print_period(capsys):
    CatBoostRegressor(iterations=6, metric_period=4).fit(X, Y, eval_set=(X, Y))
    assert [line[:3] for line in capsys.readouterr().out.splitlines()] == ["[0]", "[4]", "[5]"]
    with pytest.warns(UserWarning, match="plot=True is ignored"):
        CatBoostRegressor(iterations=1).fit(X, Y, plot=True)


@pytest.mark.parametrize("names", [["x", "y", "z"], ["c", "a", "b"]])
@pytest.mark.parametrize(
    ("estimator_class", "method"),
    [
        (XGBRegressor, "predict"),
        (XGBClassifier, "predict_proba"),
        (LGBMRegressor, "predict"),
        (LGBMClassifier, "predict_proba"),
    ],
)
def test_validate_features_false_matches_columns_by_position(estimator_class, method, names):
    data = FRAME.assign(b=np.where(X[:, 1] > 0, "high", "low"))
    predict, renamed = (
        getattr(fit_model(estimator_class, data), method),
        data.set_axis(names, axis=1),
    )
    np.testing.assert_array_equal(predict(renamed, validate_features=False), predict(data))
    with pytest.raises(ValueError, match="X has 2 features"):
        predict(renamed.iloc[:, :2], validate_features=False)


def test_validate_features_false_allows_missing_qid_column():
    model = XGBRanker(n_estimators=2).fit(FRAME.assign(qid=np.arange(120) // 6), Y)
    renamed = FRAME.add_prefix("new_")
    actual = model.predict(renamed, validate_features=False)
    np.testing.assert_array_equal(actual, model.predict(FRAME))
    with pytest.raises(ValueError, match="renamed"):
        model.predict(renamed)
