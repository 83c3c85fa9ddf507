"""What mistakes cost under `costs`, against scikit-learn's boosting with a tuned threshold.

Each table is fitted once, at its own price for missing a row of the rarer class. A false alarm
costs 1.
"""

import argparse
import time
from statistics import median

import numpy as np
from shared_tables import tables
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV
from timing import record

import fivefold as ff

MISSES = {"adult": 3, "credit_g": 5, "spambase": 0.2, "telco_churn": 10, "titanic": 2}
MOST_LEVELS = 255  # of a category, for the peer


def mean_cost(truth, called, costs):
    truth = np.asarray(truth)
    return float(np.mean([costs[label] for label in truth] * (truth != np.asarray(called))))


def ours(table, costs, budget):
    model = ff.fit(table.train, table.target, costs=costs, budget=budget, test_size=0)
    return model.predict(table.questions)


def peer(table, costs):
    X, y = table.train.drop(columns=table.target), table.train[table.target]
    words = X.select_dtypes(exclude="number")
    X = X.drop(columns=[name for name in words if words[name].nunique() > MOST_LEVELS])
    X = X.astype({name: "category" for name in words if name in X})
    scoring = make_scorer(mean_cost, greater_is_better=False, costs=costs)
    boosting = HistGradientBoostingClassifier(random_state=0)
    model = TunedThresholdClassifierCV(boosting, scoring=scoring, random_state=0).fit(X, y)
    questions = table.questions[X.columns]
    return model.predict(questions.astype(dict.fromkeys(X.select_dtypes("category"), "category")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    parser.add_argument("--budget", type=float, default=10)
    parser.add_argument("--tables", nargs="*", choices=MISSES, default=list(MISSES))
    options, ratios = parser.parse_args(), []
    for table in tables(options.data, options.tables):
        common, rare = table.train[table.target].value_counts().index
        costs, truth = {common: 1, rare: MISSES[table.name]}, table.test[table.target]
        figures = {"miss": costs[rare], "budget": options.budget}
        figures["ours"] = mean_cost(truth, ours(table, costs, options.budget), costs)
        start = time.perf_counter()
        figures["peer"] = mean_cost(truth, peer(table, costs), costs)
        figures["peer_seconds"] = time.perf_counter() - start
        ratios.append(figures["ours"] / figures["peer"])
        record("costs", table.name, figures)
    print(f"ours / peer: median {median(ratios):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
