"""Test error of fivefold, FLAML or AutoGluon on the benchmark tables, at one time budget.

Each run replaces that system's entries in results/quality.json. AutoGluon pins its own versions
of NumPy and scikit-learn, so run it from a separate environment.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import median

from shared_tables import tables

RESULTS = Path(__file__).parent / "results" / "quality.json"


def fivefold(table, budget):
    import fivefold as ff

    model = ff.fit(table.train, target=table.target, task=table.task, budget=budget, test_size=0)
    if table.task == "regression":
        return lambda rows: (model.predict(rows), None)
    return lambda rows: (model.predict_proba(rows), model.classes)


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


SYSTEMS = {system.__name__: system for system in (fivefold, flaml, autogluon)}


def error_ratios(ours, theirs):
    """Our error over theirs, on each table that both runs have."""
    return {t: run["error"] / theirs[t]["error"] for t, run in ours.items() if t in theirs}


def compare(results, ours):
    """Print the median and the worst ratio of our error to each peer's."""
    for peer in (name for name in results if not name.startswith("fivefold")):
        if ratios := error_ratios(results[ours], results[peer]):
            worst = max(ratios, key=ratios.get)
            middle = median(ratios.values())
            print(f"{ours} / {peer}: median {middle:.3f}, worst {ratios[worst]:.3f} ({worst})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    parser.add_argument("--system", choices=SYSTEMS, default="fivefold")
    parser.add_argument("--budget", type=float, default=10)
    parser.add_argument("--tables", nargs="*")
    options = parser.parse_args()
    run = f"{options.system} {options.budget:g}"
    for table in tables(options.data, options.tables):
        if options.system == "fivefold":  # libraries and kernels load outside the budget
            fivefold(table, 0.01)
        start = time.perf_counter()
        predict = SYSTEMS[options.system](table, options.budget)
        seconds = round(time.perf_counter() - start, 2)
        error = table.error(*predict(table.questions))
        print(f"{table.name:20} error {error:<12.5g} {seconds:6.1f} s", flush=True)
        results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        results.setdefault(run, {})[table.name] = {"error": error, "seconds": seconds}
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    if options.system == "fivefold":
        compare(results, run)


if __name__ == "__main__":
    main()
