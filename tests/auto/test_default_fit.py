import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, root_mean_squared_error

import boostcore
from boostcore import BoostClassifier, BoostRanker, BoostRegressor
from boostcore.callback import Checkpoint

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 4))
Y = X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * RNG.normal(size=len(X))
TRAIN, TEST = slice(600), slice(600, None)


def compute_test_rmse(model, X, y):
    return root_mean_squared_error(y[TEST], model.fit(X[TRAIN], y[TRAIN]).predict(X[TEST]))


def test_default_fit_has_lower_error_than_single_booster():
    clean = make_friedman1(3000, random_state=0)
    for data, max_ratio in ((X, Y), 0.95), (clean, 0.6):
        assert compute_test_rmse(BoostRegressor(), *data) < max_ratio * compute_test_rmse(
            BoostRegressor(n_estimators=300), *data
        )


def test_random_labels_stop_early_near_class_prior():
    labels = RNG.random(len(X)) < 0.3
    model = BoostClassifier().fit(X[TRAIN], labels[TRAIN])
    assert model.n_iter_ < 30
    assert log_loss(labels[TEST], model.predict_proba(X[TEST])) < 0.62


def test_multiclass_fit_has_multi_output_trees_and_is_calibrated():
    labels = np.digitize(Y, [-1, 0, 0.5, 1.5])
    model = BoostClassifier().fit(X[TRAIN], labels[TRAIN])
    assert model.apply(X[:1]).shape == (1, model.n_iter_ * model.params_["n_members"])
    is_correct = model.predict(X[TEST]) == labels[TEST]
    assert model.predict_proba(X[TEST]).max(axis=1).mean() == pytest.approx(
        is_correct.mean(), abs=0.05
    )


def test_params_match_staged_predictions_and_trees():
    model = BoostRegressor(reg_lambda=3, max_leaves=8).fit(X[TRAIN], Y[TRAIN])
    stages, chosen = list(model.staged_predict(X[:5])), model.params_
    assert len(stages) == model.n_iter_ == chosen["n_estimators"]
    assert_allclose(stages[-1], model.predict(X[:5]), rtol=1e-12)
    assert (chosen["reg_lambda"], chosen["max_leaves"], chosen["validation"]) == (3, 8, [100] * 4)
    assert chosen["growth"] == ["leafwise", "oblivious"] * 4
    assert model.apply(X).max() < 8
    automatic = {name for name, value in BoostRegressor().get_params().items() if value == "auto"}
    assert chosen.keys() == automatic


def test_integer_n_estimators_disables_holdout():
    for n_members in 1, 3:
        model = BoostRegressor(n_estimators=7, n_members=n_members).fit(X, Y)
        assert (model.n_iter_, model.evals_result_, model.params_["validation"]) == (7, {}, [])
        assert model.apply(X[:1]).size == 7 * n_members


def test_refit_includes_holdout_rows():
    model = BoostRegressor(column_pairs=0, validation=0.5).fit(X[TRAIN], Y[TRAIN])
    trees = model._model
    assert_allclose(
        np.add.reduceat(trees.weight, (trees.tree_starts + np.arange(trees.n_trees + 1))[:-1]), 600
    )


@pytest.mark.parametrize("formula", [np.subtract, np.divide], ids=["difference", "ratio"])
def test_feature_pairs_reduce_error_on_oblique_target(formula):
    correlated = X[:, :1] + 0.2 * X[:, 1:3]
    correlated = np.exp(correlated) if formula is np.divide else correlated
    y = formula(*correlated.T)
    assert compute_test_rmse(BoostRegressor(), correlated, y) < 0.5 * compute_test_rmse(
        BoostRegressor(column_pairs=0), correlated, y
    )


def test_sparse_and_dense_input_give_equal_models_with_pairs():
    thresholded = np.where(np.abs(X) > 0.8, X, 0.0)[TRAIN]
    dense, from_sparse = (
        BoostRegressor().fit(each, Y[TRAIN])
        for each in (thresholded, sparse.csr_array(thresholded))
    )
    assert dense._model.pairs
    assert_array_equal(
        dense.predict(thresholded), from_sparse.predict(sparse.csc_array(thresholded))
    )
    assert_array_equal(
        dense.predict_interval(thresholded),
        from_sparse.predict_interval(sparse.csr_array(thresholded)),
    )


