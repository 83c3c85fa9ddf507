import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from frames import codes, message, mixed, noise
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import sections_of
from sklearn.metrics import brier_score_loss

import fivefold as ff
from fivefold import metrics
from fivefold.cli.screens import show_fit
from fivefold.diagnosis.phrases import describe_winner
from fivefold.diagnosis.verdict import FitDiagnosis
from fivefold.metrics import Metric
from fivefold.report import wording
from fivefold.report.key_findings import KeyFindings
from fivefold.scoring.baselines import metric_direction_seems_reversed
from fivefold.scoring.ranks import rank_agreement_statistic
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tasks import Binary, Multiclass, Regression

QUICK = {"trials": 1, "families": "linear", "threads": 1}


def profit(y, calls):
    return np.mean(100 * y * calls - 10 * calls)


def mape(y, predictions):
    return np.mean(np.abs(predictions / y - 1))


def correlation(y, predictions):
    return np.corrcoef(y, predictions)[0, 1] if np.ptp(predictions) else np.nan


def test_a_faint_pattern_under_weights_beats_a_constant():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=40_000), rng.uniform(0.003, 1, 40_000)
    frame = pl.DataFrame({"x": x, "w": w, "y": rng.poisson(0.15 * np.exp(0.3 * x) * w) / w})
    summary = ff.fit(frame, "y", weight="w", **QUICK)._single_target().summary
    assert (summary.diagnosis, summary.warnings) == ("good_fit", [])
    assert "better than a constant guess" in wording.describe_uncertainty(summary)


def test_a_model_that_does_not_beat_a_constant_is_no_good_fit():
    assert FitDiagnosis(500, 100, 0, 0, 0.3, 0.2, 0, 0, beats_constant=False).verdict == "underfit"
    assert FitDiagnosis(500, 100, 0, 0, 0.3, 0.2, 0, 0, beats_constant=True).verdict == "good_fit"


def test_profit_on_shuffled_labels_is_no_better_than_calling_everyone():
    frame = noise(1500).with_columns(y=(np.random.default_rng(1).random(1500) < 0.27) * 1)
    model = ff.fit(frame, "y", metric=Metric(profit), **QUICK)
    y = frame["y"].to_numpy()[model.test_rows]
    constant = model.summary["test"]["constant"]
    assert constant["profit"] == pytest.approx(100 * y.mean() - 10)
    assert constant["accuracy"] == pytest.approx(1 - y.mean())
    assert constant["f1"] == pytest.approx(2 * y.mean() / (1 + y.mean()))
    assert codes(model) == {"no_signal"}
    assert "does not show" in wording.describe_uncertainty(model._single_target().summary)


def test_the_constant_is_the_median_for_mae_and_the_mean_for_rmse():
    frame = mixed("regression").with_columns(pl.col("y").exp())
    model = ff.fit(frame, "y", **QUICK)
    y, constant = frame["y"].to_numpy(), model.summary["test"]["constant"]
    train, test = np.delete(y, model.test_rows), y[model.test_rows]
    assert constant["mae"] == pytest.approx(np.abs(test - np.median(train)).mean(), rel=1e-3)
    assert constant["mse"] == pytest.approx(np.square(test - train.mean()).mean())


@settings(max_examples=20)
@given(st.integers(0, 999), st.floats(0.02, 0.98))
def test_the_constant_for_a_pinball_loss_scores_as_the_quantile_does(seed, level):
    def pinball(y, guess):
        return np.mean(np.maximum(level * (y - guess), (level - 1) * (y - guess)))

    y = np.random.default_rng(seed).lognormal(size=500)
    found = Regression().best_constant(Metric(pinball, higher_is_better=False), Targets(y))
    assert pinball(y, found) <= 1.03 * pinball(y, np.quantile(y, level, method="inverted_cdf"))


def test_the_constant_may_be_a_rare_class():
    worth = Metric(lambda y, calls: np.mean((y == calls) * np.array([1, 1, 50])[y]))
    targets = Targets(np.repeat([0, 1, 2], [60, 35, 5]))
    assert Multiclass(3).best_constant(worth, targets).argmax() == 2
    assert Multiclass(3).best_constant(metrics.accuracy, targets).argmax() == 0


