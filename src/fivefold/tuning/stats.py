"""What families are told about the table, from which they work out their settings and costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.encoding import DenseText, OneHot, Step, TargetEncoder
from fivefold.encoding.numbers import MOST_CALENDARS
from fivefold.learners.own_loss import with_curvature
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.tasks import Task

MANY_LEVELS = 24  # from here on, a category is also target-encoded
_MANY_CLASSES = 5  # past this, models that fit every class at once gain on trees
_SAMPLE = 200  # rows, to judge the length of texts and how sparse the numbers are
_DATE_PARTS, _TEXT_PARTS = 8, 32  # about how many dense columns a date adds, and a text gives
# Seconds to encode a fold: at all, for each cell that is written, and for each character of text.
_ENCODE, _A_CELL, _A_CHARACTER = 2e-3, 8e-9, 6e-8


@dataclass(frozen=True)
class DatasetStats:
    task: Task
    loss: Any  # to train on, behind the link
    rows: int  # that one fold trains on
    fewest: int  # that any fold trains on, which under time order is far fewer
    held: int  # that one fold predicts
    numbers: int  # counting the parts of dates
    levels: tuple[int, ...]  # of each category
    texts: int
    characters: float  # of text in a typical row
    filled: float  # the share of numbers that differ from their column's median
    skewed: bool  # a log target is worth trying
    positive: bool  # every target is above zero
    monotonic: dict[int, int]  # directions, by position in the rows

    @classmethod
    def of(
        cls,
        rows: Rows,
        targets: Targets,
        task: Task,
        loss: Any,
        sizes: tuple[int, int, int],
        monotonic: dict[int, int],
    ) -> "DatasetStats":
        sample, texts = rows[:: -(-len(rows) // _SAMPLE)], rows.positions("text")
        numbers = sample.values[:, rows.positions("number", "date")]
        return cls(
            task,
            task.standardised(loss, targets),
            *sizes,
            numbers=numbers.shape[1]
            + _DATE_PARTS * min(len(rows.positions("date")), MOST_CALENDARS),
            levels=tuple(len(rows.columns[j].levels) for j in rows.positions("category")),
            texts=len(texts),
            characters=sum(len(text) for j in texts for text in sample.text(j)) / len(sample),
            filled=float((numbers != np.median(numbers, axis=0)).mean()) if numbers.size else 1.0,
            skewed=task.skewed(targets.y, loss),
            positive=bool(targets.y.min() > 0),
            monotonic=monotonic,
        )

    @property
    def many_classes(self) -> bool:
        return self.task.outputs > _MANY_CLASSES

    @property
    def columns(self) -> int:
        """How many there are when each category is one."""
        return self.numbers + len(self.levels) + _TEXT_PARTS * self.texts

    @property
    def width(self) -> int:
        """How many there are when categories are one-hot."""
        one_hot = sum(min(count, OneHot.most) for count in self.levels)
        return self.numbers + one_hot + _TEXT_PARTS * self.texts

    @property
    def smooth_loss(self) -> Any:
        """The loss, or if it has no curvature for Newton's method, its stand-in."""
        return self.loss.smoothed() if hasattr(self.loss, "smoothed") else with_curvature(self.loss)

    def encoding_cost(self, width: int) -> float:
        """Seconds to encode one fold into `width` dense columns."""
        return _ENCODE + (self.rows + self.held) * (
            _A_CELL * width + _A_CHARACTER * self.characters
        )

    def log_options(self) -> tuple[bool, ...]:
        return (True, False) if self.skewed else (False,)

    def dense_text(self) -> list[Step]:
        return [DenseText()] if self.texts else []

    def dense_categories(self, crosses: int = 0) -> list[Step]:
        """One-hot columns, with target means for the categories that have many levels."""
        encoded = crosses or any(count >= MANY_LEVELS for count in self.levels)
        return [OneHot(), TargetEncoder(MANY_LEVELS, crosses)] if encoded else [OneHot()]
