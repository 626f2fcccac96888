"""The AdaBoost estimators: parameters, fitting and fitted attributes."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import r2_score
from sklearn.utils import Tags, get_tags

from boostcore._adaboost import confidence_rated, voting
from boostcore._adaboost.sklearn_learners import SklearnWeakLearner
from boostcore._adaboost.trainer import (
    BoostingInputs,
    BoostingRound,
    Variant,
    VariantOptions,
    run_boosting_rounds,
)
from boostcore._adaboost.weak_learners import TreeSpec, TreeWeakLearner
from boostcore._boosting.config import ValidationConfig
from boostcore._boosting.evaluation import Monitor
from boostcore._data.binning import MAX_BINS
from boostcore._data.weights import RowWeights
from boostcore._estimators.argument_hints import suggest_arguments
from boostcore._estimators.arguments import FitArguments, read_run_params
from boostcore._estimators.base import (
    Classifier,
    Estimator,
    FittedEnsemble,
    Regressor,
    compute_accuracy,
)
from boostcore._estimators.callbacks import ParsedCallbacks
from boostcore._estimators.class_weights import drop_unweighted_classes
from boostcore._estimators.data import DatasetArguments, ValidatedData, collect_validation_arguments
from boostcore._estimators.evaluators import MetricRegistry
from boostcore._estimators.fitted_ensembles import (
    EstimatorEnsemble,
    FittedTrees,
    OutputTransform,
    transpose_scores,
)
from boostcore._estimators.params import ParamReader
from boostcore._estimators.sklearn_callbacks import report_to_sklearn_callbacks
from boostcore._inputs import encode_classes
from boostcore._inputs.input_spec import ColumnOptions
from boostcore._metrics import metrics
from boostcore._model.links import Median
from boostcore._model.predictor import Predictor
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.threads import create_thread_pool
from boostcore._runtime.typing import Floats
from boostcore._tree import MAX_LEAVES
from boostcore.ensemble import _weak_trees as weak_trees
from boostcore.ensemble._adaboost_calibration import calibrate_ensemble

ALGORITHMS: dict[str, type[Variant]] = {
    "discrete": voting.Discrete,
    "SAMME": voting.Discrete,
    "real": confidence_rated.Real,
    "gentle": confidence_rated.Gentle,
    "modest": confidence_rated.Modest,
    "parameterized": confidence_rated.Parameterized,
    "margin_pruning": confidence_rated.MarginPruning,
    "penalized": confidence_rated.Penalized,
    "logit": voting.Logit,
    "resample": voting.Resample,
}
ALGORITHM_PARAMS = {
    "smoothing": ["real", "parameterized"],
    "margin_penalty": ["parameterized"],
    "reset_gamma": ["margin_pruning", "penalized"],
    "inversion": ["modest"],
    "keep_sign": ["modest"],
}
MAX_LEARNING_RATE = 1e6


@dataclass(eq=False, repr=False)
class _AdaBoost(Estimator):
    _metrics: ClassVar[MetricRegistry]  # the first is the default

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    max_splits: int | None = None
    max_bins: int | Literal["auto"] = "auto"
    categorical_features: Sequence[str | int | bool] | None = None
    early_stopping_rounds: int | None = None
    eval_metric: Any = None
    time_limit: float | None = None
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: bool | None = None
    callbacks: Sequence[Any] | None = None

    @abstractmethod
    def _resolve_variant(
        self, params: ParamReader, learning_rate: float
    ) -> tuple[type[Variant], VariantOptions]: ...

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
    ) -> Self:
        """Train for `n_estimators` rounds, or until the weak learner stops improving the model.

        If `X_val` and `y_val` are passed, each round is evaluated on them and recorded in
        `evals_result_`. With `early_stopping_rounds`, the model is truncated to its best round,
        which is `n_iter_`.
        """
        params = ParamReader(self)
        n_rounds, seed, n_jobs = (
            params.get_int("n_estimators", 1),
            params.get_seed(),
            params.get_n_jobs(),
        )
        variant_class, options = self._resolve_variant(
            params, params.get_positive("learning_rate", MAX_LEARNING_RATE)
        )
        spec = self._create_tree_spec(params, variant_class)
        columns = ColumnOptions(categorical_features=self.categorical_features)
        arguments = FitArguments(
            train=DatasetArguments.from_values(X=X, y=y, weights=sample_weight),
            validation=collect_validation_arguments(X=X_val, y=y_val, weights=sample_weight_val),
            columns=None if spec is None else columns,
            **read_run_params(params),
        )
        callbacks = ParsedCallbacks.from_arguments(
            arguments, self._create_early_stopping(params, arguments)
        )
        if callbacks.schedule_callback:
            params.raise_invalid("callbacks", "without a schedule of learning rates, for AdaBoost")
        if callbacks.run_options.checkpoint_store:
            params.raise_invalid("callbacks", "without a Checkpoint, for AdaBoost")
        data = drop_unweighted_classes(self._check_data(arguments))
        data.check_target_size()
        target, train = data.target, data.train
        entries = [
            next(iter(self._metrics)) if item is None else item for item in arguments.metrics
        ]
        evaluators = [self._create_evaluator(entry, self._metrics, target) for entry in entries]
        validation = ValidationConfig(data.validation, evaluators, callbacks.stopping_rule)
        if self._should_split_by_error(params, variant_class, target.n_classes) and spec:
            spec = replace(spec, split_params=replace(spec.split_params, by_misclassification=True))
        weights = RowWeights.from_values(train.weights, len(train.y))

        def set_fitted_state(estimator: Self, rounds: list[BoostingRound]) -> None:
            grouped = variant.group_hypotheses(rounds)
            ensemble: FittedEnsemble = EstimatorEnsemble(grouped)
            if isinstance(learner, TreeWeakLearner):
                ensemble = FittedTrees(
                    data.required_input_spec, Predictor(learner.create_ensemble(grouped))
                )
            link = variant.create_link(rounds)
            if target.classes is not None:
                # Calibration on training rows is overconfident, so the theoretical factor caps it,
                # unless a learner had error 0, for which that factor is infinite.
                is_capped = X_val is None and rounds[-1].error
                ensemble, link = calibrate_ensemble(
                    ensemble,
                    train if X_val is None else validation.datasets["validation"],
                    np.bincount(train.y, minlength=target.n_classes) > 0,
                    variant.inverse_temperature() if is_capped else math.inf,
                    n_jobs,
                )
            attributes = {
                "_algorithm": getattr(self, "algorithm", "R2"),
                "estimator_weights_": np.array([item.weight for item in rounds]),
                "estimator_errors_": np.array([item.error for item in rounds]),
            }
            estimator._set_fitted_state(ensemble, link, target, len(rounds), monitor, **attributes)

        with report_to_sklearn_callbacks(self, arguments, n_rounds, set_fitted_state) as listener:
            with (
                create_thread_pool(data.parallel_cycles, n_jobs) as pool,
                Monitor(validation, callbacks.run_options, n_rounds, pool, listener) as monitor,
            ):
                learner = self._create_weak_learner(
                    spec, variant_class, data, validation, weights, seed, pool
                )
                variant = variant_class.from_inputs(
                    BoostingInputs(train.y, target.n_classes, weights, learner, options)
                )
                rounds = run_boosting_rounds(variant, n_rounds, seed, monitor)
            variant.release_buffers()
            set_fitted_state(self, rounds)
        return self

    def _create_tree_spec(
        self, params: ParamReader, variant_class: type[Variant]
    ) -> TreeSpec | None:
        """Return the spec of the weak learner, or None if it is not a boostcore tree."""
        n_splits = params.get_optional_int("max_splits", 1, MAX_LEAVES - 1)
        is_auto = isinstance(self.max_bins, str) and self.max_bins == "auto"
        max_bins = None if is_auto else params.get_int("max_bins", 2, MAX_BINS)
        spec: TreeSpec | None
        if self.estimator is None:
            spec = (
                weak_trees.create_cart_spec(n_splits)
                if n_splits
                else self._get_default_tree_spec(variant_class)
            )
        else:
            self._check_estimator(params, variant_class)
            spec = weak_trees.convert_sklearn_tree(
                self.estimator, is_resampled=variant_class.is_resampled
            )
        if spec is None:
            if not is_auto or self.categorical_features is not None:
                raise ValueError(
                    "max_bins and categorical_features are for boostcore's trees, but estimator "
                    f"is {self.estimator!r}, which gets X as it is. boostcore grows a decision "
                    "tree itself if that sets only max_depth, max_leaf_nodes or min_samples_leaf."
                )
            return None
        return replace(spec, max_bins=max_bins)

    def _get_default_tree_spec(self, variant_class: type[Variant]) -> TreeSpec:
        return weak_trees.DEPTH_3

    def _should_split_by_error(
        self, params: ParamReader, variant_class: type[Variant], n_classes: int
    ) -> bool:
        return False

    def _check_estimator(self, params: ParamReader, variant_class: type[Variant]) -> None:
        has_expected_type = is_regressor if variant_class.fits_regressors else is_classifier
        if not (_has_tags(self.estimator) and has_expected_type(self.estimator)):
            expected_type = "regressor" if variant_class.fits_regressors else "classifier"
            params.raise_invalid(
                "estimator", f"a scikit-learn {expected_type} for this algorithm, or None"
            )
        if get_tags(self.estimator).input_tags.pairwise:
            params.raise_invalid(
                "estimator", "one that takes rows, not a precomputed kernel or distances"
            )
        if self.max_splits is not None:
            params.raise_invalid("max_splits", "None when an estimator is given")

    def _create_weak_learner(
        self,
        spec: TreeSpec | None,
        variant_class: type[Variant],
        data: ValidatedData,
        validation: ValidationConfig,
        weights: RowWeights,
        seed: int,
        pool: ThreadPool,
    ) -> TreeWeakLearner | SklearnWeakLearner:
        if spec is None:
            return SklearnWeakLearner(
                self.estimator,
                data.train,
                weights,
                validation,
                data.target.classes,
                is_resampled=variant_class.is_resampled,
                uses_probabilities=issubclass(variant_class, confidence_rated.ConfidenceRated),
            )
        if variant_class.is_voting:  # one tree for all classes
            spec = weak_trees.limit_auto_bins(spec, data.target.n_classes)
        category_counts = data.required_input_spec.schema.category_counts
        return TreeWeakLearner(
            weak_trees.adapt_to_cardinality(spec, category_counts.max()),
            data.train,
            weights,
            validation,
            category_counts,
            is_resampled=variant_class.is_resampled,
            seed=seed,
            pool=pool,
        )

    @property
    def estimators_(self) -> list[Any]:
        """The fitted clones of `estimator`."""
        self._check_fitted()
        if isinstance(self._ensemble, FittedTrees):
            raise AttributeError(
                "estimators_ is not kept for trees that boostcore grew itself. See n_iter_ for "
                "their number, and staged_predict for their effect."
            )
        return self._ensemble.estimators

    @property
    def feature_importances_(self) -> Floats:
        """The mean of the weak learners' importances, weighted by `estimator_weights_`."""
        self._check_fitted()
        per_round = self._ensemble.n_estimators // self.n_iter_
        totals = self._ensemble.compute_importances(np.repeat(self.estimator_weights_, per_round))
        return totals / (totals.sum() or 1)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield `score(X, y, sample_weight)` after each round."""
        compute_score = compute_accuracy if is_classifier(self) else r2_score
        return (
            compute_score(y, stage, sample_weight=sample_weight) for stage in self.staged_predict(X)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        spec = weak_trees.convert_sklearn_tree(self.estimator, is_resampled=False)
        if spec is None and _has_tags(self.estimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class AdaBoostClassifier(Classifier, _AdaBoost):
    """Nine AdaBoost variants, on compiled trees or on any scikit-learn estimator.

    The parameters and formulas are described in `docs/adaboost.md`.
    """

    _metrics: ClassVar = {"error": metrics.ERROR, "auc": metrics.AUC}

    algorithm: str = "discrete"
    criterion: Literal["auto", "gini", "misclassification"] = "auto"
    smoothing: float | None = None
    margin_penalty: float = VariantOptions.margin_penalty
    reset_gamma: float = VariantOptions.reset_gamma
    inversion: Literal["complement", "reciprocal"] = "complement"
    keep_sign: bool = True

    def margins(self, X: Any, y: Any) -> Floats:
        """Return each row's margin, in [-1, 1], as an array of shape (n_samples,).

        The margin is the normalized score of the true class minus that of the best other class.
        """
        scores, labels = (
            self._predict(X, transform=transpose_scores),
            encode_classes(y, self.classes_, "y"),
        )
        if len(labels) != len(scores):
            raise ValueError(f"X has {len(scores)} rows, but y has {len(labels)}.")
        abs_scores, rows = (
            self._ensemble.predict_abs_scores(X, self._get_n_jobs()),
            np.arange(len(labels)),
        )
        if len(self.classes_) == 2:
            margin, normalizer = (2 * labels - 1) * scores[:, 0], abs_scores[0]
        else:
            label_scores = scores[rows, labels]
            scores[rows, labels] = -np.inf
            runners_up = scores.argmax(axis=1)
            margin, normalizer = (
                label_scores - scores[rows, runners_up],
                abs_scores[labels, rows] + abs_scores[runners_up, rows],
            )
            if ALGORITHMS[self._algorithm].is_voting:
                normalizer = abs_scores.sum(axis=0)
        # The init score of a zero-weight class is in the margin, but not in the normalizer.
        return np.clip(margin / np.where(normalizer > 0, normalizer, 1), -1, 1)

    def _compute_decision_values(self, scores: Floats, n_rounds: int) -> Floats:
        n_classes = len(self.classes_)
        if ALGORITHMS[self._algorithm].is_voting:  # as in scikit-learn
            vote_fractions = scores / self.estimator_weights_[:n_rounds].sum()
            scores = (
                2 * vote_fractions
                if n_classes == 2
                else (n_classes * vote_fractions - 1) / (n_classes - 1)
            )
        elif ALGORITHMS[self._algorithm] is voting.Logit and n_classes > 2:
            scores = scores - scores.mean(axis=0)
        return super()._compute_decision_values(scores, n_rounds)

    def _resolve_variant(
        self, params: ParamReader, learning_rate: float
    ) -> tuple[type[Variant], VariantOptions]:
        if self.algorithm == "SAMME.R":
            params.raise_invalid("algorithm", "'real' for real-valued boosting")
        variant_class = params.get_mapped_choice("algorithm", ALGORITHMS)
        if variant_class is voting.Resample and learning_rate != 1:
            params.raise_invalid("learning_rate", "1 for 'resample', whose trees all have one vote")
        if params.get_float("margin_penalty", 0, 1) == 1:
            params.raise_invalid("margin_penalty", "below 1")
        options = VariantOptions(
            learning_rate=learning_rate,
            smoothing=None if self.smoothing is None else params.get_positive("smoothing"),
            margin_penalty=float(self.margin_penalty),
            reset_gamma=params.get_float("reset_gamma", 1),
            is_reciprocal=params.get_mapped_choice(
                "inversion", {"complement": False, "reciprocal": True}
            ),
            keeps_sign=params.get_bool("keep_sign"),
        )
        params.warn_unused(ALGORITHM_PARAMS, [self.algorithm])
        return variant_class, options

    def _get_default_tree_spec(self, variant_class: type[Variant]) -> TreeSpec:
        return (
            weak_trees.RPART if variant_class is voting.Resample else weak_trees.create_cart_spec(1)
        )

    def _should_split_by_error(
        self, params: ParamReader, variant_class: type[Variant], n_classes: int
    ) -> bool:
        # One-vs-rest problems are imbalanced, so few stumps reduce the misclassified weight.
        is_supported = (
            issubclass(variant_class, confidence_rated.ConfidenceRated) and self.estimator is None
        )
        if self.criterion == "misclassification" and not is_supported:
            params.raise_invalid("criterion", "'auto' or 'gini' for this algorithm and estimator")
        # Modest barely changes the weights, so misclassification would repeat one stump.
        is_default = (
            is_supported and n_classes == 2 and variant_class is not confidence_rated.Modest
        )
        return params.get_mapped_choice(
            "criterion", {"auto": is_default, "gini": False, "misclassification": True}
        )


@dataclass(kw_only=True, eq=False, repr=False)
class AdaBoostRegressor(Regressor, _AdaBoost):
    """AdaBoost.R2, on compiled trees or on any scikit-learn regressor.

    The parameters and formulas are described in `docs/adaboost.md`.
    """

    _metrics: ClassVar = {"rmse": metrics.RMSE, "mse": metrics.MSE, "mae": metrics.MAE}

    loss: Literal["linear", "square", "exponential"] = "linear"

    def _resolve_variant(
        self, params: ParamReader, learning_rate: float
    ) -> tuple[type[Variant], VariantOptions]:
        loss = params.get_choice("loss", ["linear", "square", "exponential"])
        return voting.R2, VariantOptions(learning_rate=learning_rate, loss=loss)

    def _predict_staged(
        self, X: Any, offset: Any, transform: OutputTransform | None = None
    ) -> Iterator[Floats]:
        round_predictions = np.ascontiguousarray(self._predict(X, offset, transpose_scores).T)
        links = (Median(self.estimator_weights_[: n + 1]) for n in range(self.n_iter_))
        return (link.transform_scores(round_predictions, ThreadPool(1)) for link in links)


def _has_tags(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
