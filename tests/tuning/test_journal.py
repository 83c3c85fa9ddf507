import os
from dataclasses import replace

import polars as pl
import pytest
from filelock import FileLock
from frames import codes, mixed
from numpy.testing import assert_array_equal

import fivefold as ff
from fivefold.tables import Schema

OPTIONS = {"target": "y", "families": "linear,knn"}


@pytest.fixture
def journal(tmp_path):
    ff.fit(mixed(), trials=3, journal=tmp_path / "search.journal", **OPTIONS)
    return tmp_path / "search.journal"


def test_a_larger_count_extends_a_search_and_a_torn_record_is_dropped(journal):
    journal.write_bytes(journal.read_bytes()[:-10])
    extended = ff.fit(mixed(), trials=11, journal=journal, **OPTIONS)
    assert (extended.summary["resumed_trials"], extended.summary["trials"]) == (2, 11)
    assert_array_equal(
        extended.predict_proba(mixed()),
        ff.fit(mixed(), trials=11, **OPTIONS).predict_proba(mixed()),
    )
    assert ff.fit(mixed(), trials=11, journal=journal, **OPTIONS).summary["resumed_trials"] == 11


def test_a_budget_keeps_the_trials_of_a_journal(journal):
    summary = ff.fit(mixed(), budget=1e-6, journal=journal, **OPTIONS).summary
    assert summary["resumed_trials"] == summary["trials"] == 3


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (mixed(seed=1), {}, "training rows differ"),
        (mixed(), {"metric": "f1"}, "metric was 'auc' and is now 'f1'"),
    ],
)
def test_a_journal_of_another_search_is_refused_and_left_alone(journal, frame, options, message):
    before = journal.read_bytes()
    with pytest.raises(ff.InputError, match=message):
        ff.fit(frame, trials=3, journal=journal, **OPTIONS, **options)
    assert journal.read_bytes() == before


@pytest.mark.parametrize(
    "damage", [lambda b: b"my notes\n", lambda b: b[:2000] + b"!!!!" + b[2004:]]
)
def test_other_files_and_damage_in_the_middle_are_refused_and_left_alone(journal, damage):
    journal.write_bytes(content := damage(journal.read_bytes()))
    with pytest.raises(ff.InputError, match=r"not a file that fivefold saved|damaged"):
        ff.fit(mixed(), trials=3, journal=journal, **OPTIONS)
    assert journal.read_bytes() == content


def test_a_table_given_as_the_journal_is_refused_with_no_lock_beside_it(tmp_path):
    (table := tmp_path / "other.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ff.InputError, match="not a file that fivefold saved"):
        ff.fit(mixed(), trials=1, journal=table, **OPTIONS)
    assert list(tmp_path.iterdir()) == [table]


def test_two_runs_cannot_share_a_journal(journal):
    with FileLock(f"{journal}.lock"), pytest.raises(ff.InputError, match="Another run"):
        ff.fit(mixed(), trials=3, journal=journal, **OPTIONS)


def test_a_full_disk_is_told_and_loses_nothing(journal, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(ff.InputError, match="No space left"):
        patch.setattr(os, "fsync", full)
        ff.fit(mixed(), trials=5, journal=journal, **OPTIONS)
    assert ff.fit(mixed(), trials=5, journal=journal, **OPTIONS).summary["resumed_trials"] >= 3


def test_a_search_resumes_with_the_problem_that_it_began_with(tmp_path, monkeypatch):
    mixed().write_csv(path := tmp_path / "table.csv")
    options = OPTIONS | {"journal": tmp_path / "search.journal", "trials": 2}
    first = ff.fit(path, **options)
    guesses = "tables.reader._choose_reader", "problem.sealing.read_target_column"
    monkeypatch.setattr("fivefold.tables.schema.is_identifier", lambda cells, _: cells.name == "a")
    for guess in (
        *guesses,
        "problem.splitting._draw_train_test_positions",
        "problem.folding._draw_folds",
    ):
        monkeypatch.setattr(f"fivefold.{guess}", None)
    resumed = ff.fit(path, **options)
    assert resumed.summary["resumed_trials"] == 2
    assert_array_equal(resumed.test_rows, first.test_rows)
    assert_array_equal(resumed.predict_proba(path), first.predict_proba(path))


def test_the_same_cells_read_otherwise_start_again_from_the_journal_s_settings(
    journal, monkeypatch
):
    before, rows = journal.read_bytes(), Schema.to_rows

    def corrected(schema, table, lookups=None):
        return rows(schema, replace(table, frame=table.frame.with_columns(-pl.col("a"))))

    monkeypatch.setattr(Schema, "to_rows", corrected)
    monkeypatch.setattr("fivefold.tuning.schedule.Schedule.propose", None)
    for resumed, trials in ((0, 2), (2, 3)):
        model = ff.fit(mixed(), trials=trials, journal=journal, **OPTIONS)
        assert (model.summary["resumed_trials"], model.summary["trials"]) == (resumed, trials)
        assert ("journal_restarted" in codes(model)) == (not resumed)
        assert before in journal.read_bytes()
