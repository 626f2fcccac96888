import lightgbm
import numpy as np
import pandas as pd
import pytest
import treelite
from export_cases import (
    BINARY,
    COMMON_CASES,
    FEW_ROUNDS,
    FRAME,
    SIGNAL,
    fit_case,
    fit_random_trees,
    fit_with_pairs,
    get_trees,
    make_edge_case_rows,
    to_seconds,
)

import boostcore as bc

MISSING_CATEGORY = "(missing)"
CATEGORIES = ["town", "colour", "code"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.txt"


def export(model, path, **options):
    model.to_lightgbm(path, **options)
    return lightgbm.Booster(model_file=path)


def to_lightgbm_inputs(frame, booster):
    """Return the frame and its LightGBM code matrix. Unseen categories are NaN in both."""
    frame = frame.assign(day=to_seconds(frame["day"]))
    codes = {}
    for name, categories in zip(CATEGORIES, booster.pandas_categorical, strict=True):
        values = frame[name].astype(object).fillna(MISSING_CATEGORY)
        frame[name] = values.astype("category")
        codes[name] = values.map({level: code for code, level in enumerate(categories)})
    return frame, frame.assign(**codes).to_numpy(float)


def predict_expected(model, X):
    if not hasattr(model, "predict_proba"):
        return model.predict(X)
    probabilities = model.predict_proba(X)
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-12, strict=True)


@pytest.mark.parametrize("name", COMMON_CASES)
def test_lightgbm_matches_predict(path, name):
    model = fit_case(name)
    booster, rows = export(model, path, missing_level=MISSING_CATEGORY), make_edge_case_rows(model)
    frame, _ = to_lightgbm_inputs(rows, booster)
    assert_close(booster.predict(frame, num_threads=1), predict_expected(model, rows))
    assert booster.current_iteration() == get_trees(model).n_rounds * get_trees(model).n_boosters

    leaves = np.repeat(
        model.apply(rows).reshape(len(rows), -1), len(get_trees(model).value), axis=1
    )
    np.testing.assert_array_equal(booster.predict(frame, pred_leaf=True, num_threads=1), leaves)
    scores = booster.predict(frame[:40], raw_score=True, num_threads=1).reshape(40, -1)
    contributions = booster.predict(frame[:40], pred_contrib=True, num_threads=1)
    np.testing.assert_allclose(
        contributions.reshape(*scores.shape, -1).sum(axis=2), scores, atol=1e-7
    )
    assert booster.dump_model()["feature_names"] == list(FRAME)


@pytest.mark.parametrize("name", [name for name in COMMON_CASES if name != "targets"])
def test_treelite_matches_predict(path, name):
    model = fit_case(name)
    booster, rows = export(model, path, missing_level=MISSING_CATEGORY), make_edge_case_rows(model)
    frame, matrix = to_lightgbm_inputs(rows, booster)
    opened = treelite.frontend.load_lightgbm_model(path)
    predictions = treelite.gtil.predict(opened, matrix, nthread=1)
    # Its softmax is in float32.
    np.testing.assert_allclose(predictions.squeeze(), predict_expected(model, rows), rtol=1e-6)
    scores = treelite.gtil.predict(opened, matrix, nthread=1, pred_margin=True)
    assert_close(scores.squeeze(), booster.predict(frame, raw_score=True, num_threads=1))


