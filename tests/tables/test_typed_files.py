"""Workbooks, Parquet files and lazy frames, whose cells have types of their own."""

import io
import re
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from frames import mixed
from pyarrow import parquet

import fivefold as ff
from fivefold.tables import ReadSettings, limits
from fivefold.tables.columnar import _arrow_column_to_series
from fivefold.tables.frames import to_simple_dtype
from fivefold.tables.sources import Source

FORMATS = {date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm"}


def workbook(cells, stray=None, hidden=False):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        lookups = book.add_worksheet() if hidden else None
        sheet = book.add_worksheet()
        if hidden:
            lookups.write_row("A1", ["code", "x"])
            lookups.write_row("A2", [1, "lookup"])
            sheet.activate()
            lookups.hide()
        for i, cell in enumerate(["x", *cells]):
            sheet.write(i, 0, i or "n")
            if str(cell).startswith("#"):
                sheet.write_formula(i, 1, "=f()", None, cell)
            else:
                sheet.write(i, 1, cell, book.add_format({"num_format": FORMATS.get(type(cell), 0)}))
        if stray:
            sheet.write(stray, "oops")
    return buffer.getvalue()


def edited(data, pattern, replacement):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(pattern, replacement, old.read(name)))
    return buffer.getvalue()


def cells_of(source):
    return to_simple_dtype(Source(source, ReadSettings()).read_all().series_by_name["x"]).to_list()


@pytest.mark.parametrize("stray", [None, "K20000"])
def test_a_workbook_keeps_exact_values_beside_a_word(write, stray):
    tiny = [1.234567890123e-12 * k for k in (1, 2, 4)]
    assert ff.read_table(write(workbook([*tiny, "?"], stray)))["x"][:4].to_list() == [*tiny, None]
    times = workbook([time(8, 30), "?", time(0, 0, 5)], stray)
    assert ff.read_table(write(times))["x"][:3].to_list() == [30_600, None, 5]


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        ([1.5, "#NAME?", 2], [1.5, None, 2]),
        (["a", "#REF!", "#N/A"], ["a", None, None]),
        ([date(2024, 3, 4), "#NUM!", "NA"], [date(2024, 3, 4), None, None]),
        ([timedelta(hours=30), "#NULL!", None], [108_000, None, None]),
    ],
)
def test_error_cells_are_missing_with_or_without_their_places(write, cells, meant):
    assert cells_of(write(data := workbook(cells))) == meant
    assert cells_of(write(edited(data, rb'<c r="\w+"', b"<c"))) == meant


def test_a_hidden_sheet_is_read_only_by_name(write):
    path = write(workbook(["shown"], hidden=True))
    assert cells_of(path) == ["shown"]
    assert ff.read_table(path, sheet=0)["x"].to_list() == ["lookup"]


def test_a_far_row_of_cells_without_places(write, capfd):
    far = b'<row r="1048576">' + b"<c><v>1</v></c>" * 2000 + b"</row></sheetData>"
    with pytest.raises(ff.InputError, match="stray cells"):
        cells_of(write(edited(workbook([5, 6]), b"</sheetData>", far)))
    assert capfd.readouterr() == ("", "")
    endless = b"<row>" + b"<c></c>" * 60_000 + b"</row></sheetData>"
    with pytest.raises(ff.InputError, match="50,000 columns"):
        cells_of(write(edited(workbook([5, 6]), b"</sheetData>", endless)))


def test_a_far_cell_is_named_unless_it_is_only_coloured(write):
    with pytest.raises(ff.InputError, match="row 1,048,576 and column 16,384"):
        cells_of(write(workbook([5, 6], "XFD1048576")))
    far = b'<row r="1048576"><c r="XFD1048576" s="1"/></row></sheetData>'
    assert cells_of(write(edited(workbook([5, 6]), b"</sheetData>", far))) == [5, 6]


