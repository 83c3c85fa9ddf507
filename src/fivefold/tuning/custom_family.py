"""Wraps a user's estimator as a family of the search."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from sklearn.base import clone, is_classifier, is_regressor

from fivefold import losses
from fivefold.encoding import Encoder, Scaled
from fivefold.errors import InputError, unknown_name_error
from fivefold.features import RBF, Polynomial
from fivefold.hypotheses import Linear
from fivefold.learners.base import as_transformer_list
from fivefold.learners.custom_loss import CustomLoss
from fivefold.learners.learner import Learner
from fivefold.learners.neighbours import KNNClassifier, KNNRegressor
from fivefold.learners.sklearn_adapter import SklearnAdapter, prediction_method_name
from fivefold.objective.setting_checks import function_or_class_name
from fivefold.selection.trials import candidate_indices_by_trial
from fivefold.storage import UserEstimator
from fivefold.tuning.family import BaseFamily, Between, Recipe, SearchSpace
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_PATH_LENGTH = 10  # values tried of a setting along which candidates share work
_PRIORITY = 2.0  # below our trees but above most others, since the user chose it
_PREDICT_SECONDS_PER_CELL = 2e-8  # a guess, low enough that the family is never pruned
_PRIMITIVE_TYPES = type(None), bool, int, float, str


class Family(BaseFamily):
    """Your own kind of model, to be tuned, blended and explained like the built-in ones.

    The estimator gets finite, scaled numbers, encoded inside each fold, and the unscaled target.

    Args:
        estimator: Any scikit-learn estimator, or a `Learner`. Only copies of it are fitted.
        space: The settings to search, named as for `set_params`. Each is a `Between`, or a list to
            choose from.
        name: The family's name in the summary and the report; by default the estimator's class.
    """

    is_interruptible = False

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
        self.space = {
            key: self._checked_setting_values(key, values) for key, values in (space or {}).items()
        }

    def __repr__(self) -> str:
        """The text is the same in every process, so a journal can detect a changed family."""
        settings = sorted(self.estimator.get_params().items())
        changed = [(key, value) for key, value in settings if not hasattr(value, "get_params")]
        text = f"Family({type(self.estimator).__name__}{changed}, {self.space}, {self.name!r})"
        return re.sub(r" at 0x\w+", "", text)

    def _checked_setting_values(self, key: str, values: Any) -> Between | tuple[Any, ...]:
        if key not in (settings := self.estimator.get_params()):
            raise unknown_name_error(f"setting of {self.name} named", key, list(settings))
        if isinstance(values, Between):
            return values
        if isinstance(values, str) or not hasattr(values, "__len__") or len(values) == 0:
            raise InputError(f"The space for {key} must be a Between or a list, not {values!r}.")
        return tuple(values.tolist() if hasattr(values, "tolist") else values)

    def unsupported_reason(self, stats: DatasetStats) -> str | None:
        kinds = {"classification": is_classifier, "regression": is_regressor}
        if not kinds[stats.task.kind](self.estimator):
            return f"is not an estimator for {stats.task.kind}"
        return super().unsupported_reason(stats)

    def time_share_priority(self, stats: DatasetStats) -> float:
        return _PRIORITY

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        """Try the estimator first with the settings that it was given."""
        return [{}]

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        """Return the space with each choice as a label, which a journal can store and a report
        show."""
        return {
            key: values if isinstance(values, Between) else tuple(_choices_by_label(values))
            for key, values in self.space.items()
            if key != self._setting_that_shares_work()
        }

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        encoder = Encoder([Scaled(), *stats.category_encoding_steps(), *stats.dense_text_steps()])
        varied = self._setting_that_shares_work()
        path = self._path_values(varied) if varied else [None]
        chosen = [settings | ({varied: value} if varied else {}) for value in path]
        scores = prediction_method_name(self.estimator) == "decision_function"
        votes = type(self.estimator) is KNNClassifier and _is_native_learner(self.estimator)
        return Recipe(
            [
                _candidate_with_encoder(self._clone_with_settings(each, seed), encoder)
                for each in chosen
            ],
            varied or "settings",
            path,
            answer_cost=lambda _: _PREDICT_SECONDS_PER_CELL * stats.one_hot_width,
            classifier_output_form="logits" if scores else "votes" if votes else "probabilities",
            scales_target=False,
        )

    def _path_values(self, key: str) -> list[Any]:
        values = self.space[key]
        return (
            values._descending_grid(_PATH_LENGTH)
            if isinstance(values, Between)
            else list(_choices_by_label(values))
        )

    def _setting_that_shares_work(self) -> str | None:
        """Return the setting, if any, whose values together cost little more than one fit."""
        if not _is_native_learner(self.estimator):
            return None
        for key in self.space:
            candidates = [
                self._clone_with_settings({key: value}, 0) for value in self._path_values(key)
            ]
            if len(candidates) > 1 and len(candidate_indices_by_trial(candidates)) == 1:
                return key
        return None

    def _clone_with_settings(self, settings: Settings, seed: int) -> Any:
        """Return a clone with these settings. An unseeded clone is seeded, for reproducibility."""
        parameters = self.estimator.get_params()
        given = {
            key: seed
            for key in parameters
            if key.endswith("random_state") and parameters[key] is None
        }
        for key, value in settings.items():
            choices = self.space.get(key)
            given[key] = _choices_by_label(choices)[value] if isinstance(choices, tuple) else value
        return clone(self.estimator).set_params(**clone(given, safe=False))


class FamilyForRefit(Family):
    """A user's family, rebuilt for a refit from the learners in a model and their settings."""

    def __init__(self, name: str, members: list[tuple[Settings, Any]]) -> None:
        self._settings_and_estimators = [
            (settings, _unwrap_estimator(learner)) for settings, learner in members
        ]
        super().__init__(self._settings_and_estimators[0][1], name=name)

    def _clone_with_settings(self, settings: Settings, seed: int) -> Any:
        return clone(
            next(estimator for used, estimator in self._settings_and_estimators if used == settings)
        )


