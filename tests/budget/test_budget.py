import math

import pytest
from clocks import FakeClock
from hypothesis import given
from hypothesis import strategies as st

from fivefold.budget import Budget, Expired, StopRequest, Stopwatch, check_deadline
from fivefold.kernels.threads import parallel_map

SECONDS = st.floats(0, 20)


@given(st.lists(st.tuples(SECONDS, SECONDS, SECONDS), min_size=1, max_size=4))
def test_a_child_ends_no_later_than_its_parent_less_its_reserves(steps):
    with pytest.MonkeyPatch.context() as monkeypatch:
        clock, budget = FakeClock(monkeypatch), Budget.for_fit(60, None)
        for seconds, reserve, wait in steps:
            left, budget = budget.seconds_left(), budget.child(seconds, later=reserve)
            clock.now += wait
            assert budget.seconds_left() == pytest.approx(
                min(left, seconds) - reserve - wait, abs=1e-9
            )


def test_under_a_count_the_clock_decides_nothing(monkeypatch):
    clock, budget = FakeClock(monkeypatch), Budget.for_fit(1, trials=5)
    clock.now += 1e6
    step = budget.without_overrun().child(budget.share_in_seconds(0.1), evidence=3)
    assert [turn.seconds_left() for turn in step.split_in_sequence(2)] == [math.inf] * 2
    assert step.count_that_fits(0.1, seconds_each=1e3, max_count=7) == 7


def test_paused_work_is_not_charged(monkeypatch):
    clock, budget = FakeClock(monkeypatch), Budget.for_fit(10, None)
    with budget.stopwatch.paused():
        clock.now += 100
    clock.now += 4
    assert (budget.elapsed(), budget.without_overrun().seconds_left()) == (4, 6)


def test_a_turn_that_ends_early_leaves_its_time_to_the_later_ones(monkeypatch):
    clock, given = FakeClock(monkeypatch), []
    for turn, takes in zip(
        Budget.for_fit(9, None).without_overrun().split_in_sequence(3), (1, 6, 0), strict=True
    ):
        given.append(turn.seconds_left())
        clock.now += takes
    assert given == [3, 4, 2]


def test_cancelling_a_parent_stops_the_work_of_a_child_in_other_threads():
    parent = Budget()
    with parent.child().enforced():
        assert parallel_map(lambda _: check_deadline(), range(4)) == [None] * 4
        parent.cancel()
        with pytest.raises(Expired):
            parallel_map(lambda _: check_deadline(), range(4))
    check_deadline()


def test_an_urgent_stop_shortens_even_a_counted_budget(monkeypatch):
    clock, stop = FakeClock(monkeypatch), StopRequest()
    with stop.activated():
        budget = Budget.for_fit(1, trials=5)
    stop.request(3)
    clock.now += 1
    assert budget.child().seconds_left() == 2


def test_a_pause_that_raises_is_not_counted(monkeypatch):
    clock, watch = FakeClock(monkeypatch), Stopwatch()
    with pytest.raises(KeyError), watch.paused():
        clock.now += 5
        raise KeyError
    clock.now += 2
    assert watch.elapsed() == 2
