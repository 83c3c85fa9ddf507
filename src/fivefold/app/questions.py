"""The form that asks what to predict: its default answers, and the command that its answers make.

A column is identified by position, as "file.column", so that a browser cannot alter its name.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fivefold.app.file_previews import Preview, reading_options_from_form
from fivefold.app.workspace import Upload
from fivefold.checks.task_guesses import (
    likely_main_and_event_tables,
    likely_target,
    likely_time_and_series_columns,
)
from fivefold.command_line import options_to_flags
from fivefold.errors import InputError
from fivefold.related.stores import find_table_stores

_TARGET_COLUMN_KINDS = "number", "category"


@dataclass(frozen=True)
class Question:
    title: str
    subcommand: str  # fit or forecast
    main_file_index: int  # a position among the upload's files
    related_file_indices: list[int]
    options: dict[str, Any]

    def arguments_and_output_files(self, upload: Upload, run: Path) -> tuple[list[str], list[str]]:
        """Returns the command's arguments, and the names of the files that the command writes."""
        outputs = {"out": "model.ff", "report": "report.html"}
        if self.subcommand == "forecast":
            outputs |= {"out": "forecast.csv", "save": "model.ff"}
        options = self.options | {
            "related": list(map(upload.relative_file_path, self.related_file_indices))
        }
        options |= {flag: (run / name).as_posix() for flag, name in outputs.items()}
        words = [
            self.subcommand,
            upload.relative_file_path(self.main_file_index),
            *options_to_flags(options),
            "--json",
        ]
        return words, list(outputs.values())


@dataclass(frozen=True)
class QuestionForm:
    upload: Upload
    file_previews: list[Preview]

    def default_answers(self) -> dict[str, Any]:
        largest = max(range(len(self.file_previews)), key=lambda k: self.file_previews[k].row_count)
        file, guessed = self.file_previews[largest], dict[str, Any](question="column", budget="30")
        guessed |= {"horizon": "12", "days": "30", "aggregate": "any", "others": "on"}

        def place(name: str) -> str:
            return f"{largest}.{file.column_names.index(name)}"

        def among(*kinds: str, but: Any = ()) -> list[str]:
            found = [
                name
                for name, kind in file.column_kinds.items()
                if kind in kinds and name not in but
            ]
            return found or file.column_names

        guessed["target"] = place(likely_target(among(*_TARGET_COLUMN_KINDS)))
        time, series = likely_time_and_series_columns(file.parsed_frame) or (
            likely_target(among("date")),
            [],
        )
        guessed |= {"time": place(time), "series": list(map(place, series))}
        guessed["amount"] = place(likely_target(among("number", but=[time, *series])))
        if series and file.column_kinds[time] == "date":
            guessed["question"] = "forecast"
        log = likely_main_and_event_tables(
            {str(k): one.parsed_frame for k, one in enumerate(self.file_previews)}
        )
        guessed["main"], guessed["log"] = log or (str(int(not largest)), str(largest))
        return guessed | ({"question": "events"} if log else {})

    def parse_answers(self, chosen: Mapping[str, Any]) -> Question:
        asked = {
            "column": self._column_question,
            "forecast": self._forecast_question,
            "events": self._events_question,
        }
        if chosen.get("question") not in asked:
            raise InputError("Choose one of the three questions.")
        question, given = asked[chosen["question"]](chosen), self.upload.record["reading"]
        kinds = self.file_previews[question.main_file_index].user_chosen_kinds(given)
        for k in question.related_file_indices:
            file_kinds = self.file_previews[k].user_chosen_kinds(given)
            kinds |= {
                f"{self._related_table_name(k)}.{name}": kind for name, kind in file_kinds.items()
            }
        budget = _parse_positive_integer(chosen, "budget", "The time to search")
        question.options.update(reading_options_from_form(given), kinds=kinds, budget=budget)
        return question

    def _column_question(self, chosen: Mapping[str, Any]) -> Question:
        table, target = self._parse_column_choice(chosen.get("target"))
        if self.file_previews[table].column_kinds.get(target) == "date":
            raise InputError(f"{target} holds dates. Choose an amount or a label to predict.")
        options = {"target": target} | {k: chosen[k] for k in ("task", "positive") if chosen.get(k)}
        for role in ("event", "group", "order"):
            option = "time" if role == "order" else role
            if chosen.get(role):
                options[option] = chosen[role] != "none" and self._chosen_column_in_file(
                    table, chosen[role]
                )
        others = [k for k in range(len(self.file_previews)) if k != table and chosen.get("others")]
        return Question(f"Predict {target}", "fit", table, others, options)

    def _forecast_question(self, chosen: Mapping[str, Any]) -> Question:
        table, target = self._parse_column_choice(chosen.get("amount"))
        horizon = _parse_positive_integer(chosen, "horizon", "The steps ahead")
        times = [chosen.get("time"), *filter(None, [chosen.get("time_of_day")])]
        time = [self._chosen_column_in_file(table, place) for place in times]
        series = [self._chosen_column_in_file(table, place) for place in chosen.get("series", ())]
        options = {"target": target, "time": time, "series": series, "horizon": str(horizon)}
        options |= {name: chosen[name] for name in ("absent", "holidays") if chosen.get(name)}
        return Question(f"Forecast {target}, {horizon} steps ahead", "forecast", table, [], options)

    def _events_question(self, chosen: Mapping[str, Any]) -> Question:
        (main, _), (log, _) = (
            self._parse_column_choice(f"{chosen.get(role)}.0") for role in ("main", "log")
        )
        if main == log:
            raise InputError(
                "This takes two files: a list, such as of customers, and their events."
            )
        days = _parse_positive_integer(chosen, "days", "The days ahead")
        name = self._related_table_name(log)
        options, title = {"target": name, "within": f"{days}d"}, f"Who will have {name}"
        if chosen.get("aggregate") == "count":
            options["aggregate"], title = "count", f"How many {name} each will have"
        related = [k for k in range(len(self.file_previews)) if k != main]
        return Question(f"{title} in the next {days} days", "fit", main, related, options)

    def _related_table_name(self, position: int) -> str:
        """Returns the name by which the command will refer to this file as a related table."""
        return next(iter(find_table_stores(self.upload.path / self.upload.file_names[position])))

    def _parse_column_choice(self, typed: Any) -> tuple[int, str]:
        """Returns the file's position and the column's name, from a "file.column" form value."""
        for k, file in enumerate(self.file_previews):
            for j, name in enumerate(file.column_names):
                if typed == f"{k}.{j}":
                    return k, name
        raise InputError("Choose a file and a column for each part of the question.")

    def _chosen_column_in_file(self, table: int, typed: Any) -> str:
        file_index, name = self._parse_column_choice(typed)
        if file_index != table:
            files = self.file_previews[file_index].file_name, self.file_previews[table].file_name
            raise InputError(f"{name} is in {files[0]}, but the question is about {files[1]}.")
        return name


def _parse_positive_integer(chosen: Mapping[str, Any], name: str, what: str) -> int:
    typed = chosen.get(name, "").strip()
    if not (typed.isdecimal() and len(typed) < 9 and int(typed)):
        raise InputError(f"{what} must be a whole number above 0.")
    return int(typed)
