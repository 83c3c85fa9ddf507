"""The same table, saved in many ways; and files that must be refused."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import date, datetime

import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from fivefold import InputError, read_table
from fivefold.tables import ReadSettings, limits, parse_table

CLEAN = "city,size,price\nZürich,3,1234.5\nMálaga,4,0.25\nSão Paulo,5,17.5\n"
TABLE = pl.DataFrame(
    {"city": ["Zürich", "Málaga", "São Paulo"], "size": [3, 4, 5], "price": [1234.5, 0.25, 17.5]}
)
LINES = TABLE.write_ndjson()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "points for thousands": GERMAN.replace("1234", "1.234"),
    "spaces for thousands": GERMAN.replace("1234", "1\xa0234"),
    "signs": CLEAN.replace(",3,", ",3%,").replace("17.5", "€17.5").replace("0.25", "0.25 €"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("1234.5", '"1,234.5"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Prices\n\n" + CLEAN,
    "padded title": "Prices,,\nExported:,2024-01-01,\n,,\n" + CLEAN,
    "title with a comma": "Prices, 2024\n" + CLEAN,
    "title with a comma above semicolons": "Prices, 2024\n\n" + GERMAN,
    "excel's hint": "sep=;\n" + GERMAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "separator after data only": CLEAN.replace("5\n", "5,\n"),
    "separator after header only": CLEAN.replace("price", "price,"),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "bom": CLEAN.encode("utf-8-sig"),
    "gzip": gzip.compress(CLEAN.encode()),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "a Mac's zip": zipped({"t/": "", "t/t.csv": GERMAN, "__MACOSX/t/._t.csv": "\0"}),
    "json lines": LINES,
    "json lines from Windows": LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "json lines in utf-16": LINES.encode("utf-16"),
    "json lines of strings": TABLE.cast(pl.String).write_ndjson().strip(),
    "json lines under a comment": f"```jsonl\n// exported today\n{LINES}```",
    "json lines in gzip": gzip.compress(LINES.encode()),
    "an indented json array": json.dumps(TABLE.to_dicts(), indent=2),
    "feather": TABLE.write_ipc(None, compression="lz4").getvalue(),
    "feather in a zip": zipped({"t.feather": TABLE.write_ipc(None).getvalue()}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_table(write, spelling):
    assert_frame_equal(read_table(write(SPELLINGS[spelling])), TABLE)


def workbook(cells, sheets=("data",)):
    """The cells, by their place, in the last sheet."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = [book.add_worksheet(name) for name in sheets][-1]
        for place, row in cells.items():
            sheet.write_row(place, row)
    return buffer.getvalue()


def test_a_workbook_with_a_title_and_a_margin(write):
    rows = {f"B{6 + i}": row for i, row in enumerate(TABLE.rows())}
    path = write(workbook({"B3": ["Prices"], "B5": TABLE.columns} | rows, ("cover", "data")))
    assert_frame_equal(read_table(path), TABLE)
    assert_frame_equal(read_table(path, sheet="Data"), TABLE)
    with pytest.raises(InputError, match="Did you mean 'data'"):
        read_table(path, sheet="dta")


def test_a_workbook_keeps_digits_dates_and_zeros(write):
    rows = [["x", "day", "zip", "n"], [1e-12, date(2024, 3, 4), "01234", 1], [2.5, None, "9", "?"]]
    table = read_table(write(workbook({f"A{i + 1}": row for i, row in enumerate(rows)})))
    assert table.rows() == [(1e-12, date(2024, 3, 4), "01234", 1), (2.5, None, "9", None)]


def test_parquet_is_known_by_its_content(write):
    TABLE.write_parquet(path := write(""))
    assert_frame_equal(read_table(path), TABLE)


@pytest.mark.parametrize("place", [0, 3, 150, 200])
def test_a_row_of_another_width_is_named(write, place):
    rows = ["Title", "", "a,b,c", *["1,2,3"] * 200]
    rows.insert(place + 3, "7,8")
    table = parse_table(write("\n".join(rows)), ReadSettings())
    [notice] = table.notices
    assert notice.code == "short_rows" and f"line {place + 4}." in notice.message
    assert len(table.frame) == 201 and table.frame.row(place) == (7, 8, None)
    with pytest.raises(InputError, match=f"line {place + 4},"):
        read_table(write("\n".join(rows).replace("7,8", "7,8,9,10")))


def test_leading_rows_are_not_taken_for_a_title(write):
    with pytest.raises(InputError, match="cells in line"):
        read_table(write("a,b\n1,2\n3,4,5\n6,7,8\n9,1,2\n"))
    with pytest.warns(UserWarning, match="fewer than 3 cells in line 2"):
        assert read_table(write("a,b,c\nx,y\nu,v,w\nu,v,w\n")).row(0) == ("x", "y", None)


def test_stray_quotes_swallow_no_rows(write):
    text = 'ham\t"Hello\nspam\tWin\nham\tsay "hi" now\nham\tbye\n'
    assert len(read_table(write(text), header=False)) == 4


