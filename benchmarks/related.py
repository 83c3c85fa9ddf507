"""Models of related tables, scored on later rows. No link, time or feature is given.

python benchmarks/related.py DATA [BUDGET [NAME ...]]
"""

import sys
import time
import warnings
from datetime import datetime, timedelta
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from polars import col
from sklearn.metrics import mean_absolute_error, roc_auc_score
from timing import record

import fivefold as ff

SEEDS = 0, 1
# The events' table, key, time and amount; then the cut-off and the days of the window.
SHOPS = {
    "cdnow": ("purchases", "customer_id", "date", "dollar_value"),
    "online_retail": ("invoices", "CustomerID", "InvoiceDate", "total"),
}
QUESTIONS = {
    "cdnow": ("cdnow", datetime(1998, 4, 1), 90),
    "online_retail": ("online_retail", datetime(2011, 10, 1), 60),
    "cdnow, earlier": ("cdnow", datetime(1997, 12, 1), 45),
    "online_retail, earlier": ("online_retail", datetime(2011, 7, 1), 30),
}
# RelBench's rel-f1: the events, the days of the window, the label, and its count of test rows.
RACES = {
    "f1 not finished": ("results", 30, (col("statusId") != 1).any(), 702),
    "f1 top three": ("qualifying", 30, col("position").min() <= 3, 726),
    "f1 position": ("results", 60, col("positionOrder").mean(), 760),
}
TEST_FROM, TEST_CUT_OFFS = datetime(2010, 1, 1), 40


def read(data, name):
    files = sorted((data / "related" / name).iterdir())
    return {file.name.partition(".")[0]: ff.read_table(file) for file in files}


def before(tables, time, moment):
    return {n: t.filter(col(time) < moment) if time in t.columns else t for n, t in tables.items()}


def timed_fit(*given, **options):
    start = time.perf_counter()
    return ff.fit(*given, **options), time.perf_counter() - start


def by_hand(events, at, days):
    """Recency, age, counts and sums for each customer with an earlier event; and the label."""
    age, amount = (pl.lit(at) - col("time")).dt.total_seconds() / 86_400, col("amount")
    features = {"recency": age.min(), "age": age.max(), "count": pl.len(), "sum": amount.sum()}
    for span in (28, 90):
        features |= {f"count {span}": (age <= span).sum()}
        features |= {f"sum {span}": amount.filter(age <= span).sum()}
    rows = events.filter(col("time") < at).group_by("key").agg(**features).sort("key")
    buyers = events.filter(col("time").is_between(at, at + timedelta(days), "left"))["key"]
    return rows, rows["key"].is_in(buyers.implode()).to_numpy()


def shop(data, name):
    """Its tables, and the events as the peer takes them."""
    tables, (target, key, moment, amount) = read(data, name), SHOPS[name]
    events = tables[target]
    if name == "online_retail":
        events = tables[target] = events.filter(col("cancelled") == 0, col(key).is_not_null())
        lines = tables["lines"] = tables["lines"].join(events, "InvoiceNo", "semi")
        totals = lines.group_by("InvoiceNo").agg(total=(col("Quantity") * col("UnitPrice")).sum())
        events = events.join(totals, "InvoiceNo")
    return tables, events.select(key=key, time=col(moment).cast(pl.Datetime), amount=amount)


