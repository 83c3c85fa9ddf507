"""What a family of candidates says about itself."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from fivefold.errors import InputError
from fivefold.runtime.links import ClassForm
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_A_CELL = 2e-6  # seconds to fit an unknown kind of model, as for a small forest


@dataclass(frozen=True)
class Between:
    """The range that a setting is searched in, both ends included.

    It is searched on a log scale if `low` is above zero. Whole bounds give whole numbers.
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        numbers = all(isinstance(end, Real) and math.isfinite(end) for end in (self.low, self.high))
        if not (numbers and self.low <= self.high):
            raise InputError(f"Between takes a low number, then a high one, not {self!r}.")

    @property
    def _whole(self) -> bool:
        return isinstance(self.low, Integral) and isinstance(self.high, Integral)

    def _spread(self, count: int) -> list[Any]:
        """Up to `count` evenly spaced values, highest first."""
        values = (np.geomspace if self.low > 0 else np.linspace)(self.high, self.low, count)
        return list(
            dict.fromkeys((np.rint(values).astype(int) if self._whole else values).tolist())
        )


Space: TypeAlias = dict[str, Between | tuple[Any, ...]]


@dataclass(frozen=True)
class Recipe:
    """One trial: candidates that differ in one setting, `varied`, and so share their work.

    There is a candidate for each of `values`. If there is `patience`, there is only one, which
    grows: `values` are then its stopping points, and it stops after that many without a gain.
    """

    candidates: Sequence[Any]
    varied: str
    values: Sequence[Any]
    answer_cost: Callable[[Any], float]  # seconds for one fitted learner to answer one row
    class_form: ClassForm = "logits"  # what the candidates give for classes
    rescales: bool = True  # whether they are given a number on a standard scale, or as it is
    patience: int = 0
    shown: Settings = field(default_factory=dict)  # settings that the effort changed or added

    def narrowed(self, position: int) -> "Recipe":
        """With only one of its values."""
        position = min(position, len(self.values) - 1)
        candidates = self.candidates if self.patience else [self.candidates[position]]
        return replace(self, candidates=candidates, values=[self.values[position]])


class BaseFamily(ABC):
    """A kind of model. Only `name`, `portfolio` and `recipe` have no default.

    `effort` is 1 for a usual trial. Less of it buys a quicker, rougher one of the same settings.
    The setting `log_target` is the search's own: it gives the candidates the log of the target.
    """

    name: str
    least_effort = most_effort = 1.0
    first_effort = 1.0  # less, if the cost is too hard to foresee without a first, quick trial
    by_default = True  # whether it is searched without being named
    blends = True  # a family that is chosen to be read does not
    minds_deadline = True  # whether a fit can be stopped part-way
    holds_rows = False  # whether its every model keeps encoded training rows
    instant = False  # whether its trials cost next to nothing
    monotonic = False  # whether it can keep a monotonic constraint
    streams = False  # whether it can train on more rows than are held

    def objection(self, stats: DatasetStats) -> str | None:
        """Why it cannot serve this problem, if it cannot."""
        return "cannot be held monotonic" if stats.monotonic and not self.monotonic else None

    def supports(self, stats: DatasetStats) -> bool:
        return self.objection(stats) is None

    def priority(self, stats: DatasetStats) -> float:
        """Its claim on the time before any result is in, beside the other families' claims."""
        return 1.0

    @abstractmethod
    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        """The settings to try first, in order."""

    def search_space(self, stats: DatasetStats) -> Space:
        """The settings to search after those."""
        return {}

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        """Roughly the seconds for one fold on one core; infinite if it needs too much memory.

        Under a budget, the family's measured times correct it.
        """
        return stats.encoding_cost(stats.width) + _A_CELL * stats.rows * stats.width

    def for_more_rows(self, settings: Settings, stats: DatasetStats, growth: float) -> Settings:
        """Settings that did well on a sample, for so many times its rows."""
        return settings

    @abstractmethod
    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        """The candidates of one trial, with their encoder."""


class Extended(BaseFamily):
    """Another family, to which a subclass adds settings."""

    def __init__(self, family: BaseFamily) -> None:
        self.family = family
        efforts = "least_effort", "most_effort", "first_effort"
        for name in ("name", *efforts, "blends", "holds_rows", "streams"):
            setattr(self, name, getattr(family, name))

    def objection(self, stats: DatasetStats) -> str | None:
        return self.family.objection(stats)

    def priority(self, stats: DatasetStats) -> float:
        return self.family.priority(stats)

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        return self.family.cost(settings, stats, effort)

    def for_more_rows(self, settings: Settings, stats: DatasetStats, growth: float) -> Settings:
        return self.family.for_more_rows(settings, stats, growth)
