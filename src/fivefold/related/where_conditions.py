"""The option `where`: an SQL condition on one row at a time, which Polars evaluates."""

import re

import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.tables.column_names import match_columns, quoted_list
from fivefold.tables.frames import to_simple_dtype, to_strings

_SQL_STRING_LITERAL_PATTERN = r"'(?:[^']|'')*'"
_SQL_IDENTIFIER_PATTERN = r'"(?:[^"]|"")*"|[^\W\d]\w*'
_STRING_OR_IDENTIFIER_PATTERN = re.compile(
    f"{_SQL_STRING_LITERAL_PATTERN}|{_SQL_IDENTIFIER_PATTERN}"
)
# SQL that could read a file or other rows, and characters that could disguise such SQL.
_FORBIDDEN_SQL = re.compile(r"(?i)\b(?:select|from|join|union|over|table|with)\b|--|/\*|[$\\`;#\[]")
_TEXT_COMPARISON_PATTERN = r"(?i)\s*(?:=|==|!=|<>|(?:not\s+)?(?:in\s*\(|i?like))\s*'"


def columns_in_condition(where: str, names: list[str]) -> list[str]:
    return list(
        match_columns(map(_unquoted, _STRING_OR_IDENTIFIER_PATTERN.findall(where)), names).values()
    )


def condition_row_mask(where: str, table: str, frame: pl.DataFrame, cells: pl.DataFrame) -> Array:
    """Returns a mask of the rows that meet the SQL condition `where`.

    Columns come from the parsed `frame`, except that a column which the condition compares with
    text comes from the raw `cells`.
    """
    if not isinstance(where, str) or _FORBIDDEN_SQL.search(
        re.sub(f'{_SQL_STRING_LITERAL_PATTERN}|"[^"]*"', " ", where)
    ):
        raise InputError(
            f"where must be a condition on one row of {table}, such as status = 'paid', with no "
            f"query, window or comment in it; not {where!r:.80}."
        )
    columns = {}
    for token in _STRING_OR_IDENTIFIER_PATTERN.finditer(where):
        for spelling, name in match_columns([_unquoted(token[0])], frame.columns).items():
            as_text = (
                re.match(_TEXT_COMPARISON_PATTERN, where[token.end() :])
                and not frame[name].dtype.is_temporal()
            )
            typed = (
                to_strings(to_simple_dtype(cells[name])).str.strip_chars()
                if as_text
                else frame[name]
            )
            columns[spelling] = typed
    try:
        chosen = pl.DataFrame(columns).sql(
            'select ({}) as chosen from "{}"'.format(where, table.replace('"', '""')),
            table_name=table,
        )
    except pl.exceptions.PolarsError as error:
        cause = re.split(r"\n|; valid columns", str(error))[0]
    else:
        if chosen.dtypes == [pl.Boolean] and columns and len(chosen) == len(frame):
            return chosen.to_series().fill_null(False).to_numpy()
        cause = "the condition is not true or false for each row"
    raise InputError(
        f"where cannot be used on {table}: {cause}. Text goes in single quotes, and the columns "
        f"are {quoted_list(frame.columns)}."
    )


def _unquoted(token: str) -> str:
    return token[1:-1].replace('""', '"') if token.startswith('"') else token
