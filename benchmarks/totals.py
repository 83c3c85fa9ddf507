"""Totals that add up, beside hierarchicalforecast's MinT over the same base forecasts.

python benchmarks/totals.py DATA [--budget 20]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from demand_sets import pizzaplace, tourism_hierarchy, walmart
from hierarchicalforecast.methods import MinTrace
from timing import record

import fivefold as ff

METHODS = "ols", "wls_struct", "wls_var", "mint_shrink"
RESIDUALS = 24  # steps, whose one-step errors give MinT its covariances


def collections(data):
    names = ["State", "Region", "Purpose"]
    yield "tourism_hierarchy", tourism_hierarchy(data, names), names
    yield "walmart", walmart(data, more=(names := ["Type", "Store", "Dept"])), names
    pizzas = pizzaplace(data)
    parts = pizzas.table.series.str.split(expand=True).set_axis(["name", "size"], axis=1)
    yield "pizzaplace", replace(pizzas, table=pizzas.table.join(parts)), ["name", "size"]


def base_forecasts(forecaster, future):
    """Of every series, before they are reconciled; with their one-step forecasts and values in the
    latest steps, and the hierarchy."""
    question, table = forecaster._prepare_request(future, None)
    snapshot, horizon = question.current_snapshot(table), question.horizon
    history, every = snapshot.history, np.arange(len(snapshot.past_lengths))

    def ahead(pasts):
        sample = replace(snapshot, past_lengths=pasts).select_cleaned_series(every, horizon)
        return forecaster._pipeline._forecast_sample(sample, 0.8)[3].reshape(3, -1, horizon)

    fitted = [ahead(snapshot.past_lengths - back)[0, :, 0] for back in range(RESIDUALS, 0, -1)]
    past = history.panel.values_at(
        history.panel.flat_indices(every, snapshot.past_lengths, np.arange(-RESIDUALS, 0))
    )
    return ahead(snapshot.past_lengths), np.transpose(fitted), past, history.hierarchy


def measure(collection, names, budget):
    future, horizon = collection.future if collection.known else None, collection.horizon
    options = {"time": "time", "series": names, "known": collection.known, "totals": True}
    forecaster = ff.forecast(collection.past, "value", horizon=horizon, budget=budget, **options)
    (base, _, _), fitted, past, hierarchy = base_forecasts(forecaster, future)
    summing = hierarchy.append_totals(np.eye(hierarchy.series_count_per_level[0]))
    actual = hierarchy.append_totals(collection.actual)
    answer = forecaster.predict(future)
    ours, low, high = (
        answer[end].to_numpy().reshape(-1, horizon) for end in ("prediction", "low", "high")
    )
    forecasts = {"ours": ours, "base": base}
    for method in METHODS:  # which wants the totals first
        given = (
            np.ascontiguousarray(each[::-1]) for each in (summing[:, ::-1], base, past, fitted)
        )
        forecasts[method] = MinTrace(method).fit_predict(*given)["mean"][::-1]
    levels = np.split(np.arange(len(actual)), np.cumsum(hierarchy.series_count_per_level)[:-1])
    for label, rows in zip([*names[::-1], "all"], levels, strict=True):
        errors = {
            name: np.sqrt(np.mean((own - actual)[rows] ** 2, axis=1)).mean()
            for name, own in forecasts.items()
        }
        yield label, errors | {"coverage": np.mean(((low <= actual) & (actual <= high))[rows])}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--budget", type=float, default=20)
    asked = parser.parse_args()
    for name, collection, names in collections(asked.data):
        for level, figures in measure(collection, names, asked.budget):
            record("totals", f"{name}, {level}", {k: float(v) for k, v in figures.items()})
