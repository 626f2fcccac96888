"""The base classes of the gradient boosting estimators. Subclasses map their parameters."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import d2_pinball_score

from boostcore._boosting.config import (
    CONSTANT_COLUMNS_WARNING,
    BoosterConfig,
    Evaluator,
    ValidationConfig,
)
from boostcore._boosting.evaluation import Monitor
from boostcore._boosting.selection import Selector
from boostcore._boosting.trainer import TrainingResult
from boostcore._boosting.training_config import HOLDOUT_NAME, TrainingConfig
from boostcore._data.groups import group_duplicates
from boostcore._data.query_groups import Gain, QueryGroups
from boostcore._estimators.argument_hints import suggest_arguments
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.base import Classifier, Estimator, NumericEstimator, Regressor
from boostcore._estimators.callbacks import ParsedCallbacks
from boostcore._estimators.class_weights import drop_unweighted_classes
from boostcore._estimators.continuation import InitModel
from boostcore._estimators.data import (
    DatasetArguments,
    NamedArgument,
    TargetSpec,
    ValidatedData,
    create_dataset,
)
from boostcore._estimators.evaluators import (
    MetricRegistry,
    create_top_k_metrics,
    wrap_with_allgather,
)
from boostcore._estimators.fitted_ensembles import FittedTrees
from boostcore._estimators.loss_change import adapt_evaluators
from boostcore._estimators.params import ParamReader
from boostcore._estimators.sklearn_callbacks import report_to_sklearn_callbacks
from boostcore._estimators.snapshots import take_snapshot
from boostcore._inputs import EncodedColumns, Schema, check_weights
from boostcore._inputs.sizes import MAX_COUNT
from boostcore._metrics import metrics
from boostcore._model.ensemble import TreeEnsemble
from boostcore._model.links import Identity, Link, Sigmoid, Softmax, SortedQuantiles
from boostcore._model.predictor import Predictor
from boostcore._objectives import (
    CrossEntropy,
    CustomObjective,
    LambdaRank,
    LogLoss,
    Objective,
    Pairwise,
)
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.threads import create_thread_pool
from boostcore._runtime.typing import Array, Floats
from boostcore._runtime.warnings import warn

SCORE_TRUNCATION_LEVEL = 10  # the k of the NDCG@k that a ranker's `score` returns

FitMetadata = dict[str, Any]


class ObjectiveSpec(NamedTuple):
    """An objective, and the name of its default metric in the estimator's API."""

    loss: Objective
    metric_name: str


