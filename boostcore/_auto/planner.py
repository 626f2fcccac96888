"""Converts the parameters of a native estimator to a `TrainingConfig`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from boostcore._auto import defaults, limiting
from boostcore._auto.categories import MAX_ONE_HOT_CATEGORIES, find_noise_columns
from boostcore._auto.continuation import extends_same_fit
from boostcore._auto.defaults import GROW_POLICIES, MAX_BOOSTERS, DatasetSummary, is_auto
from boostcore._auto.grouping import read_groups
from boostcore._auto.validation import (
    ValidationScheme,
    choose_validation,
    has_fold_sizes,
    has_splitter,
)
from boostcore._boosting.config import MAX_KEY_COMPONENTS, BoosterConfig, EncodingConfig, Schedule
from boostcore._boosting.dart import Dropout
from boostcore._boosting.sampling import (
    GossSampler,
    MinimalVarianceSampler,
    Sampler,
    UniformSampler,
)
from boostcore._boosting.training_config import FitReport, TrainingConfig
from boostcore._data.binning import MAX_BINS
from boostcore._data.folds import Fold
from boostcore._data.groups import group_duplicates
from boostcore._data.outliers import compute_median, has_dominant_targets
from boostcore._data.query_groups import QueryGroups
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.constraints import read_constraints
from boostcore._estimators.continuation import InitModel
from boostcore._estimators.data import ValidatedData
from boostcore._estimators.gradient import count_goss_warmup_rounds, count_max_categories
from boostcore._estimators.params import ParamReader
from boostcore._features.target_encoder import MAX_TARGETS
from boostcore._inputs import MAX_CATEGORIES, MetadataColumn, check_exposure
from boostcore._kernels.objective.gradients import exp, log
from boostcore._kernels.objective.row_sampling import make_rng_key
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._objectives import (
    CrossEntropy,
    CustomObjective,
    LogLoss,
    Objective,
    Quantile,
    SquaredError,
    Tweedie,
)
from boostcore._runtime.random_streams import RandomStream
from boostcore._runtime.threads import SERIAL_POOL
from boostcore._runtime.typing import Floats
from boostcore._tree import HISTOGRAM_POOL_BYTES, MAX_LEAVES

MAX_PAIRS = 1000
DEFAULT_SUBSAMPLE = 0.3  # if `sampling` is "goss" or "mvs" and `subsample` is "auto"
PER_BOOSTER = [
    *defaults.get_single_booster_defaults(1),
    "sampling",
]  # may be a list with a value for each
SCHEDULED = "learning_rate", "max_leaves"  # may be a tuple of the first and the last value


def needs_folds(params: ParamReader, *, has_validation: bool) -> bool:
    """Return whether to hold out training rows. `has_validation` means that X_val is given."""
    if is_auto(params, "validation"):
        return is_auto(params, "n_estimators") and not has_validation
    if has_fold_sizes(params) and (has_validation or not params["validation"]):
        return False
    if has_validation:
        params.raise_invalid("validation", "'auto' when X_val is given")
    return True


def is_averaged(params: ParamReader) -> bool:
    """Return whether the defaults are those for an average of boosters, not a single one."""
    booster_count = (
        1 if is_auto(params, "n_members") else params.get_int("n_members", 1, MAX_BOOSTERS)
    )
    has_sequence = any(isinstance(params[name], list | tuple) for name in PER_BOOSTER)
    return is_auto(params, "n_estimators") or booster_count > 1 or has_sequence


def uses_target_encoding(params: ParamReader) -> bool:
    """Return whether `category_encoding` allows target encoding."""
    is_encoded_by_name = {"auto": True, "exact": False, "sets": False, "statistics": True}
    return params.get_mapped_choice("category_encoding", is_encoded_by_name)


class Planner:
    """Resolves every "auto" parameter for one fit.

    `data` is the input with its row groups, clipped targets and capped weights.
    """

    def __init__(
        self,
        params: ParamReader,
        arguments: FitArguments,
        data: ValidatedData,
        loss: Objective,
        init_model: InitModel | None,
    ) -> None:
        self._params, self._arguments, self._loss, self._init_model = (
            params,
            arguments,
            loss,
            init_model,
        )
        self._seed, self._limits = params.get_seed(), list[str]()
        # A custom objective may accept only the complete training set, and so no folds.
        self._tunes_rate = bool(
            init_model
            and is_auto(params, "learning_rate")
            and not is_averaged(params)
            and not isinstance(loss, CustomObjective)
        )
        train, self._uncapped_weights = read_groups(arguments, data), data.train.weights
        self.data = self._prepare_data(replace(data, train=train))
        has_copies = train.groups is None and self.data.train.groups is not None
        category_counts = data.required_input_spec.schema.category_counts
        self._summary = DatasetSummary.from_dataset(
            self.data.train, category_counts, loss, has_copies
        )

    def _prepare_data(self, data: ValidatedData) -> ValidatedData:
        params, loss, train = self._params, self._loss, data.train
        max_categories = count_max_categories(data.required_input_spec.schema)
        may_encode = (
            uses_target_encoding(params) and max_categories > SplitParams.max_one_hot_categories
        )
        if self._arguments.has_holdout or self._tunes_rate or may_encode:
            train = group_duplicates(train)
        data = replace(data, train=train)
        if isinstance(loss, SquaredError | Tweedie) and params.get_bool("clip_outliers"):
            data, messages = limiting.clip_outliers(data, has_log_link=loss.has_log_link)
            self._limits += messages
        if is_averaged(params):
            data, messages = limiting.cap_weights(data)
            self._limits += messages
        return data

    def create_training_config(self) -> TrainingConfig:
        """Return the boosters, folds, early stopping rule and calibration of the fit."""
        params, summary, loss, train = self._params, self._summary, self._loss, self.data.train
        has_auto_rounds, is_single = is_auto(params, "n_estimators"), not is_averaged(params)
        n_rounds = defaults.MAX_ROUNDS if has_auto_rounds else _read_round_count(params)
        booster_count = summary.booster_count if has_auto_rounds else 1
        if not is_auto(params, "n_members"):
            booster_count = params.get_int("n_members", 1, MAX_BOOSTERS)
        scheme = self._choose_validation(booster_count)
        folds, backtest_folds = scheme.folds, list[Fold]()
        if scheme.random_folds and not is_single and not params["early_stopping_rounds"]:
            folds, backtest_folds = list(scheme.random_folds), folds
        is_temporal = scheme.method == "time" and not backtest_folds
        description = "one booster" if is_single else f"the mean of {booster_count} boosters"

        init_score = None
        if has_auto_rounds and isinstance(loss, SquaredError):
            offsets = 0 if train.offsets is None else train.offsets
            errors = (train.y.T - offsets).T.reshape(train.y.shape)
            # Only a greedy booster isolates such rows, and their errors would hide all the others.
            if has_dominant_targets(errors):
                init_score = compute_median(errors) if errors.ndim == 1 else None
                has_auto_rounds, description = (
                    False,
                    "one booster, since a few targets dominate the loss",
                )
        if has_auto_rounds and not (folds or self.data.validation):
            has_auto_rounds, description = False, "one booster, since there are no validation rows"
        if is_auto(params, "n_estimators") and not has_auto_rounds:
            n_rounds, booster_count, is_single = defaults.SINGLE_BOOSTER_ROUNDS, 1, True
        if has_splitter(params) and booster_count < len(folds):
            if not is_auto(params, "n_members"):
                params.raise_invalid(
                    "n_members", f"at least {len(folds)}, one for each split of validation"
                )
            booster_count = len(folds)

        booster_configs = [
            replace(
                self._configure_booster(index, booster_count, n_rounds, is_single),
                init_score=init_score,
            )
            for index in range(max(booster_count, len(folds)))
        ]
        stopping_rule = (
            defaults.RANKING_STOPPING_RULE
            if isinstance(train.y, QueryGroups)
            else defaults.STOPPING_RULE
        )
        training_config = TrainingConfig(
            booster_configs,
            folds,
            stopping_rule=stopping_rule if has_auto_rounds else None,
            retrains=is_single or is_temporal or has_splitter(params),
            extra_rounds_factor=defaults.EXTRA_ROUNDS_FACTOR if has_auto_rounds and folds else 1.0,
            calibrates=not is_single and isinstance(loss, LogLoss | CrossEntropy),
            calibrates_quantiles=not is_single and isinstance(loss, Quantile),
            matches_totals=isinstance(loss, Tweedie),
            weight_factors=self._compute_exposure_weights(),
            final_booster_count=booster_count,
            is_temporal=is_temporal,
            backtest_folds=backtest_folds,
            total_weights=self._uncapped_weights,
            group_column=self._arguments.columns and self._arguments.columns.groups,
            report=FitReport(scheme.method, scheme.reason, description, tuple(self._limits)),
        )
        if self._tunes_rate and self._init_model and not extends_same_fit(self._init_model, train):
            return self._add_rate_tuning(training_config)
        # Pairs are chosen for each booster, and on Dask only those of the first fit are binned.
        has_no_pairs = is_auto(params, "column_pairs") or params["column_pairs"] == 0
        if has_auto_rounds and is_auto(params, "n_members") and has_no_pairs:
            return replace(training_config, challenger=self._create_challenger(training_config))
        return training_config

    def _choose_validation(self, booster_count: int) -> ValidationScheme:
        if self.data.validation:
            return ValidationScheme([], "X_val", "X_val and y_val were passed to fit.")
        if not self._arguments.has_holdout:
            return ValidationScheme([], "none", "No rows were to be held out.")
        sizes = [self._summary.holdout_fraction] * ((booster_count + 1) // 2)
        return choose_validation(self._params, self._arguments, self.data, sizes, self._seed)

    def _add_rate_tuning(self, training_config: TrainingConfig) -> TrainingConfig:
        """Return `training_config` with the folds on which to tune the learning rate.

        The default rate is for training from scratch, and would overfit the residuals of
        `init_model`.
        """
        if is_auto(self._params, "max_leaves"):
            config = training_config.booster_configs[0]
            tree_params = replace(config.tree_params, max_leaves=defaults.CONTINUATION_LEAVES)
            training_config = replace(
                training_config, rate_alternatives=[replace(config, tree_params=tree_params)]
            )
        if training_config.folds or self.data.validation:
            return replace(training_config, rate_folds=training_config.folds)
        params, sizes = (
            self._params,
            [self._summary.holdout_fraction] * (self._summary.booster_count // 2),
        )
        if is_auto(params, "validation"):
            scheme = choose_validation(params, self._arguments, self.data, sizes, self._seed)
            report = replace(
                training_config.report, validation=scheme.method, validation_reason=scheme.reason
            )
            return replace(training_config, rate_folds=scheme.folds or None, report=report)
        return training_config

    def _create_challenger(self, training_config: TrainingConfig) -> TrainingConfig:
        """Return one booster with exact thresholds, all bins and direct splits on categories."""
        config = self._configure_booster(0, 1, defaults.CHALLENGER_ROUNDS, is_single=True)
        config = replace(config, n_rounds=training_config.n_rounds)
        is_exact = (
            is_auto(self._params, "category_encoding") and not config.tree_params.is_oblivious
        )
        if is_exact:
            needs_encoding = (
                self.data.required_input_spec.schema.category_counts.max() > MAX_CATEGORIES
            )
            encoding = EncodingConfig(1, 0, MAX_CATEGORIES + 1) if needs_encoding else None
            config = replace(
                config, encoding=encoding, split_params=replace(config.split_params, cat_l2=0.0)
            )
        if self._summary.class_count > defaults.MAX_CHALLENGER_TREES and not self._init_model:
            config = replace(config, is_sketched=True, has_multi_output_trees=True)
        description = (
            "one booster with exact splits, whose validation loss was below the mean of boosters'"
        )
        return replace(
            training_config,
            booster_configs=[config] * max(len(training_config.folds), 1),
            retrains=True,
            extra_rounds_factor=1.0,
            calibrates=False,
            final_booster_count=1,
            has_exact_categories=is_exact,
            report=replace(training_config.report, model=description),
        )

    def _configure_booster(
        self, index: int, count: int, n_rounds: int, is_single: bool
    ) -> BoosterConfig:
        """Return the configuration of booster `index` of `count`.

        A booster with `index >= count` is trained only to evaluate an additional fold.
        """
        params, summary = self._params, self._summary
        values = {name: _select_value(params, name, index % count, count) for name in PER_BOOSTER}
        ranges = {name: values[name] for name in SCHEDULED if isinstance(values[name], tuple)}
        values |= {name: first for name, (first, _) in ranges.items()}
        booster_params = params.with_overrides(**values)
        auto_values = (
            defaults.get_single_booster_defaults(n_rounds)
            if is_single
            else defaults.get_averaged_booster_defaults(booster_params, summary, index)
        )
        resolved = params.with_overrides(**values | _resolve_auto(booster_params, auto_values))
        is_sketched = summary.is_multiclass and not is_single
        if self._init_model and summary.is_multiclass:
            is_sketched = self._init_model.ensemble.predictor.model.trees_per_round == 1
        config = _create_booster_config(resolved, self.data, n_rounds)
        config = replace(
            config,
            seed=make_rng_key(self._seed, RandomStream.BOOSTER, index) if index else self._seed,
            encoding=self._choose_encoding(is_single, config.tree_params.is_oblivious),
            is_sketched=is_sketched,
            has_multi_output_trees=is_sketched,
            pool_bytes=HISTOGRAM_POOL_BYTES // count,
        )
        has_auto_encoding = is_auto(params, "category_encoding")
        if params["category_encoding"] == "exact" or (
            has_auto_encoding and summary.dominant_columns
        ):
            config = replace(config, split_params=replace(config.split_params, cat_l2=0.0))
        if is_single and not (
            has_auto_encoding and config.encoding and not config.tree_params.is_oblivious
        ):
            return config
        config = replace(
            config, n_permutations=1
        )  # each permutation needs a copy of the binned rows
        if is_single:
            return config
        schedule = _create_schedule(booster_params, summary.schedule, ranges)
        has_coarse_bins = is_auto(params, "max_bins") or isinstance(params["max_bins"], list)
        return replace(
            config,
            growth_schedule=schedule,
            tree_params=replace(
                config.tree_params,
                max_leaves=config.tree_params.max_leaves << len(schedule.leaf_doubling_rounds),
            ),
            split_params=replace(
                config.split_params, max_one_hot_categories=MAX_ONE_HOT_CATEGORIES
            ),
            n_full_resolution_columns=defaults.N_FULL_RESOLUTION_COLUMNS
            if has_coarse_bins
            else None,
        )

    def _choose_encoding(self, is_single: bool, is_oblivious: bool) -> EncodingConfig | None:
        params, max_direct_categories = self._params, self._summary.max_direct_categories
        max_components = params.get_int("max_combined_columns", 1, MAX_KEY_COMPONENTS)
        if not uses_target_encoding(params):
            return None
        # An oblivious split tests one category, so only target encoding can combine many.
        if not is_auto(params, "category_encoding") or (is_single and is_oblivious):
            return EncodingConfig(max_components, 0)
        if self.data.target.n_outputs > MAX_TARGETS:  # the other outputs get no target encoding
            max_direct_categories = MAX_BINS
        direct_columns = () if is_oblivious else self._summary.dominant_columns
        encoding = EncodingConfig(
            max_components, max_direct_categories, 0, direct_columns, defaults.MIN_DIRECT_FRACTION
        )
        if not is_single:
            return encoding
        # A single booster has no early stopping to limit overfitting, so it encodes fewer columns.
        schema = self.data.required_input_spec.schema
        min_encoded = max(MAX_ONE_HOT_CATEGORIES, max_direct_categories) + 1
        if count_max_categories(schema) < min_encoded:
            return None
        if self.data.target.classes is not None:
            encoding = replace(
                encoding, min_explained_fraction=defaults.MIN_SINGLE_CLASSIFIER_FRACTION
            )
        noise_columns = find_noise_columns(
            self.data.train, schema.category_counts, self._summary.n_rows
        )
        return replace(
            encoding,
            max_components=1,
            min_encoded_categories=min_encoded,
            noise_columns=noise_columns,
        )

    def _compute_exposure_weights(self) -> Floats | None:
        """Return the factors that turn the exposure's offset into a fit of rates, weighted by it.

        The variance of a total over some exposure is proportional to the exposure, at any power.
        """
        column, loss = self.data.required_input_spec.exposure, self._loss
        if column is None or not isinstance(loss, Tweedie) or loss.power == 1:
            return None
        read = partial(_read_exposure, column)
        exposure = self.data.train.map_input(read, self._arguments.train.X.value)
        return exp((loss.power - 1) * log(exposure, SERIAL_POOL), SERIAL_POOL)


def _read_exposure(column: MetadataColumn, X: Any) -> Floats:
    return check_exposure(column.read(X), column.label)


def _select_value(params: ParamReader, name: str, index: int, count: int) -> Any:
    """Return the value of a parameter for booster `index` of `count`."""
    value = params[name]
    if isinstance(value, list):
        if len(value) != count:
            params.raise_invalid(
                name, f"one value, or a list with one for each of {count} member(s)"
            )
        value = value[index]
    if isinstance(value, tuple) and (name not in SCHEDULED or len(value) != 2):
        params.raise_invalid(name, "one value, or a list with one for each member")
    return value


def _create_schedule(
    params: ParamReader, schedule: Schedule, ranges: dict[str, Sequence[Any]]
) -> Schedule:
    """Return `schedule` restricted by the user's `learning_rate` and `max_leaves`.

    A scalar disables the schedule of its parameter. A `(first, last)` tuple in `ranges` ends the
    schedule at `last`.
    """
    if "learning_rate" in ranges:
        last = ParamReader.from_arguments(learning_rate=ranges["learning_rate"][1])
        schedule = replace(
            schedule, max_learning_rate=last.get_float("learning_rate", params["learning_rate"])
        )
    elif not is_auto(params, "learning_rate"):
        schedule = Schedule(leaf_doubling_rounds=schedule.leaf_doubling_rounds)
    if "max_leaves" in ranges:
        first, last = ranges["max_leaves"]
        allowed = [first << count for count in range(len(schedule.leaf_doubling_rounds) + 1)]
        if last not in allowed or last > MAX_LEAVES:
            raise ValueError(f"max_leaves={(first, last)} must end at one of {allowed}.")
        return replace(
            schedule, leaf_doubling_rounds=schedule.leaf_doubling_rounds[: allowed.index(last)]
        )
    return schedule if is_auto(params, "max_leaves") else replace(schedule, leaf_doubling_rounds=())


def _read_round_count(params: ParamReader) -> int:
    if isinstance(params["n_estimators"], str):
        params.raise_invalid("n_estimators", "'auto' or an integer from 1 up")
    return params.get_int("n_estimators", 1)


def _resolve_auto(params: ParamReader, auto_values: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of `auto_values` whose parameter is "auto"."""
    if params.get_choice("sampling", ["auto", "uniform", "goss", "mvs"]) != "auto":
        auto_values["subsample"] = 1.0 if params["sampling"] == "uniform" else DEFAULT_SUBSAMPLE
    is_subsampled = is_auto(params, "subsample") and auto_values["subsample"] < 1
    auto_values["sampling"] = "mvs" if is_subsampled else "uniform"
    return {name: auto_values[name] for name in auto_values if is_auto(params, name)}


