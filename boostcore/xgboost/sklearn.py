"""The XGBoost-compatible estimators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from boostcore._boosting.config import Evaluator
from boostcore._boosting.evaluation import History
from boostcore._data.dataset import Dataset
from boostcore._data.query_groups import Gain
from boostcore._estimators.argument_hints import suggest_arguments
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.compatibility import CallArguments, accept_lambda_param
from boostcore._estimators.data import (
    DatasetArguments,
    NamedArgument,
    TargetSpec,
    ValidatedData,
    read_query_codes,
)
from boostcore._estimators.eval_sets import EVAL_SET_HINT, collect_query_arguments, read_eval_sets
from boostcore._estimators.evaluators import (
    FunctionEvaluator,
    MetricRegistry,
    create_named_evaluator,
    takes_argument,
)
from boostcore._estimators.fitted_ensembles import FittedTrees, OutputTransform
from boostcore._estimators.gradient import (
    GradientClassifier,
    GradientRanker,
    GradientRegressor,
    ObjectiveSpec,
    normalize_sum,
)
from boostcore._estimators.importing import apply_missing_value
from boostcore._estimators.params import (
    ParamReader,
    as_list,
    coerce_integer,
    get_declarations,
    unsupported_param,
)
from boostcore._inputs import MetadataColumn, check_weights, read_regression_target
from boostcore._inputs.input_spec import ColumnOptions
from boostcore._inputs.sizes import check_size
from boostcore._inputs.tables import as_table
from boostcore._model.ensemble import TreeEnsemble
from boostcore._objectives import Objective
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Array, Floats, Integers
from boostcore.callback import EvaluationMonitor
from boostcore.xgboost import _objectives as objectives
from boostcore.xgboost._params import XGBoostParams, read_categorical_mask

ARGUMENT_NAMES = {"offset": "base_margin"}
MAXIMIZED_METRIC_PREFIXES = (
    "auc",
    "pre@",
    "map@",
    "ndcg@",
)
# The parameters that XGBoost's estimators do not pass to `xgboost.train`.
WRAPPER_PARAMETERS = (
    "n_estimators",
    "missing",
    "importance_type",
    "enable_categorical",
    "early_stopping_rounds",
    "callbacks",
    "feature_types",
    "feature_weights",
)


class _XGBoostBooster(XGBoostParams):
    _n_parallel_trees = 1  # rounds of an imported model that XGBoost counts as one
    _has_covers = False  # whether the leaf weights are hessian sums, as in an imported model

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "missing":
            apply_missing_value(self)

    @suggest_arguments
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Any = None,
        verbose: bool | int | None = None,
        xgb_model: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
    ) -> Self:
        """Train on `X` and `y`. Early stopping monitors the last metric on the last eval set."""
        train = DatasetArguments.from_values(
            ARGUMENT_NAMES, X=X, y=y, weights=sample_weight, offset=base_margin
        )
        datasets = _read_eval_sets(eval_set, sample_weight_eval_set, base_margin_eval_set)
        return self._fit_rows(train, datasets, verbose, xgb_model)

    def _fit_rows(
        self,
        train: DatasetArguments,
        datasets: list[DatasetArguments],
        verbose: Any,
        xgb_model: Any,
        qid: Any = None,
    ) -> Self:
        params = self._get_param_reader()
        self._get_importance_function(params, has_covers=False)
        if not isinstance(coerce_integer(verbose), Integral | None):
            raise ValueError(f"verbose must be True, False or a number of rounds; got {verbose!r}.")
        printers = [EvaluationMonitor(period=int(verbose))] if verbose and datasets else []
        is_silent = params.get_bool("silent") | (params.get_int("verbosity", 0, 3) == 0)
        is_nan = isinstance(params["missing"], float | np.floating) and np.isnan(params["missing"])
        entries = as_list(self.eval_metric)
        self._fit(
            FitArguments(
                train=train,
                validation={f"validation_{i}": rows for i, rows in enumerate(datasets)},
                validation_hint=EVAL_SET_HINT,
                columns=ColumnOptions(
                    categorical_features=read_categorical_mask(params),
                    categorical_parameter_name="feature_types",
                    min_category_rows=1,
                    qid=qid,
                    missing=None if is_nan else params.get_float("missing"),
                ),
                metrics=[None, *entries] if all(map(callable, entries)) else entries,
                callbacks=as_list(self.callbacks) + printers,
                show_progress=False if printers or is_silent or verbose == 0 else None,
                init_model=NamedArgument(xgb_model, "xgb_model"),
            )
        )
        return self

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        offset: Any = None,
    ) -> Array:
        """Predict for `X`. `base_margin` is required if the model was fitted with one.

        Columns are matched by name, or by position if `validate_features` is False.
        """
        transform = self._get_output_transform(is_raw=output_margin)
        X = self._apply_validate_features(X, validate_features)
        return self._predict_rounds(iteration_range, X, base_margin, offset, transform)

    def _predict_rounds(
        self,
        rounds: tuple[int, int] | None,
        X: Any,
        base_margin: Any,
        offset: Any,
        transform: OutputTransform,
    ) -> Array:
        offsets = NamedArgument(base_margin, "base_margin"), offset
        return self._predict_with_offsets(self._slice_rounds(rounds), X, offsets, transform)

    def apply(self, X: Any, iteration_range: tuple[int, int] | None = None) -> Integers:
        """Return the leaf index of each row of `X` in each tree, of shape (n_samples, n_trees)."""
        return self._slice_rounds(iteration_range).predict_leaves(X, self._get_n_jobs())

    def evals_result(self) -> History:
        self._check_fitted()
        return self.evals_result_

    def get_xgb_params(self) -> dict[str, Any]:
        """Return the parameters for `xgboost.train`, under their canonical names."""
        params = self._get_param_reader()
        excluded = {*WRAPPER_PARAMETERS, *get_declarations(type(self), "alias_of")}
        values = {name: params[name] for name in self.get_params() if name not in excluded}
        values["objective"] = values["objective"] or self._get_default_objective()
        return {name: value for name, value in values.items() if not callable(value)}

    @property
    def intercept_(self) -> Floats:
        """Each output's `base_score`: a raw score if multiclass, otherwise a prediction."""
        baseline = self._model.baseline
        if self._target.n_classes > 2:
            return baseline.copy()
        predictions = self._link.transform_scores(baseline[:, np.newaxis].copy(), ThreadPool(1))
        return predictions.ravel()[-len(baseline) :]  # the positive class, if binary

    @property
    def best_iteration(self) -> int:
        """The 0-based index of the last round of the model."""
        return self._model.n_rounds // self._n_parallel_trees - 1

    @property
    def best_score(self) -> float:
        """The value of the monitored metric at `best_iteration`."""
        self._check_fitted()
        if self._summary.deciding_value is None:
            raise AttributeError("best_score is set only by a fit with early stopping.")
        return self._summary.deciding_value

    @property
    def feature_importances_(self) -> Floats:
        """Each column's importance by `importance_type`, normalized to sum to 1."""
        return normalize_sum(
            self._get_importance_function(self._get_param_reader(), self._has_covers)(self._model)
        )

    def _get_importance_function(
        self, params: ParamReader, has_covers: bool
    ) -> Callable[[TreeEnsemble], Array]:
        def compute_means(model: TreeEnsemble, values: Floats) -> Floats:
            return model.sum_by_column(values) / np.maximum(model.sum_by_column(), 1)

        functions: dict[str, Callable[[TreeEnsemble], Array]] = {
            "gain": lambda model: compute_means(model, model.gain),
            "total_gain": lambda model: model.sum_by_column(model.gain),
            "weight": TreeEnsemble.sum_by_column,
        }
        if has_covers:
            functions["cover"] = lambda model: compute_means(model, model.compute_split_weights())
            functions["total_cover"] = lambda model: model.sum_by_column(
                model.compute_split_weights()
            )
        return params.get_mapped_choice("importance_type", functions)

    def _slice_rounds(self, iteration_range: tuple[int, int] | None) -> FittedTrees:
        if iteration_range is None:
            return self._trees
        n_rounds, size = self.best_iteration + 1, self._n_parallel_trees
        start, stop = map(coerce_integer, iteration_range)
        are_integers = all(isinstance(end, Integral) for end in (start, stop))
        if not (are_integers and 0 <= start < (stop or n_rounds) <= n_rounds):
            raise ValueError(
                f"iteration_range must lie within the model's rounds, (0, {n_rounds}); "
                f"got {iteration_range!r}."
            )
        return self._trees.slice_rounds(start * size, (stop or n_rounds) * size)

    def _get_extra_arguments(self, function: Callable[..., Any], train: Dataset) -> CallArguments:
        weights = train.weights if takes_argument(function, "sample_weight") else None
        return [], {} if weights is None else {"sample_weight": weights.copy()}

    def _should_monitor_custom_loss(self, entries: Sequence[Any]) -> bool:
        return list(entries) == [None]

    def _create_evaluator(
        self, entry: Any, registry: MetricRegistry, target: TargetSpec
    ) -> Evaluator:
        if not callable(entry):
            return create_named_evaluator(entry, registry)
        name = getattr(entry, "__name__", "")
        return FunctionEvaluator(
            entry,
            target,
            takes_scores=callable(self.objective),
            takes_labels=self.objective == "multi:softmax" and not target.is_multilabel,
            is_named_as_score=f"{name}@".startswith(MAXIMIZED_METRIC_PREFIXES),
        )


