"""The interface for the parts of a model's report that each task words and draws for itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from fivefold.diagnosis import Evidence
from fivefold.report.page import format_html
from fivefold.report.style import set_compact_ticks
from fivefold.report.value_formats import format_in_unit, set_unit_ticks
from fivefold.summary import Summary
from fivefold.tables.cells import CellReader


@dataclass(frozen=True)
class BaselineComparison:
    """The model's score beside a baseline's, by a measure that a lay reader can understand."""

    measure_name: str  # follows the model's score, as in "average error"
    model_score_text: str
    baseline_score_text: str
    baseline_name: str  # what one would do with no model, as in "picking at random"
    model_versus_baseline_clause: Markup  # completes "On the test rows, "
    beats_baseline: bool
    model_score_interval_text: str = ""

    @property
    def short_description(self) -> str:
        score = f"{self.model_score_text} {self.measure_name}"
        return f"{score}, against {self.baseline_score_text} without the model"


class TaskSections(ABC):
    """The task-specific text and figures of a model's report. No other part depends on the task."""

    possible_prediction_range: tuple[float, float]
    worst_rows_error_heading: str  # of the error column in the table of the worst rows
    segment_error_heading: str  # of the error column in the table of weak segments
    comparison_higher_is_better: bool  # by the measure of the baseline comparison
    class_names: Sequence[str]  # in the order of the class indices that the evidence uses

    def __init__(
        self, summary: Summary, evidence: Evidence, readers: Mapping[str, CellReader]
    ) -> None:
        self.summary, self.evidence, self._readers = summary, evidence, readers
        self.performance: Any = evidence.performance

    @abstractmethod
    def target_noun_phrase(self) -> Markup:
        """Returns the words that complete "This model predicts"."""

    @abstractmethod
    def prediction_axis_label(self) -> str:
        """Returns an axis label for the model's predictions, such as "probability"."""

    @abstractmethod
    def sentence_subject(self, k: int | None) -> str:
        """Names the prediction as a sentence's subject. With several outputs, `k` selects one."""

    @abstractmethod
    def format_prediction(self, value: float | None) -> str:
        """Formats a prediction or a mean error, in the target's unit or as a percentage."""

    @abstractmethod
    def describe_error(self, error: float) -> str:
        """Words a mean error as a clause, such as "it is off by 3 on average"."""

    @abstractmethod
    def baseline_comparison(self) -> BaselineComparison | None:
        """Compares the model with a baseline. Returns None if there are no scores to compare."""

    @abstractmethod
    def describe_blind_spots(self) -> str:
        """Describes a weakness that no weak segment shows, such as a class never predicted."""

    @abstractmethod
    def performance_figures(self) -> list[Markup]:
        """Returns the figures of the model's performance on rows that it was not trained on."""

    @abstractmethod
    def format_actual_predicted_and_error(
        self, actual: Any, predicted: Any, size: float
    ) -> tuple[str, str, str]:
        """Formats the actual value, prediction and error for the table of the worst rows."""

    def format_column_value(self, column: str, value: float | None, figures: int = 3) -> str:
        """Formats a column's value in that column's unit."""
        return format_in_unit(self._readers[column], column, value, figures)

    def set_column_ticks(self, ticks: Any, column: str) -> None:
        """Labels an axis in a column's unit. Call this after the values are drawn."""
        set_unit_ticks(ticks, self._readers[column], column)

    def set_prediction_ticks(self, ticks: Any) -> None:
        """Labels an axis of predictions: in the target's unit, or as probabilities for classes."""
        if self.class_names:
            set_compact_ticks(ticks)
        else:
            self.set_column_ticks(ticks, self.summary.target)

    def _test_and_constant_scores(self, metric: str) -> tuple[float, float] | None:
        """Returns the model's and the constant guess's test scores, or None without a test."""
        test = self.summary.test
        return test and (test["scores"][metric]["value"], test["constant"][metric])

    def _build_comparison(
        self,
        measure: str,
        baseline_name: str,
        clause: str,
        scores: Any,
        metric: str = "",
        *more: str,
    ) -> BaselineComparison:
        """Builds a comparison. `clause` has placeholders for the two `scores`, then `more`."""
        model_score, baseline_score = map(self.format_prediction, scores)
        ends = self.summary.test and self.summary.test["scores"].get(metric)
        interval = (
            " to ".join(map(self.format_prediction, (ends["low"], ends["high"]))) if ends else ""
        )
        ahead = scores[0] > scores[1] if self.comparison_higher_is_better else scores[0] < scores[1]
        sentence = format_html(clause, model_score, baseline_score, *more)
        return BaselineComparison(
            measure, model_score, baseline_score, baseline_name, sentence, ahead, interval
        )
