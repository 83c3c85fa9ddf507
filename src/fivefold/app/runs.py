"""A run: a job that fits a model, and the predictions that are later made with that model."""

import shlex
from functools import cached_property
from pathlib import Path
from typing import Any

from fivefold import storage
from fivefold.app.jobs import Job
from fivefold.app.workspace import Upload, Workspace
from fivefold.command_line import options_to_flags
from fivefold.errors import InputError

_PREDICTIONS_FILE_NAME = "predictions.csv"
_MAX_INPUT_COLUMNS_IN_PREDICTIONS = 3  # from the input table, beside the predictions


class Run(Job):
    """A job that fits a model or a forecaster.

    The run's record also holds the `title`, the `upload`, the form's `choices`, the paths of the
    main `table` and the `related` tables, and the number of `rows` in the main table.
    """

    @classmethod
    def by_number(cls, workspace: Workspace, number: int) -> "Run":
        return cls.open_existing(workspace.root, Path("runs", str(number)))

    @classmethod
    def all_in_workspace(cls, workspace: Workspace) -> list["Run"]:
        return cls.list_newest_first(workspace.root, Path("runs"))

    @property
    def is_forecast(self) -> bool:
        return self.record["command"][0] == "forecast"

    @property
    def predicts_events(self) -> bool:
        return "cut_offs" in self.json_summary

    @property
    def headline(self) -> str:
        """One sentence that says how good the run's model is."""
        if "headline" not in self.record:
            self.update_record(headline=_describe_model_quality(self.model))
        return self.record["headline"]

    @property
    def test_scores(self) -> dict[str, Any]:
        return (self.json_summary.get("test") or {}).get("scores", {})

    @property
    def _model_file(self) -> str:
        return (self.relative_path / "model.ff").as_posix()

    @cached_property
    def model(self) -> Any:
        return storage.load(self.path / "model.ff")

    @property
    def _related_table_flags(self) -> list[str]:
        return [word for path in self.record["related"] for word in ("--related", path)]

    @property
    def serving_command(self) -> str:
        return shlex.join(["fivefold", "serve", self._model_file, *self._related_table_flags])

    def command_to_compare_with(self, other: "Run") -> str:
        """Returns the command that scores this run's model and the other's on the same rows."""
        words = (
            "compare",
            self._model_file,
            other._model_file,
            self.record["table"],
            *self._related_table_flags,
        )
        return shlex.join(["fivefold", *words])

    def prediction_jobs(self) -> list[Job]:
        return Job.list_newest_first(self.workspace_root, self.relative_path / "predictions")

    def prediction_job(self, number: int) -> Job:
        return Job.open_existing(
            self.workspace_root, self.relative_path / "predictions" / str(number)
        )

    def start_prediction_job(self, upload: Upload | None) -> Job:
        """Starts a job that predicts for the uploaded rows.

        An uploaded copy of a related table replaces the old one. If no new main table is uploaded,
        the job predicts for the table that the model was fitted on.
        """
        names, main = upload.file_names if upload else [], self.record["table"]
        newer = (
            {self._matching_training_file_path(upload.path / name): name for name in names}
            if upload
            else {}
        )
        if len(newer) < len(names):
            raise InputError("Two of these files hold the same table. Drop in one at a time.")
        job = Job.create(
            self.workspace_root, self.relative_path / "predictions", rows=newer.get(main, "")
        )
        if upload:
            upload.path.rename(job.path / "rows")
            upload.path.with_suffix(".json").unlink()
        paths = {old: (job.relative_path / "rows" / name).as_posix() for old, name in newer.items()}
        table = paths.get(main, main)
        options: dict[str, Any] = {"out": (job.relative_path / _PREDICTIONS_FILE_NAME).as_posix()}
        if self.is_forecast:
            words = ["forecast", table, "--load", self._model_file]
        else:
            words = ["predict", self._model_file, table]
            options["related"] = [
                self._related_flag_value(old, paths.get(old, old)) for old in self.record["related"]
            ]
            options["keep"] = self._columns_to_copy(self.workspace_root / table)
            options |= (
                {"top": self.record["rows"]} if self.predicts_events and table == main else {}
            )
            options |= {"interval": 0.8} if self.json_summary["task"] == "regression" else {}
        job.start([*words, *options_to_flags(options)], [_PREDICTIONS_FILE_NAME])
        return job

    def _matching_training_file_path(self, file: Path) -> str:
        """Returns the fit's file that an uploaded file replaces, matched by name or else by
        columns."""
        olds = [self.record["table"], *self.record["related"]]
        if len(named := [old for old in olds if Path(old).name == file.name] or olds) == 1:
            return named[0]
        new = self._read_column_names(file)
        each = {old: self._read_column_names(self.workspace_root / old) for old in olds}
        return max(olds, key=lambda old: len(new & each[old]) / max(len(new | each[old]), 1))

    def _related_flag_value(self, old: str, new: str) -> str:
        """Returns the `--related` value for a new file, under the name that its table had in the
        fit."""
        from fivefold.related.stores import find_table_stores

        name, *others = find_table_stores(self.workspace_root / old)
        return new if others or Path(old).name == Path(new).name else f"{name}={new}"

    def _columns_to_copy(self, table: Path) -> list[str]:
        """Returns the columns to copy beside the predictions, so that a reader can tell rows apart:
        keys and identifiers, or else the most important features."""
        present = self._read_column_names(table)
        summary, derivation = self.model.summary, self.model._fitted[0].derivation
        named = [n for w in summary["warnings"] if w["code"] == "identifier" for n in w["columns"]]
        for names in (
            [*(derivation.key_columns if derivation else ()), *named],
            summary["importance"],
        ):
            if kept := [name for name in dict.fromkeys(names) if name in present]:
                return kept[:_MAX_INPUT_COLUMNS_IN_PREDICTIONS]
        return []

    def _read_column_names(self, table: Path) -> set[str]:
        layout = self.model._pipeline.layout
        try:
            return set(
                layout.name_headerless_columns(
                    next(layout.open_source(table, ()).batches())
                ).frame.columns
            )
        except InputError:  # the command will say why
            return set()


def _describe_model_quality(model: Any) -> str:
    if not hasattr(model, "_fitted"):
        from fivefold.series.summary_sentences import describe_error_against_naive

        return describe_error_against_naive(model._summary)
    [one] = model._fitted
    sections = one.task.value.report_sections_class()(
        one.summary, one.evidence.value, one.pipeline.layout.readers
    )
    return (
        f"{found.short_description}."
        if (found := sections.baseline_comparison())
        else "No short summary of the score is available."
    )
