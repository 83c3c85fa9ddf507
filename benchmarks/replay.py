"""What each ingredient buys, from stored trials.

The first run fills the store (see corpus.py). Later runs take seconds.
"""

import argparse
import warnings
from itertools import chain
from statistics import geometric_mean

from corpus import Corpus
from shared_tables import surveys, tables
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


def summary(ratios):
    return {"tables": len(ratios), "mean": geometric_mean(ratios), "most": max(ratios)}


def add_arguments(parser):
    parser.add_argument("data", help="the folder that holds tables/ and large/")
    parser.add_argument("store", help="a folder to keep the trials in")
    parser.add_argument("--seconds", type=float, default=0.7, help="modelled, for each trial")
    parser.add_argument("--tables", nargs="*")


def replays_of(options):
    warnings.simplefilter("ignore")
    named = tables(options.data, options.tables, folders=("tables", "large"))
    every = chain(named, surveys(options.tables))
    return [Replay(Corpus(table, options.store), options.seconds) for table in every]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    replays = replays_of(parser.parse_args())
    for name, uses in INGREDIENTS.items():
        record("ingredients", f"Without {name}", without(replays, uses))


if __name__ == "__main__":
    main()
