"""Cells written for people: each kind reads as its tidy columns do, at fit and in new rows."""

from datetime import date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fivefold import InputError, read_table
from fivefold.tables import ReadSettings, Schema, parse_table

N = 120
rng = np.random.default_rng(0)
MODES = ["bus", "tram", "walk", "bike", "car"]
CHOSEN = [list(map(str, rng.choice(MODES, rng.integers(1, 4), replace=False))) for _ in range(N)]
POINTS = rng.uniform(-90, 90, (N, 3)).round(2)


def frame(cells, name="x"):
    return pd.DataFrame({name: cells, "other": np.arange(len(cells)) / 7})


class Fitted:
    """The features of one column by name, and the codes of the warnings."""

    def __init__(self, cells, name="x", rows=None, **options):
        self.name, table = name, parse_table(frame(cells, name), ReadSettings(**options))
        table = table if rows is None else table.take(rows)
        self.layout, (self.schema, notices) = table.layout, Schema.learn(table, [])
        self.kind, self.reading = self.schema.kinds[name], str(self.layout.readers[name])
        self.values, self.codes = self._encoded(table, notices)

    def __call__(self, cells):
        return self._encoded(
            self.layout.read(frame(cells, self.name), self.schema.source_columns), []
        )

    def _encoded(self, table, notices):
        rows, odd = self.schema.to_rows(table)
        pairs = zip(rows.columns, rows.values.T, strict=True)
        values = {column.name: cells for column, cells in pairs if column.source == self.name}
        return values, [notice.code for notice in table.notices + notices + odd]


@pytest.mark.parametrize(
    ("cells", "values", "reading"),
    [
        (["575.1 kg", "12kg", "3 KG", "n/a"], [575.1, 12, 3, None], "number, in kg"),
        (["1,5 kg", "2 kg", "500 g", "1 lb"], [1.5, 2, 0.5, 0.45359237], "number, in kg"),
        (["1,200 sq. ft.", "950 sqft", "950 sqft"], [1200, 950, 950], "number, in sqft"),
        (["€2.27M", "€850K", "€0", "€1.5bn"], [2.27e6, 850e3, 0, 1.5e9], "number, in €"),
        (["2,5 Mio. €", "850 Tsd. EUR"], [2.5e6, 850e3], "number, in €"),
        (["$5m", "$300"], [5e6, 300], "number, in $"),
        (["1.2M", "850k", "17"], [1.2e6, 850e3, 17], "number, with K"),
        (["5m", "2km", "7m"], [5, 2000, 7], "number, in m"),
        (["5 ft 6 in", "6'3\"", "5 ft"], [5.5, 6.25, 5], "number, in ft"),
        (["23.4 kmpl", "19 kmpl"], [23.4, 19], "number, in kmpl"),
        (["-3.5°C", "20 °C"], [-3.5, 20], "number, in °C"),
        (["$5", "6 USD"], [5, 6], "number, in $"),
        (["63 min", "7 mins", "1 min"], [63, 7, 1], "duration, in min"),
        (["35h 30m", "7h", "45m"], [127800, 25200, 2700], "duration, in seconds"),
        (["1 day, 2:00:00", "0 days 00:00:01.5"], [93600, 1.5], "duration"),
        (["PT1H30M", "P1DT2S", "-PT5M"], [5400, 86402, -300], "duration"),
        (["2 hours and 5 minutes", "1h30"], [7500, 5400], "duration"),
        (["1y 6m", "6m"], [1.5 * 365.25 * 86400, 0.5 * 365.25 * 86400], "duration"),
        (["36:15:00", "1:10.5"], [130500, 70.5], "duration"),
        (["08:24:53 PM", "12:05 a.m.", "8am", "noon"], [73493, 300, 28800, 43200], "time of day"),
        (["<0.8", "1.25", "> 9", "≤0.5"], [0.8, 1.25, 9, 0.5], "number, or a bound"),
        (["<0,8 mg/L", "1,25 mg/L", "2 mg/L"], [0.8, 1.25, 2], "number, in mg/L, or a bound"),
        (["< 1 year", "2.5 years", "10+ years"], [1, 2.5, 10], "duration, in years, or a bound"),
    ],
    ids=lambda value: str(value[0]),
)
def test_amounts(cells, values, reading):
    assert read_table(frame(cells))["x"].to_list() == values
    fitted = Fitted(cells)
    assert fitted.reading.startswith(reading) and fitted.kind == "number" and not fitted.codes
    for again in (cells, np.array(values, float)):  # as written, and as `read_table` gave them
        assert_allclose(fitted(again)[0]["x"], np.array(values, float))
    for cell, value in zip(cells, np.array(values, float), strict=True):
        assert_allclose(fitted([cell])[0]["x"], [value])


