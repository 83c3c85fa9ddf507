import numpy as np
import polars as pl
import pytest

import fivefold as ff
from fivefold.metrics import Metric
from fivefold.scoring.intervals import score_intervals
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tasks import Regression

QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1}
RNG = np.random.default_rng(0)
X = RNG.normal(size=300)
AMOUNTS = pl.DataFrame({"x": X, "y": np.maximum(1 + X + 0.3 * RNG.normal(size=300), 0)})


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda y, p: float("nan"), "gives nan for plausible"),
        (lambda y, p: np.mean(np.abs(p / y - 1)), "gives inf for plausible"),
        (lambda y, p: np.mean((np.sqrt(p) - np.sqrt(y)) ** 2), "gives nan for a model's"),
        (lambda y, p: None, "gives nan"),
        (lambda y, p: y.no_such_thing, "AttributeError"),
    ],
)
def test_a_metric_that_is_not_finite_is_refused(function, cause):
    with pytest.raises(ff.InputError, match=cause):
        ff.fit(AMOUNTS, "y", metric=Metric(function, higher_is_better=False), **QUICK)


def test_a_loss_that_is_not_finite_in_one_row_is_refused():
    frame = pl.DataFrame({"x": X, "y": np.where(np.arange(300) == 1, 0, 9 + X)})
    with pytest.raises(ff.InputError, match=r"gives inf .* where y is 0"):
        ff.fit(frame, "y", loss=lambda s, y: (s - y) ** 2 / y, test_size=0, **QUICK)


def test_a_metric_that_only_a_perfect_row_leaves_undefined_has_an_interval():
    log_error = Metric(lambda y, p: np.mean(np.log(np.abs(y - p))), higher_is_better=False)
    held = HeldOutPredictions(Regression(), Targets(X), X / 2, np.arange(300))
    with np.errstate(divide="ignore"):
        score = score_intervals(held, [log_error])["custom"]
    assert score["low"] < score["value"] < score["high"]


def test_a_ratio_that_some_resamples_and_candidates_leave_undefined_is_scored():
    def precision(y, calls):
        return np.sum(y * calls) / np.sum(calls)

    frame = pl.DataFrame({"x": X, "y": (X + 0.3 * RNG.normal(size=300) > 1.6) * 1})
    with np.errstate(invalid="ignore"):
        test = ff.fit(frame, "y", metric=Metric(precision), **QUICK).summary["test"]
    assert 0 <= test["scores"]["precision"]["low"] < test["scores"]["precision"]["high"] <= 1
