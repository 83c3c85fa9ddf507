"""Known quantities, written in many ways, come back right or unread, and never wrong."""

import random
import re
from datetime import date, datetime, timedelta

import pandas as pd
import polars as pl
import pytest

import fivefold as ff
from fivefold import InputError
from fivefold.tables import ReadSettings, Schema, parse_table
from fivefold.tables.cells import MAIN_VALUE_KEY, ColumnCells, ParseContext
from fivefold.tables.cells.bounded_number import BoundedNumberReader
from fivefold.tables.cells.date import DateReader
from fivefold.tables.cells.number import NumberReader, QuantityReader
from fivefold.tables.cells.time_of_day import TimeOfDayReader


class Column:
    """A column as it is read at fit; and when called, new cells."""

    def __init__(self, cells, name="x", **options):
        self.table = parse_table(pl.DataFrame({name: cells}), ReadSettings(**options))
        self.name, self.values = name, self.table.frame[name].to_list()

    def __call__(self, *cells):
        new = self.table.layout.read(pl.DataFrame({self.name: cells}), [self.name])
        return new.frame[self.name].to_list()


def assert_reads(fitted, expected):
    """`expected` has the value of each new cell."""
    assert dict(zip(expected, Column(fitted)(*expected), strict=True)) == pytest.approx(expected)


DOLLARS = [f"${7.13 * n:,.2f}" for n in range(130, 150)]
NEGATIVE = ["-${}", "$-{}", "−${}", "$ –{}", "- ${}", "(${})", "$({})", "${}-", "{}- $", "USD -{}"]
NEGATIVE += ["${} CR", "${}CR", "${} Cr.", "${} (cr)", "{} $ CR", "－${}", "\u200e-${}"]


@pytest.mark.parametrize("marks", [".,", ",.", ", ", ".'"])
def test_a_sign_in_any_place_is_kept(marks):
    rng, written = random.Random(0), str.maketrans(".,", marks)
    values = [rng.randrange(10 ** rng.randint(2, 9)) / 100 for _ in 2 * NEGATIVE]
    forms = [*NEGATIVE, *rng.choices(["${}", "+${}", "{} USD", "${} DR"], k=len(NEGATIVE))]
    cells = [f.format(f"{v:,.2f}".translate(written)) for f, v in zip(forms, values, strict=True)]
    signed = [-v if form in NEGATIVE else v for form, v in zip(forms, values, strict=True)]
    column = Column(cells)
    assert column.values == signed and not column.table.notices


def test_a_doubtful_sign_is_unread():
    doubtful = ["-$5 CR", "(-$5)", "--5", "CR $5", "$5 DB", "$5 DR", "$5 credit", "▲5", "(5", "€5"]
    assert_reads(DOLLARS, dict.fromkeys(doubtful) | {"$5 CR": -5, "5,- $": 5, "$5K": 5000})
    assert Column([*DOLLARS, "$250.11 DR"]).values[-1] == -250.11
    assert Column(["₹1.2 Cr", "₹85 Lakh"]).values == [1.2e7, 85e5]
    assert Column(["₹1,200.50 Dr", "₹250.11 Cr"]).values == [1200.5, -250.11]
    assert Column(["Rs.500", "Rs 12,34,567/-"]).values == [500, 1234567]


SIZES = [
    {"Wh": 1, "mWh": 1e-3, "MWh": 1e6, "KWH": 1e3, "mwh": None, "MWH": None, "W": None},
    {"W": 1, "mW": 1e-3, "MW": 1e6, "kw": 1e3, "watts": 1, "mw": None},
    {"MB": 1, "GB": 1e3, "gb": 1e3, "KiB": 1024e-6, "Mb": None, "Gb": None, "MB/s": None},
    {"mm": 1, "MM": 1, "m": 1e3, "Km": 1e6, "inches": 25.4, "Mm": None, "m²": None},
    {"ms": 1, "s": 1e3, "m": 6e4, "µs": 1e-3, "Ms": None, "mS": None, "M": None},
    {"mg": 1, "MG": 1, "g": 1e3, "lbs.": 453_592.37, "Mg": None, "mg/L": None},
    {"mA": 1, "MA": None, "A": None},
]


@pytest.mark.parametrize("sizes", SIZES, ids=lambda sizes: next(iter(sizes)))
def test_case_tells_units_apart(sizes):
    usual = [f"{n}.5 {next(iter(sizes))}" for n in range(60)]
    expected = {f"2501{space}{u}": s and 2501 * s for u, s in sizes.items() for space in ("", " ")}
    assert_reads(usual, expected)
    at_fit = {
        cell: value for cell, value in expected.items() if " " in cell and cell[-1] not in "mM"
    }
    values = Column([*usual, *at_fit]).values  # durations of several units are in seconds
    assert values[60:] == pytest.approx([v and v * values[0] / 0.5 for v in at_fit.values()])


def test_what_m_stands_for():
    assert Column(["1h 6m", "1y 6m"]).values == [3960, 1.5 * 365.25 * 86_400]
    assert [Column([other, "6m"]).values[1] for other in ("1h", "1y", "2km")] == [
        360,
        0.5 * 365.25 * 86_400,
        0.006,
    ]
    assert Column(["30d", "7d"])("6m") == [None]


