"""Wraps a user's estimator as a family of the search."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from sklearn.base import clone, is_classifier, is_regressor

from fivefold import losses
from fivefold.encoding import Encoder, Scaled
from fivefold.errors import InputError, unknown
from fivefold.features import RBF, Polynomial
from fivefold.hypotheses import Linear
from fivefold.learners.adapter import Adapter, method_of
from fivefold.learners.base import as_steps
from fivefold.learners.learner import Learner
from fivefold.learners.neighbours import KNNClassifier, KNNRegressor
from fivefold.learners.own_loss import OwnLoss
from fivefold.objective.settings import name_of
from fivefold.selection.trials import group
from fivefold.storage import Foreign
from fivefold.tuning.family import BaseFamily, Between, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_PATH = 10  # values tried of a setting along which candidates share work
_PRIORITY = 2.0  # below our trees but above most others, since the user chose it
_ANSWER_CELL = 2e-8  # a guess, low enough that the family is never pruned
_PLAIN = type(None), bool, int, float, str


class Family(BaseFamily):
    """Your own kind of model, to be tuned, blended and explained like the built-in ones.

    The estimator gets finite, scaled numbers, encoded inside each fold, and the unscaled target.

    Args:
        estimator: Any scikit-learn estimator, or a `Learner`. Only copies of it are fitted.
        space: The settings to search, named as for `set_params`. Each is a `Between`, or a list to
            choose from.
        name: The family's name in the summary and the report; by default the estimator's class.
    """

    minds_deadline = False

    def __init__(
        self, estimator: Any, space: Mapping[str, Any] | None = None, name: str | None = None
    ) -> None:
        if isinstance(estimator, type):
            raise InputError(f"A family takes an instance: write {estimator.__name__}().")
        if not all(hasattr(estimator, method) for method in ("fit", "predict", "get_params")):
            raise InputError(
                f"A family is a name, or an estimator that predicts, not {estimator!r}."
            )
        if not isinstance(space, Mapping | None):
            raise InputError(f"space must be like {{'alpha': Between(0.1, 10.0)}}, not {space!r}.")
        if not isinstance(name, str | None) or name == "":
            raise InputError(f"A family's name must be some text, not {name!r}.")
        self.estimator, self.name = estimator, name or type(estimator).__name__
        self.space = {key: self._checked(key, values) for key, values in (space or {}).items()}

    def __repr__(self) -> str:
        """The text is the same in every process, so a journal can detect a changed family."""
        settings = sorted(self.estimator.get_params().items())
        changed = [(key, value) for key, value in settings if not hasattr(value, "get_params")]
        text = f"Family({type(self.estimator).__name__}{changed}, {self.space}, {self.name!r})"
        return re.sub(r" at 0x\w+", "", text)

    def _checked(self, key: str, values: Any) -> Between | tuple[Any, ...]:
        if key not in (settings := self.estimator.get_params()):
            raise unknown(f"setting of {self.name} named", key, list(settings))
        if isinstance(values, Between):
            return values
        if isinstance(values, str) or not hasattr(values, "__len__") or len(values) == 0:
            raise InputError(f"The space for {key} must be a Between or a list, not {values!r}.")
        return tuple(values.tolist() if hasattr(values, "tolist") else values)

    def objection(self, stats: DatasetStats) -> str | None:
        kinds = {"classification": is_classifier, "regression": is_regressor}
        if not kinds[stats.task.kind](self.estimator):
            return f"is not an estimator for {stats.task.kind}"
        return super().objection(stats)

    def priority(self, stats: DatasetStats) -> float:
        return _PRIORITY

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        """Try the estimator first with the settings that it was given."""
        return [{}]

    def search_space(self, stats: DatasetStats) -> Space:
        """Return the space with each choice as a label, which a journal can store and a report
        show."""
        return {
            key: values if isinstance(values, Between) else tuple(_labelled(values))
            for key, values in self.space.items()
            if key != self._path()
        }

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        encoder = Encoder([Scaled(), *stats.dense_categories(), *stats.dense_text()])
        varied = self._path()
        path = self._values(varied) if varied else [None]
        chosen = [settings | ({varied: value} if varied else {}) for value in path]
        scores = method_of(self.estimator) == "decision_function"
        votes = type(self.estimator) is KNNClassifier and _runs_natively(self.estimator)
        return Recipe(
            [_candidate(self._with(each, seed), encoder) for each in chosen],
            varied or "settings",
            path,
            answer_cost=lambda _: _ANSWER_CELL * stats.width,
            class_form="logits" if scores else "votes" if votes else "probabilities",
            rescales=False,
        )

    def _values(self, key: str) -> list[Any]:
        values = self.space[key]
        return values._spread(_PATH) if isinstance(values, Between) else list(_labelled(values))

    def _path(self) -> str | None:
        """Return the setting, if any, whose values together cost little more than one fit."""
        if not _runs_natively(self.estimator):
            return None
        for key in self.space:
            candidates = [self._with({key: value}, 0) for value in self._values(key)]
            if len(candidates) > 1 and len(group(candidates)) == 1:
                return key
        return None

    def _with(self, settings: Settings, seed: int) -> Any:
        """Return a clone with these settings. An unseeded clone is seeded, for reproducibility."""
        own = self.estimator.get_params()
        given = {key: seed for key in own if key.endswith("random_state") and own[key] is None}
        for key, value in settings.items():
            choices = self.space.get(key)
            given[key] = _labelled(choices)[value] if isinstance(choices, tuple) else value
        return clone(self.estimator).set_params(**clone(given, safe=False))


class Refitted(Family):
    """A user's family, rebuilt for a refit from the learners in a model and their settings."""

    def __init__(self, name: str, members: list[tuple[Settings, Any]]) -> None:
        self._members = [(settings, _given(learner)) for settings, learner in members]
        super().__init__(self._members[0][1], name=name)

    def _with(self, settings: Settings, seed: int) -> Any:
        return clone(next(estimator for its, estimator in self._members if its == settings))


