"""`BoostClassifier`, `BoostRegressor` and `BoostRanker`, with their objectives and metrics."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

from boostcore import _objectives as losses
from boostcore._auto import continuation, reporting
from boostcore._auto import planner as planning
from boostcore._auto.grouping import list_time_columns
from boostcore._boosting.conformal import MIN_ROWS, learn_spread
from boostcore._boosting.evaluation import Monitor
from boostcore._boosting.trainer import TrainingResult
from boostcore._boosting.training_config import TrainingConfig
from boostcore._estimators.argument_hints import suggest_arguments
from boostcore._estimators.arguments import FitArguments, read_run_params
from boostcore._estimators.class_weights import (
    apply_class_factors_to_all_sets,
    compute_class_factors,
)
from boostcore._estimators.continuation import InitModel
from boostcore._estimators.data import (
    DatasetArguments,
    NamedArgument,
    TargetSpec,
    ValidatedData,
    collect_validation_arguments,
)
from boostcore._estimators.evaluators import ClassMetrics, MetricRegistry
from boostcore._estimators.gradient import (
    FitMetadata,
    GradientBooster,
    GradientClassifier,
    GradientRanker,
    GradientRegressor,
    ObjectiveSpec,
    create_log_loss,
    get_default_link,
)
from boostcore._estimators.params import ParamReader, as_list
from boostcore._inputs.input_spec import ColumnOptions
from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._metrics import metrics
from boostcore._model.links import Exp, Identity, InverseLink, Link, Sigmoid
from boostcore._objectives import Objective
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.threads import create_thread_pool
from boostcore._runtime.typing import Floats

LIBRARY_ALIASES = {
    "loss": ["objective", "loss_function"],
    "quantiles": ["quantile_alpha"],
    "tweedie_power": ["tweedie_variance_power"],
    "huber_delta": ["huber_slope"],
    "class_weight": ["scale_pos_weight", "is_unbalance", "class_weights", "auto_class_weights"],
    "n_estimators": ["iterations", "max_iter", "num_boost_round", "num_iterations"],
    "learning_rate": ["eta"],
    "growth": ["grow_policy"],
    "max_leaves": ["num_leaves", "max_leaf_nodes"],
    "max_depth": ["depth"],
    "max_bins": ["max_bin", "border_count"],
    "min_samples_leaf": ["min_child_samples", "min_data_in_leaf"],
    "min_child_weight": ["min_sum_hessian_in_leaf"],
    "min_split_gain": ["gamma", "min_gain_to_split", "min_split_loss"],
    "reg_lambda": ["lambda_l2", "l2_leaf_reg", "l2_regularization"],
    "reg_alpha": ["lambda_l1"],
    "monotone_constraints": ["monotonic_cst"],
    "interaction_constraints": ["interaction_cst"],
    "sampling": ["sampling_method", "data_sample_strategy", "bootstrap_type"],
    "subsample": ["bagging_fraction"],
    "colsample_bytree": ["feature_fraction"],
    "colsample_bynode": ["feature_fraction_bynode", "max_features"],
    "dropout": ["drop_rate", "rate_drop"],
    "categorical_features": ["cat_features", "categorical_feature"],
    "max_combined_columns": ["max_ctr_complexity"],
    "random_cuts": ["extra_trees"],
    "validation": ["validation_fraction"],
    "early_stopping_rounds": ["early_stopping_round", "n_iter_no_change"],
    "eval_metric": ["metric", "scoring"],
    "n_jobs": ["nthread", "num_threads", "thread_count"],
    "random_state": ["seed", "random_seed"],
    "verbose": ["verbosity"],
}
NAME_BY_ALIAS = {alias: name for name, names in LIBRARY_ALIASES.items() for alias in names}
LINKS: dict[str, Link] = {"identity": Identity(), "log": Exp(), "logit": Sigmoid()}

Auto = Literal["auto"]
Column = Hashable  # its name or its position


@dataclass(kw_only=True, eq=False, repr=False)
class _Native(GradientBooster):
    """The parameters and the `fit` method that the three native estimators share."""

    __metadata_request__fit: ClassVar = {"groups": True}  # routed from an outer splitter

    loss: Any = None  # each subclass sets its default
    n_estimators: int | Auto = "auto"
    n_members: int | Auto = "auto"
    learning_rate: float | Auto = "auto"
    growth: Literal["auto", "leafwise", "depthwise", "oblivious"] = "auto"
    max_leaves: int | Auto | None = "auto"
    max_depth: int | None = None
    max_bins: int | Auto = "auto"
    random_cuts: float | Auto = "auto"
    min_samples_leaf: int | Auto = "auto"
    min_child_weight: float | Auto = "auto"
    min_split_gain: float = 0.0
    reg_lambda: float | Auto = "auto"
    reg_alpha: float = 0.0
    monotone_constraints: Mapping[Any, int] | Sequence[int] | None = None
    interaction_constraints: Sequence[Sequence[Column]] | str | None = None
    sampling: Literal["auto", "uniform", "goss", "mvs"] = "auto"
    subsample: float | Auto = "auto"
    colsample_bytree: float | Auto = "auto"
    colsample_bynode: float = 1.0
    dropout: float = 0.0
    categorical_features: Sequence[str | int | bool] | None = None
    category_encoding: Literal["auto", "exact", "sets", "statistics"] = "auto"
    max_combined_columns: int = 4
    column_pairs: int | Auto = "auto"
    validation: Any = "auto"
    groups: Column | None = None
    early_stopping_rounds: int | None = None
    eval_metric: Any = None
    time_limit: float | None = None
    residual_tol: float | None = None
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: bool | None = None
    callbacks: Sequence[Any] | None = None

    def __new__(cls, *_: Any, **params: Any) -> Self:
        _reject_library_aliases(cls, params, TypeError)
        return super().__new__(cls)

    def set_params(self, **params: Any) -> Self:
        _reject_library_aliases(type(self), params, ValueError)
        super().set_params(**params)
        return self

    @suggest_arguments
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        groups: Any = None,
        init_model: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            Training rows. A frame may be from pandas, polars or Arrow.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weight of each row.
        X_val, y_val, sample_weight_val : default=None
            Validation set. With `n_estimators="auto"`, the round count is selected on it or,
            if there is none, on held-out training rows.
        offset, offset_val : array-like, default=None
            Values that are added to the raw scores of the training and validation rows.
        groups : array-like of shape (n_samples,), str or int, default=None
            Group of each row, or the column of X that has it. Groups are held out together.
        init_model : fitted estimator, default=None
            Model whose trees precede the new rounds.

        Returns
        -------
        self : object
            The fitted estimator. `evals_result_` has the validation metrics of each round, and
            `fit_report_` the automatic decisions.
        """
        return self._fit_rows(
            DatasetArguments.from_values(X=X, y=y, weights=sample_weight, offset=offset),
            collect_validation_arguments(
                X=X_val, y=y_val, weights=sample_weight_val, offset=offset_val
            ),
            groups,
            init_model,
        )

    def _fit_rows(
        self,
        train: DatasetArguments,
        validation: dict[str, DatasetArguments],
        groups: Any,
        init_model: Any,
    ) -> Self:
        params, group_column = self._get_param_reader(), self.groups
        if groups is not None and group_column is not None:
            raise ValueError("groups is given both as a parameter and to fit. Give only one.")
        if isinstance(groups, str | Integral):
            groups, group_column = None, groups
        columns = ColumnOptions(
            groups=group_column,
            categorical_features=self.categorical_features,
            exposure=getattr(self, "exposure", None),
            qid=getattr(self, "qid", None),
        )
        if planning.uses_target_encoding(params):
            columns = columns.for_target_encoding()
        return self._fit(
            FitArguments(
                train=train,
                validation=validation,
                validation_hint="Pass X_val and y_val to fit, or set validation, such as to 0.2.",
                has_holdout=planning.needs_folds(params, has_validation=bool(validation)),
                groups=NamedArgument(groups, "groups"),
                columns=columns,
                init_model=NamedArgument(init_model, "init_model"),
                **read_run_params(params),
            )
        )

    def _choose_loss(
        self, params: ParamReader, target: TargetSpec, builtin_losses: Mapping[str, Objective]
    ) -> Objective:
        given = self.loss
        if isinstance(given, str) and given in builtin_losses:
            return builtin_losses[given]
        methods = [getattr(given, name, None) for name in ("gradient", "hessian")]
        if isinstance(given, type) or not all(map(callable, methods)):
            params.raise_invalid(
                "loss", f"one of {list(builtin_losses)}, or an object with gradient and hessian"
            )
        return losses.CustomObjective(
            lambda y, raw: (given.gradient(y, raw), given.hessian(y, raw)),
            _resolve_link(given, target),
            target.n_outputs,
            getattr(given, "start", None),
        )

    def _create_training_config(
        self,
        params: ParamReader,
        arguments: FitArguments,
        data: ValidatedData,
        loss: Objective,
        init_model: InitModel | None,
    ) -> tuple[TrainingConfig, ValidatedData]:
        planner = planning.Planner(params, arguments, data, loss, init_model)
        return planner.create_training_config(), planner.data

    def _compute_metadata(
        self,
        training_config: TrainingConfig,
        data: ValidatedData,
        result: TrainingResult,
        monitor: Monitor,
        pool: ThreadPool,
    ) -> FitMetadata:
        changed = {
            field.name: value
            for field in fields(self)
            if (value := getattr(self, field.name)) is not field.default
            and (isinstance(value, str | Real) and value == field.default) is not True
        }
        return {
            "params_": reporting.describe_params(
                self._get_param_reader(), changed, training_config, result.n_rounds
            ),
            "_continuation": continuation.describe_continuation(
                training_config, data.train, result
            ),
            "fit_report_": reporting.describe_fit(training_config, result, monitor),
        }


