"""What a reader who stops early is told, and the line that repeats a run."""

import re
from dataclasses import replace
from functools import cache, partial
from html import unescape

import numpy as np
import polars as pl
import pytest
from internals import sections_of
from report import awkward
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import fivefold as ff
from fivefold.command_line import undefined_variables
from fivefold.diagnosis.effects import ColumnEffect
from fivefold.problem.python_source import to_python_source
from fivefold.report import model_page
from fivefold.report.key_findings import KeyFindings
from fivefold.report.value_formats import format_in_unit
from fivefold.report.wording import command_to_repeat_fit
from fivefold.tables.cells.number import QuantityReader
from fivefold.tables.cells.time_of_day import TimeOfDayReader

QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1}


def words(html):
    return " ".join(unescape(re.sub("<.*?>", "", html)).split())


def paragraph(model, **changes):
    return words(KeyFindings(sections_of(model, **changes)).opening_paragraph)


@cache
def parcels():
    rng = np.random.default_rng(0)
    size, age, noise = rng.normal(size=(3, 900))
    depot = rng.choice(["north", "south", "east", "west"], 900)
    mass = 50 + 8 * size - 5 * age + noise * np.where(depot == "east", 5, 1)
    names = [f"P-{k:04}" for k in rng.permutation(900)]
    columns = {"parcel": names, "size": size, "age": age, "depot": depot}
    return pl.DataFrame(columns | {"mass": [f"{kg:.2f} kg" for kg in mass]}), mass.round(2)


@cache
def fitted():
    return ff.fit(parcels()[0], "mass", **QUICK)


def test_the_first_paragraph_says_how_good_what_drives_it_and_where_it_is_weak():
    (table, mass), model = parcels(), fitted()
    rows, said = model.test_rows, paragraph(model)
    errors = np.abs(model.predict(table[rows]) - mass[rows])
    east = table["depot"].to_numpy()[rows] == "east"
    assert f"off by {errors.mean():.3g} kg on average" in said
    assert "rises with higher size, and falls with higher age" in said
    assert f"weakest where depot is “east” ({east.mean():.0%} of the rows)" in said
    assert f"{errors[east].mean():.3g} kg on average, against {errors[~east].mean():.3g} kg" in said


def test_without_a_test_it_is_still_set_against_a_guess():
    table, mass = parcels()
    said = paragraph(ff.fit(table, "mass", test_size=0, **QUICK))
    assert f"typical value is off by {np.abs(mass - np.median(mass)).mean():.3g} kg" in said


@pytest.mark.parametrize(
    ("means", "said"),
    [
        ([1, 5, 9, 2], "highest where size is near 30"),
        ([9, 1, 5, 8], "lowest where size is near 20"),
    ],
)
def test_a_curve_that_turns_is_not_said_to_rise_or_fall(means, said):
    effect = ColumnEffect(
        "size", "number", np.array([10.0, 20, 30, 40]), np.array(means)[:, None], ()
    )
    assert said in paragraph(fitted(), effects=(effect,))


def test_a_grave_warning_reaches_the_first_paragraph_and_noise_gets_no_drivers():
    table, mass = parcels()
    leaky = paragraph(ff.fit(table.with_columns(postage=3 * mass), "mass", **QUICK))
    assert "too good: check that “postage” is known" in leaky
    noise = ff.fit(table.with_columns(mass=np.random.default_rng(1).random(900)), "mass", **QUICK)
    assert "no better than a guess" in paragraph(noise) and "higher" not in paragraph(noise)


def test_a_class_that_is_never_predicted_is_named():
    model = awkward.model("multiclass")
    cells = {"actual": [2, 3, 4], "predicted": [2, 3, 2], "counts": [50.0, 30, 20]}
    seen = replace(
        model._single_target().evidence.value.performance,
        **{k: np.array(v) for k, v in cells.items()},
    )
    name = model.classes[4]
    assert f"never predicted “{name}”, the true answer for 20%" in paragraph(
        model, performance=seen
    )


def test_no_figure_or_jargon_stands_before_the_folds():
    top = awkward.page("binary").partition("<main>")[2].partition("<details>")[0]
    assert "What drives it" in top and "Where it is weak" in top and "What to do" in top
    assert "<figure" not in top and "AUC" not in top


def test_the_worst_rows_go_by_the_tables_identifier_which_a_bare_file_lacks(tmp_path):
    (table, mass), model = parcels(), fitted()
    rows = model.test_rows
    worst = rows[np.argsort(-np.abs(model.predict(table[rows]) - mass[rows]))[:10]]
    page = model_page(sections_of(model))
    assert re.findall(r'<td class="name">(.*?)</td>', page) == table["parcel"][worst].to_list()
    model.save(tmp_path / "model.ff", rows=False)
    assert b"P-0" not in (tmp_path / "model.ff").read_bytes()


