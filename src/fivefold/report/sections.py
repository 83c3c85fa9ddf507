"""What a model's page says and draws for each task."""

from typing import Any

from markupsafe import Markup

from fivefold.diagnosis.phrases import LOPSIDED
from fivefold.errors import printable
from fivefold.report import performance_figures
from fivefold.report.decision_figures import cost_figure, ranking_figures
from fivefold.report.style import number, percent, short


class Sections:
    """For a number. The other tasks replace each part."""

    probabilities = False  # whether predictions lie from 0 to 1
    error_heading = "Off by"

    def __init__(self, summary: dict[str, Any]) -> None:
        self.summary, self.names = summary, list[str]()

    def aim(self) -> Markup:
        """Completes "this model predicts"."""
        return Markup("the value of <b>{}</b>").format(printable(self.summary["target"]))

    def answer_name(self) -> str:
        """What the model gives for a row."""
        return f"predicted {short(self.summary['target'], 22)}"

    def against_a_guess(self, scores: dict[str, Any], guess: dict[str, float]) -> str:
        ours, theirs = number(scores["mae"]["value"]), number(guess["mae"])
        return f"it is off by {ours} on average; a constant guess is off by {theirs}."

    def figures(self, seen: Any) -> list[Markup]:
        test = self.summary["test"]
        rows = test["rows"] if test else self.summary["training_rows"]
        return performance_figures.number_figures(seen, rows)

    def mistake(self, actual: Any, predicted: Any, size: float) -> tuple[str, str, str]:
        return number(actual), number(predicted), number(size)


class ClassSections(Sections):
    probabilities = True
    error_heading = "Chance given to actual"

    def __init__(self, summary: dict[str, Any]) -> None:
        """`names` go by the index that the evidence uses: a positive class comes last."""
        labels = sorted(summary["classes"], key=lambda label: label == summary["positive"])
        self.summary, self.names = summary, [str(label) for label in labels]

    def aim(self) -> Markup:
        target = printable(self.summary["target"])
        return Markup("<b>{}</b>, one of {:,} classes").format(target, len(self.names))

    def answer_name(self) -> str:
        return "probability"

    def against_a_guess(self, scores: dict[str, Any], guess: dict[str, float]) -> str:
        if guess["accuracy"] >= LOPSIDED:
            return self.on_rare_classes(scores, guess)
        ours, theirs = percent(scores["accuracy"]["value"]), percent(guess["accuracy"])
        return f"it gets {ours} right, where a constant guess gets {theirs}."

    def on_rare_classes(self, scores: dict[str, Any], guess: dict[str, float]) -> str:
        """In place of accuracy, which flatters any model when one class has nearly every row."""
        ours, theirs = scores["balanced_accuracy"]["value"], guess["balanced_accuracy"]
        return (
            f"it finds {percent(ours)} of a class's rows, on average over the classes; "
            f"a constant guess finds {percent(theirs)}."
        )

    def figures(self, seen: Any) -> list[Markup]:
        return performance_figures.multiclass_figures(seen, self.names)

    def mistake(self, actual: Any, predicted: Any, size: float) -> tuple[str, str, str]:
        return self.names[actual], self.names[predicted], percent(size)


class BinarySections(ClassSections):
    def aim(self) -> Markup:
        target, positive = printable(self.summary["target"]), printable(self.names[1])
        return Markup("whether <b>{}</b> is “{}”").format(target, positive)

    def answer_name(self) -> str:
        return f"probability of {short(self.names[1], 18)}"

    def against_a_guess(self, scores: dict[str, Any], guess: dict[str, float]) -> str:
        text = super().against_a_guess(scores, guess)
        if scores["auc"]["value"] is None:
            return text
        if recall := scores["recall"]["value"]:
            return (
                f"{text} It finds {percent(recall)} of the “{self.names[1]}” rows, "
                f"and {percent(scores['precision']['value'])} of the rows it flags are right."
            )
        return f"{text} It finds none of the “{self.names[1]}” rows."

    def on_rare_classes(self, scores: dict[str, Any], guess: dict[str, float]) -> str:
        if (auc := scores["auc"]["value"]) is None:
            return "only one class occurs, so the test says little."
        return (
            f"it ranks a row of “{self.names[1]}” above one of “{self.names[0]}” {percent(auc)} "
            "of the time, where chance does so half the time."
        )

    def figures(self, seen: Any) -> list[Markup]:
        summary, names, [tally] = self.summary, self.names, seen.rankings
        threshold = summary.get("scored_threshold", summary["threshold"])
        *usual, last = performance_figures.binary_figures(seen, names, threshold)
        usual += ranking_figures(tally, names[1])
        if costs := summary.get("costs"):
            usual.append(cost_figure(tally, names[1], costs[names[0]], costs[names[1]]))
        return [*usual, last]


def sections_for(summary: dict[str, Any]) -> Sections:
    kinds = {"regression": Sections, "multiclass": ClassSections, "binary": BinarySections}
    return kinds[summary["task"]](summary)
