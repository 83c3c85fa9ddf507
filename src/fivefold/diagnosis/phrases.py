"""What the terminal and the page both say of a model, from its summary."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from fivefold.summary import CutOffs, OtherUse, Summary

LOPSIDED = 0.9  # when one class has this share of the rows, accuracy flatters any model
HOLDS_ROWS = (
    "The model's file holds encoded training rows, as the model predicts from them. "
    "For a file with none, fit with rows=False (--no-rows)."
)
CONVERGED = "The search stopped early, as more trials had ceased to help."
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
