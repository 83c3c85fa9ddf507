"""The options of `forecast`. Like `fivefold.options`, this imports no numerical library."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, fields
from os import PathLike
from typing import Any

from fivefold.errors import InputError, check_count, unknown_name_error
from fivefold.options import Options, ProblemOptions, ReadingOptions, SearchOptions, option_field

# Each metric averages |error| to this power.
ERROR_EXPONENT_BY_METRIC = {"mase": 1, "rmsse": 2, "mae": 1}
_MAX_HORIZON_STEPS = 10_000


def _copy_option_field_definition(group: type, name: str) -> Any:
    """Returns an option with the same default and help as its namesake in another group."""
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
    series: Any = option_field(
        None, "The columns that tell the series apart, broadest first.", list, "COLUMN"
    )
    known: Any = option_field(
        None, "Columns whose future is known, such as a price.", list, "COLUMN"
    )
    season: Any = option_field(
        None, "The steps in a season, or 1 for none; otherwise read from the dates.", list, "STEPS"
    )
    absent: str | None = option_field(
        None, "What a time without a row means: zero or unknown. Otherwise guessed.", str, "WORD"
    )
    holidays: str | None = option_field(
        None, "Use the holidays of a country or a region, such as US or US-CA.", str, "PLACE"
    )
    totals: bool = option_field(False, "Also forecast the sums at each level of series.", bool)
    pretrained: Any = option_field(
        None, "A Chronos model to blend in: its name on the hub, or its folder.", str, "NAME"
    )
    metric: str | None = option_field(
        None, "rmsse, the default, aims at the mean; mase and mae at the median."
    )
    test_size: float | None = option_field(
        None, "0 for no test; otherwise the test is the last horizon.", float
    )
    budget: float = _copy_option_field_definition(SearchOptions, "budget")
    trials: int | None = _copy_option_field_definition(SearchOptions, "trials")
    families: Any = option_field(
        None,
        "Try only these families: combination, ets, theta, seasonal_naive, or any of fit's.",
        list,
    )
    threads: int | None = _copy_option_field_definition(SearchOptions, "threads")
    journal: Any = _copy_option_field_definition(SearchOptions, "journal")
    trusted: Any = _copy_option_field_definition(SearchOptions, "trusted")
    scheduler: Any = _copy_option_field_definition(SearchOptions, "scheduler")
    seed: int = _copy_option_field_definition(ProblemOptions, "seed")

    def __post_init__(self) -> None:
        if self.time is None:
            raise InputError("Name the column of dates, as time.")
        if isinstance(self.target, Iterable) and not isinstance(self.target, str | tuple):
            raise InputError("target must be the name of one column. Forecast each by itself.")
        check_count("horizon", self.horizon, 1)
        if self.horizon > _MAX_HORIZON_STEPS:
            raise InputError(
                f"horizon can be at most {_MAX_HORIZON_STEPS:,} steps, not {self.horizon:,}."
            )
        if self.metric not in (None, *ERROR_EXPONENT_BY_METRIC):
            raise unknown_name_error(
                "metric of forecasts", self.metric, list(ERROR_EXPONENT_BY_METRIC)
            )
        if self.absent not in (None, "zero", "unknown"):
            raise unknown_name_error("meaning of absent", self.absent, ["zero", "unknown"])
        if not isinstance(self.holidays, str | None):
            raise InputError(f"holidays must be a place, such as 'US', not {self.holidays!r:.60}.")
        if not isinstance(self.pretrained, str | PathLike | None):
            raise InputError("pretrained must be a folder, or a name such as 'amazon/chronos-2'.")
        if not isinstance(self.totals, bool):
            raise InputError(f"totals must be True or False, not {self.totals!r}.")
        if self.totals and self.series in (None, [], ()):
            raise InputError(
                "totals are sums of series, so name the columns that tell them apart, as series."
            )
        if self.test_size not in (None, 0):
            raise InputError(
                "A forecast's test is its last horizon: give test_size=0, or leave it out."
            )
        shared = "budget", "trials", "threads", "journal", "trusted", "scheduler", "seed"
        Options(None, **{name: getattr(self, name) for name in shared})
