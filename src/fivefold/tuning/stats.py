"""Summary statistics of a table, from which families work out their settings and costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.encoding import (
    Crosses,
    DenseText,
    LatentFactors,
    OneHot,
    Step,
    TargetEncoder,
    TextVectors,
)
from fivefold.encoding.crosses import MAX_CROSS_SCREENING_ROWS
from fivefold.encoding.factors import MIN_IDENTIFIER_LEVELS
from fivefold.encoding.numbers import MAX_DATES_WITH_PARTS
from fivefold.encoding.relevance import MAX_ENCODED_CLASSES, evenly_spaced_slice
from fivefold.learners.custom_loss import with_usable_curvature
from fivefold.runtime.pretrained_encoder import PretrainedEncoder
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import Task

HIGH_CARDINALITY_LEVELS = 24  # a category with this many is also target-encoded
_MANY_CLASSES_THRESHOLD = 5  # past this, models that fit every class at once gain on trees
_EXTREME_MEAN_TO_MEDIAN_RATIO = 4
# for estimating the length of texts and the sparsity of numbers
_TEXT_AND_SPARSITY_SAMPLE_ROWS = 200
_COLUMNS_PER_DATE = 8  # approximate, as is the next
_COLUMNS_PER_TEXT = 32
_TEXT_VECTOR_COMPONENTS = 48  # principal components, for families that need few columns
# The cost model for encoding one fold.
_ENCODE_BASE_SECONDS = 2e-3
_ENCODE_SECONDS_PER_CELL = 8e-9
_ENCODE_SECONDS_PER_CHAR = 6e-8
# The cost model for feature crosses and latent factors.
_CROSS_SEARCH_BASE_SECONDS = 0.015
_CROSS_SEARCH_SECONDS_PER_ROW = 4e-6
_CROSS_LOOKUP_SECONDS = 8e-8  # to look up one cross for one row
_FACTORISE_SECONDS_PER_ROW = 6e-6


@dataclass(frozen=True)
class DatasetStats:
    task: Task
    loss: Any  # the training loss, on the target as the link transforms it
    max_train_rows: int  # training rows of the largest fold
    min_train_rows: int  # of the smallest fold, which in time order has far fewer
    held_out_row_count: int  # of one fold
    numeric_column_count: int  # including the calendar parts of dates
    level_counts: tuple[int, ...]  # one for each category
    text_column_count: int
    characters_per_row: float  # the mean length of all the text in a row
    non_median_value_share: float  # the share of numbers that differ from their column's median
    has_skewed_target: bool  # if so, a log target is worth trying
    has_positive_target: bool  # every target value is above zero
    has_extreme_skew: bool  # so skewed that a linear model needs a log target
    monotonic_sign_by_column: dict[int, int]  # each constraint's direction, by column position
    text_encoder: PretrainedEncoder | None = None

    @classmethod
    def from_rows(
        cls,
        rows: Rows,
        targets: Targets,
        task: Task,
        loss: Any,
        sizes: tuple[int, int, int],
        monotonic: dict[int, int],
    ) -> "DatasetStats":
        sample = rows[evenly_spaced_slice(len(rows), _TEXT_AND_SPARSITY_SAMPLE_ROWS)]
        texts = rows.column_positions("text")
        numbers = sample.values[:, rows.column_positions("number", "date")]
        return cls(
            task,
            task.rescale_loss(loss, targets),
            *sizes,
            numeric_column_count=numbers.shape[1]
            + _COLUMNS_PER_DATE * min(len(rows.column_positions("date")), MAX_DATES_WITH_PARTS),
            level_counts=tuple(
                len(rows.columns[j].levels) for j in rows.column_positions("category")
            ),
            text_column_count=len(texts),
            characters_per_row=sum(len(text) for j in texts for text in sample.text_column(j))
            / len(sample),
            non_median_value_share=float((numbers != np.median(numbers, axis=0)).mean())
            if numbers.size
            else 1.0,
            has_skewed_target=(skewed := task.should_try_log_target(targets.y, loss)),
            has_positive_target=bool(targets.y.min() > 0),
            has_extreme_skew=skewed
            and bool(targets.y.mean() > _EXTREME_MEAN_TO_MEDIAN_RATIO * np.median(targets.y) > 0),
            monotonic_sign_by_column=monotonic,
        )

    @property
    def has_many_classes(self) -> bool:
        return self.task.output_count > _MANY_CLASSES_THRESHOLD

    @property
    def ordinal_encoded_width(self) -> int:
        """The number of encoded columns when each category takes one column."""
        return self.numeric_column_count + len(self.level_counts) + self._encoded_text_width

    @property
    def one_hot_width(self) -> int:
        """The number of encoded columns when categories are one-hot encoded."""
        one_hot = sum(min(count, OneHot.most) for count in self.level_counts)
        return self.numeric_column_count + one_hot + self._encoded_text_width

    @property
    def _encoded_text_width(self) -> int:
        return self.text_column_count * (
            _COLUMNS_PER_TEXT + _TEXT_VECTOR_COMPONENTS * (self.text_encoder is not None)
        )

    @property
    def smooth_loss(self) -> Any:
        """The loss, or a smooth substitute if the loss has no curvature for Newton's method."""
        return (
            self.loss.smoothed()
            if hasattr(self.loss, "smoothed")
            else with_usable_curvature(self.loss)
        )

    def encoding_seconds(self, width: int) -> float:
        """Estimate the seconds to encode one fold into `width` dense columns."""
        return _ENCODE_BASE_SECONDS + (self.max_train_rows + self.held_out_row_count) * (
            _ENCODE_SECONDS_PER_CELL * width + _ENCODE_SECONDS_PER_CHAR * self.characters_per_row
        )

    def log_target_options(self) -> tuple[bool, ...]:
        return (True, False) if self.has_skewed_target else (False,)

    def dense_text_steps(self) -> list[Step]:
        return (
            [DenseText(), *self.text_vector_steps(_TEXT_VECTOR_COMPONENTS)]
            if self.text_column_count
            else []
        )

    def text_vector_steps(self, components: int) -> list[Step]:
        return [TextVectors(self.text_encoder, components)] if self.text_encoder else []

    def category_encoding_steps(self) -> list[Step]:
        """Return steps for one-hot columns, plus target means for categories with many levels."""
        many = any(count >= HIGH_CARDINALITY_LEVELS for count in self.level_counts)
        return [OneHot(), TargetEncoder(HIGH_CARDINALITY_LEVELS)] if many else [OneHot()]

    @property
    def has_identifier_pair(self) -> bool:
        """Whether at least two categories have enough levels for matrix factorisation."""
        return sum(count >= MIN_IDENTIFIER_LEVELS for count in self.level_counts) > 1

    def feature_cross_steps(self, crosses: int) -> list[Step]:
        """Return steps for up to `crosses` feature crosses, plus latent factors if there is a pair
        of identifiers. There are no steps if `crosses` is 0."""
        return [Crosses(crosses), *[LatentFactors()] * self.has_identifier_pair] if crosses else []

    def cross_column_count(self, crosses: int) -> int:
        return crosses * (1 + min(self.task.output_count, MAX_ENCODED_CLASSES))

    def cross_fit_seconds(self, crosses: int) -> float:
        screened = min(self.max_train_rows, MAX_CROSS_SCREENING_ROWS) * min(
            self.task.output_count, 2
        )
        a_row = (
            _CROSS_LOOKUP_SECONDS * crosses + _FACTORISE_SECONDS_PER_ROW * self.has_identifier_pair
        )
        return (
            _CROSS_SEARCH_BASE_SECONDS
            + _CROSS_SEARCH_SECONDS_PER_ROW * screened
            + a_row * self.max_train_rows
            if crosses
            else 0.0
        )

    def cross_predict_seconds(self, crosses: int) -> float:
        return _CROSS_LOOKUP_SECONDS * crosses
