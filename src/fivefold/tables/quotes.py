"""Checks a text file's quotes to its end, and writes them as RFC 4180 does.

No sample shows where the first quote is, and a parser lets an open one swallow rows in silence.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from fivefold.errors import InputError
from fivefold.tables import limits
from fivefold.tables.dialects import Dialect

# In these patterns, " stands for the dialect's quote, SEP for its separator and PAD for spaces.
_DOUBLED = r'"(?:[^"]|"")*+"'
_BACKSLASHED = r'"(?:[^"\\]|\\.|"")*+"'
_CLOSED_EARLY = r'"(?:[^"\n]|"")*+"[^"SEP\n][^SEP\n]*+'  # within its line, so it swallows no row
_BARE = r'(?:[^"SEP\n ][^SEP\n]*+)?'
_START, _END = r"(?<![^SEP\n])PAD", r"(?=PAD(?:[SEP\n]|\Z))"
# A quoted cell in the first line, or one that holds the separator: proof that quotes are meant.
_MEANT = rf'\A[^\n]*?{_START}"[^"\n]*+"{_END}|"(?<![^SEP\n ]")[^"\nSEP]*+SEP[^"\n]*+"{_END}'


def in_pieces(
    read: Callable[[], Iterable[bytes]], sniffed: Dialect, owner: str
) -> tuple[Iterable[bytes], Dialect]:
    """`read` gives a file's lines, some at a time. One way of quoting must fit all of them."""
    ways = (_DOUBLED, None), (f"PAD{_DOUBLED}", _DOUBLED), (f"PAD{_BACKSLASHED}", _BACKSLASHED)
    for dialect in dict.fromkeys([sniffed, replace(sniffed, quote='"')]):
        for quoted, cell in ways:
            if all(_is_sound(text, dialect, quoted) for text in _rows(read(), dialect, quoted)):
                rows = _rows(read(), dialect, quoted)
                return (_rewritten(text, dialect, cell) if cell else text for text in rows), dialect
    meant = _pattern(_MEANT, dialect)
    if any(meant.search(b"\n" + text if later else text) for later, text in enumerate(read())):
        return checked(read(), dialect, owner), dialect
    return read(), replace(dialect, quote="")


def checked(pieces: Iterable[bytes], dialect: Dialect, owner: str) -> Iterator[bytes]:
    """Refuses a quote that would swallow rows."""
    cell = _BACKSLASHED if dialect.escape else _DOUBLED
    lenient, lines = f"PAD(?:{_CLOSED_EARLY}|{cell})", 0
    for text in _rows(pieces, dialect, lenient):
        if _is_sound(text, dialect, cell):
            yield text
        elif _is_sound(text, dialect, lenient):
            yield _rewritten(text, dialect, cell)
        else:
            sound = _pattern(rf"(?:{_field(lenient)}[SEP\n])*+", dialect).match(text)
            line = lines + text.count(b"\n", 0, sound.end() if sound else 0) + 1
            raise InputError(
                f"Line {line} of {owner} has a quote that is not closed where its cell ends. "
                "Mend it."
            )
        lines += text.count(b"\n")


def _rows(pieces: Iterable[bytes], dialect: Dialect, quoted: str) -> Iterator[bytes]:
    """The same text, cut anew so that no piece ends within a quoted cell that is ever closed."""
    whole_rows, text = rf"(?:(?:{_field(quoted)}SEP)*+{_field(quoted)}\n)*+", b""
    for piece in pieces:
        if text:
            end = len(text)
            if not _is_sound(text, dialect, quoted):
                sound = _pattern(whole_rows, dialect).match(text)
                if sound and len(text) - sound.end() <= limits.LIMITS["bytes in a line"]:
                    end = sound.end()
            yield text[:end]
            text = text[end:]
        text += piece
    yield text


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
