"""What we write is safe to pass on: marked names and words are planted, and then searched for."""

import re

import numpy as np
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import fivefold as ff
from fivefold.model.signature import input_columns
from fivefold.serving.model_file import ServedModel
from fivefold.tables import levels
from fivefold.tables.privacy import levels_identify_people, private_level_mask, words_safe_to_show

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N, MARK = 300, "qxz"  # every private thing holds the mark
QUICK = {"trials": 1, "folds": 2, "families": "linear", "threads": 1}
REGIONS = ["North", "South", "East"]


def marks_in(path):
    data, forms = path.read_bytes().lower(), ("utf-8", "utf-16-le", "utf-32-le")
    return [form for form in forms if MARK.encode(form) in data] + re.findall(rb"555.01\d\d", data)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("privacy")


@pytest.fixture(scope="module")
def table(folder):
    rng = np.random.default_rng(0)
    who, region, late = rng.integers(12, size=N), rng.integers(3, size=N), rng.random(N) < 0.5
    people = [f"Zoë Qxz{letter}" for letter in "abcdefghijkl"]
    x = rng.normal(size=N)
    columns = {
        "email": [f"qxz{i}@example.com" for i in range(N)],
        "handled_by": [people[k].upper() if i == 7 else people[k] for i, k in enumerate(who)],
        "a": [f"qxz.{k}@example.com" for k in rng.integers(8, size=N)],
        "b": [f"(202) 555-01{k}0" for k in rng.integers(8, size=N)],
        "CustomerID": [f"QXZ{k:04}" for k in rng.integers(30, size=N)],
        "cc": [";".join(rng.choice(people, rng.integers(1, 4), replace=False)) for _ in range(N)],
        "complaint": ["qxzitis" if i % 100 == 3 else ["cough", "fever"][i % 2] for i in range(N)],
        "note": [
            f"parcel came {['early', 'late'][int(late[i])]} and qxzword{i} said {people[k]}"
            for i, k in enumerate(who)
        ],
        "region": [REGIONS[k] for k in region],
        "x": ["ask Qxzmann" if i == 5 else f"{value:.5f}" for i, value in enumerate(x)],
        "y": x + region + 2 * late + (who % 2) * 3 + rng.normal(size=N) * (1 + 5 * (who == 0)) / 3,
    }
    pl.DataFrame(columns).write_csv(folder / "table.csv")
    return folder / "table.csv"


@pytest.fixture(scope="module")
def model(table, folder):
    return ff.fit(table, "y", group=False, journal=folder / "journal", **QUICK)


def test_no_file_holds_a_name_or_a_rare_word(model, table, folder):
    assert {"handled_by", "a", "b", "CustomerID", "cc", "note"} <= {
        one.name for one in input_columns(model)
    }
    model.save(folder / "model")
    ff.save(model, folder / "saved")
    model.report(folder / "report")
    ff.explore(table, "y").report(folder / "explored")
    (folder / "form").write_text(
        ServedModel.from_model("", ff.load(folder / "model"), None, None).form.html_page()
    )
    for name in ("model", "saved", "journal", "report", "explored", "form"):
        assert not marks_in(folder / name), name
    for name in ("model", "report", "explored", "form"):
        assert b"North" in (folder / name).read_bytes()
    assert "“late”" in (folder / "report").read_text()


def test_a_saved_model_answers_and_explains_alike(model, table, folder):
    model.save(folder / "model")
    loaded, rows = ff.load(folder / "model"), pl.read_csv(table)
    respelt = rows.with_columns(pl.col("handled_by", "a", "complaint").str.to_uppercase() + " ")
    for some in (rows, respelt):
        assert_array_equal(loaded.predict(some), model.predict(rows))
    assert_allclose(loaded.predict(rows.row(3, named=True)), model.predict(rows[3]), rtol=1e-5)
    assert loaded.explain(rows[:2]).equals(model.explain(rows[:2]))
    assert loaded.out_of_fold.equals(model.out_of_fold)
    assert loaded.check(rows)["drifted"] == []
    one_agent = rows.with_columns(handled_by=pl.lit("Zoë Qxzb"))
    assert loaded.check(one_agent)["drifted"] == ["handled_by"]


def test_reasons_name_the_new_rows_own_levels(model, table, run, tmp_path):
    model.save(tmp_path / "model.ff")
    pl.read_csv(table)[:2].write_csv(tmp_path / "new.csv")
    code, output, _ = run("predict", "model.ff", "new.csv", "--reasons", 6)
    assert not code
    assert re.search(r"(a|handled_by|CustomerID) = (Zoë )?qxz", output, re.IGNORECASE)


