"""The input to a search: training rows, their targets, and the folds."""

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
    """One target of a problem, with its task, metric, loss and training values."""

    name: str
    task: Task
    metric: Metric
    loss: Any  # the training loss
    known: Array  # a mask of the training rows that have a value of this target
    training: Targets  # the values, weights and offsets of the masked rows
    design: Design


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """Everything that a search is given. It has no field for test rows.

    A problem with a single target has a `targets` tuple of length 1.
    """

    rows: Rows
    targets: tuple[ProblemTarget, ...]
    repeats: tuple[tuple[Fold, ...], ...] = ()  # a tuple for each cross-validation
    monotonic: dict[int, int] = field(default_factory=dict)  # the direction, by column position
    text_encoder: PretrainedEncoder | None = None
    derived: tuple[int, ...] = ()  # the numeric columns derived from related tables

    @property
    def folds(self) -> tuple[Fold, ...]:
        return tuple(chain(*self.repeats))

    @property
    def extends(self) -> bool:
        """Whether these rows are a sample, and the rest of the table is trained on after the
        search."""
        return False


@dataclass(frozen=True, eq=False)
class TableTarget(ProblemTarget):
    """A target column of a table, with the training and test rows that have a value in it."""

    roles: Roles  # names this target alone
    train: Labelled
    test: Labelled | None
    # Every labelled row, kept only if `refit_all` needs rows that are in neither train nor test.
    whole: Labelled | None
    notices: list[Notice]


@dataclass(frozen=True, eq=False, kw_only=True)
class TableProblem(Problem):
    """A problem read from a table, together with its sealed test.

    Everything but the test is derived from the training rows.
    """

    targets: tuple[TableTarget, ...]
    table: Table  # has no rows, only the table's name and how its cells were read
    rows_read: int
    roles: Roles
    schema: Schema
    train: Labelled  # `train` and `test` hold the rows that have at least one target
    test: Labelled | None
    test_rows: Array  # positions in the table; empty if the user gave a separate test table
    own_folds: list[Fold] | None  # None unless the user supplied the folds
    identifier: str | None  # the column by which a user would look a row up
    sample: Sample | None  # set if the rows are a sample of a larger table
    refits_all: bool  # whether the model is retrained with the test rows once they are scored
    other_uses: tuple[Use, ...] = ()  # plausible scenarios that the split ignores
    audited: tuple[str, ...] = ()
    notices: list[Notice]
    flattening: "Flattening | None" = None  # set if the table was built from related tables

    @property
    def extends(self) -> bool:
        return self.sample is not None and self.sample.extends

    def in_table(self, positions: Array) -> Array:
        """Maps row positions in this problem to positions in the user's table.

        The two differ only when each of the user's rows is repeated at several cut-offs.
        """
        origins = self.flattening.origins if self.flattening else None
        return positions if origins is None else origins[positions]
