"""A `Trainer` is stepped directly, without an estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from boostcore._boosting.config import BoosterConfig
from boostcore._boosting.trainer import Trainer
from boostcore._boosting.training_config import HOLDOUT_NAME, TrainingConfig
from boostcore._data.dataset import Dataset
from boostcore._data.folds import Fold
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._model.predictor import Predictor
from boostcore._objectives.regression import SquaredError
from boostcore._runtime.threads import SERIAL_POOL

ROW_COUNT, COLUMN_COUNT, LEARNING_RATE = 400, 3, 0.25
BOOSTER_CONFIG = BoosterConfig(
    n_rounds=10,
    learning_rate=LEARNING_RATE,
    tree_params=TreeParams(is_leafwise=True, max_leaves=4),
    split_params=SplitParams(),
    max_bins=255,
    seed=0,
)


def create_step_dataset(seed):
    """Return rows whose target is the sign of column 0, so one split fits it exactly."""
    X = np.random.default_rng(seed).normal(size=(ROW_COUNT, COLUMN_COUNT))
    X[:, 0] = np.resize([-1.0, 1.0], ROW_COUNT)
    return Dataset([X], None, X[:, 0].copy(), None)


def create_trainer(config, train_set, eval_sets):
    category_counts = np.full(COLUMN_COUNT, -1)
    return Trainer(config, SquaredError(), train_set, category_counts, eval_sets, SERIAL_POOL)


def predict_scores(ensemble, dataset):
    return Predictor(ensemble).predict_scores(dataset.table(), SERIAL_POOL)


def test_update_shrinks_residuals_by_learning_rate():
    eval_set = create_step_dataset(1)
    trainer = create_trainer(
        TrainingConfig([BOOSTER_CONFIG]), create_step_dataset(0), {"eval": eval_set}
    )
    for round_count in range(1, 6):
        trainer.update()
        expected = eval_set.y * (1 - (1 - LEARNING_RATE) ** round_count)
        assert trainer.n_rounds == round_count
        assert_allclose(trainer.get_eval_scores()["eval"][0], expected, rtol=1e-6)
        assert_allclose(predict_scores(trainer.get_ensemble(), eval_set)[0], expected, rtol=1e-6)


def test_finish_truncates_to_earlier_round():
    train_set = create_step_dataset(0)
    trainer = create_trainer(TrainingConfig([BOOSTER_CONFIG]), train_set, {})
    trainer.update()
    expected = predict_scores(trainer.get_ensemble(), train_set)
    trainer.update()
    (ensemble,) = trainer.finish(1)
    assert_array_equal(predict_scores(ensemble, train_set), expected)


@pytest.mark.parametrize("changed_fold", [0, 1])
def test_holdout_scores_do_not_depend_on_own_fold_targets(changed_fold):
    halves = np.split(np.arange(ROW_COUNT), 2)
    folds = [Fold(train=halves[1], holdout=halves[0]), Fold(train=halves[0], holdout=halves[1])]
    scores = []
    for target_shift in (0, 100):
        train_set = create_step_dataset(0)
        train_set.y[halves[changed_fold]] += target_shift * train_set.y[halves[changed_fold]]
        trainer = create_trainer(
            TrainingConfig([BOOSTER_CONFIG] * 2, folds), train_set, {HOLDOUT_NAME: train_set}
        )
        trainer.update()
        scores.append(trainer.get_eval_scores()[HOLDOUT_NAME][0])
    changed, other = halves[changed_fold], halves[1 - changed_fold]
    assert_allclose(scores[1][changed], scores[0][changed], rtol=1e-6)
    assert_allclose(scores[1][other], 101 * scores[0][other], rtol=1e-6)
