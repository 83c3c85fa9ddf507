"""Records the options of a run as plain data, so that the run can be reproduced."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from fivefold.metrics.metric import BuiltinMetric
from fivefold.objective.setting_checks import function_or_class_name
from fivefold.option_values import as_tuple
from fivefold.options import Options, option_defaults_and_help
from fivefold.problem.python_source import to_python_source
from fivefold.summary import to_json_types
from fivefold.tables import ReadSettings
from fivefold.tables.time_spans import span_as_option_text
from fivefold.urls import is_url, source_for_display


def _display_name(value: Any) -> Any:
    """Returns a name unchanged, and a user's object as its name in angle brackets."""
    if isinstance(value, str | None):
        return value
    if isinstance(value, Iterable) and not hasattr(value, "fit"):
        return list(map(_display_name, value))
    return f"<{getattr(value, 'name', function_or_class_name(value)).strip('<>')}>"


def non_default_options(options: Options) -> dict[str, Any]:
    """Returns the target and the options that differ from their defaults, as plain data."""
    values = (
        vars(options) | vars(ReadSettings.from_options(options)) | {"drop": as_tuple(options.drop)}
    )
    given = {} if options.target is None else {"target": options.target}
    for name, (default, _) in option_defaults_and_help(Options).items():
        value = getattr(values[name], "name", values[name]) if name == "metric" else values[name]
        value = _display_name(value) if name in ("families", "loss") else value
        if name == "test" and is_url(value):
            value = source_for_display(value)
        if name in ("test", "scheduler") and not isinstance(value, str | None):
            value = str(value) if hasattr(value, "__fspath__") else f"<{type(value).__name__}>"
        if name == "folds" and not isinstance(value, int | str):
            value = f"<{_splitter_source(value) or type(value).__name__ + '(...)'}>"
        if name in ("gap", "within") and value is not None:
            value = span_as_option_text(value)
        if name == "related" and value is not None:
            value = _related_table_paths(value) or "<tables>"
        if to_json_types(value) != to_json_types(default):
            given[name] = value
    return to_json_types(given)


def object_options_as_source(options: Options) -> dict[str, str]:
    """Returns Python source for each option whose value is an object.

    A placeholder such as `my_test` stands for an object that cannot be written out.
    """
    given = {name: getattr(options, name) for name in ("metric", "loss", "families")}
    found = {
        name: to_python_source(value)
        for name, value in given.items()
        if not _is_given_by_name(value)
    }
    for name in ("test", "scheduler", "folds"):
        if not isinstance(value := getattr(options, name), str | int | os.PathLike | None):
            found[name] = (name == "folds" and _splitter_source(value)) or f"my_{name}"
    if options.related is not None and _related_table_paths(options.related) is None:
        found["related"] = "my_tables"
    return found


def _related_table_paths(related: Any) -> Any:
    """Returns the related tables' paths and URLs without passwords, or None if any is a frame."""
    if isinstance(related, str | os.PathLike):
        return source_for_display(related)
    if isinstance(related, Mapping):
        places = _related_table_paths(list(related.values()))
        return places and dict(zip(map(str, related), places, strict=True))
    each = (
        [_related_table_paths(one) for one in related]
        if isinstance(related, list | tuple)
        else [None]
    )
    return each if all(each) else None


def _splitter_source(splitter: Any) -> str | None:
    """Returns a splitter's repr if that is a full constructor call, as scikit-learn's are."""
    call = " ".join(repr(splitter).split())
    return None if type(splitter).__repr__ is object.__repr__ or "..." in call else call


def _is_given_by_name(value: Any) -> bool:
    many = isinstance(value, list | tuple | set)
    return (
        all(map(_is_given_by_name, value))
        if many
        else isinstance(value, str | BuiltinMetric | None)
    )
