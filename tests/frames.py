"""Small tables with a known structure, for tests of the main job."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl

PENGUINS = str(files("fivefold") / "data" / "penguins.csv")
FORMAT_1 = Path(__file__).parent / "formats" / "version_1"


def mixed(task="binary", rows=300, seed=0):
    """Numbers with gaps, two categories and a due date; `y` depends on `a`, `b` and `colour`."""
    rng = np.random.default_rng(seed)
    a, b = rng.standard_normal((2, rows))
    colour = rng.choice(["red", "green", "blue"], rows)
    signal = 2 * a + np.sin(2 * b) + 1.5 * (colour == "red") + 0.3 * rng.standard_normal(rows)
    y = {
        "binary": np.where(signal > 1.2, "yes", "no"),
        "multiclass": np.array(["low", "middle", "top"])[np.digitize(signal, [-0.5, 1.5])],
        "regression": 10 + signal,
    }[task]
    days = np.datetime64("2020-01-01") + rng.integers(0, 900, rows)
    return pl.DataFrame(
        {
            "a": a,
            "b": pl.Series(np.where(rng.random(rows) < 0.05, np.nan, b), nan_to_null=True),
            "colour": colour,
            "till": [f"s{n}" for n in rng.integers(0, 30, rows)],
            "due": days,
            "y": y,
        }
    )


def noise(rows, columns=5, seed=0):
    """Labels that nothing predicts."""
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.standard_normal((rows, columns)))
    return frame.with_columns(y=rng.permutation(rows) % 2)


def codes_in_order(model):
    return [warning["code"] for warning in model.summary["warnings"]]


def codes(model):
    return set(codes_in_order(model))


def message(model, code):
    (found,) = (w["message"] for w in model.summary["warnings"] if w["code"] == code)
    return found


def as_promised(scores):
    """What `evaluate` gives on the very rows that these scores of a fit are from."""
    return {name: score | {"expected": score["value"]} for name, score in scores.items()}
