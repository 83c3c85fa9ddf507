"""What a command or a method may replace, and what it writes under each name."""

import gzip
import os
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest
from frames import PENGUINS
from python_calamine import CalamineWorkbook

import fivefold as ff
from fivefold.cli.destinations import OutputPathChecker, is_predictions_header
from fivefold.cli.table_output import write_table
from fivefold.storage import files

FROZEN = Path(__file__).parents[1] / "formats"
QUICK = "--trials", 1, "--families", "linear", "--threads", 1
FIT = "fit", "new.csv", "--target", "sex", *QUICK
PREDICT = "predict", "m.ff", "new.csv"
FORECAST = "forecast", "new.csv", "--target", "y", "--time", "t", "--horizon", 1
WRITERS = [
    (*FIT, "--out"),
    (*FIT, "--report"),
    (*PREDICT, "--out"),
    (*FORECAST, "--out"),
    (*FORECAST, "--report"),
    (*FORECAST, "--save"),
    ("explore", "new.csv", "--out"),
    ("cluster", "new.csv", "--out"),
    ("report", "m.ff", "--out"),
    ("export", "m.ff", "--out"),
    ("example", "--out"),
]


@cache
def fitted():
    return ff.fit(PENGUINS, "body_mass_g", trials=1, families=["linear"], threads=1)


@pytest.fixture(autouse=True)
def folder(run):
    fitted().save("m.ff")
    shutil.copy(PENGUINS, "new.csv")
    Path("train.csv").write_text("x,prediction\n1,2\n")


def contents():
    return {file: file.read_bytes() for file in Path().iterdir()}


@pytest.mark.parametrize("command", WRITERS, ids=lambda words: f"{words[0]} {words[-1]}")
def test_no_command_replaces_a_table_or_a_journal(run, command, monkeypatch):
    os.symlink("train.csv", "soft")
    os.link("train.csv", "hard")
    shutil.copy(FROZEN / "version_2/search.journal", "journal")
    for work in ("fit", "forecast", "explore", "cluster"):
        monkeypatch.setattr(ff, work, None)
    before = contents()
    for name in ("train.csv", "soft", "hard", "journal"):
        code, _, errors = run(*command, name)
        assert code == 2 and "a file is there" in errors and "--force" in errors
    assert contents() == before


def test_force_replaces_anything_but_what_the_command_reads(run):
    os.link("new.csv", "same.csv")
    assert "uses that file" in run(*PREDICT, "--out", "same.csv", "--force")[2]
    assert run("export", "m.ff", "--out", "train.csv", "--force")[0] == 0
    assert files.detect_file_kind(Path("train.csv")) == "graph"
    with pytest.raises(ff.InputError, match="not a model"):
        fitted().save("new.csv")


def test_an_output_replaces_an_earlier_one_of_its_kind_only(run):
    shutil.copy(FROZEN / "version_1/linear.ff", "model")
    Path("empty").touch()
    fitted().export("graph")
    fitted().report("page")
    assert "not a report" in run("report", "m.ff", "--out", "model")[2]
    assert "not a graph" in run("export", "m.ff", "--out", "page")[2]
    assert run(*FIT, "--out", "model")[0] == 0
    OutputPathChecker(force=False).check_file(Path("page"), "report")
    assert ff.load("model").summary["target"] == "sex"
    assert "--force" in run("predict", "model", "new.csv", "--keep", "x", "--out", "train.csv")[2]
    assert run("export", "m.ff", "--out", "graph")[0] == 0
    assert run("example", "--out", "empty")[0] == run("example", "--out", "empty")[0] == 0


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs extended attributes")
def test_predictions_with_other_columns_are_ours_until_they_are_edited(run):
    assert run(*PREDICT, "--keep", "sex", "--out", "p.csv")[0] == 0
    assert run(*PREDICT, "--keep", "island", "--out", "p.csv")[0] == 0
    pl.read_csv("p.csv").with_columns(checked=True).write_csv("p.csv")
    assert run(*PREDICT, "--keep", "island", "--out", "p.csv")[0] == 2


@pytest.mark.parametrize(
    ("header", "copied", "targets", "ours"),
    [
        ("row ID prediction p_no p_yes reason_1", ["id"], [], True),
        ("prediction_input prediction low high q_0.1 share_x base", ["prediction"], [], True),
        ("a_prediction b_prediction b_p_yes", [], ["a", "b"], True),
        ("id prediction", [], [], False),
        ("id actual prediction", ["id"], [], False),
        ("id prediction actual", ["id"], [], False),
        ("old_prediction", [], [], False),
        ("low high", [], [], False),
        ("id", ["id"], [], False),
    ],
)
def test_a_header_is_ours_if_this_command_could_write_it(header, copied, targets, ours):
    assert is_predictions_header(header.split(), copied, targets) == ours


READERS = {
    "p.txt": pd.read_csv,
    "p.CSV.gz": lambda name: pd.read_csv(gzip.open(name)),  # noqa: SIM115
    "p.csv.bz2": pd.read_csv,
    "p.tsv.xz": pd.read_table,
    "p.jsonl": lambda name: pd.read_json(name, lines=True),
    "p.json": pd.read_json,
    "p.parquet": pd.read_parquet,
    "p.feather": pd.read_feather,
    "p.xlsx": lambda name: pd.read_excel(name, engine="calamine"),
}


