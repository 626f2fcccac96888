"""Losses, offsets, exposure, class weights and multi-output targets, through the public API."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.model_selection import cross_val_score

from boostcore import (
    BoostClassifier,
    BoostRegressor,
    GradientBoostingRegressor,
    LGBMClassifier,
    LGBMRegressor,
    XGBClassifier,
    XGBRegressor,
)

STEP = np.repeat([0.0, 1.0], 50)
X_STEP, X_ENDPOINTS = STEP[:, None], np.c_[[0.0, 1.0]]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 3))
Y = X[:, 0] + RNG.normal(size=1000)
FAST = {"n_estimators": 100, "learning_rate": 0.3}
WITH_TREE_FOR_EACH_OUTPUT = ["Boost", "XGB", "LGBM", "GradientBoosting"]


class Logistic:
    link = "logit"

    def gradient(self, y, raw):
        return expit(raw) - y

    def hessian(self, y, raw):
        return expit(raw) * expit(-raw)


def logistic(y, raw):
    return Logistic().gradient(y, raw), Logistic().hessian(y, raw)


@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]
)
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_every_loss_learns_step_in_any_unit(loss, unit):
    y = unit * (10 + 10 * STEP)
    model = BoostRegressor(loss=loss, **FAST).fit(X_STEP, y, X_val=X_STEP, y_val=y)
    assert model.predict(X_ENDPOINTS) / unit == pytest.approx([10, 20], rel=1e-4)
    (curve,) = model.evals_result_["validation"].values()
    assert curve[-1] < curve[0]


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (BoostRegressor(loss="poisson", **FAST), "offset"),
        (XGBRegressor(objective="count:poisson", **FAST), "base_margin"),
        (LGBMRegressor(objective="poisson", **FAST), "init_score"),
    ],
)
def test_offset_is_required_at_prediction(model, name):
    y, offset = np.full(100, 20), np.full(100, np.log(10))
    model.fit(X_STEP, y, **{name: offset})
    assert model.predict(X_STEP, **{name: offset}) == pytest.approx(y, rel=1e-4)
    assert list(model.staged_predict(X_STEP, offset=0 * y))[-1] == pytest.approx(y / 10, rel=1e-4)
    for method in model.predict, model.staged_predict, partial(model.score, y=y):
        with pytest.raises(ValueError, match=f"has an offset.*Pass {name}"):
            method(X_STEP)
    with pytest.raises(ValueError, match=f"X has 2 rows, but {name}.* has 100"):
        model.predict(X_ENDPOINTS, offset=offset)
    with pytest.raises(ValueError, match="has no offset"):
        model.fit(X_STEP, y).predict(X_STEP, offset=offset)


def test_offset_equals_subtracting_from_target():
    offset, model = 5 * X[:, 1], BoostRegressor(n_estimators=20)
    weights = np.arange(len(Y)) % 3
    model.fit(X, Y, weights, X_val=X, y_val=Y)
    expected, curve = model.predict(X), model.evals_result_["validation"]["rmse"]
    model.fit(X, Y + offset, weights, offset=offset, X_val=X, y_val=Y + offset, offset_val=offset)
    assert model.predict(X, offset=offset) == pytest.approx(expected + offset)
    assert model.evals_result_["validation"]["rmse"] == pytest.approx(curve)
    with pytest.raises(ValueError, match="Pass offset_val"):
        model.fit(X, Y, offset=offset, X_val=X, y_val=Y)


def test_each_class_needs_its_own_offset():
    labels, model = np.digitize(Y, [-1, 1]), BoostClassifier(n_estimators=5)
    with pytest.raises(ValueError, match=r"offset has 1 column.*3 score"):
        model.fit(X, labels, offset=Y)
    hints = 9 * np.eye(3)[labels]
    assert model.fit(X, labels, offset=hints).score(X, labels, offset=hints) == 1


def test_exposure_scales_prediction_and_is_not_feature():
    frame = pd.DataFrame({"years": RNG.uniform(0.1, 3, 1000), "x": X[:, 0]})
    counts = RNG.poisson(frame["years"] * np.exp(frame["x"] / 2))
    model = BoostRegressor(loss="poisson", exposure="years", n_estimators=60, max_leaves=4)
    assert cross_val_score(model, frame, counts, cv=2).min() > 0.3
    predictions = model.fit(frame, counts).predict(frame)
    assert predictions.sum() == pytest.approx(counts.sum(), rel=0.01)
    doubled = pl.DataFrame({"x": X[:, 0], "years": 2 * frame["years"].to_numpy()})
    assert model.predict(doubled) == pytest.approx(2 * predictions)
    assert model.feature_importances_.tolist() == [0, 1]
    with pytest.raises(ValueError, match="exposure column 'years' is not in X"):
        model.predict(frame[["x"]])
    with pytest.raises(ValueError, match="exposure column 'years' is not above zero"):
        model.fit(frame.assign(years=0), counts)
    with pytest.raises(ValueError, match="exposure needs a loss with a log link"):
        model.set_params(loss="huber").fit(frame, counts)


def test_metric_is_on_scale_of_target():
    y, sets = 10 + 10 * STEP, {"eval_set": [(X_STEP, 10 + 10 * STEP)]}
    for model in (
        BoostRegressor(loss="tweedie", eval_metric="rmse", **FAST).fit(
            X_STEP, y, X_val=X_STEP, y_val=y
        ),
        XGBRegressor(objective="reg:tweedie", eval_metric="rmse", **FAST).fit(X_STEP, y, **sets),
        LGBMRegressor(objective="tweedie", metric="rmse", **FAST).fit(X_STEP, y, **sets),
    ):
        (curves,) = model.evals_result_.values()
        assert curves["rmse"][-1] < 1e-3


@pytest.mark.parametrize(
    "model",
    [
        BoostRegressor(loss="quantile", quantiles=[0.4, 0.5, 0.6], **FAST),
        XGBRegressor(objective="reg:quantileerror", quantile_alpha=np.array([0.4, 0.5, 0.6])),
    ],
)
def test_quantiles_never_cross(model):
    predictions = model.fit(X[:200, 1:], Y[:200]).predict(X[:, 1:])
    assert predictions.shape == (1000, 3)
    assert (np.diff(predictions) >= 0).all()
    assert 0 < model.score(X[:200, 1:], Y[:200]) < 1


@pytest.mark.parametrize(
    "model",
    [
        BoostRegressor(loss="quantile", quantiles=0.8, max_leaves=3),
        LGBMRegressor(objective="quantile", alpha=0.8, num_leaves=3),
        GradientBoostingRegressor(loss="quantile", alpha=0.8, max_depth=2),
    ],
)
def test_quantile_coverage(model):
    assert np.mean(model.fit(X, Y).predict(X) >= Y) == pytest.approx(0.8, abs=0.02)


def test_out_of_range_target_error_has_input_row_index():
    y, weights = np.where(np.arange(100) == 7, -1, 1), np.arange(100) > 3
    with pytest.raises(ValueError, match=r"poisson.* y is out of.*row 7"):
        BoostRegressor(loss="poisson").fit(X_STEP, y, weights)
    with pytest.raises(ValueError, match=r"gamma.* y_val is out of"):
        BoostRegressor(loss="gamma").fit(X_STEP, STEP + 1, X_val=X_STEP, y_val=STEP)
    with pytest.raises(ValueError, match="quantiles must be None unless loss is 'quantile'"):
        BoostRegressor(quantiles=0.3).fit(X_STEP, STEP)
    with pytest.raises(ValueError, match=r"exponential.*two classes"):
        BoostClassifier(loss="exponential").fit(X, np.digitize(Y, [0, 1]))


@pytest.mark.parametrize(
    "model",
    [
        BoostClassifier(loss=Logistic(), **FAST),
        XGBClassifier(objective=logistic, **FAST),
        LGBMClassifier(objective=logistic, **FAST),
    ],
)
def test_custom_loss_gives_probabilities(model):
    model = pickle.loads(pickle.dumps(model.fit(X_STEP, np.where(STEP, "b", "a"))))
    assert model.predict_proba(X_ENDPOINTS) == pytest.approx(np.eye(2), abs=0.03)
    assert model.predict(X_ENDPOINTS).tolist() == ["a", "b"]


def test_custom_loss_equals_builtin_loss():
    weights = RNG.uniform(1, 3, len(Y))
    custom, built_in = (
        BoostClassifier(loss=loss, n_estimators=10).fit(X, Y > 1, weights).predict_proba(X)
        for loss in (Logistic(), "log_loss")
    )
    np.testing.assert_allclose(custom, built_in, atol=1e-6)


def test_custom_loss_with_log_or_custom_link():
    class Counts:
        def gradient(self, y, raw):
            return np.exp(raw) - y

        def hessian(self, y, raw):
            return np.exp(raw)

    for name, link in ("link", "log"), ("inverse_link", np.exp):
        loss = Counts()
        setattr(loss, name, link)
        model = BoostRegressor(loss=loss, **FAST).fit(X_STEP, 2 + STEP)
        assert model.predict(X_ENDPOINTS) == pytest.approx([2, 3])


@pytest.mark.parametrize(
    ("estimator_class", "params"),
    [
        (BoostClassifier, {"class_weight": {"rare": 4}}),
        (LGBMClassifier, {"class_weight": {"rare": 4, "common": 1}}),
        (LGBMClassifier, {"scale_pos_weight": 4}),
        (LGBMClassifier, {"is_unbalance": True}),
        (XGBClassifier, {"scale_pos_weight": 4}),
    ],
)
def test_class_weights_are_sample_weights(estimator_class, params):
    is_rare = np.quantile(Y, 0.8) < Y
    y = np.where(is_rare, "rare", "common")
    np.testing.assert_array_equal(
        estimator_class(n_estimators=5, **params).fit(X, y).predict_proba(X),
        estimator_class(n_estimators=5).fit(X, y, sample_weight=1 + 3 * is_rare).predict_proba(X),
    )


def test_balanced_class_weight_and_unknown_label():
    labels, model = np.digitize(Y, [1, 2]), BoostClassifier(n_estimators=1, learning_rate=1e-9)
    model.set_params(class_weight="balanced").fit(X, labels, RNG.uniform(0, 9, len(Y)))
    assert model.predict_proba(X) == pytest.approx(1 / 3)
    with pytest.raises(ValueError, match=r"class_weight has the labels \['2'\]"):
        model.set_params(class_weight={"2": 5}).fit(X, labels)


@pytest.mark.parametrize("family", WITH_TREE_FOR_EACH_OUTPUT)
def test_multi_output_equals_independent_fits(regressor):
    targets, weights = pd.DataFrame({"a": Y, "b": 1e6 * X[:, 1]}), np.arange(len(Y)) % 3
    regressor.set_params(n_estimators=5)
    independent = [regressor.fit(X, targets[c], sample_weight=weights).predict(X) for c in targets]
    joint = regressor.fit(X, targets, sample_weight=weights).predict(X)
    np.testing.assert_array_equal(joint, np.transpose(independent))


@pytest.mark.parametrize("family", WITH_TREE_FOR_EACH_OUTPUT)
def test_multilabel_equals_independent_fits(classifier):
    indicators = np.c_[Y > 0, X[:, 1] > 1, X[:, 2] < 0]
    classifier.set_params(n_estimators=5)
    independent = np.transpose(
        [classifier.fit(X, column).predict_proba(X)[:, 1] for column in indicators.T]
    )
    np.testing.assert_allclose(
        classifier.fit(X, indicators).predict_proba(X), independent, atol=1e-6
    )
    np.testing.assert_array_equal(classifier.predict(X), independent > 0.5, strict=True)
    with pytest.raises(ValueError, match=r"y has several columns.*neither 0 nor 1"):
        classifier.fit(X, 2 * indicators)
