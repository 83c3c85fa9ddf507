"""The loss, the baseline, the calibration and the scores, each against an independent answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.linear_model import PoissonRegressor
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import brier_score, concordance_index_ipcw
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

import fivefold as ff
from fivefold.losses import Hazard
from fivefold.metrics.survival import (
    LifeTable,
    brier_times,
    concordance,
    integrated_brier_score,
    signed_durations,
)
from fivefold.scoring.intervals import score_intervals
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tasks import Survival
from fivefold.tasks.survival import calibration, links, outcomes

seeds = st.integers(0, 10_000)


def sample(seed, rows=120, tied=False):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    times, watched = rng.exponential(8 * np.exp(-x)), rng.exponential(12, rows)
    if tied:
        times, watched = np.floor(times), np.floor(watched)
    return x, np.minimum(times, watched), times <= watched


def oracle(times, happened):
    """scikit-survival has tied rows censored first; a nudge makes them outlast the event."""
    return Surv.from_arrays(happened, times + 1 + 1e-6 * ~happened)


@settings(max_examples=15)
@given(seeds, st.booleans())
def test_the_scores_are_scikit_survivals(seed, tied):
    x, times, happened = sample(seed, tied=tied)
    y, truth, ones = signed_durations(times, happened), oracle(times, happened), np.ones(len(x))
    guesses, tau = -x.round(1), LifeTable.from_outcomes(y).last_scored_time + 1 + 1e-7
    theirs = concordance_index_ipcw(truth, truth, -guesses, tau)[0]
    assert concordance(y, guesses) == pytest.approx(theirs)
    at = brier_times(y, ones) + 1e-3
    at = at[(at > times.min()) & (at < times.max())]
    chances = np.exp(-np.outer(np.exp(x), at) / 8)
    theirs = brier_score(truth, truth, chances, at + 1)[1].mean()
    assert integrated_brier_score(y, chances, ones, at) == pytest.approx(theirs)


@settings(max_examples=10)
@given(seeds)
def test_a_weight_is_so_many_copies_and_resamples_are_scored_together(seed):
    x, times, happened = sample(seed, tied=True)
    y, counts = (
        signed_durations(times, happened),
        np.random.default_rng(seed).integers(0, 4, len(x)),
    )
    task = Survival(links.fit_kaplan_meier_baseline(Targets(y)))
    curves, copies = (
        task.baseline.survival_at_knots ** np.exp(x)[:, None],
        np.arange(len(y)).repeat(counts),
    )
    for metric in task.standard_metrics:
        plain = task.score(metric, Targets(y[copies]), curves[copies])
        assert_allclose(task.score(metric, Targets(y, np.outer([1.0, 3.0], counts)), curves), plain)


@settings(max_examples=15)
@given(seeds, st.booleans())
def test_a_score_of_zero_gives_kaplan_and_meiers_curve_at_every_time(seed, tied):
    _, times, happened = sample(seed, tied=tied)
    baseline = links.fit_kaplan_meier_baseline(Targets(signed_durations(times, happened)))
    at, expected = kaplan_meier_estimator(happened, times)
    curve = links.make_hazard_link(baseline, False, False)(np.zeros(1))
    assert_allclose(baseline.survival_at(curve, at)[0], expected, atol=2e-6)
    area = np.diff(at, prepend=0) @ np.append(1, expected[:-1])
    assert baseline.expected_time(curve)[0] == pytest.approx(area, rel=1e-5)
    filled = outcomes.impute_censored(
        baseline, signed_durations(times, happened), curve.repeat(len(times), 0)
    )
    assert filled.mean() == pytest.approx(area, rel=1e-5)
    assert_allclose(
        outcomes.impute_from_baseline(baseline, signed_durations(times, happened)), filled, 1e-4
    )


def test_thousands_of_event_times_are_thinned_with_little_loss():
    _, times, happened = sample(0, 20_000)
    baseline = links.fit_kaplan_meier_baseline(Targets(signed_durations(times, happened)))
    at, expected = kaplan_meier_estimator(happened, times)
    assert len(baseline.times) <= 1000
    assert_allclose(
        baseline.survival_at(baseline.survival_at_knots[None], at)[0], expected, atol=0.002
    )


@pytest.mark.parametrize("edges", [(), (3, 9)])
def test_the_loss_is_poisson_regression_on_the_time_in_each_interval(edges):
    x, times, happened = sample(1, 300)
    y, X = Hazard.targets(times, happened, edges), x[:, None]
    assert_allclose(np.abs(y).reshape(300, -1).sum(axis=1), times)
    hazards = ff.Learner(loss=Hazard()).fit(X, y).predict(X).reshape(300, -1)
    bounds = [0, *edges, np.inf]
    for k, own in enumerate(hazards.T):
        spent = np.clip(times, bounds[k], bounds[k + 1]) - bounds[k]
        ended, rows = happened & (times <= bounds[k + 1]), spent > 0
        peer = PoissonRegressor(alpha=0, tol=1e-10)
        peer.fit(X[rows], ended[rows] / spent[rows], spent[rows])
        assert_allclose(own, peer.predict(X), rtol=1e-4)


def test_the_loss_trains_by_automatic_gradients_too_and_keeps_an_event_at_zero():
    x, times, happened = sample(2, tied=True)
    y = Hazard.targets(times, happened)
    assert ((y > 0) == happened).all() and (times[happened] == 0).any()
    ways = None, ff.optimizers.LBFGS()
    newton, descent = (ff.Learner(loss=Hazard(), optimizer=way).fit(x[:, None], y) for way in ways)
    assert_allclose(descent.coef_, newton.coef_, rtol=1e-3)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (([-1, 2], [1, 0]), "0 or more"),
        (([1, 2], [2, 0]), "0 or 1"),
        (([1, 2], [1]), "for each duration"),
        (([1, 2], [1, 0], [5, 3]), "edges"),
    ],
)
def test_the_loss_refuses_what_is_no_time_to_an_event(given, cause):
    with pytest.raises(ff.InputError, match=cause):
        Hazard.targets(*given)


def test_the_calibrations_derivatives_match_finite_differences():
    x, times, happened = sample(3, 200, tied=True)
    targets = Targets(signed_durations(times, happened), np.random.default_rng(0).random(200))
    baseline = links.fit_kaplan_meier_baseline(targets)
    likelihood, count = (
        calibration._NegativeLogLikelihood(baseline, x[:, None], targets),
        len(baseline.knots),
    )
    point = np.append(np.log(links.baseline_hazards_between_knots(baseline)), [0.5, 0.8, 1.1])
    _, gradient, hessian = likelihood(point[:count], point[count:])
    for part, expected in enumerate([gradient, hessian]):
        found = approx_fprime(point, lambda at, k=part: likelihood(at[:count], at[count:])[k], 1e-6)
        assert_allclose(found, expected, atol=1e-3)


def test_a_calibrated_link_is_coxs_model():
    x, times, happened = sample(4, 3000)
    targets = Targets(signed_durations(times, happened))
    baseline = links.fit_kaplan_meier_baseline(targets)
    link = calibration.fit_link_hazards_and_slopes(
        baseline, links.make_hazard_link(baseline, False, False), x / 2, targets, False
    )
    cox = CoxPHSurvivalAnalysis().fit(x[:, None], Surv.from_arrays(happened, times))
    at, some = np.array([1.0, 3, 8, 15]), np.array([-1.5, 0, 1.5])
    theirs = [curve(at) for curve in cox.predict_survival_function(some[:, None])]
    assert_allclose(baseline.survival_at(link(some / 2), at), theirs, atol=0.025)


def test_a_few_held_rows_do_not_set_the_level_unless_they_are_later_ones():
    _, times, happened = sample(5, 4000)
    targets = Targets(signed_durations(times, happened))
    baseline = links.fit_kaplan_meier_baseline(targets)
    link, unlucky = links.make_hazard_link(baseline, False, False), Targets(targets.y[:400] * 0.7)
    fits = (
        calibration.fit_link_hazards_and_slopes(baseline, link, np.zeros(400), unlucky, t)
        for t in (False, True)
    )
    usual, later = (abs(own(np.zeros(1))[0] - baseline.survival_at_knots).max() for own in fits)
    assert usual < 0.03 and later > 0.06


def test_outputs_that_go_against_the_truth_are_not_turned_round():
    x, times, happened = sample(6, 500)
    targets = Targets(signed_durations(times, happened))
    baseline = links.fit_kaplan_meier_baseline(targets)
    link = calibration.fit_link_hazards_and_slopes(
        baseline, links.make_hazard_link(baseline, False, False), -x, targets, False
    )
    assert not link.slopes.any()


def test_the_intervals_hold_the_true_scores():
    def held(seed, rows):
        x, times, happened = sample(seed, rows)
        curves = np.exp(-np.outer(np.exp(x), knots) / 8)
        return HeldOutPredictions(
            task, Targets(signed_durations(times, happened)), curves, np.arange(rows)
        )

    task = Survival(
        links.fit_kaplan_meier_baseline(Targets(signed_durations(*sample(0, 2000)[1:])))
    )
    knots, metrics = task.baseline.times[task.baseline.knots - 1], list(task.standard_metrics)
    found = [score_intervals(held(seed, 250), metrics) for seed in range(1, 31)]
    for metric in metrics:
        truth = held(0, 50_000).score(metric)
        low, high = np.array([[one[metric.name][end] for one in found] for end in ("low", "high")])
        assert np.mean((low <= truth) & (truth <= high)) >= 0.85
        assert np.mean(high - low) < 0.12
