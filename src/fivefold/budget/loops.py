"""Loops that run as many iterations as there is time for: resamples, grids and greedy steps.

Unlike `check_deadline`, these loops never raise, and they run a few iterations even after the
deadline. Outside `Budget.pacing_loops`, or with no time limit, they run every iteration.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch, current_pacing_budget

Item = TypeVar("Item")

_MIN_SECONDS_PER_LOOP = 0.02  # negligible in a budget, yet all that a small table needs
_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples modulo 1 spread most evenly


def amount_per_target(amount: float) -> float:
    """Divide a fixed amount of work or time among the targets that share the pacing budget. With no
    deadline, each target gets the whole amount."""
    budget = current_pacing_budget()
    return amount / budget.sharing_target_count if budget.has_deadline else amount


def budget_for_share_of_time_left(share: float) -> Budget:
    """Return a budget for `share` of the time left. It lasts at least a few milliseconds, even if
    the deadline has passed."""
    whole = current_pacing_budget()
    seconds = max(share * whole.seconds_left(), amount_per_target(_MIN_SECONDS_PER_LOOP))
    return replace(whole.child(seconds), parent=None)


def while_time_allows(items: Iterable[Item], share: float = 1.0) -> Iterator[Item]:
    """Yield items for as long as one more average iteration fits in `share` of the time left."""
    budget, watch = budget_for_share_of_time_left(share), Stopwatch()
    for done, item in enumerate(items):
        if done and watch.elapsed() / done > budget.seconds_left():
            return
        yield item


def evaluate_grid_within_budget(
    values_at: Callable[[Any], Array], count: int, share: float, min_count: int
) -> tuple[Array, Array]:
    """Evaluate as many of `count` positions as fit in `share` of the time left, and return those
    positions and their values.

    `values_at` takes an array index. The positions are sorted, evenly spread, and include 0.
    """
    budget = budget_for_share_of_time_left(share)
    if not budget.has_deadline or count <= min_count:
        return np.arange(count), values_at(slice(None))
    order, parts = np.argsort(np.arange(count) * _INVERSE_GOLDEN_RATIO % 1), []
    done, size, watch = 0, min_count, Stopwatch()
    while size > 0:
        parts.append(values_at(order[done : done + size]))
        done += size
        size = budget.count_that_fits(1, watch.elapsed() / done, count - done)
    rising = np.argsort(order[:done])
    return order[rising], np.concatenate(parts)[rising]


def paced_step_fractions(
    max_steps: int, budget: Budget, expected_steps: int | None = None
) -> Iterator[tuple[float, float]]:
    """Yield the start and end of each step as progress from 0 to 1, as for a learning rate
    schedule.

    There are `max_steps` equal steps, or fewer and longer steps if the budget requires. The first
    step is sized by `expected_steps`.
    """
    start, watch = 0.0, Stopwatch()
    for done in range(max_steps):
        left = (
            budget.count_that_fits(1, watch.elapsed() / done, max_steps - done)
            if done
            else expected_steps or max_steps
        )
        end = 1.0 if left <= 1 else start + (1 - start) / left
        yield start, end
        if (start := end) == 1:
            return
