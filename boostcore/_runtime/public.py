"""Gives classes and functions the import path that users know, and that pickles store."""

from typing import Any


def set_public_module(module_name: str, *objects: Any) -> None:
    """Set `__module__` of each of `objects`, which `module_name` must export."""
    for public_object in objects:
        public_object.__module__ = module_name
        # `inspect.getsource` would show whatever is at this line of the public module.
        if "__firstlineno__" in vars(public_object):
            del public_object.__firstlineno__
