"""CatBoost's parameters and defaults, and their mapping to a `BoosterConfig`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from boostcore._boosting.config import MAX_KEY_COMPONENTS, BoosterConfig, EncodingConfig
from boostcore._boosting.sampling import (
    BayesianBootstrap,
    MinimalVarianceSampler,
    Sampler,
    UniformSampler,
)
from boostcore._data.binning import MAX_BINS
from boostcore._estimators.compatibility import BoosterWithModelFiles
from boostcore._estimators.constraints import read_monotone_constraints
from boostcore._estimators.data import ValidatedData
from boostcore._estimators.ignored_params import (
    CPU_ONLY,
    check_device_list,
    check_memory_limit,
    check_path_or_string,
    create_choice_check,
)
from boostcore._estimators.params import ParamReader, alias, ignored_param, unsupported_param
from boostcore._learners.base import Constraints, SplitParams, TreeParams
from boostcore._objectives import Objective
from boostcore._tree import MAX_LEAVES
from boostcore.catboost._missing_values import check_nan_mode

MAX_DEPTH = 16
MIN_SAMPLED_ROWS = 100
FALLBACK_LEARNING_RATE = 0.03
# A, B and C of the rate e**B * rows**A * (rounds / 1000)**C, without and with `use_best_model`.
RATE_FORMULAS = {
    "two classes": ((0.427, -7.525, -0.917), (0.247, -5.158, -0.435)),
    "more classes": ((0.051, -2.889, -0.845), (0.02, -2.364, -0.382)),
    "squared error": ((0.158, -4.287, -0.813), (0.157, -4.062, -0.61)),
}


@dataclass(eq=False, repr=False)
class CatBoostParams(BoosterWithModelFiles):
    _none_is_default: ClassVar = True
    _offset_name: ClassVar = "baseline or offset"

    iterations: int | None = 1000
    learning_rate: float | None = None
    depth: int | None = 6
    l2_leaf_reg: float | None = None
    loss_function: str | None = None
    boost_from_average: bool | None = None
    boosting_type: str | None = "Plain"
    grow_policy: str | None = "SymmetricTree"
    max_leaves: int | None = None
    min_data_in_leaf: int | None = 1
    border_count: int | None = 254
    random_strength: float | None = None
    leaf_estimation_iterations: int | None = None
    monotone_constraints: Mapping[Any, int] | Sequence[int] | str | None = None
    bootstrap_type: str | None = None
    subsample: float | None = None
    bagging_temperature: float | None = None
    rsm: float | None = 1.0
    cat_features: Sequence[str | int] | None = None
    one_hot_max_size: int | None = 2
    max_ctr_complexity: int | None = 4
    permutation_count: int | None = 4
    has_time: bool | None = False
    eval_metric: Any = None
    custom_metric: Any = None
    early_stopping_rounds: int | None = None
    od_type: str | None = None
    use_best_model: bool | None = None
    verbose: bool | int | None = None
    silent: bool | None = None
    logging_level: str | None = None
    thread_count: int | None = None
    random_state: Any = 0

    n_estimators: int | None = alias("iterations")
    num_boost_round: int | None = alias("iterations")
    num_trees: int | None = alias("iterations")
    eta: float | None = alias("learning_rate")
    max_depth: int | None = alias("depth")
    reg_lambda: float | None = alias("l2_leaf_reg")
    objective: str | None = alias("loss_function")
    num_leaves: int | None = alias("max_leaves")
    min_child_samples: int | None = alias("min_data_in_leaf")
    max_bin: int | None = alias("border_count")
    colsample_bylevel: float | None = alias("rsm")
    custom_loss: str | Sequence[str] | None = alias("custom_metric")
    od_wait: int | None = alias("early_stopping_rounds")
    random_seed: int | None = alias("random_state")

    task_type: str | None = ignored_param(create_choice_check("CPU", GPU=CPU_ONLY))
    devices: str | Sequence[int] | None = ignored_param(check_device_list)
    allow_writing_files: bool | None = ignored_param(ParamReader.get_bool)
    train_dir: str | None = ignored_param(check_path_or_string)
    metric_period: int | None = None
    used_ram_limit: str | None = ignored_param(check_memory_limit)
    nan_mode: str | None = None
    name: str | None = ignored_param(check_path_or_string)

    score_function: str | None = unsupported_param("Cosine")
    leaf_estimation_method: str | None = unsupported_param("Newton")
    feature_border_type: str | None = unsupported_param("GreedyLogSum")
    sampling_frequency: str | None = unsupported_param("PerTree")
    model_size_reg: float | None = unsupported_param(0.5)
    model_shrink_rate: float | None = unsupported_param(0)
    langevin: bool | None = unsupported_param(False)
    posterior_sampling: bool | None = unsupported_param(False)
    od_pval: float | None = unsupported_param(0)
    simple_ctr: None = unsupported_param()
    combinations_ctr: None = unsupported_param()
    ignored_features: None = unsupported_param()
    feature_weights: None = unsupported_param()
    text_features: None = unsupported_param()
    embedding_features: None = unsupported_param()

    def _get_n_jobs(self) -> int | None:
        return self._get_param_reader().get_n_jobs("thread_count")

    def _create_booster_config(
        self, params: ParamReader, data: ValidatedData, loss: Objective
    ) -> BoosterConfig:
        tree_params, n_outputs = _create_tree_params(params), loss.count_outputs(data.train.y)
        is_ordered = params.get_mapped_choice("boosting_type", {"Plain": False, "Ordered": True})
        if not tree_params.is_oblivious:
            for name, value in ("boosting_type", "Plain"), ("random_strength", 0):
                if params[name] not in (None, value):
                    params.raise_invalid(name, f"{value!r} unless grow_policy is 'SymmetricTree'")
        check_nan_mode(params, data)
        monotone_constraints = read_monotone_constraints(params, data.required_input_spec.schema)
        if monotone_constraints and n_outputs > 1:
            params.raise_invalid("monotone_constraints", "None for a model with several outputs")
        is_averaged = params.get_optional_bool("boost_from_average")
        if is_averaged is None:
            is_averaged = data.target.classes is None
        return BoosterConfig(
            n_rounds=params.get_int("iterations", 1),
            learning_rate=_resolve_learning_rate(params, data, loss),
            tree_params=tree_params,
            split_params=SplitParams(
                l2=_get_non_negative_or(params, "l2_leaf_reg", 3.0),
                min_parent_hess=0
                if tree_params.is_oblivious
                else params.get_int("min_data_in_leaf", 0),
                max_one_hot_categories=params.get_int("one_hot_max_size", 0, 255),
            ),
            constraints=Constraints(monotone_constraints),
            max_bins=params.get_int("border_count", 1, MAX_BINS - 1) + 1,
            sampler=_create_sampler(params, len(data.train.y), n_outputs),
            init_score=None if is_averaged else 0.0,
            seed=params.get_seed(),
            encoding=EncodingConfig(params.get_int("max_ctr_complexity", 1, MAX_KEY_COMPONENTS)),
            n_permutations=params.get_int("permutation_count", 1, 64),
            keeps_row_order=params.get_bool("has_time"),
            has_multi_output_trees=True,
            n_leaf_steps=_count_leaf_steps(params, data, loss),
            split_noise=_get_non_negative_or(params, "random_strength", 1.0)
            * tree_params.is_oblivious,
            is_ordered=is_ordered,
        )


def compute_default_learning_rate(
    problem: str, n_rows: int, n_rounds: int, *, use_best_model: bool
) -> float:
    """Return CatBoost's automatic learning rate for `problem`, a key of `RATE_FORMULAS`."""
    row_exponent, constant, round_exponent = RATE_FORMULAS[problem][use_best_model]
    rate = math.exp(constant) * n_rows**row_exponent * (n_rounds / 1000) ** round_exponent
    return max(round(min(rate, 0.5), 6), 1e-6)