@dataclass(kw_only=True, eq=False, repr=False)
class BoostClassifier(_Native, GradientClassifier):
    """Gradient-boosted trees for two or more classes, or for several labels at once.

    Strings, categories, dates and missing values need no preprocessing.
    The parameters are described in `docs/parameters.md`.
    """

    loss: Any = "log_loss"
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None

    def _prepare_data(
        self, params: ParamReader, arguments: FitArguments, data: ValidatedData
    ) -> ValidatedData:
        factors = compute_class_factors(
            NamedArgument(self.class_weight, "class_weight"), data.target, data.train
        )
        return apply_class_factors_to_all_sets(data, factors)

    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec:
        builtin_losses = {"log_loss": create_log_loss(data.target)}
        if not data.target.is_multilabel:
            builtin_losses["exponential"] = losses.Exponential()
        loss = self._choose_loss(params, data.target, builtin_losses)
        return ObjectiveSpec(loss, "exponential" if loss.name == "exponential" else "log_loss")

    def _create_metric_registry(
        self, params: ParamReader, target: TargetSpec, loss: Objective
    ) -> MetricRegistry:
        registry = ClassMetrics.from_target_format(is_per_column=target.is_multilabel)._asdict()
        registry["brier"] = metrics.MSE if target.is_multilabel else metrics.BRIER
        if target.n_outputs == 1:
            registry["exponential"] = metrics.EXPONENTIAL
        return registry


