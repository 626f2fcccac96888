"""Tests of the estimators that have CatBoost's API."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone

from boostcore import CatBoostClassifier, CatBoostRegressor, Pool, XGBClassifier
from boostcore.catboost._params import compute_default_learning_rate

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({
    "x": RNG.normal(size=600),
    "city": RNG.choice(["a", "b", "c", "d", None], 600),
    "code": RNG.integers(5, size=600),
})  # fmt: skip
TARGET = np.exp(0.5 * FRAME.x + (FRAME.city == "a") + 0.3 * RNG.normal(size=600)).to_numpy()
LABEL = np.where(TARGET > 1.3, "yes", "no")
TRAIN, TEST = slice(400), slice(400, None)


def test_four_model_example_reaches_published_accuracies(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/breast_cancer.py")
    accuracies = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    correct_counts = np.rint(114 * np.array(accuracies))
    assert (correct_counts >= np.array([111, 109, 110, 110]) - 2).all()


def test_default_learning_rate_depends_on_data():
    assert compute_default_learning_rate(
        "two classes", 455, 100, use_best_model=False
    ) == pytest.approx(0.0608, 1e-3)
    model = CatBoostRegressor(iterations=50, depth=1)
    assert model.fit(FRAME, TARGET).learning_rate_ == pytest.approx(0.431, abs=1e-3)
    validated = model.fit(FRAME, TARGET, eval_set=(FRAME, TARGET))
    assert validated.learning_rate_ == pytest.approx(0.292, abs=1e-3)
    assert model.set_params(l2_leaf_reg=3).fit(FRAME, TARGET).learning_rate_ == 0.03


def test_cat_features_are_accepted_by_constructor_fit_and_pool():
    model = CatBoostClassifier(iterations=20)
    expected = clone(model.set_params(cat_features=["code"])).fit(FRAME, LABEL).predict_proba(FRAME)
    model.set_params(cat_features=None)
    for arguments in [FRAME, LABEL, ["city", "code"]], [Pool(FRAME, LABEL, [2])]:
        np.testing.assert_array_equal(model.fit(*arguments).predict_proba(Pool(FRAME)), expected)
    assert not np.array_equal(model.fit(FRAME, LABEL).predict_proba(FRAME), expected)


def test_conflicting_cat_features_raise():
    model = CatBoostClassifier(iterations=2, cat_features=["code"])
    assert model.fit(Pool(FRAME, LABEL, [2])).is_fitted()
    for arguments in [FRAME, LABEL, ["city"]], [Pool(FRAME, LABEL, ["city"])]:
        with pytest.raises(ValueError, match="cat_features is given with different columns"):
            model.fit(*arguments)


def test_getters_reflect_fitted_state():
    model, pool = CatBoostClassifier(iterations=5), Pool(FRAME[TEST], LABEL[TEST])
    assert not model.is_fitted()
    assert model.fit(FRAME[TRAIN], LABEL[TRAIN], eval_set=pool).is_fitted()
    loss = metrics.log_loss(pool.get_label(), model.predict_proba(pool))
    assert model.get_best_score() == {"validation": {"Logloss": pytest.approx(loss)}}


@pytest.mark.parametrize("make_eval_set", [tuple, lambda pair: [pair], lambda pair: Pool(*pair)])
def test_eval_set_selects_best_round_and_enables_early_stopping(make_eval_set):
    eval_set = make_eval_set((FRAME[TEST], LABEL[TEST]))
    model = CatBoostClassifier(iterations=150, learning_rate=0.5)
    model.fit(FRAME[TRAIN], LABEL[TRAIN], eval_set=eval_set)
    losses = model.get_evals_result()["validation"]["Logloss"]
    assert len(losses) == 150
    assert model.best_iteration_ == model.tree_count_ - 1 == np.argmin(losses) < 100
    loss = metrics.log_loss(LABEL[TEST], model.predict_proba(FRAME[TEST]))
    assert model.best_score_["validation"]["Logloss"] == pytest.approx(loss)

    model.fit(FRAME[TRAIN], LABEL[TRAIN], eval_set=eval_set, early_stopping_rounds=7)
    assert len(model.evals_result_["validation"]["Logloss"]) == model.tree_count_ + 7
    model.fit(FRAME[TRAIN], LABEL[TRAIN], eval_set=eval_set, use_best_model=False)
    assert (model.tree_count_, model.get_best_iteration()) == (150, None)


def test_metrics_match_sklearn_and_eval_metric_selects_best_round():
    reference_metrics = {
        "Accuracy": metrics.accuracy_score,
        "F1": metrics.f1_score,
        "Precision": metrics.precision_score,
        "Recall": metrics.recall_score,
    }
    y, weights = LABEL == "yes", 1 + np.arange(200) % 3
    model = CatBoostClassifier(
        iterations=30, eval_metric="F1", custom_metric=list(reference_metrics)
    )
    model.fit(FRAME[TRAIN], y[TRAIN], eval_set=Pool(FRAME[TEST], y[TEST], weight=weights))
    assert model.best_iteration_ == np.argmax(model.evals_result_["validation"]["F1"])
    for name, metric in reference_metrics.items():
        expected = metric(y[TEST], model.predict(FRAME[TEST]), sample_weight=weights)
        assert model.best_score_["validation"][name] == pytest.approx(expected)


@pytest.mark.parametrize(
    "loss", ["RMSE", "MAE", "Poisson", "Huber:delta=1", "Tweedie:variance_power=1.5", "Quantile"]
)
@pytest.mark.parametrize(
    "params",
    [{}, {"boosting_type": "Ordered"}, {"grow_policy": "Lossguide"}, {"grow_policy": "Depthwise"}],
    ids=str,
)
def test_each_loss_and_grow_policy_fits_and_is_monotone(loss, params):
    model = CatBoostRegressor(50, 0.15, 3, loss_function=loss, monotone_constraints={"x": 1})
    model.set_params(**params).fit(
        FRAME[TRAIN], TARGET[TRAIN], eval_set=(FRAME[TEST], TARGET[TEST])
    )
    assert model.score(FRAME[TEST], TARGET[TEST]) > 0.55
    assert list(model.evals_result_["validation"]) == [loss]
    curves = [model.predict(FRAME[:50].assign(x=x)) for x in np.linspace(-3, 3, 9)]
    assert np.diff(curves, axis=0).min() >= 0


def test_multi_output_losses_use_one_tree_per_round():
    model = CatBoostRegressor(80, 0.1, 3, loss_function="MultiQuantile:alpha=0.1,0.9")
    low, high = model.fit(FRAME, TARGET).predict(FRAME).T
    assert ((low <= TARGET) & (high >= TARGET)).mean() == pytest.approx(0.8, abs=0.06)
    both = np.c_[TARGET, FRAME.x]
    assert model.set_params(loss_function=None).fit(FRAME, both).score(FRAME, both) > 0.8
    assert model.apply(FRAME).shape == (600, 80)
    assert CatBoostClassifier(80, 0.1, 3).fit(FRAME, both > 1).score(FRAME, both > 1) > 0.8


def test_class_weight_parameters_are_equivalent():
    n_no, n_yes = np.unique(LABEL, return_counts=True)[1]
    weights = np.where(LABEL == "yes", n_no / n_yes, 1)
    expected = CatBoostClassifier(9).fit(FRAME, LABEL, sample_weight=weights).predict_proba(FRAME)
    for params in (
        {"class_weights": [1, n_no / n_yes]},
        {"class_weights": {"yes": n_no / n_yes}},
        {"scale_pos_weight": n_no / n_yes},
        {"auto_class_weights": "Balanced"},
    ):
        model = CatBoostClassifier(9, **params).fit(FRAME, LABEL)
        np.testing.assert_array_equal(model.predict_proba(FRAME), expected)


def test_prediction_types_and_ranges_of_trees():
    model = CatBoostRegressor(20, loss_function="Poisson").fit(FRAME, TARGET)
    halves = (model.predict(FRAME, "RawFormulaVal", *tree_range) for tree_range in [(0, 8), (8, 0)])
    np.testing.assert_allclose(np.exp(sum(halves)), model.predict(FRAME))
    np.testing.assert_array_equal(model.predict(FRAME, "Exponent"), model.predict(FRAME))
    assert model.calc_leaf_indexes(FRAME, 3, 7).shape == (600, 4)
    assert model.get_feature_importance().sum() == pytest.approx(100)
    assert model.feature_names_ == ["x", "city", "code"]


def test_verbose_sets_logging_period(capsys):
    model = CatBoostRegressor(9, verbose=4)
    model.fit(FRAME, TARGET, eval_set=(FRAME, TARGET))
    assert len(capsys.readouterr().out.splitlines()) == 3
    model.fit(FRAME, TARGET, eval_set=(FRAME, TARGET), verbose=False)
    assert not capsys.readouterr().out


@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
def test_predictions_scale_with_target(unit):
    model = CatBoostRegressor(iterations=60, learning_rate=0.3)
    expected = model.fit(FRAME, TARGET).predict(FRAME)
    np.testing.assert_allclose(model.fit(FRAME, unit * TARGET).predict(FRAME), unit * expected)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"loss_function": "Quantile:alpha=2"}, "loss_function"),
        ({"loss_function": "Huber"}, "loss_function"),
        ({"loss_function": "RMSE:alpha=1"}, "loss_function"),
        ({"depth": 17}, "depth"),
        ({"max_leaves": 9}, "max_leaves"),
        ({"grow_policy": "Lossguide", "boosting_type": "Ordered"}, "boosting_type"),
        ({"grow_policy": "Lossguide", "random_strength": 2}, "random_strength"),
        ({"bootstrap_type": "Bayesian", "subsample": 0.5}, "subsample"),
        ({"use_best_model": True}, "use_best_model"),
        ({"od_wait": 5}, "needs validation data"),
        ({"text_features": ["city"]}, "text_features"),
        ({"iterations": 5, "n_estimators": 6}, "same parameter"),
    ],
)
def test_invalid_or_unsupported_parameter_raises(params, message):
    with pytest.raises(ValueError, match=message):
        CatBoostRegressor(**params).fit(FRAME, TARGET)


def test_early_stopping_requires_use_best_model():
    model = CatBoostRegressor(use_best_model=False, early_stopping_rounds=5)
    with pytest.raises(ValueError, match="use_best_model"):
        model.fit(FRAME, TARGET, eval_set=(FRAME, TARGET))


def test_per_class_trees_cannot_continue_multi_output_trees():
    y = np.digitize(TARGET, [1, 2])
    with pytest.raises(ValueError, match="one tree for all"):
        XGBClassifier().fit(FRAME, y, xgb_model=CatBoostClassifier(3).fit(FRAME, y))
