"""What is written is read back, and anything else is read or refused."""

import contextlib
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from internals import target_in, target_notices
from polars.testing import assert_frame_equal

from fivefold import InputError, read_table
from fivefold.checks.copies import join_copies
from fivefold.cli.writing import to_csv
from fivefold.tables import Reading, Schema, read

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
    path = write(to_csv(frame))
    if form == "parquet":
        frame.write_parquet(path)
    elif form != "ours":
        frame.write_csv(path, separator=form)
    assert_frame_equal(read_table(path), frame, check_exact=True)


def encode_or_refuse(source, target):
    with contextlib.suppress(InputError):
        table = read(source, Reading(), target)
        name = table.column(target)
        learned, task = target_in(table, name)
        y = learned.values(table)
        kept = np.flatnonzero(~np.isnan(y))
        train = table.take(kept)
        schema, _ = Schema.learn(train, [name])
        rows, _ = schema.rows(train)
        join_copies(train, kept, y[kept], [name])
        target_notices(learned, task, rows, y[kept])
        again, _ = schema.rows(table.layout.read(source, schema.sources))
        np.testing.assert_array_equal(again.values[kept].shape, rows.values.shape)
        plain = rows.positions("number", "date", "category")
        np.testing.assert_array_equal(again.values[kept][:, plain], rows.values[:, plain])
        assert not (np.abs(rows.values) > 1e38).any()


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
    encode_or_refuse(pd.DataFrame(columns), 0)


@quick
@given(st.text("ab1.,;\t\"'\n\r \\é", max_size=40).map(str.encode) | st.binary(max_size=30))
def test_any_small_file_is_encoded_or_refused(write, content):
    encode_or_refuse(write(b"x,y\n1,a\n2,b\n" + content), "y")
    encode_or_refuse(write(content), "a")


def test_formulas_stay_text_and_labels_stay_as_they_are():
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    safe = ["-1", "+", "-", "-1.5e3", "a=b", "<=50K"]
    frame = pl.DataFrame({"=name": risky + safe, "n": [-1.5] * 12})
    lines = to_csv(frame).decode().splitlines()
    assert lines == ["'=name,n"] + [f"{cell},-1.5" for cell in ["'" + r for r in risky] + safe]
