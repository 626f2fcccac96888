"""User-defined objectives, whose results are validated before the kernels read them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from boostcore._data.query_groups import get_target_values
from boostcore._inputs.vectors import reject_invalid_rows
from boostcore._metrics import metrics
from boostcore._metrics.metrics import Metric
from boostcore._model.links import Link, Sigmoid, Softmax, to_user_shape
from boostcore._objectives.base import MAX_LOG_ODDS_STEP, MAX_LOG_STEP, Objective
from boostcore._objectives.init_score import minimize_constant
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Array, Floats

MIN_HESSIAN_FRACTION = 1e-16  # floor on the hessians, relative to their maximum


@dataclass(frozen=True)
class CustomObjective(Objective):
    """An objective defined by `derivatives(y, raw)`, which returns `(grad, hess)`.

    All three arrays have shape (n_rows,) for one output, and otherwise (n_rows, n_outputs). For
    ranking, `y` holds the relevance labels. If `init_score` is None, it is fitted as the constant
    at which the gradients sum to 0.

    `create_derivatives(rows)` returns `derivatives` for another `Dataset`. It is set if the user's
    function also takes the weights or the query sizes.
    """

    derivatives: Callable[[Array, Floats], Any]
    custom_link: Link
    n_outputs: int
    init_score: float | Sequence[float] | None = None
    create_derivatives: Callable[[Any], Callable[[Array, Floats], Any]] | None = None

    name = "custom"

    @property
    def link(self) -> Link:
        return self.custom_link

    @property
    def default_metric(self) -> Metric:
        if isinstance(self.link, Softmax):
            return metrics.LOG_LOSS
        return metrics.CROSS_ENTROPY if isinstance(self.link, Sigmoid) else metrics.RMSE

    @property
    def max_delta_step(self) -> float:
        if isinstance(self.link, Softmax | Sigmoid):
            return MAX_LOG_ODDS_STEP
        return MAX_LOG_STEP if self.has_log_link else math.inf

    def count_outputs(self, y: Any) -> int:
        return self.n_outputs

    def fit_init_score(
        self, y: Any, weights: Floats | None, offsets: Floats | None = None
    ) -> Floats:
        if self.init_score is not None:
            initial = np.asarray(self.init_score, np.float64)
            if initial.shape not in ((), (self.n_outputs,)) or not np.isfinite(initial).all():
                raise ValueError(
                    f"The custom loss's start is {self.init_score!r}. It must be a finite number, "
                    f"or one for each of the {self.n_outputs} output(s)."
                )
            return np.full(self.n_outputs, initial)
        if offsets is None:
            offsets = np.zeros((self.n_outputs, len(y)))
        estimate = np.zeros(self.n_outputs)
        constant = minimize_constant(
            partial(self._call_derivatives, y), estimate, 1.0, weights, offsets
        )
        if not np.isfinite(constant).all():
            raise ValueError(
                "The custom loss has no finite minimum over constant scores. Check the sign of "
                "its gradient, or set its start attribute."
            )
        return constant

    def compute_gradients(
        self, y: Any, scores: Floats, grad: Floats, hess: Floats, pool: ThreadPool
    ) -> None:
        self._call_derivatives(y, scores, grad, hess)
        for output_grad, output_hess in zip(grad, hess, strict=True):
            if output_hess.max() < 0:
                raise ValueError(
                    "The custom loss's hessian is negative in every row. Check its sign: the loss "
                    "is minimized."
                )
            # Where a loss is concave, as the focal loss is, the absolute value keeps the Newton
            # step a descent step.
            max_hessian = np.abs(output_hess, out=output_hess).max()
            if not max_hessian and output_grad.any():
                raise ValueError(
                    "The custom loss's hessian is 0 in every row, so the Newton step is "
                    "undefined. For a loss without curvature, return ones."
                )
            np.maximum(
                output_hess,
                MIN_HESSIAN_FRACTION * max_hessian or MIN_HESSIAN_FRACTION,
                out=output_hess,
            )

    def bind_rows(self, rows: Any) -> Self:
        """Return this loss for the `Dataset` `rows` instead of the training data."""
        if self.create_derivatives is None:
            return self
        return replace(self, derivatives=self.create_derivatives(rows))

    def compute_derivatives(self, y: Any, scores: Floats) -> tuple[Floats, Floats]:
        """Return the user's gradient and hessian, each of shape (n_outputs, n_rows)."""
        gradient, hessian = np.empty(scores.shape), np.empty(scores.shape)
        self._call_derivatives(y, scores, gradient, hessian)
        return gradient, hessian

    def compute_mean_residual(
        self, y: Any, scores: Floats, weights: Floats | None, pool: ThreadPool
    ) -> float:
        return super().compute_mean_residual(get_target_values(y), scores, weights, pool)

    def _call_derivatives(self, y: Any, scores: Floats, grad: Floats, hess: Floats) -> None:
        result = self.derivatives(
            _create_read_only_view(get_target_values(y)),
            _create_read_only_view(to_user_shape(scores)),
        )
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                f"The custom loss must return (gradient, hessian), not {type(result).__name__}."
            )
        _store_derivative(result[0], grad, "gradient")
        _store_derivative(result[1], hess, "hessian")


def _create_read_only_view(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _store_derivative(result: Any, out: Floats, derivative_name: str) -> None:
    values = np.asarray(result)
    expected_shape = to_user_shape(out).shape
    if values.dtype.kind not in "biuf" or values.shape not in (expected_shape, out.T.shape):
        raise ValueError(
            f"The custom loss's {derivative_name} must be real numbers of shape {expected_shape}, "
            f"like the raw scores, but is {values.dtype} of shape {values.shape}."
        )
    out[:] = values.T
    if not np.isfinite(out).all():
        message = f"The custom loss's {derivative_name} is NaN or infinite"
        reject_invalid_rows(~np.isfinite(out.T), message, "Guard it against extreme scores.")