@pytest.mark.parametrize("higher", [True, False])
@pytest.mark.parametrize(
    ("task", "function", "needs", "rises"),
    [
        (Regression(), mape, "predictions", False),
        (Regression(), correlation, "predictions", True),
        (Binary(), profit, "predictions", True),
        (Binary(), brier_score_loss, "probabilities", False),
        (Multiclass(3), lambda y, calls: np.mean(y != calls), "predictions", False),
        (Multiclass(3), metrics.log_loss.__call__, "probabilities", False),
    ],
)
def test_only_the_wrong_direction_prefers_errors(task, function, needs, rises, higher):
    rng = np.random.default_rng(0)
    y = rng.integers(task.class_count, size=200) if task.class_count else 1 + rng.random(200)
    metric, targets = Metric(function, higher_is_better=higher, needs=needs), Targets(y)
    constant = task.best_constant(metric, targets)
    assert metric_direction_seems_reversed(task, metric, targets, constant) == (higher != rises)


def test_a_metric_with_no_direction_takes_that_of_perfect_answers():
    model = ff.fit(mixed("regression"), "y", metric=Metric(mape), **QUICK)
    assert model.summary["higher_is_better"] is False and not codes(model)
    assert model.summary["test"]["scores"]["r2"]["value"] > 0.8


def test_a_metric_that_is_maximised_by_mistake_is_told():
    model = ff.fit(mixed("regression"), "y", metric=Metric(mape, higher_is_better=True), **QUICK)
    assert "higher_is_better=False" in message(model, "metric_direction")


def test_a_metric_that_a_constant_leaves_undefined_raises_no_warning():
    assert not codes(ff.fit(mixed("regression"), "y", metric=Metric(correlation), **QUICK))


def test_a_rare_class_that_is_never_flagged_is_told_and_accuracy_does_not_lead(capsys):
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    frame = pl.DataFrame({"x": x, "y": rng.random(6000) < 1 / (1 + np.exp(5.1 - x))})
    model = ff.fit(frame, "y", **QUICK)
    assert codes(model) == {"few_flagged"}
    assert all(option in message(model, "few_flagged") for option in ("threshold", "costs"))
    lede = KeyFindings(sections_of(model)).opening_paragraph
    assert "ranks" in lede and "99" not in lede
    show_fit(model)
    shown = capsys.readouterr().out
    assert shown.index("  recall") < shown.index("  accuracy") and "seldom" in shown
    assert not codes(ff.fit(frame, "y", metric="f1", **QUICK))
    assert not codes(
        ff.fit(frame.with_columns(y=x + rng.normal(size=6000) / 4 > 2.4), "y", **QUICK)
    )


@pytest.mark.parametrize(
    ("families", "words"),
    [
        (["mlp"], "a neural network"),
        (["mlp", "mlp"], "a blend of 2 neural networks"),
        (["knn", "mlp", "mlp"], "a blend of 2 neural networks (67%) and nearest neighbours (33%)"),
    ],
)
def test_a_blend_is_told_in_plain_words(families, words):
    leaderboard = [{"family": family, "weight": 1 / len(families)} for family in families]
    assert describe_winner(SimpleNamespace(winner={}, leaderboard=leaderboard)) == words


def test_the_terminal_needs_no_matplotlib():
    code = "import sys, fivefold.cli.screens; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_a_target_that_explodes_is_learned_and_has_signal(seed):
    x, other, slight = np.random.default_rng(seed).normal(size=(3, 500))
    frame = pl.DataFrame({"x": x, "other": other, "y": np.exp(3 * x + 0.1 * slight)})
    model = ff.fit(frame, "y", **QUICK)
    assert "no_signal" not in codes(model) and model.summary["diagnosis"] == "good_fit"
    assert np.median(np.abs(model.predict(frame) / np.exp(3 * x) - 1)) < 0.15


@pytest.mark.parametrize(
    "task", [Regression(), Binary(), Multiclass(3)], ids=lambda task: task.name
)
def test_the_rank_statistic_of_unrelated_predictions_is_standard_normal(task):
    rng = np.random.default_rng(0)

    def draw():
        y = rng.integers(task.class_count, size=60) if task.class_count else rng.lognormal(0, 3, 60)
        said = rng.dirichlet(np.ones(3), 60)
        held = HeldOutPredictions(
            task, Targets(y), said if task.prediction_shape else said[:, 0], np.arange(60)
        )
        return rank_agreement_statistic(held)

    draws = [draw() for _ in range(200)]
    assert (np.mean(draws), np.std(draws)) == pytest.approx((0, 1), abs=0.17)
