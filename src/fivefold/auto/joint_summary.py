"""The summary of several targets, from the summary of each."""

from typing import Any

from fivefold.auto.latency import joint_latency
from fivefold.auto.sealing import Sealed
from fivefold.scoring.intervals import averaged

Summary = dict[str, Any]
_LISTED = "target", "classes", "positive", "threshold", "costs"  # where the task has them
_WORST_FIRST = "underfit", "overfit", "good_fit"


def joint_summary(each: list[Summary], options: Summary, joint: Sealed) -> Summary:
    first, names = each[0], [own["target"] for own in each]

    def every(key: str) -> list[Any]:
        return [own[key] for own in each]

    test, importance = averaged(every("test")), _importance(every("importance"))
    return (
        first
        | {key: every(key) for key in _LISTED if first.get(key) is not None}
        | {key: all(every(key)) for key in ("refit_all", "converged") if key in first}
        | {key: averaged(every(key)) for key in ("estimate", "quantiles") if key in first}
        | ({"latency": joint_latency(every("latency"))} if "latency" in first else {})
        | {key: max(every(key)) for key in ("trials", "resumed_trials")}
        | {
            "task_reason": "; ".join(dict.fromkeys(every("task_reason"))),
            "training_rows": len(joint.rows),
            "columns": {name: kind for name, kind in first["columns"].items() if name not in names},
            "leaderboard": [
                {"target": own["target"]} | row for own in each for row in own["leaderboard"]
            ],
            "winner": None,
            "options": options,
            "test": joint.test and test | {"rows": len(joint.test.targets)},
            "targets": dict(zip(names, map(_scores, each), strict=True)),
            "importance": importance,
            "diagnosis": min(every("diagnosis"), key=_WORST_FIRST.index),
            "warnings": _warnings(each),
        }
    )


def _scores(own: Summary) -> Summary:
    return own["test"]["scores"] if own["test"] else {own["metric"]: own["estimate"]}


def _importance(each: list[dict[str, float | None]]) -> dict[str, float]:
    """Each target's is in its own units, so it counts as shares of its total."""

    def shares(own: dict[str, float | None]) -> dict[str, float]:
        known = {name: value for name, value in own.items() if value is not None}
        total = sum(map(abs, known.values())) or 1.0
        return {name: value / total for name, value in known.items()}

    mean = averaged(list(map(shares, each)))
    return dict(sorted(mean.items(), key=lambda item: -item[1]))


def _warnings(each: list[Summary]) -> list[Summary]:
    """Each once. One that is not about every target says which it is about."""
    found = [
        warning for warning in each[0]["warnings"] if all(warning in s["warnings"] for s in each)
    ]
    return found + [
        warning
        if warning["code"] == "missing_target"  # which names it already
        else warning | {"message": f"For {own['target']}: {warning['message']}"}
        for own in each
        for warning in own["warnings"]
        if warning not in found
    ]