def test_a_sheet_with_too_many_cells_is_refused(write, monkeypatch):
    monkeypatch.setitem(limits.SIZE_LIMITS, "cells in a sheet", 10)
    with pytest.raises(ff.InputError, match="cells in a sheet"):
        cells_of(write(workbook(range(10))))


NOON = datetime(2024, 1, 1, 12)
ARROW = {
    "offset": (pa.array([NOON, None], pa.timestamp("us", "+05:30")), NOON),
    "unknown zone": (pa.array([NOON, None], pa.timestamp("ms", "tzlocal()")), NOON),
    "wide decimal": (pa.array([Decimal("1.5"), None], pa.decimal256(50, 2)), 1.5),
    "wide integer": (pa.array([Decimal(7), None], pa.decimal256(50, 0)), 7),
    "narrow decimal": (pa.array([Decimal("1.5"), None], pa.decimal32(5, 2)), 1.5),
    "half": (pa.array([0.5, None]).cast(pa.float16()), 0.5),
    "time": (pa.array([5, None], pa.time32("s")), 5),
    "duration": (pa.array([5, None], pa.duration("s")), 5),
    "list view": (pa.array([[1, 2], None], pa.list_view(pa.int8())), "[1, 2]"),
    "nested": (pa.array([{"a": None}, None], pa.struct({"a": pa.decimal256(50)})), "{'a': None}"),
    "dictionary": (pa.array([NOON, None], pa.timestamp("s", "-03:30")).dictionary_encode(), NOON),
    "extension": (pa.array(["{}", None], pa.json_()), "{}"),
    "bytes": (pa.array([b"a", None]), "a"),
    "uuid": (pa.array([UUID(int=255).bytes, None], pa.uuid()), str(UUID(int=255))),
    "decimals": (pa.array([[Decimal("1.5")], None]), "[1.5]"),
    "nothing": (pa.array([None, None], pa.string()), None),
}


@pytest.mark.parametrize("kind", ARROW)
def test_every_arrow_type_in_parquet_and_in_pandas(write, kind):
    array, first = ARROW[kind]
    parquet.write_table(pa.table({"x": array}), path := write(""))
    for source in (path, pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(array)})):
        assert cells_of(source) == [first, None]


def test_a_long_string_that_rows_share_is_refused_before_it_is_copied(write):
    shared = pa.DictionaryArray.from_arrays([0] * 20_000, ["x" * 500_000])
    parquet.write_table(pa.table({"x": shared}), path := write(""), store_schema=False)
    with pytest.raises(ff.InputError, match="bytes when unpacked"):
        cells_of(path)


def test_stamps_of_96_bits_do_not_wrap_round(write):
    stamps = [datetime(9999, 12, 31), datetime(1500, 1, 1, 12), NOON]
    table = pa.table({"x": stamps})
    parquet.write_table(table, path := write(""), use_deprecated_int96_timestamps=True)
    assert cells_of(path) == stamps


@pytest.mark.parametrize("empty", [0, 1])
@pytest.mark.parametrize("rows", [0, 2])
def test_a_file_whose_column_is_empty_does_not_set_its_type(tmp_path, empty, rows):
    parts = [pl.DataFrame({"x": [NOON]})]
    parts.insert(empty, pl.DataFrame({"x": [None] * rows}, {"x": pl.Float64}))
    for number, part in enumerate(parts):
        part.write_parquet(tmp_path / f"{number}.parquet")
    assert ff.read_table(tmp_path)["x"].drop_nulls().to_list() == [NOON]
    pl.DataFrame({"x": [1.5]}).write_parquet(tmp_path / "2.parquet")
    with pytest.raises(ff.InputError, match=r"'x' is Datetime.* and then Float64"):
        ff.read_table(tmp_path)


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"])
def test_a_folder_with_superseded_files_is_refused_and_so_is_a_part_of_it(tmp_path, log):
    for folder in (part := tmp_path / "_year=2024", (tmp_path / log).parent):
        folder.mkdir()
    pl.DataFrame({"x": [1]}).write_parquet(part / "0.parquet")
    (tmp_path / log).touch()
    for given in (tmp_path, part):
        with pytest.raises(ff.InputError, match="deleted or replaced"):
            ff.read_table(given)


