"""Links and times as they are guessed, and what is left out. Nothing is searched."""

import numpy as np
import polars as pl
import pytest
from polars import col
from shops import START, labelled, shop, stamps

import fivefold as ff
from fivefold.budget import Budget
from fivefold.options import Options
from fivefold.problem.flattening import flatten_related_tables
from fivefold.problem.sampling import read_table_or_sample

CUSTOMERS, SHOP = shop()
ORDERS = SHOP["orders"].drop("shipped_at")
LABELS = labelled(CUSTOMERS, ORDERS)
RNG = np.random.default_rng(1)


def flat(table=CUSTOMERS, target="orders", related=None, **given):
    """`orders` is among the tables, unless they say otherwise."""
    related = {n: t for n, t in ({"orders": ORDERS} | (related or {})).items() if t is not None}
    given = {"within": "30d"} | given if target.startswith("orders") else given
    options, budget = Options(table, target, related=related, **given), Budget.for_fit(30, 1)
    return flatten_related_tables(*read_table_or_sample(options, budget), options, budget)


def said(found, key):
    return {name: one[key] for name, one in found.flattening.table_summaries.items()}


def warned(found):
    return {one.code: one.columns for one in found.raw_table.notices}


def test_a_shop_needs_no_links_and_no_times():
    found = flat(related=SHOP)
    assert said(found, "link") == {
        "orders": "orders.buyer = customer_id",
        "lines": "lines.order = orders.id",
        "products": "products.sku = lines.sku",
    }
    times = {"orders": "ordered_at", "lines": "orders.ordered_at", "products": None}
    assert said(found, "time") == times
    assert set(said(found, "matched").values()) == {1} and warned(found) == {}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (col("customer_id"), col("buyer").cast(str).str.zfill(5).alias("Customer ID")),
        (col("customer_id").alias("id"), col("buyer").cast(float).alias("customer_id")),
        (
            ("C" + col("customer_id").cast(str)).alias("code"),
            ("C" + col("buyer").cast(str)).alias("who"),
        ),
    ],
)
def test_keys_match_however_they_are_named_and_written(ours, theirs):
    orders = (
        ORDERS.with_columns(theirs).drop("buyer").with_columns(id=pl.int_range(1, pl.len() + 1))
    )
    found, plain = flat(CUSTOMERS.select(ours), related={"orders": orders}), flat()
    for name in ("orders", "number of orders"):
        assert found.raw_table.frame[name].equals(plain.raw_table.frame[name])


def test_links_that_are_equally_likely_are_left_to_the_user():
    related = {"orders": ORDERS.with_columns(seller=col("buyer").shuffle(0))}
    with pytest.raises(ff.InputError, match=r"'orders' are equally likely: orders.buyer.*seller"):
        flat(related=related)
    found = flat(related=related, links={"orders.seller": "customer_id"})
    assert said(found, "link") == {"orders": "orders.seller = customer_id"}


