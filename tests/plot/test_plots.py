"""Checks the content of the plots by reading it back from their axes."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shap
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.inspection import PartialDependenceDisplay, partial_dependence
from sklearn.naive_bayes import GaussianNB

import boostcore
from boostcore import plot
from boostcore._data.feature_pairs import FeaturePair
from boostcore._model.predictor import Predictor

RANDOM = np.random.default_rng(3)
MATHTEXT_NAME = r"$\bad{$ cost"  # matplotlib would fail on it as a formula
FRAME = pd.DataFrame({
    "age": RANDOM.integers(20, 60, 400).astype(float),
    "job": RANDOM.choice(["cook", "nurse", "pilot", MATHTEXT_NAME], 400),
    MATHTEXT_NAME: np.where(RANDOM.random(400) < 0.2, np.nan, RANDOM.normal(size=400)),
    "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(2 * RANDOM.integers(0, 9, 400), "D"),
})  # fmt: skip
TARGET = (
    4 * (FRAME["age"] > 40)
    + 2 * (FRAME["job"] == MATHTEXT_NAME)
    + FRAME[MATHTEXT_NAME].fillna(1) / 4
)
LABEL = np.array(["low", "mid", MATHTEXT_NAME])[np.digitize(TARGET, [2, 5])]
MODEL = boostcore.LGBMRegressor(n_estimators=20, min_data_per_group=1).fit(FRAME, TARGET)
EXPLANATION = MODEL.explain(FRAME)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), dpi=20)


@pytest.fixture
def _figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def get_tick_labels(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def get_box_texts(ax):
    return [text.get_text().replace("\n", " ") for text in ax.texts if text.get_bbox_patch()]


def test_importance_sorts_columns(ax):
    assert plot.importance(EXPLANATION, max_features=3, ax=ax) is ax
    assert get_tick_labels(ax) == ["age", "job", MATHTEXT_NAME]
    assert ax.containers[0].datavalues == pytest.approx(np.abs(EXPLANATION.values).mean(0)[:3])
    plot.importance(MODEL, ax=ax)
    assert ax.containers[1].datavalues.tolist() == sorted(MODEL.feature_importances_)[::-1]


def test_summary_has_one_point_per_value(ax):
    plot.summary(MODEL.explain(FRAME, interactions=True), ax=ax)
    for column, dots in enumerate(ax.collections):
        across, down = dots.get_offsets().data.T
        assert np.sort(across) == pytest.approx(np.sort(EXPLANATION.values[:, column]))
        assert np.abs(down - column).max() < 0.5
    assert MATHTEXT_NAME in [text.get_text() for text in ax.texts]


def test_waterfall_spans_base_value_to_score(ax):
    plot.waterfall(EXPLANATION[0], max_features=2, ax=ax)
    top, middle, bottom = ax.containers[0]
    assert bottom.get_x() == pytest.approx(EXPLANATION.base_values[0])
    assert middle.get_x() == pytest.approx(bottom.get_x() + bottom.get_width())
    assert top.get_x() + top.get_width() == pytest.approx(MODEL.predict(FRAME[:1])[0])
    assert get_tick_labels(ax)[::2] == [f"age = {FRAME['age'][0]:.0f}", "2 other columns"]


def test_multiple_outputs_require_output_argument(ax):
    explanation = boostcore.XGBClassifier(n_estimators=3).fit(FRAME, LABEL).explain(FRAME)
    with pytest.raises(ValueError, match="with output="):
        plot.summary(explanation, ax=ax)
    with pytest.raises(ValueError, match="one row, not 400"):
        plot.waterfall(explanation, output="low", ax=ax)
    assert (
        plot.waterfall(explanation[0], output=MATHTEXT_NAME, ax=ax).get_xlabel()
        == f"Raw score for {MATHTEXT_NAME}"
    )


def test_learning_curves_match_evals_result(ax):
    sets = [(FRAME, TARGET), (FRAME[:50], -TARGET[:50])]
    model = boostcore.XGBRegressor(early_stopping_rounds=3, eval_metric=["mae", "rmse"])
    plot.learning_curves(model.fit(FRAME, TARGET, eval_set=sets), "rmse", ax=ax)
    for line, curves in zip(ax.lines, model.evals_result_.values(), strict=False):
        assert line.get_ydata().tolist() == curves["rmse"]
    assert ax.texts[0].get_text() == f"{model.n_iter_} kept"
    with pytest.raises(ValueError, match=r"one of \['mae', 'rmse'\]"):
        plot.learning_curves(model, "auc", ax=ax)
    with pytest.raises(ValueError, match="validation data"):
        plot.learning_curves(MODEL, ax=ax)


@pytest.mark.parametrize("kind", [boostcore.BoostRegressor, boostcore.LGBMRegressor])
def test_continued_fit_marks_best_round(kind, ax):
    init_model = kind(n_estimators=2, learning_rate=0.01).fit(FRAME, TARGET)
    X_val, y_val = FRAME[:50], (TARGET[:50] + TARGET.mean()) / 2
    is_native = kind is boostcore.BoostRegressor
    inputs = {"X_val": X_val, "y_val": y_val} if is_native else {"eval_set": [(X_val, y_val)]}
    model = kind(n_estimators=50, early_stopping_rounds=9)
    plot.learning_curves(model.fit(FRAME, TARGET, init_model=init_model, **inputs), ax=ax)
    curve, marker = ax.lines
    assert marker.get_xdata()[0] == curve.get_ydata().argmin() + 1 == model.n_iter_ - 2


@pytest.mark.parametrize(
    ("target", "conditions"),
    [
        (FRAME["age"] > 45, ["age ≤ 45.5 or missing"]),
        (FRAME["job"] == MATHTEXT_NAME, [f"job is {MATHTEXT_NAME}", f"job is not {MATHTEXT_NAME}"]),
        (FRAME[MATHTEXT_NAME].isna(), [f"{MATHTEXT_NAME} is present"]),
        (FRAME["day"] > "2024-03-03", ["day ≤ 2024-03-04"]),
    ],
)
def test_tree_conditions_use_input_names_and_values(target, conditions, ax):
    stump = boostcore.LGBMRegressor(n_estimators=1, num_leaves=2, min_data_per_group=1)
    yes, no, condition = get_box_texts(plot.tree(stump.fit(FRAME, 1.0 * target), ax=ax))
    assert condition in conditions
    is_yes = target if condition == f"job is {MATHTEXT_NAME}" else ~target
    assert yes.endswith(f" {100 * is_yes.mean():.3g}%")
    assert no.endswith(f" {100 * (~is_yes).mean():.3g}%")


def test_tree_names_derived_columns_by_source(ax):
    model = boostcore.CatBoostRegressor(1, depth=1).fit(
        FRAME[["job"]], 1.0 * (FRAME["job"] == MATHTEXT_NAME)
    )
    assert get_box_texts(plot.tree(model, ax=ax))[-1].startswith(
        "job is cook, nurse or pilot (by target"
    )
    model = boostcore.LGBMRegressor(n_estimators=1).fit(FRAME, TARGET)
    paired = replace(
        model._model, column=model._model.column * 0 + 4, pairs=(FeaturePair(0, "+", -2.0, 2),)
    )
    model._ensemble = replace(model._ensemble, predictor=Predictor(paired))
    assert get_box_texts(plot.tree(model, ax=ax))[-1].startswith(
        "age \u2212 2 \u00d7 $\\bad{$ cost ≤"
    )


@pytest.mark.usefixtures("_figures")
def test_tree_boxes_do_not_overlap():
    for model in MODEL, boostcore.CatBoostClassifier(9, depth=4).fit(FRAME, LABEL):
        ax = plot.tree(model, -1, max_depth=4)
        ax.figure.draw_without_rendering()
        extents = [t.get_bbox_patch().get_window_extent() for t in ax.texts if t.get_bbox_patch()]
        assert [extent.count_overlaps(extents) for extent in extents] == [1] * len(extents)


def test_invalid_tree_raises(ax):
    with pytest.raises(ValueError, match="index"):
        plot.tree(MODEL, 20, ax=ax)
    with pytest.raises(TypeError, match="own trees"):
        plot.tree(boostcore.AdaBoostClassifier(GaussianNB()).fit(FRAME[["age"]], LABEL), ax=ax)


@pytest.mark.usefixtures("_figures")
@pytest.mark.filterwarnings("ignore:::shap", "ignore:::numpy")
def test_shap_plots_accept_explanation():
    frame = FRAME.drop(columns=MATHTEXT_NAME).replace(MATHTEXT_NAME, None)
    shap_explanation = (
        boostcore.LGBMRegressor(n_estimators=5).fit(frame, TARGET).explain(frame).to_shap()
    )
    assert get_tick_labels(shap.plots.beeswarm(shap_explanation, show=False))[-1] == "age"
    assert (
        get_tick_labels(shap.plots.bar(shap_explanation, ax=pyplot.subplots()[1], show=False))[0]
        == "age"
    )
    pyplot.figure()
    assert any(
        "job" in label
        for label in get_tick_labels(shap.plots.waterfall(shap_explanation[0], show=False))
    )
    ax = shap.plots.scatter(shap_explanation[:, "job"], color=shap_explanation, show=False)
    assert {"cook", "nurse", "pilot"} <= {text.get_text() for text in ax.get_xticklabels()}


@pytest.mark.parametrize(
    "estimator",
    [
        boostcore.BoostRegressor,
        boostcore.XGBRegressor,
        boostcore.LGBMClassifier,
        boostcore.CatBoostClassifier,
        boostcore.GradientBoostingRegressor,
        boostcore.AdaBoostClassifier,
    ],
)
def test_partial_dependence_supports_string_columns(estimator, ax):
    frame = FRAME.replace(MATHTEXT_NAME, "clerk")
    model = estimator(n_estimators=5).fit(frame, TARGET > 3)
    options = {"categorical_features": ["job"], "grid_resolution": 4}
    display = PartialDependenceDisplay.from_estimator(
        model, frame, ["age", "job"], ax=ax, **options
    )
    predict = getattr(model, "predict_proba", model.predict)
    means = [
        predict(frame.assign(job=job)).reshape(400, -1)[:, -1].mean()
        for job in np.unique(frame["job"])
    ]
    assert display.pd_results[1].average[0] == pytest.approx(means)
    assert partial_dependence(model, frame, ["age", "job"], **options).average.shape == (1, 4, 4)


def test_partial_dependence_supports_missing_strings():
    frame = FRAME.assign(job=FRAME["job"].where(FRAME["job"] != MATHTEXT_NAME))
    model, filled = boostcore.XGBRegressor().fit(frame, TARGET), frame.fillna({"job": "NA"})
    result = partial_dependence(model, filled, ["job"], categorical_features=["job"])
    assert result.grid_values[0][0] == "NA"
    assert result.average[0, 0] == pytest.approx(model.predict(frame.assign(job=None)).mean())
