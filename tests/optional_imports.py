"""Imports the test dependencies that have no build for some supported Python version."""

import importlib
import sys

import pytest


def import_onnxruntime():
    """Return onnxruntime. Its absence skips the test on Python 3.15, and fails it on 3.14."""
    if sys.version_info >= (3, 15):
        return pytest.importorskip("onnxruntime")
    return importlib.import_module("onnxruntime")
