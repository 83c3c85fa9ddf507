"""Several targets as one, for the steps that they have in common: the split, columns and folds."""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.auto.roles import Labelled, Roles
from fivefold.checks.far_values import left_out
from fivefold.errors import InputError, Notice
from fivefold.options import Options
from fivefold.tables import Table
from fivefold.targets import Targets


@dataclass(frozen=True, kw_only=True)
class JointRoles(Roles):
    """A row counts if it has any of the targets. The first that it has stands in as its y."""

    each: tuple[Roles, ...]

    @classmethod
    def of(cls, each: list[Roles]) -> "JointRoles":
        targets = [roles.target for roles in each]
        if len({target.name for target in targets}) < len(targets):
            raise InputError("One column is named twice among the targets. Name each once.")
        odd = next((t for t in targets if t.task not in {targets[0].task} - {"multiclass"}), None)
        if odd is not None:
            found = [f"{t.name!r} is {t.task}, as {t.reason}" for t in {targets[0]: 0, odd: 0}]
            raise InputError(
                f"Several targets must be all numbers or all binary, not a mix or of many classes: "
                f"{'; '.join(found)}. Fit them apart, or if all are numbers, give task regression."
            )
        shared = vars(each[0])
        return cls(**shared, each=tuple(each))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for roles in self.each for name in roles.names))

    def values(self, table: Table) -> Array:
        answers = self._answers(table)
        return answers[np.arange(len(answers)), np.isnan(answers).argmin(axis=1)]

    def labelled(self, table: Table) -> tuple[Labelled, list[Notice]]:
        every, notices = super().labelled(table)
        return replace(every, design=replace(every.design, strata=self._strata(every))), notices

    def _left_out(self, table: Table) -> list[Notice]:
        use = ". They still count for any other target that they have."
        return [n for roles in self._present(table) for n in left_out(roles.target, table, use)]

    def _present(self, table: Table) -> list[Roles]:
        return [roles for roles in self.each if roles.target.name in table.frame.columns]

    def _answers(self, table: Table) -> Array:
        return np.column_stack([roles.target.values(table) for roles in self._present(table)])

    def _strata(self, every: Labelled) -> Array:
        """A row goes by its rarest answer: a class of a target, or a number that few rows have."""
        answers = self._answers(every.table)
        known = ~np.isnan(answers)
        classes = np.nan_to_num(answers).astype(np.intp) if self.task.classes else 0
        kinds = 2 * np.arange(answers.shape[1]) + np.where(known, classes, 0)
        counts = np.bincount(kinds.ravel(), known.ravel())
        return kinds[np.arange(len(kinds)), np.where(known, counts[kinds], np.inf).argmin(axis=1)]


def with_even_share(options: Options) -> Options:
    """With the budget that one of the targets can count on."""
    count = len(options.target) if isinstance(options.target, list) else 1
    return replace(options, budget=options.budget / count)


def one_at_a_time(options: Options) -> list[Options]:
    """The options for each of a list of targets. `positive` is one for all, or a list like it."""
    names, positive = options.target, options.positive
    positives = positive if isinstance(positive, list) else [positive] * len(names)
    if len(positives) != len(names):
        raise InputError(f"Give one positive class, or one for each of the {len(names)} targets.")
    return [replace(options, target=n, positive=p) for n, p in zip(names, positives, strict=True)]


def having(roles: Roles, every: Labelled, where: str) -> tuple[Labelled, Array]:
    """Of rows that were labelled jointly, those that have this target; and a mask of them."""
    name = roles.target.name
    if name not in every.table.frame.columns:
        raise InputError(f"The test table has no column {name!r}, which is one of the targets.")
    values = roles.target.values(every.table)
    if not (known := ~np.isnan(values)).any():
        raise InputError(
            f"No {where} row has a value of {name!r}. Give more rows that do, or leave it out."
        )
    kept = np.flatnonzero(known)
    y, joint = roles.task.coded(values[kept], roles.target), every.targets[kept]
    weights = None if joint.weight is None else joint.weight / joint.weight.mean()
    design = replace(every.design[kept], strata=roles.task.strata(y))
    targets = Targets(y, weights, joint.offset)
    return Labelled(every.table.take(kept), every.positions[kept], targets, design), known
