"""Reads dates and times. The order of 03/04/24, its century and what CST means are fixed at fit."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Self

import polars as pl

from fivefold.errors import InputError
from fivefold.tables import dates, zones
from fivefold.tables.cells.column import Cells, spaced, unparsed_are_typos, without, written
from fivefold.tables.cells.reader import MAIN, Reader
from fivefold.tables.dates import DAY_FIRST, MONTH_FIRST, ORDERS, YEAR_FIRST
from fivefold.tables.frames import spelt

LOCAL_HOUR = "local hour"
_TWO_FIELDS = r"(?:\d[a-zA-Z]{0,2}|[a-zA-Z]{3})[-/年.,\s]+\w|^\d{8}T|^\d{4}[QMWq]\d|^Q\d"
_LAST_YEAR = 2068  # the latest year that strptime gives to a two-digit year
_SOON = 10  # a date further in the future may well belong to the last century
_PAST = re.compile(r"(?i)birth|born|(?<![a-z])dob|bday|geb(?:urt|oren)|naiss|nacim|nasc")
_FUTURE = re.compile(r"(?i)expir|matur|(?<![a-z])(?:due|end)|until|renew|retire")


@dataclass(frozen=True)
class Date(Reader):
    """Reads dates and timestamps in UTC, and also the local hour if the UTC offsets vary."""

    order: str | None = None  # of day, month and year, if the cells showed it
    local: bool = False  # whether the local hour is a further feature
    zone: str | None = None  # the time zone of a frame's column, which gives the local hour
    last_year: int = _LAST_YEAR  # the latest year that two digits can mean
    names: tuple[str, ...] = ()  # ambiguous zone names, such as CST, that take their usual meaning

    rank, kind = 25, "date"

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        dtype, pattern = cells.column.dtype, cells.context.reading.date_pattern
        if cells.asked or dtype.is_temporal():
            return cls.fit(cells)
        if pattern and (dtype == pl.String or dtype.is_integer()):
            sample = written(spelt(spaced(cells.column)))
            values = dates.by_format(sample, pattern)
            if unparsed_are_typos(values, values.count(), sample.count()):
                return cls.fit(cells)
        if not cells.has_figures or cells.share(_TWO_FIELDS) < 0.5:
            return None
        values = dates.fields(cells.sample).select(pl.coalesce(ORDERS)).to_series()
        return (
            cls.fit(cells)
            if unparsed_are_typos(values, values.count(), len(cells.sample))
            else None
        )

    @classmethod
    def fit(cls, cells: Cells) -> Self:
        """Fits a reader to a column that is known to hold dates."""
        if (moments := cells.once(_plainly)) is not None:
            zone = getattr(cells.given.dtype, "time_zone", None)
            local = bool(zone and _several(zones.offsets(moments, zone)))
            return cls(None, local, zone if local else None, _last_year(moments))
        fields, order = cells.once(_fields), cls()._order(cells)
        moments, names = fields[order or DAY_FIRST], set(fields["zone"].drop_nulls())
        usual = (name for name, (_, near) in zones.AMBIGUOUS.items() if cells.asked or names & near)
        short = moments.filter(fields["short"]).drop_nulls()
        last_year = _last_year(
            _in_century(short, _century(cells, short)) if len(short) else moments
        )
        return cls(order, _several(zones.to_utc(moments, fields)[1]), None, last_year, tuple(usual))

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        if (moments := cells.once(_plainly)) is None:
            moments, offsets = map(cells.spread, self._moments(cells))
        else:
            offsets = pl.zeros(len(moments), eager=True)
        if not self.local:
            return {MAIN: moments}
        if zone := self.zone or getattr(cells.given.dtype, "time_zone", None):
            offsets = zones.offsets(moments, zone)
        if cells.column.dtype.is_temporal() and zone in (None, "UTC") and moments.count():
            offsets = offsets.clear(len(offsets))
            cells.doubt(
                "local_hour",
                "The model uses the local hour of {}, which is missing, as these times have no "
                "offset from UTC. Give them as text with their offsets, as at fit.",
            )
        return {MAIN: moments, LOCAL_HOUR: (dates.seconds(moments) + offsets) % 86_400 / 3600}

    def __str__(self) -> str:
        return "date" + f", {self.order}" * bool(self.order) + ", with its local hour" * self.local

    def _order(self, cells: Cells) -> str | None:
        """Returns the order of day, month and year, if it is known or the cells prove it."""
        if known := self.order or dates.order_of(cells.context.reading.date_pattern):
            return known
        fields = cells.once(_fields)
        day, month, year = (fields[order].count() for order in ORDERS)
        if year > max(day, month):
            return YEAR_FIRST
        # 24-02-15 is a date either way, and the days of a month are more varied than its years.
        open_ = fields.filter(pl.col(YEAR_FIRST) != pl.col(DAY_FIRST))
        if year == day >= month and len(open_) and not _monthly(fields[DAY_FIRST]):
            first, last = open_["a"].n_unique(), open_["c"].n_unique()
            if last >= 28 and first < 20:
                return YEAR_FIRST
            # A tie is read as day first only at fit, and never with the dashes of ISO 8601.
            strict = not cells.context.fitting or open_["cell"].str.contains(r"^\d+-").any()
            days = pl.col(DAY_FIRST).dt.date().n_unique()
            few = first < max(last + strict, min(open_.select(days).item() / 3, 26))
            if few or _end_months(fields[YEAR_FIRST]):
                raise _unsure(
                    cells,
                    f"In {cells.name!r}, {open_['cell'][0]!r} could have the year first or last",
                )
        if day < month:
            return MONTH_FIRST
        return DAY_FIRST if len(fields.filter(_proof(DAY_FIRST))) else None

    def _moments(self, cells: Cells) -> tuple[pl.Series, pl.Series]:
        """Returns each distinct cell's time in UTC, and its offset. Raises if any is ambiguous."""
        fields, order = cells.once(_fields), self._order(cells)
        two_way = fields["cell"].filter(fields[DAY_FIRST] != fields[MONTH_FIRST])
        if order is None and len(two_way):
            raise _unsure(
                cells, f"In {cells.name!r}, {two_way[0]!r} could have the day or the month first"
            )
        other = {DAY_FIRST: MONTH_FIRST, MONTH_FIRST: DAY_FIRST}.get(order or "")
        if other and len(against := fields.filter(_proof(other))["cell"]):
            raise _unsure(cells, f"{cells.name!r} is read {order}, but {against[0]!r} is {other}")
        unsettled = fields["zone"].is_in(list(zones.AMBIGUOUS.keys() - self.names))
        if len(names := fields["zone"].filter(unsettled)):
            raise InputError(
                f"In {cells.name!r}, {names[0]} could be one of several time zones. Write offsets "
                f"such as +08:00; or, for {zones.AMBIGUOUS[names[0]][0]}, fit with the kind date."
            )
        local = fields[order or DAY_FIRST]
        local = _in_century(local, self.last_year).zip_with(fields["short"].fill_null(False), local)
        moments, offsets = zones.to_utc(local, fields)
        return dates.as_days_if_whole(moments), offsets.fill_null(0)


