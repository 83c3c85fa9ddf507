"""What each ingredient of the search buys.

One search is run on each table. The model is then made again without the trials that use an
ingredient, or with another last step, and its test error is divided by the whole model's.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
from shared_tables import surveys, tables
from timing import record

from fivefold.auto.options import Problem, Search
from fivefold.auto.sealing import read_for, seal
from fivefold.auto.searching import run_search, workbench
from fivefold.tables import Reading
from fivefold.tuning.families import all_families
from fivefold.tuning.finish import conclude
from fivefold.tuning.search import Clock
from fivefold.tuning.warmup import warm_up

USES = {
    f"family {name}": lambda plan, name=name: plan.family == name for name in all_families()
} | {
    "extra trees": lambda plan: plan.settings.get("kind") == "extra",
    "target encoding": lambda plan: plan.settings.get("categories") == "rates",
    "crosses": lambda plan: plan.settings.get("crosses"),
    "pairs of numbers": lambda plan: plan.settings.get("pairs"),
    "splines": lambda plan: plan.settings.get("knots"),
    "log target": lambda plan: plan.settings.get("log_target"),
}


def models(bench, outcomes, budget):
    """The whole model first, then each variant that differs from it."""

    def made(kept, blending=True):
        return conclude(bench, kept, blending, budget)

    def by_tpe(plan):
        return plan.settings not in all_families()[plan.family].portfolio(bench.shape)

    whole = made(outcomes)
    yield "whole", whole.blend
    for name, uses in (USES | {"TPE": by_tpe}).items():
        kept = [outcome for outcome in outcomes if not uses(outcome.plan)]
        if 0 < len(kept) < len(outcomes):
            yield f"without {name}", made(kept).blend
    yield "best single bag", made(outcomes, blending=False).blend
    yield "refitted, not bagged", whole.refitted()
    if whole.blend.calibration:
        yield "without the blend's calibration", replace(whole.blend, calibration=None)


def ratios(table, budget):
    problem, options = Problem(table.target, table.task, test=table.test), Search(budget=budget)
    sealed = seal(read_for(table.train, Reading(), problem), problem, None)
    bench = workbench(sealed, problem, options)
    warm_up(bench.shape)
    run = run_search(
        bench, sealed, problem, options, Clock(budget, time.perf_counter()), lambda _: None
    )
    rows, classes = sealed.schema.rows(sealed.test.table)[0], bench.data.classes
    errors = {}
    for name, blend in models(bench, run.outcomes, budget):
        score = float(sealed.metric.score(sealed.test.y, blend.predict(rows), None, classes))
        errors[name] = 1 - score if classes == 2 else score
    return {name: error / errors["whole"] for name, error in errors.items() if name != "whole"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    parser.add_argument("--budget", type=float, default=10)
    options = parser.parse_args()
    found = defaultdict(list)
    for table in (*tables(options.data, seed=1), *surveys(seed=1)):
        for name, ratio in ratios(table, options.budget).items():
            found[name].append(ratio)
    for name, values in found.items():
        mean = float(np.exp(np.mean(np.log(values))))
        record("ingredients", name, {"tables": len(values), "mean": mean, "most": max(values)})
