"""Prints the results of a fit or an evaluation in the terminal."""

from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from fivefold.cli.terminal import print_lines, shell_quoted
from fivefold.diagnosis.phrases import (
    AUDIT_HEADINGS_AND_EXPLANATIONS,
    FILE_HOLDS_TRAINING_ROWS_NOTE,
    SEARCH_CONVERGED_NOTE,
    audit_statistic_keys,
    describe_cut_offs,
    describe_guessed_split,
    describe_latency,
    describe_proxies,
    describe_winner,
    describe_worse_time_or_group_score,
    slice_name,
)
from fivefold.errors import escape_unprintable
from fivefold.model.model import Model
from fivefold.summary import Summary

_FIT_DIAGNOSIS_LABELS = {"underfit": "underfit", "good_fit": "a good fit", "overfit": "overfit"}
_MAX_RUNNER_UP_FAMILIES_SHOWN = 5
# With several targets, these metrics are shown beside the chosen one.
_MULTI_TARGET_EXTRA_METRICS = "r2", "pinball", "coverage", "accuracy", "f1"


def format_number(value: float | None) -> str:
    if value is None:
        return "undefined"
    return (
        f"{value:,.0f}"
        if 1000 <= abs(value) < 1e12
        else f"{value:.3f}"
        if 0.1 <= abs(value) < 10 or not value
        else f"{value:.4g}"
    )


def format_interval(score: dict[str, Any]) -> str:
    return (
        ""
        if score["value"] is None or score["low"] is score["high"] is None
        else f"{format_number(score['low'])} to {format_number(score['high'])}"
    )


def show_table(header: list[str], rows: list[list[str]], bold: int | None = None) -> None:
    table = Table(
        *(Column(Text(name)) for name in header), box=None, header_style="dim", padding=(0, 0, 0, 2)
    )
    for position, row in enumerate(rows):
        table.add_row(
            *(Text(escape_unprintable(cell)) for cell in row),
            style="bold" if position == bold else None,
        )
    console = Console(highlight=False)
    with console.capture() as captured:
        console.print(table)
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")


def show_scores(
    scores: dict[str, Any], constant: dict[str, float] | None = None, heading: str = "score"
) -> None:
    header = ["metric", heading, "95% interval"]
    rows = [
        [name, format_number(score["value"]), format_interval(score)]
        for name, score in scores.items()
    ]
    expected = {name: score.get("expected") for name, score in scores.items()}
    for title, values in (("constant guess", constant or {}), ("expected", expected)):
        if any(value is not None for value in values.values()):
            header, rows = [*header, title], [[*row, format_number(values[row[0]])] for row in rows]
    show_table(header, rows, bold=0)


def _format_audit_value(value: float | None, is_share: bool) -> str:
    return "" if value is None else f"{value:.1%}" if is_share else format_number(value)


def show_audit(summary: Summary) -> None:
    for one in summary.audit or ():
        print_lines("", f"Audit of {summary.target} by {one['column']}, which is not a feature:")
        figures = audit_statistic_keys(one)
        rows = [
            [slice_name(level["level"]), f"{level['rows']:,}"]
            + [_format_audit_value(level[name]["value"], bool(summary.classes)) for name in figures]
            for level in one["levels"]
        ]
        show_table(
            [
                one["column"],
                "rows",
                *(AUDIT_HEADINGS_AND_EXPLANATIONS[name][0].lower() for name in figures),
            ],
            rows,
        )
        print_lines(describe_proxies(one))
    if summary.audit:
        print_lines("The report has the intervals, and says what these figures do and do not show.")


def show_retraining_note(summary: Summary) -> None:
    if summary.refit_all and summary.test:
        through = f", through {summary.trained_through}" * (summary.trained_through is not None)
        print_lines(
            f"The saved model was then retrained on every row, test rows included{through}."
        )


def _format_settings(settings: dict[str, Any]) -> str:
    """Formats up to three of a trial's settings: the first two, and the one that was varied."""
    shown = [(name, value) for name, value in settings.items() if value and name != "rows"]
    shown = shown if len(shown) <= 3 else [*shown[:2], shown[-1]]
    return ", ".join(f"{n}={v:.2g}" if isinstance(v, float) else f"{n}={v}" for n, v in shown)


def _describe_winner(summary: Summary) -> str:
    members = [row for row in summary.leaderboard if row["weight"]]
    alone = summary.winner is not None and len(members) == 1
    return describe_winner(summary) + (
        f" ({_format_settings(members[0]['settings'])})" if alone else ""
    )


def _show_multi_target_fit(summary: dict[str, Any]) -> None:
    test, each = summary["test"], summary["targets"]
    resumed = f" ({summary['resumed_trials']} resumed)" if summary["resumed_trials"] else ""
    positives = zip(each, summary["positive"] or (), strict=False)
    positive = ", ".join(f"{name} = {label}" for name, label in positives)
    print_lines(
        f"Predicting {', '.join(each)} from {summary['rows']:,} rows.",
        f"Task: {summary['task']}." + (f" Positive classes: {positive}." if positive else ""),
        *filter(None, [describe_guessed_split(summary["split"])]),
        f"Trials per target: up to {summary['trials']}{resumed}, in {summary['seconds']:.1f} s.",
        "",
        f"Test on {test['rows']:,} rows that the search never saw:"
        if test
        else "Cross-validated, and corrected for the search:",
    )
    metric = summary["metric"]
    mean = test["scores"] if test else {metric: summary["estimate"]}
    others = [name for name in _MULTI_TARGET_EXTRA_METRICS if name in mean and name != metric]
    rows = [
        [name, format_number(scores[metric]["value"]), format_interval(scores[metric])]
        + [format_number(scores[other]["value"]) for other in others]
        for name, scores in [*each.items(), ("mean", mean)]
    ]
    show_table(["target", metric, "95% interval", *others], rows, bold=len(each))
    print_lines(
        *(
            f"For {use['target']}: {describe_worse_time_or_group_score(use, metric, format_number)}"
            for use in summary["other_uses"]
            if use["worse"]
        ),
        *filter(None, [describe_latency(summary.get("latency"), metric)]),
        *[FILE_HOLDS_TRAINING_ROWS_NOTE] * summary["holds_rows"],
        "",
    )


