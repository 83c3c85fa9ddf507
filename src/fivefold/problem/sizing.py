"""What a budget can pay for: how much text, and how many folds.

Under `trials` none of this applies. A journal outlives its budget, so it keeps its text and folds.
"""

import math
from dataclasses import replace

import numpy as np

from fivefold.budget import Budget
from fivefold.encoding.numbers import MOST_CALENDARS
from fivefold.kernels.threads import allowed
from fivefold.options import Options
from fivefold.problem.problem import TableProblem
from fivefold.tables.names import about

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


def _cells(problem: TableProblem) -> int:
    """Of the training rows and of their predictions. A character of text is a cell."""
    rows = problem.rows
    calendars = min(len(rows.positions("date")), MOST_CALENDARS)
    width = len(rows.columns) + _CELLS_A_CALENDAR * calendars + problem.targets[0].task.outputs - 1
    return len(rows) * width + sum(map(len, rows.texts))


def load(problem: TableProblem, budget: Budget) -> float:
    """The table's cells, over those that the budget can fit in every fold."""
    return _cells(problem) / (_CELLS_A_SECOND * budget.sizing)


def affords_every_fold(problem: TableProblem, budget: Budget) -> bool:
    crowded = (
        len(problem.rows) >= _FEWEST_FOR_ONE_FOLD and load(problem, budget) > _MOST_FOLDED_LOAD
    )
    return not crowded and _text_load(problem, budget) <= _FOLDED_SHARE


def affordable_tenths(problem: TableProblem, options: Options, budget: Budget) -> int | None:
    """How many of ten folds to fit, if the five usual ones would each get a hasty model.

    A few thorough models on nine tenths of the rows beat five starved ones on four fifths.
    """
    rows, classes = problem.rows, np.bincount(problem.train.design.strata)
    chosen = options.folds != Options.folds or options.quantiles  # which learn from held rows
    if math.isinf(budget.sizing) or chosen or len(rows) < _FEWEST_FOR_TENTHS:
        return None
    cells = _cells(problem) + _CELLS_A_ROW * len(rows)
    affordable = int(_THOROUGH_CELLS * budget.sizing * allowed() / cells)
    rare = len(rows) - classes.max() or len(rows)
    tenths = max(affordable, math.ceil(10 * _FEWEST_RARE / rare))
    return tenths if tenths <= Options.folds else None


def _text_load(problem: TableProblem, budget: Budget) -> float:
    """The characters of the least trial, over those that the budget can read."""
    share = min(1, _LEAST_TRIAL / len(problem.rows))
    return share * sum(map(len, problem.rows.texts)) / (_CHARACTERS_A_SECOND * budget.sizing)


def with_affordable_texts(problem: TableProblem, budget: Budget) -> TableProblem:
    """Where long texts would take all the time, the model reads only the start of each."""
    rows = problem.rows
    if (excess := _text_load(problem, budget)) <= 1:
        return problem
    longest = max(_SHORTEST_CUT, round(sum(map(len, rows.texts)) / len(rows.texts) / excess))
    cut = [j for j in rows.positions("text") if max(map(len, rows.text(j))) > longest]
    message = (
        f"The budget is too short for all the text in {{}}, so the model reads only the first "
        f"{longest:,} characters of each cell. To read more, raise the budget."
    )
    return replace(
        problem,
        schema=replace(problem.schema, longest_text=longest),
        rows=replace(rows, texts=np.array([text[:longest] for text in rows.texts], object)),
        notices=problem.notices
        + about("long_text", [rows.columns[j].source for j in cut], message),
    )
