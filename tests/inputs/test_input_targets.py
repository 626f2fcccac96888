import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import DataConversionWarning

from boostcore._inputs import (
    MAX_CLASSES,
    check_offsets,
    check_weights,
    encode_classes,
    infer_classes,
    read_regression_target,
    read_target_columns,
)

CONTAINERS = [list, np.array, pd.Series, pd.Categorical, pd.array, pl.Series, pa.array]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("pair", [(False, True), (-3, 9), (0, 2**62), (1.0, 4.0), ("a", "b")])
def test_classes_are_sorted_and_keep_their_type(container, pair):
    y = container([pair[1], pair[0]] * 200)
    classes, codes = infer_classes(y, None)
    assert [(label, type(label)) for label in classes.tolist()] == [(v, type(v)) for v in pair]
    assert codes.dtype == np.int32
    assert_array_equal(codes, [1, 0] * 200)
    assert_array_equal(encode_classes(y, classes, "y_val"), codes)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-128, 127], np.int8),
        np.array([2**64 - 3, 2**64 - 1], np.uint64),
        np.array([2**31 - 1, 2**31 + 1]),
        np.array([2**30, 2**30 + 128], np.float32),
        np.array([b"a", b"b"]),
        np.array(["a", "b"]),
    ],
)
def test_labels_round_trip_at_dtype_limits(labels):
    y = np.tile(labels, 200)
    classes, codes = infer_classes(y, None)
    assert_array_equal(classes[codes], y, strict=True)
    assert_array_equal(encode_classes(y, classes, "y_val"), codes)


def test_rows_of_zero_weight_keep_their_class():
    classes, codes = infer_classes([9, 7, 5], np.array([0.0, 1, 1]))
    assert_array_equal(classes, [5, 7, 9])
    assert_array_equal(codes, [2, 1, 0])


def test_unused_category_is_not_class():
    classes, _ = infer_classes(pd.Categorical(["a", "c"], categories=["a", "b", "c"]), None)
    assert classes.tolist() == ["a", "c"]


@pytest.mark.parametrize(("upper", "lower"), [("Yes", "yes"), ("\xc9T\xc9", "e\u0301te\u0301")])
def test_labels_that_differ_only_in_case_warn(upper, lower):
    with pytest.warns(UserWarning, match="differ only in case") as record:
        classes, _ = infer_classes([lower, "no", upper], None)
    assert len(classes) == 3
    assert all(repr(label) in str(record[0].message) for label in (upper, lower))


@pytest.mark.parametrize("container", [*CONTAINERS, np.strings.encode])
@pytest.mark.parametrize(
    ("composed", "decomposed"), [("caf\xe9", "cafe\u0301"), ("\ud55c", "\u1112\u1161\u11ab")]
)
def test_composed_and_decomposed_labels_are_one_class(container, composed, decomposed):
    classes, codes = infer_classes(container([decomposed, "a", composed]), None)
    assert classes.tolist() in (["a", composed], [b"a", composed.encode()])
    assert_array_equal(codes, [1, 0, 1])
    assert_array_equal(encode_classes([decomposed], classes, "y_val"), [1])


def test_decomposed_label_keeps_unicode_form():
    classes, _ = infer_classes(["cafe\u0301", "a"], None)
    assert classes.tolist() == ["a", "cafe\u0301"]
    assert_array_equal(encode_classes(["caf\xe9"], classes, "y_val"), [1])


def test_stored_classes_in_both_unicode_forms_stay_distinct():
    classes = np.array(["cafe\u0301", "caf\xe9"], object)
    assert_array_equal(encode_classes(classes, classes, "y_val"), [0, 1])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed, but the target y is None"),
        ([], "no class"),
        (["a", "a"], "one class, 'a'"),
        (["a", None, "b", np.nan], r"missing in 2 row\(s\), first in row 1"),
        ([0, 1, np.inf], "infinite in 1 row"),
        ([0, 1, 0.5], "continuous.* first in row 2"),
        (np.arange(MAX_CLASSES + 1), f"limit of {MAX_CLASSES:,}"),
        (np.eye(2), "1d array"),
    ],
)
def test_invalid_labels_raise(y, message):
    with pytest.raises(ValueError, match=message):
        infer_classes(y, None)


def test_unknown_validation_label_raises():
    with pytest.raises(ValueError, match=r"y_val.*'c'"):
        encode_classes(["a", "c"], np.array(["a", "b"]), "y_val")


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("check", [read_regression_target, check_weights])
def test_targets_and_weights_become_float64_unscaled(container, check):
    assert_array_equal(check(container([3, 0, 10**9 + 1])), np.array([3, 0, 1e9 + 1]), strict=True)


def test_column_vector_is_flattened_with_warning():
    with pytest.warns(DataConversionWarning, match="column-vector y"):
        target = read_regression_target(np.eye(2)[:, :1])
    assert target.flags.c_contiguous
    assert_array_equal(target, [1, 0])


@pytest.mark.parametrize("y", [[1, None], [1, np.inf], [1, -1e151], ["1", "2"]])
def test_invalid_regression_targets_raise(y):
    with pytest.raises(ValueError, match="y_val"):
        read_regression_target(y, "y_val")


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [np.inf], [0, 0], np.eye(2), 2.0, ["a"]])
def test_invalid_weights_raise(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        check_weights(weights)


@pytest.mark.parametrize(
    "check",
    [
        read_regression_target,
        check_weights,
        lambda values: check_offsets(values, 5, "offset"),
        lambda values: read_target_columns(
            pd.DataFrame({"a": range(5), "b": list(values)}), 2, "y", are_labels=False
        ),
    ],
)
@pytest.mark.parametrize("container", [list, pd.Series, lambda values: np.array(values, object)])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.5, 2, 3, "about 12", 5], "'about 12' in row 3"),
        (["1.5", "2", "3", "about 12", "5"], "'about 12' in row 3"),
        (["1e3", "<5", "7", "<5", "-2"], "'<5' in row 1"),
    ],
)
def test_string_among_numbers_error_names_row(check, container, values, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check(container(values))


@pytest.mark.parametrize(
    ("y", "message"),
    [([0, 1, "about 12", 0], "'about 12' in row 2"), (["a", 7, "b"], "7 in row 1")],
)
def test_labels_of_mixed_types_are_reported_with_their_row(y, message):
    with pytest.raises(TypeError, match=message):
        infer_classes(y, None)
