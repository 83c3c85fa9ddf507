"""A model knows the rows that it was trained on, and leaves them out of a score."""

import warnings

import numpy as np
import polars as pl
import pytest
from frames import mixed
from hypothesis import given, settings
from hypothesis import strategies as st

import fivefold as ff
from fivefold.fitted.training_hashes import TrainingHashes, row_hashes
from fivefold.folds import SplitDesign
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets

QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1}
OLD, NEW = mixed("regression"), mixed("regression", 100, seed=1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    ff.fit(OLD, "y", **QUICK).save(path := tmp_path_factory.mktemp("m") / "m.ff", rows=False)
    return ff.load(path)


def test_they_are_left_out_and_counted(model):
    with pytest.warns(UserWarning, match="^240 of the 400 rows were trained on"):
        scores = model.evaluate(pl.concat([OLD, NEW]))
    assert scores == model.evaluate(pl.concat([OLD[model.test_rows], NEW]))
    every = model.evaluate(OLD, training_rows=True)["mae"]["value"]
    assert every == pytest.approx(np.abs(model.predict(OLD) - OLD["y"].to_numpy()).mean())


def test_they_are_known_in_any_format_and_order(model, tmp_path):
    trained = OLD[np.delete(np.arange(300), model.test_rows)].reverse()
    trained.write_csv(path := tmp_path / "t.csv")
    single = trained.cast({pl.Float64: pl.Float32}).select(reversed(OLD.columns))
    for rows in (path, single, trained.to_pandas(), trained.row(0, named=True)):
        with pytest.raises(ff.InputError, match=r"rows were trained on.*training_rows=True"):
            model.evaluate(rows)


def test_compare_leaves_out_those_of_either_model(model):
    other = ff.fit(NEW, "y", test_size=0, **QUICK)
    with pytest.warns(UserWarning, match="^340 of the 400 rows were trained on"):
        found = ff.compare(model, other, pl.concat([OLD, NEW]))
    assert found == ff.compare(model, other, OLD[model.test_rows])
    stated = model.summary["test"]["scores"]["rmse"]["value"] - other.summary["estimate"]["value"]
    assert (found["rmse"]["expected"], found["mae"]["expected"]) == (stated, None)
    trained = OLD[np.delete(np.arange(300), model.test_rows)]
    with pytest.raises(ff.InputError, match="All 340 rows were trained on"):
        ff.compare(model, other, pl.concat([trained, NEW]))


def known(old, new):
    """Each table's last column is its target."""

    def rows(table):
        return Rows(tuple(Column(str(j), "number") for j in table[0, :-1]), table[:, :-1])

    design = SplitDesign(np.zeros(len(old), int), np.arange(len(old)))
    return TrainingHashes.from_rows(
        rows(old), Targets(old[:, -1]), design
    ).trained_mask_and_new_outcome_count(rows(new), new[:, -1], None)


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from([30, 400, 3000]))
def test_rows_that_repeat_by_chance_stay(seed, columns, rows):
    table = np.random.default_rng(seed).binomial(3, 0.3, (rows + 1000, columns + 1)).astype(float)
    assert not known(table[:rows], table[rows:])[0].any()


def test_among_few_levels_a_measured_target_tells_the_rows_apart():
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.integers(3, size=(900, 2)), rng.standard_normal(900)])
    assert known(table[:500], table[450:])[0].tolist() == [True] * 50 + [False] * 400


def test_known_subjects_with_new_outcomes_stay_but_corrected_rows_do_not():
    rng = np.random.default_rng(0)
    old = np.column_stack([rng.standard_normal((500, 3)), rng.integers(2, size=500)])
    later, corrected = old.copy(), old.copy()
    later[:75, -1], corrected[:3, -1] = 1 - old[:75, -1], 1 - old[:3, -1]
    mask, count = known(old, later)
    assert not mask.any() and count == 500
    assert known(old, np.vstack([old, later]))[0].tolist() == [True] * 500 + [False] * 500
    assert known(old, corrected)[0].all()


def test_a_repeat_at_a_later_time_is_a_new_row():
    table = OLD.drop("due").with_columns(week=pl.int_range(300) // 10)
    model = ff.fit(table, "y", time="week", **QUICK)
    with pytest.raises(ff.InputError, match="All 300 rows"):
        model.evaluate(table)
    with warnings.catch_warnings(action="error"):
        model.evaluate(table.with_columns(pl.col("week") + 30))
    with pytest.warns(UserWarning, match="290 rows are from before the last training row"):
        model.evaluate(table.with_columns(pl.col("a") + 0.001))


def test_the_hash_is_part_of_the_format():
    columns = Column("x", "number"), Column("day", "date"), Column("note", "text")
    values = np.array([[-0.0, 1.7e9, 0], [0.0, 1.7e9 + 1, 0], [np.nan] * 3])
    rows = Rows(columns, values, np.array(["déjà vu"], object))
    assert row_hashes(rows, np.array([1, 1, 0])).tolist() == [
        0x892FF5A7172A5CF,
        0x89ECBA1C5322A5CF,
        0x618F0044AAD00000,
    ]


@pytest.mark.parametrize("cell", ["{}", "the order {} came late, and the box was torn"])
def test_one_column_that_never_repeats_is_enough(cell):
    cells = [cell.format(n * 37 % 1009) for n in range(200)]
    table = pl.DataFrame({"x": cells, "y": np.arange(200) % 2})
    model = ff.fit(table, "y", kinds={"x": "text" if " " in cell else "number"}, **QUICK)
    with pytest.warns(UserWarning, match="^160 of the 200 rows"):
        model.evaluate(table)
