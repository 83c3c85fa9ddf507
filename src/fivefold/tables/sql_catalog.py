"""Lists a database's tables and foreign keys, and quotes names and strings for SQL."""

from typing import TYPE_CHECKING, Any

from fivefold.errors import InputError
from fivefold.tables.databases import Query
from fivefold.urls import url_without_secrets

if TYPE_CHECKING:
    from sqlalchemy import URL

_LIST_TABLES_SQL = (
    "select cast(table_name as text) from information_schema.tables "
    "where table_schema = current_schema() and table_catalog = current_database() order by 1"
)
# Two queries for each kind of database. The first lists the tables and views. The second lists the
# single-column foreign keys: table, column, referenced table, referenced column.
_CATALOG_QUERIES = {
    "sqlite": (
        "select name from sqlite_master where type in ('table', 'view') "
        "and substr(name, 1, 7) != 'sqlite_' order by 1",
        'select m.name, f."from", f."table", coalesce(f."to", '
        '(select name from pragma_table_info(f."table") where pk = 1)) '
        "from sqlite_master m join pragma_foreign_key_list(m.name) f "
        "group by m.name, f.id having count(*) = 1",
    ),
    "duckdb": (
        _LIST_TABLES_SQL,
        "select table_name, constraint_column_names[1], referenced_table, "
        "referenced_column_names[1] from duckdb_constraints() where constraint_type = "
        "'FOREIGN KEY' and len(constraint_column_names) = 1 and schema_name = current_schema()",
    ),
    "postgresql": (
        _LIST_TABLES_SQL,
        "select c.relname::text, a.attname::text, p.relname::text, b.attname::text "
        "from pg_constraint k "
        "join pg_class c on c.oid = k.conrelid join pg_class p on p.oid = k.confrelid "
        "join pg_attribute a on (a.attrelid, a.attnum) = (c.oid, k.conkey[1]) "
        "join pg_attribute b on (b.attrelid, b.attnum) = (p.oid, k.confkey[1]) "
        "where k.contype = 'f' and cardinality(k.conkey) = 1 and pg_table_is_visible(c.oid)",
    ),
}
_CATALOG_QUERIES["postgres"] = _CATALOG_QUERIES["postgresql"]


def table_names(url: "URL") -> list[str]:
    return [name for (name,) in fetch_rows(url, _catalog_queries(url)[0])]


def foreign_keys(url: "URL") -> list[tuple[str, str, str, str]]:
    """Returns each single-column foreign key as (table, column, referenced table, referenced
    column)."""
    return fetch_rows(url, _catalog_queries(url)[1])


def fetch_rows(url: "URL", sql: str) -> list[Any]:
    return [row for frame in Query(url, sql).batches() for row in frame.rows()]


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_string(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


def _catalog_queries(url: "URL") -> tuple[str, str]:
    if url.get_backend_name() not in _CATALOG_QUERIES:
        raise InputError(
            "Related tables are read from SQLite, DuckDB and PostgreSQL, not "
            f"{url_without_secrets(url)}. Read each with read_table and a query, and pass the data "
            "frames."
        )
    return _CATALOG_QUERIES[url.get_backend_name()]
