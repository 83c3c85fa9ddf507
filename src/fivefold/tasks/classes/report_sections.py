"""The text and figures of the report that are specific to classification."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from markupsafe import Markup

from fivefold.diagnosis import Evidence
from fivefold.diagnosis.phrases import IMBALANCED_MAJORITY_SHARE, join_words
from fivefold.report.page import format_html
from fivefold.report.sections import BaselineComparison, TaskSections
from fivefold.report.style import format_number, format_percent, truncate
from fivefold.report.value_formats import quoted
from fivefold.summary import Summary
from fivefold.tables.cells import CellReader
from fivefold.tasks.classes.decision_figures import (
    TOP_ROW_SHARE,
    cost_figure,
    cumulative_gains,
    gains_and_lift_figures,
)
from fivefold.tasks.classes.figures import binary_figures, multiclass_figures

# Classes that are never predicted are mentioned if they have this many rows in all.
_MIN_NEVER_PREDICTED_ROWS = 10
_MAX_CLASSES_NAMED = 4  # more such classes are counted, not named


class ClassSections(TaskSections):
    possible_prediction_range, comparison_higher_is_better = (0.0, 1.0), True
    worst_rows_error_heading, segment_error_heading = "Chance given to actual", "Wrong"

    def __init__(
        self, summary: Summary, evidence: Evidence, readers: Mapping[str, CellReader]
    ) -> None:
        """Orders the class names as the evidence indexes them, with a positive class last."""
        super().__init__(summary, evidence, readers)
        labels = sorted(summary.classes or (), key=lambda label: label == summary.positive)
        self.class_names, seen = [str(label) for label in labels], self.performance
        self._actual_counts, self._predicted_counts, self._correct_counts = (
            np.bincount(classes, counts, len(labels))
            for classes, counts in [
                (seen.actual, seen.counts),
                (seen.predicted, seen.counts),
                (seen.actual, seen.counts * (seen.actual == seen.predicted)),
            ]
        )

    def target_noun_phrase(self) -> Markup:
        return format_html(
            "<b>{}</b>, one of {:,} classes", self.summary.target, len(self.class_names)
        )

    def prediction_axis_label(self) -> str:
        return "probability"

    def sentence_subject(self, k: int | None) -> str:
        return f"The chance of {self._quoted_class_name(-1 if k is None else k)}"

    def format_prediction(self, value: float | None) -> str:
        return format_number(value) if value is None else format_percent(value)

    def describe_error(self, error: float) -> str:
        return f"it gets {format_percent(error)} wrong"

    def baseline_comparison(self) -> BaselineComparison:
        every = self._actual_counts.sum()
        scores = self._test_and_constant_scores("accuracy") or (
            self._correct_counts.sum() / every,
            self._actual_counts.max() / every,
        )
        if scores[1] >= IMBALANCED_MAJORITY_SHARE and np.count_nonzero(self._actual_counts) > 1:
            return self._imbalanced_comparison()
        clause = "it gets <b>{}</b> right. Always giving the commonest answer gets <b>{}</b>."
        return self._build_comparison(
            "of rows right", "giving the commonest answer", clause, scores, "accuracy"
        )

    def _imbalanced_comparison(self) -> BaselineComparison:
        """Compares by balanced accuracy, because accuracy flatters any model when one class has
        nearly every row."""
        present, metric = self._actual_counts > 0, "balanced_accuracy"
        found = self._correct_counts[present] / self._actual_counts[present]
        scores = self._test_and_constant_scores(metric) or (found.mean(), 1 / len(found))
        clause = (
            "it finds <b>{}</b> of a class's rows, on average over the classes. "
            "Always giving one answer finds <b>{}</b>."
        )
        return self._build_comparison(
            "of each class found", "giving one answer", clause, scores, metric
        )

    def describe_blind_spots(self) -> str:
        """A sentence about classes that are never predicted. With two classes there is none, as the
        comparison already says so."""
        never = np.flatnonzero((self._actual_counts > 0) & (self._predicted_counts == 0))
        if (
            len(self.class_names) == 2
            or self._actual_counts[never].sum() < _MIN_NEVER_PREDICTED_ROWS
        ):
            return ""
        names = [quoted(self.class_names[k]) for k in never.tolist()]
        which = (
            join_words(names, " or ")
            if len(names) <= _MAX_CLASSES_NAMED
            else f"{len(names):,} of the classes"
        )
        share = format_percent(self._actual_counts[never].sum() / self._actual_counts.sum())
        return f"It never predicted {which}, the true answer for {share} of these rows."

    def performance_figures(self) -> list[Markup]:
        return multiclass_figures(self.performance, self.class_names)

    def format_actual_predicted_and_error(
        self, actual: Any, predicted: Any, size: float
    ) -> tuple[str, str, str]:
        return self.class_names[actual], self.class_names[predicted], format_percent(size)

    def _quoted_class_name(self, k: int) -> str:
        """The quoted name of class k. A label that is not text, such as 1, is prefixed with the
        target's name."""
        bare = not any(isinstance(label, str) for label in self.summary.classes or ())
        name = self.class_names[k]
        return quoted(f"{truncate(self.summary.target, 28)} = {name}" if bare else name)


class BinarySections(ClassSections):
    def target_noun_phrase(self) -> Markup:
        return format_html("whether <b>{}</b> is “{}”", self.summary.target, self.class_names[1])

    def prediction_axis_label(self) -> str:
        return f"probability of {truncate(self.class_names[1], 18)}"

    def baseline_comparison(self) -> BaselineComparison:
        usual, name = super().baseline_comparison(), self._quoted_class_name(1)
        if not self._actual_counts.all():
            flags = "Only one class occurs in these rows, so that says little."
        elif not self._correct_counts[1]:
            flags = f"It flags none of the {name} rows."
        else:
            recall = self._correct_counts[1] / self._actual_counts[1]
            precision = self._correct_counts[1] / self._predicted_counts[1]
            flags = (
                f"The model flags {format_percent(recall)} of the {name} rows, and "
                f"{format_percent(precision)} of its flags are right."
            )
        return replace(
            usual,
            model_versus_baseline_clause=format_html(
                "{} {}", usual.model_versus_baseline_clause, flags
            ),
        )

    def _imbalanced_comparison(self) -> BaselineComparison:
        [bins], rare = self.performance.rankings, int(self._actual_counts.argmin())
        if not rare:
            bins = replace(bins, truth=1 - bins.truth, probabilities=1 - bins.probabilities)
        clause = (
            "the {1} of rows that it ranks likeliest hold <b>{0}</b> of all the {2} rows. "
            "Picking at random finds <b>{1}</b>."
        )
        measure = f"found in the likeliest {TOP_ROW_SHARE:.0%}"
        scores = (float(cumulative_gains(bins, TOP_ROW_SHARE)), TOP_ROW_SHARE)
        return self._build_comparison(
            measure, "picking at random", clause, scores, "", self._quoted_class_name(rare)
        )

    def performance_figures(self) -> list[Markup]:
        summary, names, [bins] = self.summary, self.class_names, self.performance.rankings
        threshold = summary.threshold_of_reported_metrics
        figures = binary_figures(self.performance, names, threshold)
        figures += gains_and_lift_figures(bins, names[1])
        if costs := summary.costs:
            figures.append(cost_figure(bins, names[1], costs[names[0]], costs[names[1]]))
        return figures
