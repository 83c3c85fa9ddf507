"""Forecasts by a pretrained Chronos model, through its makers' package. Only this uses PyTorch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, import_optional
from fivefold.kernels.threads import allowed_threads
from fivefold.runtime.hub_download import checksum_of_files, download_files
from fivefold.series.decomposition import Decomposition
from fivefold.series.framing import WindowFraming
from fivefold.series.panel import Panel
from fivefold.series.prediction_bands import DEFAULT_COVERAGE
from fivefold.series.windows import WindowRows, decompose_in_batches

_MODEL_FILE_NAMES = "config.json", "model.safetensors"  # so no pickle is ever read
_DECILES = [tenth / 10 for tenth in range(1, 10)]
# Each known column costs as much as the series itself. With more than this, none is passed.
_MAX_KNOWN_COLUMNS = 3
_WINDOWS_PER_BATCH = 64
_loaded_pipelines: dict["Chronos", Any] = {}  # holds only the latest, as the weights are large


@dataclass(frozen=True)
class Chronos:
    """Identifies a Chronos model in a saved forecaster, which does not hold the weights.

    `name` is a local folder, or a name on the Hugging Face hub if there is a `revision`.
    """

    name: str
    revision: str | None
    checksum: str

    @classmethod
    def load(cls, given: str | os.PathLike[str]) -> "Chronos":
        """Finds a model in a local folder or on the hub, records its checksum and loads it."""
        import_optional("chronos", "pretrained")
        local = Path(given).expanduser().is_dir()
        name = str(Path(given).expanduser().resolve() if local else given)
        folder = Path(name) if local else _download_model(name, None)
        if not all((folder / file).is_file() for file in _MODEL_FILE_NAMES):
            raise InputError(
                f"{name} is not a Chronos model: it needs {' and '.join(_MODEL_FILE_NAMES)}. "
                "To fetch one, give pretrained='amazon/chronos-2'."
            )
        model = cls(
            name, None if local else folder.name, checksum_of_files(folder, _MODEL_FILE_NAMES)
        )
        _load_pipeline(model, verified_folder=folder)
        return model

    def forecast_with_band(
        self, framing: WindowFraming, panel: Panel, windows: WindowRows
    ) -> Array:
        """Returns [3, rows]: the mean or median forecast, and the two ends of the default band.

        Chronos has no calendar, so it is given steps of the local clock. Special days' effects are
        taken out of its past and added to its output, or it would repeat them on the wrong day.
        """
        pairs = np.column_stack([windows.series_indices, windows.origin])
        distinct, which = np.unique(pairs, axis=0, return_inverse=True)
        predicted = self._forecast_from_origins(framing, panel, *distinct.T)[
            :, which.ravel(), windows.step_ahead
        ]
        return windows.clip_to_limits(predicted + windows.holiday_effect)

    def _forecast_from_origins(
        self, framing: WindowFraming, panel: Panel, series: Array, origins: Array
    ) -> Array:
        pipeline, torch = _load_pipeline(self), import_optional("torch", "pretrained")
        takes_known = isinstance(
            pipeline, import_optional("chronos", "pretrained").Chronos2Pipeline
        )
        columns = range(
            len(framing.known) if takes_known and len(framing.known) <= _MAX_KNOWN_COLUMNS else 0
        )

        def on_local_clock(decomposition: Decomposition, _: slice) -> tuple[Array, Array, Array]:
            return (
                decomposition.past_without_special_days.astype(np.float32),
                decomposition.known_column_values[..., columns].astype(np.float32),
                decomposition.horizon_steps_indexer[1],
            )

        batches = decompose_in_batches(
            on_local_clock, framing, panel, series, origins, origins.max()
        )
        pasts, known_values, real_steps = map(np.concatenate, zip(*batches, strict=True))
        width, inputs = pasts.shape[1], list[Any]()
        horizon = known_values.shape[1] - width
        for past, known, first in zip(pasts, known_values, (width - origins).clip(0), strict=True):
            target = torch.tensor(past[first:])
            covariates = {
                "past_covariates": {str(j): known[first:width, j] for j in columns},
                "future_covariates": {str(j): known[width:, j] for j in columns},
            }
            inputs.append({"target": target} | covariates if columns else target)
        levels, parts = list(getattr(pipeline, "quantiles", _DECILES)), []
        with _limit_torch_threads(torch):
            for start in range(0, len(inputs), _WINDOWS_PER_BATCH):
                batch, _ = pipeline.predict_quantiles(
                    inputs[start : start + _WINDOWS_PER_BATCH], horizon, levels
                )
                parts += [np.asarray(one, float).reshape(horizon, -1) for one in batch]
        quantiles = np.take_along_axis(np.sort(parts), real_steps[..., None], axis=1)
        masses = np.diff([0, *np.convolve(levels, [0.5, 0.5], "valid"), 1])
        median, low, high = (
            quantiles[..., np.abs(np.subtract(levels, level)).argmin()]
            for level in (0.5, (1 - DEFAULT_COVERAGE) / 2, (1 + DEFAULT_COVERAGE) / 2)
        )
        return np.stack([median if framing.power == 1 else quantiles @ masses, low, high])


def _download_model(name: str, revision: str | None) -> Path:
    return download_files(
        f"The pretrained model {name}", name, revision, _MODEL_FILE_NAMES, "pretrained"
    )


def _verified_folder(model: Chronos) -> Path:
    """Returns the model's folder, after checking its files against the recorded checksum."""
    folder = _download_model(model.name, model.revision) if model.revision else Path(model.name)
    if checksum_of_files(folder, _MODEL_FILE_NAMES) != model.checksum:
        raise InputError(
            f"The pretrained model {model.name} is missing, or is not the one that the forecaster "
            "was made with. Put that one back, or forecast again."
        )
    return folder


def _load_pipeline(model: Chronos, verified_folder: Path | None = None) -> Any:
    """Returns the model's pipeline, cached. The files of a `verified_folder` are not hashed."""
    if (pipeline := _loaded_pipelines.get(model)) is not None:
        return pipeline
    chronos = import_optional("chronos", "pretrained")
    folder = verified_folder or _verified_folder(model)
    import_optional("transformers.utils.logging", "pretrained").disable_progress_bar()
    try:
        pipeline = chronos.BaseChronosPipeline.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # each library raises its own type of error for a damaged file
        raise InputError(f"Cannot read the pretrained model {model.name}: {error}") from None
    _loaded_pipelines.clear()
    _loaded_pipelines[model] = pipeline
    return pipeline


@contextmanager
def _limit_torch_threads(torch: Any) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(allowed_threads())
    try:
        yield
    finally:
        torch.set_num_threads(before)
