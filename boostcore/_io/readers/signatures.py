"""Recognize model formats that cannot be imported, so that the error names them."""

import re

from boostcore._io.readers.imported import UnsupportedError

CATBOOST_ADVICE = (
    "boostcore does not import CatBoost's models. Predict with CatBoost, or refit with "
    "boostcore.CatBoostClassifier or CatBoostRegressor, which take its parameters."
)
# A pattern for the first bytes of each format, and the explanation for it.
UNSUPPORTED_FORMATS = {
    rb"CBM1": f"it is a CatBoost .cbm file. {CATBOOST_ADVICE}",
    rb'\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees|scale_and_bias)"': (
        f"it is a CatBoost JSON file. {CATBOOST_ADVICE}"
    ),
    # Without "binf", it starts with a 136-byte struct and two names with 64-bit lengths.
    rb"binf|(?s:.{137})\0{7}[\w:]+(?s:.)\0{7}(gbtree|dart|gblinear)": (
        "it has XGBoost's old binary format. Load it with XGBoost 3.0 or earlier, and call "
        "save_model with a name that ends in .json or .ubj."
    ),
}


def reject_unsupported_format(data: bytes) -> None:
    """Raise `UnsupportedError` if `data` starts like one of `UNSUPPORTED_FORMATS`."""
    for pattern, explanation in UNSUPPORTED_FORMATS.items():
        if re.match(pattern, data):
            raise UnsupportedError(explanation)
