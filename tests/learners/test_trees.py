from contextlib import nullcontext

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose

from fivefold import losses
from fivefold.kernels.forest import Forest
from fivefold.kernels.linked_forest import LinkedForest, avoiding_numba
from fivefold.learners.trees import BoostedTrees, _thread_count, parse_lightgbm_trees

EXTRA = {"bagging_fraction": 0.6, "bagging_freq": 1, "extra_trees": True}


def table(rows=900):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal((rows, 3)), rng.integers([4, 70], size=(rows, 2))])
    signal = X[:, 0] * X[:, 1] + np.sin(X[:, 4]) + (X[:, 3] == 2)
    X[rng.random(rows) < 0.1, 0] = np.nan
    return X.astype(np.float32), signal


def with_hard_rows(X, forest):
    """More rows: at every split point, and with gaps where training had none."""
    hard = X[np.arange(len(forest.column)) % len(X)]
    numeric = np.flatnonzero(~np.isnan(forest.threshold))
    hard[numeric, forest.column[numeric]] = forest.threshold[numeric]
    above, gaps = hard.copy(), X.copy()
    above[:, :3], gaps[:, 1] = np.nextafter(hard[:, :3].clip(max=1e30), np.float32(np.inf)), np.nan
    rows = np.vstack([X, hard, above, gaps])
    return np.where(np.abs(rows) < 1e-30, 0, rows)  # LightGBM reads these as zero


@pytest.mark.parametrize("classes", [0, 3])
def test_the_kernel_gives_lightgbm_s_own_predictions(classes):
    X, signal = table()
    settings = {"verbosity": -1, "min_data_per_group": 5, "cat_smooth": 1, "num_threads": 1}
    settings |= {"objective": "multiclass", "num_class": 3} if classes else {}
    y = np.digitize(signal, [-0.3, 0.8]) if classes else signal
    booster = lightgbm.train(settings, lightgbm.Dataset(X, y, categorical_feature=[3, 4]), 15)
    forest = parse_lightgbm_trees(booster.model_to_string())
    assert forest.levels[:, 1:].any()
    rows = with_hard_rows(X, forest)
    expected = booster.predict(rows, raw_score=True).reshape(len(rows), -1)
    assert_allclose(forest(rows, classes or 1), expected, atol=1e-5)


@pytest.mark.parametrize("settings", [{}, EXTRA], ids=["boosted", "extra"])
@pytest.mark.parametrize("loss", ["Squared", "Poisson", "CrossEntropy"])
def test_each_stage_is_the_fit_of_that_many_rounds(loss, settings):
    X, signal = table()
    y = (signal > 0) * 1 if loss == "CrossEntropy" else np.abs(signal)
    trees = BoostedTrees(loss=getattr(losses, loss)(), categories=2, settings=settings)
    objective = {"Squared": "l2", "Poisson": "poisson", "CrossEntropy": "binary"}[loss]
    for stage in list(trees.staged_fits_on_binned(trees.binned_dataset(X, y, None), y, [3, 8])):
        own = {"objective": objective, "seed": 0, "verbosity": -1, "num_threads": 1} | settings
        booster = lightgbm.train(own, trees.binned_dataset(X, y, None), stage.rounds)
        assert_allclose(stage.predict_encoded(X, "probabilities"), booster.predict(X), atol=1e-5)


def test_columns_that_cannot_be_split_give_the_mean():
    y = np.arange(10.0)
    trees = BoostedTrees(rounds=3).fit_encoded(np.zeros((10, 1), np.float32), y, None)
    assert_allclose(trees.predict_encoded(np.ones((2, 1)), "predictions"), y.mean())


def test_a_small_table_gets_one_thread_however_many_are_allowed(monkeypatch):
    monkeypatch.setattr("fivefold.learners.trees.allowed_threads", lambda: 16)
    assert (_thread_count(500, 20), _thread_count(1_000_000, 50)) == (1, 16)


@pytest.mark.parametrize("way", [nullcontext, avoiding_numba], ids=["numba", "numpy"])
def test_walking_the_nodes_of_several_forests_gives_what_replaying_each_does(way):
    X, signal = table(300)
    settings = {"min_data_per_group": 5, "cat_smooth": 1, "min_data_in_leaf": 5}
    numbers = BoostedTrees(rounds=4, categories=2, settings=settings).fit_encoded(X, signal, None)
    classes = BoostedTrees(loss=losses.CrossEntropy(), rounds=2, categories=2, settings=settings)
    classes.fit_encoded(X, np.digitize(signal, [-0.3, 0.8]), None)
    forests = [(Forest.constant(np.array([2.5])) + numbers.forest_, 1), (classes.forest_, 3)]
    assert numbers.forest_.levels[:, 1:].any()
    rows, backwards = with_hard_rows(X, numbers.forest_), np.arange(5)[::-1]
    nodes = LinkedForest.from_forests(
        [(forest, outputs, backwards) for forest, outputs in forests], 5
    )
    with way():
        sums = nodes(np.ascontiguousarray(rows[:, backwards]))
    assert_allclose(sums, np.hstack([forest(rows, k) for forest, k in forests]), atol=1e-12)