def _resolve_learning_rate(params: ParamReader, data: ValidatedData, loss: Objective) -> float:
    if params["learning_rate"] is not None:
        return params.get_positive("learning_rate")
    tuned = "l2_leaf_reg", "leaf_estimation_iterations", "leaf_estimation_method"
    has_rate_formula = loss.name in ("log_loss", "squared_error") and data.target.n_columns == 1
    if not has_rate_formula or any(params[name] is not None for name in tuned):
        return FALLBACK_LEARNING_RATE
    problem = {0: "squared error", 2: "two classes"}.get(data.target.n_classes, "more classes")
    use_best_model = (
        bool(data.validation) and params.get_optional_bool("use_best_model") is not False
    )
    n_rounds = params.get_int("iterations", 1)
    return compute_default_learning_rate(
        problem, len(data.train.y), n_rounds, use_best_model=use_best_model
    )


def _get_non_negative_or(params: ParamReader, name: str, default: float) -> float:
    return default if params[name] is None else params.get_non_negative(name)


def _create_tree_params(params: ParamReader) -> TreeParams:
    policy = params.get_choice("grow_policy", ["SymmetricTree", "Depthwise", "Lossguide"])
    max_leaves = params.get_optional_int("max_leaves", 2, MAX_LEAVES)
    depth = params.get_int("depth", 1, MAX_DEPTH)
    if policy != "Lossguide" and max_leaves not in (None, 2**depth):
        params.raise_invalid("max_leaves", "None unless grow_policy is 'Lossguide'")
    if params.get_int("min_data_in_leaf", 0) > 1 and policy == "SymmetricTree":
        params.warn_ignored("min_data_in_leaf", "it needs grow_policy 'Depthwise' or 'Lossguide'")
    return TreeParams(
        is_leafwise=policy == "Lossguide",
        is_oblivious=policy == "SymmetricTree",
        max_leaves=(max_leaves or 31) if policy == "Lossguide" else MAX_LEAVES,
        max_depth=depth,
        colsample_bylevel=params.get_fraction("rsm"),
    )


