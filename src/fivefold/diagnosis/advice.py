"""What a survey suggests for the fit: sentences, each with the options that carry it out."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.checks.questions import likely_target
from fivefold.diagnosis.phrases import how_split
from fivefold.diagnosis.survey import Survey, SurveyTarget
from fivefold.errors import Notice
from fivefold.folds import Split
from fivefold.tables.rows import Rows

_RARE = 0.1  # a class with less than this share of a table of two
_RESEALS = "That changes which rows are sealed."


@dataclass(frozen=True)
class Advice:
    sentence: str
    options: dict[str, Any] = field(default_factory=dict)


def _listed(names: list[str], most: int = 5) -> str:
    names = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _likely_target(rows: Rows) -> Advice:
    columns = [c for c in rows.columns if c.kind in ("number", "category")] or rows.columns
    name = likely_target([column.source for column in columns])
    return Advice(
        f"No target was named, so the command guesses {name}. Explore again with --target to see "
        "what tells most about it, with the test rows sealed.",
        {"target": name},
    )


def _class_metric(goal: SurveyTarget) -> Advice:
    counts = goal.counts
    if len(counts) == 2 and (share := counts[1] / counts.sum()) < _RARE:
        return Advice(
            f"Only {share:.1%} of the rows are {goal.labels[1]}, so accuracy would flatter any "
            "model. Judge by how well it finds them: --metric average_precision.",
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


def _number_metric(goal: SurveyTarget) -> Advice:
    y = goal.y
    if y.min() == 0 and (y == np.round(y)).all() and np.median(y) <= 5 and _skewness(y) > 0.5:
        return Advice(
            f"{goal.name} looks like a count, whose errors grow with its size: "
            "--metric poisson_deviance allows for that.",
            {"metric": "poisson_deviance"},
        )
    squares = np.sort((y - y.mean()) ** 2)
    if len(y) >= 100 and (share := squares[-(len(y) // 100) :].sum() / squares.sum()) > 1 / 3:
        return Advice(
            f"The furthest 1% of the rows hold {share:.0%} of the variance of {goal.name}, and "
            "would rule the default metric, rmse. For the typical error, use --metric mae.",
            {"metric": "mae"},
        )
    return Advice(f"The default metric, rmse, suits {goal.name}.")


def _log_target(goal: SurveyTarget) -> Iterator[Advice]:
    y = goal.y
    if y.min() >= 0 and _skewness(y) > 1 and y.mean() - np.median(y) > 0.1 * y.std():
        yield Advice(
            f"{goal.name} has a long right tail, so a log target may help. The search tries one "
            "by itself, and still predicts in the original units."
        )


def _splits(
    rows: Rows, notices: list[Notice], split: Split, others: Sequence[tuple[str, str]]
) -> Iterator[Advice]:
    """`others` are the role and the column of each use that is open.

    The command names a guess, unless that would take a number out of the features; and a key that
    gives the target away.
    """
    if said := how_split(split._asdict()):
        dated = split.time in [rows.columns[j].source for j in rows.positions("date")]
        yield Advice(
            said, {"group": split.group} if split.group else {"time": split.time} if dated else {}
        )
    keys = [
        n.columns[0]
        for n in notices
        if n.code == "repeated_key" and not (split.time or split.group)
    ]
    for role, name in others:
        flag = f"--{role} {shlex.quote(name)}. {_RESEALS}"
        yield Advice(
            f"If the model is for rows with a later {name}, train on the earlier ones and test on "
            f"the latest: {flag}"
            if role == "time"
            else f"Rows share their {name}. If the model is for new ones, keep each on one side of "
            f"every split: {flag}",
            {"group": name} if role == "group" and name in keys else {},
        )


def _drops(found: Survey, notices: list[Notice]) -> Iterator[Advice]:
    def named(*codes: str) -> list[str]:
        return list(dict.fromkeys(c for n in notices if n.code in codes for c in n.columns))

    if leaks := named("leak"):
        yield Advice(
            f"The target can be read off {_listed(leaks)}. Unless that is known when you "
            "predict, leave it out with --drop.",
            {"drop": leaks},
        )
    twins = {p.second: p.first for p in found.pairs if p.numbers and abs(p.strength) > 0.99999}
    for twin, first in [pair for pair in twins.items() if pair[0] not in leaks][:3]:
        yield Advice(
            f"{twin} puts the rows in the same order as {first}. If it is the same measure in "
            f"other units, leave it out: --drop {shlex.quote(twin)}."
        )
    if unused := named("identifier", "constant"):
        yield Advice(f"The fit will drop {_listed(unused)} by itself.")


def advise(
    found: Survey,
    rows: Rows,
    notices: list[Notice],
    given: Mapping[str, Any],
    split: Split,
    others: Sequence[tuple[str, str]],
) -> list[Advice]:
    """`given` holds the options that the user chose. Advice never overrules them."""
    advice = []
    if (goal := found.goal) is None:
        advice.append(_likely_target(rows))
    elif "event" in given:
        advice.append(
            Advice(
                f"Where a row has not had the event yet, {goal.name} is shown as the time at which "
                "rows that have lasted so long have it, on average."
            )
        )
    else:
        if "metric" not in given:
            advice.append(_class_metric(goal) if goal.labels else _number_metric(goal))
        metric = given.get("metric") or advice[0].options.get("metric")
        if not goal.labels and metric != "poisson_deviance":
            advice += _log_target(goal)
    return [*advice, *_splits(rows, notices, split, others), *_drops(found, notices)]


def followed(advice: list[Advice], given: Mapping[str, Any]) -> dict[str, Any]:
    """The options given, with those that the advice adds."""
    options = dict(given)
    for one in advice:
        for name, value in one.options.items():
            options[name] = options.get(name, []) + value if isinstance(value, list) else value
    return options
