"""Test that models are independent of threads, instruction set and process.

Run as a script, this module prints the fingerprint.
"""

import hashlib
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace
from functools import partial

import numpy as np
import pytest
import reference

import boostcore
from boostcore._runtime.cpu import get_supported_isas


def fit_other_objectives(X, y, weights, common):
    regressor = partial(boostcore.BoostRegressor, learning_rate=0.5, **common)
    classifier = partial(boostcore.BoostClassifier, learning_rate=0.5, **common)
    constraints = {"monotone_constraints": {0: 1}, "interaction_constraints": [[0, 1], [1, 3]]}
    with_exposure, counts = np.c_[X, weights + 0.1], np.abs(y).round()
    return [
        regressor(loss="huber", sampling="goss", subsample=0.3, **constraints).fit(X, y, weights),
        regressor(loss="quantile", quantiles=[0.2, 0.7], dropout=0.5).fit(X, y),
        regressor(loss="tweedie", exposure=6).fit(with_exposure, counts),
        regressor().fit(X, np.c_[y, counts], init_model=regressor().fit(X, np.c_[y, y])),
        classifier(sampling="mvs", subsample=0.4, class_weight="balanced").fit(X, y > 1, weights),
        classifier().fit(X, np.c_[y > 0, y > 1]),
        boostcore.LGBMRegressor(boosting_type="dart", drop_rate=0.5, **common).fit(X, y),
        boostcore.GradientBoostingClassifier(**common).fit(X, np.digitize(y, [0, 1])),
        boostcore.BoostRanker(**common).fit(X, counts, qid=np.arange(len(y)) % 300),
    ]


def fit_catboost_models(X, y, weights, n_jobs):
    common = {"iterations": 8, "learning_rate": 0.5, "cat_features": [4, 5], "thread_count": n_jobs}
    ordered = boostcore.CatBoostRegressor(boosting_type="Ordered", depth=3, **common)
    return [
        boostcore.CatBoostClassifier(leaf_estimation_iterations=4, **common).fit(X, y > 0),
        boostcore.CatBoostClassifier(**common).fit(X, np.digitize(y, [0, 1])),
        ordered.fit(X, y, sample_weight=weights),
    ]


def compute_fingerprint(n_jobs):
    X, y = reference.make_mixed_table(40_000)
    y = y.round(6)  # NumPy's own sine may differ from one processor to the next
    weights = np.random.default_rng(0).uniform(0, 5, len(y))
    common = {"n_estimators": 6, "n_jobs": n_jobs}
    fits = [
        boostcore.BoostRegressor(categorical_features=[4, 5], subsample=0.7, **common).fit(X, y),
        boostcore.BoostRegressor(max_bins=3000, reg_alpha=2, **common).fit(X, y, weights),
        boostcore.LGBMClassifier(colsample_bynode=0.6, num_leaves=300, **common).fit(X, y > 0),
        boostcore.XGBClassifier(colsample_bytree=0.8, **common).fit(X, np.digitize(y, [0, 1])),
        boostcore.AdaBoostClassifier(max_splits=3, **common).fit(X, np.digitize(y, [0, 1])),
        boostcore.AdaBoostClassifier(algorithm="real", **common).fit(X, y > 0, weights),
        boostcore.AdaBoostRegressor(**common).fit(X, y),
        *fit_other_objectives(X[:9000], y[:9000], weights[:9000], common),
        *fit_catboost_models(X[:12_000], y[:12_000], weights[:12_000], n_jobs),
    ]
    automatic = {"categorical_features": [4, 5], "n_jobs": n_jobs}
    fits += [
        boostcore.BoostClassifier(**automatic).fit(X[:600], np.digitize(y[:600], [0, 1])),
        boostcore.BoostRegressor(**automatic).fit(X[:600], y[:600], weights[:600]),
    ]
    digest, wider = hashlib.sha256(), np.c_[X, weights + 0.1]
    digest.update(fits[-1].predict_interval(X).tobytes())
    for fit in fits:
        predictions = getattr(fit, "predict_proba", fit.predict)(wider[:, : fit.n_features_in_])
        model = fit._ensemble.predictor.model
        statistics = [each.bins for each in model.target_encodings]
        for array in (
            *astuple(replace(model, target_encodings=(), pairs=())),
            *statistics,
            predictions,
        ):
            digest.update(np.asarray(array).tobytes())
        digest.update(repr(model.pairs).encode())
    return digest.hexdigest()


@pytest.fixture(scope="module")
def expected():
    return compute_fingerprint(1)


@pytest.mark.parametrize("n_jobs", [2, 3, 16])
def test_model_is_independent_of_thread_count(expected, n_jobs, monkeypatch):
    monkeypatch.setattr("boostcore._runtime.threads.CYCLES_PER_THREAD", 1)
    assert compute_fingerprint(n_jobs) == expected


@pytest.mark.parametrize("isa", get_supported_isas())
def test_model_is_independent_of_instruction_set(expected, isa):
    environment = os.environ | {"BOOSTCORE_CPU": isa}
    output = subprocess.check_output([sys.executable, __file__], env=environment, text=True)
    name, kernel_directory, actual = output.split()
    assert (name, kernel_directory) == (isa, "boostcore" if isa == "baseline" else f"_{isa}")
    assert actual == expected


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_fits_same_model_after_threaded_fit(expected):
    compute_fingerprint(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compute_fingerprint, [2]).get(timeout=120) == expected


def test_concurrent_callers_get_same_results(expected):
    X, y = reference.make_mixed_table(20_000)
    model = boostcore.BoostRegressor(n_estimators=30, n_jobs=2).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(compute_fingerprint, [2, 2])) == {expected}
        for predictions in pool.map(model.predict, [X] * 8):
            np.testing.assert_array_equal(predictions, model.predict(X))


if __name__ == "__main__":
    directory = os.path.basename(os.path.dirname(sys.modules["boostcore._hist"].__file__))
    print(boostcore.instruction_set(), directory, compute_fingerprint(2))
