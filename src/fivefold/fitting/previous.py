"""Compares a refitted model with the model that it was refitted from."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.fitted.target import AllTrainedOn, FittedTarget
from fivefold.metrics.metric import Metric
from fivefold.problem.problem import TableProblem, TableTarget
from fivefold.scoring.paired import paired, perfect_score
from fivefold.scoring.same_rows import mirrored, on_the_same_rows
from fivefold.summary import Comparison
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import Sample
from fivefold.task import HeldOut

_MOST_ROWS = 20_000
_FEWEST_ROWS = 10
_SLIGHT = 0.02  # as a share of the old model's error
_AT = "the cut-off of each row"


@dataclass(frozen=True, eq=False)
class Previous:
    """The old model of a refit, with the raw cells to score it on.

    The old model parses the cells itself, because the new model may read them in other units.
    """

    fitted: FittedTarget
    cells: RawTable  # the table that holds the rows to compare on
    sample: Sample | None  # set if `cells` are only a sample of that table
    related: Any

    def comparison(
        self, problem: TableProblem, target: TableTarget, unseen: HeldOut, at: Array
    ) -> Comparison:
        """Scores the old and the new model on rows that neither was trained on.

        `unseen` holds the new model's test predictions or, without a test, its out-of-fold
        predictions. `positions` locates those rows among the test rows or the training rows.
        """
        some = np.sort(np.random.default_rng(0).permutation(len(at))[:_MOST_ROWS])
        try:
            with warnings.catch_warnings(action="ignore"):  # the new model gave the same warnings
                theirs = self.fitted.held_out(self._rows(problem, target, at[some]))
            known = {one.columns for one in problem.notices if one.code == "unreadable"}
            for one in theirs.notices:
                if one.code == "unreadable" and one.columns not in known:
                    raise InputError(
                        f"The old model cannot read these rows as the new one does. {one.message}"
                    )
            labels = target.task.labels(target.roles.target)
            own = self.fitted.task.value.labels(self.fitted.roles.target)
            held = theirs.held
            if labels is not None and labels.tolist() != own.tolist():
                if len(labels) != 2 or labels.tolist() != own.tolist()[::-1]:
                    raise InputError("The old model has different classes.")
                held = mirrored(held)
            new, old = on_the_same_rows(
                replace(unseen[some], heaviness=0.0), some, held, some[theirs.positions]
            )
        except AllTrainedOn:
            return _none("The old model was trained on all of the rows that the new one was not.")
        except InputError as error:
            return _none(str(error))
        if len(new.targets) < _FEWEST_ROWS:
            return _none(f"Only {len(new.targets)} rows are new to both models.")
        return _compared(new, old, target.metric)

    def _rows(self, problem: TableProblem, target: TableTarget, at: Array) -> RawTable:
        if self.fitted.hashes.value is None:
            raise InputError(
                "The old model's file, of an earlier format, does not say which rows it saw."
            )
        side, derivation = target.test or target.train, self.fitted.derivation
        places = problem.in_table(side.positions[at])
        places = places if self.sample is None else np.searchsorted(self.sample.positions, places)
        frame, when = self.cells.frame[places], None
        if derivation and derivation.target:
            when = _AT
            frame = frame.with_columns(side.table.frame[str(target.roles.time)][at].alias(when))
        cells = replace(self.cells, frame=frame, nondata=(), notices=[])
        return derivation.labelled(cells, self.related, when) if derivation else cells


def _compared(new: HeldOut, old: HeldOut, metric: Metric) -> Comparison:
    ours, its, change = new.score(metric), old.score(metric), paired(new, old, metric)
    verdict, slight = "alike", _SLIGHT * abs(its - perfect_score(old, metric))
    sure = change["value"] is not None and not change["low"] <= 0 <= change["high"]
    if sure and not abs(change["value"]) <= slight:
        verdict = "worse" if metric.sign * change["value"] > 0 else "better"
    return Comparison(rows=len(new.targets), new=ours, old=its, difference=change, verdict=verdict)


def _none(reason: str) -> Comparison:
    return Comparison(rows=0, reason=reason)
