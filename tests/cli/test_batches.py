"""`predict` in batches of a few rows gives what the whole table gives."""

import gzip
import io
import os
import warnings
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from frames import FORMAT_1, mixed
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import fivefold as ff
from fivefold.errors import InputError
from fivefold.model.batch_prediction import PredictionRequest
from fivefold.model.reasons import most_influential_words
from fivefold.tables import ReadSettings, limits, parse_table
from fivefold.tables.batches import read_batches

QUICK = {"trials": 1, "families": ["linear"], "folds": 2, "threads": 1}


@cache
def fitted(task="binary"):
    return ff.fit(mixed(task), "y", **QUICK)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("fivefold.tables.limits.BASE_BATCH_BYTES", 2048)
    monkeypatch.setattr("fivefold.tables.batches._PREDICTION_BLOCK_ROWS", 32)


def outcome(work):
    """The frame and the warnings; or the error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return work(), [str(warning.message) for warning in caught]
        except InputError as error:
            return None, [str(error)]


def whole_answers(model, path):
    rows = model._parse_rows(path)
    return pl.DataFrame(
        model._output_values_by_column(rows, model._pipeline.raw_predictions(rows), None, None)
    )


def as_if_whole(model, path):
    """Holds the batches to the whole table, and gives what was said."""
    parts, said = outcome(lambda: list(PredictionRequest(model).output_batches(path)))
    whole, expected = outcome(lambda: whole_answers(model, path))
    assert said == expected
    if whole is not None:
        assert len(parts) > 1
        assert_frame_equal(pl.concat(parts), whole, abs_tol=1e-6)
    return " ".join(said)


def typed(**changes):
    """300 new rows as strings. A change is a function of a row's number and its cell."""
    frame = mixed(seed=1).cast(pl.String)
    cells = {name: map(change, range(300), frame[name]) for name, change in changes.items()}
    return frame.with_columns(pl.Series(name, list(c), pl.String) for name, c in cells.items())


def day_first(row, cell):
    return f"{25 if row == 299 else row % 12 + 1:02}/03/2021"


CELLS = {
    "clean": ({}, ""),
    "unseen": (
        {"till": lambda i, c: c if i % 50 else "new", "colour": lambda i, c: c if i < 298 else "x"},
        "8 cells of 'colour', 'till'",
    ),
    "unreadable": (
        {"b": lambda i, c: c if i % 100 else "1 o 2", "a": lambda i, c: c if i != 250 else "oops"},
        "4 cells of 'a', 'b' held something shaped like 'xxxx'",
    ),
    "infinite": ({"a": lambda i, c: c if i % 150 else "inf"}, "2 cells of 'a' held infinity"),
    "empty": ({"b": lambda i, c: None}, "Every cell of 'b'"),
    "empty for long": ({"b": lambda i, c: None if i < 290 else c}, ""),
    "a few far": ({"a": lambda i, c: "50" if i < 10 else c}, ""),
    "many far": ({"a": lambda i, c: "50" if i % 10 == 0 else c}, "far outside"),
    "small": ({"a": lambda i, c: f"{float(c) / 1000:.6f}"}, "larger or smaller"),
    "the last date proves the order": ({"due": day_first}, ""),
    "no date proves it": ({"due": lambda i, c: day_first(0, c)}, "day or the month first"),
    "a late comma": ({"a": lambda i, c: "1,250" if i < 299 else "1,5"}, "decimal or between"),
    "one percent sign": ({"a": lambda i, c: c if i else "1%"}, "% signs"),
}


@pytest.mark.parametrize(("changes", "words"), CELLS.values(), ids=CELLS)
def test_cells_are_read_and_warned_of_as_in_the_whole_table(tmp_path, changes, words):
    typed(**changes).write_csv(path := tmp_path / "new.csv")
    said = as_if_whole(fitted(), path)
    assert words in said and bool(said) == bool(words)


def with_line(text, number, line):
    lines = text.split("\n")
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]])


FILES = {
    "gzip": (lambda text: gzip.compress(text.encode()), ""),
    "cut gzip": (lambda text: gzip.compress(text.encode())[:-99], "cut-off gzip"),
    "UTF-16": (lambda text: text.replace("\n", "\r\n").encode("utf-16"), ""),
    "old Mac": (lambda text: text.replace("\n", "\r").encode("utf-8-sig") + b"\x1a", ""),
    "late accent": (lambda t: (t + "1,1,red,s1,2020-01-01,très sûr\n" * 3).encode("cp1252"), ""),
    "German": (lambda text: ("Titel\n\n" + text.replace(",", ";").replace(".", ",")).encode(), ""),
    "lines in cells": (lambda text: text.replace(",no", ',"n\n\n,""o""\n"').encode(), ""),
    "short": (
        lambda text: with_line(with_line(text, 200, "1,2"), 280, "1").encode(),
        "line 200 and 1 more",
    ),
    "long": (lambda text: with_line(text, 250, "1,2,3,4,5,6,7").encode(), "in line 250"),
    "open quote": (
        lambda text: with_line(text.replace(",no", ',"n,o"'), 250, '"1,2').encode(),
        "Line 250",
    ),
    "header again": (lambda text: with_line(text, 250, text.split()[0]).encode(), "row 249"),
}


