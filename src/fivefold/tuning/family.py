"""What a family of candidates says about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from fivefold.runtime.links import ClassForm
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_A_CELL = 2e-6  # seconds to fit an unknown kind of model, as for a small forest


@dataclass(frozen=True)
class Between:
    """A setting that is searched on a log scale. Whole bounds mean whole numbers."""

    low: float
    high: float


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
    patience: int = 0
    shown: Settings = field(default_factory=dict)  # settings that the effort changed or added


class BaseFamily(ABC):
    """A kind of model. Only `name`, `portfolio` and `recipe` have no default.

    `effort` is at most 1. Less of it buys a quicker, rougher trial of the same settings. The
    setting `log_target` is the search's own: it gives the candidates the log of the target.
    """

    name: str
    least_effort = 1.0
    first_effort = 1.0  # less, if the cost is too hard to foresee without a first, quick trial

    def supports(self, stats: DatasetStats) -> bool:
        return True

    def priority(self, stats: DatasetStats) -> float:
        """Its claim on the time before any result is in, beside the other families' claims."""
        return 1.0

    @abstractmethod
    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        """The settings to try first, in order."""

    def space(self, stats: DatasetStats) -> Space:
        """The settings to search after those."""
        return {}

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        """Roughly the seconds for one fold on one core; infinite if it needs too much memory.

        Under a budget, the family's measured times correct it.
        """
        return stats.encoding_cost(stats.width) + _A_CELL * stats.rows * stats.width

    @abstractmethod
    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        """The candidates of one trial, with their encoder."""
