"""Decides how much text and how many folds fit within a time budget.

None of this applies under `trials`. A journal can be resumed with another budget, so a search with
a journal keeps its text and folds.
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

_CELLS_A_SECOND = 300_000  # past this, a table is too large to fit five times
# Past this load, one fold replaces all, if the table has enough rows for it to rank candidates.
_MOST_FOLDED_LOAD = 2
_FEWEST_FOR_ONE_FOLD = 2000
_THOROUGH_CELLS = 50_000  # that can be fitted thoroughly, in one fold
_CELLS_A_ROW = 35  # each row costs as much as this many more cells
# To rank candidates on a few of ten folds takes this many rows in the table, and this many
# held-out rows outside the commonest class.
_FEWEST_FOR_TENTHS = 7000
_FEWEST_RARE = 100
_CELLS_A_CALENDAR = 12  # a date's four calendar parts, with their sines and cosines
_LEAST_TRIAL = 400  # sampling fewer rows does not make a trial cheaper
_CHARACTERS_A_SECOND = 100_000  # that the smallest trial can read, in one fold
_FOLDED_SHARE = 0.5  # past this, only one fold is fitted
_SHORTEST_CUT = 500  # a text is never cut shorter than this


def _cells(problem: TableProblem) -> int:
    """Counts the cells of the training rows and their predictions. A character counts as one."""
    rows = problem.rows
    calendars = min(len(rows.positions("date")), MOST_CALENDARS)
    width = len(rows.columns) + _CELLS_A_CALENDAR * calendars + problem.targets[0].task.outputs - 1
    return len(rows) * width + sum(map(len, rows.texts))


def load(problem: TableProblem, budget: Budget) -> float:
    """Returns the table's cell count divided by the count that the budget can fit in every fold."""
    return _cells(problem) / (_CELLS_A_SECOND * budget.sizing)


def affords_every_fold(problem: TableProblem, budget: Budget) -> bool:
    crowded = (
        len(problem.rows) >= _FEWEST_FOR_ONE_FOLD and load(problem, budget) > _MOST_FOLDED_LOAD
    )
    return not crowded and _text_load(problem, budget) <= _FOLDED_SHARE


def affordable_tenths(problem: TableProblem, options: Options, budget: Budget) -> int | None:
    """Returns how many folds of a ten-fold split to fit when time is too short for the usual five.

    Returns None if the usual folds should be kept. A few well-trained models on 90% of the rows
    beat five under-trained ones on 80%.
    """
    rows, classes = problem.rows, np.bincount(problem.train.design.strata)
    # Folds that the user asked for are kept, and quantiles are learned from the held-out rows.
    chosen = options.folds != Options.folds or options.quantiles
    if math.isinf(budget.sizing) or chosen or len(rows) < _FEWEST_FOR_TENTHS:
        return None
    cells = _cells(problem) + _CELLS_A_ROW * len(rows)
    affordable = int(_THOROUGH_CELLS * budget.sizing * allowed() / cells)
    rare = len(rows) - classes.max() or len(rows)
    tenths = max(affordable, math.ceil(10 * _FEWEST_RARE / rare))
    return tenths if tenths <= Options.folds else None


def _text_load(problem: TableProblem, budget: Budget) -> float:
    """Returns the smallest trial's characters of text, divided by those the budget can read."""
    share = min(1, _LEAST_TRIAL / len(problem.rows))
    return share * sum(map(len, problem.rows.texts)) / (_CHARACTERS_A_SECOND * budget.sizing)


def with_affordable_texts(problem: TableProblem, budget: Budget) -> TableProblem:
    """Truncates long texts, with a warning, if reading them whole would use up the budget."""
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
