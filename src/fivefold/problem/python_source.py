"""Writes a user's object as Python source, for the code that reproduces a run."""

import ast
import inspect
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from typing import Any

import numpy as np

import fivefold
from fivefold.tuning.custom_family import Family

_MAX_ITEMS_WRITTEN = 100  # a longer list, array or dict is replaced by a placeholder


def to_python_source(value: Any) -> str:
    """Returns a Python expression for the value, with functions and classes given by name.

    A value that cannot be written out becomes a placeholder such as `my_randomstate`.
    """
    value = value.tolist() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, str | int | float | range | None):
        return repr(value)
    if isinstance(value, list | tuple | np.ndarray) and len(value) <= _MAX_ITEMS_WRITTEN:
        items = ", ".join(map(to_python_source, value))
        return f"({items}{',' * (len(value) == 1)})" if isinstance(value, tuple) else f"[{items}]"
    if isinstance(value, Mapping) and len(value) <= _MAX_ITEMS_WRITTEN:
        return (
            "{"
            + ", ".join(f"{to_python_source(k)}: {to_python_source(v)}" for k, v in value.items())
            + "}"
        )
    if isinstance(value, Family):
        space = {k: list(v) if isinstance(v, tuple) else v for k, v in value.space.items()}
        settings = {"estimator": value.estimator, "space": space or None, "name": value.name}
        return _constructor_call(Family, settings)
    if isinstance(value, partial):
        given = [
            *map(to_python_source, (value.func, *value.args)),
            *_keyword_arguments(value.keywords),
        ]
        return f"partial({', '.join(given)})"
    if name := getattr(value, "__name__", None):
        return _lambda_source(value) if name == "<lambda>" else _name_with_ff_or_np_prefix(value)
    if hasattr(value, "get_params"):
        return _constructor_call(type(value), value.get_params(deep=False))
    if is_dataclass(value):
        with suppress(AttributeError):  # the object does not keep one of its arguments
            names = inspect.signature(type(value)).parameters
            return _constructor_call(type(value), {name: getattr(value, name) for name in names})
    return "my_" + re.sub(r"\W", "", type(value).__name__.lower())


def _name_with_ff_or_np_prefix(thing: Any) -> str:
    """Returns a function's or class's name, prefixed with `ff.` if it is part of fivefold."""
    package, _, home = str(getattr(thing, "__module__", "")).partition(".")
    name, part = thing.__name__, home.partition(".")[0]
    if isinstance(thing, np.ufunc):
        return f"np.{name}"
    if package != "fivefold":
        return name
    return f"ff.{name}" if name in dir(fivefold) else f"ff.{part}.{name}"


def _keyword_arguments(settings: Mapping[str, Any]) -> list[str]:
    return [f"{name}={to_python_source(value)}" for name, value in settings.items()]


def _constructor_call(kind: type, settings: Mapping[str, Any]) -> str:
    """Returns a constructor call that lists only the settings that differ from their defaults."""
    declared = inspect.signature(kind).parameters
    defaults = {name: declared[name].default if name in declared else None for name in settings}
    changed = {n: v for n, v in settings.items() if not _is_default(v, defaults[n])}
    return f"{_name_with_ff_or_np_prefix(kind)}({', '.join(_keyword_arguments(changed))})"


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) and repr(value) == repr(default))


def _lambda_source(function: Any) -> str:
    """Returns a lambda's source text, or a placeholder if that cannot be found.

    The lambda's file or notebook cell must be available, and its line must hold no other lambda.
    """
    with suppress(OSError, TypeError, SyntaxError):
        nodes = ast.walk(ast.parse("".join(inspect.findsource(function)[0])))
        line = function.__code__.co_firstlineno
        found = [node for node in nodes if isinstance(node, ast.Lambda) and node.lineno == line]
        if len(found) == 1:
            return ast.unparse(found[0])
    return "my_lambda"
