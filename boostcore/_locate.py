"""Prevents an unbuilt checkout from shadowing the installed package.

Python started in the checkout finds its `boostcore` directory first, which has no compiled modules
after a non-editable `pip install .`.
"""

import os
import sys
from importlib.machinery import PathFinder


def find_built_package() -> str:
    """Return this directory if it is built, or else the first built copy on `sys.path`."""
    candidates = [
        os.path.dirname(__file__),
        *(os.path.join(root, "boostcore") for root in sys.path),
    ]
    for directory in candidates:
        if PathFinder.find_spec("boostcore._tree", [directory]):
            return directory
    raise ImportError(
        "boostcore's kernels are not compiled for this Python. Run `pip install .` in the checkout."
    )
