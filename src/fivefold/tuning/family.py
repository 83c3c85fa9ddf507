"""What a family of candidates says about itself, and what it is told about the table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from fivefold import losses
from fivefold.arrays import Array
from fivefold.encoding import Block, Gist, OneHot, Rates
from fivefold.tables.rows import Rows
from fivefold.tuning.outcome import Settings

LossName: TypeAlias = Literal["cross_entropy", "squared", "absolute", "poisson"]
MANY_LEVELS = 24  # from here on, a category is also target-encoded


@dataclass(frozen=True)
class Between:
    """A setting that is searched on a log scale. Whole bounds mean whole numbers."""

    low: float
    high: float


Space: TypeAlias = dict[str, Between | tuple[Any, ...]]


@dataclass(frozen=True)
class Shape:
    """The size of the problem, from which families work out their settings and costs."""

    rows: int  # that one fold trains on
    held: int  # that one fold predicts
    numbers: int  # counting the parts of dates
    levels: tuple[int, ...]  # of each category
    texts: int
    characters: float  # of text in a typical row
    filled: float  # the share of numbers that differ from their column's median
    classes: int  # zero for regression
    loss: LossName
    skewed: bool  # a log target is worth trying

    @classmethod
    def of(cls, rows: Rows, y: Array, sizes: tuple[int, int], classes: int, metric: str) -> "Shape":
        sample, texts = rows[:: -(-len(rows) // 200)], rows.positions("text")
        numbers = sample.values[:, rows.positions("number", "date")]
        by_metric: dict[str, LossName] = {"mae": "absolute", "poisson_deviance": "poisson"}
        loss: LossName = "cross_entropy" if classes else by_metric.get(metric, "squared")
        lopsided = not classes and y.min() >= 0 and y.mean() - np.median(y) > 0.08 * y.std()
        return cls(
            *sizes,
            numbers=numbers.shape[1] + 8 * len(rows.positions("date")),
            levels=tuple(len(rows.columns[j].levels) for j in rows.positions("category")),
            texts=len(texts),
            characters=sum(len(text) for j in texts for text in sample.text(j)) / len(sample),
            filled=float((numbers != np.median(numbers, axis=0)).mean()) if numbers.size else 1.0,
            classes=classes,
            loss=loss,
            skewed=bool(lopsided and loss != "poisson"),
        )

    @property
    def outputs(self) -> int:
        return self.classes if self.classes > 2 else 1

    @property
    def columns(self) -> int:
        """How many there are when each category is one."""
        return self.numbers + len(self.levels) + 32 * self.texts

    @property
    def width(self) -> int:
        """How many there are when categories are one-hot."""
        return self.numbers + sum(min(count, 64) for count in self.levels) + 32 * self.texts

    def encoding_cost(self, width: int) -> float:
        """Seconds to encode one fold into `width` dense columns."""
        return 2e-3 + (self.rows + self.held) * (8e-9 * width + 6e-8 * self.characters)

    def log_options(self) -> tuple[bool, ...]:
        return (True, False) if self.skewed else (False,)

    def form(self, settings: Settings) -> str:
        """The form of target (see `links`) for a learner that trains on the metric's own loss."""
        if self.classes:
            return "logits"
        if settings.get("log_target"):
            return "log_median" if self.loss == "absolute" else "log"
        return "counts" if self.loss == "poisson" else "plain"

    def smooth_loss(self) -> Any:
        """The loss for Newton's method. Absolute error has no curvature, so Huber's stands in."""
        return {
            "cross_entropy": losses.CrossEntropy(),
            "squared": losses.Squared(),
            "absolute": losses.Huber(0.05),
            "poisson": losses.Poisson(),
        }[self.loss]

    def dense_text(self) -> list[Block]:
        return [Gist()] if self.texts else []

    def dense_categories(self, crosses: int = 0) -> list[Block]:
        """One-hot columns, with rates for the categories that have many levels."""
        rated = crosses or any(count >= MANY_LEVELS for count in self.levels)
        return [OneHot(), Rates(MANY_LEVELS, crosses)] if rated else [OneHot()]


@dataclass(frozen=True)
class Recipe:
    """One trial: candidates that differ in one setting, `varied`, and so share their work.

    There is a candidate for each of `values`. If there is `patience`, there is only one, which
    grows: `values` are then its stopping points, and it stops after that many without a gain.
    """

    candidates: Sequence[Any]
    varied: str
    values: Sequence[Any]
    form: str
    answer_cost: Callable[[Any], float]  # seconds for one fitted learner to answer one row
    patience: int = 0
    shown: Settings = field(default_factory=dict)  # settings that the effort changed or added


class Family:
    """A kind of model. A file in `families/` that defines `FAMILY` joins the search.

    `effort` is at most 1. Less of it buys a quicker, rougher trial of the same settings.
    """

    name: str
    least_effort = 1.0
    first_effort = 1.0  # less, if the cost is too hard to foresee without a first, quick trial

    def promise(self, shape: Shape) -> float:
        """Its claim on the time before any result is in, beside the other families' claims."""
        raise NotImplementedError

    def portfolio(self, shape: Shape) -> list[Settings]:
        """The settings to try first, in order."""
        raise NotImplementedError

    def space(self, shape: Shape) -> Space:
        """The settings to search after those."""
        raise NotImplementedError

    def cost(self, settings: Settings, shape: Shape, effort: float) -> float:
        """Roughly the seconds for one fold on one core; infinite if it needs too much memory."""
        raise NotImplementedError

    def recipe(self, settings: Settings, shape: Shape, effort: float, seed: int) -> Recipe:
        raise NotImplementedError
