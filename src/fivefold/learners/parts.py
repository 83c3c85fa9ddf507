"""Default parts for a `Learner`, and `get_params` and `set_params` for nested, frozen parts."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from fivefold.arrays import Matrix
from fivefold.errors import InputError, check_count, unknown_name_error
from fivefold.hypotheses import Linear
from fivefold.learners.base import SupervisedLearner
from fivefold.losses import Squared
from fivefold.objective.protocols import has_curvature, is_elastic_net
from fivefold.objective.setting_checks import function_or_class_name
from fivefold.optimizers import LBFGS, Adam, Analytic, Genetic, Newton


def default_optimizer(hypothesis: Any, loss: Any, penalty: Any, is_sparse: bool = False) -> Any:
    """Returns the fastest optimiser that suits the hypothesis, loss and penalty."""
    if getattr(loss, "flat", False):
        return Genetic()
    if not getattr(hypothesis, "affine", False):
        return Adam()
    if not (has_curvature(loss) and is_elastic_net(penalty)):
        return LBFGS()
    closed_form = type(loss) is Squared and not is_sparse and not getattr(penalty, "l1", 0)
    return Analytic() if closed_form else Newton()


def _check_part(name: str, part: Any, required_attribute: str, example: str) -> None:
    if isinstance(part, type):
        raise InputError(f"{name} must be an instance: write {part.__name__}(), with brackets.")
    if not hasattr(part, required_attribute):
        raise InputError(f"{name} must be a part such as {example}, not {part!r}.")


def _top_level_settings(part: Any) -> dict[str, Any]:
    if isinstance(part, type):
        return {}
    if is_dataclass(part):
        return {field.name: getattr(part, field.name) for field in fields(part) if field.init}
    if isinstance(part, list):
        return {str(position): step for position, step in enumerate(part)}
    return part.get_params(deep=False) if hasattr(part, "get_params") else {}


def _nested_settings(part: Any, prefix: str) -> dict[str, Any]:
    """Returns every setting inside a part, at any depth, with names such as `penalty__strength`."""
    settings: dict[str, Any] = {}
    for name, value in _top_level_settings(part).items():
        settings |= {f"{prefix}__{name}": value} | _nested_settings(value, f"{prefix}__{name}")
    return settings


def _with_settings(part: Any, changes: dict[str, Any]) -> Any:
    """Returns the part with settings changed, at any depth. A frozen part or a list is copied."""
    if hasattr(part, "set_params"):
        return part.set_params(**changes)
    settings = _top_level_settings(part)
    direct, nested = _split_nested_names(changes)
    for name in [*direct, *nested]:
        if name not in settings:
            raise unknown_name_error(
                f"setting of {function_or_class_name(part)} named", name, list(settings)
            )
    settings |= direct
    settings |= {name: _with_settings(settings[name], inner) for name, inner in nested.items()}
    return list(settings.values()) if isinstance(part, list) else replace(part, **settings)


def _split_nested_names(
    changes: dict[str, Any],
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Separates direct settings from nested ones: {"a": 1, "b__c": 2} becomes {"a": 1} and {"b":
    {"c": 2}}."""
    direct: dict[str, Any] = {}
    nested: dict[str, dict[str, Any]] = {}
    for path, value in changes.items():
        name, _, rest = path.partition("__")
        if rest:
            nested.setdefault(name, {})[rest] = value
        else:
            direct[name] = value
    return direct, nested


def check_parts(hypothesis: Any, loss: Any, penalty: Any, optimizer: Any) -> None:
    _check_part("hypothesis", hypothesis, "shapes", "hypotheses.Linear()")
    _check_part("loss", loss, "__call__", "losses.Squared()")
    _check_part("optimizer", optimizer, "minimize", "optimizers.Adam()")
    if penalty is not None:
        _check_part("penalty", penalty, "__call__", "penalties.L2(0.01)")


def seed_from_random_state(random_state: Any) -> int | None:
    """Returns an integer `random_state` unchanged, or a seed drawn from a generator. None stays
    None, which means a fresh seed each time."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int(random_state.random() * 2**53)
    if random_state is not None:
        check_count("random_state", random_state, 0)
    return random_state


class LearnerParts(SupervisedLearner):
    """The settings of a `Learner`. `get_params` and `set_params` reach inside every part."""

    def __init__(
        self,
        features: Any = None,
        hypothesis: Any = None,
        loss: Any = None,
        penalty: Any = None,
        optimizer: Any = None,
        gradient: str = "automatic",
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.features = features
        self.hypothesis = hypothesis
        self.loss = loss
        self.penalty = penalty
        self.optimizer = optimizer
        self.gradient = gradient
        self.class_weight = class_weight
        self.random_state = random_state

    @property
    def _hypothesis(self) -> Any:
        return Linear() if self.hypothesis is None else self.hypothesis

    @property
    def _loss(self) -> Any:
        return Squared() if self.loss is None else self.loss

    @property
    def _is_classifier(self) -> bool:
        return getattr(self.loss, "classifies", False)

    def _optimizer(self, Z: Matrix = None) -> Any:
        if self.optimizer is not None:
            return self.optimizer
        return default_optimizer(self._hypothesis, self._loss, self.penalty, sparse.issparse(Z))

    def _part_or_default(self, name: str) -> Any:
        """Returns the part with this name, or the default part if none was given."""
        if name == "optimizer":
            return self._optimizer()
        return getattr(self, f"_{name}" if name in ("hypothesis", "loss") else name)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=False)
        for name in list(params) if deep else []:
            params |= _nested_settings(self._part_or_default(name), name)
        return params

    def set_params(self, **params: Any) -> Self:
        direct, nested = _split_nested_names(params)
        super().set_params(**direct)
        # The optimiser comes last, because the default optimiser depends on the other parts.
        for name in sorted(nested, key=lambda name: name == "optimizer"):
            if name not in self.get_params(deep=False) or self._part_or_default(name) is None:
                raise InputError(f"This learner has no {name} whose settings could be changed.")
            setattr(self, name, _with_settings(self._part_or_default(name), nested[name]))
        return self
