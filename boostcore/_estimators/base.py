"""The estimator base classes: input validation, fitted state, prediction and serialization."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from boostcore._boosting.config import Evaluator
from boostcore._boosting.evaluation import History, Monitor, Summary
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.callbacks import StoppingCallback
from boostcore._estimators.data import TargetSpec, ValidatedData, create_dataset
from boostcore._estimators.evaluators import (
    FunctionEvaluator,
    MetricRegistry,
    create_named_evaluator,
)
from boostcore._estimators.explaining import ShapValues, require_additive_trees
from boostcore._estimators.explanation import Explanation
from boostcore._estimators.exporting import ExportMixin
from boostcore._estimators.fitted_ensembles import (
    EstimatorEnsemble,
    FittedTrees,
    OutputTransform,
    to_raw_scores,
)
from boostcore._estimators.params import ParamReader, is_function
from boostcore._estimators.saving import (
    FITTED_ATTRIBUTES,
    SavedState,
    decode_saved_state,
    encode_model_file,
    encode_pickle_state,
    get_loadable_classes,
)
from boostcore._estimators.snapshots import take_snapshot
from boostcore._estimators.subclassing import SubclassableEstimator
from boostcore._inputs import check_weights, count_columns, normalize_labels
from boostcore._inputs.input_spec import InputSpec, check_offset_use
from boostcore._io.container import write_atomically
from boostcore._io.other_formats import check_save_path
from boostcore._kernels.objective.gradients import compute_top_class
from boostcore._model.links import Link, SortedQuantiles
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Array, Floats, Integers
from boostcore.callback import EarlyStopping

FittedEnsemble = FittedTrees | EstimatorEnsemble


class Estimator(ExportMixin, CallbackSupportMixin, SubclassableEstimator, ABC):
    """Base class of every estimator."""

    _none_is_default: ClassVar = False
    _takes_target_columns: ClassVar = False
    _offset_name: ClassVar = "offset"

    n_iter_: int
    evals_result_: History
    _summary: Summary

    @abstractmethod
    def _infer_target_spec(self, y: Any, weights: Floats | None) -> tuple[TargetSpec, Array]:
        """Return the `TargetSpec` inferred from `y`, and `y` encoded with it."""

    def _get_param_reader(self) -> ParamReader:
        return ParamReader(self, none_is_default=self._none_is_default)

    def _get_n_jobs(self) -> int | None:
        return self._get_param_reader().get_n_jobs()

    def _create_early_stopping(
        self, params: ParamReader, arguments: FitArguments
    ) -> StoppingCallback | None:
        n_rounds = params.get_optional_int("early_stopping_rounds", 0)
        return EarlyStopping(rounds=n_rounds) if n_rounds else None

    def _check_data(self, arguments: FitArguments) -> ValidatedData:
        """Infer the input and target specs from the training set, and encode every dataset."""
        rows, input_spec, features = arguments.train, None, None
        weights = check_weights(*rows.weights)
        if arguments.columns is not None:
            input_spec, features = InputSpec.fit_encode(rows.X.value, arguments.columns, weights)
            width = 0 if rows.offset.value is None else count_columns(rows.offset.value) or 1
            input_spec = replace(input_spec, offset_name=self._offset_name, offset_width=width)
        target, y = self._infer_target_spec(rows.y.value, weights)
        train = create_dataset(rows, input_spec, target, features, y, weights)
        return ValidatedData.from_train_set(input_spec, target, train, arguments.validation)

    def _create_evaluator(
        self, entry: Any, registry: MetricRegistry, target: TargetSpec
    ) -> Evaluator:
        """Return the evaluator for `entry`, a metric name or function from `eval_metric`."""
        if is_function(entry):
            return FunctionEvaluator(entry, target)
        return create_named_evaluator(entry, registry)

    def _set_fitted_state(
        self,
        ensemble: FittedEnsemble,
        link: Link,
        target: TargetSpec,
        n_rounds: int,
        monitor: Monitor,
        /,
        **attributes: Any,
    ) -> None:
        """Publish the result of a fit atomically, so that a failed fit changes nothing.

        `attributes` must hold all other fitted attributes. An attribute assigned after this call
        could be read together with the model of another fit.
        """
        pending = take_snapshot(self)
        pending._replace_fitted_state(attributes)
        pending._ensemble, pending._link, pending._target = ensemble, link, target
        pending.n_iter_, pending.evals_result_ = n_rounds, monitor.history
        pending._summary = monitor.summary()
        pending._set_derived_attributes()
        self._replace_fitted_state(vars(pending))

    def _set_derived_attributes(self) -> None:
        """Set the fitted attributes that derive from the others, before they are published."""

    def _replace_fitted_state(self, attributes: Mapping[str, Any]) -> None:
        """Replace the fitted state with `attributes` in one assignment; see `snapshots.py`."""
        state = vars(self).copy()
        for name in FITTED_ATTRIBUTES:
            state.pop(name, None)
        self.__dict__ = state | dict(attributes)

    def _check_fitted(self) -> None:
        if not hasattr(self, "_ensemble"):  # scikit-learn's check costs more than a small predict
            check_is_fitted(self)

    def _get_fitted_ensemble(self, offset: Any = None) -> FittedEnsemble:
        """Return the ensemble, after checking that `offset` is passed if and only if required."""
        self._check_fitted()
        check_offset_use(offset, self._ensemble.accepts_offset(offset), self._offset_name)
        return self._ensemble

    def _predict(
        self, X: Any, offset: Any = None, transform: OutputTransform | None = None
    ) -> Array:
        """Return `transform` applied to the raw scores of `X`. The default is the link."""
        return self._predict_from(
            self._get_fitted_ensemble(offset), X, offset, transform or self._link.transform_scores
        )

    def _predict_from(
        self, ensemble: FittedEnsemble, X: Any, offset: Any, transform: OutputTransform
    ) -> Array:
        result = ensemble.predict_small_batch(X, transform, offset)
        return (
            ensemble.predict(X, transform, self._get_n_jobs(), offset) if result is None else result
        )

    def _predict_one(self, row: Any, offset: Any, *, as_label: bool = False) -> Any:
        state = self.__dict__  # read once, since another thread's fit may replace it
        if "_ensemble" not in state:
            self._check_fitted()
            state = self.__dict__
        ensemble, link = state["_ensemble"], state["_link"]
        check_offset_use(offset, ensemble.accepts_offset(offset), self._offset_name)
        transform = partial(_select_labels, state["_target"]) if as_label else link.transform_scores
        results = ensemble.predict_one(row, transform, None if offset is None else [offset])
        return results.item() if results.ndim == 1 else results[0]

    def _predict_staged(
        self, X: Any, offset: Any, transform: OutputTransform | None = None
    ) -> Iterator[Array]:
        stages = self._get_fitted_ensemble(offset).predict_staged_scores(X, offset)
        return (
            (transform or self._link.transform_scores)(scores, ThreadPool(1)) for scores in stages
        )

    def apply(self, X: Any) -> Integers:
        """Return the leaf index of each row of `X` in each tree, of shape (n_samples, n_trees)."""
        self._check_fitted()
        return self._ensemble.predict_leaves(X, self._get_n_jobs())

    def explain(
        self, X: Any, background: Any = None, *, interactions: bool = False, offset: Any = None
    ) -> Explanation:
        """Compute exact SHAP values: the contribution of each column to each raw score.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Input rows, with the columns seen in `fit`.
        background : array-like or DataFrame, default=None
            Reference rows for interventional SHAP values. With None the values are
            path-dependent, and use the training weights stored in the leaves.
        interactions : bool, default=False
            Whether to compute SHAP interaction values.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Added to the raw scores. Required if the model was fitted with an offset.

        Returns
        -------
        explanation : Explanation
            The SHAP values and base values. See `docs/explaining.md`.
        """
        trees = require_additive_trees(self._get_fitted_ensemble(offset), self._link)
        has_interactions = ParamReader.from_arguments(interactions=interactions).get_bool(
            "interactions"
        )
        shap_values = ShapValues.from_trees(
            trees, X, self._get_n_jobs(), offset, background, has_interactions
        )
        values, base_values = self._transform_shap_values(shap_values)
        data, names = trees.input_spec.get_display_values(X), self._get_column_names()
        if len(trees.predictor.model.baseline) == 1:
            return Explanation(values[..., 0], base_values[:, 0], data, names)
        return Explanation(
            values, base_values, data, names, self._get_output_names(values.shape[-1])
        )

    def _transform_shap_values(self, shap_values: ShapValues) -> ShapValues:
        """Convert `shap_values` to the raw scores that this estimator's methods return."""
        return (
            shap_values.reorder_outputs(self._link)
            if isinstance(self._link, SortedQuantiles)
            else shap_values
        )

    def _get_output_names(self, n_outputs: int) -> list[Any]:
        return list(
            self._link.quantiles if isinstance(self._link, SortedQuantiles) else range(n_outputs)
        )

    def _get_column_names(self) -> list[str]:
        names = self._get_input_feature_names()
        return list(map(str, names)) if names else [f"x{i}" for i in range(self.n_features_in_)]

    def _get_input_feature_names(self) -> Sequence[Hashable] | None:
        return self._ensemble.names

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the estimator to `path`, in the format that `boostcore.load` reads.

        Raises `FileExistsError` if `path` holds a LightGBM, XGBoost or CatBoost model.
        """
        self._check_fitted()
        if type(self) not in get_loadable_classes().values():
            raise TypeError(f"A model file cannot hold your own {type(self).__name__}. Use pickle.")
        data = encode_model_file(self._get_saved_state(self.get_params(deep=False)))
        check_save_path(path)
        write_atomically(path, data)

    def _get_saved_state(self, params: dict[str, Any]) -> SavedState:
        fitted = {name: value for name, value in vars(self).items() if name in FITTED_ATTRIBUTES}
        return SavedState(type(self).__name__, params, fitted)

    def __copy__(self) -> Self:
        """Return a shallow copy, without serializing the trees through `__getstate__`."""
        copied = type(self).__new__(type(self))
        copied.__dict__.update(vars(self))
        return copied

    def __getstate__(self) -> dict[str, Any]:
        """Store the fitted attributes in the model file format, which later releases can read."""
        snapshot = take_snapshot(self)
        state = dict(super(Estimator, snapshot).__getstate__())
        if "_ensemble" not in state:
            return state
        others = {name: value for name, value in state.items() if name not in FITTED_ATTRIBUTES}
        return others | {"_fitted": encode_pickle_state(snapshot._get_saved_state({}))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_fitted" in state:
            data, objects = state.pop("_fitted")
            state |= decode_saved_state(data, "The pickled model", objects).attributes
        super().__setstate__(state)

    @property
    def n_features_in_(self) -> int:
        self._check_fitted()
        return self._ensemble.n_features

    @property
    def feature_names_in_(self) -> Array:
        self._check_fitted()
        if self._ensemble.names is None:
            raise AttributeError("feature_names_in_ is set only by a fit on named columns.")
        return np.fromiter(self._ensemble.names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_ensemble")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.target_tags.multi_output = self._takes_target_columns
        return tags


class NumericEstimator(Estimator):
    """Base class of the regressors and rankers, whose predictions are real numbers."""

    def predict(self, X: Any, *, offset: Any = None) -> Floats:
        """Predict the target of each row.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Input rows, with the columns seen in `fit`.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Added to the raw scores. Required if the model was fitted with an offset.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions, on the scale of the target.
        """
        return self._predict(X, offset)

    def predict_one(self, row: Any, *, offset: Any = None) -> Any:
        """Predict one `row`: a dict from column name to raw value, or a sequence of values."""
        return self._predict_one(row, offset)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """Yield the result of `predict` after each boosting round."""
        return self._predict_staged(X, offset)


class Regressor(RegressorMixin, NumericEstimator):
    def _infer_target_spec(self, y: Any, weights: Floats | None) -> tuple[TargetSpec, Array]:
        return TargetSpec.from_values(y, takes_columns=self._takes_target_columns)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return R², or the mean D² pinball score for a model of several quantiles."""
        predictions = self._predict(X, offset)
        return float(self._get_score_function()(y, predictions, sample_weight=sample_weight))

    def _get_score_function(self) -> Callable[..., float]:
        return r2_score