def _given(candidate: Any) -> Any:
    """Return the user's estimator from a candidate; the inverse of `_as_candidate`."""
    if isinstance(candidate, Adapter):
        return candidate.estimator.value
    return clone(candidate).set_params(features=candidate.features[1:])


def _labelled(choices: tuple[Any, ...]) -> dict[Any, Any]:
    """Map a label to each choice. A primitive value is its own label, and others use their repr."""
    labelled: dict[Any, Any] = {}
    for position, choice in enumerate(choices):
        label = choice if type(choice) in _PLAIN else re.sub(r" at 0x\w+", "", repr(choice))
        labelled[f"{label} #{position}" if label in labelled else label] = choice
    return labelled


def _runs_natively(estimator: Any) -> bool:
    """Whether the estimator is one of our learners, whose fit the runtime stores as plain data."""
    if type(estimator) not in (Learner, KNNClassifier, KNNRegressor):
        return False
    steps = [type(step) for step in as_steps(estimator.features)]
    if steps not in ([], [Polynomial], [RBF]):
        return False
    if type(estimator) is not Learner:
        return True
    ours = estimator.loss is None or type(estimator.loss).__module__ == losses.__name__
    penalty = estimator.penalty is None or type(estimator.penalty).__module__.startswith(
        "fivefold."
    )
    return ours and penalty and (estimator.hypothesis or Linear()) == Linear()


def _candidate(estimator: Any, encoder: Encoder) -> Any:
    if _runs_natively(estimator):
        return estimator.set_params(features=[encoder, *as_steps(estimator.features)])
    loss = getattr(estimator, "loss", None)
    # A loss function is wrapped so that a saved model need not hold the function.
    if isinstance(estimator, Learner) and inspect.isfunction(loss):
        estimator.set_params(loss=OwnLoss(name_of(loss), loss, is_classifier(estimator)))
    return Adapter(encoder, Foreign(estimator))
