"""`check` on real tables: quiet on held-out rows, and right about a column in other units.

python benchmarks/drift.py DATA [NAME ...]
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from answers import SEVERAL
from shared_tables import split, tables
from timing import record

import fivefold as ff

FACTOR, NUMBERS = 2.2, 3  # pounds for kilograms, in each of the most important in turn
IMPORTANT = 0.1  # of the greatest importance
SIZES, DRAWS = (1, 10, 30, 100, 300), 3


def every_table(data, names):
    yield from tables(data, names, folders=("tables", "large"))
    for file, targets in SEVERAL.items():
        if not names or file in names:
            yield split(file, pd.read_csv(data / "several" / file), targets, "regression")
    for entry in json.loads((data / "as-published" / "index.json").read_text()):
        file, header, target = entry["file"], entry["header"], entry["target"]
        if not names or file in names:
            frame = ff.read_table(data / "as-published" / file, header=header, missing=["-200"])
            target = target if header else f"column_{target}"
            yield split(file, frame.to_pandas(), target, entry["task"])


def figures(model, table):
    rng, summary, rows = np.random.default_rng(0), model.summary, table.questions
    sizes = [size for size in SIZES if size < len(rows) for _ in range(DRAWS)]
    sealed = table.train.iloc[model.test_rows]  # copies of a row are all in it, or none
    samples = [rows, sealed, *(rows.sample(size, random_state=rng) for size in sizes)]
    alarms = sum(bool(model.check(sample)["drifted"]) for sample in samples)
    least = IMPORTANT * max(summary["importance"].values())
    numbers = [
        name
        for name, importance in summary["importance"].items()
        if importance >= least
        and summary["columns"][name] == "number"
        and pd.api.types.is_numeric_dtype(rows[name])
    ]
    named = {
        name: model.check(rows.assign(**{name: rows[name] * FACTOR}))["drifted"]
        for name in numbers[:NUMBERS]
    }
    return {"rows": len(rows), "checks": len(samples), "false_alarms": alarms, "named": named}


def main(data, *names):
    warnings.simplefilter("ignore")
    for table in every_table(Path(data), names):
        model = ff.fit(table.train, table.target, task=table.task, trials=1, folds=2)
        record("drift", table.name, figures(model, table))


if __name__ == "__main__":
    main(*sys.argv[1:])
