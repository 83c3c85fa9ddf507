"""The options that say how to read a table."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from fivefold.errors import InputError, unknown_name_error
from fivefold.option_values import as_tuple
from fivefold.options import ReadingOptions, option_defaults_and_help
from fivefold.tables.dates import EXCEL_DATE_FORMAT
from fivefold.tables.rows import Kind

_SEPARATOR_ALIASES = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadSettings(ReadingOptions):
    """The options for reading a table, validated and normalised."""

    @classmethod
    def from_options(cls, options: ReadingOptions) -> "ReadSettings":
        given = {name: getattr(options, name) for name in option_defaults_and_help(ReadingOptions)}
        given["drop"] = options.excluded_columns
        return cls(**given)

    def __post_init__(self) -> None:
        vars(self).update(
            separator=_SEPARATOR_ALIASES.get(str(self.separator), self.separator),
            missing=tuple(str(marker).strip() for marker in as_tuple(self.missing)),
            drop=as_tuple(self.drop),
        )
        if not isinstance(self.header, bool):
            raise InputError(f"header must be True or False, not {self.header!r}.")
        if (mark := self.separator) is not None and not (
            isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'
        ):
            raise InputError(f"separator must be one character, such as ';', not {mark!r}.")
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError, ValueError):
                raise unknown_name_error(
                    "encoding", self.encoding, ["utf-8", "utf-16", "cp1252"]
                ) from None
        if isinstance(self.sheet, bool) or not isinstance(self.sheet, str | int | None):
            raise InputError(f"sheet must be a name, or a position from 0, not {self.sheet!r}.")
        if (form := self.date_pattern) is not None and not (isinstance(form, str) and "%" in form):
            raise InputError(
                f"date_format must be a pattern such as '%d/%m/%Y', or {EXCEL_DATE_FORMAT!r}, not "
                f"{form!r}."
            )
        if not isinstance(self.kinds, Mapping | None):
            raise InputError(f"kinds must be like {{'zip': 'category'}}, not {self.kinds!r}.")
        for kind in (self.kinds or {}).values():
            if kind not in get_args(Kind):
                raise unknown_name_error("kind", kind, list(get_args(Kind)))

    @property
    def date_pattern(self) -> str | None:
        """`date_format` if it is a strptime pattern, and otherwise None."""
        return None if self.date_format == EXCEL_DATE_FORMAT else self.date_format
