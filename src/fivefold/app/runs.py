"""A run: a job that fits a model, and the predictions that are later made with that model."""

import shlex
from functools import cached_property
from pathlib import Path
from typing import Any

from fivefold import storage
from fivefold.app.jobs import Job
from fivefold.app.workspace import Upload, Workspace
from fivefold.command_line import flags
from fivefold.errors import InputError

_PREDICTIONS = "predictions.csv"
_MOST_KEPT = 3  # from the input table, beside the predictions


class Run(Job):
    """A job that fits a model or a forecaster.

    The run's record also holds the `title`, the `upload`, the form's `choices`, the paths of the
    main `table` and the `related` tables, and the number of `rows` in the main table.
    """

    @classmethod
    def of(cls, workspace: Workspace, number: int) -> "Run":
        return cls.at(workspace.root, Path("runs", str(number)))

    @classmethod
    def all_in(cls, workspace: Workspace) -> list["Run"]:
        return cls.every(workspace.root, Path("runs"))

    @property
    def forecasts(self) -> bool:
        return self.record["command"][0] == "forecast"

    @property
    def of_events(self) -> bool:
        return "cut_offs" in self.summary

    @property
    def headline(self) -> str:
        """One sentence that says how good the run's model is."""
        if "headline" not in self.record:
            self.note(headline=_headline(self.model))
        return self.record["headline"]

    @property
    def scores(self) -> dict[str, Any]:
        return (self.summary.get("test") or {}).get("scores", {})

    @property
    def _model_file(self) -> str:
        return (self.place / "model.ff").as_posix()

    @cached_property
    def model(self) -> Any:
        return storage.load(self.path / "model.ff")

    @property
    def _related(self) -> list[str]:
        return [word for path in self.record["related"] for word in ("--related", path)]

    @property
    def serving_command(self) -> str:
        return shlex.join(["fivefold", "serve", self._model_file, *self._related])

    def comparing_command(self, other: "Run") -> str:
        """Returns the command that scores this run's model and the other's on the same rows."""
        words = "compare", self._model_file, other._model_file, self.record["table"], *self._related
        return shlex.join(["fivefold", *words])

    def batches(self) -> list[Job]:
        return Job.every(self.root, self.place / "predictions")

    def batch(self, number: int) -> Job:
        return Job.at(self.root, self.place / "predictions" / str(number))

    def predict(self, upload: Upload | None) -> Job:
        """Starts a job that predicts for the uploaded rows.

        An uploaded copy of a related table replaces the old one. If no new main table is uploaded,
        the job predicts for the table that the model was fitted on.
        """
        names, main = upload.names if upload else [], self.record["table"]
        newer = {self._copied(upload.path / name): name for name in names} if upload else {}
        if len(newer) < len(names):
            raise InputError("Two of these files hold the same table. Drop in one at a time.")
        job = Job.new(self.root, self.place / "predictions", rows=newer.get(main, ""))
        if upload:
            upload.path.rename(job.path / "rows")
            upload.path.with_suffix(".json").unlink()
        paths = {old: (job.place / "rows" / name).as_posix() for old, name in newer.items()}
        table = paths.get(main, main)
        options: dict[str, Any] = {"out": (job.place / _PREDICTIONS).as_posix()}
        if self.forecasts:
            words = ["forecast", table, "--load", self._model_file]
        else:
            words = ["predict", self._model_file, table]
            options["related"] = [
                self._named(old, paths.get(old, old)) for old in self.record["related"]
            ]
            options["keep"] = self._kept(self.root / table)
            options |= {"top": self.record["rows"]} if self.of_events and table == main else {}
            options |= {"interval": 0.8} if self.summary["task"] == "regression" else {}
        job.start([*words, *flags(options)], [_PREDICTIONS])
        return job

    def _copied(self, file: Path) -> str:
        """Returns the fit's file that an uploaded file replaces, matched by name or else by
        columns."""
        olds = [self.record["table"], *self.record["related"]]
        if len(named := [old for old in olds if Path(old).name == file.name] or olds) == 1:
            return named[0]
        new, each = self._columns(file), {old: self._columns(self.root / old) for old in olds}
        return max(olds, key=lambda old: len(new & each[old]) / max(len(new | each[old]), 1))

    def _named(self, old: str, new: str) -> str:
        """Returns the `--related` value for a new file, under the name that its table had in the
        fit."""
        from fivefold.related.stores import stores_of

        name, *others = stores_of(self.root / old)
        return new if others or Path(old).name == Path(new).name else f"{name}={new}"

    def _kept(self, table: Path) -> list[str]:
        """Returns the columns to copy beside the predictions, so that a reader can tell rows apart:
        keys and identifiers, or else the most important features."""
        present = self._columns(table)
        summary, derivation = self.model.summary, self.model._fitted[0].derivation
        named = [n for w in summary["warnings"] if w["code"] == "identifier" for n in w["columns"]]
        for names in ([*(derivation.keys if derivation else ()), *named], summary["importance"]):
            if kept := [name for name in dict.fromkeys(names) if name in present]:
                return kept[:_MOST_KEPT]
        return []

    def _columns(self, table: Path) -> set[str]:
        layout = self.model._pipeline.layout
        try:
            return set(layout.named(next(layout.source(table, ()).batches())).frame.columns)
        except InputError:  # the command will say why
            return set()


def _headline(model: Any) -> str:
    if not hasattr(model, "_fitted"):
        from fivefold.series.phrases import against_naive

        return against_naive(model._summary)
    [one] = model._fitted
    sections = one.task.value.sections()(
        one.summary, one.evidence.value, one.pipeline.layout.readers
    )
    return (
        f"{found.brief}."
        if (found := sections.comparison())
        else "No short summary of the score is available."
    )