@pytest.mark.parametrize("name", ["regression", "weighted", "oblivious"])
def test_contribution_base_equals_mean_training_score(path, name):
    model = fit_case(name)
    booster = export(model, path, missing_level=MISSING_CATEGORY)
    base = booster.predict(to_lightgbm_inputs(FRAME[:1], booster)[0], pred_contrib=True)[0, -1]
    weights = FRAME["years"] if name == "weighted" else None
    assert base == pytest.approx(np.average(model.predict(FRAME), weights=weights), abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_random_trees(path, seed):
    model, X = fit_random_trees(seed)
    filled = np.c_[X[:, 0], np.nan_to_num(X[:, 1:], nan=500)]
    assert_close(export(model, path, missing_level=500).predict(filled), model.predict(X))
    opened = treelite.frontend.load_lightgbm_model(path)
    assert_close(treelite.gtil.predict(opened, filled, nthread=1).ravel(), model.predict(X))


def test_missing_level_is_optional_when_missing_follows_unseen(path):
    frame = pd.DataFrame({"x": FRAME["amount"], "c": FRAME["colour"].fillna("grey")})
    model = bc.LGBMRegressor(**FEW_ROUNDS).fit(
        frame.assign(flag=pd.Categorical(FRAME["flag"])), SIGNAL
    )
    frame = frame.assign(
        c=pd.Categorical(np.resize(["red", "pink", None, "grey", "NA"], len(frame))),
        flag=pd.Categorical(~FRAME["flag"]),
    )
    assert_close(export(model, path).predict(frame), model.predict(frame))
    text = path.read_text("utf-8")
    assert_close(lightgbm.Booster(model_str=text).predict(frame), model.predict(frame))


def test_separate_missing_branch_requires_missing_level(path):
    with pytest.raises(
        ValueError, match=r"missing values from rare or unseen .* missing_level='\(missing"
    ):
        fit_case("regression").to_lightgbm(path)
    with pytest.raises(
        ValueError, match="'red', which is already a category of the column 'colour'"
    ):
        fit_case("regression").to_lightgbm(path, missing_level="red")
    for invalid in np.nan, [1], pd.NA:
        with pytest.raises(ValueError, match="missing_level must be"):
            fit_case("regression").to_lightgbm(path, missing_level=invalid)
    assert not path.exists()


def test_array_categories_keep_their_values(path):
    X = np.c_[FRAME["amount"], FRAME["code"].astype(float)]
    model = bc.LGBMRegressor(**FEW_ROUNDS).fit(X, SIGNAL, categorical_feature=[1])
    with pytest.raises(ValueError, match="missing_level=81"):
        model.to_lightgbm(path)
    X = np.r_[X, X + 2, X - 20, X + 1000]
    filled = np.c_[X[:, 0], np.nan_to_num(X[:, 1], nan=81)]
    assert_close(export(model, path, missing_level=81).predict(filled), model.predict(X))

    for shift in -20, 0.5, 2**31:
        model.fit(X[: len(SIGNAL)] + shift, SIGNAL, categorical_feature=[1])
        with pytest.raises(ValueError, match=r"integers .* column 1"):
            model.to_lightgbm(path, missing_level=81)


def test_sanitized_names_warn(path):
    names = ["a b", "a_b", 'q"[0]=\\\n', "", "städt", 7, "7"]
    X = pd.DataFrame(np.random.default_rng(0).random((99, 7)), columns=names)
    model = bc.LGBMRegressor(**FEW_ROUNDS).fit(X, X["a b"])
    with pytest.warns(UserWarning, match="'a b' as 'a_b_'"):
        booster = export(model, path)
    expected = ["a_b_", "a_b", "q__0____", "_", "städt", "7", "7_"]
    assert booster.feature_name() == booster.dump_model()["feature_names"] == expected
    assert_close(booster.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("combinations", r"combinations of categories \('\w+' with .* max_combined_columns=1"),
        ("exposure", r"exposure \(the column 'years'\)"),
        ("missing", "missing=-2"),
        ("quantiles", "quantiles that are sorted"),
        ("median", "weighted median"),
        ("log targets", "log link on several targets"),
    ],
)
def test_unsupported_model_raises(path, name, cause):
    with pytest.raises(ValueError, match=cause):
        fit_case(name).to_lightgbm(path, missing_level=MISSING_CATEGORY)


def test_pairs_offsets_and_tiny_thresholds_raise(path):
    with pytest.raises(ValueError, match=r"pairs of columns \(0 with 1, .* column_pairs=0"):
        fit_with_pairs()[0].to_lightgbm(path)
    with pytest.raises(ValueError, match="this model's offset"):
        bc.LGBMClassifier(**FEW_ROUNDS).fit(FRAME, BINARY, init_score=SIGNAL).to_lightgbm(path)
    with pytest.raises(ValueError, match=r"within 1e-35 .* 'count'"):
        bc.LGBMRegressor(**FEW_ROUNDS).fit(FRAME[["count"]] * 1e-40, SIGNAL).to_lightgbm(path)


def test_feature_names_from_fit_are_preserved(path):
    X = np.random.default_rng(0).random((99, 2))
    model = bc.LGBMRegressor(**FEW_ROUNDS).fit(X, X[:, 0], feature_name=["age", "income"])
    assert export(model, path).feature_name() == ["age", "income"]