@pytest.mark.parametrize("name", READERS)
def test_a_table_is_what_its_name_says_and_a_copy_is_known_by_its_header(name):
    ids = pl.Series(["a,\tb", "é\nf", "c"])
    parts = [pl.DataFrame({"id": ids[at], "prediction": 0.5}) for at in ([0, 1], [2])]
    parts = [part.cast({"id": pl.Categorical}) for part in (parts[0], parts[0][:0], parts[1])]
    write_table(parts, Path(name), "predictions")
    assert READERS[name](name).to_dict("list") == {"id": ids.to_list(), "prediction": [0.5] * 3}
    shutil.copyfile(name, copy := Path(f"copy-{name}"))
    OutputPathChecker(force=False).check_table(
        copy, "predictions", lambda names: is_predictions_header(names, ["id"])
    )
    copy.write_bytes(b"\xff anything else")
    with pytest.raises(ff.InputError, match="--force"):
        OutputPathChecker(force=False).check_table(
            copy, "predictions", lambda names: is_predictions_header(names, [])
        )


@pytest.mark.parametrize(
    "command",
    [
        *(
            (*PREDICT, "--force", "--out", f"p.{end}")
            for end in ("xls", "csv.zip", "xlsx.gz", "ff")
        ),
        (*FIT, "--out", "m.csv"),
        (*FIT, "--report", "r.pdf"),
        ("export", "m.ff", "--out", "m.onnx.gz"),
    ],
)
def test_a_name_that_promises_another_format_is_refused(run, command):
    before = contents()
    code, _, errors = run(*command)
    assert code == 2 and "End the name in" in errors and contents() == before


def test_a_workbook_keeps_text_and_long_numbers_as_they_are():
    texts = ["=1+1", "#N/A", "007", "a\x1bb\rc", "_x0041_", "<r>x</r>"]
    cells = {
        "=id": (2**63 - 1, "9223372036854775807"),
        "short": (10**15 - 1, 10**15 - 1),
        "exact": (Decimal("12345678901234567890"), "12345678901234567890"),
        "day": (date(2024, 2, 29), date(2024, 2, 29)),
        "old": (date(1850, 1, 2), "1850-01-02"),
        "zoned": (datetime(2024, 1, 1, tzinfo=UTC), "2024-01-01T00:00:00+00:00"),
        "far": (float("inf"), "inf"),
    } | {f"text {j}": (text, text) for j, text in enumerate(texts)}
    frame = pl.DataFrame({name: [given] for name, (given, _) in cells.items()})
    write_table([frame], Path("p.xlsx"), "predictions")
    sheet = CalamineWorkbook.from_path("p.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    read = sheet.to_python()
    assert read == [list(cells), [expected for _, expected in cells.values()]]
    kinds = {cell.data_type for row in openpyxl.load_workbook("p.xlsx").active for cell in row}
    assert kinds == {"s", "n", "d"}
    for large in (pl.DataFrame({"a": ["x" * 2**15]}), pl.DataFrame({"a": range(2**20)})):
        with pytest.raises(ff.InputError, match="A workbook holds at most"):
            write_table([large], Path("large.xlsx"), "predictions")
    assert not Path("large.xlsx").exists()


def test_a_database_on_a_server_is_no_folder(run):
    Path("shop").mkdir()
    OutputPathChecker("postgresql://db/shop", force=False).check_table(Path("shop/p.csv"), "", bool)
    assert "a part of the table" in run(*FIT, "--test", "shop", "--out", "shop/m.ff", "--force")[2]


@pytest.mark.parametrize("method", ["save", "report", "export"])
def test_no_method_replaces_data(method):
    shutil.copy(FROZEN / "version_1/search.journal", "journal.ff")
    os.symlink("train.csv", "link.html")
    before = contents()
    for name in ("train.csv", "journal.ff", "link.html"):
        with pytest.raises(ff.InputError, match="a file is there"):
            getattr(fitted(), method)(name)
    assert contents() == before


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_the_mode_is_kept_and_the_draft_is_no_more_open(mode, monkeypatch):
    def watched(source, draft):
        seen.append(os.fstat(draft.fileno()).st_mode & 0o777)
        copy(source, draft)

    seen, copy = [], shutil.copyfileobj
    monkeypatch.setattr(shutil, "copyfileobj", watched)
    Path("m.ff").write_text("named as a model")
    os.chmod("m.ff", mode)
    fitted().save("m.ff")
    assert (seen, os.stat("m.ff").st_mode & 0o777) == ([0o600], mode)
    assert ff.load("m.ff").summary == fitted().summary


def test_a_group_that_cannot_be_kept_is_not_let_in(monkeypatch):
    def refused(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "fchown", refused)
    os.chmod("m.ff", 0o640)
    fitted().save("m.ff")
    assert os.stat("m.ff").st_mode & 0o777 == 0o600


def test_arguments_are_not_expanded_on_windows(run, monkeypatch):
    """There Typer stands in for a shell, and would make `pa$word` of `pa$$word`."""
    from typer import core

    monkeypatch.setattr(core, "os", type("windows", (), {"name": "nt", "environ": os.environ}))
    monkeypatch.setenv("word", "expanded")
    assert run("example", "--out", "pa$word.csv")[0] == 0 and Path("pa$word.csv").exists()


@pytest.mark.parametrize("command", ["report", "export"])
def test_rows_is_passed_on_as_it_was_given(run, command, monkeypatch):
    asked = []
    monkeypatch.setattr(ff.Model, command, lambda self, path, rows: asked.append(rows))
    for flags in ([], ["--rows"], ["--no-rows"]):
        run(command, "m.ff", *flags)
    assert asked == [None, True, False]
