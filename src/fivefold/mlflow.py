"""An MLflow flavour. The model is stored as its own file, with no pickle."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.metadata import distributions, packages_distributions, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from fivefold import storage
from fivefold._version import __version__
from fivefold.errors import InputError, import_optional, unknown_name_error
from fivefold.forecasting.forecaster import Forecaster
from fivefold.model.model import Model
from fivefold.model.signature import call_on_all_missing_row, input_columns
from fivefold.runtime.pretrained_encoder import PretrainedEncoder
from fivefold.series.chronos import Chronos
from fivefold.series.prediction_bands import DEFAULT_COVERAGE
from fivefold.storage.documents import DocumentWriter, is_natively_storable
from fivefold.storage.third_party import to_skops
from fivefold.tables.inputs import InputColumn

__all__ = ["load_model", "log_model", "save_model"]

FLAVOR_NAME = "fivefold"  # MLflow looks for this name
_MODEL_FILE_NAME = "model.ff"
_PREDICT_METHODS = [
    "predict",
    "predict_proba",
    "predict_interval",
    "predict_quantiles",
    "predict_survival",
]


def save_model(
    model: Model | Forecaster,
    path: str | os.PathLike[str],
    *,
    rows: bool | None = None,
    signature: Any = None,
    input_example: Any = None,
    pip_requirements: Sequence[str] | str | None = None,
    extra_pip_requirements: Sequence[str] | str | None = None,
    conda_env: dict[str, Any] | str | None = None,
    code_paths: list[str] | None = None,
    metadata: dict[str, Any] | None = None,
    mlflow_model: Any = None,
) -> None:
    """Write a folder that `mlflow.pyfunc.load_model` opens, with the signature and the scores.

    Args:
        model: From `fit`, `forecast` or `load`.
        path: A folder that is new or empty.
        rows: As in `Model.save`.
        signature: MLflow's `ModelSignature`, or False for none. By default, the model's columns.
        input_example: Rows to store beside the model, as they are.
        pip_requirements: A list or a file's path, to replace the inferred requirements.
        extra_pip_requirements: A list or a file's path, to add to the inferred requirements.
        conda_env: A conda environment or its file's path, instead of pip requirements.
        code_paths: Files and folders to store, which `mlflow.pyfunc.load_model` can then import.
        metadata: A dict to store beside the scores.
        mlflow_model: The MLflow `Model` to add this flavour to. MLflow passes it when logging.
    """
    mlflow, folder = _check_and_import_mlflow(model), Path(path)
    # These private functions are used by MLflow's own flavours and by its guide to writing one.
    from mlflow.models.utils import _save_example
    from mlflow.utils.model_utils import _validate_and_copy_code_paths

    described = mlflow_model or mlflow.models.Model()
    described.signature = _model_signature(model) if signature is None else signature or None
    described.metadata = {"scores": _scores_as_metrics(model)} | (
        metadata or described.metadata or {}
    )
    kinds = {one.name: one.kind for one in _input_columns(model)}
    with _staging_folder(folder) as draft:
        try:
            _write_environment_files(
                draft, model, conda_env, pip_requirements, extra_pip_requirements
            )
            code = _validate_and_copy_code_paths(code_paths, str(draft))
            if isinstance(input_example, pl.DataFrame):
                input_example = input_example.to_pandas()
            _save_example(described, input_example, str(draft))
        except (mlflow.MlflowException, TypeError, ValueError, FileNotFoundError) as error:
            raise InputError(f"Cannot write {folder}: {error}") from None
        model.save(draft / _MODEL_FILE_NAME, rows=rows)
        described.add_flavor(
            FLAVOR_NAME,
            data=_MODEL_FILE_NAME,
            fivefold_version=__version__,
            columns=kinds,
            code=code,
        )
        mlflow.pyfunc.add_to_model(
            described,
            loader_module=__name__,
            data=_MODEL_FILE_NAME,
            code=code,
            conda_env="conda.yaml",
            python_env="python_env.yaml",
            model_config={"trusted": []},
        )
        described.save(draft / "MLmodel")


@contextmanager
def _staging_folder(folder: Path) -> Iterator[Path]:
    """Yields a temporary folder, whose files are moved into `folder` once all are written."""
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"Cannot write {folder}: it is not empty. Give a new folder.")
        with TemporaryDirectory() as draft:
            yield Path(draft)
            folder.mkdir(parents=True, exist_ok=True)
            for entry in Path(draft).iterdir():
                shutil.move(entry, folder)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}.") from None


def log_model(model: Model | Forecaster, name: str = "model", **options: Any) -> Any:
    """Log the model, and its scores as metrics, to the active run or else to a new run.

    Args:
        model: From `fit`, `forecast` or `load`.
        name: The name of the logged model.
        options: Arguments of `save_model`, or of MLflow, such as `registered_model_name` or `tags`.

    Returns:
        MLflow's `ModelInfo`, whose `model_uri` loads it.
    """
    mlflow = _check_and_import_mlflow(model)
    with nullcontext() if mlflow.active_run() else mlflow.start_run():
        flavor = sys.modules[__name__]
        logged = mlflow.models.Model.log(None, flavor, name=name, model=model, **options)
        mlflow.log_metrics(_scores_as_metrics(model), model_id=logged.model_id)
    return logged


def load_model(model_uri: str | os.PathLike[str], *, trusted: Sequence[str] | None = None) -> Any:
    """Load a saved model from a folder or an MLflow URI. `trusted` is as in `load`."""
    folder = import_optional("mlflow", "mlflow").artifacts.download_artifacts(os.fspath(model_uri))
    return storage.load(Path(folder, _MODEL_FILE_NAME), trusted=trusted)


@dataclass(frozen=True)
class _PyfuncWrapper:
    model: Model | Forecaster

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Any:
        if isinstance(self.model, Forecaster):
            return self.model._predict_for_server(
                rows, level=(params or {}).get("level", DEFAULT_COVERAGE)
            )[0].to_pandas()
        if (method := (params := params or {}).get("method", "predict")) not in _PREDICT_METHODS:
            raise unknown_name_error("method", method, _PREDICT_METHODS)
        if method == "predict_survival":
            times = params.get("times", self.model._pipeline.head.times)
            return self.model.predict_survival(rows, times, elapsed=params.get("elapsed") or None)
        return getattr(self.model, method)(rows)

    def get_raw_model(self) -> Model | Forecaster:
        return self.model


def _load_pyfunc(path: str, model_config: dict[str, Any] | None = None) -> _PyfuncWrapper:
    """The loader that MLflow looks up by this name."""
    return _PyfuncWrapper(storage.load(path, trusted=(model_config or {}).get("trusted")))


def _check_and_import_mlflow(model: Any) -> Any:
    """Imports MLflow, after checking that `model` is a `Model` or a `Forecaster`."""
    if not isinstance(model, Model | Forecaster):
        raise InputError(
            f"Give a model from fit, forecast or load, not this {type(model).__name__}."
        )
    return import_optional("mlflow", "mlflow")


def _input_columns(model: Model | Forecaster) -> list[InputColumn]:
    return (
        input_columns(model)
        if isinstance(model, Model)
        else model._source.future_table_column_specs(model._history)
    )


def _model_signature(model: Model | Forecaster) -> Any:
    """The model's MLflow signature. Columns are typed Any, because MLflow would refuse integers,
    and text such as "5 kg", in a column of doubles."""
    from mlflow.models import infer_signature
    from mlflow.types.schema import AnyType, ColSpec, Schema

    optional: Sequence[str] = ()
    if isinstance(model, Model):
        params: dict[str, Any] = {"method": "predict"}
        if times := model._pipeline.head.times:  # MLflow drops columns not in the signature
            params |= {"times": list(times), "elapsed": ""}
            optional = [model.summary["target"]]
        signature = infer_signature(None, call_on_all_missing_row(model, model.predict), params)
    else:
        signature, source = infer_signature(None, None, {"level": DEFAULT_COVERAGE}), model._source
        signature.outputs = Schema(
            [ColSpec(AnyType(), name) for name in model._warm_up_forecast().columns]
        )
        optional = () if source.known else source.reader.time * bool(source.reader.series)
    names = dict.fromkeys([*(one.name for one in _input_columns(model)), *optional])
    signature.inputs = Schema([ColSpec(AnyType(), name, name not in optional) for name in names])
    return signature


def _scores_as_metrics(model: Model | Forecaster) -> dict[str, float]:
    """The model's scores under names that MLflow allows, such as test_auc, test_auc_low and
    estimated_auc."""
    summary = model.summary
    tested = summary["test"]["scores"] if summary["test"] else {}
    scores = {f"test_{metric}": score for metric, score in tested.items()}
    if "estimate" in summary:
        scores[f"estimated_{summary['metric']}"] = summary["estimate"]
    return {
        re.sub(r"[^\w.-]", "_", name) + suffix: score[key]
        for name, score in scores.items()
        for key, suffix in (("value", ""), ("low", "_low"), ("high", "_high"))
        if score[key] is not None
    }


def _write_environment_files(folder: Path, model: Any, conda: Any, given: Any, extra: Any) -> None:
    import yaml
    from mlflow.utils import environment

    given, extra = (os.fspath(one) if isinstance(one, Path) else one for one in (given, extra))
    environment._validate_env_arguments(conda, given, extra)
    if conda is None:
        needed = _pip_requirements(model) if given is None else None
        conda, requirements, constraints = environment._process_pip_requirements(
            needed, given, extra
        )
    else:
        conda, requirements, constraints = environment._process_conda_env(conda)
    (folder / "conda.yaml").write_text(yaml.safe_dump(conda), "utf-8")
    for name, lines in {"requirements.txt": requirements, "constraints.txt": constraints}.items():
        if lines:
            (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    environment._PythonEnv.current().to_yaml(folder / "python_env.yaml")


def _pip_requirements(model: Any) -> list[str]:
    """The pip requirements for loading the model. The package of another library's estimator is
    pinned, as only the version that saved the estimator is sure to load it."""
    writer, extras, modules = DocumentWriter(), {"mlflow"}, set()
    writer.write(model)
    for _, part in writer.written_objects.values():
        if isinstance(part, PretrainedEncoder):
            extras.add("text")
        elif isinstance(part, Chronos):
            extras.add("pretrained")
        elif isinstance(part, storage.UserEstimator) and (
            types := _module_and_untrusted_types(part.value)
        ):
            extras.add("skops")
            modules |= {"sklearn", "skops", *(name.partition(".")[0] for name in types)}
    owners = packages_distributions() if modules else {}
    packages = {package for module in modules - {"fivefold"} for package in owners.get(module, ())}
    pinned = [f"{package}=={version(package)}" for package in sorted(packages)]
    return [f"fivefold[{','.join(sorted(extras))}]{_requirement_version_or_url()}", *pinned]


def _module_and_untrusted_types(estimator: Any) -> list[str]:
    """The estimator's module and the types inside it that skops does not trust. The list is empty
    if the estimator is stored without skops."""
    if is_natively_storable(estimator):
        return []
    inside = import_optional("skops.io", "skops").get_untrusted_types(
        data=to_skops(estimator).tobytes()
    )
    return [type(estimator).__module__, *inside]


def _requirement_version_or_url() -> str:
    """The version or URL that pip installed this fivefold from (PEP 610), as the end of a
    requirement. A bare name would make pip look on PyPI."""
    installed = next(iter(distributions(name="fivefold")), None)
    origin = json.loads((installed and installed.read_text("direct_url.json")) or "{}")
    if "url" not in origin:
        return f"=={__version__}"
    url, control = origin["url"], origin.get("vcs_info")
    if control:
        url = f"{control['vcs']}+{url}@{control['commit_id']}"
    inner = origin.get("subdirectory")
    return f" @ {url}#subdirectory={inner}" if inner else f" @ {url}"
