"""Draws a problem's folds: how many fit within the budget, and how often they are repeated."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fivefold.budget import Budget
from fivefold.errors import InputError
from fivefold.folds import Fold, SplitDesign, cross_validation_folds, hold_out, with_inner_folds
from fivefold.options import Options
from fivefold.problem.budget_sizing import (
    cell_load_ratio,
    folds_to_fit_out_of_ten,
    has_time_for_all_folds,
)
from fivefold.problem.embargo import embargo_too_long_error
from fivefold.problem.problem import TableProblem
from fivefold.problem.splitting import non_constant_target_mask
from fivefold.tuning.journal import JournalHead, SearchSettings

_MAX_ROWS_FOR_CV = 200_000  # past this, a single hold-out replaces the folds
# With much text or little time, a hold-out is used from this many rows, since a tenth of them is
# still enough to rank candidates.
_MIN_ROWS_FOR_HOLD_OUT = 15_000
_MAX_TEXT_CHARS_FOR_CV = 3_000_000
_HOLD_OUT_SHARE = 0.1
_HOLD_OUT_SHARE_OF_SAMPLE = 0.2  # when the unsampled rows are trained on afterwards
_MAX_HELD_OUT_ROWS = 40_000
_MAX_CV_REPEATS = 3  # the noise that remains comes from the rows, not from the draw of folds
# Cross-validation is repeated until it gives about this many out-of-fold predictions.
_OOF_ROWS_PER_BUDGET_SECOND = 40
_MAX_OOF_ROWS_WANTED = 1500
_OOF_ROWS_WANTED_IF_UNTIMED = 400  # under `trials`, where the clock must decide nothing
# Past this many cells and characters of text, the time is better spent on trials than on repeats.
_MAX_CELLS_FOR_REPEATED_CV = 50_000
# A refit chooses nothing, so it needs only enough held-out rows for its calibration and intervals.
# Each pair is (folds fitted, folds in the split), in order of preference.
# On a small table, fewer models are clearly worse.
_SMALL_REFIT_K_OF_N_FOLD_PAIRS = (5, 5), (4, 5), (3, 5)
_LARGE_REFIT_K_OF_N_FOLD_PAIRS = (2, 10), (1, 10)
_MIN_ROWS_FOR_LARGE_REFIT = 2000
_MIN_REFIT_HELD_OUT_ROWS = 300
_MIN_REFIT_MINORITY_ROWS = 25  # held-out rows outside the commonest class, or flagged ones


def with_folds(
    problem: TableProblem, options: Options, budget: Budget, head: JournalHead
) -> TableProblem:
    """Returns the problem with its folds: the user's, those a journal recorded, or new ones."""
    if head.recorded_problem and problem.custom_folds is None:
        return replace(problem, repeated_folds=head.recorded_problem.repeats)
    budget = budget.per_target(len(problem.targets))
    folds = problem.custom_folds or _draw_folds(problem, options, budget, head.settings.late_folds)
    if not folds and problem.train.split_design.embargo:
        raise embargo_too_long_error(problem.roles.time, "any fold")
    if not folds:
        raise InputError(
            "The training rows cannot be split into folds: they all belong to one group, have "
            "the same time, or are copies of one row."
        )
    folds = [fold for fold in folds if _has_varied_training_target(problem, fold)] or folds
    further = (
        _draw_folds_for_extra_repeats(problem, options, budget, folds)
        if head.settings.repeats
        else []
    )
    return replace(problem, repeated_folds=tuple(map(tuple, [folds, *further])))


