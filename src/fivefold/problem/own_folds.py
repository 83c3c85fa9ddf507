"""Folds that the user chose: a scikit-learn splitter's, or those that a column numbers."""

import hashlib
from collections.abc import Iterable
from copy import copy
from itertools import islice
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.folds import Design, Fold, with_inner
from fivefold.options import Options
from fivefold.problem.roles import Labelled, Roles, first_known
from fivefold.tables import Table

_MOST_FOLDS = 200  # each keeps a model for every member of the blend; more is likely a mistake
_NEVER_HELD = ("-1", "-1.0")  # in a column, as for scikit-learn's PredefinedSplit
_WORTH_A_WARNING = 0.01  # the share of held rows whose group or copy was trained on

Splits = Iterable[tuple[Any, Any]]


def fold_column(table: Table, folds: Any, targets: list[str]) -> str | None:
    """The column that `folds` names, if it names one. That is then no feature."""
    if not isinstance(folds, str):
        return None
    try:
        name = table.column(folds)
    except InputError as error:
        raise InputError(f"folds is a count, a splitter or a column's name. {error}") from None
    if name in targets:
        raise InputError(f"The target {name!r} cannot also number the folds.")
    return name


def own_folds(train: Labelled, roles: Roles, options: Options) -> list[Fold] | None:
    """With their inner splits; None if `folds` is a count."""
    if roles.fold is not None:
        splits = _numbered(train, roles.fold)
    elif hasattr(options.folds, "split"):
        splits = _split(train, roles, options)
    else:
        return None
    design, rng = train.design, np.random.default_rng([options.seed, 1])
    folds = [Fold(*sides) for sides in islice(splits, _MOST_FOLDS + 1)]
    if len(folds) > _MOST_FOLDS:
        raise InputError(f"folds gives over {_MOST_FOLDS} folds of the training rows. Use fewer.")
    folds = [design.embargoed(fold) for fold in folds if len(fold.held)]
    if not (folds := [with_inner(fold, design, rng) for fold in folds if len(fold.train)]):
        besides = ", once the gap is left out" if design.embargo else ""
        raise InputError(f"folds gives none with rows both to train on and to hold out{besides}.")
    return folds


def _numbered(train: Labelled, name: str) -> Splits:
    """Each value is held out in turn. A row with none, or with -1, is only trained on."""
    cells = train.table.frame[name]
    never = cells.cast(str).is_in(_NEVER_HELD).fill_null(True).to_numpy()
    part = cells.rank("dense").to_numpy()
    for number in np.unique(part[~never]):
        yield np.flatnonzero(part != number), np.flatnonzero(part == number)


def _split(train: Labelled, roles: Roles, options: Options) -> Splits:
    """The splitter sees the training rows, in order of time if there is one."""
    splitter: Any = copy(options.folds)
    if getattr(splitter, "random_state", 0) is None:  # or no search could be repeated
        splitter.random_state = options.seed
    design, y, labels = train.design, first_known(train.targets.y), roles.targets[0].classes
    order = np.arange(len(y)) if design.time is None else np.argsort(design.time, kind="stable")
    frame, groups = train.table.frame[order], None
    if roles.group is not None:
        named = frame[roles.group]
        groups = design.units[order] if named.has_nulls() else named.to_numpy()
    try:
        for sides in splitter.split(
            frame, (y if labels is None else labels[y.astype(np.intp)])[order], groups
        ):
            kept, held = (np.sort(order[side]) if len(side) else order[:0] for side in sides)
            if np.isin(held, kept).any():
                raise ValueError("a fold trains on rows that it holds out")
            yield kept, held
    except (ValueError, TypeError, IndexError) as error:
        routing = getattr(splitter, "get_metadata_routing", None)
        wants = groups is None and routing is not None and routing().consumes("split", ["groups"])
        hint = " Name the column of its groups, as group." if wants else ""
        raise InputError(
            f"{type(splitter).__name__} cannot split the {len(y):,} training rows: "
            f"{str(error).rstrip('.')}.{hint}"
        ) from error


def leaks(folds: list[Fold], design: Design, roles: Roles) -> list[Notice]:
    """Warnings that the folds do not keep to `group` or `time`, or part copies of a row."""
    units, time, faults = design.units, design.time, []
    shared = np.concatenate([np.isin(units[fold.held], units[fold.train]) for fold in folds])
    if shared.mean() > _WORTH_A_WARNING:
        what = f"rows of one {roles.group}" if roles.group else "copies of a row"
        faults.append((f"put {what} on both sides", roles.group))
    if time is not None and any(time[f.train].max() > time[f.held].min() for f in folds):
        faults.append(("train on rows later than those they hold out", roles.time))
    advice = "which flatters the cross-validated scores. Give other folds, or a count."
    return [
        Notice("folds_overlap", f"Your folds {fault}, {advice}", (name,) if name else ())
        for fault, name in faults
    ]


def fingerprint(folds: list[Fold]) -> str:
    """For a journal, which must not resume on other folds."""
    sides: list[Array] = [side for fold in folds for side in (fold.train, fold.held)]
    digest = hashlib.sha256(np.concatenate([list(map(len, sides)), *sides], dtype="<i8").data)
    return f"{len(folds)} of your own ({digest.hexdigest()[:12]})"
