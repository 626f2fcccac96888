"""The CatBoost-compatible estimators."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metadata_routing import UNUSED

from boostcore._boosting.config import Evaluator
from boostcore._boosting.evaluation import History
from boostcore._estimators.argument_hints import suggest_arguments
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.class_weights import (
    apply_class_factors_to_all_sets,
    compute_class_factors,
    sum_class_weights,
)
from boostcore._estimators.compatibility import get_scale_pos_weight
from boostcore._estimators.data import NamedArgument, TargetSpec, ValidatedData
from boostcore._estimators.eval_sets import EVAL_SET_HINT
from boostcore._estimators.evaluators import MetricRegistry, create_metric_evaluator
from boostcore._estimators.explaining import ShapValues
from boostcore._estimators.explanation import Explanation
from boostcore._estimators.fitted_ensembles import FittedTrees, OutputTransform, to_raw_scores
from boostcore._estimators.gradient import GradientClassifier, GradientRegressor, ObjectiveSpec
from boostcore._estimators.params import ParamReader, as_list, coerce_integer
from boostcore._inputs.input_spec import ColumnOptions
from boostcore._inputs.sizes import MAX_COUNT
from boostcore._model.links import Exp
from boostcore._objectives import Objective, Quantile
from boostcore._runtime.typing import Array, Floats, Integers
from boostcore._runtime.warnings import warn
from boostcore.callback import EarlyStopping, EvaluationMonitor
from boostcore.catboost import _objectives as objectives
from boostcore.catboost._params import CatBoostParams
from boostcore.catboost._pool import (
    as_pool,
    read_validation_sets,
    resolve_cat_features,
    to_dataset_arguments,
)
from boostcore.catboost._weights import normalize_weights

DEFAULT_OD_WAIT = 20  # early stopping rounds if `od_type` is set without `od_wait`


class _CatBoostBooster(CatBoostParams):
    @suggest_arguments
    def fit(
        self,
        X: Any,
        y: Any = None,
        cat_features: Sequence[str | int] | None = None,
        *,
        sample_weight: Any = None,
        baseline: Any = None,
        eval_set: Any = None,
        use_best_model: bool | None = None,
        early_stopping_rounds: int | None = None,
        verbose: bool | int | None = None,
        verbose_eval: bool | int | None = None,
        silent: bool | None = None,
        logging_level: str | None = None,
        metric_period: int | None = None,
        plot: bool = False,
        init_model: Any = None,
        callbacks: Sequence[Any] | None = None,
    ) -> Self:
        """Train on `X`, a table or a `Pool`.

        String and category columns are categorical even if `cat_features` omits them. With an
        `eval_set`, the model is truncated to its best round on the last validation set.
        """
        pool = as_pool(X, label=y, weight=sample_weight, baseline=baseline)
        params = self._get_param_reader().with_overrides(
            cat_features=resolve_cat_features(pool, cat_features, self.cat_features),
            use_best_model=use_best_model,
            early_stopping_rounds=early_stopping_rounds,
            verbose=verbose_eval if verbose is None else verbose,
            silent=silent,
            logging_level=logging_level,
            metric_period=metric_period,
        )
        if ParamReader.from_arguments(plot=plot).get_optional_bool("plot"):
            warn("plot=True is ignored: fit draws nothing. See boostcore.plot and evals_result_.")
        validation, period = read_validation_sets(eval_set), _get_print_period(params)
        printers = [EvaluationMonitor(period=period)] if period and validation else []
        arguments = FitArguments(
            train=to_dataset_arguments(pool, "X", "y", "sample_weight", "baseline"),
            validation=validation,
            validation_hint=EVAL_SET_HINT,
            columns=ColumnOptions(
                categorical_features=params["cat_features"],
                categorical_parameter_name="cat_features",
            ).for_target_encoding(),
            metrics=as_list(params["custom_metric"]),
            callbacks=as_list(callbacks) + printers,
            show_progress=False if printers or period == 0 else None,
            init_model=NamedArgument(init_model, "init_model"),
        )
        return self._fit(arguments, params)

    def _prepare_data(
        self, params: ParamReader, arguments: FitArguments, data: ValidatedData
    ) -> ValidatedData:
        return replace(data, train=normalize_weights(data.train))

    def _create_early_stopping(
        self, params: ParamReader, arguments: FitArguments
    ) -> EarlyStopping | None:
        n_rounds = params.get_optional_int("early_stopping_rounds", 1)
        if params.get_choice("od_type", [None, "Iter"]):
            n_rounds = n_rounds or DEFAULT_OD_WAIT
        use_best_model = params.get_optional_bool("use_best_model")
        if n_rounds and not arguments.validation:
            name = "od_type" if params["od_type"] else "early_stopping_rounds"
            params.raise_invalid(
                name, "None, since stopping early needs validation data in eval_set"
            )
        if n_rounds and use_best_model is False:
            params.raise_invalid("use_best_model", "True or None for early stopping")
        if use_best_model and not arguments.validation:
            params.raise_invalid("use_best_model", "False or None without an eval_set")
        if arguments.validation and (n_rounds or use_best_model is not False):
            return EarlyStopping(rounds=n_rounds or MAX_COUNT)
        return None

    def _create_evaluators(
        self,
        params: ParamReader,
        arguments: FitArguments,
        target: TargetSpec,
        objective: ObjectiveSpec,
    ) -> Sequence[Evaluator]:
        """Return the evaluators of the loss, `custom_metric` and, last, the monitored metric."""
        monitored = objective.metric_name if self.eval_metric is None else self.eval_metric
        if isinstance(monitored, list | tuple):
            params.raise_invalid("eval_metric", "one metric; further ones go in custom_metric")
        others = [
            entry for entry in (objective.metric_name, *arguments.metrics) if entry != monitored
        ]
        registry = self._create_metric_registry(params, target, objective.loss)
        try:
            evaluators = [self._create_evaluator(entry, registry, target) for entry in others]
        except ValueError as error:
            name = params.get_user_name("custom_metric")
            raise ValueError(str(error).replace("eval_metric", name, 1)) from None
        return [*evaluators, self._create_evaluator(monitored, registry, target)]

    def _predict_rounds(
        self,
        X: Any,
        transform: OutputTransform,
        start: int,
        stop: int,
        thread_count: int,
        offset: Any,
    ) -> Array:
        pool = as_pool(X, baseline=offset)
        self._get_fitted_ensemble(pool.baseline)
        trees = self._slice_rounds(start, stop)
        if type(thread_count) is int and thread_count == -1:
            return self._predict_from(trees, pool.data, pool.baseline, transform)
        n_jobs = self._resolve_n_jobs(thread_count)
        result = trees.predict_small_batch(pool.data, transform, pool.baseline)
        return (
            trees.predict(pool.data, transform, n_jobs, pool.baseline) if result is None else result
        )

    def _resolve_n_jobs(self, thread_count: int) -> int | None:
        n_jobs = ParamReader.from_arguments(thread_count=thread_count).get_n_jobs("thread_count")
        return self._get_n_jobs() if n_jobs == -1 else n_jobs

    def _slice_rounds(self, start: int, stop: int) -> FittedTrees:
        if type(start) is type(stop) is int and start == stop == 0:
            return self._trees
        n_trees, start, stop = self.tree_count_, coerce_integer(start), coerce_integer(stop)
        are_integers = isinstance(start, Integral) and isinstance(stop, Integral)
        if not (are_integers and 0 <= start < (stop or n_trees) <= n_trees):
            raise ValueError(
                f"ntree_start and ntree_end must lie within the model's {n_trees} trees; "
                f"got {start!r} and {stop!r}."
            )
        return self._trees.slice_rounds(start, stop or n_trees, has_baseline=not start)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> float:
        """Return the accuracy of a classifier or the R² of a regressor. `X` may be a `Pool`."""
        pool = as_pool(X, label=y, weight=sample_weight, baseline=offset)
        return super().score(pool.data, pool.label, pool.weight, offset=pool.baseline)

    def calc_leaf_indexes(self, data: Any, ntree_start: int = 0, ntree_end: int = 0) -> Integers:
        """Return each row's leaf index in trees `ntree_start` to `ntree_end` (0: the last)."""
        return self._slice_rounds(ntree_start, ntree_end).predict_leaves(
            as_pool(data).data, self._get_n_jobs()
        )

    @property
    def feature_importances_(self) -> Floats:
        """Each column's percentage of the total split gain."""
        return 100 * super().feature_importances_

    def get_feature_importance(
        self,
        data: Any = None,
        type: str = "FeatureImportance",
        *,
        thread_count: int = -1,
        reference_data: Any = None,
    ) -> Floats:
        """Return `feature_importances_`, or the SHAP values of `data`, according to `type`."""
        kinds = ["FeatureImportance", "ShapValues", "ShapInteractionValues"]
        if ParamReader.from_arguments(type=type).get_choice("type", kinds) == "FeatureImportance":
            return self.feature_importances_
        if data is None:
            raise ValueError(f"{type} needs data: the rows to explain.")
        pool, background = as_pool(data), as_pool(reference_data).data
        self._get_fitted_ensemble(pool.baseline)
        n_jobs = self._resolve_n_jobs(thread_count)
        has_interactions = type == "ShapInteractionValues"
        shap_values = ShapValues.from_trees(
            self._trees, pool.data, n_jobs, pool.baseline, background, has_interactions
        )
        values = shap_values.to_contributions()
        return values[:, 0] if values.shape[1] == 1 else values

    def explain(
        self, X: Any, background: Any = None, *, interactions: bool = False, offset: Any = None
    ) -> Explanation:
        """Compute exact SHAP values. `X` and `background` may be `Pool`s."""
        pool, others = as_pool(X, baseline=offset), as_pool(background).data
        return super().explain(pool.data, others, interactions=interactions, offset=pool.baseline)

    @property
    def feature_names_(self) -> list[Any]:
        return list(self._trees.names or map(str, range(self.n_features_in_)))

    @property
    def tree_count_(self) -> int:
        return self._model.n_rounds

    @property
    def learning_rate_(self) -> float:
        self._check_fitted()
        return self._learning_rate

    @property
    def best_iteration_(self) -> int | None:
        """The 0-based index of the best round, or None if no metric was monitored."""
        self._check_fitted()
        return None if self._summary.deciding_value is None else self.tree_count_ - 1

    @property
    def best_score_(self) -> dict[str, dict[str, float]]:
        """The metrics at the model's last round."""
        self._check_fitted()
        return self._summary.values

    def get_best_iteration(self) -> int | None:
        return self.best_iteration_

    def get_best_score(self) -> dict[str, dict[str, float]]:
        return self.best_score_

    def get_evals_result(self) -> History:
        self._check_fitted()
        return self.evals_result_

    def is_fitted(self) -> bool:
        return self.__sklearn_is_fitted__()


