"""Draws one tree from left to right, which leaves space for long column names."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from boostcore._estimators.base import Estimator
from boostcore._estimators.fitted_ensembles import FittedTrees
from boostcore._estimators.params import ParamReader
from boostcore._model.ensemble import TreeEnsemble
from boostcore._model.links import Median
from boostcore._model.structure import compute_children, compute_leaf_starts
from boostcore._runtime.typing import Floats
from boostcore.plot._conditions import SplitFormatter
from boostcore.plot._style import (
    HIGH,
    LOW,
    NEUTRAL,
    TEXT_COLOR,
    format_number,
    get_axes,
    truncate_label,
)

MAX_DEPTH = 8  # 256 lines
MAX_VALUES = 4
FONT_POINTS = 9
BRANCH_LABELS = ("yes", "bottom", 3), ("no", "top", -3)  # text, alignment, offset in points
LEVEL_INCHES, LINE_INCHES = 2.15, 0.17


@dataclass(eq=False)
class PlotNode:
    """A leaf, or a split with its children. `values` is the weighted mean of its leaves."""

    weight: float
    values: Floats
    n_leaves: int = 1
    split: int = -1
    children: list["PlotNode"] = field(default_factory=list)


def tree(model: Any, index: int = 0, *, max_depth: int = 3, ax: Axes | None = None) -> Axes:
    """Plot tree `index`, numbered as in `apply`, down to `max_depth`.

    The thickness of a branch shows its fraction of the training weight.
    """
    if not isinstance(model, Estimator) or not isinstance(
        trees := _get_ensemble(model), FittedTrees
    ):
        raise TypeError(f"tree needs a model of boostcore's own trees; got {model!r}.")
    arrays, params = (
        trees.predictor.model,
        ParamReader.from_arguments(index=index, max_depth=max_depth),
    )
    index = params.get_int("index", -arrays.n_trees, arrays.n_trees - 1) % arrays.n_trees
    formatter = SplitFormatter(arrays, trees.input_spec.schema, model._get_column_names())
    drawing = _TreeLayout(
        _build_nodes(arrays, index), formatter, params.get_int("max_depth", 1, MAX_DEPTH)
    )
    ax = drawing.draw(ax)
    title = f"Tree {index} of {arrays.n_trees:,}"
    if len(arrays.baseline) > 1:
        outputs = [truncate_label(name) for name in model._get_output_names(len(arrays.baseline))]
        if len(arrays.value) == 1:
            outputs = [outputs[index % len(outputs)]]
        is_named = len(outputs) <= MAX_VALUES and not isinstance(model._link, Median)
        title += f", for {', '.join(outputs)}" * is_named
    ax.set_title(title, loc="left", parse_math=False)
    return ax


def _get_ensemble(model: Estimator) -> object:
    model._check_fitted()
    return model._ensemble


def _build_nodes(model: TreeEnsemble, index: int) -> PlotNode:
    children, first_leaves = compute_children(model), compute_leaf_starts(model)
    first, stop = model.tree_starts[index : index + 2]
    leaves = range(*first_leaves[index : index + 2])
    nodes = {~leaf: PlotNode(model.weight[leaf], model.value[:, leaf]) for leaf in leaves}
    for split in reversed(range(first, stop)):
        left, right = (nodes[child] for child in children[:, split].tolist())
        weight = left.weight + right.weight
        fraction = right.weight / weight if weight else 0.5
        values = (1 - fraction) * left.values + fraction * right.values
        n_leaves = left.n_leaves + right.n_leaves
        nodes[split] = PlotNode(weight, values, n_leaves, split, [left, right])
    return nodes[first if first < stop else ~leaves[0]]


class _TreeLayout:
    """Positions the boxes of a tree: x is the depth, and y is in lines of text from the top."""

    def __init__(self, root: PlotNode, formatter: SplitFormatter, max_depth: int) -> None:
        self._root, self._formatter, self._max_depth = root, formatter, max_depth
        self._boxes: dict[PlotNode, tuple[int, float, str]] = {}
        self._terminal_nodes: list[PlotNode] = []
        self._height = 0.0
        self._position_node(root, 0)

    def _position_node(self, node: PlotNode, depth: int) -> None:
        if node.children and depth < self._max_depth:
            text, top, n_before = (
                self._formatter.format_split(node.split),
                self._height,
                len(self._boxes),
            )
            for child in node.children:
                self._position_node(child, depth + 1)
            middle = sum(self._boxes[child][1] for child in node.children) / 2
            shift = max(
                0, top + _compute_box_height(text) / 2 - middle
            )  # for a box taller than its subtree
            for descendant, (level, line, box_text) in list(self._boxes.items())[n_before:]:
                self._boxes[descendant] = level, line + shift, box_text
            middle += shift
            self._height = max(self._height + shift, middle + _compute_box_height(text) / 2)
        else:
            text = self._format_terminal_node(node)
            middle = self._height + _compute_box_height(text) / 2
            self._height += _compute_box_height(text)
            self._terminal_nodes.append(node)
        self._boxes[node] = depth, middle, text

    def _format_terminal_node(self, node: PlotNode) -> str:
        values = [format_number(value, 3, "+") for value in node.values[:MAX_VALUES]]
        values += ["…"] * (len(node.values) > MAX_VALUES)
        lines = ["  ".join(values[first : first + 2]) for first in range(0, len(values), 2)]
        fraction = f"{100 * self._get_weight_fraction(node):.3g}%"
        if node.children:
            return "\n".join(
                [f"mean {lines[0]}", *lines[1:], f"{fraction} in {node.n_leaves} leaves"]
            )
        return "\n".join([*lines, fraction])

    def _get_weight_fraction(self, node: PlotNode) -> float:
        return node.weight / (self._root.weight or 1)

    def draw(self, ax: Axes | None) -> Axes:
        n_levels = 1 + max(depth for depth, _, _ in self._boxes.values())
        width, height = LEVEL_INCHES * n_levels, LINE_INCHES * self._height
        is_new_figure = ax is None
        ax = get_axes(ax, (width + 0.2, height + 0.6))
        available_inches = np.array(ax.get_window_extent().size) / ax.figure.dpi
        size = FONT_POINTS * (
            1
            if is_new_figure
            else min(1, available_inches[0] / width, available_inches[1] / height)
        )
        max_magnitude = max(np.abs(node.values).max() for node in self._terminal_nodes) or 1
        for node, (depth, line, text) in self._boxes.items():
            box = {"boxstyle": "round,pad=0.35", "fc": "white", "ec": TEXT_COLOR, "lw": 0.7}
            if node in self._terminal_nodes:
                strength = node.values[0] / max_magnitude if len(node.values) == 1 else 0
                box |= {
                    "fc": _compute_tint(strength),
                    "ec": NEUTRAL,
                    "ls": "--" if node.children else "-",
                }
            else:
                self._draw_branches(ax, node, size)
            alignment: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False}
            ax.text(depth, line, text, bbox=box, size=size, color="black", **alignment)
        ax.set(xlim=(-0.5, n_levels - 0.5), ylim=(self._height, 0))
        ax.set_axis_off()
        return ax

    def _draw_branches(self, ax: Axes, node: PlotNode, size: float) -> None:
        depth, line, _ = self._boxes[node]
        for child, (label, side, offset) in zip(node.children, BRANCH_LABELS, strict=True):
            end, thickness = self._boxes[child][1], 0.6 + 5 * self._get_weight_fraction(child)
            corners = [depth, depth, depth + 1], [line, end, end]
            ax.plot(*corners, color=NEUTRAL, lw=thickness, solid_joinstyle="round", zorder=1)
            placement: dict[str, Any] = {"xytext": (0, offset), "textcoords": "offset points"}
            ax.annotate(
                label, (depth + 0.5, end), ha="center", va=side, size=0.9 * size, **placement
            )


def _compute_box_height(text: str) -> float:
    """Return the height of a box around `text`, in lines, including its margin."""
    return text.count("\n") + 2.1


def _compute_tint(strength: float) -> tuple[float, ...]:
    fraction = 0.55 * abs(strength)
    return tuple(
        0.97 * (1 - fraction) + fraction * channel
        for channel in to_rgb(HIGH if strength > 0 else LOW)
    )