def test_constraints_hold_with_feature_pairs_and_refit():
    model = BoostRegressor(monotone_constraints={1: 1}, interaction_constraints=[[0, 1], [2, 3]])
    model.fit(X[TRAIN], (Y + X[:, 0] * X[:, 2] + X[:, 2] * X[:, 3])[TRAIN])
    grid = np.repeat(X[:20], 50, axis=0)
    grid[:, 1] = np.tile(np.linspace(-3, 3, 50), 20)
    assert (np.diff(model.predict(grid).reshape(20, 50)) >= -1e-12).all()
    a, b = X[:50], X[50:100]
    crossed = model.predict(np.c_[a[:, :2], b[:, 2:]]) + model.predict(np.c_[b[:, :2], a[:, 2:]])
    assert_allclose(crossed, model.predict(a) + model.predict(b), atol=1e-10)
    assert [pair.columns for pair in model._model.pairs] == [(2, 3)] * len(model._model.pairs) != []


def test_noise_free_category_effects_are_fitted():
    codes = RNG.integers(40, size=8000)
    frame, y = pd.DataFrame({"shop": codes.astype(str)}), RNG.normal(size=40)[codes]
    model = BoostRegressor(categorical_features=["shop"], n_members=2).fit(frame, y)
    assert np.abs(model.predict(frame) - y).max() < 0.01


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_error_is_invariant_to_target_scale_and_shift(unit):
    transformed = (Y + 1e6) * unit
    assert compute_test_rmse(BoostRegressor(), X, transformed) / unit == pytest.approx(
        compute_test_rmse(BoostRegressor(), X, Y), rel=0.02
    )


def test_zero_weight_rows_equal_removed_rows():
    weights = (np.arange(600) % 3).astype(float)
    kept = weights > 0
    weighted = BoostRegressor().fit(X[TRAIN], np.where(kept, Y[TRAIN], 1e9), weights)
    filtered = BoostRegressor().fit(X[TRAIN][kept], Y[TRAIN][kept], weights[kept])
    assert_array_equal(weighted.predict_interval(X), filtered.predict_interval(X))


def test_unclipped_outlier_does_not_degrade_other_rows():
    y = Y.copy()
    y[X[:, 2].argmax()] = 1e8
    model = BoostRegressor(clip_outliers=False).fit(X, y)
    assert np.median(np.abs(model.predict(X) - y)) < 0.4
    assert np.median(np.diff(model.predict_interval(X))) < 3


@pytest.mark.parametrize("n_rows", [2, 3, 9, 20])
def test_tiny_datasets_are_fitted(n_rows):
    x = np.arange(n_rows)[:, np.newaxis] % 2
    assert_array_equal(BoostClassifier().fit(x, x[:, 0]).predict([[0], [1]]), [0, 1])
    assert_allclose(BoostRegressor().fit(x, x[:, 0]).predict([[0], [1]]), [0, 1], atol=0.01)


def test_singleton_class_is_not_held_out():
    labels = (Y[TRAIN] > 0).astype(int)
    labels[X[TRAIN, 2].argmax()] = 2
    model = BoostClassifier().fit(X[TRAIN], labels)
    assert model.predict_proba(X[TRAIN])[:, 2].argmax() == X[TRAIN, 2].argmax()
    assert model.score(X[TEST], Y[TEST] > 0) > 0.8


@pytest.mark.parametrize("n_positives", [1, 3])
def test_one_positive_in_ten_thousand_gives_small_probabilities(n_positives):
    rows = RNG.normal(size=(10_000 * n_positives + 2000, 3))
    model = BoostClassifier().fit(rows[2000:], np.arange(len(rows) - 2000) < n_positives)
    probabilities = model.predict_proba(rows[:2000])[:, 1]
    assert probabilities.min() > 0
    assert probabilities.mean() < 2e-3


@pytest.mark.parametrize(
    "params",
    [
        {"loss": "absolute_error"},
        {"loss": "huber"},
        {"loss": "quantile", "quantiles": [0.4, 0.5, 0.6]},
        {"loss": "gamma"},
        {"dropout": 0.1, "n_members": 2},
        {"reg_alpha": 1, "sampling": "goss", "min_samples_leaf": 5, "max_depth": 3},
        {"growth": "depthwise", "category_encoding": "sets"},
    ],
    ids=str,
)
def test_nondefault_losses_and_params_have_low_error(params):
    predictions = BoostRegressor(**params).fit(X[TRAIN], Y[TRAIN] + 6).predict(X[TEST])
    middle = predictions if predictions.ndim == 1 else predictions[:, 1]
    assert root_mean_squared_error(Y[TEST] + 6, middle) < 0.65


