"""Loops that run as many iterations as there is time for: resamples, grids and greedy steps.

Unlike `check_deadline`, these loops never raise, and they run a few iterations even after the
deadline. Outside `Budget.pacing`, or with no time limit, they run every iteration.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch, pace

Item = TypeVar("Item")

_LEAST_SECONDS = 0.02  # negligible in a budget, yet all that a small table needs
_GOLDEN = (5**0.5 - 1) / 2  # its multiples modulo 1 spread most evenly


def own_part(allowance: float) -> float:
    """Divide a fixed amount of work or time among the targets that share the pacing budget. With no
    deadline, each target gets the whole amount."""
    budget = pace()
    return allowance / budget.sharers if budget.limited else allowance


def portion(share: float) -> Budget:
    """Return a budget for `share` of the time left. It gets a moment even after the deadline."""
    whole = pace()
    seconds = max(share * whole.left(), own_part(_LEAST_SECONDS))
    return replace(whole.child(seconds), parent=None)


def in_time(items: Iterable[Item], share: float = 1.0, least: int = 1) -> Iterator[Item]:
    """Yield items for as long as one more average iteration fits in `share` of the time left."""
    budget, watch = portion(share), Stopwatch()
    for done, item in enumerate(items):
        if done >= least and watch.elapsed() / done > budget.left():
            return
        yield item


def sampled(
    values_at: Callable[[Any], Array], count: int, share: float, least: int
) -> tuple[Array, Array]:
    """Evaluate as many of `count` positions as fit in `share` of the time left, and return those
    positions and their values.

    `values_at` takes an array index. The positions are sorted, evenly spread, and include 0.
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
    """Yield the start and end of each step as progress from 0 to 1, as for a learning rate
    schedule.

    There are `max_steps` equal steps, or fewer and longer steps if the budget requires. The first
    step is sized by `expected_steps`.
    """
    start, watch = 0.0, Stopwatch()
    for done in range(most):
        left = budget.affords(1, watch.elapsed() / done, most - done) if done else guess or most
        end = 1.0 if left <= 1 else start + (1 - start) / left
        yield start, end
        if (start := end) == 1:
            return
