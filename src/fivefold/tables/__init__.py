"""From a file or frame to rows of numbers, with the warnings that a careful reader would give."""

from fivefold.tables.checks import check_training, untested_classes
from fivefold.tables.copies import join_copies, shared_rows
from fivefold.tables.databases import queried
from fivefold.tables.frames import as_polars
from fivefold.tables.keys import repeated_key
from fivefold.tables.options import Reading
from fivefold.tables.reader import read, read_table
from fivefold.tables.schema import Schema
from fivefold.tables.table import Layout, Table
from fivefold.tables.target import Target
from fivefold.tables.writing import to_csv

__all__ = [
    "Layout",
    "Reading",
    "Schema",
    "Table",
    "Target",
    "as_polars",
    "check_training",
    "join_copies",
    "queried",
    "read",
    "read_table",
    "repeated_key",
    "shared_rows",
    "to_csv",
    "untested_classes",
]
