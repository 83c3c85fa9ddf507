"""The scores and warnings of several targets, from the summary of each."""

from typing import Any

from fivefold.scoring.intervals import averaged

Summary = dict[str, Any]


def joint_scores(each: list[Summary], test_rows: int | None) -> Summary:
    """The part that depends on the targets' thresholds."""
    thresholds = [own["threshold"] for own in each]
    return {
        "threshold": None if None in thresholds else thresholds,
        "estimate": averaged([own["estimate"] for own in each]),
        "test": test_rows and averaged([own["test"] for own in each]) | {"rows": test_rows},
        "targets": {own["target"]: _scores(own) for own in each},
        "warnings": _warnings(each),
    }


def _scores(own: Summary) -> Summary:
    return own["test"]["scores"] if own["test"] else {own["metric"]: own["estimate"]}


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
