import json

import numpy as np
import pytest
from old_releases import DIRECTORY, ROWS

import boostcore

EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_predictions_match_original_release(name):
    model, expected = boostcore.load(DIRECTORY / name), np.array(EXPECTED[name])
    actual = getattr(model, "predict_proba", model.predict)(ROWS)
    actual = actual[:, 1] if actual.ndim > expected.ndim else actual
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-6)


def test_parallel_trees_are_counted_without_their_parameter():
    assert boostcore.load(DIRECTORY / "xgboost-1.2.1-parallel.json").best_iteration == 1


def test_legacy_estimator_labels_and_missing_are_imported(tmp_path):
    document = json.loads((DIRECTORY / "xgboost-1.2.1-dart.json").read_text())
    attributes = {"classes_": ["no", "yes"], "missing": -999.0, "type": "XGBClassifier"}
    document["learner"]["attributes"]["scikit_learn"] = json.dumps(attributes)
    (tmp_path / "model.json").write_text(json.dumps(document))
    model = boostcore.load(tmp_path / "model.json")
    rows = np.nan_to_num(ROWS, nan=-999)
    expected = np.array(EXPECTED["xgboost-1.2.1-dart.json"])
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], expected, 1e-5)
    assert np.array_equal(model.predict(rows), np.where(expected > 0.5, "yes", "no"))
