"""Converts objects to their stored names and fields, and back, using the table in `types`."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any

from fivefold.errors import InputError
from fivefold.storage.foreign import from_skops
from fivefold.storage.types import NAMES, NOTES, TYPES, find

_DEFERRED = "Deferred"


@dataclass(eq=False)
class Stored:
    """An object as a file holds it: a checked name and fields, with its class not yet imported."""

    name: str
    fields: dict[str, Any]
    made: Any = field(default=None, init=False)  # cached, so that a shared object stays shared

    def __post_init__(self) -> None:
        kind, given = find(self.name), self.fields.keys()
        needed = {*kind.fields, *(kind.fitted if given & kind.fitted else ())}
        if odd := given - {*needed, *kind.optional}:
            raise LookupError(f"the field {min(odd)!r} of {self.name}")
        if absent := needed - given:
            raise LookupError(f"a {self.name} without its field {min(absent)!r}")


class Deferred:
    """Holds a value that predicting does not need. After a load, it is built only on first use."""

    def __init__(self, value: Any = None, trusted: Collection[str] = ()) -> None:
        self._value, self._trusted = value, trusted

    @property
    def value(self) -> Any:
        self._value = built(self._value, self._trusted)
        return self._value


@dataclass(frozen=True, eq=False)
class Foreign:
    """Wraps a user's estimator, which is stored by skops unless it is made of fivefold parts."""

    value: Any

    def __deepcopy__(self, memo: Any) -> "Foreign":
        return self  # spares scikit-learn's clone a copy: this estimator is never itself fitted


def built(value: Any, trusted: Collection[str] = ()) -> Any:
    """Returns the value with each `StoredObject` in it replaced by an instance of its class."""
    done: dict[int, Any] = {}

    def build(item: Any) -> Any:
        if isinstance(item, Stored):
            item.made = item.made if item.made is not None else _instance(item, build, trusted)
            return item.made
        if type(item) in (list, tuple, dict) and id(item) not in done:
            parts = item.items() if isinstance(item, dict) else item
            done[id(item)] = item, type(item)(map(build, parts))
        return done[id(item)][1] if id(item) in done else item

    return build(value)


def _instance(stored: Stored, build: Any, trusted: Collection[str]) -> Any:
    if stored.name == _DEFERRED:
        return Deferred(stored.fields["value"], trusted)
    if "skops" in stored.fields:
        return Foreign(from_skops(stored.fields["skops"], trusted))
    kind = TYPES[stored.name]
    module, _, name = kind.home.rpartition(".")
    instance = object.__new__(kind.cls or getattr(import_module(module), name))
    fields = build(stored.fields)
    vars(instance).update(fields.pop(NOTES, {}))
    vars(instance).update({kind.attributes[key]: item for key, item in fields.items()})
    return instance


def fields_of(value: Any) -> tuple[str, dict[str, Any]]:
    """Returns the name and the fields under which an object is stored."""
    if isinstance(value, Deferred):
        return _DEFERRED, {"value": value.value}
    cls = type(value)
    name = NAMES.get(f"{cls.__module__}.{cls.__qualname__}")
    if name is None:
        shown = getattr(value, "__qualname__", f"{cls.__module__}.{cls.__qualname__}")
        raise InputError(
            f"Cannot save {shown}: a fivefold file holds only fivefold's own parts. "
            "Use pickle for a learner with your own function or another library's object."
        )
    kind = TYPES[name]
    state = {
        attribute: item
        for attribute, item in vars(value).items()
        if attribute not in kind.unsaved
        and not isinstance(getattr(cls, attribute, None), cached_property)
    }
    fields = {key: state.pop(own) for key, own in kind.attributes.items() if own in state}
    return name, Stored(name, fields | ({NOTES: state} if state else {})).fields
