"""The advice that `explore` gives for a fit: sentences, each with the options that apply it."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.checks.task_guesses import likely_target
from fivefold.diagnosis.phrases import describe_guessed_split, join_words
from fivefold.diagnosis.survey import SurveyTarget, TableSurvey
from fivefold.errors import Notice
from fivefold.folds import SplitColumns
from fivefold.tables.rows import Rows

_RARE_CLASS_SHARE = 0.1  # with two classes, a positive class below this share is rare
_TEST_ROWS_CHANGE_NOTE = "That changes which rows are sealed for the test."


@dataclass(frozen=True)
class Advice:
    sentence: str
    suggested_fit_options: dict[str, Any] = field(default_factory=dict)


def _join_names(names: list[str]) -> str:
    """Joins up to five names, or else the first four and a count of the others."""
    return join_words(names if len(names) <= 5 else [*names[:4], f"{len(names) - 4} more"])


def _guessed_target_advice(rows: Rows) -> Advice:
    columns = [c for c in rows.columns if c.kind in ("number", "category")] or rows.columns
    name = likely_target([column.source for column in columns])
    return Advice(
        f"No target was named, so the command guesses {name}. Explore again with --target to see "
        "which columns best predict it, with the test rows sealed.",
        {"target": name},
    )


def _class_metric_advice(target: SurveyTarget) -> Advice:
    counts = target.class_counts
    if len(counts) == 2 and (share := counts[1] / counts.sum()) < _RARE_CLASS_SHARE:
        return Advice(
            f"Only {share:.1%} of the rows are {target.class_labels[1]}, so any model would look "
            "accurate. Judge by how well it finds those rows: --metric average_precision.",
            {"metric": "average_precision"},
        )
    if len(counts) == 2:
        return Advice("The default metric, auc, suits these two classes.")
    if (ratio := counts.max() / counts[counts > 0].min()) >= 10:
        return Advice(
            f"The commonest class has {ratio:,.0f} times the rows of the rarest. The default "
            "metric, log_loss, weighs every row alike; to weigh every class alike, add "
            "--metric balanced_accuracy."
        )
    return Advice("The default metric, log_loss, suits these classes.")


def _skewness(y: Array) -> float:
    return float((((y - y.mean()) / y.std()) ** 3).mean())


def _regression_metric_advice(target: SurveyTarget) -> Advice:
    y = target.y
    if y.min() == 0 and (y == np.round(y)).all() and np.median(y) <= 5 and _skewness(y) > 0.5:
        return Advice(
            f"{target.name} looks like a count, whose errors grow with its size: "
            "--metric poisson_deviance allows for that.",
            {"metric": "poisson_deviance"},
        )
    squares = np.sort((y - y.mean()) ** 2)
    if len(y) >= 100 and (share := squares[-(len(y) // 100) :].sum() / squares.sum()) > 1 / 3:
        return Advice(
            f"The most extreme 1% of rows cause {share:.0%} of the variance of {target.name}, and "
            "would dominate the default metric, rmse. For the typical error, use --metric mae.",
            {"metric": "mae"},
        )
    return Advice(f"The default metric, rmse, suits {target.name}.")


def _log_target_advice(target: SurveyTarget) -> Iterator[Advice]:
    y = target.y
    if y.min() >= 0 and _skewness(y) > 1 and y.mean() - np.median(y) > 0.1 * y.std():
        yield Advice(
            f"{target.name} has a few very large values, so a log target may help. The search "
            "tries one by itself, and still predicts in the original units."
        )


def _split_advice(
    rows: Rows, notices: list[Notice], split: SplitColumns, others: Sequence[tuple[str, str]]
) -> Iterator[Advice]:
    """Yields advice on splitting by time or by group.

    `others` holds the role and column of each split that is possible but was not chosen. The
    suggested command names a guessed split column, unless that would remove a number from the
    features. It also names a group column that the `repeated_key` warning found to reveal the
    target.
    """
    if sentence := describe_guessed_split(split._asdict()):
        dated = split.time in [rows.columns[j].source for j in rows.column_positions("date")]
        yield Advice(
            sentence,
            {"group": split.group} if split.group else {"time": split.time} if dated else {},
        )
    keys = [
        n.columns[0]
        for n in notices
        if n.code == "repeated_key" and not (split.time or split.group)
    ]
    for role, name in others:
        flag = f"--{role} {shlex.quote(name)}. {_TEST_ROWS_CHANGE_NOTE}"
        yield Advice(
            f"If the model is for rows with a later {name}, train on the earlier ones and test on "
            f"the latest: {flag}"
            if role == "time"
            else f"Rows share their {name}. If the model is for new ones, keep each one's rows on "
            f"one side of every split: {flag}",
            {"group": name} if role == "group" and name in keys else {},
        )


def _drop_column_advice(survey: TableSurvey, notices: list[Notice]) -> Iterator[Advice]:
    def named(*codes: str) -> list[str]:
        return list(dict.fromkeys(c for n in notices if n.code in codes for c in n.columns))

    if leaks := named("leak"):
        yield Advice(
            f"The target is given away by {_join_names(leaks)}. Unless that is known when you "
            "predict, leave it out with --drop.",
            {"drop": leaks},
        )
    twins = {
        p.second_column: p.first_column
        for p in survey.related_pairs
        if p.both_numeric and abs(p.strength) > 0.99999
    }
    for twin, first in [pair for pair in twins.items() if pair[0] not in leaks][:3]:
        yield Advice(
            f"{twin} puts the rows in the same order as {first}. If it is the same measure in "
            f"other units, leave it out: --drop {shlex.quote(twin)}."
        )
    if unused := named("identifier", "constant"):
        yield Advice(f"The fit will drop {_join_names(unused)} by itself.")


def advise(
    survey: TableSurvey,
    rows: Rows,
    notices: list[Notice],
    given: Mapping[str, Any],
    split: SplitColumns,
    others: Sequence[tuple[str, str]],
) -> list[Advice]:
    """Returns all the advice for a table. It never overrules `given`, the user's own options."""
    advice = []
    if (target := survey.target_column) is None:
        advice.append(_guessed_target_advice(rows))
    elif "event" in given:
        advice.append(
            Advice(
                f"Where a row has not had the event yet, {target.name} is shown as an estimate: "
                "the average time of the event among rows that went at least as long without it."
            )
        )
    else:
        if "metric" not in given:
            advice.append(
                _class_metric_advice(target)
                if target.class_labels
                else _regression_metric_advice(target)
            )
        metric = given.get("metric") or advice[0].suggested_fit_options.get("metric")
        if not target.class_labels and metric != "poisson_deviance":
            advice += _log_target_advice(target)
    return [
        *advice,
        *_split_advice(rows, notices, split, others),
        *_drop_column_advice(survey, notices),
    ]


def options_with_advice(advice: list[Advice], given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the user's options, together with those that the advice adds."""
    options = dict(given)
    for one in advice:
        for name, value in one.suggested_fit_options.items():
            options[name] = options.get(name, []) + value if isinstance(value, list) else value
    return options
