import io
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from frames import PENGUINS, mixed
from sklearn.tree import DecisionTreeClassifier

import fivefold as ff


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "fivefold", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in done.stdout
    assert "numpy" not in done.stderr


def test_fit_then_every_other_command(run, tmp_path):
    code, out, _ = run("fit", PENGUINS, "--target", "Species", "--trials", 2)
    assert code == 0
    assert "constant guess" in out
    assert "fivefold predict penguins.ff" in out

    _, out, _ = run("predict", "penguins.ff", PENGUINS, "--keep", "island", "--explain")
    written = pl.read_csv(io.StringIO(out))
    assert written.columns[:5] == ["island", "prediction", "p_Adelie", "p_Chinstrap", "p_Gentoo"]
    assert written["prediction"].to_list() == ff.load("penguins.ff").predict(PENGUINS).tolist()
    assert {"share_island", "base"} <= set(written.columns)

    assert (
        json.loads(run("evaluate", "penguins.ff", PENGUINS, "--json")[1])["accuracy"]["value"]
        > 0.95
    )
    for command in (
        ["report", "penguins.ff"],
        ["export", "penguins.ff"],
        ["explore", PENGUINS],
        ["cluster", PENGUINS, "--out", "groups.csv"],
    ):
        assert run(*command)[0] == 0
    made = {"penguins.ff", "penguins.html", "penguins.onnx", "penguins-explore.html", "groups.csv"}
    assert {file.name for file in tmp_path.iterdir()} == made


def test_json_is_alone_on_standard_output_and_no_file_is_overwritten(run, tmp_path):
    (tmp_path / "penguins.ff").write_text("mine")
    _, out, errors = run(
        "fit",
        PENGUINS,
        "--target",
        "body_mass_g",
        "--trials",
        1,
        "--json",
        "--no-blend",
        "--kind",
        "year=category",
    )
    assert json.loads(out) == ff.load("penguins-2.ff").summary
    assert json.loads(out)["columns"]["year"] == "category"
    assert "[missing_target]" in errors
    assert (tmp_path / "penguins.ff").read_text() == "mine"
    written = pl.read_csv(
        io.StringIO(run("predict", "penguins-2.ff", PENGUINS, "--interval", 0.9)[1])
    )
    assert (written["low"] < written["prediction"]).all()


def test_users_text_stays_text(run):
    name = "[bold]a\x1b[31m"
    labels = pl.when(pl.col("y") == "yes").then(pl.lit("=1+1")).otherwise(pl.lit("-1"))
    mixed().with_columns(y=labels).rename({"a": name}).write_csv("table.csv")
    _, out, errors = run("fit", "table.csv", "--target", "y", "--trials", 1)
    assert "[bold]a" in out
    assert "\x1b" not in out + errors
    written = pl.read_csv(
        io.StringIO(run("predict", "table.ff", "table.csv")[1]), infer_schema=False
    )
    assert set(written["prediction"]) == {"'=1+1", "-1"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "absent.csv", "--target", "y"], "absent.csv"),
        (["fit", "empty.csv", "--target", "y"], "empty.csv"),
        (["fit", PENGUINS, "--target", "specis"], "species"),
        (["fit", PENGUINS, "--target", "sex", "--out", "no/model.ff"], "no such folder"),
        (["fit", "empty.csv", "--target", "y", "--out", "empty.csv"], "uses that file"),
        (["fit", PENGUINS, "--target", "sex", "--kind", "year"], "COLUMN=KIND"),
        (["predict", PENGUINS, PENGUINS], "not a file that fivefold saved"),
        (["report", "absent.ff"], "absent.ff"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2(run, tmp_path, arguments, message):
    (tmp_path / "empty.csv").touch()
    code, out, errors = run(*arguments)
    assert (code, out, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_a_loss_an_exposure_and_a_constraint_can_be_typed(run):
    frame = mixed("regression").with_columns(pl.col("y").abs(), years=1 + pl.col("a").abs())
    frame.write_csv("policies.csv")
    aims = "--loss", "tweedie", "--exposure", "years", "--monotonic", "a=-1"
    assert run("fit", "policies.csv", "--target", "y", "--trials", 1, "--folds", 2, *aims)[0] == 0
    model, row = ff.load("policies.ff"), frame[[0, 0, 0]]
    low, twice, high = model.predict(
        row.with_columns(a=pl.Series([-1, -1, 1]), years=pl.Series([1, 2, 1]))
    )
    assert (model.summary["metric"], twice) == ("tweedie_deviance", 2 * low)
    assert high <= low


def test_a_command_loads_another_library_s_type_only_when_it_is_trusted(run):
    ff.fit(PENGUINS, "sex", families=[DecisionTreeClassifier()], trials=1).save("tree.ff")
    code, _, error = run("predict", "tree.ff", PENGUINS)
    assert (code, "--trusted sklearn.tree._tree.Tree" in error) == (2, True)
    assert run("predict", "tree.ff", PENGUINS, "--trusted", "sklearn.tree._tree.Tree")[0] == 0


@pytest.mark.parametrize(("name", "sign"), [("Größe", ""), ("Año", ""), ("price", "£")])
def test_an_old_code_page_gives_the_numbers_and_is_stated(run, name, sign):
    lines = (f"{sign}{n % 97}.{n % 10}0,{n % 97}.{n % 10}\n" for n in range(600))
    Path("t.csv").write_bytes(f"{name},y\n{''.join(lines)}".encode("cp1252"))
    flags = "--trials", 1, "--families", "linear", "--folds", 2, "--json"
    code, output, errors = run("fit", "t.csv", "--target", "y", *flags)
    summary = json.loads(output)
    assert code == 0 and summary["test"]["scores"]["r2"]["value"] > 0.99
    assert f"Read as {summary['encoding']} text" in errors and list(summary["columns"]) == [name]
