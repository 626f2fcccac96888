"""Plots of fitted models. They require matplotlib: `pip install "boostcore[plot]"`.

Each function accepts `ax` and returns the axes. To compare models, call a curve function again with
the same `ax` and another `label`.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError('boostcore.plot needs matplotlib: pip install "boostcore[plot]".') from error

from boostcore.plot._curves import error_by_round, learning_curves, margin_distribution
from boostcore.plot._shap import importance, summary, waterfall
from boostcore.plot._tree import tree

__all__ = [
    "error_by_round",
    "importance",
    "learning_curves",
    "margin_distribution",
    "summary",
    "tree",
    "waterfall",
]
