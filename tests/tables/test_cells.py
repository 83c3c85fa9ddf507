"""What cells mean at fit, and that they mean the same in new rows."""

import pickle
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fivefold import InputError, read_table
from fivefold.tables import ReadSettings, Schema, as_polars, parse_table
from fivefold.tables.batches import read_batches

DAY = date(2024, 3, 25)


def column(cells, **options):
    return read_table(pl.DataFrame({"x": cells}), **options)["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "?", "NA", "n/a", " ", "#DIV/0!", "-", "NaN"], [1] + [None] * 7),
        (["NA", "EU", "None"], ["NA", "EU", "None"]),
        (["01234", "90210"], ["01234", "90210"]),
        (["0", "1", "2", "3+"] + ["0"] * 20, ["0", "1", "2", "3+"] + ["0"] * 20),
        (["1,234", "12"], [1234, 12]),
        (["1,234", "1,5"], [1.234, 1.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["($1,000.50)", "-$5", "$-5", "−3", "7-", "1'000"], [-1000.5, -5, -5, -3, -7, 1000]),
        (["12,34,567", "1e3"], [1234567, 1000]),
        (["00:01", "14:30:05"], [60, 52205]),
        (["TRUE", "false", ""], [True, False, None]),
        (["1.2.3", "1.2.10"], ["1.2.3", "1.2.10"]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["03/04/2024", "25/04/2024"], [date(2024, 4, 3), date(2024, 4, 25)]),
        (["03/04/2024", "04/25/2024"], [date(2024, 3, 4), date(2024, 4, 25)]),
        (["2024-03", "Apr 2024"], [date(2024, 3, 1), date(2024, 4, 1)]),
        (["2024-03-25T01:00:00.5+02:00"], [datetime(2024, 3, 24, 23, 0, 0, 500_000)]),
        (
            ["3/25/2024 12:05 AM", "3/25/2024 1:05 pm"],
            [datetime(2024, 3, 25, h, 5) for h in (0, 13)],
        ),
    ],
    ids=str,
)
def test_cells(cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    "cell",
    [
        "2024/3/25",
        "25.03.2024",
        "3/25/24",
        "25-Mar-24",
        "March 25th, 2024",
        "Mon, 25 Mar 2024",
        "2024年3月25日",
    ],
)
def test_spellings_of_a_date(cell):
    assert column([cell]) == [DAY]


def test_zeros_that_pad_counts_do_not_make_codes():
    counts = [0] * 10 + list(range(15))
    assert column([f"{n:05}" for n in counts]) == counts


@pytest.mark.parametrize("cells", [["03/04/2024", "05/04/2024"], ["25/04/2024", "04/25/2024"]])
def test_dates_of_no_one_order_are_refused(cells):
    with pytest.raises(InputError, match=r"'x'.*date_format"):
        column(cells)


def test_options_settle_dates():
    assert column(["03/04/2024"], date_format="%m/%d/%Y") == [date(2024, 3, 4)]
    assert column(["20240325"], date_format="%Y%m%d") == [DAY]
    assert column([20240325], date_format="%Y%m%d") == [DAY]
    assert column([20240325], kinds={"x": "date"}) == [DAY]
    assert read_table(pl.DataFrame({"x": ["03/04/2024"], "y": [1]}), drop="x").columns == ["y"]


def test_other_columns_settle_the_decimal_mark(write):
    assert read_table(write("a;b\n1.234;0,5\n2.500;1,5\n"))["a"].to_list() == [1234, 2500]
    assert read_table(write("a;b\n1,234;0.5\n2,500;1.5\n"))["a"].to_list() == [1234, 2500]
    alone = parse_table(write("a;b\n1,234;x\n2,500;y\n"), ReadSettings())
    assert alone.frame["a"].to_list() == [1.234, 2.5]
    assert not alone.notices
    assert read_table(write("a;b\n1.250;x\n894;y\n"))["a"].to_list() == [1250, 894]


@pytest.mark.parametrize(("text", "asked"), [("a;b\n1.234;x\n", 1.234), ("a\tb\n1,234\tx\n", 1234)])
def test_a_mark_that_nothing_settles_is_refused(write, text, asked):
    with pytest.raises(InputError, match=r"'a'.*decimal or between thousands.*kind number"):
        read_table(write(text))
    assert read_table(write(text), kinds={"a": "number"})["a"].to_list() == [asked]


