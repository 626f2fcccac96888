import pytest

import boostcore

FAMILIES = ["Boost", "XGB", "LGBM", "GradientBoosting", "CatBoost"]


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture
def regressor(family):
    return getattr(boostcore, f"{family}Regressor")(n_estimators=100, learning_rate=0.3)


@pytest.fixture
def classifier(family):
    return getattr(boostcore, f"{family}Classifier")(n_estimators=100, learning_rate=0.3)
