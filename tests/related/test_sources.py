"""The same tables from anywhere give the same features, also when they are too large to hold."""

import sqlite3
from contextlib import closing

import duckdb
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal
from shops import buyers, shop

import fivefold as ff
from fivefold.related import stores

CUSTOMERS, SHOP = shop(60)
EVERY = {"customers": CUSTOMERS} | SHOP


def folder(place):
    CUSTOMERS.write_csv(place / "customers.csv")
    padded = SHOP["orders"].with_columns(pl.col("buyer").cast(str).str.zfill(4))
    padded.write_csv(place / "orders.csv", separator=";")
    SHOP["lines"].write_parquet(place / "lines.parquet")
    SHOP["products"].write_ndjson(place / "products.jsonl")
    (place / "README.txt").write_text("Notes")
    return place


def workbook(place):
    with xlsxwriter.Workbook(place / "shop.xlsx") as book:
        for name, table in EVERY.items():
            table.write_excel(book, name)
        book.add_worksheet("Sheet5")
    return place / "shop.xlsx"


def sqlite(place):
    with closing(sqlite3.connect(place / "shop.db")) as database:
        for name, table in EVERY.items():
            table = table.with_columns(pl.col("^buyer$").cast(str).str.zfill(4))
            table.to_pandas().to_sql(name, database, index=False)
    return f"sqlite:///{place / 'shop.db'}"


def duck(place):
    with duckdb.connect(place / "shop.duckdb") as database:
        for name, table in EVERY.items():
            database.from_arrow(table.to_arrow()).create(name)
    return place / "shop.duckdb"


@pytest.fixture(scope="module")
def model():
    return buyers(CUSTOMERS, SHOP)


@pytest.mark.parametrize("source", [folder, workbook, sqlite, duck])
def test_every_source_gives_the_frames_features(model, source, tmp_path):
    related = source(tmp_path)
    other = buyers(CUSTOMERS, related)
    assert other.summary["warnings"] == [] and other.summary["related"].keys() == SHOP.keys()
    expected = model.features(CUSTOMERS, related=SHOP)
    for one in (model, other):
        assert_frame_equal(one.features(CUSTOMERS, related=related), expected, abs_tol=1e-4)


@pytest.mark.parametrize("source", [folder, sqlite, duck])
def test_a_table_too_large_to_hold_is_read_for_some_keys_at_a_time(
    model, source, tmp_path, monkeypatch
):
    related, expected = source(tmp_path), model.features(CUSTOMERS, related=SHOP)
    held, most = [], len(SHOP["orders"]) - 1
    monkeypatch.setitem(stores.limits.SIZE_LIMITS, "rows", most)
    monkeypatch.setattr(stores, "_LARGE_TABLE_HEAD_ROW_COUNT", most)
    for kind in (stores.TableStore, stores.SqlTableStore):

        def having(*given, usual=kind.read_with_keys):
            held.append(usual(*given))
            return held[-1]

        monkeypatch.setattr(kind, "read_with_keys", having)
    assert_frame_equal(model.features(CUSTOMERS, related=related), expected)
    assert len(held) > 2 and max(len(one.frame) for one in held) <= most
    summary = buyers(CUSTOMERS, related, max_rows=most - 30).summary
    assert summary["related"]["lines"]["rows"] == len(SHOP["lines"])
    assert max(summary["cut_offs"]["rows"]) <= len(CUSTOMERS) / 2


@pytest.mark.parametrize("source", [folder, sqlite, duck])
def test_no_rows_get_no_answers_beside_a_table_too_large_to_hold(
    model, source, tmp_path, monkeypatch
):
    related, expected = source(tmp_path), model.features(CUSTOMERS[:0], related=SHOP)
    monkeypatch.setitem(stores.limits.SIZE_LIMITS, "rows", len(SHOP["orders"]) - 1)
    assert_frame_equal(model.features(CUSTOMERS[:0], related=related), expected)
    assert model.predict(CUSTOMERS[:0], related=related).shape == (0,)


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_a_foreign_key_settles_the_link_and_names_stay_text(connect, tmp_path, monkeypatch):
    orders = (
        SHOP["orders"]
        .select("o'" + pl.col("buyer").cast(str), pl.col("ordered_at").cast(str))
        .with_columns(seller=pl.nth(0).shuffle(0))
    )
    customers = CUSTOMERS.select(id="o'" + pl.col("customer_id").cast(str))
    with closing(connect(path := str(tmp_path / "shop.db"))) as database:
        database.execute("create table people (id text primary key)")
        database.execute('create table "a ""b""" (x text references people, "on" text, y text)')
        database.execute("begin")
        database.executemany("insert into people values (?)", customers.rows())
        database.executemany('insert into "a ""b""" values (?, ?, ?)', orders.rows())
        database.commit()
    model = buyers(customers, path, 'a "b"')
    expected = model.features(customers, related=path)
    assert expected['number of a "b"[x]'].sum() == len(orders)
    assert "[x]" not in model.summary["cut_offs"]["target"]
    assert model._fitted[0].derivation.target.path.key.column == "x"
    monkeypatch.setitem(stores.limits.SIZE_LIMITS, "rows", len(orders) - 1)
    assert_frame_equal(model.features(customers[:3], related=path), expected[:3])


def test_a_duckdb_query_reads_and_never_writes(tmp_path):
    url = f"duckdb:///{duck(tmp_path)}"
    assert_frame_equal(ff.read_table(url, query="from products"), SHOP["products"])
    for query in (f"copy products to '{tmp_path}/a.csv'", "select 1; drop table products"):
        with pytest.raises(ff.InputError, match="gives no table"):
            ff.read_table(url, query=query)
    with pytest.raises(ff.InputError, match=r"Cannot read duckdb.*moons"):
        ff.read_table(url, query="from moons")
    assert [file.name for file in tmp_path.iterdir()] == ["shop.duckdb"]


def test_a_stray_table_in_a_folder_is_named_and_left_out(tmp_path):
    pl.DataFrame({"mass": [0.5, 1.5]}).write_csv(folder(tmp_path) / "moons.csv")
    [warning] = buyers(CUSTOMERS, tmp_path).summary["warnings"]
    assert (warning["code"], warning["columns"]) == ("unlinked", ["moons"])


@pytest.mark.parametrize(
    ("related", "cause"),
    [
        (SHOP["orders"], "a dict of tables by name"),
        ({}, "holds no table"),
        ("absent", "no such file"),
        ({"orders": "absent.csv"}, "table 'orders': Cannot read absent.csv"),
        ("mysql://ana:secret@localhost/shop", "SQLite, DuckDB and PostgreSQL, not mysql://ana@"),
    ],
)
def test_what_is_no_set_of_tables_is_refused(related, cause):
    with pytest.raises(ff.InputError, match=cause):
        buyers(CUSTOMERS, related)
