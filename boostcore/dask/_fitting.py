"""The `fit` entry point: reject unsupported arguments and replace the estimator's `_fit`."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from distributed import Client, get_client

from boostcore._auto import BoostClassifier, BoostRegressor
from boostcore._auto.validation import has_splitter
from boostcore._boosting.evaluation import RunOptions
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.callbacks import ParsedCallbacks
from boostcore._estimators.gradient import GradientBooster
from boostcore._estimators.params import ParamReader
from boostcore._estimators.saving import FITTED_ATTRIBUTES
from boostcore.dask._driver import Driver
from boostcore.dask._partitions import check_table, strip_values
from boostcore.dask._summary import scan_datasets
from boostcore.dask._worker import FitJob
from boostcore.lightgbm import LGBMClassifier, LGBMRegressor
from boostcore.xgboost import XGBClassifier, XGBRegressor

NATIVE = BoostClassifier, BoostRegressor
SUPPORTED = *NATIVE, XGBClassifier, XGBRegressor, LGBMClassifier, LGBMRegressor


def fit[Estimator: GradientBooster](
    estimator: Estimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    client: Client | None = None,
    **fit_params: Any,
) -> Estimator:
    """Fit `estimator` to Dask arrays or data frames on a cluster, and return it.

    The model is identical to the one that `estimator.fit` gives on one machine. `fit_params` are
    further arguments of that method; those with a value per row must be Dask collections. `client`
    defaults to the current Dask client.
    """
    if not isinstance(estimator, SUPPORTED):
        names = ", ".join(each.__name__ for each in SUPPORTED)
        raise TypeError(f"{type(estimator).__name__} cannot be fitted on Dask. These can: {names}.")
    check_table(X, "X")
    if isinstance(estimator, NATIVE):
        fit_params |= {"X_val": X_val, "y_val": y_val}
    elif X_val is not None or y_val is not None:
        if X_val is None or y_val is None or "eval_set" in fit_params:
            raise ValueError("Validation needs both X_val and y_val, or else eval_set.")
        fit_params["eval_set"] = [(X_val, y_val)]
    # Each estimator's `fit` builds a `FitArguments` and passes it to `_fit`.
    proxy = copy.copy(estimator)
    proxy.__dict__["_fit"] = partial(_fit_on_cluster, proxy, client or _get_default_client())
    proxy.fit(X, y, sample_weight=sample_weight, **fit_params)
    del proxy.__dict__["_fit"]
    estimator._replace_fitted_state(vars(proxy))
    return estimator


def _get_default_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "boostcore.dask.fit needs a cluster. Start a dask.distributed.Client, or pass client."
        ) from None


def _fit_on_cluster(estimator: GradientBooster, client: Client, arguments: FitArguments) -> None:
    params = estimator._get_param_reader()
    params.check_unsupported()
    parsed_callbacks = ParsedCallbacks.from_arguments(
        arguments, estimator._create_early_stopping(params, arguments)
    )
    seed = params.get_seed()
    _check_supported(estimator, params, arguments, parsed_callbacks)
    input_spec, target, datasets = scan_datasets(client, estimator, arguments)
    excluded = {*FITTED_ATTRIBUTES, "_fit", "callbacks"}
    stripped = copy.copy(estimator)
    stripped.__dict__ = {
        name: each for name, each in vars(stripped).items() if name not in excluded
    }
    job = FitJob(
        stripped,
        seed,
        replace(
            arguments,
            train=strip_values(arguments.train),
            validation={name: strip_values(rows) for name, rows in arguments.validation.items()},
            callbacks=(),
        ),
        replace(
            parsed_callbacks,
            run_options=RunOptions(
                time_limit=parsed_callbacks.run_options.time_limit, show_progress=False
            ),
        ),
        bool(parsed_callbacks.run_options.callbacks),
        input_spec,
        target,
    )
    fitted = Driver(client, job, datasets, parsed_callbacks.run_options).run()
    estimator._replace_fitted_state(
        {name: each for name, each in vars(fitted).items() if name in FITTED_ATTRIBUTES}
    )


def _check_supported(
    estimator: GradientBooster,
    params: ParamReader,
    arguments: FitArguments,
    parsed_callbacks: ParsedCallbacks,
) -> None:
    if arguments.init_model.value is not None:
        _raise_unsupported(arguments.init_model.name, "Leave it out.")
    if arguments.groups.value is not None:
        _raise_unsupported("groups", "It can only be the name of a column of X there.")
    if parsed_callbacks.run_options.checkpoint_store:
        _raise_unsupported("A Checkpoint", "The fit recovers from worker failures without one.")
    if getattr(estimator, "_skl_callbacks", None):
        _raise_unsupported("set_callbacks", "Use callbacks.")
    is_native = isinstance(estimator, NATIVE)
    if is_native and has_splitter(params):
        _raise_unsupported("A splitter as validation", "Pass a fraction of the rows, or X_val.")
    name = "loss" if is_native else "objective"
    if not isinstance(params[name], str | None):
        _raise_unsupported(f"A custom {name}", "Choose one by name.")


def _raise_unsupported(subject: str, fix: str) -> NoReturn:
    raise ValueError(f"{subject} cannot be used on Dask. {fix}")
