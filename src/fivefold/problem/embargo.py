"""The embargo, or option `gap`: a span of time that is left out before each held-out part."""

import math
import re
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np

from fivefold.errors import InputError
from fivefold.problem.roles import Labelled, Roles
from fivefold.tables import Table
from fivefold.tables.units import DAY, YEAR, seconds

# A month and a year are at their longest, so that no less than the span is left out.
_LONGEST = {YEAR / 12: 31 * DAY, YEAR: 366 * DAY}
_NUMBER = r"\d*\.?\d+"
_PART = rf"({_NUMBER}) *([a-z]+) *"


def as_typed(gap: Any) -> str:
    """The gap as the command takes it."""
    if isinstance(gap, timedelta | np.timedelta64):
        span = float(np.timedelta64(gap).astype("m8[us]") / np.timedelta64(1, "s"))
        count, unit = (span, "s") if span % DAY else (span / DAY, "d")
        return np.format_float_positional(count, trim="-") + unit
    if isinstance(gap, Real) and not isinstance(gap, bool):
        return np.format_float_positional(float(gap), trim="-")
    return str(gap)


def embargo_in(table: Table, time: str | None, gap: Any) -> float:
    """The gap in the units of `table.moments`: seconds for dates. It is 0 if there is none."""
    if gap is None or time is None:
        return 0.0
    text, dtype = as_typed(gap).strip().lower(), table.frame[time].dtype
    if re.fullmatch(_NUMBER, text):
        if dtype.is_temporal() and float(text):
            raise InputError(f'{time} holds dates, so gap needs a unit, such as "{text}d".')
        return float(text)
    parts = [(float(count), seconds(unit) or 0) for count, unit in re.findall(_PART, text)]
    if not (re.fullmatch(f"(?:{_PART})+", text) and all(size for _, size in parts)):
        raise InputError(
            f'gap must be a span such as "14d" or "12h" (in s, min, h, d, w, mo or y), or a number '
            f"of 0 or more for a numeric time; not {gap!r}."
        )
    if dtype.is_numeric():
        raise InputError(f"{time} holds numbers, so give gap as a number in its units, not {text}.")
    return math.fsum(count * _LONGEST.get(size, size) for count, size in parts)


def before_own_test(every: Labelled, roles: Roles, test: Any) -> Labelled:
    """The rows that lie more than the gap before the first of the user's test table."""
    if not every.design.embargo or roles.time is None:
        return every
    later, _ = roles.labelled(every.table.layout.read(test, [*roles.target_names, roles.time]))
    assert every.design.time is not None and later.design.time is not None
    kept = np.flatnonzero(later.design.time.min() - every.design.time > every.design.embargo)
    if not len(kept):
        raise too_long(roles.time, "the test")
    return roles.part(every, kept)


def too_long(time: str | None, side: str) -> InputError:
    return InputError(
        f"No row is left to train on before {side}: the gap takes up all the earlier {time}. "
        "Give a shorter one."
    )