def test_the_background_is_made_up(model, table):
    background = model._single_target().evidence.value.background
    real = model._parse_rows(table).values[:, background.column_positions("number", "category")]
    made_up = background.values[:, background.column_positions("number", "category")]
    assert not len(background.texts)
    assert not (made_up[:, None] == real).all(axis=2).any()


def test_rows_asks_for_more(table, tmp_path):
    model = ff.fit(table, "y", rows=True, **QUICK)
    model.save(tmp_path / "model")
    model.report(tmp_path / "report")
    assert b"qxzword" in (tmp_path / "model").read_bytes()
    assert re.search(r"qxz\d+@example", (tmp_path / "report").read_text())
    ff.load(tmp_path / "model").save(tmp_path / "less", rows=False)
    assert not marks_in(tmp_path / "less")
    assert_array_equal(ff.load(tmp_path / "less").predict(table), model.predict(table))


def test_onnx_finds_levels_by_their_hashes(table, tmp_path):
    model = ff.fit(table, "y", drop=["note", "cc", "x"], group="email", **QUICK)
    model.export(tmp_path / "graph")
    assert not marks_in(tmp_path / "graph")
    session, rows = onnxruntime.InferenceSession(tmp_path / "graph"), pl.read_csv(table)
    odd = rows[:3].with_columns(
        a=pl.Series(["  QXZ.1@Example.com ", "nobody@example.com", ""]),
        complaint=pl.Series(["Qxzitis", "FEVER", ""]),
    )
    for some in (rows[8:], odd, odd[2:], odd[:0]):
        inputs = {one.name: some[[one.name]].to_numpy() for one in session.get_inputs()}
        assert_allclose(session.run(None, inputs)[0], model.predict(some), rtol=1e-4, atol=1e-5)


def test_no_page_draws_ids_that_are_numbers():
    who = np.arange(N) % 20
    rows = pl.DataFrame({"customer_id": 7731000 + who, "x": np.arange(N) % 7, "y": who + 0.5})
    for page in (ff.explore(rows, "y")._repr_html_(), ff.fit(rows, "y", **QUICK)._report_html()):
        assert not re.search(r"7,?731,?0\d\d", page)


def test_several_targets_are_written_alike(table, tmp_path):
    rows = pl.read_csv(table).with_columns(z=-pl.col("y")).drop("note")
    model = ff.fit(rows, ["y", "z"], **QUICK)
    model.save(tmp_path / "model")
    assert not marks_in(tmp_path / "model")
    assert_array_equal(ff.load(tmp_path / "model").predict(rows), model.predict(rows))


def test_a_forecaster_hashes_the_names_of_people(tmp_path):
    rows = pl.DataFrame(
        [
            {"who": f"qxz{k}@example.com", "s": ["Ann Qxz", "Tom Qxz"][k]}
            | {"t": t, "agent": f"Qxz {t % 4}", "y": 9.0 * k + t % 4}
            for k in range(2)
            for t in range(32)
        ]
    )
    past, future = rows.filter(pl.col("t") < 30), rows.filter(pl.col("t") >= 30)
    found = ff.forecast(
        past, "y", time="t", horizon=2, series=["who", "s"], known="agent", trials=1
    )
    found.save(tmp_path / "model")
    found.report(tmp_path / "report")
    assert not marks_in(tmp_path / "model") + marks_in(tmp_path / "report")
    assert ff.load(tmp_path / "model").predict(future).equals(found.predict(future))


