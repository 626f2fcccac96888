"""A user's script, which `mypy --strict` checks against the installed package."""

from collections.abc import Iterator
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import boostcore as bc
from boostcore.callback import Checkpoint

X, y = np.eye(4), [0, 1, 0, 1]

classifier = bc.BoostClassifier(n_estimators=5, callbacks=[Checkpoint("rounds")]).fit(X, y)
assert_type(classifier, bc.BoostClassifier)
assert_type(classifier.predict(X), NDArray[Any])
assert_type(classifier.predict_proba(X), NDArray[np.float64])
assert_type(classifier.score(X, y), float)
assert_type(classifier.explain(X), bc.Explanation)

regressor = bc.BoostRegressor(learning_rate=0.1).fit(X, y)
assert_type(regressor.predict(X), NDArray[np.float64])
assert_type(regressor.predict_interval(X), NDArray[np.float64])
assert_type(regressor.staged_predict(X), Iterator[NDArray[np.float64]])
assert_type(regressor.feature_importances_, NDArray[Any])
assert_type(regressor.n_iter_, int)

assert_type(bc.AdaBoostClassifier().fit(X, y).predict_proba(X), NDArray[np.float64])
assert_type(bc.LGBMClassifier(num_leaves=7).fit(X, y), bc.LGBMClassifier)
assert_type(bc.XGBRegressor(max_depth=2).fit(X, y), bc.XGBRegressor)
assert_type(bc.CatBoostRegressor(depth=2).fit(X, y), bc.CatBoostRegressor)

# Strict checking reports an ignore that is not needed, so this mistake must be caught.
bc.BoostRegressor(max_bins=[255])  # type: ignore[arg-type]
