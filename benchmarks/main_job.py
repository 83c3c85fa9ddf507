"""What the main job costs: keeping to a budget, starting up, and at scale.

Name the parts to run. Those that measure memory should each have a process of their own.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from shared_tables import tables
from timing import best_of, record

import fivefold as ff
from fivefold.tuning.evaluator import TrialEvaluator

PENGUINS = Path(ff.__file__).parent / "data" / "penguins.csv"
COMMAND = [sys.executable, "-m", "fivefold"]


def gaussian(rows, columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((rows, columns))).add_prefix("x")
    return frame.assign(
        y=frame.x0 * frame.x1 + np.sin(2 * frame.x2) + frame.x3 + rng.logistic(size=rows) / 2 > 0
    )


def timed_fit(name, frame, target, budget):
    ff.fit(frame.sample(200, random_state=0), target, trials=1)  # load the kernels
    seconds, model = best_of(lambda: ff.fit(frame, target, budget=budget), repeats=1)
    summary, peak = model.summary, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    score = summary["test"]["scores"][summary["metric"]]["value"]
    accuracy = summary["test"]["scores"]["accuracy"]["value"]
    figures = {"budget": budget, "seconds": seconds, "trials": summary["trials"], "score": score}
    record("main_job", name, figures | {"accuracy": accuracy, "peak_gb": peak})


def wide(data):
    frame = gaussian(300, 10_000)
    timed_fit("300 x 10,000", frame.assign(y=frame.x0 + frame.x1 + frame.x2 > 0), "y", 5)


def budgets(data):
    timed_fit("50,000 x 200", gaussian(50_000, 200), "y", 2)
    timed_fit("50,000 x 200, no time", gaussian(50_000, 200), "y", 0.01)


def million(data):
    timed_fit("1,000,000 x 50", gaussian(1_000_000, 50), "y", 60)


def messages(data):
    """Each message is half of one real message and half of another of the same label."""
    [sms], rng = tables(data, ["sms_spam"]), np.random.default_rng(0)
    first = sms.train.sample(200_000, replace=True, random_state=0)
    pool = {label: rows.text.tolist() for label, rows in sms.train.groupby("label")}
    others = [pool[label][rng.integers(len(pool[label]))] for label in first.label]
    texts = [
        f"{a[: len(a) // 2]} {b[len(b) // 2 :]}" for a, b in zip(first.text, others, strict=True)
    ]
    timed_fit("200,000 messages", first.assign(text=texts), "label", 30)


def exploring(data):
    path = Path(data) / "tables/adult.csv.gz"
    seconds, _ = best_of(lambda: ff.explore(path, "income")._repr_html_(), 2, patience=60)
    record("main_job", "adult", {"explore": seconds})


def profile(data):
    """The share of all the cores' time that trials spend computing."""
    run, busy = TrialEvaluator.run, []

    def metered(*arguments):
        start = time.thread_time()
        outcome = run(*arguments)
        busy.append(time.thread_time() - start)
        return outcome

    TrialEvaluator.run = metered
    for table in tables(data, ["adult", "ames", "mnist_5k"]):
        ff.fit(table.train[:200], table.target, task=table.task, trials=1)
        busy.clear()
        before = time.process_time()
        seconds = ff.fit(table.train, table.target, budget=10).summary["seconds"]
        available = seconds * os.cpu_count()
        figures = {
            "fitting": sum(busy) / available,
            "busy": (time.process_time() - before) / available,
        }
        record("main_job", f"profile of {table.name}", figures)
    TrialEvaluator.run = run


def starting(data):
    def seconds(*command, repeats=5, **more):
        environment = os.environ | more
        return best_of(
            lambda: subprocess.run(command, check=True, capture_output=True, env=environment),
            repeats,
            15,
        )[0]

    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/penguins.ff"
        fit = [*COMMAND, "fit", PENGUINS, "--target", "sex", "--trials", "8", "--out", model]
        cold, warm = (seconds(*fit, repeats=1, NUMBA_CACHE_DIR=folder) for _ in range(2))
    figures = {"help": seconds(*COMMAND, "--help"), "added by the first run": cold - warm}
    record("main_job", "starting", figures)


def dask(data):
    from distributed import Client, LocalCluster

    [table] = tables(data, ["telco_churn"])

    def seconds(**options):
        model = ff.fit(table.train, table.target, trials=24, **options)
        return max(row["finished"] for row in model.summary["leaderboard"])

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        local, remote = seconds(threads=2), seconds(scheduler=client)
    record("main_job", "dask", {"local": local, "remote": remote})


PARTS = {
    part.__name__: part
    for part in (wide, budgets, million, messages, exploring, profile, starting, dask)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    parser.add_argument("parts", nargs="+", choices=PARTS)
    options = parser.parse_args()
    for name in options.parts:
        PARTS[name](options.data)
