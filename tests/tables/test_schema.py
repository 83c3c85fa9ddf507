"""Kinds of columns, the seal, copies and leaks."""

import numpy as np
import polars as pl
import pytest
from internals import target_in, target_notices
from numpy.testing import assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

from fivefold import InputError
from fivefold.checks.duplicates import group_duplicate_rows, mask_of_test_rows_in_training
from fivefold.tables import ReadSettings, Schema, parse_table

N = 300
rng = np.random.default_rng(0)
NOISE = rng.normal(size=(N, 4))
WORDS = rng.choice(["call", "free", "now", "see", "you", "привет", "win"], (N, 6))


def table_of(columns, **options):
    return parse_table(pl.DataFrame(columns), ReadSettings(**options))


COLUMNS = {
    "counter": (np.arange(N) + 1000, "ignored", "identifier"),
    "userId": (rng.permutation(10**6)[:N], "ignored", "identifier"),
    "token": ([f"a{i:x}-b{i}" for i in range(N)], "ignored", "identifier"),
    "same": ([14.62] * N, "ignored", "constant"),
    "empty": ([None] * N, "ignored", "constant"),
    "tiny": (NOISE[:, 0] * 1e-12, "number", None),
    "sorted": (np.sort(rng.permutation(10**5)[:N]), "number", None),
    "year": (np.arange(N) + 1720, "number", None),
    "paid": (rng.permutation(10**6)[:N], "number", None),
    "tick": (["x", ""] * (N // 2), "category", None),
    "one or none": ([1.0, np.nan] * (N // 2), "number", None),
    "^a.*$": ([f"k{i % 200}" for i in range(N)], "category", None),
    "answer": (["No phone service", "Yes it is so"] * (N // 2), "category", None),
    "message": ([" ".join(row) for row in WORDS], "text", None),
    "chinese": (
        ["".join(row) for row in rng.choice(list("今天气很好我们去"), (N, 9))],
        "text",
        None,
    ),
    "^day$": (np.arange(N).astype("datetime64[D]"), "date", None),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_kinds(name):
    cells, kind, code = COLUMNS[name]
    schema, notices = Schema.learn(table := table_of({name: cells, "x": NOISE[:, 1]}), [])
    assert schema.kinds == {name: kind, "x": "number"}
    assert [(n.code, n.columns) for n in notices] == [(code, (name,))] * bool(code)
    assert schema.to_rows(table)[0].values.shape == (N, 1 + (code is None))


def test_a_given_kind_wins():
    table = table_of(
        {"id": np.arange(N), "n": [1, 2] * 150}, kinds={"id": "number", "n": "category"}
    )
    assert Schema.learn(table, [])[0].kinds == {"id": "number", "n": "category"}


def test_no_usable_column():
    with pytest.raises(InputError, match=r"no usable column.*'id'.*'same'"):
        Schema.learn(table_of({"id": np.arange(N), "same": np.ones(N)}), [])


def test_spellings_merge_in_a_file_unless_a_kind_is_given(write):
    path = write("a,b\nyes,1\nYes,1\nYes,1\nYES ,1\nno,2\nmaybe,2\n")
    schema, [notice] = Schema.learn(table := parse_table(path, ReadSettings()), [])
    assert schema.columns[0].levels == ("Yes", "maybe", "no")
    assert notice.code == "merged_levels" and "'Yes', 'YES', 'yes'" in notice.message
    assert schema.to_rows(table)[0].values[:, 0].tolist() == [0, 0, 0, 0, 2, 1]
    schema, notices = Schema.learn(parse_table(path, ReadSettings(kinds={"a": "category"})), [])
    assert len(schema.columns[0].levels) == 5 and not notices


def test_huge_numbers_become_gaps_and_far_dates_are_clipped():
    days = pl.Series([0, 1, 10**8, -(10**8), None], dtype=pl.Int32).cast(pl.Date)
    table = table_of({"x": [1.0, 2.0, np.inf, 1e39, -1e308], "day": days})
    rows, [notice] = Schema.learn(table, [])[0].to_rows(table)
    assert_array_equal(rows.values[:, 0], [1, 2, np.nan, np.nan, np.nan])
    assert_array_equal(rows.values[:, 1], [0, 86400, 253402214400, -62135596800, np.nan])
    assert notice.code == "non_finite" and notice.message.startswith("3 cells of 'x'")
    assert table.frame["x"][2] == np.inf


def test_other_rows_do_not_reach_the_training_rows(tmp_path):
    frame = pl.DataFrame({f"c{j}": cells for j, (cells, *_) in enumerate(COLUMNS.values())})
    frame = frame.with_columns(pl.col(pl.Null).cast(pl.String))
    other = frame[200:].with_columns(
        pl.col(pl.Float64) * 0 + 1e30,
        pl.col(pl.Int64) * 0 + 7,
        pl.col(pl.String).str.to_uppercase(),
    )
    results = []
    for whole in (frame, pl.concat([frame[:200], other])):
        whole.write_csv(tmp_path / "table.csv")
        train = parse_table(tmp_path / "table.csv", ReadSettings()).take(np.arange(200))
        results.append(Schema.learn(train, [])[0].to_rows(train)[0])
    assert results[0].columns == results[1].columns
    assert_array_equal(results[0].values, results[1].values)
    assert_array_equal(results[0].texts, results[1].texts)


def copies(columns, units=None):
    table = table_of(columns)
    rows = len(table.frame)
    units = np.arange(rows) if units is None else units
    units, notices = group_duplicate_rows(table, units, np.zeros(rows), [])
    return units, [notice.code for notice in notices]


@pytest.mark.parametrize("width", [1, 4])
def test_copies_share_a_unit_whatever_their_ids(width):
    columns = {f"x{j}": np.tile(NOISE[:100, j], 3) for j in range(width)}
    units, codes = copies(columns | {"row": np.arange(N), "ref": COLUMNS["token"][0]})
    assert len(set(units)) == 100 and (units.reshape(3, 100) == units[:100]).all()
    assert codes == ["duplicates"]


def test_a_copy_joins_two_groups_without_a_warning():
    units, codes = copies({"x": np.append(NOISE[:99, 0], NOISE[0, 0])}, np.arange(100) // 10)
    assert len(set(units)) == 9 and units[5] == units[95] and not codes


@pytest.mark.parametrize("together", [False, True])
def test_natural_repeats_are_left_alone(together):
    cells = np.random.default_rng(1).integers(0, 3, (2000, 6))
    cells = cells[:, [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3]] if together else cells
    units, codes = copies({f"x{j}": column for j, column in enumerate(cells.T)})
    assert len(set(units)) == 2000 and not codes


def test_shared_rows():
    table = table_of({"a": NOISE[:, 0], "b": NOISE[:, 1]})
    train = table.take(np.arange(200))
    assert not mask_of_test_rows_in_training(train, table.take(np.arange(200, N)), []).any()
    copies = mask_of_test_rows_in_training(train, table.take(np.arange(180, N)), [])
    assert np.flatnonzero(copies).tolist() == list(range(20))


def checks(columns, y):
    table = parse_table(pl.DataFrame(columns).with_columns(y=pl.Series(y)), ReadSettings(), "y")
    target, task = target_in(table, "y")
    rows, _ = Schema.learn(table, ["y"])[0].to_rows(table)
    notices = target_notices(target, task, rows, target.values(table))
    return {n.code: n.columns for n in notices}


@pytest.mark.parametrize("rows", [40, N])
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_a_function_of_the_target_leaks(classes, rows):
    y = np.arange(rows) % classes if classes else NOISE[:rows, 0]
    assert checks({"x": NOISE[:rows, 1], "twice": 2 * y + 1}, y) == {"leak": ("twice",)}


@pytest.mark.parametrize("classes", [2, 4])
def test_gaps_and_levels_leak(classes):
    y = np.arange(N) % classes
    columns = {
        "gap": np.where(y == 1, np.nan, NOISE[:, 0]),
        "code": [f"k{i % 24}" for i in range(N)],
        "random": [f"k{i}" for i in np.random.default_rng(0).integers(0, 200, N)],
    }
    assert checks(columns, y) == {"leak": ("gap", "code")}


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_strong_columns_are_no_leak(load):
    X, y = load(return_X_y=True)
    for seed in range(15):
        kept = np.sort(np.random.default_rng(seed).permutation(len(y))[: len(y) * 4 // 5])
        assert checks(X[kept], y[kept]) == {}


def test_rare_classes():
    y = ["a"] * 50 + ["b"] * 47 + ["c"] * 2 + ["d"]
    assert checks({"x": NOISE[:100, 0]}, y) == {"rare_class": ("y",)}


@pytest.mark.parametrize(
    "y", [np.arange(N) // 100, np.repeat(["b", "a"], N // 2), np.arange(N) / 7]
)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_record_number_in_a_file_sorted_by_its_target(y, direction):
    record = np.cumsum(np.random.default_rng(0).integers(1, 9, N))[::direction]
    for labels, expected in ((y, [("identifier", ("record",))]), (rng.permutation(y), [])):
        table = parse_table(
            pl.DataFrame({"record": record, "x": NOISE[:, 0], "y": labels}), ReadSettings(), "y"
        )
        assert [(n.code, n.columns) for n in Schema.learn(table, ["y"])[1]] == expected


def _sorted_files():
    rng = np.random.default_rng(0)
    gaps, classes = np.cumsum(rng.integers(1, 40, N)), np.arange(N) * 3 // N
    bell = np.sort(rng.normal(50_000, 9000, N).round())
    return {
        "with gaps": (gaps, classes, "ignored"),
        "in tens": (10 * np.arange(N), np.sort(rng.normal(size=N)), "ignored"),
        "a block for each class": (gaps + 10**6 * classes, classes, "ignored"),
        "beside amounts": (gaps, np.sort(rng.lognormal(size=N)), "ignored"),
        "a measurement, and a limit": (bell, bell > 55_000, "number"),
        "a measurement, and its curve": (gaps, gaps**1.5 + rng.normal(size=N), "number"),
    }


@pytest.mark.parametrize("case", _sorted_files())
def test_a_measurement_in_a_sorted_file_stays_and_a_record_number_goes(case):
    values, y, kind = _sorted_files()[case]
    frame = pl.DataFrame({"v": values, "x": NOISE[:, 0], "y": y})
    for kinds, expected in ((None, kind), ({"v": "number"}, "number")):
        schema, _ = Schema.learn(parse_table(frame, ReadSettings(kinds=kinds), "y"), ["y"])
        assert schema.kinds["v"] == expected
