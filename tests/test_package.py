import ast
import importlib
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import boostcore

ROOT = Path(__file__).parents[1]


def run_python(code, directory, **variables):
    command = [sys.executable, "-c", code]
    environment = os.environ | {"PYTHONSAFEPATH": ""} | variables
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


@pytest.fixture
def unbuilt_checkout(tmp_path):
    compiled = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(ROOT / "boostcore", tmp_path / "boostcore", ignore=compiled)
    return tmp_path


def test_unbuilt_checkout_does_not_shadow_installed_package(unbuilt_checkout):
    installed = Path(sys.modules["boostcore._tree"].__file__).parents[1]
    code = "import boostcore; print(boostcore.BoostRegressor().fit([[0], [1]], [3, 3]).n_iter_)"
    result = run_python(code, unbuilt_checkout, PYTHONPATH=str(installed))
    assert result.stdout.strip() == "300", result.stderr


def test_unbuilt_checkout_error_has_build_instructions(unbuilt_checkout):
    code = "import os, sys\n"
    code += "sys.path[1:] = [p for p in sys.path[1:] if not os.path.isdir(p + '/boostcore')]\n"
    code += "import boostcore"
    assert "pip install ." in run_python(code, unbuilt_checkout).stderr


def test_unknown_instruction_set_raises(tmp_path):
    assert (
        "BOOSTCORE_CPU is 'mmx'"
        in run_python("import boostcore", tmp_path, BOOSTCORE_CPU="mmx").stderr
    )


def test_every_hot_module_uses_selected_instruction_set():
    """A package without `prepend_isa_path(__path__)` would silently run baseline code."""
    source = (ROOT / "setup.py").read_text("utf-8")
    hot_modules = ast.literal_eval(re.search(r"^HOT_MODULES = (\[.*?\])", source, re.M | re.S)[1])
    assert hot_modules
    instruction_set = boostcore.instruction_set()
    for name in hot_modules:
        package = name.rpartition(".")[0]
        init_source = Path(importlib.import_module(package).__file__).read_text("utf-8")
        assert "prepend_isa_path(__path__)" in init_source, f"{package} lacks the __path__ hook."
        directory = Path(importlib.import_module(name).__file__).parent.name
        is_baseline = instruction_set == "baseline"
        assert directory == (package.rpartition(".")[2] if is_baseline else f"_{instruction_set}")


def test_quickstart_accuracy(capsys):
    runpy.run_path(ROOT / "examples/quickstart.py")
    accuracy, r2 = map(float, re.findall(r"\d\.\d{3}", capsys.readouterr().out))
    assert accuracy > 0.95
    assert r2 > 0.3


def test_every_parameter_is_documented():
    page = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    for name in boostcore.__all__:
        assert f"`{name}" in page or f"boostcore.{name}" in page
        if hasattr(estimator := getattr(boostcore, name), "get_params"):
            assert [p for p in estimator().get_params() if f"`{p}`" not in page] == []
