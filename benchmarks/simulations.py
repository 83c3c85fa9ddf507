"""Kinds of table whose truth is known, for honesty.py."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.signal import lfilter
from scipy.special import expit

SIZES = 150, 1000, 10_000
NOISE_COLUMN = "x4"  # no kind's target follows it; in "uneven" it drives the noise


@dataclass(frozen=True)
class Kind:
    """`draw(rng, x)` gives y, its expected value for each row, and any further columns."""

    draw: Callable
    metric: str
    options: dict = field(default_factory=dict)
    columns: int = 5
    fresh: int = 1  # times the usual count of new rows, to know a true score
    more: int = 1  # times the usual count of searches, on the smallest tables

    def table(self, rng, rows):
        """A frame, and the best prediction that its columns allow."""
        x = rng.standard_normal((self.columns, rows))
        y, expected, more = self.draw(rng, x)
        return pl.DataFrame({f"x{j}": c for j, c in enumerate(x)} | more | {"y": y}), expected


def labels(rng, logits):
    chances = expit(logits)
    return (rng.random(len(chances)) < chances).astype(int), chances, {}


def numbers(x, noise, **more):
    expected = 2 * x[0] + x[1]
    return expected + noise, expected, more


def skewed(rng, x):
    f = x[0] + 0.8 * x[1] * x[2] + np.sin(2 * x[3])
    return np.exp(0.5 * f + 0.7 * rng.standard_normal(len(f))), np.exp(0.5 * f + 0.7**2 / 2), {}


def weighted(rng, x):
    heavy = rng.random(x.shape[1]) < 0.1
    return numbers(x, rng.normal(0, np.where(heavy, 5, 1)), w=np.where(heavy, 30.0, 1))


def grouped(rng, x):
    group = np.arange(x.shape[1]) // 5
    noise = rng.standard_normal(group[-1] + 1)[group] + rng.standard_normal(len(group))
    return numbers(x, noise, group=group)


def timed(rng, x):
    """Each row's noise has correlation 0.7 with the last one's."""
    noise = lfilter([1], [1, -0.7], rng.standard_normal(x.shape[1] + 50))[50:]
    return numbers(x, noise, time=np.arange(len(noise)))


KINDS = {
    "easy": Kind(lambda rng, x: labels(rng, 25 * (x[0] + x[1])), "log_loss", more=4),
    "noisy": Kind(lambda rng, x: labels(rng, x[0] + x[1]), "auc"),
    "rare class": Kind(lambda rng, x: labels(rng, x[0] + x[1] - 4), "auc"),
    "Gaussian": Kind(lambda rng, x: numbers(x, rng.standard_normal(x.shape[1])), "rmse"),
    "uneven": Kind(lambda rng, x: numbers(x, rng.normal(0, np.exp(x[4] / 2))), "rmse"),
    "skewed": Kind(skewed, "rmse", columns=8, fresh=5, more=4),
    "weighted": Kind(weighted, "rmse", {"weight": "w"}, more=3),
    "grouped": Kind(grouped, "rmse", {"group": "group"}),
    "time-ordered": Kind(timed, "rmse", {"time": "time"}),
}


def keyed(rng, x):
    """Each customer has ten rows and one random label, and nobody says that they are a group."""
    customer = np.arange(x.shape[1]) // 10
    y, tag = rng.integers(2, size=customer[-1] + 1)[customer], rng.integers(1000)
    return y, np.full(len(y), 0.5), {"customer": [f"c{tag}-{number}" for number in customer]}


# Tables on which a warning is due.
TRAPS = {
    "no signal": Kind(lambda rng, x: labels(rng, 0 * x[0]), "auc"),
    "leaking key": Kind(keyed, "auc"),
}
