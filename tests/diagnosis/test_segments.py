from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from diagnosis.studies import study_of
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor

from fivefold.diagnosis.segments import Condition, _row_bins_and_candidate_conditions, weak_segments
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tasks import Binary, Regression

NUMBERS = tuple(Column(f"x{j}", "number") for j in range(8))


@cache
def some_inputs():
    return study_of(DummyRegressor(), np.zeros((50, 1)), np.arange(50.0))


def segments(rows, y, task=None, clusters=None, weights=None, tested=True):
    """Of a model that always says 0. With a test, that is the last third of the rows."""
    clusters = np.arange(len(y)) if clusters is None else clusters
    held = HeldOutPredictions(task or Regression(), Targets(y, weights), np.zeros(len(y)), clusters)
    first, last = np.split(np.arange(len(y)), [2 * len(y) // 3 * tested])
    out_of_fold = (first, held[first]) if tested else None
    inputs = replace(
        some_inputs(),
        training_rows=rows,
        evaluation_predictions=held[last],
        evaluation_rows=rows[last],
        oof_indices_and_predictions=out_of_fold,
    )
    return weak_segments(inputs, list(range(len(rows.columns))))


def test_a_planted_range_is_found_once_and_measured_on_the_test_rows():
    rng = np.random.default_rng(0)
    X, weights = rng.integers(10, size=(3000, 8)).astype(float), rng.uniform(0.5, 2, 3000)
    X[:, 5] = X[:, 2] + 100  # which tells the same story
    y = rng.normal(size=3000) * np.where(X[:, 2] >= 8, 3, 1)
    [found] = segments(Rows(NUMBERS, X), y, weights=weights)
    assert found.condition == Condition("x2", "number", low=8)
    inside, errors, weights = X[2000:, 2] >= 8, np.abs(y[2000:]), weights[2000:]
    assert found.rows == inside.sum()
    assert found.share == pytest.approx(np.average(inside, weights=weights))
    assert found.error == pytest.approx(np.average(errors[inside], weights=weights[inside]))
    assert found.elsewhere == pytest.approx(np.average(errors[~inside], weights=weights[~inside]))


@pytest.mark.parametrize("tested", [True, False])
def test_a_level_and_missing_cells_are_found_for_classes(tested):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(5, size=4000), rng.normal(size=4000)])
    X[rng.random(4000) < 0.1, 1] = np.nan
    y = (rng.random(4000) < 0.1 + 0.2 * (X[:, 0] == 3) + 0.4 * np.isnan(X[:, 1])).astype(int)
    rows = Rows((Column("shop", "category", tuple("abcde")), Column("age", "number")), X)
    found = [segment.condition for segment in segments(rows, y, Binary(), tested=tested)]
    assert found == [Condition("age", "missing"), Condition("shop", "level", "d")]


@pytest.mark.parametrize("kind", ["heavy tails", "mostly wrong", "groups"])
def test_noise_is_seldom_called_a_weakness(kind):
    """At the stated level of 5%, more than 5 alarms in 40 has a chance of 1.4%."""
    alarms = 0
    for seed in range(40):
        rng, groups = np.random.default_rng(seed), np.arange(900) // 10
        X, y, task, clusters = rng.normal(size=(900, 8)), rng.lognormal(0, 1.5, 900), None, None
        if kind == "mostly wrong":
            y, task = (rng.random(900) < 0.7).astype(int), Binary()
        if kind == "groups":
            X, y, clusters = X[groups], rng.normal(size=90)[groups], groups
        alarms += bool(segments(Rows(NUMBERS, X), y, task, clusters, tested=seed % 2 == 0))
    assert alarms <= 5


def test_a_weakness_that_the_test_does_not_bear_out_is_not_named():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 8))
    y = rng.normal(size=3000) * np.where((X[:, 0] > 1) & (np.arange(3000) < 2000), 5, 1)
    assert segments(Rows(NUMBERS, X), y) == ()


@settings(max_examples=25, derandomize=True)
@given(st.lists(st.sampled_from([np.nan, 0, 1]) | st.floats(-1e38, 1e38), min_size=1, max_size=60))
def test_a_condition_holds_for_just_the_rows_of_its_bins(values):
    rows = Rows(NUMBERS[:1], np.array(values, float)[:, None])
    bins, candidates = _row_bins_and_candidate_conditions(rows, 0)
    for condition, run in candidates:
        assert (condition.row_mask(rows) == ((run.start <= bins) & (bins < run.stop))).all()
