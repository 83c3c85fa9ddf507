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
from fivefold.tables.units import (
    NO_UNIT,
    SECONDS_PER_DAY,
    SECONDS_PER_YEAR,
    Unit,
    parse_unit,
    seconds_in_unit,
)

# These suffixes may also be units, such as m for metres.
SCALE_SUFFIXES = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12, "mm": 1e6, "mn": 1e6}
SCALE_WORDS = {"thousand": 1e3, "tsd": 1e3, "million": 1e6, "mio": 1e6, "mln": 1e6}
SCALE_WORDS |= {"billion": 1e9, "bn": 1e9, "mrd": 1e9, "trillion": 1e12}
SCALE_WORDS |= {"lakh": 1e5, "lac": 1e5, "crore": 1e7}
_SIGNIFICANT_DIGITS = 14  # a product of floats is accurate to this many digits
_MAX_TEMPLATE_CHARACTERS = 80

# These rewrites hide digits that belong to a unit, as in m2, and add what a template would lose:
# that 1:10.5 is a lap time in minutes and seconds, not 1 h 10.5 min.
_REWRITES_BEFORE_SPLITTING = [
    (r"(m|ft|yd)2\b", "$1²"),
    (r"m3\b", "m³"),
    (r"/ ?100( ?\p{L})", "/₁₀₀$1"),
    (r"(:\d\d[.,]\d{3})\b", "${1}0"),  # in 1:10.500 the point is not a thousands separator
    (r"^(\W*\d+:\d\d[.,]\d+)$", "$1 min"),
]
_INVALID_MINUTES_OR_SECONDS = (
    r":(?:[6-9]|\d(?:\D|$)|\d{3})|[.,]\d+:|\d ?(?:h|m|min) ?(?:[6-9]\d|\d{3,})$"
)
_SINGLE_AMOUNT_PATTERN = re.compile(
    r"""(?x) (?P<currency>[^0\s.]{1,7}?)? \.?\ ? 0 (?:\.|[.,/]-)? \ *
        (?P<unit>[^0\s.,:;+\-()\[\]<>=|@\#_&*] (?:[^0,;|()]{0,24}[^0,;|()+\-])? )?"""
)
_COMPOUND_AMOUNT_TERM_PATTERN = re.compile(
    r"""([-+]?)0 ?((?:[^\W\d]+|''|['"′″’”])?)\.?(?:[ ,:]|and\b)*"""
)
# A currency symbol that was decoded with the wrong encoding. Dashes, arrows and operators are not.
_GARBLED_CURRENCY_SYMBOL = re.compile(
    r"[^\0-\x7f±×÷¼-¾\u2190-\u22ff\u25b2-\u25c5\u2b05-\u2b07]{1,3}|\?"
)


@dataclass(frozen=True)
class AmountConventions:
    """How to read a column's ambiguous amounts, as learned from the whole column during the fit."""

    scaled: bool = False  # whether K, M and B mean thousand, million and billion, not units
    credit: int = 0  # the sign of CR (credit); DR (debit) has the opposite sign; 0 if unknown
    m: str | None = None  # in a column of durations: the unit that 5m means, or "" if ambiguous
    pair: str = ""  # the unit of the 59 in 59:11, or "" if ambiguous


class AmountFormat(NamedTuple):
    """The meaning of a template: a unit, and a factor for each numeral."""

    unit: Unit
    # The signed multiplier that converts each numeral to the unit.
    numeral_factors: tuple[float, ...]


