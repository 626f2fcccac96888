"""Pickles of release 0.1.0 still open, and new ones contain only public import paths."""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import os
import pickle
import pickletools
import pydoc
import re
import shutil
import subprocess
import sys
import typing
from pathlib import Path

import joblib
import numpy as np
import pytest
import stored_cases as cases
from sklearn.base import clone
from stored_cases import X, Y

import boostcore
from boostcore import callback
from boostcore._estimators.saving import LOADABLE_CLASS_NAMES
from boostcore._migrations import RELEASED_PATHS, RENAMED_ATTRIBUTES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

DIRECTORY = Path(__file__).with_name("version_1") / "pickles"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
PICKLE_NAMES = sorted(path.stem for path in DIRECTORY.glob("*.pickle"))
PUBLIC_PATHS = {(each.__name__, name) for each in (boostcore, callback) for name in each.__all__}
PUBLIC_CLASSES = [
    (module, getattr(sys.modules[module], name))
    for module, name in sorted(PUBLIC_PATHS)
    if inspect.isclass(getattr(sys.modules[module], name))
]


def load_fixture(name):
    return pickle.loads((DIRECTORY / f"{name}.pickle").read_bytes())


def find_boostcore_paths(value):
    """Return the `(module, name)` of each boostcore object that a pickle of `value` imports."""
    operations = pickletools.genops(pickle.dumps(value, 3))  # protocol 3 has each path inline
    paths = {tuple(path.split()) for opcode, path, _ in operations if opcode.name == "GLOBAL"}
    return {path for path in paths if path[0].startswith("boostcore")}


@pytest.mark.parametrize("file_name", EXPECTED)
def test_released_pickle_predicts_identically(file_name):
    path = DIRECTORY / file_name
    model = joblib.load(path) if path.suffix == ".joblib" else load_fixture(path.stem)
    assert cases.compute_outputs(model) == EXPECTED[file_name]
    assert cases.compute_outputs(pickle.loads(pickle.dumps(model))) == EXPECTED[file_name]
    assert clone(model).get_params().keys() == model.get_params().keys()


def test_released_unfitted_estimators_have_current_parameters():
    estimators = load_fixture("unfitted")
    assert sorted(estimators) == sorted(LOADABLE_CLASS_NAMES)
    for name, estimator in estimators.items():
        assert type(estimator) is getattr(boostcore, name)
        assert estimator.get_params().keys() == type(estimator)().get_params().keys()
        assert estimator.random_state == 7
    expected = boostcore.XGBRegressor(random_state=7).fit(X, Y).predict(X)
    np.testing.assert_array_equal(estimators["XGBRegressor"].fit(X, Y).predict(X), expected)


@pytest.mark.parametrize("is_released", [True, False])
def test_callbacks_keep_their_settings(is_released, capsys):
    expected = cases.create_callbacks()
    loaded = load_fixture("callbacks") if is_released else pickle.loads(pickle.dumps(expected))
    loaded.pop("log_evaluation")(loaded["Progress"])
    assert capsys.readouterr().out == "[2]\tvalid's l2: 3\n"
    recorder = loaded.pop("record_evaluation")
    recorder(loaded["Progress"])
    assert (recorder.args[0] if is_released else recorder.argument) == {"valid": {"l2": [4, 3]}}
    assert loaded == {name: expected[name] for name in loaded}


def test_released_explanation_pool_and_marker():
    model, explanation, pool = map(load_fixture, ["not_saved", "explanation", "pool"])
    assert model.loss == boostcore.NotSaved("Expectile")
    np.testing.assert_allclose(
        explanation.values.sum(axis=1) + explanation.base_values, model.predict(X[:3])
    )
    assert explanation[0].feature_names == ["x0", "x1", "x2", "x3"]
    assert (type(pool), pool.cat_features, pool.weight) == (boostcore.Pool, [3], [1, 2, 3])
    np.testing.assert_array_equal(pool.get_label(), Y[:3])
    assert load_fixture("load_function") is boostcore.load


def test_released_paths_table_matches_fixtures():
    paths = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            paths.add((module, name))
            return super().find_class(module, name)

    for name in PICKLE_NAMES:
        RecordingUnpickler(io.BytesIO((DIRECTORY / f"{name}.pickle").read_bytes())).load()
    listed = {(module, name) for module, objects in RELEASED_PATHS.items() for name in objects}
    assert {path for path in paths if path[0].startswith("boostcore")} - PUBLIC_PATHS == listed
    for module, name in listed:  # a current object must not reuse a released path
        assert getattr(importlib.import_module(module), name) is RELEASED_PATHS[module][name]


