"""Reads JSON Lines. A JSON array of objects, or objects that span several lines, also work."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from fivefold.errors import InputError
from fivefold.tables import limits
from fivefold.tables.column_names import make_names_unique, to_column_name
from fivefold.tables.decoding import TextFileReader
from fivefold.tables.frames import series_from_objects

_SPACE_OR_COMMENT = r"(?:\s|(?://|#|```).*\n)"  # whitespace, a comment or a code fence
FILE_START_PATTERN = re.compile(rf'{_SPACE_OR_COMMENT}*+\[?\s*\{{\s*"')
SERVER_LOG_KEY_PREFIX = "fivefold_"  # starts the keys that the server adds to each row that it logs
SERVER_LOG_LINE_PREFIX = f'{{"{SERVER_LOG_KEY_PREFIX}model": '
_TEXT_BETWEEN_OBJECTS = re.compile(rf"(?:{_SPACE_OR_COMMENT}|[,\[\]])*+")


def read_frames(text: TextFileReader) -> Iterator[pl.DataFrame]:
    """Yields a frame for each chunk, with a column for every key seen so far. An absent key gives
    null."""
    decoder, keys, unfinished = json.JSONDecoder(), dict[str, Any](), ""
    while chunk := text.read_whole_lines(limits.batch_bytes()):
        chunk, rows, end, fault = unfinished + chunk, [], 0, None
        while (end := _next_object_position(chunk, end)) < len(chunk):
            try:
                row, after = decoder.raw_decode(chunk, end)
            except (ValueError, RecursionError) as error:
                fault = error
                break
            if not isinstance(row, dict):
                raise _invalid_line_error(text, chunk, end, "is not an object")
            rows.append(row)
            keys, end = keys | row if row.keys() - keys.keys() else keys, after
        unfinished = chunk[end:]  # an object that continues in the next chunk
        if (
            f"{SERVER_LOG_KEY_PREFIX}model" in keys
            and _is_unfinished_log_line(unfinished)
            and not text.read_whole_lines(1)
        ):
            unfinished = ""
        if unfinished and (at := getattr(fault, "pos", end)) < len(chunk):
            raise _invalid_line_error(
                text, chunk, at, f"is not JSON ({getattr(fault, 'msg', 'too large')})"
            )
        if len(rows) == 1 and not text.may_have_more and len(chunk.split("\n")) > text.lines_read:
            _reject_column_oriented_json(rows[0], text.name)
        limits.check_limit("bytes in a line", len(unfinished), text.name)
        limits.check_shape(len(rows), len(keys), text.name)
        columns = (series_from_objects([row.get(key) for row in rows]) for key in keys)
        yield pl.DataFrame(
            dict(zip(make_names_unique(list(map(to_column_name, keys))), columns, strict=True))
        )
    if unfinished:
        raise _invalid_line_error(text, unfinished, 0, "has an object that is never closed")


def _is_unfinished_log_line(rest: str) -> bool:
    """Whether the text is a partly written line of the prediction server's log.

    A server that was killed, or is still writing, leaves such a line. That request was not
    answered.
    """
    return rest.count("\n") == 1 and SERVER_LOG_LINE_PREFIX.startswith(
        rest[:-1][: len(SERVER_LOG_LINE_PREFIX)]
    )


def _reject_column_oriented_json(sole_object: dict[str, Any], name: str) -> None:
    if all(isinstance(cell, dict | list) for cell in sole_object.values()):
        raise InputError(
            f"{name} holds one JSON object of lists or objects, not rows. Give each row as one "
            'object, as pandas does with to_json(orient="records").'
        )


def _next_object_position(text: str, position: int) -> int:
    return found.end() if (found := _TEXT_BETWEEN_OBJECTS.match(text, position)) else position


def _invalid_line_error(text: TextFileReader, chunk: str, position: int, fault: str) -> InputError:
    line = text.lines_read - chunk.count("\n", position) + 1
    return InputError(f"Line {line} of {text.name} {fault}. Give each row as one JSON object.")
