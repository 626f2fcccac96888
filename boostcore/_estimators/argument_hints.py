"""Suggests the equivalent argument when a method receives another library's argument name."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, cast

# Equivalent argument names across APIs. Each estimator accepts a subset of each group.
EQUIVALENT_NAMES = {
    "validation data": (
        *("X_val", "y_val", "eval_set", "eval_X", "eval_y", "evals", "validation_data"),
        "validation_fraction",
    ),
    "validation weights": ("sample_weight_val", "eval_sample_weight", "sample_weight_eval_set"),
    "validation offsets": ("offset_val", "eval_init_score", "base_margin_eval_set"),
    "queries": ("qid", "group", "group_id"),
    "validation queries": ("qid_val", "eval_qid", "eval_group"),
    "offsets": ("offset", "init_score", "base_margin", "baseline"),
    "a model to continue from": ("init_model", "xgb_model", "warm_start"),
    "categorical columns": ("categorical_features", "categorical_feature", "cat_features"),
}
DESCRIPTIONS = {
    "X_val": "X_val and y_val",
    "qid": "qid, with the query id of each row",
    "qid_val": "qid_val, with the query id of each row",
}


def suggest_arguments[Method: Callable[..., Any]](method: Method) -> Method:
    """Decorate `method` to raise a `TypeError` with a hint for an unknown keyword argument.

    The wrapper keeps the signature of `method`, which scikit-learn's metadata routing inspects.
    """
    accepted = inspect.signature(method).parameters.keys()

    @functools.wraps(method)
    def check_and_call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        for name in kwargs:
            if name not in accepted and (
                hint := _find_hint(name, accepted, self.get_params(False))
            ):
                raise TypeError(
                    f"{type(self).__name__}.{method.__name__} has no argument {name!r}. {hint}"
                )
        return method(self, *args, **kwargs)

    return cast(Method, check_and_call)


def _find_hint(name: str, arguments: Collection[str], params: Collection[str]) -> str | None:
    for subject, names in EQUIVALENT_NAMES.items():
        if name not in names:
            continue
        if matches := [match for match in names if match in arguments]:
            return f"For {subject}, use {DESCRIPTIONS.get(matches[0], matches[0])}."
        if matches := [match for match in names if match in params]:
            return f"For {subject}, set the constructor parameter {matches[0]}."
    return "Pass it to the constructor." if name in params else None
