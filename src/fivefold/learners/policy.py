"""A policy: a hypothesis whose rows are observations and whose scores choose actions.

It is plain data, so loading one and acting need no Gymnasium.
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
    """One of `size` states, numbered from `start`. Its row is one-hot."""

    size: int
    start: int
    shape: ClassVar[tuple[int, ...]] = ()

    def rows(self, observations: Array) -> Array:
        rows = observations[:, None] == self.start + np.arange(self.size)
        if rows.sum() != len(rows):
            last = self.start + self.size - 1
            raise InputError(f"An observation must be a whole number from {self.start} to {last}.")
        return rows.astype(float)


@dataclass(frozen=True, eq=False)
class BoxObservations:
    """An array of numbers. Its row is their z-scores."""

    shape: tuple[int, ...]
    mean: Array
    scale: Array

    @property
    def size(self) -> int:
        return len(self.mean)

    def rows(self, observations: Array) -> Array:
        return (observations.reshape(len(observations), -1) - self.mean) / self.scale


@dataclass(frozen=True)
class DiscreteActions:
    """One of `size` actions, numbered from `start`, with a score for each.

    A choice is an action's index: the top score's, or in exploring, a draw from their softmax.
    """

    size: int
    start: int
    surprise: ClassVar[Any] = CrossEntropy()  # −log of a choice's probability

    def best(self, scores: Array) -> Array:
        return scores.argmax(axis=1)

    def draw(self, scores: Array, rng: np.random.Generator) -> Array:
        """With Gumbel noise, each score comes top with its softmax probability."""
        return self.best(scores + rng.gumbel(size=scores.shape))

    def actions(self, choices: Array) -> Array:
        return self.start + choices


@dataclass(frozen=True, eq=False)
class BoxActions:
    """An array of numbers from `low` to `high`, with a score for each.

    A choice is the scores, or in exploring, a Gaussian draw round them. −1 and 1 stand for the
    bounds, if both are finite.
    """

    low: Array
    high: Array
    spread: ClassVar[float] = 0.5
    surprise: ClassVar[Any] = Squared()  # −log of a choice's density, but for constants

    @property
    def size(self) -> int:
        return self.low.size

    def best(self, scores: Array) -> Array:
        return scores

    def draw(self, scores: Array, rng: np.random.Generator) -> Array:
        return rng.normal(scores, self.spread)

    def actions(self, choices: Array) -> Array:
        bounded = np.isfinite(self.low) & np.isfinite(self.high)
        low, high = np.where(bounded, self.low, -1) / 2, np.where(bounded, self.high, 1) / 2
        actions = high + low + (high - low) * choices.reshape(-1, *self.low.shape)
        return actions.clip(self.low, self.high).astype(self.low.dtype)


Observations = DiscreteObservations | BoxObservations
Actions = DiscreteActions | BoxActions


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """What `learn_policy` gives.

    `history` holds the mean return of each round's policy in its trial, and `steps` the environment
    steps taken by then. `solved` says whether the environment's reward threshold was safely met.
    """

    hypothesis: Any
    parameters: list[Array]
    observations: Observations
    actions: Actions
    history: Array
    steps: Array
    solved: bool

    def act(self, observation: Any) -> Any:
        """The best action for one observation: an int, or an array within the box's bounds."""
        given, shape = np.asarray(observation), self.observations.shape
        if given.shape != shape or given.dtype.kind not in "biuf":
            raise InputError(
                f"An observation must be numbers of shape {shape}, not {given.dtype} of shape "
                f"{given.shape}. Give one at a time."
            )
        if not np.isfinite(given).all():
            raise InputError("The observation contains NaN or infinity.")
        scores = self.hypothesis(self.parameters, self.observations.rows(given[None]))
        action = self.actions.actions(self.actions.best(scores))[0, ...]
        return int(action) if isinstance(self.actions, DiscreteActions) else action

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `fivefold.load` reads."""
        storage.save(self, path)

    def __repr__(self) -> str:
        return (
            f"Policy(mean return {self.history[-1] if self.solved else self.history.max():.4g}, "
            f"{len(self.history)} rounds, {self.steps[-1]:,} steps{', solved' * self.solved})"
        )
