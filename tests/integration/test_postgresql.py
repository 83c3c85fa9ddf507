"""A real PostgreSQL, started here on loopback, that asks for a password."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import traceback
from datetime import date, datetime
from glob import glob
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import polars as pl
import pytest
import sqlalchemy
from frames import PENGUINS
from polars.testing import assert_frame_equal
from shops import buyers, shop

import fivefold as ff
from fivefold.report.wording import command_to_repeat_fit
from fivefold.tables.limits import SIZE_LIMITS

INITDB = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
pytestmark = pytest.mark.skipif(INITDB is None, reason="PostgreSQL is not installed")
PASSWORD = "SECRET@SECRET/SECRET#SECRET:SECRET"
ALL = "select * from birds"


@pytest.fixture(scope="module")
def place():
    """The server's host and port."""
    owner = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(INITDB).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=owner, check=True, capture_output=True)

        Path(folder, "password").write_text(PASSWORD)
        if owner:
            shutil.chown(folder, owner)
        run("initdb", "-U", "ana", "-A", "scram-sha-256", "--pwfile=password", "-NE", "UTF8")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k ''")
        try:
            address = f"postgresql+psycopg://ana:{quote(PASSWORD, '')}@127.0.0.1:{port}/postgres"
            engine = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool)
            pd.read_csv(PENGUINS).to_sql("birds", engine, index=False)
            yield f"127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def url(place):
    return f"postgresql://ana:{PASSWORD}@{place}/postgres"


def test_every_spelling_of_the_url_gives_the_files_table(place, url):
    encoded = quote(PASSWORD, "")
    for one in (
        url,
        Path(url),
        f"postgres://ana:{encoded}@{place}/postgres?sslmode=disable",
        f"postgresql+psycopg2://ana@{place}/postgres?password={encoded}",
        f"jdbc:postgresql://{place}/postgres?user=ana&password={PASSWORD}",
    ):
        read = ff.read_table(one, query=ALL + ";")
        assert_frame_equal(read, ff.read_table(PENGUINS), check_dtypes=False)


def test_cells_keep_their_types(url):
    cells = {
        "1.50::numeric": 1.5,
        "'NaN'::numeric": None,
        "true": True,
        "'2024-03-25'::date": date(2024, 3, 25),
        "'2024-03-25 10:00'::timestamp": datetime(2024, 3, 25, 10),
        "'2024-03-25 10:00+02'::timestamptz": datetime(2024, 3, 25, 8),
        "interval '2 minutes'": 120,
        "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "'a %s :b'": "a %s :b",
        "null::int": None,
    }
    assert ff.read_table(url, query=f"select {', '.join(cells)}").row(0) == tuple(cells.values())


def test_hosts_are_tried_in_turn(place):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hosts = f"host={place}&host=127.0.0.1:{closed.getsockname()[1]}"
        url = f"postgresql://ana:{PASSWORD}@/postgres?{hosts}&application_name=a+b"
        read = ff.read_table(url, query="select current_setting('application_name')")
    assert read.item() == "a b"


@pytest.mark.parametrize("style", ["SQL,DMY", "German", "Postgres,DMY"])
def test_any_style_of_dates_is_read(url, style):
    options = quote(f"-c datestyle={style} -c intervalstyle=iso_8601")
    query = "select '03/04/2024'::date, '2024-03-25 10:00+02'::timestamptz, interval '2 minutes'"
    read = ff.read_table(f"{url}?options={options}", query=query)
    assert read.row(0) == (date(2024, 4, 3), datetime(2024, 3, 25, 8), 120)


@pytest.mark.parametrize("first", [10**17, 2**63 - 2, 10**19])
def test_long_ids_are_kept_exactly(url, run, first, monkeypatch):
    monkeypatch.setattr("fivefold.tables.databases._CELLS_PER_FETCH", 4)
    rows = pd.DataFrame({"x": range(50), "y": range(50)})
    ff.fit(rows, "y", kinds={"x": "number"}, trials=1, families=["linear"]).save("m.ff")
    query = f"select ({first}::numeric + x)::numeric(20,0) id, x from generate_series(0, 4) x"
    for out, read in {"p.csv": pd.read_csv, "p.parquet": pd.read_parquet}.items():
        assert run("predict", "m.ff", url, "--query", query, "--keep", "id", "--out", out)[0] == 0
        assert [str(one) for one in read(out)["id"]] == [str(first + x) for x in range(5)]