def _create_sampler(params: ParamReader, n_rows: int, n_outputs: int) -> Sampler | None:
    kind = params.get_choice("bootstrap_type", [None, "MVS", "Bayesian", "Bernoulli", "No"])
    fraction = None if params["subsample"] is None else params.get_fraction("subsample")
    if kind is None:
        is_bayesian = n_outputs > 1 or params["bagging_temperature"] is not None
        kind = "Bayesian" if is_bayesian and fraction is None else "MVS"
    for name, kinds in ("subsample", ("MVS", "Bernoulli")), ("bagging_temperature", ("Bayesian",)):
        if params[name] is not None and kind not in kinds:
            params.raise_invalid(name, f"None for the bootstrap_type {kind!r}")
    if kind == "Bayesian":
        temperature = params["bagging_temperature"]
        return BayesianBootstrap(
            1.0 if temperature is None else params.get_float("bagging_temperature", 0, 100)
        )
    if kind == "MVS":
        return MinimalVarianceSampler(fraction or (0.8 if n_rows >= MIN_SAMPLED_ROWS else 1.0))
    return UniformSampler(fraction or 0.66) if kind == "Bernoulli" else None


def _count_leaf_steps(params: ParamReader, data: ValidatedData, loss: Objective) -> int:
    if params["leaf_estimation_iterations"] is not None:
        return params.get_int("leaf_estimation_iterations", 1, 1000)
    is_short = params["iterations"] < 200 and data.required_input_spec.schema.n_features < 20
    is_repeated = data.target.n_classes == 2 or loss.name == "poisson"
    return 10 if is_repeated and not is_short else 1
