"""The budget, on a clock that only trials and the metric move. `benchmarks/budget.py` times it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from clocks import FakeClock
from frames import codes, mixed, noise
from numpy.testing import assert_array_equal
from scipy.stats import sem, t

import fivefold as ff
from fivefold.budget import Budget
from fivefold.fitting import steps
from fivefold.scoring.intervals import score_intervals
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tasks import Regression
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.search import Search


@pytest.fixture
def clock(monkeypatch):
    """A trial takes its modelled time, and at least half a second."""
    clock, run, start = FakeClock(monkeypatch), TrialEvaluator.run, Search._submit_trial

    def timed(evaluator, plan, budget):
        outcome = run(evaluator, plan, budget)
        seconds = min(max(plan.cost, 0.5), max(budget.seconds_left(), 0))
        clock.now += seconds
        return replace(outcome, seconds=outcome.seconds + seconds)

    def start_and_finish(search, *arguments):
        start(search, *arguments)
        for future in search._running_plans:
            future.result()

    monkeypatch.setattr(TrialEvaluator, "run", timed)
    monkeypatch.setattr(Search, "_submit_trial", start_and_finish)
    monkeypatch.setattr("fivefold.tuning.warmup.machine_slowness", lambda: 1.0)
    return clock


def costing(clock, seconds, task):
    def own(y, said):
        clock.now += seconds
        return np.abs(y - said).mean() if task == "regression" else np.mean(y != said)

    return ff.metrics.Metric(own, higher_is_better=False)


@pytest.mark.parametrize("seconds", [0.0019, 0.06])
@pytest.mark.parametrize(
    ("task", "blend"),
    [("binary", True), ("binary", False), ("multiclass", True), ("regression", True)],
)
def test_the_budget_counts_a_users_metric(clock, task, seconds, blend):
    metric, families = costing(clock, seconds, task), "linear,knn"
    model = ff.fit(
        mixed(task), "y", metric=metric, budget=5, threads=1, blend=blend, families=families
    )
    test = model.summary["test"]
    assert model.summary["seconds"] <= 1.1 * 5 + 1
    assert (
        test["scores"]["own"]["low"] < test["scores"]["own"]["value"] < test["constant"]["own"] / 2
    )
    assert ("slow_metric" in codes(model)) == (seconds > 0.002)
    assert all(row["score"] is not None for row in model.summary["leaderboard"])


def test_a_model_chosen_without_its_slow_metric_is_reported(clock, tmp_path):
    metric = costing(clock, 0.05, "regression")
    ff.fit(mixed("regression"), "y", metric=metric, budget=5, threads=1, families="linear").report(
        tmp_path / "r.html"
    )
    assert "chose the model" in (tmp_path / "r.html").read_text()


def test_under_trials_a_slow_metric_changes_nothing(clock):
    quick, slow = (
        ff.fit(mixed(), "y", metric=costing(clock, seconds, "binary"), trials=1).summary
        for seconds in (0, 100)
    )
    for key in ("test", "estimate", "threshold", "importance", "warnings"):
        assert quick[key] == slow[key]


def test_an_interval_from_few_draws_is_no_narrower_on_average(clock):
    metric, ratios = costing(clock, 1, "regression"), []
    for seed in range(40):
        errors = np.random.default_rng(seed).standard_normal(200)
        held = HeldOutPredictions(Regression(), Targets(errors), np.zeros(200), np.arange(200))
        with Budget(deadline=0).pacing_loops():
            found = score_intervals(held, [metric])["own"]
        ratios.append((found["high"] - found["low"]) / (2 * t.ppf(0.975, 199) * sem(abs(errors))))
    assert 1 < np.mean(ratios) < 2


def test_many_classes_keep_one_fold(clock):
    rng, y = np.random.default_rng(0), np.arange(3000) % 300
    table = pl.DataFrame(rng.normal(0, 3, (300, 6))[y] + rng.normal(0, 0.3, (3000, 6)))
    table = table.with_columns(y=y)
    summary = ff.fit(table, "y", task="multiclass", budget=1, threads=1, families="knn").summary
    assert (summary["folds"], summary["seconds"] <= 2.1) == (1, True)
    assert summary["test"]["scores"]["accuracy"]["value"] > 0.9


def test_many_dates_keep_their_trends_and_the_calendar_that_matters(clock):
    days = np.random.default_rng(0).integers(0, 3000, (100, 1000))
    table = pl.DataFrame({f"d{j}": np.datetime64("2015-01-01") + d for j, d in enumerate(days)})
    table = table.with_columns(y=pl.col("d77").dt.weekday() / 2 + days[3] / 1000)
    model = ff.fit(table, "y", budget=2, threads=1, families="linear")
    assert model.summary["test"]["scores"]["r2"]["value"] > 0.9


def test_long_texts_are_read_in_part_at_fit_and_after(clock, tmp_path):
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    words = rng.choice([f"word{n}" for n in range(200)], (100, 2000))
    words[:, ::10] = np.where(y, "good", "poor")[:, None]
    table = pl.DataFrame({"review": [" ".join(row) for row in words], "y": y})
    model = ff.fit(table, "y", budget=1, threads=1, families="linear")
    [warning] = [w for w in model.summary["warnings"] if w["code"] == "long_text"]
    assert warning["columns"] == ["review"]
    assert "first 1,250 characters" in warning["message"]
    assert model.summary["test"]["scores"]["auc"]["value"] > 0.95
    model.save(tmp_path / "m.ff")
    longer = table.with_columns(pl.col("review") + " good" * 5000)
    assert_array_equal(ff.load(tmp_path / "m.ff").predict_proba(longer), model.predict_proba(table))


def test_a_budget_too_short_names_what_it_had_to_get_through():
    [warning] = ff.fit(mixed("multiclass"), "y", budget=1e-4).summary["warnings"]
    assert "rows, 5 columns, 3 classes)" in warning["message"]


def test_a_small_sample_of_a_wide_table_is_warned_of(clock):
    table = noise(1900, columns=1000)
    model = ff.fit(table, "y", budget=0.9, threads=1, families="linear")
    assert any("learned from only" in warning["message"] for warning in model.summary["warnings"])


@pytest.mark.parametrize(
    ("rare", "options", "folds"),
    [
        (0.5, {"budget": 8}, 1),
        (0.5, {"budget": 20}, 3),
        (0.5, {"budget": 60}, 5),
        (0.04, {"budget": 8}, 4),  # so that the held rows have a hundred of the rare class
        (0.5, {"budget": 8, "folds": 3}, 3),
    ],
)
def test_a_short_budget_fits_a_few_of_ten_folds(clock, rare, options, folds):
    table = noise(8000, columns=2).with_columns(y=np.arange(8000) < 8000 * rare)
    model = ff.fit(table, "y", test_size=0, threads=1, families="linear", **options)
    held = model.out_of_fold["row"]
    assert (model.summary["folds"], held.n_unique()) == (folds, len(held))
    assert len(held) == (8000 if folds == options.get("folds", 5) else 800 * folds)


def test_a_search_with_nothing_more_to_gain_stops_and_says_so(clock):
    long = ff.fit(mixed(), "y", budget=3600, threads=1, families="knn").summary
    assert long["converged"] and long["seconds"] < 200
    assert not ff.fit(mixed(), "y", budget=2, threads=1, families="knn").summary["converged"]


@pytest.mark.parametrize("seconds", [0.0019, 0.06])
def test_the_budget_holds_where_another_use_is_measured(clock, seconds):
    frame, metric = mixed().rename({"till": "store"}), costing(clock, seconds, "binary")
    summary = ff.fit(frame, "y", metric=metric, budget=5, threads=1, families="linear").summary
    assert summary["seconds"] <= 1.1 * 5 + 1 and len(summary["other_uses"]) == (seconds < 0.002)


@pytest.mark.parametrize(("test_size", "refits"), [(0.2, 2), (0, 1)])
def test_time_is_kept_for_a_refit_with_the_test_only_if_there_is_one(
    test_size, refits, monkeypatch
):
    search, asked = steps.search, []
    spy = lambda *given, **named: asked.append(named["refits"]) or search(*given, **named)  # noqa: E731
    monkeypatch.setattr(steps, "search", spy)
    table = {
        "day": range(200),
        "x": [day % 5 for day in range(200)],
        "y": [day % 7 / 2 for day in range(200)],
    }
    ff.fit(pl.DataFrame(table), "y", time="day", test_size=test_size, trials=1)
    assert asked == [refits]
