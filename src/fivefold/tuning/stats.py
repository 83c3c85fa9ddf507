"""What families are told about the table, from which they work out their settings and costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.encoding import Crosses, DenseText, Factors, OneHot, Step, TargetEncoder, TextVectors
from fivefold.encoding.crosses import SCREENING_ROWS
from fivefold.encoding.factors import IDENTIFIER_LEVELS
from fivefold.encoding.numbers import MOST_CALENDARS
from fivefold.encoding.relevance import MOST_CLASSES
from fivefold.learners.own_loss import with_curvature
from fivefold.runtime.pretrained import PretrainedEncoder
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import Task

MANY_LEVELS = 24  # from here on, a category is also target-encoded
_MANY_CLASSES = 5  # past this, models that fit every class at once gain on trees
_EXPLOSIVE = 4  # times the median, that the mean is
_SAMPLE = 200  # rows, to judge the length of texts and how sparse the numbers are
_DATE_PARTS, _TEXT_PARTS = 8, 32  # about how many dense columns a date adds, and a text gives
_COMPONENTS = 48  # of a pretrained encoder's vectors, for the families that need few columns
# Seconds to encode a fold: at all, for each cell that is written, and for each character of text.
_ENCODE, _A_CELL, _A_CHARACTER = 2e-3, 8e-9, 6e-8
# To screen crosses, at all and for a row; and for a row, to look up a cross and to factorise.
_SCREENING, _SCREENING_ROW, _A_CROSS, _FACTORISING = 0.015, 4e-6, 8e-8, 6e-6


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
    explosive: bool  # so skewed that a straight line through the target itself is of no use
    monotonic: dict[int, int]  # directions, by position in the rows
    text_encoder: PretrainedEncoder | None = None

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
            skewed=(skewed := task.skewed(targets.y, loss)),
            positive=bool(targets.y.min() > 0),
            explosive=skewed and bool(targets.y.mean() > _EXPLOSIVE * np.median(targets.y) > 0),
            monotonic=monotonic,
        )

    @property
    def many_classes(self) -> bool:
        return self.task.outputs > _MANY_CLASSES

    @property
    def columns(self) -> int:
        """How many there are when each category is one."""
        return self.numbers + len(self.levels) + self._text_columns

    @property
    def width(self) -> int:
        """How many there are when categories are one-hot."""
        one_hot = sum(min(count, OneHot.most) for count in self.levels)
        return self.numbers + one_hot + self._text_columns

    @property
    def _text_columns(self) -> int:
        return self.texts * (_TEXT_PARTS + _COMPONENTS * (self.text_encoder is not None))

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
        return [DenseText(), *self.text_vectors(_COMPONENTS)] if self.texts else []

    def text_vectors(self, components: int) -> list[Step]:
        return [TextVectors(self.text_encoder, components)] if self.text_encoder else []

    def dense_categories(self) -> list[Step]:
        """One-hot columns, with target means for the categories that have many levels."""
        many = any(count >= MANY_LEVELS for count in self.levels)
        return [OneHot(), TargetEncoder(MANY_LEVELS)] if many else [OneHot()]

    @property
    def identifier_pairs(self) -> bool:
        """Whether two categories have levels enough to be factorised."""
        return sum(count >= IDENTIFIER_LEVELS for count in self.levels) > 1

    def derived(self, crosses: int) -> list[Step]:
        """Up to so many crosses; and with any, the factors of a pair of identifiers."""
        return [Crosses(crosses), *[Factors()] * self.identifier_pairs] if crosses else []

    def derived_columns(self, crosses: int) -> int:
        return crosses * (1 + min(self.task.outputs, MOST_CLASSES))

    def deriving_cost(self, crosses: int) -> float:
        screened = min(self.rows, SCREENING_ROWS) * min(self.task.outputs, 2)
        a_row = _A_CROSS * crosses + _FACTORISING * self.identifier_pairs
        return _SCREENING + _SCREENING_ROW * screened + a_row * self.rows if crosses else 0.0

    def derived_answer_cost(self, crosses: int) -> float:
        return _A_CROSS * crosses
