"""Checks a text file's quotes to its end, and writes them as RFC 4180 does.

No sample shows where the first quote is, and a parser lets an open one swallow rows in silence.
"""

import re
from dataclasses import replace

from fivefold.errors import InputError
from fivefold.tables.dialects import Dialect

# In these patterns, " stands for the dialect's quote, SEP for its separator and PAD for spaces.
_DOUBLED = r'"(?:[^"]|"")*+"'
_BACKSLASHED = r'"(?:[^"\\]|\\.|"")*+"'
_CLOSED_EARLY = r'"(?:[^"\n]|"")*+"[^"SEP\n][^SEP\n]*+'  # within its line, so it swallows no row
_BARE = r'(?:[^"SEP\n ][^SEP\n]*+)?'
_START, _END = r"(?<![^SEP\n])PAD", r"(?=PAD(?:[SEP\n]|\Z))"
# A quoted cell in the first line, or one that holds the separator: proof that quotes are meant.
_MEANT = rf'\A[^\n]*?{_START}"[^"\n]*+"{_END}|"(?<![^SEP\n ]")[^"\nSEP]*+SEP[^"\n]*+"{_END}'


def standardised(text: bytes, sniffed: Dialect, owner: str) -> tuple[bytes, Dialect]:
    for dialect in dict.fromkeys([sniffed, replace(sniffed, quote='"')]):
        if _is_sound(text, dialect, _DOUBLED):
            return text, dialect
        for cell in (_DOUBLED, _BACKSLASHED):
            if _is_sound(text, dialect, f"PAD{cell}"):
                return _rewritten(text, dialect, cell), dialect
    if _pattern(_MEANT, dialect).search(text):
        return checked(text, dialect, owner), dialect
    return text, replace(dialect, quote="")


def checked(text: bytes, dialect: Dialect, owner: str) -> bytes:
    """Refuses a quote that would swallow rows."""
    cell = _BACKSLASHED if dialect.escape else _DOUBLED
    if _is_sound(text, dialect, cell):
        return text
    if not _is_sound(text, dialect, lenient := f"PAD(?:{_CLOSED_EARLY}|{cell})"):
        sound = _pattern(rf"(?:{_field(lenient)}[SEP\n])*+", dialect).match(text)
        line = text.count(b"\n", 0, sound.end() if sound else 0) + 1
        raise InputError(
            f"Line {line} of {owner} has a quote that is not closed where its cell ends. Mend it."
        )
    return _rewritten(text, dialect, cell)


def _field(quoted: str) -> str:
    return f"(?:{quoted}PAD|PAD{_BARE})"


def _spelt(template: str, dialect: Dialect) -> str:
    template = template.replace("PAD", "" if dialect.separator == " " else " *+")
    separator = f"\\x{ord(dialect.separator):02x}"
    return "(?s)" + template.replace('"', dialect.quote).replace("SEP", separator)


def _pattern(template: str, dialect: Dialect) -> re.Pattern[bytes]:
    return re.compile(_spelt(template, dialect).encode())


def _is_sound(text: bytes, dialect: Dialect, quoted: str) -> bool:
    """Whether each cell is bare or `quoted`. PyArrow's matcher tells in one quick pass."""
    if not dialect.quote or dialect.quote.encode() not in text:
        return True
    import pyarrow as pa
    from pyarrow import compute

    pattern = _spelt(rf"^(?:{_field(quoted)}[SEP\n])*{_field(quoted)}$", dialect).replace("*+", "*")
    return compute.match_substring_regex(pa.scalar(text, pa.large_binary()), pattern).as_py()


def _rewritten(text: bytes, dialect: Dialect, cell: str) -> bytes:
    """Without spaces before an opening quote, and with a doubled quote for an escaped one."""
    quote = dialect.quote.encode()
    escaped = cell == _BACKSLASHED and not dialect.escape
    escapes, meant = _pattern(r'\\[\\"]', dialect), {b"\\\\": b"\\", b"\\" + quote: 2 * quote}

    def plain(found: re.Match[bytes]) -> bytes:
        return escapes.sub(lambda pair: meant[pair[0]], found[1]) if escaped else found[1]

    return _pattern(f"{_START}({cell})", dialect).sub(plain, text)
