"""Forecasts of sales: alone, beside Chronos-2, and blended with it.

python benchmarks/demand.py DATA [--budget 60] [--only NAME ...]    # needs the extra [pretrained]
"""

import argparse
import time
from pathlib import Path

import demand_sets
import numpy as np
from chronos import BaseChronosPipeline
from timing import record

import fivefold as ff

CHRONOS = "amazon/chronos-2"
SETS = "walmart", "gifts", "tourism_hierarchy", "pizzaplace"


def ours(collection, **options):
    options |= {"time": "time", "series": "series", "known": collection.known}
    forecaster = ff.forecast(collection.past, "value", horizon=collection.horizon, **options)
    answer = forecaster.predict(collection.future if collection.known else None)
    scores = collection.scores(*(answer[end].to_numpy() for end in ("prediction", "low", "high")))
    weight = forecaster.summary["weights"].get("pretrained", 0.0)
    return scores | {"seconds": forecaster.summary["seconds"], "weight": weight}


def chronos(collection, pipeline):
    """Its point is the mean of its nine deciles, cut at 0."""
    start, inputs = time.perf_counter(), [{"target": past} for past in collection.before]
    for name in collection.known:
        known = collection.table[name].to_numpy(float).reshape(len(inputs), -1)
        for one, past, ahead in zip(inputs, *np.hsplit(known, [-collection.horizon]), strict=True):
            one.setdefault("past_covariates", {})[name] = past
            one.setdefault("future_covariates", {})[name] = ahead
    deciles = np.concatenate(pipeline.predict_quantiles(inputs, collection.horizon)[0]).clip(0)
    scores = collection.scores(deciles.mean(axis=2), deciles[..., 0], deciles[..., -1])
    return scores | {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--only", nargs="+", default=SETS, choices=SETS)
    asked, pipeline = parser.parse_args(), BaseChronosPipeline.from_pretrained(CHRONOS)
    for name in asked.only:
        collection = getattr(demand_sets, name)(asked.data)
        record("demand", f"{name}, Chronos-2", chronos(collection, pipeline))
        record("demand", f"{name}, ours", ours(collection, budget=asked.budget))
        record("demand", f"{name}, both", ours(collection, budget=asked.budget, pretrained=CHRONOS))
