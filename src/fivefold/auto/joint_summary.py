"""The summary of several targets, from the summary of each."""

from typing import Any

from fivefold.auto.joint_scores import Summary, joint_scores
from fivefold.auto.latency import joint_latency
from fivefold.auto.sealing import Sealed
from fivefold.scoring.intervals import averaged

_LISTED = "target", "classes", "positive", "costs"  # where the task has them
_WORST_FIRST = "underfit", "overfit", "good_fit"


def joint_summary(each: list[Summary], options: Summary, joint: Sealed) -> Summary:
    first, names = each[0], [own["target"] for own in each]

    def every(key: str) -> list[Any]:
        return [own[key] for own in each]

    return (
        first
        | {key: every(key) for key in _LISTED if first.get(key) is not None}
        | {key: all(every(key)) for key in ("refit_all", "converged") if key in first}
        | ({"quantiles": averaged(every("quantiles"))} if "quantiles" in first else {})
        | ({"latency": joint_latency(every("latency"))} if "latency" in first else {})
        | {key: max(every(key)) for key in ("trials", "resumed_trials", "holds_rows")}
        | joint_scores(each, None if joint.test is None else len(joint.test.targets))
        | {
            "task_reason": "; ".join(dict.fromkeys(every("task_reason"))),
            "training_rows": len(joint.rows),
            "columns": {name: kind for name, kind in first["columns"].items() if name not in names},
            "leaderboard": [
                {"target": own["target"]} | row for own in each for row in own["leaderboard"]
            ],
            "winner": None,
            "options": options,
            "importance": _importance(every("importance")),
            "diagnosis": min(every("diagnosis"), key=_WORST_FIRST.index),
        }
    )


def _importance(each: list[dict[str, float | None]]) -> dict[str, float]:
    """Each target's is in its own units, so it counts as shares of its total."""

    def shares(own: dict[str, float | None]) -> dict[str, float]:
        known = {name: value for name, value in own.items() if value is not None}
        total = sum(map(abs, known.values())) or 1.0
        return {name: value / total for name, value in known.items()}

    mean = averaged(list(map(shares, each)))
    return dict(sorted(mean.items(), key=lambda item: -item[1]))
