"""The options of `fit`, checked and gathered once: reading, problem and search."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from fivefold.errors import InputError, check_count, check_share, unknown
from fivefold.metrics.metric import Metric, resolve
from fivefold.tuning.families import all_families

_TASKS = ["binary", "multiclass", "regression"]


@dataclass(frozen=True)
class Problem:
    """What to predict, and how to split the rows."""

    target: Any = None
    task: str | None = None
    positive: Any = None
    weight: Any = None
    group: Any = None
    time: Any = None
    test_size: float = 0.2
    test: Any = None
    folds: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        if self.task is not None and self.task not in _TASKS:
            raise unknown("task", self.task, _TASKS)
        if self.test_size != 0:
            check_share("test_size", self.test_size)
        check_count("folds", self.folds, 2)
        check_count("seed", self.seed, 0)


@dataclass(frozen=True)
class Search:
    """How to look for the model."""

    metric: str | Metric | None = None
    budget: float = 30
    trials: int | None = None
    families: str | Sequence[str] | None = None
    blend: bool = True
    refit_all: bool = False
    threads: int | None = None
    journal: str | os.PathLike[str] | None = None
    scheduler: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.budget, Real) or not 0 < self.budget < math.inf:
            raise InputError(f"budget must be a number of seconds above 0, not {self.budget!r}.")
        for name in ("trials", "threads"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1)
        if self.metric is not None:
            resolve(self.metric)
        self.family_names()

    def family_names(self) -> list[str]:
        known = list(all_families())
        if self.families is None:
            return known
        wanted = [self.families] if isinstance(self.families, str) else self.families
        names = [name.strip().lower() for entry in wanted for name in str(entry).split(",")]
        for name in names or [""]:
            if name not in known:
                raise unknown("family", name, known)
        return [name for name in known if name in names]


def gather(options: dict[str, Any], *groups: Any) -> list[Any]:
    """One object of each of the `groups`, each made from the options that are its own."""
    names = [field.name for group in groups for field in fields(group)]
    for name in options.keys() - set(names):
        raise unknown("option", name, names)
    return [
        group(**{f.name: options[f.name] for f in fields(group) if f.name in options})
        for group in groups
    ]
