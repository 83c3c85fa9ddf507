"""`evaluate --strict` and `refit` on real tables.

python benchmarks/second_month.py DATA alarms|refits [NAME ...]
"""

import sys
import warnings
from dataclasses import replace
from itertools import chain

import numpy as np
from shared_tables import surveys, tables
from timing import record

import fivefold as ff

SEEDS, BUDGET, TRAINING_ROWS, FRESH_ROWS = (3, 4, 5), 3, 6000, 5000
ROWS, DRAWS, WORSE = 500, 3, 1.5


def answers(table, model):
    rows = table.questions
    return model.predict(rows) if table.task == "regression" else model.predict_proba(rows)


def alarm(model, rows):
    return any(score["worse"] for score in model.evaluate(rows, strict=True).values())


def worsened(table, model, rng):
    """The test rows with other targets: so that the metric's error, or else the rows' mean error or
    share of mistakes, is half as large again. One that cannot be is left out."""
    test, said = table.test, answers(table, model)
    y, calls = test[table.target].to_numpy(), model.predict(table.questions)

    def given(values):
        return test.assign(**{table.target: values})

    if table.task == "regression":
        noise = rng.normal(0, table.error(said) * np.sqrt(WORSE**2 - 1), len(y))
        return {"metric": given(y + noise), "rows": given(said + WORSE * (y - said))}
    errors = {
        "metric": lambda new: replace(table, test=given(new)).error(said, model.classes),
        "rows": lambda new: np.mean(new != calls),
    }
    classes, luck, found = np.array(model.classes), rng.random(len(y)), {}
    places = np.array([model.classes.index(label) for label in y])
    others = classes[(places + rng.integers(1, len(classes), len(y))) % len(classes)]
    for name, error in errors.items():
        low, high, wanted = 0.0, 1.0, WORSE * error(y)
        for _ in range(14):  # the share of labels to change, by bisection
            share = (low + high) / 2
            enough = error(np.where(luck < share, others, y)) >= wanted
            low, high = (low, share) if enough else (share, high)
        found |= {name: given(np.where(luck < high, others, y))} if high < 1 else {}
    return found


def alarms(data, names):
    found = {}
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        for table in chain(tables(data, names, seed, ("tables", "large")), surveys(names, seed)):
            table.test, train = table.test[:FRESH_ROWS], table.train[:TRAINING_ROWS]
            model = ff.fit(train, table.target, task=table.task, budget=BUDGET, seed=seed)
            run = found.setdefault(
                table.name, {"task": table.task, "fresh": [], "metric": [], "rows": []}
            )
            sizes = [size for size in (len(table.test), ROWS, 100) if size <= len(table.test)]
            run["fresh"] += [alarm(model, table.test.sample(n, random_state=rng)) for n in sizes]
            for name, rows in worsened(table, model, rng).items() if ROWS in sizes else ():
                samples = (rows.sample(ROWS, random_state=rng) for _ in range(DRAWS))
                run[name] += [alarm(model, sample) for sample in samples]
    for name, run in found.items():
        record("alarms", name, run)


def refits(data, names):
    """The old model was searched on four fifths of the rows."""
    for table in tables(data, names):
        figures, earlier = {}, table.train[: 4 * len(table.train) // 5]
        for budget in (10, 30):
            old, new = (
                ff.fit(rows, table.target, task=table.task, budget=budget)
                for rows in (earlier, table.train)
            )
            ours = old.refit(table.train)
            error, peer = (table.error(answers(table, m), m.classes) for m in (ours, new))
            figures[f"time {budget}"] = ours.summary["seconds"] / old.summary["seconds"]
            figures[f"error {budget}"] = error / peer
        record("refits", table.name, figures)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    data, which, *names = sys.argv[1:]
    {"alarms": alarms, "refits": refits}[which](data, names)
