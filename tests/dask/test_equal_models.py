import numpy as np
import pandas as pd
import pytest
from dask_cases import THIRDS, UNEVEN, assert_same_fit, make_mixed_table, serialize_model, to_dask
from sklearn.base import clone

import boostcore.dask
from boostcore import (
    BoostClassifier,
    BoostRegressor,
    LGBMClassifier,
    LGBMRegressor,
    XGBClassifier,
    XGBRegressor,
)
from boostcore._data import folds
from boostcore._runtime import communicator
from boostcore._runtime.thread_pool import ThreadPool

X, Y = make_mixed_table(12_000)  # enough for packed histogram entries
SMALL_X, SMALL_Y = make_mixed_table(900)
NUMBERS = SMALL_X.select_dtypes("number").to_numpy()
WEIGHTS = np.random.default_rng(1).exponential(size=900) * (np.arange(900) % 7 > 0)
WEIGHTS[270:279] = 0  # a whole partition
FOUR_PARTS = 0, 0.3, 0.31, 0.65, 1


@pytest.mark.parametrize("n_workers", [1, 2, 4])
def test_growth_policies_match_local_fit(workers, n_workers):
    workers(n_workers)
    assert_same_fit(XGBRegressor(n_estimators=3, subsample=0.6, colsample_bynode=0.7), X, Y, UNEVEN)
    assert_same_fit(LGBMClassifier(n_estimators=3), X, Y > 2, UNEVEN)
    oblivious = BoostRegressor(n_estimators=3, growth="oblivious", max_combined_columns=1)
    assert_same_fit(oblivious, X, Y, UNEVEN)


def test_partition_with_missing_classes_matches_local_fit(workers):
    workers(3)
    labels = pd.Series(np.array(["low", "mid", "top"])[np.digitize(SMALL_Y, [1, 4])])
    order = labels.argsort(kind="stable")
    model = LGBMClassifier(n_estimators=2, num_leaves=6, class_weight="balanced")
    assert_same_fit(model, SMALL_X.iloc[order], labels.iloc[order], THIRDS)
    assert model.classes_.tolist() == ["low", "mid", "top"]


@pytest.mark.parametrize(
    "model",
    [
        BoostRegressor(loss="huber", sampling="mvs"),
        BoostRegressor(loss="quantile", quantiles=[0.2, 0.5], sampling="goss", learning_rate=1),
        BoostRegressor(loss="tweedie", monotone_constraints={0: 1}, dropout=0.5),
        LGBMRegressor(objective="mape", max_bin=1000),
    ],
    ids=lambda model: getattr(model, "loss", "mape"),
)
def test_losses_with_weights(workers, model):
    workers(3)
    model.set_params(n_estimators=3, max_depth=2)
    assert_same_fit(model, NUMBERS, np.abs(SMALL_Y.to_numpy()), FOUR_PARTS, sample_weight=WEIGHTS)


def test_exposure_and_offsets(workers):
    workers(3)
    model = BoostRegressor(n_estimators=2, loss="poisson", exposure="years", max_leaves=4)
    frame = SMALL_X.assign(years=WEIGHTS + 0.1)
    assert_same_fit(model, frame, SMALL_Y.abs().round(), offset=SMALL_X["a"] / 4)


def test_early_stopping_with_empty_validation_shard(workers):
    workers(3)
    X_val, y_val = make_mixed_table(300, seed=1)
    metrics = ["auc", lambda y, p: float(np.median(np.abs(y - p))), "logloss"]
    model = XGBClassifier(
        learning_rate=2, max_depth=2, early_stopping_rounds=2, eval_metric=metrics
    )
    expected = model.fit(SMALL_X, SMALL_Y > 2, eval_set=[(X_val, y_val > 2)]).evals_result_
    validation = {"X_val": to_dask(X_val), "y_val": to_dask(y_val > 2)}
    distributed = XGBClassifier(**model.get_params())
    boostcore.dask.fit(
        distributed, to_dask(SMALL_X, THIRDS), to_dask(SMALL_Y > 2, THIRDS), **validation
    )
    assert distributed.evals_result_ == expected
    assert distributed.best_iteration == model.best_iteration < 20


def test_sampled_bin_edges_match_local_fit(workers):
    workers(2)
    values = np.zeros((330_000, 6), np.int16)
    values[:, 0] = np.random.default_rng(0).integers(10_000, size=len(values))
    values[np.arange(1, 6) * 60_000, np.arange(1, 6)] = 1
    model = XGBRegressor(n_estimators=1, max_depth=9)
    assert_same_fit(model, values, (values @ [1, *[1e7] * 5]).astype(np.float32))
    assert model.feature_importances_[1:].all()


def test_wide_sparse_table_matches_local_fit(workers):
    workers(2)
    rng = np.random.default_rng(0)
    values = rng.integers(1, 9, (200, 1001)) * (rng.random((200, 1001)) < 0.03)
    model = LGBMRegressor(n_estimators=2, min_child_samples=6)
    assert_same_fit(model, values.astype(np.float32), values[:, :50].sum(axis=1), (0, 0.3, 1))


def test_default_regressor_matches_local_fit(workers):
    workers(2)
    model = BoostRegressor(n_members=2, learning_rate=0.9, early_stopping_rounds=8, max_leaves=4)
    assert_same_fit(model, X, Y)
    assert model._model.pairs
    assert any(len(each.components) > 1 for each in model._model.target_encodings)
    assert model.predict_interval(X[:3]).shape == (3, 2)


def test_default_classifier_matches_local_fit(workers):
    workers(2)
    noise = np.random.default_rng(0).choice(["a", "b", "c"], 200)
    assert_same_fit(BoostClassifier(), SMALL_X[:200], pd.Series(noise))


def test_n_jobs_uses_worker_thread_count(threads, monkeypatch):
    sizes = []

    def create_thread_pool(_cycles, n_jobs):
        sizes.append(n_jobs)
        return ThreadPool(n_jobs)

    monkeypatch.setattr("boostcore._estimators.gradient.create_thread_pool", create_thread_pool)
    model = BoostClassifier(n_estimators=2, n_members=2, n_jobs=-1)
    labels = pd.Series(np.digitize(SMALL_Y, [1, 4]))
    expected = serialize_model(clone(model).set_params(n_jobs=1).fit(SMALL_X, labels))
    assert serialize_model(boostcore.dask.fit(model, to_dask(SMALL_X), to_dask(labels))) == expected
    assert sizes == [1, 2, 2]


def test_sampled_target_encoding_matches_local_fit(threads, monkeypatch):
    monkeypatch.setattr(communicator, "MAX_GLOBAL_SAMPLE_ROWS", 200)
    model = BoostRegressor(n_estimators=2, growth="oblivious", max_leaves=8, max_combined_columns=1)
    assert assert_same_fit(model, SMALL_X, SMALL_Y, (0, 0.47, 1))._model.target_encodings


def test_unstratified_folds_match_local_fit(threads, monkeypatch):
    monkeypatch.setattr(folds, "MAX_STRATIFIED_UNITS", 1000)
    model = BoostRegressor(n_members=2, learning_rate=0.5, max_leaves=4, column_pairs=0)
    model.set_params(max_combined_columns=1, callbacks=[lambda progress: progress.n_rounds == 8])
    assert 0 < abs(assert_same_fit(model, X, Y).params_["validation"][0] - 1500) < 150
