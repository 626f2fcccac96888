"""A checkpoint resumes only the fit that wrote it, in any format version."""

import dataclasses
import inspect
import json
import shutil
import typing
from pathlib import Path

import numpy as np
import pytest
import stored_cases as cases
from stored_cases import Expectile, X, Y

from boostcore import BoostRegressor, LGBMRegressor, XGBRegressor, reset_parameter
from boostcore import _objectives as objectives
from boostcore._boosting import checkpoint_migrations, sampling, updaters
from boostcore._boosting.checkpoint_records import CONFIG_RECORDS, RECORD_NAMES, UNRECORDED_FIELDS
from boostcore._boosting.config import BoosterConfig
from boostcore._io import container
from boostcore._io.values import pack, unpack
from boostcore.callback import Checkpoint

VERSION_1 = Path(__file__).with_name("version_1") / "checkpoints"
EXPECTED = json.loads((VERSION_1 / "expected.json").read_text())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.rounds"


def fit_regressor(path, *callbacks, y=Y, **params):
    params = {"n_estimators": 12, "max_leaves": 4, "learning_rate": 0.3} | params
    return BoostRegressor(callbacks=[Checkpoint(path, 0), *callbacks], **params).fit(X, y)


def assert_rejected(path, message, fit):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message) as caught:
        fit()
    assert caught.value.__context__ is None
    assert path.read_bytes() == before


def find_subclasses(cls):
    return {cls}.union(*map(find_subclasses, cls.__subclasses__()))


def find_dataclasses(annotation):
    """Return the dataclasses in `annotation` and, recursively, in their fields."""
    if dataclasses.is_dataclass(annotation):
        hints = typing.get_type_hints(annotation).values()
        return {annotation}.union(*map(find_dataclasses, hints))
    return set().union(*map(find_dataclasses, typing.get_args(annotation)))


def test_every_config_field_has_key():
    sampler_classes = {cls for cls in vars(sampling).values() if hasattr(cls, "sample_rows")}
    classes = (
        find_dataclasses(BoosterConfig) | sampler_classes | find_subclasses(objectives.Objective)
    )
    missing = []
    for cls in filter(dataclasses.is_dataclass, classes):
        is_internal = cls.__name__.startswith("_") or inspect.isabstract(cls)
        if cls in RECORD_NAMES:
            name = RECORD_NAMES[cls]
            listed = {*CONFIG_RECORDS[name].fields.values(), *UNRECORDED_FIELDS.get(name, ())}
            fields = {field.name for field in dataclasses.fields(cls)}
            missing += [f"{cls.__name__}.{field}" for field in fields ^ listed]
        elif cls.__module__.startswith("boostcore.") and not is_internal:
            missing.append(cls.__name__)
    assert not missing, (
        f"CONFIG_RECORDS in boostcore/_boosting/checkpoint_records.py does not match {missing}. "
        "Add a record for each new class and a key for each new field, or a checkpoint could "
        "resume a fit with other settings. Do not change VERSION_1_REPRS."
    )


def test_every_version_1_key_still_exists():
    for name, (_, keys) in checkpoint_migrations.VERSION_1_REPRS.items():
        assert set(keys.split()) - {"schedule"} <= CONFIG_RECORDS[name].fields.keys()


@pytest.mark.parametrize("name", [name for name in cases.CHECKPOINT_CASES if name != "automatic"])
def test_version_1_checkpoint_resumes_to_identical_model(name, path):
    shutil.copyfile(VERSION_1 / f"{name}.rounds", path)
    assert (
        cases.compute_outputs(cases.fit_checkpoint_case(name, Checkpoint(path))) == EXPECTED[name]
    )
    assert container.HEADER.unpack_from(path.read_bytes())[1] == container.VERSION
    assert (
        cases.compute_outputs(cases.fit_checkpoint_case(name, Checkpoint(path))) == EXPECTED[name]
    )


def test_version_1_checkpoint_of_default_fit_resumes_only_if_defaults_are_unchanged(path):
    shutil.copyfile(VERSION_1 / "automatic.rounds", path)
    expected = cases.compute_outputs(cases.fit_checkpoint_case("automatic"))
    try:
        result = cases.compute_outputs(cases.fit_checkpoint_case("automatic", Checkpoint(path)))
    except ValueError as error:
        result = str(error)
    if isinstance(result, str):
        assert "format version 1" in result or "replaying round" in result
        assert path.read_bytes() == (VERSION_1 / "automatic.rounds").read_bytes()
    else:
        assert result == expected


