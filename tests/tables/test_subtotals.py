"""Rows within a table that sum up others are left out, and rows that only seem to are not."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fivefold as ff
from fivefold.tables import ReadSettings, parse_table

RNG = np.random.default_rng(0)
SALES = pl.DataFrame(
    {
        "region": np.repeat([f"r{n}" for n in range(6)], 10),
        "item": RNG.choice(["tea", "rice", "salt"], 60),
        "units": RNG.integers(1, 50, 60),
        "paid": RNG.uniform(5, 900, 60).round(2),
    }
)


def total(rows, region, item=None):
    sums = rows.select(pl.col("units", "paid").sum().round(2))
    return sums.with_columns(region=pl.lit(region, pl.String), item=pl.lit(item, pl.String))[
        SALES.columns
    ]


def with_totals(region, item=None, above=False):
    pairs = [(b, total(b, region and region.format(b[0, 0]), item)) for b in SALES.iter_slices(10)]
    return pl.concat(part for pair in pairs for part in (pair[::-1] if above else pair))


TABLES = {
    "subtotal": with_totals("Subtotal"),
    "excel's": pl.concat([with_totals("{} Total"), total(SALES, "Grand Total")]),
    "german": with_totals("{}", "Zwischensumme"),
    "above": with_totals("Total {}", above=True),
    "no label": with_totals(None),
    "no item": with_totals("{}"),
    "the last lacks one": with_totals("Sub-total")[:-1],
    "sorted anew": with_totals("Subtotal").sort("units", maintain_order=True),
}


@pytest.mark.parametrize("name", TABLES)
def test_they_are_left_out_of_a_frame_and_a_file(write, name):
    frame = TABLES[name]
    for source in (frame, write(frame.write_csv(separator=";", decimal_comma=True))):
        table = parse_table(source, ReadSettings())
        assert [notice.code for notice in table.notices] == ["total_row"]
        assert_frame_equal(table.without_non_data_rows().frame, SALES, check_row_order=False)


@pytest.mark.parametrize("word", ["subtotal", "Total", None])
def test_rows_that_sum_nothing_stay(word):
    frame = SALES.with_columns(
        item=pl.when(pl.int_range(60) % 7 > 0).then("item").otherwise(pl.lit(word))
    )
    assert parse_table(frame, ReadSettings()).non_data_row_positions == ()


def test_a_category_or_a_series_named_total_stays():
    frame = pl.DataFrame({"t": np.repeat(range(30), 3), "shop": ["a", "b", "Total"] * 30})
    parts = RNG.integers(10, 99, (30, 2))
    frame = frame.with_columns(y=np.column_stack([parts, parts.sum(axis=1)]).ravel())
    assert len(parse_table(frame, ReadSettings()).non_data_row_positions) == 30
    found = ff.forecast(frame, "y", time="t", series="shop", horizon=1, families="ets", trials=1)
    assert found.predict(history=frame)["shop"].to_list() == ["a", "b", "Total"]
