"""The options that say how to read a table."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from fivefold.errors import InputError, unknown
from fivefold.option_values import as_tuple
from fivefold.options import ReadingOptions, declared
from fivefold.tables.dates import EXCEL
from fivefold.tables.rows import Kind

_SEPARATORS = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Reading(ReadingOptions):
    """The options for reading a table, validated and normalised."""

    @classmethod
    def of(cls, options: ReadingOptions) -> "Reading":
        given = {name: getattr(options, name) for name in declared(ReadingOptions)}
        given["drop"] = options.left_out
        return cls(**given)

    def __post_init__(self) -> None:
        vars(self).update(
            separator=_SEPARATORS.get(str(self.separator), self.separator),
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
                raise unknown("encoding", self.encoding, ["utf-8", "utf-16", "cp1252"]) from None
        if isinstance(self.sheet, bool) or not isinstance(self.sheet, str | int | None):
            raise InputError(f"sheet must be a name, or a position from 0, not {self.sheet!r}.")
        if (form := self.date_pattern) is not None and not (isinstance(form, str) and "%" in form):
            raise InputError(
                f"date_format must be a pattern such as '%d/%m/%Y', or {EXCEL!r}, not {form!r}."
            )
        if not isinstance(self.kinds, Mapping | None):
            raise InputError(f"kinds must be like {{'zip': 'category'}}, not {self.kinds!r}.")
        for kind in (self.kinds or {}).values():
            if kind not in get_args(Kind):
                raise unknown("kind", kind, list(get_args(Kind)))

    @property
    def date_pattern(self) -> str | None:
        """`date_format` if it is a strptime pattern, and otherwise None."""
        return None if self.date_format == EXCEL else self.date_format
