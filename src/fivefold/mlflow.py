"""An MLflow flavour. The model is stored as its own file, with no pickle."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fivefold import storage
from fivefold._version import __version__
from fivefold.auto.model import Model
from fivefold.auto.signature import inputs_of, tried
from fivefold.errors import InputError, require, unknown

__all__ = ["load_model", "log_model", "save_model"]

FLAVOR_NAME = "fivefold"  # MLflow looks for this name
_FILE = "model.ff"
_METHODS = ["predict", "predict_proba", "predict_interval", "predict_quantiles"]


def save_model(
    model: Model,
    path: str | os.PathLike[str],
    *,
    rows: bool = True,
    pip_requirements: Sequence[str] | None = None,
    mlflow_model: Any = None,
) -> None:
    """Write a folder that `mlflow.pyfunc.load_model` opens, with the signature and the scores.

    Args:
        model: From `fit` or `load`.
        path: A folder that is new or empty.
        rows: False leaves out the raw training rows, as in `Model.save`.
        pip_requirements: What to install to run it; otherwise this version of fivefold.
        mlflow_model: MLflow's description to add to, which it passes when it logs.
    """
    mlflow, folder = _mlflow_for(model), Path(path)
    described = mlflow_model or mlflow.models.Model()
    described.signature = _signature(model)
    described.metadata = {"scores": _scores(model)} | (described.metadata or {})
    kinds = {one.name: one.kind for one in inputs_of(model)}
    described.add_flavor(FLAVOR_NAME, data=_FILE, fivefold_version=__version__, columns=kinds)
    mlflow.pyfunc.add_to_model(
        described,
        loader_module=__name__,
        data=_FILE,
        conda_env="conda.yaml",
        python_env="python_env.yaml",
        model_config={"trusted": []},
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"Cannot write {folder}: it is not empty. Give a new folder.")
        model.save(folder / _FILE, rows=rows)
        _write_environment(folder, pip_requirements or [f"fivefold[mlflow,skops]=={__version__}"])
        described.save(folder / "MLmodel")
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}.") from None


def log_model(model: Model, name: str = "model", **options: Any) -> Any:
    """Log the model, and its scores as metrics, to the active run or else to a run of its own.

    Args:
        model: From `fit` or `load`.
        name: Of the logged model.
        options: Those of `save_model`, and of MLflow's, such as `registered_model_name` or `tags`.

    Returns:
        MLflow's `ModelInfo`, whose `model_uri` loads it.
    """
    mlflow = _mlflow_for(model)
    with nullcontext() if mlflow.active_run() else mlflow.start_run():
        flavor = sys.modules[__name__]
        logged = mlflow.models.Model.log(None, flavor, name=name, model=model, **options)
        mlflow.log_metrics(_scores(model), model_id=logged.model_id)
    return logged


def load_model(model_uri: str | os.PathLike[str], *, trusted: Sequence[str] | None = None) -> Model:
    """The `Model` itself, from a folder or a URI that MLflow knows. `trusted` is as in `load`."""
    folder = require("mlflow", "mlflow").artifacts.download_artifacts(os.fspath(model_uri))
    return storage.load(Path(folder, _FILE), trusted=trusted)


@dataclass(frozen=True)
class _Pyfunc:
    model: Model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Any:
        if (method := (params or {}).get("method", "predict")) not in _METHODS:
            raise unknown("method", method, _METHODS)
        return getattr(self.model, method)(rows)

    def get_raw_model(self) -> Model:
        return self.model


def _load_pyfunc(path: str, model_config: dict[str, Any] | None = None) -> _Pyfunc:
    """MLflow calls this, by name."""
    return _Pyfunc(storage.load(path, trusted=(model_config or {}).get("trusted")))


def _mlflow_for(model: Any) -> Any:
    if not isinstance(model, Model):
        raise InputError(f"Give a model from fit or load, not this {type(model).__name__}.")
    return require("mlflow", "mlflow")


def _signature(model: Model) -> Any:
    """Columns are typed Any: as doubles, MLflow would refuse whole numbers, and "5 kg"."""
    from mlflow.models import infer_signature
    from mlflow.types.schema import AnyType, ColSpec, Schema

    signature = infer_signature(None, tried(model, model.predict), {"method": "predict"})
    signature.inputs = Schema([ColSpec(AnyType(), one.name) for one in inputs_of(model)])
    return signature


def _scores(model: Model) -> dict[str, float]:
    """Such as test_auc, test_auc_low and estimated_auc, in the letters that MLflow allows."""
    summary = model.summary
    tested = summary["test"]["scores"] if summary["test"] else {}
    scores = {f"test_{metric}": score for metric, score in tested.items()}
    scores[f"estimated_{summary['metric']}"] = summary["estimate"]
    return {
        re.sub(r"[^\w.-]", "_", name) + suffix: score[key]
        for name, score in scores.items()
        for key, suffix in (("value", ""), ("low", "_low"), ("high", "_high"))
        if score[key] is not None
    }


def _write_environment(folder: Path, requirements: Sequence[str]) -> None:
    import yaml

    python = ".".join(map(str, sys.version_info[:3]))
    conda = [f"python={python}", "pip", {"pip": list(requirements)}]
    files = {
        "requirements.txt": "".join(f"{line}\n" for line in requirements),
        "conda.yaml": yaml.safe_dump({"channels": ["conda-forge"], "dependencies": conda}),
        "python_env.yaml": yaml.safe_dump(
            {
                "python": python,
                "build_dependencies": ["pip"],
                "dependencies": ["-r requirements.txt"],
            }
        ),
    }
    for name, content in files.items():
        (folder / name).write_text(content, "utf-8")
