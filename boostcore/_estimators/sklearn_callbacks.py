"""Reports a fit to the callbacks of scikit-learn's `set_callbacks`, with a task for each round."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

from sklearn import get_config
from sklearn.callback import with_callbacks
from sklearn.utils.metadata_routing import process_routing

from boostcore._estimators.arguments import FitArguments

BEGIN, END = "on_fit_task_begin", "on_fit_task_end"

StateSetter = Callable[[Any, Any], None]  # stores a training result in an estimator


@contextlib.contextmanager
def report_to_sklearn_callbacks(
    estimator: Any, arguments: FitArguments, max_rounds: int | None, set_fitted_state: StateSetter
) -> Iterator["_TaskReporter | None"]:
    """Yield the listener for a `Monitor`, or None if `estimator` has no scikit-learn callbacks.

    The `with` block must cover both training and storing the fitted state.
    """
    if not getattr(estimator, "_skl_callbacks", None):
        yield None
        return
    try:
        reporter = _TaskReporter(estimator, arguments, max_rounds, set_fitted_state)
        yield reporter
        reporter.finish()
    finally:
        with_callbacks(lambda _: None)(estimator)  # the decorator tears the callbacks down


class _TaskReporter:
    def __init__(
        self,
        estimator: Any,
        arguments: FitArguments,
        max_rounds: int | None,
        set_fitted_state: StateSetter,
    ) -> None:
        self._estimator, self._set_fitted_state = estimator, set_fitted_state
        common = {
            "estimator": estimator,
            "X": arguments.train.X.value,
            "y": arguments.train.y.value,
        }
        metadata = _route_metadata(estimator, arguments)
        self._arguments = {hook: common | {"metadata": metadata[hook]} for hook in (BEGIN, END)}
        self._fit = estimator._init_callback_context(max_subtasks=max_rounds)
        self._fit.call_on_fit_task_begin(**self._arguments[BEGIN])
        self._round: Any = None

    def begin_round(self) -> None:
        self._round = self._fit.subcontext(task_name="round")
        self._round.call_on_fit_task_begin(**self._arguments[BEGIN])

    def end_round(self, get_current_model: Callable[[], Any] | None) -> bool:
        def get_attributes() -> dict[str, Any] | None:
            if get_current_model is None:
                return None
            copied = copy.copy(self._estimator)
            self._set_fitted_state(copied, get_current_model())
            return vars(copied)

        ended, self._round = self._round, None
        arguments = self._arguments[END]
        return bool(
            ended.call_on_fit_task_end(**arguments, reconstruction_attributes=get_attributes)
        )

    def finish(self) -> None:
        if self._round is not None:  # the last round added no estimator
            self.end_round(None)
        self._fit.call_on_fit_task_end(**self._arguments[END], reconstruction_attributes={})


def _route_metadata(estimator: Any, arguments: FitArguments) -> Any:
    """Return the weights and last validation set for each hook, if the callbacks request them."""
    weights = arguments.train.weights.value
    available = {} if weights is None else {"sample_weight": weights}
    if not get_config()["enable_metadata_routing"]:
        return estimator._get_manual_callback_params(weights)
    for rows in arguments.validation.values():
        available |= {"X_val": rows.X.value, "y_val": rows.y.value}
        available["sample_weight_val"] = rows.weights.value
    requested = estimator.get_metadata_routing().consumes("fit", available)
    present = {name: available[name] for name in requested if available[name] is not None}
    return process_routing(estimator, "fit", **present).callback
