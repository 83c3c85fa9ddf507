"""Converts objects to their stored names and fields, and back, using the table in `types`."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any

from fivefold.errors import InputError
from fivefold.storage.third_party import from_skops
from fivefold.storage.types import (
    STORED_NAMES_BY_CLASS_PATH,
    TYPES,
    USER_ATTRIBUTES_FIELD,
    find_stored_type,
)

_DEFERRED_TYPE_NAME = "Deferred"


@dataclass(eq=False)
class StoredObject:
    """An object as a file holds it: a checked name and fields, with its class not yet imported."""

    name: str
    fields: dict[str, Any]
    instance: Any = field(default=None, init=False)  # cached, so that a shared object stays shared

    def __post_init__(self) -> None:
        kind, given = find_stored_type(self.name), self.fields.keys()
        needed = {
            *kind.required_fields,
            *(kind.fitted_fields if given & kind.fitted_fields else ()),
        }
        if unknown := given - {*needed, *kind.optional_fields}:
            raise LookupError(f"the field {min(unknown)!r} of {self.name}")
        if absent := needed - given:
            raise LookupError(f"a {self.name} without its field {min(absent)!r}")


class Deferred:
    """Holds a value that predicting does not need. After a load, it is built only on first use."""

    def __init__(self, value: Any = None, trusted: Collection[str] = ()) -> None:
        self._value, self._trusted = value, trusted

    @property
    def value(self) -> Any:
        self._value = instantiate_stored_objects(self._value, self._trusted)
        return self._value


@dataclass(frozen=True, eq=False)
class UserEstimator:
    """Wraps a user's estimator, which is stored by skops unless it is made of fivefold parts."""

    value: Any

    def __deepcopy__(self, memo: Any) -> "UserEstimator":
        return self  # spares scikit-learn's clone a copy: this estimator is never itself fitted


def instantiate_stored_objects(value: Any, trusted: Collection[str] = ()) -> Any:
    """Returns the value with each `StoredObject` in it replaced by an instance of its class."""
    done: dict[int, Any] = {}

    def build(item: Any) -> Any:
        if isinstance(item, StoredObject):
            item.instance = (
                item.instance if item.instance is not None else _instantiate(item, build, trusted)
            )
            return item.instance
        if type(item) in (list, tuple, dict) and id(item) not in done:
            parts = item.items() if isinstance(item, dict) else item
            done[id(item)] = item, type(item)(map(build, parts))
        return done[id(item)][1] if id(item) in done else item

    return build(value)


def _instantiate(stored: StoredObject, build: Any, trusted: Collection[str]) -> Any:
    if stored.name == _DEFERRED_TYPE_NAME:
        return Deferred(stored.fields["value"], trusted)
    if "skops" in stored.fields:
        return UserEstimator(from_skops(stored.fields["skops"], trusted))
    kind = TYPES[stored.name]
    module, _, name = kind.class_path.rpartition(".")
    instance = object.__new__(kind.cls or getattr(import_module(module), name))
    fields = build(stored.fields)
    vars(instance).update(fields.pop(USER_ATTRIBUTES_FIELD, {}))
    vars(instance).update({kind.attribute_by_field[key]: item for key, item in fields.items()})
    return instance


def stored_name_and_fields(value: Any) -> tuple[str, dict[str, Any]]:
    """Returns the name and the fields under which an object is stored."""
    if isinstance(value, Deferred):
        return _DEFERRED_TYPE_NAME, {"value": value.value}
    cls = type(value)
    name = STORED_NAMES_BY_CLASS_PATH.get(f"{cls.__module__}.{cls.__qualname__}")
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
        if attribute not in kind.unsaved_attributes
        and not isinstance(getattr(cls, attribute, None), cached_property)
    }
    fields = {
        key: state.pop(attribute)
        for key, attribute in kind.attribute_by_field.items()
        if attribute in state
    }
    return name, StoredObject(
        name, fields | ({USER_ATTRIBUTES_FIELD: state} if state else {})
    ).fields
