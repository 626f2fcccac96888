"""The LightGBM-compatible estimators."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

from scipy.sparse import issparse

from boostcore._boosting.config import Evaluator
from boostcore._data.dataset import Dataset
from boostcore._data.query_groups import Gain
from boostcore._estimators.argument_hints import suggest_arguments
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.compatibility import CallArguments, accept_lambda_param
from boostcore._estimators.data import DatasetArguments, NamedArgument, TargetSpec, ValidatedData
from boostcore._estimators.eval_sets import (
    EVAL_SET_HINT,
    collect_query_arguments,
    split_by_eval_set,
)
from boostcore._estimators.evaluators import (
    FunctionEvaluator,
    MetricRegistry,
    create_named_evaluator,
)
from boostcore._estimators.explaining import ShapValues
from boostcore._estimators.fitted_ensembles import FittedTrees, OutputTransform
from boostcore._estimators.gradient import (
    GradientClassifier,
    GradientRanker,
    GradientRegressor,
    ObjectiveSpec,
)
from boostcore._estimators.params import (
    ParamReader,
    alias,
    as_list,
    coerce_integer,
    unsupported_param,
)
from boostcore._estimators.scorers import is_scorer
from boostcore._inputs import count_columns
from boostcore._inputs.input_spec import ColumnOptions
from boostcore._inputs.sizes import MAX_COUNT
from boostcore._model.predictor import Predictor
from boostcore._objectives import Objective
from boostcore._runtime.typing import Array, Floats
from boostcore.lightgbm import _objectives as objectives
from boostcore.lightgbm._arguments import (
    evaluate_function,
    get_extra_arguments,
    is_auto,
    name_validation_sets,
    read_validation_sets,
)
from boostcore.lightgbm._params import LightGBMParams

ARGUMENT_NAMES = {"offset": "init_score"}


class _LightGBMBooster(LightGBMParams):
    _is_averaged = False  # an imported random forest is the mean of its rounds
    _feature_name: list[Any] | None = None  # as given to `fit`

    @suggest_arguments
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        eval_set: Any = None,
        eval_names: Sequence[str] | None = None,
        eval_sample_weight: Any = None,
        *,
        eval_class_weight: Any = None,
        eval_init_score: Any = None,
        eval_metric: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Sequence[Any] | None = None,
        init_model: Any = None,
        eval_X: Any = None,
        eval_y: Any = None,
    ) -> Self:
        """Train on `X` and `y`.

        Early stopping monitors every metric on every validation set except the training set.
        """
        train = DatasetArguments.from_values(
            ARGUMENT_NAMES, X=X, y=y, weights=sample_weight, offset=init_score
        )
        datasets = read_validation_sets(
            eval_set, eval_X, eval_y, eval_sample_weight, eval_init_score
        )
        validation = name_validation_sets(datasets, eval_names, train)
        weights = split_by_eval_set(
            NamedArgument(eval_class_weight, "eval_class_weight"), len(datasets)
        )
        arguments = FitArguments(
            train=train,
            validation=validation,
            columns=self._create_column_options(categorical_feature, feature_name, X),
            metrics=objectives.resolve_metrics(self._get_param_reader(), eval_metric),
            class_weights=dict(zip(validation, weights, strict=True)),
        )
        return self._fit_arguments(arguments, feature_name, callbacks, init_model)

    def _fit_arguments(
        self, arguments: FitArguments, feature_name: Any, callbacks: Any, init_model: Any
    ) -> Self:
        params = self._get_param_reader()
        params.get_choice("importance_type", ["split", "gain"])
        names = None if is_auto(feature_name) else list(feature_name)
        is_silent = params.get_int("verbose", -MAX_COUNT) <= 0
        if params["silent"] not in (None, "warn"):  # the default of LightGBM 3.3
            is_silent |= params.get_bool("silent")
        self._fit(
            replace(
                arguments,
                validation_hint=EVAL_SET_HINT,
                callbacks=as_list(callbacks),
                show_progress=False if is_silent else None,
                init_model=NamedArgument(init_model, "init_model"),
                fitted_attributes={"_feature_name": names},
            )
        )
        return self

    def _set_derived_attributes(self) -> None:
        self.objective_ = self._get_param_reader()["objective"] or self._get_default_objective()

    def predict(
        self,
        X: Any,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        *,
        validate_features: bool = True,
        num_threads: int | None = None,
        init_score: Any = None,
        offset: Any = None,
    ) -> Array:
        """Predict for `X`. `init_score` is required if the model was fitted with one.

        Columns are matched by name, or by position if `validate_features` is False.
        """
        transform = self._get_output_transform(is_raw=raw_score)
        X = self._apply_validate_features(X, validate_features)
        rounds = start_iteration, num_iteration
        model = self._copy_with_threads(num_threads)
        return model._predict_rounds(
            rounds, X, init_score, offset, transform, pred_leaf, pred_contrib
        )

    def _copy_with_threads(self, num_threads: int | None) -> Self:
        """Return a shallow copy with `num_threads` set, since other threads may be using `self`."""
        if num_threads is None:
            return self
        # Validate here, since the small-batch path does not read the thread count.
        ParamReader.from_arguments(num_threads=num_threads).get_n_jobs("num_threads")
        model = copy.copy(self)
        model.n_jobs, model.nthread, model.num_threads = None, None, num_threads
        return model

    def _predict_rounds(
        self,
        rounds: tuple[int, int | None],
        X: Any,
        init_score: Any,
        offset: Any,
        transform: OutputTransform,
        pred_leaf: bool,
        pred_contrib: bool,
    ) -> Array:
        trees = self._slice_rounds(*rounds)
        if pred_leaf and pred_contrib:
            raise ValueError("pred_leaf and pred_contrib are mutually exclusive. Set only one.")
        if pred_leaf:
            return trees.predict_leaves(X, self._get_n_jobs())
        offsets = NamedArgument(init_score, "init_score"), offset
        if pred_contrib:
            shap_values = ShapValues.from_trees(
                trees, X, self._get_n_jobs(), self._resolve_offset(offsets)
            )
            return format_contributions(shap_values.to_contributions(), X)
        return self._predict_with_offsets(trees, X, offsets, transform)

    @property
    def best_iteration_(self) -> int:
        """The 1-based index of the last round of the model."""
        return self._model.n_rounds

    @property
    def n_estimators_(self) -> int:
        return self._model.n_rounds

    @property
    def best_score_(self) -> dict[str, dict[str, float]]:
        """The value of each metric on each validation set at `best_iteration_`."""
        self._check_fitted()
        return self._summary.values

    @property
    def n_features_(self) -> int:
        return self.n_features_in_

    def _get_input_feature_names(self) -> Sequence[Hashable] | None:
        return self._feature_name or super()._get_input_feature_names()

    @property
    def feature_name_(self) -> list[Any]:
        names = self._trees.names or [f"Column_{i}" for i in range(self.n_features_in_)]
        return list(self._feature_name or names)

    @property
    def feature_importances_(self) -> Array:
        """Each column's split count or total gain, according to `importance_type`."""
        model = self._model
        values = self._get_param_reader().get_mapped_choice(
            "importance_type", {"split": None, "gain": model.gain}
        )
        return model.sum_by_column(values)

    def _slice_rounds(self, start: int, count: int | None) -> FittedTrees:
        """Return `count` rounds from `start`. As in LightGBM, the init score is part of round 0."""
        if type(start) is int and start == 0 and count is None:
            return self._trees
        n_rounds, start, count = self._model.n_rounds, coerce_integer(start), coerce_integer(count)
        if not (isinstance(start, Integral) and start < n_rounds):
            raise ValueError(f"start_iteration must be an integer below {n_rounds}; got {start!r}.")
        if not isinstance(count, Integral | None):
            raise ValueError(f"num_iteration must be an integer or None; got {count!r}.")
        start = max(int(start), 0)
        stop = n_rounds if count is None or count <= 0 else min(start + count, n_rounds)
        trees = self._trees.slice_rounds(start, stop, has_baseline=start == 0)
        if self._is_averaged and stop - start < n_rounds:
            model = trees.predictor.model
            model = replace(model, value=model.value * n_rounds / (stop - start))
            return replace(trees, predictor=Predictor(model))
        return trees

    def _create_column_options(self, categorical: Any, feature_name: Any, X: Any) -> ColumnOptions:
        if is_auto(categorical):
            categorical = None if is_auto(self.categorical_feature) else self.categorical_feature
        elif not is_auto(self.categorical_feature):
            raise ValueError("categorical_feature is given both as a parameter and to fit.")
        if not is_auto(feature_name):
            names = list(feature_name)
            if len(names) != count_columns(X):
                raise ValueError(f"feature_name has {len(names)} names; X needs one per column.")
            if isinstance(categorical, list | tuple):
                categorical = [names.index(c) if c in names else c for c in categorical]
        return ColumnOptions(
            categorical_features=categorical, categorical_parameter_name="categorical_feature"
        )

    def _get_extra_arguments(self, function: Callable[..., Any], train: Dataset) -> CallArguments:
        return get_extra_arguments(function, train, "objective"), {}

    def _should_monitor_custom_loss(self, entries: Sequence[Any]) -> bool:
        """LightGBM documents a default metric for any objective, unless `metric` is "None"."""
        return not entries

    def _create_evaluator(
        self, entry: Any, registry: MetricRegistry, target: TargetSpec
    ) -> Evaluator:
        if is_scorer(entry):
            return FunctionEvaluator(entry, target)
        if callable(entry):
            return partial(
                evaluate_function, entry, target, callable(self._get_param_reader()["objective"])
            )
        entry = objectives.get_canonical_metric_name(entry, target)
        return create_named_evaluator(entry, registry, "metric (or metrics, or eval_metric)")


