"""A reinforcement-learning policy: a hypothesis that maps observations to scores for actions.

A policy is plain data, so it can be loaded and used without Gymnasium.
"""

import os
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fivefold import storage
from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.losses import CrossEntropy, Squared


@dataclass(frozen=True)
class DiscreteObservations:
    """An observation space of `size` states, numbered from `start`, which are one-hot encoded."""

    size: int
    start: int
    shape: ClassVar[tuple[int, ...]] = ()

    def to_features(self, observations: Array) -> Array:
        rows = observations[:, None] == self.start + np.arange(self.size)
        if rows.sum() != len(rows):
            last = self.start + self.size - 1
            raise InputError(f"An observation must be a whole number from {self.start} to {last}.")
        return rows.astype(float)


@dataclass(frozen=True, eq=False)
class BoxObservations:
    """An observation space of numeric arrays, which are flattened and standardised."""

    shape: tuple[int, ...]
    mean: Array
    scale: Array

    @property
    def size(self) -> int:
        return len(self.mean)

    def to_features(self, observations: Array) -> Array:
        return (observations.reshape(len(observations), -1) - self.mean) / self.scale


@dataclass(frozen=True)
class DiscreteActions:
    """An action space of `size` actions, numbered from `start`, with one score for each action.

    A choice is an action's index. It is the index of the top score, or when exploring, a sample
    from the softmax of the scores.
    """

    size: int
    start: int
    negative_log_likelihood: ClassVar[Any] = CrossEntropy()  # of a choice

    def greedy_choice(self, scores: Array) -> Array:
        return scores.argmax(axis=1)

    def sample_choice(self, scores: Array, rng: np.random.Generator) -> Array:
        """Samples from the softmax of the scores, by the Gumbel-max trick."""
        return self.greedy_choice(scores + rng.gumbel(size=scores.shape))

    def to_env_actions(self, choices: Array) -> Array:
        return self.start + choices


@dataclass(frozen=True, eq=False)
class BoxActions:
    """An action space of numeric arrays from `low` to `high`, with one score for each entry.

    A choice is the scores themselves, or when exploring, a Gaussian sample around them. A choice of
    −1 or 1 maps to the lower or upper bound, if both bounds are finite.
    """

    low: Array
    high: Array
    exploration_std: ClassVar[float] = 0.5
    negative_log_likelihood: ClassVar[Any] = Squared()  # of a choice, up to constants

    @property
    def size(self) -> int:
        return self.low.size

    def greedy_choice(self, scores: Array) -> Array:
        return scores

    def sample_choice(self, scores: Array, rng: np.random.Generator) -> Array:
        return rng.normal(scores, self.exploration_std)

    def to_env_actions(self, choices: Array) -> Array:
        bounded = np.isfinite(self.low) & np.isfinite(self.high)
        low, high = np.where(bounded, self.low, -1) / 2, np.where(bounded, self.high, 1) / 2
        actions = high + low + (high - low) * choices.reshape(-1, *self.low.shape)
        return actions.clip(self.low, self.high).astype(self.low.dtype)


ObservationSpace = DiscreteObservations | BoxObservations
ActionSpace = DiscreteActions | BoxActions


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A trained policy, as returned by `learn_policy`.

    `history` holds the mean evaluation return of each round's policy, and `steps` the environment
    steps taken by the end of each round. `solved` says whether the mean return exceeded the reward
    threshold by a safe margin.
    """

    hypothesis: Any
    parameters: list[Array]
    observations: ObservationSpace
    actions: ActionSpace
    history: Array
    steps: Array
    solved: bool

    def act(self, observation: Any) -> Any:
        """Returns the best action for one observation: an int, or an array within the bounds."""
        given, shape = np.asarray(observation), self.observations.shape
        if given.shape != shape or given.dtype.kind not in "biuf":
            raise InputError(
                f"An observation must be numbers of shape {shape}, not {given.dtype} of shape "
                f"{given.shape}. Give one at a time."
            )
        if not np.isfinite(given).all():
            raise InputError("The observation contains NaN or infinity.")
        scores = self.hypothesis(self.parameters, self.observations.to_features(given[None]))
        action = self.actions.to_env_actions(self.actions.greedy_choice(scores))[0, ...]
        return int(action) if isinstance(self.actions, DiscreteActions) else action

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the policy to a file that `fivefold.load` reads."""
        storage.save(self, path)

    def __repr__(self) -> str:
        return (
            f"Policy(mean return {self.history[-1] if self.solved else self.history.max():.4g}, "
            f"{len(self.history)} rounds, {self.steps[-1]:,} steps{', solved' * self.solved})"
        )
