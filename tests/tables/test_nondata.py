"""A second header and a row of totals are left out of fitting and scoring, and of nothing else."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import codes, mixed
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fivefold as ff
from fivefold.tables import ReadSettings, parse_table


def plants(rows=60):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "site": rng.choice(["north", "south"], rows),
            "depth": rng.normal(size=rows).round(2),
            "stems": rng.integers(1, 5, rows),
            "mass": rng.uniform(1, 900, rows).round(1),
        }
    )


def sums(frame):
    return ",".join(f"{frame[name].sum():.2f}" for name in frame.columns[1:])


PLANTS = plants()
HEADER, BODY = PLANTS.write_csv().split("\n", 1)
MEANS = ",".join(f"{PLANTS[name].mean():.2f}" for name in PLANTS.columns[1:])


def check(table, clean, rows, code):
    assert table.non_data_row_positions == rows and [notice.code for notice in table.notices] == [
        code
    ]
    assert_frame_equal(table.without_non_data_rows().frame, clean)


@pytest.mark.parametrize(
    "wording",
    [
        ",m,count,kg",
        ",,,(g)",
        "-,[m],1,kg/m2",
        ",1/s,%,10^3 kg",
        "Where was it?,How deep?,Stems (1-4),Dry mass",
        ",-,-,-",
        ",1-5,0-10,0=no 1=yes",
        "string,float,int,float",
        HEADER,
        "Where?,How deep?,How many?,How heavy?\nQID1,QID2,QID3,QID4",
    ],
)
def test_a_second_header(write, wording):
    table = parse_table(write(f"{HEADER}\n{wording}\n{BODY}"), ReadSettings(), "mass")
    check(table, PLANTS, tuple(range(wording.count("\n") + 1)), "second_header")


def test_a_second_header_above_labels_alone(write):
    text = "q1,q2\nDo you cycle?,Do you drive?\n" + "yes,no\nno,no\nno,yes\n" * 10
    assert parse_table(write(text), ReadSettings()).non_data_row_positions == (0,)


@pytest.mark.parametrize(
    "foot",
    [
        f",{sums(PLANTS)}",
        f"Total,{sums(PLANTS)}",
        f"GRAND TOTAL:,{sums(PLANTS)}",
        f"Yhteensä,{sums(PLANTS)}",
        f",,,{PLANTS['mass'].sum():.0f}",
        f",{MEANS.split(',')[0]},{sums(PLANTS).split(',', 1)[1]}",
        "Total,1,2,3",
        f"Average,{MEANS}",
        f"Total,{sums(PLANTS)}\nMean,{MEANS}\nSource: the survey,,,",
    ],
)
def test_a_row_of_totals(write, foot):
    table = parse_table(write(f"{HEADER}\n{BODY}{foot}\n"), ReadSettings(), "mass")
    check(table, PLANTS, tuple(range(60, 61 + foot.count("\n"))), "total_row")


@pytest.mark.parametrize("note", ["Source: the survey,,,", "Notes,,,\nAll dry,,,"])
def test_a_footnote(write, note):
    table = parse_table(write(f"{HEADER}\n{BODY}\n{note}\n"), ReadSettings(), "site")
    check(table, PLANTS, tuple(range(60, 61 + note.count("\n"))), "footnote")


@pytest.mark.parametrize("rows", [5, 3000])
def test_totals_however_the_numbers_are_written(write, rows):
    frame = plants(rows)
    text = frame.write_csv() + f",{sums(frame)}\n"
    for source in (
        write(text),
        write(text.replace(",", ";").replace(".", ",")),
        pd.read_csv(write(text)),
    ):
        assert parse_table(source, ReadSettings()).non_data_row_positions == (rows,)
    prices = [f"${mass:,.2f}" for mass in [*frame["mass"], frame["mass"].sum()]]
    assert parse_table(pl.DataFrame({"price": prices}), ReadSettings()).non_data_row_positions == (
        rows,
    )


@pytest.mark.parametrize(
    "text",
    [
        "firm,staff\nShell,90\nEni,32\nBP,70\nOMV,22\nTotal,61\n",
        "n,bytes,seconds\n" + "".join(f"{2**k},{8 * 2**k},{k % 3}\n" for k in range(12)),
        f"{HEADER}\nnorth,pending,3,5.5\n{BODY}",
        f"{HEADER}\nnorth,NA,?,n/a\n{BODY}",
        f"{HEADER}\neast,<0.1,4+,12.5\n{BODY}",
        f"{HEADER}\n{BODY}north,0.5,2,{PLANTS['mass'].sum()}\n",
        "n,kg,day\npending,7 kg,2024-01-09\n" + "3,5 kg,2024-01-02\n" * 9,
        "a,b\n0,0\n1,0\n0,2\n0,0\n1,2\n",
    ],
    ids=range(8),
)
def test_odd_rows_that_are_data(write, text):
    assert parse_table(write(text), ReadSettings()).non_data_row_positions == ()


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.sampled_from(["binary", "regression"]), st.integers(4, 80), st.integers(0, 10**6))
def test_no_false_alarm(task, rows, seed):
    assert (
        parse_table(mixed(task, rows, seed).cast(pl.String), ReadSettings()).non_data_row_positions
        == ()
    )


def test_they_are_not_fitted_or_scored_but_are_counted_and_answered(write):
    clean = write(f"{HEADER}\n{BODY}")
    path = write(f"{HEADER}\n,m,count,kg\n{BODY},{sums(PLANTS)}\n")
    options = {"trials": 1, "families": ["linear"], "weight": "stems"}
    model, plain = (ff.fit(source, "mass", **options) for source in (path, clean))
    assert codes(model) - codes(plain) == {"second_header", "total_row"}
    assert model.test_rows.tolist() == (plain.test_rows + 1).tolist()
    model.save(saved := write(""))  # the file must record which rules the table was read by
    with pytest.warns(UserWarning, match="sums up"):
        assert ff.load(saved).evaluate(path) == plain.evaluate(clean)
    with pytest.warns(UserWarning, match="'depth' held"):
        assert model.predict(path)[1:-1].tolist() == pytest.approx(plain.predict(clean).tolist())
    tested, plainly = (ff.fit(clean, "mass", test=test, **options) for test in (path, clean))
    assert tested.summary["test"] == plainly.summary["test"]
    assert ff.explore(path).summary["columns"] == ff.explore(clean).summary["columns"]
