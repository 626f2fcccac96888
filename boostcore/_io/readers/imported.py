"""The result type and the exception that the readers share."""

from dataclasses import dataclass, field
from typing import Any, Literal

from boostcore._inputs import Schema
from boostcore._inputs.imported import ImportedInputSpec
from boostcore._model.ensemble import TreeEnsemble
from boostcore._model.links import Link
from boostcore._runtime.typing import Array

type Task = Literal["Classifier", "Regressor", "Ranker"]


class UnsupportedError(Exception):
    """The file is valid, but uses a feature that boostcore does not support."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ImportedModel:
    """A parsed LightGBM or XGBoost model, independent of any estimator."""

    model: TreeEnsemble
    schema: Schema
    imported_spec: ImportedInputSpec
    link: Link  # the transform that the library's `Booster.predict` applies
    task: Task
    params: dict[str, Any]  # keyed by the parameter names of the library's estimators
    missing: float | None = None  # the missing value marker
    classes: Array | None = None
    metadata: dict[str, Any] = field(default_factory=dict)  # keyed as in a boostcore model file
    best_score: float | None = None
