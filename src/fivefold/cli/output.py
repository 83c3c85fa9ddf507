"""Writing a table that comes in parts, as CSV or Parquet: whole, or not at all."""

import shutil
import sys
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import polars as pl

from fivefold.cli.terminal import say
from fivefold.errors import InputError, printable
from fivefold.storage import write_atomically
from fivefold.tables import to_csv

_PARQUET = ".parquet", ".parq", ".pq"
_IN_MEMORY = 2**20  # bytes; a longer draft is a file with no name, which no crash leaves behind


def write_table(parts: Iterable[pl.DataFrame], out: Path | None) -> None:
    """To standard output if there is no `out`. Nothing is written until the last part is made."""
    beside = str(out.resolve().parent) if out and (out.is_file() or not out.exists()) else None
    try:
        with tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=beside) as draft:
            if out and out.suffix.lower() in _PARQUET:
                rows = _as_parquet(parts, draft)
            else:
                rows = _as_csv(parts, draft, out.is_char_device() if out else sys.stdout.isatty())
            draft.seek(0)
            write_atomically(out, draft) if out else shutil.copyfileobj(draft, sys.stdout.buffer)
    except OSError as error:
        raise InputError(f"Cannot write {out or 'a temporary file'}: {error.strerror}.") from None
    if out:
        say(f"Wrote {rows:,} rows to {out}.", aside=True)


def _as_csv(parts: Iterable[pl.DataFrame], file: IO[bytes], terminal: bool) -> int:
    rows = 0
    for number, part in enumerate(parts):
        content = to_csv(part, header=number == 0)
        if terminal:  # a file or pipe gets the exact cells
            content = "\n".join(map(printable, content.decode().split("\n"))).encode()
        file.write(content)
        rows += len(part)
    return rows


def _as_parquet(parts: Iterable[pl.DataFrame], file: IO[bytes]) -> int:
    from pyarrow import parquet

    rows, writer = 0, None
    with ExitStack() as stack:
        for part in parts:
            table = part.to_arrow()
            writer = writer or stack.enter_context(parquet.ParquetWriter(file, table.schema))
            writer.write_table(table)
            rows += len(part)
    return rows
