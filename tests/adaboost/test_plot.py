import io

import numpy as np
import pytest
import reference
from matplotlib.figure import Figure

from boostcore import AdaBoostClassifier, BoostRegressor, plot

X, Y = reference.make_mixed_table(300)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_margin_distribution_equals_error_rate_at_zero(ax):
    model = AdaBoostClassifier().fit(X, Y > 0)
    assert plot.margin_distribution(model, X, Y > 0, ax=ax) is ax
    margins, fractions = ax.lines[0].get_data()
    assert (margins[0], fractions[0], margins[-1], fractions[-1]) == (-1, 0, 1, 1)
    assert fractions[margins <= 0][-1] == pytest.approx(1 - model.score(X, Y > 0))


def test_error_by_round_plots_every_round(ax):
    classifier = AdaBoostClassifier(n_estimators=7).fit(X, Y > 0)
    rounds, errors = plot.error_by_round(classifier, X, Y > 0, ax=ax).lines[0].get_data()
    assert rounds.tolist() == list(range(1, 8))
    assert 1 - errors == pytest.approx(list(classifier.staged_score(X, Y > 0)))

    regressor = BoostRegressor(n_estimators=4).fit(X, Y)
    last = plot.error_by_round(regressor, X, Y, ax=ax).lines[1].get_ydata()[-1]
    assert last == pytest.approx(np.sqrt(np.mean((regressor.predict(X) - Y) ** 2)))


def test_staged_scores_accept_object_labels(ax):
    labels = (Y > 0).astype(int).astype(object)
    model = AdaBoostClassifier(n_estimators=3).fit(X, labels)
    *_, last_score = model.staged_score(X, labels)
    last_error = plot.error_by_round(model, X, labels, ax=ax).lines[0].get_ydata()[-1]
    assert last_score == model.score(X, labels) == pytest.approx(1 - last_error)


def test_legend_labels_are_rendered_literally(ax):
    model, labels = AdaBoostClassifier(n_estimators=2).fit(X, Y > 0), [r"$\bad{$", "_hidden"]
    for label in labels:
        plot.error_by_round(model, X, Y > 0, label=label, ax=ax)
    ax.figure.savefig(io.BytesIO())
    shown = [text.get_text().strip("\N{ZERO WIDTH SPACE}") for text in ax.get_legend().get_texts()]
    assert shown == labels


def test_margin_distribution_rejects_model_without_margins():
    with pytest.raises(TypeError, match="got BoostRegressor"):
        plot.margin_distribution(BoostRegressor(), X, Y)