@pytest.mark.parametrize(
    "written", [str, pd.Timedelta.isoformat, lambda t: str(t.to_pytimedelta())]
)
def test_durations_as_pandas_and_python_write_them(written):
    rng = random.Random(0)
    seconds = [-15_000, *(rng.randint(-(10**6), 10**6) / rng.choice([1, 8]) for _ in range(40))]
    assert Column([written(pd.Timedelta(seconds=s)) for s in seconds]).values == seconds


def test_the_signs_of_a_duration():
    expected = {"-4h 10m": -15_000, "-4h -10m": -15_000, "-04:10:00": -15_000}
    expected |= {"1 day -04:00:00": 72_000, "1:10.500": 70.5}
    doubtful = ["-1 days 19:50:00", "1h-2h", "1h -30m", "30 min 1 h", "1:5", "1:75:00", "1h 2024"]
    assert_reads(["1h 5s", "2h"], expected | dict.fromkeys(doubtful))


@pytest.mark.parametrize(
    "fitted", [["59:11", "1:10:10"], ["19:11", "1:10:10"], ["1:10:10"], ["59:11"]]
)
def test_a_stopwatch_leaves_out_the_hours(fitted):
    column, seconds = Column(fitted), {"59:11": 3551, "19:11": 1151, "1:10:10": 4210}
    assert column.values == [seconds[cell] for cell in fitted]
    assert [column(cell)[0] for cell in seconds] == list(seconds.values())


def test_hours_and_minutes():
    assert Column(["37:30", "40:00"], "hours worked").values == [135_000, 144_000]
    assert_reads(["14:30", "08:15:20"], {"3:20": 12_000, "59:11": None, "13:00 AM": None})


@pytest.mark.parametrize("fitted", [["1,234.5", "7"], [1234.5, 7.0]])
def test_a_new_cell_is_read_alike_alone_and_among_others(fitted):
    column = Column(fitted)
    assert column("1,234") == column("1,234", "2.5")[:1] == [1234]
    with pytest.raises(InputError, match="decimal or between thousands"):
        column("1,234", "2,5")


def test_digits_of_any_script():
    assert_reads(["1.5", "2"], {"١٢٫٥": 12.5, "１２": 12, "-५": -5, "1:3٠": None, "5²": None})
    assert Column(["١٤:٣٠", "1٠:00"]).values == [52_200, 36_000]
    assert Column(["٢٠٢٤-٠٣-٢٥ 1٠:30"]).values == [datetime(2024, 3, 25, 10, 30)]


@pytest.mark.parametrize("code_page", ["cp1250", "cp1251", "cp874", "cp437", "shift_jis", "utf-8"])
def test_a_pound_sign_in_the_wrong_code_page_is_still_a_unit(code_page):
    sign = b"\xa3".decode(code_page, errors="replace")
    assert Column([f"{sign}1.50", f"-{sign}2,000.25"]).values == [1.5, -2000.25]


@pytest.mark.parametrize(("fitted", "new"), [("{:.0%}", 0.12), ("{:.0%}", "0.12"), ("{}", "12%")])
def test_a_fraction_is_not_taken_for_a_percentage(fitted, new, tmp_path):
    shares = [n / 100 for n in range(60)]
    table = pl.DataFrame({"x": list(map(fitted.format, shares)), "y": shares})
    model = ff.fit(table, "y", trials=1, families=["linear"], folds=2, threads=1)
    pl.DataFrame({"x": [new]}).write_csv(tmp_path / "new.csv")
    for rows in ({"x": new}, pd.DataFrame({"x": [new]}), tmp_path / "new.csv"):
        with pytest.raises(InputError, match=r"'x'.*12%"):
            model.predict(rows)
    assert model.predict(ff.read_table(table)) == pytest.approx(model.predict(table))


def test_a_reading_that_was_not_detected_is_below_the_limit():
    readings, words = (
        [f"{0.37 * n:.2f}" for n in range(1, 20)],
        ["ND", "n.d.", "<LOD", "< LOQ", "BDL"],
    )
    for below in (words, ["ND"] * 25):
        column = Column(readings + below)
        assert column.table.cell_parts_by_column["x"].rows()[19:] == [(0, -1)] * len(below)
        assert column("not detected") == [0] and not column.table.notices
    rates = [f"{1 + n / 100}" for n in range(20)]
    assert Column([*rates, *["ND"] * 15]).values[-2:] == [None, None]
    assert Column(["1", "2", "ND"]).values == ["1", "2", "ND"]


DAYS = [date(2024, 1, 1) + timedelta(n) for n in range(366)]


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d", "%d-%m-%y", "%d.%m.%y", "%m/%d/%y"])
def test_short_years_give_the_right_date_or_an_error(form):
    column = Column([day.strftime(form) for day in DAYS])
    assert column.values == DAYS and column(DAYS[33].strftime(form)) == [DAYS[33]]
    monthly = [date(year, month, 1) for year in range(2012, 2025) for month in range(1, 13)]
    for days in (DAYS[32:50:4], DAYS[::30], monthly):
        cells = [day.strftime(form) for day in days]
        assert Column(cells, date_format=form).values == days
        if form.startswith("%y") or days is monthly:
            with pytest.raises(InputError, match="could have the"):
                Column(cells)
        else:
            assert Column(cells).values == days


