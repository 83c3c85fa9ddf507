"""Rows as Python objects give what a frame of the same cells gives, warnings and errors too."""

import pickle
import warnings
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import FORMAT_1, PENGUINS
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fivefold as ff
from fivefold import tables
from fivefold.runtime.pipeline import Pipeline
from fivefold.tables.cells.reader import _READER_CLASSES

N = 60
rng = np.random.default_rng(0)
U = rng.uniform(0, 1, N).tolist()
WORDS = ["the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog", "at", "night"]
MODES = ["bus", "tram", "walk", "bike"]
COLUMNS = {
    "float": U,
    "count": [int(50 * u) for u in U],
    "written": [f"{90 * u:.2f}" for u in U],
    "comma": [f"{90 * u:.2f}".replace(".", ",") for u in U],
    "percent": [f"{90 * u:.1f}%" for u in U],
    "money": [f"${9000 * u:,.2f}" for u in U],
    "level": [MODES[i % 4] for i in range(N)],
    "lost": [["None", "Brick", "Stone"][i % 3] for i in range(N)],
    "code": [1 + i % 3 for i in range(N)],
    "flag": [u > 0.5 for u in U],
    "note": [" ".join(rng.choice(WORDS, 12)) for _ in U],
    "day": [date(2024, 1 + i % 12, 1 + i % 28) for i in range(N)],
    "day first": [f"{1 + i % 28:02}/{1 + i % 12:02}/2023" for i in range(N)],
    "zoned": [f"2024-03-{1 + i % 28:02}T10:30:00+0{i % 3}:00" for i in range(N)],
    "serial date": [45000 + 7 * i % 50 for i in range(N)],
    "clock": [f"{1 + i % 12}:{i % 60:02} {'ap'[i % 2]}m" for i in range(N)],
    "mass": [f"{900 * u:.1f} kg" for u in U],
    "trip": [f"{int(40 * u)}h {int(2400 * u) % 60}m" for u in U],
    "lead": ["<0.2" if u < 0.2 else f"{u:.2f}" for u in U],
    "modes": [";".join(rng.choice(MODES, 1 + i % 3, replace=False)) for i in range(N)],
    "where": [f"({50 * u:.2f}, {rng.normal():.2f})" for u in U],
    "phone": [f"{rng.choice(MODES)},M{rng.integers(20)},{64 * (i % 4)}GB" for i in range(N)],
}
AWKWARD = [
    *(None, np.nan, pd.NA, "", " ", "NA", "None", "?", -1, "-1", -1.0, 0, 1, 2.0, 2.5, "2", "007"),
    *(True, np.True_, "yes", "true", np.inf, 1e39, 10**30, 10**400, np.float32(0.1), np.int64(3)),
    *("1.234", "1,234", "1,5", "1e3", "12%", Decimal("1.5"), " BUS ", "Bus", "tube", "é\ud800"),
    *("2024-02-29", "2023-02-29", "2024-03-04 10:30", "2024-03-04T23:59:59", "2024-03-04 24:00"),
    *(date(1950, 5, 6), datetime(2024, 1, 2, 3, 4, 5), datetime(2024, 1, 2, tzinfo=UTC), [1, 2]),
]