@dataclass(eq=False, repr=False)
class CatBoostClassifier(_CatBoostBooster, GradientClassifier):
    """A classifier with the parameters and algorithm of `catboost.CatBoostClassifier`."""

    __metadata_request__predict: ClassVar = {"data": UNUSED}  # CatBoost's name for X

    _: KW_ONLY
    class_weights: Mapping[Any, float] | Sequence[float] | None = None
    auto_class_weights: str | None = None
    scale_pos_weight: float | None = None

    def predict(
        self,
        data: Any,
        prediction_type: str = "Class",
        ntree_start: int = 0,
        ntree_end: int = 0,
        thread_count: int = -1,
        *,
        offset: Any = None,
    ) -> Array:
        """Predict class labels of shape (n_samples,), or the given `prediction_type`."""
        self._check_fitted()
        transforms: dict[str, OutputTransform] = {
            "Class": self._decode_labels,
            "Probability": self._link.transform_scores,
            "LogProbability": lambda scores, pool: np.log(
                self._link.transform_scores(scores, pool)
            ),
            "RawFormulaVal": to_raw_scores,
        }
        transform = ParamReader.from_arguments(prediction_type=prediction_type).get_mapped_choice(
            "prediction_type", transforms
        )
        return self._predict_rounds(data, transform, ntree_start, ntree_end, thread_count, offset)

    def predict_proba(
        self,
        X: Any,
        ntree_start: int = 0,
        ntree_end: int = 0,
        thread_count: int = -1,
        *,
        offset: Any = None,
    ) -> Floats:
        """Return class probabilities of shape (n_samples, n_classes), ordered as `classes_`."""
        return self.predict(X, "Probability", ntree_start, ntree_end, thread_count, offset=offset)

    def _prepare_data(
        self, params: ParamReader, arguments: FitArguments, data: ValidatedData
    ) -> ValidatedData:
        param_names = "class_weights", "auto_class_weights", "scale_pos_weight"
        names = [name for name in param_names if params[name] is not None]
        if len(names) > 1:
            raise ValueError(f"{' and '.join(names)} both weight the classes. Give only one.")
        if names:
            weights = NamedArgument(_read_class_weights(params, names[0], data), names[0])
            data = apply_class_factors_to_all_sets(
                data, compute_class_factors(weights, data.target, data.train)
            )
        return super()._prepare_data(params, arguments, data)

    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec:
        choices = objectives.create_classification_objectives(data.target)
        name = params.get_choice("loss_function", [None, *choices]) or next(iter(choices))
        return ObjectiveSpec(choices[name], name)

    def _create_metric_registry(
        self, params: ParamReader, target: TargetSpec, loss: Objective
    ) -> MetricRegistry:
        return objectives.create_classification_metrics(target)


