"""Small tables whose names would break a careless page, and models of them."""

from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl
from internals import sections_of

import fivefold as ff
from fivefold.report import model_page

SCRIPT, MATHS, JAPANESE = "<script>alert(1)</script>", "$x^$", "年齢と возраст"
LONG = "a_very_long_name_" * 8
KINDS = ["binary", "multiclass", "regression", "text"]


@cache
def table(kind, rows=600):
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, rows))
    level, day = rng.integers(3, size=rows), rng.integers(900, size=rows)
    signal = 2 * a + b + c / 2 + level + day / 300 + noise / 2
    columns = {SCRIPT: a, MATHS: b, LONG: c, JAPANESE: np.array([MATHS, SCRIPT, "東京"])[level]}
    columns["day"] = [date(2020, 1, 1) + timedelta(int(days)) for days in day]
    if kind == "regression":
        return pl.DataFrame(columns | {"y": 1e6 * signal})
    if kind == "multiclass":
        names = np.array([SCRIPT, MATHS, *"CDEFGHIJKLMNOPQRSTUVWXYZ"])
        return pl.DataFrame(columns | {"y": names[signal.argsort().argsort() * 26 // rows]})
    y = np.where(signal > 3.5, SCRIPT, MATHS)
    if kind == "binary":
        return pl.DataFrame(columns | {"y": y})
    filler = ["".join(letters) for letters in rng.choice(list("aeilnorst"), (200, 5))]
    texts = [" ".join([*rng.choice(filler, 8), "отлично" if s > 3 else "dull"]) for s in signal]
    return pl.DataFrame({SCRIPT: texts, MATHS: b, "y": y})


@cache
def model(kind):
    return ff.fit(table(kind), "y", families="linear", trials=2)


@cache
def page(kind):
    return model_page(sections_of(model(kind)))