def test_a_stray_quote_late_in_a_long_file_is_named(write):
    text = "n,note\n" + '1,"a, b"\n' * 130_000 + '2,"open\n3,x\n4,y\n'
    with pytest.raises(InputError, match="Line 130002"):
        read_table(write(text))


def test_apostrophes_are_not_quotes(write):
    assert read_table(write("n,t\n1,'tis so\n2,the dogs'\n"))["t"].to_list() == [
        "'tis so",
        "the dogs'",
    ]


def test_quoted_cells_keep_separators_quotes_and_line_ends(write):
    assert read_table(write('a,b\n1,"x, ""y""\r\nz"\n2,w\n'))["b"][0] == 'x, "y"\nz'


def test_a_stray_zero_byte_makes_no_file_binary(write):
    assert read_table(write("a,b\n1,x\0y\n2,z\n\0\0\0\0")).rows() == [(1, "x\0y"), (2, "z")]


def test_a_late_accent_decides_the_encoding(write):
    text = "a,b\n" + "1,plain\n" * 40_000 + "2,Zürich café\n"
    assert read_table(write(text))["b"][-1] == "Zürich café"


def test_names_are_kept_as_typed_and_made_distinct(write):
    names = ['"a,b"', "x[0]", "<b>", "Имя", "0", "^a.*$", "*", "\x1b[31m", "x[0]", ""]
    table = read_table(write(",".join(names) + "\n" + ",".join("abcdefghij") + "\n"))
    assert table.columns == ["a,b", *names[1:-2], "x[0]_2", "column_10"]
    assert table.row(0) == tuple("abcdefghij")


def test_a_file_without_a_header_keeps_its_first_row(write):
    table = read_table(write("x,y\nu,v\n"), header=False)
    assert table.to_dict(as_series=False) == {"column_1": ["x", "u"], "column_2": ["y", "v"]}


def test_options(write):
    path = write("a~b~c\n1~-200,0~Ж\n2~3,5~Я\n", "koi8-r")
    options = {"separator": "~", "encoding": "koi8-r", "missing": "-200", "drop": "A"}
    assert read_table(path, **options).rows() == [(None, "Ж"), (3.5, "Я")]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"header": "no"}, "header must"),
        ({"separator": "ab"}, "separator must"),
        ({"encoding": "klingon"}, "'klingon'"),
        ({"encoding": "ascii"}, "not ascii"),
        ({"encoding": "hex"}, "'hex'"),
        ({"date_format": "dd/mm"}, "date_format must"),
        ({"kinds": {"city": "colour"}}, "'colour'"),
        ({"kinds": {"city": "number"}}, "No cell of 'city'"),
        ({"kinds": ["city"]}, "kinds must"),
        ({"drop": ["town"]}, "'town'"),
        ({"sep": ";"}, "'sep'"),
    ],
    ids=str,
)
def test_bad_options(write, option, cause):
    with pytest.raises(InputError, match=cause):
        read_table(write(CLEAN), **option)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n1 0 obj", "not a table"),
        (b"<html><table><tr><td>1,5</td></tr></table>", "not a table"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a table"),
        (b'{"a": 1}\n{"a": 2,}\n', "Line 2 .* is not JSON"),
        (b'{"a": 1}\n\n7\n', "Line 3 .* is not an object"),
        (b'{"a": 1}\n{"a": 2', "Line 2 .* never closed"),
        (b"ARROW1\0\0", "Feather"),
        (gzip.compress(CLEAN.encode())[:-9], "gzip"),
        (b"PAR1\0\0\0", "Parquet"),
        (b"PK\x03\x04\0\0", "damaged"),
        (CLEAN + CLEAN, "repeats the header"),
    ],
    ids=range(13),
)
def test_what_is_no_table_is_refused(write, content, cause):
    with pytest.raises(InputError, match=cause):
        read_table(write(content))


def test_what_is_no_file_is_refused(tmp_path):
    causes = {tmp_path: "folder", tmp_path / "absent": "No such", f"file://{tmp_path}": "local"}
    for source, cause in (causes | {3: "not this int"}).items():
        with pytest.raises(InputError, match=cause):
            read_table(source)


@pytest.mark.parametrize("kind", ["csv", "gzip", "parquet"])
@pytest.mark.parametrize(
    "limit", ["rows", "columns", "cells", "characters in a cell", "bytes when unpacked"]
)
def test_limits(write, monkeypatch, kind, limit):
    path = write(SPELLINGS["gzip" if kind == "gzip" else "clean"])
    if kind == "parquet":
        TABLE.write_parquet(path)
    monkeypatch.setitem(limits.SIZE_LIMITS, limit, 2)
    with pytest.raises(InputError, match=f"limit of 2 {limit}"):
        read_table(path)


def test_an_endless_line_is_refused(write):
    with pytest.raises(InputError, match="bytes in a line"):
        read_table(write(gzip.compress(b"0" * 2**20) * 5000))


def test_a_long_shared_string_counts_for_each_use(write, monkeypatch):
    path = write(workbook({f"A{i}": ["x" * 30_000, i] for i in range(1, 100)}))
    monkeypatch.setitem(limits.SIZE_LIMITS, "bytes when unpacked", 1_000_000)
    with pytest.raises(InputError, match="bytes when unpacked"):
        read_table(path)


