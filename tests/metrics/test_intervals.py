from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import beta

from fivefold import metrics
from fivefold.scoring.intervals import score_intervals
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tasks import Binary, Regression
from fivefold.tasks.numbers.error_tails import tail_heaviness, uncertain_score_notices


def accuracy_interval(right, clusters):
    y = np.arange(len(right)) % 2
    answers = HeldOutPredictions(Binary(), Targets(y), np.where(right == y, 0.9, 0.1), clusters)
    return score_intervals(answers, [metrics.accuracy])["accuracy"]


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
        answers = HeldOutPredictions(
            Regression(), Targets(rng.standard_normal(50)), np.zeros(50), np.arange(50)
        )
        score = score_intervals(answers, [metrics.rmse])["rmse"]
        covered.append(score["low"] <= 1 <= score["high"])
    assert 0.92 <= np.mean(covered) <= 0.99


def test_an_undefined_score_is_none():
    answers = HeldOutPredictions(Binary(), Targets(np.ones(5, int)), np.full(5, 0.7), np.arange(5))
    assert score_intervals(answers, [metrics.auc])["auc"] == {
        "value": None,
        "low": None,
        "high": None,
    }


def numbers(y, predictions, weights=None, size=1):
    return HeldOutPredictions(
        Regression(), Targets(y, weights), predictions, np.arange(len(y)) // size
    )


def width(held, metric):
    score = score_intervals(held, [metric])[metric.name]
    return score["high"] - score["low"]


def test_intervals_cover_a_skewed_error_with_the_tail_that_other_rows_show():
    rng, covered = np.random.default_rng(0), []
    truth = np.sqrt((np.e - 1) * np.e)  # the deviation of a standard log-normal

    def draw(rows):
        return numbers(rng.lognormal(size=rows), np.full(rows, np.exp(0.5)))

    for _ in range(200):
        held = replace(draw(40), tail_heaviness=tail_heaviness(draw(160)))
        score = score_intervals(held, [metrics.rmse])["rmse"]
        covered.append(score["low"] <= truth <= score["high"])
    assert 0.88 <= np.mean(covered) <= 0.99


def test_a_tail_is_heavy_for_pareto_errors_and_not_for_normal_ones():
    rng = np.random.default_rng(0)
    assert tail_heaviness(numbers(rng.pareto(2, 2000), np.zeros(2000))) == 1
    assert tail_heaviness(numbers(rng.standard_normal(2000), np.zeros(2000))) == 0


def test_a_score_that_a_few_rows_decide_is_called_uncertain():
    y = np.random.default_rng(0).standard_normal(200)
    plain, wild = numbers(y, np.zeros(200)), numbers(np.append(y[1:], 40), np.zeros(200))
    assert not uncertain_score_notices(plain, plain, metrics.rmse)
    assert not uncertain_score_notices(plain, wild, metrics.mae)
    [notice] = uncertain_score_notices(plain, wild, metrics.r2)
    assert notice.code == "uncertain_score"
    assert "3 of 400" in notice.message


@pytest.mark.parametrize("seed", range(3))
def test_a_rate_from_a_tiny_exposure_does_not_blow_up_r2(seed):
    rng = np.random.default_rng(seed)
    exposure, rate = rng.uniform(0.003, 1, 8000), 0.15 * np.exp(0.3 * rng.standard_normal(8000))
    held = numbers(rng.poisson(rate * exposure) / exposure, rate, exposure)
    assert 0.004 < width(held, metrics.r2) < 0.02


def test_one_bad_row_does_not_stand_for_a_whole_stretch_of_time():
    rng = np.random.default_rng(0)
    errors = rng.laplace(size=3000) * np.repeat(rng.uniform(0.5, 1.5, 30), 100)
    blocks = (errors**2).reshape(30, 100).mean(axis=1)
    bootstrap = np.sqrt(rng.choice(blocks, (4000, 30)).mean(axis=1))
    expected = np.ptp(np.quantile(bootstrap, [0.025, 0.975]))
    assert (
        expected < width(numbers(errors, np.zeros(3000), size=100), metrics.rmse) < 1.7 * expected
    )


def test_independent_mistakes_in_large_clusters_cost_no_whole_cluster():
    rng, y = np.random.default_rng(0), np.arange(3000) % 2
    said = np.where((rng.random(3000) < 0.97) == y, 0.97, 0.03)
    alone, blocks = (
        HeldOutPredictions(Binary(), Targets(y), said, np.arange(3000) // n) for n in (1, 100)
    )
    assert width(blocks, metrics.accuracy) < 1.5 * width(alone, metrics.accuracy)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(2, 60), st.integers(1, 5), st.floats(1e-6, 1e6), st.integers(0, 99))
def test_an_interval_follows_the_target_s_unit_and_not_that_of_the_weights(rows, size, unit, seed):
    y, said, weights = np.random.default_rng(seed).lognormal(size=(3, rows))
    scaled = numbers(unit * y, unit * said, weights / unit, size)
    assert width(scaled, metrics.rmse) == pytest.approx(
        unit * width(numbers(y, said, weights, size), metrics.rmse)
    )
