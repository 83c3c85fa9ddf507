"""Forecasts of the contests' series, by MASE on their last horizon.

python benchmarks/forecast.py DATA [--budget 60]
python benchmarks/forecast.py DATA --peers    # needs statsforecast; its figures do not vary
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import record


def split(folder, entry):
    """The past as a frame; and for each series, its last horizon and the scale of its errors."""
    table = pd.read_csv(folder / entry["file"], parse_dates=["time"])
    later = table.groupby("series").cumcount(ascending=False) < entry["horizon"]
    past = table[~later]
    changes = past.groupby("series")["value"].diff(entry["season"]).abs()
    scale = changes.groupby(past["series"], sort=False).mean().to_numpy()
    return past, table["value"][later].to_numpy().reshape(len(scale), -1), scale


def mase(forecasts, actual, scale):
    return float(np.mean(np.abs(np.reshape(forecasts, actual.shape) - actual).mean(axis=1) / scale))


def ours(entry, past, actual, scale, budget):
    import fivefold as ff

    options = {"time": "time", "horizon": entry["horizon"], "series": "series", "metric": "mase"}
    ff.forecast(past[:2000], "value", trials=6, **options)  # loads the libraries and kernels
    start = time.perf_counter()
    forecaster = ff.forecast(past, "value", budget=budget, **options)
    seconds, answer = time.perf_counter() - start, forecaster.predict()
    low, high = (answer[end].to_numpy().reshape(actual.shape) for end in ("low", "high"))
    return {
        "mase": mase(answer["prediction"].to_numpy(), actual, scale),
        "coverage": float(np.mean((low <= actual) & (actual <= high))),
        "seconds": seconds,
        "budget": budget,
    }


def peers(entry, past, actual, scale):
    from statsforecast.models import MSTL, AutoETS, AutoTheta, SeasonalNaive

    season, hourly = entry["season"], entry["step"] == "h"
    models = {"Seasonal naive": SeasonalNaive(season)}
    if hourly:
        models["MSTL"] = MSTL([season, 7 * season])
    else:
        models |= {"AutoTheta": AutoTheta(season), "AutoETS": AutoETS(season)}
    series = [values.to_numpy() for _, values in past.groupby("series", sort=False)["value"]]
    forecasts = {
        name: np.array([model.forecast(y, entry["horizon"])["mean"] for y in series])
        for name, model in models.items()
    }
    if not hourly:
        forecasts["Mean of AutoETS and AutoTheta"] = (
            forecasts["AutoETS"] + forecasts["AutoTheta"]
        ) / 2
    return {name: mase(each, actual, scale) for name, each in forecasts.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--peers", action="store_true")
    asked = parser.parse_args()
    folder = asked.data / "series"
    for entry in json.loads((folder / "index.json").read_text()):
        problem = entry, *split(folder, entry)
        if asked.peers:
            record("forecast_peers", entry["name"], peers(*problem))
        else:
            record("forecast", entry["name"], ours(*problem, asked.budget))