def _unwrap_estimator(candidate: Any) -> Any:
    """Return the user's estimator from a candidate; the inverse of `_candidate_with_encoder`."""
    if isinstance(candidate, SklearnAdapter):
        return candidate.estimator.value
    return clone(candidate).set_params(features=candidate.features[1:])


def _choices_by_label(choices: tuple[Any, ...]) -> dict[Any, Any]:
    """Map a label to each choice. A primitive value is its own label, and others use their repr."""
    labelled: dict[Any, Any] = {}
    for position, choice in enumerate(choices):
        label = (
            choice if type(choice) in _PRIMITIVE_TYPES else re.sub(r" at 0x\w+", "", repr(choice))
        )
        labelled[f"{label} #{position}" if label in labelled else label] = choice
    return labelled


def _is_native_learner(estimator: Any) -> bool:
    """Whether the estimator is one of our learners, whose fit the runtime stores as plain data."""
    if type(estimator) not in (Learner, KNNClassifier, KNNRegressor):
        return False
    steps = [type(step) for step in as_transformer_list(estimator.features)]
    if steps not in ([], [Polynomial], [RBF]):
        return False
    if type(estimator) is not Learner:
        return True
    ours = estimator.loss is None or type(estimator.loss).__module__ == losses.__name__
    penalty = estimator.penalty is None or type(estimator.penalty).__module__.startswith(
        "fivefold."
    )
    return ours and penalty and (estimator.hypothesis or Linear()) == Linear()


def _candidate_with_encoder(estimator: Any, encoder: Encoder) -> Any:
    if _is_native_learner(estimator):
        return estimator.set_params(features=[encoder, *as_transformer_list(estimator.features)])
    loss = getattr(estimator, "loss", None)
    # A loss function is wrapped so that a saved model need not hold the function.
    if isinstance(estimator, Learner) and inspect.isfunction(loss):
        estimator.set_params(
            loss=CustomLoss(function_or_class_name(loss), loss, is_classifier(estimator))
        )
    return SklearnAdapter(encoder, UserEstimator(estimator))
