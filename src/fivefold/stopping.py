"""A request from outside a fit, such as a signal, that it end early with what it has."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Stop:
    asked: bool = False  # the search is to end
    at: float = math.inf  # when the whole fit is to be over, on `time.perf_counter`'s clock
    has_model: bool = False  # the search sets this, once it has something to lose

    @property
    def urgent(self) -> bool:
        return self.at < math.inf

    def ask(self, seconds: float = math.inf) -> None:
        self.asked, self.at = True, min(self.at, time.perf_counter() + seconds)


_stop: ContextVar[Stop] = ContextVar("stop")


@contextmanager
def heeded(stop: Stop) -> Iterator[None]:
    """A fit within this context heeds `stop`."""
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)


def current_stop() -> Stop:
    return _stop.get(Stop())
