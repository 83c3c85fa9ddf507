"""Decides how much text and how many folds fit within a time budget.

None of this applies under `trials`. A journal can be resumed with another budget, so a search with
a journal keeps its text and folds.
"""

import math
from dataclasses import replace

import numpy as np

from fivefold.budget import Budget
from fivefold.encoding.numbers import MAX_DATES_WITH_PARTS
from fivefold.kernels.threads import allowed_threads
from fivefold.options import Options
from fivefold.problem.problem import TableProblem
from fivefold.tables.column_names import column_notice

_CELLS_PER_BUDGET_SECOND = 300_000  # past this, a table is too large to fit five times
# Past this load, one fold replaces all, if the table has enough rows for it to rank candidates.
_MAX_LOAD_FOR_ALL_FOLDS = 2
_MIN_ROWS_TO_FIT_ONLY_ONE_FOLD = 2000
_CELLS_PER_CORE_SECOND = 50_000  # that can be fitted thoroughly, in one fold
_ROW_OVERHEAD_CELLS = 35  # each row costs as much as this many more cells
# To rank candidates on a few of ten folds takes this many rows in the table, and this many
# held-out rows outside the commonest class.
_MIN_ROWS_FOR_TEN_FOLDS = 7000
_MIN_HELD_OUT_NON_MAJORITY_ROWS = 100
_FEATURES_PER_DATE = 12  # a date's four calendar parts, with their sines and cosines
_MIN_TRIAL_ROWS = 400  # sampling fewer rows does not make a trial cheaper
_CHARS_PER_BUDGET_SECOND = 100_000  # that the smallest trial can read, in one fold
_MAX_TEXT_LOAD_FOR_ALL_FOLDS = 0.5  # past this, only one fold is fitted
_MIN_TRUNCATED_TEXT_CHARS = 500  # a text is never cut shorter than this


def _count_cells(problem: TableProblem) -> int:
    """Counts the cells of the training rows and their predictions. A character counts as one."""
    rows = problem.rows
    calendars = min(len(rows.column_positions("date")), MAX_DATES_WITH_PARTS)
    width = (
        len(rows.columns)
        + _FEATURES_PER_DATE * calendars
        + problem.targets[0].task.output_count
        - 1
    )
    return len(rows) * width + sum(map(len, rows.texts))


def cell_load_ratio(problem: TableProblem, budget: Budget) -> float:
    """Returns the table's cell count divided by the count that the budget can fit in every fold."""
    return _count_cells(problem) / (_CELLS_PER_BUDGET_SECOND * budget.data_sizing_seconds)


def has_time_for_all_folds(problem: TableProblem, budget: Budget) -> bool:
    overloaded = (
        len(problem.rows) >= _MIN_ROWS_TO_FIT_ONLY_ONE_FOLD
        and cell_load_ratio(problem, budget) > _MAX_LOAD_FOR_ALL_FOLDS
    )
    return not overloaded and _text_load_ratio(problem, budget) <= _MAX_TEXT_LOAD_FOR_ALL_FOLDS


def folds_to_fit_out_of_ten(problem: TableProblem, options: Options, budget: Budget) -> int | None:
    """Returns how many folds of a ten-fold split to fit when time is too short for the usual five.

    Returns None if the usual folds should be kept. A few well-trained models on 90% of the rows
    beat five under-trained ones on 80%.
    """
    rows, classes = problem.rows, np.bincount(problem.train.split_design.strata)
    # Folds that the user asked for are kept, and quantiles are learned from the held-out rows.
    chosen = options.folds != Options.folds or options.quantiles
    if math.isinf(budget.data_sizing_seconds) or chosen or len(rows) < _MIN_ROWS_FOR_TEN_FOLDS:
        return None
    cells = _count_cells(problem) + _ROW_OVERHEAD_CELLS * len(rows)
    affordable = int(
        _CELLS_PER_CORE_SECOND * budget.data_sizing_seconds * allowed_threads() / cells
    )
    rare = len(rows) - classes.max() or len(rows)
    tenths = max(affordable, math.ceil(10 * _MIN_HELD_OUT_NON_MAJORITY_ROWS / rare))
    return tenths if tenths <= Options.folds else None


def _text_load_ratio(problem: TableProblem, budget: Budget) -> float:
    """Returns the smallest trial's characters of text, divided by those the budget can read."""
    share = min(1, _MIN_TRIAL_ROWS / len(problem.rows))
    return (
        share
        * sum(map(len, problem.rows.texts))
        / (_CHARS_PER_BUDGET_SECOND * budget.data_sizing_seconds)
    )


def truncate_texts_to_budget(problem: TableProblem, budget: Budget) -> TableProblem:
    """Truncates long texts, with a warning, if reading them whole would use up the budget."""
    rows = problem.rows
    if (excess := _text_load_ratio(problem, budget)) <= 1:
        return problem
    longest = max(
        _MIN_TRUNCATED_TEXT_CHARS, round(sum(map(len, rows.texts)) / len(rows.texts) / excess)
    )
    cut = [j for j in rows.column_positions("text") if max(map(len, rows.text_column(j))) > longest]
    message = (
        f"The budget is too short for all the text in {{}}, so the model reads only the first "
        f"{longest:,} characters of each cell. To read more, raise the budget."
    )
    return replace(
        problem,
        schema=replace(problem.schema, longest_text=longest),
        rows=replace(rows, texts=np.array([text[:longest] for text in rows.texts], object)),
        notices=problem.notices
        + column_notice("long_text", [rows.columns[j].source for j in cut], message),
    )
