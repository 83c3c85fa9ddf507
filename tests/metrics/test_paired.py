from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_rel

from fivefold import metrics
from fivefold.metrics.metric import BUILTIN_METRICS
from fivefold.scoring.baselines import with_constant_predictions
from fivefold.scoring.intervals import score_intervals
from fivefold.scoring.paired import paired_difference_interval
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tasks import Binary, Regression


def two_models(seed, rows):
    rng = np.random.default_rng(seed)
    y, shared = rng.normal(size=(2, rows))
    return [
        HeldOutPredictions(
            Regression(), Targets(y), y + shared + s * rng.normal(size=rows), np.arange(rows)
        )
        for s in (0.2, 0.4)
    ]


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(8, 400))
def test_for_a_mean_it_is_the_paired_t_interval(seed, rows):
    a, b = two_models(seed, rows)
    errors = [np.abs(held.predictions - held.targets.y) for held in (a, b)]
    low, high = ttest_rel(*errors).confidence_interval()
    found = paired_difference_interval(a, b, metrics.mae)
    assert found["value"] == pytest.approx((low + high) / 2)
    assert found["high"] - found["low"] == pytest.approx(high - low, rel=0.2)


def test_copies_of_a_row_in_one_cluster_add_no_evidence():
    a, b = two_models(0, 50)
    rows = np.repeat(np.arange(50), 4)
    copied = (
        HeldOutPredictions(m.task, m.targets[rows], m.predictions[rows], rows) for m in (a, b)
    )
    assert paired_difference_interval(*copied, metrics.rmse) == pytest.approx(
        paired_difference_interval(a, b, metrics.rmse)
    )


def test_each_side_keeps_its_threshold_and_an_undefined_score_has_no_interval():
    y = np.arange(40) % 2
    a = HeldOutPredictions(Binary(), Targets(y), 0.1 + 0.2 * y, np.arange(40), threshold=0.2)
    assert (
        paired_difference_interval(a, replace(a, threshold=0.5), metrics.accuracy)["value"] == 0.5
    )
    alike = replace(a, targets=Targets(0 * y))
    assert set(paired_difference_interval(alike, alike, metrics.auc).values()) == {None}


def against_a_guess(metric, rows, sureness):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=rows)
    if metric.kind == "regression":
        task, y, said = Regression(), x + rng.normal(size=rows) / sureness, x
    else:
        said = 1 / (1 + np.exp(2 - sureness * x))
        task, y = Binary(), (rng.random(rows) < said) * 1
    held = HeldOutPredictions(task, Targets(y), said, np.arange(rows))
    guess = with_constant_predictions(held, np.asarray(y.mean()))
    return (
        score_intervals(held, [metric])[metric.name],
        paired_difference_interval(held, guess, metric),
        guess.score(metric),
    )


@pytest.mark.parametrize("sureness", [2, 200])
def test_the_lead_over_a_constant_in_auc_is_the_interval_less_a_half(sureness):
    score, lead, _ = against_a_guess(metrics.auc, 79, sureness)
    assert lead == pytest.approx({end: value - 0.5 for end, value in score.items()})


@pytest.mark.parametrize(
    "metric", [m for m in BUILTIN_METRICS.values() if m.reported], ids=lambda m: m.name
)
def test_no_lead_carries_a_score_past_what_is_possible(metric):
    _, lead, guess = against_a_guess(metric, 30, 30)
    assert lead["low"] < lead["value"] <= lead["high"]
    assert (
        guess + lead["high"] <= 1 + 1e-12 if metric.higher_is_better else guess + lead["low"] >= 0
    )


def test_a_model_does_not_differ_from_itself():
    a, _ = two_models(0, 30)
    assert set(paired_difference_interval(a, a, metrics.rmse).values()) == {0}
