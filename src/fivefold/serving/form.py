"""The web form for predicting one row, and the HTML fragment that shows its result."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from fivefold.diagnosis.phrases import join_words
from fivefold.errors import InputError
from fivefold.report.value_formats import format_in_unit
from fivefold.serving import answer_wording
from fivefold.serving.answers import Answerer, ModelAnswerer, parse_request
from fivefold.serving.forecasts import ForecastAnswerer
from fivefold.serving.form_fields import (
    Field,
    model_fields,
    unreadable_cell_message,
    unusual_value_notes,
)
from fivefold.serving.pages import render

_PER_FIELD_WARNING_CODES = "unreadable", "unseen", "lost_level"
_UNMATCHED_KEY_MESSAGE = (
    "The related tables have nothing for this value that the model can use. Check it."
)
_NEW_SERIES_MESSAGE = (
    "The model has not seen this series, so it relies on similar ones. Check the name."
)
_MAX_EMPTY_FIELDS_LISTED = 3
_USUALLY_EMPTY_SHARE = 0.5  # a field that was empty this often in training gets no note


@dataclass
class FormReply:
    answers: list[answer_wording.WordedAnswer] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    field_errors: dict[str, str] = field(default_factory=dict)  # by column; any hides the answers
    field_notes: dict[str, str] = field(default_factory=dict)


class Form(ABC):
    """The form for one model. Like its `Answerer`, a form must be used by one thread at a time."""

    answerer: Answerer
    fields: list[Field]

    @staticmethod
    def for_answerer(answerer: Any) -> "Form":
        return (ModelForm if isinstance(answerer, ModelAnswerer) else ForecastForm)(answerer)

    def html_page(self) -> str:
        return render("form.html", subject=self.answerer.title, fields=self.fields)

    def html_reply(self, body: bytes, log: Callable[[Any, Any], None] | None = None) -> str:
        """Answers a request for one row, as an HTML fragment."""
        names = [one.input_column.name for one in self.fields]
        try:
            if len(rows := parse_request(body, self.answerer.option_schemas)["rows"]) != 1:
                raise InputError("A page shows the answer for one row. For more, accept JSON.")
            reply = self._build_reply(rows[0], json.loads(self.answerer(body, log)))
        except InputError as error:
            named = [name for name in names if repr(name) in str(error)]
            reply = (
                FormReply(field_errors={named[0]: str(error)})
                if len(named) == 1
                else FormReply([], [str(error)])
            )
        if reply.field_errors:
            reply = replace(
                reply,
                answers=[],
                warnings=[f"Please check {join_words(list(reply.field_errors))}."],
            )
        return render("reply.html", reply=reply, names=names)

    @abstractmethod
    def _build_reply(self, row: dict[str, Any], response: dict[str, Any]) -> FormReply:
        """Builds the reply for a row, given the JSON `response` that a program would get for it."""


class ModelForm(Form):
    answerer: ModelAnswerer

    def __init__(self, answerer: ModelAnswerer) -> None:
        self.answerer, self.fields = answerer, model_fields(answerer.model, answerer.input_columns)

    def _build_reply(self, row: dict[str, Any], response: dict[str, Any]) -> FormReply:
        model, fields = self.answerer.model, {one.input_column.name: one for one in self.fields}
        read, notices, unmatched = self.answerer.parse_row_and_list_problems(row)
        unread = (name for one in notices if one.code == "unreadable" for name in one.columns)
        errors = {
            name: unreadable_cell_message(fields[name], row.get(name))
            for name in unread
            if name in fields
        }
        given = {name for name in fields if row.get(name) is not None}
        notes = {
            name: text for name, text in unusual_value_notes(model, read).items() if name in given
        }
        notes |= dict.fromkeys(unmatched, _UNMATCHED_KEY_MESSAGE)
        messages = [one.message for one in notices if one.code not in _PER_FIELD_WARNING_CODES]
        if notes:
            messages.append(f"The answer is less sure than usual: see {join_words(list(notes))}.")
        shares = model._pipeline.schema.absence.shares
        if empty := [
            n for n in fields if row.get(n) is None and shares.get(n, 0) < _USUALLY_EMPTY_SHARE
        ]:
            others = [f"{len(empty) - _MAX_EMPTY_FIELDS_LISTED:,} more"] * (
                len(empty) > _MAX_EMPTY_FIELDS_LISTED
            )
            messages.append(
                "Left empty, and so taken as unknown: "
                f"{join_words(empty[:_MAX_EMPTY_FIELDS_LISTED] + others)}."
            )
        notes |= {
            name: "Empty, so taken as unknown." for name in empty if fields[name].initially_visible
        }
        return FormReply(
            [answer_wording.describe_prediction(one, read) for one in model._fitted],
            messages,
            errors,
            notes,
        )


class ForecastForm(Form):
    answerer: ForecastAnswerer

    def __init__(self, answerer: ForecastAnswerer) -> None:
        self.answerer, source = answerer, answerer.forecaster._source
        self._series_reader, self.fields = source.reader, []
        names = answerer.forecaster._history.names
        named = [n for j, n in enumerate(source.reader.series) if all(own[j] for own in names)]
        for one in map(Field.from_input_column, answerer.input_columns):
            name = one.input_column.name
            if name in source.reader.time and source.known:
                one = replace(one, required=True)
            elif name in source.reader.time:
                one = replace(one, hint="Leave it empty for every step ahead")
            elif name in named:
                one = replace(one, required=True, example=next(iter(one.input_column.levels), ""))
            self.fields.append(one)

    def _build_reply(self, row: dict[str, Any], response: dict[str, Any]) -> FormReply:
        reader, lines = self._series_reader, []
        for step in response["rows"]:
            value, low, high = (
                format_in_unit(reader.layout.readers[reader.target], reader.target, step[end])
                for end in ("prediction", "low", "high")
            )
            when = " ".join(str(step[name]).removesuffix(" 00:00:00") for name in reader.time)
            lines.append((when, value, low, high))
        if not lines:
            return FormReply([], response["warnings"])
        (when, value, *ends), *later = lines
        further = [
            answer_wording.DetailLine(step, "{} ({} to {})".format(*amounts))
            for step, *amounts in later
        ]
        note = answer_wording.likely_range_text(*ends)
        first = answer_wording.WordedAnswer(
            f"{reader.target}, {when}", value, note, further, answer_wording.LIKELY_RANGE_FOOTNOTE
        )
        forecaster = self.answerer.forecaster
        is_new = len(forecaster._prepare_request([row], None, min_rows=1)[0].history) > len(
            forecaster._history
        )
        return FormReply([first], response["warnings"] + [_NEW_SERIES_MESSAGE] * is_new)
