"""SQLite, and URLs. PostgreSQL is in tests/integration."""

import shlex
import sqlite3
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath
from urllib.parse import quote

import pandas as pd
import polars as pl
import pytest
import sqlalchemy
from frames import PENGUINS
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fivefold as ff
from fivefold.report.wording import command_to_repeat_fit
from fivefold.tables import databases, limits
from fivefold.urls import is_url, parse_database_url, redact_driver_message, source_for_display

ALL = "select * from birds"
QUICK = {"trials": 1, "families": ["linear"], "threads": 1}


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("my zoo.db")) as connection:
        pd.read_csv(PENGUINS).to_sql("birds", connection, index=False)
    return "sqlite:///my zoo.db"


def test_every_spelling_of_the_url_gives_the_files_table(url, tmp_path):
    file = tmp_path / "my zoo.db"
    others = f"sqlite:///{file}", f"sqlite://{file}", "SQLite://my%20zoo.db", Path(url)
    for one in (url, *others):
        read = ff.read_table(one, query=ALL + ";")
        assert_frame_equal(read, ff.read_table(PENGUINS), check_dtypes=False)


def test_a_model_reads_a_query_wherever_it_reads_rows(url):
    others = pd.read_csv(PENGUINS).eval("bill_depth_mm = bill_depth_mm + 0.25")
    with closing(sqlite3.connect("others.db")) as connection:
        others.to_sql("birds", connection, index=False)
    model = ff.fit(url, "species", query=ALL, test="sqlite:///others.db", **QUICK)
    from_file = ff.fit(PENGUINS, "species", test=others, **QUICK)
    assert model.summary["test"]["scores"] == from_file.summary["test"]["scores"]
    assert shlex.split(command_to_repeat_fit(model._single_target().summary))[2:7] == [
        *(url, "--target", "species", "--query", ALL)
    ]
    model.save("model.ff")
    model = ff.load("model.ff")
    assert (model.predict(url, query=ALL) == model.predict(PENGUINS)).all()
    assert (model.predict_proba(url, query=ALL) == model.predict_proba(PENGUINS)).all()
    every = {"training_rows": True}
    assert model.evaluate(url, query=ALL, **every) == model.evaluate(PENGUINS, **every)
    assert len(model.explain(url, query=f"{ALL} limit 2")) == 2
    assert len(model.predict(url, query=f"{ALL} where 0")) == 0
    assert ff.compare(model, from_file, url, query=ALL, **every)["accuracy"]["value"] == 0
    assert model.refit(url).summary["rows"] == model.refit(PENGUINS).summary["rows"] == 344


def test_the_commands_read_a_query_once_and_spare_the_database(url, run):
    fit = "fit", url, "--query", ALL, "--target", "species", "--trials", "1", "--families", "linear"
    assert "uses that file" in run(*fit, "--out", "my zoo.db")[2]
    assert run(*fit)[0] == run("evaluate", "my zoo.ff", url, "--query", ALL)[0] == 0
    shuffled = "--query", f"{ALL} order by random()", "--keep", "species", "--out", "p.csv"
    assert run("predict", "my zoo.ff", url, *shuffled)[0] == 0
    written = pl.read_csv("p.csv")
    assert (written["species"] == written["prediction"]).mean() > 0.95


@pytest.mark.parametrize(
    "words",
    [
        "URL",
        "fit birds URL --target y",
        "fit birds --target y --out=URL",
        "fit birds --target y --trials URL",
        "fit URL --target y",
        "predict URL birds",
    ],
)
def test_a_misplaced_url_is_not_repeated(run, words):
    code, output, errors = run(*words.replace("URL", "postgresql://ana:SECRET@db/shop").split())
    assert code == 2 and "Error" in errors and "SECRET" not in output + errors


@pytest.mark.parametrize("name", ["10:30@work.html", "C:/ana@work/a.csv", "a/b:c@d/e.csv"])
def test_a_path_is_no_url(name):
    assert not is_url(name)


def test_a_journal_is_no_database(url):
    with pytest.raises(ff.InputError, match="local file"):
        ff.fit(PENGUINS, "species", journal=url)


def test_types_may_change_from_batch_to_batch(url, monkeypatch):
    query = "values (null, 1, 1, null), (2, 2.5, 'n/a', null), (3, null, '3', null)"
    whole = ff.read_table(url, query=query)
    monkeypatch.setattr(databases, "_CELLS_PER_FETCH", 1)
    assert whole.rows() == [(None, 1, 1, None), (2, 2.5, None, None), (3, None, 3, None)]
    assert ff.read_table(url, query=query).rows() == whole.rows()


def test_a_query_is_sent_as_written(url):
    read = ff.read_table(url, query="select ':a %s' as x, 'why?' as x")
    assert read.to_dicts() == [{"x": ":a %s", "x_2": "why?"}]


