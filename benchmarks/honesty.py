"""Whether the estimate stays at chance on noise, and prediction intervals hold their level."""

import argparse

import numpy as np
import pandas as pd
from shared_tables import tables
from timing import record

import fivefold as ff

REGRESSIONS = ["california_housing", "ames", "diamonds", "concrete"]


def on_noise():
    summaries = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.standard_normal((150, 10))).assign(y=rng.integers(2, size=150))
        summaries.append(ff.fit(frame, "y", trials=20, test_size=0).summary)
    figures = {
        "estimate": np.mean([s["estimate"]["value"] for s in summaries]),
        "raw winner": np.mean([s["leaderboard"][0]["score"] for s in summaries]),
        "no_signal": np.mean(
            [any(w["code"] == "no_signal" for w in s["warnings"]) for s in summaries]
        ),
    }
    record("honesty", "random labels", figures)


def interval_coverage(data, name):
    covered = {0.5: [], 0.8: [], 0.9: []}
    for seed in range(1, 5):
        [table] = tables(data, [name], seed)
        model = ff.fit(table.train, table.target, budget=10, test_size=0)
        truth = table.test[table.target].to_numpy()
        for level, shares in covered.items():
            low, high = model.predict_interval(table.questions, level).T
            shares.append(np.mean((low <= truth) & (truth <= high)))
    record("honesty", name, {str(level): np.mean(shares) for level, shares in covered.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    data = parser.parse_args().data
    on_noise()
    for name in REGRESSIONS:
        interval_coverage(data, name)