def _create_booster_config(
    params: ParamReader, data: ValidatedData, n_rounds: int
) -> BoosterConfig:
    constraints = read_constraints(params, data.required_input_spec.schema, "together")
    if constraints.monotone_constraints and data.target.n_classes > 2:
        raise ValueError(
            "monotone_constraints cannot hold for more than two classes, whose probabilities "
            "cannot all increase together."
        )
    growth = params.get_choice("growth", GROW_POLICIES)
    random_threshold_fraction = params.get_float("random_cuts", 0, 1)
    if growth == "oblivious" and params.get_int("min_samples_leaf", 1) > 1:
        params.raise_invalid("min_samples_leaf", "1 for oblivious trees; see min_child_weight")
    if growth == "oblivious" and random_threshold_fraction:
        params.raise_invalid("random_cuts", "0 for oblivious trees")
    learning_rate, dropout = params.get_positive("learning_rate"), params.get_float("dropout", 0, 1)
    return BoosterConfig(
        n_rounds=n_rounds,
        learning_rate=learning_rate,
        tree_params=TreeParams(
            is_leafwise=growth == "leafwise",
            is_oblivious=growth == "oblivious",
            max_leaves=params.get_optional_int("max_leaves", 2, MAX_LEAVES) or MAX_LEAVES,
            max_depth=params.get_optional_int("max_depth", 1) or MAX_LEAVES,
            colsample_bytree=params.get_fraction("colsample_bytree"),
            colsample_bynode=params.get_fraction("colsample_bynode"),
        ),
        split_params=SplitParams(
            l1=params.get_non_negative("reg_alpha"),
            l2=params.get_non_negative("reg_lambda"),
            min_gain=params.get_non_negative("min_split_gain"),
            min_child_hess=params.get_non_negative("min_child_weight"),
            min_child_rows=params.get_int("min_samples_leaf", 1),
            random_threshold_fraction=random_threshold_fraction,
            # A random threshold often has zero gain.
            allows_zero_gain=not random_threshold_fraction,
            cat_smooth=10.0,
            cat_l2=10.0,
        ),
        constraints=constraints,
        max_bins=params.get_int("max_bins", 2, MAX_BINS),
        sampler=_create_sampler(params, learning_rate),
        dropout=Dropout(rate=dropout, skip=0.5, max_dropped=50) if dropout else None,
        residual_tol=params.get_optional_positive("residual_tol"),
        seed=0,
        n_pairs=params.get_int("column_pairs", 0, MAX_PAIRS),
    )


def _create_sampler(params: ParamReader, learning_rate: float) -> Sampler | None:
    fraction = params.get_fraction("subsample")
    samplers: dict[str, Callable[[], Sampler]] = {
        "uniform": lambda: UniformSampler(fraction),
        # The proportions of LightGBM's defaults.
        "goss": lambda: GossSampler(
            fraction * 2 / 3, fraction / 3, count_goss_warmup_rounds(learning_rate)
        ),
        "mvs": lambda: MinimalVarianceSampler(fraction),
    }
    create_sampler = params.get_mapped_choice("sampling", samplers)
    if fraction == 1 and params["sampling"] != "uniform":
        params.raise_invalid(
            "subsample", f"below 1, such as 0.3, for sampling={params['sampling']!r}"
        )
    return create_sampler() if fraction < 1 else None
