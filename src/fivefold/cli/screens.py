"""Prints the results of a fit or an evaluation in the terminal."""

from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from fivefold.cli.terminal import quoted, say
from fivefold.diagnosis.phrases import (
    AUDIT,
    CONVERGED,
    HOLDS_ROWS,
    audit_figures,
    how_cut_off,
    how_quick,
    how_split,
    other_use,
    slice_name,
    stand_ins,
    what_won,
)
from fivefold.errors import printable
from fivefold.model.model import Model
from fivefold.summary import Summary

_VERDICTS = {"underfit": "underfit", "good_fit": "a good fit", "overfit": "overfit"}
_RUNNERS_UP = 5
# With several targets, these metrics are shown beside the chosen one.
_BESIDE = "r2", "pinball", "coverage", "accuracy", "f1"


def number(value: float | None) -> str:
    if value is None:
        return "undefined"
    return (
        f"{value:,.0f}"
        if 1000 <= abs(value) < 1e12
        else f"{value:.3f}"
        if 0.1 <= abs(value) < 10 or not value
        else f"{value:.4g}"
    )


def interval(score: dict[str, Any]) -> str:
    return (
        ""
        if score["value"] is None or score["low"] is score["high"] is None
        else f"{number(score['low'])} to {number(score['high'])}"
    )


def show_table(header: list[str], rows: list[list[str]], bold: int | None = None) -> None:
    table = Table(
        *(Column(Text(name)) for name in header), box=None, header_style="dim", padding=(0, 0, 0, 2)
    )
    for position, row in enumerate(rows):
        table.add_row(
            *(Text(printable(cell)) for cell in row), style="bold" if position == bold else None
        )
    console = Console(highlight=False)
    with console.capture() as captured:
        console.print(table)
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")


def show_scores(
    scores: dict[str, Any], constant: dict[str, float] | None = None, heading: str = "score"
) -> None:
    header = ["metric", heading, "95% interval"]
    rows = [[name, number(score["value"]), interval(score)] for name, score in scores.items()]
    expected = {name: score.get("expected") for name, score in scores.items()}
    for title, values in (("constant guess", constant or {}), ("expected", expected)):
        if any(value is not None for value in values.values()):
            header, rows = [*header, title], [[*row, number(values[row[0]])] for row in rows]
    show_table(header, rows, bold=0)


def _audited(value: float | None, is_share: bool) -> str:
    return "" if value is None else f"{value:.1%}" if is_share else number(value)


def show_audit(summary: Summary) -> None:
    for one in summary.audit or ():
        say("", f"Audit of {summary.target} by {one['column']}, which is not a feature:")
        figures = audit_figures(one)
        rows = [
            [slice_name(level["level"]), f"{level['rows']:,}"]
            + [_audited(level[name]["value"], bool(summary.classes)) for name in figures]
            for level in one["levels"]
        ]
        show_table([one["column"], "rows", *(AUDIT[name][0].lower() for name in figures)], rows)
        say(stand_ins(one))
    if summary.audit:
        say("The report has the intervals, and says what these figures do and do not show.")


def show_retraining(summary: Summary) -> None:
    if summary.refit_all and summary.test:
        through = f", through {summary.trained_through}" * (summary.trained_through is not None)
        say(f"The saved model was then retrained on every row, test rows included{through}.")


def _settings(settings: dict[str, Any]) -> str:
    """Formats up to three of a trial's settings: the first two, and the one that was varied."""
    shown = [(name, value) for name, value in settings.items() if value and name != "rows"]
    shown = shown if len(shown) <= 3 else [*shown[:2], shown[-1]]
    return ", ".join(f"{n}={v:.2g}" if isinstance(v, float) else f"{n}={v}" for n, v in shown)


def _winner(summary: Summary) -> str:
    members = [row for row in summary.leaderboard if row["weight"]]
    alone = summary.winner is not None and len(members) == 1
    return what_won(summary) + (f" ({_settings(members[0]['settings'])})" if alone else "")


def _show_several(summary: dict[str, Any]) -> None:
    test, each = summary["test"], summary["targets"]
    resumed = f" ({summary['resumed_trials']} resumed)" if summary["resumed_trials"] else ""
    positives = zip(each, summary["positive"] or (), strict=False)
    positive = ", ".join(f"{name} = {label}" for name, label in positives)
    say(
        f"Predicting {', '.join(each)} from {summary['rows']:,} rows.",
        f"Task: {summary['task']}." + (f" Positive classes: {positive}." if positive else ""),
        *filter(None, [how_split(summary["split"])]),
        f"Trials per target: up to {summary['trials']}{resumed}, in {summary['seconds']:.1f} s.",
        "",
        f"Test on {test['rows']:,} rows that the search never saw:"
        if test
        else "Cross-validated, and corrected for the search:",
    )
    metric = summary["metric"]
    mean = test["scores"] if test else {metric: summary["estimate"]}
    others = [name for name in _BESIDE if name in mean and name != metric]
    rows = [
        [name, number(scores[metric]["value"]), interval(scores[metric])]
        + [number(scores[other]["value"]) for other in others]
        for name, scores in [*each.items(), ("mean", mean)]
    ]
    show_table(["target", metric, "95% interval", *others], rows, bold=len(each))
    say(
        *(
            f"For {use['target']}: {other_use(use, metric, number)}"
            for use in summary["other_uses"]
            if use["worse"]
        ),
        *filter(None, [how_quick(summary.get("latency"), metric)]),
        *[HOLDS_ROWS] * summary["holds_rows"],
        "",
    )


