"""What `fit` found, as plain data: the dict that `--json` prints."""

from typing import Any

import numpy as np

from fivefold.errors import Notice
from fivefold.metrics.intervals import Answers, intervals
from fivefold.metrics.metric import Metric, reported
from fivefold.tuning.finish import Found
from fivefold.tuning.outcome import Outcome, results_of


def plain(value: Any) -> Any:
    """`value` in JSON's types. A number that is not finite becomes None."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def given_options(*groups: Any) -> dict[str, Any]:
    """The options that differ from their defaults: what is needed to repeat the run."""
    given = {}
    for group in groups:
        defaults = vars(type(group)())
        for name, value in vars(group).items():
            value = getattr(value, "name", value) if name == "metric" else value
            if name in ("test", "scheduler") and not isinstance(value, str | None):
                value = str(value) if hasattr(value, "__fspath__") else f"<{type(value).__name__}>"
            if plain(value) != plain(defaults[name]):
                given[name] = value
    return given


def test_section(answers: Answers, constant: Answers, chosen: Metric) -> dict[str, Any]:
    metrics = reported(answers.classes, chosen)
    return {
        "rows": len(answers.y),
        "scores": intervals(answers, metrics),
        "constant": {metric.name: constant.score(metric) for metric in metrics},
    }


def leaderboard(found: Found, outcomes: list[Outcome]) -> list[dict[str, Any]]:
    """Every finished trial's best candidate, and the blend if there is one, best first.

    Scores are raw out-of-fold ones. They rank the candidates; `estimate` is the honest figure.
    """
    metric = found.bench.metric
    weights = {outcome.plan.number: weight for outcome, _, weight in found.members}
    rows: list[dict[str, Any]] = [
        {
            "family": outcome.plan.family,
            "settings": result.settings,
            "score": result.scores[result.best],
            "seconds": round(outcome.seconds, 3),
            "weight": weights.get(outcome.plan.number, 0.0),
            "finished": round(outcome.finished, 3),
        }
        for outcome, result in results_of(outcomes)
    ]
    if len(found.members) != 1:
        whole = {
            "family": "blend" if found.members else "constant",
            "settings": {"members": len(found.members)} if found.members else {},
            "score": found.answers.score(metric),
            "seconds": round(sum(outcome.seconds for outcome, *_ in found.members), 3),
            "weight": 0.0 if found.members else 1.0,
            "finished": max((row["finished"] for row in rows), default=0.0),
        }
        rows.insert(0, whole)
    return sorted(
        rows,
        key=lambda row: (np.nan_to_num(metric.sign * row["score"], nan=np.inf), -row["weight"]),
    )


def winner(found: Found) -> dict[str, Any] | None:
    """The heaviest member, with its score along the setting that its trial varied."""
    if not found.members:
        return None
    outcome, result, weight = found.members[0]
    path = {
        "setting": result.varied,
        "values": result.values,
        "scores": result.scores,
        "chosen": result.best,
    }
    return {
        "family": outcome.plan.family,
        "settings": result.settings,
        "weight": weight,
        "path": path,
    }


def search_notices(
    found: Found, outcomes: list[Outcome], interrupted: bool, short: bool
) -> list[Notice]:
    notices = [
        Notice("trial_failed", f"A trial was skipped: {error}")
        for error in dict.fromkeys(
            f"{o.plan.family} failed with {o.error}" for o in outcomes if o.error
        )
    ]
    if interrupted:
        notices.append(
            Notice("interrupted", "The search was stopped early; this is the best so far.")
        )
    elif short:
        what = "few trials could run" if found.members else "the model is a constant guess"
        notices.append(Notice("short_budget", f"The budget was so short that {what}. Raise it."))
    if found.members and not found.beats_a_constant():
        message = (
            "The model does no better than a constant guess, within the noise. "
            "The columns may not tell the target: add others, or more rows."
        )
        notices.append(Notice("no_signal", message))
    return notices
