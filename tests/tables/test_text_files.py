"""Separators, quotes and short rows, where a sniffer or a parser left to itself goes wrong."""

import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fivefold import InputError
from fivefold.tables import ReadSettings, limits
from fivefold.tables.sources import Source


def rows_of(path, **options):
    columns = Source(path, ReadSettings(**options)).read_all().series_by_name.values()
    return list(zip(*columns, strict=True))


@pytest.mark.parametrize("separator", ";\t|")
@pytest.mark.parametrize("header", ["", "a;b;c\n", "a, m;b, m;c, m\n", "Prices, 2024\na;b;c\n"])
def test_decimal_commas_on_every_line(write, separator, header):
    text = (header + "0,1265;0,1895;20,6705\n" * 30).replace(";", separator)
    assert rows_of(write(text), header=bool(header)) == [("0,1265", "0,1895", "20,6705")] * 30


@pytest.mark.parametrize(
    ("separator", "cell"), [(",", "a;b;c;d"), (",", "a|b|c"), (";", "Larch,M34,8"), ("\t", "1, 2")]
)
def test_other_separators_inside_every_cell(write, separator, cell):
    assert rows_of(write(f"n{separator}s\n" + f"1{separator}{cell}\n" * 30)) == [("1", cell)] * 30


@pytest.mark.parametrize("early", ["west", '5" disk'])
@pytest.mark.parametrize(
    ("late", "meant"),
    [
        ('"east, upper floor"', "east, upper floor"),
        ('"two\nlines"', "two\nlines"),
        ('"a ""b"""', 'a "b"'),
        (r'"a \"b\", c"', 'a "b", c'),
        ('  "a, b"', "a, b"),
    ],
)
def test_a_late_first_quote(write, early, late, meant):
    rows = rows_of(write("n,s\n" + f"1,{early}\n" * 21_500 + f"2,{late}\n3,x\n"))
    assert rows[21_499:] == [("1", early), ("2", meant), ("3", "x")]


PATHS = "\n".join(["path,note", r'D:\runs\new,"a 5\" disk"', r'\\host\a\,"C:\temp, b"'])


def test_backslashes_are_kept(write):
    assert rows_of(write(PATHS)) == [
        (r"D:\runs\new", 'a 5" disk'),
        ("\\\\host\\a\\", r"C:\temp, b"),
    ]
    assert rows_of(write('a,b\n"D:\\runs\\",1\n"x, y",2\n'))[0] == ("D:\\runs\\", "1")


@pytest.mark.parametrize("count", [1, 30])
def test_apostrophes_in_two_columns(write, count):
    rows = [("'90s", "pop", "kids'")] * count + [("now", "rock", "all")] * 3
    assert rows_of(write("a,b,c\n" + "\n".join(map(",".join, rows)))) == rows


def test_apostrophes_that_are_quotes(write):
    assert rows_of(write("a,b\n'it\\'s, ok',1\n'no',2\n")) == [("it's, ok", "1"), ("no", "2")]


def test_quotes_that_are_the_writers(write):
    text = "n\ts\n" + "1\tx\n" * 30_000 + '2\t"Hello\n3\t"Hi" she said\n'
    assert rows_of(write(text))[-2:] == [("2", '"Hello'), ("3", '"Hi" she said')]


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.lists(st.text("a1,;\"'\\\n ", max_size=4), max_size=2), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_rows_of_any_length_are_read_back_in_order(write, tails, separator, end):
    rows = [[str(i), "0", *(f"w{cell}z" for cell in tail)] for i, tail in enumerate(tails)]
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=end).writerows(
        [list("abcd"), *rows]
    )
    assert rows_of(write(text.getvalue())) == [(*row, None, None)[:4] for row in rows]


