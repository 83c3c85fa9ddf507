"""A threshold that is set after the fit is scored again."""

import re

import numpy as np
import polars as pl
import pytest
from frames import as_promised
from sklearn import metrics

import fivefold as ff
from fivefold.fitted.rescoring import ProbabilityCounts
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions

QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1}
RNG = np.random.default_rng(0)
X = RNG.normal(size=1000)
TABLE = pl.DataFrame(
    {
        "x": X,
        "w": RNG.exponential(size=1000),
        "shop": RNG.integers(60, size=1000),
        "y": X + RNG.normal(size=1000) > 2.2,
        "z": X + RNG.normal(size=1000) < -1,
    }
)


def reloaded(model, folder):
    model.save(folder / "model.ff", rows=False)
    return ff.load(folder / "model.ff")


@pytest.mark.parametrize("options", [{}, {"metric": "f1", "weight": "w", "group": "shop"}], ids=str)
def test_the_test_is_scored_at_the_new_threshold(options, tmp_path):
    fitted = ff.fit(TABLE, "y", drop="z", **options, **QUICK)
    model, test, before = reloaded(fitted, tmp_path), TABLE[fitted.test_rows], fitted.summary
    model.threshold = 0.05
    summary = reloaded(model, tmp_path).summary
    scores, weights = summary["test"]["scores"], test["w"] if options else None
    for name in ("recall", "precision", "f1", "accuracy"):
        oracle = getattr(metrics, f"{name}_score")
        expected = oracle(test["y"], model.predict(test), sample_weight=weights)
        assert scores[name]["value"] == pytest.approx(expected)
    assert as_promised(scores)["accuracy"] == pytest.approx(
        model.evaluate(test)["accuracy"], abs=0.03
    )
    assert scores["recall"]["value"] > before["test"]["scores"]["recall"]["value"]
    assert scores["auc"] == before["test"]["scores"]["auc"]
    assert "few_flagged" not in {one["code"] for one in summary["warnings"]}
    assert (summary["estimate"] != before["estimate"]) == bool(options)
    metric = summary["metric"]
    lead = scores[metric]["value"] - summary["test"]["constant"][metric]
    assert summary["test"]["difference"]["value"] == pytest.approx(lead)
    if not options:
        said = re.search(r"The model flags (\d+)%", model._report_html())
        assert int(said[1]) == round(100 * scores["recall"]["value"])
        assert model.refit(TABLE).threshold == 0.05


def test_each_of_several_targets_is_scored_again(tmp_path):
    model = reloaded(ff.fit(TABLE, ["y", "z"], **QUICK), tmp_path)
    model.threshold, test = [0.05, 0.9], TABLE[model.test_rows]
    expected = [metrics.recall_score(test[n], m.predict(test)) for n, m in model.targets.items()]
    for summary in (model.summary, reloaded(model, tmp_path).summary):
        assert [own["recall"]["value"] for own in summary["targets"].values()] == expected
        assert summary["test"]["scores"]["recall"]["value"] == pytest.approx(np.mean(expected))
        assert summary["threshold"] == [0.05, 0.9]


def test_a_metric_that_the_file_lacks_has_no_score_at_a_new_threshold(tmp_path):
    own = ff.metrics.Metric(lambda y, called: np.mean(y == called), name="right")
    model = reloaded(ff.fit(TABLE[:150], "z", metric=own, **QUICK), tmp_path)
    model.threshold = 0.9
    assert model.summary["test"]["scores"]["right"]["value"] is None
    assert "undefined" in model._report_html()


def test_many_rows_take_few_counts_which_are_exact_at_round_thresholds():
    p = RNG.random(100_000)
    y, task = 1 * (RNG.random(len(p)) < p), ff.fit(TABLE, "z", **QUICK)._single_target().task.value
    counts = ProbabilityCounts.from_held_out(
        HeldOutPredictions(task, Targets(y), p, np.arange(len(p)))
    )
    assert len(counts.counts) < 13_000
    for threshold in (0.05, 0.123, 0.7):
        held = counts.to_held_out(task, threshold)
        assert held.targets.y[held.predictions > threshold].sum() == y[p > threshold].sum()
