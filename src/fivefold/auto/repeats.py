"""Repeats the cross-validation where rows are few, since one draw of folds is then mostly luck."""

import numpy as np

from fivefold.auto.sealing import Sealed
from fivefold.folds import Fold, cross_validation
from fivefold.options import Options

_MOST_REPEATS = 3  # the rest of the noise is in the rows themselves
# Out-of-fold predictions to aim for: a second of budget, at most, and where no clock may decide.
_A_SECOND, _ENOUGH, _UNTIMED = 40, 1500, 400
_MOST_CELLS = 50_000  # past this, with the characters of text, the time is better spent on trials


def further_folds(sealed: Sealed, options: Options, first: list[Fold]) -> list[list[Fold]]:
    """The repeats after the `first`. Time allows one order only, and chosen folds are kept to."""
    rows, design = sealed.rows, sealed.train.design
    whole = sum(len(fold.held) for fold in first) == len(rows)
    usual = isinstance(options.folds, int) and options.folds == len(first) == Options.folds
    light = rows.values.size + sum(map(len, rows.texts)) <= _MOST_CELLS
    if not (whole and usual and light and sealed.head.settings.repeats):
        return []
    timed = options.trials is None and options.journal is None  # a journal outlives its budget
    wanted = min(_A_SECOND * options.budget, _ENOUGH) if timed else _UNTIMED
    repeats = [
        cross_validation(design, len(first), np.random.default_rng([options.seed, 1, repeat]))
        for repeat in range(1, min(int(wanted / len(rows)), _MOST_REPEATS))
    ]
    y = sealed.train.targets.y
    return [folds for folds in repeats if all(np.ptp(y[fold.train]) > 0 for fold in folds)]
