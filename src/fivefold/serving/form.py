"""The web form for predicting one row, and the HTML fragment that shows its result."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from fivefold.errors import InputError
from fivefold.report.amounts import amount
from fivefold.report.page import joined
from fivefold.serving import words
from fivefold.serving.answers import Answerer, ModelAnswerer, parse_request
from fivefold.serving.fields import Field, model_fields, remarks, unreadable
from fivefold.serving.forecasts import ForecastAnswerer
from fivefold.serving.pages import render

_AT_THE_FIELDS = "unreadable", "unseen", "lost_level"
_UNMATCHED = "The related tables have nothing for this value that the model can use. Check it."
_NEW_SERIES = "The model has not seen this series, so it relies on similar ones. Check the name."
_NAMED = 3
_USUALLY = 0.5  # a field that was empty this often in training gets no note


@dataclass
class Reply:
    answers: list[words.Said] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)  # by column; any hides the answers
    remarks: dict[str, str] = field(default_factory=dict)


class Form(ABC):
    """The form for one model. Like its `Answerer`, a form must be used by one thread at a time."""

    answerer: Answerer
    fields: list[Field]

    @staticmethod
    def of(answerer: Any) -> "Form":
        return (ModelForm if isinstance(answerer, ModelAnswerer) else ForecastForm)(answerer)

    def page(self) -> str:
        return render("form.html", subject=self.answerer.title, fields=self.fields)

    def reply(self, body: bytes, log: Callable[[Any, Any], None] | None = None) -> str:
        """Answers a request for one row, as an HTML fragment."""
        names = [one.input.name for one in self.fields]
        try:
            if len(rows := parse_request(body, self.answerer.options)["rows"]) != 1:
                raise InputError("A page shows the answer for one row. For more, accept JSON.")
            reply = self._reply(rows[0], json.loads(self.answerer(body, log)))
        except InputError as error:
            named = [name for name in names if repr(name) in str(error)]
            reply = (
                Reply(faults={named[0]: str(error)}) if len(named) == 1 else Reply([], [str(error)])
            )
        if reply.faults:
            reply = replace(
                reply, answers=[], warnings=[f"Please check {joined(list(reply.faults))}."]
            )
        return render("reply.html", reply=reply, names=names)

    @abstractmethod
    def _reply(self, row: dict[str, Any], answered: dict[str, Any]) -> Reply:
        """Builds the reply for a row, given the JSON `response` that a program would get for it."""


class ModelForm(Form):
    answerer: ModelAnswerer

    def __init__(self, answerer: ModelAnswerer) -> None:
        self.answerer, self.fields = answerer, model_fields(answerer.model, answerer.inputs)

    def _reply(self, row: dict[str, Any], answered: dict[str, Any]) -> Reply:
        model, fields = self.answerer.model, {one.input.name: one for one in self.fields}
        read, notices, unmatched = self.answerer.read(row)
        unread = (name for one in notices if one.code == "unreadable" for name in one.columns)
        faults = {
            name: unreadable(fields[name], row.get(name)) for name in unread if name in fields
        }
        given = {name for name in fields if row.get(name) is not None}
        doubts = {name: text for name, text in remarks(model, read).items() if name in given}
        doubts |= dict.fromkeys(unmatched, _UNMATCHED)
        said = [one.message for one in notices if one.code not in _AT_THE_FIELDS]
        if doubts:
            said.append(f"The answer is less sure than usual: see {joined(list(doubts))}.")
        shares = model._pipeline.schema.absence.shares
        if empty := [n for n in fields if row.get(n) is None and shares.get(n, 0) < _USUALLY]:
            others = [f"{len(empty) - _NAMED:,} more"] * (len(empty) > _NAMED)
            said.append(f"Left empty, and so taken as unknown: {joined(empty[:_NAMED] + others)}.")
        doubts |= {name: "Empty, so taken as unknown." for name in empty if fields[name].main}
        return Reply([words.said(one, read) for one in model._fitted], said, faults, doubts)


class ForecastForm(Form):
    answerer: ForecastAnswerer

    def __init__(self, answerer: ForecastAnswerer) -> None:
        self.answerer, source = answerer, answerer.forecaster._source
        self._reader, self.fields = source.reader, []
        names = answerer.forecaster._history.names
        named = [n for j, n in enumerate(source.reader.series) if all(own[j] for own in names)]
        for one in map(Field.of, answerer.inputs):
            name = one.input.name
            if name in source.reader.time and source.known:
                one = replace(one, required=True)
            elif name in source.reader.time:
                one = replace(one, hint="Leave it empty for every step ahead")
            elif name in named:
                one = replace(one, required=True, example=next(iter(one.input.levels), ""))
            self.fields.append(one)

    def _reply(self, row: dict[str, Any], answered: dict[str, Any]) -> Reply:
        reader, lines = self._reader, []
        for step in answered["rows"]:
            value, low, high = (
                amount(reader.layout.readers[reader.target], reader.target, step[end])
                for end in ("prediction", "low", "high")
            )
            when = " ".join(str(step[name]).removesuffix(" 00:00:00") for name in reader.time)
            lines.append((when, value, low, high))
        if not lines:
            return Reply([], answered["warnings"])
        (when, value, *ends), *later = lines
        further = [words.Line(step, "{} ({} to {})".format(*amounts)) for step, *amounts in later]
        note = words.likely(*ends)
        first = words.Said(f"{reader.target}, {when}", value, note, further, words.HOW_LIKELY)
        forecaster = self.answerer.forecaster
        is_new = len(forecaster._question([row], None, fewest=1)[0].history) > len(
            forecaster._history
        )
        return Reply([first], answered["warnings"] + [_NEW_SERIES] * is_new)
