import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from fivefold.folds import SplitDesign, cross_validation_folds, hold_out, subsample_training_rows


def random_design(seed, rows, groups, timed):
    rng = np.random.default_rng(seed)
    time = rng.integers(rows, size=rows) * 1.0 if timed else None
    return SplitDesign(rng.integers(3, size=rows), rng.integers(groups, size=rows), time), rng


def splits_of(design, rng):
    """Each split with the design of the rows it indexes: the test, the folds, the inner splits."""
    yield hold_out(design, 0.2, rng), design
    for fold in cross_validation_folds(design, 5, rng):
        yield fold, design
        for inner in fold.inner:
            yield inner, design[fold.train]


@given(st.integers(0, 999), st.integers(2, 80), st.integers(1, 200), st.booleans())
@example(0, 80, 200, False)
@example(0, 80, 200, True)
def test_no_split_parts_a_unit_or_looks_back(seed, rows, groups, timed):
    whole, rng = random_design(seed, rows, groups, timed)
    splits = list(splits_of(whole, rng))
    if len(set(whole.unit_ids)) >= 20:
        assert sum(bool(len(split.held) and len(split.train)) for split, _ in splits) > 5
    for split, design in splits:
        assert not set(design.unit_ids[split.train]) & set(design.unit_ids[split.held])
        if timed and len(split.held) and len(split.train):
            assert design.time[split.train].max() < design.time[split.held].min()


@given(st.integers(0, 999), st.integers(10, 80))
def test_folds_hold_each_row_once_and_share_out_each_class(seed, rows):
    rng = np.random.default_rng(seed)
    design = SplitDesign(rng.integers(3, size=rows), np.arange(rows))
    folds = cross_validation_folds(design, 5, rng)
    assert sorted(np.concatenate([fold.held for fold in folds])) == list(range(rows))
    counts = [np.bincount(design.strata[fold.held], minlength=3) for fold in folds]
    assert np.ptp(counts, axis=0).max() <= 1


def test_the_test_is_stratified_and_leaves_the_rarest_classes_to_train_on():
    strata = np.repeat([0, 1, 2, 3], [50, 45, 2, 1])
    split = hold_out(SplitDesign(strata, np.arange(98)), 0.2, np.random.default_rng(0))
    assert np.bincount(strata[split.held], minlength=4).tolist() == [10, 9, 0, 0]


def test_a_sample_keeps_every_class_and_the_held_rows():
    design, rng = (
        SplitDesign((np.arange(1000) % 400 == 0) * 1, np.arange(1000)),
        np.random.default_rng(0),
    )
    fold = cross_validation_folds(design, 5, rng)[0]
    sample = subsample_training_rows(fold, design, 50, rng)
    assert 50 <= len(sample.train) <= 52
    assert set(sample.train) <= set(fold.train)
    assert set(design.strata[sample.train]) == {0, 1}
    assert sample.held is fold.held


@given(st.integers(0, 999), st.integers(30, 80), st.integers(6, 24), st.integers(0, 3))
def test_groups_over_time_fill_every_fold_and_hold_no_row_twice(seed, groups, moments, stagger):
    units, rng = np.repeat(np.arange(groups), moments), np.random.default_rng(seed)
    design = SplitDesign(
        0 * units, units, np.tile(np.arange(moments), groups) + stagger * units * 1.0
    )
    folds = cross_validation_folds(design, 5, rng)
    held = np.concatenate([fold.held for fold in folds])
    assert len(folds) == 5 and len(set(held)) == len(held) > len(units) / 3
    test = hold_out(design, 0.2, rng)
    assert 0.15 < len(test.held) / (len(test.held) + len(test.train)) < 0.25
    assert design[test.held].bootstrap_cluster_ids().max() >= 3
