import numpy as np
import pytest
from clocks import FakeClock
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fivefold.budget import Budget, StopRequest
from fivefold.budget.loops import (
    budget_for_share_of_time_left,
    evaluate_grid_within_budget,
    while_time_allows,
)


def squares(clock, count):
    """A second for each."""

    def at(some):
        clock.now += len(positions := np.arange(count)[some])
        return positions**2

    return at


@given(st.integers(1, 200), st.integers(-5, 300), st.integers(1, 9))
def test_sampled_spends_its_share_on_evenly_spread_positions(count, seconds, least):
    with pytest.MonkeyPatch.context() as patch:
        clock = FakeClock(patch)
        with Budget(deadline=2 * seconds).pacing_loops():
            positions, values = evaluate_grid_within_budget(
                squares(clock, count), count, 0.5, least
            )
    assert clock.now == len(positions) == min(count, max(least, seconds))
    assert_array_equal(values, positions**2)
    steps = np.diff(positions, append=count)
    assert (positions[0], steps.min() > 0) == (0, True)
    assert steps.max() <= 3 * count / len(positions)


def test_a_loop_stops_before_the_round_that_would_be_late(monkeypatch):
    clock = FakeClock(monkeypatch)
    with Budget(deadline=40).pacing_loops(), budget_for_share_of_time_left(0.5).pacing_loops():
        for _ in while_time_allows(range(100), 0.5):
            clock.now += 3
    assert clock.now == 9


def test_with_no_deadline_every_round_is_done_unless_a_stop_is_urgent(monkeypatch):
    clock, stop = FakeClock(monkeypatch, tick=1e6), StopRequest()
    with Budget(stop_request=stop).pacing_loops():
        stop.request()
        assert (
            len(list(while_time_allows(range(50))))
            == len(evaluate_grid_within_budget(squares(clock, 50), 50, 0.1, 1)[0])
            == 50
        )
        stop.request(2)
        assert (
            len(list(while_time_allows(range(50))))
            == len(evaluate_grid_within_budget(squares(clock, 50), 50, 0.1, 1)[0])
            == 1
        )
