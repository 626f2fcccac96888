"""A call that overlaps a refit on another thread uses one of the two models."""

import copy
import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from stored_cases import LABELS, QUERY_IDS, X, Y

import boostcore
from boostcore._estimators.base import Estimator
from boostcore._estimators.saving import FITTED_ATTRIBUTES, LOADABLE_CLASS_NAMES
from boostcore._estimators.snapshots import READER_PREFIXES

# The two fits differ in their classes, outputs and trees.
CLASS_TARGETS = np.array(["a", "b", "c"])[LABELS], np.where(Y < 3, "y", "z")
ROWS = X[:5]
CALLS = {
    "predict": lambda model: model.predict(ROWS),
    "predict_one": lambda model: model.predict_one(ROWS[0]),
    "predict_proba": lambda model: model.predict_proba(ROWS),
    "predict_proba_one": lambda model: model.predict_proba_one(ROWS[0]),
    "predict_interval": lambda model: model.predict_interval(ROWS),
    "decision_function": lambda model: model.decision_function(ROWS),
    "staged_predict": lambda model: list(model.staged_predict(ROWS)),
    "score": lambda model: model.score(ROWS, get_target(model)),
    "explain": lambda model: vars(model.explain(ROWS)),
    "apply": lambda model: model.apply(ROWS),
    "feature_importances_": lambda model: model.feature_importances_,
    "__getstate__": lambda model: model.__getstate__()["_fitted"],
}


def get_target(model):
    return CLASS_TARGETS[0][:5] if hasattr(model, "predict_proba") else Y[:5]


def fit_pair(name):
    """Return two fits of the class `name` whose fitted attributes all differ."""
    is_classifier, models = name.endswith("Classifier"), []
    for index, y in enumerate(CLASS_TARGETS if is_classifier else (Y, 50 * Y**2)):
        model = getattr(boostcore, name)(n_estimators=2 + index)
        if name == "BoostRegressor":
            model.set_params(loss=["squared_error", "poisson"][index], validation=0.3)
        models.append(model.fit(X, y))
    return models


def call_with_refit(call, model, new_state, call_index):
    """Publish `new_state` at that function call inside `call`, as a thread switch there could.

    Return the result and the number of function calls in the estimator classes.
    """
    call_count = 0

    def count_call(frame, event, _):
        nonlocal call_count
        if event == "call" and isinstance(frame.f_locals.get("self"), Estimator):
            if call_count == call_index:
                model._replace_fitted_state(new_state)
            call_count += 1

    sys.setprofile(count_call)
    try:
        return call(model), call_count
    finally:
        sys.setprofile(None)


def is_equal(first, second):
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize(
    "name",
    [
        "BoostRegressor",
        "BoostClassifier",
        "AdaBoostClassifier",
        "XGBClassifier",
        "LGBMClassifier",
        "CatBoostClassifier",
        "GradientBoostingClassifier",
    ],
)
def test_refit_at_any_point_of_call_gives_one_models_result(name):
    old, new = fit_pair(name)
    new_state = {key: value for key, value in vars(new).items() if key in FITTED_ATTRIBUTES}
    for method, call in CALLS.items():
        if not hasattr(old, method):
            continue
        expected = call(old), call(new)
        _, call_count = call_with_refit(call, copy.copy(old), new_state, None)
        assert call_count > 0
        for call_index in range(call_count):
            result, _ = call_with_refit(call, copy.copy(old), new_state, call_index)
            assert any(is_equal(result, each) for each in expected), (method, call_index)


@pytest.mark.parametrize("name", LOADABLE_CLASS_NAMES)
def test_fit_publishes_its_state_in_one_assignment(name, monkeypatch):
    model = getattr(boostcore, name)(n_estimators=2)
    arguments = {"qid": QUERY_IDS} if name.endswith("Ranker") else {}
    if name.startswith("LGBM"):
        arguments["feature_name"] = list("abcd")
    old_state = vars(model.fit(X, LABELS, **arguments))
    old_copy, published, publish = dict(old_state), [], Estimator._replace_fitted_state

    def record_state(self, attributes):
        publish(self, attributes)
        if self is model:
            published.append(dict(vars(self)))

    monkeypatch.setattr(Estimator, "_replace_fitted_state", record_state)
    model.fit(X, 2 - LABELS, **arguments)
    assert len(published) == 1
    for state, expected in (old_state, old_copy), (vars(model), published[0]):
        modified = [key for key in state if key not in expected or state[key] is not expected[key]]
        assert not modified, (
            f"fit must pass {modified} to Estimator._set_fitted_state, not assign them."
        )


@pytest.mark.parametrize("name", LOADABLE_CLASS_NAMES)
def test_every_public_method_is_classified(name):
    # These replace the state, ignore it, or read a single attribute.
    others = ("fit", "load_model", "set_", "get_", "is_fitted", "evals_result")
    methods = [key for key, _ in inspect.getmembers(getattr(boostcore, name), inspect.isfunction)]
    unknown = [key for key in methods if not key.startswith(("_", *READER_PREFIXES, *others))]
    assert not unknown, f"Add {unknown} to READER_PREFIXES if they only read the fitted state."


def test_staged_predictions_keep_their_model_across_refit():
    model = boostcore.BoostClassifier(n_estimators=3).fit(X, CLASS_TARGETS[0])
    expected, stages = list(model.staged_predict(X)), model.staged_predict(X)
    model.fit(X, CLASS_TARGETS[1])
    np.testing.assert_array_equal(list(stages), expected)


def test_predict_save_and_pickle_while_another_thread_refits(tmp_path):
    model, path = boostcore.XGBClassifier(n_estimators=2, n_jobs=1), tmp_path / "model.boost"
    expected = [model.fit(X, y).predict(X).tolist() for y in CLASS_TARGETS]
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(1) as pool:
            refits = pool.submit(lambda: [model.fit(X, y) for y in CLASS_TARGETS * 15])
            while not refits.done():
                model.save(path)
                for each in model, pickle.loads(pickle.dumps(model)), boostcore.load(path):
                    assert each.predict(X).tolist() in expected
            refits.result()
    finally:
        sys.setswitchinterval(switch_interval)
