import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import fivefold as ff
from fivefold.budget import Budget
from fivefold.budget.loops import paced_step_fractions
from fivefold.checks.entities import estimate_rows_per_value
from fivefold.encoding import Crosses, TargetEncoder
from fivefold.folds import Fold
from fivefold.learners.trees import BoostedTrees, BoostingRun
from fivefold.out_of_core.batch_encoding import BatchEncoder
from fivefold.out_of_core.parsing import Batch
from fivefold.out_of_core.spool import RowBlock, Spool
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(1, 9))
def test_a_spools_batches_hold_each_row_once(sizes, count):
    spool, ends = Spool(), np.cumsum(sizes)
    for end, size in zip(ends, sizes, strict=True):
        y = np.arange(end - size, end)
        values = np.outer(y, [1, 2]).astype(np.float32 if size % 2 else float)
        spool.append(RowBlock({"y": y, "values": values}, pl.DataFrame({"0": y.astype(str)})))
    batches = [spool.read_batch(k, count) for k in range(count)]
    assert [len(one) for one in batches] == [spool.batch_size(k, count) for k in range(count)]
    assert sorted(
        np.concatenate([one.feature_target_and_fold_arrays["y"] for one in batches])
    ) == list(range(ends[-1]))
    for one in batches:
        assert_array_equal(
            one.feature_target_and_fold_arrays["values"][:, 1],
            2 * one.feature_target_and_fold_arrays["y"],
        )
        assert_array_equal(one.texts["0"].cast(int), one.feature_target_and_fold_arrays["y"])
    spool.close()


@pytest.mark.parametrize("forward", [False, True])
@pytest.mark.parametrize("step", [TargetEncoder(), Crosses(2)], ids=repr)
def test_totals_over_batches_give_what_the_step_does_on_all_the_rows_at_once(step, forward):
    rng, count = np.random.default_rng(0), 3000
    levels, part = rng.integers(8, size=(count, 2)), rng.integers(5 + forward, size=count)
    columns = tuple(Column(name, "category", tuple("abcdefgh")) for name in "uv")
    rows, every = Rows(columns, 1.0 * levels), np.arange(count)
    weights = rng.uniform(0.5, 2, count) if isinstance(step, TargetEncoder) else np.ones(count)
    targets = Targets(levels.sum(axis=1) % 2 + rng.normal(size=count), weights / weights.mean())
    others = (lambda k: part < k) if forward else (lambda k: part != k)
    inner = tuple(Fold(every[others(k)], every[part == k]) for k in range(forward, 5 + forward))
    [(block, expected)] = step.fit(rows, targets, inner)

    encoder = BatchEncoder.fit_on_sample(
        [step], rows, targets, Fold(every, every, inner), every, forward
    )
    batches = [Batch(rows[s], targets[s], part[s], s, s) for s in np.array_split(every, 7)]
    totals = encoder.new_zeroed_target_sums()
    for batch in batches:
        encoder.add_to_target_sums(totals, batch, batch.targets)
    encoder = encoder.with_recomputed_target_means(totals, rows)
    assert_allclose(encoder.encoding(rows), block(rows), atol=1e-5)
    assert_allclose(np.vstack(list(map(encoder, batches))), expected, atol=1e-5)


def test_trees_on_batches_are_those_on_the_whole_matrix():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(1800, 4)).astype(np.float32)
    y, weights = np.digitize(Z[:, 0] * Z[:, 1], [-0.3, 0.3]), np.tile([0.5, 1.5], 900)
    trees = BoostedTrees(loss=ff.losses.CrossEntropy(), rounds=5)
    expected = trees.fit_encoded(Z, y, weights).predict_encoded(Z, "scores")
    trees = BoostedTrees(loss=ff.losses.CrossEntropy()).with_classes_and_outputs(y)
    parts = np.split(np.arange(1800), [500, 500, 1100])
    batches = ((Z[some], y[some], weights[some]) for some in parts)
    boosting = BoostingRun(
        trees, *trees.binned_dataset_from_batches(Z, list(map(len, parts)), batches), None
    )
    grown = trees.with_added_trees(2, boosting.boost_more_rounds(2)).with_added_trees(
        5, boosting.boost_more_rounds(3)
    )
    assert_allclose(grown.predict_encoded(Z, "scores"), expected, atol=1e-6)


def test_a_linear_model_on_batches_reaches_scikit_learns_optimum():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(20_000, 3))
    y = 1 * (Z @ [1, -2, 0] + 0.5 + rng.logistic(size=len(Z)) > 0)
    optimizer = ff.optimizers.Adam(ff.optimizers.CosineDecay(0.05), 256)
    learner = ff.Learner(loss=ff.losses.CrossEntropy(), optimizer=optimizer)
    steps = enumerate(paced_step_fractions(40, Budget()))
    parts = ((Z[k % 10 :: 10], y[k % 10 :: 10], None, *stretch) for k, stretch in steps)
    *_, last = learner.fit_batches(Z[:50], y[:50], parts)
    assert_allclose(last.coef_, LogisticRegression(C=1e9).fit(Z, y).coef_, atol=0.02)


def test_stretches_cover_the_run_in_fewer_steps_when_time_is_short():
    assert_allclose(
        list(paced_step_fractions(4, Budget())), [(0, 0.25), (0.25, 0.5), (0.5, 0.75), (0.75, 1)]
    )
    assert list(paced_step_fractions(4, Budget(deadline=0))) == [(0, 0.25), (0.25, 1)]


@pytest.mark.parametrize("each", [1, 3, 40])
def test_rows_for_each_value_are_estimated_from_a_sample(each):
    sizes = np.random.default_rng(0).binomial(each, 0.05, 400_000 // each)
    assert estimate_rows_per_value(sizes[sizes > 0], 0.05) == pytest.approx(each, rel=0.12)
