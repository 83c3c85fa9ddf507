import json
import sqlite3
from contextlib import closing

import polars as pl
from frames import mixed

import fivefold as ff


def test_check_exits_with_1_on_drift_and_2_on_bad_input(run):
    ff.fit(mixed(), "y", trials=1, families="linear", folds=2).save("model.ff")
    (new := mixed(seed=1)).write_csv("same.csv")
    new.with_columns(pl.col("a") * 2.2 + 2).write_csv("other.csv")
    code, output, _ = run("check", "model.ff", "same.csv")
    assert (code, output[:8]) == (0, "No drift")
    code, output, _ = run("check", "model.ff", "other.csv")
    assert code == 1 and "Drift in 1 of 5 columns" in output and "\n  a: " in output

    with closing(sqlite3.connect("rows.db")) as database:
        new.to_pandas().to_sql("rows", database)
    query = "select a, b, 'red' as colour, till, due from rows"
    code, output, _ = run("check", "model.ff", "sqlite:///rows.db", "--query", query, "--json")
    assert (code, json.loads(output)["drifted"]) == (1, ["colour"])
    assert run("check", "model.ff", "absent.csv")[0] == 2
