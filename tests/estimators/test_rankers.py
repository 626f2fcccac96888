import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold

from boostcore import BoostRanker, LGBMRanker, XGBRanker

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 3))
QUERY = np.arange(900) // 15
# Some queries have uniformly high labels, which do not affect the order within a query.
RELEVANCE_LABELS = np.digitize(X[:, 0] + 0.3 * RNG.normal(size=900), [-1, 0, 1]) / 2 + QUERY % 3
SMALL_PARAMS = {"n_estimators": 10, "learning_rate": 0.3}


@pytest.mark.parametrize("estimator_class", [BoostRanker, XGBRanker])
def test_shuffled_string_qids_and_fractional_labels_in_grid_search(estimator_class):
    order = RNG.permutation(900)
    frame = pd.DataFrame(X).assign(qid=[f"{query}.5" for query in QUERY]).iloc[order]
    model = estimator_class(
        **SMALL_PARAMS, **({"qid": "qid"} if estimator_class is BoostRanker else {})
    )
    search = GridSearchCV(model, {"max_depth": [1, 3]}, cv=GroupKFold(2), error_score="raise")
    search.fit(frame, RELEVANCE_LABELS[order], groups=frame["qid"])
    assert search.best_score_ > 0.95
    assert np.corrcoef(search.predict(frame.drop(columns="qid")), frame[0])[0, 1] > 0.8


@pytest.mark.parametrize("loss", ["lambdarank", "pairwise"])
def test_score_and_validation_metric_equal_ndcg(loss):
    model = BoostRanker(loss=loss, **SMALL_PARAMS)
    model.fit(X, RELEVANCE_LABELS, qid=QUERY, X_val=X, y_val=RELEVANCE_LABELS, qid_val=QUERY)
    expected = ndcg_score(RELEVANCE_LABELS.reshape(-1, 15), model.predict(X).reshape(-1, 15), k=10)
    assert model.score(X, RELEVANCE_LABELS, qid=QUERY) == pytest.approx(expected)
    assert model.evals_result_["validation"]["ndcg@10"][-1] == pytest.approx(expected)
    assert model.score(X, RELEVANCE_LABELS, QUERY < 30, qid=QUERY) == pytest.approx(
        model.score(X[:450], RELEVANCE_LABELS[:450], qid=QUERY[:450])
    )


def test_metric_function_is_averaged_over_queries():
    def own(labels, scores):
        return ndcg_score([labels], [scores])

    model, order = BoostRanker(eval_metric=["ndcg", own], n_estimators=2), RNG.permutation(900)
    rows = {"X_val": X[order], "y_val": RELEVANCE_LABELS[order], "qid_val": QUERY[order]}
    model.fit(X, RELEVANCE_LABELS, qid=QUERY, sample_weight_val=RNG.uniform(1, 9, 900), **rows)
    curves = model.evals_result_["validation"]
    assert curves["own"] == pytest.approx(curves["ndcg"])


@pytest.mark.parametrize("estimator_class", [XGBRanker, LGBMRanker])
def test_group_and_qid_give_identical_models(estimator_class):
    by_size = estimator_class(**SMALL_PARAMS).fit(X, RELEVANCE_LABELS, group=[15] * 60)
    np.testing.assert_array_equal(
        by_size.predict(X),
        estimator_class(**SMALL_PARAMS).fit(X, RELEVANCE_LABELS, qid=-QUERY).predict(X),
    )
    assert by_size.score(X, RELEVANCE_LABELS, qid=QUERY) > 0.97


def test_queries_with_constant_labels_warn():
    with pytest.warns(UserWarning, match="no order to learn"):
        model = BoostRanker(**SMALL_PARAMS).fit(X, QUERY, qid=QUERY)
    assert not model.predict(X).any()


def test_xgboost_query_weights():
    weights = np.arange(60) % 3
    by_query, by_row = (
        XGBRanker(**SMALL_PARAMS)
        .fit(X, RELEVANCE_LABELS, qid=-QUERY, sample_weight=arguments)
        .predict(X)
        for arguments in (weights, weights[QUERY])
    )
    np.testing.assert_array_equal(by_query, by_row)


