"""The metrics, against scikit-learn, SciPy and XGBoost."""

import itertools
from functools import partial

import numpy as np
import pytest
import sklearn.metrics as sklearn_metrics
import xgboost
from scipy import special, stats

from boostcore._data.query_groups import QueryGroups
from boostcore._metrics import metrics

N_ROWS = 400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[False, True], ids=["plain", "weighted"])
def weights(request):
    return np.random.default_rng(1).exponential(size=N_ROWS) if request.param else None


def create_mean_metric(row_loss):
    return lambda y, p, sample_weight: np.average(row_loss(y, p), weights=sample_weight)


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        (metrics.MSE, sklearn_metrics.mean_squared_error),
        (metrics.MAE, sklearn_metrics.mean_absolute_error),
        (metrics.MAPE, sklearn_metrics.mean_absolute_percentage_error),
        (metrics.R2, sklearn_metrics.r2_score),
        (metrics.POISSON_DEVIANCE, sklearn_metrics.mean_poisson_deviance),
        (metrics.GAMMA_DEVIANCE, sklearn_metrics.mean_gamma_deviance),
        (
            metrics.create_tweedie_deviance_metric(1.4),
            partial(sklearn_metrics.mean_tweedie_deviance, power=1.4),
        ),
        (metrics.GAMMA_NLL, create_mean_metric(lambda y, p: -stats.expon.logpdf(y, scale=p))),
        (
            metrics.create_pinball_metric((0.2,)),
            partial(sklearn_metrics.mean_pinball_loss, alpha=0.2),
        ),
        (
            metrics.create_huber_metric(0.7),
            create_mean_metric(lambda y, p: special.huber(0.7, y - p)),
        ),
        (
            metrics.create_pseudo_huber_metric(0.7),
            create_mean_metric(lambda y, p: special.pseudo_huber(0.7, y - p)),
        ),
    ],
)
def test_regression_metrics_match_reference(metric, reference, rng, weights):
    y, predictions = rng.gamma(2, size=(2, 3, N_ROWS))
    expected = [
        reference(*pair, sample_weight=weights) for pair in zip(y, predictions, strict=True)
    ]
    assert metric.evaluate(y[0], predictions[0], weights) == pytest.approx(expected[0])
    assert metric.evaluate(y[:1].T, predictions[0], weights) == pytest.approx(expected[0])
    assert metric.evaluate(y.T, predictions.T, weights) == pytest.approx(np.mean(expected))


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("rmse", metrics.RMSE),
        ("rmsle", metrics.RMSLE),
        ("poisson-nloglik", metrics.POISSON_NLL),
        ("gamma-nloglik", metrics.GAMMA_NLL),
        ("tweedie-nloglik@1.3", metrics.create_tweedie_nll_metric(1.3)),
    ],
)
def test_regression_metrics_match_xgboost(name, metric, rng, weights):
    y, predictions = rng.gamma(2, size=(2, N_ROWS))
    data = xgboost.DMatrix(np.zeros((N_ROWS, 1)), y, weight=weights, base_margin=predictions)
    report = xgboost.train({"eval_metric": name, "nthread": 1}, data, 0).eval(data)
    assert metric.evaluate(y, predictions, weights) == pytest.approx(
        float(report.split(":")[-1]), 1e-5
    )


@pytest.mark.parametrize("power", [1, 1.5, 1.99])
def test_deviance_accepts_zero_and_rejects_negative_targets(power, rng):
    y, predictions = rng.poisson(1, N_ROWS).astype(float), rng.gamma(2, size=N_ROWS)
    evaluate = metrics.create_tweedie_deviance_metric(power).evaluate
    expected = sklearn_metrics.mean_tweedie_deviance(y, predictions, power=power)
    assert evaluate(y, predictions, None) == pytest.approx(expected)
    with pytest.raises(ValueError, match="0 or more"):
        evaluate(y - 1, predictions, None)


