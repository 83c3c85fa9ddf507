"""A table that is the answer to an SQL query. It is read in a transaction that cannot write."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import polars as pl

from fivefold.errors import InputError, require
from fivefold.tables import limits
from fivefold.tables.frames import from_objects
from fivefold.tables.names import distinct
from fivefold.urls import Url, is_url

_CELLS_AT_ONCE = 500_000  # as Python objects, these take some tens of megabytes
_CONNECT_SECONDS = "10"  # the driver would wait for minutes on a host that does not answer


def queried(source: Any, query: str | None) -> Any:
    """A `Query`, if the source is a URL. Any other source is given back."""
    if not is_url(source):
        if query is not None:
            raise InputError(
                "query is for a database, so give its URL as the table: such as "
                "sqlite:///file.db or postgresql://user@host/database."
            )
        return source
    url = Url.of(source)
    if query is None and not url.is_database:
        raise InputError(f"Only local files and databases are read. Download {url} first.")
    if not (isinstance(query, str) and query.strip()):
        raise InputError(f'Say which rows of {url} to read, as query: "select * from my_table".')
    return Query(url, query)


@dataclass(frozen=True, eq=False)
class Query:
    url: Url
    sql: str

    @property
    def name(self) -> str:
        return str(self.url)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """Every row. It is kept, as a second run of the query might give them in another order."""
        batches, rows, size = [], 0, 0
        for batch in self.batches():
            limits.check_shape(rows := rows + len(batch), batch.width, self.name)
            limits.check(
                "bytes when unpacked", size := size + int(batch.estimated_size()), self.name
            )
            batches.append(batch)
        return pl.concat(batches, how="vertical_relaxed", rechunk=True)

    def batches(self) -> Iterator[pl.DataFrame]:
        """The rows as the database sends them; one empty frame if there are none."""
        sqlalchemy = require("sqlalchemy", "sql")
        try:
            with _engine(sqlalchemy, self.url).connect() as connection:
                connection.execution_options(
                    no_parameters=True, stream_results=True, postgresql_readonly=True
                )
                result = connection.exec_driver_sql(self.sql)
                if not result.returns_rows:
                    raise InputError("The query gives no table. Write one that starts with select.")
                names = distinct(list(result.keys()))
                count = max(1, _CELLS_AT_ONCE // max(1, len(names)))
                yield _frame(names, result.fetchmany(count))
                while rows := result.fetchmany(count):
                    yield _frame(names, rows)
            return
        except InputError:
            raise
        except ImportError as error:
            cause = f"its driver is not installed ({error})"
        except (sqlalchemy.exc.SQLAlchemyError, TypeError, ValueError) as error:
            cause = str(getattr(error, "orig", error)).strip().split("\n")[0].rstrip(".")
        # Raised out here, it does not hold the driver's error, which knows the password.
        raise InputError(f"Cannot read {self.name}: {self.url.concealed(cause)}.")


def _engine(sqlalchemy: Any, url: Url) -> Any:
    if url.scheme == "sqlite":
        if not url.file.is_file():
            raise InputError(f"Cannot read {url}: there is no file {url.file.absolute()}.")
        read_only = f"{url.file.resolve().as_uri()}?mode=ro"
        return sqlalchemy.create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(read_only, uri=True),
            poolclass=sqlalchemy.NullPool,
        )
    driver = "+".join(filter(None, [url.scheme, url.driver]))
    parameters = {key: unquote(value) for key, value in url.parameters.items()}
    if url.scheme in ("postgresql", "postgres"):
        require("psycopg", "sql")
        driver = "postgresql+psycopg"
        parameters.setdefault("connect_timeout", _CONNECT_SECONDS)
    parts = url.user, url.password, url.host.strip("[]"), url.port, url.database
    decoded = (unquote(part) if part else None for part in parts)
    address = sqlalchemy.URL.create(driver, *decoded, parameters)
    return sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool)


def _frame(names: list[str], rows: Sequence[Any]) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pl.DataFrame(dict(zip(names, map(_column, columns), strict=True)))


def _column(cells: Sequence[Any]) -> pl.Series:
    """By the cells' own types, since SQLite lets a column hold numbers and words alike."""
    if set(map(type, cells)) <= {type(None), datetime}:
        return pl.Series(cells)  # with no cell at all, it takes the type of other batches
    return from_objects(cells)
