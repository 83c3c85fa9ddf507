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

from fivefold.auto.sealing import read_for, seal
from fivefold.auto.searching import evaluator_for, run_search
from fivefold.options import Options
from fivefold.tuning import families
from fivefold.tuning.finish import conclude
from fivefold.tuning.search import Clock
from fivefold.tuning.warmup import warm_up

FAMILIES = {name: family for name, family in families.FAMILIES.items() if family.by_default}
USES = {f"family {name}": lambda plan, name=name: plan.family == name for name in FAMILIES} | {
    "extra trees": lambda plan: plan.settings.get("kind") == "extra",
    "target encoding": lambda plan: plan.settings.get("categories") == "rates",
    "crosses": lambda plan: plan.settings.get("crosses"),
    "pairs of numbers": lambda plan: plan.settings.get("pairs"),
    "splines": lambda plan: plan.settings.get("knots"),
    "log target": lambda plan: plan.settings.get("log_target"),
}


def models(evaluator, outcomes, budget):
    """The whole model first, then each variant that differs from it."""

    def made(kept, blending=True):
        return conclude(evaluator, kept, blending, budget)

    def by_tpe(plan):
        return plan.settings not in FAMILIES[plan.family].portfolio(evaluator.stats)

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
    options = Options(table.train, table.target, task=table.task, test=table.test, budget=budget)
    sealed = seal(read_for(options), options)
    evaluator = evaluator_for(sealed, options, FAMILIES)
    warm_up(evaluator)
    clock = Clock(budget, time.perf_counter())
    search = run_search(evaluator, sealed, options, clock, lambda _: None)
    rows, metric = sealed.schema.rows(sealed.test.table)[0], sealed.metric
    errors = {}
    for name, blend in models(evaluator, search.outcomes, budget):
        score = float(sealed.roles.task.score(metric, sealed.test.targets, blend.predict(rows)))
        errors[name] = 1 - score if metric.higher_is_better else score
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