def with_refit_folds(
    problem: TableProblem, options: Options, budget: Budget, affordable: float
) -> TableProblem:
    """Returns the problem with the folds for a refit, which are fewer if time is short.

    `affordable` is the total of training rows, over all folds, that fits within the budget.
    """
    count = len(problem.rows)
    chosen = options.folds != Options.folds or problem.trains_beyond_sample
    if chosen or (count < _MIN_ROWS_FOR_LARGE_REFIT and math.isinf(affordable)):
        return with_folds(problem, options, budget, JournalHead())
    # Quantiles, thresholds and a rare class's calibration are all learned from held-out rows.
    tuned = problem.targets[0].metric.needs == "predictions" and problem.targets[0].task.class_count
    rare = count - np.bincount(problem.train.split_design.strata).max() or count
    needed = max(
        _MIN_REFIT_HELD_OUT_ROWS / count,
        _MIN_REFIT_MINORITY_ROWS / (options.flag_share or 1) / count,
    )
    needed = 1 if tuned or options.quantiles else max(needed, _MIN_REFIT_MINORITY_ROWS / rare)
    choices = (
        _LARGE_REFIT_K_OF_N_FOLD_PAIRS
        if count >= _MIN_ROWS_FOR_LARGE_REFIT
        else _SMALL_REFIT_K_OF_N_FOLD_PAIRS
    )
    fitted, parts = choices[0]
    for fewer, among in choices[1:]:
        if fitted * (1 - 1 / parts) * count > affordable and fewer / among >= needed:
            fitted, parts = fewer, among
    once = JournalHead(settings=SearchSettings(repeats=False))
    problem = with_folds(problem, replace(options, folds=parts), budget, once)
    return replace(problem, repeated_folds=(problem.folds[-fitted:],))


def _has_varied_training_target(problem: TableProblem, fold: Fold) -> bool:
    """Whether the fold's training rows have more than one class or value of some target."""
    return bool(non_constant_target_mask(problem.train.targets.y[fold.train]).any())


def _draw_folds(problem: TableProblem, options: Options, budget: Budget, late: bool) -> list[Fold]:
    design, rng = problem.train.split_design, np.random.default_rng([options.seed, 1])
    count, characters = len(problem.rows), sum(map(len, problem.rows.texts))
    heavy = cell_load_ratio(problem, budget) > 1 or characters > _MAX_TEXT_CHARS_FOR_CV
    # In time order the first fold is left out: it would learn from too little of the past.
    forward = late and design.time is not None
    parts = options.folds + forward
    if problem.trains_beyond_sample:  # models of all rows are scored on this same hold-out
        return _single_hold_out(
            design, min(_HOLD_OUT_SHARE_OF_SAMPLE, _MAX_HELD_OUT_ROWS / count), rng
        )
    if count <= (_MIN_ROWS_FOR_HOLD_OUT if heavy else _MAX_ROWS_FOR_CV):
        if tenths := folds_to_fit_out_of_ten(problem, options, budget):
            # In time order, a tenth of the rows is too short a period to rank candidates on.
            return cross_validation_folds(design, parts if forward else 10, rng, last=tenths)
        folds = cross_validation_folds(design, parts, rng, last=options.folds)
        return folds if has_time_for_all_folds(problem, budget) else folds[-1:]
    return _single_hold_out(design, min(_HOLD_OUT_SHARE, _MAX_HELD_OUT_ROWS / count), rng)


def _single_hold_out(design: SplitDesign, share: float, rng: np.random.Generator) -> list[Fold]:
    fold = hold_out(design, share, rng)
    return [with_inner_folds(fold, design, rng)] if len(fold.held) and len(fold.train) else []


def _draw_folds_for_extra_repeats(
    problem: TableProblem, options: Options, budget: Budget, first: Sequence[Fold]
) -> list[list[Fold]]:
    """Draws extra repeats of cross-validation for a small table, where one draw is very noisy.

    There are none for folds in time order, which can be drawn in only one way, or for folds that
    the user chose.
    """
    rows, design = problem.rows, problem.train.split_design
    whole = sum(len(fold.held) for fold in first) == len(rows)
    usual = isinstance(options.folds, int) and options.folds == len(first) == Options.folds
    light = rows.values.size + sum(map(len, rows.texts)) <= _MAX_CELLS_FOR_REPEATED_CV
    if not (whole and usual and light):
        return []
    wanted = (
        _OOF_ROWS_WANTED_IF_UNTIMED
        if math.isinf(budget.data_sizing_seconds)
        else min(_OOF_ROWS_PER_BUDGET_SECOND * budget.data_sizing_seconds, _MAX_OOF_ROWS_WANTED)
    )
    repeats = [
        cross_validation_folds(design, len(first), np.random.default_rng([options.seed, 1, repeat]))
        for repeat in range(1, min(int(wanted / len(rows)), _MAX_CV_REPEATS))
    ]
    return [
        folds
        for folds in repeats
        if all(_has_varied_training_target(problem, fold) for fold in folds)
    ]
