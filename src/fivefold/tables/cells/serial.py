"""Reads a spreadsheet's serial dates, which count days: 45321 is 30 January 2024."""

import re
from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables import dates
from fivefold.tables.cells.column import Cells
from fivefold.tables.cells.date import Date
from fivefold.tables.cells.number import Number
from fivefold.tables.cells.reader import MAIN, Reader

_DATE_WORDS = {
    *("date", "dates", "datetime", "day", "dt", "timestamp", "when", "datum", "fecha", "deadline"),
    *("dob", "born", "birthday", "created", "updated", "ordered", "shipped", "joined", "expiry"),
}
_USUAL = 7306, 73051  # the days of 1920 to 2099
_MOSTLY = 0.9
_DAYS_TO_1970 = 25_569
_LAST_DAY = 2_958_465  # 31 December 9999


@dataclass(frozen=True)
class SerialDate(Reader):
    """Reads days since 1900 as dates, under `date_format="excel"`.

    Without that option, a column that looks like serial dates only gets a warning.
    """

    number: Number

    rank, kind = 20, "date"
    takes_floats = True

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        excel = cells.context.reading.date_format == dates.EXCEL
        if not (excel if cells.asked else _named_as_date(cells.name)):
            return None
        if cells.column.dtype.is_temporal() or (number := Number.detect(cells.trial())) is None:
            return None
        days = number.read(cells.trial())[MAIN].cast(pl.Float64).fill_nan(None).drop_nulls()
        usual = days.is_between(*((1, _LAST_DAY) if cells.asked else _USUAL)).sum()
        if usual == 0 or usual < _MOSTLY * len(days):
            return None
        if excel:
            return cls(number)
        cells.doubt(
            "serial_dates",
            "The numbers in {} may be a spreadsheet's dates (45321 for 30 January 2024). If so, "
            'pass date_format="excel"; if not, give the kind number.',
        )
        return None

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        if cells.column.dtype.is_temporal():
            return {MAIN: cells.column}
        days = self.number.parse(cells)[MAIN].cast(pl.Float64)
        marked = [float(m) for m in cells.context.reading.missing if re.fullmatch(r"-?\d+", m)]
        real = days.is_between(1, _LAST_DAY) & ~days.is_in(marked)
        seconds = ((days.set(~real.fill_null(False), None) - _DAYS_TO_1970) * 86_400).round()
        moments = (seconds.cast(pl.Int64) * 1_000_000).cast(pl.Datetime("us"))
        if cells.column.dtype == pl.String and moments.count() < cells.column.count():
            rest = cells.within(cells.column.set(days.is_not_null(), None))
            moments = moments.fill_null(Date().parse(rest)[MAIN].cast(moments.dtype))
        return {MAIN: dates.as_days_if_whole(moments)}

    def __str__(self) -> str:
        return "date, from a spreadsheet's count of days"


def _named_as_date(name: str) -> bool:
    """Whether a name suggests a date, as OrderDate and paid_at do but "sales to date" does not."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if not words or {"per", "to", "a"} & set(words):
        return False
    ending = words[-1].endswith(("date", "datum")) and not words[-1].endswith(("update", "idate"))
    return (
        ending or bool(_DATE_WORDS & set(words)) or (len(words) > 1 and words[-1] in ("at", "on"))
    )
