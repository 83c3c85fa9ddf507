"""Parses a database URL with SQLAlchemy, and hides the URL's secrets in messages.

If a password might have been parsed as another part, the URL is refused and is not quoted.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, quote_plus

from fivefold.errors import InputError, import_optional

if TYPE_CHECKING:
    from sqlalchemy import URL

_NON_SECRET_PARAMETERS = "host", "port", "user", "dbname", "sslmode", "driver"  # hold no secret
_FILE_DATABASE_BACKENDS = "sqlite", "duckdb"
_REFUSED_SCHEME_PATTERN = re.compile(
    r"\s*(?:https?|s?ftp|s3a?|gc?s|az|abfss?|hdfs|hf|file):", re.IGNORECASE
)
_SCHEME_PATTERN = re.compile(r"(?:jdbc:)?([\w+]+)://?", re.IGNORECASE)  # `Path` turns // into /
_CONNECTION_STRING_PATTERN = re.compile(
    r"^(?:jdbc:)?(?:postgres(?:ql)?|sqlite|duckdb|mysql|mariadb|mssql|oracle)(?:\+\w+)?:/"
    r"|(?:password|pwd)\s*=|^(?![a-z]:/)[^/\\]*:[^\\]+@[\w.-]*[/:]",
    re.IGNORECASE,
)
_MISPARSED_PASSWORD_PATTERN = re.compile(
    r"(?:^\?|&)(?!(?:user|uid|\w*password|pwd)=)[^&]*@", re.IGNORECASE
)
_UNREADABLE_URL_MESSAGE = (
    "The table's URL cannot be read, and is not repeated here as it may hold a password. Write it "
    "as postgresql://user:password@host:5432/database or sqlite:///file.db, and percent-encode "
    "any ?, & or = in the password, and any @ in a parameter."
)


def is_url(source: Any) -> bool:
    """Whether `source` is meant as a URL or a connection string, even a malformed one."""
    if not isinstance(source, str | os.PathLike):
        return False
    text = os.fsdecode(source)
    return "://" in text or bool(
        _CONNECTION_STRING_PATTERN.search(text) and not os.path.exists(text)
    )


def parse_database_url(source: Any) -> "URL":
    text = os.fsdecode(source).strip()
    if _REFUSED_SCHEME_PATTERN.match(text):
        raise InputError("Only local files and databases are read. Download the table first.")
    if start := _SCHEME_PATTERN.match(text):
        scheme, rest = start[1].lower(), text[start.end() :]
        place, query = re.split(r"(?=\?[\w+%]+=)|\Z", rest, maxsplit=1)
        if scheme.startswith(_FILE_DATABASE_BACKENDS) and not _CONNECTION_STRING_PATTERN.search(
            place
        ):
            place = "/" + place.removeprefix("/")
        elif ":" in place:  # the password runs to the last @, so users need not escape an @ in it
            place = place.replace("@", "%40", max(0, place.count("@") - 1))
        make_url = import_optional("sqlalchemy", "sql").make_url
        with suppress(ValueError):  # a port that is not a number; the error would quote it
            url = make_url(f"{scheme}://{place}{query.replace('@', '%40')}")
            if not _MISPARSED_PASSWORD_PATTERN.search(query) and _is_safe_to_show(url):
                return url
    raise InputError(_UNREADABLE_URL_MESSAGE)


def _is_safe_to_show(url: "URL") -> bool:
    """Whether the URL's displayed parts are free of the delimiters that surround a password. If
    not, part of a password may have been parsed into them."""
    values = [one for key in _NON_SECRET_PARAMETERS for one in url.normalized_query.get(key, ())]
    ends = "(?i)(password|pwd)=" if url.get_backend_name() in _FILE_DATABASE_BACKENDS else "[@=]"
    parts = [(url.username, "[:=]"), (url.host, "[@=;]|%3[aA]"), (url.database, ends)]
    parts += [(value, "=") for value in values]
    return not any(re.search(marks, part or "") for part, marks in parts)


def source_for_display(source: Any) -> str:
    """A table's source as it may be displayed: a path unchanged, or a URL without its password. A
    driver may still find the password elsewhere."""
    if named := re.fullmatch(r"([^=:/\\]+=)([\w+]+://.+)", str(source)):  # as --related takes it
        return named[1] + source_for_display(named[2])
    return url_without_secrets(parse_database_url(source)) if is_url(source) else str(source)


def url_without_secrets(url: "URL") -> str:
    harmless = url.difference_update_query(url.query.keys() - _NON_SECRET_PARAMETERS)
    return str(harmless._replace(password=None))  # `set` takes None to mean no change


def redact_driver_message(message: str, url: "URL") -> str:
    """A database driver's message, with each secret of `url` replaced by ***."""
    hidden = url.difference_update_query(_NON_SECRET_PARAMETERS).normalized_query.values()
    secrets = filter(None, [url.password, *(one for values in hidden for one in values)])
    spellings = {spell(one) for one in secrets for spell in (str, quote, quote_plus)}
    for secret in sorted(spellings, key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    return message


def redact_typed_urls_in_message(message: str, arguments: Iterable[str]) -> str:
    """`message`, with the secrets removed from any URL among a command's `arguments`. An error may
    quote a URL that was typed in the wrong place."""
    for typed in filter(is_url, (re.sub(r"^--[\w-]+=", "", one) for one in arguments)):
        try:
            harmless = source_for_display(typed)
        except InputError:
            harmless = "<URL>"
        for spelling in (typed, repr(typed)[1:-1], str(Path(typed))):
            message = message.replace(spelling, harmless)
    return message


def database_file(url: "URL") -> Path | None:
    """The file of an SQLite or DuckDB URL, or None for a server. An absolute path may follow three
    slashes or four, as libraries differ."""
    if url.get_backend_name() not in _FILE_DATABASE_BACKENDS:
        return None
    name = (url.database or "").removeprefix("file:")
    spellings = [Path(os.path.expanduser(name)), Path(f"/{name}")]
    return next(filter(os.path.isfile, spellings), spellings[0])


def local_file(source: str | Path) -> Path | None:
    """The file or folder that a table is in, unless it is on a server."""
    return (
        database_file(parse_database_url(source))
        if is_url(source)
        else Path(os.path.expanduser(source))
    )
