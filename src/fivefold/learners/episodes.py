"""Runs reinforcement-learning episodes in parallel, in Gymnasium's vector environments."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.errors import InputError, require
from fivefold.features import Standardize
from fivefold.learners.policy import (
    Actions,
    BoxActions,
    BoxObservations,
    DiscreteActions,
    DiscreteObservations,
    Observations,
)

Player: TypeAlias = Callable[[Array], Array]  # each episode's feature row -> its choice

_USUAL_HORIZON = 1000
_RANDOM_EPISODES = 16


class Step(NamedTuple):
    """One time step of each parallel episode. Where `is_running` is False, the episode had already
    ended and the other fields are meaningless."""

    live: Array
    rows: Array
    choices: Array
    rewards: Array
    next_rows: Array
    terminated: Array  # the task ended, unlike a truncation, after which more reward was possible


class Arena:
    """Runs episodes in copies of an environment, and counts the total `steps` taken."""

    def __init__(self, env: Any, horizon: int | None, rng: np.random.Generator) -> None:
        self.gym, self.rng, self.steps = require("gymnasium", "rl"), rng, 0
        self.id = env if isinstance(env, str) else None
        self.env = self._made(env) if isinstance(env, str) else self._checked(env)
        self.threshold = getattr(self.env.spec, "reward_threshold", None)
        self.horizon = horizon or self._time_limit() or _USUAL_HORIZON
        self._vectors: dict[int, Any] = {}
        self.actions = self._actions(self.env.action_space)
        self.observations = self._observations(self.env.observation_space)
        if isinstance(self.observations, BoxObservations):
            self.observations = self._standardized(self.observations)

    def play(self, player: Player, episodes: int, seed: Any = None) -> Iterator[Step]:
        """Runs one episode in each copy of the environment, and yields each step.

        The starting states are random unless a `seed` is given. A copy whose episode has ended
        returns its last observation, resets at the next step, and is ignored until all episodes
        have ended.
        """
        envs, live = self._vector(episodes), np.ones(episodes, bool)
        rows = self.observations.rows(envs.reset(seed=self.seed() if seed is None else seed)[0])
        for _ in range(self.horizon):
            check_deadline()
            choices = player(rows)
            seen, rewards, terminated, truncated, _ = envs.step(self.actions.actions(choices))
            next_rows = self.observations.rows(seen)
            if not (np.isfinite(rewards).all() and np.isfinite(next_rows).all()):
                raise InputError("The environment gave a reward or observation that is not finite.")
            self.steps += int(live.sum())
            yield Step(live, rows, choices, rewards, next_rows, terminated)
            live, rows = live & ~(terminated | truncated), next_rows
            if not live.any():
                return

    def returns(self, player: Player, episodes: int, seed: Any = None) -> Array:
        """Runs the episodes, and returns the total reward of each."""
        steps = self.play(player, episodes, seed)
        return sum((step.live * step.rewards for step in steps), np.zeros(episodes))

    def seed(self) -> int:
        return int(self.rng.integers(2**31))

    def same_start(self, episodes: int) -> Any:
        """Returns a new seed that gives all episodes the same starting state, if the copies of the
        environment can be seeded separately."""
        separate = isinstance(self._vector(episodes), self.gym.vector.SyncVectorEnv)
        return [self.seed()] * episodes if separate else self.seed()

    def close(self) -> None:
        """Closes the environments that this object created, but not one that the user passed in."""
        for envs in [*self._vectors.values(), *([self.env] if self.id else [])]:
            envs.close()

    def _vector(self, count: int) -> Any:
        if count not in self._vectors:
            self._vectors[count] = (
                self.gym.make_vec(self.id, count)
                if self.id
                else self.gym.vector.SyncVectorEnv([self._copy] * count)
            )
        return self._vectors[count]

    def _copy(self) -> Any:
        try:
            return copy.deepcopy(self.env)
        except TypeError as error:
            raise InputError(
                f"The environment cannot be copied ({error}). Register it and give its id."
            ) from None

    def _made(self, name: str) -> Any:
        try:
            return self.gym.make(name)
        except (self.gym.error.Error, ImportError) as error:
            reason = " ".join(str(error).split())
            raise InputError(f"Cannot make the environment {name!r}. {reason}") from None

    def _checked(self, env: Any) -> Any:
        if not isinstance(env, self.gym.Env):
            raise InputError(
                "env must be a single Gymnasium environment, or an id such as 'CartPole-v1', "
                f"not a {type(env).__name__}."
            )
        return env

    def _time_limit(self) -> int | None:
        """Reads the step limit from the `TimeLimit` wrapper, as an unregistered environment has no
        spec."""
        limited = self.env.has_wrapper_attr("_max_episode_steps")
        return self.env.get_wrapper_attr("_max_episode_steps") if limited else None

    def _actions(self, space: Any) -> Actions:
        if isinstance(space, self.gym.spaces.Discrete):
            return DiscreteActions(int(space.n), int(space.start))
        if isinstance(space, self.gym.spaces.Box) and space.dtype.kind == "f":
            return BoxActions(space.low, space.high)
        raise InputError(
            f"A {type(space).__name__} space of {space.dtype or 'mixed'} actions is not supported. "
            "Use Discrete, or a Box of floats."
        )

    def _observations(self, space: Any) -> Observations:
        if isinstance(space, self.gym.spaces.Discrete):
            return DiscreteObservations(int(space.n), int(space.start))
        if isinstance(space, self.gym.spaces.Box):
            return BoxObservations(space.shape, np.zeros(space.low.size), np.ones(space.low.size))
        raise InputError(
            f"A {type(space).__name__} space of observations is not supported. Use Discrete or "
            "Box, or wrap the environment in gymnasium.wrappers.FlattenObservation."
        )

    def _standardized(self, raw: BoxObservations) -> BoxObservations:
        """Returns observations standardised by their mean and standard deviation under a random
        policy, so that their units do not matter."""
        scores = np.zeros((_RANDOM_EPISODES, self.actions.size))
        steps = self.play(lambda rows: self.actions.draw(scores, self.rng), _RANDOM_EPISODES)
        met = Standardize().fit(np.vstack([step.rows[step.live] for step in steps]))
        return BoxObservations(raw.shape, met.mean_, met.scale_)
