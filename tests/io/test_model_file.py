import copy
import json
import os
import pickle
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from pathlib import Path

import model_fixtures
import numpy as np
import pandas as pd
import pytest
from model_fixtures import FRAME, LABEL, TARGET, predict_outputs
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from stored_cases import compute_outputs

import boostcore
from boostcore import BoostRegressor, load
from boostcore._estimators import saving
from boostcore._features.target_encoding import KeyComponent, TargetEncoding
from boostcore._io import container
from boostcore._io.values import pack, unpack

MODELS = model_fixtures.fit_models()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.boost"


def test_fixtures_include_combination_and_feature_pair():
    assert MODELS["automatic"]._model.pairs
    assert any(len(each.components) > 1 for each in MODELS["statistics"]._model.target_encodings)


@pytest.mark.parametrize("name", MODELS)
def test_file_and_pickle_restore_complete_estimator(name, path):
    model = MODELS[name]
    model.save(path)
    for restored in load(path), pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert (type(restored), repr(restored)) == (type(model), repr(model))
        assert vars(restored).keys() == vars(model).keys()
        assert predict_outputs(restored, FRAME.iloc[:, ::-1]) == predict_outputs(model, FRAME)
        assert restored.predict(FRAME).dtype == model.predict(FRAME).dtype
        assert restored.feature_names_in_.tolist() == FRAME.columns.tolist()
        assert (restored.n_iter_, restored.evals_result_) == (model.n_iter_, model.evals_result_)
        np.testing.assert_array_equal(restored.feature_importances_, model.feature_importances_)
    assert container.MODEL_MAGIC in pickle.dumps(model)


@pytest.mark.parametrize("version", [1])
def test_files_of_every_format_version_predict_identically(version):
    directory = Path(__file__).with_name(f"version_{version}")
    expected = json.loads((directory / "expected.json").read_text())
    assert {
        file.stem: predict_outputs(load(file)) for file in directory.glob("*.boost")
    } == expected


def test_version_1_default_fits_and_remaining_records_predict_identically():
    directory = Path(__file__).with_name("version_1") / "models"
    models = {file.stem: load(file) for file in directory.glob("*.boost")}
    expected = json.loads((directory / "expected.json").read_text())
    assert {name: compute_outputs(model) for name, model in models.items()} == expected
    assert models["default_regressor"]._model.target_encodings
    assert "predict_interval" in expected["default_regressor"]


def test_loaded_model_continues_training_like_original(path):
    first = MODELS["exposure"]
    first.save(path)
    loaded = load(path)
    actual, expected = (clone(m).fit(FRAME, TARGET, init_model=m) for m in (loaded, first))
    assert predict_outputs(actual) == predict_outputs(expected)


def test_truncation_or_bit_flip_at_any_offset_is_rejected():
    model = BoostRegressor(n_estimators=1, max_leaves=2).fit([[0], [1]], [0, 1])
    data = saving.encode_model_file(model._get_saved_state({}))
    for offset in range(len(data)):
        changed = data[:offset] + bytes([data[offset] ^ 1 << offset % 8]) + data[offset + 1 :]
        for corrupted in data[:offset], changed:
            with pytest.raises(
                ValueError, match=r"^F is (corrupted|truncated|not a)|^F has the for"
            ):
                saving.decode_saved_state(corrupted, "F")


def test_errors_name_file_and_cause(path):
    path.write_bytes(pickle.dumps(MODELS["votes"]))
    with pytest.raises(ValueError, match=r"model\.boost' is not a boostcore model file"):
        load(path)
    path.write_bytes(container.HEADER.pack(container.MODEL_MAGIC, 99, 0))
    with pytest.raises(ValueError, match=r"model\.boost' has the format version 99"):
        load(path)
    with pytest.raises(NotFittedError):
        BoostRegressor().save(path)
    with pytest.raises(FileNotFoundError, match=r"nowhere.+model\.boost"):
        MODELS["votes"].save(path.parent / "nowhere" / "model.boost")


def corrupt_value(value, rng):
    """Yield invalid variants of the field `value`."""
    yield None
    if isinstance(value, np.ndarray) and value.size:
        yield from (value[:-1], value[..., :-1], value[None], value.astype(np.complex64).real)
        for invalid in -1, 1, 3, 255, 70_000, 2**31 - 1, -(2**63), np.nan:
            changed = value.copy()
            with np.errstate(invalid="ignore"):
                changed.flat[rng.integers(value.size)] = np.array(invalid).astype(value.dtype)
            yield changed
    elif isinstance(value, tuple) and value:
        yield value[1:]
        if isinstance(last := value[-1], KeyComponent):
            for column, bin_edges in (
                (-1, last.bin_edges),
                (99, last.bin_edges),
                (last.column, 1),
                (0, (2.0, 1.0)),
            ):
                yield (*value[:-1], KeyComponent(column, bin_edges))
        elif isinstance(last, TargetEncoding):
            yield from ((*value[:-1], each) for each in corrupt_record(last, rng))


def corrupt_record(record, rng):
    """Yield copies of the dataclass `record`, each with one corrupted field."""
    for field in fields(record):
        for invalid in corrupt_value(getattr(record, field.name), rng):
            yield replace(record, **{field.name: invalid})


