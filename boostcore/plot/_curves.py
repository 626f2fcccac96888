"""Learning curves, error curves and margin distributions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import is_classifier
from sklearn.metrics import root_mean_squared_error
from sklearn.utils.validation import check_is_fitted

from boostcore._estimators.base import compute_accuracy
from boostcore.plot._style import TEXT_COLOR, get_axes


def learning_curves(
    model: Any, metric: str | None = None, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot `metric` (by default the first in `evals_result_`) by round for each data set."""
    check_is_fitted(model)
    history = model.evals_result_
    metrics = list(dict.fromkeys(name for curves in history.values() for name in curves))
    if not metrics:
        raise ValueError("The model has no learning curves. Fit it with validation data.")
    metric = metrics[0] if metric is None else metric
    if metric not in metrics:
        raise ValueError(f"metric must be one of {metrics}; got {metric!r}.")
    curves = {name: curves[metric] for name, curves in history.items() if metric in curves}
    ax = get_axes(ax)
    for name, values in curves.items():
        _draw_curve(
            ax, np.arange(1, len(values) + 1), values, f"{label}: {name}" if label else name
        )
    if (n_kept := _count_kept_rounds(model)) < len(values):
        end = n_kept, values[n_kept - 1]
        ax.plot(*end, "o", color=ax.lines[-1].get_color(), markersize=5)
        placement: dict[str, Any] = {
            "xytext": (0, 7),
            "textcoords": "offset points",
            "ha": "center",
        }
        ax.annotate(f"{n_kept} kept", end, color=TEXT_COLOR, fontsize="small", **placement)
    _label_round_axis(ax, metric)
    return ax


def margin_distribution(
    model: Any, X: Any, y: Any, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the cumulative distribution of the margins on X and y. Further right is better."""
    if not hasattr(model, "margins"):
        raise TypeError(f"Margins need an AdaBoostClassifier; got {type(model).__name__}.")
    margins = np.sort(model.margins(X, y))
    fractions = np.arange(len(margins) + 1) / len(margins)
    ax = _draw_curve(ax, np.r_[-1, margins, 1], np.r_[fractions, 1], label, drawstyle="steps-post")
    ax.set(xlabel="Margin", ylabel="Share of rows at or below it", xlim=(-1, 1))
    ax.set_xticks([-1, -0.5, 0, 0.5, 1])
    return ax


def error_by_round(
    model: Any, X: Any, y: Any, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot a classifier's error rate, or a regressor's RMSE, on X and y after each round."""
    errors = [
        1 - compute_accuracy(y, stage)
        if is_classifier(model)
        else root_mean_squared_error(y, stage)
        for stage in model.staged_predict(X)
    ]
    ax = _draw_curve(ax, np.arange(1, len(errors) + 1), errors, label)
    _label_round_axis(ax, "Error rate" if is_classifier(model) else "RMSE")
    return ax


def _count_kept_rounds(model: Any) -> int:
    """Count the kept rounds in `evals_result_`, which excludes those of an `init_model`."""
    if hasattr(model, "params_"):  # a native fit may keep rounds after its best round
        return model.params_["n_estimators"]
    summary, history = model._summary, model.evals_result_
    if summary.deciding_value is None:
        return model.n_iter_
    best_values = [value for values in summary.values.values() for value in values.values()]
    by_round = np.transpose([curve for curves in history.values() for curve in curves.values()])
    return int(np.isclose(by_round, best_values, 0, 0, equal_nan=True).all(axis=1).argmax()) + 1


def _label_round_axis(ax: Axes, metric_name: str) -> None:
    ax.set_xlabel("Round")
    ax.set_ylabel(metric_name, parse_math=False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))


def _draw_curve(ax: Axes | None, x: Any, y: Any, label: str | None, **style: Any) -> Axes:
    ax = get_axes(ax)
    (line,) = ax.plot(x, y, linewidth=1.2, **style)
    ax.grid(alpha=0.3)
    if label is not None:
        # matplotlib hides a label that starts with "_", and reads one with "$" as a formula.
        line.set_label(("\N{ZERO WIDTH SPACE}" if str(label).startswith("_") else "") + str(label))
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax
