"""Checks for the parameters of XGBoost, LightGBM and CatBoost that do not change the model.

Each takes `(params, name)`, raises on an invalid value, and warns if a valid value has no effect.
"""

import os
import re
from collections.abc import Callable, Mapping

from boostcore._data.binning import SAMPLE_ROWS
from boostcore._estimators.params import ParamReader, as_list, coerce_integer

Check = Callable[[ParamReader, str], object]

CPU_ONLY = "training runs on the CPU"


def create_choice_check(*supported: str, **unsupported: str) -> Check:
    """Accept the `supported` values, and the `unsupported` ones with their warning."""
    reasons: Mapping[str, str | None] = dict.fromkeys(supported) | unsupported

    def check_choice(params: ParamReader, name: str) -> None:
        if reason := params.get_mapped_choice(name, reasons):
            params.warn_ignored(name, reason)

    return check_choice


def check_device(params: ParamReader, name: str) -> None:
    pattern, value = r"(cpu)|(cuda|gpu|sycl(:[cg]pu)?)(:\d+)?", params[name]
    match = re.fullmatch(pattern, value.lower()) if isinstance(value, str) else None
    if match is None:
        params.raise_invalid(name, "'cpu', 'cuda', 'cuda:<index>' or 'gpu'")
    if not match[1]:
        params.warn_ignored(name, CPU_ONLY)


def check_gpu_id(params: ParamReader, name: str) -> None:
    if params.get_int(name, -1) >= 0:
        params.warn_ignored(name, CPU_ONLY)


def check_device_list(params: ParamReader, name: str) -> None:
    """CatBoost reads the list only with `task_type="GPU"`, which has its own warning."""
    text = ":".join(str(coerce_integer(entry)) for entry in as_list(params[name]))
    if not re.fullmatch(r"-?\d+([-:,]\d+)*", text):
        params.raise_invalid(name, "GPU indices, such as '0:1', '0-3' or [0, 1]")


def check_bin_sample_size(params: ParamReader, name: str) -> None:
    if params.get_int(name, 1) != SAMPLE_ROWS:
        params.warn_ignored(name, f"bin edges are computed from a sample of {SAMPLE_ROWS} rows")


def check_quantized_gradients(params: ParamReader, name: str) -> None:
    if params.get_bool(name):
        params.warn_ignored(name, "the precision of the gradients is chosen automatically")


def check_memory_limit(params: ParamReader, name: str) -> None:
    text = str(params[name]).lower()
    if text in ("none", "unlimited"):
        return
    if not re.fullmatch(r"\d+(\.\d*)?\s*([kmgt]?b)?", text):
        params.raise_invalid(name, "a size in bytes, or a string such as '4gb'")
    params.warn_ignored(name, "memory use is not limited")


def check_path_or_string(params: ParamReader, name: str) -> None:
    if not isinstance(params[name], str | os.PathLike):
        params.raise_invalid(name, "a string")
