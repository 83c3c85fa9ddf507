"""Reads format 2.

Each object is upgraded as it is read, so the objects in its fields are already in the current
format.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from fivefold.storage.objects import Stored
from fivefold.storage.types import NOTES, TYPES
from fivefold.storage.types.cells import AMOUNTS

Fields: TypeAlias = dict[str, Any]
_DROPPED = {
    "Origin": ("version", "width"),
    "Schema": ("version",),
    "Scaled": ("pairs",),
    "TargetEncoder": ("crosses",),
}
_ADDED: dict[str, Fields] = {  # each with the value that an older file implies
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
class _Split(Stored):
    """An upgraded object that carries a part which the current format keeps in its parent."""

    part: Any = field(default=None)


def completed(name: str, fields: Fields) -> Fields:
    """Adds the fields that the type has gained since format 2, and removes those it has lost."""
    kept = {key: value for key, value in fields.items() if key not in _DROPPED.get(name, ())}
    return _ADDED.get(name, {}) | kept


def upgraded(name: str, fields: Fields) -> Stored:
    return _UPGRADES.get(name, partial(Stored, name))(completed(name, fields))


def _deferred(value: Any) -> Stored:
    return Stored("Deferred", {"value": value})


def _number_cells(old: Fields) -> Stored:
    unit = "%" if old["percent"] else old["currency"]
    own = {"mark": old["mark"], "grouped": old["grouped"], "units": (unit,) * bool(unit)}
    # Format 1 read times of day with this reader, so 14:30 means hours and minutes.
    return Stored("NumberCells", AMOUNTS | own | {"pair": "h"})


def _quantity_cells(old: Fields, **own: Any) -> Stored:
    marks = {key: old["number"].fields[key] for key in ("mark", "grouped")}
    return Stored("QuantityCells", AMOUNTS | marks | own)


def _units(old: Fields) -> tuple[str, ...]:
    return tuple("%" if unit in ("percent", "pct") else unit for unit in old["units"])


def _performance(name: str, old: Fields) -> Stored:
    mistakes = old.pop("mistakes")
    return _Split(name, old, mistakes)


def _roles(old: Fields) -> Stored:
    target, costs = old.pop("target"), old.pop("costs")
    classes, positive = target.fields["classes"], target.fields["positive"]
    if classes is None:
        task = Stored("RegressionTask", {})
    elif positive is None:
        task = Stored("MulticlassTask", {"costs": costs, "count": len(classes)})
    else:
        costs = costs if positive or not costs else costs[::-1]
        task = Stored(
            "BinaryTask", {"costs": costs, "fixed": costs and costs[0] / sum(costs), "share": None}
        )
    return _Split("Roles", old | {"targets": (target,)}, task)


def _summary(name: str, old: Fields) -> tuple[Stored, Fields]:
    """Returns the upgraded summary, and separately any keys that the user added to it."""
    known = TYPES[name].attributes.keys() - {"extras"}
    own = {key: value for key, value in old.items() if key in known}
    return Stored(name, own | {"extras": {}}), {k: v for k, v in old.items() if k not in known}


def _objects(summary: Fields) -> dict[str, str]:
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


def _model(old: Fields) -> Stored:
    notes, head = _notes(old), old["pipeline"].fields["head"]
    summary, added = _summary("Summary", old["summary"] | {"objects": _objects(old["summary"])})
    task = old["roles"].part
    if head.name == "QuantileHead":
        task = Stored("QuantilesTask", {"levels": head.fields["levels"]})
    new = {"summary": summary, "task": _deferred(task), "rescoring": None}
    fitted = Stored("FittedTarget", old | new | {"derivation": None, "hashes": _deferred(None)})
    whole = {"fitted": (fitted,), "joint": None, "added": added, "on_targets": ()}
    return Stored("Model", whole | notes)


def _several_model(old: Fields) -> Stored:
    summary = old["summary"]
    joint = {
        "options": summary["options"],
        "objects": _objects(summary),
        "training_rows": summary["training_rows"],
        "test_rows": old["test_rows"],
        "tested": summary["test"] and summary["test"]["rows"],
    }
    fitted = tuple(model.fields["fitted"][0] for model in old["targets"].values())
    known = {"targets", *TYPES["Summary"].attributes}
    added = {key: value for key, value in summary.items() if key not in known}
    each = [model.fields for model in old["targets"].values()]
    own = [{"_added": one["added"]} | one.get(NOTES, {}) for one in each]
    new = {"fitted": fitted, "joint": Stored("Joint", joint), "added": added, "on_targets": own}
    return Stored("Model", new | _notes(old))


def _plan(old: Fields) -> Stored:
    """Upgrades a trial's plan, dropping the linear family's obsolete `crosses` setting.

    If the setting stayed, a resumed search would not recognise the trial.
    """
    settings = {
        k: v for k, v in old["settings"].items() if (old["family"], k) != ("linear", "crosses")
    }
    return Stored("Plan", old | {"settings": settings})


def _notes(old: Fields) -> Fields:
    return {NOTES: old.pop(NOTES)} if NOTES in old else {}


def _forecaster(old: Fields) -> Stored:
    summary, added = _summary("ForecastSummary", old["summary"])
    parts = {name: old.pop(name) for name in ("framing", "blend", "bands")}
    pipeline = Stored("ForecastPipeline", parts | {"pretrained": None})
    return Stored("Forecaster", old | {"summary": summary, "added": added, "pipeline": pipeline})


def _series_source(old: Fields) -> Stored:
    grid = {"step": old.pop("step"), "absent": "unknown", "patience": 0, "together": False}
    return Stored("SeriesSource", old | {"grid": Stored("Grid", grid)})


_UPGRADES: dict[str, Callable[[Fields], Stored]] = {
    "NumberCells": _number_cells,
    "QuantityCells": lambda old: _quantity_cells(old, units=_units(old), scaled=old["scaled"]),
    "DurationCells": lambda old: _quantity_cells(old, units=(old["unit"],), m=old["m"], pair="h"),
    "ClassPerformance": partial(_performance, "ClassPerformance"),
    "NumberPerformance": partial(_performance, "NumberPerformance"),
    "Evidence": lambda old: Stored(
        "Evidence", old | {"mistakes": old["performance"].part, "made_up": False}
    ),
    "Roles": _roles,
    "Plan": _plan,
    "Lineage": lambda old: Stored("Lineage", old | {"periods": (), "row_seconds": None}),
    "Model": _model,
    "SeveralModel": _several_model,
    "Blends": lambda old: _deferred(None),  # these two are rebuilt from the single targets
    "Heads": lambda old: _deferred(None),
    "Forecaster": _forecaster,
    "SeriesSource": _series_source,
    "SeriesReader": lambda old: Stored("SeriesReader", old | {"time": (old["time"],)}),
}
