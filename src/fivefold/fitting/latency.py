"""The `max_latency` option: picks the best model that predicts one row within the limit, and
reports the accuracy that this costs."""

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

_HEADROOM = 0.8  # below 1, because timings vary from run to run
# If no model is quick enough, the most accurate within this factor of the quickest is chosen.
_NEARLY_AS_QUICK = 1.1
_MOST_TIMED = 8
_TIME_SHARE = 0.3
# One timing stops at the most rows, or once it has both the fewest rows and enough seconds.
_ROWS = 25
_FEWEST_ROWS = 3
_PATIENCE = 0.02
# A cost model of predicting one row.
_ANSWERING = 3e-5  # to turn a raw prediction into the output
_A_ROW = 7e-5  # to check the row and average the bags
_A_CELL = 2e-6
_A_COLUMN = 3e-3


def _median_seconds(step: Callable[[int], object], rows: int) -> float:
    """Returns the median time of `step`. Each call gets a different row, so that the same leaves
    and weights do not stay in the CPU cache."""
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
    """Measures, or else estimates, the seconds that a model takes to predict one row given as a
    dict."""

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
        self.slow_reading = _A_COLUMN * columns  # timed only once
        if measures and columns:
            self.slow_reading = _median_seconds(lambda i: self.reader(self.records[i]), len(some))

    def measured(self, blend: Blend) -> float:
        """Times reading, checking and predicting a row together, because each step timed alone
        would have the CPU caches to itself."""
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
    """The model that was `chosen` to meet the latency `limit`, and the `full` blend it replaces."""

    limit: float
    timer: RowTimer
    chosen: Choice
    full: Choice
    full_seconds: float
    found: SearchResult  # the search's result, with the full blend

    @classmethod
    def of(
        cls,
        limit: float,
        timer: RowTimer,
        found: SearchResult,
        outcomes: list[Outcome],
        may_bag: bool,
    ) -> "Latency":
        """Times smaller blends until one is quick enough. Each timing corrects the cost model that
        picks the next blend to time."""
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
        # Take the first timed blend that meets the aim, else the limit, else is about the quickest.
        enough = limit if timed[last] > aim else aim
        if min(timed.values()) > enough:
            enough = _NEARLY_AS_QUICK * min(timed.values())
        chosen = next(choice for choice in timed if timed[choice] <= enough)
        return cls(limit, timer, chosen, full, timed[full], found)

    def section(
        self, shipped: Blend, result: SearchResult, unseen: HeldOut, test_rows: Rows | None
    ) -> dict[str, Any]:
        """Returns `summary["latency"]`. `unseen` holds the final model's predictions for any
        `test_rows`."""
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
        f"{1000 * section['seconds']:.3g} ms for a row, and no much quicker model was found. "
        "Raise max_latency, drop columns of text or with units, or export the model to ONNX."
    )
    return [Notice("latency", message)]
