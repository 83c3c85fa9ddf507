"""Features and targets against a plain loop, and what a later event may not change."""

import math
import warnings
from dataclasses import replace
from datetime import date, timedelta
from itertools import pairwise
from statistics import fmean, pstdev

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from shops import START, buyers, shop

from fivefold.related import histories
from fivefold.related.features import (
    TIMING_STATISTICS,
    VALUE_STATISTICS,
    TimingStatistics,
    ValueStatistics,
)
from fivefold.related.histories import SortedEvents
from fivefold.related.keys import EncodedKeys, keys_from_cells

DAY = 86_400
CUSTOMERS, SHOP = shop()


@pytest.fixture(scope="module")
def model():
    return buyers(CUSTOMERS, SHOP, "orders.total", where="status = 'paid'")


def by_loop(statistic, span, events, at, unit=DAY):
    """`events` are one key's (time, value), at any time; None stands for a missing value."""
    past = sorted((one for one in events if one[0] < at), key=lambda one: one[0])
    times, known = [t for t, _ in past], [(t, v) for t, v in past if v is not None]
    values, recent = [v for _, v in known], [v for t, v in known if not span or t >= at - span]
    last = [v for t, v in known if t == times[-1]]
    pauses = [(b - a) / unit for a, b in pairwise(times) if a // unit != b // unit]
    occasions = len({t // unit for t in times})

    def weight(time):
        return 0.5 ** ((at - time) / span)

    rules = {
        "count": lambda: sum(not span or t >= at - span for t in times),
        "count a year ago": lambda: sum(0 <= t - (at - 364 * DAY) < span for t in times),
        "faded count": lambda: sum(map(weight, times)),
        "occasions": lambda: occasions,
        "recency": lambda: (at - times[-1]) / unit,
        "age": lambda: (at - times[0]) / unit,
        "rate": lambda: occasions / (1 + (at - times[0]) / span),
        "mean pause": lambda: fmean(pauses),
        "last pause": lambda: pauses[-1],
        "pause spread": lambda: pstdev(pauses) if pauses[1:] else math.nan,
        "overdue": lambda: (at - times[-1]) / unit / max(fmean(pauses), 1),
        "sum": lambda: sum(recent),
        "mean": lambda: fmean(recent),
        "faded sum": lambda: sum(weight(t) * v for t, v in known),
        "faded mean": lambda: fmean(values, [weight(t) for t, _ in known]),
        "max": lambda: max(values),
        "min": lambda: min(values),
        "spread": lambda: pstdev(values) if values[1:] else math.nan,
        "last": lambda: fmean(last),
        "last code": lambda: max(last),
        "distinct": lambda: len(set(values)),
    }
    try:
        return rules[statistic]()
    except (IndexError, ValueError):  # of no events
        return math.nan


# Few different times, so that events tie with each other, with a row, and with a window's start.
TIMES = st.sampled_from([DAY * n / 2 for n in (0, 1, 2, 3, 8, 20, 21, 22, 60, 730, 736, 748)])
EVENTS = st.lists(st.tuples(st.integers(0, 3), TIMES, st.none() | st.integers(0, 5)), max_size=25)
WINDOWED = "count", "sum", "mean"


@settings(max_examples=60)
@given(EVENTS, st.lists(st.tuples(st.integers(0, 4), TIMES), min_size=1, max_size=8))
def test_every_statistic_is_the_plain_loops(events, rows):
    keys, times, values = np.array(events, float).reshape(-1, 3).T
    log = SortedEvents.from_keys_and_times(
        EncodedKeys.from_cells(pl.Series(keys)), np.ascontiguousarray(times)
    )
    spanned = [
        name for name in (*TIMING_STATISTICS, *VALUE_STATISTICS) if "fade" in name or "year" in name
    ]
    asked = [
        (name, 0)
        for name in (*TIMING_STATISTICS, *VALUE_STATISTICS)
        if name not in [*spanned, "rate"]
    ]
    asked += [(name, 10 * DAY) for name in [*spanned, "rate", *WINDOWED]]

    def measure(own):
        past, amounts = TimingStatistics(own, DAY, 0), values[own.table_positions]
        coded = ValueStatistics(own, np.nan_to_num(amounts, nan=-1))
        subjects = dict.fromkeys(TIMING_STATISTICS, past) | {"last code": coded, "distinct": coded}
        every = TIMING_STATISTICS | VALUE_STATISTICS
        return [
            every[n].compute(subjects.get(n, ValueStatistics(own, amounts)), span)
            for n, span in asked
        ]

    wanted, at = pl.Series([key for key, _ in rows]), np.array([time for _, time in rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(histories, "_EVENTS_AND_ROWS_PER_CHUNK", 8)
        found = log.compute_statistics_per_row(wanted, at, measure, len(asked))
    for (name, span), line in zip(asked, found, strict=True):
        expected = [by_loop(name, span, [e[1:] for e in events if e[0] == k], t) for k, t in rows]
        assert line == pytest.approx(expected, abs=1e-4, rel=1e-5, nan_ok=True), name


def seconds(moment):
    return (moment - START).total_seconds()


def test_each_path_takes_the_right_events_and_the_names_say_which(model):
    at = START + timedelta(150.4)
    found = model.features(CUSTOMERS[:15], related=SHOP, at=at)
    orders = SHOP["orders"]
    lines = SHOP["lines"].join(orders, left_on="order", right_on="id").join(SHOP["products"], "sku")
    paid, gift = orders.filter(status="paid"), (pl.col("status") == "gift").cast(int)
    delay = (pl.col("shipped_at") - pl.col("ordered_at")).dt.total_seconds() / DAY
    cases = {
        "sum of orders.total, last 90 days": (orders, "ordered_at", "total", "sum", 90),
        "days since the last of orders": (orders, "ordered_at", "total", "recency", 0),
        "share of orders with status = gift": (orders, "ordered_at", gift, "mean", 0),
        "number of orders[shipped_at], last 7 days": (orders, "shipped_at", "id", "count", 7),
        "mean of delay to orders[shipped_at]": (orders, "shipped_at", delay, "mean", 0),
        "sum of lines.quantity": (lines, "ordered_at", "quantity", "sum", 0),
        "number of different lines.sku": (lines, "ordered_at", "sku", "distinct", 0),
        "mean of lines.products.price": (lines, "ordered_at", "price", "mean", 0),
        "number of orders[status = 'paid'], last 30 days": (paid, "ordered_at", "id", "count", 30),
    }
    for name, (table, time, value, statistic, days) in cases.items():
        events = table.select("buyer", time=time, value=value).rows()
        own = ([(seconds(t), v) for k, t, v in events if k == key] for key in range(1, 16))
        expected = [by_loop(statistic, days * DAY, one, seconds(at)) for one in own]
        assert found[name].to_numpy() == pytest.approx(expected, abs=1e-5, nan_ok=True), name


@settings(max_examples=12)
@given(st.integers(0, 2**32 - 1))
def test_no_event_at_or_after_a_rows_time_changes_its_features(model, seed):
    """Later events are deleted, changed and added: some at the very time, some under used ids."""
    rng, (orders, lines, products) = np.random.default_rng(seed), SHOP.values()
    at = orders["ordered_at"][int(rng.integers(len(orders)))]
    late = pl.col("ordered_at") >= at
    kept = orders.filter(~late | (rng.random(len(orders)) < 0.5))
    changed = kept.with_columns(
        total=pl.when(late).then(1e15).otherwise("total"),
        status=pl.when(late).then(pl.lit("aaa")).otherwise("status"),
        buyer=pl.when(late).then(pl.lit(rng.integers(1, 130, len(kept)))).otherwise("buyer"),
        shipped_at=pl.when(pl.col("shipped_at") < at).then("shipped_at"),
    )
    added = orders.sample(40, seed=seed).with_columns(ordered_at=at, shipped_at=at)
    later_ids = orders.filter(late)["id"].implode()
    lines = lines.with_columns(
        quantity=pl.when(pl.col("order").is_in(later_ids)).then(999).otherwise("quantity")
    )
    other = {"orders": pl.concat([added, changed]), "lines": lines, "products": products}
    with warnings.catch_warnings(action="ignore"):
        before, after = (model.features(CUSTOMERS, related=own, at=at) for own in (SHOP, other))
        later = model.features(CUSTOMERS, related=other, at=at + timedelta(minutes=1))
    assert_frame_equal(before, after, check_exact=True)
    assert later["number of orders"].sum() >= before["number of orders"].sum() + 40


def test_a_date_is_unknown_until_it_has_passed(model):
    day = CUSTOMERS["signed_up"][0]
    times = pl.Series(
        [f"{day - timedelta(9)} 00:00", f"{day} 18:00", f"{day + timedelta(2)} 00:00"]
    )
    rows = CUSTOMERS[[0, 0, 0]].with_columns(when=times)
    found = model.features(rows, related=SHOP, at="when")
    assert found["days since signed_up"].to_list() == [None, None, 2]


@pytest.mark.parametrize("written", [pl.Date, pl.Datetime, pl.String])
def test_a_day_with_no_hour_is_over_only_at_its_end(written):
    days = pl.col("ordered_at").dt.date().cast(written)
    related = {"orders": SHOP["orders"].select("buyer", days)}
    model = buyers(CUSTOMERS, related)
    orders = pl.DataFrame({"buyer": [1], "ordered_at": [date(2024, 9, 1)]}).with_columns(days)
    rows = CUSTOMERS[[0, 0]].with_columns(at=pl.Series(["2024-09-01 23:00", "2024-09-02 00:00"]))
    found = model.features(rows, related={"orders": orders}, at="at")
    assert found["number of orders"].to_list() == [0, 1]
    assert found["days since the last of orders"].to_list() == [None, 1]


@pytest.mark.parametrize(
    ("aggregate", "reduce"),
    [("any", bool), ("count", len), ("sum", sum), ("mean", fmean), ("min", min), ("max", max)],
)
def test_a_target_is_of_the_window_from_its_cut_off(model, aggregate, reduce):
    derivation, orders = model._fitted[0].derivation, SHOP["orders"].filter(status="paid")
    column = None if aggregate in ("any", "count") else "total"
    target = replace(derivation.target, aggregate=aggregate, column=column)
    # One paid order is at the cut-off itself, and counts. Another is at the window's end.
    for at in (orders["ordered_at"][200], orders["ordered_at"][200] - timedelta(30)):
        found = replace(derivation, target=target).derive(CUSTOMERS, SHOP, at, True).target
        inside = orders.filter(pl.col("ordered_at").is_between(at, at + timedelta(30), "left"))
        each = [inside.filter(buyer=k)[column or "id"].drop_nulls() for k in CUSTOMERS[:, 0]]
        leaves = aggregate in ("mean", "min", "max")
        expected = [None if leaves and not len(own) else reduce(own.to_list()) for own in each]
        assert found.to_list() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        (["007", " 7", "7.0", "NULL", None, "0"], [7, 7, 7, None, None, 0]),
        ([7.0, float("nan"), 12.0], [7, None, 12]),
        (["007", "A7", "a7", "0A", "7.5", ""], ["7", "A7", "a7", "0A", "7.5", None]),
        (["9007199254740993", "9007199254740992"], [2**53 + 1, 2**53]),
    ],
)
def test_keys_are_alike_however_a_number_is_written(cells, keys):
    assert (
        keys_from_cells(pl.Series(cells)).to_list()
        == EncodedKeys.from_cells(pl.Series(cells)).decoded().to_list()
        == keys
    )
