"""The interface for the parts of a model's report that each task words and draws for itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from fivefold.diagnosis import Evidence
from fivefold.report.amounts import amount, unit_ticks
from fivefold.report.page import marked
from fivefold.report.style import plain_ticks
from fivefold.summary import Summary
from fivefold.tables.cells import Reader


@dataclass(frozen=True)
class Comparison:
    """The model's score beside a baseline's, by a measure that a lay reader can understand."""

    measure: str  # follows the model's score, as in "average error"
    ours: str
    theirs: str
    without: str  # what one would do with no model, as in "picking at random"
    clause: Markup  # completes "On the test rows, "
    ahead: bool
    interval: str = ""

    @property
    def brief(self) -> str:
        score = f"{self.ours} {self.measure}"
        return f"{score}, against {self.theirs} without the model"


class Sections(ABC):
    """The task-specific text and figures of a model's report. No other part depends on the task."""

    limits: tuple[float, float]
    error_heading: str  # of the error column in the table of the worst rows
    segment_heading: str  # of the error column in the table of weak segments
    higher_is_better: bool  # by the measure of the baseline comparison
    names: Sequence[str]  # in the order of the class indices that the evidence uses

    def __init__(self, summary: Summary, evidence: Evidence, readers: Mapping[str, Reader]) -> None:
        self.summary, self.evidence, self._readers = summary, evidence, readers
        self.seen: Any = evidence.performance

    @abstractmethod
    def aim(self) -> Markup:
        """Returns the words that complete "This model predicts"."""

    @abstractmethod
    def answer_name(self) -> str:
        """Returns an axis label for the model's predictions, such as "probability"."""

    @abstractmethod
    def subject(self, k: int | None) -> str:
        """Names the prediction as a sentence's subject. With several outputs, `k` selects one."""

    @abstractmethod
    def size(self, value: float | None) -> str:
        """Formats a prediction or a mean error, in the target's unit or as a percentage."""

    @abstractmethod
    def erring(self, error: float) -> str:
        """Words a mean error as a clause, such as "it is off by 3 on average"."""

    @abstractmethod
    def comparison(self) -> Comparison | None:
        """Compares the model with a baseline. Returns None if there are no scores to compare."""

    @abstractmethod
    def blind_spots(self) -> str:
        """Describes a weakness that no weak segment shows, such as a class never predicted."""

    @abstractmethod
    def figures(self) -> list[Markup]:
        """Returns the figures of the model's performance on rows that it was not trained on."""

    @abstractmethod
    def mistake(self, actual: Any, predicted: Any, size: float) -> tuple[str, str, str]:
        """Formats the actual value, prediction and error for the table of the worst rows."""

    def amount(self, column: str, value: float | None, figures: int = 3) -> str:
        """Formats a column's value in that column's unit."""
        return amount(self._readers[column], column, value, figures)

    def unit_ticks(self, ticks: Any, column: str) -> None:
        """Labels an axis in a column's unit. Call this after the values are drawn."""
        unit_ticks(ticks, self._readers[column], column)

    def prediction_ticks(self, ticks: Any) -> None:
        """Labels an axis of predictions: in the target's unit, or as probabilities for classes."""
        if self.names:
            plain_ticks(ticks)
        else:
            self.unit_ticks(ticks, self.summary.target)

    def _tested(self, metric: str) -> tuple[float, float] | None:
        """Returns the model's and the constant guess's test scores, or None without a test."""
        test = self.summary.test
        return test and (test["scores"][metric]["value"], test["constant"][metric])

    def _compared(
        self, measure: str, without: str, clause: str, scores: Any, metric: str = "", *more: str
    ) -> Comparison:
        """Builds a comparison. `clause` has placeholders for the two `scores`, then `more`."""
        ours, theirs = map(self.size, scores)
        ends = self.summary.test and self.summary.test["scores"].get(metric)
        interval = " to ".join(map(self.size, (ends["low"], ends["high"]))) if ends else ""
        ahead = scores[0] > scores[1] if self.higher_is_better else scores[0] < scores[1]
        said = marked(clause, ours, theirs, *more)
        return Comparison(measure, ours, theirs, without, said, ahead, interval)
