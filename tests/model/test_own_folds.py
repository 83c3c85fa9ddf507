"""The user's own folds, and the gap before each held-out part."""

import shlex
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import problem_of
from sklearn import model_selection as sk
from typer.testing import CliRunner

import fivefold as ff
from fivefold.cli.commands import app
from fivefold.folds import SplitDesign, cross_validation_folds, hold_out
from fivefold.report.wording import command_to_repeat_fit

QUICK = {"trials": 1, "families": "linear", "threads": 1}
RNG = np.random.default_rng(0)
DAYS, X = RNG.permutation(200), RNG.standard_normal(200)
TABLE = pl.DataFrame(
    {
        "x": X,
        "n": DAYS,
        "day": [date(2024, 1, 1) + timedelta(int(n)) for n in DAYS],
        "shop": RNG.choice(list("abcdefghijkl"), 200),
        "part": RNG.integers(-1, 3, 200),
        "y": np.where(X + RNG.standard_normal(200) > 0, "yes", "no"),
    }
)


def split(table=TABLE, **given):
    """The sealed problem, and its folds."""
    problem = problem_of(table, **given)
    return problem, problem.folds


def codes(sealed):
    return {notice.code for notice in sealed.notices}


def test_a_splitter_gets_the_training_rows_and_their_groups():
    sealed, folds = split(folds=sk.GroupKFold(3), group="shop")
    rows = TABLE[np.setdiff1d(np.arange(200), sealed.test_positions)]
    expected = sk.GroupKFold(3).split(rows, groups=rows["shop"].to_numpy())
    for fold, (train, held) in zip(folds, expected, strict=True):
        assert (list(fold.train), list(fold.held)) == (list(train), list(held))
        shops = rows["shop"][train]
        assert fold.inner
        assert all(not set(shops[part.train]) & set(shops[part.held]) for part in fold.inner)
    assert "folds_overlap" not in codes(sealed)


def test_a_splitter_sees_rows_in_order_of_time():
    sealed, folds = split(folds=sk.TimeSeriesSplit(3), time="day", gap="5d")
    days = DAYS[sealed.train.positions]
    assert [days[fold.held].min() - days[fold.train].max() for fold in folds] == [6, 6, 6]
    assert "folds_overlap" not in codes(sealed)


@pytest.mark.parametrize("role", [{"group": "shop"}, {"time": "day"}], ids=str)
def test_folds_that_break_a_role_are_warned_of(role):
    assert "folds_overlap" in codes(split(folds="part", **role)[0])


def test_a_column_numbers_the_folds_and_is_no_feature(tmp_path):
    sealed, folds = split(folds="part")
    parts = TABLE["part"][sealed.train.positions]
    assert [set(parts[fold.held]) for fold in folds] == [{0}, {1}, {2}]
    assert all(len(fold.train) + len(fold.held) == len(parts) for fold in folds)
    ff.fit(TABLE, "y", folds="part", **QUICK).save(tmp_path / "model.ff")
    model = ff.load(tmp_path / "model.ff")
    assert (model.summary["folds"], model.summary["columns"]["part"]) == (3, "ignored")
    assert model.evaluate(TABLE.drop("part")) == model.evaluate(TABLE)


@pytest.mark.parametrize(
    "splitter",
    [
        sk.ShuffleSplit(1),
        sk.ShuffleSplit(4, test_size=1),
        sk.RepeatedStratifiedKFold(n_splits=2, n_repeats=3),
    ],
    ids=["once", "single rows", "repeated"],
)
def test_rows_may_be_held_out_often_or_never_and_the_line_repeats_the_run(splitter):
    model = ff.fit(TABLE, "y", folds=splitter, test_size=0, **QUICK)
    assert model.summary["folds"] == splitter.get_n_splits()
    mistakes = model._single_target().evidence.value.mistakes.positions
    assert len(set(mistakes)) == len(mistakes) > 0
    again = eval(
        command_to_repeat_fit(model._single_target().summary),
        {"ff": ff, "table": TABLE, **vars(sk)},
    )
    assert (again.predict_proba(TABLE) == model.predict_proba(TABLE)).all()


