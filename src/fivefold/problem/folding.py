"""Draws a problem's folds: how many fit within the budget, and how often they are repeated."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fivefold.budget import Budget
from fivefold.errors import InputError
from fivefold.folds import Design, Fold, cross_validation, hold_out, with_inner
from fivefold.options import Options
from fivefold.problem.embargo import too_long
from fivefold.problem.problem import TableProblem
from fivefold.problem.sizing import affordable_tenths, affords_every_fold, load
from fivefold.problem.splitting import varied
from fivefold.tuning.journal import JournalHead, SearchSettings

_MOST_FOLDED_ROWS = 200_000  # past this, a single hold-out replaces the folds
# With much text or little time, a hold-out is used from this many rows, since a tenth of them is
# still enough to rank candidates.
_FEWEST_FOR_HOLD_OUT = 15_000
_MOST_FOLDED_TEXT = 3_000_000
_HELD_SHARE = 0.1
_EXTENDED_HELD_SHARE = 0.2  # when the unsampled rows are trained on afterwards
_MOST_HELD_ROWS = 40_000
_MOST_REPEATS = 3  # the noise that remains comes from the rows, not from the draw of folds
# Cross-validation is repeated until it gives about this many out-of-fold predictions.
_A_SECOND = 40
_ENOUGH = 1500
_UNTIMED = 400  # under `trials`, where the clock must decide nothing
# Past this many cells and characters of text, the time is better spent on trials than on repeats.
_MOST_CELLS = 50_000
# A refit chooses nothing, so it needs only enough held-out rows for its calibration and intervals.
# Each pair is (folds fitted, folds in the split), in order of preference.
_REFIT_FOLDS = (5, 5), (4, 5), (3, 5)  # on a small table, fewer models are clearly worse
_REFIT_FOLDS_IF_LARGE = (2, 10), (1, 10)
_LARGE = 2000
_FEWEST_HELD = 300
_FEWEST_RARE = 25  # held-out rows outside the commonest class, or flagged ones


def with_folds(
    problem: TableProblem, options: Options, budget: Budget, head: JournalHead
) -> TableProblem:
    """Returns the problem with its folds: the user's, those a journal recorded, or new ones."""
    if head.problem and problem.own_folds is None:
        return replace(problem, repeats=head.problem.repeats)
    budget = budget.divided(len(problem.targets))
    folds = problem.own_folds or _folds(problem, options, budget, head.settings.late_folds)
    if not folds and problem.train.design.embargo:
        raise too_long(problem.roles.time, "any fold")
    if not folds:
        raise InputError(
            "The training rows cannot be split into folds: they all belong to one group, have "
            "the same time, or are copies of one row."
        )
    folds = [fold for fold in folds if _teaches(problem, fold)] or folds
    further = _further_repeats(problem, options, budget, folds) if head.settings.repeats else []
    return replace(problem, repeats=tuple(map(tuple, [folds, *further])))


def with_refit_folds(
    problem: TableProblem, options: Options, budget: Budget, affordable: float
) -> TableProblem:
    """Returns the problem with the folds for a refit, which are fewer if time is short.

    `affordable` is the total of training rows, over all folds, that fits within the budget.
    """
    count = len(problem.rows)
    chosen = options.folds != Options.folds or problem.extends
    if chosen or (count < _LARGE and math.isinf(affordable)):
        return with_folds(problem, options, budget, JournalHead())
    # Quantiles, thresholds and a rare class's calibration are all learned from held-out rows.
    tuned = problem.targets[0].metric.needs == "predictions" and problem.targets[0].task.classes
    rare = count - np.bincount(problem.train.design.strata).max() or count
    needed = max(_FEWEST_HELD / count, _FEWEST_RARE / (options.flag_share or 1) / count)
    needed = 1 if tuned or options.quantiles else max(needed, _FEWEST_RARE / rare)
    choices = _REFIT_FOLDS_IF_LARGE if count >= _LARGE else _REFIT_FOLDS
    fitted, parts = choices[0]
    for fewer, among in choices[1:]:
        if fitted * (1 - 1 / parts) * count > affordable and fewer / among >= needed:
            fitted, parts = fewer, among
    once = JournalHead(settings=SearchSettings(repeats=False))
    problem = with_folds(problem, replace(options, folds=parts), budget, once)
    return replace(problem, repeats=(problem.folds[-fitted:],))


def _teaches(problem: TableProblem, fold: Fold) -> bool:
    """Whether the fold's training rows have more than one class or value of some target."""
    return bool(varied(problem.train.targets.y[fold.train]).any())


def _folds(problem: TableProblem, options: Options, budget: Budget, late: bool) -> list[Fold]:
    design, rng = problem.train.design, np.random.default_rng([options.seed, 1])
    count, characters = len(problem.rows), sum(map(len, problem.rows.texts))
    heavy = load(problem, budget) > 1 or characters > _MOST_FOLDED_TEXT
    # In time order the first fold is left out: it would learn from too little of the past.
    forward = late and design.time is not None
    parts = options.folds + forward
    if problem.extends:  # models of all rows are scored on this same hold-out
        return _held_out(design, min(_EXTENDED_HELD_SHARE, _MOST_HELD_ROWS / count), rng)
    if count <= (_FEWEST_FOR_HOLD_OUT if heavy else _MOST_FOLDED_ROWS):
        if tenths := affordable_tenths(problem, options, budget):
            # In time order, a tenth of the rows is too short a period to rank candidates on.
            return cross_validation(design, parts if forward else 10, rng, last=tenths)
        folds = cross_validation(design, parts, rng, last=options.folds)
        return folds if affords_every_fold(problem, budget) else folds[-1:]
    return _held_out(design, min(_HELD_SHARE, _MOST_HELD_ROWS / count), rng)


def _held_out(design: Design, share: float, rng: np.random.Generator) -> list[Fold]:
    fold = hold_out(design, share, rng)
    return [with_inner(fold, design, rng)] if len(fold.held) and len(fold.train) else []


def _further_repeats(
    problem: TableProblem, options: Options, budget: Budget, first: Sequence[Fold]
) -> list[list[Fold]]:
    """Draws extra repeats of cross-validation for a small table, where one draw is very noisy.

    There are none for folds in time order, which can be drawn in only one way, or for folds that
    the user chose.
    """
    rows, design = problem.rows, problem.train.design
    whole = sum(len(fold.held) for fold in first) == len(rows)
    usual = isinstance(options.folds, int) and options.folds == len(first) == Options.folds
    light = rows.values.size + sum(map(len, rows.texts)) <= _MOST_CELLS
    if not (whole and usual and light):
        return []
    wanted = _UNTIMED if math.isinf(budget.sizing) else min(_A_SECOND * budget.sizing, _ENOUGH)
    repeats = [
        cross_validation(design, len(first), np.random.default_rng([options.seed, 1, repeat]))
        for repeat in range(1, min(int(wanted / len(rows)), _MOST_REPEATS))
    ]
    return [folds for folds in repeats if all(_teaches(problem, fold) for fold in folds)]
