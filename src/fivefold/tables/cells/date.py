"""Reads dates and times. The order of 03/04/24, its century and what CST means are fixed at fit."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Self

import polars as pl

from fivefold.errors import InputError
from fivefold.tables import dates, time_zones
from fivefold.tables.cells.column import (
    ColumnCells,
    evenly_spaced_sample,
    null_where,
    strip_and_null_missing,
    unparsed_are_typos,
)
from fivefold.tables.cells.reader import MAIN_VALUE_KEY, CellReader
from fivefold.tables.dates import DAY_FIRST, FIELD_ORDERS, MONTH_FIRST, YEAR_FIRST
from fivefold.tables.frames import to_strings

LOCAL_HOUR_KEY = "local hour"
_DATE_LIKE_PATTERN = r"(?:\d[a-zA-Z]{0,2}|[a-zA-Z]{3})[-/年.,\s]+\w|^\d{8}T|^\d{4}[QMWq]\d|^Q\d"
_MAX_TWO_DIGIT_YEAR = 2068  # the latest year that strptime gives to a two-digit year
_MAX_YEARS_AHEAD = 10  # a date further in the future may well belong to the last century
_PAST_DATE_NAME = re.compile(r"(?i)birth|born|(?<![a-z])dob|bday|geb(?:urt|oren)|naiss|nacim|nasc")
_FUTURE_DATE_NAME = re.compile(r"(?i)expir|matur|(?<![a-z])(?:due|end)|until|renew|retire")


@dataclass(frozen=True)
class DateReader(CellReader):
    """Reads dates and timestamps in UTC, and also the local hour if the UTC offsets vary."""

    order: str | None = None  # of day, month and year, if the cells showed it
    local: bool = False  # whether the local hour is a further feature
    zone: str | None = None  # the time zone of a frame's column, which gives the local hour
    last_year: int = _MAX_TWO_DIGIT_YEAR  # the latest year that two digits can mean
    names: tuple[str, ...] = ()  # ambiguous zone names, such as CST, that take their usual meaning

    rank, kind = 25, "date"

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self | None:
        dtype, pattern = cells.column.dtype, cells.context.read_settings.date_pattern
        if cells.kind_is_declared or dtype.is_temporal():
            return cls.fit(cells)
        if pattern and (dtype == pl.String or dtype.is_integer()):
            sample = strip_and_null_missing(to_strings(evenly_spaced_sample(cells.column)))
            values = dates.parse_with_format(sample, pattern)
            if unparsed_are_typos(values, values.count(), sample.count()):
                return cls.fit(cells)
        if not cells.most_have_digits or cells.share_matching(_DATE_LIKE_PATTERN) < 0.5:
            return None
        values = (
            dates.parse_in_every_field_order(cells.sample)
            .select(pl.coalesce(FIELD_ORDERS))
            .to_series()
        )
        return (
            cls.fit(cells)
            if unparsed_are_typos(values, values.count(), len(cells.sample))
            else None
        )

    @classmethod
    def fit(cls, cells: ColumnCells) -> Self:
        """Fits a reader to a column that is known to hold dates."""
        if (moments := cells.compute_once(_typed_or_iso_dates)) is not None:
            zone = getattr(cells.raw.dtype, "time_zone", None)
            local = bool(zone and _has_several_offsets(time_zones.utc_offsets(moments, zone)))
            return cls(None, local, zone if local else None, _end_of_centred_century(moments))
        fields = cells.compute_once(_parse_in_every_order)
        order = cls()._day_month_year_order(cells)
        moments, names = fields[order or DAY_FIRST], set(fields["zone"].drop_nulls())
        usual = (
            name
            for name, (_, near) in time_zones.MEANING_BY_AMBIGUOUS_ABBREVIATION.items()
            if cells.kind_is_declared or names & near
        )
        short = moments.filter(fields["short"]).drop_nulls()
        last_year = _end_of_centred_century(
            _move_late_dates_back_a_century(short, _latest_two_digit_year(cells, short))
            if len(short)
            else moments
        )
        return cls(
            order,
            _has_several_offsets(time_zones.utc_times_and_offsets(moments, fields)[1]),
            None,
            last_year,
            tuple(usual),
        )

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        if (moments := cells.compute_once(_typed_or_iso_dates)) is None:
            moments, offsets = map(cells.expand_to_rows, self._utc_times_and_offsets(cells))
        else:
            offsets = pl.zeros(len(moments), eager=True)
        moments = null_where(moments, moments.dt.year() == 0)  # a placeholder, as in 0000-01-01
        if not self.local:
            return {MAIN_VALUE_KEY: moments}
        if zone := self.zone or getattr(cells.raw.dtype, "time_zone", None):
            offsets = time_zones.utc_offsets(moments, zone)
        if cells.column.dtype.is_temporal() and zone in (None, "UTC") and moments.count():
            offsets = offsets.clear(len(offsets))
            cells.warn(
                "local_hour",
                "The model uses the local hour of {}, which is missing, as these times have no "
                "offset from UTC. Give them as text with their offsets, as at fit.",
            )
        return {
            MAIN_VALUE_KEY: moments,
            LOCAL_HOUR_KEY: (dates.to_epoch_seconds(moments) + offsets) % 86_400 / 3600,
        }

    def __str__(self) -> str:
        return "date" + f", {self.order}" * bool(self.order) + ", with its local hour" * self.local

    def _day_month_year_order(self, cells: ColumnCells) -> str | None:
        """Returns the order of day, month and year, if it is known or the cells prove it."""
        if known := self.order or dates.field_order_of_format(
            cells.context.read_settings.date_pattern
        ):
            return known
        fields = cells.compute_once(_parse_in_every_order)
        day, month, year = (fields[order].count() for order in FIELD_ORDERS)
        if year > max(day, month):
            return YEAR_FIRST
        # 24-02-15 is a date either way, and the days of a month are more varied than its years.
        ambiguous = fields.filter(pl.col(YEAR_FIRST) != pl.col(DAY_FIRST))
        if (
            year == day >= month
            and len(ambiguous)
            and not _are_monthly_or_quarterly(fields[DAY_FIRST])
        ):
            first, last = ambiguous["a"].n_unique(), ambiguous["c"].n_unique()
            if last >= 28 and first < 20:
                return YEAR_FIRST
            # A tie is read as day first only at fit, and never with the dashes of ISO 8601.
            strict = not cells.context.is_fitting or ambiguous["cell"].str.contains(r"^\d+-").any()
            days = pl.col(DAY_FIRST).dt.date().n_unique()
            few = first < max(last + strict, min(ambiguous.select(days).item() / 3, 26))
            if few or _are_month_ends(fields[YEAR_FIRST]):
                raise _ambiguous_date_error(
                    cells,
                    f"In {cells.name!r}, {ambiguous['cell'][0]!r} could have the year first or "
                    "last",
                )
        if day < month:
            return MONTH_FIRST
        return DAY_FIRST if len(fields.filter(_is_valid_only_in_order(DAY_FIRST))) else None

    def _utc_times_and_offsets(self, cells: ColumnCells) -> tuple[pl.Series, pl.Series]:
        """Returns each distinct cell's time in UTC, and its offset. Raises if the order of day and
        month, or a zone's abbreviation, is ambiguous."""
        fields, order = cells.compute_once(_parse_in_every_order), self._day_month_year_order(cells)
        ambiguous = fields["cell"].filter(fields[DAY_FIRST] != fields[MONTH_FIRST])
        if order is None and len(ambiguous):
            raise _ambiguous_date_error(
                cells, f"In {cells.name!r}, {ambiguous[0]!r} could have the day or the month first"
            )
        other = {DAY_FIRST: MONTH_FIRST, MONTH_FIRST: DAY_FIRST}.get(order or "")
        if other and len(against := fields.filter(_is_valid_only_in_order(other))["cell"]):
            raise _ambiguous_date_error(
                cells, f"{cells.name!r} is read {order}, but {against[0]!r} is {other}"
            )
        unsettled = fields["zone"].is_in(
            list(time_zones.MEANING_BY_AMBIGUOUS_ABBREVIATION.keys() - self.names)
        )
        if len(names := fields["zone"].filter(unsettled)):
            raise InputError(
                f"In {cells.name!r}, {names[0]} could be one of several time zones. Write offsets "
                "such as +08:00; or, for "
                f"{time_zones.MEANING_BY_AMBIGUOUS_ABBREVIATION[names[0]][0]}, fit with the kind "
                "date."
            )
        local = fields[order or DAY_FIRST]
        local = _move_late_dates_back_a_century(local, self.last_year).zip_with(
            fields["short"].fill_null(False), local
        )
        moments, offsets = time_zones.utc_times_and_offsets(local, fields)
        return dates.to_dates_if_all_midnight(moments), offsets.fill_null(0)


