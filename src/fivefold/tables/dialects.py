"""How a text file separates and quotes its cells. CleverCSV chooses, from the first lines."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

SEPARATORS = ",;\t|"
_SAMPLE_BYTES = 2**13  # the sniffer takes about 3 ms for each kB
_SAMPLE_LINES = 30  # enough to get past a title, however long the lines are
_MOST_BYTES = 2**18


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'  # empty if quotes are ordinary characters
    escape: str = ""  # makes the next character an ordinary one, in or out of quotes


def sniff(text: bytes, separator: str | None) -> Dialect:
    lines = text[:_MOST_BYTES].decode(errors="ignore").split("\n")
    sample = "\n".join(lines[: max(_SAMPLE_LINES, text.count(b"\n", 0, _SAMPLE_BYTES))]) + "\n"
    separators = [separator] if separator else _on_every_line(sample)
    if len(separators) == 1 and not re.search(rf"(?m)(?:^|{re.escape(separators[0])}) *'", sample):
        return Dialect(separators[0])  # there is nothing to choose
    import clevercsv

    found = clevercsv.Detector().detect(sample, separators)
    quote = "'" if found and found.quotechar == "'" else '"'
    return Dialect((found and found.delimiter) or separators[0], quote)


def _on_every_line(sample: str) -> list[str]:
    """The marks to choose among: outside quotes, on the longest run of lines, and evenly so.

    Left to itself, a sniffer cuts at the commas inside cells and takes the header for a title.
    """
    lines = list(filter(str.strip, re.sub(r'(?<![^\s,;|"])"[^"]*"', "_", sample).split("\n")))
    runs = {
        mark: (_run(mark in line for line in lines), _run(line.count(mark) for line in lines))
        for mark in SEPARATORS
    }
    return [mark for mark in SEPARATORS if (0, 0) < runs[mark] == max(runs.values())] or [","]


def _run(counts: Iterable[int]) -> int:
    """The longest run of one count that is not zero."""
    return max((len(list(run)) for count, run in groupby(counts) if count), default=0)