class AmountStrings:
    """A column of strings, each split into its numerals and a template with 0 in their place."""

    def __init__(self, strings: pl.Series) -> None:
        cell = pl.first()
        for pattern, spelling in _REWRITES_BEFORE_SPLITTING:
            cell = cell.str.replace(pattern, spelling)
        cell = pl.when(~pl.first().str.contains(_INVALID_MINUTES_OR_SECONDS)).then(cell)
        strings = numbers.normalise_characters(strings).to_frame().select(cell).to_series()
        templates = strings.str.replace_all(numbers.NUMERAL_PATTERN, "0").fill_null("")
        self.templates: list[str] = templates.unique(maintain_order=True).to_list()
        self.template_index_by_string = (
            templates.cast(pl.Enum(self.templates)).to_physical().to_numpy()
        )
        self._numerals_by_string = strings.str.extract_all(numbers.NUMERAL_PATTERN)
        # These lenient conventions accept everything that might be an amount.
        self._lenient_format_by_template = self.parse_templates(
            AmountConventions(credit=-1, pair="h")
        )
        self.numerals = (
            self._numerals_by_string.filter(self.mask_by_template(self._lenient_format_by_template))
            .explode()
            .drop_nulls()
        )
        self._parsed_numerals_cache: dict[tuple[str, bytes, int], pl.Series] = {}
        self.has_point_or_comma = self.numerals.str.contains("[.,]").any()

    @cached_property
    def mark_and_ambiguous_numerals(self) -> tuple[str | None, list[str]]:
        """The decimal mark that the numerals imply, if any, and the ambiguous numerals, such as
        1,234."""
        ambiguous = self.numerals.filter(self.numerals.str.contains(numbers.AMBIGUOUS_MARK_PATTERN))
        return numbers.infer_decimal_mark(self.numerals), ambiguous.to_list()

    def count_possible_amounts(self) -> int:
        """Returns how many of the strings may be amounts."""
        return self.compute_amounts(
            [one.numeral_factors if one else () for one in self._lenient_format_by_template], "."
        ).count()

    def mask_where_unit_is(self, unit: Unit) -> pl.Series:
        return self.mask_by_template(
            [one and one.unit == unit for one in self._lenient_format_by_template]
        )

    def parse_templates(self, conventions: AmountConventions) -> list[AmountFormat | None]:
        """Returns the meaning of each template, or None for a template that is not an amount."""
        return [parse_template(template, conventions) for template in self.templates]

    def mask_by_template(self, flags: Sequence[object]) -> pl.Series:
        """Returns a mask of the strings whose template has a true entry in `flags`, one entry per
        template."""
        return pl.Series(np.array(list(map(bool, flags)), bool)[self.template_index_by_string])

    def compute_amounts(self, factors: Sequence[Sequence[float]], mark: str) -> pl.Series:
        """Returns each string's value: the sum of its numerals times the factors of its template.

        A string whose template has no factors gives null.
        """
        total = pl.zeros(len(self.template_index_by_string), pl.Int64, eager=True).set(
            ~self.mask_by_template(factors), None
        )
        signs_only = all(
            list(map(abs, template_factors)) in ([], [1]) for template_factors in factors
        )
        for j in range(max(map(len, factors), default=0)):
            place = np.array(
                [
                    template_factors[j] if j < len(template_factors) else 0
                    for template_factors in factors
                ]
            )
            factor = pl.Series(
                place.astype(int if signs_only else float)[self.template_index_by_string]
            )
            if (key := (mark, (place == 0).tobytes(), j)) not in self._parsed_numerals_cache:
                numerals = self._numerals_by_string.list.get(j, null_on_oob=True).set(
                    factor == 0, "0"
                )
                self._parsed_numerals_cache[key] = numbers.parse(numerals, mark)
            total = total + factor * self._parsed_numerals_cache[key]
        if signs_only:
            return total
        # Without rounding, 2.27M would be 2270000.0000000005.
        return total.fill_nan(None).round_sig_figs(_SIGNIFICANT_DIGITS)


@lru_cache(4096)
def parse_template(template: str, conventions: AmountConventions) -> AmountFormat | None:
    """Returns the unit and factors of a template such as -$0, or None if it is not an amount."""
    if len(template) > _MAX_TEMPLATE_CHARACTERS:
        return None
    template, signs = _split_off_signs(template, conventions)
    if len(signs) > 1:
        return None
    sign = signs[0] if signs else 1
    if template.count("0") == 1 and (single := _parse_single_amount(template, sign, conventions)):
        return single
    return _parse_compound_amount(template, sign, conventions)


def _split_off_signs(template: str, conventions: AmountConventions) -> tuple[str, list[int]]:
    """Returns the template without its signs, and a list of those signs as 1 or -1.

    A sign that is not recognised here stays in the template, which then fails to parse.
    """
    signs = []
    if match := re.fullmatch(r"(.*0.*?) ?\(?(?<![a-z])(cr|dr)\.?\)?", template, re.IGNORECASE):
        currency = match[1].translate(dict.fromkeys(map(ord, "0 ")))
        no_crore = match[2] == "CR" and not conventions.scaled  # in India, Cr is crore
        no_crore |= parse_unit(currency).is_currency and parse_unit(currency).name != "₹"
        if match[2].lower() == "cr" and (conventions.credit or no_crore):
            template, signs = match[1], [conventions.credit or -1]
        elif conventions.credit:
            template, signs = match[1], [-conventions.credit]
    if match := re.fullmatch(r"([^0(]*)\( ?([^()]*0[^()]*?) ?\)([^0]*)", template):
        template, signs = "".join(match.groups()), [*signs, -1]
    while (
        match := re.fullmatch(r"([^0+-]*?) ?([-+]) ?(.*0.*)", template)
    ) and _can_adjoin_minus_sign(match[1]):
        template, signs = match[1] + match[3], [*signs, int(match[2] + "1")]
    match = re.fullmatch(r"([^0]*0(?![.,/]-))([^0-]*?) ?- ?([^0-]*)", template)
    if match and _can_adjoin_minus_sign(match[2].strip() + match[3]):
        template, signs = "".join(match.groups()), [*signs, -1]
    return template, signs


def _can_adjoin_minus_sign(text: str) -> bool:
    """Whether a dash next to this text is a minus sign, and not a hyphen as in A-5 or 5-year."""
    return text in ("", "%") or _parse_currency(text) is not None


def _parse_currency(text: str) -> Unit | None:
    unit = parse_unit(text)
    return (
        unit._replace(is_currency=True)
        if unit.is_currency or _GARBLED_CURRENCY_SYMBOL.fullmatch(text)
        else None
    )


