"""Format 3: every type that a file may hold, under its stored name, with its stored fields.

The stored names and fields are the format, and never change once released. Classes and their
attributes may be renamed. The classes in `fivefold.runtime` declare their own names and fields with
`@stored`. The other types are listed here, so that a file can be checked without importing a
training library.
"""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pkgutil import iter_modules
from typing import TypeVar

from fivefold.storage.types import cells, forecaster, learners, model, reading, related
from fivefold.storage.types.declaring import USER_ATTRIBUTES_FIELD, StoredType, declare_type

__all__ = [
    "STORED_NAMES_BY_CLASS_PATH",
    "TYPES",
    "USER_ATTRIBUTES_FIELD",
    "all_stored_types",
    "find_stored_type",
    "stored",
]

DecoratedClass = TypeVar("DecoratedClass", bound=type)
TYPES = {
    name: kind
    for part in (model, forecaster, reading, related, cells, learners)
    for name, kind in part.TYPES.items()
}
STORED_NAMES_BY_CLASS_PATH = {kind.class_path: name for name, kind in TYPES.items()}


def stored(name: str, fields: str = "") -> Callable[[DecoratedClass], DecoratedClass]:
    """A class decorator that lets a file hold the class, under this name and with these fields."""

    def register(cls: DecoratedClass) -> DecoratedClass:
        home = f"{cls.__module__}.{cls.__qualname__}"
        if name in TYPES and TYPES[name].class_path != home:
            raise TypeError(f"The stored name {name} is taken, by {TYPES[name].class_path}.")
        TYPES[name] = replace(declare_type("", fields), class_path=home, cls=cls)
        STORED_NAMES_BY_CLASS_PATH[home] = name
        return cls

    return register


def _runtime_module_names() -> list[str]:
    package = import_module("fivefold.runtime")
    return [module.name for module in iter_modules(package.__path__, "fivefold.runtime.")]


def find_stored_type(name: str) -> StoredType:
    """Returns the type with this stored name, importing runtime modules until one declares it."""
    if name not in TYPES:
        for module in _runtime_module_names():
            import_module(module)
            if name in TYPES:
                break
        else:
            raise LookupError(f"the type {name!r}")
    return TYPES[name]


def all_stored_types() -> dict[str, StoredType]:
    """Returns every type that a file may hold, by stored name. It imports all runtime modules."""
    for module in _runtime_module_names():
        import_module(module)
    return TYPES
