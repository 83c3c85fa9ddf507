"""The one place that reads the clock. All other code asks a `Budget` what it can afford.

This imports no numerical library, so that `fivefold --help` is instant.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

# A fit is promised to end by 1.1 × budget + 1 s. Its last step is told to end by this, which
# leaves the rest for what cannot be cut short.
_OVERRUN, _GRACE = 1.05, 0.5
_COUNTED_SECONDS = 30  # that work is sized for under a count of trials
_TICK = 1e-7  # seconds: a quicker reading is the rounding of the clock


class Expired(Exception):
    """The time ran out before the work was done."""


class Stopwatch:
    """Seconds since it was made, but for those in which it was paused."""

    def __init__(self) -> None:
        self._start = time.perf_counter()

    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    def add(self, seconds: float) -> None:
        self._start -= seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        pause = Stopwatch()
        yield
        self.add(-pause.elapsed())


@dataclass
class Stop:
    """A request from outside a fit, such as a signal, that it end early with what it has."""

    asked: bool = False  # the search is to end
    at: float = math.inf  # when the whole fit is to be over, by `time.perf_counter`
    has_model: bool = False  # the search sets this, once it has something to lose

    @property
    def urgent(self) -> bool:
        return self.at < math.inf

    def ask(self, seconds: float = math.inf) -> None:
        self.asked, self.at = True, min(self.at, time.perf_counter() + seconds)

    def left(self) -> float:
        return self.at - time.perf_counter() if self.urgent else math.inf

    def heeded(self) -> Any:
        """A context whose fits heed this."""
        return setting(_stop, self)


@dataclass(eq=False)
class Budget:
    """What some work may spend: seconds, or a count of `trials`. By default there is no limit.

    Under a count the clock decides nothing, so a search repeats. A `child` is the budget of one
    step: it shares its parent's stopwatch, and ends no later.
    """

    seconds: float = math.inf  # that the work is sized for
    trials: int | None = None
    sizing: float = math.inf  # the seconds that rows, text and folds are cut down to suit
    end: float = math.inf  # on the stopwatch
    slowness: float = 1.0  # how many times longer than modelled this machine takes
    sharers: int = 1  # how many such budgets divide a parent's between them
    reserves: dict[str, float] = field(default_factory=dict)  # seconds kept back, by their use
    parent: "Budget | None" = None
    watch: Stopwatch = field(default_factory=Stopwatch)
    stop: Stop = field(default_factory=lambda: _stop.get(Stop()))

    @classmethod
    def of(cls, seconds: float, trials: int | None, resumable: bool = False) -> "Budget":
        """For a whole fit. One that is `resumable` outlives its seconds, so keeps all its rows."""
        if trials is not None:
            return cls(_COUNTED_SECONDS, trials)
        return cls(seconds, None, math.inf if resumable else seconds, _OVERRUN * seconds + _GRACE)

    @property
    def timed(self) -> bool:
        return self.trials is None

    @property
    def limited(self) -> bool:
        return self.left() < math.inf

    def elapsed(self) -> float:
        """Of the whole fit."""
        return self.watch.elapsed()

    def left(self) -> float:
        return min(self._ends_at() - self.watch.elapsed(), self.stop.left())

    def share(self, fraction: float) -> float:
        """So much of its `seconds`; under a count, any time at all."""
        return fraction * self.seconds if self.timed else math.inf

    def affords(self, fraction: float, seconds_each: float, most: int) -> int:
        """How many of something fit in that fraction of the time left. With no limit, `most`."""
        return int(max(0, min(most, fraction * self.left() / max(seconds_each, _TICK))))

    def child(self, seconds: float = math.inf, **reserves: float) -> "Budget":
        """For a step that takes at most `seconds`, and leaves the `reserves` for later ones."""
        return replace(self, end=self.elapsed() + seconds, reserves=reserves, parent=self)

    def without_overrun(self) -> "Budget":
        """A child that ends with the `seconds` themselves."""
        child = self.child()
        child.end = self.seconds if self.end < math.inf else math.inf
        return child

    def divided(self, count: int) -> "Budget":
        """As one of so many targets sees it, in sizing its work."""
        if not self.timed:
            return self
        seconds, sizing = self.seconds / count, self.sizing / count
        return replace(self.child(), seconds=seconds, sizing=sizing, sharers=count)

    def turns(self, count: int) -> Iterator["Budget"]:
        """For so many steps in turn, each an even part of the time that is then left."""
        for later in range(count, 0, -1):
            yield self.divided(count).child(self.left() / later)

    def cancel(self) -> None:
        """End it now, and so its children, and any work that they enforce."""
        self.end = -math.inf

    def enforced(self) -> Any:
        """A context in which `check_deadline` raises once no time is left."""
        return setting(_enforced, self)

    def pacing(self) -> Any:
        """A context in which the loops of `budget.loops` aim to be over, all together, in time."""
        return setting(_pacing, self)

    def _ends_at(self) -> float:
        end = self.end if self.parent is None else min(self.end, self.parent._ends_at())
        return end - sum(self.reserves.values())


_stop: ContextVar[Stop] = ContextVar("stop")
_enforced: ContextVar[Budget | None] = ContextVar("enforced", default=None)
_pacing: ContextVar[Budget | None] = ContextVar("pacing", default=None)


def check_deadline() -> None:
    """Raise `Expired` if the enforced budget has run out. Long loops call this between steps."""
    budget = _enforced.get()
    if budget is not None and budget.left() <= 0:
        raise Expired


def pace() -> Budget:
    """The budget that loops are paced by."""
    return _pacing.get() or Budget(stop=Stop())


@contextmanager
def setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
