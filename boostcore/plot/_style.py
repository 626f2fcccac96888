"""Colors, axes and value formatting that all plots use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

LOW, HIGH, NEUTRAL, TEXT_COLOR = "#2b7bba", "#d6404e", "#a6a6a6", "#444444"
MAX_CHARACTERS = 32
SECONDS_PER_UNIT = {"days": 86400, "h": 3600, "min": 60, "s": 1}


def get_axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def create_row_axes(ax: Axes | None, labels: Sequence[str]) -> Axes:
    """Return axes with one horizontal row for each of `labels`, from top to bottom."""
    ax = get_axes(ax, (7.5, 1.3 + 0.36 * max(len(labels), 3)))
    ax.set_yticks(range(len(labels)), labels, parse_math=False, usetex=False)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    return ax


def truncate_label(name: Any) -> str:
    """Return `name` on one line, eliding its middle if it exceeds `MAX_CHARACTERS`."""
    text, half = " ".join(str(name).split()), MAX_CHARACTERS // 2
    return text if len(text) <= MAX_CHARACTERS else f"{text[:half]}…{text[1 - half :]}"


def format_number(value: float, digits: int = 4, sign: str = "") -> str:
    """Format `value` with `digits` significant digits, or all of its integer digits if more."""
    is_integer = 10 ** (digits - 1) <= abs(value) < 1e12
    text = f"{value:{sign},.0f}" if is_integer else f"{value + 0.0:{sign}.{digits}g}"
    return text.replace("-", "\N{MINUS SIGN}")


def format_value(value: Any) -> str:
    if isinstance(value, float):
        return format_number(value) if value == value else "missing"
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto")).replace("T", " ")
    if isinstance(value, np.timedelta64):
        seconds = float(value / np.timedelta64(1, "s"))
        unit = next((name for name, size in SECONDS_PER_UNIT.items() if abs(seconds) >= size), "s")
        return f"{format_number(seconds / SECONDS_PER_UNIT[unit])} {unit}"
    return truncate_label(value)
