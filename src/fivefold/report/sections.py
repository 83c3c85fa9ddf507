"""The part of a model's page that each task words and draws for itself."""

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
    """The model against doing without it, by a measure that needs no glossary."""

    measure: str  # follows `ours`
    ours: str
    theirs: str
    without: str  # what one would do with no model
    clause: Markup  # completes "On the test rows, "
    ahead: bool
    interval: str = ""

    @property
    def brief(self) -> str:
        return f"{self.ours} {self.measure}, against {self.theirs} without the model"


class Sections(ABC):
    """What a model's page says and draws for its task. No other part of the page asks which."""

    limits: tuple[float, float]  # of a prediction
    error_heading: str  # over the figures of the worst rows
    segment_heading: str  # over the mean errors of the weak segments
    higher_is_better: bool  # by the measure of its comparison
    names: Sequence[str]  # of the classes, by the index that the evidence uses

    def __init__(self, summary: Summary, evidence: Evidence, readers: Mapping[str, Reader]) -> None:
        self.summary, self.evidence, self._readers = summary, evidence, readers
        self.seen: Any = evidence.performance

    @abstractmethod
    def aim(self) -> Markup:
        """Completes "this model predicts"."""

    @abstractmethod
    def answer_name(self) -> str:
        """What the model gives for a row, for an axis."""

    @abstractmethod
    def subject(self, k: int | None) -> str:
        """The same, to open a sentence. Of many outputs, `k` is one."""

    @abstractmethod
    def size(self, value: float | None) -> str:
        """A prediction, or a mean error."""

    @abstractmethod
    def erring(self, error: float) -> str:
        """A mean error as a clause."""

    @abstractmethod
    def comparison(self) -> Comparison | None:
        """None if there is nothing to compare."""

    @abstractmethod
    def blind_spots(self) -> str:
        """A weakness that lies in the target, which no segment of the columns would show."""

    @abstractmethod
    def figures(self) -> list[Markup]:
        """Of how it does on rows that it never saw."""

    @abstractmethod
    def mistake(self, actual: Any, predicted: Any, size: float) -> tuple[str, str, str]:
        """The cells of one of the worst rows."""

    def amount(self, column: str, value: float | None, figures: int = 3) -> str:
        """A column's value, in its own unit."""
        return amount(self._readers[column], column, value, figures)

    def unit_ticks(self, ticks: Any, column: str) -> None:
        """Along an axis of a column's values, once they are drawn."""
        unit_ticks(ticks, self._readers[column], column)

    def prediction_ticks(self, ticks: Any) -> None:
        """Along an axis of predictions, which for classes are probabilities."""
        if self.names:
            plain_ticks(ticks)
        else:
            self.unit_ticks(ticks, self.summary.target)

    def _tested(self, metric: str) -> tuple[float, float] | None:
        """The model's test score, and the constant's."""
        test = self.summary.test
        return test and (test["scores"][metric]["value"], test["constant"][metric])

    def _compared(
        self, measure: str, without: str, clause: str, scores: Any, metric: str = "", *more: str
    ) -> Comparison:
        """`clause` has places for the two `scores`, and then for `more`."""
        ours, theirs = map(self.size, scores)
        ends = self.summary.test and self.summary.test["scores"].get(metric)
        interval = f"{self.size(ends['low'])} to {self.size(ends['high'])}" if ends else ""
        ahead = scores[0] > scores[1] if self.higher_is_better else scores[0] < scores[1]
        said = marked(clause, ours, theirs, *more)
        return Comparison(measure, ours, theirs, without, said, ahead, interval)
