"""Computes the output of `fivefold predict`, one batch of rows at a time."""

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, check_count
from fivefold.model.model import Model
from fivefold.model.times import elapsed_for
from fivefold.runtime.heads import Head
from fivefold.runtime.input_warnings import InputWarnings, read_batch
from fivefold.tables.batches import Batch, batches
from fivefold.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Predicted:
    """Some rows of the table, with the model's predictions."""

    positions: Array  # in the table
    cells: pl.DataFrame  # the model's input columns, before parsing
    kept: pl.DataFrame  # the columns that are copied to the output
    rows: Rows
    predictions: Array
    elapsed: Array | None = None

    def top(self, count: int, head: Head) -> "Predicted":
        """Returns the `count` rows that the head ranks highest, in order. Ties keep table order."""
        merit = head.at(None, self.elapsed).merit(self.predictions)
        at = np.argsort(-merit, kind="stable")[:count]
        cells, kept = _taken(self.cells, at), _taken(self.kept, at)
        rows = self.rows[at].compact()
        elapsed = None if self.elapsed is None else self.elapsed[at]
        return Predicted(self.positions[at], cells, kept, rows, self.predictions[at], elapsed)

    def joined(self, later: "Predicted") -> "Predicted":
        return Predicted(
            np.concatenate([self.positions, later.positions]),
            pl.concat([self.cells, later.cells], how="vertical_relaxed"),
            pl.concat([self.kept, later.kept], how="vertical_relaxed"),
            self.rows.joined(later.rows),
            np.concatenate([self.predictions, later.predictions]),
            None if self.elapsed is None else np.append(self.elapsed, np.asarray(later.elapsed)),
        )


def _taken(frame: pl.DataFrame, positions: Array) -> pl.DataFrame:
    """Returns a copy of these rows. A view would keep every batch's strings in memory."""
    return pl.DataFrame(frame[positions].to_arrow(), frame.schema) if frame.width else frame


@dataclass(frozen=True, eq=False)
class Request:
    """A model, and the outputs that `fivefold predict` was asked to give for each row."""

    model: Model
    keep: Sequence[str] = ()
    level: float | None = None
    threshold: float | None = None
    explained: bool = False
    reasons: int | None = None
    top: int | None = None
    times: tuple[float, ...] | None = None
    elapsed: str | None = None  # the column of how long each row has already survived

    def __post_init__(self) -> None:
        self._head.at(None, None if self.elapsed is None else np.empty(0))  # raises if unsupported
        for name, count in (("--reasons", self.reasons), ("--top", self.top)):
            if count is not None:
                check_count(name, count, 1)
                if self.model._joint:
                    raise InputError(
                        f"{name} is for one target, and this model has several. In Python, save "
                        "one as a model of its own: model.targets[name].save(path)."
                    )

    def frames(self, source: Any, scheduler: Any = None) -> Generator[pl.DataFrame, None, None]:
        """Yields the output in batches. After the last, one warning covers all input problems."""
        pipeline, run = self.model._pipeline, _mapper(scheduler)
        keep = [*self.keep, *filter(None, [self.elapsed])]
        results = run(self._answer, batches(source, pipeline.layout, pipeline.needed, keep))
        odd = best = None
        for answer, found in results:
            odd = found if odd is None else odd + found
            if self.top is None:
                yield answer
            else:
                best = answer if best is None else best.joined(answer).top(self.top, self._head)
        if best is not None:
            yield self._frame(best)
        if odd and (notices := odd.notices(pipeline)):
            pipeline.check_main_columns(odd.lost, odd.rows, notices, self.model._importance)
            warnings.warn(" ".join(notice.message for notice in notices), stacklevel=2)

    @property
    def _head(self) -> Head:
        return self.model._pipeline.head.at(self.times, None)

    def _answer(self, batch: Batch) -> tuple[Any, InputWarnings]:
        """Returns one batch's output and input warnings. With `top`, the output is only the batch's
        best rows, not yet explained, because few of them will be among the best overall."""
        pipeline, elapsed = self.model._pipeline, None
        rows, odd = read_batch(batch, pipeline)
        if self.elapsed is not None:  # that column is written to the output too
            kept = replace(batch.source, frame=batch.kept)
            elapsed = elapsed_for(kept, self.elapsed, pipeline.layout)
        positions, cells = batch.start + np.arange(len(rows)), pl.DataFrame(batch.source.columns)
        found = Predicted(positions, cells, batch.kept, rows, pipeline.predict(rows), elapsed)
        if self.top is None:
            return self._frame(found), odd
        best = found.top(self.top, self._head)
        # This raises early if the threshold or the level does not suit the model.
        self.model._answers(best.rows, best.predictions, self.threshold, self.level)
        return best, odd

    def _frame(self, found: Predicted) -> pl.DataFrame:
        model, rows = self.model, found.rows
        asked = self.threshold, self.level, self.times, found.elapsed
        columns = model._answers(rows, found.predictions, *asked)
        if self.explained or self.reasons:
            shares = model._shares(rows)
        if self.reasons:
            from fivefold.model.reasons import reasons

            seen = rows, found.cells, found.predictions, np.column_stack([*shares.values()])
            columns |= reasons(model._pipeline, *seen, self.reasons)
        columns |= shares if self.explained else {}
        first = {"row": found.positions} if self.top else {}
        taken = columns.keys() | first.keys()
        kept = {f"{c.name}_input" if c.name in taken else c.name: c for c in found.kept}
        return pl.DataFrame(first | kept | columns)


def _mapper(scheduler: Any) -> Callable[[Any, Iterable[Batch]], Iterator[Any]]:
    if scheduler is None:
        return map
    from fivefold.model.remote import remote_map

    return partial(remote_map, scheduler)
