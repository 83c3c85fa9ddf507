"""Time budgets. Only this package reads the clock; other code asks a `Budget` how much time is
left.

This module imports no numerical library, so that `fivefold --help` is instant.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

# A fit must end by 1.1 × budget + 1 s. Its last step gets the earlier deadline of 1.05 × budget
# + 0.5 s, which leaves a margin for work that cannot be interrupted.
_OVERRUN = 1.05
_GRACE = 0.5
_COUNTED_SECONDS = 30  # work is sized for this when the budget is a count of trials
_TICK = 1e-7  # a shorter measured time is only rounding


class Expired(Exception):
    """The time ran out before the work was done."""


class Stopwatch:
    """Measures the seconds since it was created, not counting pauses."""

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
    """An outside request, such as a signal, that a fit end early and keep its results so far."""

    asked: bool = False  # whether the search has been asked to end
    at: float = math.inf  # when the whole fit must be over, by `time.perf_counter`
    has_model: bool = False  # set by the search once it has a model worth keeping

    @property
    def urgent(self) -> bool:
        return self.at < math.inf

    def ask(self, seconds: float = math.inf) -> None:
        """Ask the search to end now, and the whole fit to end within `seconds`."""
        self.asked, self.at = True, min(self.at, time.perf_counter() + seconds)

    def left(self) -> float:
        return self.at - time.perf_counter() if self.urgent else math.inf

    def heeded(self) -> Any:
        """Return a context in which every new budget obeys this stop request."""
        return setting(_stop, self)


@dataclass(eq=False)
class Budget:
    """A limit on some work: a number of seconds, or a count of `trials`. The default is no limit.

    With a count of trials no decision depends on the clock, so a search is reproducible. A `child`
    is the budget of one step: it shares its parent's stopwatch, and ends no later.
    """

    seconds: float = math.inf  # the nominal length, which the work is planned for
    trials: int | None = None
    sizing: float = math.inf  # rows, text and folds are reduced to suit this time
    end: float = math.inf  # in seconds on the stopwatch
    slowness: float = 1.0  # this machine's time divided by the cost models' time
    sharers: int = 1  # how many budgets like this one divide the parent's time
    reserves: dict[str, float] = field(default_factory=dict)  # seconds kept back, by purpose
    parent: "Budget | None" = None
    watch: Stopwatch = field(default_factory=Stopwatch)
    stop: Stop = field(default_factory=lambda: _stop.get(Stop()))

    @classmethod
    def of(cls, seconds: float, trials: int | None, resumable: bool = False) -> "Budget":
        """Return the budget of a whole fit. A `resumable` fit may be given more time later, so its
        rows are not reduced to suit `seconds`."""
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
        """Return the seconds since the whole fit began, even for a child budget."""
        return self.watch.elapsed()

    def left(self) -> float:
        """Return the seconds until the deadline, after any reserves."""
        return min(self._ends_at() - self.watch.elapsed(), self.stop.left())

    def share(self, fraction: float) -> float:
        """Return `fraction` of the nominal seconds, or infinity if the budget counts trials."""
        return fraction * self.seconds if self.timed else math.inf

    def affords(self, fraction: float, seconds_each: float, most: int) -> int:
        """Return how many items fit in `fraction` of the time left, up to `max_count`."""
        return int(max(0, min(most, fraction * self.left() / max(seconds_each, _TICK))))

    def child(self, seconds: float = math.inf, **reserves: float) -> "Budget":
        """Return a budget of at most `seconds` for one step, leaving `reserves` for later steps."""
        return replace(self, end=self.elapsed() + seconds, reserves=reserves, parent=self)

    def without_overrun(self) -> "Budget":
        """Return a child budget that ends at the nominal seconds, with no margin to overrun."""
        child = self.child()
        child.end = self.seconds if self.end < math.inf else math.inf
        return child

    def divided(self, count: int) -> "Budget":
        """Return the budget by which each of `count` targets sizes its work."""
        if not self.timed:
            return self
        seconds, sizing = self.seconds / count, self.sizing / count
        return replace(self.child(), seconds=seconds, sizing=sizing, sharers=count)

    def turns(self, count: int) -> Iterator["Budget"]:
        """Yield budgets for `count` consecutive steps, each an equal part of the time then left."""
        for later in range(count, 0, -1):
            yield self.divided(count).child(self.left() / later)

    def cancel(self) -> None:
        """End this budget and its children now, which stops any work that they enforce."""
        self.end = -math.inf

    def enforced(self) -> Any:
        """Return a context in which `check_deadline` raises `Expired` once no time is left."""
        return setting(_enforced, self)

    def pacing(self) -> Any:
        """Return a context in which the loops of `budget.loops` shorten to fit this budget."""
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
    """Return the budget set by `Budget.pacing`, or an unlimited budget outside that context."""
    return _pacing.get() or Budget(stop=Stop())


@contextmanager
def setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    """Set a context variable for the duration of a `with` block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
