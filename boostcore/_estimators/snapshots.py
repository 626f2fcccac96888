"""Let a method read one consistent fitted state while another thread refits the estimator.

A fit never modifies the fitted attributes in place: `Estimator._replace_fitted_state` replaces the
estimator's `__dict__` in one assignment. A snapshot is a second instance that shares the current
`__dict__`, so it costs no copy and no lock, and later fits do not affect it.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

# The public methods that read the fitted state and never replace it.
READER_PREFIXES = (
    "apply",
    "calc_",
    "decision_function",
    "explain",
    "get_feature_importance",
    "margins",
    "predict",
    "save",
    "score",
    "staged_",
    "to_",
)
# These read `__dict__` once themselves, which is faster than a snapshot.
SINGLE_ROW_METHODS = "predict_one", "predict_proba_one"


def take_snapshot[Instance](instance: Instance) -> Instance:
    snapshot = object.__new__(type(instance))
    snapshot.__dict__ = instance.__dict__
    return snapshot


def bind_readers_to_snapshots(cls: type) -> None:
    """Make the reader methods and public properties of `cls`, inherited or not, use a snapshot."""
    for name in dir(cls):
        if name.startswith("_") or name in SINGLE_ROW_METHODS:
            continue
        attribute = inspect.getattr_static(cls, name)
        if isinstance(attribute, property) and attribute.fget:
            setattr(cls, name, attribute.getter(_bind_to_snapshot(attribute.fget)))
        elif inspect.isfunction(attribute) and name.startswith(READER_PREFIXES):
            setattr(cls, name, _bind_to_snapshot(attribute))


def _bind_to_snapshot(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call_on_snapshot(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return method(take_snapshot(self), *args, **kwargs)

    return call_on_snapshot
