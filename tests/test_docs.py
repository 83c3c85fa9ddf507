import re
import shlex

import polars as pl
import pytest
from manual import PAGES, ROOT, matches, run_examples
from typer.main import get_command

import fivefold as ff
from fivefold.cli.commands import app
from fivefold.metrics.metric import BUILTIN_METRICS
from fivefold.tables.cells import reader
from fivefold.tuning.families import FAMILIES


def test_what_contributing_adds_works_in_a_fit(monkeypatch):
    monkeypatch.setattr(reader, "_READER_CLASSES", list(reader._READER_CLASSES))
    monkeypatch.setitem(BUILTIN_METRICS, "msle", None)  # so that it is taken out again
    added = run_examples(ROOT / "CONTRIBUTING.md")
    monkeypatch.setitem(FAMILIES, "lasso", added["Lasso"]())
    table = pl.DataFrame(
        [("★" * (n % 6) + "☆", 10 + n % 6 + n / 600) for n in range(60)], ["s", "y"], orient="row"
    )
    options = {"families": "lasso", "loss": added["LogCosh"](), "metric": "msle"}
    model = ff.fit(table, "y", trials=1, folds=2, **options)
    assert model.summary["readings"]["s"] == "number of stars"
    assert model.predict({"s": "★★★☆☆"}) == pytest.approx([13], abs=0.3)
    with pytest.warns(UserWarning, match="'s'"):
        model.predict({"s": "oops"})


def test_every_command_that_is_shown_has_those_flags():
    manual = "".join(page.read_text() for page in PAGES).replace("\\\n", "")
    lines = re.findall(r"^(?:\$ |    )?fivefold (\w+ .*--.*)", manual, re.MULTILINE)
    commands = get_command(app).commands
    assert lines
    for name, *words in (shlex.split(line, comments=True) for line in lines):
        flags = {flag for one in commands[name].params for flag in one.opts + one.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= flags


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_exactly_the_public_names():
    listed = re.findall(r"^::: \S+\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    assert {*listed} == {*ff.__all__, "mlflow"} - {"__version__"}
    for part in (getattr(ff, name) for name in listed):
        members = [getattr(part, name) for name in getattr(part, "__all__", [])]
        assert [one for one in (part, *members) if not one.__doc__] == []


def test_fit_s_arguments_are_indented_so_that_the_reference_lists_them():
    arguments = ff.fit.__doc__.split("Args:\n")[1].splitlines()
    assert [line for line in arguments if not line.startswith("    ")] == []


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("344 rows in 9.1 s|skipped|rmse  291.0", True),
        ("344 rows in 2.0 s|rmse 320.0", False),
        ("345 rows in 2.0 s|rmse 289.7", False),
        ("344 rows in 2.0 s|mae 289.7", False),
        ("344 rows in 2.0 s|rmse 289.7|more", False),
        ("344 rows in 2.0 s", False),
    ],
)
def test_an_example_s_output_must_be_the_page_s_but_for_rounding_and_time(printed, same):
    assert matches(["344 rows in 2.0 s", "...", "rmse 289.7"], printed.split("|")) == same
