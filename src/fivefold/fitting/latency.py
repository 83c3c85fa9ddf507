"""The `max_latency` option: picks the best model that predicts one row within the limit, and
reports the accuracy that this costs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.budget import Stopwatch
from fivefold.budget.loops import while_time_allows
from fivefold.errors import Notice
from fivefold.problem.problem import TableProblem
from fivefold.runtime.blend import Blend
from fivefold.runtime.fused_blend import fuse_for_few_rows
from fivefold.runtime.training_ranges import TrainingRanges
from fivefold.scoring.paired import paired_difference_interval
from fivefold.tables.fast_path import FastPathReader
from fivefold.tables.python_objects import CellsByColumn
from fivefold.tables.rows import Rows
from fivefold.task import HeldOutPredictions
from fivefold.tuning.faster_blends import BlendOption, blend_options
from fivefold.tuning.outcome import Outcome
from fivefold.tuning.search_result import SearchResult

_AIMED_SHARE_OF_LATENCY_LIMIT = 0.8  # below 1, because timings vary from run to run
# If no model is quick enough, the most accurate within this factor of the quickest is chosen.
_NEARLY_FASTEST_FACTOR = 1.1
_MAX_BLENDS_TIMED = 8
_TIMING_SHARE_OF_TIME_LEFT = 0.3
# One timing stops at the most rows, or once it has both the fewest rows and enough seconds.
_MAX_TIMED_ROWS = 25
_MIN_TIMED_ROWS = 3
_ENOUGH_TIMING_SECONDS = 0.02
# A cost model of predicting one row.
_OUTPUT_SECONDS_PER_ROW = 3e-5  # to turn a raw prediction into the output
_OVERHEAD_SECONDS_PER_ROW = 7e-5  # to check the row and average the bags
_READ_SECONDS_PER_PLAIN_CELL = 2e-6
_READ_SECONDS_PER_SLOW_COLUMN = 3e-3


def _median_call_seconds(step: Callable[[int], object], rows: int) -> float:
    """Returns the median time of `step`. Each call gets a different row, so that the same leaves
    and weights do not stay in the CPU cache."""
    times: list[float] = []
    step(rows - 1)
    for row in range(rows):
        watch = Stopwatch()
        step(row)
        times.append(watch.elapsed())
        if len(times) >= _MIN_TIMED_ROWS and sum(times) > _ENOUGH_TIMING_SECONDS:
            break
    return float(np.median(times))


class RowTimer:
    """Measures, or else estimates, the seconds that a model takes to predict one row given as a
    dict."""

    def __init__(self, problem: TableProblem, measures: bool) -> None:
        some = np.unique(np.linspace(0, len(problem.rows) - 1, _MAX_TIMED_ROWS).astype(int))
        self.uses_real_timings = measures
        self.single_row_batches = [problem.rows[[i]] for i in some]
        self.training_ranges = TrainingRanges.from_rows(problem.rows[some])
        self.reader = FastPathReader(
            problem.empty_table.layout, problem.schema, problem.roles.exposure
        )
        self.raw_row_dicts: list[CellsByColumn] = [
            {name: [row[name]] for name in self.reader.needed_columns}
            for row in problem.train.table.frame[some].iter_rows(named=True)
        ]
        columns = float(
            np.median([len(self.reader.slow_path_columns(one)) for one in self.raw_row_dicts])
        )
        self.polars_read_seconds = _READ_SECONDS_PER_SLOW_COLUMN * columns  # timed only once
        if measures and columns:
            self.polars_read_seconds = _median_call_seconds(
                lambda i: self.reader(self.raw_row_dicts[i]), len(some)
            )

    def measured_seconds(self, blend: Blend) -> float:
        """Times reading, checking and predicting a row together, because each step timed alone
        would have the CPU caches to itself."""
        quick = fuse_for_few_rows(blend, self.single_row_batches[0])

        def answer(i: int) -> None:
            if not self.polars_read_seconds:
                self.reader(self.raw_row_dicts[i])
            self.training_ranges.out_of_range_notices(self.single_row_batches[i])
            quick.predict(self.single_row_batches[i])

        return (
            self.polars_read_seconds
            + _median_call_seconds(answer, len(self.single_row_batches))
            + _OUTPUT_SECONDS_PER_ROW
        )

    def estimated_seconds(self, choice: BlendOption) -> float:
        reading = (
            self.polars_read_seconds
            + _OVERHEAD_SECONDS_PER_ROW
            + _READ_SECONDS_PER_PLAIN_CELL * len(self.reader.needed_columns)
        )
        return reading + choice.latency_seconds + _OUTPUT_SECONDS_PER_ROW

    def __call__(self, choice: BlendOption) -> float:
        can_measure = self.uses_real_timings and choice.members
        return (
            self.measured_seconds(choice.stand_in_blend)
            if can_measure
            else self.estimated_seconds(choice)
        )


@dataclass(frozen=True, eq=False)
class LatencyChoice:
    """The blend that was chosen to meet the latency limit, and the full blend that it replaces."""

    limit_seconds: float
    timer: RowTimer
    chosen_blend: BlendOption
    full_blend: BlendOption
    full_blend_seconds: float
    search_result_with_full_blend: SearchResult  # the search's result, with the full blend

    @classmethod
    def choose_within_limit(
        cls,
        limit: float,
        timer: RowTimer,
        search_result: SearchResult,
        outcomes: list[Outcome],
        may_bag: bool,
    ) -> "LatencyChoice":
        """Times smaller blends until one is quick enough. Each timing corrects the cost model that
        picks the next blend to time."""
        full = BlendOption(search_result.members, may_bag)
        aim, timed, last = _AIMED_SHARE_OF_LATENCY_LIMIT * limit, {full: timer(full)}, full
        others = blend_options(search_result, outcomes, may_bag) if timed[full] > aim else []
        left = {choice: timer.estimated_seconds(choice) for choice in others}
        for _ in while_time_allows(
            range(min(len(left), _MAX_BLENDS_TIMED)), _TIMING_SHARE_OF_TIME_LEFT
        ):
            allowed = timer.estimated_seconds(last) * aim / timed[last]
            allowed = max(allowed, _NEARLY_FASTEST_FACTOR * min(left.values()))
            last = next(choice for choice in left if left[choice] <= allowed)
            timed[last] = timer(last)
            del left[last]
            if timed[last] <= aim:
                break
        # Take the first timed blend that meets the aim, else the limit, else is about the quickest.
        enough = limit if timed[last] > aim else aim
        if min(timed.values()) > enough:
            enough = _NEARLY_FASTEST_FACTOR * min(timed.values())
        chosen = next(choice for choice in timed if timed[choice] <= enough)
        return cls(limit, timer, chosen, full, timed[full], search_result)

    def summary_section(
        self,
        final_blend: Blend,
        result: SearchResult,
        unseen: HeldOutPredictions,
        test_rows: Rows | None,
    ) -> dict[str, Any]:
        """Returns `summary["latency"]`. `unseen` holds the final model's predictions for any
        `test_rows`."""
        ours, full = result.out_of_fold, self.search_result_with_full_blend.out_of_fold
        if self.chosen_blend is self.full_blend:
            ours = full = unseen
        elif test_rows is not None and self.full_blend.is_bagged:  # otherwise it was never refitted
            predictions = self.search_result_with_full_blend.blend_of_fold_models.predict(test_rows)
            ours, full = unseen, replace(unseen, predictions=predictions, threshold=full.threshold)
        timer = self.timer
        seconds = (
            timer.measured_seconds(final_blend)
            if timer.uses_real_timings
            else timer.estimated_seconds(self.chosen_blend)
        )
        return {
            "limit": self.limit_seconds,
            "seconds": seconds,
            "measured": timer.uses_real_timings,
            "learners": _learner_count(final_blend),
            "full_seconds": seconds
            if self.chosen_blend is self.full_blend
            else self.full_blend_seconds,
            "full_learners": _learner_count(self.full_blend.stand_in_blend) or 1,
            "difference": paired_difference_interval(ours, full, result.evaluator.metric),
        }


def _learner_count(blend: Blend) -> int:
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