def _ambiguous_date_error(cells: ColumnCells, problem: str) -> InputError:
    fix = (
        "pass date_format, such as '%d/%m/%Y'"
        if cells.context.is_fitting
        else "fit with a date_format"
    )
    return InputError(f"{problem}. Write the dates as 2024-03-25, or {fix}.")


def _has_several_offsets(offsets: pl.Series) -> bool:
    return offsets.drop_nulls().n_unique() > 1


def _are_month_ends(moments: pl.Series) -> bool:
    """Whether the dates are month ends, perhaps with one other day in the middle of each month."""
    days = moments.drop_nulls().dt.date().unique()
    return 2 * (days.dt.month_end() == days).sum() + 1 >= len(days) > 3


def _are_monthly_or_quarterly(moments: pl.Series) -> bool:
    """Whether the dates are monthly or quarterly, in years that do not look like misread days."""
    days = moments.drop_nulls().dt.date().unique().sort()
    years = days.dt.year()
    steps = (12 * years + days.dt.month()).diff().drop_nulls().unique().to_list()
    return _are_month_ends(days) or (steps in ([1], [3]) and 2001 < years[0] < years[-1])


def _is_valid_only_in_order(order: str) -> pl.Expr:
    """Whether a cell is a valid date with this order of day and month, but not with the other."""
    other = MONTH_FIRST if order == DAY_FIRST else DAY_FIRST
    return pl.col(order).is_not_null() & pl.col(other).is_null()


