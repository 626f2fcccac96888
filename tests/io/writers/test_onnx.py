import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from export_cases import (
    BINARY,
    CLASSES,
    COMMON_CASES,
    FEW_ROUNDS,
    FRAME,
    ONNX_ONLY,
    SIGNAL,
    fit_case,
    fit_random_trees,
    fit_with_pairs,
    get_trees,
    make_edge_case_rows,
    to_seconds,
)
from optional_imports import import_onnxruntime
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import boostcore as bc


@pytest.fixture
def export(tmp_path):
    def create_session(model):
        path = tmp_path / "model.onnx"
        model.to_onnx(path)
        onnx.checker.check_model(path, full_check=True)
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(path, options)

    return create_session


def create_inputs(session, frame):
    def values(column, kind):
        if kind == "tensor(string)":
            return column.astype(object).fillna("").to_numpy()
        return (to_seconds(column) if column.dtype.kind == "M" else column).to_numpy(float)

    return {each.name: values(frame[each.name], each.type) for each in session.get_inputs()}


def assert_agree(session, inputs, model, X, **offset):
    *labels, numbers = session.run(None, inputs)
    if labels:
        expected = model.predict(X, **offset)
        assert labels[0].tolist() == expected.tolist()
        assert labels[0].dtype == expected.dtype or expected.dtype.kind in "UO"
    expected = (model.predict_proba if labels else model.predict)(X, **offset)
    np.testing.assert_allclose(numbers, expected, rtol=1e-11, atol=1e-13, strict=True)


@pytest.mark.parametrize("name", COMMON_CASES | ONNX_ONLY)
def test_onnxruntime_matches_predict(export, name):
    model = fit_case(name)
    session, frame = export(model), make_edge_case_rows(model)
    assert_agree(session, create_inputs(session, frame), model, frame)
    assert_agree(session, create_inputs(session, frame[:1]), model, frame[:1])
    assert len(session.run(None, create_inputs(session, frame[:0]))[-1]) == 0


def test_fixtures_cover_intended_cases():
    parts = [
        part
        for each in get_trees(fit_case("combinations")).target_encodings
        for part in each.components
    ]
    assert any(isinstance(part.bin_edges, tuple) for part in parts)
    assert get_trees(fit_case("statistics")).target_encodings
    assert len(get_trees(fit_case("vector leaves")).value) == 4
    assert {0, 1} < set(np.diff(get_trees(fit_case("some splits")).tree_starts))
    stopped = fit_case("stopped early")
    assert stopped.n_iter_ < len(stopped.evals_result_["validation_0"]["rmse"])


@pytest.mark.parametrize(
    ("kind", "y"), [(bc.BoostClassifier, CLASSES), (bc.BoostRegressor, SIGNAL)], ids=["c", "r"]
)
def test_default_estimators_export(export, kind, y):
    model = kind().fit(FRAME[:400], y[:400])
    session, frame = export(model), make_edge_case_rows(model)
    assert_agree(session, create_inputs(session, frame), model, frame)


def test_pairs_match_rounding_and_signed_zero_division(export):
    model, X = fit_with_pairs()
    assert_agree(export(model), {"X": X}, model, X)


@pytest.mark.parametrize("seed", range(3))
def test_random_trees(export, seed):
    model, X = fit_random_trees(seed)
    assert_agree(export(model), {"X": X}, model, X)


