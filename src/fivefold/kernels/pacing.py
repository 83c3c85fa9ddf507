"""Loops that do as many of their rounds as there is time for: resamples, grids, greedy steps.

Unlike `threads.until`, nothing here raises, and a few rounds are done however late it is. Outside
`paced`, or with no deadline, every round is done and the clock decides nothing.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import Deadline, setting

Item = TypeVar("Item")

_LEAST_SECONDS = 0.02  # that a step gets: too few to matter, and on a small table all that it needs
_TICK = 1e-6  # seconds: a quicker reading is the rounding of the clock
_GOLDEN = (5**0.5 - 1) / 2  # its multiples, less their whole parts, spread most evenly

_pace: ContextVar[Deadline] = ContextVar("pace")
_count: ContextVar[int] = ContextVar("count", default=1)


def one_of(count: int) -> Any:
    """A context for work that is done `count` times over: the steps share their allowances."""
    return setting(_count, count)


def own_part(allowance: float) -> float:
    """Of what a step may always spend. With no deadline, that is all of it."""
    return allowance if math.isinf(_pace.get(Deadline()).at) else allowance / _count.get()


def paced(deadline: Deadline) -> Any:
    """A context whose loops aim to be over, all together, by the deadline."""
    return setting(_pace, deadline)


def portion(share: float) -> Any:
    """A context whose loops have this share of the time that is left."""
    return paced(_after(share))


def _after(share: float) -> Deadline:
    whole = _pace.get(Deadline())
    seconds = max(share * whole.left(), own_part(_LEAST_SECONDS))
    return Deadline(time.perf_counter() + seconds, whole.stop)


def in_time(items: Iterable[Item], share: float = 1.0, least: int = 1) -> Iterator[Item]:
    """The first items, while a round as long as those so far fits in `share` of the time left."""
    deadline, start = _after(share), time.perf_counter()
    for done, item in enumerate(items):
        if done >= least and (time.perf_counter() - start) / done > deadline.left():
            return
        yield item


def sampled(
    values_at: Callable[[Any], Array], count: int, share: float, least: int
) -> tuple[Array, Array]:
    """As many of `count` positions as `share` of the time left pays for, and the values there.

    `values_at` takes an index. The positions rise, are evenly spread, and include the first.
    """
    deadline = _after(share)
    if math.isinf(deadline.at) or count <= least:
        return np.arange(count), values_at(slice(None))
    order, parts = np.argsort(np.arange(count) * _GOLDEN % 1), []
    done, size, start = 0, least, time.perf_counter()
    while size > 0:
        parts.append(values_at(order[done : done + size]))
        done += size
        affordable = done * deadline.left() / max(time.perf_counter() - start, _TICK)
        size = int(min(count - done, affordable))
    rising = np.argsort(order[:done])
    return order[rising], np.concatenate(parts)[rising]
