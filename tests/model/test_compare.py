import json
from functools import cache

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ttest_rel
from sklearn.metrics import f1_score, roc_auc_score
from typer.testing import CliRunner

import fivefold as ff
from fivefold.cli.commands import app

QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1, "test_size": 0}
RNG = np.random.default_rng(0)
U, V, NOISE = RNG.standard_normal((3, 600))
AMOUNT = U + V + NOISE
TARGETS = {
    "number": AMOUNT,
    "two": np.where(AMOUNT > 1, "Yes", "No"),
    "three": np.digitize(AMOUNT, [-1, 1]),
}


def rows(name, part=slice(300, None)):
    return pl.DataFrame({"u": U, "v": V, "y": TARGETS[name]})[part]


def fit(name, **options):
    return ff.fit(rows(name, slice(300)), "y", **QUICK, **options)


plain = cache(fit)


def test_a_difference_of_means_has_the_paired_t_interval():
    a, b, new = plain("number"), fit("number", drop="v"), rows("number")
    errors = [(model.predict(new) - new["y"].to_numpy()) ** 2 for model in (a, b)]
    low, high = ttest_rel(*errors).confidence_interval()
    found = ff.compare(a, b, new)["mse"]
    assert_allclose(found["value"], errors[0].mean() - errors[1].mean())
    assert_allclose([found["low"], found["high"]], [low, high], atol=0.06 * (high - low))
    assert ff.compare(a, a, new)["mse"] == {"value": 0, "low": 0, "high": 0, "expected": None}


def test_each_model_keeps_its_own_positive_class_and_costs():
    a, b = plain("two"), fit("two", drop="v", positive="No", costs={"Yes": 4, "No": 1})
    new, found = rows("two"), ff.compare(a, b, rows("two"))
    truth = new["y"].to_numpy()
    oracles = {
        "f1": lambda m: f1_score(truth, m.predict(new), pos_label="Yes"),
        "auc": lambda m: roc_auc_score(truth, m.predict_proba(new)[:, 1]),
        "cost": lambda m: np.mean((m.predict(new) != truth) * np.where(truth == "Yes", 4, 1)),
    }
    for name, oracle in oracles.items():
        assert_allclose(found[name]["value"], oracle(a) - oracle(b))


def test_costs_for_many_classes_change_only_the_calls():
    a, b, new = plain("three"), fit("three", costs={0: 1, 1: 5, 2: 1}), rows("three")
    found = ff.compare(a, b, new)
    right = [np.mean(model.predict(new) == new["y"].to_numpy()) for model in (a, b)]
    assert found["log_loss"]["value"] == 0
    assert found["accuracy"]["low"] < right[0] - right[1] < found["accuracy"]["high"]
    assert found["cost"]["low"] > 0


def test_weights_that_one_model_has_count_for_both():
    table = rows("number", slice(None)).with_columns(w=np.arange(600) % 3)
    a, b = plain("number"), ff.fit(table[:300], "y", weight="w", drop="v", **QUICK)
    errors = [np.abs(model.predict(table) - AMOUNT) for model in (a, b)]
    expected = np.average(errors[0] - errors[1], weights=table["w"])
    assert_allclose(ff.compare(a, b, table, training_rows=True)["mae"]["value"], expected)
    assert_allclose(ff.compare(b, a, table, training_rows=True)["mae"]["value"], -expected)


def test_models_of_different_things_are_refused():
    for other, message in [
        (plain("three"), "classes must match"),
        (plain("number"), "the other a number"),
        (ff.fit(rows("two"), "u", **QUICK), "one target"),
        ("model.ff", "from fit or load"),
    ]:
        with pytest.raises(ff.InputError, match=message):
            ff.compare(plain("two"), other, rows("two"))


def test_costs_thresholds_and_comparing_from_the_command(tmp_path, monkeypatch):
    def run(line):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    rows("two").write_csv("t.csv")
    start = "fit t.csv --target y --trials 1 --families linear --folds 2 --threads 1 --json"
    assert json.loads(run(f"{start} --costs Yes=9 --cost no=3 --out a.ff"))["threshold"] == 0.25
    assert json.loads(run(f"{start} --threshold 0.7 --out b.ff"))["threshold"] == 0.7
    assert json.loads(run("evaluate a.ff t.csv --threshold 0 --json"))["recall"]["value"] == 1
    found = json.loads(run("compare a.ff b.ff t.csv --json"))
    assert found == ff.compare(ff.load("a.ff"), ff.load("b.ff"), "t.csv")
    assert found["recall"]["low"] > 0
    assert "difference" in run("compare a.ff b.ff t.csv")
