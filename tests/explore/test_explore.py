"""What an exploration measures, advises, shows and keeps unseen."""

import json
import re
import shlex

import numpy as np
import polars as pl
import pytest
from frames import PENGUINS, mixed, noise
from scipy.stats import spearmanr
from sklearn.linear_model import LinearRegression
from typer.testing import CliRunner

import fivefold as ff
from fivefold.cli.commands import app
from fivefold.diagnosis.association import association_strength
from fivefold.diagnosis.column_profiles import profile_column
from fivefold.tables.rows import Column, Rows

QUICK = {"trials": 1, "folds": 2, "families": "linear"}
RNG = np.random.default_rng(0)


def page(exploration, tmp_path):
    exploration.report(tmp_path / "page.html")
    return (tmp_path / "page.html").read_text("utf-8")


def advised(frame, target="y", **options):
    summary = ff.explore(frame, target, **options).summary
    return " ".join(summary["advice"]), summary["command"]


def test_strength_is_the_root_of_adjusted_r_squared():
    rng = np.random.default_rng(0)
    bins = rng.integers(0, 6, 200)
    y, hot = bins % 3 + rng.standard_normal(200), np.eye(6)[bins]
    for target in (y, (y > 1).astype(int)):
        r2 = LinearRegression().fit(hot, target).score(hot, target)
        assert association_strength(bins, target) == pytest.approx(
            np.sqrt(1 - (1 - r2) * 199 / 194)
        )
    assert association_strength(np.arange(200), y) == 0  # a bin for each row proves nothing


def test_a_profile_counts_rows_and_averages_the_target():
    x = np.r_[np.repeat([1.0, 2, 4], [10, 20, 3]), [np.nan] * 7]
    found = profile_column(Rows((Column("x", "number"),), x[:, None]), 0, np.nan_to_num(x) * 10)
    assert (found.missing_share, found.distinct_count) == (pytest.approx(7 / 40), 3)
    np.testing.assert_allclose(found.row_share_by_bar * 40, [10, 20, 0, 3])
    np.testing.assert_allclose(found.target_mean_by_bar, [10, 20, np.nan, np.nan])


def test_one_far_value_does_not_squeeze_the_histogram():
    x = np.r_[np.linspace(0, 1, 500), 1e30]
    found = profile_column(Rows((Column("x", "number"),), x[:, None]), 0)
    assert (
        found.histogram_range.low_and_high_clipped_flags == (False, True)
        and found.row_share_by_bar.max() < 0.1
    )


def test_related_columns_of_any_kind_are_found():
    frame = mixed().with_columns(
        falling=(-pl.col("a")).exp() + RNG.random(300) / 2, paint=pl.col("colour") + "dish"
    )
    pairs = {
        (p.first_column, p.second_column): p.strength
        for p in ff.explore(frame.drop("y"))._column_statistics.related_pairs
    }
    assert pairs == {
        ("a", "falling"): pytest.approx(spearmanr(frame["a"], frame["falling"])[0]),
        ("colour", "paint"): pytest.approx(1),
    }


@pytest.mark.parametrize(
    "options", [{}, {"seed": 3, "test_size": 0.4}, {"group": "till"}, {"time": "due"}]
)
def test_it_seals_the_rows_that_fit_seals(options):
    sealed = ff.explore(mixed(), "y", **options, **QUICK).test_rows
    assert len(sealed) and np.array_equal(
        sealed, ff.fit(mixed(), "y", **options, **QUICK).test_rows
    )


def test_nothing_of_the_sealed_rows_reaches_the_page(tmp_path):
    frame = mixed("regression")
    before = ff.explore(frame, "y")
    sealed = pl.int_range(pl.len()).is_in(before.test_rows.tolist())
    changed = frame.with_columns(
        a=pl.when(sealed).then(pl.col("a") + 777).otherwise("a"),
        b=pl.when(~sealed).then("b"),
        colour=pl.when(sealed).then(pl.lit("secret")).otherwise("colour"),
        y=pl.when(sealed).then(pl.col("y") ** 4).otherwise("y"),
    )
    assert page(ff.explore(changed, "y"), tmp_path) == page(before, tmp_path)
    assert "secret" in page(ff.explore(changed, "y", test_size=0), tmp_path)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression", None])
def test_the_page_shows_each_column_in_a_captioned_figure(task, tmp_path):
    exploration = ff.explore(mixed(task or "binary"), task and "y")
    html, summary = page(exploration, tmp_path), exploration.summary
    kinds = {"a": "number", "b": "number", "colour": "category", "till": "category", "due": "date"}
    assert summary["rows"] == 300 and kinds.items() <= summary["columns"].items()
    assert json.loads(json.dumps(summary)) == summary
    assert all(f"<b>{name}</b>" in html for name in kinds)
    assert html.count("<figure") == html.count("<figcaption") > len(kinds)
    assert "two dimensions" in html and summary["command"] in html and "Missing:" in html
    assert ("Class balance" in html) == (task in ("binary", "multiclass"))
    assert not re.search(r"\bnan\b|https?://", html)
    assert len(exploration.test_rows) == pytest.approx(60 if task else 0, rel=0.05)
    assert exploration._repr_html_().startswith("<iframe")
    assert not task or exploration._column_statistics.profiles[0].name == "a"


