"""Infers whether a metric function is a score or a loss, by evaluating it on probe predictions."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from boostcore._data.dataset import Dataset
from boostcore._data.query_groups import get_target_values
from boostcore._estimators.data import TargetSpec
from boostcore._model.links import to_user_shape
from boostcore._objectives import CustomObjective
from boostcore._runtime.threads import SERIAL_POOL
from boostcore._runtime.typing import Floats

# Probes are shrunk toward the mean by this fraction, since log loss and the deviances reject 0.
SHRINKAGE = 1e-3
# A difference below this fraction of the largest one is a tie, which may be due to the shrinkage.
TIE_FRACTION = 1e-2


class Probe(NamedTuple):
    """Synthetic model output: scores of shape (n_outputs, n_rows), and their predictions."""

    scores: Floats
    predictions: Floats


def infer_is_higher_better(
    evaluate: Callable[[Probe], float], probes: Sequence[Probe]
) -> bool | None:
    """Compare the metric on `probes[0]`, the best one, with the metric on each other probe.

    Return None if the best probe is neither the maximum nor the minimum, or if all are equal.
    """
    best, *others = (_evaluate_or_nan(evaluate, probe) for probe in probes)
    differences = np.array([best - value for value in others if not math.isclose(best, value)])
    differences = differences[~np.isnan(differences)]
    sizes = np.abs(differences)
    significant = differences[sizes >= TIE_FRACTION * sizes.max(initial=0)]
    directions = set((significant > 0).tolist())
    return directions.pop() if len(directions) == 1 else None


def create_target_probes(target: TargetSpec, rows: Dataset, model_output: Probe) -> list[Probe]:
    """Return perfect predictions for `rows`, then shuffled predictions and three constants.

    The mean alone is insufficient: a bias or calibration metric scores it as perfect.
    """
    y, shape = get_target_values(rows.y), model_output.predictions.shape
    has_class_columns = target.classes is not None and not target.is_multilabel
    if has_class_columns:
        perfect = (y[:, np.newaxis] == np.arange(target.n_classes)).astype(float)
        extremes = np.eye(target.n_classes)[[0, -1]]
        mean = (perfect.sum(axis=0) + 1) / (len(y) + target.n_classes)
    else:
        perfect = np.broadcast_to(y.T, shape[::-1]).T  # each quantile gets the same target
        extremes, mean = np.array([perfect.min(axis=0), perfect.max(axis=0)]), perfect.mean(axis=0)

    def create_probe(values: Floats) -> Probe:
        predictions = np.broadcast_to(values + SHRINKAGE * (mean - values), shape)
        scores = np.atleast_2d(predictions.T)
        with np.errstate(divide="ignore"):
            if target.is_multilabel:
                scores = np.log(scores) - np.log1p(-scores)
            elif has_class_columns:
                scores = np.log(scores[1:] / scores[0] if target.n_classes == 2 else scores)
        return Probe(scores, predictions)

    shuffled = np.random.default_rng(0).permutation(perfect)
    return [create_probe(values) for values in (perfect, shuffled, mean, *extremes)]


def create_gradient_probes(loss: CustomObjective, rows: Dataset, scores: Floats) -> list[Probe]:
    """Return `scores` moved down the gradient of `loss`, then up it.

    Under a custom regression loss, y need not be the perfect prediction: a Cox model's best score
    decreases with the survival time.
    """
    gradient, _ = loss.bind_rows(rows).compute_derivatives(rows.y, scores)
    step_size = to_user_shape(scores).std() or SHRINKAGE
    step = step_size * np.tanh(gradient / (np.abs(gradient).mean() or 1))
    return [
        Probe(moved, loss.transform_scores(moved, SERIAL_POOL))
        for moved in (scores - step, scores + step)
    ]


def _evaluate_or_nan(evaluate: Callable[[Probe], float], probe: Probe) -> float:
    """Return `evaluate(probe)`, or NaN if it raises, as a correlation may for a constant."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return evaluate(probe)
    except Exception:
        return math.nan