def test_one_new_date_does_not_prove_where_its_short_year_is():
    with pytest.raises(InputError, match="year first or last"):
        Column(DAYS)("24/02/15")


def test_the_century_of_a_short_year():
    born = date(1951, 3, 14)
    assert Column(["14/03/51"], "birth date").values == [born]
    assert Column(["14/03/51"], "DOB", date_format="%d/%m/%y").values == [born]
    assert Column(["14/03/51", "02/05/75", "01/01/04"]).values[0] == born
    assert Column(["1971-03-14", "1995-03-14"])("14/03/51") == [born]
    assert Column(["14/03/61"], "maturity").values == [date(2061, 3, 14)]
    with pytest.raises(InputError, match="1961 or 2061"):
        Column(["14/03/61", "02/05/24"])


@pytest.mark.parametrize("frequency", ["Q", "M", "W", "W-WED", "D"])
def test_a_period_as_text_is_its_first_day(frequency):
    periods = pd.period_range("2023-11-20", periods=9, freq=frequency)
    assert Column(list(map(str, periods))).values == [p.start_time.date() for p in periods]


def test_a_zone_with_several_meanings_is_not_guessed():
    for name in ("CST", "IST", "BST"):
        with pytest.raises(InputError, match=f"{name} could be one of several"):
            Column([f"2024-01-25 10:00 {name}"])
    assert Column(["2024-07-25 10:00 CDT"])("2024-01-25 10:00 CST") == [datetime(2024, 1, 25, 16)]
    asked = Column(["2024-01-25 10:00 IST"], kinds={"x": "date"})
    assert asked.values == [datetime(2024, 1, 25, 4, 30)]
    assert asked("2024-01-25 10:00 XYT", "2024-01-25 10:00 Mars/Base") == [None, None]


@pytest.mark.parametrize("form", ["{} {}", "{} #{}", "{}-{}", "{}, {}", "{}*{}", "{}{}", "{} ({})"])
def test_a_name_before_a_reference_is_a_category(form):
    names = ["Acme Ltd", "Tesco", "Smith & Sons", "7-Eleven", "Neil, Jo", "東京電力"]
    table = Column([form.format(names[n % 6], 7919 * n + 10_000) for n in range(120)]).table
    [column] = Schema.learn(table, [])[0].columns
    assert set(column.levels) == set(names)


def test_a_warning_does_not_quote_a_cell():
    [notice] = Column([*map(str, range(50)), "ann@example.org 0171"]).table.notices
    assert "'xxx@xxxxxxx.xxx 9999'" in notice.message


PIECES = [
    *"0159 .,:-+()/%$€£'eEPTMhmsKZ<>²½٣５−\0\n\u200f",
    "12",
    "2024",
    "000",
    "1e999",
    "CR",
    "kg",
]
PIECES += [" days", "Q1", "W53", "Mar", "PM", " EST", "Europe/Paris", "ND", "9" * 20, "2024-03-25"]
READERS = [
    (NumberReader(), "12.5", 12.5),
    (NumberReader(mark=",", units=("%",)), "12,5%", 12.5),
    (QuantityReader(m="min", pair="h", units=("s",)), "1h 5m", 3900),
    (QuantityReader(scaled=True, credit=-1, units=("kg", "€")), "12 kg", 12),
    (BoundedNumberReader(NumberReader()), "<12.5", 12.5),
    (TimeOfDayReader(), "12:30", 45_000),
    (DateReader("day first", True), "25/03/2024 12:30", datetime(2024, 3, 25, 12, 30)),
]


@pytest.fixture(scope="module")
def arbitrary():
    rng = random.Random(0)
    return ["".join(rng.choices(PIECES, k=rng.randint(1, 6))) for _ in range(3000)]


@pytest.mark.parametrize(("reader", "sound", "value"), READERS, ids=range(len(READERS)))
def test_arbitrary_text_spoils_no_sound_cell_and_needs_a_digit(arbitrary, reader, sound, value):
    # A % sign that the fit did not have refuses the whole column, and nothing would be read.
    texts = [text for text in arbitrary if "%" in sound or "%" not in text]
    cells = ColumnCells(
        "x", pl.Series([sound, *texts]), ParseContext(ReadSettings(), is_fitting=False)
    )
    values = reader.read(cells)[MAIN_VALUE_KEY]
    assert values[0] == value
    taken = pl.Series(texts).filter(values[1:].is_not_null()).to_list()
    assert taken and all(re.search(r"\d|ND", text) for text in taken)


def test_arbitrary_text_at_fit_stays_as_written_or_is_its_number(arbitrary):
    for text in arbitrary[:60]:
        values = Column(cells := [text, text + "1", None]).values
        assert values == cells or values[1:] == [pytest.approx(float(cells[1])), None]