@pytest.mark.parametrize(
    "cells",
    [
        ["bus;tram", "walk", "tram;walk;bus", "bus"],
        ["a;b", "b;c", "c;a"],
        ["1,5", "2,25"],
        ["a|b", "c"],
    ],
)
def test_one_column_with_separators_in_its_cells(write, cells):
    assert rows_of(write("\n".join(["modes", *cells * 5]))) == [(cell,) for cell in cells * 5]


def test_a_semicolon_in_a_name_and_in_a_cell_of_every_row(write):
    assert rows_of(write("n,a;b,c\n" + "1,x;y,z\n" * 9)) == [("1", "x;y", "z")] * 9


def test_a_quote_left_open_after_one_that_closed_early(write):
    with pytest.raises(InputError, match=r"Line 3 .* not closed"):
        rows_of(write('"n","s"\n1,"a"\n"2" b,"c\n3,x\n'))


def test_short_rows_keep_their_places_when_threads_share_a_text(write, monkeypatch):
    monkeypatch.setattr("fivefold.tables.delimited._MIN_BYTES_FOR_THREADS", 0)
    monkeypatch.setattr("fivefold.tables.delimited.allowed_threads", lambda: 7)
    rows = [(str(n), "x" if n % 4 else None) for n in range(1, 30)]
    text = "a,b\n" + "".join(",".join(filter(None, row)) + "\n" for row in rows)
    assert rows_of(write(text)) == rows


def test_a_title_right_above_the_header_is_no_column(write):
    assert rows_of(write("Sales\nday;units\n1;2\n3;4\n")) == [("1", "2"), ("3", "4")]


@pytest.mark.parametrize("size", [8, 30, 2**20])
def test_a_quote_that_a_later_one_would_close_is_named(write, monkeypatch, size):
    monkeypatch.setattr(limits, "BASE_BATCH_BYTES", size)
    with pytest.raises(InputError, match=r"Line 3 .* not closed"):
        rows_of(write('"n","s"\n1,"a"\n2,"Hello\n3,x\n4,"b"\n'))


def test_lines_of_prose_are_not_short_rows(write):
    with pytest.raises(InputError, match="1 cells in line 2"):
        rows_of(write("Dear Sir, or Madam, hello\nThis is a letter.\nIt holds no table.\n"))


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("before", [0, 200])
def test_a_long_cell_is_refused_as_that(write, quote, before):
    text = "a,b\n" + "1,x\n" * before + f"2,{quote}{'y' * 1_000_001}{quote}\n"
    with pytest.raises(InputError, match="limit of 1,000,000 characters in a cell") as refusal:
        rows_of(write(text))
    assert "quote" not in str(refusal.value).replace(str(write("").parent), "")


def test_too_many_cells_are_refused_before_the_end_is_unpacked(write, monkeypatch):
    monkeypatch.setitem(limits.SIZE_LIMITS, "cells", 1_000_000)
    packed = gzip.compress((b"0," * 99 + b"0\n") * 30_000)
    with pytest.raises(InputError, match="1,000,000 cells"):
        rows_of(write(packed[:-9]))  # its end would be refused as damaged


@pytest.mark.parametrize(
    "cells", [["a;b", "c;d;e"], ["Doe, Jane", "Roe, Rick"], ["A12;B7", "C3;D41"]], ids=str
)
def test_the_first_cell_of_one_column_is_no_header(write, cells):
    found = Source(write("\n".join(["who", *cells])), ReadSettings()).read_all().frame
    assert found.to_dict(as_series=False) == {"who": cells}


@pytest.mark.parametrize(
    ("name", "cell"),
    [("price", "£{}"), ("price", "{}\xa0€"), ("angle", "{}°"), ("µg", "{}"), ("m²", "¥{}")],
)
def test_signs_alone_are_of_windows_1252(write, name, cell):
    cells = [cell.format(j + 0.5) for j in range(300)]
    found = Source(write("\n".join([name, *cells]), "cp1252"), ReadSettings()).read_all().frame
    assert found.to_dict(as_series=False) == {name: cells}
