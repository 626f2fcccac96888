"""Bar, beeswarm and waterfall plots of feature importances and SHAP values."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.lines import Line2D
from scipy.stats import rankdata

from boostcore._estimators.base import Estimator
from boostcore._estimators.explanation import Explanation, to_numeric
from boostcore._estimators.params import ParamReader
from boostcore._runtime.typing import Array, Floats, Integers
from boostcore.plot._style import (
    HIGH,
    LOW,
    NEUTRAL,
    TEXT_COLOR,
    create_row_axes,
    format_number,
    format_value,
    truncate_label,
)

COLORMAP = LinearSegmentedColormap.from_list("", [LOW, "#9467bd", HIGH]).with_extremes(bad=NEUTRAL)
CATEGORY_COLOR = "#3a9e84"
N_SWARM_BINS = 100
MAX_VECTOR_DOTS = 5000


def importance(source: Any, *, max_features: int = 15, ax: Axes | None = None) -> Axes:
    """Plot `feature_importances_` of a model, or mean absolute SHAP values of an explanation."""
    if isinstance(source, Explanation):
        by_column = np.moveaxis(np.abs(_get_shap_values(source)), 1, 0)
        importances = by_column.reshape(len(by_column), -1).sum(axis=1) / len(source)
        names, axis_label = source.feature_names, "Mean |SHAP value|"
        axis_label += ", summed over the outputs" if source.output_names else ""
    elif isinstance(source, Estimator):
        importances, names, axis_label = (
            source.feature_importances_,
            source._get_column_names(),
            "Importance",
        )
    else:
        raise TypeError(f"importance needs a model or an explanation; got {type(source).__name__}.")
    shown, others = _select_top_columns(importances, max_features)
    ax = create_row_axes(ax, [truncate_label(names[column]) for column in shown])
    bars = ax.barh(range(len(shown)), importances[shown], 0.68, color=LOW)
    labels = [format_number(value, 3) for value in importances[shown]]
    ax.bar_label(bars, labels, padding=3, color=TEXT_COLOR, fontsize="small")
    ax.set_xlabel(axis_label + _format_top_suffix(shown, others))
    ax.margins(x=0.1)
    return ax


def summary(
    explanation: Explanation, *, output: Any = None, max_features: int = 15, ax: Axes | None = None
) -> Axes:
    """Plot one point per row and column at its SHAP value, colored by the feature's rank."""
    explanation = _select_output(explanation, output)
    values = _get_shap_values(explanation)
    shown, others = _select_top_columns(np.abs(values).mean(axis=0), max_features)
    ax = create_row_axes(
        ax, [truncate_label(explanation.feature_names[column]) for column in shown]
    )
    ax.axvline(0, color=NEUTRAL, linewidth=0.8, zorder=0)
    rows = np.random.default_rng(0).permutation(len(values))  # randomizes the draw order
    extent, keys = np.ptp(values[:, shown]) or 1, {}
    for line, column in enumerate(shown):
        feature_values, shap_values = explanation.data[rows, column], values[rows, column]
        numbers = to_numeric(feature_values)
        is_missing = np.isnan(numbers)
        colors = COLORMAP(
            (rankdata(numbers, nan_policy="omit") - 0.5) / max((~is_missing).sum(), 1)
        )
        if any(isinstance(value, str) for value in feature_values):
            colors[~is_missing], keys["category"] = to_rgba(CATEGORY_COLOR), CATEGORY_COLOR
            _annotate_extremes(ax, line, feature_values, shap_values)
        if is_missing.any():
            keys["missing"] = NEUTRAL
        ax.scatter(
            shap_values,
            line + _compute_swarm_offsets(shap_values / extent),
            s=np.clip(400 / len(rows) ** 0.5, 4, 24),
            c=colors,
            linewidths=0,
            rasterized=len(rows) * len(shown) > MAX_VECTOR_DOTS,
        )
    if keys:
        dots = [Line2D([], [], marker="o", markersize=4, ls="", color=c) for c in keys.values()]
        ax.legend(dots, keys, loc="lower right", fontsize="small", frameon=False, handletextpad=0)
    ax.set_xlabel(
        f"SHAP value{_format_output_suffix(output)}{_format_top_suffix(shown, others)}",
        parse_math=False,
    )
    bar = ax.figure.colorbar(ScalarMappable(Normalize(), COLORMAP), ax=ax, aspect=40, pad=0.02)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("The column's value", labelpad=-14)
    bar.ax.tick_params(length=0)
    bar.ax.spines[:].set_visible(False)
    return ax


