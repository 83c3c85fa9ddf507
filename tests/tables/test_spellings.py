"""Values that are written in any supported spelling read back equal."""

from datetime import datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fivefold import InputError, read_table
from fivefold.tables import ReadSettings, parse_table

quick = settings(derandomize=True, deadline=None, max_examples=20)
MARKS = st.sampled_from([".", ".,", ",", ",.", ", ", ".'"])  # the decimal mark, then the thousands'
CENTS = st.lists(st.integers(-(10**9), 10**9).map(lambda n: n / 100), min_size=1, max_size=6)


def figure(value, marks):
    return f"{value:,.2f}".translate({ord("."): marks[0], ord(","): marks[1:]})


def read_back(cells):
    return read_table(pl.DataFrame({"x": cells}))["x"].to_list()


FORMS = {"{}": 1, "{} kg": 1, "{}km/h": 1, "{} m²": 1, "${}": 1, "{} €": 1, "{}%": 1, "{} hours": 1}
FORMS |= {"€{}M": 1e6, "{}k": 1e3, "USD {} bn": 1e9, "{} million": 1e6, "{} lakh INR": 1e5}


@quick
@given(CENTS, MARKS, st.sampled_from(list(FORMS)))
def test_quantities(values, marks, form):
    cells = [form.format(figure(value, marks)) for value in values]
    assert read_back(cells) == pytest.approx([value * FORMS[form] for value in values], rel=1e-12)


@quick
@given(CENTS, MARKS, st.data())
def test_bounds(values, marks, data):
    forms = {
        "<{}": -1,
        "≤ {}": -1,
        "less than {}": -1,
        ">={}": 1,
        "{}+": 1,
        "{} or more": 1,
        "{}": 0,
    }
    chosen = [data.draw(st.sampled_from(list(forms))) for _ in values]
    cells = [form.format(figure(v, marks)) for form, v in zip(chosen, values, strict=True)]
    table = parse_table(pl.DataFrame({"x": [f"<{figure(0.25, marks)}", *cells]}), ReadSettings())
    assert table.cell_parts_by_column["x"].rows()[1:] == list(
        zip(values, map(forms.get, chosen), strict=True)
    )


DURATIONS = ["{d}d {h}h {m}m {s}s", "{d} days, {h} hrs, {m} min and {s} sec", "P{d}DT{h}H{m}M{s}S"]
DURATIONS += ["{d} days {h:02}:{m:02}:{s:02}", "{H}h{m}m{s}s", "{H}H {m}M {s}S"]


@quick
@given(
    st.lists(st.tuples(st.integers(0, 10**7), st.sampled_from(DURATIONS)), min_size=1, max_size=6)
)
def test_durations(written):
    cells = [
        form.format(d=t // 86400, H=t // 3600, h=t // 3600 % 24, m=t // 60 % 60, s=t % 60)
        for t, form in written
    ]
    assert read_back(cells) == [seconds for seconds, _ in written]


MOMENTS = st.datetimes(datetime(1980, 1, 1), datetime(2060, 1, 1))
MOMENTS = MOMENTS.map(lambda moment: moment.replace(second=moment.second or 1, microsecond=0))


@quick
@given(MOMENTS, st.sampled_from(["%H:%M:%S", "%I:%M:%S %p", "%I.%M.%S%p", "%H:%M:%S CET"]))
def test_times_of_day(moment, form):
    seconds = 3600 * moment.hour + 60 * moment.minute + moment.second
    assert read_back([moment.strftime(form)]) == [seconds]


@quick
@given(
    MOMENTS,
    st.sampled_from([(-5, "EST"), (-7, "PDT"), (9, "JST"), (0, "GMT"), (9.5, "ACST")]),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d %b %Y %H:%M:%S", "%B %d, %Y %I:%M:%S %p"]),
    st.sampled_from([" %Z", "%z", " %z %Z"]),
)
def test_moments(moment, zone, form, ending):
    local = moment.replace(tzinfo=timezone(timedelta(hours=zone[0]), zone[1]))
    assert read_back([local.strftime(form + ending)]) == [moment - timedelta(hours=zone[0])]


@quick
@given(
    st.lists(st.tuples(*[st.floats(-1e30, 1e30)] * 3), min_size=1, max_size=5),
    st.sampled_from(["()", "[]", "{}"]),
    st.sampled_from([",", ", ", ";", " ", " | "]),
)
def test_tuples(points, brackets, separator):
    points = [(0.5, -1.25, 3.0), *points]
    cells = [brackets[0] + separator.join(map(repr, point)) + brackets[1] for point in points]
    assert (
        parse_table(pl.DataFrame({"x": cells}), ReadSettings()).cell_parts_by_column["x"].rows()
        == points
    )


LABELS = ["bus", "night tram", "vélo", "4x4"]


@quick
@given(
    st.lists(st.lists(st.sampled_from(LABELS), min_size=1, unique=True), max_size=6),
    st.sampled_from([";", "; ", ",", "|", " / ", " & "]),
)
def test_sets(chosen, separator):
    chosen = [LABELS, LABELS[1:], LABELS[::-1], *chosen]
    table = parse_table(pl.DataFrame({"x": list(map(separator.join, chosen))}), ReadSettings())
    assert list(map(set, table.cell_parts_by_column["x"]["labels"])) == list(map(set, chosen))


def test_debit_and_credit_in_german_are_no_seconds_and_hours():
    cells = [f"{j}.25 {'SSH'[j % 3]}" for j in range(1, 41)]
    assert read_table(pl.DataFrame({"x": cells}))["x"].to_list() == cells


def test_a_short_year_before_a_months_name_is_not_taken_for_the_day():
    days = [datetime(2024, 1, 3) + timedelta(9 * j) for j in range(40)]
    table = pl.DataFrame({"x": [f"{day:%y-%b-%d}" for day in days]})
    with pytest.raises(InputError, match="year could be first or last"):
        read_table(table)
    assert list(read_table(table, date_format="%y-%b-%d")["x"]) == [day.date() for day in days]
    monthly = pl.DataFrame({"x": [f"15-Jan-{year:02}" for year in range(1, 25)]})
    assert list(read_table(monthly)["x"].dt.year()) == list(range(2001, 2025))


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d-%m-%y"])
def test_monthly_dates_with_short_years_have_the_day_first(form):
    months = pl.date_range(datetime(2019, 1, 15), datetime(2023, 12, 15), "1mo", eager=True)
    for days in (months, months[::3], months[:12].dt.month_end()):
        assert list(read_table(pl.DataFrame({"x": days.dt.strftime(form)}))["x"]) == list(days)


def test_short_years_before_monthly_dates_are_not_taken_for_days():
    every = [f"24-{month:02}-{day:02}" for month in range(1, 13) for day in range(1, 26)]
    for cells in (every, [f"{year}-12-31" for year in range(12, 25)]):
        with pytest.raises(InputError, match="year first or last"):
            read_table(pl.DataFrame({"x": cells}))
