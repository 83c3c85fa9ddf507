"""Quantiles against scikit-learn's quantile boosting; several targets against a fit for each."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from open_search import AMOUNTS, fitted, for_peers
from shared_tables import split, tables
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_pinball_loss, r2_score, root_mean_squared_error
from timing import record

import fivefold as ff

LEVELS = [0.1, 0.5, 0.9]
SEVERAL = {
    "energy.csv": ["Heating Load", "Cooling Load"],
    "meats.csv.gz": ["water", "fat", "protein"],
}


def scored(y, quantiles):
    each = [mean_pinball_loss(y, own, alpha=q) for q, own in zip(LEVELS, quantiles.T, strict=True)]
    return np.mean(each), np.mean((quantiles[:, 0] <= y) & (y <= quantiles[:, -1]))


def quantiles(options):
    for table in tables(options.data, AMOUNTS):
        (X, questions), y = for_peers(table), table.test[table.target].to_numpy()
        model = fitted(table, 10, quantiles=LEVELS)
        peers = (
            HistGradientBoostingRegressor(loss="quantile", quantile=q, random_state=0)
            for q in LEVELS
        )
        theirs = [peer.fit(X, table.train[table.target]).predict(questions) for peer in peers]
        ours, coverage = scored(y, model.predict_quantiles(table.questions))
        peer, peer_coverage = scored(y, np.column_stack(theirs))
        figures = {"ours": ours, "peer": peer, "coverage": coverage, "peer_coverage": peer_coverage}
        yield table.name, figures | {"seconds": model.summary["seconds"]}


def together_and_apart(table, budget=5):
    """For each way: the targets' RMSE and R², and the seconds that it took."""
    names, given = table.target, {"task": "regression", "test_size": 0}
    columns, truth = table.train.drop(columns=names), table.test[names]
    together = [ff.fit(table.train, names, budget=budget, **given)]
    apart = [
        ff.fit(columns.join(table.train[name]), name, budget=budget / len(names), **given)
        for name in names
    ]
    for models in (together, apart):
        answers = np.column_stack([model.predict(table.questions) for model in models])
        rmse, r2 = (
            metric(truth, answers, multioutput="raw_values")
            for metric in (root_mean_squared_error, r2_score)
        )
        yield rmse, r2, sum(model.summary["seconds"] for model in models)


def several(options):
    for file, names in SEVERAL.items():
        frame, name = pd.read_csv(Path(options.data) / "several" / file), file.partition(".")[0]
        splits = (split(name, frame, names, "regression", seed) for seed in range(options.splits))
        ways = zip(*map(together_and_apart, splits), strict=True)
        (rmse, r2, seconds), (peer_rmse, peer_r2, peer_seconds) = (
            map(np.array, zip(*way, strict=True)) for way in ways
        )
        ratios = np.exp(np.log(rmse / peer_rmse).mean(axis=1))
        figures = {
            "ratio": np.exp(np.log(ratios).mean()),
            "least_ratio": ratios.min(),
            "most_ratio": ratios.max(),
            "r2": r2.mean(),
            "least_r2": r2.min(),
            "peer_r2": peer_r2.mean(),
            "seconds": seconds.mean(),
            "peer_seconds": peer_seconds.mean(),
        }
        yield name, figures


CASES = {case.__name__: case for case in (quantiles, several)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/ and several/")
    parser.add_argument("cases", nargs="*", default=CASES, help=f"of: {', '.join(CASES)}")
    parser.add_argument("--splits", type=int, default=6, help="of each table of several targets")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of levels unseen in training
    for case in options.cases:
        for name, figures in CASES[case](options):
            record(case, name, figures)
