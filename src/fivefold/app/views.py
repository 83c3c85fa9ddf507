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
from fivefold.app.workspace import LIMITS, Missing, Upload, Workspace
from fivefold.command_line import flags
from fivefold.data import example_table
from fivefold.errors import InputError
from fivefold.scripts import inline_script
from fivefold.serving.pages import render

if TYPE_CHECKING:
    from fivefold.app.questions import QuestionForm
    from fivefold.app.reading import Preview
    from fivefold.serving.model_file import Served

_TEMPLATES = Path(__file__).parent / "templates"
_SHOWN_ROWS = 8
_SHOWN_COLUMNS = 12


class Goto(str):
    """An address that a view returns in place of a page, to redirect the browser."""


class Views:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self._script = workspace, inline_script(_TEMPLATES / "app.js")
        # Each cache holds only its latest value, with that value's key.
        self._previews: tuple[Any, list[Preview]] = None, []
        self._served: tuple[Any, Served] | None = None

    def page(self, template: str, **context: Any) -> str:
        common = {"script": self._script, "folder": str(self.workspace.root), "limits": LIMITS}
        return render(template, _TEMPLATES, **{"error": ""} | common | context)

    def home(self, error: str = "") -> str:
        runs, uploads = Run.all_in(self.workspace), self.workspace.uploads()
        return self.page("home.html", runs=runs, uploads=uploads, error=error)

    # Step 1: the tables

    def example(self) -> Goto:
        upload, source = self.workspace.new_upload(), example_table()
        with upload.adding(source.name) as file, source.open("rb") as example:
            shutil.copyfileobj(example, file)
        return Goto(f"/tables/{upload.number}")

    def previews(self, upload: Upload) -> "list[Preview]":
        from fivefold.app.reading import preview

        if not upload.names:
            raise Missing("No file has been dropped in here.")
        if self._previews[0] != (key := (upload.number, upload.names, upload.record["reading"])):
            self._previews = key, [preview(upload, k) for k in range(len(upload.names))]
        return self._previews[1]

    def tables(self, number: int) -> str:
        from fivefold.app.reading import reading_options, sheets_of

        upload = self.workspace.upload(number)
        files, chosen, commands = self.previews(upload), upload.record["reading"], []
        for k, file in enumerate(files):
            options = reading_options(chosen) | {"kinds": file.kinds_in(chosen)}
            commands.append(shlex.join(["fivefold", "explore", upload.file(k), *flags(options)]))
        context = {"command": "\n".join(commands), "sheets": sheets_of(upload)}
        return self.page("tables.html", upload=upload, files=files, chosen=chosen, **context)

    def set_reading(self, number: int, fields: Mapping[str, Any]) -> Goto:
        before = self.previews(upload := self.workspace.upload(number))
        shown = {file.kind_field(name) for file in before for name in file.columns}
        kinds = {k: v for k, v in upload.record["reading"].items() if k.startswith("kind-")}
        kept = {name: kind for name, kind in kinds.items() if name not in shown}
        given = {name: v for name, v in fields.items() if v and name not in ("next", "without")}
        upload.note(reading=kept | given)
        if "without" in fields and len(before) > 1:
            upload.leave_out(fields["without"])
        files = self.previews(upload)
        if [file.columns for file in files] != [file.columns for file in before]:
            upload.note(asked=None)  # the saved question refers to columns by position
        going_on = "next" in fields and not any(file.error for file in files)
        return Goto(f"/tables/{number}" + "/ask" * going_on)

    def delete_tables(self, number: int) -> Goto:
        upload = self.workspace.upload(number)
        for run in Run.all_in(self.workspace):
            if run.record["upload"] == number:
                self.delete_run(run.number)
        upload.delete()
        self._previews = None, []
        return Goto("/")

    # Step 2: the question

    def _form(self, number: int) -> "QuestionForm | None":
        """Returns the question form for an upload, or None if one of its files cannot be read."""
        from fivefold.app.questions import QuestionForm

        files = self.previews(upload := self.workspace.upload(number))
        return None if any(file.error for file in files) else QuestionForm(upload, files)

    def ask(self, number: int, chosen: Any = None, error: str = "", run: Run | None = None) -> str:
        if (form := self._form(number)) is None:
            return Goto(f"/tables/{number}")
        chosen = chosen or form.upload.record.get("asked") or form.guesses()
        command, context = self.command(number, chosen), {"upload": form.upload, "run": run}
        return self.page(
            "ask.html", files=form.files, chosen=chosen, error=error, command=command, **context
        )

    def command(self, number: int, fields: Mapping[str, Any]) -> str:
        """Returns the command that the form would run with its current answers."""
        try:
            if (form := self._form(number)) is None:
                return ""
            run = Run.next_place(self.workspace.root, Path("runs"))
            return shlex.join(["fivefold", *form.question(fields).words(form.upload, run)[0]])
        except InputError as error:
            return f"# {error}"

    def start(self, number: int, fields: Mapping[str, Any]) -> str:
        """Starts a run from the question form's answers, or shows the form with an error."""
        if (form := self._form(number)) is None:
            return Goto(f"/tables/{number}")
        upload = form.upload
        upload.note(asked=fields)
        try:
            question = form.question(fields)
        except InputError as error:
            return self.ask(number, fields, str(error))
        tables = {
            "table": upload.file(question.table),
            "related": [*map(upload.file, question.related)],
        }
        about = {"title": question.title, "upload": number, "choices": fields, **tables}
        about["rows"] = form.files[question.table].rows
        run = Run.new(self.workspace.root, Path("runs"), **about)
        run.start(*question.words(upload, run.place))
        return Goto(f"/runs/{run.number}/")

    # Steps 3 and 4: the search, and its model

    def run(self, number: int, tab: str = "report", error: str = "") -> str:
        run = Run.of(self.workspace, number)
        if (state := run.state) == "running":
            return self.page("search.html", run=run)
        if state == "failed":  # show the error on the question form, with the same choices
            return self.ask(run.record["upload"], run.record["choices"], run.error, run)
        context: dict[str, Any] = {"run": run, "tab": tab, "error": error}
        if tab == "try":
            context["fields"] = self.served(number).form.fields
        if tab == "new":
            context["batches"] = [(job, _first_rows(job)) for job in run.batches()]
        return self.page(f"run_{tab}.html", **context)

    def status(self, number: int) -> str:
        """Returns the progress section of a search's page, or "" once the search has ended."""
        run = Run.of(self.workspace, number)
        return self.page("status.html", run=run) if run.state == "running" else ""

    def stop(self, number: int) -> Goto:
        Run.of(self.workspace, number).stop()
        return Goto(f"/runs/{number}/")

    def delete_run(self, number: int) -> Goto:
        Run.of(self.workspace, number).delete()
        self._served = None
        return Goto("/")

    def served(self, number: int) -> "Served":
        from fivefold.serving.model_file import Served

        if self._served is None or self._served[0] != number:
            run = Run.of(self.workspace, number)
            related = [run.root / path for path in run.record["related"]] or None
            self._served = number, Served.of("", run.model, related, None)
        return self._served[1]

    def predict(self, number: int, fields: Mapping[str, Any]) -> str:
        """Starts a job that predicts for an upload, or shows the page with an error."""
        given = fields.get("upload", "")
        upload = self.workspace.upload(int(given)) if given.isdecimal() else None
        try:
            Run.of(self.workspace, number).predict(upload)
        except InputError as error:
            if upload and upload.is_ours:
                upload.delete()
            return self.run(number, "new", str(error))
        return Goto(f"/runs/{number}/new")

    def predicting(self, number: int) -> str:
        """Returns a status line while any of the run's prediction jobs is running, or else ""."""
        running = any(job.state == "running" for job in Run.of(self.workspace, number).batches())
        return "Predicting…" * running

    def compare(self, numbers: list[int]) -> str:
        runs = [Run.of(self.workspace, number) for number in dict.fromkeys(numbers)]
        if len(runs := [run for run in runs if run.state == "done"]) < 2:
            return self.home("Tick two or more finished runs to compare them.")
        from fivefold.report import style, wording

        metrics = dict.fromkeys(name for run in runs for name in run.scores)
        alike = len({(run.record["table"], run.record["title"]) for run in runs}) == 1
        context = {"number": style.number, "wording": wording, "alike": alike}
        return self.page("compare.html", runs=runs, metrics=metrics, **context)


def _first_rows(job: Job) -> list[list[str]]:
    """Returns the header and first rows of a job's predictions, with long numbers rounded."""
    from fivefold.report.amounts import rounded

    def shown(cell: str) -> str:
        whole, _, fraction = cell.lstrip("-").partition(".")
        return (
            rounded(float(cell))
            if whole.isdecimal() and fraction.isdecimal() and len(fraction) > 4
            else cell[:60]
        )

    if job.state != "done":
        return []
    with (job.path / job.record["makes"][0]).open(encoding="utf-8-sig", newline="") as file:
        rows = islice(csv.reader(file), _SHOWN_ROWS + 1)
        return [list(map(shown, row[:_SHOWN_COLUMNS])) for row in rows]
