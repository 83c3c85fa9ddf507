"""Reads the result of an SQL query as a table, in a read-only transaction."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import polars as pl

from fivefold.errors import InputError, import_optional
from fivefold.tables.column_names import make_names_unique
from fivefold.tables.columnar import arrow_batches_to_frames
from fivefold.tables.frames import series_from_objects
from fivefold.urls import (
    database_file,
    is_url,
    parse_database_url,
    redact_driver_message,
    url_without_secrets,
)

if TYPE_CHECKING:
    from sqlalchemy import URL

_CELLS_PER_FETCH = 500_000  # as Python objects, these take tens of megabytes
_CONNECT_TIMEOUT_SECONDS = "10"  # by default the driver waits for minutes on a silent host
# PostgreSQL's driver can fully parse only these output styles. They do not change the order in
# which the server reads a day and a month in the query.
_POSTGRES_SET_OUTPUT_STYLES_SQL = (
    "set local datestyle = iso; set local intervalstyle = postgres; "
    "set local standard_conforming_strings = on"
)
_NOT_A_SELECT_MESSAGE = "The query gives no table. Write one that starts with select."
_SQLITE_DENIED_MESSAGES = "not authorized", "authorization denied"


def as_query_if_url(source: Any, query: str | None) -> Any:
    """Returns a `Query` if the source is a database URL, and any other source unchanged."""
    if not is_url(source):
        if query is not None:
            raise InputError(
                "query is for a database, so give its URL as the table: such as "
                "sqlite:///file.db or postgresql://user@host/database."
            )
        return source
    url = parse_database_url(source)
    if not (isinstance(query, str) and query.strip()):
        raise InputError(
            f"Say which rows of {url_without_secrets(url)} to read, as query: "
            '"select * from my_table".'
        )
    return Query(url, query)


def attach_query_if_database(source: Any, query: str | None) -> Any:
    """Like `as_query_if_url`, for one of several sources that share a query. A source that is not a
    database ignores the query."""
    return as_query_if_url(source, query) if is_url(source) else source


@dataclass(frozen=True, eq=False)
class Query:
    url: "URL" = field(repr=False)
    sql: str

    @property
    def is_duckdb(self) -> bool:
        return self.url.get_backend_name() == "duckdb"

    @property
    def name(self) -> str:
        return url_without_secrets(self.url)

    def batches(self) -> Iterator[pl.DataFrame]:
        """Yields the rows as the database sends them, or one empty frame if there are no rows."""
        if (file := database_file(self.url)) and not file.is_file():
            raise InputError(f"Cannot read {self.name}: there is no file {file.absolute()}.")
        return (
            self._batches_from_duckdb(str(file))
            if self.is_duckdb
            else self._batches_from_sqlalchemy()
        )

    def _batches_from_duckdb(self, file: str) -> Iterator[pl.DataFrame]:
        duckdb = import_optional("duckdb", "sql")
        try:
            with duckdb.connect(file, read_only=True) as connection:
                connection.execute("set autoinstall_known_extensions = false")
                kinds = [statement.type for statement in connection.extract_statements(self.sql)]
                if kinds != [duckdb.StatementType.SELECT]:  # `copy` would write another file
                    raise InputError(_NOT_A_SELECT_MESSAGE)
                result = connection.sql(self.sql)
                reader = result.to_arrow_reader(max(1, _CELLS_PER_FETCH // len(result.columns)))
                yield from arrow_batches_to_frames(reader.schema, reader)
        except (duckdb.Error, OSError) as error:
            cause = str(error).strip().split("\n")[0].rstrip(".")
            raise InputError(f"Cannot read {self.name}: {cause}.") from None

    def _batches_from_sqlalchemy(self) -> Iterator[pl.DataFrame]:
        sqlalchemy = import_optional("sqlalchemy", "sql")
        try:
            with _create_engine(sqlalchemy, self.url).connect() as connection:
                connection.execution_options(no_parameters=True, postgresql_readonly=True)
                if connection.dialect.name == "postgresql":
                    connection.exec_driver_sql(_POSTGRES_SET_OUTPUT_STYLES_SQL)
                connection.execution_options(stream_results=True)
                result = connection.exec_driver_sql(self.sql)
                if not result.returns_rows:
                    raise InputError(_NOT_A_SELECT_MESSAGE)
                names = make_names_unique(list(result.keys()))
                count = max(1, _CELLS_PER_FETCH // max(1, len(names)))
                yield _rows_to_frame(names, result.fetchmany(count))
                while rows := result.fetchmany(count):
                    yield _rows_to_frame(names, rows)
            return
        except InputError:
            raise
        except ImportError as error:
            cause = f"its driver is not installed ({error})"
        except (sqlalchemy.exc.SQLAlchemyError, TypeError, ValueError) as error:
            cause = str(getattr(error, "orig", error)).strip().split("\n")[0].rstrip(".")
            if cause in _SQLITE_DENIED_MESSAGES:
                cause = "the query may only read, and may open no other file"
        # Raised outside `except`, so as not to chain the driver's error, which holds the password.
        raise InputError(f"Cannot read {self.name}: {redact_driver_message(cause, self.url)}.")


def _create_engine(sqlalchemy: Any, url: "URL") -> Any:
    if file := database_file(url):
        return sqlalchemy.create_engine(
            "sqlite://",
            creator=lambda: _open_sqlite_read_only(file.resolve()),
            poolclass=sqlalchemy.NullPool,
        )
    if url.get_backend_name() in ("postgresql", "postgres"):
        import_optional("psycopg", "sql")
        query = {"connect_timeout": _CONNECT_TIMEOUT_SECONDS, **url.query}
        url = url.set(drivername="postgresql+psycopg", query=query)
    return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)


def _open_sqlite_read_only(file: PurePath) -> sqlite3.Connection:
    """Opens an SQLite file read-only, and denies `attach` and `vacuum into`, which could write
    other files."""
    uri = file.as_uri()
    if not uri.startswith("file:///"):  # a Windows share; SQLite wants its server in the path
        uri = uri.replace("file://", "file:////", 1)
    connection = sqlite3.connect(f"{uri}?mode=ro", uri=True)
    connection.set_authorizer(
        lambda action, *_: sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else 0
    )
    return connection


def _rows_to_frame(names: list[str], rows: Sequence[Any]) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pl.DataFrame(dict(zip(names, map(_cells_to_series, columns), strict=True)))


def _cells_to_series(cells: Sequence[Any]) -> pl.Series:
    """Builds a column from the cells' Python types, as SQLite columns may mix numbers and text."""
    if set(map(type, cells)) <= {type(None), datetime}:
        return pl.Series(cells)  # an all-null column takes its type from other batches
    return series_from_objects(cells)
