from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_rel

from fivefold import metrics
from fivefold.scoring.held_out import HeldOut
from fivefold.scoring.paired import paired
from fivefold.targets import Targets
from fivefold.tasks import Binary, Regression


def two_models(seed, rows):
    rng = np.random.default_rng(seed)
    y, shared = rng.normal(size=(2, rows))
    return [
        HeldOut(Regression(), Targets(y), y + shared + s * rng.normal(size=rows), np.arange(rows))
        for s in (0.2, 0.4)
    ]


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(8, 400))
def test_for_a_mean_it_is_the_paired_t_interval(seed, rows):
    a, b = two_models(seed, rows)
    errors = [np.abs(held.predictions - held.targets.y) for held in (a, b)]
    low, high = ttest_rel(*errors).confidence_interval()
    found = paired(a, b, metrics.mae)
    assert found["value"] == pytest.approx((low + high) / 2)
    assert found["high"] - found["low"] == pytest.approx(high - low, rel=0.2)


def test_copies_of_a_row_in_one_cluster_add_no_evidence():
    a, b = two_models(0, 50)
    rows = np.repeat(np.arange(50), 4)
    copied = (HeldOut(m.task, m.targets[rows], m.predictions[rows], rows) for m in (a, b))
    assert paired(*copied, metrics.rmse) == pytest.approx(paired(a, b, metrics.rmse))


def test_each_side_keeps_its_threshold_and_an_undefined_score_has_no_interval():
    y = np.arange(40) % 2
    a = HeldOut(Binary(), Targets(y), 0.1 + 0.2 * y, np.arange(40), threshold=0.2)
    assert paired(a, replace(a, threshold=0.5), metrics.accuracy)["value"] == 0.5
    alike = replace(a, targets=Targets(0 * y))
    assert set(paired(alike, alike, metrics.auc).values()) == {None}
