"""Test error of fivefold, FLAML or AutoGluon on the benchmark tables, at one time budget.

Each run replaces that system's entries in results/quality.json. AutoGluon pins its own versions
of NumPy and scikit-learn, so run it from a separate environment.
"""

import argparse
import json
import tempfile
import time
from itertools import chain
from pathlib import Path

from shared_tables import surveys, tables

RESULTS = Path(__file__).parent / "results" / "quality.json"


def fivefold(table, budget, **options):
    import fivefold as ff

    model = ff.fit(
        table.train, target=table.target, task=table.task, budget=budget, test_size=0, **options
    )
    if table.task == "regression":
        return lambda rows: (model.predict(rows), None)
    return lambda rows: (model.predict_proba(rows), model.classes)


def unordered(table, budget):
    """fivefold, told that the rows to predict are random ones and not later ones."""
    return fivefold(table, budget, time=False)


def flaml(table, budget):
    from flaml import AutoML

    def as_objects(rows):  # FLAML does not know pandas' string type
        return rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), object))

    train, model = as_objects(table.train), AutoML()
    model.fit(
        train.drop(columns=table.target),
        train[table.target],
        task="regression" if table.task == "regression" else "classification",
        metric={"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}[table.task],
        time_budget=budget,
        seed=0,
        verbose=0,
    )
    if table.task == "regression":
        return lambda rows: (model.predict(as_objects(rows)), None)
    return lambda rows: (model.predict_proba(as_objects(rows)), model.classes_)


def autogluon(table, budget):
    from autogluon.tabular import TabularPredictor

    metric = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}[table.task]
    model = TabularPredictor(table.target, table.task, metric, path=tempfile.mkdtemp(), verbosity=0)
    model.fit(table.train, time_limit=budget, presets="best_quality", dynamic_stacking=False)
    if table.task == "regression":
        return lambda rows: (model.predict(rows), None)
    return lambda rows: (model.predict_proba(rows), model.class_labels)


SYSTEMS = {system.__name__: system for system in (fivefold, unordered, flaml, autogluon)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/ and large/")
    parser.add_argument("--system", choices=SYSTEMS, default="fivefold")
    parser.add_argument("--budget", type=float, default=10)
    parser.add_argument("--splits", type=int, nargs="*", default=[0])
    parser.add_argument("--tables", nargs="*")
    parser.add_argument("--surveys", action="store_true", help="also these, on the first split")
    options = parser.parse_args()
    run = f"{options.system} {options.budget:g}"
    for seed in options.splits:
        folders = ("tables",) if seed else ("tables", "large")  # a large table has one split
        further = surveys(options.tables) if options.surveys and not seed else ()
        for table in chain(tables(options.data, options.tables, seed, folders), further):
            if options.system in ("fivefold", "unordered") and seed == options.splits[0]:
                fivefold(table, 0.01)  # libraries and kernels load outside the budget
            start = time.perf_counter()
            predict = SYSTEMS[options.system](table, options.budget)
            seconds = round(time.perf_counter() - start, 2)
            error = table.error(*predict(table.questions))
            print(f"{table.name:20} {seed} error {error:<12.5g} {seconds:6.1f} s", flush=True)
            results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
            splits = results.setdefault(run, {}).setdefault(table.name, {})
            splits[str(seed)] = {"error": error, "seconds": seconds}
            RESULTS.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