@pytest.mark.parametrize(
    ("source", "query", "cause"),
    [
        (None, None, "as query"),
        (None, "select * from bird", "no such table: bird"),
        (None, "birds", "syntax error"),
        (None, "drop table birds", "readonly"),
        (None, "vacuum into 'copy.db'", "may only read"),
        (None, "/* x */ VACUUM main INTO 'file:copy.db?mode=rwc'", "may only read"),
        (None, "attach 'file:other.db?mode=rwc' as other", "may only read"),
        (None, "-- nothing", "no table"),
        (None, "with t(n) as (select 1 union all select n from t) select * from t", "limit"),
        ("sqlite:///absent.db", ALL, "no file"),
        (f"sqlite:///{PENGUINS}", ALL, "not a database"),
        ("my zoo.db", ALL, "give its URL"),
        ("nosuch:///x", ALL, "nosuch"),
    ],
)
def test_what_cannot_be_read_is_named_and_changes_nothing(url, source, query, cause, monkeypatch):
    monkeypatch.setitem(limits.SIZE_LIMITS, "rows", 1000)
    monkeypatch.setattr(databases, "_CELLS_PER_FETCH", 500)
    before = {file: file.read_bytes() for file in Path().iterdir()}
    with pytest.raises(ff.InputError, match=cause):
        ff.read_table(source or url, query=query)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_the_extra_is_named(url, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(ImportError, match=r"\[sql\]"):
        ff.read_table(url, query=ALL)


def test_sqlite_is_opened_on_a_windows_share(url, tmp_path):
    """Elsewhere //tmp/x is /tmp/x, so the first folder can stand for the server."""
    share = PureWindowsPath(f"/{tmp_path}/my zoo.db")
    assert share.drive.startswith("\\\\")
    with closing(databases._open_sqlite_read_only(share)) as connection:
        assert len(connection.execute(ALL).fetchall()) == 344


def test_a_download_is_refused_with_no_sqlalchemy(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    assert "Download" in run("fit", "https://example.org/table.csv", "--target", "y")[2]


@pytest.mark.parametrize(
    "typed",
    [
        "mssql+pyodbc://ana:p+w@db/shop?driver=ODBC+Driver+17+for+SQL+Server&Encrypt=yes",
        "mssql+pyodbc:///?odbc_connect=DRIVER%3D%7BSQL+Server%7D%3BPWD%3Da",
        r"mssql://corp\ana:pw@db\instance/shop",
        "postgresql://ana:pw@/shop?host=a:5432&host=b:5433",
        "postgresql:///shop?host=/cloudsql/project:region:db&options=-csearch_path=x",
        "postgresql://ana@corp:p%40w@[::1]:5/my%20shop?sslmode=",
        "postgresql://ana:p/w#?@db/shop?",
        "snowflake://ana:pw@org-account/shop/public?warehouse=w",
        "duckdb:///:memory:",
        "sqlite:///file:a.db?mode=ro&uri=true",
        r"sqlite:///C:\year=2024\ana@work.db",
    ],
)
def test_a_url_is_read_as_sqlalchemy_reads_it(typed):
    assert parse_database_url(typed) == sqlalchemy.make_url(typed)
    assert (
        parse_database_url(source_for_display(typed)).database == parse_database_url(typed).database
    )


SPELLINGS = [
    "postgresql://ana:{}@db:5432/shop",
    "postgres://:{}@db",
    " POSTGRESQL+psycopg2://ana@corp:{}@[::1]/shop?sslmode=require",
    "postgresql://db:5432/shop?user=ana&password={}",
    "jdbc:postgresql://db/shop?sslpassword={}&user=ana",
    "postgresql://db/shop?user=ana;password={}",
    "postgresql://db/shop&password={}",
    "postgresql://ana%3A{}@db/shop",
    "mssql://db;uid=ana;pwd={}",
    "mssql+pyodbc:///?odbc_connect=PWD%3D{}",
    "sqlite+pysqlcipher://:{}@/shop.db",
    "https://ana:{}@example.org/table.csv",
    "host=db user=ana password={}",
    "ana:{}@db/shop",
]
PASSWORDS = st.lists(st.sampled_from([*"@:/?#&=%;+ '1", "%40"]), max_size=3).map(
    lambda marks: "".join(f"SECRET{mark}" for mark in marks) + "SECRET"
)


@pytest.mark.parametrize("spelling", SPELLINGS)
@settings(max_examples=25)
@given(password=PASSWORDS)
def test_no_piece_of_a_password_is_shown(spelling, password):
    typed = spelling.format(password)
    for source in (typed, Path(typed)):
        assert is_url(source)
        try:
            said = source_for_display(source) + repr(databases.as_query_if_url(source, ALL))
        except ff.InputError as error:
            said = str(error)
        assert "SECRET" not in said


@settings(max_examples=25)
@given(password=PASSWORDS)
def test_an_encoded_password_is_passed_on_and_kept_out_of_the_drivers_messages(password):
    typed = f"postgresql://ana:{quote(password, safe='')}@db/shop"
    assert parse_database_url(typed).password == password
    assert source_for_display(typed) == "postgresql://ana@db/shop"
    assert (
        redact_driver_message(f'bad value "{password}"', parse_database_url(typed))
        == 'bad value "***"'
    )
