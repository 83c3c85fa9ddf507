"""Loops that do as many of their rounds as there is time for: resamples, grids, greedy steps.

Unlike `check_deadline`, nothing here raises, and a few rounds are done however late it is. Outside
`Budget.pacing`, or with no limit, every round is done and the clock decides nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch, pace

Item = TypeVar("Item")

_LEAST_SECONDS = 0.02  # that a step gets: too few to matter, and on a small table all that it needs
_GOLDEN = (5**0.5 - 1) / 2  # its multiples, less their whole parts, spread most evenly


def own_part(allowance: float) -> float:
    """Of what a step may always spend: with a limit, those who share a budget share this too."""
    budget = pace()
    return allowance / budget.sharers if budget.limited else allowance


def portion(share: float) -> Budget:
    """This share of the time that is left; and a moment, however late it is."""
    whole = pace()
    seconds = max(share * whole.left(), own_part(_LEAST_SECONDS))
    return replace(whole.child(seconds), parent=None)


def in_time(items: Iterable[Item], share: float = 1.0, least: int = 1) -> Iterator[Item]:
    """The first items, while a round as long as those so far fits in `share` of the time left."""
    budget, watch = portion(share), Stopwatch()
    for done, item in enumerate(items):
        if done >= least and watch.elapsed() / done > budget.left():
            return
        yield item


def sampled(
    values_at: Callable[[Any], Array], count: int, share: float, least: int
) -> tuple[Array, Array]:
    """As many of `count` positions as `share` of the time left pays for, and the values there.

    `values_at` takes an index. The positions rise, are evenly spread, and include the first.
    """
    budget = portion(share)
    if not budget.limited or count <= least:
        return np.arange(count), values_at(slice(None))
    order, parts = np.argsort(np.arange(count) * _GOLDEN % 1), []
    done, size, watch = 0, least, Stopwatch()
    while size > 0:
        parts.append(values_at(order[done : done + size]))
        done += size
        size = budget.affords(1, watch.elapsed() / done, count - done)
    rising = np.argsort(order[:done])
    return order[rising], np.concatenate(parts)[rising]


def stretches(most: int, budget: Budget, guess: int | None = None) -> Iterator[tuple[float, float]]:
    """The starts and ends of the steps of a run from 0 to 1, such as a learning rate follows.

    They are `most` equal ones, or fewer and longer ones if only those end in time. The first is
    sized by a `guess` at their count.
    """
    start, watch = 0.0, Stopwatch()
    for done in range(most):
        left = budget.affords(1, watch.elapsed() / done, most - done) if done else guess or most
        end = 1.0 if left <= 1 else start + (1 - start) / left
        yield start, end
        if (start := end) == 1:
            return
