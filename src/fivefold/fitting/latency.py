"""`max_latency`: the best model that answers a row in time, and what was given up for it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.budget import Stopwatch
from fivefold.budget.loops import in_time
from fivefold.errors import Notice
from fivefold.problem.problem import TableProblem
from fivefold.runtime.blend import Blend
from fivefold.runtime.fused import fused
from fivefold.runtime.ranges import Ranges
from fivefold.scoring.paired import paired
from fivefold.tables.direct import DirectReader
from fivefold.tables.records import Records
from fivefold.tables.rows import Rows
from fivefold.task import HeldOut
from fivefold.tuning.finish import SearchResult
from fivefold.tuning.outcome import Outcome
from fivefold.tuning.pruning import Choice, choices

_HEADROOM = 0.8  # of the limit is aimed for, as times vary from run to run
_NEARLY_AS_QUICK = 1.1  # where none is quick enough, accuracy decides among those this close
_MOST_TIMED, _TIME_SHARE = 8, 0.3  # choices, and the share of a budget's rest for timing them
_ROWS, _FEWEST_ROWS, _PATIENCE = 25, 3, 0.02  # a timing stops after so many rows, or seconds
# Seconds: to make the answer from a prediction; to check a row and mix its bags; to read a plain
# cell; and to read a column through Polars.
_ANSWERING, _A_ROW, _A_CELL, _A_COLUMN = 3e-5, 7e-5, 2e-6, 3e-3


def _median_seconds(step: Callable[[int], object], rows: int) -> float:
    """Over different rows, so that the same leaves and weights do not stay in the cache."""
    times: list[float] = []
    step(rows - 1)
    for row in range(rows):
        watch = Stopwatch()
        step(row)
        times.append(watch.elapsed())
        if len(times) >= _FEWEST_ROWS and sum(times) > _PATIENCE:
            break
    return float(np.median(times))


class RowTimer:
    """The seconds from one row, as a dict, to its answer: measured, or else modelled."""

    def __init__(self, problem: TableProblem, measures: bool) -> None:
        some = np.unique(np.linspace(0, len(problem.rows) - 1, _ROWS).astype(int))
        self.measures, self.rows = measures, [problem.rows[[i]] for i in some]
        self.ranges = Ranges.of(problem.rows[some])
        self.reader = DirectReader(problem.table.layout, problem.schema, problem.roles.exposure)
        self.records: list[Records] = [
            {name: [row[name]] for name in self.reader.needed}
            for row in problem.train.table.frame[some].iter_rows(named=True)
        ]
        columns = float(np.median([len(self.reader.not_plain(one)) for one in self.records]))
        self.slow_reading = _A_COLUMN * columns  # through Polars, which is timed only once
        if measures and columns:
            self.slow_reading = _median_seconds(lambda i: self.reader(self.records[i]), len(some))

    def measured(self, blend: Blend) -> float:
        """The steps are timed together: each alone would have the caches to itself."""
        quick = fused(blend, self.rows[0])

        def answer(i: int) -> None:
            if not self.slow_reading:
                self.reader(self.records[i])
            self.ranges.notices(self.rows[i])
            quick.predict(self.rows[i])

        return self.slow_reading + _median_seconds(answer, len(self.rows)) + _ANSWERING

    def modelled(self, choice: Choice) -> float:
        reading = self.slow_reading + _A_ROW + _A_CELL * len(self.reader.needed)
        return reading + choice.seconds + _ANSWERING

    def __call__(self, choice: Choice) -> float:
        can_measure = self.measures and choice.members
        return self.measured(choice.blend) if can_measure else self.modelled(choice)


@dataclass(frozen=True, eq=False)
class Latency:
    """What was chosen under the `limit`, in place of the `full` blend."""

    limit: float
    timer: RowTimer
    chosen: Choice
    full: Choice
    full_seconds: float
    found: SearchResult  # with the full blend

    @classmethod
    def of(
        cls,
        limit: float,
        timer: RowTimer,
        found: SearchResult,
        outcomes: list[Outcome],
        may_bag: bool,
    ) -> "Latency":
        """Each timing corrects the model that picks the next choice to time."""
        full = Choice(found.members, may_bag)
        aim, timed, last = _HEADROOM * limit, {full: timer(full)}, full
        others = choices(found, outcomes, may_bag) if timed[full] > aim else []
        left = {choice: timer.modelled(choice) for choice in others}
        for _ in in_time(range(min(len(left), _MOST_TIMED)), _TIME_SHARE):
            allowed = timer.modelled(last) * aim / timed[last]
            allowed = max(allowed, _NEARLY_AS_QUICK * min(left.values()))
            last = next(choice for choice in left if left[choice] <= allowed)
            timed[last] = timer(last)
            del left[last]
            if timed[last] <= aim:
                break
        # The first timed that meets the aim; or else the limit; or else is about the quickest.
        enough = limit if timed[last] > aim else aim
        if min(timed.values()) > enough:
            enough = _NEARLY_AS_QUICK * min(timed.values())
        chosen = next(choice for choice in timed if timed[choice] <= enough)
        return cls(limit, timer, chosen, full, timed[full], found)

    def section(
        self, shipped: Blend, result: SearchResult, unseen: HeldOut, test_rows: Rows | None
    ) -> dict[str, Any]:
        """For the summary. `unseen` has the shipped model's predictions for any `test_rows`."""
        ours, full = result.out_of_fold, self.found.out_of_fold
        if self.chosen is self.full:
            ours = full = unseen
        elif test_rows is not None and self.full.bagged:  # otherwise it was never refitted
            predictions = self.found.blend.predict(test_rows)
            ours, full = unseen, replace(unseen, predictions=predictions, threshold=full.threshold)
        timer = self.timer
        seconds = timer.measured(shipped) if timer.measures else timer.modelled(self.chosen)
        return {
            "limit": self.limit,
            "seconds": seconds,
            "measured": timer.measures,
            "learners": _learners(shipped),
            "full_seconds": seconds if self.chosen is self.full else self.full_seconds,
            "full_learners": _learners(self.full.blend) or 1,
            "difference": paired(ours, full, result.evaluator.metric),
        }


def _learners(blend: Blend) -> int:
    return sum(len(bag.members) for bag in blend.bags)


def latency_notices(section: dict[str, Any]) -> list[Notice]:
    if section["seconds"] <= section["limit"]:
        return []
    message = (
        f"max_latency is {1000 * section['limit']:.3g} ms, but the model "
        f"{'takes' if section['measured'] else 'should take'} about "
        f"{1000 * section['seconds']:.3g} ms for a row, and none much quicker was found. Raise it, "
        "drop columns of text or with units, or export the model to ONNX."
    )
    return [Notice("latency", message)]
