"""A small shop: customers who buy at their own rates until they leave."""

from datetime import datetime

import numpy as np
import polars as pl

import fivefold as ff

START = datetime(2024, 1, 1)
QUICK = {"families": "linear", "trials": 1, "folds": 2}


def stamps(days):
    """To the minute."""
    minutes = np.floor(np.asarray(days) * 1440).astype("timedelta64[m]")
    return pl.Series((np.datetime64(START) + minutes).astype("datetime64[us]"))


def shop(count=120, days=240, seed=0):
    """The customers, and the other tables by name."""
    rng = np.random.default_rng(seed)
    joined, rate = rng.uniform(0, days / 3, count), rng.gamma(2, 0.03, count)
    stay = np.minimum(rng.exponential(days, count), days - joined)
    buyer = np.repeat(np.arange(count), 1 + rng.poisson(rate * stay))
    when = joined[buyer] + stay[buyer] * rng.random(len(buyer))
    buyer, when, size = buyer[np.argsort(when)], np.sort(when), len(buyer)
    customers = {
        "customer_id": np.arange(count) + 1,
        "region": rng.choice(["north", "south", "west"], count),
        "signed_up": stamps(joined).dt.date(),
    }
    orders = {
        "id": np.arange(size) + 5001,
        "buyer": buyer + 1,
        "ordered_at": stamps(when),
        "shipped_at": stamps(when + rng.exponential(3, size)),
        "total": pl.Series(rng.gamma(2, 20, size).round(2)).scatter(np.arange(0, size, 9), None),
        "status": rng.choice(["paid", "failed", "gift"], size, p=[0.6, 0.2, 0.2]),
    }
    order = np.repeat(orders["id"], rng.integers(1, 4, size))
    lines = {
        "order": order,
        "sku": [f"P{n}" for n in rng.integers(0, 12, len(order))],
        "quantity": rng.integers(1, 5, len(order)),
    }
    products = {"sku": [f"P{n}" for n in range(12)], "price": rng.uniform(1, 30, 12).round(2)}
    tables = {"orders": orders, "lines": lines, "products": products}
    return pl.DataFrame(customers), {name: pl.DataFrame(own) for name, own in tables.items()}


def buyers(customers, related, target="orders", **options):
    return ff.fit(customers, target, related=related, **{"within": "30d"} | QUICK | options)


def labelled(customers, orders, seed=0):
    """Each customer as of a time of its own, with whether it had bought more than thrice."""
    when = stamps(np.random.default_rng(seed).uniform(60, 240, len(customers)))
    rows = customers.select("customer_id", applied_at=when)
    counts = [
        len(orders.filter(pl.col("buyer") == key, pl.col("ordered_at") < at))
        for key, at in rows.rows()
    ]
    return rows.with_columns(regular=pl.Series(counts) > 3)