def test_rows_of_the_users_own_test_go_by_its_identifier_if_it_has_one():
    table = parcels()[0].drop("parcel").with_columns(order_id=10**17 + np.arange(900))
    worst = ff.fit(table[:600], "mass", test=table[600:], **QUICK)._single_target().evidence.value
    assert worst.mistakes.names == tuple(str(10**17 + 600 + k) for k in worst.mistakes.positions)
    bare = ff.fit(table[:600], "mass", test=table[600:].drop("order_id"), **QUICK)
    assert bare._single_target().evidence.value.mistakes.identifier is None


def test_a_dropped_column_is_not_shown():
    model = ff.fit(parcels()[0], "mass", drop=["parcel"], **QUICK)
    assert model._single_target().evidence.value.mistakes.names == ()


@pytest.mark.parametrize(
    ("reading", "value", "said"),
    [
        (QuantityReader(units=("$",)), -14321.5, "−$14,300"),
        (QuantityReader(units=("%",)), 0.256, "0.256%"),
        (TimeOfDayReader(), 30600, "08:30"),
        (QuantityReader(units=("kg", "m")), 2.0, "2"),
    ],
)
def test_amounts_are_in_the_columns_unit(reading, value, said):
    assert format_in_unit(reading, "x", value) == said


def worst_error(y, predictions, level=1.0):
    return np.quantile(np.abs(y - predictions), level)


def test_the_line_repeats_a_run_with_the_users_own_metric_loss_and_family():
    table = parcels()[0][:200]
    ridge = Pipeline([("scale", StandardScaler(with_mean=False)), ("fit", Ridge(tol=1e-3))])
    model = ff.fit(
        table,
        "mass",
        metric=ff.metrics.Metric(partial(worst_error, level=0.9), higher_is_better=False),
        loss=lambda s, y: np.maximum(4 * (y - s), s - y),
        families=["linear", ff.Family(ridge, {"fit__alpha": ff.Between(0.1, 9.0)}, name="ridge")],
        trials=3,
        folds=2,
    )
    line = command_to_repeat_fit(model._single_target().summary)
    known = globals() | {"table": table}
    again = eval(
        line, {"ff": ff} | {name: known[name] for name in undefined_variables(line)}
    ).summary
    for key in ("test", "estimate", "winner"):
        assert again[key] == model.summary[key]


@pytest.mark.parametrize(
    "value",
    [
        ff.losses.Huber(2.0),
        ff.metrics.Metric(worst_error, higher_is_better=False, needs="scores", name="worst"),
        {"hidden": [(8,), (8, 4)], "limit": float("inf")},
        ff.optimizers.Adam(learning_rate=0.5),
    ],
    ids=["loss", "metric", "space", "optimizer"],
)
def test_source_gives_an_equal_object(value):
    assert eval(to_python_source(value)) == value


def test_what_has_no_source_gets_a_name_to_define():
    table = parcels()[0]
    line = command_to_repeat_fit(
        ff.fit(table[:600], "mass", test=table[600:], **QUICK)._single_target().summary
    )
    assert undefined_variables(line) == ["my_test", "table"]
    assert (
        to_python_source(Ridge(random_state=np.random.RandomState()))
        == "Ridge(random_state=my_randomstate)"
    )


def test_a_direction_that_the_table_as_a_whole_reverses_is_said_to_be_so():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 400))
    table = pl.DataFrame({"a": a, "twin": a + b / 2, "y": 3 * a - (a + b / 2) + noise})
    model = ff.fit(table, "y", **QUICK)
    drivers = KeyFindings(sections_of(model)).drivers
    assert [(one.text_before_column, one.opposes_correlation) for one in drivers] == [
        ("rises with higher", False),
        ("falls with higher", True),
    ]
    assert "twin" not in paragraph(model)


@pytest.mark.parametrize("options", [{"max_rows": 300}, {"test_size": 0}])
def test_rows_keep_their_names_in_a_sampled_table_and_out_of_fold(options, tmp_path):
    table = parcels()[0]
    table.write_csv(tmp_path / "parcels.csv")
    model = ff.fit(tmp_path / "parcels.csv", "mass", **options, **QUICK)
    worst = model._single_target().evidence.value.mistakes
    assert list(worst.names) == table["parcel"][worst.positions].to_list() != []