def format_contributions(by_output: Floats, X: Any) -> Any:
    """Stack the outputs horizontally, or for a sparse `X` return a sparse matrix per output."""
    n_rows, n_outputs, n_columns = by_output.shape
    if not issparse(X):
        return by_output.reshape(n_rows, n_outputs * n_columns)
    matrices = [type(X)(by_output[:, output]) for output in range(n_outputs)]
    return matrices if n_outputs > 1 else matrices[0]


@accept_lambda_param
@dataclass(kw_only=True, eq=False, repr=False)
class LGBMClassifier(_LightGBMBooster, GradientClassifier):
    """A classifier with the parameters and algorithm of `lightgbm.LGBMClassifier`."""

    sigmoid: float | None = unsupported_param(1)

    def predict_proba(
        self,
        X: Any,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        *,
        validate_features: bool = True,
        num_threads: int | None = None,
        init_score: Any = None,
        offset: Any = None,
    ) -> Floats:
        """Return class probabilities of shape (n_samples, n_classes), ordered as `classes_`."""
        transform = self._get_output_transform(is_raw=raw_score, is_proba=True)
        X = self._apply_validate_features(X, validate_features)
        rounds = start_iteration, num_iteration
        model = self._copy_with_threads(num_threads)
        return model._predict_rounds(
            rounds, X, init_score, offset, transform, pred_leaf, pred_contrib
        )

    def _get_default_objective(self) -> str:
        return "multiclass" if self._target.n_classes > 2 else "binary"

    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec:
        return self._choose_objective(
            params, data, objectives.create_classification_objectives(params, data.target)
        )

    def _create_metric_registry(
        self, params: ParamReader, target: TargetSpec, loss: Objective
    ) -> MetricRegistry:
        return objectives.create_classification_metrics(target)


