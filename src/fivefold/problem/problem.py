"""The input to a search: training rows, their targets, and the folds."""

from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.folds import Fold, SplitDesign
from fivefold.metrics.metric import Metric
from fivefold.problem.roles import ColumnRoles, LabelledRows
from fivefold.problem.scenarios import Scenario
from fivefold.runtime.pretrained_encoder import PretrainedEncoder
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
    labelled_mask: Array  # a mask of the training rows that have a value of this target
    training_targets: Targets  # the values, weights and offsets of the masked rows
    split_design: SplitDesign


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """Everything that a search is given. It has no field for test rows.

    A problem with a single target has a `targets` tuple of length 1.
    """

    rows: Rows
    targets: tuple[ProblemTarget, ...]
    repeated_folds: tuple[tuple[Fold, ...], ...] = ()  # a tuple for each cross-validation
    # The direction, by column position.
    monotonic_directions: dict[int, int] = field(default_factory=dict)
    text_encoder: PretrainedEncoder | None = None
    # The numeric columns derived from related tables.
    derived_column_positions: tuple[int, ...] = ()

    @property
    def folds(self) -> tuple[Fold, ...]:
        return tuple(chain(*self.repeated_folds))

    @property
    def trains_beyond_sample(self) -> bool:
        """Whether these rows are a sample, and the rest of the table is trained on after the
        search."""
        return False


@dataclass(frozen=True, eq=False)
class TableTarget(ProblemTarget):
    """A target column of a table, with the training and test rows that have a value in it."""

    roles: ColumnRoles  # names this target alone
    train: LabelledRows
    test: LabelledRows | None
    # Every labelled row, kept only if `refit_all` needs rows that are in neither train nor test.
    all_rows_for_refit: LabelledRows | None
    notices: list[Notice]


@dataclass(frozen=True, eq=False, kw_only=True)
class TableProblem(Problem):
    """A problem read from a table, together with its sealed test.

    The columns' roles and each target's task come from the whole table. Column kinds, levels and
    folds come from the training rows alone.
    """

    targets: tuple[TableTarget, ...]
    empty_table: Table  # has no rows, only the table's name and how its cells were read
    rows_read: int
    roles: ColumnRoles
    schema: Schema
    train: LabelledRows  # `train` and `test` hold the rows that have at least one target
    test: LabelledRows | None
    test_positions: Array  # positions in the table; empty if the user gave a separate test table
    custom_folds: list[Fold] | None  # None unless the user supplied the folds
    identifier_column: str | None  # the column by which a user would look a row up
    sample: Sample | None  # set if the rows are a sample of a larger table
    # Whether the model is retrained with the test rows once they are scored.
    refits_with_test_rows: bool
    untested_scenarios: tuple[Scenario, ...] = ()  # plausible scenarios that the split ignores
    audited_columns: tuple[str, ...] = ()
    notices: list[Notice]
    flattening: "Flattening | None" = None  # set if the table was built from related tables

    @property
    def trains_beyond_sample(self) -> bool:
        return self.sample is not None and self.sample.trains_on_all_rows

    def original_positions(self, positions: Array) -> Array:
        """Maps row positions in this problem to positions in the user's table.

        The two differ only when each of the user's rows is repeated at several cut-offs.
        """
        origins = self.flattening.main_table_positions if self.flattening else None
        return positions if origins is None else origins[positions]
