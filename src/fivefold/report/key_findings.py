"""The key findings about a model, and the report's first paragraph, which states them."""

from functools import cached_property, partial

from markupsafe import Markup

from fivefold.diagnosis import phrases
from fivefold.diagnosis.segments import Condition
from fivefold.report import wording
from fivefold.report.cautions import cautions_from_warnings
from fivefold.report.drivers import Driver, describe_drivers, top_drivers
from fivefold.report.page import format_html
from fivefold.report.sections import TaskSections
from fivefold.report.style import format_number, format_percent, truncate
from fivefold.report.value_formats import format_significant_digits, quoted

_MAX_DRIVERS_NAMED = 3
_MAX_CAUTIONS_NAMED = 2
_SEGMENT_BOUND_DIGITS = 12  # a segment's bounds are rounded already
_PLAIN_LANGUAGE_METRICS = "mae", "accuracy", "cost"  # the paragraph states these anyway


class KeyFindings:
    """A model's main findings in plain words, for a reader who will read only the first paragraph.

    The report's later sections list them in full.
    """

    def __init__(self, sections: TaskSections) -> None:
        summary, evidence = sections.summary, sections.evidence
        self.summary, self.evidence, self.sections = summary, evidence, sections
        self.comparison = self.sections.baseline_comparison()
        self.drivers = top_drivers(evidence, self.sections)
        self.cautions = cautions_from_warnings(summary.warnings)
        self.no_signal = summary.warns_of("no_signal")

    @cached_property
    def opening_paragraph(self) -> Markup:
        sentences = [
            format_html("This model predicts {}.", self._target_noun_phrase()),
            self._score_sentence(),
            *self._chosen_metric_sentences(),
            *self._worse_time_or_group_sentences(),
            phrases.describe_guessed_split(self.summary.split),
            self.sections.describe_blind_spots(),
            *self._quantile_coverage_sentences(),
            *self.serious_warning_sentences,
            "" if self.no_signal else describe_drivers(self._top_drivers()),
            self._weakest_segment_sentence(),
        ]
        return Markup(" ").join(filter(None, sentences))

    def describe_condition(self, condition: Condition) -> Markup:
        """Words a segment's condition so that it can follow "where", as in "age is under 30"."""
        name, kind = condition.column, condition.kind
        column = format_html("<b>{}</b>", truncate(name, 60))
        if kind in ("level", "missing"):
            return format_html(
                "{} is {}", column, quoted(condition.level) if kind == "level" else kind
            )
        format_bound = (
            format_significant_digits
            if kind == "text"
            else partial(self.sections.format_column_value, name)
        )
        low, high = (
            None if end is None else format_bound(end, _SEGMENT_BOUND_DIGITS)
            for end in (condition.low, condition.high)
        )
        above, below = (
            ("{} or later", "before {}") if kind == "date" else ("at least {}", "under {}")
        )
        ends = [above.format(low)] if low else []
        ends += [below.format(high)] if high else []
        long = " characters long" * (kind == "text")
        return format_html("{} is {}{}", column, " and ".join(ends), long)

    def _target_noun_phrase(self) -> Markup:
        cut_offs = self.summary.cut_offs
        return (
            format_html("<b>{}</b>", cut_offs["target"])
            if cut_offs
            else self.sections.target_noun_phrase()
        )

    def _score_sentence(self) -> Markup:
        if test := self.summary.test:
            later = "later " * (
                bool(self.summary.split_column("time")) and "test" not in self.summary.options
            )
            rows = f"On {test['rows']:,} {later}test rows that it never saw"
        else:
            rows = "No rows were set aside for a test. "
            rows += "In cross-validation, which is a little optimistic"
        if self.comparison is not None:
            return format_html("{}, {}", rows, self.comparison.model_versus_baseline_clause)
        metric = wording.metric_name(self.summary.metric)
        return format_html(
            "{}, its {} is {}.", rows, metric, format_number(self.summary.estimate["value"])
        )

    def _chosen_metric_sentences(self) -> list[Markup]:
        """Returns sentences on the cost of mistakes, and on the metric that the search optimised.

        The metric is stated if the user chose it, or if the plain measure alone would make a useful
        model look useless.
        """
        summary, sentences = self.summary, []
        if (test := summary.test) is None:
            return []
        scores, guess, metric = test["scores"], test["constant"], summary.metric
        if "cost" in scores and summary.costs:
            cost = "Its mistakes cost <b>{}</b> a row, against <b>{}</b> for the best fixed answer."
            sentences.append(
                format_html(
                    cost,
                    format_significant_digits(scores["cost"]["value"]),
                    format_significant_digits(guess["cost"]),
                )
            )
        chosen = (
            summary.options.keys() & {"metric", "loss"} and metric not in _PLAIN_LANGUAGE_METRICS
        )
        hidden = not (
            self.comparison and self.comparison.beats_baseline
        ) and wording.describe_lead_over_constant(summary)
        if (chosen or (hidden and not sentences)) and scores[metric]["value"] is not None:
            text = "By {}, the measure used to choose it, it scores <b>{}</b> "
            text += "against <b>{}</b> for a constant guess"
            both = (
                format_significant_digits(scores[metric]["value"]),
                format_significant_digits(guess[metric]),
            )
            name, better = wording.metric_name(metric), wording.better_direction(summary)
            sentences.append(format_html(text + "; {} is better.", name, *both, better))
        return sentences

    def _worse_time_or_group_sentences(self) -> list[Markup]:
        """Returns a sentence for each scenario (later rows, new groups) with a worse score.

        Those sentences use the chosen metric, so the usual score by that metric comes first.
        """
        summary, name = self.summary, wording.metric_name(self.summary.metric)
        worse = [scenario for scenario in summary.other_uses if scenario["worse"]]
        sentences = [
            phrases.describe_worse_time_or_group_score(
                scenario, summary.metric, format_number, name
            )
            for scenario in worse
        ]
        usual = format_html(
            "Its {} on those rows is <b>{}</b>.", name, format_number(summary.score["value"])
        )
        return [
            *[usual] * bool(worse),
            *(format_html("<strong>{}</strong>", one) for one in sentences),
        ]

    def _quantile_coverage_sentences(self) -> list[str]:
        """Returns a sentence on the coverage of the outer quantiles, if there are quantiles."""
        if not (quantiles := self.summary.quantiles):
            return []
        low, high = min(quantiles, key=float), max(quantiles, key=float)
        inside = quantiles[high]["below"] - quantiles[low]["below"] * (low != high)
        if test := self.summary.test:
            inside = test["scores"]["coverage"]["value"]
        if low == high:
            what, nominal = f"Its {high} quantile is at or above", float(high)
        else:
            what, nominal = "The range that it gives for a row contains", float(high) - float(low)
        actual, aim = format_percent(inside), format_percent(nominal)
        return [f"{what} the true value {actual} of the time; the aim is {aim}."]

    @property
    def serious_warning_sentences(self) -> list[Markup]:
        """The most serious reasons not to use the model yet, each with the action to take."""
        serious = [(one.title, one.action) for one in self.cautions if one.action]
        if wording.has_no_clear_lead(self.summary) and not self.no_signal:
            serious.append(("The test does not show that it beats a guess", "test on more rows"))
        steps: dict[str, str] = {}
        for title, step in serious:
            steps.setdefault(title, step)
        return [format_html("<strong>{}: {}.</strong>", *one) for one in steps.items()][
            :_MAX_CAUTIONS_NAMED
        ]

    def _top_drivers(self) -> list[Driver]:
        """Returns the drivers for the paragraph.

        A driver whose direction contradicts the raw correlation needs explaining, so it is left to
        the full list unless it is the most important one.
        """
        return [*self.drivers[:1], *(d for d in self.drivers[1:] if not d.opposes_correlation)][
            :_MAX_DRIVERS_NAMED
        ]

    def _weakest_segment_sentence(self) -> Markup | str:
        if not self.evidence.segments:
            looked = self.evidence.segments is not None and not self.no_signal
            return "No single column picks out rows where it does clearly worse." * looked
        worst, sections = self.evidence.segments[0], self.sections
        return format_html(
            "It is weakest where {} ({} of the rows): there {}, against {} elsewhere.",
            self.describe_condition(worst.condition),
            format_percent(worst.share),
            sections.describe_error(worst.error),
            sections.format_prediction(worst.elsewhere),
        )