@pytest.mark.parametrize(
    "params", [{"loss": Expectile(0.8), "reg_lambda": 9}, {"loss": Expectile(0.9)}]
)
def test_version_1_checkpoint_rejects_other_parameters(params, path):
    shutil.copyfile(VERSION_1 / "custom_loss.rounds", path)
    message = "fingerprint of format version 1 differs"
    assert_rejected(path, message, lambda: fit_regressor(path, n_estimators=10, **params))


def test_version_1_checkpoint_rejects_one_changed_learning_rate(path):
    shutil.copyfile(VERSION_1 / "lightgbm_schedule.rounds", path)
    rates = [0.9 if i == 2 else cases.compute_learning_rate(i) for i in range(cases.N_ROUNDS)]
    callbacks = [Checkpoint(path), reset_parameter(learning_rate=rates)]
    model = LGBMRegressor(n_estimators=cases.N_ROUNDS, num_leaves=4)
    assert_rejected(path, "replaying round 3", lambda: model.fit(X, Y, callbacks=callbacks))


def test_version_1_checkpoint_is_rejected_for_newer_record(path, monkeypatch):
    shutil.copyfile(VERSION_1 / "goss.rounds", path)
    monkeypatch.setitem(checkpoint_migrations.VERSION_1_REPRS, "goss", ("NewSampler", ""))
    message = "its fingerprint of format version 1 differs"
    assert_rejected(path, message, lambda: cases.fit_checkpoint_case("goss", Checkpoint(path)))


def test_missing_checkpoint_key_matches_only_default(path):
    expected = fit_regressor(path).predict(X)
    content_fields = unpack(
        container.read_container(container.CHECKPOINT_MAGIC, path.read_bytes(), ""), {}
    )
    del content_fields["config"]["boosters[0]"]["rules"]["l1"]
    path.write_bytes(
        container.write_container(container.CHECKPOINT_MAGIC, pack(content_fields, {}, repr))
    )
    np.testing.assert_array_equal(fit_regressor(path).predict(X), expected)
    assert_rejected(path, "l1 is 2.0, but was 0.0", lambda: fit_regressor(path, reg_alpha=2))


class FixedStartExpectile(Expectile):
    start = 3.0  # so that the initial scores do not depend on alpha


def test_changed_custom_loss_parameter_is_rejected(path):
    expected = fit_regressor(path, loss=FixedStartExpectile(0.5)).predict(X)
    changed = FixedStartExpectile(0.9)
    assert_rejected(path, "replaying round 1 gives", lambda: fit_regressor(path, loss=changed))
    resumed = fit_regressor(path, loss=FixedStartExpectile(0.5))
    np.testing.assert_array_equal(resumed.predict(X), expected)


def test_custom_loss_change_after_first_round_is_rejected(path):
    def fit(smoothing):
        def compute_gradients(y, raw):
            return raw - y + smoothing * (raw - raw[0]), np.ones(len(y))

        callbacks = [Checkpoint(path)]
        XGBRegressor(objective=compute_gradients, n_estimators=5, callbacks=callbacks).fit(X, Y)

    fit(0.0)
    assert_rejected(path, "replaying round 2 gives", lambda: fit(0.5))


@pytest.mark.parametrize("round_index", [0, 5, 11])
def test_changed_learning_rate_schedule_is_rejected(round_index, path):
    fit_regressor(path)
    schedule = reset_parameter(learning_rate=lambda index: 0.5 if index == round_index else 0.3)
    message = f"learning rate of round {round_index + 1} is 0.5, but was 0.3"
    assert_rejected(path, message, lambda: fit_regressor(path, schedule))


def test_checkpoint_calls_schedule_once_per_round(path):
    calls = []
    fit_regressor(path, reset_parameter(learning_rate=lambda index: calls.append(index) or 0.3))
    assert calls == list(range(12))


def test_changed_algorithm_is_rejected(path, monkeypatch):
    fit_regressor(path, lambda progress: progress.n_rounds == 7)
    grow = updaters.RoundUpdater.grow_round
    monkeypatch.setattr(
        updaters.RoundUpdater,
        "grow_round",
        lambda self, index, rate: grow(self, index, rate / (1 + (index > 4))),
    )
    assert_rejected(path, "replaying round 7 gives", lambda: fit_regressor(path))
