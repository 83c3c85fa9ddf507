"""Pages write values as the table did, and name no rare level."""

import html
import re

import numpy as np
import polars as pl
import pytest

import fivefold as ff
from fivefold.report.value_formats import format_as_parseable_cell, format_in_unit
from fivefold.tables.cells.number import NumberReader, QuantityReader
from fivefold.tables.cells.time_of_day import TimeOfDayReader

QUICK = {"families": "trees", "trials": 1, "folds": 2}
rng = np.random.default_rng(0)
MINUTES = rng.integers(420, 1260, 500)
FARES = pl.DataFrame(
    {
        "start": [f"{m // 60:02}:{m % 60:02}" for m in MINUTES],
        "ratio": (RATIO := rng.random(500)),
        "fare": [f"${x:.2f}" for x in MINUTES / 20 + 9 * RATIO + rng.normal(0, 2, 500)],
    }
)
HAS_CABIN = rng.random(600) < 0.25
PASSENGERS = pl.DataFrame(
    {
        "cabin": [f"C{n // 3}" if own else None for n, own in enumerate(HAS_CABIN)],
        "age": np.where(rng.random(600) < 0.2, np.nan, rng.integers(1, 80, 600)),
        "survived": rng.random(600) < np.where(HAS_CABIN, 0.8, 0.2),
    }
)


def text_of(made, tmp_path):
    made.report(path := tmp_path / "page.html")
    page = re.sub(r"<(style|script).*?</\1>", "", path.read_text("utf-8"), flags=re.DOTALL)
    return html.unescape(re.sub(r"\s*(<[^>]*>\s*)+", " ", page))


@pytest.mark.parametrize(
    ("reader", "value", "shown", "cell"),
    [
        (NumberReader(units=("$",)), 56.4, "$56.40", "$56.4"),
        (NumberReader(units=("$",)), -8.231, "−$8.23", "$-8.23"),
        (NumberReader(units=("%",), mark=","), 12.5, "12.5%", "12,5%"),
        (QuantityReader(m="min", units=("s",)), 5430, "1h\xa030m", "1h 30m"),
        (QuantityReader(m="min", units=("s",)), 86_399, "24h", "24h"),
        (TimeOfDayReader(), 27_000, "07:30", "07:30"),
    ],
)
def test_an_amount_is_shown_and_typed_in_its_unit(reader, value, shown, cell):
    assert (format_in_unit(reader, "x", value), format_as_parseable_cell(reader, value)) == (
        shown,
        cell,
    )


def test_times_and_dollars_keep_their_form_on_every_page(tmp_path):
    explored = text_of(ff.explore(FARES, "fare"), tmp_path)
    assert re.search(r"from 07:\d\d to 20:\d\d", explored) and re.search(
        r"median \$\d\d\.\d\d", explored
    )
    report = text_of(ff.fit(FARES, "fare", quantiles=[0.1, 0.9], **QUICK), tmp_path)
    assert " 12:00 " in report and " $50 " in report and not re.search(r"\$\d+\.\d\b", report)
    assert "The predicted ranges" in report and "The middle row was given $" in report
    days = FARES[:60].select("fare", day=np.datetime64("2024-01-01") + np.arange(60))
    forecaster = ff.forecast(days, "fare", time="day", horizon=3, families="ets", trials=1)
    assert "it is off by $" in text_of(forecaster, tmp_path)


def test_missing_values_are_a_level_and_rare_levels_are_not_named(tmp_path):
    explored = text_of(ff.explore(PASSENGERS, "survived", test_size=0), tmp_path)
    rate = PASSENGERS.filter(~HAS_CABIN)["survived"].mean()
    assert f"missing {1 - HAS_CABIN.mean():.0%} {rate:.0%}" in explored
    assert explored.count(" missing ") == 2 and "rare levels" in explored
    report = text_of(ff.fit(PASSENGERS, "survived", **QUICK), tmp_path)
    assert "is higher where cabin is filled in than empty" in report


def test_a_reason_rounds_a_long_fraction_in_a_file(run):
    ff.fit(FARES.drop("start"), "fare", **QUICK).save("model.ff")
    pl.DataFrame({"ratio": ["0.9496402877697842"]}).write_csv("new.csv")
    assert "ratio = 0.9496 (" in run("predict", "model.ff", "new.csv", "--reasons", "1")[1]