def test_names_are_shown_as_typed(tmp_path):
    script = "<script>alert(1)</script>"
    frame = mixed().with_columns(
        pl.col("y").replace({"yes": script, "no": "$x^$"}), pl.col("colour").replace("red", script)
    )
    frame = frame.rename({"a": script, "y": '"><img src=x>', "due": "日付 <i>"})
    html = page(ff.explore(frame, '"><img src=x>'), tmp_path)
    assert "<script" not in html and "<img" not in html and "日付 <i>" not in html
    assert "&lt;script&gt;alert(1)" in html and "$x^$" in html and "日付 &lt;i&gt;" in html


def test_of_hundreds_of_columns_the_telling_ones_are_shown(tmp_path):
    frame = noise(300, columns=400).with_columns(column_321=pl.col("y") + pl.col("column_0") / 2)
    html = page(ff.explore(frame, "y"), tmp_path)
    assert "36 most predictive of 400 columns" in html and "<b>column_321</b>" in html
    assert len(html) < 500_000


def test_a_text_shows_its_telling_words(tmp_path):
    note = pl.format("the {} one is {}", "colour", pl.col("y").replace({"yes": "Fine", "no": ""}))
    frame = mixed().select("y", note=note)
    exploration = ff.explore(frame, "y", kinds={"note": "text"})
    assert exploration._column_statistics.word_profiles["note"].levels[0] == "fine"
    assert "Words of note" in page(exploration, tmp_path)


@pytest.mark.parametrize(
    "columns",
    [{"x": [1, 2]}, {"x": ["a", None, "a"]}, {"x": [1e38, -1e38, np.inf], "z": [1, None, 1]}],
)
def test_tiny_tables(columns, tmp_path):
    assert "<b>x</b>" in page(ff.explore(pl.DataFrame(columns)), tmp_path)


def test_bad_input():
    with pytest.raises(ff.InputError, match="at least 2 rows"):
        ff.explore(mixed()[:1])
    with pytest.raises(ff.InputError, match="Did you mean 'seed'"):
        ff.explore(mixed(), "y", sed=1)


def test_a_plain_table_gets_a_plain_command():
    assert advised(PENGUINS, "species")[1] == shlex.join(
        ["fivefold", "fit", PENGUINS, "--target", "species"]
    )


@pytest.mark.parametrize(
    ("y", "metric", "log"),
    [
        (np.arange(1000) % 25 == 0, "average_precision", False),
        (RNG.poisson(0.8, 1000), "poisson_deviance", False),
        (RNG.lognormal(0, 2, 1000), "mae", True),
        (RNG.gamma(1.5, 1, 1000), None, True),
        (RNG.normal(9, 1, 1000), None, False),
    ],
)
def test_the_metric_and_the_log_follow_from_the_target(y, metric, log):
    task = "binary" if y.dtype == bool else "regression"
    advice, command = advised(noise(1000).with_columns(y=y), task=task)
    assert command.partition("--metric ")[2] == (metric or "")
    assert ("log target" in advice) == log


def test_a_guess_is_in_the_command_and_an_open_use_in_the_advice():
    dated = mixed().rename({"due": "day"})
    visits = dated.with_columns(patient_id=np.arange(300) // 6)
    assert advised(dated)[1].endswith("--time day")
    assert "--time" not in "".join(advised(mixed()))
    advice, command = advised(visits)
    assert command.endswith("--time day") and "--group patient_id" in advice
    assert advised(visits.drop("day"))[1].endswith("--group patient_id")
    assert "--group" not in advised(visits, time="day")[1]


def test_a_group_is_noticed_by_the_columns_that_it_fixes():
    people = noise(60).with_columns(who=pl.format("p{}", pl.int_range(60)))
    frame = pl.concat([people] * 5).with_columns(reading=RNG.random(300))
    assert advised(frame)[1].endswith("--group who")


def test_a_leak_is_dropped_beside_the_users_own_drops():
    frame = mixed("regression").with_columns((2 * pl.col("y") + 1).alias("it's late"))
    command = advised(frame, drop="due", metric="r2")[1]
    assert shlex.split(command)[5:] == ["--drop", "due", "--drop", "it's late", "--metric", "r2"]


def test_objects_are_left_out_of_the_command_with_a_remark():
    own = ff.metrics.Metric(lambda y, p: 0.0, higher_is_better=True)
    advice, command = advised(noise(50), test=noise(30, seed=1), metric=own)
    assert command == "fivefold fit table.csv --target y --test test.csv"
    assert all(word in advice for word in ("table.csv", "test.csv", "metric of your own"))


def test_the_command_runs_and_carries_the_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mixed().drop("due").write_csv("-my rows", separator="\t", include_header=False)
    options = {"header": False, "separator": "\t", "missing": [-99], "seed": 4, "blend": False}
    options |= {"kinds": {"column_3": "category"}, "positive": "no"} | QUICK
    exploration = ff.explore("-my rows", "column_5", **options)
    result = CliRunner().invoke(
        app, [*shlex.split(exploration.summary["command"])[1:], "--out", "m.ff"]
    )
    assert result.exit_code == 0, result.exception
    model = ff.load("m.ff")
    assert np.array_equal(model.test_rows, exploration.test_rows)
    assert model.summary["options"].keys() == {"target", *options}
