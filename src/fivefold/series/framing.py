"""The settings by which series are cut into windows and each window is turned into features."""

from dataclasses import dataclass

import numpy as np

from fivefold.series.calendars import Calendar
from fivefold.series.forecast_limits import ForecastLimits
from fivefold.series.peers import PeerSimilarity
from fivefold.tables.rows import Column

# The forecasts of these methods are the first feature columns of every row.
CLASSICAL_METHOD_NAMES = "combination", "ets", "theta", "seasonal_naive"
FEATURE_GROUP_NAMES = "guesses", "shape", "dates", "known changes", "peers", "special days"
CLEANING_AND_WIDENING_RULE_NAMES = (
    "shocks",
    "last value",
    "outliers",
    "wild values",
    "leverage",
    "lift",
)
# A window looks back this many cycles of the longest season, clipped to the range of steps. It
# goes past that range only to reach the minimum number of cycles.
_LOOKBACK_CYCLES = 6
_MIN_LOOKBACK_CYCLES = 3
_LOOKBACK_STEPS_RANGE = 400, 1500


@dataclass(frozen=True)
class WindowFraming:
    """The horizon, seasons, feature groups and corrections with which windows are built.

    A saved forecaster holds the names of its feature groups and corrections, so that its forecasts
    never change. To improve one of them, add the better version under another name.
    """

    horizon: int
    seasons: tuple[int, ...]  # their lengths in steps, shortest first
    power: int  # the exponent of the errors: 1 aims at the median, 2 at the mean
    dated: bool  # whether the times are dates, rather than plain numbers
    known: tuple[Column, ...]  # the columns whose future values are known
    calendar: Calendar | None = None
    limits: ForecastLimits | None = None
    likeness: PeerSimilarity | None = None  # None if there is only one series
    features: tuple[str, ...] = FEATURE_GROUP_NAMES
    corrections: tuple[str, ...] = CLEANING_AND_WIDENING_RULE_NAMES

    @property
    def shortest_season(self) -> int:
        """The length of the season that seasonal naive repeats; 1 if there is no season."""
        return min(self.seasons, default=1)

    @property
    def lookback_steps(self) -> int:
        longest = max(self.seasons, default=1)
        return max(
            int(np.clip(_LOOKBACK_CYCLES * longest, *_LOOKBACK_STEPS_RANGE)),
            _MIN_LOOKBACK_CYCLES * longest,
        )
