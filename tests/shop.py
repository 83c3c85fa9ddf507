"""Made-up sales, and a quick forecast of them."""

import numpy as np
import pandas as pd

import fivefold as ff

QUICK = {"trials": 1, "families": "combination", "threads": 1}


def noisy(usual, share=0.02, seed=0):
    return usual * np.random.default_rng(seed).normal(1, share, np.shape(usual))


def forecast(table, horizon, target="y", **options):
    return ff.forecast(table, target, horizon=horizon, **{"time": "when"} | QUICK | options)


def of_values(times, values, horizon, **options):
    """The forecaster of all but the last horizon of one series."""
    table = pd.DataFrame({"when": times, "y": values})
    return forecast(table[:-horizon], horizon, **options)


def stacked(times, **series):
    return pd.concat(
        [
            pd.DataFrame({"item": name, "when": times[-len(y) :], "y": y})
            for name, y in series.items()
        ],
        ignore_index=True,
    )


def ends(answer):
    return (answer[name].to_numpy() for name in ("prediction", "low", "high"))


def stores(**options):
    """A forecaster of two stores' two items, with an offer; and the rows of its next days."""
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=73)
    table = stacked(days, **{str(k): np.full(len(days), 20.0 + 10 * k) for k in range(4)})
    offer, number = rng.random(len(table)) < 0.3, table.item.astype(int)
    table = table.assign(store=np.where(number < 2, "<b>A", "B"), item=number % 2, offer=offer)
    table = table.assign(y=rng.poisson(table.y + 20 * offer), when=table.when.astype(str))
    past, later = table[table.when < "2024-03-11"], table[table.when >= "2024-03-11"]
    options = {"series": ["store", "item"], "known": "offer"} | options
    return forecast(past, 3, **options), past, later.drop(columns="y")