def test_pinball_uses_one_column_per_quantile(rng):
    y, low, high = rng.normal(size=(3, N_ROWS))
    total = sklearn_metrics.mean_pinball_loss(
        y, low, alpha=0.1
    ) + sklearn_metrics.mean_pinball_loss(y, high)
    assert metrics.create_pinball_metric((0.1, 0.5)).evaluate(
        y, np.c_[low, high], None
    ) == pytest.approx(total / 2)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        (metrics.LOG_LOSS, sklearn_metrics.log_loss),
        (metrics.BRIER, sklearn_metrics.brier_score_loss),
        (metrics.AUC, partial(sklearn_metrics.roc_auc_score, multi_class="ovr")),
        (metrics.AVERAGE_PRECISION, sklearn_metrics.average_precision_score),
    ],
)
def test_classification_metrics_match_reference_with_ties(
    metric, reference, n_classes, rng, weights
):
    y = rng.integers(n_classes, size=N_ROWS, dtype=np.int32)
    p = special.softmax(rng.integers(3, size=(N_ROWS, n_classes)) + np.eye(n_classes)[y], axis=1)
    expected = reference(y, p[:, 1] if n_classes == 2 else p, sample_weight=weights)
    assert metric.evaluate(y, p, weights) == pytest.approx(expected)


def test_exponential_loss_is_recovered_from_probabilities(rng):
    y, scores = rng.integers(2, size=N_ROWS, dtype=np.int32), rng.normal(0, 9, N_ROWS)
    p = special.expit(np.c_[-2 * scores, 2 * scores])
    expected = np.exp((1 - 2 * y) * scores).mean()
    assert metrics.EXPONENTIAL.evaluate(y, p, None) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        (metrics.CROSS_ENTROPY, sklearn_metrics.log_loss),
        (metrics.LABEL_ERROR, create_mean_metric(lambda y, p: y != p.round())),
        (metrics.LABEL_AUC, sklearn_metrics.roc_auc_score),
        (metrics.LABEL_AVERAGE_PRECISION, sklearn_metrics.average_precision_score),
    ],
)
def test_multilabel_metrics_average_over_labels(metric, reference, rng, weights):
    p = rng.random((3, N_ROWS))
    y = (rng.random(p.shape) < p).astype(float)
    expected = [reference(*pair, sample_weight=weights) for pair in zip(y, p, strict=True)]
    assert metric.evaluate(y.T, p.T, weights) == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("k", [None, 3])
def test_ndcg_averages_discounts_over_ties(k, rng):
    labels, scores = rng.integers(9, size=(2, 20, 15)) / 2
    weights, order = rng.exponential(size=20), rng.permutation(300)
    y = QueryGroups(labels.ravel(), np.repeat(np.arange(20), 15))[order]
    actual = metrics.create_ndcg_metric(k).evaluate(
        y, scores.ravel()[order], np.repeat(weights, 15)[order]
    )
    expected = sklearn_metrics.ndcg_score(2**labels - 1, scores, k=k, sample_weight=weights)
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("ndcg@4", metrics.create_ndcg_metric(4, empty_query_score=1)),
        ("ndcg", metrics.create_ndcg_metric(empty_query_score=1)),
        ("map", metrics.create_mean_average_precision_metric(empty_query_score=1)),
        ("map@3", metrics.create_mean_average_precision_metric(3, empty_query_score=1)),
    ],
)
def test_ranking_metrics_match_xgboost(name, metric, rng):
    y = QueryGroups(rng.binomial(1, 0.3, N_ROWS), np.sort(rng.integers(60, size=N_ROWS)))
    scores = rng.permutation(N_ROWS).astype(float)  # XGBoost does not share ranks between ties
    data = xgboost.DMatrix(np.zeros((N_ROWS, 1)), y.labels, qid=y.ids, base_margin=scores)
    report = xgboost.train({"eval_metric": name, "nthread": 1}, data, 0).eval(data)
    assert metric.evaluate(y, scores, None) == pytest.approx(float(report.split(":")[-1]))


@pytest.mark.parametrize("k", [None, 2])
def test_map_averages_over_permutations_of_ties(k, rng):
    def compute_average_precision(hits):
        precisions = hits * hits.cumsum() / np.arange(1, 6)
        return precisions[:k].sum() / min(hits.sum(), k or 5)

    labels, scores = rng.integers(2, size=(2, 8, 5))
    expected = [
        compute_average_precision(hits[np.lexsort((order, -query_scores))])
        for hits, query_scores in zip(labels, scores, strict=True)
        for order in itertools.permutations(range(5))
        if hits.any()
    ]
    y, metric = (
        QueryGroups(labels.ravel(), np.arange(40) // 5),
        metrics.create_mean_average_precision_metric(k),
    )
    assert metric.evaluate(y, scores.ravel() * 1.0, None) == pytest.approx(np.mean(expected))
