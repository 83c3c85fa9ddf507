"""The units and currencies that people write next to a number, with their conversion factors."""

import re
import unicodedata
from typing import NamedTuple

SECONDS_PER_DAY = 86_400
SECONDS_PER_YEAR = 365.25 * SECONDS_PER_DAY
# For each dimension: a unit's spellings, symbol first, mapped to its size. Plurals are implied.
_UNIT_SIZES_BY_DIMENSION: dict[str, dict[str, float]] = {
    "time": {"ns nanosecond": 1e-9, "µs us microsecond": 1e-6, "ms msec millisecond": 1e-3,
        "s sec second sek": 1, "min mn minute minuten": 60, "h hr hour std": 3600,
        "d day": SECONDS_PER_DAY, "wk week": 7 * SECONDS_PER_DAY,
        "mo mon mth month": SECONDS_PER_YEAR / 12, "y yr year": SECONDS_PER_YEAR},
    "length": {"nm": 1e-9, "µm um micron": 1e-6, "mm millimetre millimeter": 1e-3,
        "cm centimetre centimeter": 1e-2, "m metre meter mtr": 1, "km kilometre kilometer": 1e3,
        "in inch inche \" '' ″ ”": 0.0254, "ft foot feet ' ′ ’": 0.3048,
        "yd yard": 0.9144, "mi mile": 1609.344},
    "mass": {"µg ug mcg": 1e-6, "mg milligram": 1e-3, "g gr gm gram gramme": 1,
        "kg kilo kilogram": 1e3, "t tonne": 1e6, "oz ounce": 28.349523125, "lb pound": 453.59237},
    "area": {"m² sqm squaremetre squaremeter": 1, "km² sqkm": 1e6, "ha hectare": 1e4,
        "ft² sqft squarefeet squarefoot": 0.3048**2, "yd² sqyd sqyard": 0.9144**2,
        "acre ac": 4046.8564224},
    "volume": {"ml mL millilitre milliliter cc cm³ ccm": 1e-3, "cl": 1e-2, "dl": 0.1,
        "l ltr litre liter": 1, "m³": 1e3},
    "speed": {"m/s": 1, "km/h kmh kph kmph": 1 / 3.6, "mph": 0.44704, "kn kt knot": 1852 / 3600},
    "power": {"mW": 1e-3, "W watt": 1, "kW Kw": 1e3, "MW": 1e6, "GW": 1e9,
        "hp bhp": 745.69987158227, "PS": 735.49875},
    "energy": {"mJ": 1e-3, "J": 1, "kJ": 1e3, "MJ": 1e6, "kcal": 4184,
        "mWh": 3.6, "Wh": 3600, "kWh": 3.6e6, "MWh": 3.6e9, "GWh": 3.6e12},
    "torque": {"Nm": 1, "kgm": 9.80665},
    "pressure": {"mPa": 1e-3, "Pa": 1, "hPa mbar": 100, "kPa": 1e3, "MPa": 1e6, "bar": 1e5,
        "psi": 6894.757293168, "mmHg": 133.322387415},
    "frequency": {"Hz": 1, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9},
    "voltage": {"mV": 1e-3, "V volt": 1, "kV": 1e3, "MV": 1e6},
    "charge": {"mAh": 1e-3, "Ah": 1},
    "bytes": {"B byte": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12,
        "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40},
    "data rate": {"bps": 1, "kbps": 1e3, "Mbps": 1e6, "Gbps": 1e9},
    "°C": {"°C ºC degC celsius": 1},
    "°F": {"°F ºF degF fahrenheit": 1},
    "%": {"% percent pct": 1},
}  # fmt: skip
_OTHER_CURRENCY_CODES = (
    "CHF JPY CNY RMB CAD AUD NZD SEK NOK DKK HUF RUB BRL MXN ZAR KRW SGD HKD AED IDR Rp kr ¥"
)
_SPELLINGS_OF_EACH_CURRENCY = [
    "$ USD US$ dollar",
    "€ EUR euro",
    "£ GBP",
    "₹ INR Rs rupee",
    "zł PLN",
    "Kč CZK",
]
_SPELLINGS_OF_EACH_CURRENCY += _OTHER_CURRENCY_CODES.split()
# An SI prefix and symbol in mixed case are matched case-sensitively: Mm is not mm, nor Mb MB.
_CASE_SENSITIVE_SYMBOL = re.compile(r"[nμmkMGT](?:[mgslWJVBbMNSAT]|Wh|Pa|Hz|Ah|[Bb]ps)|Kb|KBps")


class Unit(NamedTuple):
    """A unit of measurement or a currency. Units of the same dimension can be converted by their
    `size`.

    An unrecognised unit is a dimension of its own.
    """

    name: str
    dimension: str
    size: float = 1  # in the base unit of its dimension, such as 1000 for km
    is_recognised: bool = True
    is_currency: bool = False


NO_UNIT = Unit("", "")


def _strip_spaces_and_dots(text: str) -> str:
    return re.sub(r"[\s.]", "", unicodedata.normalize("NFKC", text))


_UNIT_BY_SPELLING = {
    _strip_spaces_and_dots(spelling): Unit(
        spellings.split()[0], dimension, size, is_currency=spellings in _SPELLINGS_OF_EACH_CURRENCY
    )
    for dimension, sizes in (
        _UNIT_SIZES_BY_DIMENSION | {one.split()[0]: {one: 1} for one in _SPELLINGS_OF_EACH_CURRENCY}
    ).items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}
_UNITS_BY_LOWER_CASE = {
    lower: {unit for spelling, unit in _UNIT_BY_SPELLING.items() if spelling.lower() == lower}
    for lower in map(str.lower, _UNIT_BY_SPELLING)
}


def parse_unit(text: str) -> Unit:
    """Returns the unit that a text names, ignoring spaces and plurals, and case unless that is
    ambiguous."""
    compact = _strip_spaces_and_dots(text)
    singular = compact[:-1] if len(compact) > 2 and compact[-1] in "sS" else compact
    exact = _CASE_SENSITIVE_SYMBOL.fullmatch(compact) and not (
        compact.islower() or compact.isupper()
    )
    for word in (compact,) if exact else (compact, singular):
        candidates = (
            {_UNIT_BY_SPELLING[word]}
            if word in _UNIT_BY_SPELLING
            else ()
            if exact
            else _UNITS_BY_LOWER_CASE.get(word.lower())
        )
        if candidates and len(candidates) == 1:
            [unit] = candidates
            return unit if unit.name == unit.dimension else unit._replace(name=text)  # € for EUR
    if re.fullmatch(r"[A-Z]{0,2}\W", compact) and unicodedata.category(compact[-1]) == "Sc":
        return Unit(compact, compact, is_currency=True)
    # In a short symbol, such as those of mA or Mb/s, the case of M and B counts.
    cases = [word for word in re.findall(r"\w+", compact) if len(word) <= 2 or exact]
    capitals = "".join(re.findall("[MB]", "".join(cases)))
    return Unit(
        text, singular.lower() + capitals, is_recognised=len(compact) == 1 and not compact.isalpha()
    )


def seconds_in_unit(word: str) -> float | None:
    """Returns the seconds in a unit of time, or None for any other word. Here w means week, not
    watt."""
    unit = parse_unit("wk" if word in ("w", "W") else word)
    return unit.size if unit.dimension == "time" else None