@dataclass(kw_only=True, eq=False, repr=False)
class BoostRegressor(_Native, GradientRegressor):
    """Gradient-boosted trees for one numeric target, or for several.

    Strings, categories, dates and missing values need no preprocessing.
    The parameters are described in `docs/parameters.md`, and the losses in `docs/losses.md`.
    """

    _metric_names: ClassVar = {
        "absolute_error": "mae",
        "huber": "huber",
        "quantile": "pinball",
        "poisson": "poisson_deviance",
        "gamma": "gamma_deviance",
        "tweedie": "tweedie_deviance",
    }

    loss: Any = "squared_error"
    quantiles: float | Sequence[float] | None = None
    tweedie_power: float = 1.5
    huber_delta: float | None = None
    exposure: Column | None = None
    clip_outliers: bool = True

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> Floats:
        """Predict a conformal interval for each row.

        The intervals are calibrated on the validation rows of the fit, and are wider for rows
        whose expected error is larger.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Input rows, with the columns seen in `fit`.
        coverage : float, default=0.9
            Expected fraction of targets inside the interval, in (0, 1).
        offset : array-like of shape (n_samples,), default=None
            Values that are added to the raw scores, as in `fit`.

        Returns
        -------
        bounds : ndarray of shape (n_samples, 2)
            Lower and upper bound of each row.
        """
        coverage = ParamReader.from_arguments(coverage=coverage).get_in_open_interval(
            "coverage", 0, 1
        )
        predictions, conformal_model = self._predict(X, offset), getattr(self, "_spread", None)
        if predictions.ndim > 1:
            raise ValueError("predict_interval needs a model of one target, or of one quantile.")
        if conformal_model is None:
            raise ValueError(
                f"predict_interval needs at least {MIN_ROWS} validation rows that are new to the "
                "model. Fit with X_val, or without init_model and with more rows held out, by "
                "n_estimators='auto' or validation."
            )
        table = ColumnView(self._trees.input_spec.encode(X).blocks)
        with create_thread_pool(
            conformal_model.predictor.cycles_per_row * table.n_rows, self._get_n_jobs()
        ) as pool:
            return conformal_model.predict_intervals(table, predictions, coverage, pool)

    def _compute_metadata(
        self,
        training_config: TrainingConfig,
        data: ValidatedData,
        result: TrainingResult,
        monitor: Monitor,
        pool: ThreadPool,
    ) -> FitMetadata:
        scores, conformal_model, link = result.holdout_scores, None, result.initial_state.loss.link
        # An init_model may have been trained on the folds' rows.
        is_unseen = result.model.n_rounds == result.n_rounds or not training_config.folds
        if scores is not None and len(scores) == 1 and is_unseen:
            holdout, schema = result.holdout_rows, data.required_input_spec.schema
            assert holdout is not None
            time_columns = (
                list_time_columns(schema) if training_config.report.validation == "time" else None
            )
            predictions, seed = (
                link.transform_scores(scores, pool),
                training_config.booster_configs[0].seed,
            )
            conformal_model = learn_spread(
                holdout, predictions, data.train.y, schema.category_counts, seed, pool, time_columns
            )
            if conformal_model and isinstance(link, Exp) and isinstance(self.loss, str):
                conformal_model = replace(
                    conformal_model,
                    bounds=(max(conformal_model.bounds[0], 0.0), conformal_model.bounds[1]),
                )
        return super()._compute_metadata(training_config, data, result, monitor, pool) | {
            "_spread": conformal_model
        }

    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec:
        builtin_losses: dict[str, Objective] = {
            "squared_error": losses.SquaredError(),
            "absolute_error": losses.SmoothedAbsoluteError(),
            "huber": losses.Huber(params.get_optional_positive("huber_delta")),
            "quantile": losses.Quantile(self._read_quantiles(params)),
            "poisson": losses.Poisson(),
            "gamma": losses.Gamma(),
            "tweedie": losses.Tweedie(params.get_in_open_interval("tweedie_power", 1, 2)),
        }
        loss = self._choose_loss(params, data.target, builtin_losses)
        for name, required_loss in ("quantiles", "quantile"), ("huber_delta", "huber"):
            if params[name] is not None and loss.name != required_loss:
                params.raise_invalid(name, f"None unless loss is {required_loss!r}")
        consumers = {"tweedie_power": ["tweedie", "tweedie_deviance", "balanced_tweedie_deviance"]}
        params.warn_unused(consumers, [loss.name, *as_list(self.eval_metric)])
        metric = self._metric_names.get(loss.name, "rmse")
        if loss.name == "huber" and self.huber_delta is None:
            metric = "mae"  # an adaptive delta makes the Huber loss incomparable across rounds
        return ObjectiveSpec(loss, f"balanced_{metric}" if data.train.y.ndim > 1 else metric)

    def _resolve_init_model(self, given: NamedArgument) -> InitModel | None:
        init_model = super()._resolve_init_model(given)
        matches_totals = self.loss in ("poisson", "gamma", "tweedie")
        return (
            continuation.restore_baseline(init_model)
            if init_model and matches_totals
            else init_model
        )

    def _read_quantiles(self, params: ParamReader) -> tuple[float, ...]:
        return (0.5,) if self.quantiles is None else params.get_quantiles("quantiles")

    def _create_metric_registry(
        self, params: ParamReader, target: TargetSpec, loss: Objective
    ) -> MetricRegistry:
        registry = {"pinball": metrics.create_pinball_metric(self._read_quantiles(params))}
        if len(self._read_quantiles(params)) > 1:
            return registry
        if self.huber_delta is not None:
            registry["huber"] = loss.default_metric
        registry |= {
            "rmse": metrics.RMSE,
            "mse": metrics.MSE,
            "mae": metrics.MAE,
            "rmsle": metrics.RMSLE,
            "mape": metrics.MAPE,
            "r2": metrics.R2,
            "poisson_deviance": metrics.POISSON_DEVIANCE,
            "gamma_deviance": metrics.GAMMA_DEVIANCE,
            "tweedie_deviance": metrics.create_tweedie_deviance_metric(self.tweedie_power),
        }
        if target.n_outputs > 1:
            for name in sorted(registry.keys() - {"r2"}):
                registry[f"balanced_{name}"] = metrics.create_balanced_metric(registry[name])
        return registry


