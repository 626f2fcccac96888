"""Base classes and functions shared by the XGBoost, LightGBM and CatBoost estimators."""

import functools
import os
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse

from boostcore._boosting.config import Evaluator
from boostcore._data.dataset import Dataset
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.base import Classifier
from boostcore._estimators.class_weights import MAX_CLASS_WEIGHT, apply_class_factors
from boostcore._estimators.data import NamedArgument, TargetSpec, ValidatedData
from boostcore._estimators.fitted_ensembles import FittedTrees, OutputTransform, to_raw_scores
from boostcore._estimators.gradient import ObjectiveSpec, SingleBooster, get_default_link
from boostcore._estimators.loading import load_for_estimator
from boostcore._estimators.params import ParamReader
from boostcore._inputs.tables import as_table
from boostcore._metrics.compatibility import adapt_to_positive_class, add_target_range_check
from boostcore._metrics.metrics import Metric
from boostcore._objectives import CustomObjective
from boostcore._runtime.typing import Array, Floats

CallArguments = tuple[list[Any], dict[str, Any]]  # (args, kwargs)


class BoosterWithModelFiles(SingleBooster):
    """Adds `save_model` and `load_model`. Files are saved in boostcore's format, for any suffix."""

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write the estimator to `fname`. This is an alias of `save`."""
        self.save(fname)

    def load_model(self, fname: str | os.PathLike[str]) -> Self:
        """Replace the parameters and the fitted model with those in the file `fname`."""
        loaded = load_for_estimator(self, fname)
        if type(loaded) is not type(self):
            raise TypeError(
                f"{os.fspath(fname)!r} holds a {type(loaded).__name__}, not a "
                f"{type(self).__name__}. Use boostcore.load to load any estimator class."
            )
        self._replace_fitted_state(vars(loaded))
        return self


class CompatibleBooster(BoosterWithModelFiles):
    """Base class of the XGBoost and LightGBM estimators."""

    _none_is_default: ClassVar = True
    _empty_query_score: ClassVar[float | None] = 1.0  # both libraries' ranking metrics use it
    # For each loss-specific parameter, the objectives and metrics that read it.
    _loss_params: ClassVar[Mapping[str, Collection[str]]] = {}

    @abstractmethod
    def _get_default_objective(self) -> str: ...

    @abstractmethod
    def _should_monitor_custom_loss(self, metric_specs: Sequence[Any]) -> bool:
        """Return whether a custom objective is evaluated after the metrics `metric_specs`."""

    def _create_evaluators(
        self,
        params: ParamReader,
        arguments: FitArguments,
        target: TargetSpec,
        objective: ObjectiveSpec,
    ) -> Sequence[Evaluator]:
        metric_specs = [
            objective.metric_name if entry is None else entry for entry in arguments.metrics
        ]
        if self._loss_params:
            selected = params["objective"] or self._get_default_objective()
            params.warn_unused(self._loss_params, [selected, *metric_specs])
        if isinstance(objective.loss, CustomObjective) and self._should_monitor_custom_loss(
            arguments.metrics
        ):
            metric_specs.append(None)
        return super()._create_evaluators(
            params, replace(arguments, metrics=metric_specs), target, objective
        )

    def set_params(self, **params: Any) -> Self:
        super().set_params(**_rename_lambda(params))
        return self

    def _choose_objective(
        self, params: ParamReader, data: ValidatedData, choices: Mapping[str | None, ObjectiveSpec]
    ) -> ObjectiveSpec:
        """Return the entry of `choices` that the parameter `objective` names, or a custom one.

        `choices[None]` is the default objective. A custom objective inherits its metric.
        """
        function, target = params["objective"], data.target
        if callable(function):
            create_derivatives = functools.partial(self._wrap_custom_objective, function)
            loss = CustomObjective(
                create_derivatives(data.train),
                get_default_link(target),
                target.n_outputs,
                create_derivatives=create_derivatives,
            )
            return ObjectiveSpec(loss, choices[None].metric_name)
        return params.get_mapped_choice("objective", choices)

    @abstractmethod
    def _get_extra_arguments(self, function: Callable[..., Any], train: Dataset) -> CallArguments:
        """Return the arguments of `function` after y and the raw scores, starting with weights."""

    def _wrap_custom_objective(
        self, function: Callable[..., Any], train: Dataset
    ) -> Callable[..., Any]:
        """Wrap `function` as a function of (y, raw scores) that returns unweighted derivatives."""
        extras, keywords = self._get_extra_arguments(function, train)
        weights = train.weights if extras or keywords else None
        return lambda y, raw: _remove_weights(
            function(y.astype(float), raw.copy(), *extras, **keywords), weights
        )

    def _apply_validate_features(self, X: Any, validate_features: bool) -> Any:
        """With `validate_features=False`, give the columns of `X` the fitted names by position."""
        if validate_features is True or issparse(X):
            return X
        if ParamReader.from_arguments(validate_features=validate_features).get_bool(
            "validate_features"
        ):
            return X
        schema, table = self._trees.input_spec.schema, as_table(X)
        if schema.names is None or table.names in (None, schema.names):
            return X
        # A ranker's qid column may be absent. Any other count fails the check for unnamed columns.
        features = tuple(
            name for name, kind in zip(schema.names, schema.kinds, strict=True) if kind != "ignored"
        )
        names_by_count = {len(features): features, schema.n_features: schema.names}
        return replace(table, names=names_by_count.get(table.shape[1]))

    def _predict_with_offsets(
        self,
        trees: FittedTrees,
        X: Any,
        offsets: tuple[NamedArgument, Any],
        transform: OutputTransform,
    ) -> Array:
        """Predict with `trees`, which may be a slice of the fitted rounds."""
        return self._predict_from(trees, X, self._resolve_offset(offsets), transform)

    def _resolve_offset(self, offsets: tuple[NamedArgument, Any]) -> Any:
        """Return the offset that is set in `offsets` (the library's argument, `offset`), if any."""
        (library_offset, name), boostcore_offset = offsets
        if library_offset is not None and boostcore_offset is not None:
            raise ValueError(f"{name} and offset are the same argument. Give only one.")
        offset = boostcore_offset if library_offset is None else library_offset
        self._get_fitted_ensemble(offset)
        return offset

    def _get_output_transform(self, *, is_raw: bool, is_proba: bool = False) -> OutputTransform:
        self._check_fitted()
        if is_raw:
            return to_raw_scores
        is_labels = isinstance(self, Classifier) and not is_proba
        return self._decode_labels if is_labels else self._link.transform_scores


def accept_lambda_param[Class: type](cls: Class) -> Class:
    """Make `cls.__init__` accept `lambda`, a Python keyword, as an alias of `reg_lambda`."""
    init = cls.__init__  # type: ignore[misc]

    @functools.wraps(init)
    def init_with_lambda(self: object, *args: Any, **params: Any) -> None:
        init(self, *args, **_rename_lambda(params))

    cls.__init__ = init_with_lambda  # type: ignore[misc]
    return cls


def _rename_lambda(params: dict[str, Any]) -> dict[str, Any]:
    if "lambda" in params and "reg_lambda" in params:
        raise ValueError("lambda and reg_lambda are the same parameter. Give only one.")
    return {"reg_lambda" if name == "lambda" else name: value for name, value in params.items()}


def _remove_weights(derivatives: Any, weights: Floats | None) -> Any:
    """Divide `derivatives` by `weights`, which the objective applied and training applies again."""
    if weights is None or not isinstance(derivatives, tuple | list):
        return derivatives
    return [(np.asarray(values).T / weights).T for values in derivatives]


def adapt_metrics_to_classifier(
    target: TargetSpec, regression_metrics: Mapping[str, Metric]
) -> Mapping[str, Metric]:
    """Adapt `regression_metrics` to predicted probabilities. A multiclass target gets none."""
    if target.is_multilabel:
        return regression_metrics
    if target.n_classes > 2:
        return {}
    return {name: adapt_to_positive_class(metric) for name, metric in regression_metrics.items()}


def adapt_metrics_to_regressor(label_metrics: Mapping[str, Metric]) -> Mapping[str, Metric]:
    """Adapt `label_metrics` to a regressor whose targets are in [0, 1]."""
    return {name: add_target_range_check(metric, name) for name, metric in label_metrics.items()}


def apply_class_factors_to_train(data: ValidatedData, *all_factors: Floats | None) -> ValidatedData:
    return replace(data, train=functools.reduce(apply_class_factors, all_factors, data.train))


def get_scale_pos_weight(params: ParamReader) -> float:
    return params.get_float("scale_pos_weight", 1 / MAX_CLASS_WEIGHT, MAX_CLASS_WEIGHT)


def check_num_class(params: ParamReader, n_classes: int) -> None:
    if params.get_optional_int("num_class", 0) not in (None, 0, 1, n_classes):
        params.raise_invalid("num_class", f"the number of classes in y, {n_classes}")