def _unsure(cells: Cells, problem: str) -> InputError:
    fix = (
        "pass date_format, such as '%d/%m/%Y'"
        if cells.context.fitting
        else "fit with a date_format"
    )
    return InputError(f"{problem}. Write the dates as 2024-03-25, or {fix}.")


def _several(offsets: pl.Series) -> bool:
    return offsets.drop_nulls().n_unique() > 1


def _end_months(moments: pl.Series) -> bool:
    """Whether the dates are month ends, perhaps with one other day in the middle of each month."""
    days = moments.drop_nulls().dt.date().unique()
    return 2 * (days.dt.month_end() == days).sum() + 1 >= len(days) > 3


def _monthly(moments: pl.Series) -> bool:
    """Whether the dates are monthly or quarterly, in years that do not look like misread days."""
    days = moments.drop_nulls().dt.date().unique().sort()
    years = days.dt.year()
    steps = (12 * years + days.dt.month()).diff().drop_nulls().unique().to_list()
    return _end_months(days) or (steps in ([1], [3]) and 2001 < years[0] < years[-1])


def _proof(order: str) -> pl.Expr:
    """Whether a cell is a valid date with this order of day and month, but not with the other."""
    other = MONTH_FIRST if order == DAY_FIRST else DAY_FIRST
    return pl.col(order).is_not_null() & pl.col(other).is_null()