@dataclass(kw_only=True, eq=False, repr=False)
class BoostRanker(_Native, GradientRanker):
    """Gradient-boosted trees that order the rows of each query by their relevance label.

    `qid` is the column of X that holds each row's query. See `docs/ranking.md`.
    """

    loss: Any = "lambdarank"
    qid: Column | None = None

    @suggest_arguments
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        qid_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        groups: Any = None,
        init_model: Any = None,
    ) -> Self:
        """Fit as `BoostRegressor` does. `qid` has each row's query, unless a column of X has it."""
        if qid is not None and self.qid is not None:
            raise ValueError("qid is given both as a parameter and to fit. Give only one.")
        return self._fit_rows(
            DatasetArguments.from_values(X=X, y=y, weights=sample_weight, offset=offset, qid=qid),
            collect_validation_arguments(
                X=X_val, y=y_val, weights=sample_weight_val, offset=offset_val, qid=qid_val
            ),
            groups,
            init_model,
        )

    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec:
        builtin_losses: dict[str, Objective] = {
            "lambdarank": losses.LambdaRank(),
            "pairwise": losses.Pairwise(),
        }
        return ObjectiveSpec(self._choose_loss(params, data.target, builtin_losses), "ndcg@10")


def _resolve_link(loss: Any, target: TargetSpec) -> Link:
    """Return the link of a custom `loss`, from its `link` or `inverse_link` attribute."""
    name, inverse = getattr(loss, "link", None), getattr(loss, "inverse_link", None)
    if target.classes is not None:
        if inverse is not None or name not in (None, "logit"):
            raise ValueError(
                f"A classifier's loss must have the link 'logit'; got {inverse or name!r}."
            )
        return get_default_link(target)
    if name is None:
        return InverseLink(inverse) if inverse else Identity()
    if inverse is not None or not (isinstance(name, str) and name in LINKS):
        raise ValueError(
            f"The loss needs either a link from {list(LINKS)} or an inverse_link; got {name!r}."
        )
    return LINKS[name]


def _reject_library_aliases(cls: type, params: Mapping[str, Any], error: type[Exception]) -> None:
    """Raise `error` if `params` has another library's name for a parameter of `cls`."""
    for name in params:
        if hasattr(cls, NAME_BY_ALIAS.get(name, "")):
            raise error(
                f"{cls.__name__} has no parameter {name!r}; it is {NAME_BY_ALIAS[name]!r} here."
            )
