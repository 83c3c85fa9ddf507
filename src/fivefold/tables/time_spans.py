"""Parses and formats time spans, such as 14d."""

import math
import re
from collections.abc import Mapping
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np

from fivefold.errors import InputError
from fivefold.tables.units import SECONDS_PER_DAY, seconds_in_unit

SECONDS_PER_UNIT = {"day": SECONDS_PER_DAY, "hour": 3600, "minute": 60, "second": 1}
_NUMBER_PATTERN = r"\d*\.?\d+"
_NUMBER_AND_UNIT_PATTERN = rf"({_NUMBER_PATTERN}) *([a-z]+) *"


def span_as_option_text(span: Any) -> str:
    """Formats a timedelta or a number as it would be typed on the command line, such as 14d."""
    if isinstance(span, timedelta | np.timedelta64):
        length = float(np.timedelta64(span).astype("m8[us]") / np.timedelta64(1, "s"))
        count, unit = (length, "s") if length % SECONDS_PER_DAY else (length / SECONDS_PER_DAY, "d")
        return np.format_float_positional(count, trim="-") + unit
    if isinstance(span, Real) and not isinstance(span, bool):
        return np.format_float_positional(float(span), trim="-")
    return str(span)


def parse_span(
    span: Any,
    option: str,
    time_name: str,
    dated: bool | None,
    calendar_sizes: Mapping[float, float],
) -> float:
    """Parses a span into seconds if the time column holds dates, or else into that column's own
    units.

    `calendar_sizes` maps the mean lengths of a month and a year, in seconds, to the lengths to use
    for them. `option` and `time_name` are for error messages.
    """
    text = span_as_option_text(span).strip().lower()
    if re.fullmatch(_NUMBER_PATTERN, text):
        if dated and float(text):
            raise InputError(
                f'{time_name} holds dates, so {option} needs a unit, such as "{text}d".'
            )
        return float(text)
    parts = [
        (float(count), seconds_in_unit(unit) or 0)
        for count, unit in re.findall(_NUMBER_AND_UNIT_PATTERN, text)
    ]
    if not (
        re.fullmatch(f"(?:{_NUMBER_AND_UNIT_PATTERN})+", text) and all(size for _, size in parts)
    ):
        raise InputError(
            f'{option} must be a span such as "14d" or "12h" (in s, min, h, d, w, mo or y), or a '
            f"number of 0 or more for a numeric time; not {span!r}."
        )
    if dated is False:
        raise InputError(
            f"{time_name} holds numbers, so give {option} as a number in its units, not {text}."
        )
    return math.fsum(count * calendar_sizes.get(size, size) for count, size in parts)


def span_in_words(length: float, dated: bool) -> str:
    """Formats a span such as "90 days", in the largest unit that divides it exactly."""
    if not dated:
        return f"{length:.10g}"
    unit = next((name for name, size in SECONDS_PER_UNIT.items() if length % size == 0), "second")
    count = length / SECONDS_PER_UNIT[unit]
    return f"{count:,.10g} {unit}{'' if count == 1 else 's'}"