def outcome(read, source):
    """All that a caller could notice."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            rows = read(source)
        except ff.InputError as error:
            return str(error)
    values = np.where(np.isnan(rows.values), None, rows.values)
    for j in rows.column_positions("text"):
        values[:, j] = rows.text_column(j)
    return values.tolist(), [str(warning.message) for warning in caught]


def assert_read_as_a_frame(pipeline, rows, sound=True):
    found = outcome(pipeline.read_rows, rows)
    assert found == outcome(pipeline.read_rows, pd.DataFrame(rows, dtype=object))
    if sound:
        assert not isinstance(found, str) and len(found[0]) == len(rows), found


def pipeline_of(path, names, **options):
    pl.DataFrame({name: COLUMNS[name] for name in names}).write_csv(path)
    kinds = {"code": "category", "note": "text"}
    kinds = {name: kind for name, kind in kinds.items() if name in names}
    table = tables.parse_table(path, tables.ReadSettings(kinds=kinds, **options))
    return Pipeline(table.layout, tables.Schema.learn(table, ())[0], None, None)


@pytest.fixture(scope="module")
def pipelines(tmp_path_factory):
    """Small ones, so that an example is quick; and in each, numbers that may sway one another."""
    path, names = tmp_path_factory.mktemp("records") / "table.csv", list(COLUMNS)
    groups = [names[:6], names[6:12], *(["written", name] for name in names[12:])]
    serial = pipeline_of(path, ["serial date"], date_format="excel")
    marked = pipeline_of(path, ["count", "level", "code", "note", "day"], missing=["-1", "bus"])
    return [*(pipeline_of(path, group) for group in groups), serial, marked]


def test_every_reader_is_tried(pipelines):
    used = {type(p.layout.readers[name]) for p in pipelines for name in p.schema.source_columns}
    assert used >= {sort for sort in _READER_CLASSES if sort.__module__.startswith("fivefold")}


@settings(max_examples=50)
@given(st.data())
def test_rows_are_read_as_a_frame_is(pipelines, data):
    pipeline = data.draw(st.sampled_from(pipelines[:2] * 4 + pipelines))
    names = pipeline.schema.source_columns
    picks = data.draw(st.lists(st.integers(0, N - 1), min_size=1, max_size=3))
    rows = [{name: COLUMNS[name][i] for name in names} for i in picks]
    cells = st.sampled_from(AWKWARD) | st.floats() | st.integers() | st.text(max_size=4)
    changes = st.tuples(st.sampled_from(range(len(rows))), st.sampled_from(names), cells)
    changed = data.draw(st.lists(changes, max_size=3))
    for i, name, cell in changed:
        rows[i][name] = cell
    assert_read_as_a_frame(pipeline, rows, sound=not changed)


def test_every_cell_that_takes_a_shortcut_is_read_as_in_a_frame(pipelines):
    for pipeline in (*pipelines[:2], pipelines[-1]):
        shortcuts = pipeline._record_reader.cell_parsers
        assert any(shortcut(cell) is not None for _, shortcut in shortcuts for cell in AWKWARD)
        for name, shortcut in shortcuts:
            for cell in (cell for cell in AWKWARD if shortcut(cell) is not None):
                rows, notices = pipeline._record_reader._parse_by_slow_path({name: [cell]}, {name})
                is_text = rows.columns[0].kind == "text"
                value = (rows.text_column(0)[0] or np.nan) if is_text else rows.values[0, 0]
                assert notices == [], (name, cell)
                assert_array_equal(shortcut(cell), value, f"{name}: {cell!r}")


@pytest.mark.parametrize("name", ["blend", "ngrams", "dense_text", "rates"])
def test_a_model_of_format_1_reads_rows_as_a_frame(name):
    pipeline = ff.load(FORMAT_1 / f"{name}.ff")._pipeline
    path = FORMAT_1 / ("table.csv" if name == "blend" else "shops.csv")
    for typed in (True, False):
        rows = pl.read_csv(path, infer_schema=typed)[:4].to_dicts()
        for some in (rows, rows[:1]):
            assert_read_as_a_frame(pipeline, some)


@pytest.fixture(scope="module")
def model():
    return ff.fit(PENGUINS, "body_mass_g", trials=1, families=["linear"], folds=2)


@pytest.fixture(scope="module")
def frame():
    return pd.read_csv(PENGUINS).dropna()[:5]


def test_every_method_takes_every_form(model, frame):
    rows = frame.to_dict("records")
    for many in (rows, tuple(rows), frame.to_dict("list"), frame.to_dict("series")):
        assert_allclose(model.predict(many), model.predict(frame))
    for one in (
        rows[2],
        frame.iloc[2],
        [frame.iloc[2]],
        {k.upper(): v for k, v in rows[2].items()},
    ):
        assert_allclose(model.predict(one), model.predict(frame)[2:3])
    assert_allclose(model.predict_interval(rows), model.predict_interval(frame))
    assert_allclose(model.explain(rows[0]), model.explain(frame[:1]))
    assert model.evaluate(rows, training_rows=True) == model.evaluate(frame, training_rows=True)
    assert ff.compare(model, model, rows, training_rows=True)["rmse"]["value"] == 0
    assert model.predict([]).shape == (0,)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(rows), model.predict(rows))


def test_plain_rows_touch_no_frame(model, frame, monkeypatch):
    row, expected = frame.iloc[0].to_dict(), model.predict(frame[:1])
    monkeypatch.setattr(pl.Series, "__init__", None)
    monkeypatch.setattr(pl.DataFrame, "__init__", None)
    assert_allclose(model.predict(row), expected)


def test_an_exposure_is_read_and_checked():
    table = pl.DataFrame({"x": U, "years": [1 + u for u in U[::-1]], "y": COLUMNS["count"]})
    model = ff.fit(table, "y", exposure="years", trials=1, families=["linear"], folds=2)
    assert_allclose(model.predict(table[:3].to_dicts()), model.predict(table[:3]))
    with pytest.raises(ff.InputError, match=r"exposure 'years' is -1\.0 in row 1"):
        model.predict({"x": 0.5, "years": -1})


def test_bad_rows_are_refused_with_the_cause(model, frame):
    row = frame.iloc[0].to_dict()
    lacking = {name: cell for name, cell in row.items() if name != "island"}
    causes = [
        (lacking, "no column 'island'"),
        ({}, "no column 'species'"),
        ([row, lacking], "Row 2 has no 'island'"),
        ([row, [1, 2]], "Row 2 is not a dict"),
        (frame.to_dict("list") | {"island": ["Dream"]}, "'island' has 1"),
        (frame.to_dict(), "dict of dicts"),
    ]
    for rows, cause in causes:
        with pytest.raises(ff.InputError, match=cause):
            model.predict(rows)


def test_a_warning_points_at_the_caller(model, frame):
    with pytest.warns(UserWarning, match="unseen in training") as caught:
        model.predict(frame.iloc[0].to_dict() | {"island": "Atlantis"})
    assert caught[0].filename == __file__