@accept_lambda_param
@dataclass(kw_only=True, eq=False, repr=False)
class XGBClassifier(_XGBoostBooster, GradientClassifier):
    """A classifier with the parameters and algorithm of `xgboost.XGBClassifier`."""

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        *,
        offset: Any = None,
    ) -> Floats:
        """Return class probabilities of shape (n_samples, n_classes), ordered as `classes_`."""
        transform = self._get_output_transform(is_raw=False, is_proba=True)
        X = self._apply_validate_features(X, validate_features)
        return self._predict_rounds(iteration_range, X, base_margin, offset, transform)

    def _get_default_objective(self) -> str:
        has_many = self.__sklearn_is_fitted__() and self._target.n_classes > 2
        return "multi:softprob" if has_many else "binary:logistic"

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
class XGBRegressor(_XGBoostBooster, GradientRegressor):
    """A regressor with the parameters and algorithm of `xgboost.XGBRegressor`."""

    _loss_params: ClassVar = {
        "quantile_alpha": ["reg:quantileerror", "quantile"],
        "huber_slope": ["reg:pseudohubererror", "mphe"],
        "tweedie_variance_power": ["reg:tweedie"],
    }

    quantile_alpha: float | Sequence[float] | None = None
    huber_slope: float | None = 1.0
    tweedie_variance_power: float | None = 1.5

    def _get_default_objective(self) -> str:
        return "reg:squarederror"

    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec:
        return self._choose_objective(params, data, objectives.create_regression_objectives(params))

    def _create_metric_registry(
        self, params: ParamReader, target: TargetSpec, loss: Objective
    ) -> MetricRegistry:
        return objectives.create_regression_metrics(params, loss)


