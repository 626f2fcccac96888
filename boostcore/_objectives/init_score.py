"""Line search for the init score of objectives that have no closed-form minimum."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from boostcore._objectives.base import OutputArrays
from boostcore._runtime.reductions import compute_weighted_mean
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats

MAX_SEARCHES = 50  # for multiple outputs; one output needs one search
TOLERANCE = 1e-7  # on the mean gradient, relative to the mean absolute gradient (may be float32)
MAX_DISTANCE = 1e151  # slightly above the maximum valid target


def minimize_constant(
    compute_gradients: Callable[[Floats, Floats, Floats], None],
    estimate: Floats,
    search_width: float,
    weights: Floats | None,
    offsets: Floats,
) -> Floats:
    """Return the constants that minimize the loss when added to `offsets`.

    Run line searches along the Newton direction from `estimate`, of shape (n_outputs,).
    `compute_gradients(scores, grad, hess)` writes the derivatives.

    A full Newton step can overflow the loss, so each search starts with a bracket of at most
    `search_width` and doubles it until the slope changes sign. If it never does, the result is not
    finite.
    """
    grad, hess = np.empty(offsets.shape), np.empty(offsets.shape)

    def compute_means(values: Floats) -> Floats:
        return np.array([compute_weighted_mean(output_values, weights) for output_values in values])

    def compute_mean_gradient(constant: Floats) -> Floats:
        compute_gradients(offsets + constant[:, np.newaxis], grad, hess)
        return compute_means(grad)

    def compute_slope(distance: float, origin: Floats, direction: Floats) -> float:
        return math.fsum(compute_mean_gradient(origin + distance * direction) * direction)

    for _ in range(MAX_SEARCHES if len(estimate) > 1 else 1):
        gradient = compute_mean_gradient(estimate)
        if (np.abs(gradient) <= TOLERANCE * compute_means(np.abs(grad))).all():
            break
        curvature = compute_means(hess)
        step = -gradient / np.where(curvature > 0, curvature, 1)
        length = np.abs(step).max()
        line, lower, upper = (estimate, step / length), 0.0, min(length, search_width)
        while compute_slope(upper, *line) < 0:
            lower, upper = upper, 2 * upper
            if upper > MAX_DISTANCE:
                return step * math.inf
        estimate = estimate + line[1] * brentq(
            compute_slope, lower, upper, line, xtol=1e-12 * upper, disp=False
        )
    return estimate


def minimize_output_constant(
    compute_gradients: Callable[[OutputArrays, ThreadPool], None],
    targets: Floats,
    estimate: float,
    search_width: float,
    weights: Floats | None,
    offsets: Floats | None,
) -> float:
    """Run `minimize_constant` for one output, with a gradient kernel as `compute_gradients`."""
    (constant,) = minimize_constant(
        lambda scores, grad, hess: compute_gradients(
            (targets, scores[0], grad[0], hess[0]), ThreadPool(1)
        ),
        np.array([estimate]),
        search_width,
        weights,
        np.zeros((1, len(targets))) if offsets is None else offsets[np.newaxis],
    )
    return float(constant)
