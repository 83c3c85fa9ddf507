"""Time zones as people write them: EST, UTC+2, Europe/Paris."""

from contextlib import suppress

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.tables import dates

TIMED = r"(?i)\d:\d\d|\d\s?[ap]\.?m\b|\dT\d"  # only a stamp with a time of day is respelt
# Hours ahead of UTC. Where a name has several uses: US Central, India, British Summer Time.
_NAMES = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "PDT MST",
    -6: "MDT CST",
    -5: "CDT EST",
    -4: "EDT AST",
    -3.5: "NST",
    -3: "ADT BRT ART",
    -2.5: "NDT",
    0: "WET UT",
    1: "BST CET MEZ WEST WAT",
    2: "CEST MESZ EET SAST CAT",
    3: "EEST MSK EAT IDT TRT",
    4: "GST",
    5: "PKT",
    5.5: "IST",
    7: "ICT WIB",
    8: "SGT HKT AWST PHT MYT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_OFFSETS = {
    name: f"{int(hours):+03}:{int(abs(hours) % 1 * 60):02}"
    for hours, names in _NAMES.items()
    for name in names.split()
}
_REGION = r"\s*\[?([A-Z][a-zA-Z]+/[\w/+-]+)\]?$"
_RESPELT = [
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", "$1-$2-${3}T$4:$5:$6"),
    (r"^(\d\d?/[a-zA-Z]{3}/\d{4}):", "$1 "),  # a web server's log
    (r"^(\w{3} \w{3}) +(\d\d?) (\d\d:\d\d:\d\d)(.*) (\d{4})$", "$1 $2 $5 $3$4"),  # `date`
    (r"(?i)(\s\d\d?)\s?([ap]\.?m\b)", "$1:00 $2"),
    (r"([-+]\d\d:?\d\d)\s*(?:\(.*\)|[A-Z]{3,5})$", "$1"),
    (r"(?:UTC|GMT)\s?([-+])(\d)(:\d\d)?$", "${1}0$2$3"),
    (r"\s*\(([A-Z]{2,4})\)$", " $1"),
]


def both_ways(stamps: pl.Series) -> pl.DataFrame:
    """`dates.both_ways`, for stamps that may name their zone."""
    regions = stamps.str.extract(_REGION)
    stamps = stamps.str.replace(_REGION, "")
    for pattern, spelling in _RESPELT:
        stamps = stamps.str.replace(pattern, spelling)
    named = stamps.str.extract(r"[\s\d]([A-Z]{2,4})$").replace_strict(_OFFSETS, default=None)
    stamps = (stamps.str.replace(r"[A-Z]{2,4}$", "") + named).fill_null(stamps)
    ways = dates.both_ways(stamps)
    for region in regions.filter(ways["offset"].is_null()).drop_nulls().unique():
        here = pl.lit(regions == region) & pl.col("offset").is_null()
        moved = _from_region(ways, region)
        ways = ways.select(pl.when(here).then(moved[n]).otherwise(n).alias(n) for n in ways.columns)
    return ways


def _from_region(ways: pl.DataFrame, region: str) -> pl.DataFrame:
    """Moments in UTC from those on a region's clocks; null if there is no such region."""
    local = pl.col(dates.DAY_FIRST, dates.MONTH_FIRST)
    with suppress(pl.exceptions.PolarsError):
        zoned = local.dt.replace_time_zone(region, ambiguous="earliest", non_existent="null")
        moved = ways.select(zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None))
        either = moved[dates.DAY_FIRST].fill_null(moved[dates.MONTH_FIRST])
        return moved.with_columns(offset=offsets(either, region))
    return ways.clear(len(ways))


def offsets(moments: pl.Series, zone: str) -> pl.Series:
    """The seconds by which a zone's clocks are ahead at these moments in UTC."""
    local = moments.cast(pl.Datetime("us")).dt.convert_time_zone(zone)
    return (local.dt.base_utc_offset() + local.dt.dst_offset()).dt.total_seconds().cast(pl.Float64)


def history(zone: str) -> tuple[Array, Array]:
    """When a zone's offset changed, in seconds since 1970; and the offsets before and after."""

    def at(seconds: Array) -> Array:
        return offsets(pl.Series(seconds * 10**6), zone).to_numpy()

    days = 86_400 * np.arange(-40_000, 50_000)  # 1860 to 2106: all that the database knows
    daily = at(days)
    changed = np.flatnonzero(np.diff(daily))
    before, after = days[changed], days[changed + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        early = at(middle) == daily[changed]
        before, after = np.where(early, middle, before), np.where(early, after, middle)
    return after.astype(float), np.append(daily[0], daily[changed + 1])
