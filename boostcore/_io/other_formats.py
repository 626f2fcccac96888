"""Recognize the model files of other libraries, so that `save` never replaces or imitates one."""

import os
import re
from pathlib import Path

from boostcore._runtime.warnings import warn

HEADER_BYTES = 65536
_TEXT_START = rb"(\xef\xbb\xbf)?\s*"
# Each pattern matches at the start of a file. None matches a boostcore file, which starts with
# 0x89. The first match is used.
SIGNATURES = {
    "a LightGBM text model": _TEXT_START + rb"(tree|gbdt|dart|goss)\r?\n",
    "a LightGBM JSON dump": _TEXT_START + rb'\{.*"max_feature_idx"',
    "a CatBoost JSON model": _TEXT_START
    + rb'\{.*"(ctr_data|features_info|model_info|oblivious_trees)"',
    "a CatBoost binary model": rb"CBM1",
    "an XGBoost JSON or UBJSON model": _TEXT_START + rb'\{.*["\x07]learner["{]',
    # The header "binf" is optional. The booster's name follows its length as a uint64.
    "an XGBoost model in the old binary format": rb"binf|(?!\x89BOOST).{136,512}"
    rb"(\x06\0{7}gbtree|\x04\0{7}dart|\x08\0{7}gblinear)",
    "a pickle of a LightGBM, XGBoost or CatBoost model": rb"\x80.{1,20}"
    rb"(lightgbm|xgboost|catboost)\.(basic|core|sklearn)",
}
LIBRARY_BY_SUFFIX = {
    ".bst": "XGBoost",
    ".cbm": "CatBoost",
    ".json": "XGBoost or CatBoost",
    ".lgb": "LightGBM",
    ".onnx": "ONNX Runtime",
    ".txt": "LightGBM",
    ".ubj": "XGBoost",
    ".xgb": "XGBoost",
}
_ADVICE = "Save to a new path with the suffix '.boost', or export with to_lightgbm or to_onnx."


def identify_format(data: bytes) -> str | None:
    """Return the key of `SIGNATURES` that the start of `data` matches, if any."""
    header = data[:HEADER_BYTES]
    matches = (name for name, pattern in SIGNATURES.items() if re.match(pattern, header, re.DOTALL))
    return next(matches, None)


def check_save_path(path: str | os.PathLike[str]) -> None:
    """Raise if `path` holds another library's model, and warn if its suffix suggests one."""
    target, name = Path(path), repr(os.fspath(path))
    if target.is_file():
        with target.open("rb") as file:
            existing_format = identify_format(file.read(HEADER_BYTES))
        if existing_format:
            raise FileExistsError(
                f"{name} is {existing_format}, and was not replaced: that library cannot read "
                f"boostcore's format. {_ADVICE} To replace the file anyway, delete it first."
            )
    if library := LIBRARY_BY_SUFFIX.get(target.suffix.lower()):
        warn(
            f"{name} is written in boostcore's format, which {library} cannot read despite the "
            f"suffix {target.suffix!r}. {_ADVICE}"
        )
