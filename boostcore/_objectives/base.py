"""The `Objective` interface, and the base class of objectives with independent outputs."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from boostcore._data.weights import RowWeights
from boostcore._inputs.vectors import reject_invalid_rows
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._metrics import metrics
from boostcore._metrics.metrics import Metric
from boostcore._model.links import Exp, Identity, Link
from boostcore._runtime import communicator
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Array, Floats

# The hessian of a rare class is near 0, so an unlimited Newton step would overshoot.
MAX_LOG_ODDS_STEP = 5.0
# Under a log link, a Newton step grows with the ratio of target to mean, not with its logarithm.
MAX_LOG_STEP = 1.0

OutputArrays = tuple[Floats, Floats, Floats, Floats]  # targets, scores, grad and hess of one output


class Objective(ABC):
    """A loss function, with everything that the boosting loop needs to minimize it.

    `y` is one of: float targets of shape (n_rows,) or, column-major, (n_rows, n_outputs); int32
    class labels; `QueryGroups`.
    """

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def default_metric(self) -> Metric:
        """The metric of the eval sets if `eval_metric` is not set."""

    @property
    def max_delta_step(self) -> float:
        """The maximum change of a raw score by one tree."""
        return math.inf

    @property
    def link(self) -> Link:
        """The map from raw scores to predictions. A fitted model stores only this."""
        return Identity()

    @property
    def has_log_link(self) -> bool:
        return isinstance(self.link, Exp)

    @property
    def has_constant_hessian(self) -> bool:
        """Whether `compute_gradients` sets every hessian to 1."""
        return False

    def check_target(self, y: Any, name: str) -> None:
        """Raise `ValueError` if `y`, the argument called `name`, is outside the valid range."""
        return

    def count_outputs(self, y: Any) -> int:
        """Return the number of raw scores per row."""
        return 1

    def adapt_to_target(self, y: Any, weights: Floats | None) -> "Objective":
        """Return a multiple of this objective whose hessians are independent of `y`'s scale."""
        return self

    @abstractmethod
    def fit_init_score(
        self, y: Any, weights: Floats | None, offsets: Floats | None = None
    ) -> Floats:
        """Return the constants, of shape (n_outputs,), that minimize the loss given `offsets`."""

    def adapt_to_scores(
        self, y: Any, scores: Floats, weights: Floats | None, pool: ThreadPool
    ) -> "Objective":
        """Return the objective to use in the round that starts at `scores`."""
        return self

    @abstractmethod
    def compute_gradients(
        self, y: Any, scores: Floats, grad: Floats, hess: Floats, pool: ThreadPool
    ) -> None:
        """Write the unweighted derivatives to `grad` and `hess`. Hessians are finite and > 0."""

    def renew_leaf_values(
        self,
        output: int,
        y: Any,
        scores: Floats,
        weights: RowWeights,
        leaves: LeafPartition,
        values: Floats,
    ) -> None:
        """Overwrite the Newton steps in `values`, if this objective has better leaf values.

        `scores` has shape (n_rows,) and holds the raw scores of `output`.
        """
        return

    def transform_scores(self, scores: Floats, pool: ThreadPool) -> Floats:
        return self.link.transform_scores(scores, pool)

    def compute_mean_residual(
        self, y: Any, scores: Floats, weights: Floats | None, pool: ThreadPool
    ) -> float:
        """Return the MAE, or for class labels the mean probability of the incorrect classes."""
        predictions = self.transform_scores(scores, pool)
        if y.dtype.kind == "i":
            y, predictions = np.ones(len(y)), metrics.get_label_probabilities(y, predictions)
        return metrics.MAE.evaluate(y, predictions, weights)

    def _reject_targets(self, is_invalid: Array, name: str, valid_range: str) -> None:
        requirement = f"The {self.name} loss needs targets {valid_range}"
        message = f"{requirement}, but {name} is out of that range"
        if communicator.allreduce_sum(is_invalid.any()):
            reject_invalid_rows(communicator.allgather_concat(is_invalid), message)

    def _create_no_minimum_error(self, reason: str) -> ValueError:
        return ValueError(f"The {self.name} loss has no finite minimum, since y {reason}.")


class PerOutputObjective(Objective):
    """A sum of independent losses, one per output."""

    @abstractmethod
    def _fit_output_init_score(
        self, output: int, targets: Floats, weights: Floats | None, offsets: Floats | None
    ) -> float: ...

    @abstractmethod
    def _compute_output_gradients(
        self, output: int, arrays: OutputArrays, pool: ThreadPool
    ) -> None: ...

    def _get_output_targets(self, y: Floats) -> Floats:
        """Return a view of `y` with shape (n_outputs, n_rows)."""
        return y.T if y.ndim > 1 else y[np.newaxis]

    def count_outputs(self, y: Floats) -> int:
        return len(self._get_output_targets(y))

    def fit_init_score(
        self, y: Floats, weights: Floats | None, offsets: Floats | None = None
    ) -> Floats:
        return np.array([
            self._fit_output_init_score(
                output, targets, weights, None if offsets is None else offsets[output]
            )
            for output, targets in enumerate(self._get_output_targets(y))
        ])  # fmt: skip

    def compute_gradients(
        self, y: Floats, scores: Floats, grad: Floats, hess: Floats, pool: ThreadPool
    ) -> None:
        for output, arrays in enumerate(
            zip(self._get_output_targets(y), scores, grad, hess, strict=True)
        ):
            self._compute_output_gradients(output, arrays, pool)
