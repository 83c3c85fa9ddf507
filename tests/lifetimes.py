"""Tables of times to an event, whose true curves are known."""

import numpy as np
import polars as pl


def customers(rows=400, seed=0, crossing=False):
    """With a function that gives each row's true chance of no event yet. 70% are censored."""
    rng = np.random.default_rng(seed)
    usage, age, plan = *rng.normal(size=(2, rows)), rng.integers(2, size=rows)
    risk = np.exp(0.9 * usage + 0.6 * plan * (not crossing))
    shape = np.where(plan, 0.6, 3.0) if crossing else np.full(rows, 1.3)
    times, watched = 30 * (rng.exponential(size=rows) / risk) ** (1 / shape), rng.random(rows)
    watched *= np.quantile(times / watched, 0.3)
    table = pl.DataFrame(
        {
            "usage": usage,
            "age": age,
            "plan": np.array(["basic", "plus"])[plan],
            "tenure": np.minimum(times, watched),
            "churned": np.where(times <= watched, "Yes", "No"),
        }
    )
    return table, lambda at: np.exp(-risk[:, None] * (np.array(at) / 30) ** shape[:, None])
