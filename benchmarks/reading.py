"""`read_table` beside `pandas.read_csv`, which leaves prices and dates as strings; and encoding.

    python benchmarks/reading.py [the larger number of rows]

Polars allocates outside Python, so memory is the growth of a fresh process's peak (Linux, macOS).
"""

import multiprocessing
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from timing import best_of, record

from fivefold import read_table
from fivefold.checks.duplicates import group_duplicate_rows
from fivefold.checks.leaks import leak_notices
from fivefold.checks.target_distances import LabelDistance
from fivefold.tables import ReadSettings, Schema, Target, parse_table


def write_table(path, rows):
    """Twenty numbers, five categories, prices, dates, an identifier and a label."""
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(size=rows).round(4) for j in range(20)}
    columns |= {
        f"c{j}": "k" + pl.Series(rng.integers(0, 4**j + 1, rows)).cast(str) for j in range(5)
    }
    columns["price"] = "$" + pl.Series(rng.integers(0, 10_000, rows)).cast(str)
    columns["day"] = pl.Series(rng.integers(0, 20_000, rows)).cast(pl.Date).dt.to_string("%d/%m/%Y")
    columns |= {"id": np.arange(rows), "label": rng.choice(["no", "yes"], rows)}
    pl.DataFrame(columns).write_csv(path)


def encode(table):
    target = Target.for_classification(table, "label", "binary", None, "")
    y = target.values(table)
    group_duplicate_rows(table, np.arange(len(y)), y, ["label"])
    rows, _ = Schema.learn(table, ["label"])[0].to_rows(table)
    leak_notices(rows, y.astype(int), y.astype(int), LabelDistance())


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def measure(warm_up, path):
    encode(parse_table(warm_up, ReadSettings(), "label"))
    before = peak()
    encode(parse_table(path, ReadSettings(), "label"))
    megabytes = peak() - before
    reading, ours = best_of(lambda: read_table(path), repeats=3)
    peer, theirs = best_of(lambda: pd.read_csv(path), repeats=3)
    assert np.allclose(ours[:, :20], theirs.iloc[:, :20])
    assert ours["price"].dtype.is_integer() and ours["day"].dtype == pl.Date
    table = parse_table(path, ReadSettings(), "label")
    encoding, _ = best_of(lambda: encode(table), repeats=1)
    return {"ours": reading, "peer": peer, "encode_seconds": encoding, "megabytes": megabytes}


def main(most=1_000_000):
    sizes = most // 10, most
    fresh = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        paths = {rows: Path(folder, f"{rows}.csv") for rows in (100, *sizes)}
        for rows, path in paths.items():
            fresh.apply(write_table, (path, rows))
        for rows in sizes:
            record("reading", f"{rows} rows", fresh.apply(measure, (paths[100], paths[rows])))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