@pytest.mark.parametrize("cls", RENAMED_ATTRIBUTES)
def test_renamed_attributes_are_restored_under_current_names(cls):
    current_names = RENAMED_ATTRIBUTES[cls]
    assert set(current_names.values()) <= {field.name for field in dataclasses.fields(cls)}
    for stored_names in current_names.keys(), current_names.values():
        instance = object.__new__(cls)
        vars(instance).update(dict.fromkeys(stored_names, 2.5))
        restored = pickle.loads(pickle.dumps(instance))
        assert vars(restored) == dict.fromkeys(current_names.values(), 2.5)


def test_released_pickles_open_after_modules_move(tmp_path):
    """Moves two packages and one module, and renames a class and a function, in a copy."""
    package = tmp_path / "boostcore"
    ignored = shutil.ignore_patterns("__pycache__", "_avx*")
    shutil.copytree(Path(boostcore.__path__[-1]), package, ignore=ignored)
    moves = {"_estimators": "_adapters", "_boosting": "_loops", "_model/links.py": "_model/out.py"}
    for old, new in moves.items():
        (package / old).rename(package / new)
    for path in package.rglob("*.py"):
        source = path.read_text("utf-8").replace(
            "_model import links", "_model import out as links"
        )
        for old, new in moves.items():
            old, new = (each.removesuffix(".py").replace("/", ".") for each in (old, new))
            source = source.replace(f"from boostcore.{old}", f"from boostcore.{new}")
        path.write_text(
            re.sub(r'(?<!")\b(ResetParameterCallback|_record_metrics)\b', r"\1_v2", source), "utf-8"
        )
    code = f"""
import json, pathlib, pickle, sys
directory = pathlib.Path({str(DIRECTORY)!r})
first = pickle.loads((directory / "BoostRegressor.pickle").read_bytes())  # imports boostcore
assert "boostcore._adapters.base" in sys.modules
import joblib, stored_cases
objects = {{path.name: pickle.loads(path.read_bytes()) for path in directory.glob("*.pickle")}}
objects |= {{path.name: joblib.load(path) for path in directory.glob("*.joblib")}}
names = {list(EXPECTED)}
print(json.dumps({{name: stored_cases.compute_outputs(objects[name]) for name in names}}))
"""
    search_path = os.pathsep.join([str(tmp_path), str(Path(__file__).parent)])
    environment = os.environ | {"PYTHONPATH": search_path, "BOOSTCORE_CPU": "baseline"}
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == EXPECTED


@pytest.mark.parametrize("name", PICKLE_NAMES)
def test_new_pickle_contains_only_public_paths(name):
    paths = find_boostcore_paths(
        cases.create_callbacks() if name == "callbacks" else load_fixture(name)
    )
    assert paths
    assert paths <= PUBLIC_PATHS


def test_new_default_fit_pickles_with_only_public_paths():
    callbacks = [callback.record_evaluation({}), lambda progress: progress.n_rounds == 3]
    model = boostcore.BoostRegressor(callbacks=callbacks).fit(cases.FRAME, cases.FRAME_Y)
    callbacks.pop()
    expected = {("boostcore", "BoostRegressor"), ("boostcore.callback", "record_evaluation")}
    assert find_boostcore_paths(model) == expected


@pytest.mark.parametrize(("module", "cls"), PUBLIC_CLASSES)
def test_public_class_supports_introspection(module, cls):
    assert (cls.__module__, inspect.getmodule(cls).__name__) == (module, module)
    field_names = {field.name for field in dataclasses.fields(cls)}
    assert field_names == inspect.signature(cls.__init__).parameters.keys() - {"self"}
    assert field_names <= typing.get_type_hints(cls).keys()
    assert f"class {cls.__name__} in module {module}" in pydoc.plain(pydoc.render_doc(cls))
    with contextlib.suppress(OSError):  # inspect searches only the public module's file
        assert f"class {cls.__name__}" in inspect.getsource(cls)
    if hasattr(cls, "fit"):
        assert repr(cls(random_state=7)) == f"{cls.__name__}(random_state=7)"
        assert "offset" in inspect.signature(cls.predict).parameters
        assert "return" in typing.get_type_hints(cls.predict)
        assert inspect.getsource(cls.predict).lstrip().startswith("def predict(")
