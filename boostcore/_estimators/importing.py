"""Convert a LightGBM or XGBoost model to the fitted state of the estimator of the same name."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from boostcore._boosting.evaluation import Summary
from boostcore._estimators.base import Estimator
from boostcore._estimators.data import TargetSpec
from boostcore._estimators.fitted_ensembles import FittedTrees
from boostcore._estimators.params import ParamReader
from boostcore._estimators.saving import METADATA_ATTRIBUTES, SavedState
from boostcore._inputs.input_spec import InputSpec
from boostcore._io.readers import ImportedModel, Task
from boostcore._model import links
from boostcore._model.predictor import Predictor

CLASS_NAME_PREFIXES = {"LightGBM": "LGBM", "XGBoost": "XGB"}


def convert_imported_model(imported: ImportedModel, receiver: Estimator | None) -> SavedState:
    """Return the `SavedState` that is equivalent to `imported`.

    `receiver` is the estimator whose `load_model` was called, or None. It supplies the parameters
    that the file omits, and the task if that is ambiguous.
    """
    model, link, task = imported.model, imported.link, _infer_task(imported, receiver)
    class_name, n_outputs = (
        CLASS_NAME_PREFIXES[imported.imported_spec.library] + task,
        len(model.baseline),
    )
    receiver_params: dict[str, Any] = {}
    if receiver is not None and type(receiver).__name__ == class_name:
        receiver_params = receiver.get_params(deep=False)
    params, missing = receiver_params | imported.params, imported.missing
    if "missing" in receiver_params and (missing_value := _get_missing_value(receiver)) is not None:
        missing = params["missing"] = missing_value

    n_columns = n_outputs // len(imported.params.get("quantile_alpha", [0.5])) or 1
    target = TargetSpec(n_columns=n_columns, is_ranked=task == "Ranker")
    if task == "Classifier":
        target, link = (
            _create_class_target(imported),
            _convert_to_binary_link(link) if n_outputs == 1 else link,
        )
    input_spec = InputSpec(
        imported.schema, None, None, missing, imported_spec=imported.imported_spec
    )
    summary = Summary({}, imported.best_score)
    metadata = imported.metadata | {"n_rounds": model.n_rounds, "history": {}, "summary": summary}
    attributes = {METADATA_ATTRIBUTES[name]: value for name, value in metadata.items()}
    ensemble = FittedTrees(input_spec, Predictor(model))
    attributes |= {"_ensemble": ensemble, "_link": link, "_target": target}
    return SavedState(class_name, params, attributes)


def apply_missing_value(estimator: Estimator) -> None:
    """Make an imported XGBoost model use `estimator.missing`, which its file does not store."""
    ensemble = vars(estimator).get("_ensemble")
    imported_spec = None if ensemble is None else ensemble.input_spec.imported_spec
    if ensemble is not None and imported_spec is not None and imported_spec.library == "XGBoost":
        input_spec = replace(ensemble.input_spec, missing=_get_missing_value(estimator))
        estimator._ensemble = FittedTrees(input_spec, ensemble.predictor)


def _get_missing_value(estimator: Any) -> float | None:
    """Return the `missing` parameter of `estimator`, or None if it is None or NaN."""
    if estimator.missing is None or estimator.missing != estimator.missing:
        return None
    return ParamReader(estimator, none_is_default=True).get_float("missing")


def _infer_task(imported: ImportedModel, receiver: Estimator | None) -> Task:
    """Return the task. A logistic model can be a classifier or a regressor: `receiver` decides."""
    is_ambiguous = imported.link == links.Sigmoid() and len(imported.model.baseline) == 1
    if is_ambiguous and receiver is not None and is_classifier(receiver):
        return "Classifier"
    if is_ambiguous and receiver is not None and is_regressor(receiver):
        return "Regressor"
    return imported.task


def _create_class_target(imported: ImportedModel) -> TargetSpec:
    """Return the `TargetSpec` of a classifier, with class indices if the file has no labels."""
    n_outputs = len(imported.model.baseline)
    if (
        n_outputs > 1
        and imported.imported_spec.library == "XGBoost"
        and imported.link != links.Softmax()
    ):
        return TargetSpec(np.arange(n_outputs), n_outputs, mark_type=np.dtype(int))
    class_indices, labels = np.arange(max(n_outputs, 2)), imported.classes
    return TargetSpec(
        labels if labels is not None and len(labels) == len(class_indices) else class_indices
    )


def _convert_to_binary_link(link: links.Link) -> links.Link:
    """Return the equivalent of `link` that outputs both classes, not only the positive one."""
    if isinstance(link, links.ScaledSigmoid):
        return links.ScaledSoftmax(link.inverse_temperature)
    return links.Step(is_binary=True) if isinstance(link, links.Step) else links.Softmax()
