"""Checks a text file's quotes to its end, and writes them as RFC 4180 does.

No sample shows where the first quote is, and a parser lets an open one swallow rows in silence.
"""

import re
from dataclasses import replace

from fivefold.errors import InputError
from fivefold.tables.dialects import Dialect

# In these patterns, " stands for the dialect's quote and SEP for its separator.
_DOUBLED = r'"(?:[^"]++|"")*+"'
_BACKSLASHED = r'"(?:[^"\\]++|\\.|"")*+"'
_START = r"(?<![^SEP\n]) *+"
_END = r"(?= *+(?:[SEP\n]|\Z))"
_WITHIN = r"(?:(?<=[^SEP\n ])|(?<=[^SEP\n ] ))"  # a quote there is an ordinary character
# A quoted cell in the first line, or one that holds the separator: proof that quotes are meant.
_MEANT = rf'\A[^\n]*?{_START}"[^"\n]*+"{_END}|"(?<![^SEP\n ]")[^"\nSEP]*+SEP[^"\n]*+"{_END}'


def standardised(text: bytes, sniffed: Dialect, owner: str) -> tuple[bytes, Dialect]:
    for dialect in dict.fromkeys([sniffed, replace(sniffed, quote='"')]):
        for cell in (_DOUBLED, _BACKSLASHED):
            if _first_fault(text, dialect, cell + _END) is None:
                return _rewritten(text, dialect, cell), dialect
    if _pattern(_MEANT, dialect).search(text):
        return checked(text, dialect, owner), dialect
    return text, replace(dialect, quote="")


def checked(text: bytes, dialect: Dialect, owner: str) -> bytes:
    """Refuses a quote that would swallow rows. One that closes too early, in its line, cannot."""
    cell = _BACKSLASHED if dialect.escape else _DOUBLED
    fault = _first_fault(text, dialect, rf'{cell}{_END}|"(?:[^"\n]++|"")*+"')
    if fault is not None:
        line = text.count(b"\n", 0, fault) + 1
        raise InputError(
            f"Line {line} of {owner} has a quote that is not closed where its cell ends. Mend it."
        )
    return _rewritten(text, dialect, cell)


def _pattern(template: str, dialect: Dialect) -> re.Pattern[bytes]:
    template = template.replace('"', dialect.quote).replace("SEP", re.escape(dialect.separator))
    return re.compile(template.encode(), re.DOTALL)


def _first_fault(text: bytes, dialect: Dialect, cell: str) -> int | None:
    """Where the first cell is that opens with a quote and is not a `cell`."""
    if not dialect.quote or dialect.quote.encode() not in text:
        return None
    sound = _pattern(rf'(?:[^"]++|{_WITHIN}"|{cell}|(?<=  )")*+', dialect).match(text)
    return sound.end() if sound and sound.end() < len(text) else None


def _rewritten(text: bytes, dialect: Dialect, cell: str) -> bytes:
    """Without spaces before an opening quote, and with a doubled quote for an escaped one."""
    quote = dialect.quote.encode()
    if not quote or quote not in text:
        return text
    escaped = cell == _BACKSLASHED and not dialect.escape
    spaced = dialect.separator != " " and _pattern(r' (?<![^SEP\n] ) *+"', dialect).search(text)
    if not (escaped or spaced):
        return text
    escapes, meant = _pattern(r'\\[\\"]', dialect), {b"\\\\": b"\\", b"\\" + quote: 2 * quote}

    def plain(found: re.Match[bytes]) -> bytes:
        return escapes.sub(lambda pair: meant[pair[0]], found[1]) if escaped else found[1]

    return _pattern(f"{_START}({cell})", dialect).sub(plain, text)