def test_a_slip_among_numbers_is_counted():
    table = parse_table(pl.DataFrame({"x": [*map(str, range(50)), "abc"]}), ReadSettings())
    assert table.frame["x"].to_list() == [*range(50), None]
    assert [(n.code, n.message[:6]) for n in table.notices] == [("unreadable", "1 cell")]


def encoder(source, target=None, **options):
    """A function from new rows to their matrix and the codes of the notices."""
    table = parse_table(source, ReadSettings(**options), target)
    schema, _ = Schema.learn(table, [target])
    schema.to_rows(table)
    layout, schema = pickle.loads(pickle.dumps((table.layout, schema)))

    def encode(rows):
        new = layout.read(rows, schema.source_columns)
        encoded, notices = schema.to_rows(new)
        return encoded.values, [notice.code for notice in new.notices + notices]

    return encode


FITTED = "day;price;zip;ok;plan\n25/03/2024;2,5;01234;true;Pro\n03/04/2024;1,234;90210;false;Free\n"
SECOND = [[datetime(2024, 4, 3).toordinal() * 86400.0 - 62135683200, 1.234, 1, 0, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "day;price;zip;ok;plan\n03/04/2024;1,234;90210;false;Free\n",
        "PLAN,junk,Day,price,zip,ok\nFREE ,01/02/2003,2024-04-03,1.2340,90210.0,0\n",
        "Title\n\nday\tprice\tzip\tok\tplan\n3 April 2024\t1,234\t90210\tFALSE\tfree\n",
    ],
)
def test_new_rows_in_any_spelling(write, text):
    values, notices = encoder(write(FITTED))(write(text))
    assert (values.tolist(), notices) == (SECOND, [])


def test_a_file_and_a_frame_meet(write):
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2024-03-25", "2024-04-03"]),
            "price": [2.5, 1.234],
            "zip": [1234.0, 90210.0],
            "ok": [1, 0],
            "plan": pd.Categorical(["Pro", "Free"]),
        }
    )
    from_file = encoder(write(FITTED))
    assert_array_equal(from_file(frame)[0], from_file(write(FITTED))[0])
    from_frame = encoder(frame)
    assert_array_equal(from_frame(write(FITTED))[0], from_frame(frame)[0])


def test_new_rows_that_contradict_the_fitted_ones(write):
    encode, head = encoder(write(FITTED)), "day;price;zip;ok;plan\n"
    with pytest.raises(InputError, match="'day' is read day first"):
        encode(write(head + "04/25/2024;1;90210;true;Pro\n"))
    with pytest.raises(InputError, match="no column 'price'"):
        encode(write("day;zip;ok;plan\n03/04/2024;90210;true;Pro\n"))
    values, notices = encode(write(head + "03/04/2024;abc;90210;true;Gold\n"))
    assert_array_equal(values[0, [1, 4]], [np.nan, -1])
    assert notices == ["unreadable", "unseen"]
    with pytest.raises(InputError, match=r"'price'.*decimal or between thousands"):
        encode(write(head + "03/04/2024;1.234;90210;true;Pro\n"))


@pytest.mark.parametrize("end", ["", "\n"])
def test_no_new_rows(write, end):
    assert encoder(write(FITTED))(write("day;price;zip;ok;plan" + end))[0].shape == (0, 5)


def test_new_rows_without_a_header(write):
    encode = encoder(write("1,a,5\n2,b,6\n"), "column_2", header=False)
    for text in ("2,b,6\n", "2,6\n", "2;6\n", "2,,6\n", "column_3,column_1\n6,2\n"):
        assert encode(write(text))[0].tolist() == [[2, 6]]
    assert encode(write(""))[0].shape == (0, 2)
    with pytest.raises(InputError, match="4 columns"):
        encode(write("2,b,6,7\n"))


def test_kept_cells_are_as_typed(write):
    layout = parse_table(write("x,y\n1,a\n2,b\n"), ReadSettings(), "y").layout
    new = write("id,x\n007,1.50\n\n1e3,\n")
    [batch] = read_batches(new, layout, ["x"], ["ID", "x"])
    assert batch.passthrough_columns.rows() == [("007", "1.50"), ("1e3", None)]
    assert len(layout.read(new, ["x"]).frame) == 2


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT, "", " "], ids=repr)
def test_every_gap_is_the_same(gap):
    encode = encoder(pd.DataFrame({"tick": ["x", None], "n": [1, 2], "day": [DAY, None]}))
    values, notices = encode(pd.DataFrame({"tick": [gap], "n": [gap], "day": [gap]}))
    assert np.isnan(values).all() and not notices


