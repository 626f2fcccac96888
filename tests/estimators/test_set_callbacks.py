"""Integration with scikit-learn's `set_callbacks`."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import callback
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import boostcore

X = np.random.default_rng(0).normal(size=(200, 3))
Y = np.digitize(X[:, 0] * X[:, 1] + X[:, 2], [-0.5, 0.5])
NAMES = [name for name in boostcore.__all__ if name.endswith(("Classifier", "Regressor"))]


class Recorder(callback.FitCallback):
    def __init__(self, at_end=lambda context: False):
        self.events, self.predictions, self.at_end = [], [], at_end

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"<{context.task_name}")

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        self.events.append(f"{context.task_name}>")
        self.predictions.append(fitted_estimator and fitted_estimator.predict(X))
        return self.at_end(context)


@pytest.mark.parametrize("name", NAMES)
def test_each_round_reports_current_model_and_can_stop(name):
    model = getattr(boostcore, name)(n_estimators=9, learning_rate=0.5)
    stages = list(clone(model).fit(X, Y).staged_predict(X))
    recorder = Recorder(lambda context: context.task_id == 3)
    model.set_callbacks(recorder).fit(X, Y)
    assert recorder.events == ["setup", "<fit", *["<round", "round>"] * 4, "fit>", "teardown"]
    assert model.n_iter_ == 4
    assert_allclose(recorder.predictions, [*stages[:4], stages[3]])


def test_intermediate_model_supports_explain():
    recorder, explained = Recorder(), []
    recorder.on_fit_task_end = lambda estimator, context, *, fitted_estimator=None: (
        explained.append(fitted_estimator.explain(X[:1]).feature_names)
    )
    boostcore.LGBMRegressor(n_estimators=1).set_callbacks(recorder).fit(X, Y)
    assert explained == [["x0", "x1", "x2"]] * 2


def test_failing_callback_is_torn_down_and_leaves_estimator_unchanged():
    recorder = Recorder(lambda context: 1 / 0)
    model = boostcore.BoostRegressor(n_estimators=3).fit(X, Y).set_callbacks(recorder)
    before = dict(vars(model))
    with pytest.raises(ZeroDivisionError):
        model.fit(X, -Y)
    assert recorder.events[-1] == "teardown"
    assert vars(model) == before


def test_round_without_estimator_is_ended():
    recorder = Recorder()
    model = boostcore.AdaBoostRegressor(n_estimators=500, max_splits=1).set_callbacks(recorder)
    assert model.fit(X, Y).n_iter_ + 1 == recorder.events.count("<round")
    assert recorder.events.count("round>") == recorder.events.count("<round")


def test_pipeline_progress_bar_propagates_to_rounds(capsys):
    pipeline = make_pipeline(StandardScaler(), boostcore.XGBClassifier(n_estimators=3))
    expected = clone(pipeline).fit(X, Y).predict_proba(X)
    pipeline.set_callbacks(callback.ProgressBar()).fit(X, Y)
    assert "XGBClassifier" in capsys.readouterr().out
    assert_array_equal(pipeline.predict_proba(X), expected)


def test_scoring_monitor_gets_validation_rows():
    with sklearn.config_context(enable_metadata_routing=True):
        monitor = callback.ScoringMonitor(scoring_val="neg_root_mean_squared_error")
        model = boostcore.BoostRegressor(n_estimators=4).set_callbacks(monitor)
        model.fit(X[:150], Y[:150], X_val=X[150:], y_val=Y[150:])
    rounds = [row for row in monitor.get_logs().val_scores if row["task_name"] == "round"]
    scores = [-row["neg_root_mean_squared_error"] for row in rounds]
    assert_allclose(scores, model.evals_result_["validation"]["rmse"])
