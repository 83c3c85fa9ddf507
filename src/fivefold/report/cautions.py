"""A fit's warnings for a reader who decides: which change the decision, and what to do."""

from dataclasses import dataclass

from fivefold.report.amounts import quoted
from fivefold.report.page import joined
from fivefold.summary import StatedWarning

_FLATTERED = "These figures may be too good"
# The warnings that bear on whether to use the model, the gravest first: the point, and the step to
# take, in which {} stands for the columns. The others tell how the table was read.
_GRAVE = {
    "all_failed": ("Nothing was learned", "mend what made the trials fail, and fit again"),
    "metric_direction": ("The model was trained to be bad", "turn the metric round and fit again"),
    "censored": (
        "Its times may be too short",
        "if {} says whether a row has ended, fit with it as the event",
    ),
    "leak": (_FLATTERED, "check that {} is known before the outcome is"),
    "sorted": (_FLATTERED, "check that {} is no mere record number"),  # in formats 1 and 2
    "test_overlap": (_FLATTERED, "test on rows that are apart from the training rows"),
    "repeated_key": (_FLATTERED, "test on values of {} that the model has not met"),
    "untested_classes": (_FLATTERED, "merge the rare classes, which the test lacks"),
    "stale_events": ("Some events are missing", "give {} up to the last row's time"),
    "no_signal": ("The model is no better than a guess", "find other columns, or more rows"),
    "use_forecast": ("Repeating the last known value does better", "make a forecast instead"),
    "getting_worse": ("It is getting worse over time", "fit it again as new rows arrive"),
    "few_flagged": ("It seldom flags the rare class", "say what each kind of mistake costs"),
    "flag_share": ("It cannot flag the share that was asked for", "take the top rows instead"),
    "uncertain_score": ("A few rows decide the score", "check the rows that it got most wrong"),
    "folds_overlap": ("The cross-validated scores may be too good", "choose other folds"),
    "short_budget": ("The search was short of time", "give it longer"),
    "interrupted": ("The search was stopped early", "let it finish"),
    "latency": ("The model is slower than was asked", "allow longer, or drop slow columns"),
}
_REMEDIES = {  # where a warning's own message has none
    "interrupted": "Fit again, and let it finish.",
    "trial_failed": "If that family is yours, mend it.",
    "no_workers": "The model is sound. To learn why they left, read the workers' logs.",
    "unseen": "If there are many, fit again on rows that have them.",
}
_COLUMNS = 3


@dataclass(frozen=True)
class Caution:
    title: str
    step: str  # empty if the warning is not grave
    message: str


def cautions_of(warnings: list[StatedWarning]) -> list[Caution]:
    """The gravest first."""
    ranks = {code: rank for rank, code in enumerate(_GRAVE)}
    cautions = []
    for warning in sorted(warnings, key=lambda one: ranks.get(one["code"], len(ranks))):
        code, columns = warning["code"], [quoted(name) for name in warning["columns"][:_COLUMNS]]
        title, step = _GRAVE.get(code, (code.replace("_", " ").capitalize(), ""))
        message = f"{warning['message']} {_REMEDIES.get(code, '')}".strip()
        cautions.append(Caution(title, step.format(joined(columns, " or ")), message))
    return cautions