@pytest.mark.parametrize(
    ("fitted", "new", "value", "codes"),
    [
        (["2 kg", "3 kg"], "500 g", 0.5, []),
        (["2 kg", "3 kg"], "5 km", np.nan, ["unreadable"]),
        (["€2M", "€3K"], "$2M", np.nan, ["unreadable"]),
        (["$2", "$3"], "€2", np.nan, ["unreadable"]),
        (["63 min", "7 min"], "1h 30m", 90, []),
        (["63 min", "7 min"], pd.Timedelta(hours=2), 120, []),
        (pd.to_timedelta([1, 2], "h"), "35h 30m", 127800, []),
        ([time(1), time(2)], "8 pm", 72000, []),
        (["8 am", "9 am"], time(20), 72000, []),
        ([0, 1], "Yes", 1, []),
        ([0.0, 1.0, np.nan], "false", 0, []),
        (["0", "1", "NA"], "t", 1, []),
        ([0.0, 2.5], "T", np.nan, ["unreadable"]),  # a trace of rain, and not 1 mm
        (["0", "2", "NA"], "true", np.nan, ["unreadable"]),
        (["$0", "$1"], "no", np.nan, ["unreadable"]),
    ],
)
def test_new_rows_are_read_in_the_fitted_unit(fitted, new, value, codes):
    values, found = Fitted(fitted)([new])
    assert_allclose(values["x"], [value])
    assert found == codes


@pytest.mark.parametrize("units", [("$", "€"), (" kmpl", " km/kg"), ("°C", "°F")])
def test_units_that_cannot_be_converted_are_kept_apart(units):
    fitted = Fitted([f"{i / 4}{units[i % 3 == 0]}" for i in range(N)])
    assert fitted.codes == ["mixed_units"]
    other, amounts = np.arange(N) % 3 == 0, np.arange(N) / 4
    assert_allclose(fitted.values["x"], np.where(other, np.nan, amounts))
    assert_allclose(fitted.values[f"x[in {units[1].strip()}]"], np.where(other, amounts, np.nan))
    assert_allclose(fitted.values["x[unit]"], other)


@pytest.mark.parametrize("unit", ["kg", "min"])
def test_a_number_without_the_unit_has_it_only_if_it_is_like_the_rest(unit):
    for cell, value, code in [("3", 3, "mixed_units"), ("1200", np.nan, "unreadable")]:
        fitted = Fitted([f"1.5 {unit}", f"2 {unit}", cell])
        assert fitted.codes == [code]
        assert_allclose([fitted.values["x"][-1], fitted([cell])[0]["x"][0]], value)


def test_a_bound_is_told_from_an_exact_value_and_from_an_empty_cell():
    fitted = Fitted([*map(str, range(16)), "15+", "<1", ""])
    assert_allclose(fitted.values["x"][-4:], [15, 15, 1, np.nan])
    assert_allclose(fitted.values["x[bound]"][-4:], [0, 1, -1, np.nan])
    assert_allclose(fitted([3.0, np.nan])[0]["x[bound]"], [0, np.nan])


def test_one_bound_among_many_numbers():
    assert Fitted([f"{i / 8}" for i in range(999)] + ["<0.1"]).values["x[bound]"][-1] == -1


@pytest.mark.parametrize(
    "cell",
    [
        "2023-05-01 14:30:00 EST",
        "2023-05-01 15:30 (EDT)",
        "May 1, 2023 12:30 PM PDT",
        "2023-05-02 04:30:00 JST",
        "2023-05-01 21:30:00 Europe/Paris",
        "2023-05-01T21:30:00+02:00[Europe/Paris]",
        "2023-05-01 21:30 UTC+2",
        "Mon May 01 2023 21:30:00 GMT+0200 (Central European Summer Time)",
        "Mon May  1 21:30:00 CEST 2023",
        "01/May/2023:19:30:00 +0000",
        "20230501T193000Z",
    ],
)
def test_zones(cell):
    assert read_table(frame([cell]))["x"].to_list() == [datetime(2023, 5, 1, 19, 30)]


ZONES = [timezone(timedelta(hours=hours)) for hours in (-8, 0, 5.5)]
STAMPS = [datetime(2024, 1 + i, 5, 2 * i, 30, tzinfo=ZONES[i % 3]) for i in range(12)]
PARIS = [stamp.replace(tzinfo=ZoneInfo("Europe/Paris")) for stamp in STAMPS]


