import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils import estimator_checks

import boostcore
from boostcore.ensemble._adaboost import ALGORITHMS


class SingleQueryMixin:
    """Puts all rows in one query, since scikit-learn's checks pass no `qid`."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sample_weight=sample_weight, qid=make_constant_qid(X))

    def score(self, X, y, sample_weight=None):
        return super().score(X, y, sample_weight, qid=make_constant_qid(X))


def make_constant_qid(X):
    return np.zeros(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X)))


class BoostRanker(SingleQueryMixin, boostcore.BoostRanker):
    pass


class LGBMRanker(SingleQueryMixin, boostcore.LGBMRanker):
    pass


class XGBRanker(SingleQueryMixin, boostcore.XGBRanker):
    pass


# Without a minimum of rows per leaf, since that counts a row once whatever its weight.
ESTIMATORS = [
    getattr(boostcore, family + kind)(n_estimators=20, **params)
    for family, params in [
        ("Boost", {"min_samples_leaf": 1}),
        ("LGBM", {"min_child_samples": 1}),
        ("XGB", {}),
        ("GradientBoosting", {}),
    ]
    for kind in ["Classifier", "Regressor"]
]
ESTIMATORS += [
    boostcore.BoostClassifier(n_members=2),
    boostcore.BoostRegressor(n_members=2),
    boostcore.BoostRegressor(loss="huber", n_estimators=60, learning_rate=0.3),
    boostcore.BoostRegressor(growth="oblivious", n_estimators=40, learning_rate=0.3),
    boostcore.CatBoostClassifier(20, 0.3, bootstrap_type="No", random_strength=0),
    boostcore.CatBoostRegressor(iterations=20, depth=4, boosting_type="Ordered"),
    boostcore.AdaBoostRegressor(n_estimators=20),
    boostcore.AdaBoostClassifier(LogisticRegression(), n_estimators=3),
    *(
        boostcore.AdaBoostClassifier(algorithm=algorithm, n_estimators=20)
        for algorithm in sorted(ALGORITHMS.keys() - {"SAMME"})
    ),
    BoostRanker(n_estimators=20),
    LGBMRanker(n_estimators=20, min_child_samples=1),
    XGBRanker(n_estimators=20),
]
pytestmark = pytest.mark.filterwarnings("ignore:Every column of X is constant")


def get_expected_failures(estimator):
    checks = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
    if isinstance(estimator, SingleQueryMixin):
        return dict.fromkeys(checks, "a repeated row occupies extra ranks in its query")
    is_resampled = getattr(estimator, "algorithm", None) == "resample"
    is_resampled |= getattr(estimator, "boosting_type", None) == "Ordered"
    if is_resampled or isinstance(estimator, boostcore.AdaBoostRegressor):
        return dict.fromkeys(checks, "it samples rows randomly")
    if isinstance(estimator, boostcore.CatBoostClassifier):
        return dict.fromkeys(checks, "l2_leaf_reg is relative to the mean weight, as in CatBoost")
    return {}


@pytest.mark.filterwarnings("ignore:alpha=0.01 is ignored")  # set on any regressor with alpha
@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=get_expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_every_public_estimator_is_checked():
    public = {name for name in boostcore.__all__ if hasattr(getattr(boostcore, name), "fit")}
    assert {type(estimator).__name__ for estimator in ESTIMATORS} == public