@dataclass(eq=False, repr=False)
class CatBoostRegressor(_CatBoostBooster, GradientRegressor):
    """A regressor with the parameters and algorithm of `catboost.CatBoostRegressor`."""

    __metadata_request__predict: ClassVar = {"data": UNUSED}  # CatBoost's name for X

    def predict(
        self,
        data: Any,
        prediction_type: str | None = None,
        ntree_start: int = 0,
        ntree_end: int = 0,
        thread_count: int = -1,
        *,
        offset: Any = None,
    ) -> Floats:
        """Predict the target. `prediction_type` may also be "RawFormulaVal" or "Exponent"."""
        self._check_fitted()
        transforms: dict[str | None, OutputTransform] = {
            None: self._link.transform_scores,
            "RawFormulaVal": to_raw_scores,
            "Exponent": Exp().transform_scores,
        }
        transform = ParamReader.from_arguments(prediction_type=prediction_type).get_mapped_choice(
            "prediction_type", transforms
        )
        return self._predict_rounds(data, transform, ntree_start, ntree_end, thread_count, offset)

    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec:
        name = params["loss_function"]
        if name is None:
            name = "RMSE" if data.target.n_columns == 1 else "MultiRMSE"
        loss = objectives.parse_regression_objective(name)
        if loss is None:
            params.raise_invalid(
                "loss_function", f"one of {objectives.REGRESSION_LOSS_NAMES}, within range"
            )
        return ObjectiveSpec(loss, name)

    def _create_metric_registry(
        self, params: ParamReader, target: TargetSpec, loss: Objective
    ) -> MetricRegistry:
        return {} if _count_quantiles(loss) > 1 else objectives.REGRESSION_METRICS

    def _create_evaluator(
        self, entry: Any, registry: MetricRegistry, target: TargetSpec
    ) -> Evaluator:
        """Also accept a parameterized loss, such as "Quantile:alpha=0.9", as a metric."""
        loss = objectives.parse_regression_objective(entry)
        if loss is None or entry in objectives.UNPARAMETERIZED_LOSSES:
            return super()._create_evaluator(entry, registry, target)
        if (_count_quantiles(loss) > 1) == bool(registry):
            raise ValueError(f"eval_metric {entry!r} and loss_function differ in their outputs.")
        return create_metric_evaluator(entry, loss.default_metric)


