"""What `fit` found, as plain data: the dict that `--json` prints."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fivefold._version import __version__
from fivefold.auto.baseline import Baseline
from fivefold.auto.gaps import as_typed
from fivefold.auto.own_folds import described
from fivefold.auto.own_objects import own_objects
from fivefold.auto.sealing import Sealed
from fivefold.diagnosis import Evidence
from fivefold.errors import Notice
from fivefold.metrics.metric import Builtin
from fivefold.objective.settings import name_of
from fivefold.options import Options, declared
from fivefold.scoring.intervals import intervals
from fivefold.scoring.paired import paired
from fivefold.tables import Reading
from fivefold.task import HeldOut
from fivefold.tuning.finish import SearchResult
from fivefold.tuning.outcome import Outcome, results_of
from fivefold.tuning.search import Search
from fivefold.urls import is_url, shown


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


def _described(value: Any) -> Any:
    """A name as it is; a user's object as its own name, in angle brackets."""
    if isinstance(value, str | None):
        return value
    if isinstance(value, Iterable) and not hasattr(value, "fit"):
        return list(map(_described, value))
    return f"<{getattr(value, 'name', name_of(value)).strip('<>')}>"


def given_options(options: Options) -> dict[str, Any]:
    """The options that differ from their defaults: what is needed to repeat the run."""
    values = vars(options) | vars(Reading.of(options))
    given = {} if options.target is None else {"target": options.target}
    for name, (default, _) in declared(Options).items():
        value = getattr(values[name], "name", values[name]) if name == "metric" else values[name]
        value = _described(value) if name in ("families", "loss") else value
        if name == "test" and is_url(value):
            value = shown(value)
        if name in ("test", "scheduler") and not isinstance(value, str | None):
            value = str(value) if hasattr(value, "__fspath__") else f"<{type(value).__name__}>"
        if name == "folds" and not isinstance(value, int | str):
            value = described(value)
        if name == "gap" and value is not None:
            value = as_typed(value)
        if plain(value) != plain(default):
            given[name] = value
    return plain(given)


def of_fit(sealed: Sealed, search: Search, found: SearchResult, options: Options) -> dict[str, Any]:
    """The problem, and what the search made of it."""
    target, task = sealed.roles.target, sealed.roles.task
    summary = {
        "task": task.name,
        "task_reason": target.reason,
        "target": target.name,
        "metric": sealed.metric.name,
        "higher_is_better": sealed.metric.higher_is_better,
        **({} if isinstance(sealed.metric, Builtin) else {"own_metric": True}),
        "classes": target.classes,
        "positive": None,
        "threshold": None,
        "table": sealed.table.name,
        "encoding": sealed.table.layout.origin.code_page,
        "rows": sealed.rows_read,
        "training_rows": len(sealed.rows),
        "columns": {
            name: "number" if name == sealed.roles.exposure else kind
            for name, kind in sealed.schema.kinds.items()
            if name != target.name
        },
        "readings": sealed.schema.readings(sealed.table.layout),
        "folds": len(found.evaluator.data.folds) // found.evaluator.repeats,
        "estimate": found.estimate,
        "trials": len(search.outcomes),
        "resumed_trials": search.resumed,
        "converged": search.converged and bool(found.members),
        "leaderboard": leaderboard(found, search.outcomes),
        "winner": winner(found),
        "holds_rows": found.blend.holds_rows,
        "options": given_options(options),
        **({"objects": objects} if (objects := own_objects(options)) else {}),
        "version": __version__,
    }
    return plain(summary)


def of_findings(
    test: dict[str, Any] | None, evidence: Evidence, notices: list[Notice], seconds: float
) -> dict[str, Any]:
    summary = {
        "test": test,
        "importance": evidence.importance,
        "diagnosis": evidence.verdict,
        "warnings": [notice.as_dict() for notice in notices],
        "seconds": round(seconds, 3),
    }
    return plain(summary)


def test_section(test: HeldOut, baseline: Baseline) -> dict[str, Any]:
    """`difference` is the chosen metric's score less the constant's, compared row by row."""
    chosen, metrics = baseline.metric, baseline.reported()
    test.check(chosen)
    scores = intervals(test, metrics)
    constants = {metric.name: baseline.on(test, metric) for metric in metrics}
    return {
        "rows": len(test.targets),
        "scores": scores,
        "constant": {metric.name: constants[metric.name].score(metric) for metric in metrics},
        "difference": paired(test, constants[chosen.name], chosen, scores[chosen.name]),
    }


def leaderboard(found: SearchResult, outcomes: list[Outcome]) -> list[dict[str, Any]]:
    """Every finished trial's best candidate, and the blend if there is one, best first.

    Scores are raw out-of-fold ones. They rank the candidates; `estimate` is the honest figure.
    """
    metric = found.evaluator.metric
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
            "score": found.out_of_fold.score(metric),
            "seconds": round(sum(outcome.seconds for outcome, *_ in found.members), 3),
            "weight": 0.0 if found.members else 1.0,
            "finished": max((row["finished"] for row in rows), default=0.0),
        }
        rows.insert(0, whole)
    return sorted(
        rows,
        key=lambda row: (np.nan_to_num(metric.sign * row["score"], nan=np.inf), -row["weight"]),
    )


def winner(found: SearchResult) -> dict[str, Any] | None:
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
