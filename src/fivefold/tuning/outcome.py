"""A trial's plan and its outcome, as plain data that can go to a worker or into a journal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.blend import Bag

Settings: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class TrialPlan:
    """The specification of a trial that is to be run."""

    number: int
    family: str
    settings: Settings
    effort: float
    rows: int  # the maximum training rows per fold
    cost: float  # estimated core seconds, by the family's cost model
    patience: float = np.inf  # the time limit in core seconds, if the search is timed
    bar: float = np.inf  # the trial is abandoned if its loss on the first folds is above this
    # For a refit: the path position of the one candidate to fit, and the rows it was sized for.
    pinned: tuple[int, int] | None = None

    def target_index(self, count: int) -> int:
        """Return which of `count` targets this trial belongs to."""
        return self.number % count


@dataclass(frozen=True, eq=False)
class TrialResult:
    """A trial's best candidate, with the scores of all the candidates on the trial's path."""

    settings: Settings
    varied: str  # the name of the setting that changes along the path
    values: list[Any]  # that setting's values
    scores: list[float]  # by the user's metric, one for each value
    best: int  # the best candidate's position on the path
    loss: float
    predictions: Array  # the best candidate's, out of fold
    candidates: Array  # out-of-fold predictions of each candidate that could have been chosen
    bag: Bag
    answer_cost: float  # seconds for the bag to predict one row


@dataclass(frozen=True, eq=False)
class Outcome:
    """How a trial ended. It has no result if it failed, was abandoned early or ran out of time."""

    plan: TrialPlan
    seconds: float  # core seconds
    result: TrialResult | None = None
    error: str = ""
    cut_short: bool = False
    finished: float = 0.0  # when the trial ended, in seconds since the fit began
    # For a run on all the rows of a large table: the trial on the sample that the run repeats.
    origin: "Outcome | None" = None


def completed_trials(outcomes: Sequence[Outcome]) -> list[tuple[Outcome, TrialResult]]:
    """Return the trials that finished every fold, each paired with its result."""
    return [(outcome, outcome.result) for outcome in outcomes if outcome.result is not None]
