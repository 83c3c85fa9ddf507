"""The forecast command."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import fivefold as ff
from fivefold.cli.destinations import Destinations, are_answers
from fivefold.cli.flags import TABLE_FORMATS, Force, Rows, TableFile, as_options, with_flags
from fivefold.cli.signals import stopping_gracefully
from fivefold.cli.terminal import print_json, say, warn_of, write_each
from fivefold.errors import InputError, check_share
from fivefold.series.options import ForecastOptions

if TYPE_CHECKING:
    from fivefold.summary import ForecastSummary


@with_flags(ForecastOptions)
def forecast(
    table: TableFile,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to forecast.")] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="The column of dates.")] = None,
    horizon: Annotated[int | None, Option(metavar="STEPS", help="How far ahead.")] = None,
    out: Annotated[Path | None, Option(help=f"{TABLE_FORMATS} [default: standard output]")] = None,
    report: Annotated[Path | None, Option(help="Also write an HTML report here.")] = None,
    save: Annotated[Path | None, Option(help="Also save the forecaster here.")] = None,
    load: Annotated[Path | None, Option(help="Use this saved forecaster, with no search.")] = None,
    future: Annotated[
        Path | None, Option(help="The known columns of the steps ahead. [default: the table]")
    ] = None,
    level: Annotated[float, Option(help="The share of values that the bands should hold.")] = 0.8,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    rows: Rows = None,
    force: Force = False,
    **flags: Any,
) -> None:
    """Write the next steps of one or many series, with bands."""
    check_share("level", level)
    if as_json and not out:
        raise InputError("--json takes standard output, so say where the forecast goes, by --out.")
    if future and not future.is_file():
        raise InputError(f"There is no file {future}.")
    options = as_options({"target": target, "time": time, "horizon": horizon} | flags)
    saved = _loaded(load, options) if load else None
    outputs = Destinations(table, load, future, force=force)
    if out:
        outputs.table(out, "a forecast", partial(_is_forecast, saved.summary if saved else options))
    if report:
        outputs.file(report, "report")
    if save:
        outputs.file(save, "model")

    with stopping_gracefully():
        from fivefold.cli.output import write_table
        from fivefold.tables import queried

        source = queried(table, options.get("query"))
        forecaster = saved or _found(table, future or source, options)
        writers = {save: forecaster.save, report: forecaster.report}
        with write_each(
            {path: partial(write, rows=rows) for path, write in writers.items() if path}
        ):
            if not load:
                warn_of(forecaster.summary)
            if as_json:
                print_json(forecaster.summary)
            elif not load:
                say(*_lines(forecaster._summary), aside=not out)
            ahead = forecaster.predict(future or source, source if load else None, level)
            write_table([ahead], out, "a forecast")


def _is_forecast(settings: dict[str, Any], header: list[str]) -> bool:
    series = settings.get("series") or []
    copied = [*([series] if isinstance(series, str) else series), settings.get("time", "")]
    return are_answers(header, copied) and header[-2:] == ["low", "high"]


def _found(table: Any, future: Any, options: dict[str, Any]) -> "ff.Forecaster":
    from fivefold.fitting.progress import always_shown
    from fivefold.forecasting.sealing import read_series, seal_series

    if absent := [f"--{name}" for name in ("target", "time", "horizon") if name not in options]:
        raise InputError(f"Give {', '.join(absent)}; or a saved forecaster, by --load.")
    if "known" in options:  # a future that lacks something is refused before the search
        asked = ForecastOptions(table, **options)
        sealed = seal_series(read_series(asked), asked)
        sealed.source.extended(sealed.history, asked.horizon, future)
    always_shown.set(True)
    return ff.forecast(table, **options)


def _loaded(path: Path, options: dict[str, Any]) -> "ff.Forecaster":
    if settled := sorted(options.keys() - {"query"}):
        raise InputError(f"A saved forecaster has its own {settled[0]}. Leave that flag out.")
    forecaster = ff.load(path)
    if not isinstance(forecaster, ff.Forecaster):
        raise InputError(f"{path} is not a forecaster from `fivefold forecast --save`.")
    return forecaster


def _lines(summary: "ForecastSummary") -> list[str]:
    from fivefold.series.phrases import against_naive, mixture

    seasons = " and ".join(map(str, summary.seasons))
    lines = [
        f"Forecasting {summary.target} of {summary.series_count:,} series, "
        f"for a horizon of {summary.horizon} and a step of {summary.step}"
        + (f", with seasons of {seasons} steps." if seasons else "."),
        f"After {summary.trials} trials in {summary.seconds:.1f} s: {mixture(summary)}.",
        against_naive(summary),
    ]
    metric, test = summary.metric, summary.test
    if test and (score := test["scores"][metric]["value"]) is not None:
        lines.append(
            f"Test {metric} {score:.3f}, against {test['seasonal_naive'][metric]:.3f}. "
            f"The {test['level']:.0%} bands held {test['coverage']:.0%} of {test['rows']:,} values."
        )
    return lines
