"""Summary statistics of a table, from which families work out their settings and costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.encoding import Crosses, DenseText, Factors, OneHot, Step, TargetEncoder, TextVectors
from fivefold.encoding.crosses import SCREENING_ROWS
from fivefold.encoding.factors import IDENTIFIER_LEVELS
from fivefold.encoding.numbers import MOST_CALENDARS
from fivefold.encoding.relevance import MOST_CLASSES, spaced
from fivefold.learners.own_loss import with_curvature
from fivefold.runtime.pretrained import PretrainedEncoder
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import Task

MANY_LEVELS = 24  # a category with this many is also target-encoded
_MANY_CLASSES = 5  # past this, models that fit every class at once gain on trees
_EXPLOSIVE = 4
_SAMPLE = 200  # for estimating the length of texts and the sparsity of numbers
_DATE_PARTS = 8  # approximate, as is the next
_TEXT_PARTS = 32
_COMPONENTS = 48  # principal components, for families that need few columns
# The cost model for encoding one fold.
_ENCODE = 2e-3
_A_CELL = 8e-9
_A_CHARACTER = 6e-8
# The cost model for feature crosses and latent factors.
_SCREENING = 0.015
_SCREENING_ROW = 4e-6
_A_CROSS = 8e-8  # to look up one cross for one row
_FACTORISING = 6e-6


@dataclass(frozen=True)
class DatasetStats:
    task: Task
    loss: Any  # the training loss, on the target as the link transforms it
    rows: int  # training rows of the largest fold
    fewest: int  # of the smallest fold, which in time order has far fewer
    held: int  # of one fold
    numbers: int  # including the calendar parts of dates
    levels: tuple[int, ...]  # one for each category
    texts: int
    characters: float  # the mean length of all the text in a row
    filled: float  # the share of numbers that differ from their column's median
    skewed: bool  # if so, a log target is worth trying
    positive: bool  # every target value is above zero
    explosive: bool  # so skewed that a linear model needs a log target
    monotonic: dict[int, int]  # each constraint's direction, by column position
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
        sample, texts = rows[spaced(len(rows), _SAMPLE)], rows.positions("text")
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
        """The number of encoded columns when each category takes one column."""
        return self.numbers + len(self.levels) + self._text_columns

    @property
    def width(self) -> int:
        """The number of encoded columns when categories are one-hot encoded."""
        one_hot = sum(min(count, OneHot.most) for count in self.levels)
        return self.numbers + one_hot + self._text_columns

    @property
    def _text_columns(self) -> int:
        return self.texts * (_TEXT_PARTS + _COMPONENTS * (self.text_encoder is not None))

    @property
    def smooth_loss(self) -> Any:
        """The loss, or a smooth substitute if the loss has no curvature for Newton's method."""
        return self.loss.smoothed() if hasattr(self.loss, "smoothed") else with_curvature(self.loss)

    def encoding_cost(self, width: int) -> float:
        """Estimate the seconds to encode one fold into `width` dense columns."""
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
        """Return steps for one-hot columns, plus target means for categories with many levels."""
        many = any(count >= MANY_LEVELS for count in self.levels)
        return [OneHot(), TargetEncoder(MANY_LEVELS)] if many else [OneHot()]

    @property
    def identifier_pairs(self) -> bool:
        """Whether at least two categories have enough levels for matrix factorisation."""
        return sum(count >= IDENTIFIER_LEVELS for count in self.levels) > 1

    def derived(self, crosses: int) -> list[Step]:
        """Return steps for up to `crosses` feature crosses, plus latent factors if there is a pair
        of identifiers. There are no steps if `crosses` is 0."""
        return [Crosses(crosses), *[Factors()] * self.identifier_pairs] if crosses else []

    def derived_columns(self, crosses: int) -> int:
        return crosses * (1 + min(self.task.outputs, MOST_CLASSES))

    def deriving_cost(self, crosses: int) -> float:
        screened = min(self.rows, SCREENING_ROWS) * min(self.task.outputs, 2)
        a_row = _A_CROSS * crosses + _FACTORISING * self.identifier_pairs
        return _SCREENING + _SCREENING_ROW * screened + a_row * self.rows if crosses else 0.0

    def derived_answer_cost(self, crosses: int) -> float:
        return _A_CROSS * crosses
