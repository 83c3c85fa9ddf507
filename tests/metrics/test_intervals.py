import numpy as np
from scipy.stats import beta

from fivefold import metrics
from fivefold.scoring.held_out import HeldOut
from fivefold.scoring.intervals import intervals
from fivefold.targets import Targets
from fivefold.tasks import Binary, Regression


def accuracy_interval(right, clusters):
    y = np.arange(len(right)) % 2
    answers = HeldOut(Binary(), Targets(y), np.where(right == y, 0.9, 0.1), clusters)
    return intervals(answers, [metrics.accuracy])["accuracy"]


def test_accuracy_is_close_to_the_exact_binomial_interval():
    score = accuracy_interval(np.arange(100) < 80, np.arange(100))
    assert score["value"] == 0.8
    assert abs(score["low"] - beta.ppf(0.025, 80, 21)) < 0.015
    assert abs(score["high"] - beta.ppf(0.975, 81, 20)) < 0.015


def test_a_perfect_small_test_is_not_certain():
    score = accuracy_interval(np.ones(50, bool), np.arange(50))
    assert 0.88 < score["low"] < 0.96
    assert score["high"] == 1


def test_rows_of_a_cluster_count_as_one():
    right = np.arange(400) < 320
    alone, together = (accuracy_interval(right, np.arange(400) // size) for size in (1, 20))
    assert together["high"] - together["low"] > 3 * (alone["high"] - alone["low"])


def test_intervals_cover_a_known_error():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        answers = HeldOut(
            Regression(), Targets(rng.standard_normal(50)), np.zeros(50), np.arange(50)
        )
        score = intervals(answers, [metrics.rmse])["rmse"]
        covered.append(score["low"] <= 1 <= score["high"])
    assert 0.92 <= np.mean(covered) <= 0.99


def test_an_undefined_score_is_none():
    answers = HeldOut(Binary(), Targets(np.ones(5, int)), np.full(5, 0.7), np.arange(5))
    assert intervals(answers, [metrics.auc])["auc"] == {"value": None, "low": None, "high": None}
