import _thread
import subprocess
import sys

import numpy as np
import pytest
import reference
from sklearn.base import clone

import boostcore
from boostcore import BoostClassifier, BoostRegressor, CatBoostClassifier, XGBRegressor
from boostcore._boosting import updaters
from boostcore._io import container
from boostcore._io.values import pack, unpack
from boostcore.callback import Checkpoint

X, Y = reference.make_mixed_table(1200)
LABELS = np.digitize(Y, [0, 1])
CATBOOST = {"iterations": 30, "learning_rate": 0.6, "depth": 3, "cat_features": [4, 5]}
NATIVE = {"n_estimators": 30, "learning_rate": 0.3, "categorical_features": [4, 5]}
CASES = {
    "sampled": (BoostRegressor(loss="huber", sampling="goss", subsample=0.4, **NATIVE), Y),
    "dropout": (BoostClassifier(dropout=0.3, colsample_bytree=0.7, **NATIVE), LABELS),
    "statistics": (BoostRegressor(category_encoding="statistics", **NATIVE), Y),
    "shared": (CatBoostClassifier(**CATBOOST), LABELS),
    "ordered": (CatBoostClassifier(boosting_type="Ordered", **CATBOOST), Y > 0),
}


def fit(model, y, *callbacks):
    model = clone(model)
    if isinstance(model, CatBoostClassifier):
        return model.fit(X[:900], y[:900], eval_set=(X[900:], y[900:]), callbacks=callbacks)
    model.set_params(callbacks=callbacks, early_stopping_rounds=12)
    return model.fit(X[:900], y[:900], X_val=X[900:], y_val=y[900:])


def interrupt_after(n_rounds):
    return lambda progress: progress.n_rounds == n_rounds and _thread.interrupt_main()


@pytest.mark.parametrize("name", CASES)
def test_fit_interrupted_twice_equals_uninterrupted_fit(name, tmp_path):
    model, y = CASES[name]
    expected, checkpoint = fit(model, y), Checkpoint(tmp_path / "rounds")
    for n_rounds in 3, 13:
        with pytest.raises(KeyboardInterrupt):
            fit(model, y, checkpoint, interrupt_after(n_rounds))
    resumed = fit(model, y, checkpoint)
    assert resumed.evals_result_ == expected.evals_result_
    np.testing.assert_array_equal(resumed._model.value, expected._model.value)
    np.testing.assert_array_equal(resumed.predict(X), expected.predict(X))


def test_killed_process_resumes_and_replays_only_selected_rounds(tmp_path, monkeypatch):
    np.savez(tmp_path / "data.npz", X=X, y=Y)
    code = (
        "import os, numpy, boostcore; from boostcore.callback import Checkpoint\n"
        "die = lambda progress: progress.n_rounds == 20 and os._exit(9)\n"
        "model = boostcore.XGBRegressor(callbacks=[Checkpoint('rounds', 0), die])\n"
        "model.fit(**numpy.load('data.npz'))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 9
    expected, grown, grow = XGBRegressor().fit(X, Y), [], updaters.RoundUpdater.grow_round
    monkeypatch.setattr(
        updaters.RoundUpdater, "grow_round", lambda *args: grown.append(args[1]) or grow(*args)
    )
    resumed = XGBRegressor(callbacks=[Checkpoint(tmp_path / "rounds")]).fit(X, Y)
    assert grown == [0, 1, 3, 7, 15, 19, *range(20, 100)]  # the first six are replayed
    np.testing.assert_array_equal(resumed.predict(X), expected.predict(X))


def test_mismatched_checkpoint_or_other_file_is_rejected_and_unchanged(tmp_path):
    path = tmp_path / "rounds"
    model = BoostRegressor(n_estimators=3, callbacks=[Checkpoint(path)]).fit(X, Y)
    before, perturbed = path.read_bytes(), X.copy()
    perturbed[7, 0] += 1
    for other, data in (
        (model, (perturbed, Y)),
        (model, (X, -Y)),
        (model, (X, Y, 1 + LABELS)),
        (clone(model).set_params(reg_lambda=2), (X, Y)),
    ):
        with pytest.raises(ValueError, match="rounds' was written with different data"):
            other.fit(*data)
    assert path.read_bytes() == before
    path.write_text("my notes")
    with pytest.raises(ValueError, match="not a boostcore checkpoint"):
        model.fit(X, Y)
    assert path.read_text() == "my notes"
    with pytest.raises(ValueError, match="without a Checkpoint"):
        boostcore.AdaBoostRegressor(callbacks=[Checkpoint(path)]).fit(X, Y)


def test_numerical_column_is_not_resumed_as_categorical(tmp_path):
    codes = np.arange(120, dtype=np.float32)[:, np.newaxis] % 3
    model = BoostRegressor(n_estimators=3, callbacks=[Checkpoint(tmp_path / "rounds")])
    model.fit(codes, codes[:, 0] > 0)
    with pytest.raises(ValueError, match="was written with different data"):
        model.set_params(categorical_features=[0]).fit(codes, codes[:, 0] > 0)


def test_checkpoint_requires_fixed_random_state(tmp_path):
    model = BoostRegressor(n_estimators=3, callbacks=[Checkpoint(tmp_path / "rounds")])
    with pytest.raises(ValueError, match="random_state must be fixed"):
        model.set_params(random_state=None).fit(X, Y)


@pytest.mark.parametrize("field", ["leaf", "feature", "bin", "first_level", "n_levels"])
@pytest.mark.parametrize("value", [-1, 70_000])
def test_invalid_indices_with_valid_checksum_are_rejected(field, value, tmp_path):
    path = tmp_path / "rounds"
    model = BoostRegressor(callbacks=[Checkpoint(path)], **NATIVE).fit(X, Y)
    content_fields = unpack(
        container.read_container(container.CHECKPOINT_MAGIC, path.read_bytes(), ""), {}
    )
    content_fields["splits"][field][40] = value
    path.write_bytes(
        container.write_container(container.CHECKPOINT_MAGIC, pack(content_fields, {}, repr))
    )
    with pytest.raises(ValueError, match="rounds' has invalid content"):
        model.fit(X, Y)