@pytest.mark.parametrize(("saved", "words"), FILES.values(), ids=FILES)
def test_a_file_is_read_or_refused_as_it_is_whole(tmp_path, saved, words):
    (path := tmp_path / "new.csv").write_bytes(saved(typed().write_csv()))
    said = as_if_whole(fitted(), path)
    assert words in said and bool(said) == bool(words)


WELL_QUOTED = {'"a\nb"': "a\nb", '"a""b"': 'a"b', '"a,b"': "a,b", "a": "a", "": None, "é": "é"}


@settings(max_examples=25)
@given(st.lists(st.sampled_from([*WELL_QUOTED, ' "a"', '"a\\"b"', '"a'])), st.integers(0, 40))
@example([*WELL_QUOTED], 0)
@example(['"a\\"b"', ' "a"'], 0)
@example(['"a""b"', '"a""b"', '"a', '"a\nb"'], 0)
def test_any_quoting_gives_the_cells_of_the_whole_file(tmp_path_factory, cells, clean):
    path = tmp_path_factory.mktemp("quotes") / "new.csv"
    path.write_text("x,note\n1,a\n2,b\n")
    layout = parse_table(path, ReadSettings(encoding="utf-8"), "x").layout
    lines = (f"{row},{cell}\n" for row, cell in enumerate(["a"] * (20 + clean) + cells))
    path.write_text("x,note\n" + "".join(lines), "utf-8")
    whole = outcome(lambda: layout.load_raw(path, ["x"]).frame.select("note").rows())
    with patch.object(limits, "BASE_BATCH_BYTES", 40):
        parts = outcome(
            lambda: [
                b.passthrough_columns.rows() for b in read_batches(path, layout, ["x"], ["note"])
            ]
        )
    assert (parts[0] and [row for part in parts[0] for row in part]) == whole[0]
    if "has a quoted cell, but an earlier line" in "".join(parts[1]):
        # A later batch cannot name the line of the stray quote, as the whole file's error does.
        assert "has a quote that is not closed where its cell ends" in "".join(whole[1])
    else:
        assert parts[1] == whole[1]
    if set(cells) <= WELL_QUOTED.keys():
        assert whole == ([("a",)] * (20 + clean) + [(WELL_QUOTED[cell],) for cell in cells], [])


@pytest.mark.parametrize("header", [False, True])
def test_a_file_without_a_header_and_an_exposure(tmp_path, header):
    frame = mixed("regression").with_columns(years=pl.col("a").abs() + 1)
    frame.columns = [f"column_{j + 1}" for j in range(frame.width)]
    frame.write_csv(path := tmp_path / "rows.csv", include_header=False)
    model = ff.fit(path, "column_6", header=False, exposure="column_7", **QUICK)
    frame.drop("column_6").write_csv(path, include_header=header)
    assert as_if_whole(model, path) == ""
    frame[250, "column_7"] = -1
    frame.write_csv(path, include_header=header)
    assert "in row 251" in as_if_whole(model, path)


def test_a_model_of_format_1(monkeypatch):
    monkeypatch.setattr("fivefold.tables.limits.BASE_BATCH_BYTES", 512)
    assert as_if_whole(ff.load(FORMAT_1 / "trees.ff"), FORMAT_1 / "table.csv") == ""


@pytest.fixture
def model(tmp_path):
    fitted().save(tmp_path / "model.ff")
    return fitted()


def test_a_folder_of_parquet_is_read_in_order_with_its_partitions(run, model):
    frame = mixed(seed=1).sort("colour").with_row_index("id")
    for (colour,), rows in frame.group_by("colour"):
        os.makedirs(folder := f"rows/colour={colour}")
        for number, part in enumerate(rows.drop("colour").iter_slices(9)):
            part = part.cast({"id": pl.Float64}) if colour == "red" else part
            part.select(part.columns[:: 1 if number % 2 else -1]).write_parquet(
                f"{folder}/part.{number}.parquet"
            )
    Path("rows/_SUCCESS").touch()
    Path("rows/more.csv").write_text("a\n1\n")
    code, _, errors = run("predict", "model.ff", "rows", "--keep", "id", "--out", "p.parquet")
    assert code == 0 and errors.count("more.csv") == 1 and "Wrote 300 rows" in errors
    written = pl.read_parquet("p.parquet")
    assert written["id"].to_list() == list(range(300))
    assert_allclose(written["p_yes"], model.predict_proba(frame)[:, 1], atol=1e-6)

    assert "part of the table" in run("predict", "model.ff", "rows", "--out", "rows/p.parquet")[2]
    frame.drop("b").write_parquet("rows/last.parquet")
    assert "last.parquet has the column 'b'" in run("predict", "model.ff", "rows")[2]
    Path("rows/last.parquet").write_bytes(b"")
    assert "last.parquet is a damaged" in run("predict", "model.ff", "rows")[2]
    os.mkdir("none")
    assert "no Parquet file" in run("predict", "model.ff", "none")[2]


