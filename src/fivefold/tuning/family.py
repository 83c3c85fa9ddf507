"""The interface of a model family: the settings that it tries, their cost, and their candidates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from fivefold.errors import InputError
from fivefold.runtime.links import ClassifierOutputForm
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_DEFAULT_FIT_SECONDS_PER_CELL = 2e-6  # to fit an unknown kind of model; about a small forest's


@dataclass(frozen=True)
class Between:
    """The range that a setting is searched in, both ends included.

    It is searched on a log scale if `low` is above zero. Integer bounds give integers.
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        numbers = all(isinstance(end, Real) and math.isfinite(end) for end in (self.low, self.high))
        if not (numbers and self.low <= self.high):
            raise InputError(f"Between takes a low number, then a high one, not {self!r}.")

    @property
    def _is_integer(self) -> bool:
        return isinstance(self.low, Integral) and isinstance(self.high, Integral)

    def _descending_grid(self, count: int) -> list[Any]:
        """Return up to `count` evenly spaced values, highest first."""
        values = (np.geomspace if self.low > 0 else np.linspace)(self.high, self.low, count)
        return list(
            dict.fromkeys((np.rint(values).astype(int) if self._is_integer else values).tolist())
        )


SearchSpace: TypeAlias = dict[str, Between | tuple[Any, ...]]


@dataclass(frozen=True)
class Recipe:
    """The candidates of one trial, which differ only in `varied_setting` and so can share work.

    There is one candidate for each of `varied_setting_values`. If `patience` is set, there is a
    single candidate that grows: those values are then its stopping points, and it stops after
    `patience` of them bring no gain.
    """

    candidates: Sequence[Any]
    varied_setting: str
    varied_setting_values: Sequence[Any]
    answer_cost: Callable[[Any], float]  # seconds for one fitted learner to predict one row
    # the form of the candidates' outputs in classification
    classifier_output_form: ClassifierOutputForm = "logits"
    scales_target: bool = True  # whether a numeric target is standardised for the candidates
    patience: int = 0
    reported_settings: Settings = field(default_factory=dict)  # as the effort changed or added them

    def with_single_value(self, position: int) -> "Recipe":
        """Return the recipe with only the value at `position`."""
        position = min(position, len(self.varied_setting_values) - 1)
        candidates = self.candidates if self.patience else [self.candidates[position]]
        return replace(
            self,
            candidates=candidates,
            varied_setting_values=[self.varied_setting_values[position]],
        )


class BaseFamily(ABC):
    """A kind of model that the search can tune. A subclass must give `name`, `portfolio` and
    `recipe`.

    `effort` is 1 for a usual trial; a lower effort gives a quicker, rougher fit of the same
    settings. The search itself applies the setting `log_target`, by giving the candidates the log
    of the target.
    """

    name: str
    min_effort = max_effort = 1.0
    first_trial_effort = 1.0  # lower if the cost is hard to estimate without a quick trial
    by_default = True  # whether the family is searched when the user names none
    can_blend = True  # False for a family that is chosen for being interpretable
    is_interruptible = True  # whether a fit can be stopped part-way
    holds_rows = False  # whether every model of the family keeps encoded training rows
    is_instant = False  # whether the family's trials cost next to nothing
    monotonic = False  # whether the family can obey a monotonic constraint
    supports_out_of_core = False  # whether the family can train on more rows than are in memory

    def unsupported_reason(self, stats: DatasetStats) -> str | None:
        """Return why the family cannot be used on this problem, or None if it can."""
        return (
            "cannot be held monotonic"
            if stats.monotonic_sign_by_column and not self.monotonic
            else None
        )

    def supports(self, stats: DatasetStats) -> bool:
        return self.unsupported_reason(stats) is None

    def time_share_priority(self, stats: DatasetStats) -> float:
        """Return the family's relative weight in dividing the search time, before any results."""
        return 1.0

    @abstractmethod
    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        """Return the settings to try first, in order."""

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        """Return the space of settings to search after the portfolio."""
        return {}

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        """Estimate the seconds to fit one fold on one core; infinity if it needs too much memory.

        In a timed search, the family's measured times correct this estimate.
        """
        return (
            stats.encoding_seconds(stats.one_hot_width)
            + _DEFAULT_FIT_SECONDS_PER_CELL * stats.max_train_rows * stats.one_hot_width
        )

    def settings_for_more_rows(
        self, settings: Settings, stats: DatasetStats, growth: float
    ) -> Settings:
        """Adapt settings that did well on a sample to a table with `growth` times as many rows."""
        return settings

    @abstractmethod
    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        """Return the candidates of one trial, each with its encoder."""


class FamilyWrapper(BaseFamily):
    """Wraps another family, so that a subclass can add settings to that family."""

    def __init__(self, family: BaseFamily) -> None:
        self.family = family
        self.name = family.name
        self.min_effort, self.max_effort = family.min_effort, family.max_effort
        self.first_trial_effort = family.first_trial_effort
        self.can_blend, self.holds_rows = family.can_blend, family.holds_rows
        self.supports_out_of_core = family.supports_out_of_core

    def unsupported_reason(self, stats: DatasetStats) -> str | None:
        return self.family.unsupported_reason(stats)

    def time_share_priority(self, stats: DatasetStats) -> float:
        return self.family.time_share_priority(stats)

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        return self.family.cost(settings, stats, effort)

    def settings_for_more_rows(
        self, settings: Settings, stats: DatasetStats, growth: float
    ) -> Settings:
        return self.family.settings_for_more_rows(settings, stats, growth)
