"""What the targets of a multi-target model share, and how their summaries are merged into one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.summary import Summary, WarningDict, custom_objects_entry, to_json_types

# Keys that become a list with one value for each target, if the task has them.
_SUMMARY_KEYS_LISTED_PER_TARGET = "target", "classes", "positive", "costs", "threshold"
_CONCATENATED_SUMMARY_KEYS = "leaderboard", "other_uses", "by_period", "audit"
_DIAGNOSES_WORST_FIRST = "underfit", "overfit", "good_fit"
# Latency figures are summed, because the targets are predicted one after another.
_SUMMED_LATENCY_KEYS = "limit", "seconds", "learners", "full_seconds", "full_learners"


@dataclass(frozen=True, eq=False)
class MultiTargetInfo:
    options: dict[str, Any]  # `options` and `objects` mean the same as in `Summary`
    objects: dict[str, str]
    training_rows: int  # how many training rows have at least one of the targets
    test_rows: Array
    tested: int | None  # how many rows the test has, even if it is a separate table

    def merged_summary(self, each: Sequence[Summary]) -> dict[str, Any]:
        """Merges the targets' summaries into one dict of plain data."""
        first, names = each[0].as_dict(), [one.target for one in each]

        def every(key: str) -> list[Any]:
            return [getattr(one, key) for one in each]

        merged = {key: v for key, v in first.items() if not key.endswith("_threshold")}
        merged |= {
            key: every(key) for key in _SUMMARY_KEYS_LISTED_PER_TARGET if first.get(key) is not None
        }
        merged |= {key: all(every(key)) for key in ("refit_all", "converged")}
        merged |= {key: max(every(key)) for key in ("trials", "resumed_trials", "holds_rows")}
        merged |= {
            key: nested_mean(every(key)) for key in ("estimate", "quantiles") if key in first
        }
        merged |= {
            key: [{"target": one.target, **row} for one in each for row in getattr(one, key)]
            for key in _CONCATENATED_SUMMARY_KEYS
            if key in first
        }
        if "previous" in first:
            merged["previous"] = dict(zip(names, every("previous"), strict=True))
        if "latency" in first:
            merged["latency"] |= {
                key: sum(one[key] for one in every("latency")) for key in _SUMMED_LATENCY_KEYS
            }
            merged["latency"]["difference"] = nested_mean(
                [o["difference"] for o in every("latency")]
            )
        merged |= custom_objects_entry(self.objects) | {
            "task_reason": "; ".join(dict.fromkeys(every("task_reason"))),
            "training_rows": self.training_rows,
            "columns": {name: kind for name, kind in first["columns"].items() if name not in names},
            "test": self.tested and nested_mean(every("test")) | {"rows": self.tested},
            "targets": {one.target: one.scores for one in each},
            "winner": None,
            "options": self.options,
            "importance": mean_importance(every("importance")),
            "diagnosis": min(every("diagnosis"), key=_DIAGNOSES_WORST_FIRST.index),
            "warnings": _merged_warnings(each),
        }
        return to_json_types(merged)


def mean_importance(each: list[dict[str, float | None]]) -> dict[str, float]:
    """Averages the columns' importances over the targets. Each target has its own units, so its
    importances are first scaled to shares of their total."""

    def shares(importance: dict[str, float | None]) -> dict[str, float]:
        known = {name: value for name, value in importance.items() if value is not None}
        total = sum(map(abs, known.values())) or 1.0
        return {name: value / total for name, value in known.items()}

    mean = nested_mean(list(map(shares, each)))
    return dict(sorted(mean.items(), key=lambda item: -item[1]))


def _merged_warnings(each: Sequence[Summary]) -> list[WarningDict]:
    """Merges the targets' warnings, listing shared ones once. The others name their target."""
    common = [one for one in each[0].warnings if all(one in summary.warnings for summary in each)]
    return common + [
        warning
        if warning["code"] == "missing_target"  # this one already names its target
        else warning | {"message": f"For {summary.target}: {warning['message']}"}
        for summary in each
        for warning in summary.warnings
        if warning not in common
    ]


def nested_mean(each: list[Any]) -> Any:
    """Returns the mean of numbers, or of dicts key by key, skipping any that are None.

    Averaging the ends of intervals assumes that the scores are perfectly correlated, which gives
    the widest interval.
    """
    if not (each := [one for one in each if one is not None]):
        return None
    if not isinstance(each[0], dict):
        return float(np.mean(each))
    keys = dict.fromkeys(key for one in each for key in one)
    return {key: nested_mean([one.get(key) for one in each]) for key in keys}
