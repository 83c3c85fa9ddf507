"""Loads the model that a server uses, and reloads it whenever its file changes."""

import hashlib
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fivefold.errors import InputError
from fivefold.forecasting.forecaster import Forecaster
from fivefold.model.model import Model
from fivefold.serving import openapi
from fivefold.serving.answers import Answerer, ModelAnswerer
from fivefold.serving.forecasts import ForecastAnswerer

if TYPE_CHECKING:
    from fivefold.serving.form import Form

_MODEL_HASH_DIGITS = 12


@dataclass(frozen=True, eq=False)
class ServedModel:
    """A loaded model with its answerer, schemas and form. It is warmed up, ready for requests."""

    short_file_hash: str  # the first digits of the SHA-256 of the model's file
    answerer: Answerer
    openapi_schemas: dict[str, Any]

    @classmethod
    def from_model(
        cls, name: str, model: Model | Forecaster, related: Any, at: Any
    ) -> "ServedModel":
        kind: Any = ModelAnswerer if isinstance(model, Model) else ForecastAnswerer
        answerer = kind(model, related, at)
        schemas = openapi.component_schemas(
            answerer.input_columns, answerer.warm_up(), answerer.option_schemas
        )
        return cls(name, answerer, schemas)

    @cached_property
    def form(self) -> "Form":
        """The web form, built on first use because it imports the report's libraries."""
        from fivefold.serving.form import Form

        return Form.for_answerer(self.answerer)


class ModelFileWatcher:
    """Watches a model's file for changes. Use it only from the thread that predicts, so that the
    model changes only between requests."""

    def __init__(
        self, path: Path, load: Callable[[Path], Any], related: Any = None, at: Any = None
    ) -> None:
        self._path, self._load, self._related_arguments = path, load, (related, at)
        self._last_file_status = self._file_status()
        self._served = self._load_served_model()

    def current_model(self) -> ServedModel:
        """Returns the model that is in the file or, if that cannot be used, the last good model."""
        if (status := self._file_status()) != self._last_file_status:
            self._last_file_status = status
            try:
                self._served = self._load_served_model()
            except Exception as error:  # whatever a file holds, the server must go on
                if self._file_status() == status:  # else the file is being written: try again later
                    kept = f"Model {self._served.short_file_hash} goes on answering."
                    warnings.warn(f"The new model was refused. {error} {kept}", stacklevel=2)
        return self._served

    def _load_served_model(self) -> ServedModel:
        model = self._load(self._path)
        with open(self._path, "rb") as file:
            name = hashlib.file_digest(file, "sha256").hexdigest()[:_MODEL_HASH_DIGITS]
        if self._file_status() != self._last_file_status:  # the hash may be of another model
            raise InputError(f"{self._path} changed while it was read. Try again.")
        return ServedModel.from_model(name, model, *self._related_arguments)

    def _file_status(self) -> tuple[int, ...] | None:
        try:
            found = os.stat(self._path)
        except OSError:
            return None
        return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
