"""What a search is of: training rows, their targets, and folds."""

from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.folds import Design, Fold
from fivefold.metrics.metric import Metric
from fivefold.problem.roles import Labelled, Roles
from fivefold.problem.uses import Use
from fivefold.runtime.pretrained import PretrainedEncoder
from fivefold.tables import Schema, Table
from fivefold.tables.reservoir import Sample
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import Task

if TYPE_CHECKING:
    from fivefold.problem.flattening import Flattening


@dataclass(frozen=True, eq=False)
class ProblemTarget:
    """One thing to predict."""

    name: str
    task: Task
    metric: Metric
    loss: Any  # to train on
    known: Array  # a mask of the training rows that have it
    training: Targets  # of those rows
    design: Design


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """One target is the case of length 1. A search is given only these fields."""

    rows: Rows
    targets: tuple[ProblemTarget, ...]
    repeats: tuple[tuple[Fold, ...], ...] = ()  # the folds of each cross-validation
    monotonic: dict[int, int] = field(default_factory=dict)  # directions, by position in the rows
    text_encoder: PretrainedEncoder | None = None
    derived: tuple[int, ...] = ()  # where the numbers are that were made from related tables

    @property
    def folds(self) -> tuple[Fold, ...]:
        return tuple(chain(*self.repeats))

    @property
    def extends(self) -> bool:
        """Whether the rest of a table is to be trained on, after a search on these rows."""
        return False


@dataclass(frozen=True, eq=False)
class TableTarget(ProblemTarget):
    """A column to predict, with the rows on each side that have it."""

    roles: Roles  # with only this target
    train: Labelled
    test: Labelled | None
    whole: Labelled | None  # every row, if `refit_all` will need some that are on neither side
    notices: list[Notice]


@dataclass(frozen=True, eq=False, kw_only=True)
class TableProblem(Problem):
    """A problem from a table, with its sealed test. All else comes from the training rows."""

    targets: tuple[TableTarget, ...]
    table: Table  # with no rows: it knows the name and how the cells were read
    rows_read: int
    roles: Roles
    schema: Schema
    train: Labelled  # these two have the rows with any of the targets
    test: Labelled | None
    test_rows: Array  # positions in the table; empty if the test is the user's own
    own_folds: list[Fold] | None  # if the user chose them
    identifier: str | None  # the column that names the rows
    sample: Sample | None  # if the rows are only some of the table's
    refits_all: bool  # whether the test rows are learned from, once they are scored
    other_uses: tuple[Use, ...] = ()  # that the split does not test
    audited: tuple[str, ...] = ()  # columns
    notices: list[Notice]
    flattening: "Flattening | None" = None  # if the table was made from related ones

    @property
    def extends(self) -> bool:
        return self.sample is not None and self.sample.extends

    def in_table(self, positions: Array) -> Array:
        """The user's rows for these, which differ only if each came at several cut-offs."""
        origins = self.flattening.origins if self.flattening else None
        return positions if origins is None else origins[positions]