@pytest.mark.parametrize(
    ("time", "gap"),
    [
        ("day", "14d"),
        ("day", "1 week 7 Days"),
        ("day", "336h"),
        ("day", timedelta(14)),
        ("day", pd.Timedelta(weeks=2)),
        ("day", np.timedelta64(14, "D")),
        ("n", 14),
        ("n", "14.0"),
    ],
    ids=str,
)
def test_the_gap_is_left_out_before_every_held_part(time, gap):
    sealed, folds = split(time=time, gap=gap)
    days = DAYS[sealed.train.positions]
    leads = [DAYS[sealed.test_positions].min() - days.max()]
    for fold in folds:
        leads.append(days[fold.held].min() - days[fold.train].max())
        inner = days[fold.train]
        leads += [inner[part.held].min() - inner[part.train].max() for part in fold.inner]
    assert len(leads) > 10
    assert set(leads) == {15}


@settings(max_examples=25)
@given(seed=st.integers(0, 999), gap=st.floats(0.1, 30), groups=st.sampled_from([8, 10**9]))
def test_no_training_row_lies_in_a_gap(seed, gap, groups):
    rng = np.random.default_rng(seed)
    time = rng.integers(100, size=120) * 1.0
    design = SplitDesign(np.zeros(120, int), rng.integers(groups, size=120), time, embargo=gap)
    folds = hold_out(design, 0.2, rng), *cross_validation_folds(design, 3, rng)
    assert len(folds) > 1 and all(len(fold.train) for fold in folds)
    for fold in folds:
        assert (time[fold.train] < time[fold.held].min() - gap).all()


def test_the_gap_comes_before_your_own_test_too():
    early, late = TABLE.filter(pl.col("n") < 150), TABLE.filter(pl.col("n") >= 155)
    sealed, _ = split(early, test=late, time="day", gap="14d")
    assert early["n"][sealed.train.positions].max() == 140
    options = {"time": "day", "gap": "14d", "refit_all": True, "families": "knn", "trials": 1}
    [(learner, _)] = ff.fit(early, "y", test=late, folds=2, **options).learners
    assert len(learner.X_) == len(early) + len(late)


def test_the_command_in_the_report_repeats_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.with_columns(part=pl.col("n") // 40).write_csv("t.csv")
    model = ff.fit("t.csv", "y", folds="part", time="day", gap=timedelta(hours=36), **QUICK)
    words = shlex.split(command_to_repeat_fit(model._single_target().summary))[1:]
    assert CliRunner().invoke(app, [*words, "--out", "again.ff"]).exit_code == 0
    assert (ff.load("again.ff").predict_proba(TABLE) == model.predict_proba(TABLE)).all()


def test_a_journal_knows_its_folds_and_gap(tmp_path):
    same = {"journal": tmp_path / "j", "time": "n", "gap": 3, "folds": sk.TimeSeriesSplit(2)}
    ff.fit(TABLE, "y", **same, **QUICK)
    assert ff.fit(TABLE, "y", **same, **QUICK).summary["resumed_trials"] == 1
    for name, other in ("gap", 3.5), ("folds", sk.TimeSeriesSplit(2, max_train_size=50)):
        with pytest.raises(ff.InputError, match=f"{name} was"):
            ff.fit(TABLE, "y", **same | {name: other}, **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gap": "14d"}, "as time"),
        ({"gap": 14, "time": "day"}, "needs a unit"),
        ({"gap": "14d", "time": "n"}, "holds numbers"),
        ({"gap": "3m", "time": "day"}, "min, h, d, w, mo"),
        ({"gap": -1, "time": "n"}, "0 or more"),
        ({"gap": "1y", "time": "day"}, "before the test"),
        ({"gap": 190, "time": "n", "test_size": 0}, "before any fold"),
        ({"folds": "prat"}, "a count, a splitter or a column"),
        ({"folds": "y"}, "cannot also number"),
        ({"folds": "1"}, "at least 2"),
        ({"folds": sk.KFold}, "splitter like"),
        ({"folds": sk.GroupKFold(3)}, "as group"),
        ({"folds": sk.KFold(500)}, "cannot split the 160 training rows"),
        ({"folds": sk.PredefinedSplit(DAYS % 2)}, "cannot split the 160 training rows"),
        ({"folds": sk.LeavePOut(5)}, "over 200"),
        ({"folds": "one", "table": TABLE.with_columns(one=1)}, "gives no fold"),
    ],
)
def test_what_cannot_be_split_is_refused(options, message):
    with pytest.raises(ff.InputError, match=message):
        split(**options)