def test_a_table_with_no_rows_gives_only_the_columns(run, model):
    mixed()[:0].write_parquet("new.parquet")
    Path("new.csv").write_text(mixed()[:0].write_csv() + "\n" * 5000)
    for name in ("new.parquet", "new.csv"):
        assert run("predict", "model.ff", name) == (0, "prediction,p_no,p_yes\n", "")
    assert run("predict", "model.ff", "new.csv", "--top", 3, "--reasons", 1)[0] == 0


@pytest.mark.parametrize("out", [[], ["--out", "p.csv", "--force"], ["--out", "p.parquet"]])
def test_a_failure_part_way_writes_nothing(run, model, monkeypatch, out):
    def failing(self, batch):
        if batch.first_row_position > 100:
            raise InputError("The disk has gone.")
        return answer(self, batch)

    answer = PredictionRequest._batch_output_and_warnings
    monkeypatch.setattr(PredictionRequest, "_batch_output_and_warnings", failing)
    monkeypatch.setattr("fivefold.cli.table_output._MAX_IN_MEMORY_BYTES", 10)
    typed().write_csv("new.csv")
    Path("p.csv").write_text("yesterday's")
    assert run("predict", "model.ff", "new.csv", *out) == (2, "", "Error: The disk has gone.\n")
    assert sorted(os.listdir()) == ["model.ff", "new.csv", "p.csv"]
    assert Path("p.csv").read_text() == "yesterday's"


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_the_top_rows_come_with_the_largest_shares_as_reasons(run, task):
    (model := fitted(task)).save("model.ff")
    (frame := mixed(task, seed=1)).write_csv("new.csv")
    code, output, _ = run(
        "predict", "model.ff", "new.csv", "--top", 7, "--reasons", 2, "--keep", "a"
    )
    top = pl.read_csv(io.StringIO(output))
    merit = model.predict(frame) if task == "regression" else model.predict_proba(frame)
    merit = merit[:, 1] if task == "binary" else merit.reshape(300, -1).max(axis=1)
    assert code == 0 and top["row"].to_list() == np.argsort(-merit)[:7].tolist()
    assert top["a"].to_list() == frame["a"].gather(top["row"]).to_list()
    shares = model.explain(frame[top["row"]]).drop("base")
    for row, reason, own in zip(top["row"], top["reason_1"], shares.rows(named=True), strict=True):
        name = max(own, key=own.get)
        said, _, value = reason.partition(" (+")[0].partition(" = ")
        assert said == name and len(value) < 8
        assert float(value) == pytest.approx(frame[row, name], rel=1e-3)


def test_a_low_prediction_has_the_reasons_that_lowered_it(run, model):
    Path("new.csv").write_text("a,b,colour,till,due\n-2.50,,red,s1,2020-05-05\n")
    [row] = pl.read_csv(
        io.StringIO(run("predict", "model.ff", "new.csv", "--reasons", 9)[1])
    ).to_dicts()
    reasons = [value for name, value in row.items() if name.startswith("reason") and value]
    assert reasons[0].startswith("a = -2.50 (-0.")
    assert not [reason for reason in reasons if "(+" in reason or "colour" in reason]


def test_the_reason_for_a_text_is_the_word_that_mattered(run):
    rng, words = np.random.default_rng(0), [f"w{n}x" for n in range(150)]
    texts = [" ".join([*rng.choice(words, 8), *["Refund!"] * (row % 2)]) for row in range(300)]
    ff.fit(pl.DataFrame({"note": texts, "y": np.arange(300) % 2}), "y", **QUICK).save("model.ff")
    pl.DataFrame({"note": [texts[1], " ".join([*words[:40], "Refund"] * 2), "..."]}).write_csv(
        "n.csv"
    )
    reasons = pl.read_csv(io.StringIO(run("predict", "model.ff", "n.csv", "--reasons", 1)[1]))
    assert reasons[0, "reason_1"].startswith("note has “refund”")
    assert reasons[2, "reason_1"].startswith("note = ... (")
    pipeline = ff.load("model.ff")._pipeline
    rows = pipeline.read_rows("n.csv")
    assert (
        most_influential_words(pipeline, rows, 0, pipeline.raw_predictions(rows), np.ones(3))[1][0]
        == "refund"
    )


@pytest.mark.parametrize("flag", ["--top", "--reasons"])
def test_a_count_below_one_is_refused(run, model, flag):
    code, _, errors = run("predict", "model.ff", "new.csv", flag, 0)
    assert code == 2 and f"{flag} must be a whole number" in errors
