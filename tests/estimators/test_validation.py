import pickle

import numpy as np
import pytest
import reference
from sklearn import metrics

from boostcore import BoostClassifier, BoostRegressor, LGBMClassifier, XGBClassifier

X, Y = reference.make_mixed_table(3000)
TRAIN, VAL = slice(2000), slice(2000, None)
WEIGHTS = np.random.default_rng(0).integers(3, size=1000)


def fit_with_validation(model, X, y, X_val, y_val):
    if type(model).__name__.startswith("Boost"):
        return model.fit(X, y, X_val=X_val, y_val=y_val)
    return model.fit(X, y, eval_set=[(X_val, y_val)])


def get_single_curve(model):
    (by_metric,) = model.evals_result_.values()
    (curve,) = by_metric.values()
    return curve


@pytest.mark.parametrize("family", ["Boost", "XGB", "LGBM"])
def test_model_is_truncated_to_best_round(regressor):
    y = Y + np.random.default_rng(0).normal(0, 2, len(Y))
    regressor.set_params(early_stopping_rounds=7)
    curve = get_single_curve(fit_with_validation(regressor, X[TRAIN], y[TRAIN], X[VAL], y[VAL]))
    n_best, stopped = regressor.n_iter_, regressor.predict(X)
    assert n_best == np.argmin(curve) + 1 == len(curve) - 7
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(regressor)).predict(X), stopped)

    regressor.set_params(early_stopping_rounds=None, n_estimators=n_best).fit(X[TRAIN], y[TRAIN])
    np.testing.assert_array_equal(regressor.predict(X), stopped)


@pytest.mark.parametrize("family", ["Boost", "XGB", "LGBM"])
def test_validation_that_only_gets_worse_keeps_one_round(classifier):
    x = np.repeat([0, 1], 50)
    classifier.set_params(early_stopping_rounds=10)
    fit_with_validation(classifier, x[:, None], x, x[:, None], 1 - x)
    assert (classifier.n_iter_, len(get_single_curve(classifier))) == (1, 11)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("rmse", metrics.root_mean_squared_error),
        ("mse", metrics.mean_squared_error),
        ("mae", metrics.mean_absolute_error),
    ],
)
def test_regression_metrics_match_predictions(name, function):
    model = BoostRegressor(n_estimators=9, eval_metric=name, categorical_features=[4, 5])
    model.fit(X[TRAIN], Y[TRAIN], X_val=X[VAL], y_val=Y[VAL], sample_weight_val=WEIGHTS)
    expected = function(Y[VAL], model.predict(X[VAL]), sample_weight=WEIGHTS)
    assert get_single_curve(model)[-1] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("thresholds", [[0], [0, 1]])
def test_classification_metrics_match_predictions(thresholds):
    y = np.array(["low", "mid", "top"])[np.digitize(Y, thresholds)]
    model = BoostClassifier(n_estimators=9, eval_metric=["log_loss", "error", "auc"])
    model.fit(X[TRAIN], y[TRAIN], X_val=X[VAL], y_val=y[VAL], sample_weight_val=WEIGHTS)
    p, weighted = model.predict_proba(X[VAL]), {"sample_weight": WEIGHTS}
    expected = {
        "log_loss": metrics.log_loss(y[VAL], p, **weighted),
        "error": 1 - model.score(X[VAL], y[VAL], **weighted),
        "auc": metrics.roc_auc_score(
            y[VAL], p if len(thresholds) > 1 else p[:, 1], multi_class="ovr", **weighted
        ),
    }
    last = {name: curve[-1] for name, curve in model.evals_result_["validation"].items()}
    assert last == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("unit", "weight"), [(2.0**490, 1e20), (2.0**-600, 1e-320)])
def test_stopping_does_not_depend_on_units(unit, weight):
    def fit_and_count_rounds(y, weights):
        model = BoostRegressor(n_estimators=300, learning_rate=0.5, early_stopping_rounds=3)
        model.fit(X[TRAIN], y[TRAIN], X_val=X[VAL], y_val=y[VAL], sample_weight_val=weights)
        return model.n_iter_

    assert (
        fit_and_count_rounds(Y * unit, np.full(1000, weight)) == fit_and_count_rounds(Y, None) > 1
    )


def test_eval_set_names_and_best_iteration_match_each_library():
    y = Y > 0
    sets = [(X[TRAIN], y[TRAIN]), (X[VAL], y[VAL])]
    xgb = XGBClassifier(early_stopping_rounds=3, eval_metric=["logloss", "auc"])
    curves = xgb.fit(*sets[0], eval_set=sets).evals_result()
    assert list(curves) == ["validation_0", "validation_1"]
    assert xgb.best_iteration == np.argmax(curves["validation_1"]["auc"])

    lgbm = LGBMClassifier(early_stopping_rounds=3).fit(*sets[0], eval_set=sets[1:])
    assert lgbm.best_iteration_ == np.argmin(lgbm.evals_result_["valid_0"]["binary_logloss"]) + 1
