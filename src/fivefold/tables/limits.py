"""How large a table may be. A file is measured before the memory to hold it is taken."""

from fivefold.errors import InputError

LIMITS = {
    "rows": 20_000_000,
    "columns": 50_000,
    "cells": 500_000_000,
    "characters in a cell": 1_000_000,
    "bytes in a line": 2**24,
    "bytes when unpacked": 2**31,
    "bytes in an unpacked workbook": 2**29,
    "cells in a sheet": 50_000_000,
    "classes": 1_000,
}


def exceeded(what: str, owner: str) -> InputError:
    return InputError(f"{owner} is over the limit of {LIMITS[what]:,} {what}. Use a part of it.")


def check(what: str, count: int, owner: str) -> None:
    if count > LIMITS[what]:
        raise exceeded(what, owner)


def check_shape(rows: int, columns: int, owner: str) -> None:
    check("rows", rows, owner)
    check("columns", columns, owner)
    check("cells", rows * columns, owner)
