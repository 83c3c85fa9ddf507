"""Reads a file, query or data frame, parses its cells, and turns them into a numeric matrix."""

from fivefold.tables.databases import as_query_if_url, attach_query_if_database
from fivefold.tables.frames import as_polars
from fivefold.tables.options import ReadSettings
from fivefold.tables.reader import parse_table, read_table
from fivefold.tables.schema import Schema
from fivefold.tables.table import Layout, Table
from fivefold.tables.target import Target

__all__ = [
    "Layout",
    "ReadSettings",
    "Schema",
    "Table",
    "Target",
    "as_polars",
    "as_query_if_url",
    "attach_query_if_database",
    "parse_table",
    "read_table",
]
