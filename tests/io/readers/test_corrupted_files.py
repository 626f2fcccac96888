"""A corrupted file raises an error that names it, or loads as a model that is safe to run."""

import json
import re
import struct
import tracemalloc

import lightgbm
import numpy as np
import pytest
import xgboost
from reference_data import make_frame_data

import boostcore

X, Y = make_frame_data()
INVALID_NUMBERS = [
    b"-1",
    b"0",
    b"1",
    b"3",
    b"-7",
    b"70000",
    b"2147483647",
    b"9" * 30,
    b"1e400",
    b"NaN",
]


@pytest.fixture(scope="module")
def files():
    lightgbm_model = lightgbm.LGBMRegressor(
        n_estimators=2, num_leaves=5, min_data_per_group=5, verbose=-1
    )
    xgboost_model = xgboost.XGBRegressor(n_estimators=2, max_depth=2, enable_categorical=True)
    booster = xgboost_model.set_params(n_jobs=1).fit(X, Y).get_booster()
    text = lightgbm_model.set_params(n_jobs=1).fit(X, Y).booster_.model_to_string()
    return {
        "txt": re.sub(r"\n\[(?!boosting:).*", "", text).encode(),
        "json": bytes(booster.save_raw("json")),
        "ubj": bytes(booster.save_raw("ubj")),
    }


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "corrupted_model").write_bytes(data)
        return boostcore.load(tmp_path / "corrupted_model")

    return load


def get_load_error(load, data):
    """Return the error message from loading `data`, or None if it loads and predicts."""
    try:
        model = load(data)
    except ValueError as error:
        return str(error)
    rows = np.zeros((3, min(model.n_features_in_, 100)))
    assert model.n_features_in_ > 100 or len(model.predict(rows)) == len(model.apply(rows)) == 3
    return None


@pytest.mark.parametrize("file_format", ["txt", "json", "ubj"])
def test_truncated_file_is_rejected(files, load, file_format):
    data = files[file_format].rstrip()
    for size in [*range(0, len(data), 19), *range(len(data) - 90, len(data))]:
        is_complete = file_format == "txt" and data[:size].rstrip().endswith(b"end of parameters")
        assert is_complete or "corrupted_model'" in (get_load_error(load, data[:size]) or ""), data[
            :size
        ][-50:]


@pytest.mark.parametrize("file_format", ["txt", "json"])
def test_corrupted_number_raises_value_error_or_loads(files, load, file_format):
    data, rng = files[file_format], np.random.default_rng(0)
    errors = [
        get_load_error(load, data[: match.start()] + INVALID_NUMBERS[index] + data[match.end() :])
        for match in re.finditer(rb"-?\d[\d.eE+-]*", data)
        for index in rng.choice(len(INVALID_NUMBERS), 2, replace=False)
    ]
    assert all(error is None or "corrupted_model'" in error for error in errors)
    assert 0.2 < errors.count(None) / len(errors) < 0.8


@pytest.mark.parametrize("file_format", ["txt", "json", "ubj"])
def test_corrupted_byte_raises_value_error_or_loads(files, load, file_format):
    data, rng = files[file_format], np.random.default_rng(0)
    for offset in rng.choice(len(data), 200):
        corrupted = data[:offset] + rng.bytes(rng.integers(2)) + data[offset + 1 :]
        assert "corrupted_model'" in (get_load_error(load, corrupted) or "corrupted_model'")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("left_child=0 -1 -2 -3", "child index is out of range"),
        ("left_child=9 -1 -2 -3", "child index is out of range"),
        ("left_child=-99 -1 -2 -3", "child index is out of range"),
        ("left_child=1 1 1 1", "a node has two parents"),
        ("split_feature=0 0 0 6", "feature index is out of range"),
        ("num_leaves=2000000000", "wrong number of leaf_value"),
        ("max_feature_idx=2000000000", "features"),
        ("num_tree_per_iteration=2000000000", "not a multiple of num_tree_per_iteration"),
        ("leaf_value=0 0 0 0 inf", "values must be finite"),
        ("cat_boundaries=0 2000000000", "cat_"),
        ("objective=nonexistent", "'nonexistent', is unknown"),
        ("version=v9", "its format is 'v9'"),
    ],
)
def test_lightgbm_error_names_cause(files, load, line, cause):
    key = line.partition("=")[0]
    corrupted = re.sub(f"(?m)^{key}=.*", line, files["txt"].decode(), count=1)
    assert cause in get_load_error(load, corrupted.encode())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {
                "left_children": [3, 2, 1, -1, -1, -1, -1],
                "right_children": [4, 5, 6, -1, -1, -1, -1],
            },
            "unreachable from its root",
        ),
        ({"right_children": [7, 4, 6, -1, -1, -1, -1]}, "child index is out of range"),
        ({"split_indices": [-1] * 7}, "XGBoost model: a split's feature index is out of range"),
        ({"sum_hessian": [1.0]}, "wrong number of sum_hessian"),
        ({"tree_param": {"size_leaf_vector": "9"}}, "mixes single-output and multi-output"),
    ],
)
def test_xgboost_error_names_cause(files, load, changes, cause):
    document = json.loads(files["json"])
    document["learner"]["gradient_booster"]["model"]["trees"][0] |= changes
    assert cause in get_load_error(load, json.dumps(document).encode())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"binf\0\0\0?", "old binary format"),
        (b'{"name": "tree", "tree_info": []}', "dump_model"),
        (b'{"trees": []}', "key 'learner' is missing"),
        (b'{"a":' * 100_000, "corrupted or truncated"),
        (b"{i\x01a[#L\x7f\xff\xff\xff\xff\xff\xff\xffZ", "it ends inside"),
        (b'[{"nodeid": 0}]', "a LightGBM text model, or an XGBoost JSON"),
    ],
    ids=range(6),
)
def test_other_files_are_rejected(load, data, cause):
    assert cause in get_load_error(load, data)