class GradientBooster(Estimator):
    """Implements `fit` through hooks that translate the parameters of one API."""

    _takes_target_columns: ClassVar = True
    _learning_rate: float

    @abstractmethod
    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec: ...

    @abstractmethod
    def _create_metric_registry(
        self, params: ParamReader, target: TargetSpec, loss: Objective
    ) -> MetricRegistry: ...

    @abstractmethod
    def _create_training_config(
        self,
        params: ParamReader,
        arguments: FitArguments,
        data: ValidatedData,
        loss: Objective,
        init_model: InitModel | None,
    ) -> tuple[TrainingConfig, ValidatedData]:
        """Return the `TrainingConfig`, and `data` with any row groups and clipping applied."""

    def _compute_metadata(
        self,
        training_config: TrainingConfig,
        data: ValidatedData,
        result: TrainingResult,
        monitor: Monitor,
        pool: ThreadPool,
    ) -> FitMetadata:
        """Return the fitted attributes that the subclass adds to the common ones."""
        return {}

    def _prepare_data(
        self, params: ParamReader, arguments: FitArguments, data: ValidatedData
    ) -> ValidatedData:
        """Return `data` with class weights or a holdout split applied. The default is a no-op."""
        return data

    def _create_evaluators(
        self,
        params: ParamReader,
        arguments: FitArguments,
        target: TargetSpec,
        objective: ObjectiveSpec,
    ) -> Sequence[Evaluator]:
        registry = self._create_metric_registry(params, target, objective.loss)
        entries = [objective.metric_name if entry is None else entry for entry in arguments.metrics]
        evaluators = [self._create_evaluator(entry, registry, target) for entry in entries]
        if isinstance(objective.loss, CustomObjective):  # which is never distributed
            return adapt_evaluators(evaluators, arguments.metrics, objective.loss)
        return [
            wrap_with_allgather(evaluator) if callable(entry) else evaluator
            for entry, evaluator in zip(entries, evaluators, strict=True)
        ]

    def _fit(self, arguments: FitArguments, params: ParamReader | None = None) -> Self:
        params = params or self._get_param_reader()
        params.check_unsupported()
        stopping = self._create_early_stopping(params, arguments)
        callbacks, n_jobs = ParsedCallbacks.from_arguments(arguments, stopping), self._get_n_jobs()
        if callbacks.run_options.checkpoint_store and params["random_state"] is None:
            params.raise_invalid(
                "random_state", "fixed, so that the fit can resume from its Checkpoint"
            )
        init_model = self._resolve_init_model(arguments.init_model)
        init_model = init_model and init_model.extend_schema(arguments)
        data = init_model.check_data(arguments) if init_model else self._check_data(arguments)
        return self._fit_validated(params, arguments, data, callbacks, init_model, n_jobs)

    def _fit_validated(
        self,
        params: ParamReader,
        arguments: FitArguments,
        data: ValidatedData,
        callbacks: ParsedCallbacks,
        init_model: InitModel | None,
        n_jobs: int | None,
    ) -> Self:
        """Train on `data`. In a distributed fit, each worker calls this with its own shard."""
        data.check_target_size(is_continued=init_model is not None)
        data = self._prepare_data(params, arguments, data)
        data = data if init_model else drop_unweighted_classes(data)
        objective = self._create_objective(params, data)
        loss = objective.loss
        _check_data_for_objective(arguments, data, loss)
        link = loss.link
        if init_model:
            init_model.check_link(link, loss.count_outputs(data.train.y))
        training_config, data = self._create_training_config(
            params, arguments, data, loss, init_model
        )
        training_config = replace(
            callbacks.apply_to(training_config),
            challenger=training_config.challenger
            and callbacks.apply_to(training_config.challenger),
            rate_folds=None
            if callbacks.schedule_callback or callbacks.stopping_rule
            else training_config.rate_folds,
        )
        if init_model:
            init_model.check_config(training_config.booster_configs[0])
        if training_config.folds:
            data = replace(
                data, validation={HOLDOUT_NAME: training_config.take_holdout_rows(data.train)}
            )
        evaluators = self._create_evaluators(params, arguments, data.target, objective)
        validation = ValidationConfig(data.validation, evaluators, training_config.stopping_rule)
        time_limit = callbacks.run_options.time_limit * training_config.growth_time_fraction
        run_options = replace(callbacks.run_options, time_limit=time_limit)

        input_spec = data.required_input_spec
        predictor = init_model and init_model.ensemble.predictor

        def set_fitted_state(estimator: Self, model: TreeEnsemble, **metadata: Any) -> None:
            ensemble = FittedTrees(
                replace(input_spec, offset_name=self._offset_name), Predictor(model)
            )
            metadata |= {
                "_learning_rate": training_config.booster_configs[0].learning_rate,
                **arguments.fitted_attributes,
            }
            estimator._set_fitted_state(
                ensemble, link, data.target, model.n_rounds, monitor, **metadata
            )

        with (
            report_to_sklearn_callbacks(
                self, arguments, training_config.n_rounds, set_fitted_state
            ) as listener,
            create_thread_pool(
                data.parallel_cycles * len(training_config.booster_configs), n_jobs
            ) as pool,
            Monitor(validation, run_options, training_config.n_rounds, pool, listener) as monitor,
        ):
            selector = Selector(
                loss, data.train, input_spec.schema.category_counts, predictor, monitor, pool
            )
            training_config, result = selector.train_best(training_config)
            if not result.bins.columns:
                warn(CONSTANT_COLUMNS_WARNING)
            metadata = self._compute_metadata(training_config, data, result, monitor, pool)
            set_fitted_state(self, result.model, **metadata)
        return self

    def _resolve_init_model(self, argument: NamedArgument) -> InitModel | None:
        model, name = argument
        if model is None:
            return None
        if not (isinstance(model, GradientBooster) and model.__sklearn_is_fitted__()):
            raise TypeError(
                f"{name} must be a fitted gradient booster of boostcore; got {model!r}."
            )
        if _get_task_name(model) != _get_task_name(self):
            raise ValueError(
                f"{name} is a {_get_task_name(model)}, but this is a {_get_task_name(self)}."
            )
        model = take_snapshot(model)
        return InitModel(
            name, model._trees, model._link, model._target, getattr(model, "_continuation", {})
        )

    @property
    def _trees(self) -> FittedTrees:
        self._check_fitted()
        assert isinstance(self._ensemble, FittedTrees)
        return self._ensemble

    @property
    def _model(self) -> TreeEnsemble:
        return self._trees.predictor.model

    @property
    def feature_importances_(self) -> Array:
        """Each column's fraction of the total split gain, of shape (n_features,)."""
        return normalize_sum(self._model.sum_by_column(self._model.gain))


class SingleBooster(GradientBooster):
    """Base class of the estimators whose parameters map to one `BoosterConfig`."""

    @abstractmethod
    def _create_booster_config(
        self, params: ParamReader, data: ValidatedData, loss: Objective
    ) -> BoosterConfig: ...

    def _create_training_config(
        self,
        params: ParamReader,
        arguments: FitArguments,
        data: ValidatedData,
        loss: Objective,
        init_model: InitModel | None,
    ) -> tuple[TrainingConfig, ValidatedData]:
        config = self._create_booster_config(params, data, loss)
        max_categories = count_max_categories(data.required_input_spec.schema)
        if config.encoding and max_categories > config.split_params.max_one_hot_categories:
            data = replace(data, train=group_duplicates(data.train))
        return TrainingConfig([config]), data


