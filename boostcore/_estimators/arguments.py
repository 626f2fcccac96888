"""The arguments of `fit` and the run-time parameters, normalized across the estimator APIs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from boostcore._estimators.data import ABSENT, DatasetArguments, NamedArgument
from boostcore._estimators.params import ParamReader, as_list
from boostcore._inputs.input_spec import ColumnOptions
from boostcore._inputs.sizes import check_size


@dataclass(frozen=True, kw_only=True)
class FitArguments:
    """The unvalidated inputs of one `fit` call."""

    train: DatasetArguments
    validation: Mapping[str, DatasetArguments] = field(default_factory=dict)
    validation_hint: str = "Pass X_val and y_val to fit."  # shown if `validation` is missing
    has_holdout: bool = False  # whether training rows are split off for validation
    groups: NamedArgument = ABSENT  # rows with the same group stay in one fold
    columns: ColumnOptions | None  # None passes X through without encoding
    metrics: Sequence[Any] = (None,)  # names or functions; None is the objective's metric
    callbacks: Sequence[Any] = ()
    time_limit: float | None = None
    show_progress: bool | None = None
    init_model: NamedArgument = ABSENT
    class_weights: Mapping[str, NamedArgument] = field(default_factory=dict)  # by eval set
    fitted_attributes: Mapping[str, Any] = field(default_factory=dict)  # set with the model

    def __post_init__(self) -> None:
        for rows in self.train, *self.validation.values():
            check_size(*rows.X)


def read_run_params(params: ParamReader) -> dict[str, Any]:
    """Return the `FitArguments` fields whose parameters the native and AdaBoost APIs share."""
    return {
        "metrics": as_list(params["eval_metric"]) or [None],
        "callbacks": as_list(params["callbacks"]),
        "time_limit": params.get_optional_positive("time_limit"),
        "show_progress": params.get_optional_bool("verbose"),
    }