def test_a_table_may_be_linked_in_two_roles_and_by_keys_that_repeat_on_both_sides():
    codes, count = [f"A{letter}" for letter in "BCDEFGH"], 200
    trips = {
        "leaves_at": stamps(np.sort(RNG.uniform(5, 60, count))),
        "origin": RNG.choice(codes, count),
        "dest": RNG.choice(codes, count),
        "late": RNG.random(count) < 0.5,
    }
    hours = stamps(np.arange(0, 60, 1 / 24))
    weather = pl.DataFrame({"time": hours}).join(pl.DataFrame({"origin": codes}), how="cross")
    related = {
        "ports": pl.DataFrame({"faa": codes, "height": RNG.normal(size=7)}),
        "weather": weather.with_columns(wind=RNG.random(len(weather))),
    }
    found = flat(pl.DataFrame(trips), "late", related | {"orders": None})
    frame = found.raw_table.frame
    assert found.guessed_split.time == "leaves_at" and len(frame) == count
    assert {"ports[origin].height", "ports[dest].height"} <= set(frame.columns)
    known = frame.join_asof(
        related["weather"].sort("time"),
        left_on="leaves_at",
        right_on="time",
        by="origin",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    assert known["last weather.wind"].equals(known["wind"])
    assert "number of weather" not in frame  # which would only count the hours


def test_a_many_to_many_link_follows_only_the_last_key():
    orders = ORDERS.with_columns(store_id=RNG.integers(1, 6, len(ORDERS)))
    visits = {"store_id": RNG.integers(1, 6, 900), "at": stamps(RNG.uniform(0, 240, 900))}
    visits = pl.DataFrame(visits)
    frame = flat(related={"orders": orders, "visits": visits}).raw_table.frame
    for row in frame.sample(10, seed=0).rows(named=True):
        own = orders.filter(col("ordered_at") < row["cut-off"], buyer=row["customer_id"])
        expected = visits.filter(col("at") < row["cut-off"], store_id=own["store_id"][-1])
        assert row["number of visits[last store_id]"] == len(expected)


def test_a_look_up_needs_no_time_and_many_rows_are_summed_up():
    houses = pl.DataFrame(
        {"district": [f"d{n % 25}" for n in range(100)], "price": RNG.random(100)}
    )
    districts = pl.DataFrame({"district": [f"d{n}" for n in range(25)], "income": RNG.random(25)})
    schools = pl.DataFrame(
        {"district": [f"d{n}" for n in RNG.integers(0, 25, 90)], "mark": RNG.random(90)}
    )
    related = {"orders": None, "districts": districts, "schools": schools}
    frame = flat(houses, "price", related).raw_table.frame
    means = schools.group_by("district").agg(col("mark").mean())
    expected = houses.join(districts, "district", maintain_order="left")
    expected = expected.join(means, "district", "left", maintain_order="left")
    assert frame["districts.income"].equals(expected["income"])
    assert frame["mean of schools.mark"].to_list() == pytest.approx(expected["mark"].to_list())


@pytest.mark.parametrize("name", ["cancelled_at", "account_closed", "updated_at"])
def test_a_row_of_a_dated_table_is_unknown_until_its_date(name):
    ended = {"customer_id": np.arange(1, 61), name: stamps(RNG.uniform(30, 240, 60))}
    ended = pl.DataFrame(ended | {"fee": RNG.random(60)})
    frame = flat(related={"ended": ended}).raw_table.frame.join(ended, "customer_id", "left")
    known = (frame[name] < frame["cut-off"]).fill_null(False)
    assert frame["ended.fee"].is_not_null().equals(known) and known.any()


def test_columns_that_were_updated_later_are_left_out_whatever_their_names():
    customers, related = shop(600)
    orders = related["orders"].select("buyer", "ordered_at", "total")
    whole = orders.group_by(customer_id="buyer").agg(
        a=col("ordered_at").max(),
        b=col("total").sum(),
        c=pl.len() * (1 + pl.lit(0.1) * (col("buyer").first() % 3)),  # a total, but not exactly
        d=pl.when(col("ordered_at").max().dt.month() > 6)
        .then(pl.lit("on"))
        .otherwise(pl.lit("off")),
        first_order=col("ordered_at").min(),
    )
    count = len(customers)
    whole = whole.sort("customer_id").with_columns(
        last_login=stamps(RNG.uniform(0, 240, count)), income=RNG.normal(size=count)
    )
    late = "a", "b", "c", "d", "last_login"
    found = flat(whole, related={"orders": orders}, kinds={"b": "number"})
    assert warned(found) == {"updated_later": tuple(name for name in late if name != "b")}
    assert (
        found.options.kinds["c"] == "ignored" and "days since first_order" in found.raw_table.frame
    )
    rows = labelled(customers, orders)
    related = {"orders": orders, "people": whole}
    assert said(flat(rows, "regular", related), "features")["people"] == []  # `a` seems its time
    found = flat(rows, "regular", related, times={"people": False})
    assert warned(found) == {"updated_later": tuple(f"people.{name}" for name in late)}
    assert said(found, "features")["people"] == ["days since people.first_order", "people.income"]


def test_a_trait_that_sets_the_rate_is_kept():
    rate = RNG.gamma(2, 10, 400)
    buyer = np.repeat(np.arange(400), RNG.poisson(rate))
    orders = pl.DataFrame({"customer_id": buyer, "at": stamps(RNG.uniform(0, 240, len(buyer)))})
    customers = pl.DataFrame({"customer_id": np.arange(400), "size": rate})
    assert warned(flat(customers, related={"orders": orders})) == {}


def test_a_rows_own_events_with_no_time_are_left_out():
    related = {"calls": pl.DataFrame({"customer_id": RNG.integers(1, 121, 400)})}
    found = flat(LABELS, "regular", related)
    assert warned(found) == {"undated_table": ("calls",)} and said(found, "features")["calls"] == []
    found = flat(LABELS, "regular", related, times={"calls": False})
    assert said(found, "features")["calls"] == ["number of calls"]


def test_earlier_labels_are_events_only_once_a_gap_says_that_they_are_known():
    rows = pl.concat([labelled(CUSTOMERS, ORDERS, seed) for seed in range(3)]).with_row_index("id")
    assert [*said(flat(rows, "regular", {"past": rows}, time="applied_at"), "link")] == ["orders"]
    wider = flat(rows.drop("id"), "regular", {"past": rows}, time="applied_at")
    assert warned(wider) == {"earlier_labels": ("past.regular",)}
    assert not any("past.regular" in name for name in wider.raw_table.frame.columns)
    frame = flat(rows, "regular", {"past": rows}, time="applied_at", gap="20d").raw_table.frame
    for row in frame[:30].rows(named=True):
        known = col("applied_at") + pl.duration(days=20) < row["applied_at"]
        own = rows.filter(known, customer_id=row["customer_id"])
        assert row["sum of past.regular"] == own["regular"].sum()


@pytest.mark.parametrize(
    ("time", "within"),
    [
        (col("ordered_at").dt.epoch("s").alias("timestamp"), "30d"),
        (col("ordered_at").dt.to_string("%Y%m%d").cast(int).alias("date"), "1mo"),
        ((col("ordered_at") - START).dt.total_days().alias("day"), 30),
    ],
)
def test_times_may_be_numbers(time, within):
    found = flat(related={"orders": ORDERS.select("buyer", time)}, within=within)
    assert said(found, "time") == {"orders": time.meta.output_name()}
    assert found.raw_table.frame["orders"].mean() == pytest.approx(
        flat().raw_table.frame["orders"].mean(), abs=0.02
    )


def test_stray_and_missing_times_move_no_cut_off():
    odd = pl.Series("ordered_at", ["2099-01-01 10:00", "1970-01-01 10:00", None]).str.to_datetime()
    found = flat(related={"orders": pl.concat([ORDERS, ORDERS[:3].with_columns(odd)])})
    assert found.flattening.cut_off_summary["times"] == flat().flattening.cut_off_summary["times"]
    assert warned(found).keys() == {"stray_events", "undated_events"}


def test_a_column_of_a_related_table_can_be_dropped_or_given_a_kind():
    orders = ORDERS.with_columns(till=RNG.integers(1, 4, len(ORDERS)))
    found = flat(related={"orders": orders}, drop="orders.total", kinds={"orders.till": "category"})
    names = found.raw_table.frame.columns
    assert "share of orders with till = 1" in names and not any("total" in name for name in names)


@pytest.mark.parametrize(
    ("where", "chosen"),
    [
        ("orders.status = 'paid' and Total > 9", (col("status") == "paid") & (col("total") > 9)),
        ("ok = 'yes'", col("ok") == "yes"),
        ("ok != 'no' and ordered_at >= '2024-01-01'", col("ok") == "yes"),
    ],
)
def test_where_chooses_the_events_of_the_target(where, chosen):
    orders = ORDERS.with_columns(ok=RNG.choice(["yes", "no"], len(ORDERS)))
    frame = flat(related={"orders": orders}, where=where, aggregate="count").raw_table.frame
    at = frame["cut-off"].cast(pl.Datetime)[-1]
    own = orders.filter(chosen, col("ordered_at").is_between(at, at + pl.duration(days=30), "left"))
    last = frame.filter(col("cut-off") == at)
    assert last["orders"].sum() == own["buyer"].is_in(last["customer_id"].implode()).sum() > 0


def test_plain_columns_are_not_taken_for_updated_ones_by_chance_or_by_a_word():
    for seed in (4, 7, 22):
        (customers, related), rng = shop(80, seed=seed), np.random.default_rng(seed)
        plain = {"vip": rng.random(80) < 0.2, "plan": rng.choice(list("abcde"), 80)}
        plain |= {name: rng.random(80) for name in ("rated_current", "renewable", "last_mile_km")}
        assert warned(flat(customers.with_columns(**plain), related=related)) == {}


def test_a_lifetime_total_that_was_copied_into_a_log_is_left_out_and_a_sparse_column_is_not():
    orders = ORDERS.with_columns(
        spent=col("total").sum().over("buyer"), fee=pl.when(col("buyer") < 5).then("total")
    )
    assert warned(flat(related={"orders": orders})) == {"updated_later": ("orders.spent",)}


def test_cells_that_were_written_with_a_later_date_go_with_it():
    gone = RNG.random(120) < 0.4
    ended = pl.when(pl.Series(gone)).then(stamps(RNG.uniform(30, 240, 120)))
    customers = CUSTOMERS.with_columns(
        ended_at=ended,
        why=pl.when(pl.Series(gone)).then(RNG.integers(0, 99, 120)),
        state=np.where(gone, "off", "on"),
        current_plan=RNG.choice(["a", "b"], 120),
    )
    later = col("ordered_at").diff(-1).over("buyer").dt.total_days()
    balances = CUSTOMERS.select("customer_id", updated_at=stamps([400] * 120), owed=RNG.random(120))
    related = {"orders": ORDERS.with_columns(days_to_next_order=later), "balances": balances}
    late = "why state current_plan balances.updated_at balances.owed orders.days_to_next_order"
    assert set(warned(flat(customers, related=related))["updated_later"]) == set(late.split())


def test_a_look_up_of_the_rows_own_time_is_the_rest_of_the_row():
    loans = LABELS.select("customer_id", "applied_at", income=RNG.random(120))
    frame = flat(LABELS, "regular", {"loans": loans}).raw_table.frame
    assert frame["loans.income"].equals(loans["income"])


@pytest.mark.parametrize(
    ("row", "event"),
    [
        (
            col("at").dt.replace_time_zone("Asia/Tokyo"),
            col("day").dt.replace_time_zone("Asia/Tokyo"),
        ),
        (col("at").dt.replace_time_zone("America/Panama"), col("day").dt.date()),
        (col("at").dt.to_string("%FT%T-05:00"), col("day").dt.to_string("%FT%T+09:00")),
    ],
)
def test_a_day_is_a_local_day(row, event):
    """Each row, at 21:00, has one event on its own day and one on the day before."""
    days = np.arange(10, 130)
    rows = LABELS.select("customer_id", "regular", at=stamps(days + 21 / 24)).with_columns(row)
    orders = pl.DataFrame(
        {"customer_id": np.tile(np.arange(1, 121), 2), "day": stamps([*days, *days - 1])}
    )
    orders = orders.with_columns(event, n=RNG.random(240))
    frame = flat(rows, "regular", {"orders": orders}, time="at").raw_table.frame
    assert frame["mean of orders.n"].equals(orders["n"][120:])


def test_times_with_no_zone_beside_those_with_one_are_named():
    orders = ORDERS.with_columns(col("ordered_at").dt.replace_time_zone("Asia/Tokyo"))
    found = flat(LABELS, "regular", {"orders": orders})
    assert warned(found) == {"mixed_zones": ("applied_at",)}
    assert (found.raw_table.frame["number of orders"] > 3).equals(LABELS["regular"])


@pytest.mark.parametrize(("period", "within", "ahead"), [("1w", "2w", "2w"), ("1mo", "1mo", "1mo")])
def test_a_weeks_or_a_months_total_is_known_at_its_end_and_is_one_target(period, within, ahead):
    start = col("ordered_at").dt.truncate(period).alias("start")
    totals = ORDERS.group_by("buyer", start).agg(n=pl.len())
    frame = flat(CUSTOMERS, "orders.n", {"orders": totals}, within=within).raw_table.frame
    for row in frame.sample(25, seed=0).rows(named=True):
        own, at = ORDERS.filter(buyer=row["customer_id"]), pl.lit(row["cut-off"]).cast(pl.Datetime)
        inside = col("ordered_at").is_between(at, at.dt.offset_by(ahead), "left")
        assert row["sum of orders.n"] == len(own.filter(col("ordered_at") < at))
        assert row["orders.n"] == len(own.filter(inside))
    beside = flat(related={"totals": totals}, within="3d").raw_table.frame
    assert beside["sum of totals.n"].sum() > 0
    assert (beside["sum of totals.n"] <= beside["number of orders"]).all(ignore_nulls=False)


def test_a_tables_own_id_and_a_shared_column_do_not_beat_the_key():
    users = CUSTOMERS.select(id="customer_id", store_id=RNG.integers(1, 9, 120))
    orders = ORDERS.select("ordered_at", id=pl.int_range(1, pl.len() + 1), user_id="buyer")
    orders = orders.with_columns(
        store_id=RNG.integers(1, 9, len(orders)), product_id=RNG.integers(1, 121, len(orders))
    )
    products = pl.DataFrame({"id": np.arange(1, 121), "price": RNG.random(120)})
    links = said(flat(users, related={"products": products, "orders": orders}), "link")
    assert links == {"orders": "orders.user_id = id", "products": "products.id = orders.product_id"}
    with pytest.raises(ff.InputError, match="equally likely"):
        flat(users, related={"orders": orders.filter(col("user_id") < 50)})


def test_of_two_links_that_are_given_the_first_is_the_targets():
    related = {"orders": ORDERS.with_columns(seller=col("buyer").shuffle(0))}
    frame = flat(
        related=related, links=dict.fromkeys(["orders.buyer", "orders.seller"], "customer_id")
    ).raw_table.frame
    both = frame.join(flat().raw_table.frame, ["customer_id", "cut-off"])
    assert both["orders"].any()
    assert both["orders"].equals(both["orders_right"]) and "number of orders[seller]" in frame


def test_odd_names_and_a_table_that_tells_nothing_break_nothing():
    odd = {"^t$": RNG.random(len(ORDERS)), "*": RNG.choice(["a", "b"], len(ORDERS))}
    orders = pl.DataFrame(ORDERS.to_dict() | odd)
    customers = pl.DataFrame(CUSTOMERS.to_dict() | {"^a.*$": RNG.integers(0, 5, 120)})
    assert "sum of orders.^t$" in flat(customers, related={"orders": orders}).raw_table.frame
    late = ORDERS.with_columns(col("ordered_at").dt.offset_by("1y"))
    assert warned(flat(LABELS, "regular", {"orders": late})) == {"no_features": ("orders",)}


MISMATCHED = ORDERS.with_columns(customer_id="C" + col("buyer").cast(str)).drop("buyer")
REFUSED = {
    "No link was found between 'moons'": {"related": {"moons": pl.DataFrame({"mass": [0.5, 1.5]})}},
    "keys of orders.customer_id do not match.*'C1'": {"related": {"orders": MISMATCHED}},
    "links names 'orders.byer'.*mean 'buyer'": {"links": {"orders.byer": "customer_id"}},
    "no related table 'order'": {"times": {"order": "ordered_at"}},
    "orders.status should say when": {"times": {"orders": "status"}},
    "history is too short.*orders covers 2.. days": {"within": "90d"},
    'within needs a unit, such as "30d"': {"within": 30},
    "within must be a span above 0": {"within": "0d"},
    "No column of 'orders' says when": {"related": {"orders": ORDERS.drop("ordered_at")}},
    "cannot be 'mean' for 'orders'": {"aggregate": "mean"},
    "orders.status holds no numbers": {"target": "orders.status"},
    "'orders': There is no column 'totl'": {"target": "orders.totl"},
    "how far ahead": {"within": None},
    "give no time": {"time": "signed_up"},
    "orders has no row where": {"where": "status = 'lost'"},
    "where cannot be used on orders.*single quotes": {"where": "status = paid"},
    "not true or false": {"where": "total"},
    "no query, window or comment": {"where": "id in (select id from read_csv('a.csv'))"},
    "'orders' is a log of events.*time=False": {
        "table": LABELS.drop("applied_at"),
        "target": "regular",
    },
    "'orders' is a log of events, timed by its column day": {
        "table": LABELS.drop("applied_at"),
        "target": "regular",
        "related": {"orders": ORDERS.select("buyer", day=col("ordered_at").dt.ordinal_day())},
    },
    "'orders': It has no rows": {"related": {"orders": ORDERS.clear()}},
    "A pandas index is not a column": {"table": CUSTOMERS.to_pandas().set_index("customer_id")},
    "holds dates, but applied_at holds plain numbers": {
        "table": LABELS.with_columns(applied_at=pl.int_range(pl.len())),
        "target": "regular",
        "time": "applied_at",
    },
    "orders.date should say when": {
        "table": LABELS,
        "target": "regular",
        "related": {
            "orders": ORDERS.select("buyer", date=col("ordered_at").dt.to_string("%j of %y"))
        },
    },
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_input_is_refused_with_its_cause(cause):
    with pytest.raises(ff.InputError, match=cause):
        flat(**REFUSED[cause])
