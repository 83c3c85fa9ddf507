"""What each page of the app shows, and what its buttons do.

All views run on one thread. The modules that read tables are imported on first use, so that the
first page loads at once.
"""

import csv
import shlex
import shutil
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fivefold.app.jobs import Job
from fivefold.app.runs import Run
from fivefold.app.workspace import UPLOAD_LIMITS, NotFoundError, Upload, Workspace
from fivefold.command_line import options_to_flags
from fivefold.data import example_table
from fivefold.errors import InputError
from fivefold.scripts import read_script_and_hash
from fivefold.serving.pages import render

if TYPE_CHECKING:
    from fivefold.app.file_previews import Preview
    from fivefold.app.questions import QuestionForm
    from fivefold.serving.model_file import ServedModel

_TEMPLATE_FOLDER = Path(__file__).parent / "templates"
_SHOWN_PREDICTION_ROWS = 8
_SHOWN_PREDICTION_COLUMNS = 12


class Redirect(str):
    """An address that a view returns in place of a page, to redirect the browser."""


class Views:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self._script = workspace, read_script_and_hash(_TEMPLATE_FOLDER / "app.js")
        # Each cache holds only its latest value, with that value's key.
        self._previews_cache: tuple[Any, list[Preview]] = None, []
        self._served_model_cache: tuple[Any, ServedModel] | None = None

    def render_page(self, template: str, **context: Any) -> str:
        common = {
            "script": self._script,
            "folder": str(self.workspace.root),
            "limits": UPLOAD_LIMITS,
        }
        return render(template, _TEMPLATE_FOLDER, **{"error": ""} | common | context)

    def home_page(self, error: str = "") -> str:
        runs, uploads = Run.all_in_workspace(self.workspace), self.workspace.uploads()
        return self.render_page("home.html", runs=runs, uploads=uploads, error=error)

    # Step 1: the tables

    def upload_example_table(self) -> Redirect:
        upload, source = self.workspace.new_upload(), example_table()
        with upload.open_new_file(source.name) as file, source.open("rb") as example:
            shutil.copyfileobj(example, file)
        return Redirect(f"/tables/{upload.number}")

    def file_previews(self, upload: Upload) -> "list[Preview]":
        from fivefold.app.file_previews import preview_file

        if not upload.file_names:
            raise NotFoundError("No file has been dropped in here.")
        if self._previews_cache[0] != (
            key := (upload.number, upload.file_names, upload.record["reading"])
        ):
            self._previews_cache = (
                key,
                [preview_file(upload, k) for k in range(len(upload.file_names))],
            )
        return self._previews_cache[1]

    def table_preview_page(self, number: int) -> str:
        from fivefold.app.file_previews import reading_options_from_form, workbook_sheet_names

        upload = self.workspace.upload_by_number(number)
        files, chosen, commands = self.file_previews(upload), upload.record["reading"], []
        for k, file in enumerate(files):
            options = reading_options_from_form(chosen) | {"kinds": file.user_chosen_kinds(chosen)}
            commands.append(
                shlex.join(
                    [
                        "fivefold",
                        "explore",
                        upload.relative_file_path(k),
                        *options_to_flags(options),
                    ]
                )
            )
        context = {"command": "\n".join(commands), "sheets": workbook_sheet_names(upload)}
        return self.render_page("tables.html", upload=upload, files=files, chosen=chosen, **context)

    def save_reading_options(self, number: int, fields: Mapping[str, Any]) -> Redirect:
        before = self.file_previews(upload := self.workspace.upload_by_number(number))
        shown = {file.kind_field_name(name) for file in before for name in file.column_names}
        kinds = {k: v for k, v in upload.record["reading"].items() if k.startswith("kind-")}
        kept = {name: kind for name, kind in kinds.items() if name not in shown}
        given = {name: v for name, v in fields.items() if v and name not in ("next", "without")}
        upload.update_record(reading=kept | given)
        if "without" in fields and len(before) > 1:
            upload.exclude_file(fields["without"])
        files = self.file_previews(upload)
        if [file.column_names for file in files] != [file.column_names for file in before]:
            upload.update_record(asked=None)  # the saved question refers to columns by position
        going_on = "next" in fields and not any(file.error for file in files)
        return Redirect(f"/tables/{number}" + "/ask" * going_on)

    def delete_upload_and_its_runs(self, number: int) -> Redirect:
        upload = self.workspace.upload_by_number(number)
        for run in Run.all_in_workspace(self.workspace):
            if run.record["upload"] == number:
                self.delete_run(run.number)
        upload.delete()
        self._previews_cache = None, []
        return Redirect("/")

    # Step 2: the question

    def _question_form(self, number: int) -> "QuestionForm | None":
        """Returns the question form for an upload, or None if one of its files cannot be read."""
        from fivefold.app.questions import QuestionForm

        files = self.file_previews(upload := self.workspace.upload_by_number(number))
        return None if any(file.error for file in files) else QuestionForm(upload, files)

    def question_page(
        self, number: int, chosen: Any = None, error: str = "", run: Run | None = None
    ) -> str:
        if (form := self._question_form(number)) is None:
            return Redirect(f"/tables/{number}")
        chosen = chosen or form.upload.record.get("asked") or form.default_answers()
        command = self.command_for_form(number, chosen)
        context = {"upload": form.upload, "run": run}
        return self.render_page(
            "ask.html",
            files=form.file_previews,
            chosen=chosen,
            error=error,
            command=command,
            **context,
        )

    def command_for_form(self, number: int, fields: Mapping[str, Any]) -> str:
        """Returns the command that the form would run with its current answers."""
        try:
            if (form := self._question_form(number)) is None:
                return ""
            run = Run.next_free_path(self.workspace.root, Path("runs"))
            return shlex.join(
                [
                    "fivefold",
                    *form.parse_answers(fields).arguments_and_output_files(form.upload, run)[0],
                ]
            )
        except InputError as error:
            return f"# {error}"

    def start_run(self, number: int, fields: Mapping[str, Any]) -> str:
        """Starts a run from the question form's answers, or shows the form with an error."""
        if (form := self._question_form(number)) is None:
            return Redirect(f"/tables/{number}")
        upload = form.upload
        upload.update_record(asked=fields)
        try:
            question = form.parse_answers(fields)
        except InputError as error:
            return self.question_page(number, fields, str(error))
        tables = {
            "table": upload.relative_file_path(question.main_file_index),
            "related": [*map(upload.relative_file_path, question.related_file_indices)],
        }
        about = {"title": question.title, "upload": number, "choices": fields, **tables}
        about["rows"] = form.file_previews[question.main_file_index].row_count
        run = Run.create(self.workspace.root, Path("runs"), **about)
        run.start(*question.arguments_and_output_files(upload, run.relative_path))
        return Redirect(f"/runs/{run.number}/")

    # Steps 3 and 4: the search, and its model

    def run_page(self, number: int, tab: str = "report", error: str = "") -> str:
        run = Run.by_number(self.workspace, number)
        if (state := run.state) == "running":
            return self.render_page("search.html", run=run)
        if state == "failed":  # show the error on the question form, with the same choices
            return self.question_page(run.record["upload"], run.record["choices"], run.error, run)
        context: dict[str, Any] = {"run": run, "tab": tab, "error": error}
        if tab == "try":
            context["fields"] = self.served_model(number).form.fields
        if tab == "new":
            context["batches"] = [
                (job, _first_prediction_rows(job)) for job in run.prediction_jobs()
            ]
        return self.render_page(f"run_{tab}.html", **context)

    def search_progress_html(self, number: int) -> str:
        """Returns the progress section of a search's page, or "" once the search has ended."""
        run = Run.by_number(self.workspace, number)
        return self.render_page("status.html", run=run) if run.state == "running" else ""

    def stop_run(self, number: int) -> Redirect:
        Run.by_number(self.workspace, number).stop()
        return Redirect(f"/runs/{number}/")

    def delete_run(self, number: int) -> Redirect:
        Run.by_number(self.workspace, number).delete()
        self._served_model_cache = None
        return Redirect("/")

    def served_model(self, number: int) -> "ServedModel":
        from fivefold.serving.model_file import ServedModel

        if self._served_model_cache is None or self._served_model_cache[0] != number:
            run = Run.by_number(self.workspace, number)
            related = [run.workspace_root / path for path in run.record["related"]] or None
            self._served_model_cache = number, ServedModel.from_model("", run.model, related, None)
        return self._served_model_cache[1]

    def start_prediction_job(self, number: int, fields: Mapping[str, Any]) -> str:
        """Starts a job that predicts for an upload, or shows the page with an error."""
        given = fields.get("upload", "")
        upload = self.workspace.upload_by_number(int(given)) if given.isdecimal() else None
        try:
            Run.by_number(self.workspace, number).start_prediction_job(upload)
        except InputError as error:
            if upload and upload.was_made_by_app:
                upload.delete()
            return self.run_page(number, "new", str(error))
        return Redirect(f"/runs/{number}/new")

    def prediction_status(self, number: int) -> str:
        """Returns a status line while any of the run's prediction jobs is running, or else ""."""
        running = any(
            job.state == "running"
            for job in Run.by_number(self.workspace, number).prediction_jobs()
        )
        return "Predicting…" * running

    def comparison_page(self, numbers: list[int]) -> str:
        runs = [Run.by_number(self.workspace, number) for number in dict.fromkeys(numbers)]
        if len(runs := [run for run in runs if run.state == "done"]) < 2:
            return self.home_page("Tick two or more finished runs to compare them.")
        from fivefold.report import style, wording

        metrics = dict.fromkeys(name for run in runs for name in run.test_scores)
        same_question = len({(run.record["table"], run.record["title"]) for run in runs}) == 1
        context = {"number": style.format_number, "wording": wording, "alike": same_question}
        return self.render_page("compare.html", runs=runs, metrics=metrics, **context)


def _first_prediction_rows(job: Job) -> list[list[str]]:
    """Returns the header and first rows of a job's predictions, with long numbers rounded."""
    from fivefold.report.value_formats import format_significant_digits

    def shown(cell: str) -> str:
        whole, _, fraction = cell.lstrip("-").partition(".")
        return (
            format_significant_digits(float(cell))
            if whole.isdecimal() and fraction.isdecimal() and len(fraction) > 4
            else cell[:60]
        )

    if job.state != "done":
        return []
    with (job.path / job.record["makes"][0]).open(encoding="utf-8-sig", newline="") as file:
        rows = islice(csv.reader(file), _SHOWN_PREDICTION_ROWS + 1)
        return [list(map(shown, row[:_SHOWN_PREDICTION_COLUMNS])) for row in rows]