@accept_lambda_param
@dataclass(kw_only=True, eq=False, repr=False)
class LGBMRegressor(_LightGBMBooster, GradientRegressor):
    """A regressor with the parameters and algorithm of `lightgbm.LGBMRegressor`."""

    _loss_params: ClassVar = {
        "alpha": ["huber", "quantile"],
        "poisson_max_delta_step": ["poisson"],
        "tweedie_variance_power": ["tweedie"],
    }

    alpha: float = 0.9
    poisson_max_delta_step: float = 0.7
    tweedie_variance_power: float = 1.5

    reg_sqrt: bool | None = unsupported_param(False)

    def _get_default_objective(self) -> str:
        return "regression"

    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec:
        return self._choose_objective(params, data, objectives.create_regression_objectives(params))

    def _create_metric_registry(
        self, params: ParamReader, target: TargetSpec, loss: Objective
    ) -> MetricRegistry:
        return objectives.create_regression_metrics(params, target, loss)


@accept_lambda_param
@dataclass(kw_only=True, eq=False, repr=False)
class LGBMRanker(_LightGBMBooster, GradientRanker):
    """A ranker with the parameters and algorithm of `lightgbm.LGBMRanker`."""

    _loss_params: ClassVar = {
        "lambdarank_truncation_level": ["lambdarank"],
        "lambdarank_norm": ["lambdarank"],
        "sigmoid": ["lambdarank"],
    }

    lambdarank_truncation_level: int = 30
    lambdarank_norm: bool = True
    sigmoid: float = 1.0
    label_gain: Sequence[float] | None = None
    eval_at: Sequence[int] | None = None

    ndcg_eval_at: Sequence[int] | None = alias("eval_at")
    ndcg_at: Sequence[int] | None = alias("eval_at")

    @suggest_arguments
    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        group: Any = None,
        eval_set: Any = None,
        *,
        eval_names: Sequence[str] | None = None,
        eval_sample_weight: Any = None,
        eval_init_score: Any = None,
        eval_group: Any = None,
        eval_metric: Any = None,
        eval_at: Sequence[int] = (1, 2, 3, 4, 5),
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Sequence[Any] | None = None,
        init_model: Any = None,
        eval_X: Any = None,
        eval_y: Any = None,
        qid: Any = None,
        eval_qid: Any = None,
    ) -> Self:
        """Train with the queries from `group` (consecutive query sizes) or `qid` (one per row)."""
        train = DatasetArguments.from_values(
            ARGUMENT_NAMES, X=X, y=y, weights=sample_weight, offset=init_score, qid=qid, group=group
        )
        queries = collect_query_arguments(eval_qid, eval_group)
        datasets = read_validation_sets(
            eval_set, eval_X, eval_y, eval_sample_weight, eval_init_score, **queries
        )
        arguments = FitArguments(
            train=train,
            validation=name_validation_sets(datasets, eval_names, train),
            columns=self._create_column_options(categorical_feature, feature_name, X),
            metrics=objectives.resolve_ranking_metrics(
                self._get_param_reader(), eval_metric, eval_at
            ),
        )
        return self._fit_arguments(arguments, feature_name, callbacks, init_model)

    def _get_default_objective(self) -> str:
        return "lambdarank"

    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec:
        return self._choose_objective(params, data, objectives.create_ranking_objectives(params))

    def _get_gain(self, params: ParamReader) -> Gain:
        return objectives.read_gain(params)
