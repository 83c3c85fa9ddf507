"""What each ingredient buys, and how good the portfolios' order is, from stored trials.

The first run fills the store (see corpus.py). Later runs take seconds.
"""

import argparse
import warnings
from itertools import chain
from statistics import geometric_mean

from corpus import Corpus
from shared_tables import SURVEYS, surveys, tables
from timing import record

from fivefold.tuning.families import FAMILIES

INGREDIENTS = {
    **{
        f"the family `{name}`": lambda trial, name=name: trial.family == name
        for name, family in FAMILIES.items()
        if family.by_default
    },
    "crosses and factors": lambda trial: trial.settings.get("crosses"),
    "pairs of numbers": lambda trial: trial.settings.get("pairs"),
    "extra trees": lambda trial: trial.settings.get("kind") == "extra",
    "close networks": lambda trial: trial.settings.get("kind") == "close",
    "gentle networks": lambda trial: trial.settings.get("kind") == "gentle",
    "the log of the target": lambda trial: trial.settings.get("log_target"),
}
FIRST = [("trees", 0), ("mlp", 0), ("kernel", 0), ("linear", 0), ("trees", 1), ("trees", 2)]


class Replay:
    """One table's portfolios, by the family's name and the place in its portfolio."""

    def __init__(self, corpus, seconds):
        self.corpus, self.trials = corpus, corpus.portfolios(seconds)

    def ratio(self, keys):
        """The test error of a blend of these trials, over that of a blend of all."""
        some = frozenset(self.trials[key] for key in keys if key in self.trials)
        every = frozenset(self.trials.values())
        return self.corpus.error(some) / self.corpus.error(every) if some else float("inf")


def without(replays, uses):
    ratios = [
        replay.ratio(rest)
        for replay in replays
        if len(rest := [key for key, trial in replay.trials.items() if not uses(trial)])
        < len(replay.trials)
    ]
    return summary(ratios)


def greedy(replays, count):
    """The trials that, one after another, lower these tables' mean error most."""
    keys, chosen = sorted({key for replay in replays for key in replay.trials}), []
    for _ in range(count):
        rest = [key for key in keys if key not in chosen]
        chosen.append(min(rest, key=lambda key: mean_ratio(replays, [*chosen, key])))
    return chosen


def mean_ratio(replays, keys):
    return geometric_mean(replay.ratio(keys) for replay in replays)


def summary(ratios):
    return {"tables": len(ratios), "mean": geometric_mean(ratios), "most": max(ratios)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/ and large/")
    parser.add_argument("store", help="a folder to keep the trials in")
    parser.add_argument("--seconds", type=float, default=1.0, help="modelled, for each trial")
    parser.add_argument("--tables", nargs="*", help=f"also any of {', '.join(SURVEYS)}")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    every = chain(
        tables(options.data, options.tables, folders=("tables", "large")),
        surveys(options.tables) if options.tables else (),
    )
    replays = [Replay(Corpus(table, options.store), options.seconds) for table in every]
    found = {f"Without {name}": without(replays, uses) for name, uses in INGREDIENTS.items()}
    found["Only six trials, as the search orders them"] = summary([r.ratio(FIRST) for r in replays])
    found["Only six, chosen greedily on the other tables"] = summary(
        [r.ratio(greedy([other for other in replays if other is not r], 6)) for r in replays]
    )
    for name, figures in found.items():
        record("ingredients", name, figures)
    print("Chosen greedily on all tables:", *greedy(replays, 12))


if __name__ == "__main__":
    main()
