"""Selects the instruction set (ISA) at import time.

Each hot module is compiled once per ISA, under the same name. Prepending one ISA's directory to a
package's `__path__` makes every import and cimport resolve to it, with no dispatch table.
"""

import os
from collections.abc import MutableSequence

from boostcore._runtime.cpu import get_supported_isas


def _choose_isa() -> str:
    supported = get_supported_isas()
    isa = os.environ.get("BOOSTCORE_CPU") or supported[-1]
    if isa not in supported:
        raise ImportError(f"BOOSTCORE_CPU is {isa!r}, but only {supported} can run here.")
    return isa


ACTIVE_ISA = _choose_isa()


def prepend_isa_path(package_path: MutableSequence[str]) -> None:
    if ACTIVE_ISA != "baseline":
        package_path.insert(0, os.path.join(package_path[0], f"_{ACTIVE_ISA}"))
