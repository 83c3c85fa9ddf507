"""Handles time zones as people write them: EST, UTC+2, Europe/Paris."""

import zoneinfo
from contextlib import suppress
from datetime import UTC, timedelta

import numpy as np
import polars as pl

from fivefold.arrays import Array

# Hours ahead of UTC.
_ABBREVIATIONS_BY_UTC_HOURS: dict[float, str] = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "PDT MST",
}
_ABBREVIATIONS_BY_UTC_HOURS |= {
    -6: "MDT CST",
    -5: "CDT EST",
    -4: "EDT AST",
    -3.5: "NST",
    -3: "ADT BRT ART",
    -2.5: "NDT",
}
_ABBREVIATIONS_BY_UTC_HOURS |= {
    0: "Z UTC GMT WET UT",
    1: "BST CET MEZ WEST WAT",
    2: "CEST MESZ EET SAST CAT",
}
_ABBREVIATIONS_BY_UTC_HOURS |= {
    3: "EEST MSK EAT IDT TRT",
    4: "GST",
    5: "PKT",
    5.5: "IST",
    7: "ICT WIB",
}
_ABBREVIATIONS_BY_UTC_HOURS |= {
    8: "SGT HKT AWST PHT MYT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
}
_ABBREVIATIONS_BY_UTC_HOURS |= {11: "AEDT", 12: "NZST", 13: "NZDT"}
_OFFSET_SECONDS_BY_NAME = {
    name: 3600.0 * hours
    for hours, names in _ABBREVIATIONS_BY_UTC_HOURS.items()
    for name in names.split()
}
_AMERICAN_ABBREVIATIONS = {"EST", "EDT", "CDT", "MST", "MDT", "PST", "PDT", "ADT"}
# Abbreviations that name several zones. Each maps to the meaning assumed above, and to the other
# abbreviations that confirm this meaning when they occur in the same column.
MEANING_BY_AMBIGUOUS_ABBREVIATION: dict[str, tuple[str, set[str]]] = {
    "CST": ("US Central time", _AMERICAN_ABBREVIATIONS),
    "AST": ("Atlantic time", _AMERICAN_ABBREVIATIONS),
    "BST": ("British time", {"GMT"}),
    "IST": ("India's time", set()),
}
_PREFERRED_ZONES = """Europe/Paris Europe/London Europe/Athens America/New_York America/Chicago
America/Denver America/Los_Angeles Australia/Sydney Pacific/Auckland Asia/Kolkata"""


def utc_times_and_offsets(local: pl.Series, fields: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Converts local datetimes to UTC, and returns them with their offsets in seconds.

    `fields` is the result of `dates.parse_in_every_field_order`. An unknown time zone gives null.
    """
    name, region, written = fields["zone"].str.to_uppercase(), fields["region"], fields["offset"]
    named = name.replace_strict(_OFFSET_SECONDS_BY_NAME, default=None, return_dtype=pl.Float64)
    offset = written.fill_null(named)
    for one in region.filter(offset.is_null()).drop_nulls().unique():
        with suppress(pl.exceptions.PolarsError):  # there is no such region
            zoned = local.dt.replace_time_zone(one, ambiguous="earliest", non_existent="null")
            offset = offset.fill_null(
                utc_offsets(zoned, one).set((region != one).fill_null(True), None)
            )
    unknown = offset.is_null() & (name.is_not_null() | region.is_not_null())
    unknown |= written.is_not_null() & name.is_not_null() & named.ne_missing(0)  # EST+5
    shift = (1e6 * offset.fill_null(0).set(unknown, None)).cast(pl.Int64).cast(pl.Duration("us"))
    return local - shift, offset


def utc_offsets(datetimes: pl.Series, zone: str) -> pl.Series:
    """Returns the seconds by which a time zone is ahead of UTC at each of these UTC datetimes."""
    local = datetimes.cast(pl.Datetime("us")).dt.convert_time_zone(zone)
    return (local.dt.base_utc_offset() + local.dt.dst_offset()).dt.total_seconds().cast(pl.Float64)


def transition_times_and_offsets(zone: str) -> tuple[Array, Array]:
    """Returns the times at which a zone's UTC offset changed, in seconds since 1970, and the
    offsets.

    There is one more offset than changes: the first is the offset before any change.
    """

    def at(seconds: Array) -> Array:
        return utc_offsets(pl.Series(seconds * 10**6), zone).to_numpy()

    days = 86_400 * np.arange(-40_000, 50_000)  # 1860 to 2106, the span of the tz database
    daily = at(days)
    changed = np.flatnonzero(np.diff(daily))
    before, after = days[changed], days[changed + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        early = at(middle) == daily[changed]
        before, after = np.where(early, middle, before), np.where(early, after, middle)
    return after.astype(float), np.append(daily[0], daily[changed + 1])


def find_zone_with_offsets(datetimes: pl.Series, offsets: pl.Series) -> str | None:
    """Finds a time zone that had these UTC offsets at these UTC datetimes, preferring a fixed
    offset.

    Returns None if all the offsets are zero, or no zone matches.
    """
    seen = pl.DataFrame({"at": datetimes, "offset": offsets}).drop_nulls().sort("at")
    changes = pl.col("offset") != pl.col("offset").shift()
    ends = seen.filter((changes | changes.shift(-1)).fill_null(True))
    if not ends["offset"].abs().sum():
        return None
    fixed = f"Etc/GMT{-round(ends['offset'][0] / 3600):+d}"
    known = zoneinfo.available_timezones()
    for name in (fixed, *_PREFERRED_ZONES.split(), *sorted(known)):
        zone = zoneinfo.ZoneInfo(name) if name in known else None
        if zone and all(
            at.replace(tzinfo=UTC).astimezone(zone).utcoffset() == timedelta(seconds=offset)
            for at, offset in ends.iter_rows()
        ):
            return name
    return None
