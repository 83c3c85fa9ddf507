"""From a table to a tuned model, an honest test score and a report.

Names are imported on first use, so that `fivefold --help` does not wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fivefold._version import __version__

if TYPE_CHECKING:
    from fivefold import autodiff, features, hypotheses, losses, metrics, optimizers, penalties
    from fivefold.autodiff import softmax
    from fivefold.clustering import cluster
    from fivefold.data import example_table
    from fivefold.errors import InputError
    from fivefold.estimators import AutoClassifier, AutoRegressor
    from fivefold.exploring import explore
    from fivefold.forecasting.forecaster import Forecaster
    from fivefold.forecasting.steps import forecast
    from fivefold.learners.autoencoder import Autoencoder
    from fivefold.learners.kmeans import KMeans
    from fivefold.learners.learner import Learner
    from fivefold.learners.neighbours import KNNClassifier, KNNRegressor
    from fivefold.learners.pca import PCA
    from fivefold.learners.reward import learn_policy
    from fivefold.model.comparing import compare
    from fivefold.model.fit import fit
    from fivefold.model.model import Model
    from fivefold.report import plots
    from fivefold.selection.curves import learning_curve, validation_curve
    from fivefold.selection.select import select
    from fivefold.storage import load, save
    from fivefold.tables import read_table
    from fivefold.tuning.family import Between
    from fivefold.tuning.own_family import Family

__all__ = [
    "PCA",
    "AutoClassifier",
    "AutoRegressor",
    "Autoencoder",
    "Between",
    "Family",
    "Forecaster",
    "InputError",
    "KMeans",
    "KNNClassifier",
    "KNNRegressor",
    "Learner",
    "Model",
    "__version__",
    "autodiff",
    "cluster",
    "compare",
    "example_table",
    "explore",
    "features",
    "fit",
    "forecast",
    "hypotheses",
    "learn_policy",
    "learning_curve",
    "load",
    "losses",
    "metrics",
    "optimizers",
    "penalties",
    "plots",
    "read_table",
    "save",
    "select",
    "softmax",
    "validation_curve",
]

_MODULES = "autodiff features hypotheses losses metrics mlflow optimizers penalties report.plots"
_HOMES = {
    "clustering": "cluster",
    "model.comparing": "compare",
    "exploring": "explore",
    "model.fit": "fit",
    "forecasting.forecaster": "Forecaster",
    "forecasting.steps": "forecast",
    "model.model": "Model",
    "autodiff": "softmax",
    "data": "example_table",
    "errors": "InputError",
    "estimators": "AutoClassifier AutoRegressor",
    "learners.autoencoder": "Autoencoder",
    "learners.kmeans": "KMeans",
    "learners.learner": "Learner",
    "learners.neighbours": "KNNClassifier KNNRegressor",
    "learners.pca": "PCA",
    "learners.reward": "learn_policy",
    "selection.curves": "learning_curve validation_curve",
    "selection.select": "select",
    "storage": "load save",
    "tables": "read_table",
    "tuning.family": "Between",
    "tuning.own_family": "Family",
}


def __getattr__(name: str) -> Any:
    for module in _MODULES.split():
        if name == module.rpartition(".")[2]:
            return import_module(f"fivefold.{module}")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"fivefold.{home}"), name)
    raise AttributeError(f"module 'fivefold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
