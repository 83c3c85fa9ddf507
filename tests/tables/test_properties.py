"""What is written is read back, and anything else is read or refused."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from internals import target_in, target_notices
from polars.testing import assert_frame_equal

from fivefold import InputError, read_table
from fivefold.checks.duplicates import group_duplicate_rows
from fivefold.cli.table_writers import frame_to_csv_bytes
from fivefold.tables import ReadSettings, Schema, parse_table

quick = settings(
    derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
WORDS = st.text("abé Ж,;\t\"'|\n", max_size=6).map(lambda middle: f"w{middle}z")
CELLS = [
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.booleans(),
    st.dates(date(1, 1, 1)),
    st.datetimes(datetime(1900, 1, 1)).filter(lambda moment: moment.hour),
    WORDS,
]


@st.composite
def frames(draw):
    rows = draw(st.integers(1, 6))
    columns = {"n": list(range(rows))}
    for name in draw(st.lists(WORDS, min_size=1, max_size=4, unique=True)):
        cells = draw(st.sampled_from(CELLS))
        columns[name] = [draw(cells), *(draw(st.none() | cells) for _ in range(rows - 1))]
    return pl.DataFrame(columns)


@quick
@given(frames(), st.sampled_from([",", ";", "\t", "ours", "parquet"]))
def test_a_table_written_and_read_back_is_the_same(write, frame, form):
    path = write(frame_to_csv_bytes(frame))
    if form == "parquet":
        frame.write_parquet(path)
    elif form != "ours":
        frame.write_csv(path, separator=form)
    assert_frame_equal(read_table(path), frame, check_exact=True)


def encoded(source, target):
    """The table, once its rows have been encoded for a fit and then alike as new rows."""
    table = parse_table(source, ReadSettings(), target)
    name = table.find_column_name(target)
    learned, task = target_in(table, name)
    y = learned.values(table)
    kept = np.flatnonzero(~np.isnan(y))
    train = table.take(kept)
    schema, _ = Schema.learn(train, [name])
    rows, _ = schema.to_rows(train)
    group_duplicate_rows(train, kept, y[kept], [name])
    target_notices(learned, task, rows, y[kept])
    again, _ = schema.to_rows(table.layout.read(source, schema.source_columns))
    assert again.values[kept].shape == rows.values.shape and rows.values.size
    plain = rows.column_positions("number", "date", "category")
    np.testing.assert_array_equal(again.values[kept][:, plain], rows.values[:, plain])
    assert not (np.abs(rows.values) > 1e38).any()
    return table.frame


ODD = st.sampled_from(["", "NA", "1,5", "1,234", "01", "3/4/2024", "12%", "1:30", "true", pd.NA])
ANYTHING = [*CELLS, st.floats(), st.integers(), st.text(max_size=4), st.timedeltas(), ODD]


@quick
@given(st.data())
def test_any_small_frame_is_encoded_or_refused(data):
    rows, columns = data.draw(st.integers(0, 24)), {}
    for name in range(3):
        cells = st.one_of(data.draw(st.lists(st.sampled_from(ANYTHING), min_size=1, max_size=2)))
        columns[name] = pd.Series(
            data.draw(st.lists(cells, min_size=rows, max_size=rows)), dtype=object
        )
    x, y = np.sin(np.arange(rows)), ["ab"[row % 2] for row in range(rows)]
    frame, target = pd.DataFrame(columns | {"x": x, "y": y}), data.draw(st.sampled_from([0, "y"]))
    try:
        found = encoded(frame, target)
    except InputError as error:
        # Only an odd target, or a column that can be read in two ways, is a reason.
        two_ways = ("1,234", "3/4/2024")
        blamed = {name for name in columns if frame[name].map(str).isin(two_ways).any()}
        blamed |= {target} - {"y"}
        assert rows < 2 or any(f"'{name}'" in str(error) for name in blamed)
    else:
        assert (found["x"].to_list(), found["y"].to_list()) == (x.tolist(), y)


def test_true_among_numbers_is_missing_at_the_fit_and_in_new_rows():
    cells = pd.Series([*np.arange(22) / 2, "true"])
    assert encoded(pd.DataFrame({"x": cells, "y": np.arange(23) % 2}), "y")["x"][-1] is None


JUNK = st.text("ab1.,;\t\"'\n\r \\é", max_size=40).map(str.encode) | st.binary(max_size=30)


@quick
@given(st.lists(st.sampled_from("ab"), max_size=4), JUNK)
@example(["b", "a"], b"")
def test_sound_rows_are_kept_unless_what_follows_them_is_refused(write, more, junk):
    labels = ["a", "b", *more]
    sound = "x,y\n" + "".join(f"{row}.5,{label}\n" for row, label in enumerate(labels))
    try:
        found = encoded(write(sound.encode() + junk), "y")
    except InputError:
        assert junk.strip()
    else:
        first = [(float(x), y) for x, y in found[: len(labels), ["x", "y"]].rows()]
        assert first == [(row + 0.5, label) for row, label in enumerate(labels)]


@quick
@given(JUNK)
@example(b"a,b\n1,a\n")
def test_any_small_file_is_read_alike_as_new_rows_or_refused_by_name(write, junk):
    path = write(junk)
    try:
        table = parse_table(path, ReadSettings())
    except InputError as error:
        assert path.name in str(error) and not junk.startswith(b"a,b\n1,a\n")
    else:
        assert table.frame.width and len(table.frame) <= len(junk.splitlines())
        if table.frame.width > 1:  # the next test has one column
            assert_frame_equal(table.layout.read(path, table.frame.columns).frame, table.frame)


def test_a_file_of_one_column_is_read_alike_at_the_fit_and_as_new_rows(write):
    """A lone column can only be the target, whose name then helps to find the separator."""
    table = parse_table(path := write("modes\nbus;\nwalk;\n"), ReadSettings(), "modes")
    assert table.frame["modes"].to_list() == ["bus;", "walk;"]
    assert_frame_equal(table.layout.read(path, ["modes"]).frame, table.frame)

    layout = parse_table(write("1\n2\n"), ReadSettings(), "1").layout
    with pytest.raises(InputError, match="2 cells in line 2"):
        parse_table(path := write("1\n;1"), ReadSettings(), "1")
    with pytest.raises(InputError, match="2 cells in line 2"):
        layout.read(path, ["1"])


def test_formulas_stay_text_and_labels_stay_as_they_are():
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    safe = ["-1", "+", "-", "-1.5e3", "a=b", "<=50K"]
    frame = pl.DataFrame({"=name": risky + safe, "n": [-1.5] * 12})
    lines = frame_to_csv_bytes(frame).decode().splitlines()
    assert lines == ["'=name,n"] + [f"{cell},-1.5" for cell in ["'" + r for r in risky] + safe]
