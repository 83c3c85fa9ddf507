"""A fit's warnings, worded for someone who must decide whether to use the model."""

from dataclasses import dataclass

from fivefold.diagnosis.phrases import join_words
from fivefold.report.value_formats import quoted
from fivefold.summary import WarningDict

_OPTIMISTIC_SCORES_TITLE = "These scores may be too good"
# The warnings that affect whether to use the model, the most serious first. Each has a title and an
# action, in which {} stands for the columns. Other warnings only say how the table was read.
_TITLE_AND_ACTION_BY_WARNING = {
    "all_failed": ("Nothing was learned", "fix what made the trials fail, and fit again"),
    "metric_direction": (
        "The model was trained to be bad",
        "reverse which direction of the metric counts as better, and fit again",
    ),
    "censored": (
        "The predicted times may be too short",
        "if {} says whether a row has ended, fit with it as the event",
    ),
    "leak": (_OPTIMISTIC_SCORES_TITLE, "check that {} is known before the outcome is"),
    # The "sorted" warning occurs only in files of formats 1 and 2.
    "sorted": (_OPTIMISTIC_SCORES_TITLE, "check that {} is not just a record number"),
    "test_overlap": (
        _OPTIMISTIC_SCORES_TITLE,
        "test on rows that are separate from the training rows",
    ),
    "repeated_key": (_OPTIMISTIC_SCORES_TITLE, "test on values of {} that the model has not seen"),
    "untested_classes": (_OPTIMISTIC_SCORES_TITLE, "merge the rare classes, which the test lacks"),
    "stale_events": ("Some events are missing", "supply {} up to the time of the latest row"),
    "no_signal": ("The model is no better than a guess", "find other columns, or more rows"),
    "use_forecast": ("Repeating the last known value does better", "make a forecast instead"),
    "getting_worse": ("The model is getting worse over time", "fit it again as new rows arrive"),
    "few_flagged": ("The model seldom flags the rare class", "say what each kind of mistake costs"),
    "flag_share": (
        "The model cannot flag the share of rows that was asked for",
        "take the rows with the highest probabilities instead",
    ),
    "uncertain_score": ("A few rows decide the score", "check the rows that it got most wrong"),
    "folds_overlap": ("The cross-validated scores may be too good", "choose other folds"),
    "short_budget": ("The search was short of time", "give it longer"),
    "interrupted": ("The search was stopped early", "let it finish"),
    "latency": ("The model is slower than was asked", "allow more time, or drop slow columns"),
}
_REMEDY_BY_WARNING_CODE = {  # for warnings whose own message gives no remedy
    "interrupted": "Fit again, and let it finish.",
    "trial_failed": "If that model family is your own, fix it.",
    "no_workers": "The model is sound. To learn why the workers stopped, read their logs.",
    "unseen": "If there are many, fit again on rows that include these values.",
}
_MAX_COLUMNS_NAMED = 3


@dataclass(frozen=True)
class Caution:
    title: str
    action: str  # empty if the warning is not serious
    message: str


def cautions_from_warnings(warnings: list[WarningDict]) -> list[Caution]:
    """Returns a `Caution` for each warning, the most serious first."""
    ranks = {code: rank for rank, code in enumerate(_TITLE_AND_ACTION_BY_WARNING)}
    cautions = []
    for warning in sorted(warnings, key=lambda one: ranks.get(one["code"], len(ranks))):
        code = warning["code"]
        columns = [quoted(name) for name in warning["columns"][:_MAX_COLUMNS_NAMED]]
        title, step = _TITLE_AND_ACTION_BY_WARNING.get(
            code, (code.replace("_", " ").capitalize(), "")
        )
        message = f"{warning['message']} {_REMEDY_BY_WARNING_CODE.get(code, '')}".strip()
        cautions.append(Caution(title, step.format(join_words(columns, " or ")), message))
    return cautions
