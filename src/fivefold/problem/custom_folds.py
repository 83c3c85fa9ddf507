"""User-defined folds, from a scikit-learn splitter or from a column of fold numbers."""

import hashlib
from collections.abc import Iterable
from copy import copy
from itertools import islice
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.folds import Fold, SplitDesign, with_inner_folds
from fivefold.options import Options
from fivefold.problem.roles import ColumnRoles, LabelledRows, first_known_target_per_row
from fivefold.tables import Table

_MAX_FOLDS = 200  # each fold keeps a model per member of the blend; more is likely a mistake
_TRAIN_ONLY_FOLD_LABELS = ("-1", "-1.0")  # as in scikit-learn's PredefinedSplit
_MIN_OVERLAP_SHARE_TO_WARN = 0.01  # of held-out rows, whose group or duplicate was trained on

Splits = Iterable[tuple[Any, Any]]


def fold_column_name(table: Table, folds: Any, targets: list[str]) -> str | None:
    """Returns the column that the `folds` option names, if any. That column is not a feature."""
    if not isinstance(folds, str):
        return None
    try:
        name = table.find_column_name(folds)
    except InputError as error:
        raise InputError(f"folds is a count, a splitter or a column's name. {error}") from None
    if name in targets:
        raise InputError(f"The target {name!r} cannot also number the folds.")
    return name


def build_custom_folds(
    train: LabelledRows, roles: ColumnRoles, options: Options
) -> list[Fold] | None:
    """Returns the user-defined folds with their inner splits, or None if `folds` is a count."""
    if roles.fold is not None:
        splits = _splits_from_column(train, roles.fold)
    elif hasattr(options.folds, "split"):
        splits = _splits_from_splitter(train, roles, options)
    else:
        return None
    design, rng = train.split_design, np.random.default_rng([options.seed, 1])
    folds = [Fold(*sides) for sides in islice(splits, _MAX_FOLDS + 1)]
    if len(folds) > _MAX_FOLDS:
        raise InputError(f"folds gives over {_MAX_FOLDS} folds of the training rows. Use fewer.")
    folds = [design.apply_embargo(fold) for fold in folds if len(fold.held)]
    if not (folds := [with_inner_folds(fold, design, rng) for fold in folds if len(fold.train)]):
        besides = ", once the gap is left out" if design.embargo else ""
        raise InputError(
            f"folds gives no fold with rows both to train on and to hold out{besides}."
        )
    return folds


def _splits_from_column(train: LabelledRows, name: str) -> Splits:
    """Holds out each value of the fold column in turn. Rows with -1 or no value always train."""
    cells = train.table.frame[name]
    never = cells.cast(str).is_in(_TRAIN_ONLY_FOLD_LABELS).fill_null(True).to_numpy()
    part = cells.rank("dense").to_numpy()
    for number in np.unique(part[~never]):
        yield np.flatnonzero(part != number), np.flatnonzero(part == number)


def _splits_from_splitter(train: LabelledRows, roles: ColumnRoles, options: Options) -> Splits:
    """Runs the user's splitter on the training rows, sorted by time if there is a time column."""
    splitter: Any = copy(options.folds)
    if getattr(splitter, "random_state", 0) is None:  # unseeded folds could not be reproduced
        splitter.random_state = options.seed
    design = train.split_design
    y = first_known_target_per_row(train.targets.y)
    labels = roles.targets[0].classes
    order = np.arange(len(y)) if design.time is None else np.argsort(design.time, kind="stable")
    frame, groups = train.table.frame[order], None
    if roles.group is not None:
        named = frame[roles.group]
        groups = design.unit_ids[order] if named.has_nulls() else named.to_numpy()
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
        hint = " Pass the column that holds the groups as group." if wants else ""
        raise InputError(
            f"{type(splitter).__name__} cannot split the {len(y):,} training rows: "
            f"{str(error).rstrip('.')}.{hint}"
        ) from error


def fold_overlap_notices(
    folds: list[Fold], design: SplitDesign, roles: ColumnRoles
) -> list[Notice]:
    """Warns if user-defined folds split a group or duplicate rows, or train on later rows."""
    units, time, faults = design.unit_ids, design.time, []
    shared = np.concatenate([np.isin(units[fold.held], units[fold.train]) for fold in folds])
    if shared.mean() > _MIN_OVERLAP_SHARE_TO_WARN:
        what = f"rows of one {roles.group}" if roles.group else "copies of a row"
        faults.append((f"put {what} on both sides", roles.group))
    if time is not None and any(time[f.train].max() > time[f.held].min() for f in folds):
        faults.append(("train on rows later than those they hold out", roles.time))
    advice = "which makes the cross-validated scores too good. Give other folds, or a count."
    return [
        Notice("folds_overlap", f"Your folds {fault}, {advice}", (name,) if name else ())
        for fault, name in faults
    ]


def folds_fingerprint(folds: list[Fold]) -> str:
    """Returns a short digest of the folds, so that a journal is not resumed with different ones."""
    sides: list[Array] = [side for fold in folds for side in (fold.train, fold.held)]
    digest = hashlib.sha256(np.concatenate([list(map(len, sides)), *sides], dtype="<i8").data)
    return f"{len(folds)} of your own ({digest.hexdigest()[:12]})"
