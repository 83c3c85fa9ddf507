"""The families of the search, one to a file."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from fivefold.tuning.family import Family


@cache
def all_families() -> dict[str, Family]:
    found = [import_module(f"{__name__}.{file.name}").FAMILY for file in iter_modules(__path__)]
    return {family.name: family for family in found}
