"""`save` never replaces another library's model file, nor silently takes its suffix."""

import struct
from pathlib import Path

import numpy as np
import pytest
from stored_cases import X, Y

import boostcore

IMPORTED_DIRECTORY = Path(__file__).parent / "readers" / "old_releases"
XGBOOST_JSON = (IMPORTED_DIRECTORY / "xgboost-1.7.6-codes.json").read_bytes()
LIGHTGBM_TEXT = (IMPORTED_DIRECTORY / "lightgbm-2.3.1-codes.txt").read_bytes()
# The learner's parameters, then the objective's and the booster's name, each after its length.
XGBOOST_BINARY = struct.pack("<fI128xQ10sQ6s", 0.5, 4, 10, b"reg:linear", 6, b"gbtree") + bytes(200)
OTHER_FILES = [
    ("XGBoost JSON", XGBOOST_JSON),
    ("XGBoost JSON or UBJSON", b"{L" + struct.pack(">q", 7) + b"learner{L"),
    ("XGBoost model in the old binary format", XGBOOST_BINARY),
    ("XGBoost model in the old binary format", b"binf" + XGBOOST_BINARY),
    ("LightGBM text", LIGHTGBM_TEXT),
    ("LightGBM text", b"\xef\xbb\xbf" + LIGHTGBM_TEXT.replace(b"\n", b"\r\n")),
    ("LightGBM JSON", b'{"name": "tree", "version": "v4", "max_feature_idx": 3}'),
    ("CatBoost binary", b"CBM1" + bytes(100)),
    ("CatBoost JSON", b'{\n  "features_info":\n    {}\n}'),
    ("pickle of", b"\x80\x05\x95" + bytes(8) + b"\x8c\x0fxgboost.sklearn"),
]
MODEL = boostcore.XGBRegressor(n_estimators=2).fit(X, Y)


@pytest.mark.parametrize("file_name", ["model.json", "model.txt"])
def test_save_model_does_not_replace_imported_file(file_name, tmp_path):
    data = XGBOOST_JSON if file_name.endswith(".json") else LIGHTGBM_TEXT
    (path := tmp_path / file_name).write_bytes(data)
    model = type(boostcore.load(path))().load_model(path)
    with pytest.raises(FileExistsError, match=r"was not replaced.+new path with the suffix"):
        model.save_model(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], data)


@pytest.mark.parametrize(("description", "data"), OTHER_FILES, ids=range(len(OTHER_FILES)))
def test_save_detects_other_formats_by_content(description, data, tmp_path):
    (path := tmp_path / "model").write_bytes(data)
    with pytest.raises(FileExistsError, match=f"model' is an? {description}"):
        MODEL.save(path)
    assert path.read_bytes() == data


@pytest.mark.parametrize("data", [b"", b"treetops\n", b'{"rmse": 0.5}'])
def test_save_replaces_unrecognized_and_boostcore_files(data, tmp_path):
    (path := tmp_path / "model.boost").write_bytes(data)
    boostcore.LGBMRegressor(n_estimators=1).fit(X, Y).save(path)
    MODEL.save(path)
    np.testing.assert_array_equal(boostcore.load(path).predict(X), MODEL.predict(X))


@pytest.mark.parametrize("suffix", [".json", ".ubj", ".txt", ".cbm", ".JSON"])
def test_save_warns_about_another_librarys_suffix(suffix, tmp_path):
    path = tmp_path / f"model{suffix}"
    with pytest.warns(UserWarning, match=f"cannot read despite the suffix '{suffix}'") as caught:
        MODEL.save_model(path)
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(boostcore.load(path).predict(X), MODEL.predict(X))


@pytest.mark.parametrize(
    ("data", "message"),
    [(XGBOOST_BINARY, "binary format"), (b"CBM1" + bytes(100), "CatBoost")],
    ids=["xgboost", "catboost"],
)
def test_load_names_unsupported_format(data, message, tmp_path):
    (path := tmp_path / "model").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        boostcore.load(path)
