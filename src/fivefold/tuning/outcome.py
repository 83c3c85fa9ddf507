"""A trial before and after it runs. Plain data, for sending to a worker or keeping in a journal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.blend import Bag

Settings: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    """A trial to run."""

    number: int
    family: str
    settings: Settings
    effort: float
    rows: int  # the most that a fold trains on
    cost: float  # core seconds, by the family's model
    patience: float = np.inf  # core seconds after which, under a budget, it is cut short
    bar: float = np.inf  # a loss on the first folds above which it is hopeless
    # In a refit: the one candidate to fit, by its place on the path, and the rows it was sized for.
    pinned: tuple[int, int] | None = None

    def target(self, count: int) -> int:
        """Which of so many targets it is for."""
        return self.number % count


@dataclass(frozen=True, eq=False)
class Result:
    """The best candidate on a trial's path, and the path."""

    settings: Settings
    varied: str
    values: list[Any]
    scores: list[float]  # by the user's metric, along the path
    best: int
    loss: float
    predictions: Array  # out of fold
    candidates: Array  # the same for each candidate that might have been chosen instead
    bag: Bag
    answer_cost: float  # seconds for the bag to answer one row


@dataclass(frozen=True, eq=False)
class Outcome:
    """How a trial ended. Without a result it failed (`error`), was hopeless or ran out of time."""

    plan: Plan
    seconds: float  # core seconds
    result: Result | None = None
    error: str = ""
    cut_short: bool = False
    finished: float = 0.0  # seconds into the search
    origin: "Outcome | None" = (
        None  # of a run on all the rows: the trial on a sample that it repeats
    )


def results_of(outcomes: Sequence[Outcome]) -> list[tuple[Outcome, Result]]:
    """The trials that finished every fold, each with its result."""
    return [(outcome, outcome.result) for outcome in outcomes if outcome.result is not None]