@pytest.mark.parametrize(
    ("stamps", "written"), [(STAMPS, datetime.isoformat), (STAMPS, None), (PARIS, None)]
)
def test_the_local_hour_is_a_feature_beside_the_instant(stamps, written):
    cells = list(map(written, stamps)) if written else stamps
    fitted = Fitted(cells)
    assert fitted.kind == "date" and not fitted.codes
    for values in (fitted.values, fitted(list(map(str, stamps)))[0]):
        assert_allclose(values["x"], [stamp.timestamp() for stamp in stamps], rtol=0)
        assert_allclose(values["x[local hour]"], np.arange(12) * 2 + 0.5)
    assert fitted(cells[3:4])[0]["x[local hour]"] == [6.5]


def test_moments_that_lost_their_offsets_are_reported():
    values, codes = Fitted(STAMPS)(pd.to_datetime(STAMPS, utc=True))
    assert codes == ["local_hour"] and np.isnan(values["x[local hour]"]).all()
    assert list(Fitted(STAMPS[::3]).values) == ["x"]


@pytest.mark.parametrize(
    "written", [";".join, ", ".join, "|".join, " / ".join, "+".join, list, set, np.array, repr]
)
def test_a_set_of_labels(written):
    fitted = Fitted(list(map(written, CHOSEN)))
    assert fitted.reading.startswith("set") and fitted.kind == "category" and not fitted.codes
    for mode in MODES:
        assert_allclose(fitted.values[f"x[has {mode}]"], [mode in cell for cell in CHOSEN])
    values, codes = fitted([written(MODES[::-1]), None])
    assert [values[f"x[has {mode}]"].tolist() for mode in MODES] == [[1, 0]] * 5 and not codes


def test_labels_are_learned_from_training_rows():
    fitted = Fitted([*map(";".join, CHOSEN), *["boat;bus"] * 9], rows=np.arange(N))
    assert not any("boat" in name for name in fitted.values)
    values, codes = fitted(["boat;ＢＵＳ."])
    assert values["x[has bus]"] == 1 and codes == ["unseen"]


@pytest.mark.parametrize("separator", [",", ", ", " | ", "_", "-", "/", " "])
def test_a_string_of_parts(separator):
    parts = [(MODES[i % 5], f"M{i % 23}", f"{2 ** (i % 4 + 5)}GB") for i in range(N)]
    fitted = Fitted(list(map(separator.join, parts)))
    assert fitted.reading.startswith("3 parts") and not fitted.codes
    assert [set(c.levels) for c in fitted.schema.columns[:2]] == [
        {cell[j] for cell in parts} for j in range(2)
    ]
    assert_allclose(fitted.values["x[2]"], 2.0 ** (np.arange(N) % 4 + 5))
    values, codes = fitted([separator.join(["car", "M1", "1TB"])])
    assert values["x[2]"] == 1000 and not codes


def test_a_serial_number_among_parts_is_no_feature():
    assert list(Fitted([f"{MODES[i % 5]}-{7919 * i + 1000}" for i in range(N)]).values) == ["x[0]"]


@pytest.mark.parametrize(
    "written",
    [
        "({}, {}, {})".format,
        "[{},{},{}]".format,
        "{};{};{}".format,
        "{}, {}, {}".format,
        "{} x {} x {} cm".format,
        "POINT ({} {} {})".format,
        lambda *point: "; ".join(map(str, point)).replace(".", ","),
        lambda *point: list(point),
        lambda *point: np.array(point),
        lambda *point: dict(zip("abc", map(float, point), strict=True)),
    ],
)
def test_several_numbers(written):
    fitted = Fitted([written(*point) for point in POINTS])
    assert (fitted.reading, fitted.kind, fitted.codes) == ("3 numbers", "number", [])
    assert_allclose(np.column_stack(list(fitted.values.values())), POINTS)
    values, codes = fitted([[1, 2, 3.5], "(1, 2)", None])
    assert_allclose(values["x[2]"], [3.5, np.nan, np.nan])
    assert codes == ["unreadable"]


@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float64, 3)])
def test_a_polars_column_of_lists(dtype):
    table = parse_table(
        pl.DataFrame({"x": pl.Series(POINTS.tolist(), dtype=dtype)}), ReadSettings()
    )
    assert_allclose(Schema.learn(table, [])[0].to_rows(table)[0].values, POINTS)


def test_points_of_the_compass():
    values = Fitted(["40.71° N, 74.01° W", "33.87° S, 151.21° E"]).values
    assert_allclose(list(values.values()), [[40.71, -33.87], [-74.01, 151.21]])


def test_lists_of_many_lengths():
    lists = [point[: 1 + i % 3] for i, point in enumerate(POINTS.tolist())]
    values = Fitted(lists).values
    assert_allclose(values["x[length]"], list(map(len, lists)))
    assert_allclose(values["x[mean]"], list(map(np.mean, lists)))