PANDAS = [
    (pd.array([1, None], "Int8"), [1, None]),
    (pd.array([True, None], "boolean"), [True, None]),
    (pd.array(["a", None], "string[python]"), ["a", None]),
    (pd.array([1.5, None], "double[pyarrow]"), [1.5, None]),
    (np.array([1.5, np.nan], np.float16), [1.5, None]),
    (np.array([1, 2], ">i4"), [1, 2]),
    (pd.arrays.SparseArray([0.0, 2.0]), [0, 2]),
    (pd.Categorical([10, None], [10, 20]), ["10", None]),
    (pd.cut([1, 9], [0, 5, 10]), ["(0, 5]", "(5, 10]"]),
    (pd.period_range("2024-03", periods=2, freq="M"), [datetime(2024, m, 1) for m in (3, 4)]),
    (pd.to_datetime(["2024-03-25 01:00+01:00", None]), [datetime(2024, 3, 25), None]),
    (pd.to_timedelta(["1min", None]), [60, None]),
    ([Decimal("1.5"), None], [1.5, None]),
    ([time(0, 1), None], [60, None]),
    ([1, "a"], ["1", "a"]),
    ([1, "2.5"], [1, 2.5]),
    ([DAY, datetime(2024, 3, 25, 6)], [datetime(2024, 3, 25), datetime(2024, 3, 25, 6)]),
    ([[1], {"a": 2}], ["[1]", "{'a': 2}"]),
    ([b"a", b"\xff"], ["a", "\\xff"]),
    ([1j, 2j], ["1j", "2j"]),
    ([10**30, 1], [1e30, 1]),
]


@pytest.mark.parametrize(("cells", "values"), PANDAS, ids=range(len(PANDAS)))
def test_pandas_types(cells, values):
    frame = pd.DataFrame({0: cells}).set_axis([7, 7])
    before = frame.copy()
    assert read_table(frame)["0"].to_list() == values
    assert frame.equals(before)


POLARS = [
    (pl.Series([1.5], dtype=pl.Float16), 1.5),
    (pl.Series([3], dtype=pl.Int128), 3),
    (pl.Series([Decimal("1.5")]), 1.5),
    (pl.Series([timedelta(minutes=1)]), 60),
    (pl.Series(["a"], dtype=pl.Enum(["b", "a"])), "a"),
    (
        pl.Series([datetime(2024, 1, 1)]).dt.replace_time_zone("Asia/Tokyo"),
        datetime(2023, 12, 31, 15),
    ),
    (pl.Series([[1, 2]]), "[1, 2]"),
    (pl.Series([{"a": 1}]), "{'a': 1}"),
    (pl.Series([b"a"]), "a"),
    (pl.Series([None]), None),
]


@pytest.mark.parametrize(("cells", "value"), POLARS, ids=range(len(POLARS)))
def test_polars_types(cells, value):
    assert column(cells) == [value]


def test_arrays_and_repeated_names():
    mixed = as_polars(np.array([[1, "a"], [None, "b"]], object))
    assert mixed.to_dict(as_series=False) == {"column_1": [1, None], "column_2": ["a", "b"]}
    assert as_polars(pd.DataFrame([[1, 2, 3]], columns=[0, "0", "a"])).columns == ["0", "0_2", "a"]


def test_roles(write):
    text = "id,w,t\n01,1,2024-01-02\n1,0,2024-01-01\n,2,2024-01-03\n,-1,\n01,1,2024-01-01\n"
    table = parse_table(write(text), ReadSettings(), verbatim="ID")
    assert table.group_codes("id").tolist() == [0, 1, 2, 3, 0]
    first = table.take(np.arange(3))
    assert first.weights("w").tolist() == [1, 0, 2]
    assert np.argsort(first.required_times("t")).tolist() == [1, 0, 2]
    with pytest.raises(InputError, match="row 4"):
        table.weights("w")
    with pytest.raises(InputError, match="'t' is not a date"):
        table.required_times("t")
    with pytest.raises(InputError, match="Did you mean 'id'"):
        table.find_column_name("idd")
