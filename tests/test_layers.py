"""Imports point one way, in Python and in Cython. docs/architecture.md describes each layer."""

import re
from pathlib import Path

import pytest

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "boostcore"
# A module imports from its own package and from lower layers only.
LAYERS = (
    ("_locate", "_runtime"),
    ("_kernels",),
    ("_hist",),
    ("_learners",),
    ("_tree",),
    ("_inputs",),
    ("_data",),
    ("_features",),
    ("_model",),
    ("_metrics",),
    ("_io", "_objectives"),
    ("_boosting",),
    ("_adaboost",),
    ("callback",),
    ("_estimators",),
    ("_auto", "catboost", "ensemble", "lightgbm", "xgboost"),
    ("dask", "plot"),
    ("_migrations",),
    ("__init__",),
)
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
IMPORT_PATTERN = re.compile(
    r"^\s*(?:from boostcore\.|c?import boostcore\.|from boostcore c?import )(\w+)", re.MULTILINE
)


def list_source_files(name):
    paths = [*PACKAGE_DIRECTORY.glob(f"{name}.*"), *(PACKAGE_DIRECTORY / name).rglob("*")]
    return [path for path in paths if path.suffix in {".py", ".pyx", ".pxd"}]


def test_every_module_has_layer():
    paths = [*PACKAGE_DIRECTORY.glob("*.py*"), *PACKAGE_DIRECTORY.glob("*/*.py")]
    names = {path.relative_to(PACKAGE_DIRECTORY).parts[0].partition(".")[0] for path in paths}
    assert names == set(LEVELS)


@pytest.mark.parametrize("name", LEVELS)
def test_imports_point_to_lower_layers(name):
    violations = [
        f"{path.relative_to(PACKAGE_DIRECTORY)} imports {imported}"
        for path in list_source_files(name)
        for imported in IMPORT_PATTERN.findall(path.read_text(encoding="utf-8"))
        if imported != name and LEVELS.get(imported, -1) >= LEVELS[name]
    ]
    assert violations == []
