"""`check` is quiet on rows from the same source, and names what has changed."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from frames import FORMAT_1, mixed
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

import fivefold as ff
from fivefold.fitted.sketch import build_drift_histograms
from fivefold.model.column_shifts import BinComparison, _largest_shifts
from fivefold.tables.levels import hash_name
from fivefold.tables.rows import Column, Rows

QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1}
WORDS = [f"w{n}x" for n in range(60)]
pytestmark = pytest.mark.filterwarnings("ignore:.*(units|unseen)")


def table(rows=600, seed=0):
    """`mass` and `gain`, which is mostly 0, matter too. `idle` does not."""
    rng = np.random.default_rng([seed, 1])
    return mixed("regression", rows, seed).with_columns(
        mass=(mass := rng.uniform(50, 90, rows)),
        gain=(gain := rng.uniform(2, 4, rows) * (rng.random(rows) < 0.15)),
        idle=rng.standard_normal(rows),
        y=pl.col("y") + mass / 8 + gain,
    )


NEW = table(seed=1).drop("y")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "model.ff"
    ff.fit(table(), "y", **QUICK).save(path, rows=False)
    return ff.load(path)


@settings(max_examples=12)
@given(st.integers(1, 1000), st.sampled_from([1, 5, 40, 3000]))
def test_rows_from_the_same_source_raise_no_alarm(model, seed, rows):
    assert model.check(table(rows, seed))["drifted"] == []


CHANGES = {
    "mass": (pl.col("mass") * 2.2, "100% of values are above"),
    "gain": (pl.col("gain") * 2.2, "the commonest aside, are above"),
    "a": (pl.when(pl.int_range(600) % 2 == 0).then("a"), "50% of cells are missing, against 0%"),
    "colour": (pl.lit("red"), "100% of values are 'red'"),
    "till": ("new " + pl.col("till"), "100% of values are new levels"),
    "due": (pl.lit(None), "100% of cells are missing"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_the_one_column_that_changed_is_named(model, name):
    change, words = CHANGES[name]
    found = model.check(NEW.with_columns(change.alias(name)))
    assert found["drifted"] == [name] == list(found["columns"])[:1]
    assert words in found["columns"][name]["change"]
    assert json.loads(json.dumps(found, allow_nan=False)) == found


def test_a_change_is_weighed_by_importance_and_later_dates_are_none(model):
    later = pl.col("due") + pl.duration(days=2000)
    found = model.check(NEW.with_columns(pl.col("a", "idle") + 1, due=later))
    assert found["drifted"] == ["a"]
    assert found["columns"]["idle"]["distance"] > 0.3
    assert found["columns"]["due"]["change"] is None


def test_batches_and_dicts_give_what_the_frame_does(model, tmp_path, monkeypatch):
    monkeypatch.setattr("fivefold.tables.limits.BASE_BATCH_BYTES", 2**14)
    monkeypatch.setattr("fivefold.tables.batches._PREDICTION_BLOCK_ROWS", 32)
    (rows := NEW.with_columns(pl.col("a") + 1)).write_csv(path := tmp_path / "new.csv")
    assert model.check(path) == model.check(rows.to_dicts()) == model.check(rows)


@given(st.lists(st.integers(1, 300), min_size=4, max_size=4))
@settings(max_examples=20)
def test_a_change_counts_when_its_g_statistic_is_large_enough(counts):
    old, new = np.reshape(counts, (2, 2))
    g = chi2_contingency([old, new], False, "log-likelihood").statistic
    view = BinComparison(old, new, np.array([[True, False]]), 0, str)
    below, above = (
        [*_largest_shifts(view, 1, np.exp(-g / 2 + slack), 1)] for slack in (1e-6, -1e-6)
    )
    assert max((one.absolute_share_difference for one in below), default=0) == pytest.approx(
        abs(old[0] / old.sum() - new[0] / new.sum())
    )
    assert above == []


def test_rows_that_go_together_count_for_fewer():
    values = np.random.default_rng(0).standard_normal((100, 1)).repeat(10, axis=0)
    rows = Rows((Column("x", "number"),), values)
    [alone], [grouped] = (
        build_drift_histograms(rows, np.arange(1000) // size, {}) for size in (1, 10)
    )
    assert (alone.design_effect, grouped.design_effect) == pytest.approx((1, 10))


def notes(words, seed):
    rng = np.random.default_rng(seed)
    texts = [" ".join([*rng.choice(words, 8), *["refund"] * (row % 2)]) for row in range(200)]
    return pl.DataFrame({"note": texts, "x": rng.standard_normal(200), "y": np.arange(200) % 2})


def test_texts_drift_by_their_words_and_the_sketch_holds_no_cell():
    private = pl.when(pl.int_range(200) < 12).then(pl.lit("call zebedee today")).otherwise("note")
    model = ff.fit(fitted := notes(WORDS, 0).with_columns(note=private), "y", **QUICK)
    assert model.check(notes(WORDS, 1))["drifted"] == []
    assert model.check(notes([word.replace("w", "v") for word in WORDS], 1))["drifted"] == ["note"]
    sketch = model._fitted[0].sketch.value
    assert {word for one in sketch for word in one.words} == set(map(hash_name, [*WORDS, "refund"]))
    assert not np.isin(fitted["x"], np.concatenate([one.edges for one in sketch])).any()


def test_several_targets_have_one_sketch(tmp_path):
    both = table().with_columns(z=pl.col("idle") + pl.col("a") / 10)
    ff.fit(both, ["y", "z"], **QUICK).save(tmp_path / "model.ff", rows=False)
    model, moved = ff.load(tmp_path / "model.ff"), NEW.with_columns(pl.col("idle") + 1)
    assert model.check(NEW)["drifted"] == model.targets["y"].check(moved)["drifted"] == []
    assert model.check(moved)["drifted"] == model.targets["z"].check(moved)["drifted"] == ["idle"]
    assert (
        model.targets["z"]._fitted[0].sketch.value[0]
        is model.targets["y"]._fitted[0].sketch.value[0]
    )


def test_what_cannot_be_checked_is_refused(model):
    with pytest.raises(ff.InputError, match="no rows"):
        model.check(NEW[:0])
    with pytest.raises(ff.InputError, match="'mass'"):
        model.check(NEW.drop("mass"))
    with pytest.raises(ff.InputError, match="format 1"):
        ff.load(FORMAT_1 / "trees.ff").check(NEW)


@pytest.mark.parametrize("factor", [100, 0.01])
def test_predict_warns_of_other_units_for_one_row_or_many(model, factor):
    rows = NEW.with_columns(pl.col("mass") * factor)
    for some in (rows.row(0, named=True), rows[:3].to_dicts(), rows):
        with pytest.warns(UserWarning, match="^Values of 'mass' lie far outside"):
            model.predict(some)
    with warnings.catch_warnings(action="error"):
        model.predict(NEW.row(0, named=True) | {"mass": 20, "gain": 0.01})


def test_a_key_that_is_no_unicode_is_one_more_unknown_name(model):
    with pytest.raises(ff.InputError, match="no column 'a'"):
        model.predict({"\ud800": 1})
    assert model.check(NEW.row(0, named=True) | {"\ud800": 1})["drifted"] == []


def districts(rows, seed, count=200):
    rng, effects = np.random.default_rng(seed), np.random.default_rng(9).standard_normal(200)
    district, x = rng.integers(count, size=rows), rng.standard_normal(rows)
    day = rng.integers(730, size=rows)
    y = effects[district] + 1.5 * x + np.sin(day * 2 * np.pi / 365) + rng.normal(0, 0.3, rows)
    named = {"district": [f"d{n}" for n in district], "day": np.datetime64("2021-01-01") + day}
    return pl.DataFrame(named | {"x": x, "idle": rng.standard_normal(rows), "y": y})


def marked(name):
    return pl.when(pl.int_range(pl.len()) % 33 == 0).then(-999).otherwise(name).alias(name)


@pytest.mark.filterwarnings("ignore:.*far outside")
@pytest.mark.parametrize("family", ["linear", "trees"])
def test_drift_that_moves_the_answers_is_found(family):
    options = QUICK | {"families": family, "time": False, "group": False}
    model, new = ff.fit(districts(3000, 0), "y", **options), districts(600, 1)
    assert model.check(new)["drifted"] == []
    assert model.check(districts(600, 1, count=50))["drifted"] == ["district"]
    assert model.check(new.with_columns(marked("x")))["drifted"] == ["x"]
    assert model.check(new.with_columns(day=pl.date(1970, 1, 1)))["drifted"] == ["day"]
    assert model.check(new.with_columns(day=pl.date(1904, 1, 1)))["drifted"] == ["day"]
    if family == "trees":  # whose answers a marker in an idle column does not move
        found = model.check(new.with_columns(marked("idle")))
        assert found["drifted"] == [] and found["columns"]["idle"]["change"]


def test_the_score_of_a_shift_is_about_how_far_the_answers_move(model):
    rows = table(5000, seed=2)
    moved = rows.with_columns(pl.col("a") + 0.5)
    before, after = model.predict(rows), model.predict(moved)
    expected = np.abs(after - before).mean() / before.std()
    assert model.check(moved)["columns"]["a"]["score"] == pytest.approx(expected, rel=0.3)


def test_test_rows_that_the_model_went_on_to_learn_are_no_drift():
    rows = table().with_columns(pl.col("a") + 3 * (pl.int_range(600) >= 480), t=pl.int_range(600))
    assert ff.fit(rows, "y", time="t", **QUICK).check(rows)["drifted"] == []