@pytest.mark.parametrize(
    ("name", "own", "expected"),
    [
        ("name", ["Ann", "Bo"], True),
        ("Surname", ["Lee", "Wu", "Ott"], True),
        ("userid", ["a", "b"], True),
        ("Sales Rep", ["Ann", "Bo", "Cy"], True),
        ("customer_no", ["1", "2"], True),
        ("c3", [f"{first} Lee" for first in "ABCDEFGHIJ"], True),
        ("c4", [f"K-{k}" for k in range(1000, 1030)], True),
        ("c5", ["Ann Lee", "Bo Ek", "Cy Ott", "Di Wu"], True),
        ("c6", [f"user_{k}" for k in range(40)], True),
        ("Assigned To", ["Ann", "Bo", "Cy"], True),
        ("notes", ["ring back", "left word"], True),
        ("c7", ["Alice", "Qxz", "Bob", "Carol"], True),
        ("c8", ["ANN QXZ", "BO EK", "CY OTT"], True),
        ("c9", ["Qa Lee", "Qb Lee", "Qc Ott", "Qd Wu", "Qe Ek", "Unassigned"], True),
        ("c10", ["qa lee", "qb ek", "qc ott", "qd wu"], True),
        ("c11", [f"{first}.lee" for first in "abcdefghij"], True),
        ("c12", [f"https://example.com/{login}" for login in "abcdefghij"], True),
        ("Sachbearbeiter", ["Qa", "Qb", "Qc"], True),
        ("brand", ["Tom Ford", "Paul Smith", "Hugo Boss"], False),
        ("ville", ["Le Mans", "La Rochelle", "Saint Malo"], False),
        ("c13", ["Victoria", "Georgia", "Charlotte", "Jordan"], False),
        ("c14", ["United States", "Western Europe", "East Asia", "Latin America"], False),
        ("post", ["First Class", "Second Class", "Same Day", "Next Day"], False),
        ("product_name", ["Blue Widget", "Red Widget"], False),
        ("store_id", ["S1", "S2"], False),
        ("customer_segment", ["Home Office", "Small Business"], False),
        ("contact", ["cellular", "telephone", "unknown"], False),
        ("City", [f"San {first}" for first in "ABCDEFGHIJ"], False),
        ("paid", ["cash", "card", "later", "never"], False),
    ],
)
def test_which_columns_name_people(name, own, expected):
    assert levels_identify_people(name, own) == expected


def test_among_things_only_a_rare_sentence_is_private():
    own = ["price", "moved away", "my wife is ill"]
    assert private_level_mask("reason", own, rare={1, 2}) == [False, False, True]


@pytest.mark.parametrize("keep_case", [False, True])
def test_hashed_levels_match_the_cells_that_readable_ones_do(keep_case):
    own = ["Ann", "ann", "Bo Ek", "007", "Émile ", "2.50"]
    cells = pl.Series([*own, "ANN", " Ann", "bo  ek", "7", "7.0", "émile", "2,5", "x", "", None])
    mixed = [levels.hash_level(level) if j % 3 else level for j, level in enumerate(own)]
    for stored in (mixed, list(map(levels.hash_level, own))):
        assert_array_equal(
            levels.LevelLookup(stored, keep_case)(cells), levels.LevelLookup(own, keep_case)(cells)
        )


def test_a_word_is_shown_only_if_it_is_common():
    texts = [f"late {i} for maria Lee, lee@mail.example 07700900123" for i in range(6)]
    texts += ["a repeated secret"] * 9 + [f"Fine {i}" for i in range(6, 100)]
    assert words_safe_to_show(texts) == {"late", "for", "fine"}


def wavy(noise):
    """Neighbours beat a line on it, unless it is nearly all noise."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, N)
    return pl.DataFrame({"x": x, "y": x + noise * rng.normal(size=N) + np.sin(9 * x) / noise / 9})


BOTH = QUICK | {"trials": 2, "families": "linear,knn"}


def test_a_model_that_holds_rows_is_used_only_where_it_clearly_pays(tmp_path):
    slight = wavy(0.8)
    assert ff.fit(slight, "y", rows=True, **BOTH).summary["holds_rows"]
    assert not ff.fit(slight, "y", **BOTH).summary["holds_rows"]
    assert not ff.fit(wavy(0.1), "y", rows=False, **BOTH).summary["holds_rows"]

    model = ff.fit(wavy(0.1), "y", **BOTH)
    assert model.summary["holds_rows"]
    assert model.summary["warnings"] == []
    assert "holds encoded training rows" in model._report_html()
    for write in (model.save, model.export):
        with pytest.raises(ff.InputError, match="encoded training rows"):
            write(tmp_path / "model", rows=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("family", ["knn", make_pipeline(KNeighborsRegressor())], ids=str)
def test_with_no_other_model_rows_false_is_refused(family):
    with pytest.raises(ff.InputError, match="rows=False"):
        ff.fit(wavy(0.1), "y", rows=False, **QUICK | {"families": [family]})


@pytest.mark.parametrize("family", ["knn", "kernel", "basis"])
def test_a_journal_holds_no_encoded_rows_and_resumes_alike(family, tmp_path):
    rows, options = wavy(0.1), QUICK | {"families": family, "journal": tmp_path / "journal"}
    first = ff.fit(rows, "y", **options)
    assert first.summary["holds_rows"]
    assert not re.search(rb"Voters|KernelExpansion|RadialBasis", options["journal"].read_bytes())
    second = ff.fit(rows, "y", **options)
    assert second.summary["resumed_trials"] == 1
    assert_allclose(second.predict(rows), first.predict(rows), rtol=1e-5)
