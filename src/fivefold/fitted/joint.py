"""What the targets of a multi-target model share, and how their summaries are merged into one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.summary import StatedWarning, Summary, plain, shown_objects

# Keys that become a list with one value for each target, if the task has them.
_LISTED = "target", "classes", "positive", "costs", "threshold"
_STACKED = "leaderboard", "other_uses", "by_period", "audit"
_WORST_FIRST = "underfit", "overfit", "good_fit"
# Latency figures are summed, because the targets are predicted one after another.
_ADDED = "limit", "seconds", "learners", "full_seconds", "full_learners"


@dataclass(frozen=True, eq=False)
class Joint:
    options: dict[str, Any]  # `options` and `objects` mean the same as in `Summary`
    objects: dict[str, str]
    training_rows: int  # how many training rows have at least one of the targets
    test_rows: Array
    tested: int | None  # how many rows the test has, even if it is a separate table

    def summary(self, each: Sequence[Summary]) -> dict[str, Any]:
        """Merges the targets' summaries into one dict of plain data."""
        first, names = each[0].as_dict(), [own.target for own in each]

        def every(key: str) -> list[Any]:
            return [getattr(own, key) for own in each]

        found = {key: v for key, v in first.items() if not key.endswith("_threshold")}
        found |= {key: every(key) for key in _LISTED if first.get(key) is not None}
        found |= {key: all(every(key)) for key in ("refit_all", "converged")}
        found |= {key: max(every(key)) for key in ("trials", "resumed_trials", "holds_rows")}
        found |= {key: averaged(every(key)) for key in ("estimate", "quantiles") if key in first}
        found |= {
            key: [{"target": own.target, **row} for own in each for row in getattr(own, key)]
            for key in _STACKED
            if key in first
        }
        if "previous" in first:
            found["previous"] = dict(zip(names, every("previous"), strict=True))
        if "latency" in first:
            found["latency"] |= {key: sum(own[key] for own in every("latency")) for key in _ADDED}
            found["latency"]["difference"] = averaged([o["difference"] for o in every("latency")])
        found |= shown_objects(self.objects) | {
            "task_reason": "; ".join(dict.fromkeys(every("task_reason"))),
            "training_rows": self.training_rows,
            "columns": {name: kind for name, kind in first["columns"].items() if name not in names},
            "test": self.tested and averaged(every("test")) | {"rows": self.tested},
            "targets": {own.target: own.scores for own in each},
            "winner": None,
            "options": self.options,
            "importance": mean_importance(every("importance")),
            "diagnosis": min(every("diagnosis"), key=_WORST_FIRST.index),
            "warnings": _warnings(each),
        }
        return plain(found)


def mean_importance(each: list[dict[str, float | None]]) -> dict[str, float]:
    """Averages the columns' importances over the targets. Each target has its own units, so its
    importances are first scaled to shares of their total."""

    def shares(own: dict[str, float | None]) -> dict[str, float]:
        known = {name: value for name, value in own.items() if value is not None}
        total = sum(map(abs, known.values())) or 1.0
        return {name: value / total for name, value in known.items()}

    mean = averaged(list(map(shares, each)))
    return dict(sorted(mean.items(), key=lambda item: -item[1]))


def _warnings(each: Sequence[Summary]) -> list[StatedWarning]:
    """Merges the targets' warnings, listing shared ones once. The others name their target."""
    common = [one for one in each[0].warnings if all(one in own.warnings for own in each)]
    return common + [
        warning
        if warning["code"] == "missing_target"  # this one already names its target
        else warning | {"message": f"For {own.target}: {warning['message']}"}
        for own in each
        for warning in own.warnings
        if warning not in common
    ]


def averaged(each: list[Any]) -> Any:
    """Returns the mean of numbers, or of dicts key by key, skipping any that are None.

    Averaging the ends of intervals assumes that the scores are perfectly correlated, which gives
    the widest interval.
    """
    if not (each := [one for one in each if one is not None]):
        return None
    if not isinstance(each[0], dict):
        return float(np.mean(each))
    keys = dict.fromkeys(key for one in each for key in one)
    return {key: averaged([one.get(key) for one in each]) for key in keys}
