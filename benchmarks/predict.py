"""How soon a model of `adult` answers, beside a scikit-learn pipeline of 300 LightGBM trees."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import joblib
import pandas as pd
from lightgbm import LGBMClassifier
from shared_tables import tables
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from timing import best_of, record

import fivefold as ff

ROWS, ROUNDS, STARTS, TIMES_AS_FAST = 100, 5, 5, 20
SCRIPT = """
import sys, joblib, pandas as pd
pipeline, rows = joblib.load(sys.argv[1]), pd.read_csv(sys.argv[2])
pd.DataFrame(pipeline.predict_proba(rows), columns=pipeline.classes_).to_csv(sys.stdout)
"""


def peer_of(table):
    """With one thread, which is its quickest for a few rows."""
    X = table.train.drop(columns=table.target)
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = list(X.select_dtypes(exclude="number"))
    return make_pipeline(
        make_column_transformer((codes, columns), remainder="passthrough"),
        LGBMClassifier(n_estimators=300, n_jobs=1, verbose=-1),
    ).fit(X, table.train[table.target])


def a_row(answers, rows):
    """The median seconds of each function. They take turns, each time on different rows."""
    times = [[] for _ in answers]
    for start in range(0, len(rows), ROWS):
        for answer, own in zip(answers, times, strict=True):
            for row in rows[start : start + ROWS]:
                began = time.perf_counter()
                answer(row)
                own.append(time.perf_counter() - began)
    return list(map(median, times))


def from_cold(*arguments):
    """The least seconds of a new process, with its bytecode cached as after an install."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *arguments]
    run = {"check": True, "capture_output": True, "env": environment}
    return best_of(lambda: subprocess.run(command, **run), STARTS, patience=20)[0]


def main(data, budget):
    [adult] = tables(data, ["adult"])
    complete = adult.questions.dropna()  # the peer fails on a lone row that lacks a category
    rows, peer = complete[: ROWS * ROUNDS].to_dict("records"), peer_of(adult)

    def peer_answer(row):
        return peer.predict(pd.DataFrame([row]))

    def error(model, classes):
        return adult.error(model.predict_proba(adult.questions), classes)

    def race(name, model, **more):
        ours, its = a_row([model.predict, peer_answer], rows)
        errors = {"error": error(model, model.classes), "peer_error": error(peer, peer.classes_)}
        figures = {"ours": ours, "peer": its, "learners": len(model.learners)}
        record("predict", name, figures | errors | more)
        return its

    with tempfile.TemporaryDirectory() as folder:
        saved, pickled, ten = (Path(folder, name) for name in ("m.ff", "m.joblib", "ten.csv"))
        ff.fit(adult.train, adult.target, budget=budget).save(saved)
        joblib.dump(peer, pickled)
        complete[:10].to_csv(ten, index=False)
        ours = from_cold("-m", "fivefold", "predict", saved, ten)
        record("predict", "cold", {"ours": ours, "peer": from_cold("-c", SCRIPT, pickled, ten)})
        model = ff.load(saved)

    limit = race("row", model) / TIMES_AS_FAST
    many = adult.questions.sample(100_000, replace=True, random_state=0)
    ours, its = (best_of(lambda one=one: one.predict(many), 3)[0] for one in (model, peer))
    record("predict", "many", {"ours": ours, "peer": its})
    quick = ff.fit(adult.train, adult.target, budget=budget, max_latency=limit)
    race("limited", quick, limit=limit, said=quick.summary["latency"]["seconds"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    parser.add_argument("--budget", type=float, default=10)
    options = parser.parse_args()
    main(options.data, options.budget)