class Classifier(ClassifierMixin, Estimator):
    def _infer_target_spec(self, y: Any, weights: Floats | None) -> tuple[TargetSpec, Array]:
        return TargetSpec.from_labels(y, weights, takes_columns=self._takes_target_columns)

    @property
    def classes_(self) -> Array:
        """The class labels, or the column indices of a multilabel target."""
        self._check_fitted()
        assert self._target.classes is not None
        return self._target.classes

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predict the most probable class of each row. Ties go to the first class.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Input rows, with the columns seen in `fit`.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Added to the raw scores. Required if the model was fitted with an offset.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,) or (n_samples, n_labels)
            The class labels, or a 0/1 indicator for each label of a multilabel target.
        """
        return self._predict(X, offset, self._decode_labels)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """Predict the class probabilities of each row.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Input rows, with the columns seen in `fit`.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Added to the raw scores. Required if the model was fitted with an offset.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        return self._predict(X, offset)

    def predict_one(self, row: Any, *, offset: Any = None) -> Any:
        """Predict one `row`: a dict from column name to raw value, or a sequence of values."""
        return self._predict_one(row, offset, as_label=True)

    def predict_proba_one(self, row: Any, *, offset: Any = None) -> Floats:
        """Return the class probabilities of one `row`, of shape (n_classes,)."""
        probabilities: Floats = self._predict_one(row, offset)
        return probabilities

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        return np.log(self._predict(X, offset))

    def decision_function(self, X: Any, *, offset: Any = None) -> Floats:
        """Return the raw scores, of shape (n_samples, n_classes).

        For two classes the shape is (n_samples,), and a positive score predicts `classes_[1]`.
        """
        return self._predict(
            X, offset, lambda scores, _: self._compute_decision_values(scores, self.n_iter_)
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the accuracy of `predict(X)` against `y`, weighted by `sample_weight`."""
        return compute_accuracy(y, self._predict(X, offset, self._decode_labels), sample_weight)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield the result of `predict` after each boosting round."""
        return self._predict_staged(X, offset, self._decode_labels)

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """Yield the result of `predict_proba` after each boosting round."""
        return self._predict_staged(X, offset)

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """Yield the result of `decision_function` after each boosting round."""
        stages = self._get_fitted_ensemble(offset).predict_staged_scores(X, offset)
        return (self._compute_decision_values(scores, n) for n, scores in enumerate(stages, 1))

    def _decode_labels(self, scores: Floats, pool: ThreadPool) -> Array:
        return _select_labels(self._target, scores, pool)

    def _transform_shap_values(self, shap_values: ShapValues) -> ShapValues:
        return shap_values.apply_affine(
            lambda scores: self._compute_decision_values(scores, self.n_iter_)
        )

    def _get_output_names(self, n_outputs: int) -> list[Any]:
        return self.classes_.tolist()

    def _compute_decision_values(self, scores: Floats, n_rounds: int) -> Floats:
        return to_raw_scores(scores, ThreadPool(1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._takes_target_columns
        tags.target_tags.multi_output = False  # True would declare multiclass-multioutput support
        return tags


def _select_labels(target: TargetSpec, scores: Floats, pool: ThreadPool) -> Array:
    if target.is_multilabel:
        return (scores.T > 0).astype(target.mark_type, order="C")
    assert target.classes is not None
    return target.classes.take(compute_top_class(scores, pool))


def compute_accuracy(y: Any, predicted: Array, sample_weight: Any = None) -> float:
    """Return the accuracy. Unlike `accuracy_score`, accept every label type that `fit` does."""
    if predicted.ndim == 1:
        y, predicted = normalize_labels(y), normalize_labels(predicted)
    return float(accuracy_score(y, predicted, sample_weight=sample_weight))