def _count_quantiles(loss: Objective) -> int:
    return len(loss.quantiles) if isinstance(loss, Quantile) else 1


def _get_print_period(params: ParamReader) -> int | None:
    """Return the logging period in rounds: 0 for no output, or None if no parameter sets it."""
    level = params.get_choice("logging_level", [None, "Silent", "Verbose", "Info", "Debug"])
    metric_period = params.get_optional_int("metric_period", 1)
    if params.get_optional_bool("silent") or level == "Silent":
        return 0
    if isinstance(params["verbose"], bool):
        return (metric_period or 1) if params["verbose"] else 0
    period = params.get_optional_int("verbose", 0)
    if period is not None:
        return period
    return metric_period or (1 if level else None)


def _read_class_weights(params: ParamReader, name: str, data: ValidatedData) -> Any:
    """Convert the class weighting parameter `name` to a dict from class to weight."""
    weights, target = params[name], data.target
    assert target.classes is not None
    if target.is_multilabel:
        params.raise_invalid(name, "None for a multilabel y")
    if name == "auto_class_weights":
        power = params.get_mapped_choice(name, {"Balanced": 1, "SqrtBalanced": 0.5, "None": 0})
        totals = sum_class_weights(target, data.train)
        weights = (totals.max() / np.where(totals > 0, totals, totals.max())) ** power
    elif name == "scale_pos_weight":
        weights = [1, get_scale_pos_weight(params)]
    if isinstance(weights, Mapping):
        return weights
    if not isinstance(weights, list | tuple | np.ndarray) or len(weights) != target.n_classes:
        params.raise_invalid(name, f"a weight for each of the {target.n_classes} classes in y")
    return dict(zip(target.classes.tolist(), weights, strict=True))
