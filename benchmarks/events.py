"""The cost of features from events: beside featuretools, as the events grow, and past memory.

    python benchmarks/events.py DATA [featuretools|growth|budget|outgrown ...]

featuretools needs a pandas older than 3. If that is in another environment, set PEER_PYTHON to it.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from timing import best_of, record

import fivefold as ff

CUT_OFFS, CUSTOMERS = 100, (1, 100)
_PEER = """
import sys, time, warnings
import featuretools as ft, pandas as pd
warnings.simplefilter("ignore")
customers, purchases, rows = (pd.read_csv(f"{sys.argv[1]}/{n}.csv") for n in ("c", "p", "rows"))
purchases["date"], rows["time"] = pd.to_datetime(purchases["date"]), pd.to_datetime(rows["time"])
start = time.perf_counter()
shop = ft.EntitySet().add_dataframe(customers, "customers", "customer_id")
shop.add_dataframe(purchases, "purchases", "id", make_index=True, time_index="date")
shop.add_relationship("customers", "customer_id", "purchases", "customer_id")
like = "count sum mean min max std last time_since_last time_since_first avg_time_between".split()
made, _ = ft.dfs(entityset=shop, target_dataframe_name="customers", cutoff_time=rows, max_depth=1,
                 agg_primitives=like, trans_primitives=[], include_cutoff_time=False)
print(time.perf_counter() - start)
made.to_csv(f"{sys.argv[1]}/made.csv")
"""


def featuretools(data):
    """Each side starts from frames in memory, and its sums must be the other's."""
    folder = data / "related" / "cdnow"
    customers, purchases = (
        ff.read_table(folder / f"{n}.csv.gz") for n in ("customers", "purchases")
    )
    related = {"purchases": purchases}
    model = ff.fit(customers, "purchases", within="90d", related=related, trials=1)
    times = [datetime(1997, 4, 1) + timedelta(4 * k) for k in range(CUT_OFFS)]
    for count in CUSTOMERS:
        rows = pl.DataFrame({"time": times}).join(customers.sample(count, seed=0), how="cross")
        rows = rows.select("customer_id", "time")
        ours, made = best_of(lambda rows=rows: model.features(rows, related=related, at="time"))
        with tempfile.TemporaryDirectory() as scratch:
            for name, table in {"c": customers, "p": purchases, "rows": rows}.items():
                table.write_csv(f"{scratch}/{name}.csv")
            python = os.environ.get("PEER_PYTHON", sys.executable)
            peer = float(subprocess.check_output([python, "-c", _PEER, scratch]))
            theirs = pl.read_csv(f"{scratch}/made.csv", infer_schema_length=None)
        sums = made["sum of purchases.dollar_value"], theirs["SUM(purchases.dollar_value)"]
        assert np.allclose(*sums)
        figures = {
            "ours": ours,
            "peer": peer,
            "features": made.width,
            "peer_features": theirs.width - 1,
        }
        record("events", f"featuretools, {len(rows):,} rows", figures | {"ratio": peer / ours})


def simulated(events, customers):
    """Two years of orders in time order, with a key, a time, an amount and a channel."""
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.5, size=customers)
    seconds = np.sort(rng.integers(0, 730 * 86_400, events)) + 1_700_000_000
    orders = {
        "customer_id": rng.permutation(
            np.repeat(np.arange(customers), rng.multinomial(events, rates / rates.sum()))
        ),
        "at": pl.Series(seconds * 10**6).cast(pl.Datetime("us")),
        "total": rng.gamma(2, 20, events).round(2),
        "channel": pl.Series(["web", "shop", "phone"]).gather(rng.integers(0, 3, events)),
    }
    return pl.DataFrame({"customer_id": np.arange(customers)}), pl.DataFrame(orders)


def resident():
    """In bytes, on Linux."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def watched(run):
    """Its seconds, the most that the process grew by, and its result."""
    start, sizes, done = time.perf_counter(), [resident()], threading.Event()

    def watch():
        while not done.wait(0.01):
            sizes.append(resident())

    threading.Thread(target=watch, daemon=True).start()
    result = run()
    done.set()
    return time.perf_counter() - start, max(sizes) - sizes[0], result


def apart(*arguments):
    """In a process of its own, whose memory is only this job's."""
    return json.loads(
        subprocess.check_output([sys.executable, __file__, "-", *map(str, arguments)])
    )


def job(name, folder):
    customers = pl.read_parquet(f"{folder}/customers.parquet")
    orders = pl.read_parquet(f"{folder}/orders.parquet") if name != "outgrown" else None
    related = f"duckdb:///{folder}/shop.duckdb" if orders is None else {"orders": orders}
    warm = {"orders": pl.read_parquet(f"{folder}/orders.parquet", n_rows=1000)}
    model = ff.load(f"{folder}/model.ff")
    model.predict(customers.head(), related=warm)
    if name == "features":
        seconds, grown, _ = watched(lambda: model.features(customers, related=related))
        return {"seconds": seconds, "grown": grown, "table": orders.estimated_size()}
    options = {"within": "7d", "related": related, "budget": 60}
    if name == "outgrown":
        from fivefold.problem import sampling
        from fivefold.related import stores

        stores.memory_limit = sampling.memory_limit = lambda: 2e9
    seconds, grown, model = watched(lambda: ff.fit(customers, "orders", **options))
    figures = {"seconds": seconds, "once_read": model.summary["seconds"], "grown": grown}
    figures["auc"] = model.summary["test"]["scores"]["auc"]["value"]
    more = watched(lambda: model.predict(customers, related=related))
    return figures | {"predict_seconds": more[0]}


def with_files(events, run):
    customers, orders = simulated(events, 200_000)
    few = {"orders": orders.filter(pl.col("customer_id") < 2000)}
    with tempfile.TemporaryDirectory() as folder:
        ff.fit(customers[:2000], "orders", within="7d", related=few, trials=1).save(
            f"{folder}/model.ff"
        )
        customers.write_parquet(f"{folder}/customers.parquet")
        orders.write_parquet(f"{folder}/orders.parquet")
        return run(folder)


def growth(_):
    for events in (2_000_000, 20_000_000):
        runs = with_files(events, lambda folder: [apart("features", folder) for _ in range(2)])
        record("events", f"features, {events:,} events", min(runs, key=lambda run: run["seconds"]))


def budget(_):
    record("events", "fit, in memory", with_files(20_000_000, lambda folder: apart("fit", folder)))


def outgrown(_):
    """As if the machine had 2 GB."""

    def run(folder):
        import duckdb

        with duckdb.connect(f"{folder}/shop.duckdb") as database:
            database.execute(f"create table orders as from '{folder}/orders.parquet'")
        return apart("outgrown", folder)

    record("events", "fit, in DuckDB", with_files(20_000_000, run))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] == "-":
        print(json.dumps(job(*sys.argv[2:])))
    else:
        for name in sys.argv[2:] or ("featuretools", "growth", "budget", "outgrown"):
            globals()[name](Path(sys.argv[1]))
