"""A column's values as a reader would say them: rounded, and in the column's own unit."""

import numpy as np

from fivefold.report.style import number, short
from fivefold.tables.cells import Reader
from fivefold.tables.cells.clock import TimeOfDay

_SIGNS = frozenset("$€£¥₹")  # that stand before the amount


def rounded(value: float | None, figures: int = 3) -> str:
    """With no more figures than that, save that thousands keep their units: 14,300, but 1,987."""
    if value is None or not np.isfinite(value) or abs(value) >= 1e7:
        return number(value)
    near = float(f"{value:.{max(figures, 4 * (1000 <= abs(value) < 10_000))}g}")
    return f"{near + 0.0:,.12g}".replace("-", "−")


def amount(reader: Reader, column: str, value: float | None, figures: int = 3) -> str:
    """As the column's reader gives it: a date is in seconds since 1970."""
    if value is not None and reader.kind == "date":
        return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00").replace("T", " ")
    if value is not None and isinstance(reader, TimeOfDay):
        return "{:02}:{:02}".format(*divmod(int(value) // 60, 60))
    text, [unit, *others] = rounded(value, figures), reader.unit_names or [""]
    if not unit or others:
        return text.replace(",", "") if value is not None and _is_year(column, value) else text
    if unit in _SIGNS:
        return f"−{unit}{text[1:]}" if text.startswith("−") else f"{unit}{text}"
    return f"{text}%" if unit == "%" else f"{text}\xa0{unit}"


def _is_year(column: str, value: float) -> bool:
    return 1000 <= value < 3000 and any(word in column.lower() for word in ("year", "yr"))


def quoted(level: object) -> str:
    return f"“{short(level, 40)}”"
