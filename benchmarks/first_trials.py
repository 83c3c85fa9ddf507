"""Learns the order of a search's first trials, and writes it into the source.

Each next trial is the one that lowers the tables' mean test error most, when it joins the blend of
those before it (as in TabRepo). It must be its family's next, as each portfolio already suits its
order to the table. The same is done with each table left out in turn, which says what
the order is worth on a table that did not choose it.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from replay import add_arguments, replays_of, summary
from timing import record

from fivefold.tuning import first_trials

COUNT = 6
QUICKEST = ("linear", 0)  # every search begins with it, to have some model at once
BY_PRIORITY = [(name, 0) for name in ("linear", "trees", "mlp", "kernel", "basis", "knn")] + [
    ("trees", 1)
]
_BOUNDS = 0.98, 1.1  # of a table's ratio, so that no one table decides


def greedy(replays):
    keys, chosen = sorted({key for replay in replays for key in replay.trials}), [QUICKEST]

    def error(key):
        return geometric_mean(np.clip(replay.ratio([*chosen, key]), *_BOUNDS) for replay in replays)

    for _ in range(COUNT):
        ready = (key for key in keys if key[1] == sum(name == key[0] for name, _ in chosen))
        chosen.append(min(ready, key=error))
    return chosen[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    replays = replays_of(parser.parse_args())
    orders = {one: greedy([other for other in replays if other is not one]) for one in replays}
    judged = [
        one for one in replays if not one.corpus.evaluator.stats.has_many_classes
    ]  # as searched
    for name, ratios in {
        "By the families' priority": [one.ratio(BY_PRIORITY) for one in judged],
        "Learned on the other tables": [one.ratio([QUICKEST, *orders[one]]) for one in judged],
    }.items():
        record("first_trials", name, summary(ratios))
    source = Path(first_trials.__file__)
    kept = source.read_text().partition("OPENING_FAMILY_AND_INDEX_PAIRS = ")[0]
    lines = "".join(f'    ("{family}", {place}),\n' for family, place in greedy(replays))
    source.write_text(f"{kept}OPENING_FAMILY_AND_INDEX_PAIRS = [\n{lines}]\n")


if __name__ == "__main__":
    main()
