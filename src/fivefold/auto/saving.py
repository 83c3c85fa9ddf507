"""Saving and loading models, learners and policies."""

import os
from functools import cache
from importlib import import_module
from pkgutil import walk_packages
from typing import Any

from sklearn.base import BaseEstimator

from fivefold import storage
from fivefold.errors import InputError

# Every dataclass and estimator in these modules may be saved, under "<top module>.<class>".
# Those names and the objects' attributes are the file format.
_STORED = """
    errors kernels.forest objective tables features hypotheses losses penalties optimizers learners
    encoding tuning.blend tuning.links tuning.conformal tuning.outcome diagnosis
    auto.roles auto.model
"""


@cache
def types() -> storage.Types:
    table = {}
    for name in _STORED.split():
        module = import_module(f"fivefold.{name}")
        inner = walk_packages(getattr(module, "__path__", []), f"{module.__name__}.")
        for part in (module, *(import_module(found.name) for found in inner)):
            for kind in vars(part).values():
                own = isinstance(kind, type) and kind.__module__ == part.__name__
                if own and (
                    hasattr(kind, "__dataclass_fields__") or issubclass(kind, BaseEstimator)
                ):
                    table[f"{name.split('.')[0]}.{kind.__name__}"] = kind
    return table


def save(fitted: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, learner or policy to a checksummed file that holds no pickle."""
    if not type(fitted).__module__.startswith("fivefold."):
        raise InputError(f"Cannot save {type(fitted).__name__}: it is not one of fivefold's own.")
    storage.write_atomically(path, storage.encode(fitted, types()))


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. No code in the file is run."""
    value = storage.read(path, types())
    if isinstance(value, dict):
        raise InputError(f"{path} is a journal, not a saved model.")
    return value