def build_legacy_binary(base_score, objective, booster):
    names = b"".join(struct.pack("<Q", len(name)) + name for name in (objective, booster))
    return struct.pack("<fI128x", base_score, 10) + names + bytes(160)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b'{\n  "features_info": {}, "oblivious_trees": []}', "CatBoost JSON.*refit with"),
        (b'{"ctr_data": {"{\\"identifier', "CatBoost JSON.*refit with"),
        (b"CBM1\x10\x20\0\0", r"CatBoost \.cbm.*refit with"),
        (build_legacy_binary(0.5, b"binary:logistic", b"gbtree"), "old binary.*save_model"),
        # The first byte of this base_score is "{".
        (build_legacy_binary(0.5000073, b"reg:linear", b"dart"), "old binary.*save_model"),
    ],
    ids=range(5),
)
def test_unsupported_format_error_names_format_and_fix(load, data, expected):
    with pytest.raises(ValueError, match=expected):
        load(data)


def get_trees(document):
    return document["learner"]["gradient_booster"]["model"]["trees"]


def iterate_entries(container):
    """Yield `(container, key)` for each value of a JSON document, and each list's first item."""
    for key in list(container) if isinstance(container, dict) else range(min(len(container), 1)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from iterate_entries(container[key])


@pytest.mark.parametrize("replacement", [None, [], {}, "[]", "0", -1, [[1]]], ids=repr)
def test_value_of_wrong_type_raises_value_error_or_loads(files, load, replacement):
    document = json.loads(files["json"])
    document["learner"]["objective"] = {
        "name": "reg:quantileerror",
        "quantile_loss_param": {"quantile_alpha": "[0.5]"},
    }
    for container, key in iterate_entries(document):
        original, container[key] = container[key], replacement
        assert "corrupted_model'" in (
            get_load_error(load, json.dumps(document).encode()) or "corrupted_model'"
        ), key
        container[key] = original


def build_large_lightgbm_codes(files):
    text = re.sub(r"pandas_categorical:.*", "pandas_categorical:null", files["txt"].decode())
    text = text.replace("max_feature_idx=5", "max_feature_idx=305")
    text = re.sub(r"(feature_infos=.*)", r"\1" + " 16000" * 300, text)
    return re.sub(r"(feature_names=.*)", r"\1" + "".join(f" f{i}" for i in range(300)), text)


def build_large_xgboost_codes(files):
    document = json.loads(files["json"])
    tree = {
        "tree_param": {},
        "left_children": [1, -1, -1],
        "right_children": [2, -1, -1],
        **{key: [1, 1, 1] for key in ("split_conditions", "loss_changes", "sum_hessian")},
        **{key: [1, 0, 0] for key in ("split_type", "default_left")},
        **{"categories_nodes": [0], "categories_segments": [0], "categories_sizes": [1]},
        "categories": [16000],
    }
    document["learner"] |= {"feature_names": [], "feature_types": []}
    document["learner"]["learner_model_param"]["num_feature"] = "100"
    document["learner"]["gradient_booster"]["model"] = {
        "gbtree_model_param": {"num_trees": "100"},
        "tree_info": [0] * 100,
        "trees": [tree | {"split_indices": [column, 0, 0]} for column in range(100)],
    }
    return json.dumps(document)


def build_large_feature_count(files):
    document = json.loads(files["json"])
    document["learner"]["feature_names"] = []
    document["learner"]["learner_model_param"]["num_feature"] = str(2**24)
    return json.dumps(document)


def build_overlapping_offsets(files):
    document = json.loads(files["json"])
    column = {"offsets": [0, 6000] * 3000, "values": [97] * 6000}
    document["learner"]["gradient_booster"]["model"]["cats"]["enc"][1] = column
    return json.dumps(document)


def build_long_label(files):
    document = json.loads(files["json"])
    labels = [*map(str, range(2000)), "a" * 10_000]
    document["learner"]["attributes"]["scikit_learn"] = json.dumps({"classes_": labels})
    return json.dumps(document)


def build_shared_leaf_vector(files):
    document, size = json.loads(files["json"]), 3000
    document["learner"]["learner_model_param"]["num_target"] = str(size)
    for tree in get_trees(document):
        tree["tree_param"]["size_leaf_vector"] = str(size)
        keys = "left_children", "right_children", "split_conditions", "leaf_weights"
        tree |= {key: [0] * size for key in keys}
    return json.dumps(document)


@pytest.mark.parametrize(
    ("build_file", "expected_error"),
    [
        (build_large_lightgbm_codes, None),
        (build_large_xgboost_codes, None),
        (build_large_feature_count, "declares 16,777,216 features"),
        (build_overlapping_offsets, "offsets must ascend"),
        (build_long_label, "10,000 characters"),
        (build_shared_leaf_vector, "no entry in leaf_weights"),
    ],
)
def test_peak_memory_is_bounded_by_file_size(files, load, build_file, expected_error):
    data = build_file(files).encode()
    tracemalloc.start()
    try:
        error = get_load_error(load, data)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2e6 + 100 * len(data)
    assert error is None if expected_error is None else expected_error in error
