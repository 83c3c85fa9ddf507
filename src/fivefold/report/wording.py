"""The model page's sentences that depend on what was found."""

from typing import Any

from fivefold.command_line import fit_call, fit_command
from fivefold.report.style import number
from fivefold.summary import Summary

METRICS = {
    "accuracy": ("accuracy", "Share of rows given the right class"),
    "balanced_accuracy": ("balanced accuracy", "Accuracy, with every class counting equally"),
    "precision": ("precision", "How often a call of a class is right"),
    "recall": ("recall", "Share of a class's rows that are found"),
    "f1": ("F1", "Precision and recall in one number"),
    "mcc": ("MCC", "Correlation of calls with the truth; 0 is chance"),
    "log_loss": ("log loss", "Error of the probabilities; lower is better"),
    "auc": ("AUC", "Chance that a row of a class outranks another row"),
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
    "coverage": ("coverage", "Share of rows within the outer quantiles, or below the only one"),
    "brier": ("Brier score", "Squared error of the probabilities; lower is better"),
    "concordance": ("concordance", "Chance of telling which of two events comes first"),
    "rmsse": ("RMSSE", "Typical error, against that of repeating the last season; lower is better"),
    "mase": ("MASE", "Mean error, against that of repeating the last season; lower is better"),
    "cost": ("cost", "Mean cost of the mistakes, for a row"),
}
VERDICTS = {"underfit": "Underfit", "good_fit": "Good fit", "overfit": "Overfit"}
REASONS = {
    "holds": "holds up on new rows",
    "faint": "a faint but real pattern",
    "gap": "far better on rows it knows",
    "pattern_left": "misses a pattern",
    "little_learned": "has learned little",
    "no_gain": "no better than a constant",
}
LEFT_OUT = {
    "importance": "the importance of the columns",
    "effects": "how the prediction moves with them",
    "segments": "the search for where it is weak",
    "words": "the telling words",
    "curve": "the learning curve",
}


def metric_name(metric: str) -> str:
    return METRICS[metric][0] if metric in METRICS else metric


def reason(summary: Summary, key: str) -> str:
    """What stands under the verdict."""
    if not summary.warns_of("getting_worse"):
        return REASONS[key]
    return "but getting worse over time" if key == "holds" else f"{REASONS[key]}, and getting worse"


def better(summary: Summary) -> str:
    return "higher" if summary.higher_is_better else "lower"


def lead(summary: Summary) -> str:
    """How the test shows the model to beat a constant guess; empty if it does not."""
    test, metric, sign = summary.test, summary.metric, 2 * summary.higher_is_better - 1
    if test is None:
        return ""
    score, guess = summary.score, test["constant"][metric]
    if score["value"] is None or guess is None:
        return ""
    if "difference" not in test:  # a model of format 1, which compared no pairs
        clear = min(sign * (score[end] - guess) for end in ("low", "high")) > 0
        return "All of that range is better than a constant guess." * clear
    if (difference := test["difference"])["value"] is None:
        return ""
    least, most = sorted(sign * difference[end] for end in ("low", "high"))
    by = f"{number(least)} to {number(most)}"
    return f"Row by row, it is better than a constant guess, by {by}." * (least > 0)


def in_doubt(summary: Summary) -> bool:
    """Whether a test set the model against a constant guess, and showed no clear lead."""
    test = summary.test
    return test is not None and test["constant"][summary.metric] is not None and not lead(summary)


def how_sure(summary: Summary) -> str:
    """The test's interval, and whether the test shows a lead over the constant guess."""
    test, metric = summary.test, summary.metric
    if test is None:
        return "The estimate is corrected for the luck of picking the best of many candidates."
    if (score := test["scores"][metric])["value"] is None:
        return f"The test rows leave {metric_name(metric)} undefined: they may be too few."
    doubt = "This test does not show that the model beats a constant guess." * in_doubt(summary)
    return (
        f"On new rows like these, expect {metric_name(metric)} between "
        f"{number(score['low'])} and {number(score['high'])}. {lead(summary) or doubt}"
    ).strip()


def settings_text(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
        if value
    )


def how_to_repeat(summary: Summary) -> str:
    """The command; or the Python call, if the table or an option was a Python object."""
    table, options = summary.table, summary.options
    objects = summary.objects
    if table is None or objects:
        return fit_call(table, options, objects)
    return fit_command(table, options)[0]
