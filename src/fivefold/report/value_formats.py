"""Formats a column's values for a reader: rounded, and in the column's own unit."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.ticker import MultipleLocator

from fivefold.report.style import format_compact, format_number, set_compact_ticks, truncate
from fivefold.tables.cells import CellReader
from fivefold.tables.cells.time_of_day import TimeOfDayReader

_CURRENCY_SYMBOLS = frozenset("$€£¥₹")  # written before the amount
_DURATION_UNITS = (86_400, "d"), (3600, "h"), (60, "m"), (1, "s")
_DURATION_TICK_STEP_CHOICES = (
    1,
    5,
    15,
    60,
    300,
    900,
    1800,
    3600,
    7200,
    14_400,
    21_600,
    43_200,
    86_400,
)


def format_significant_digits(value: float | None, figures: int = 3) -> str:
    """Formats a number to `figures` significant digits, as in 14,300.

    Numbers from 1,000 to 9,999 keep at least four digits, as in 1,987.
    """
    if value is None or not np.isfinite(value) or abs(value) >= 1e7:
        return format_number(value)
    near = float(f"{value:.{max(figures, 4 * (1000 <= abs(value) < 10_000))}g}")
    return f"{near + 0.0:,.12g}".replace("-", "−")


def format_in_unit(reader: CellReader, column: str, value: float | None, figures: int = 3) -> str:
    """Formats a value in its column's unit. A date is passed as seconds since 1970."""
    if value is not None and reader.kind == "date":
        return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00").replace("T", " ")
    if value is not None and isinstance(reader, TimeOfDayReader):
        return "{:02}:{:02}".format(*divmod(int(value) // 60, 60))
    if value is not None and np.isfinite(value) and reader.unit_names == ("seconds",):
        return _format_duration(value)
    text, [unit, *others] = format_significant_digits(value, figures), reader.unit_names or [""]
    if not unit or others:
        return text.replace(",", "") if value is not None and _is_year(column, value) else text
    if unit in _CURRENCY_SYMBOLS:
        if value is not None and "." in text and 0.1 <= abs(value) < 1e7:  # to the cent
            text = f"{value:,.2f}".replace("-", "−")
        return f"−{unit}{text[1:]}" if text.startswith("−") else f"{unit}{text}"
    return f"{text}%" if unit == "%" else f"{text}\xa0{unit}"


def unit_affixes(reader: CellReader) -> tuple[str, str]:
    """Returns the unit text to write before and after a number, for the page's JavaScript."""
    unit = reader.unit_names[0] if len(reader.unit_names) == 1 else ""
    return (
        (unit, "") if unit in _CURRENCY_SYMBOLS else ("", "\xa0" * (unit not in ("", "%")) + unit)
    )


def _format_duration(seconds: float) -> str:
    """Formats a duration in its two largest units, as in "2h 30m"."""
    if (size := abs(seconds)) < 60:
        return f"{format_significant_digits(seconds)}s"
    (large, name), (small, other) = next(
        pair for pair in pairwise(_DURATION_UNITS) if size >= pair[0][0]
    )
    count, rest = divmod(round(size / small), large // small)
    return "−" * bool(seconds < 0) + f"{count:,}{name}" + f"\xa0{rest}{other}" * bool(rest)


def format_as_parseable_cell(reader: CellReader, value: float) -> str:
    """Returns the text of a cell that `reader` would parse as roughly this value."""
    if reader.kind == "date" or reader.unit_names == ("seconds",):
        day = reader.kind == "date"
        cell = format_in_unit(reader, "", value // 86_400 * 86_400 if day else value)
        return cell.replace("\xa0", " ").replace("−", "-").replace(",", "")
    decimals = int(np.clip(3 - np.floor(np.log10(abs(value) or 1)), 0, 12))
    text = np.format_float_positional(round(value, decimals - (decimals == 3)), trim="-")
    text = text.replace(".", getattr(reader, "mark", None) or ".")
    [unit, *_] = reader.unit_names or [""]
    return unit + text if unit in _CURRENCY_SYMBOLS else f"{text} {unit}".replace(" %", "%").strip()


def set_unit_ticks(ticks: Any, reader: CellReader, column: str) -> None:
    """Sets a few ticks on an axis, with durations, money and percentages in the column's unit."""
    set_compact_ticks(ticks)
    units, (low, high) = reader.unit_names, ticks.get_view_interval()
    if units == ("seconds",):
        days = _DURATION_TICK_STEP_CHOICES[-1] * float(
            f"{(high - low) / _DURATION_TICK_STEP_CHOICES[-1] / 4:.1g}"
        )
        step = next((step for step in _DURATION_TICK_STEP_CHOICES if 5 * step >= high - low), days)
        ticks.set_major_locator(MultipleLocator(step))
        ticks.set_major_formatter(lambda value, _: format_in_unit(reader, column, value))
    elif len(units) == 1 and (units[0] in _CURRENCY_SYMBOLS or units[0] == "%"):

        def signed(value: float, _: object) -> str:
            if abs(value) < 10_000:
                return format_in_unit(reader, column, round(value, 9), 6)
            return "−" * bool(value < 0) + format_compact(abs(value)).join(unit_affixes(reader))

        ticks.set_major_formatter(signed)


def _is_year(column: str, value: float) -> bool:
    return 1000 <= value < 3000 and any(word in column.lower() for word in ("year", "yr"))


def quoted(level: object) -> str:
    return f"“{truncate(level, 40)}”"
