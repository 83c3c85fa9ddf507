"""The text and figures of the report that are specific to classification."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from markupsafe import Markup

from fivefold.diagnosis import Evidence
from fivefold.diagnosis.phrases import LOPSIDED
from fivefold.report.amounts import quoted
from fivefold.report.page import joined, marked
from fivefold.report.sections import Comparison, Sections
from fivefold.report.style import number, percent, short
from fivefold.summary import Summary
from fivefold.tables.cells import Reader
from fivefold.tasks.classes.decision_figures import TOP, cost_figure, gains, ranking_figures
from fivefold.tasks.classes.figures import binary_figures, multiclass_figures

# Classes that are never predicted are mentioned if they have this many rows in all.
_WORTH_SAYING = 10
_NAMED = 4  # more such classes are counted, not named


class ClassSections(Sections):
    limits, higher_is_better = (0.0, 1.0), True
    error_heading, segment_heading = "Chance given to actual", "Wrong"

    def __init__(self, summary: Summary, evidence: Evidence, readers: Mapping[str, Reader]) -> None:
        """Orders the class names as the evidence indexes them, with a positive class last."""
        super().__init__(summary, evidence, readers)
        labels = sorted(summary.classes or (), key=lambda label: label == summary.positive)
        self.names, seen = [str(label) for label in labels], self.seen
        self._totals, self._called, self._right = (
            np.bincount(classes, counts, len(labels))
            for classes, counts in [
                (seen.actual, seen.counts),
                (seen.predicted, seen.counts),
                (seen.actual, seen.counts * (seen.actual == seen.predicted)),
            ]
        )

    def aim(self) -> Markup:
        return marked("<b>{}</b>, one of {:,} classes", self.summary.target, len(self.names))

    def answer_name(self) -> str:
        return "probability"

    def subject(self, k: int | None) -> str:
        return f"The chance of {self._name(-1 if k is None else k)}"

    def size(self, value: float | None) -> str:
        return number(value) if value is None else percent(value)

    def erring(self, error: float) -> str:
        return f"it gets {percent(error)} wrong"

    def comparison(self) -> Comparison:
        every = self._totals.sum()
        scores = self._tested("accuracy") or (self._right.sum() / every, self._totals.max() / every)
        if scores[1] >= LOPSIDED and np.count_nonzero(self._totals) > 1:
            return self._on_rare_classes()
        clause = "it gets <b>{}</b> right. Always giving the commonest answer gets <b>{}</b>."
        return self._compared(
            "of rows right", "giving the commonest answer", clause, scores, "accuracy"
        )

    def _on_rare_classes(self) -> Comparison:
        """Compares by balanced accuracy, because accuracy flatters any model when one class has
        nearly every row."""
        present, metric = self._totals > 0, "balanced_accuracy"
        found = self._right[present] / self._totals[present]
        scores = self._tested(metric) or (found.mean(), 1 / len(found))
        clause = (
            "it finds <b>{}</b> of a class's rows, on average over the classes. "
            "Always giving one answer finds <b>{}</b>."
        )
        return self._compared("of each class found", "giving one answer", clause, scores, metric)

    def blind_spots(self) -> str:
        """A sentence about classes that are never predicted. With two classes there is none, as the
        comparison already says so."""
        never = np.flatnonzero((self._totals > 0) & (self._called == 0))
        if len(self.names) == 2 or self._totals[never].sum() < _WORTH_SAYING:
            return ""
        names = [quoted(self.names[k]) for k in never.tolist()]
        which = joined(names, " or ") if len(names) <= _NAMED else f"{len(names):,} of the classes"
        share = percent(self._totals[never].sum() / self._totals.sum())
        return f"It never predicted {which}, the true answer for {share} of these rows."

    def figures(self) -> list[Markup]:
        return multiclass_figures(self.seen, self.names)

    def mistake(self, actual: Any, predicted: Any, size: float) -> tuple[str, str, str]:
        return self.names[actual], self.names[predicted], percent(size)

    def _name(self, k: int) -> str:
        """The quoted name of class k. A label that is not text, such as 1, is prefixed with the
        target's name."""
        bare = not any(isinstance(label, str) for label in self.summary.classes or ())
        name = self.names[k]
        return quoted(f"{short(self.summary.target, 28)} = {name}" if bare else name)


class BinarySections(ClassSections):
    def aim(self) -> Markup:
        return marked("whether <b>{}</b> is “{}”", self.summary.target, self.names[1])

    def answer_name(self) -> str:
        return f"probability of {short(self.names[1], 18)}"

    def comparison(self) -> Comparison:
        usual, name = super().comparison(), self._name(1)
        if not self._totals.all():
            flags = "Only one class occurs in these rows, so that says little."
        elif not self._right[1]:
            flags = f"It flags none of the {name} rows."
        else:
            recall, precision = self._right[1] / self._totals[1], self._right[1] / self._called[1]
            flags = (
                f"The model flags {percent(recall)} of the {name} rows, and "
                f"{percent(precision)} of its flags are right."
            )
        return replace(usual, clause=marked("{} {}", usual.clause, flags))

    def _on_rare_classes(self) -> Comparison:
        [tally], rare = self.seen.rankings, int(self._totals.argmin())
        if not rare:
            tally = replace(tally, truth=1 - tally.truth, probabilities=1 - tally.probabilities)
        clause = (
            "the {1} of rows that it ranks likeliest hold <b>{0}</b> of all the {2} rows. "
            "Picking at random finds <b>{1}</b>."
        )
        measure, scores = f"found in the likeliest {TOP:.0%}", (float(gains(tally, TOP)), TOP)
        return self._compared(measure, "picking at random", clause, scores, "", self._name(rare))

    def figures(self) -> list[Markup]:
        summary, names, [tally] = self.summary, self.names, self.seen.rankings
        threshold = summary.scored_at
        figures = binary_figures(self.seen, names, threshold)
        figures += ranking_figures(tally, names[1])
        if costs := summary.costs:
            figures.append(cost_figure(tally, names[1], costs[names[0]], costs[names[1]]))
        return figures