def _show_related_tables(summary: Summary) -> None:
    if not summary.related:
        return
    print_lines("", "Related tables (to change a link or a time, give --link or --times):")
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
    print_lines(*filter(None, [describe_cut_offs(summary.cut_offs)]), "")


def show_fit(model: Model) -> None:
    if model._joint:
        _show_multi_target_fit(model.summary)
        _show_related_tables(model._fitted[0].summary)
        for one in model._fitted:
            show_audit(one.summary)
        return
    fitted = model._single_target()
    summary = fitted.summary
    metric, estimate, test = summary.metric, summary.estimate, summary.test
    positive = f" Positive class: {summary.positive}." if summary.positive is not None else ""
    resumed = f" ({summary.resumed_trials} resumed)" if summary.resumed_trials else ""
    searched = "One trial" if summary.trials == 1 else f"Best of {summary.trials} trials"
    reader = fitted.pipeline.layout.readers[summary.target]
    unit = f" ({reader})" if reader.unit_names else ""
    print_lines(
        f"Predicting {summary.target}{unit} from {summary.rows:,} rows.",
        f"Task: {summary.task}, as {summary.task_reason}.{positive}",
        *(
            f"If {event} says whether {summary.target} has ended, add --event "
            f"{shell_quoted(event)}."
            for warning in summary.warnings
            for event in warning["columns"] * (warning["code"] == "censored")
        ),
        *filter(None, [describe_guessed_split(summary.split)]),
    )
    _show_related_tables(summary)
    print_lines(
        f"{searched}{resumed} in {summary.seconds:.1f} s: {_describe_winner(summary)}.",
        *[SEARCH_CONVERGED_NOTE] * summary.converged,
        "",
    )
    if test:
        print_lines(f"Test on {test['rows']:,} rows that the search never saw:")
        show_scores(test["scores"], test["constant"])
        if (
            summary.split_column("group")
            and summary.split_column("time")
            and "test" not in summary.options
        ):
            trained = summary.training_rows
            print_lines(
                f"The tested model was trained on the {trained:,} earlier rows of the other groups."
            )
    print_lines(
        *(
            describe_worse_time_or_group_score(use, metric, format_number)
            for use in summary.other_uses
            if use["worse"]
        )
    )
    print_lines(*[""] * bool(test))
    if levels := summary.quantiles:
        print_lines(f"Quantiles, {'on the test rows' if test else 'cross-validated'}:")
        rows = [[q, f"{s['below']:.1%}", format_number(s["pinball"])] for q, s in levels.items()]
        show_table(["level", "rows at or below", "pinball"], rows)
        print_lines("")
    better = "higher" if summary.higher_is_better else "lower"
    print_lines(f"Cross-validated {metric} ({better} is better), best of each family:")
    leaders = list({row["family"]: row for row in reversed(summary.leaderboard)}.values())
    leaders.sort(key=summary.leaderboard.index)
    rows = [
        [row["family"], format_number(row["score"]), _format_settings(row["settings"])]
        for row in leaders
    ]
    show_table(["family", metric, "settings"], rows[: _MAX_RUNNER_UP_FAMILIES_SHOWN + 1])
    expected = f"{format_number(estimate['value'])} ({format_interval(estimate)})"
    print_lines(f"Corrected for the search, expect {expected}.", "")
    if (threshold := summary.threshold) not in (None, 0.5):
        share = not summary.warns_of("flag_share") and summary.options.get("flag_share")
        flags = f", which flags about {100 * share:g}% of rows" if share else ""
        print_lines(
            f"The model predicts {summary.positive} above a probability of {threshold:.3g}{flags}."
        )
    important = [name for name, value in summary.importance.items() if value and value > 0][:4]
    between = "; " if any("," in name for name in important) else ", "
    good = summary.diagnosis == "good_fit"
    but = ", but it seldom predicts the rare class" * (summary.warns_of("few_flagged") and good)
    but += f", {'but' if good else 'and'} its times may be too short" * summary.warns_of("censored")
    if summary.warns_of("getting_worse"):
        but += f", {'but' if good and not but else 'and'} it is getting worse over time"
    print_lines(
        f"Verdict: {_FIT_DIAGNOSIS_LABELS[summary.diagnosis]}{but}."
        + (f" Most important: {between.join(important)}." if important else "")
    )
    if quick := describe_latency(summary.latency, summary.metric):
        print_lines(quick)
    if summary.holds_rows:
        print_lines(FILE_HOLDS_TRAINING_ROWS_NOTE)
    show_retraining_note(summary)
    show_audit(summary)
