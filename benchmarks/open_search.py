"""A user's loss, constraints, exposure and costs, and additive models, against peers."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from shared_tables import split, tables
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import make_scorer, mean_poisson_deviance
from sklearn.model_selection import TunedThresholdClassifierCV
from timing import record

import fivefold as ff

AMOUNTS = ["ames", "california_housing", "concrete", "diamonds"]
RULES = {
    "adult": {"capital_gain": 1, "education_num": 1, "hours_per_week": 1},
    "california_housing": {"median_income": 1, "population": -1},
    "concrete": {"cement": 1, "age": 1, "water": -1},
    "telco_churn": {"tenure": -1, "MonthlyCharges": 1},
}
# The price of missing a row of the rarer class, where a false alarm costs 1.
MISSES = {"adult": 3, "credit_g": 5, "spambase": 0.2, "telco_churn": 10, "titanic": 2}
READABLE = ["adult", "ames", "bank_marketing", "credit_g", "telco_churn"]

MOST_LEVELS = 255  # of a category, for the peers


def timed(run):
    start = time.perf_counter()
    return run(), time.perf_counter() - start


def fitted(table, budget, **options):
    return ff.fit(table.train, table.target, task=table.task, budget=budget, test_size=0, **options)


def answers(model, rows, task):
    return model.predict(rows) if task == "regression" else model.predict_proba(rows)


def error(table, model):
    return table.error(answers(model, table.questions, table.task), model.classes)


def for_peers(table):
    """The training columns and the test's, with words as categories."""
    X = table.train.drop(columns=table.target)
    words = X.select_dtypes(exclude="number")
    X = X.drop(columns=[name for name in words if words[name].nunique() > MOST_LEVELS])
    X = X.astype({name: "category" for name in words if name in X})
    questions = table.questions[X.columns]
    for name, column in X.select_dtypes("category").items():
        levels = column.cat.categories
        questions[name] = questions[name].astype("category").cat.set_categories(levels)
    return X, questions


def peer_error(table, peer):
    X, questions = for_peers(table)
    peer.fit(X, table.train[table.target])
    return table.error(answers(peer, questions, table.task), getattr(peer, "classes_", None))


def shortage(s, y):
    return np.maximum(4 * (y - s), s - y)


def quantile(data, budget):
    for table in tables(data, AMOUNTS):
        (X, questions), truth = for_peers(table), table.test[table.target].to_numpy()
        ours = fitted(table, budget, loss=shortage).predict(table.questions)
        peer = HistGradientBoostingRegressor(loss="quantile", quantile=0.8, random_state=0)
        theirs = peer.fit(X, table.train[table.target]).predict(questions)
        losses = {"ours": shortage(ours, truth).mean(), "peer": shortage(theirs, truth).mean()}
        below = {"below": np.mean(truth < ours), "peer_below": np.mean(truth < theirs)}
        yield table.name, losses | below


def wrong_steps(model, table, column, sign, rows=100, steps=60):
    """Each of some test rows is moved along `column`, from far below its range to far above."""
    values = table.train[column]
    span, inside = np.ptp(values), values.quantile(np.linspace(0, 1, steps - 2))
    grid = [values.min() - 9 * span, *inside, values.max() + 9 * span]
    moved = table.questions.loc[np.repeat(range(rows), steps)].assign(**{column: grid * rows})
    found = answers(model, moved, table.task).reshape(rows, steps, -1)[:, :, -1]
    return int(np.sum(sign * np.diff(found) < 0))


def monotonic(data, budget):
    for table in tables(data, RULES):
        rule, peer = RULES[table.name], LGBMClassifier if table.task == "binary" else LGBMRegressor
        model = fitted(table, budget, monotonic=rule)
        signs = [rule.get(name, 0) for name in for_peers(table)[0]]
        theirs = peer_error(table, peer(monotone_constraints=signs, verbose=-1))
        wrong = sum(wrong_steps(model, table, *constraint) for constraint in rule.items())
        yield table.name, {"ours": error(table, model), "peer": theirs, "wrong_steps": wrong}


def policies(rows, seed):
    """Made-up motor policies, and the claims that each is expected to make."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(18, 85, rows)
    power = rng.gamma(9, 10, rows)
    region = rng.integers(8, size=rows)
    years, young = rng.uniform(0.05, 2, rows), np.exp((18 - age) / 8)
    expected = years * np.exp(-2.4 + young + 0.005 * power + 0.2 * np.sin(region))
    columns = {"age": age, "power": power, "region": np.array(list("ABCDEFGH"))[region]}
    return pd.DataFrame(columns | {"years": years, "claims": rng.poisson(expected)}), expected


def exposure(data, budget):
    new, expected = policies(200_000, seed=0)
    for rows in (5000, 50_000):
        model = ff.fit(policies(rows, seed=rows)[0], "claims", exposure="years", budget=budget)
        ours, twice = model.predict(new), model.predict(new.assign(years=2 * new["years"]))
        figures = {"ours": mean_poisson_deviance(new["claims"], ours)}
        figures["peer"] = mean_poisson_deviance(new["claims"], expected)
        figures["total"] = ours.sum() / new["claims"].sum()
        yield f"{rows:,} policies", figures | {"doubles": bool(np.all(twice == 2 * ours))}


def mean_cost(truth, called, prices):
    truth = np.asarray(truth)
    return float(np.mean([prices[label] for label in truth] * (truth != np.asarray(called))))


def costs(data, budget):
    for table in tables(data, MISSES):
        (X, questions), y = for_peers(table), table.train[table.target]
        prices = dict(zip(y.value_counts().index, (1, MISSES[table.name]), strict=True))
        scoring = make_scorer(mean_cost, greater_is_better=False, prices=prices)
        boosting = HistGradientBoostingClassifier(random_state=0)
        peer = TunedThresholdClassifierCV(boosting, scoring=scoring, random_state=0)
        called = {"ours": fitted(table, budget, costs=prices).predict(table.questions)}
        called["peer"] = peer.fit(X, y).predict(questions)
        truth = table.test[table.target]
        yield table.name, {who: mean_cost(truth, its, prices) for who, its in called.items()}


def readable(data):
    yield from tables(data, READABLE)
    bank = pd.read_csv(f"{data}/large/bank_marketing.csv.gz")
    yield split("bank_marketing", bank, "deposit", "binary")


def additive(data, budget):
    for table in readable(data):
        model, seconds = timed(lambda t=table: fitted(t, budget, families=["additive"]))
        errors = {"ours": error(table, model), "peer": error(table, fitted(table, budget))}
        yield table.name, errors | {"seconds": seconds}


def ebm(data, budget):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    kinds = {"binary": ExplainableBoostingClassifier, "regression": ExplainableBoostingRegressor}
    for table in readable(data):
        peer = kinds[table.task](n_jobs=2)
        found, seconds = timed(lambda t=table, p=peer: peer_error(t, p))
        yield table.name, {"error": found, "seconds": seconds}


CASES = {case.__name__: case for case in (quantile, monotonic, exposure, costs, additive, ebm)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/ and large/")
    parser.add_argument("cases", nargs="*", default=CASES, help=f"of: {', '.join(CASES)}")
    parser.add_argument("--budget", type=float, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of values outside the training range
    for case in options.cases:
        for name, figures in CASES[case](options.data, options.budget):
            record("open_search", f"{case}: {name}", figures)