def test_oblivious_vector_leaf_file_size_is_near_value_size(tmp_path):
    X = np.random.default_rng(0).random((2000, 6))
    model = bc.CatBoostClassifier(10, depth=8).fit(X, (X[:, :3].sum(axis=1) * 9).astype(int))
    model.to_onnx(tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").stat().st_size < 1.05 * get_trees(model).value.nbytes


def test_strings_are_stripped_and_missing_markers_recognized(export):
    model = fit_case("statistics")
    session, frame = export(model), FRAME[:120].copy()
    patterns = ["", "  ", " städt 1", "städt 2  ", "städt  1", "?", "NuLl", " n/a ", "NA", "red "]
    for texts in patterns * 12, [""] * 120:
        frame["town"] = frame["colour"] = texts
        assert_agree(session, create_inputs(session, frame), model, frame)

    frame["town"] = pd.Series([None, np.nan, pd.NA] * 40, dtype=object)
    assert_agree(
        session, create_inputs(session, frame) | {"town": frame["town"].to_numpy()}, model, frame
    )


@pytest.mark.parametrize("text", ["städt 1\t", "\nstädt 1", " \xa0städt 1 "])
def test_unsupported_padding_raises_at_inference(export, text):
    session = export(fit_case("statistics"))
    with pytest.raises(Exception, match="white space around the text of 'town'"):
        session.run(None, create_inputs(session, FRAME.assign(town=text)))


def test_array_is_single_input(export):
    X = np.c_[FRAME["amount"], FRAME["code"].astype(float) - 20.0, FRAME["count"] / 2]
    model = bc.XGBRegressor(missing=-1, feature_types=["q", "c", "q"], **FEW_ROUNDS).fit(X, SIGNAL)
    X = np.r_[X, -X, X + 0.5]
    assert_agree(export(model), {"X": X}, model, X)


def test_sparse_model_accepts_dense_input(export):
    X = sparse.random(400, 2000, 0.02, "csr", random_state=0)
    model = bc.XGBRegressor(**FEW_ROUNDS).fit(X, X[:, :50].sum(axis=1).A1)
    assert_agree(export(model), {"X": X.toarray()}, model, X)


def test_string_array_has_input_per_column(export):
    rows = FRAME[["count", "colour"]].fillna("").to_numpy(object)
    model = bc.BoostRegressor(**FEW_ROUNDS).fit(rows, SIGNAL)
    assert_agree(export(model), {"x0": rows[:, 0].astype(float), "x1": rows[:, 1]}, model, rows)


def test_categories_beyond_float64_are_string_inputs(export):
    ids = 2**60 + np.arange(300) % 5
    frame = pd.DataFrame({"id": pd.Categorical(ids)})
    model = bc.BoostRegressor(**FEW_ROUNDS).fit(frame, ids % 2)
    assert_agree(export(model), {"id": ids.astype(str)}, model, frame)


def test_datetime_and_boolean_categories_export(export):
    frame = FRAME[["flag"]].assign(day=FRAME["day"].dt.floor("10D"))
    model = bc.BoostRegressor(categorical_features=["flag", "day"], **FEW_ROUNDS).fit(frame, SIGNAL)
    session = export(model)
    assert_agree(session, create_inputs(session, frame), model, frame)


@pytest.mark.parametrize(("y", "shape"), [(BINARY, ()), (CLASSES, (4,))])
def test_offset_is_graph_input(export, y, shape):
    offset = np.random.default_rng(0).normal(size=(len(y), *shape))
    model = bc.XGBClassifier(**FEW_ROUNDS).fit(FRAME[["count"]], y, base_margin=offset)
    session, inputs = export(model), {"count": FRAME["count"].to_numpy()}
    assert_agree(session, inputs | {"offset": 30 * offset}, model, FRAME, offset=30 * offset)
    with pytest.raises(Exception, match="offset must be finite"):
        session.run(None, inputs | {"offset": offset * np.nan})


@pytest.mark.parametrize("years", [0, -1, np.nan, np.inf])
def test_invalid_exposure_raises_at_inference(export, years):
    session = export(fit_case("exposure"))
    with pytest.raises(Exception, match="exposure must be finite and above zero"):
        session.run(None, create_inputs(session, FRAME.assign(years=years)))


def test_query_column_is_not_graph_input(export):
    frame = FRAME.assign(query=[f"q{i // 30}" for i in range(len(FRAME))])
    model = bc.BoostRanker(qid="query", **FEW_ROUNDS).fit(frame, BINARY * 1)
    session = export(model)
    assert [each.name for each in session.get_inputs()] == list(FRAME)
    assert_agree(session, create_inputs(session, frame), model, frame)


def test_name_collision_renames_output(export):
    names = ["label", "a[0], km\n", "constant_9", 7]
    frame = FRAME[["amount", "count", "town", "years"]].set_axis(names, axis=1)
    model = bc.BoostClassifier(**FEW_ROUNDS).fit(frame, BINARY)
    session = export(model)
    assert [each.name for each in session.get_outputs()] == ["label_", "probabilities"]
    assert_agree(session, create_inputs(session, frame.rename(columns=str)), model, frame)


class Cubed:
    def gradient(self, y, raw):
        return raw - y

    def hessian(self, y, raw):
        return np.ones_like(raw)

    def inverse_link(self, raw):
        return raw**3


TWO = FRAME[["count", "years"]]
UNDECODED = pd.DataFrame({"t": pd.Series(np.where(BINARY, "a", "\udcff"), dtype=object)})


@pytest.mark.parametrize(
    ("model", "X", "cause"),
    [
        (bc.BoostRegressor(loss=Cubed(), **FEW_ROUNDS), TWO, "inverse link"),
        (bc.AdaBoostClassifier(LogisticRegression(), n_estimators=2), TWO, "LogisticRegression"),
        (
            bc.BoostClassifier(**FEW_ROUNDS),
            TWO.set_axis([7, "7"], axis=1),
            "columns 7, '7' have none",
        ),
        (bc.BoostClassifier(**FEW_ROUNDS), TWO.set_axis(["", "a"], axis=1), "columns '' have none"),
        (bc.BoostClassifier(**FEW_ROUNDS), UNDECODED, "column 't' contains .* UTF-8"),
    ],
)
def test_unsupported_model_raises_and_preserves_file(tmp_path, model, X, cause):
    path = tmp_path / "model.onnx"
    path.write_text("old")
    with pytest.raises(ValueError, match=cause):
        model.fit(X, BINARY * 1).to_onnx(path)
    assert path.read_text() == "old"


def test_unfitted_estimator_raises(tmp_path):
    with pytest.raises(NotFittedError):
        bc.BoostRegressor().to_onnx(tmp_path / "model.onnx")


def test_onnx_package_is_required_only_by_to_onnx(tmp_path):
    code = "import sys; sys.modules['onnx'] = None; import boostcore\n"
    code += "boostcore.XGBRegressor(n_estimators=1).fit([[0], [1]], [0, 1]).to_onnx('m')"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert b'pip install "boostcore[onnx]"' in result.stderr
