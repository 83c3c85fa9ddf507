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
_DEADLINE_OVERRUN_FACTOR = 1.05
_DEADLINE_GRACE_SECONDS = 0.5
_UNTIMED_NOMINAL_SECONDS = 30  # work is sized for this when the budget is a count of trials
_CLOCK_RESOLUTION_SECONDS = 1e-7  # a shorter measured time is only rounding


class Expired(Exception):
    """The time ran out before the work was done."""


class Stopwatch:
    """Measures the seconds since it was created, not counting pauses."""

    def __init__(self) -> None:
        self._start = time.perf_counter()

    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    def add_seconds(self, seconds: float) -> None:
        self._start -= seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        pause = Stopwatch()
        try:
            yield
        finally:
            self.add_seconds(-pause.elapsed())


@dataclass
class StopRequest:
    """An outside request, such as a signal, that a fit end early and keep its results so far."""

    is_requested: bool = False  # whether the search has been asked to end
    deadline: float = math.inf  # when the whole fit must be over, by `time.perf_counter`
    has_model: bool = False  # set by the search once it has a model worth keeping

    @property
    def has_deadline(self) -> bool:
        return self.deadline < math.inf

    def request(self, seconds: float = math.inf) -> None:
        """Ask the search to end now, and the whole fit to end within `seconds`."""
        self.is_requested, self.deadline = True, min(self.deadline, time.perf_counter() + seconds)

    def seconds_left(self) -> float:
        return self.deadline - time.perf_counter() if self.has_deadline else math.inf

    def activated(self) -> Any:
        """Return a context in which every new budget obeys this stop request."""
        return context_variable_set(_active_stop_request, self)


@dataclass(eq=False)
class Budget:
    """A limit on some work: a number of seconds, or a count of `trials`. The default is no limit.

    With a count of trials no decision depends on the clock, so a search is reproducible. A `child`
    is the budget of one step: it shares its parent's stopwatch, and ends no later.
    """

    seconds: float = math.inf  # the nominal length, which the work is planned for
    trials: int | None = None
    data_sizing_seconds: float = math.inf  # rows, text and folds are reduced to suit this time
    deadline: float = math.inf  # in seconds on the stopwatch
    machine_slowness: float = 1.0  # this machine's time divided by the cost models' time
    sharing_target_count: int = 1  # how many budgets like this one divide the parent's time
    # Seconds kept back, by purpose.
    reserved_seconds_by_purpose: dict[str, float] = field(default_factory=dict)
    parent: "Budget | None" = None
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    stop_request: StopRequest = field(
        default_factory=lambda: _active_stop_request.get(StopRequest())
    )

    @classmethod
    def for_fit(cls, seconds: float, trials: int | None, resumable: bool = False) -> "Budget":
        """Return the budget of a whole fit. A `resumable` fit may be given more time later, so its
        rows are not reduced to suit `seconds`."""
        if trials is not None:
            return cls(_UNTIMED_NOMINAL_SECONDS, trials)
        return cls(
            seconds,
            None,
            math.inf if resumable else seconds,
            _DEADLINE_OVERRUN_FACTOR * seconds + _DEADLINE_GRACE_SECONDS,
        )

    @property
    def is_timed(self) -> bool:
        return self.trials is None

    @property
    def has_deadline(self) -> bool:
        return self.seconds_left() < math.inf

    def elapsed(self) -> float:
        """Return the seconds since the whole fit began, even for a child budget."""
        return self.stopwatch.elapsed()

    def seconds_left(self) -> float:
        """Return the seconds until the deadline, after any reserves."""
        return min(
            self._deadline_after_reserves() - self.stopwatch.elapsed(),
            self.stop_request.seconds_left(),
        )

    def share_in_seconds(self, fraction: float) -> float:
        """Return `fraction` of the nominal seconds, or infinity if the budget counts trials."""
        return fraction * self.seconds if self.is_timed else math.inf

    def count_that_fits(self, fraction: float, seconds_each: float, max_count: int) -> int:
        """Return how many items fit in `fraction` of the time left, up to `max_count`."""
        return int(
            max(
                0,
                min(
                    max_count,
                    fraction * self.seconds_left() / max(seconds_each, _CLOCK_RESOLUTION_SECONDS),
                ),
            )
        )

    def child(self, seconds: float = math.inf, **reserves: float) -> "Budget":
        """Return a budget of at most `seconds` for one step, leaving `reserves` for later steps."""
        return replace(
            self,
            deadline=self.elapsed() + seconds,
            reserved_seconds_by_purpose=reserves,
            parent=self,
        )

    def without_overrun(self) -> "Budget":
        """Return a child budget that ends at the nominal seconds, with no margin to overrun."""
        child = self.child()
        child.deadline = self.seconds if self.deadline < math.inf else math.inf
        return child

    def per_target(self, count: int) -> "Budget":
        """Return the budget by which each of `count` targets sizes its work."""
        if not self.is_timed:
            return self
        seconds, sizing = self.seconds / count, self.data_sizing_seconds / count
        return replace(
            self.child(), seconds=seconds, data_sizing_seconds=sizing, sharing_target_count=count
        )

    def split_in_sequence(self, count: int) -> Iterator["Budget"]:
        """Yield budgets for `count` consecutive steps, each an equal part of the time then left."""
        for remaining in range(count, 0, -1):
            yield self.per_target(count).child(self.seconds_left() / remaining)

    def cancel(self) -> None:
        """End this budget and its children now, which stops any work that they enforce."""
        self.deadline = -math.inf

    def enforced(self) -> Any:
        """Return a context in which `check_deadline` raises `Expired` once no time is left."""
        return context_variable_set(_enforced_budget, self)

    def pacing_loops(self) -> Any:
        """Return a context in which the loops of `budget.loops` shorten to fit this budget."""
        return context_variable_set(_pacing_budget, self)

    def _deadline_after_reserves(self) -> float:
        end = (
            self.deadline
            if self.parent is None
            else min(self.deadline, self.parent._deadline_after_reserves())
        )
        return end - sum(self.reserved_seconds_by_purpose.values())


_active_stop_request: ContextVar[StopRequest] = ContextVar("stop")
_enforced_budget: ContextVar[Budget | None] = ContextVar("enforced", default=None)
_pacing_budget: ContextVar[Budget | None] = ContextVar("pacing", default=None)


def check_deadline() -> None:
    """Raise `Expired` if the enforced budget has run out. Long loops call this between steps."""
    budget = _enforced_budget.get()
    if budget is not None and budget.seconds_left() <= 0:
        raise Expired


def current_pacing_budget() -> Budget:
    """Return the budget set by `Budget.pacing_loops`, or an unlimited one outside that context."""
    return _pacing_budget.get() or Budget(stop_request=StopRequest())


@contextmanager
def context_variable_set(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    """Set a context variable for the duration of a `with` block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