def _parse_single_amount(
    template: str, sign: int, conventions: AmountConventions
) -> AmountFormat | None:
    if not (match := _SINGLE_AMOUNT_PATTERN.fullmatch(template)):
        return None
    before, after = match["currency"], (match["unit"] or "").replace("₁₀₀", "100")
    currency = before and (parse_unit(before) if before == "%" else _parse_currency(before))
    if before and not currency:
        return None
    scale, after = _split_off_scale_word(after, currency or None, conventions)
    unit = parse_unit(after) if after else NO_UNIT
    if currency:  # $5 USD is in $, and $5 per hour is not
        same = unit.dimension in ("", currency.dimension)
        unit = currency if same else parse_unit(f"{currency.name} {after}")
    elif conventions.m is not None and after in ("m", "M", "w", "W"):
        word = conventions.m if after in "mM" else "weeks"
        word = "" if (after, word) == ("M", "min") else word  # beside 5m, 1M may be a month
        return AmountFormat(parse_unit(word), (sign * scale,)) if word else None
    return AmountFormat(unit, (sign * scale,))


def _split_off_scale_word(
    after: str, currency: Unit | None, conventions: AmountConventions
) -> tuple[float, str]:
    """Splits a leading scale word, such as million, off the text after a number.

    Returns the multiplier and the rest of the text; or 1 and the whole text if there is no such
    word.
    """
    if not (match := re.fullmatch(r"([a-zA-Z]+)(?!\w)\.? ?(.*)", after)):
        return 1, after
    word, rest = match[1].lower(), match[2]
    currency = currency or (parse_unit(rest) if parse_unit(rest).is_currency else None)
    scales = SCALE_WORDS
    if currency:
        scales = scales | SCALE_SUFFIXES | ({"l": 1e5} if currency.name == "₹" else {})
    elif conventions.scaled and len(word) == 1 and not rest.startswith("/"):
        scales = scales | SCALE_SUFFIXES
    if conventions.scaled and match[1] != "CR":
        scales = scales | {"cr": 1e7}
    scale = scales.get(word.removesuffix("s") if len(word) > 3 else word)
    return (scale, rest) if scale else (1, after)


def _parse_compound_amount(
    template: str, sign: int, conventions: AmountConventions
) -> AmountFormat | None:
    """Parses an amount of several terms, such as 5 ft 11 in: units of one dimension, largest first.

    A sign applies to all the terms up to the next sign.
    """
    text = _rewrite_duration_as_terms(template, sign, conventions.pair)
    terms = list(_COMPOUND_AMOUNT_TERM_PATTERN.finditer(text))
    if not terms or "".join(term[0] for term in terms) != text or text == template == terms[0][0]:
        return None
    words = [term[2] for term in terms]
    if len(words) > 1 and not words[-1]:  # 1h30, 5'11
        before = conventions.m if words[-2] == "m" else words[-2]
        words[-1] = {"h": "min", "min": "s"}.get(before or "", '"' * (before in ("'", "′", "’")))
    spans = [seconds_in_unit(word) for word in words]
    if any(spans):
        for j in (j for j, word in enumerate(words) if word in ("m", "M")):
            long = SECONDS_PER_YEAR in spans[:j][-1:] or any(
                (span or 0) >= SECONDS_PER_DAY for span in spans[j + 1 :]
            )
            spans[j] = SECONDS_PER_YEAR / 12 if long else 60
        units = [Unit("s", "time", span or 0) for span in spans]
    else:
        units = list(map(parse_unit, words))
    if not all(a.dimension == b.dimension and a.size > b.size > 0 for a, b in pairwise(units)):
        return None
    whole, factors = parse_unit("s") if any(spans) else units[0], []
    for term, unit in zip(terms, units, strict=True):
        sign = int(term[1] + "1") if term[1] else sign
        factors.append(sign * unit.size / whole.size)
    return AmountFormat(whole, tuple(factors))


def _rewrite_duration_as_terms(template: str, sign: int, pair: str) -> str:
    """Rewrites an ISO 8601 duration or a clock-style duration as terms, such as 0h0min.

    Returns "" if it is unclear which terms a sign applies to.
    """
    if iso := re.fullmatch(r"P((?:-?0[YMWD])*)(?:T((?:-?0[HMS])+))?", template):
        text = iso[1].replace("M", "mo") + (iso[2] or "").replace("M", "min")
        return re.sub("-?0", lambda term: "-0" if (term[0] == "0") == (sign < 0) else "+0", text)
    # Python writes "-1 day, 19:50:00" where pandas writes "-1 days +19:50:00".
    template = re.sub(r"(days?), 0:", r"\1 +0:", template)
    if re.search(r"[^ ][-+]|[a-z] 0:" if sign < 0 else r"[^ ][-+]|[-+]0(?!:)", template):
        return ""
    template = re.sub(r"0:0:0(?: ?(?:h|hrs?|hours?))?$", "0h0min0s", template)
    template = re.sub(r"0:0 ?min(?:ute)?s?$", "0min0s", template)
    template = re.sub(r"0:0 ?(?:h|hrs?|hours?)$|(?<=[ +-])0:0$", "0h0min", template)
    return {"h": "0h0min", "min": "0min0s"}.get(pair, "") if template == "0:0" else template