def _typed_or_iso_dates(cells: ColumnCells) -> pl.Series | None:
    """Returns each row's timestamp if the column is typed or in ISO 8601, or else None."""
    if cells.column.dtype.is_temporal():
        return cells.column
    moments = (
        None if cells.context.read_settings.date_pattern else dates.parse_if_all_iso(cells.distinct)
    )
    return (
        None if moments is None else cells.expand_to_rows(dates.to_dates_if_all_midnight(moments))
    )


def _parse_in_every_order(cells: ColumnCells) -> pl.DataFrame:
    """Parses each distinct cell under every order of day, month and year.

    A cell that matches `date_format` gets that one reading under every order.
    """
    # 20240304 and 2024 are numbers, unless the column is known to hold dates.
    strings = cells.distinct.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
    fields = dates.parse_in_every_field_order(strings.str.replace(r"^(\d{4})$", "$1-01-01"))
    fields = fields.with_columns(cell=cells.distinct)
    if (pattern := cells.context.read_settings.date_pattern) is None:
        return fields
    given = dates.parse_with_format(cells.distinct, pattern)
    if "%z" in pattern.replace(":", ""):  # parsing with %z has applied the offset already
        given += (1e6 * fields["offset"].fill_null(0)).cast(pl.Int64).cast(pl.Duration("us"))
    short = pl.when(given.is_null()).then("short").otherwise(bool(re.search("%[yD]", pattern)))
    return fields.with_columns(
        short=short, **{way: pl.coalesce(given, way) for way in FIELD_ORDERS}
    )


def _move_late_dates_back_a_century(moments: pl.Series, last_year: int) -> pl.Series:
    """Moves each date that is later than `last_year` back by 100 years."""
    late = (moments.dt.year() > last_year).fill_null(False)
    return null_where(moments, ~late).dt.offset_by("-100y").zip_with(late, moments)


def _latest_two_digit_year(cells: ColumnCells, short: pl.Series) -> int:
    """Returns the latest year that the column's two-digit years can mean. Raises if ambiguous."""
    now, years = date.today().year, short.dt.year()
    if _PAST_DATE_NAME.search(cells.name):
        return now
    if _FUTURE_DATE_NAME.search(cells.name):
        return _MAX_TWO_DIGIT_YEAR
    # If 24-Sep-13 and 24-Oct-30 are misread as day first, the days hardly vary while the years
    # spread from 2001 to 2031.
    days, unasked = short.dt.day(), not cells.context.read_settings.date_pattern
    like_days = years.is_between(2001, 2031).all() and (years > now).any() and (days > 1).all()
    if (
        unasked
        and like_days
        and 2 * days.n_unique() < years.n_unique()
        and not _are_monthly_or_quarterly(short)
    ):
        raise _ambiguous_date_error(cells, f"In {cells.name!r}, the year could be first or last")
    if not (far := years > now + _MAX_YEARS_AHEAD).any():
        return _MAX_TWO_DIGIT_YEAR
    # Years that run from 51 through the seventies, and not into the near future, are all past.
    if (years < 1980).any() and not years.is_between(now + 1, now + _MAX_YEARS_AHEAD).any():
        return now
    year = years.filter(far)[0]
    raise InputError(
        f"In {cells.name!r}, the year {year % 100} could be {year - 100} or {year}. "
        "Write the years with four digits."
    )


def _end_of_centred_century(moments: pl.Series) -> int:
    """Returns the last year of the century centred on these dates, but never a past year."""
    years = moments.dt.year().drop_nulls().to_numpy()
    middle = int(years.min() + years.max()) // 2 if len(years) else _MAX_TWO_DIGIT_YEAR
    return min(max(middle + 50, date.today().year), _MAX_TWO_DIGIT_YEAR)
