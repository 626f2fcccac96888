import reprlib

import numpy as np
import pytest
from sklearn import config_context
from sklearn.exceptions import NotFittedError

import boostcore
from boostcore import BoostClassifier, BoostRegressor, LGBMClassifier, LGBMRegressor, XGBRegressor
from boostcore._estimators.params import get_declarations

X = np.random.default_rng(0).normal(size=(60, 3))
Y = (X[:, 0] > 0).astype(int)
NAMES = [name for name in boostcore.__all__ if name.endswith(("Classifier", "Regressor", "Ranker"))]
BOOSTERS = [getattr(boostcore, name) for name in NAMES if not name.startswith("Ada")]


def fit_model(estimator_class, **params):
    queries = {"qid": np.arange(60) // 6} if estimator_class.__name__.endswith("Ranker") else {}
    has_n_estimators = "n_estimators" in params or {*params} & {
        *list_n_estimators_aliases(estimator_class)
    }
    return estimator_class(**({} if has_n_estimators else {"n_estimators": 2}), **params).fit(
        X, Y, **queries
    )


def list_n_estimators_aliases(estimator_class):
    canonical_names = get_declarations(estimator_class, "alias_of")
    canonical = canonical_names.get("n_estimators", "n_estimators")
    return [canonical, *(alias for alias, name in canonical_names.items() if name == canonical)]


def list_param_names(estimator_class):
    return sorted(
        set(estimator_class().get_params()) - {"name", "train_dir"}
    )  # which take any string


@pytest.mark.parametrize("value", ["nonsense", np.nan, np.inf, 1j, object(), {"a": 1}])
@pytest.mark.parametrize("estimator_class", BOOSTERS)
def test_invalid_value_error_names_parameter(estimator_class, value):
    for name in list_param_names(estimator_class):
        if (name, value) != ("missing", np.nan):
            with pytest.raises((ValueError, TypeError), match=name):
                fit_model(estimator_class, **{name: value})


@pytest.mark.filterwarnings("ignore:.* is ignored")
@pytest.mark.parametrize(
    "value", [-(10**400), -1, 0, 1e-320, 1, 2, 2**31 - 1, 1e308, 10**400], ids=reprlib.repr
)
@pytest.mark.parametrize(
    "estimator_class",
    [
        estimator_class
        for estimator_class in BOOSTERS
        if "Classifier" not in estimator_class.__name__
    ],
)
def test_extreme_value_gives_finite_model_or_error_naming_parameter(estimator_class, value):
    for name in set(list_param_names(estimator_class)) - {
        "n_estimators",
        *list_n_estimators_aliases(estimator_class),
    }:
        try:
            outcome = fit_model(estimator_class, **{name: value}).predict(X)
        except (ValueError, TypeError) as error:
            outcome = str(error)
        assert name in outcome if isinstance(outcome, str) else np.isfinite(outcome).all(), name


def test_diverging_fit_raises():
    with pytest.raises(ValueError, match="learning_rate"):
        BoostRegressor(learning_rate=50, n_estimators=500).fit(X, Y)


def test_error_includes_value_and_range():
    with pytest.raises(ValueError, match="max_bins must be an integer from 2 to 65535; got 1"):
        BoostRegressor(max_bins=1).fit(X, Y)


def test_other_library_param_error_suggests_native_name():
    with pytest.raises(TypeError, match=r"'num_leaves'.*'max_leaves'"):
        BoostRegressor(num_leaves=5)
    with pytest.raises(ValueError, match=r"'gamma'.*'min_split_gain'"):
        BoostClassifier().set_params(gamma=5)
    with pytest.raises(TypeError, match="max_leafs"):
        BoostRegressor(max_leafs=5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y[:-1]}, "X has 60 rows, but y has 59"),
        ({"y": Y[:-1], "sample_weight": np.ones(60)}, "59"),
        ({"X": X[:, 0]}, "Reshape"),
        ({"X": X[:0], "y": Y[:0]}, "0 sample"),
        ({"X": X[:, :0]}, "0 feature"),
        ({"sample_weight": np.ones(59)}, "sample_weight"),
        ({"sample_weight": np.full(60, 1e308)}, "sample_weight"),
        ({"X_val": X}, "both X_val and y_val"),
        ({"X_val": X[:5], "y_val": Y}, "X_val has 5 rows, but y_val has 60"),
        ({"X_val": X[:0], "y_val": Y[:0]}, "X_val has 0 rows"),
        ({"X_val": X[:, :2], "y_val": Y}, "X_val.*2 features"),
        ({"X_val": X, "y_val": Y, "sample_weight_val": [1]}, "sample_weight_val has 1"),
    ],
)
@pytest.mark.parametrize("estimator", [BoostClassifier, BoostRegressor])
def test_invalid_shape_raises(estimator, arguments, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(**{"X": X, "y": Y} | arguments)


@pytest.mark.parametrize("estimator", [XGBRegressor, LGBMRegressor])
def test_malformed_eval_set_raises(estimator):
    with pytest.raises(TypeError, match="eval_set must be a list of"):
        estimator().fit(X, Y, eval_set=[X, Y])


@pytest.mark.parametrize(
    "value", [[(np.arange(900), np.arange(90))] * 99, [0.5] * 9999, "a" * 9999]
)
def test_error_truncates_long_value(value):
    with pytest.raises(ValueError, match=r"(?s)max_depth must be .*; got .*\.\.\.") as caught:
        fit_model(BoostRegressor, max_depth=value)
    assert len(str(caught.value)) < 2000


def test_categorical_error_uses_library_param_name():
    with pytest.raises(ValueError, match="categorical_feature has 9"):
        LGBMRegressor(categorical_feature=[9]).fit(X, Y)
    with pytest.raises(ValueError, match="feature_types needs one"):
        XGBRegressor(feature_types=["c"]).fit(X, Y)


def test_binary_objective_rejects_multiclass_target():
    with pytest.raises(ValueError, match="objective is 'binary', but y has 3 classes"):
        LGBMClassifier(objective="binary").fit(X, np.arange(60) % 3)


@pytest.mark.parametrize(
    ("estimator_class", "hint"),
    [
        (BoostRegressor, "X_val and y_val to fit, or set validation"),
        (boostcore.AdaBoostRegressor, "X_val and y_val to fit."),
        (XGBRegressor, "eval_set"),
        (LGBMRegressor, "eval_set"),
    ],
)
def test_early_stopping_needs_validation_data(estimator_class, hint):
    with pytest.raises(
        ValueError, match=f"early_stopping_rounds needs validation data. Pass {hint}"
    ):
        fit_model(estimator_class, early_stopping_rounds=5)


def test_early_stopping_callback_needs_validation_data():
    with pytest.raises(ValueError, match=r"callback needs validation data\. Pass eval_set"):
        boostcore.CatBoostRegressor().fit(X, Y, callbacks=[boostcore.early_stopping(5)])


@pytest.mark.parametrize(
    ("class_name", "argument", "hint"),
    [
        ("BoostClassifier", "eval_set", "use X_val and y_val"),
        ("AdaBoostRegressor", "eval_set", "use X_val and y_val"),
        ("GradientBoostingRegressor", "eval_set", "constructor parameter validation_fraction"),
        ("BoostRanker", "group", "use qid, with the query id of each row"),
        ("BoostRanker", "eval_group", "use qid_val"),
        ("BoostRegressor", "cat_features", "constructor parameter categorical_features"),
        ("XGBRegressor", "X_val", "use eval_set"),
        ("XGBRanker", "early_stopping_rounds", "Pass it to the constructor"),
        ("LGBMRegressor", "base_margin", "use init_score"),
        ("CatBoostClassifier", "X_val", "use eval_set"),
    ],
)
def test_fit_names_equivalent_of_unknown_argument(class_name, argument, hint):
    with pytest.raises(TypeError, match=f"{class_name}.fit has no argument '{argument}'.*{hint}"):
        getattr(boostcore, class_name)().fit(X, Y, **{argument: [(X, Y)]})


def test_argument_hints_are_not_routable_metadata():
    with config_context(enable_metadata_routing=True):
        model = BoostRegressor().set_fit_request(X_val=True)
        assert model.get_metadata_routing().consumes("fit", ["X_val", "eval_set"]) == {"X_val"}
        with pytest.raises(TypeError, match="eval_set"):
            model.set_fit_request(eval_set=True)


def test_failed_fit_leaves_estimator_unchanged(regressor):
    with pytest.raises(NotFittedError):
        regressor.predict(X)
    expected = regressor.fit(X, Y).predict(X)
    with pytest.raises(ValueError, match="y"):
        regressor.fit(X[:, :2], np.full(60, np.nan))
    np.testing.assert_array_equal(regressor.predict(X), expected)


@pytest.mark.parametrize(
    ("rows", "message"),
    [([[1], [1]], "is constant"), ([[2**60], [2**60 + 1], [0]], r"beyond 2\*\*53")],
)
def test_warning_is_attributed_to_caller(regressor, rows, message):
    with pytest.warns(UserWarning, match=message) as caught:
        regressor.fit(rows, np.arange(len(rows)))
    assert {warning.filename for warning in caught} == {__file__}
