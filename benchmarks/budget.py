"""Whether `fit` keeps to 1.1 × budget + 1 s on tables and metrics that make it hard to."""

import argparse
import time

import numpy as np
import polars as pl
from sklearn.metrics import f1_score
from timing import record

import fivefold as ff

BUDGET = 5


def classes(count, rows):
    rng = np.random.default_rng(0)
    y = rng.permutation(rows) % count
    X = 2 * rng.standard_normal((count, 10))[y] + rng.standard_normal((rows, 10))
    return pl.DataFrame(X).with_columns(y=pl.Series([f"class {k}" for k in y]))


def numbers(rows=3000):
    X = np.random.default_rng(0).standard_normal((rows, 9))
    y = X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * X[:, 8]
    return pl.DataFrame(X[:, :8]).with_columns(y=y)


def two_classes(rows=10_000):
    return numbers(rows).with_columns(y=(pl.col("y") > 0.5).cast(pl.String) + " label")


def dates(columns=200, rows=3000):
    rng = np.random.default_rng(0)
    days = rng.integers(0, 3000, (columns, rows))
    table = {f"date {j}": np.datetime64("2015-01-01") + day for j, day in enumerate(days)}
    return pl.DataFrame(table | {"y": (days[0] - days[1]) / 1000 + rng.normal(0, 0.3, rows)})


def long_texts(rows=500, words=14_000):
    """A hundredth of a text's words tell its class."""
    rng = np.random.default_rng(0)
    vocabulary = np.array(["".join(w) for w in rng.choice(list("abcdefghijklmnop"), (5000, 6))])
    y = rng.permutation(rows) % 2
    drawn = rng.integers(2, len(vocabulary), (rows, words))
    drawn = np.where(rng.random(drawn.shape) < 0.01, y[:, None], drawn)
    return pl.DataFrame({"text": [" ".join(vocabulary[row]) for row in drawn], "y": y})


def macro_f1(y, labels):
    return f1_score(y, labels, average="macro")


def slow_error(seconds):
    def error(y, predictions):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass
        return np.abs(y - predictions).mean()

    return ff.metrics.Metric(error, higher_is_better=False)


CASES = {
    "500 classes": (lambda: classes(500, 10_000), None),
    "500 classes, by AUC": (lambda: classes(500, 10_000), "auc"),
    "own F1, 2 classes": (two_classes, ff.metrics.Metric(macro_f1)),
    "own F1, 20 classes": (lambda: classes(20, 10_000), ff.metrics.Metric(macro_f1)),
    "own metric of 2 ms": (numbers, slow_error(0.002)),
    "own metric of 50 ms": (numbers, slow_error(0.05)),
    "200 date columns": (dates, None),
    "500 texts of 100 kB": (long_texts, None),
}


def run(name):
    make, metric = CASES[name]
    summary = ff.fit(make(), "y", metric=metric, budget=BUDGET).summary
    test, chosen = summary["test"], summary["metric"]
    return {
        "seconds": summary["seconds"],
        "promised": 1.1 * BUDGET + 1,
        "trials": summary["trials"],
        "metric": chosen,
        "score": test["scores"][chosen]["value"],
        "constant": test["constant"][chosen],
        "warnings": " ".join(sorted({warning["code"] for warning in summary["warnings"]})),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=f"of: {'; '.join(CASES)}")
    for name in parser.parse_args().cases:
        record("budget", name, run(name))
