import warnings

import numpy as np
import polars as pl
import pytest
from frames import codes, noise

import fivefold as ff
from fivefold.options import Options
from fivefold.problem.sealing import build_sealed_problem, read_table_for_fit
from fivefold.tuning.journal import JournalHead, SearchSettings

QUICK = {"trials": 1, "families": "linear", "threads": 1}


def sealed(frame, settings=None, **options):
    options = Options(frame, "y", **options)
    return build_sealed_problem(
        read_table_for_fit(options), options, JournalHead(settings=settings or SearchSettings())
    )


def keys_in(frame, **options):
    return [
        n.columns for n in sealed(frame, **options).targets[0].notices if n.code == "repeated_key"
    ]


def customers(count=500, each=10, labels=2, slips=0.0, seed=0):
    """`who` has a random label of its own; with `labels` 0, a number."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.repeat(np.arange(count), each))
    own, other = (
        rng.integers(labels, size=n) if labels else rng.random(n) for n in (count, len(who))
    )
    y = np.where(rng.random(len(who)) < slips, other, own[who])
    return noise(len(who), 3, seed).with_columns(who=who, y=y)


WHO = pl.col("who")
SPELLINGS = {
    "whole": WHO * 7 + 1000,
    "float": WHO.sqrt(),
    "string": pl.format("c{}", WHO),
    "words": pl.format("The Firm{} Trading Company", WHO),
    "date": WHO.cast(pl.Date),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_key_of_any_type_that_gives_the_label_is_named(spelling):
    frame = customers().with_columns(who=SPELLINGS[spelling])
    (notice,) = (n for n in sealed(frame).targets[0].notices if n.code == "repeated_key")
    assert notice.columns == ("who",) and "group='who'" in notice.message
    assert not keys_in(frame, group="who")


@pytest.mark.parametrize(
    "shape",
    [{"count": 40}, {"count": 3000, "each": 2}, {"labels": 0}, {"labels": 5}, {"slips": 0.15}],
    ids=str,
)
def test_keys_of_other_shapes_are_named(shape):
    assert keys_in(customers(**shape)) == [("who",)]


def test_the_key_is_named_before_its_traits_and_explore_groups_by_it():
    frame = customers().with_columns(income=WHO.sin(), customer=WHO).drop("who")
    assert keys_in(frame, group=False) == [("customer",)]
    assert not keys_in(frame)  # which is then the group
    assert ff.explore(customers(), "y").summary["command"].endswith("--group who")


@pytest.mark.parametrize(
    "y", [WHO > 250, (WHO / 40).sin(), WHO // 50 % 2, pl.col("column_0") > 0], ids=range(4)
)
def test_a_measurement_that_repeats_is_no_key(y):
    assert not keys_in(customers().with_columns(y=y))


def test_a_category_of_few_levels_is_no_key():
    assert not keys_in(customers(count=12, each=100).with_columns(who=SPELLINGS["string"]))


def test_classes_that_cannot_reach_the_test_are_told():
    y = [f"common{n % 3}" for n in range(150)] + [f"single{n}" for n in range(150)]
    frame = noise(300).with_columns(y=pl.Series(y))
    (notice,) = (n for n in sealed(frame).targets[0].notices if n.code == "untested_classes")
    assert "too high: 50% of the rows" in notice.message
    assert "untested_classes" not in {n.code for n in sealed(frame[:151]).targets[0].notices}


def panel():
    frame = noise(3600).with_columns(who=np.arange(3600) // 12, month=np.arange(3600) % 12)
    return frame.with_columns(y=pl.col("column_0") + pl.col("column_1") + pl.col("y"))


def test_with_group_and_time_the_test_is_later_and_of_other_customers():
    frame = panel()
    found = sealed(frame, group="who", time="month")
    train, test = frame[found.train.positions], frame[found.test_positions]
    assert train["month"].max() < test["month"].min()
    assert not set(train["who"]) & set(test["who"])
    assert len(test) / (len(test) + len(train)) == pytest.approx(0.2, abs=0.03)
    assert len(train) > 0.4 * len(frame)


def test_the_model_of_a_panel_learns_from_the_rows_of_neither_side():
    options = {"group": "who", "time": "month", "trials": 1, "families": "knn", "threads": 1}
    model = ff.fit(panel(), "y", **options)
    assert (model.summary["folds"], codes(model)) == (5, set())
    assert len(model.learners[0][0].y_) == 3600


def test_one_moment_cannot_be_split_by_group_and_time():
    with pytest.raises(ff.InputError, match="the same time"):
        ff.fit(panel().with_columns(month=1), "y", group="who", time="month", **QUICK)


def test_format_1_holds_a_group_out_from_its_first_moment():
    frame = panel().with_columns(month=pl.col("month") + WHO)
    old = sealed(frame, settings=SearchSettings(by_first_moment=True), group="who", time="month")
    assert old.test_positions.tolist() == list(range(240 * 12, 3600))
    assert old.train.split_design.splits_groups_by_start


def test_columns_far_outside_their_training_range_are_named(tmp_path):
    frame = noise(400).with_columns(y=pl.col("column_0") + pl.col("y"))
    frame = frame.with_columns(pl.col("column_1", "column_2") / 10_000 + 5)
    ff.fit(frame, "y", **QUICK).save(tmp_path / "model.ff")
    model = ff.load(tmp_path / "model.ff")
    with pytest.warns(UserWarning, match="column_1.*column_2.* far outside") as caught:
        model.predict(frame.with_columns(column_1=6.0, column_2=4.0))
    assert "column_0" not in str(caught[0].message)
    one_odd_row = pl.when(pl.int_range(400) == 0).then(15.0).otherwise("column_0")
    with warnings.catch_warnings(action="error"):
        model.predict(frame.with_columns(column_0=one_odd_row))
        model.predict(frame[:0])


def test_a_subject_s_code_is_advised_in_place_of_a_measurement_of_it():
    frame = customers().with_columns(mean_rating=WHO.sin(), userId=WHO // 10).drop("who")
    assert keys_in(frame, group=False) == [("userId",)]
