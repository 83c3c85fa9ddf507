import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from frames import message
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import fivefold as ff
from fivefold.fitting import extended_test
from fivefold.out_of_core import chunks
from fivefold.problem import sampling
from fivefold.tables import limits

ROWS = 6000
QUICK = {"trials": 1, "families": "linear", "folds": 2}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(limits, "BASE_BATCH_BYTES", 2**15)
    monkeypatch.setattr(chunks, "CELLS_PER_CHUNK", 3000)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, ROWS))
    return pl.DataFrame(
        {
            "x": x,
            "z": z,
            "shop": [f"s{n}" for n in rng.integers(0, 900, ROWS)],
            "day": rng.integers(0, 500, ROWS),
            "y": np.where(x + rng.logistic(size=ROWS) / 2 > 0, "yes", "no"),
        }
    )


def saved(table, path):
    table.write_parquet(path) if path.suffix == ".parquet" else table.write_csv(path)
    return path


def test_a_file_a_folder_and_a_query_give_one_sample_and_one_test(table, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for number, part in enumerate(table.iter_slices(1700)):
        part.write_parquet(folder / f"{number}.parquet")
    with closing(sqlite3.connect(tmp_path / "t.db")) as database, database:
        database.execute("create table t (x, z, shop, day, y)")
        database.executemany("insert into t values (?, ?, ?, ?, ?)", table.rows())
    options = QUICK | {"max_rows": 600, "drop": "shop"}
    model, *others = (
        ff.fit(saved(table, tmp_path / "t.csv"), "y", **options),
        ff.fit(folder, "y", **options),
        ff.fit(f"sqlite:///{tmp_path}/t.db", "y", query="select * from t", **options),
    )
    summary, tested = model.summary, table[model.test_rows]
    assert summary["rows"] == ROWS and 470 < summary["training_rows"] < 500
    assert "Of 6,000 rows" in message(model, "sampled")
    assert summary["test"]["rows"] == len(tested) == pytest.approx(0.2 * ROWS, rel=0.08)
    assert not set(model.test_rows) & set(model.out_of_fold["row"])
    expected = log_loss(tested["y"], model.predict_proba(tested))
    assert summary["test"]["scores"]["log_loss"]["value"] == pytest.approx(expected)
    for other in others:
        assert_array_equal(other.test_rows, model.test_rows)
        assert_allclose(other.predict_proba(table), model.predict_proba(table))


@pytest.mark.parametrize("roles", [["group"], ["time"], ["group", "time"]], ids=" ".join)
def test_sealed_rows_are_of_other_groups_and_later(table, tmp_path, monkeypatch, roles):
    seen, widen = [], extended_test.ExtendedTest.__init__
    spy = lambda self, sealed, *rest: seen.append(sealed) or widen(self, sealed, *rest)  # noqa: E731
    monkeypatch.setattr(extended_test.ExtendedTest, "__init__", spy)
    named = {role: {"group": "shop", "time": "day"}[role] for role in roles}
    model = ff.fit(saved(table, tmp_path / "t.parquet"), "y", max_rows=900, **named, **QUICK)
    trained, tested = table[seen[0].train.positions], table[model.test_rows]
    assert_array_equal(trained["x"], seen[0].train.table.frame["x"])
    assert len(tested) > 3 * len(seen[0].test.targets)
    if "group" in roles:
        assert not set(trained["shop"]) & set(tested["shop"])
    if "time" in roles:
        assert trained["day"].max() < tested["day"].min()


def test_a_rare_class_is_kept_and_weighted_back(table, tmp_path):
    rare = table.with_columns(y=pl.int_range(ROWS) % 300 == 150).drop("shop")
    model = ff.fit(saved(rare, tmp_path / "t.parquet"), "y", max_rows=400, **QUICK)
    assert rare[model.out_of_fold["row"]]["y"].sum() + rare[model.test_rows]["y"].sum() == 20
    assert model.predict_proba(rare)[:, 1].mean() < 3 / 300  # in the sample, they are 1 in 21
    assert model.summary["test"]["constant"]["accuracy"] == pytest.approx(299 / 300, abs=0.001)


def test_no_copy_of_a_training_row_is_tested_on(table, tmp_path):
    thrice = pl.concat([table.head(2000)] * 3).drop("shop")
    model = ff.fit(saved(thrice, tmp_path / "t.parquet"), "y", max_rows=1500, **QUICK)
    assert len(model.test_rows) > 600
    assert not set(model.test_rows % 2000) & set(model.out_of_fold["row"] % 2000)


def test_fit_samples_what_is_over_a_limit_or_the_memory(table, tmp_path, monkeypatch):
    path = saved(table.drop("shop"), tmp_path / "t.csv")
    monkeypatch.setitem(limits.SIZE_LIMITS, "rows", 3000)
    assert ff.fit(path, "y", **QUICK).summary["training_rows"] < 3000
    for refuses in (ff.read_table, ff.explore):
        with pytest.raises(ff.InputError, match="over the limit"):
            refuses(path)
    monkeypatch.setitem(limits.SIZE_LIMITS, "rows", ROWS)
    monkeypatch.setattr(sampling, "_MIN_SAMPLE_BYTES", 0)
    monkeypatch.setattr(sampling, "memory_limit", lambda: sampling.LIBRARY_OVERHEAD_BYTES + 1e6)
    model = ff.fit(path, "x", **QUICK)
    assert model.summary["training_rows"] < 1000 < model.summary["test"]["rows"]
    assert_array_equal(model.refit(path).test_rows, model.test_rows)


def test_an_unreadable_row_outside_the_sample_loses_no_model(table, tmp_path):
    weights = pl.when(pl.int_range(ROWS).is_between(3024, 3030)).then(-1).otherwise(1)
    path = saved(table.with_columns(w=weights), tmp_path / "t.parquet")
    model = ff.fit(path, "y", weight="w", max_rows=100, **QUICK)
    assert "-1.0 in row 30" in message(model, "sample_test")
    assert model.summary["test"]["rows"] < 30
