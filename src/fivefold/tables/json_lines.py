"""Reads JSON Lines. A JSON array of objects, or objects that span several lines, also work."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from fivefold.errors import InputError
from fivefold.tables import limits
from fivefold.tables.decoding import Text
from fivefold.tables.frames import from_objects
from fivefold.tables.names import distinct, name_of

_REMARK = r"(?:\s|(?://|#|```).*\n)"  # whitespace, a comment or a code fence
OPENING = re.compile(rf'{_REMARK}*+\[?\s*\{{\s*"')
LOG_PREFIX = "fivefold_"  # starts the keys that the server adds to each row that it logs
LOG_START = f'{{"{LOG_PREFIX}model": '
_BETWEEN = re.compile(rf"(?:{_REMARK}|[,\[\]])*+")


def frames(text: Text) -> Iterator[pl.DataFrame]:
    """Yields a frame for each chunk, with a column for every key seen so far. An absent key gives
    null."""
    decoder, keys, held = json.JSONDecoder(), dict[str, Any](), ""
    while piece := text.read(limits.batch_bytes()):
        piece, rows, end, fault = held + piece, [], 0, None
        while (end := _skipped(piece, end)) < len(piece):
            try:
                row, after = decoder.raw_decode(piece, end)
            except (ValueError, RecursionError) as error:
                fault = error
                break
            if not isinstance(row, dict):
                raise _misfit(text, piece, end, "is not an object")
            rows.append(row)
            keys, end = keys | row if row.keys() - keys.keys() else keys, after
        held = piece[end:]  # an object that continues in the next chunk
        if f"{LOG_PREFIX}model" in keys and _is_unfinished_log_line(held) and not text.read(1):
            held = ""
        if held and (at := getattr(fault, "pos", end)) < len(piece):
            raise _misfit(text, piece, at, f"is not JSON ({getattr(fault, 'msg', 'too large')})")
        if len(rows) == 1 and not text.more and len(piece.split("\n")) > text.lines:
            _refuse_columns(rows[0], text.name)
        limits.check("bytes in a line", len(held), text.name)
        limits.check_shape(len(rows), len(keys), text.name)
        columns = (from_objects([row.get(key) for row in rows]) for key in keys)
        yield pl.DataFrame(dict(zip(distinct(list(map(name_of, keys))), columns, strict=True)))
    if held:
        raise _misfit(text, held, 0, "has an object that is never closed")


def _is_unfinished_log_line(rest: str) -> bool:
    """Whether the text is a partly written line of the prediction server's log.

    A server that was killed, or is still writing, leaves such a line. That request was not
    answered.
    """
    return rest.count("\n") == 1 and LOG_START.startswith(rest[:-1][: len(LOG_START)])


def _refuse_columns(only: dict[str, Any], name: str) -> None:
    if all(isinstance(cell, dict | list) for cell in only.values()):
        raise InputError(
            f"{name} holds one JSON object of lists or objects, not rows. Give each row as one "
            'object, as pandas does with to_json(orient="records").'
        )


def _skipped(text: str, position: int) -> int:
    return found.end() if (found := _BETWEEN.match(text, position)) else position


def _misfit(text: Text, piece: str, position: int, fault: str) -> InputError:
    line = text.lines - piece.count("\n", position) + 1
    return InputError(f"Line {line} of {text.name} {fault}. Give each row as one JSON object.")