def waterfall(
    explanation: Explanation, *, output: Any = None, max_features: int = 10, ax: Axes | None = None
) -> Axes:
    """Plot one row's SHAP values as steps from the base value (bottom) to its raw score."""
    explanation = _select_output(explanation, output)
    if len(explanation) != 1:
        raise ValueError(
            f"A waterfall shows one row, not {len(explanation)}. Pass explanation[row]."
        )
    values, base = _get_shap_values(explanation)[0], float(explanation.base_values[0])
    shown, others = _select_top_columns(np.abs(values), max_features)
    names, feature_values = explanation.feature_names, explanation.data[0].tolist()
    labels = [
        f"{truncate_label(names[column])} = {format_value(feature_values[column])}"
        for column in shown
    ]
    steps = values[shown]
    if len(others):
        labels.append(f"{len(others)} other column{'s' * (len(others) > 1)}")
        steps = np.append(steps, values[others].sum())
    ends = base + np.cumsum(steps[::-1])[::-1]
    ax, lines = create_row_axes(ax, labels), np.arange(len(steps))
    bars = ax.barh(lines, steps, 0.64, ends - steps, color=np.where(steps > 0, HIGH, LOW))
    texts = ax.bar_label(
        bars, [format_number(each, 3, "+") for each in steps], padding=3, size="small"
    )
    for text, step in zip(texts, steps, strict=True):
        text.set_color(HIGH if step > 0 else LOW if step < 0 else TEXT_COLOR)
    ax.vlines(ends, lines - 0.68, lines + 0.32, color=NEUTRAL, linewidth=0.8, zorder=0)
    ax.vlines(base, lines[-1], lines[-1] + 0.6, color=NEUTRAL, linewidth=0.8, zorder=0)
    ax.annotate(
        f"score {format_number(ends[0])}", (ends[0], -0.7), ha="center", va="bottom", weight="bold"
    )
    ax.annotate(
        f"base value {format_number(base)}", (base, lines[-1] + 0.65), ha="center", va="top"
    )
    ax.set_ylim(lines[-1] + 1.4, -1.3)
    ax.use_sticky_edges = False
    ax.margins(x=0.16)
    ax.set_xlabel(f"Raw score{_format_output_suffix(output)}", parse_math=False)
    return ax


def _select_output(explanation: Explanation, output: Any) -> Explanation:
    if not isinstance(explanation, Explanation):
        raise TypeError(f"Pass the result of explain; got {type(explanation).__name__}.")
    if output is None and explanation.output_names:
        raise ValueError(f"Choose one of {explanation.output_names} with output=.")
    return explanation if output is None else explanation.for_output(output)


def _get_shap_values(explanation: Explanation) -> Floats:
    if not len(explanation):
        raise ValueError("The explanation has no rows to plot.")
    return explanation.values.sum(axis=2) if explanation.has_interactions else explanation.values


def _select_top_columns(importances: Floats, max_features: int) -> tuple[Integers, Integers]:
    """Return the `max_features` columns of highest importance, in order, and the remainder."""
    count = ParamReader.from_arguments(max_features=max_features).get_int("max_features", 1)
    order = np.argsort(-importances, kind="stable")
    return order[:count], order[count:]


def _annotate_extremes(ax: Axes, line: int, categories: Array, shap_values: Floats) -> None:
    """Label the points of minimum and maximum SHAP value with their categories."""
    for row, side, step in (shap_values.argmin(), "right", -5), (shap_values.argmax(), "left", 5):
        placement: dict[str, Any] = {"xytext": (step, 0), "textcoords": "offset points", "ha": side}
        style: dict[str, Any] = {"color": CATEGORY_COLOR, "size": "x-small", "parse_math": False}
        ax.annotate(
            format_value(categories[row]),
            (shap_values[row], line),
            va="center",
            **placement,
            **style,
        )
    ax.margins(x=0.1)


def _compute_swarm_offsets(positions: Floats) -> Floats:
    """Return vertical offsets that stack nearby `positions` on both sides of their line."""
    bins = np.rint(positions * N_SWARM_BINS)
    bin_ranks = rankdata(bins, "ordinal") - rankdata(bins, "min")
    layers = (bin_ranks + 1) // 2 * np.where(bin_ranks % 2, 1, -1)
    return 0.4 * layers / max(layers.max(), 4)


def _format_output_suffix(output: Any) -> str:
    return "" if output is None else f" for {truncate_label(output)}"


def _format_top_suffix(shown: Integers, others: Integers) -> str:
    return f" (top {len(shown)} of {len(shown) + len(others)} columns)" if len(others) else ""
