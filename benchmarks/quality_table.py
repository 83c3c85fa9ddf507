"""The tables and the picture of `quality.py`'s results."""

import json

import numpy as np
from timing import RESULTS

# AutoGluon 1.6.3, `best_quality_v150` without dynamic stacking, 600 s on two cores of an EPYC.
AUTOGLUON_600 = {"access": 0.1051, "bike_sharing": 34.35, "flights": 0.2440}
SYSTEMS = {
    "fivefold": "fivefold",
    "xeon": "fivefold on the Xeon",  # where FLAML's and AutoGluon's 60 s were run
    "released": "First release",
    "format2": "Format 2's release",
    "learned": "fivefold",  # with first trials that the table did not choose
    "flaml": "FLAML",
    "autogluon": "AutoGluon",
}
PAIRS = [
    ("fivefold 10", "released 10"),
    ("fivefold 60", "released 60"),
    ("fivefold 60", "fivefold 10"),
    ("fivefold 60", "autogluon 600"),
    ("xeon 10", "flaml 60"),
    ("xeon 10", "autogluon 60"),
]


def runs():
    found = json.loads((RESULTS / "quality.json").read_text())
    published = {table: {"0": {"error": error}} for table, error in AUTOGLUON_600.items()}
    return {"autogluon 600": published} | found


def named(run):
    system, budget = run.split()
    return f"{SYSTEMS[system]}, {budget} s"


def log_ratios(ours, theirs):
    """For each table of both runs, the log of our error over theirs on each split of both."""
    every = runs()
    return {
        table: np.log([run["error"] / other[k]["error"] for k, run in splits.items() if k in other])
        for table, splits in every[ours].items()
        if (other := every[theirs].get(table))
    }


def with_error(logs):
    """The geometric mean of a table's ratios, and its standard error if it has several splits."""
    spread = f" ± {logs.std(ddof=1) / len(logs) ** 0.5:.3f}" if len(logs) > 1 else ""
    return f"{np.exp(logs.mean()):.3f}{spread}"


def comparisons(pairs=PAIRS):
    yield "Ours", "Against", "Geometric mean", "Median", "Tables won", "Worst"
    for ours, theirs in pairs:
        logs = log_ratios(ours, theirs)
        ratios = {table: np.exp(splits.mean()) for table, splits in logs.items()}
        values, worst = np.array(list(ratios.values())), max(ratios, key=ratios.get)
        yield (
            named(ours),
            named(theirs),
            f"{np.exp(np.log(values).mean()):.3f}",
            f"{np.median(values):.3f}",
            f"{(values < 1).sum()} of {len(values)}",
            f"{with_error(logs[worst])} (`{worst}`)",
        )


def growth():
    """Our budgets, and the errors over those at 10 s: the geometric mean over all the tables, and
    the same for each table that also had longer."""
    ours = [run for run in runs() if run.startswith("fivefold")]
    logs = {
        budget: {table: splits[0] for table, splits in log_ratios(run, "fivefold 10").items()}
        for budget, run in sorted((float(run.split()[1]), run) for run in ours)
    }
    whole = [budget for budget in logs if len(logs[budget]) == len(logs[10])]
    lines = {"All tables": (whole, [np.exp(np.mean([*logs[b].values()])) for b in whole])}
    for table in logs[max(logs)] if max(logs) not in whole else ():
        budgets = [budget for budget in logs if table in logs[budget]]
        lines[table] = budgets, [np.exp(logs[budget][table]) for budget in budgets]
    return lines


if __name__ == "__main__":
    for row in comparisons():
        print(*row, sep=" | ")
