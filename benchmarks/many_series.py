"""Time and memory of a forecast of very many series. Each runs in a process of its own.

python benchmarks/many_series.py DATA [--budget 60]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from timing import record, resident


def walmart(data):
    table = pl.read_csv(
        data / "demand/walmart.csv.gz", try_parse_dates=True, infer_schema_length=None
    )
    return table.drop("series").rename({"Store": "store", "Dept": "item"})


def daily(data, series=30_000, days=1095):
    rng, day = np.random.default_rng(0), np.arange(days)
    usual = (1 + 0.3 * (day % 7 > 4)) * (1 + 0.2 * np.sin(2 * np.pi * day / 365.25))
    number = np.arange(series).repeat(days)
    return pl.DataFrame(
        {
            "store": number // 1000,
            "item": number % 1000,
            "time": np.tile(np.datetime64("2021-01-01") + day.astype("timedelta64[D]"), series),
            "value": rng.poisson(np.outer(rng.lognormal(0, 1.2, series), usual)).ravel(),
        }
    )


TABLES = {"walmart": (walmart, 39), "30,000 daily": (daily, 28)}


def measure(name, path, budget):
    import fivefold as ff

    options = {"time": "time", "series": ["store", "item"], "horizon": TABLES[name][1]}
    ff.forecast(pl.read_parquet(path, n_rows=3000), "value", trials=6, **options)  # loads libraries
    table = pl.read_parquet(path)
    time.sleep(15)  # Polars' allocator is slow to give back what it has freed
    (before, _), start = resident(), time.perf_counter()
    forecaster = ff.forecast(table, "value", budget=budget, holidays="US", totals=True, **options)
    (_, fitting), middle = resident(), time.perf_counter()
    forecaster.predict()
    (_, predicting), size = resident(), table.estimated_size() / 1e6
    figures = {"series": forecaster.summary["series_count"], "table MB": size, "budget": budget}
    figures |= {"charged seconds": forecaster.summary["seconds"], "seconds": middle - start}
    figures |= {"added MB": max(fitting, predicting) - before}
    record("many_series", name, figures | {"predict seconds": time.perf_counter() - middle})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--only", choices=TABLES)
    asked = parser.parse_args()
    if asked.data.is_file():
        sys.exit(measure(asked.only, asked.data, asked.budget))
    for name in [asked.only] if asked.only else TABLES:
        with TemporaryDirectory() as folder:
            TABLES[name][0](asked.data).write_parquet(path := Path(folder, "table.parquet"))
            own = [path, "--only", name, "--budget", str(asked.budget)]
            subprocess.run([sys.executable, __file__, *own], check=True)