@pytest.mark.parametrize("name", ["classes", "statistics", "shared", "median"])
def test_invalid_fields_with_valid_checksum_raise_or_predict_finite_values(name, path):
    MODELS[name].save(path)
    content_fields = unpack(
        container.read_container(container.MODEL_MAGIC, path.read_bytes(), ""), saving.RECORDS
    )
    rejected_count = 0
    for model in corrupt_record(content_fields["model"], np.random.default_rng(0)):
        content = pack(content_fields | {"model": model}, saving.RECORDS, repr)
        path.write_bytes(container.write_container(container.MODEL_MAGIC, content))
        try:
            loaded = load(path)
        except ValueError as error:
            rejected_count += "model.boost' has invalid content" in str(error)
        else:
            assert np.isfinite(getattr(loaded, "predict_proba", loaded.predict)(FRAME)).all()
    assert rejected_count > 80


@pytest.mark.parametrize(
    ("field", "value"),
    [("leaf", 2), ("leaf", -1), ("column", 5), ("column", -1), ("categories", 9)],
)
def test_out_of_range_index_is_rejected(field, value):
    model = MODELS["classes"]._model
    changed = getattr(model, field).copy()
    changed[1] = value
    with pytest.raises(ValueError, match="index is out of range"):
        saving.check_model(replace(model, **{field: changed}))


def test_interrupted_save_preserves_existing_file(path, monkeypatch):
    MODELS["votes"].save(path)
    path.chmod(0o600)
    before = path.read_bytes()

    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(os, "fsync", interrupt)
        MODELS["median"].save(path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)
    mode = path.stat().st_mode
    MODELS["median"].save(path)
    assert (path.stat().st_mode, predict_outputs(load(path))) == (
        mode,
        predict_outputs(MODELS["median"]),
    )


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs links and pipes")
def test_symlink_and_pipe_are_written_without_replacement(path):
    link, pipe = path.with_name("link"), path.with_name("pipe")
    link.symlink_to(path)
    MODELS["votes"].save(link)
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(MODELS["votes"].save, pipe)
        path.with_name("piped").write_bytes(pipe.read_bytes())
        writing.result()
    assert (link.is_symlink(), pipe.is_fifo()) == (True, True)
    assert (
        predict_outputs(load(path))
        == predict_outputs(load(path.with_name("piped")))
        == predict_outputs(MODELS["votes"])
    )
    with pytest.raises(NotADirectoryError, match=r"model\.boost.below"):
        MODELS["votes"].save(path / "below")


def test_read_only_file_is_not_replaced(path, monkeypatch):
    path.write_text("original")
    path.chmod(0o444)
    if os.access(path, os.W_OK):  # as root
        monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(PermissionError, match=r"model\.boost"):
        MODELS["votes"].save(path)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "original")


def test_container_parameters_are_saved_as_lists_and_dicts(path):
    table = FRAME[["years"]].assign(code=np.arange(len(FRAME)) % 4)
    constraints = OrderedDict(years=1)
    for declared in table.columns[1:], table.dtypes == np.int64:
        model = BoostRegressor(
            n_estimators=2, categorical_features=declared, monotone_constraints=constraints
        )
        model.fit(table, TARGET).save(path)
        assert predict_outputs(load(path).fit(table, TARGET), table) == predict_outputs(
            model, table
        )


class SquaredLoss:
    def gradient(self, y, raw):
        return raw - y

    def hessian(self, y, raw):
        return np.ones(len(y))


class DoubledLoss(SquaredLoss):
    def inverse_link(self, raw):
        return 2 * raw


def test_callable_parameter_is_not_saved_and_refit_raises(path):
    model = BoostRegressor(loss=SquaredLoss(), n_estimators=2).fit(FRAME, TARGET)
    model.save(path)
    assert predict_outputs(load(path)) == predict_outputs(model)
    with pytest.raises(ValueError, match=r"loss must be .* NotSaved\(was='SquaredLoss'\)"):
        load(path).fit(FRAME, TARGET)


class CustomRegressor(BoostRegressor):
    pass


def test_save_rejects_models_that_require_pickle(path):
    numbers = FRAME[["years"]]
    dated = numbers.set_axis([pd.Timestamp("2024-01-01")], axis=1)
    for model, X, y in (
        (BoostRegressor(loss=DoubledLoss(), n_estimators=2), numbers, TARGET),
        (boostcore.AdaBoostClassifier(LogisticRegression(), n_estimators=2), numbers, LABEL),
        (BoostRegressor(n_estimators=2), dated, TARGET),
        (CustomRegressor(n_estimators=2), numbers, TARGET),
    ):
        with pytest.raises(TypeError, match="Use pickle"):
            model.fit(X, y).save(path)
        assert not path.exists()
        assert predict_outputs(pickle.loads(pickle.dumps(model)), X) == predict_outputs(model, X)


@pytest.mark.parametrize("name", ["labels", "ranker", "shared"])
def test_save_model_and_load_model_round_trip(name, path):
    model = MODELS[name]
    model.save_model(str(path))
    fresh = type(model)()
    fresh.load_model(str(path))
    assert (predict_outputs(fresh), repr(fresh)) == (predict_outputs(model), repr(model))
    with pytest.raises(TypeError, match="not a XGBRegressor"):
        boostcore.XGBRegressor().load_model(path)
