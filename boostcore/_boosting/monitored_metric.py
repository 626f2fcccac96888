"""Checks that early stopping can monitor a metric."""

import math

from boostcore._boosting.config import EvalResult


def get_metric_sign(first_result: EvalResult, maximize: bool | None, label: str) -> int:
    """Return the factor that makes lower values better. `maximize` overrides the metric's own."""
    if math.isnan(first_result.value):
        message = f"{label} is NaN, so early stopping cannot compare the rounds."
        raise ValueError(f"{message} {first_result.undefined_reason}".rstrip())
    if maximize is None:
        maximize = first_result.is_higher_better
    if maximize is None:
        raise ValueError(
            f"{label} is neither highest nor lowest for perfect predictions, so early stopping "
            "cannot infer its direction. Set the function's attribute greater_is_better to True "
            "or False."
        )
    return -1 if maximize else 1