@accept_lambda_param
@dataclass(kw_only=True, eq=False, repr=False)
class XGBRanker(_XGBoostBooster, GradientRanker):
    """A ranker with the parameters and algorithm of `xgboost.XGBRanker`."""

    _loss_params: ClassVar = {
        "lambdarank_normalization": ["rank:ndcg", "rank:pairwise"],
        "lambdarank_score_normalization": ["rank:ndcg", "rank:pairwise"],
    }

    lambdarank_num_pair_per_sample: int | None = 32
    lambdarank_normalization: bool | None = True
    lambdarank_score_normalization: bool | None = True
    ndcg_exp_gain: bool | None = True

    lambdarank_pair_method: str | None = unsupported_param("topk")
    lambdarank_unbiased: bool | None = unsupported_param(False)

    @suggest_arguments
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Any = None,
        eval_group: Any = None,
        eval_qid: Any = None,
        verbose: bool | int | None = None,
        xgb_model: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
    ) -> Self:
        """Train with the queries from `qid`, `group`, or a column of `X` named "qid".

        `sample_weight` has one weight per query, in order of first appearance, or one per row.
        """
        train = DatasetArguments.from_values(
            ARGUMENT_NAMES,
            X=X,
            y=y,
            weights=sample_weight,
            offset=base_margin,
            qid=qid,
            group=group,
        )
        queries = collect_query_arguments(eval_qid, eval_group)
        datasets = _read_eval_sets(
            eval_set, sample_weight_eval_set, base_margin_eval_set, **queries
        )
        check_size(X)
        name = "qid" if "qid" in (as_table(X).names or ()) else None
        column = MetadataColumn.find("qid", name, X)
        train, *datasets = (_broadcast_query_weights(rows, column) for rows in (train, *datasets))
        return self._fit_rows(train, datasets, verbose, xgb_model, name)

    def _get_default_objective(self) -> str:
        return "rank:ndcg"

    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec:
        return self._choose_objective(params, data, objectives.create_ranking_objectives(params))

    def _get_gain(self, params: ParamReader) -> Gain:
        return objectives.read_gain(params)


def _read_eval_sets(
    eval_set: Any, weights: Any, margins: Any, **others: NamedArgument
) -> list[DatasetArguments]:
    return read_eval_sets(
        eval_set,
        weights=NamedArgument(weights, "sample_weight_eval_set"),
        offset=NamedArgument(margins, "base_margin_eval_set"),
        **others,
    )


def _broadcast_query_weights(
    rows: DatasetArguments, column: MetadataColumn | None
) -> DatasetArguments:
    weights = check_weights(*rows.weights)
    if weights is None:
        return rows
    queries = read_query_codes(rows, column, len(read_regression_target(*rows.y)))
    if len(weights) != queries.max(initial=-1) + 1:
        return rows
    return rows._replace(weights=NamedArgument(weights[queries], rows.weights.name))
