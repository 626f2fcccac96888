"""Text models in the formats of LightGBM 1 to 2.2, with predictions computed by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import boostcore

HEADER = """tree
num_class=1
num_tree_per_iteration=1
label_index=0
max_feature_idx=1
objective=regression
feature_names=age town
feature_infos=[-5:5] 0:1:2
"""
# age <= 0.5 has the value 0.1. Otherwise town 2 has 0.2, and the other towns 0.7.
TREE = """
Tree=0
num_leaves=3
num_cat=1
split_feature=0 1
split_gain=8 4
threshold=0.5 0
decision_type=2 1
left_child=-1 -2
right_child=1 -3
leaf_value=0.1 0.2 0.7
leaf_count=5 3 2
cat_boundaries=0 1
cat_threshold=4
shrinkage=0.1

"""
SINGLE_CODE_TREE = (
    TREE.replace("num_cat=1\n", "")
    .replace("threshold=0.5 0\ndecision_type=2 1", "threshold=0.5 2\ndecision_type=0 1")
    .replace("cat_boundaries=0 1\ncat_threshold=4\n", "leaf_parent=0 1 1\n")
)
CONSTANT_TREE = """
Tree=0
num_leaves=2
split_feature=1
split_gain=-1
threshold=0
decision_type=0
default_value=0
left_child=-1
right_child=-2
leaf_value=3 3
leaf_count=0 0
"""
FOOTER = "\nfeature importances:\nage=1\ntown=1\n"
V2_HEADER = HEADER.replace("tree\n", "tree\nversion=v2\n", 1) + f"tree_sizes={len(TREE)}\n"
V1_HEADER = """tree
num_class=1
label_index=0
max_feature_idx=1
objective=binary
sigmoid=2
feature_names=age town
"""
FOOTER_2_2 = f"\nend of trees\n{FOOTER}\nparameters:\n[boosting: rf]\n\nend of parameters\n"

ROWS = np.array([[-1, 1], [0, 2], [np.nan, 1], [1, 2], [1, 1], [1, 0], [1, np.nan]])
EXPECTED = np.array([0.1, 0.1, 0.1, 0.2, 0.7, 0.7, 0.7])


@pytest.fixture
def load_text(tmp_path):
    def load_text(text):
        (tmp_path / "model.txt").write_text(text)
        return boostcore.load(tmp_path / "model.txt")

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(HEADER + SINGLE_CODE_TREE + FOOTER, id="2.0.0"),
        pytest.param(HEADER + TREE + FOOTER, id="2.0.10"),
        pytest.param(V2_HEADER + TREE + FOOTER + "\npandas_categorical:null", id="2.1.0"),
        pytest.param(V2_HEADER + TREE + FOOTER + "parameters:\n[machines: ]\n\n", id="2.1.2"),
    ],
)
def test_file_without_end_of_trees_is_imported(load_text, text):
    np.testing.assert_allclose(load_text(text).predict(ROWS), EXPECTED)


def test_release_1_reads_sigmoid_from_header(load_text):
    text = V1_HEADER + SINGLE_CODE_TREE + FOOTER
    model = load_text(text + "\nfeature information:\nage=[-5:5]\ntown=0:1:2\n")
    np.testing.assert_allclose(model.predict_proba(ROWS)[:, 1], expit(2 * EXPECTED))
    with pytest.raises(ValueError, match="predates LightGBM's release 1"):
        load_text(text)


def test_default_value_replaces_zero_and_nan(load_text):
    model = load_text(HEADER + SINGLE_CODE_TREE + "default_value=4 2\n" + FOOTER)
    np.testing.assert_allclose(model.predict(ROWS), [0.1, 0.2, 0.7, 0.2, 0.7, 0.2, 0.2])


def test_constant_tree_is_not_split(load_text):
    model = load_text(HEADER + CONSTANT_TREE + SINGLE_CODE_TREE + FOOTER)
    np.testing.assert_allclose(model.predict(ROWS), 3 + EXPECTED)
    assert model.feature_importances_.tolist() == [1, 1]


def test_categories_follow_importances(load_text):
    model = load_text(HEADER + TREE + FOOTER + '\npandas_categorical:[["a", "b", "c"]]')
    X = pd.DataFrame({"age": [1, 1], "town": ["c", "a"]})
    np.testing.assert_allclose(model.predict(X), [0.2, 0.7])


@pytest.mark.parametrize(
    ("objective", "body", "expected"),
    [
        ("poisson", SINGLE_CODE_TREE + FOOTER, EXPECTED),
        ("poisson", TREE + FOOTER, np.exp(EXPECTED)),
        ("xentropy", TREE + FOOTER, expit(EXPECTED)),
        ("xentlambda", TREE + FOOTER, np.log1p(np.exp(EXPECTED))),
        ("poisson\naverage_output", TREE + FOOTER, EXPECTED),
        ("binary sigmoid:1\naverage_output", TREE + FOOTER, EXPECTED),
        ("binary sigmoid:1\naverage_output", TREE + FOOTER_2_2, EXPECTED),
        (
            "xentropy\naverage_output",
            TREE.replace("0.1 0.2 0.7", "-0.1 -0.2 -0.7") + FOOTER_2_2,
            expit(-EXPECTED),
        ),
    ],
    ids=range(8),
)
def test_link_matches_release(load_text, objective, body, expected):
    model = load_text(HEADER.replace("regression", objective) + body)
    np.testing.assert_allclose(model.predict(ROWS), expected)


def test_forest_with_ambiguous_link_raises(load_text):
    with pytest.raises(ValueError, match="depend on the patch release"):
        load_text(V2_HEADER.replace("regression", "poisson\naverage_output") + TREE + FOOTER_2_2)


@pytest.mark.parametrize("header", [HEADER, V2_HEADER.replace("sizes=", "sizes=1 ")], ids=range(2))
def test_file_truncated_in_trees_raises(load_text, header):
    text = header + TREE + TREE
    assert load_text(text + FOOTER).n_iter_ == 2
    for size in range(len(header), len(text) + 1):
        with pytest.raises(ValueError, match="truncated LightGBM model"):
            load_text(text[:size])


@pytest.mark.parametrize(
    "text",
    [
        V2_HEADER.replace("sizes=", "sizes=1 ") + TREE + FOOTER,
        HEADER + TREE + FOOTER + "\npandas_categ",
        HEADER + TREE + FOOTER + '\npandas_categorical:[["a", "b"',
    ],
    ids=range(3),
)
def test_missing_tree_or_partial_categories_raise(load_text, text):
    with pytest.raises(ValueError, match="truncated LightGBM model"):
        load_text(text)