def _plainly(cells: Cells) -> pl.Series | None:
    """Returns each row's timestamp if the column is typed or in ISO 8601, or else None."""
    if cells.column.dtype.is_temporal():
        return cells.column
    moments = None if cells.context.reading.date_pattern else dates.iso(cells.distinct)
    return None if moments is None else cells.spread(dates.as_days_if_whole(moments))


def _fields(cells: Cells) -> pl.DataFrame:
    """Parses each distinct cell under every order of day, month and year.

    A cell that matches `date_format` gets that one reading under every order.
    """
    # 20240304 and 2024 are numbers, unless the column is known to hold dates.
    strings = cells.distinct.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
    fields = dates.fields(strings.str.replace(r"^(\d{4})$", "$1-01-01"))
    fields = fields.with_columns(cell=cells.distinct)
    if (pattern := cells.context.reading.date_pattern) is None:
        return fields
    given = dates.by_format(cells.distinct, pattern)
    if "%z" in pattern.replace(":", ""):  # parsing with %z has applied the offset already
        given += (1e6 * fields["offset"].fill_null(0)).cast(pl.Int64).cast(pl.Duration("us"))
    short = pl.when(given.is_null()).then("short").otherwise(bool(re.search("%[yD]", pattern)))
    return fields.with_columns(short=short, **{way: pl.coalesce(given, way) for way in ORDERS})


def _in_century(moments: pl.Series, last_year: int) -> pl.Series:
    """Moves each date that is later than `last_year` back by 100 years."""
    late = (moments.dt.year() > last_year).fill_null(False)
    return without(moments, ~late).dt.offset_by("-100y").zip_with(late, moments)


def _century(cells: Cells, short: pl.Series) -> int:
    """Returns the latest year that the column's two-digit years can mean. Raises if ambiguous."""
    now, years = date.today().year, short.dt.year()
    if _PAST.search(cells.name):
        return now
    if _FUTURE.search(cells.name):
        return _LAST_YEAR
    # If 24-Sep-13 and 24-Oct-30 are misread as day first, the days hardly vary while the years
    # spread from 2001 to 2031.
    days, unasked = short.dt.day(), not cells.context.reading.date_pattern
    like_days = years.is_between(2001, 2031).all() and (years > now).any() and (days > 1).all()
    if unasked and like_days and 2 * days.n_unique() < years.n_unique() and not _monthly(short):
        raise _unsure(cells, f"In {cells.name!r}, the year could be first or last")
    if not (far := years > now + _SOON).any():
        return _LAST_YEAR
    # Years that run from 51 through the seventies, and not into the near future, are all past.
    if (years < 1980).any() and not years.is_between(now + 1, now + _SOON).any():
        return now
    year = years.filter(far)[0]
    raise InputError(
        f"In {cells.name!r}, the year {year % 100} could be {year - 100} or {year}. "
        "Write the years with four digits."
    )


def _last_year(moments: pl.Series) -> int:
    """Returns the last year of the century centred on these dates, but never a past year."""
    years = moments.dt.year().drop_nulls().to_numpy()
    middle = int(years.min() + years.max()) // 2 if len(years) else _LAST_YEAR
    return min(max(middle + 50, date.today().year), _LAST_YEAR)