def from_events(data, budget, name, at, days):
    (tables, events), (target, key, moment, _) = shop(data, name), SHOPS[name]
    past = [by_hand(events, at - timedelta(days + 28 * k), days) for k in range(6)]
    X, y = pl.concat([rows for rows, _ in past]), np.concatenate([own for _, own in past])
    peer = lightgbm.LGBMClassifier(num_leaves=15, learning_rate=0.03, n_estimators=200, verbose=-1)
    rows, truth = by_hand(events, at, days)
    answers = peer.fit(X.drop("key").to_numpy(), y).predict_proba(rows.drop("key").to_numpy())
    customers, known = tables.pop("customers"), before(tables, moment, at)
    asked = rows.select(col("key").alias(key)).join(customers, key, maintain_order="left")
    runs = []
    for seed in SEEDS:
        options = {"within": f"{days}d", "related": known, "budget": budget, "seed": seed}
        model, seconds = timed_fit(customers, target, **options)
        chances = model.predict_proba(asked, related=known, at=at)[:, 1]
        stated = model.summary["test"]["scores"]["auc"]["value"]
        runs.append((1 - roc_auc_score(truth, chances), 1 - stated, seconds))
    error, stated, seconds = np.mean(runs, axis=0).tolist()
    theirs = 1 - roc_auc_score(truth, answers[:, 1])
    return {"error": error, "peer": theirs, "stated": stated, "seconds": seconds}


def race_labels(events, days, label, cut_offs):
    """A row for each driver with an event in (cut-off, cut-off + days]."""
    each = (
        events.filter(col("date").is_between(at, at + timedelta(days), "right"))
        .group_by("driverId")
        .agg(label=label)
        .with_columns(date=at)
        for at in cut_offs
    )
    return pl.concat(each).sort("date", "driverId")


def race_score(model, test, rows, tables):
    if model.classes is None:
        return mean_absolute_error(test["label"], model.predict(rows, related=tables))
    return roc_auc_score(test["label"], model.predict_proba(rows, related=tables)[:, 1])


def races(data, budget, table, days, label, published_rows):
    """In use, a test row has all events before its own time. RelBench shows it none after 2009."""
    tables, step = read(data, "f1"), timedelta(days)
    earlier = [TEST_FROM - k * step for k in range(1, 61 * 365 // days)]
    train = race_labels(tables[table], days, label, earlier)
    later = [TEST_FROM + k * step for k in range(TEST_CUT_OFFS)]
    test, frozen = race_labels(tables[table], days, label, later), before(tables, "date", TEST_FROM)
    numbers, runs = train["label"].dtype.is_float(), []
    for seed in SEEDS:
        options = {"related": frozen, "budget": budget, "seed": seed, "gap": step}
        metric = "mae" if numbers else "auc"
        model, seconds = timed_fit(train, "label", time="date", metric=metric, **options)
        in_use = race_score(model, test, test.drop("label"), tables)
        runs.append((in_use, race_score(model, test, test.select("driverId"), frozen), seconds))
    names, means = ("in_use", "frozen", "seconds"), np.mean(runs, axis=0).tolist()
    figures = dict(zip(names, means, strict=True))
    return figures | {"rows": len(test), "published_rows": published_rows}


def flights(data, budget):
    """Over 15 minutes late, as of the scheduled departure. November and December are the test."""
    tables, start = read(data, "nycflights13"), datetime(2013, 11, 1)
    rows = tables.pop("flights").drop_nulls("arr_delay")
    rows = rows.with_columns(late=col("arr_delay") > 15).drop("arr_delay")
    train, test = rows.filter(col("scheduled") < start), rows.filter(col("scheduled") >= start)
    figures = {}
    for name, related in (("alone", None), ("related", tables)):
        known = related and before(related, "time", start)
        model, figures[f"{name}_seconds"] = timed_fit(train, "late", related=known, budget=budget)
        chances = model.predict_proba(test.drop("late"), related=related)[:, 1]
        figures[name] = roc_auc_score(test["late"], chances)
    return figures


def main(data, budget=30, *names):
    warnings.simplefilter("ignore")
    runs = {name: (from_events, *given) for name, given in QUESTIONS.items()}
    runs |= {name: (races, *given) for name, given in RACES.items()} | {"nycflights13": (flights,)}
    for name, (run, *given) in runs.items():
        if not names or name in names:
            record("related", name, run(Path(data), float(budget), *given))


if __name__ == "__main__":
    main(*sys.argv[1:])
