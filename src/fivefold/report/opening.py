"""The key findings about a model, and the report's first paragraph, which states them."""

from functools import cached_property, partial

from markupsafe import Markup

from fivefold.diagnosis import phrases
from fivefold.diagnosis.segments import Condition
from fivefold.report import wording
from fivefold.report.amounts import quoted, rounded
from fivefold.report.cautions import cautions_of
from fivefold.report.drivers import Driver, drivers_of, told_together
from fivefold.report.page import marked
from fivefold.report.sections import Sections
from fivefold.report.style import number, percent, short

_DRIVERS = 3
_CAUTIONS = 2
_EXACT = 12  # a segment's bounds are rounded already
_SAID_PLAINLY = "mae", "accuracy", "cost"  # the paragraph states these anyway


class Opening:
    """A model's main findings in plain words, for a reader who will read only the first paragraph.

    The report's later sections list them in full.
    """

    def __init__(self, sections: Sections) -> None:
        summary, evidence = sections.summary, sections.evidence
        self.summary, self.evidence, self.sections = summary, evidence, sections
        self.comparison = self.sections.comparison()
        self.drivers = drivers_of(evidence, self.sections)
        self.cautions = cautions_of(summary.warnings)
        self.no_signal = summary.warns_of("no_signal")

    @cached_property
    def paragraph(self) -> Markup:
        sentences = [
            marked("This model predicts {}.", self._aim()),
            self._how_good(),
            *self._by_the_chosen_measure(),
            *self._other_uses(),
            phrases.how_split(self.summary.split),
            self.sections.blind_spots(),
            *self._range(),
            *self.doubts,
            "" if self.no_signal else told_together(self._leading()),
            self._weakest(),
        ]
        return Markup(" ").join(filter(None, sentences))

    def where(self, condition: Condition) -> Markup:
        """Words a segment's condition so that it can follow "where", as in "age is under 30"."""
        name, kind = condition.column, condition.kind
        column = marked("<b>{}</b>", short(name, 60))
        if kind in ("level", "missing"):
            return marked("{} is {}", column, quoted(condition.level) if kind == "level" else kind)
        said = rounded if kind == "text" else partial(self.sections.amount, name)
        low, high = (
            None if end is None else said(end, _EXACT) for end in (condition.low, condition.high)
        )
        above, below = (
            ("{} or later", "before {}") if kind == "date" else ("at least {}", "under {}")
        )
        ends = [above.format(low)] if low else []
        ends += [below.format(high)] if high else []
        long = " characters long" * (kind == "text")
        return marked("{} is {}{}", column, " and ".join(ends), long)

    def _aim(self) -> Markup:
        made = self.summary.cut_offs
        return marked("<b>{}</b>", made["target"]) if made else self.sections.aim()

    def _how_good(self) -> Markup:
        if test := self.summary.test:
            later = "later " * (
                bool(self.summary.split_by("time")) and "test" not in self.summary.options
            )
            rows = f"On {test['rows']:,} {later}test rows that it never saw"
        else:
            rows = "No rows were set aside for a test. "
            rows += "In cross-validation, which is a little optimistic"
        if self.comparison is not None:
            return marked("{}, {}", rows, self.comparison.clause)
        metric = wording.metric_name(self.summary.metric)
        return marked("{}, its {} is {}.", rows, metric, number(self.summary.estimate["value"]))

    def _by_the_chosen_measure(self) -> list[Markup]:
        """Returns sentences on the cost of mistakes, and on the metric that the search optimised.

        The metric is stated if the user chose it, or if the plain measure alone would make a useful
        model look useless.
        """
        summary, said = self.summary, []
        if (test := summary.test) is None:
            return []
        scores, guess, metric = test["scores"], test["constant"], summary.metric
        if "cost" in scores and summary.costs:
            cost = "Its mistakes cost <b>{}</b> a row, against <b>{}</b> for the best fixed answer."
            said.append(marked(cost, rounded(scores["cost"]["value"]), rounded(guess["cost"])))
        chosen = summary.options.keys() & {"metric", "loss"} and metric not in _SAID_PLAINLY
        hidden = not (self.comparison and self.comparison.ahead) and wording.lead(summary)
        if (chosen or (hidden and not said)) and scores[metric]["value"] is not None:
            text = "By {}, the measure used to choose it, it scores <b>{}</b> "
            text += "against <b>{}</b> for a constant guess"
            both = rounded(scores[metric]["value"]), rounded(guess[metric])
            name, better = wording.metric_name(metric), wording.better(summary)
            said.append(marked(text + "; {} is better.", name, *both, better))
        return said

    def _other_uses(self) -> list[Markup]:
        """Returns a sentence for each scenario (later rows, new groups) with a worse score.

        Those sentences use the chosen metric, so the usual score by that metric comes first.
        """
        summary, name = self.summary, wording.metric_name(self.summary.metric)
        worse = [use for use in summary.other_uses if use["worse"]]
        said = [phrases.other_use(use, summary.metric, number, name) for use in worse]
        own = marked("Its {} on those rows is <b>{}</b>.", name, number(summary.score["value"]))
        return [*[own] * bool(worse), *(marked("<strong>{}</strong>", one) for one in said)]

    def _range(self) -> list[str]:
        """Returns a sentence on the coverage of the outer quantiles, if there are quantiles."""
        if not (found := self.summary.quantiles):
            return []
        low, high = min(found, key=float), max(found, key=float)
        inside = found[high]["below"] - found[low]["below"] * (low != high)
        if test := self.summary.test:
            inside = test["scores"]["coverage"]["value"]
        if low == high:
            what, meant = f"Its {high} quantile is at or above", float(high)
        else:
            what, meant = "The range that it gives for a row contains", float(high) - float(low)
        actual, aim = percent(inside), percent(meant)
        return [f"{what} the true value {actual} of the time; the aim is {aim}."]

    @property
    def doubts(self) -> list[Markup]:
        """The most serious reasons not to use the model yet, each with the action to take."""
        grave = [(one.title, one.step) for one in self.cautions if one.step]
        if wording.in_doubt(self.summary) and not self.no_signal:
            grave.append(("The test does not show that it beats a guess", "test on more rows"))
        steps: dict[str, str] = {}
        for title, step in grave:
            steps.setdefault(title, step)
        return [marked("<strong>{}: {}.</strong>", *one) for one in steps.items()][:_CAUTIONS]

    def _leading(self) -> list[Driver]:
        """Returns the drivers for the paragraph.

        A driver whose direction contradicts the raw correlation needs explaining, so it is left to
        the full list unless it is the most important one.
        """
        return [*self.drivers[:1], *(d for d in self.drivers[1:] if not d.contrary)][:_DRIVERS]

    def _weakest(self) -> Markup | str:
        if not self.evidence.segments:
            looked = self.evidence.segments is not None and not self.no_signal
            return "No single column picks out rows where it does clearly worse." * looked
        worst, sections = self.evidence.segments[0], self.sections
        return marked(
            "It is weakest where {} ({} of the rows): there {}, against {} elsewhere.",
            self.where(worst.condition),
            percent(worst.share),
            sections.erring(worst.error),
            sections.size(worst.elsewhere),
        )
