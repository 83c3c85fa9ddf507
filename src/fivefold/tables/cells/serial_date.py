"""Reads a spreadsheet's serial dates, which count days: 45321 is 30 January 2024."""

import re
from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables import dates
from fivefold.tables.cells.column import ColumnCells
from fivefold.tables.cells.date import DateReader
from fivefold.tables.cells.number import NumberReader
from fivefold.tables.cells.reader import MAIN_VALUE_KEY, CellReader

_DATE_COLUMN_NAME_WORDS = {
    *("date", "dates", "datetime", "day", "dt", "timestamp", "when", "datum", "fecha", "deadline"),
    *("dob", "born", "birthday", "created", "updated", "ordered", "shipped", "joined", "expiry"),
}
_PLAUSIBLE_DAY_RANGE = 7306, 73051  # the days of 1920 to 2099
_MIN_SHARE_IN_PLAUSIBLE_RANGE = 0.9
_SERIAL_DAY_OF_UNIX_EPOCH = 25_569
_MAX_SERIAL_DAY = 2_958_465  # 31 December 9999


@dataclass(frozen=True)
class SerialDateReader(CellReader):
    """Reads days since 1900 as dates, under `date_format="excel"`.

    Without that option, a column that looks like serial dates only gets a warning.
    """

    number: NumberReader

    rank, kind = 20, "date"
    accepts_floats = True

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self | None:
        excel = cells.context.read_settings.date_format == dates.EXCEL_DATE_FORMAT
        if not (excel if cells.kind_is_declared else _is_named_as_date(cells.name)):
            return None
        if (
            cells.column.dtype.is_temporal()
            or (number := NumberReader.detect(cells.without_warnings())) is None
        ):
            return None
        days = (
            number.read(cells.without_warnings())[MAIN_VALUE_KEY]
            .cast(pl.Float64)
            .fill_nan(None)
            .drop_nulls()
        )
        usual = days.is_between(
            *((1, _MAX_SERIAL_DAY) if cells.kind_is_declared else _PLAUSIBLE_DAY_RANGE)
        ).sum()
        if usual == 0 or usual < _MIN_SHARE_IN_PLAUSIBLE_RANGE * len(days):
            return None
        if excel:
            return cls(number)
        cells.warn(
            "serial_dates",
            "The numbers in {} may be a spreadsheet's dates (45321 for 30 January 2024). If so, "
            'pass date_format="excel"; if not, give the kind number.',
        )
        return None

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        if cells.column.dtype.is_temporal():
            return {MAIN_VALUE_KEY: cells.column}
        days = self.number.parse(cells)[MAIN_VALUE_KEY].cast(pl.Float64)
        marked = [
            float(m) for m in cells.context.read_settings.missing if re.fullmatch(r"-?\d+", m)
        ]
        real = days.is_between(1, _MAX_SERIAL_DAY) & ~days.is_in(marked)
        seconds = (
            (days.set(~real.fill_null(False), None) - _SERIAL_DAY_OF_UNIX_EPOCH) * 86_400
        ).round()
        moments = (seconds.cast(pl.Int64) * 1_000_000).cast(pl.Datetime("us"))
        if cells.column.dtype == pl.String and moments.count() < cells.column.count():
            rest = cells.with_raw_cells(cells.column.set(days.is_not_null(), None))
            moments = moments.fill_null(
                DateReader().parse(rest)[MAIN_VALUE_KEY].cast(moments.dtype)
            )
        return {MAIN_VALUE_KEY: dates.to_dates_if_all_midnight(moments)}

    def __str__(self) -> str:
        return "date, from a spreadsheet's count of days"


def _is_named_as_date(name: str) -> bool:
    """Whether a name suggests a date, as OrderDate and paid_at do but "sales to date" does not."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if not words or {"per", "to", "a"} & set(words):
        return False
    ending = words[-1].endswith(("date", "datum")) and not words[-1].endswith(("update", "idate"))
    return (
        ending
        or bool(_DATE_COLUMN_NAME_WORDS & set(words))
        or (len(words) > 1 and words[-1] in ("at", "on"))
    )
