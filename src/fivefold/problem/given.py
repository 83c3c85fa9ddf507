"""Records the options of a run as plain data, so that the run can be reproduced."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from fivefold.metrics.metric import Builtin
from fivefold.objective.settings import name_of
from fivefold.option_values import as_tuple
from fivefold.options import Options, declared
from fivefold.problem.sources import source
from fivefold.summary import plain
from fivefold.tables import Reading
from fivefold.tables.spans import as_typed
from fivefold.urls import is_url, shown


def _described(value: Any) -> Any:
    """Returns a name unchanged, and a user's object as its name in angle brackets."""
    if isinstance(value, str | None):
        return value
    if isinstance(value, Iterable) and not hasattr(value, "fit"):
        return list(map(_described, value))
    return f"<{getattr(value, 'name', name_of(value)).strip('<>')}>"


def given_options(options: Options) -> dict[str, Any]:
    """Returns the target and the options that differ from their defaults, as plain data."""
    values = vars(options) | vars(Reading.of(options)) | {"drop": as_tuple(options.drop)}
    given = {} if options.target is None else {"target": options.target}
    for name, (default, _) in declared(Options).items():
        value = getattr(values[name], "name", values[name]) if name == "metric" else values[name]
        value = _described(value) if name in ("families", "loss") else value
        if name == "test" and is_url(value):
            value = shown(value)
        if name in ("test", "scheduler") and not isinstance(value, str | None):
            value = str(value) if hasattr(value, "__fspath__") else f"<{type(value).__name__}>"
        if name == "folds" and not isinstance(value, int | str):
            value = f"<{_call(value) or type(value).__name__ + '(...)'}>"
        if name in ("gap", "within") and value is not None:
            value = as_typed(value)
        if name == "related" and value is not None:
            value = _located(value) or "<tables>"
        if plain(value) != plain(default):
            given[name] = value
    return plain(given)


def object_options(options: Options) -> dict[str, str]:
    """Returns Python source for each option whose value is an object.

    A placeholder such as `my_test` stands for an object that cannot be written out.
    """
    given = {name: getattr(options, name) for name in ("metric", "loss", "families")}
    found = {name: source(value) for name, value in given.items() if not _is_named(value)}
    for name in ("test", "scheduler", "folds"):
        if not isinstance(value := getattr(options, name), str | int | os.PathLike | None):
            found[name] = (name == "folds" and _call(value)) or f"my_{name}"
    if options.related is not None and _located(options.related) is None:
        found["related"] = "my_tables"
    return found


def _located(related: Any) -> Any:
    """Returns the related tables' paths and URLs without passwords, or None if any is a frame."""
    if isinstance(related, str | os.PathLike):
        return shown(related)
    if isinstance(related, Mapping):
        places = _located(list(related.values()))
        return places and dict(zip(map(str, related), places, strict=True))
    each = [_located(one) for one in related] if isinstance(related, list | tuple) else [None]
    return each if all(each) else None


def _call(splitter: Any) -> str | None:
    """Returns a splitter's repr if that is a full constructor call, as scikit-learn's are."""
    call = " ".join(repr(splitter).split())
    return None if type(splitter).__repr__ is object.__repr__ or "..." in call else call


def _is_named(value: Any) -> bool:
    many = isinstance(value, list | tuple | set)
    return all(map(_is_named, value)) if many else isinstance(value, str | Builtin | None)
