"""Writes a table that arrives in batches, either completely or not at all."""

import io
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import polars as pl

from fivefold.cli.destinations import mark
from fivefold.cli.formats import Format
from fivefold.cli.terminal import say
from fivefold.errors import InputError, printable
from fivefold.storage import write_atomically

# A larger draft moves to an unnamed temporary file, which a crash cannot leave behind.
_IN_MEMORY = 2**20


def write_table(parts: Iterable[pl.DataFrame], out: Path | None, kind: str) -> None:
    """Writes the batches to `out`, or else to standard output, once the last batch has been
    computed."""
    beside = str(out.resolve().parent) if out and (out.is_file() or not out.exists()) else None
    form, lengths = Format.of(out) if out else Format(), []

    def counted() -> Iterator[pl.DataFrame]:
        for part in parts:
            lengths.append(len(part))
            yield part

    try:
        with tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=beside) as draft:
            form.write(counted(), draft)
            draft.seek(0)
            content: IO[bytes] = draft
            if form == Format() and (out.is_char_device() if out else sys.stdout.isatty()):
                lines = draft.read().decode().split("\n")  # a file or pipe gets the exact cells
                content = io.BytesIO("\n".join(map(printable, lines)).encode())
            if out:
                write_atomically(out, content)
            else:
                shutil.copyfileobj(content, sys.stdout.buffer)
    except OSError as error:
        raise InputError(f"Cannot write {out or 'a temporary file'}: {error.strerror}.") from None
    if out:
        mark(out, kind)
        say(f"Wrote {sum(lengths):,} rows to {out}.", aside=True)
