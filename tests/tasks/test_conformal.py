"""Prediction intervals, learned from residuals whose law is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import stats

from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets
from fivefold.tasks.numbers.conformal import fit_conformal, prediction_clip_range

COLUMNS = (Column("a", "number"), Column("b", "number"), Column("c", "category", tuple("uvwxyz")))


def table(rng, count):
    a, b = rng.standard_normal((2, count))
    b[rng.random(count) < 0.15] = np.nan
    return Rows(COLUMNS, np.column_stack([a, b, rng.integers(6, size=count)])), 3 * a


SPREADS = {
    "even": lambda a, b, c: np.ones(len(a)),
    "with the prediction": lambda a, b, c: np.exp(a / 2),
    "along another column": lambda a, b, c: np.exp(np.nan_to_num(b) / 2),
    "at both ends": lambda a, b, c: 0.5 + np.abs(np.nan_to_num(b)),
    "past a point": lambda a, b, c: np.where(b > 0.5, 4, 1),
    "in one level": lambda a, b, c: np.where(c == 3, 4, 1),
    "where a value is missing": lambda a, b, c: np.where(np.isnan(b), 4, 1),
}


@pytest.mark.parametrize("name", SPREADS)
def test_an_interval_is_wider_where_the_noise_is_larger(name):
    rng = np.random.default_rng(0)
    (rows, predictions), (new, centres) = table(rng, 3000), table(rng, 5000)
    y = rng.normal(predictions, SPREADS[name](*rows.values.T))
    low, high = fit_conformal(rows, Targets(y), predictions)(new, centres, 0.9).T
    law = stats.norm(centres, SPREADS[name](*new.values.T))
    held = law.cdf(high) - law.cdf(low)
    assert held.mean() == pytest.approx(0.9, abs=0.02)
    for column in new.values.T:
        fifths = [part.mean() for part in np.array_split(held[np.argsort(column)], 5)]
        assert_allclose(fifths, 0.9, atol=0.05)


def test_an_interval_is_as_skewed_as_the_noise():
    rng = np.random.default_rng(0)
    rows, predictions = table(rng, 4000)
    y = predictions + rng.exponential(size=4000) - 1
    reach = (
        fit_conformal(rows, Targets(y), predictions)(rows, predictions, 0.9) - predictions[:, None]
    )
    assert_allclose(reach.mean(axis=0), stats.expon(-1).ppf([0.05, 0.95]), rtol=0.06)


def test_an_interval_holds_its_level_of_the_weight():
    rng = np.random.default_rng(0)
    (rows, predictions), heavy = table(rng, 5000), np.arange(5000) % 10 == 0
    law, weights = stats.norm(predictions, np.where(heavy, 5, 1)), np.where(heavy, 30.0, 1)
    targets = Targets(law.rvs(random_state=rng), weights)
    low, high = fit_conformal(rows, targets, predictions)(rows, predictions, 0.9).T
    assert np.average(law.cdf(high) - law.cdf(low), weights=weights) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    ("shaped", "errors", "expected"),
    [
        (lambda z: z, 1, (-np.inf, np.inf)),
        (np.exp, 1, (0, np.inf)),
        (lambda z: -np.exp(z), 1, (-np.inf, 0)),
        (stats.norm.cdf, 0.1, (0, 1)),
        (lambda z: np.minimum(z, 1.5), 1, (-np.inf, 1.5)),
        (lambda z: np.clip(np.round(3 + z), 1, 5), 1, (1, 5)),
        (lambda z: np.clip(np.round(3 + z), 1, 5), 0, (0, np.inf)),  # a formula may extrapolate
    ],
)
def test_the_possible_range(shaped, errors, expected):
    y = shaped(np.random.default_rng(0).standard_normal(500))
    found = prediction_clip_range(Targets(y), np.full(500, errors))
    assert (found.low, found.high) == expected


@settings(max_examples=60, deadline=None, derandomize=True)
@given(arrays(float, st.tuples(st.integers(1, 70), st.just(2)), elements=st.floats(0, 1e9)))
def test_intervals_are_nested_round_the_prediction_and_never_negative(pairs):
    (y, predictions), (rows, _) = pairs.T, table(np.random.default_rng(0), len(pairs))
    conformal = fit_conformal(rows, Targets(y), predictions)
    inner, outer = (conformal(rows, predictions, level) for level in (0.2, 0.99))
    ends = [0 * y, outer[:, 0], inner[:, 0], predictions, inner[:, 1], outer[:, 1]]
    assert (np.diff(ends, axis=0) >= 0).all()


def test_residuals_too_small_to_average_give_an_interval():
    (rows, _), y = table(np.random.default_rng(0), 9), np.append(np.zeros(8), 5e-324)
    assert_allclose(fit_conformal(rows, Targets(y), 0 * y)(rows, 0 * y, 0.9), 0, atol=1e-300)
