"""The units and currencies that people write after a number, and their sizes."""

import re
from typing import NamedTuple

_DAY = 86_400
_YEAR = 365.25 * _DAY
# For each dimension, the spellings of a unit, its symbol first, and its size. Plurals are implied.
_SIZES: dict[str, dict[str, float]] = {
    "time": {
        "ns nanosecond": 1e-9,
        "µs μs us microsecond": 1e-6,
        "ms msec millisecond": 1e-3,
        "s sec second sek": 1,
        "min mn minute minuten": 60,
        "h hr hour std": 3600,
        "days d day": _DAY,
        "weeks wk week": 7 * _DAY,
        "months mo mon mth month": _YEAR / 12,
        "years y yr year": _YEAR,
    },
    "length": {
        "nm": 1e-9,
        "µm μm um micron": 1e-6,
        "mm millimetre millimeter": 1e-3,
        "cm centimetre centimeter": 1e-2,
        "m metre meter mtr": 1,
        "km kilometre kilometer": 1e3,
        "in inch inche \" '' ″ ”": 0.0254,
        "ft foot feet ' ′ ’": 0.3048,
        "yd yard": 0.9144,
        "mi mile": 1609.344,
    },
    "mass": {
        "µg μg ug mcg": 1e-6,
        "mg milligram": 1e-3,
        "g gr gm gram gramme": 1,
        "kg kilo kilogram": 1e3,
        "t tonne": 1e6,
        "oz ounce": 28.349523125,
        "lb pound": 453.59237,
    },
    "area": {
        "m² m2 sqm squaremetre squaremeter": 1,
        "km² km2 sqkm": 1e6,
        "ha hectare": 1e4,
        "ft² ft2 sqft squarefeet squarefoot": 0.3048**2,
        "yd² sqyd sqyard": 0.9144**2,
        "acres acre ac": 4046.8564224,
    },
    "volume": {"ml millilitre milliliter": 1e-3, "cc cm³ cm3 ccm": 1e-3, "cl": 1e-2, "dl": 0.1}
    | {"l ltr litre liter": 1, "m³ m3": 1e3},
    "speed": {"m/s": 1, "km/h kmh kph kmph": 1 / 3.6, "mph": 0.44704, "kn kt knot": 1852 / 3600},
    "power": {"mW": 1e-3, "W watt": 1, "kW": 1e3, "MW": 1e6, "GW": 1e9}
    | {"hp bhp": 745.69987158227, "PS": 735.49875},
    "energy": {"J": 1, "kJ": 1e3, "MJ": 1e6, "kcal": 4184, "Wh": 3600, "kWh": 3.6e6, "MWh": 3.6e9},
    "torque": {"Nm": 1, "kgm": 9.80665},
    "pressure": {"Pa": 1, "hPa": 100, "kPa": 1e3, "MPa": 1e6, "mbar": 100, "bar": 1e5}
    | {"psi": 6894.757293168, "mmHg": 133.322387415},
    "frequency": {"Hz": 1, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9},
    "voltage": {"mV": 1e-3, "V volt": 1, "kV": 1e3},
    "charge": {"mAh": 1e-3, "Ah": 1},
    "data": {"B byte": 1, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
    | {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40},
    "data rate": {"bps": 1, "kbps": 1e3, "Mbps": 1e6, "Gbps": 1e9},
    "°C": {"°C ºC ℃ degC celsius": 1},
    "°F": {"°F ºF ℉ degF fahrenheit": 1},
    "%": {"% percent pct": 1},
}
_CODES = "CHF JPY CNY RMB CAD AUD NZD SEK NOK DKK HUF RUB BRL MXN ZAR KRW SGD HKD AED IDR Rp kr ¥"
_CURRENCIES = ["$ USD US$ dollar", "€ EUR euro", "£ GBP", "₹ INR Rs rupee", "zł PLN", "Kč CZK"]
_CURRENCIES += _CODES.split()
CURRENCY = "|".join(  # a pattern for one that stands before a number
    [r"[A-Z]{0,2}\p{Sc}", *(word for one in _CURRENCIES for word in one.split() if word.isalpha())]
)
SCALES = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12, "mm": 1e6, "mn": 1e6, "l": 1e5}  # or units
SCALE_WORDS = {"thousand": 1e3, "tsd": 1e3, "million": 1e6, "mio": 1e6, "mln": 1e6}
SCALE_WORDS |= {"billion": 1e9, "bn": 1e9, "mrd": 1e9, "trillion": 1e12}
SCALE_WORDS |= {"lakh": 1e5, "lac": 1e5, "crore": 1e7, "cr": 1e7}
WITHOUT_UNIT = "Some numbers in {} have no unit, and were taken to be in {}. If not, write theirs."


class Unit(NamedTuple):
    """Units of one dimension can be converted. One that is not known is its own dimension."""

    name: str
    dimension: str
    size: float = 1
    known: bool = True


_EXACT = {
    spelling: Unit(spellings.split()[0], dimension, size)
    for dimension, sizes in (_SIZES | {one.split()[0]: {one: 1} for one in _CURRENCIES}).items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}
_ANY_CASE = {spelling.lower(): unit for spelling, unit in _EXACT.items()}


def meaning(text: str) -> Unit:
    """The unit that is written so, whatever its case, spaces, full stops or plural."""
    tight = re.sub(r"[\s.]", "", text)
    lower = tight.lower()
    singular = lower.removesuffix("s") if len(lower) > 2 else lower
    found = _EXACT.get(tight) or _ANY_CASE.get(lower) or _ANY_CASE.get(singular)
    if found is None:
        return Unit(text, singular, known=False)
    return found if found.name == found.dimension else found._replace(name=text)  # € for EUR
