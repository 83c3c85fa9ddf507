"""Reads format 2.

Each object is upgraded as it is read, so the objects in its fields are already in the current
format.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from fivefold.storage.objects import StoredObject
from fivefold.storage.types import TYPES, USER_ATTRIBUTES_FIELD
from fivefold.storage.types.cells import OLD_FORMAT_NUMBER_READER_DEFAULTS

Fields: TypeAlias = dict[str, Any]
_DROPPED_FIELDS = {
    "Origin": ("version", "width"),
    "Schema": ("version",),
    "Scaled": ("pairs",),
    "TargetEncoder": ("crosses",),
}
_ADDED_FIELDS: dict[str, Fields] = {  # each with the value that an older file implies
    "StringCells": {"missing": ()},
    "DateCells": {"last_year": 2068, "names": ("CST", "AST", "BST", "IST")},
    "Schema": {"rare": {}},
    "Roles": {"guessed": False, "subject": None},
    "Screen": {"among": ()},
    "Blend": {"donors": None},
    "PretrainedEncoder": {"files": None},
    "Timeline": {"patterns": ()},
    "Bands": {"regression": None},
    "History": {"groups": None},
    "SeriesSource": {"ranges": None, "grouping": None, "described": False},
    "Framing": dict.fromkeys(("calendar", "limits", "likeness"))
    | {"features": ("guesses", "shape", "dates", "known changes"), "corrections": ("outliers",)},
}


@dataclass(eq=False)
class _ObjectWithMovedPart(StoredObject):
    """An upgraded object that carries a part which the current format keeps in its parent."""

    part_for_parent: Any = field(default=None)


def add_and_drop_fields(name: str, fields: Fields) -> Fields:
    """Adds the fields that the type has gained since format 2, and removes those it has lost."""
    kept = {key: value for key, value in fields.items() if key not in _DROPPED_FIELDS.get(name, ())}
    return _ADDED_FIELDS.get(name, {}) | kept


def upgrade_object(name: str, fields: Fields) -> StoredObject:
    return _UPGRADES.get(name, partial(StoredObject, name))(add_and_drop_fields(name, fields))


def _wrap_as_deferred(value: Any) -> StoredObject:
    return StoredObject("Deferred", {"value": value})


def _upgrade_number_reader(old: Fields) -> StoredObject:
    unit = "%" if old["percent"] else old["currency"]
    own = {"mark": old["mark"], "grouped": old["grouped"], "units": (unit,) * bool(unit)}
    # Format 1 read times of day with this reader, so 14:30 means hours and minutes.
    return StoredObject("NumberCells", OLD_FORMAT_NUMBER_READER_DEFAULTS | own | {"pair": "h"})


def _upgrade_quantity_reader(old: Fields, **own: Any) -> StoredObject:
    marks = {key: old["number"].fields[key] for key in ("mark", "grouped")}
    return StoredObject("QuantityCells", OLD_FORMAT_NUMBER_READER_DEFAULTS | marks | own)


def _upgrade_unit_names(old: Fields) -> tuple[str, ...]:
    return tuple("%" if unit in ("percent", "pct") else unit for unit in old["units"])


def _upgrade_performance(name: str, old: Fields) -> StoredObject:
    mistakes = old.pop("mistakes")
    return _ObjectWithMovedPart(name, old, mistakes)


def _upgrade_roles(old: Fields) -> StoredObject:
    target, costs = old.pop("target"), old.pop("costs")
    classes, positive = target.fields["classes"], target.fields["positive"]
    if classes is None:
        task = StoredObject("RegressionTask", {})
    elif positive is None:
        task = StoredObject("MulticlassTask", {"costs": costs, "count": len(classes)})
    else:
        costs = costs if positive or not costs else costs[::-1]
        task = StoredObject(
            "BinaryTask", {"costs": costs, "fixed": costs and costs[0] / sum(costs), "share": None}
        )
    return _ObjectWithMovedPart("Roles", old | {"targets": (target,)}, task)


def _upgrade_summary(name: str, old: Fields) -> tuple[StoredObject, Fields]:
    """Returns the upgraded summary, and separately any keys that the user added to it."""
    known = TYPES[name].attribute_by_field.keys() - {"extras"}
    own = {key: value for key, value in old.items() if key in known}
    return StoredObject(name, own | {"extras": {}}), {
        k: v for k, v in old.items() if k not in known
    }


def _object_options_as_source(summary: Fields) -> dict[str, str]:
    """Returns Python source for each option that was an object.

    Format 2 recorded such an option as its name or its constructor call, in angle brackets.
    """

    def is_object(value: Any) -> bool:
        return any(map(is_object, value)) if isinstance(value, list) else str(value)[:1] == "<"

    given = summary["options"]
    names = [
        n for n in ("test", "scheduler", "folds", "loss", "families") if is_object(given.get(n))
    ]
    names += ["metric"] * bool(summary.get("own_metric") and "metric" in given)
    objects = {name: f"my_{name}" for name in names} | summary.get("objects", {})
    if "folds" in objects and "..." not in given["folds"]:
        objects["folds"] = given["folds"][1:-1]
    return objects


def _upgrade_model(old: Fields) -> StoredObject:
    notes, head = _pop_user_attributes(old), old["pipeline"].fields["head"]
    summary, added = _upgrade_summary(
        "Summary", old["summary"] | {"objects": _object_options_as_source(old["summary"])}
    )
    task = old["roles"].part_for_parent
    if head.name == "QuantileHead":
        task = StoredObject("QuantilesTask", {"levels": head.fields["levels"]})
    new = {"summary": summary, "task": _wrap_as_deferred(task), "rescoring": None}
    fitted = StoredObject(
        "FittedTarget", old | new | {"derivation": None, "hashes": _wrap_as_deferred(None)}
    )
    whole = {"fitted": (fitted,), "joint": None, "added": added, "on_targets": ()}
    return StoredObject("Model", whole | notes)


def _upgrade_multi_target_model(old: Fields) -> StoredObject:
    summary = old["summary"]
    joint = {
        "options": summary["options"],
        "objects": _object_options_as_source(summary),
        "training_rows": summary["training_rows"],
        "test_rows": old["test_rows"],
        "tested": summary["test"] and summary["test"]["rows"],
    }
    fitted = tuple(model.fields["fitted"][0] for model in old["targets"].values())
    known = {"targets", *TYPES["Summary"].attribute_by_field}
    added = {key: value for key, value in summary.items() if key not in known}
    each = [model.fields for model in old["targets"].values()]
    own = [{"_added": one["added"]} | one.get(USER_ATTRIBUTES_FIELD, {}) for one in each]
    new = {
        "fitted": fitted,
        "joint": StoredObject("Joint", joint),
        "added": added,
        "on_targets": own,
    }
    return StoredObject("Model", new | _pop_user_attributes(old))


def _upgrade_trial_plan(old: Fields) -> StoredObject:
    """Upgrades a trial's plan, dropping the linear family's obsolete `crosses` setting.

    If the setting stayed, a resumed search would not recognise the trial.
    """
    settings = {
        k: v for k, v in old["settings"].items() if (old["family"], k) != ("linear", "crosses")
    }
    return StoredObject("Plan", old | {"settings": settings})


def _pop_user_attributes(old: Fields) -> Fields:
    return (
        {USER_ATTRIBUTES_FIELD: old.pop(USER_ATTRIBUTES_FIELD)}
        if USER_ATTRIBUTES_FIELD in old
        else {}
    )


def _upgrade_forecaster(old: Fields) -> StoredObject:
    summary, added = _upgrade_summary("ForecastSummary", old["summary"])
    parts = {name: old.pop(name) for name in ("framing", "blend", "bands")}
    pipeline = StoredObject("ForecastPipeline", parts | {"pretrained": None})
    return StoredObject(
        "Forecaster", old | {"summary": summary, "added": added, "pipeline": pipeline}
    )


def _upgrade_series_table_adapter(old: Fields) -> StoredObject:
    grid = {"step": old.pop("step"), "absent": "unknown", "patience": 0, "together": False}
    return StoredObject("SeriesSource", old | {"grid": StoredObject("Grid", grid)})


_UPGRADES: dict[str, Callable[[Fields], StoredObject]] = {
    "NumberCells": _upgrade_number_reader,
    "QuantityCells": lambda old: _upgrade_quantity_reader(
        old, units=_upgrade_unit_names(old), scaled=old["scaled"]
    ),
    "DurationCells": lambda old: _upgrade_quantity_reader(
        old, units=(old["unit"],), m=old["m"], pair="h"
    ),
    "ClassPerformance": partial(_upgrade_performance, "ClassPerformance"),
    "NumberPerformance": partial(_upgrade_performance, "NumberPerformance"),
    "Evidence": lambda old: StoredObject(
        "Evidence", old | {"mistakes": old["performance"].part_for_parent, "made_up": False}
    ),
    "Roles": _upgrade_roles,
    "Plan": _upgrade_trial_plan,
    "Lineage": lambda old: StoredObject("Lineage", old | {"periods": (), "row_seconds": None}),
    "Model": _upgrade_model,
    "SeveralModel": _upgrade_multi_target_model,
    "Blends": lambda old: _wrap_as_deferred(None),  # these two are rebuilt from the single targets
    "Heads": lambda old: _wrap_as_deferred(None),
    "Forecaster": _upgrade_forecaster,
    "SeriesSource": _upgrade_series_table_adapter,
    "SeriesReader": lambda old: StoredObject("SeriesReader", old | {"time": (old["time"],)}),
}
