"""A model of several targets: a `Model` whose answers have an axis for them."""

import os
from dataclasses import dataclass, fields, replace
from typing import Any, cast

import polars as pl

from fivefold.arrays import Array
from fivefold.auto.model import Model
from fivefold.errors import InputError
from fivefold.runtime.blend import Blend
from fivefold.runtime.several import Blends, Heads, by_target
from fivefold.tables import Schema, queried
from fivefold.tables.rows import Rows


@dataclass(eq=False, repr=False, kw_only=True)
class SeveralModel(Model):
    """What `fit` found for a list of targets.

    Attributes:
        targets: By its name, each target's own model.
    """

    targets: dict[str, Model]

    @classmethod
    def of(cls, parts: list[Model], summary: dict[str, Any], test_rows: Array) -> "SeveralModel":
        """Rows are read once, by the pipeline that the parts have in common."""
        targets = dict(zip(summary["target"], parts, strict=True))
        blends = Blends(tuple(part._pipeline.blend for part in parts))
        heads = Heads({name: part._pipeline.head for name, part in targets.items()})
        fullest = max(parts, key=lambda part: part.summary["training_rows"])
        pipeline = replace(fullest._pipeline, blend=cast(Blend, blends), head=heads)
        common = {field.name: getattr(fullest, field.name) for field in fields(Model)}
        common.update(summary=summary, test_rows=test_rows, _pipeline=pipeline)
        model = cls(**common, targets=targets)
        model._objects = fullest._objects
        return model

    @property
    def threshold(self) -> Any:
        """One for each binary target. It can be set, to such a list or to one number for all."""
        return [part.threshold for part in self.targets.values()] if self.classes else None

    @threshold.setter
    def threshold(self, value: Any) -> None:
        self._decided(self._pipeline.head.nothing(), value)  # which refuses what does not suit
        values = value if isinstance(value, list) else [value] * len(self.targets)
        for part, own in zip(self.targets.values(), values, strict=True):
            part.threshold = own
        self._gather_scores()

    def _gather_scores(self) -> None:
        from fivefold.auto.joint_scores import joint_scores

        test, each = self.summary["test"], [part.summary for part in self.targets.values()]
        self.summary = self.summary | joint_scores(each, test and test["rows"])

    @property
    def learners(self) -> list[tuple[Any, float]]:
        raise self._one_at_a_time(".learners")

    @property
    def out_of_fold(self) -> pl.DataFrame:
        """The targets' own, one under another, after a first column that names the `target`."""
        each = {name: part.out_of_fold for name, part in self.targets.items()}
        return _stacked(each)

    @property
    def terms(self) -> pl.DataFrame:
        return _stacked({name: part.terms for name, part in self.targets.items()})

    def refit(self, table: Any, **options: Any) -> Model:
        from fivefold.auto.refitting import refit_several

        return refit_several(self, table, options)

    def evaluate(
        self, rows: Any, threshold: float | None = None, *, query: str | None = None
    ) -> dict[str, dict[str, float | None]]:
        """The mean of the targets' scores, each on the rows that have it."""
        from fivefold.scoring.intervals import averaged

        rows = queried(rows, query)
        return averaged([part.evaluate(rows, threshold) for part in self.targets.values()])

    def export(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        raise self._one_at_a_time(".export(path)")

    def _one_at_a_time(self, use: str) -> InputError:
        first = next(iter(self.targets))
        return InputError(
            f"This model has several targets, and that is for one at a time. "
            f"In Python, use model.targets[{first!r}]{use}."
        )

    def _page(self, rows: bool | None = None) -> str:
        from fivefold.report import several_page

        model = cast(SeveralModel, self._written(rows))
        return several_page(model.summary, [part._page_inputs() for part in model.targets.values()])

    def _held_out(self, rows: Any, threshold: float | None = None) -> Any:
        raise self._one_at_a_time("")

    def _explained(self, rows: Rows) -> pl.DataFrame:
        return _stacked({name: part._explained(rows) for name, part in self.targets.items()})

    def _shares(self, rows: Rows) -> dict[str, Any]:
        return by_target(self.targets, [part._shares(rows) for part in self.targets.values()])

    def _anonymous(self, schema: Schema, without_rows: bool) -> Model:
        model = cast(SeveralModel, super()._anonymous(schema, without_rows))
        model.targets = {
            n: part._anonymous(schema, without_rows) for n, part in self.targets.items()
        }
        return model


def _stacked(each: dict[str, pl.DataFrame]) -> pl.DataFrame:
    column = "target"
    while any(column in frame.columns for frame in each.values()):
        column += "_"
    named = [frame.select(pl.lit(name).alias(column), pl.all()) for name, frame in each.items()]
    return pl.concat(named, how="diagonal_relaxed")
