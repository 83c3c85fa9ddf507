"""The forecast command."""

import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import fivefold as ff
from fivefold.cli.destinations import OutputPathChecker, is_predictions_header
from fivefold.cli.flags import (
    ForceFlag,
    OutputTableFlag,
    ReportPathFlag,
    TableArgument,
    TrainingRowsInFilesFlag,
    flags_to_options,
    with_option_flags,
)
from fivefold.cli.signals import stop_gracefully_on_signal
from fivefold.cli.terminal import (
    print_json,
    print_lines,
    print_summary_warnings,
    write_files_deferring_errors,
)
from fivefold.errors import InputError, check_share
from fivefold.series.options import ForecastOptions

if TYPE_CHECKING:
    from fivefold.summary import ForecastSummary

_CONTRIBUTION_COLUMN_PREFIX = "share_"


@with_option_flags(ForecastOptions)
def forecast(
    table: TableArgument,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to forecast.")] = None,
    time: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="The column of dates. Repeat it for a date that is split over several columns.",
        ),
    ] = None,
    horizon: Annotated[
        int | None, Option(metavar="STEPS", help="How many steps ahead to forecast.")
    ] = None,
    out: OutputTableFlag = None,
    report: ReportPathFlag = None,
    save: Annotated[Path | None, Option(help="Also save the forecaster here.")] = None,
    load: Annotated[Path | None, Option(help="Use this saved forecaster, with no search.")] = None,
    future: Annotated[
        Path | None,
        Option(help="A table with the future values of the known columns. [default: the table]"),
    ] = None,
    level: Annotated[float, Option(help="The share of values that the bands should hold.")] = 0.8,
    explain: Annotated[
        bool,
        Option(
            "--explain",
            help="Add the contributions of the level, seasons, holidays and known columns.",
        ),
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    rows: TrainingRowsInFilesFlag = None,
    force: ForceFlag = False,
    **flags: Any,
) -> None:
    """Forecast the next steps of one or many series, with prediction bands."""
    check_share("level", level)
    if as_json and not out:
        raise InputError(
            "--json uses standard output, so give --out to say where the forecast goes."
        )
    if future and not future.is_file():
        raise InputError(f"There is no file {future}.")
    options = flags_to_options({"target": target, "time": time, "horizon": horizon} | flags)
    saved = _load_forecaster(load, options) if load else None
    outputs = OutputPathChecker(table, load, future, flags["journal"], force=force)
    if out:
        outputs.check_table(
            out, "a forecast", partial(_is_forecast_header, saved.summary if saved else options)
        )
    if report:
        outputs.check_file(report, "report")
    if save:
        outputs.check_file(save, "model")

    with stop_gracefully_on_signal():
        from fivefold.cli.table_output import write_table
        from fivefold.tables import as_query_if_url

        source = as_query_if_url(table, options.get("query"))
        forecaster = saved or _fit_forecaster(table, future or source, options)
        history, known = source if load else None, forecaster.summary["known"]
        plans = future or (source if known else None)
        writers: dict[Any, Any] = {
            save: forecaster.save,
            report: partial(forecaster.report, future=None if load else plans),
        }
        with write_files_deferring_errors(
            {path: partial(write, rows=rows) for path, write in writers.items() if path}
        ):
            if not load:
                print_summary_warnings(forecaster.summary)
            if as_json:
                print_json(forecaster.summary)
            elif not load:
                print_lines(*_summary_lines(forecaster._summary), to_stderr=not out)
            ahead = forecaster.predict(plans, history, level)
            if explain:
                with warnings.catch_warnings(action="ignore"):
                    # `predict` already gave these warnings.
                    ahead = _with_contribution_columns(ahead, forecaster.explain(plans, history))
            write_table([ahead], out, "a forecast")


def _is_forecast_header(settings: dict[str, Any], header: list[str]) -> bool:
    named = (settings.get(role) or [] for role in ("series", "time"))
    copied = [name for names in named for name in ([names] if isinstance(names, str) else names)]
    header = [name for name in header if not name.startswith(_CONTRIBUTION_COLUMN_PREFIX)]
    return is_predictions_header(header, copied) and header[-2:] == ["low", "high"]


def _with_contribution_columns(forecasts: Any, reasons: Any) -> Any:
    parts = reasons.get_columns()[forecasts.get_column_index("prediction") :]
    return forecasts.with_columns(
        part.alias(_CONTRIBUTION_COLUMN_PREFIX + part.name) for part in parts
    )


def _fit_forecaster(table: Any, future: Any, options: dict[str, Any]) -> "ff.Forecaster":
    from fivefold.fitting.progress import always_show_progress
    from fivefold.forecasting.sealing import read_series_table, seal_series

    if absent := [f"--{name}" for name in ("target", "time", "horizon") if name not in options]:
        raise InputError(f"Give {', '.join(absent)}; or a saved forecaster, by --load.")
    if "known" in options:  # refuse an incomplete future table before the search, not after
        asked = ForecastOptions(table, **options)
        sealed = seal_series(read_series_table(asked), asked)
        source = sealed.table_adapter
        ahead = source.read_columns_as_table(future, "future", [*source.reader.time, *source.known])
        source.with_future_steps(sealed.history, asked.horizon, ahead)
    always_show_progress.set(True)
    return ff.forecast(table, **options)


def _load_forecaster(path: Path, options: dict[str, Any]) -> "ff.Forecaster":
    if settled := sorted(options.keys() - {"query", "trusted"}):
        raise InputError(f"A saved forecaster has its own {settled[0]}. Leave that flag out.")
    forecaster = ff.load(path, trusted=options.get("trusted"))
    if not isinstance(forecaster, ff.Forecaster):
        raise InputError(f"{path} is not a forecaster from `fivefold forecast --save`.")
    return forecaster


def _summary_lines(summary: "ForecastSummary") -> list[str]:
    from fivefold.series.summary_sentences import (
        describe_blend,
        describe_error_against_naive,
        describe_mean_or_median,
    )

    seasons = " and ".join(map(str, summary.seasons))
    lines = [
        f"Forecasting {summary.target} of {summary.series_count:,} series, "
        f"for a horizon of {summary.horizon} and a step of {summary.step}"
        + (f", with seasons of {seasons} steps." if seasons else "."),
        describe_mean_or_median(summary),
        f"After {summary.trials} trials in {summary.seconds:.1f} s: {describe_blend(summary)}.",
        describe_error_against_naive(summary),
    ]
    metric, test = summary.metric, summary.test
    if test and (score := test["scores"][metric]["value"]) is not None:
        lines.append(
            f"Test {metric} {score:.3f}, against {test['seasonal_naive'][metric]:.3f}. "
            f"The {test['level']:.0%} bands held {test['coverage']:.0%} of {test['rows']:,} values."
        )
    if test and (bias := test["scores"]["bias"]["value"]) is not None:
        lines.append(f"The forecast's bias over the sum of those test values was {bias:+.1%}.")
    return lines
