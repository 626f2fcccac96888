"""`params_`, `fit_report_` and the progress bar say what a fit decided."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import boostcore
from boostcore import BoostClassifier, BoostRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12_000, 4))
FRAME = pd.DataFrame(X).assign(shop=[f"shop {i}" for i in RNG.integers(40, size=len(X))])
CLEAN = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2])
Y = CLEAN + RNG.normal(size=len(X))
DATED = FRAME[:600].assign(day=pd.date_range("2024-01-01", periods=600))
STEPS = RNG.integers(50, size=(2000, 3))


@pytest.mark.parametrize(
    ("model", "features", "y"),
    [
        (BoostClassifier(), FRAME[:600], Y[:600] > 0),
        (BoostClassifier(), FRAME, np.digitize(Y, [-1, 1])),
        (BoostRegressor(n_members=2), FRAME[:600], CLEAN[:600]),
        (BoostRegressor(n_members=1, learning_rate=0.2, max_leaves=6), FRAME[:600], Y[:600]),
        (BoostRegressor(loss="quantile", quantiles=[0.2, 0.8], random_state=3), X[:600], Y[:600]),
        (BoostRegressor(n_estimators=9, sampling="goss"), FRAME[:600], Y[:600]),
        (BoostRegressor(), pd.concat([FRAME[:400], FRAME[:200]]), np.r_[Y[:400], Y[:200]]),
        (BoostRegressor(), DATED, Y[:600]),
        (BoostRegressor(validation="random"), DATED, Y[:600]),
        (BoostRegressor(groups="shop"), FRAME[:600], Y[:600]),
        (BoostRegressor(), STEPS, (STEPS > 20) @ [1000, 30, 1] + 0.1 * X[:2000, 0]),
    ],
)
def test_params_refit_same_model(model, features, y):
    model.fit(features, y)
    refitted = type(model)(**model.params_).fit(features, y)
    assert refitted.params_ == model.params_
    method = "predict_proba" if isinstance(model, BoostClassifier) else "predict"
    assert_array_equal(getattr(refitted, method)(features), getattr(model, method)(features))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"growth": ["leafwise"] * 3}, "one for each of 2 member"),
        ({"reg_lambda": (1, 2)}, "reg_lambda must be one value"),
        ({"learning_rate": (0.2, 0.1)}, "learning_rate must be a number from 0.2"),
        ({"max_leaves": (8, 20)}, r"must end at one of \[8, 16, 32\]"),
        ({"validation": [100, 0]}, "positive fold sizes"),
        ({"validation": "temporal"}, "'random', 'time'"),
    ],
)
def test_invalid_lists_and_ranges_are_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        BoostRegressor(n_members=2, **params).fit(X[:600], Y[:600])


def test_params_apply_to_other_data():
    params = BoostRegressor().fit(FRAME[:2400], Y[:2400], groups="shop").params_
    smaller = BoostRegressor(**params).fit(FRAME[:400], Y[:400])
    assert smaller.fit_report_["validation"] == "groups"
    assert max(smaller.fit_report_["fold_sizes"]) < 100
    validated = BoostRegressor(**params).fit(FRAME[:400], Y[:400], X_val=FRAME[-99:], y_val=Y[-99:])
    assert validated.fit_report_["validation"] == "X_val"


def test_fit_report_is_json_serializable_and_saved(tmp_path):
    model = BoostClassifier().fit(X[:600], Y[:600] > 0)
    report = model.fit_report_
    assert (report["validation"], report["fold_sizes"]) == ("random", [100] * 4)
    assert (report["model"], report["limits"]) == ("the mean of 8 boosters", [])
    curve = model.evals_result_["validation"]["log_loss"]
    assert report["validation_metrics"] == {"log_loss": curve[model.n_iter_ - 1]}
    model.save(tmp_path / "model.boost")
    assert boostcore.load(tmp_path / "model.boost").fit_report_ == json.loads(json.dumps(report))


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({}, "no improvement since round"),
        ({"n_estimators": 3}, "reached the limit of 3 rounds"),
        ({"time_limit": 1e-9}, "reached time_limit"),
        ({"callbacks": [lambda progress: progress.n_rounds == 2]}, "stopped by a callback"),
        ({"n_estimators": 50, "residual_tol": 1.0}, "reached residual_tol"),
    ],
)
def test_fit_report_and_progress_bar_show_stop_reason(params, reason, capsys):
    model = BoostRegressor(verbose=True, **params).fit(X[:600], Y[:600])
    assert model.fit_report_["stop_reason"].startswith(reason)
    *_, last_line = capsys.readouterr().err.split("\r")
    assert "100%" in last_line
    assert model.fit_report_["stop_reason"] in last_line


def test_progress_bar_shows_validation_metric(capsys):
    model = BoostRegressor(verbose=True).fit(X[:600], Y[:600])
    first_value = model.evals_result_["validation"]["rmse"][0]
    assert f"rmse={first_value:.5g}" in capsys.readouterr().err.split("\r")[1]