class GradientRegressor(Regressor, GradientBooster):
    def _get_score_function(self) -> Callable[..., float]:
        if isinstance(self._link, SortedQuantiles):
            return partial(_compute_mean_d2_pinball, self._link.quantiles)
        return super()._get_score_function()


class GradientClassifier(Classifier, GradientBooster):
    pass


class GradientRanker(NumericEstimator, GradientBooster):
    _takes_target_columns: ClassVar = False
    _empty_query_score: ClassVar[float | None] = None  # of a query without a relevant row

    def _infer_target_spec(self, y: Any, weights: Floats | None) -> tuple[TargetSpec, Array]:
        target = TargetSpec(is_ranked=True)
        return target, target.encode(y, "y")

    def _get_gain(self, params: ParamReader) -> Gain:
        """Return the mapping from relevance label to NDCG gain."""
        return "linear"

    def _create_metric_registry(
        self, params: ParamReader, target: TargetSpec, loss: Objective
    ) -> MetricRegistry:
        gain, score = self._get_gain(params), self._empty_query_score
        return {
            **create_top_k_metrics("ndcg", lambda k: metrics.create_ndcg_metric(k, gain, score)),
            **create_top_k_metrics(
                "map", lambda k: metrics.create_mean_average_precision_metric(k, score)
            ),
        }

    @suggest_arguments
    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, offset: Any = None
    ) -> float:
        """Return the mean NDCG@10 over the queries. `qid` is required if X has no qid column."""
        scores = self._predict(X, offset)
        rows = DatasetArguments.from_values(X=X, y=y, weights=sample_weight, qid=qid)
        input_spec = self._trees.input_spec
        labels, weights = self._target.encode(y, "y"), check_weights(sample_weight)
        dataset = create_dataset(
            rows, input_spec, self._target, EncodedColumns(len(scores), []), labels, weights
        )
        scored = dataset.drop_zero_weights()
        scores = scores if scored.rows is None else scores[scored.rows]
        ndcg = metrics.create_ndcg_metric(
            SCORE_TRUNCATION_LEVEL,
            self._get_gain(self._get_param_reader()),
            self._empty_query_score,
        )
        return ndcg.evaluate(scored.y, scores, scored.weights)


def create_log_loss(target: TargetSpec, hess_factor: float | None = None) -> Objective:
    """Return the log loss objective for `target`, with its hessians scaled by `hess_factor`.

    For K classes the default factor is K / (K - 1), as in Friedman (2001).
    """
    if target.is_multilabel:
        return CrossEntropy()
    return LogLoss(target.n_classes, hess_factor or target.n_classes / (target.n_classes - 1))


def get_default_link(target: TargetSpec) -> Link:
    """Return the link for a custom loss that does not specify one."""
    if target.classes is None:
        return Identity()
    return Sigmoid() if target.is_multilabel else Softmax()


def count_max_categories(schema: Schema) -> int:
    """Return the largest category count of any column, including the ordinal columns."""
    return max(map(len, filter(None, schema.categories)), default=0)


def count_goss_warmup_rounds(learning_rate: float) -> int:
    """Return the number of initial rounds in which GOSS uses all rows.

    Gradient magnitudes are uninformative until the learning rates sum to 1.
    """
    return int(min(1 / learning_rate, MAX_COUNT))


def normalize_sum(totals: Array) -> Floats:
    return totals / (totals.sum() or 1)


def _get_task_name(estimator: Estimator) -> str:
    if isinstance(estimator, GradientRanker):
        return "ranker"
    return "classifier" if is_classifier(estimator) else "regressor"


def _check_data_for_objective(
    arguments: FitArguments, data: ValidatedData, loss: Objective
) -> None:
    input_spec, target = data.required_input_spec, data.target
    if input_spec.exposure and not loss.has_log_link:
        raise ValueError(
            f"exposure needs a loss with a log link, such as poisson; got {loss.name}."
        )
    n_outputs = loss.count_outputs(data.train.y)
    widths = {n_outputs} if target.n_classes > 2 else {1, n_outputs}
    if input_spec.offset_width and input_spec.offset_width not in widths:
        raise ValueError(
            f"{arguments.train.offset.name} has {input_spec.offset_width} column(s), but the model "
            f"has {n_outputs} score(s) for each row."
        )
    for y, name in data.all_targets:
        loss.check_target(y, name)
    if isinstance(loss, LambdaRank | Pairwise) and not _has_pairs(data.train.y):
        warn("No query has unequal relevance labels, so there is no order to learn.")


def _has_pairs(y: QueryGroups) -> bool:
    labels = y.grouped_labels
    return bool((labels != y.broadcast_to_rows(labels[y.query_offsets[:-1]])).any())


def _compute_mean_d2_pinball(
    quantiles: Sequence[float], y: Any, predictions: Floats, sample_weight: Any
) -> float:
    return float(
        np.mean([
            d2_pinball_score(y, column, alpha=quantile, sample_weight=sample_weight)
            for quantile, column in zip(quantiles, predictions.T, strict=True)
        ])
    )  # fmt: skip