def test_ranking_metric_names_match_each_library():
    arguments = {
        "group": [15] * 60,
        "eval_set": [(X[:90], RELEVANCE_LABELS[:90])],
        "eval_group": [[15] * 6],
    }
    xgb = XGBRanker(eval_metric=["ndcg@5", "map"], **SMALL_PARAMS).fit(
        X, RELEVANCE_LABELS, **arguments
    )
    assert list(xgb.evals_result()["validation_0"]) == ["ndcg@5", "map"]
    lgbm = LGBMRanker(**SMALL_PARAMS).fit(
        X, RELEVANCE_LABELS, eval_at=[1, 3], eval_metric="map", **arguments
    )
    assert list(lgbm.best_score_["valid_0"]) == ["map@1", "map@3", "ndcg@1", "ndcg@3"]
    with pytest.raises(ValueError, match="'ndcg@0', whose @ suffix is invalid"):
        xgb.set_params(eval_metric="ndcg@0").fit(X, RELEVANCE_LABELS, **arguments)


@pytest.mark.parametrize(
    ("estimator_class", "arguments", "message"),
    [
        (BoostRanker, {}, "query of each row of X. Pass qid."),
        (BoostRanker, {"qid": QUERY, "X_val": X, "y_val": RELEVANCE_LABELS}, "Pass qid_val."),
        (BoostRanker, {"qid": QUERY[1:]}, "X has 900 rows, but qid has 899"),
        (BoostRanker, {"qid": np.where(QUERY, QUERY, np.nan)}, "qid is missing in 15 row"),
        (BoostRanker, {"qid": QUERY, "y": RELEVANCE_LABELS - 1}, "y is not a grade"),
        (LGBMRanker, {"group": [15] * 59}, "group adds up to 885 rows, but there are 900"),
        (LGBMRanker, {"group": [901, -1]}, "group is not a count"),
        (XGBRanker, {"group": [900], "qid": QUERY}, "qid and group both"),
        (
            XGBRanker,
            {"qid": QUERY, "eval_set": [(X, RELEVANCE_LABELS)]},
            "Pass eval_qid or eval_group",
        ),
    ],
)
def test_invalid_queries_raise(estimator_class, arguments, message):
    with pytest.raises(ValueError, match=message):
        estimator_class().fit(**{"X": X, "y": RELEVANCE_LABELS} | arguments)


@pytest.mark.parametrize("weights", [None, 1.0 + QUERY % 4])
def test_native_metrics_exclude_queries_without_relevant_row(weights):
    is_kept = QUERY < 3
    y = (X[:, 1] > 0.5) * is_kept
    model = BoostRanker(eval_metric=["ndcg@10", "map"], **SMALL_PARAMS)
    model.fit(
        X, RELEVANCE_LABELS, qid=QUERY, X_val=X, y_val=y, qid_val=QUERY, sample_weight_val=weights
    )
    labels, scores = y[is_kept].reshape(3, 15), model.predict(X[is_kept]).reshape(3, 15)
    query_weights = None if weights is None else weights[:45:15]
    expected = ndcg_score(labels, scores, k=10, sample_weight=query_weights)
    assert model.score(X, y, weights, qid=QUERY) == pytest.approx(expected)
    assert model.evals_result_["validation"]["ndcg@10"][-1] == pytest.approx(expected)
    assert model.evals_result_["validation"]["map"][-1] < 0.6
    with pytest.raises(ValueError, match="need a query with a relevance label above 0"):
        model.score(X, 0 * y, qid=QUERY)


@pytest.mark.parametrize("estimator_class", [XGBRanker, LGBMRanker])
def test_xgboost_and_lightgbm_score_query_without_relevant_row_as_one(estimator_class):
    y, model = (
        (X[:, 1] > 0.5) * (QUERY < 3),
        estimator_class(**SMALL_PARAMS).fit(X, RELEVANCE_LABELS, qid=QUERY),
    )
    expected = (3 * model.score(X[:45], y[:45], qid=QUERY[:45]) + 57) / 60
    assert model.score(X, y, qid=QUERY) == pytest.approx(expected)


def test_default_fit_needs_no_relevant_row_in_validation_folds():
    with pytest.warns(UserWarning, match="no order to learn"):
        model = BoostRanker().fit(X[:150], np.zeros(150), qid=QUERY[:150])
    assert not model.predict(X).any()