def test_an_array_of_numerics_is_read_as_one_of_doubles(url):
    query = "select array[x / 8.0, x % 7]::{}[] v, x % 7 + x / 8.0 y from generate_series(1, 60) x"
    exact, doubles = (
        ff.fit(url, "y", query=query.format(kind), trials=1, families=["linear"]).summary
        for kind in ("numeric", "float8")
    )
    assert exact["columns"] == doubles["columns"] and exact["test"] == doubles["test"]
    assert exact["test"]["scores"]["r2"]["value"] > 0.99


def test_no_password_is_in_anything_that_a_fit_leaves(place, url, tmp_path):
    def fivefold(*arguments, **environment):
        command = [sys.executable, "-m", "fivefold", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | environment, capture_output=True, check=True
        )
        return done.stdout + done.stderr

    table = url, "--query", ALL, "--target", "species"
    test = "--test", f"postgresql://ana@{place}/postgres?password={quote(PASSWORD, '')}"
    search = "--trials", "1", "--families", "linear", "--journal", "journal"
    said = fivefold("fit", *table, *test, *search, "--report", "page.html", "--json")
    said += fivefold("explore", *table, *test)
    said += fivefold("predict", "postgres.ff", url, "--query", ALL, "--out", "p.csv")
    left = list(tmp_path.iterdir())
    assert {file.suffix for file in left} >= {"", ".ff", ".html", ".csv"}
    assert b"SECRET" not in said + b"".join(file.read_bytes() + bytes(file) for file in left)

    summary = ff.load(tmp_path / "postgres.ff").summary
    assert summary["table"] == f"postgresql://ana@{place}/postgres"
    line = command_to_repeat_fit(ff.load(tmp_path / "postgres.ff")._single_target().summary)
    fivefold(*shlex.split(line)[1:], "--out", "again.ff", PGPASSWORD=PASSWORD)
    assert ff.load(tmp_path / "again.ff").summary["test"] == summary["test"]


@pytest.mark.parametrize(
    ("spoil", "query", "cause"),
    [
        (lambda url: url.replace(PASSWORD, "SECRET"), ALL, "password authentication failed"),
        (lambda url: url + "x", ALL, '"postgresx" does not exist'),
        (lambda url: url + "?passwd=SECRET", ALL, "invalid connection option"),
        (str, "select * from bird", '"bird" does not exist'),
        (str, "select 1 / (3 - n) from generate_series(1, 5) n", "division by zero"),
        (str, "select 'infinity'::date", "date too large"),
        (str, "delete from birds returning *", "syntax error"),
        (str, "select 1; commit; drop table birds", "multiple commands"),
        (str, "select * from birds for update", "read-only"),
    ],
)
def test_a_failure_names_its_cause_and_no_password(url, spoil, query, cause):
    with pytest.raises(ff.InputError, match=cause) as caught:
        ff.read_table(spoil(url), query=query)
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))
    assert len(ff.read_table(url, query=ALL)) == 344


def test_related_tables_are_read_with_their_foreign_keys_and_filtered_by_the_server(
    place, url, tmp_path, monkeypatch
):
    customers, tables = shop(60)
    orders = tables["orders"].with_columns(seller=pl.col("buyer").shuffle(0))
    tables |= {"orders": orders, "lines": tables["lines"].with_columns(pl.col("order").cast(str))}
    address = f"postgresql+psycopg://ana:{quote(PASSWORD, '')}@{place}/"
    with sqlalchemy.create_engine(
        address + "postgres", isolation_level="AUTOCOMMIT"
    ).connect() as own:
        own.exec_driver_sql("create database shop")
    with sqlalchemy.create_engine(address + "shop").begin() as own:
        for name, table in (tables | {"customers": customers}).items():
            table.to_pandas().to_sql(name, own, index=False)
        own.exec_driver_sql("alter table customers add primary key (customer_id)")
        own.exec_driver_sql("alter table orders add foreign key (buyer) references customers")
    url, query = url.replace("/postgres", "/shop"), "select * from customers order by 1"
    model = buyers(url, url, query=query)
    assert model.summary["related"]["orders"]["link"] == "orders.buyer = customer_id"
    model.save(tmp_path / "a.ff")
    assert b"SECRET" not in (tmp_path / "a.ff").read_bytes()
    expected = model.features(customers, related=tables)
    assert_frame_equal(model.features(url, query=query, related=url), expected)
    monkeypatch.setitem(SIZE_LIMITS, "rows", len(orders) - 1)
    assert_frame_equal(model.features(customers, related=url), expected)
