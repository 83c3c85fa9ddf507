"""The model report's names for metrics and verdicts, and its sentences about the test score."""

from typing import Any

from fivefold.command_line import fit_command_and_remarks, python_fit_call
from fivefold.report.style import format_number
from fivefold.summary import Summary

METRIC_NAMES_AND_EXPLANATIONS = {  # each metric's display name and explanation
    "accuracy": ("accuracy", "Share of rows given the right class"),
    "balanced_accuracy": ("balanced accuracy", "Accuracy, with every class counting equally"),
    "precision": ("precision", "How often a predicted class is right"),
    "recall": ("recall", "Share of a class's rows that are found"),
    "f1": ("F1", "Precision and recall in one number"),
    "mcc": ("MCC", "Correlation of predicted with actual classes; 0 is no better than chance"),
    "log_loss": ("log loss", "Error of the probabilities; lower is better"),
    "auc": ("AUC", "Chance of ranking a row that is in a class above one that is not"),
    "average_precision": ("average precision", "Area under the precision-recall curve"),
    "mse": ("MSE", "Mean squared error"),
    "rmse": ("RMSE", "Typical error, with large ones counting more"),
    "mae": ("MAE", "Mean size of the error"),
    "r2": ("R²", "Share of the variation explained; 1 is perfect"),
    "poisson_deviance": ("Poisson deviance", "Error for counts; lower is better"),
    "gamma_deviance": ("gamma deviance", "Relative error for amounts; lower is better"),
    "tweedie_deviance": ("Tweedie deviance", "Error for amounts with zeros; lower is better"),
    "mape": ("MAPE", "Mean error as a share of the true value"),
    "rmsle": ("RMSLE", "Typical error on a log scale"),
    "pinball": ("pinball loss", "Error of a quantile; lower is better"),
    "coverage": ("coverage", "Share of rows in the predicted range, or below a single quantile"),
    "brier": ("Brier score", "Squared error of the probabilities; lower is better"),
    "concordance": ("concordance", "Chance of correctly saying which of two events comes first"),
    "rmsse": ("RMSSE", "Typical error, relative to repeating the last season; lower is better"),
    "mase": ("MASE", "Mean error, relative to repeating the last season; lower is better"),
    "cost": ("cost", "Mean cost of the mistakes, per row"),
}
VERDICT_LABELS = {"underfit": "Underfit", "good_fit": "Good fit", "overfit": "Overfit"}
VERDICT_REASON_LABELS = {
    "holds": "holds up on new rows",
    "faint": "a faint but real pattern",
    "gap": "far better on rows it was trained on",
    "pattern_left": "misses a pattern",
    "little_learned": "has learned little",
    "no_gain": "no better than a constant guess",
}
SKIPPED_SECTION_LABELS = {
    "importance": "the importance of the columns",
    "effects": "how the prediction moves with each column",
    "segments": "the search for where the model is weak",
    "words": "the most important words",
    "curve": "the learning curve",
}


def metric_name(metric: str) -> str:
    return (
        METRIC_NAMES_AND_EXPLANATIONS[metric][0]
        if metric in METRIC_NAMES_AND_EXPLANATIONS
        else metric
    )


def describe_verdict_reason(summary: Summary, key: str) -> str:
    """Returns the short explanation that is shown under the verdict."""
    if not summary.warns_of("getting_worse"):
        return VERDICT_REASON_LABELS[key]
    return (
        "but getting worse over time"
        if key == "holds"
        else f"{VERDICT_REASON_LABELS[key]}, and getting worse"
    )


def better_direction(summary: Summary) -> str:
    """Returns "higher" or "lower", whichever is better by the chosen metric."""
    return "higher" if summary.higher_is_better else "lower"


def describe_lead_over_constant(summary: Summary) -> str:
    """Says how the test shows that the model beats a constant guess; empty if it does not show
    that."""
    test, metric, sign = summary.test, summary.metric, 2 * summary.higher_is_better - 1
    if test is None:
        return ""
    score, guess = summary.score, test["constant"][metric]
    if score["value"] is None or guess is None:
        return ""
    if "difference" not in test:  # file format 1 stored no paired comparison
        clear = min(sign * (score[end] - guess) for end in ("low", "high")) > 0
        return "All of that range is better than a constant guess." * clear
    if (difference := test["difference"])["value"] is None:
        return ""
    low, high = sorted(sign * difference[end] for end in ("low", "high"))
    by = f"{format_number(low)} to {format_number(high)}"
    return f"On the same rows, the model is better than a constant guess, by {by}." * (low > 0)


def has_no_clear_lead(summary: Summary) -> bool:
    """Returns whether a test compared the model with a constant guess and showed no clear lead."""
    test = summary.test
    return (
        test is not None
        and test["constant"][summary.metric] is not None
        and not describe_lead_over_constant(summary)
    )


def describe_uncertainty(summary: Summary) -> str:
    """Describes the test score's interval, and whether the model clearly beats a constant guess."""
    test, metric = summary.test, summary.metric
    if test is None:
        return "The best of many candidates looks too good, so this estimate is corrected for that."
    if (score := test["scores"][metric])["value"] is None:
        return f"The test rows leave {metric_name(metric)} undefined: there may be too few of them."
    low, high = format_number(score["low"]), format_number(score["high"])
    caveat = "This test does not show that the model beats a constant guess." * has_no_clear_lead(
        summary
    )
    return (
        f"On new rows like these, expect {metric_name(metric)} between "
        f"{low} and {high}. {describe_lead_over_constant(summary) or caveat}"
    ).strip()


def format_settings(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
        if value
    )


def command_to_repeat_fit(summary: Summary) -> str:
    """Returns the shell command that repeats the fit.

    If the table or an option was a Python object, returns the Python call instead.
    """
    table, options = summary.table, summary.options
    objects = summary.objects
    if table is None or objects:
        return python_fit_call(table, options, objects)
    return fit_command_and_remarks(table, options)[0]
