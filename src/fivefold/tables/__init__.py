"""Reads a file, query or data frame, parses its cells, and turns them into a numeric matrix."""

from fivefold.tables.databases import queried
from fivefold.tables.frames import as_polars
from fivefold.tables.options import Reading
from fivefold.tables.reader import read, read_table
from fivefold.tables.schema import Schema
from fivefold.tables.table import Layout, Table
from fivefold.tables.target import Target

__all__ = [
    "Layout",
    "Reading",
    "Schema",
    "Table",
    "Target",
    "as_polars",
    "queried",
    "read",
    "read_table",
]
