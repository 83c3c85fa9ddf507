"""What the terminal and the page both say of a model, from its summary."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from fivefold.summary import Audit, CutOffs, OtherUse, Summary

LOPSIDED = 0.9  # when one class has this share of the rows, accuracy flatters any model
HOLDS_ROWS = (
    "The model's file holds encoded training rows, as the model predicts from them. "
    "For a file with none, fit with rows=False (--no-rows)."
)
CONVERGED = "The search stopped early, as more trials had ceased to help."
AUDIT = {
    "flagged": ("Flagged", "the share of rows that are called positive"),
    "false_positive_rate": ("False alarms", "of the rows that are negative, the share flagged"),
    "false_negative_rate": ("Missed", "of the rows that are positive, the share not flagged"),
    "precision": ("Precision", "of the rows that are flagged, the share that is positive"),
    "predicted": ("Predicted", "the mean prediction"),
    "actual": ("Actual", "the mean outcome, which a well calibrated model's prediction matches"),
    "bias": ("Bias", "the one less the other"),
    "mae": ("Error", "how far off a prediction is, on average"),
    "accuracy": ("Right", "the share of rows that get the right class"),
    "confidence": (
        "Confidence",
        "the mean probability of the class given, which should match that",
    ),
}
FAMILIES = {  # one model, and several
    "trees": ("decision trees", "sets of decision trees"),
    "linear": ("a linear model", "linear models"),
    "mlp": ("a neural network", "neural networks"),
    "basis": ("a linear model on curved features", "linear models on curved features"),
    "kernel": ("a kernel machine", "kernel machines"),
    "additive": ("an additive model", "additive models"),
    "knn": ("nearest neighbours", "nearest-neighbour models"),
}


def _named(family: str, count: int) -> str:
    one, several = FAMILIES.get(family, (family, f"{family} models"))
    return one if count == 1 else f"{count} {several}"


def what_won(summary: Summary) -> str:
    if summary.winner is None:
        return "a constant guess"
    members = [row for row in summary.leaderboard if row["weight"]]
    counts = Counter(row["family"] for row in members)
    if len(counts) == 1:
        return "a blend of " * (len(members) > 1) + _named(*counts.popitem())
    shares = {f: sum(row["weight"] for row in members if row["family"] == f) for f in counts}
    *first, last = (
        f"{_named(family, counts[family])} ({shares[family]:.0%})"
        for family in sorted(shares, key=lambda family: -shares[family])
    )
    return f"a blend of {', '.join(first)} and {last}"


def how_quick(latency: dict[str, Any] | None, metric: str) -> str:
    """What `max_latency` got, and what it cost; nothing if it was not given."""
    if latency is None:
        return ""
    takes = "takes" if latency["measured"] else "should take"
    said = f"One row {takes} {1000 * latency['seconds']:.2g} ms"
    if latency["seconds"] == latency["full_seconds"]:
        return f"{said}, with nothing left out."
    said += f", against {1000 * latency['full_seconds']:.2g} ms without max_latency."
    if (change := latency["difference"])["value"] is None:
        return said
    return (
        f"{said} That changed {metric} by {change['value']:+.2g} "
        f"({change['low']:+.2g} to {change['high']:+.2g})."
    )


def how_split(split: dict[str, Any] | None) -> str:
    """What was guessed, and how to turn that off; nothing if nothing was."""
    if not split or not split["guessed"]:
        return ""
    if split["time"]:
        said, role = f"{split['time']} seems to say when each row happened, so the model is", "time"
        said += " scored on later rows"
    else:
        said, role = f"{split['group']} seems to say whose row each is, so the model is", "group"
        said += " scored on new ones"
    return f"The column {said}. If that is wrong, give {role}=False (--no-{role})."


def how_cut_off(cut_offs: CutOffs | None) -> str:
    if cut_offs is None:
        return ""
    times, tested = cut_offs["times"], cut_offs["tested"]
    test = f" The test is the last{f' {tested}' * (tested > 1)}." * bool(tested)
    return (
        f"Each row was taken at up to {len(times)} cut-offs, from {times[0]} to {times[-1]}.{test}"
    )


def other_use(use: OtherUse, metric: str, number: Callable[[Any], str], name: str = "") -> str:
    """The score in a use that is clearly worse. `name` is the metric's, if it has another."""
    score, column = use["scores"][metric], use["column"]
    rows, role = f"rows with a later {column}", "time"
    if use["kind"] == "new_groups":
        rows, role = f"a {column} that it has not met", "group"
    return (
        f"On {rows}, it does worse: expect {name or metric} {number(score['value'])} "
        f"({number(score['low'])} to {number(score['high'])}). "
        f"If that is its use, fit with {role}={column!r}."
    )


def against_previous(summary: Summary, number: Callable[[Any], str], name: str = "") -> str:
    """Nothing, unless it was refitted. `name` is the metric's, if it has another."""
    if (found := summary.previous) is None:
        return ""
    if not found["rows"]:
        return f"It could not be compared with the old model. {found['reason']}"
    verdicts = {
        "better": "It is clearly better",
        "worse": "It is clearly worse",
        "alike": "The difference is slight, or may be luck",
    }
    change = found["difference"]
    by = (
        "" if change["value"] is None else f" ({number(change['low'])} to {number(change['high'])})"
    )
    return (
        f"On {found['rows']:,} rows that neither model was trained on, the new one has "
        f"{name or summary.metric} {number(found['new'])} and the old "
        f"{number(found['old'])}. {verdicts[found['verdict']]}{by}."
    )


def slice_name(label: Any) -> str:
    return "(missing)" if label is None else str(label)


def audit_figures(audit: Audit) -> list[str]:
    """The names of those that each level has."""
    return [key for level in audit["levels"][:1] for key in level if key not in ("level", "rows")]


def stand_ins(audit: Audit) -> str:
    column = audit["column"]
    if not audit["proxies"]:
        return f"No single feature stands in for {column}, though several together may."
    named = ", ".join(f"{name} ({strength:.2f})" for name, strength in audit["proxies"].items())
    return (
        f"These features stand in for {column}, on a scale from 0 (unrelated) to 1 (they give it "
        f"away): {named}. Through them, the model can still treat its levels differently."
    )
