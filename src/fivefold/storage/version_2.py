"""Reads format 2. Each object is upgraded as it is read."""

from typing import Any

from fivefold.storage.objects import Stored
from fivefold.storage.types import TYPES, cells

_DROPPED = {"Origin": ("version", "width"), "Schema": ("version",)}


def completed(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    """With the fields that the type has gained, and without those that it has lost."""
    added = TYPES[name].added if name in TYPES else {}
    return added | {
        key: value for key, value in fields.items() if key not in _DROPPED.get(name, ())
    }


def upgraded(name: str, fields: dict[str, Any]) -> Stored:
    name, fields = cells.upgraded(name, completed(name, fields))
    if name in ("ClassPerformance", "NumberPerformance"):
        mistakes, performance = fields.pop("mistakes"), _Performance(name, fields)
        performance.mistakes = mistakes
        return performance
    if name == "Evidence":
        fields["mistakes"] = fields["performance"].mistakes
    if name == "Roles":
        task = _task(fields["target"].fields, fields.pop("costs"))
        fields["task"] = Stored("Deferred", {"value": task})
    if name == "Model" and (head := fields["pipeline"].fields["head"]).name == "QuantileHead":
        task = Stored("QuantilesTask", {"levels": head.fields["levels"]})
        fields["roles"].fields["task"] = Stored("Deferred", {"value": task})
    return Stored(name, fields)


class _Performance(Stored):
    mistakes: Stored | None


def _task(target: dict[str, Any], costs: tuple[float, ...] | None) -> Stored:
    if target["classes"] is None:
        return Stored("RegressionTask", {})
    if target["positive"] is None:
        return Stored("MulticlassTask", {"costs": costs, "count": len(target["classes"])})
    costs = costs if target["positive"] or not costs else costs[::-1]
    return Stored("BinaryTask", {"costs": costs, "fixed": costs and costs[0] / sum(costs)})
