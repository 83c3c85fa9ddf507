"""Parses amounts such as $5 or 5 ft 11 in. A cell is parsed only if all its characters are
understood.

A cell is split into its *numerals* and a *template*, which has 0 in place of each numeral:
`-$1,250.50` gives `1,250.50` and `-$0`. A column has few templates, so each is parsed once, into a
unit and a factor for each numeral.

    amount = [currency] numeral [scale] [unit]    $5, 2.27M €, 12%, 575.1 kg
           | term term ...                        5 ft 11 in, 35h 30m, 2 days 03:00:00, PT1H30M

An amount has at most one sign: a minus before or after it, parentheses, CR or DR.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from fivefold.tables import numbers
from fivefold.tables.units import DAY, NO_UNIT, YEAR, Unit, meaning, seconds

# These suffixes may also be units, such as m for metres.
SCALES = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12, "mm": 1e6, "mn": 1e6}
SCALE_WORDS = {"thousand": 1e3, "tsd": 1e3, "million": 1e6, "mio": 1e6, "mln": 1e6}
SCALE_WORDS |= {"billion": 1e9, "bn": 1e9, "mrd": 1e9, "trillion": 1e12}
SCALE_WORDS |= {"lakh": 1e5, "lac": 1e5, "crore": 1e7}
_EXACT_DIGITS = 14  # a product of floats is accurate to this many digits
_LONGEST = 80

# These rewrites hide digits that belong to a unit, as in m2, and add what a template would lose:
# that 1:10.5 is a lap time in minutes and seconds, not 1 h 10.5 min.
_RESPELT = [
    (r"(m|ft|yd)2\b", "$1²"),
    (r"m3\b", "m³"),
    (r"/ ?100( ?\p{L})", "/₁₀₀$1"),
    (r"(:\d\d[.,]\d{3})\b", "${1}0"),  # in 1:10.500 the point is not a thousands separator
    (r"^(\W*\d+:\d\d[.,]\d+)$", "$1 min"),
]
_NO_SIXTIETHS = r":(?:[6-9]|\d(?:\D|$)|\d{3})|[.,]\d+:|\d ?(?:h|m|min) ?(?:[6-9]\d|\d{3,})$"
_SINGLE = re.compile(
    r"""(?x) (?P<currency>[^0\s.]{1,7}?)? \.?\ ? 0 (?:\.|[.,/]-)? \ *
        (?P<unit>[^0\s.,:;+\-()\[\]<>=|@\#_&*] (?:[^0,;|()]{0,24}[^0,;|()+\-])? )?"""
)
_TERM = re.compile(r"""([-+]?)0 ?((?:[^\W\d]+|''|['"′″’”])?)\.?(?:[ ,:]|and\b)*""")
# A currency symbol that was decoded with the wrong encoding. Dashes, arrows and operators are not.
_ODD_SIGN = re.compile(r"[^\0-\x7f±×÷¼-¾\u2190-\u22ff\u25b2-\u25c5\u2b05-\u2b07]{1,3}|\?")


@dataclass(frozen=True)
class Conventions:
    """How to read a column's ambiguous amounts, as learned from the whole column during the fit."""

    scaled: bool = False  # whether K, M and B mean thousand, million and billion, not units
    credit: int = 0  # the sign of CR (credit); DR (debit) has the opposite sign; 0 if unknown
    m: str | None = None  # in a column of durations: the unit that 5m means, or "" if ambiguous
    pair: str = ""  # the unit of the 59 in 59:11, or "" if ambiguous


class Amount(NamedTuple):
    """The meaning of a template: a unit, and a factor for each numeral."""

    unit: Unit
    factors: tuple[float, ...]  # the signed multiplier that converts each numeral to the unit


class Written:
    """A column of strings, each split into its numerals and a template with 0 in their place."""

    def __init__(self, strings: pl.Series) -> None:
        cell = pl.first()
        for pattern, spelling in _RESPELT:
            cell = cell.str.replace(pattern, spelling)
        cell = pl.when(~pl.first().str.contains(_NO_SIXTIETHS)).then(cell)
        strings = numbers.normalised(strings).to_frame().select(cell).to_series()
        forms = strings.str.replace_all(numbers.FIGURE, "0").fill_null("")
        self.forms: list[str] = forms.unique(maintain_order=True).to_list()
        self.which = forms.cast(pl.Enum(self.forms)).to_physical().to_numpy()
        self._figures = strings.str.extract_all(numbers.FIGURE)
        # These lenient conventions accept everything that might be an amount.
        self._amounts = self.amounts(Conventions(credit=-1, pair="h"))
        self.figures = self._figures.filter(self.having(self._amounts)).explode().drop_nulls()
        self._parsed: dict[tuple[str, bytes, int], pl.Series] = {}
        self.fractional = self.figures.str.contains("[.,]").any()

    @cached_property
    def marks(self) -> tuple[str | None, list[str]]:
        """The decimal mark that the numerals imply, if any, and the ambiguous numerals, such as
        1,234."""
        two_way = self.figures.filter(self.figures.str.contains(numbers.TWO_WAY))
        return numbers.proven_mark(self.figures), two_way.to_list()

    def count(self) -> int:
        """Returns how many of the strings may be amounts."""
        return self.sums([one.factors if one else () for one in self._amounts], ".").count()

    def in_unit(self, unit: Unit) -> pl.Series:
        return self.having([one and one.unit == unit for one in self._amounts])

    def amounts(self, conventions: Conventions) -> list[Amount | None]:
        """Returns the meaning of each template, or None for a template that is not an amount."""
        return [amount(form, conventions) for form in self.forms]

    def having(self, forms: Sequence[object]) -> pl.Series:
        """Returns a mask of the strings whose template has a true entry in `flags`, one entry per
        template."""
        return pl.Series(np.array(list(map(bool, forms)), bool)[self.which])

    def sums(self, factors: Sequence[Sequence[float]], mark: str) -> pl.Series:
        """Returns each string's value: the sum of its numerals times the factors of its template.

        A string whose template has no factors gives null.
        """
        total = pl.zeros(len(self.which), pl.Int64, eager=True).set(~self.having(factors), None)
        signs_only = all(list(map(abs, own)) in ([], [1]) for own in factors)
        for j in range(max(map(len, factors), default=0)):
            place = np.array([own[j] if j < len(own) else 0 for own in factors])
            factor = pl.Series(place.astype(int if signs_only else float)[self.which])
            if (key := (mark, (place == 0).tobytes(), j)) not in self._parsed:
                figures = self._figures.list.get(j, null_on_oob=True).set(factor == 0, "0")
                self._parsed[key] = numbers.parse(figures, mark)
            total = total + factor * self._parsed[key]
        if signs_only:
            return total
        # Without rounding, 2.27M would be 2270000.0000000005.
        return total.fill_nan(None).round_sig_figs(_EXACT_DIGITS)


@lru_cache(4096)
def amount(form: str, conventions: Conventions) -> Amount | None:
    """Returns the unit and factors of a template such as -$0, or None if it is not an amount."""
    if len(form) > _LONGEST:
        return None
    form, signs = _unsigned(form, conventions)
    if len(signs) > 1:
        return None
    sign = signs[0] if signs else 1
    if form.count("0") == 1 and (single := _single(form, sign, conventions)):
        return single
    return _sum(form, sign, conventions)


def _unsigned(form: str, conventions: Conventions) -> tuple[str, list[int]]:
    """Returns the template without its signs, and a list of those signs as 1 or -1.

    A sign that is not recognised here stays in the template, which then fails to parse.
    """
    signs = []
    if found := re.fullmatch(r"(.*0.*?) ?\(?(?<![a-z])(cr|dr)\.?\)?", form, re.IGNORECASE):
        currency = found[1].translate(dict.fromkeys(map(ord, "0 ")))
        no_crore = found[2] == "CR" and not conventions.scaled  # in India, Cr is crore
        no_crore |= meaning(currency).money and meaning(currency).name != "₹"
        if found[2].lower() == "cr" and (conventions.credit or no_crore):
            form, signs = found[1], [conventions.credit or -1]
        elif conventions.credit:
            form, signs = found[1], [-conventions.credit]
    if found := re.fullmatch(r"([^0(]*)\( ?([^()]*0[^()]*?) ?\)([^0]*)", form):
        form, signs = "".join(found.groups()), [*signs, -1]
    while (found := re.fullmatch(r"([^0+-]*?) ?([-+]) ?(.*0.*)", form)) and _may_touch(found[1]):
        form, signs = found[1] + found[3], [*signs, int(found[2] + "1")]
    found = re.fullmatch(r"([^0]*0(?![.,/]-))([^0-]*?) ?- ?([^0-]*)", form)
    if found and _may_touch(found[2].strip() + found[3]):
        form, signs = "".join(found.groups()), [*signs, -1]
    return form, signs


def _may_touch(text: str) -> bool:
    """Whether a dash next to this text is a minus sign, and not a hyphen as in A-5 or 5-year."""
    return text in ("", "%") or _currency(text) is not None


def _currency(text: str) -> Unit | None:
    unit = meaning(text)
    return unit._replace(money=True) if unit.money or _ODD_SIGN.fullmatch(text) else None


def _single(form: str, sign: int, conventions: Conventions) -> Amount | None:
    if not (found := _SINGLE.fullmatch(form)):
        return None
    before, after = found["currency"], (found["unit"] or "").replace("₁₀₀", "100")
    currency = before and (meaning(before) if before == "%" else _currency(before))
    if before and not currency:
        return None
    scale, after = _scale(after, currency or None, conventions)
    unit = meaning(after) if after else NO_UNIT
    if currency:  # $5 USD is in $, and $5 per hour is not
        same = unit.dimension in ("", currency.dimension)
        unit = currency if same else meaning(f"{currency.name} {after}")
    elif conventions.m is not None and after in ("m", "M", "w", "W"):
        word = conventions.m if after in "mM" else "weeks"
        word = "" if (after, word) == ("M", "min") else word  # beside 5m, 1M may be a month
        return Amount(meaning(word), (sign * scale,)) if word else None
    return Amount(unit, (sign * scale,))


def _scale(after: str, currency: Unit | None, conventions: Conventions) -> tuple[float, str]:
    """Splits a leading scale word, such as million, off the text after a number.

    Returns the multiplier and the rest of the text; or 1 and the whole text if there is no such
    word.
    """
    if not (found := re.fullmatch(r"([a-zA-Z]+)(?!\w)\.? ?(.*)", after)):
        return 1, after
    word, rest = found[1].lower(), found[2]
    currency = currency or (meaning(rest) if meaning(rest).money else None)
    scales = SCALE_WORDS
    if currency:
        scales = scales | SCALES | ({"l": 1e5} if currency.name == "₹" else {})
    elif conventions.scaled and len(word) == 1 and not rest.startswith("/"):
        scales = scales | SCALES
    if conventions.scaled and found[1] != "CR":
        scales = scales | {"cr": 1e7}
    scale = scales.get(word.removesuffix("s") if len(word) > 3 else word)
    return (scale, rest) if scale else (1, after)


def _sum(form: str, sign: int, conventions: Conventions) -> Amount | None:
    """Parses an amount of several terms, such as 5 ft 11 in: units of one dimension, largest first.

    A sign applies to all the terms up to the next sign.
    """
    text = _as_terms(form, sign, conventions.pair)
    terms = list(_TERM.finditer(text))
    if not terms or "".join(term[0] for term in terms) != text or text == form == terms[0][0]:
        return None
    words = [term[2] for term in terms]
    if len(words) > 1 and not words[-1]:  # 1h30, 5'11
        before = conventions.m if words[-2] == "m" else words[-2]
        words[-1] = {"h": "min", "min": "s"}.get(before or "", '"' * (before in ("'", "′", "’")))
    spans = [seconds(word) for word in words]
    if any(spans):
        for j in (j for j, word in enumerate(words) if word in ("m", "M")):
            long = YEAR in spans[:j][-1:] or any((span or 0) >= DAY for span in spans[j + 1 :])
            spans[j] = YEAR / 12 if long else 60
        units = [Unit("s", "time", span or 0) for span in spans]
    else:
        units = list(map(meaning, words))
    if not all(a.dimension == b.dimension and a.size > b.size > 0 for a, b in pairwise(units)):
        return None
    whole, factors = meaning("s") if any(spans) else units[0], []
    for term, unit in zip(terms, units, strict=True):
        sign = int(term[1] + "1") if term[1] else sign
        factors.append(sign * unit.size / whole.size)
    return Amount(whole, tuple(factors))


def _as_terms(form: str, sign: int, pair: str) -> str:
    """Rewrites an ISO 8601 duration or a clock-style duration as terms, such as 0h0min.

    Returns "" if it is unclear which terms a sign applies to.
    """
    if iso := re.fullmatch(r"P((?:-?0[YMWD])*)(?:T((?:-?0[HMS])+))?", form):
        text = iso[1].replace("M", "mo") + (iso[2] or "").replace("M", "min")
        return re.sub("-?0", lambda term: "-0" if (term[0] == "0") == (sign < 0) else "+0", text)
    # Python writes "-1 day, 19:50:00" where pandas writes "-1 days +19:50:00".
    form = re.sub(r"(days?), 0:", r"\1 +0:", form)
    if re.search(r"[^ ][-+]|[a-z] 0:" if sign < 0 else r"[^ ][-+]|[-+]0(?!:)", form):
        return ""
    form = re.sub(r"0:0:0(?: ?(?:h|hrs?|hours?))?$", "0h0min0s", form)
    form = re.sub(r"0:0 ?min(?:ute)?s?$", "0min0s", form)
    form = re.sub(r"0:0 ?(?:h|hrs?|hours?)$|(?<=[ +-])0:0$", "0h0min", form)
    return {"h": "0h0min", "min": "0min0s"}.get(pair, "") if form == "0:0" else form
