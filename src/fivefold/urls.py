"""A table's URL, cut into what may be shown and what is only for the database's driver.

What is shown is built from parts known to be harmless. A URL that cannot be cut for certain is
refused without being quoted, since any piece of it might be the password.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fivefold.errors import InputError

_DATABASES = "postgresql", "postgres", "sqlite", "mysql", "mariadb", "mssql", "oracle"
_HARMLESS = "host", "port", "user", "dbname", "sslmode"  # parameters that hold no secret
_MAY_HOLD_AT = re.compile(r"user|\w*password|pwd", re.IGNORECASE)

# `Path` leaves one slash of the two.
_SCHEME = re.compile(r"(?:jdbc:)?(?P<scheme>[a-z]\w*)(?:\+(?P<driver>\w+))?://?", re.IGNORECASE)
_COLLAPSED = re.compile(rf"(?:jdbc:)?(?:{'|'.join(_DATABASES)})(?:\+\w+)?:/", re.IGNORECASE)
_CREDENTIALS = re.compile(
    r"(?:password|pwd)\s*=|^(?![a-z]:/)[^/\\]*:[^\\]+@[\w.-]*[/:]", re.IGNORECASE
)
# The password runs to the last @, so its own @, / and # need no escape.
_SERVER = re.compile(
    r"(?:(?P<user>(?:(?!%3[aA])[^:/=])*)(?::(?P<password>.*))?@)?"
    r"(?P<host>[\w.%-]*|\[[\da-fA-F:.]+\])(?::(?P<port>\d{1,5}))?(?:/(?P<database>[^=@:]*))?",
    re.DOTALL,
)
_UNREADABLE = (
    "The table's URL cannot be read, and is not repeated here as it may hold a password. Write it "
    "as postgresql://user:password@host:5432/database or sqlite:///file.db, and percent-encode "
    "any ?, & or = in the password."
)


@dataclass(frozen=True)
class Url:
    """Its parts are spelt as they were typed."""

    scheme: str
    driver: str | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    host: str = ""
    port: str | None = None
    database: str | None = None
    parameters: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, source: Any) -> "Url":
        text = os.fsdecode(source).strip()
        if not (start := _SCHEME.match(text)):
            raise InputError(_UNREADABLE)
        scheme = start["scheme"].lower()
        place, *rest = re.split(r"\?(?=\w+=)", text[start.end() :], maxsplit=1)
        parameters = _parameters(*rest) if rest else {}
        if scheme == "sqlite":
            if _CREDENTIALS.search(place):
                raise InputError(_UNREADABLE)
            return cls(scheme, database=place.removeprefix("/"))
        if not (server := _SERVER.fullmatch(place)):
            raise InputError(_UNREADABLE)
        return cls(scheme, start["driver"], **server.groupdict(), parameters=parameters)

    def __str__(self) -> str:
        """With no password, so that it still connects where the driver finds that for itself."""
        kept = "&".join(f"{k}={v}" for k, v in self.parameters.items() if k in _HARMLESS)
        pieces = [
            self.scheme,
            self.driver and f"+{self.driver}",
            "://",
            self.user and f"{self.user}@",
            self.host,
            self.port and f":{self.port}",
            self.database and f"/{self.database}",
            kept and f"?{kept}",
        ]
        return "".join(filter(None, pieces))

    @property
    def is_database(self) -> bool:
        return self.scheme in _DATABASES

    @property
    def short_name(self) -> str:
        return self.file.name or self.scheme

    @property
    def file(self) -> Path:
        """SQLite's. Some libraries put three slashes before an absolute path, and some four."""
        name = self.database or ""
        spellings = [Path(one).expanduser() for one in (name, unquote(name), f"/{name}")]
        return next(filter(os.path.isfile, spellings), spellings[0])

    def concealed(self, message: str) -> str:
        """A driver's message, without the secrets that it may quote."""
        typed = [self.password, *(v for k, v in self.parameters.items() if k not in _HARMLESS)]
        secrets = {spelling for one in typed if one for spelling in (one, unquote(one))}
        for secret in sorted(secrets, key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
        return message


def _parameters(text: str) -> dict[str, str]:
    parameters = {}
    for pair in filter(None, text.split("&")):
        key, equals, value = pair.partition("=")
        runs_on = key in _HARMLESS and "=" in value
        if not equals or runs_on or ("@" in pair and not _MAY_HOLD_AT.fullmatch(key)):
            raise InputError(_UNREADABLE)
        parameters[key] = value
    return parameters


def is_url(source: Any) -> bool:
    """Whether it is meant as a URL or a connection string, however badly it is spelt."""
    if not isinstance(source, str | os.PathLike):
        return False
    text = os.fsdecode(source)
    meant = _COLLAPSED.match(text) or _CREDENTIALS.search(text)
    return "://" in text or bool(meant and not os.path.exists(text))


def shown(source: Any) -> str:
    """A path as it is; a URL without its secrets."""
    return str(Url.of(source)) if is_url(source) else str(source)


def without_secrets(message: str, arguments: Iterable[str]) -> str:
    """For a message that may quote a URL which was misplaced among a command's arguments."""
    for typed in filter(is_url, (re.sub(r"^--[\w-]+=", "", one) for one in arguments)):
        try:
            harmless = shown(typed)
        except InputError:
            harmless = "<URL>"
        for spelling in (typed, repr(typed)[1:-1], str(Path(typed))):
            message = message.replace(spelling, harmless)
    return message


def local_file(source: str | Path) -> Path | None:
    """The file or folder that a table is in, unless it is on a server."""
    if not is_url(source):
        return Path(os.path.expanduser(source))
    url = Url.of(source)
    return url.file if url.scheme == "sqlite" else None