def test_a_zip_of_two_tables_is_refused(write):
    with pytest.raises(InputError, match=r"'a.csv', 'b.csv'.*Unpack"):
        read_table(write(zipped({"a.csv": CLEAN, "b.csv": CLEAN})))


def test_a_date_beside_a_time_is_one_column(write):
    table = read_table(write("at,n\n2024-03-04,1\n2024-03-05 14:30,2\n"))
    assert table["at"].to_list() == [datetime(2024, 3, 4), datetime(2024, 3, 5, 14, 30)]


def test_spill_into_unnamed_columns_is_left_out(write):
    table = parse_table(
        write("label,text,,\n" + "ham,hi,,\n" * 40 + "spam,win,now,\n"), ReadSettings()
    )
    assert table.frame.columns == ["label", "text", "column_3"]
    assert table.layout.kinds == {"column_3": "ignored"}
    assert [notice.code for notice in table.notices] == ["unnamed"]


def test_the_target_finds_the_header_but_a_label_does_not(write):
    assert (
        len(parse_table(write("Sales,Europe\n\nx,y\n1,a\n2,b\n"), ReadSettings(), "y").frame) == 2
    )
    with pytest.raises(InputError, match="no column 'spam'"):
        parse_table(write("ham,hi\nspam,win\nham,bye\nspam,now\n"), ReadSettings(), "spam")


def test_the_dialect_of_a_wide_file(write):
    header = ";".join(f'"c, {j}"' for j in range(300))
    table = read_table(write(header + ("\n" + ";".join(["1,5"] * 300)) * 3))
    assert table.shape == (3, 300) and set(table.row(0)) == {1.5}


def test_too_many_columns_are_refused(write):
    with pytest.raises(InputError, match="50,000 columns"):
        read_table(write("1," * 200_000 + "\n"))


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "Größe"), ("cp1252", "Año"), ("cp1250", "Množství"), ("cp1251", "Размер")],
)
def test_one_word_above_many_numbers_names_the_code_page(write, encoding, name):
    table = parse_table(write(f"{name},y\n" + "1.5,2\n" * 3000, encoding), ReadSettings())
    assert table.frame.columns == [name, "y"]
    assert table.layout.origin.code_page == encoding.replace("cp", "windows-")


def test_new_rows_are_in_the_fitted_code_page_unless_they_are_unicode(write):
    layout = parse_table(
        write("город,n\n" + "Москва,1\nНовгород,2\n" * 9, "cp1251"), ReadSettings()
    ).layout
    for encoding in ("cp1251", "utf-8"):
        assert layout.load_raw(write("x\nЯ\n", encoding), ["x"]).frame.item() == "Я"


def test_json_lines_keep_ids_and_may_differ_in_keys_and_types(write, monkeypatch):
    monkeypatch.setattr(limits, "BASE_BATCH_BYTES", 30)
    rows = [{"id": 2**62 + 1, "x": 1}, {"x": 2.5, "id": 3}] * 3 + [{"x": "n/a", "late": "a"}]
    expected = [(2**62 + 1, 1, None), (3, 2.5, None)] * 3 + [(None, None, "a")]
    for indent in (None, 1):
        text = "\n".join(json.dumps(row, indent=indent) for row in rows)
        assert read_table(write(text)).rows() == expected


@pytest.mark.parametrize("kind", ["dta", "sav", "xport"])
def test_the_files_of_statistical_programs(write, kind):
    frame = TABLE.with_columns(day=date(2024, 3, 4), sex=pl.Series([1, 2, None]))
    labels = {} if kind == "xport" else {"variable_value_labels": {"sex": {1: "m", 2: "f"}}}
    getattr(pyreadstat, f"write_{kind}")(frame, str(path := write("")), **labels)
    expected = frame.with_columns(sex=pl.Series(["m", "f", None])) if labels else frame
    assert_frame_equal(read_table(path), expected, check_dtypes=False)
    with pytest.raises(InputError, match="Cannot read"):
        read_table(write(path.read_bytes()[:150]))


def test_read_table_warns_of_the_cells_that_it_blanks(write):
    with pytest.warns(UserWarning, match="1 cell of 'x'"):
        table = read_table(write("x,y\n" + "".join(f"{n}.5,a\n" for n in range(40)) + "oops,b\n"))
    assert table["x"].null_count() == 1


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_json_that_is_not_in_rows_is_refused(write, orient):
    with pytest.raises(InputError, match="not rows"):
        read_table(write(TABLE.to_pandas().to_json(orient=orient, indent=1)))


def test_durations_are_refused_for_a_column_of_times_of_day(write):
    layout = parse_table(write("at\n8:28\n9:15\n17:40\n"), ReadSettings()).layout
    assert layout.read(write("at\n08:28:30\n19:11\n"), ["at"]).frame["at"][1] == 69_060
    with pytest.raises(InputError, match="times of day at fit"):
        layout.read(write("at\n19:11\n1:10:10\n"), ["at"])
