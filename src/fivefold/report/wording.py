"""The model page's sentences that depend on what was found."""

from typing import Any

from fivefold.metrics.names import of_summary
from fivefold.report.command import fit_command, is_object
from fivefold.report.sections import Sections
from fivefold.report.style import number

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
    "brier": ("Brier score", "Squared error of the probabilities; lower is better"),
    "cost": ("cost", "Mean cost of the mistakes, for a row"),
}
_OBJECTS = "test", "scheduler", "folds", "loss", "families"  # options that may be Python's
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
    "words": "the telling words",
    "curve": "the learning curve",
}


def metric_name(metric: str) -> str:
    return METRICS[metric][0] if metric in METRICS else metric


def better(summary: dict[str, Any]) -> str:
    return "higher" if summary["higher_is_better"] else "lower"


def in_plain_words(summary: dict[str, Any], sections: Sections) -> str:
    """How well the model does, in terms that need no glossary."""
    if (test := summary["test"]) is None:
        return (
            "No rows were set aside for a test, so its score is an estimate, by cross-validation."
        )
    comparison = sections.against_a_guess(test["scores"], test["constant"])
    return f"On {test['rows']:,} test rows that it never saw, {comparison}"


def how_sure(summary: dict[str, Any]) -> str:
    """The test's interval, and whether the test shows a lead over the constant guess."""
    test, metric = summary["test"], summary["metric"]
    if test is None:
        return "The estimate is corrected for the luck of picking the best of many candidates."
    score, guess = test["scores"][metric], test["constant"][metric]
    if score["value"] is None:
        return f"The test rows leave {metric_name(metric)} undefined: they may be too few."
    text = (
        f"On new rows like these, expect {metric_name(metric)} between "
        f"{number(score['low'])} and {number(score['high'])}."
    )
    if guess is None:
        return text
    if "difference" not in test:  # a model of format 1, which compared no pairs
        if score["low"] > guess if summary["higher_is_better"] else score["high"] < guess:
            return f"{text} All of that range is better than a constant guess."
    elif (difference := test["difference"])["value"] is not None:
        sign = 1 if summary["higher_is_better"] else -1
        least, most = sorted(sign * difference[end] for end in ("low", "high"))
        if least > 0:
            lead = f"{number(least)} to {number(most)}"
            return f"{text} Row by row, it is better than a constant guess, by {lead}."
    return f"{text} This test does not show that the model beats a constant guess."


def settings_text(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
        if value
    )


def how_to_repeat(summary: dict[str, Any]) -> str:
    """The command; or the Python call, if the table or an option was a Python object."""
    table, options = summary["table"], summary["options"]
    objects = [name for name in _OBJECTS if is_object(options.get(name))]
    if table is None or of_summary(summary) is None or objects:
        source = repr(table) if table else "table"
        shown = {name: repr(value) for name, value in options.items()}
        if "folds" in objects:  # a splitter is recorded as the call that makes it
            shown["folds"] = options["folds"][1:-1]
        return f"ff.fit({', '.join([source, *(f'{k}={v}' for k, v in shown.items())])})"
    return fit_command(table, options)[0]
