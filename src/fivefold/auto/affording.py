"""What a budget can pay for: how much text, how many folds, and how many calls of the metric.

Under `trials` none of this applies. A journal outlives its budget, so it keeps its text and folds.
"""

import math
import time
import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fivefold.auto.sealing import Sealed
from fivefold.encoding.numbers import MOST_CALENDARS
from fivefold.errors import Notice
from fivefold.kernels.threads import allowed
from fivefold.options import Options
from fivefold.tables.names import about
from fivefold.tuning.evaluator import TrialEvaluator

_CELLS_A_SECOND = 300_000  # of budget; past this a table is too large to fit five times
# Past twice that, one fold stands in for all, if its held rows are enough to rank candidates.
_MOST_FOLDED_LOAD, _FEWEST_FOR_ONE_FOLD = 2, 2000
# Cells that a core second fits thoroughly in one fold; a row itself costs as much as so many.
_THOROUGH_CELLS, _CELLS_A_ROW = 50_000, 35
# To rank candidates: rows in the table, and held rows outside the commonest class.
_FEWEST_FOR_TENTHS, _FEWEST_RARE = 7000, 100
_CELLS_A_CALENDAR = 12  # its four parts, their sines and their cosines
_LEAST_TRIAL = 400  # rows: a trial on fewer is not made cheaper by sampling
_CHARACTERS_A_SECOND = 100_000  # of budget, that such a trial can read, in one fold
_FOLDED_SHARE = 0.5  # of those, that it can read in every fold
_SHORTEST_CUT = 500  # characters: a text is never cut to less
_STEERING_CALLS = 2500  # of a metric, that the least search steered by it makes
# Calls of the metric that the closing steps would like, and need; and the most of the budget that
# is kept back for each.
_LIKED, _NEEDED = (2000, 0.15), (50, 0.7)
_MOST_TIMED = 0.1  # of the budget; a first call that takes longer is not made again


def is_timed(options: Options) -> bool:
    return options.trials is None and options.journal is None


def _cells(sealed: Sealed) -> int:
    """Of the training rows and of their predictions. A character of text is a cell."""
    rows = sealed.rows
    calendars = min(len(rows.positions("date")), MOST_CALENDARS)
    width = len(rows.columns) + _CELLS_A_CALENDAR * calendars + sealed.roles.task.outputs - 1
    return len(rows) * width + sum(map(len, rows.texts))


def load(sealed: Sealed, options: Options) -> float:
    """The table's cells, over those that the budget can fit in every fold."""
    return _cells(sealed) / (_CELLS_A_SECOND * options.budget) if is_timed(options) else 0.0


def affords_every_fold(sealed: Sealed, options: Options) -> bool:
    crowded = len(sealed.rows) >= _FEWEST_FOR_ONE_FOLD and load(sealed, options) > _MOST_FOLDED_LOAD
    return not crowded and _text_load(sealed, options) <= _FOLDED_SHARE


def affordable_tenths(sealed: Sealed, options: Options) -> int | None:
    """How many of ten folds to fit, if the five usual ones would each get a hasty model.

    A few thorough models on nine tenths of the rows beat five starved ones on four fifths.
    """
    rows, classes = sealed.rows, np.bincount(sealed.train.design.strata)
    chosen = options.folds != Options.folds or options.quantiles  # which learn from held rows
    if not is_timed(options) or chosen or len(rows) < _FEWEST_FOR_TENTHS:
        return None
    cells = _cells(sealed) + _CELLS_A_ROW * len(rows)
    affordable = int(_THOROUGH_CELLS * options.budget * allowed() / cells)
    rare = len(rows) - classes.max() or len(rows)
    tenths = max(affordable, math.ceil(10 * _FEWEST_RARE / rare))
    return tenths if tenths <= Options.folds else None


def _text_load(sealed: Sealed, options: Options) -> float:
    """The characters of the least trial, over those that the budget can read."""
    share = min(1, _LEAST_TRIAL / len(sealed.rows)) if is_timed(options) else 0
    return share * sum(map(len, sealed.rows.texts)) / (_CHARACTERS_A_SECOND * options.budget)


def with_affordable_texts(sealed: Sealed, options: Options) -> Sealed:
    """Where long texts would take all the time, the model reads only the start of each."""
    rows = sealed.rows
    if (excess := _text_load(sealed, options)) <= 1:
        return sealed
    longest = max(_SHORTEST_CUT, round(sum(map(len, rows.texts)) / len(rows.texts) / excess))
    cut = [j for j in rows.positions("text") if max(map(len, rows.text(j))) > longest]
    message = (
        f"The budget is too short for all the text in {{}}, so the model reads only the first "
        f"{longest:,} characters of each cell. To read more, raise the budget."
    )
    return replace(
        sealed,
        schema=replace(sealed.schema, longest_text=longest),
        rows=replace(rows, texts=np.array([text[:longest] for text in rows.texts], object)),
        notices=sealed.notices + about("long_text", [rows.columns[j].source for j in cut], message),
    )


def with_timed_metric(evaluator: TrialEvaluator, options: Options) -> TrialEvaluator:
    """Times a call of a metric that is not our own, and says whether the search can steer by it."""
    if options.trials is not None or evaluator.metric.vectorised:
        return evaluator
    scorer = evaluator.scorer
    guess = scorer.task.constant(scorer.targets, evaluator.loss)
    guesses = np.full((len(scorer.targets), *np.shape(guess)), guess)

    def call() -> float:
        start = time.perf_counter()
        # It may well be undefined for a constant; if it fails on real answers, a trial says so.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            scorer.score(guesses)
        return time.perf_counter() - start

    if (seconds := call()) < _MOST_TIMED * options.budget:  # the first call may import or compile
        seconds = min(seconds, call())
    slow = _STEERING_CALLS * seconds > options.budget
    return replace(evaluator, metric_seconds=seconds, slow_metric=slow)


def metric_reserve(evaluator: TrialEvaluator, budget: float) -> float:
    """The seconds to keep back for the closing steps' calls of the metric."""
    seconds = evaluator.metric_seconds
    return max(min(calls * seconds, share * budget) for calls, share in (_LIKED, _NEEDED))


def slow_metric_notices(evaluator: TrialEvaluator) -> list[Notice]:
    metric, steering = evaluator.metric, evaluator.scorer.steering
    if not evaluator.slow_metric or metric.proxy is not metric:
        return []
    message = (
        f"A call of {metric.name} takes {1000 * evaluator.metric_seconds:.3g} ms, too long to "
        f"steer by within the budget, so {steering.name} chose the model. It is still scored "
        f"by {metric.name}. To steer by it, give trials, or a budget above "
        f"{_STEERING_CALLS * evaluator.metric_seconds:,.0f} s."
    )
    return [Notice("slow_metric", message)]
