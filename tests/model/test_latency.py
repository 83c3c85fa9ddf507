import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from frames import codes, mixed
from numpy.testing import assert_array_equal

import fivefold as ff
from fivefold.cli.screens import show_fit
from fivefold.fitting import latency

TABLE = mixed("regression", 200)
SEARCH = {"trials": 3, "folds": 2, "families": "linear,trees,knn", "threads": 1}


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    """With any limit, from one search's journal."""
    journal = tmp_path_factory.mktemp("latency") / "search.journal"
    return lambda limit, **more: ff.fit(
        TABLE, "y", max_latency=limit, journal=journal, **SEARCH | more
    )


@pytest.fixture(scope="module")
def full(fits):
    return fits(None)


def test_a_limit_that_is_met_changes_nothing(fits, full):
    model = fits(1.0)
    section = model.summary["latency"]
    assert_array_equal(model.predict(TABLE), full.predict(TABLE))
    assert section["seconds"] == section["full_seconds"]
    assert section["learners"] == section["full_learners"] == len(full.learners)
    assert section["difference"] == {"value": 0, "low": 0, "high": 0}
    assert "latency" not in full.summary


def test_the_scores_are_those_of_the_quicker_model(fits, full, tmp_path, capsys):
    limit = 0.9 * fits(1.0).summary["latency"]["seconds"]
    model = fits(limit)
    summary, test = model.summary, TABLE[model.test_rows]
    section = json.loads(json.dumps(summary["latency"]))
    assert section["seconds"] <= limit < section["full_seconds"]
    assert section["learners"] == len(model.learners) < len(full.learners)
    assert not section["measured"]
    assert "latency" not in codes(model)

    ours, its = (
        np.sqrt(np.mean((m.predict(test) - test["y"].to_numpy()) ** 2)) for m in (model, full)
    )
    assert summary["test"]["scores"]["rmse"]["value"] == pytest.approx(ours)
    assert section["difference"]["value"] == pytest.approx(ours - its)
    assert sum(row["weight"] for row in summary["leaderboard"]) == pytest.approx(1)

    show_fit(model)
    model.report(tmp_path / "page.html")
    for shown in (capsys.readouterr().out, (tmp_path / "page.html").read_text()):
        assert "without max_latency" in " ".join(shown.split())
    assert model.refit(TABLE).summary["latency"]["limit"] == limit


def test_a_limit_that_cannot_be_met_gives_a_real_model_and_a_warning(fits):
    model = fits(1e-7)
    assert "latency" in codes(model)
    assert len(model.learners) < model.summary["latency"]["full_learners"]
    assert model.summary["test"]["scores"]["r2"]["value"] > 0.5


def test_timings_overrule_the_model_of_them(monkeypatch):
    """Here the linear model, which is modelled as the quickest, is the one that is slow."""

    def measured(self, blend):
        kinds = {type(bag.members[0].predictor).__name__ for bag in blend.bags}
        return 1.0 if "Network" in kinds else 1e-4

    def always_measuring(sealed, measures):
        return latency.RowTimer(sealed, measures=True)

    monkeypatch.setattr(latency.RowTimer, "measured_seconds", measured)
    monkeypatch.setattr("fivefold.fitting.target_finishing.RowTimer", always_measuring)
    summary = ff.fit(TABLE, "y", max_latency=0.01, **SEARCH).summary
    assert (summary["latency"]["seconds"], summary["latency"]["full_seconds"]) == (1e-4, 1.0)
    assert "linear" not in {row["family"] for row in summary["leaderboard"] if row["weight"]}


def test_under_a_budget_it_is_measured_even_for_a_constant_guess(monkeypatch):
    monkeypatch.setattr(latency, "Stopwatch", lambda: SimpleNamespace(elapsed=lambda: 0.01))
    model = ff.fit(TABLE, "y", budget=1e-6, families="linear", max_latency=0.001)
    assert model.summary["latency"]["measured"]
    assert model.summary["latency"]["seconds"] == pytest.approx(0.01, rel=0.01)
    assert "latency" in codes(model)


def test_several_targets_share_the_limit():
    table = TABLE.with_columns(z=3 * pl.col("a") - pl.col("y"))
    model = ff.fit(table, ["y", "z"], max_latency=0.01, trials=1, folds=2, families="linear")
    each = [part.summary["latency"] for part in model.targets.values()]
    assert [own["limit"] for own in each] == [0.005, 0.005]
    assert model.summary["latency"]["seconds"] == sum(own["seconds"] for own in each)


@pytest.mark.parametrize("limit", [0, -1, "fast", True, np.nan, np.inf])
def test_a_limit_is_a_number_of_seconds(limit):
    with pytest.raises(ff.InputError, match="max_latency must be"):
        ff.fit(TABLE, "y", max_latency=limit)