@pytest.mark.parametrize("saved", ["pandas", "polars", "parquet", "numbers"])
def test_the_classes_of_an_ordered_target_keep_their_order(write, saved):
    frame, order = mixed("multiclass", 90).to_pandas()[["a", "y"]], ["top", "low", "middle"]
    frame["y"] = pd.Categorical(frame["y"], ["unused", *order], ordered=True)
    if saved == "numbers":
        frame["y"] = frame["y"].cat.rename_categories([0, *(order := [30, 10, 20])])
    frame.to_parquet(path := write(""))
    enum = pl.from_pandas(frame.astype({"y": str})).cast({"y": pl.Enum(map(str, order))})
    source = {"polars": enum, "parquet": path}.get(saved, frame)
    model = ff.fit(source, "y", trials=1, folds=2, families="linear")
    assert model.classes == order
    likeliest = [order[k] for k in model.predict_proba(frame).argmax(axis=1)]
    assert model.predict(frame).tolist() == likeliest and (frame["y"] == likeliest).mean() > 0.6


def test_a_lazy_frame_is_taken():
    frame, options = mixed("regression", 80), {"trials": 1, "families": ["linear"]}
    eager, lazy = (ff.fit(source, "y", **options) for source in (frame, frame.lazy()))
    assert lazy.predict(frame.lazy()).tolist() == eager.predict(frame).tolist()
    X = frame.select(pl.col("a", "b"))
    model = ff.AutoRegressor(**options).fit(X.lazy(), frame["y"])
    assert model.predict(X.lazy()).tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("known", [False, True])
def test_periods_that_pandas_saved_are_their_first_days(write, known):
    spans = ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h", "min"]
    frame = pd.DataFrame({f: pd.period_range("1969-12-31", periods=3, freq=f) for f in spans})
    frame.iloc[1] = None
    if known:
        found = ff.read_table(write(frame.to_parquet()))
    else:  # as the columns come in a process that has not imported pandas
        columns = {}
        for name, column in frame.items():
            about = {"name": "pandas.period", "metadata": f'{{"freq": "{column.array.freqstr}"}}'}
            field = pa.field(
                name, "int64", metadata={f"ARROW:extension:{k}": about[k] for k in about}
            )
            columns[name] = _arrow_column_to_series(
                pa.chunked_array([pa.array(column).storage]), field
            )
        found = pl.DataFrame(columns)
    assert found.equals(ff.read_table(frame))


def test_a_date_of_infinity_is_the_last_day(write):
    days, saved = pa.array([0, 1, 2, -(2**31) + 1, 2**31 - 1], pa.date32()), io.BytesIO()
    stamps = pa.array([0, 1, 2, 3, 2**63 - 1], pa.timestamp("us"))
    parquet.write_table(pa.table({"until": days, "at": stamps, "y": range(5)}), saved)
    found = ff.read_table(write(saved.getvalue()))
    assert found["until"].to_list()[3:] == [date.min, date.max]
    assert found["at"][4] == datetime.max


def test_a_file_whose_column_is_all_nan_does_not_set_its_type(tmp_path):
    pl.DataFrame({"day": [float("nan")]}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"day": [date(2024, 3, 1)]}).write_parquet(tmp_path / "2.parquet")
    assert ff.read_table(tmp_path)["day"].to_list() == [None, date(2024, 3, 1)]


def test_the_months_and_quarters_of_stata_are_dates(write):
    days, saved = pd.to_datetime(["1959-10-01", None, "2024-04-01"]), io.BytesIO()
    pd.DataFrame({"m": days, "q": days}).to_stata(saved, convert_dates={"m": "tm", "q": "tq"})
    found = ff.read_table(write(saved.getvalue()))
    assert found["m"].to_list() == [date(1959, 10, 1), None, date(2024, 4, 1)] == list(found["q"])
