import json
from functools import cache

import numpy as np
import polars as pl
import pytest

import fivefold as ff
from fivefold.serving.answers import ModelAnswerer

RNG = np.random.default_rng(0)
SIZE, AGE = RNG.normal(size=(2, 200))
KIND = RNG.choice(["flat", "house"], 200)
NEW = pl.DataFrame({"size": SIZE, "age": AGE, "kind": KIND})


@cache
def model_of(main):
    y = 5 * {"size": SIZE, "kind": KIND == "flat"}[main] + 0.3 * AGE + RNG.normal(size=200)
    return ff.fit(NEW.with_columns(y=y), "y", trials=1, families="linear", folds=2, threads=1)


def with_all(column, cell, rows=20):
    return NEW.head(rows).with_columns(pl.lit(cell, pl.String).alias(column))


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [("size", "large", "unreadable"), ("kind", "2", "of a level")],
)
def test_rows_that_all_lack_the_main_column_are_refused(column, cell, cause):
    model, rows = model_of(column), with_all(column, cell)
    body = json.dumps({"rows": rows.to_dicts()}).encode()
    for ask in (
        lambda: model.predict(rows),
        lambda: model.predict_interval(rows.to_dicts()),
        lambda: ModelAnswerer(model)(body),
    ):
        with pytest.raises(ff.InputError, match=f"all 20 rows, '{column}' is {cause}"):
            ask()


@pytest.mark.filterwarnings("ignore")
def test_one_row_some_rows_or_a_lesser_column_still_get_answers():
    model, readable = model_of("size"), with_all("size", "1.5", rows=1)
    for rows in (
        with_all("size", None, rows=1),
        with_all("age", "old"),
        with_all("kind", "barn"),
        pl.concat([with_all("size", "large"), readable]),
    ):
        assert np.isfinite(model.predict(rows)).all()
    assert "size" in model.check(with_all("size", None, 200))["drifted"]


def test_the_command_judges_all_batches_together_and_writes_nothing(run, tmp_path, monkeypatch):
    monkeypatch.setattr("fivefold.tables.limits.BASE_BATCH_BYTES", 2048)
    monkeypatch.setattr("fivefold.tables.batches._PREDICTION_BLOCK_ROWS", 32)
    model_of("size").save("model.ff")
    with_all("size", "large", 200).write_csv("new.csv")
    code, _, errors = run("predict", "model.ff", "new.csv", "--out", "answers.csv")
    assert code == 2 and "all 200 rows, 'size' is unreadable" in errors
    assert not (tmp_path / "answers.csv").exists()
    pl.concat([with_all("size", "large", 199), with_all("size", "1", 1)]).write_csv("new.csv")
    assert run("predict", "model.ff", "new.csv", "--out", "answers.csv")[0] == 0


def test_a_blank_main_column_is_refused_only_where_training_had_blanks_to_learn_from():
    with pytest.warns(UserWarning, match="Every cell of 'size' is empty"):
        assert np.isfinite(model_of("size").predict(with_all("size", None))).all()
    some = NEW.with_columns(y=5 * SIZE, size=pl.when(pl.int_range(200) % 8 > 0).then("size"))
    model = ff.fit(some, "y", trials=1, families="linear", folds=2, threads=1)
    with pytest.raises(ff.InputError, match="all 20 rows, 'size' is missing"):
        model.predict(with_all("size", None))
