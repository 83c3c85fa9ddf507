"""Files that are small on disk and huge or hollow inside should cost little time and memory.

    python benchmarks/limits.py

Each is read in a fresh process. Its peak memory (Linux, macOS) is set beside that for a tiny file.
"""

import gzip
import io
import multiprocessing
import tempfile
import time
import zipfile
from pathlib import Path

import xlsxwriter
from reading import peak
from timing import record

import fivefold as ff


def workbook(last_row):
    """Three rows, and the XML of one more."""
    with xlsxwriter.Workbook(plain := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([["a", "b"], [1, 2], [3, 4]]):
            sheet.write_row(i, 0, row)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(edited := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", last_row + b"</sheetData>"))
    return edited.getvalue()


def files():
    far = b'<row r="1048576">%s</row>'
    yield "tiny", b"a,b\n1,2\n"
    yield "stray cell", workbook(far % b'<c r="AU1048576"><v>1</v></c>')
    yield "cells without places", workbook(far % (b"<c><v>1</v></c>" * 100))
    yield "501 million cells", gzip.compress((b"0," * 999 + b"0\n") * 1000) * 501
    yield "long cell", b"a,b\n1," + b"x" * 1_000_001


def measure(path):
    read, start = ff.read_table, time.process_time()
    try:
        outcome = f"{len(read(path))} rows"
    except ff.InputError as error:
        outcome = str(error).replace(str(path), "It")
    return {"cpu_seconds": time.process_time() - start, "megabytes": peak(), "outcome": outcome}


def main():
    fresh = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        for name, content in files():
            (path := Path(folder, "table")).write_bytes(content)
            record("limits", name, fresh.apply(measure, (path,)))


if __name__ == "__main__":
    main()