def _show_related(summary: Summary) -> None:
    if not summary.related:
        return
    say("", "Related tables (to change a link or a time, give --link or --times):")
    rows = [
        [
            name,
            f"{one['rows']:,}",
            one["link"],
            f"{one['matched']:.0%}",
            one["time"] or "none",
            str(len(one["features"])),
        ]
        for name, one in summary.related.items()
    ]
    show_table(["table", "rows", "link", "matched", "time", "features"], rows)
    say(*filter(None, [how_cut_off(summary.cut_offs)]), "")


def show_fit(model: Model) -> None:
    if model._joint:
        _show_several(model.summary)
        _show_related(model._fitted[0].summary)
        for one in model._fitted:
            show_audit(one.summary)
        return
    fitted = model._only()
    summary = fitted.summary
    metric, estimate, test = summary.metric, summary.estimate, summary.test
    positive = f" Positive class: {summary.positive}." if summary.positive is not None else ""
    resumed = f" ({summary.resumed_trials} resumed)" if summary.resumed_trials else ""
    searched = "One trial" if summary.trials == 1 else f"Best of {summary.trials} trials"
    reader = fitted.pipeline.layout.readers[summary.target]
    unit = f" ({reader})" if reader.unit_names else ""
    say(
        f"Predicting {summary.target}{unit} from {summary.rows:,} rows.",
        f"Task: {summary.task}, as {summary.task_reason}.{positive}",
        *(
            f"If {event} says whether {summary.target} has ended, add --event {quoted(event)}."
            for warning in summary.warnings
            for event in warning["columns"] * (warning["code"] == "censored")
        ),
        *filter(None, [how_split(summary.split)]),
    )
    _show_related(summary)
    say(
        f"{searched}{resumed} in {summary.seconds:.1f} s: {_winner(summary)}.",
        *[CONVERGED] * summary.converged,
        "",
    )
    if test:
        say(f"Test on {test['rows']:,} rows that the search never saw:")
        show_scores(test["scores"], test["constant"])
        if summary.split_by("group") and summary.split_by("time") and "test" not in summary.options:
            trained = summary.training_rows
            say(
                f"The tested model was trained on the {trained:,} earlier rows of the other groups."
            )
    say(*(other_use(use, metric, number) for use in summary.other_uses if use["worse"]))
    say(*[""] * bool(test))
    if levels := summary.quantiles:
        say(f"Quantiles, {'on the test rows' if test else 'cross-validated'}:")
        rows = [[q, f"{s['below']:.1%}", number(s["pinball"])] for q, s in levels.items()]
        show_table(["level", "rows at or below", "pinball"], rows)
        say("")
    better = "higher" if summary.higher_is_better else "lower"
    say(f"Cross-validated {metric} ({better} is better), best of each family:")
    leaders = list({row["family"]: row for row in reversed(summary.leaderboard)}.values())
    leaders.sort(key=summary.leaderboard.index)
    rows = [[row["family"], number(row["score"]), _settings(row["settings"])] for row in leaders]
    show_table(["family", metric, "settings"], rows[: _RUNNERS_UP + 1])
    expected = f"{number(estimate['value'])} ({interval(estimate)})"
    say(f"Corrected for the search, expect {expected}.", "")
    if (threshold := summary.threshold) not in (None, 0.5):
        share = not summary.warns_of("flag_share") and summary.options.get("flag_share")
        flags = f", which flags about {100 * share:g}% of rows" if share else ""
        say(f"The model predicts {summary.positive} above a probability of {threshold:.3g}{flags}.")
    telling = [name for name, value in summary.importance.items() if value and value > 0][:4]
    between = "; " if any("," in name for name in telling) else ", "
    good = summary.diagnosis == "good_fit"
    but = ", but it seldom predicts the rare class" * (summary.warns_of("few_flagged") and good)
    but += f", {'but' if good else 'and'} its times may be too short" * summary.warns_of("censored")
    if summary.warns_of("getting_worse"):
        but += f", {'but' if good and not but else 'and'} it is getting worse over time"
    say(
        f"Verdict: {_VERDICTS[summary.diagnosis]}{but}."
        + (f" Most important: {between.join(telling)}." if telling else "")
    )
    if quick := how_quick(summary.latency, summary.metric):
        say(quick)
    if summary.holds_rows:
        say(HOLDS_ROWS)
    show_retraining(summary)
    show_audit(summary)