def test_multi_target_and_multilabel_scores_are_high():
    targets = np.c_[Y, X[:, 2]]
    assert BoostRegressor().fit(X[TRAIN], targets[TRAIN]).score(X[TEST], targets[TEST]) > 0.85
    assert (
        BoostClassifier().fit(X[TRAIN], targets[TRAIN] > 0).score(X[TEST], targets[TEST] > 0) > 0.8
    )


def test_ranker_holds_out_whole_queries():
    labels, qid = np.digitize(Y, [0, 1, 2]), np.arange(len(Y)) // 25
    model = BoostRanker().fit(X[TRAIN], labels[TRAIN], qid=qid[TRAIN])
    assert model.params_["validation"] == [100] * 4
    assert model.score(X[TEST], labels[TEST], qid=qid[TEST]) > 0.88


@pytest.mark.parametrize("first", ["auto", 3])
@pytest.mark.parametrize("second", ["auto", 3])
def test_continued_multiclass_training_reduces_loss(first, second):
    labels = np.digitize(Y, [0, 1])
    init_model = BoostClassifier(n_estimators=first).fit(X[:60], labels[:60])
    continued = BoostClassifier(n_estimators=second, learning_rate=0.1)
    continued.fit(X[60:900], labels[60:900], init_model=init_model)
    before, after = (
        log_loss(labels[900:], each.predict_proba(X[900:])) for each in (init_model, continued)
    )
    assert after < before


def test_resumed_and_saved_fit_equals_uninterrupted_fit(tmp_path):
    frame = pd.DataFrame(X[TRAIN]).assign(kind=[f"k{i % 20}" for i in range(600)])
    uninterrupted = BoostRegressor().fit(frame, Y[TRAIN])
    checkpoint = Checkpoint(tmp_path / "rounds")
    with pytest.raises(ZeroDivisionError):
        BoostRegressor(callbacks=[checkpoint, lambda now: 1 / (now.n_rounds - 9)]).fit(
            frame, Y[TRAIN]
        )
    BoostRegressor(callbacks=[checkpoint]).fit(frame, Y[TRAIN]).save(tmp_path / "model")
    loaded = boostcore.load(tmp_path / "model")
    assert_array_equal(loaded.predict_interval(frame), uninterrupted.predict_interval(frame))
    assert loaded.params_ == uninterrupted.params_


def test_time_limit_reserves_time_for_refit(monkeypatch):
    clock = SimpleNamespace(now=time.monotonic(), monotonic=lambda: clock.now)
    monkeypatch.setattr("boostcore._boosting.evaluation.time", clock)
    model = BoostRegressor(
        time_limit=20_500, callbacks=[lambda _: setattr(clock, "now", clock.now + 1000)]
    )
    assert compute_test_rmse(model, X, Y) < 0.8
    assert model.n_iter_ == 14


def test_category_separates_more_classes_than_encoding_targets():
    labels = np.arange(1000) % 40
    frame = pd.DataFrame({"code": labels.astype(str)})
    assert BoostClassifier(n_members=2).fit(frame, labels).score(frame, labels) == 1


def test_large_scale_target_does_not_dominate_early_stopping():
    targets = np.c_[1000 * np.random.default_rng(1).normal(size=len(X)), Y]
    model = BoostRegressor().fit(X[TRAIN], targets[TRAIN])
    assert root_mean_squared_error(Y[TEST], model.predict(X[TEST])[:, 1]) < 0.62
    assert list(model.evals_result_["validation"]) == ["balanced_rmse"]


def test_feature_pairs_handle_unseen_missing_and_negative_values():
    values = np.random.default_rng(1).uniform(0.05, 5, (2000, 2))
    model = BoostRegressor().fit(values, np.log(values[:, 0] / values[:, 1]))
    assert_allclose(model.predict([[2, -0.01], [2, 0]]), np.log(2 / 0.05), atol=0.4)
    assert_allclose(model.predict([[np.nan, 0.5]]), np.log(2.5 / 0.5), atol=0.4)


def test_outlier_detection_subtracts_offset_and_keeps_init_score():
    offset = np.where(np.arange(len(X)) == X[:, 2].argmax(), 1e15, 0)
    assert BoostRegressor().fit(X, Y + offset, offset=offset).params_["n_members"] > 1
    model = BoostRegressor(clip_outliers=False).fit(X, Y + offset)
    assert np.median(np.abs(model.predict(X) - Y)) < 0.4


def test_majority_group_is_not_held_out():
    groups = np.maximum(np.arange(600), 589)
    model = BoostRegressor().fit(X[TRAIN], Y[TRAIN], groups=groups)
    assert 0 < max(model.params_["validation"]) < 10
