"""How series are cut into windows, and what is made of each."""

from dataclasses import dataclass

import numpy as np

from fivefold.series.calendars import Calendar
from fivefold.series.limits import Limits
from fivefold.series.peers import Likeness
from fivefold.tables.rows import Column

METHODS = "combination", "ets", "theta", "seasonal_naive"  # the first columns of every row
FEATURES = "guesses", "shape", "dates", "known changes", "peers", "special days"
CORRECTIONS = "shocks", "last value", "outliers", "wild values", "leverage", "lift"
_CYCLES, _FEWEST_CYCLES = 6, 3  # of the longest season, that a window looks back
_CONTEXT = 400, 1500  # steps; it looks back further only for the fewest cycles


@dataclass(frozen=True)
class Framing:
    """A saved forecaster answers as it did, as it names the features and corrections that it was
    made with. To improve one of them, add another name."""

    horizon: int
    seasons: tuple[int, ...]  # shortest first
    power: int  # of the errors that count: 1 for the median, 2 for the mean
    dated: bool
    known: tuple[Column, ...]
    calendar: Calendar | None = None
    limits: Limits | None = None
    likeness: Likeness | None = None
    features: tuple[str, ...] = FEATURES
    corrections: tuple[str, ...] = CORRECTIONS

    @property
    def season(self) -> int:
        """The one that seasonal naive repeats."""
        return min(self.seasons, default=1)

    @property
    def context(self) -> int:
        longest = max(self.seasons, default=1)
        return max(int(np.clip(_CYCLES * longest, *_CONTEXT)), _FEWEST_CYCLES * longest)
