"""Sentences about a model, made from its summary, that the terminal and the report share."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from markupsafe import Markup

from fivefold.summary import ColumnAudit, CutOffSummary, ScenarioScores, Summary

IMBALANCED_MAJORITY_SHARE = 0.9  # if one class has this share of the rows, any model looks accurate
FILE_HOLDS_TRAINING_ROWS_NOTE = (
    "The model's file holds encoded training rows, because it needs them to predict. "
    "For a file with none, fit with rows=False (--no-rows)."
)
SEARCH_CONVERGED_NOTE = "The search stopped early, as more trials were no longer helping."
AUDIT_HEADINGS_AND_EXPLANATIONS = {  # each statistic's heading and explanation
    "flagged": ("Flagged", "the share of rows that are predicted to be positive"),
    "false_positive_rate": ("False alarms", "of the rows that are negative, the share flagged"),
    "false_negative_rate": ("Missed", "of the rows that are positive, the share not flagged"),
    "precision": ("Precision", "of the rows that are flagged, the share that is positive"),
    "predicted": ("Predicted", "the mean prediction"),
    "actual": ("Actual", "the mean real outcome, which the mean prediction should match"),
    "bias": ("Bias", "the mean prediction minus the mean real outcome"),
    "mae": ("Error", "how far off a prediction is, on average"),
    "accuracy": ("Right", "the share of rows that get the right class"),
    "confidence": (
        "Confidence",
        "the mean probability of the predicted class, which should match the share that is right",
    ),
}
FAMILY_NAMES_SINGULAR_AND_PLURAL = {  # singular and plural
    "trees": ("decision trees", "sets of decision trees"),
    "linear": ("a linear model", "linear models"),
    "mlp": ("a neural network", "neural networks"),
    "basis": ("a linear model on curved features", "linear models on curved features"),
    "kernel": ("a kernel machine", "kernel machines"),
    "additive": ("an additive model", "additive models"),
    "knn": ("nearest neighbours", "nearest-neighbour models"),
}


def _family_phrase(family: str, count: int) -> str:
    one, several = FAMILY_NAMES_SINGULAR_AND_PLURAL.get(family, (family, f"{family} models"))
    return one if count == 1 else f"{count} {several}"


def describe_winner(summary: Summary) -> str:
    """Names the winning model or the blend's families, as in "a blend of 2 linear models"."""
    if summary.winner is None:
        return "a constant guess"
    members = [row for row in summary.leaderboard if row["weight"]]
    counts = Counter(row["family"] for row in members)
    if len(counts) == 1:
        return "a blend of " * (len(members) > 1) + _family_phrase(*counts.popitem())
    shares = {f: sum(row["weight"] for row in members if row["family"] == f) for f in counts}
    *first, last = (
        f"{_family_phrase(family, counts[family])} ({shares[family]:.0%})"
        for family in sorted(shares, key=lambda family: -shares[family])
    )
    return f"a blend of {', '.join(first)} and {last}"


def describe_latency(latency: dict[str, Any] | None, metric: str) -> str:
    """Describes the prediction time reached under `max_latency`, and what that cost in score.

    The text is empty if the option was not given.
    """
    if latency is None:
        return ""
    takes = "takes" if latency["measured"] else "should take"
    text = f"Predicting one row {takes} {1000 * latency['seconds']:.2g} ms"
    if latency["seconds"] == latency["full_seconds"]:
        return f"{text}, with nothing left out of the model."
    text += f", against {1000 * latency['full_seconds']:.2g} ms without max_latency."
    if (change := latency["difference"])["value"] is None:
        return text
    return (
        f"{text} That changed {metric} by {change['value']:+.2g} "
        f"({change['low']:+.2g} to {change['high']:+.2g})."
    )


def describe_guessed_split(split: dict[str, Any] | None) -> str:
    """Says which time or group column was guessed, and how to turn that off; empty if none was."""
    if not split or not split["guessed"]:
        return ""
    if split["time"]:
        text, role = f"{split['time']} seems to say when each row happened, so the model is", "time"
        text += " scored on later rows"
    else:
        text, role = f"{split['group']} seems to say who each row belongs to, so", "group"
        text += " the model is scored on ones that it has not seen"
    return f"The column {text}. If that is wrong, give {role}=False (--no-{role})."


def describe_cut_offs(cut_offs: CutOffSummary | None) -> str:
    if cut_offs is None:
        return ""
    times, tested = cut_offs["times"], cut_offs["tested"]
    test = f" The test uses the last {f'{tested} cut-offs' if tested > 1 else 'cut-off'}."
    return (
        f"Each row was taken as it stood at up to {len(times)} cut-offs, "
        f"from {times[0]} to {times[-1]}.{test if tested else ''}"
    )


def describe_worse_time_or_group_score(
    scenario: ScenarioScores, metric: str, number: Callable[[Any], str], name: str = ""
) -> str:
    """Describes the score in a scenario (later rows, or new groups) where it is clearly worse.

    `name` is the metric's display name, if that differs from `metric`.
    """
    score, column = scenario["scores"][metric], scenario["column"]
    rows, role = f"rows with a later {column}", "time"
    if scenario["kind"] == "new_groups":
        rows, role = f"a {column} that it has not seen", "group"
    return (
        f"On {rows}, it does worse: expect {name or metric} {number(score['value'])} "
        f"({number(score['low'])} to {number(score['high'])}). "
        f"If you will use it on such rows, fit with {role}={column!r}."
    )


def describe_refit_comparison(
    summary: Summary, number: Callable[[Any], str], name: str = ""
) -> str:
    """Compares a refitted model with the old one; empty if the model was not refitted.

    `name` is the metric's display name, if that differs from the summary's.
    """
    if (previous := summary.previous) is None:
        return ""
    if not previous["rows"]:
        return f"The new model could not be compared with the old model. {previous['reason']}"
    verdicts = {
        "better": "The new one is clearly better",
        "worse": "The new one is clearly worse",
        "alike": "The difference is slight, or may be due to chance",
    }
    change = previous["difference"]
    by = (
        "" if change["value"] is None else f" ({number(change['low'])} to {number(change['high'])})"
    )
    return (
        f"On {previous['rows']:,} rows that neither model was trained on, the new one has "
        f"{name or summary.metric} {number(previous['new'])} and the old "
        f"{number(previous['old'])}. {verdicts[previous['verdict']]}{by}."
    )


def slice_name(label: Any) -> str:
    return "(missing)" if label is None else str(label)


def audit_statistic_keys(audit: ColumnAudit) -> list[str]:
    """Returns the names of the statistics that the audit gives for each level."""
    return [key for level in audit["levels"][:1] for key in level if key not in ("level", "rows")]


def describe_proxies(audit: ColumnAudit) -> str:
    """Names the features that are proxies for the audited column, with the strength of each."""
    column = audit["column"]
    if not audit["proxies"]:
        return f"No single feature stands in for {column}, though several together may."
    named = ", ".join(f"{name} ({strength:.2f})" for name, strength in audit["proxies"].items())
    return (
        f"These features stand in for {column}, on a scale from 0 (unrelated) to 1 (they reveal it "
        f"fully): {named}. Through them, the model can still treat those groups differently."
    )


def join_words(items: Sequence[str], last: str = " and ") -> str:
    """Joins items as "a, b and c". Items that are `Markup` give `Markup`."""
    comma = Markup(", ") if items and isinstance(items[0], Markup) else ", "
    return comma.join(items[:-1]) + last + items[-1] if len(items) > 1 else comma.join(items)
