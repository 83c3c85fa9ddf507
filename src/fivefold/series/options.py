"""The options of `forecast`. Like `fivefold.options`, this imports no numerical library."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from fivefold.errors import InputError, check_count, unknown
from fivefold.options import Options, ProblemOptions, ReadingOptions, SearchOptions, option

_MOST_HORIZON = 10_000  # steps


def _as_in(group: type, name: str) -> Any:
    """An option that means what it does in another group."""
    [same] = (one for one in fields(group) if one.name == name)
    return field(default=same.default, metadata=same.metadata)


@dataclass(frozen=True)
class ForecastOptions(ReadingOptions):
    """The arguments of `forecast`."""

    table: Any
    target: Any
    _: KW_ONLY
    time: Any = None
    horizon: Any = None
    series: Any = option(None, "The columns that tell the series apart.", list, "COLUMN")
    known: Any = option(None, "Columns whose future is known, such as a price.", list, "COLUMN")
    season: Any = option(
        None, "The steps in a season, or 1 for none; otherwise read from the dates.", list, "STEPS"
    )
    metric: str | None = option(
        None, "mase aims at the median and rmsse at the mean; rmsse if most values are zero."
    )
    test_size: float | None = option(None, "0 for no test; otherwise the last horizon.", float)
    budget: float = _as_in(SearchOptions, "budget")
    trials: int | None = _as_in(SearchOptions, "trials")
    families: Any = option(
        None, "Only these of combination, ets, theta, seasonal_naive and those of fit.", list
    )
    threads: int | None = _as_in(SearchOptions, "threads")
    seed: int = _as_in(ProblemOptions, "seed")

    def __post_init__(self) -> None:
        if self.time is None:
            raise InputError("Name the column of dates, as time.")
        if isinstance(self.target, Iterable) and not isinstance(self.target, str | tuple):
            raise InputError("target must be the name of one column. Forecast each by itself.")
        check_count("horizon", self.horizon, 1)
        if self.horizon > _MOST_HORIZON:
            raise InputError(
                f"horizon can be at most {_MOST_HORIZON:,} steps, not {self.horizon:,}."
            )
        if self.metric not in (None, "mase", "rmsse"):
            raise unknown("metric of forecasts", self.metric, ["mase", "rmsse"])
        if self.test_size not in (None, 0):
            raise InputError("A forecast's test is its last horizon: give test_size=0, or none.")
        Options(None, budget=self.budget, trials=self.trials, threads=self.threads, seed=self.seed)