def test_a_feature_does_not_take_the_name_of_a_column():
    table = parse_table(pd.DataFrame({"x": POINTS.tolist(), "x[0]": POINTS[:, 1]}), ReadSettings())
    schema = Schema.learn(table, [])[0]
    assert len({column.name for column in schema.columns}) == 4
    assert_allclose(schema.to_rows(table)[0].values, POINTS[:, [0, 1, 2, 1]])


@pytest.mark.parametrize("code", ["V4{}.1", "E81{}", "25{}A", "25.{}.1"])
def test_codes_among_numbers_make_a_category(code):
    fitted = Fitted([code.format(i % 3) if i % 14 == 0 else f"{250 + i % 30}.1" for i in range(N)])
    assert fitted.kind == "category" and not fitted.codes
    assert not np.isnan(fitted.values["x"]).any()


def test_a_spreadsheets_dates():
    days = [str(45321 + 3 * (i % 40)) for i in range(N)]
    for name in ("order date", "birthdate", "paid_at", "Lieferdatum", "DOB"):
        assert Fitted(days, name).codes == ["serial_dates"]
    assert not Fitted(days, "order date", kinds={"order date": "number"}).codes
    for name in ("mileage", "steps per day", "sales_to_date", "candidate"):
        assert not Fitted(days, name).codes
    table = pl.DataFrame({"OrderDate": ["45321"], "price": [45321], "paid": [45321.75]})
    found = read_table(table, date_format="excel", kinds={"paid": "date"})
    assert found.row(0) == (date(2024, 1, 30), 45321, datetime(2024, 1, 30, 18))
    fitted = Fitted(days, "order date", date_format="excel")
    for new in (["45321", "2024-01-30"], [45321], [date(2024, 1, 30)]):
        values, codes = fitted(new)
        assert set(values["order date"]) == {1706572800} and not codes


@pytest.mark.parametrize(
    "form",
    [
        *("{e}-{d}", "{d} {A}{B}", "SW{a} {b}{A}{B}", "K{a}{A} {b}{B}{a}"),
        *("({c}) {c}-{d}", "+44 20 {d} {d}", "{c}.{c}.{d}", "{c} {c} {d}", "0{c}/{e}"),
        *("{a}.{b}.{c}", "v{a}.{b}", "{a}.{b}{A}", "{a}.{b}.0-{w}", "10.{a}.{b}.{c}"),
        *("{b}{A}", "{c} {w} Street", "{a} {w} to the {v}, and then a {w} all the way home"),
        *("INV-2023-{e}", "https://x.org/{w}/{d}", "{w}.{v}{c}@x.org", "19{a}0s", "{d}Q{a}"),
    ],
)
def test_no_false_alarm(form):
    def cell():
        figures = dict(
            zip("abcde", rng.integers([1, 1, 200, 1e3, 1e4], [9, 30, 900, 1e4, 1e5]), strict=True)
        )
        words = dict(
            zip("ABwv", [*rng.choice(list("ABGKM"), 2), *rng.choice(MODES, 2)], strict=True)
        )
        return form.format(**figures, **words)

    assert Fitted([cell() for _ in range(N)]).reading == "as written"


def test_a_table_with_both_decimal_marks_leaves_thousands_in_doubt():
    table = pl.DataFrame({"n": ["1.055", "894"], "price": ["7,52", "3,5"], "dose": ["0.5", "1.25"]})
    fitted = parse_table(table.with_columns(n=pl.Series([1055, 894])), ReadSettings())
    for reading in (
        lambda: parse_table(table, ReadSettings()),
        lambda: fitted.layout.read(table, table.columns),
    ):
        with pytest.raises(InputError, match=r"'n'.*decimal or between thousands"):
            reading()


def test_kinds_overrides_a_reading():
    for cells in (["2 kg", "3 kg"], list(map(";".join, CHOSEN))):
        fitted = Fitted(cells, kinds={"x": "category"})
        assert set(fitted.schema.columns[0].levels) == set(cells) and list(fitted.values) == ["x"]
    for cells in (["0", "1", "2+"], ["0m", "1m", "2m"]):
        assert Fitted(cells).kind == "category"
        assert_allclose(Fitted(cells, kinds={"x": "number"}).values["x"], [0, 1, 2])
    with pytest.raises(InputError, match="No cell of 'x' is a number"):
        Fitted(MODES, kinds={"x": "number"})


@pytest.mark.parametrize(
    ("spelling", "zero"), [("%Y-%m-%d", "0000-01-01"), ("%d/%m/%Y", "01/01/0000")]
)
def test_the_year_zero_is_no_date(spelling, zero):
    days = [date(2024, 1, day) for day in range(1, 31)]
    with pytest.warns(UserWarning, match="taken as missing"):
        table = read_table(frame([zero, *(day.strftime(spelling) for day in days)]))
    assert table["x"].to_list() == [None, *days]
