"""Runs reinforcement-learning episodes in parallel, in Gymnasium's vector environments."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.errors import InputError, import_optional
from fivefold.features import Standardize
from fivefold.learners.policy import (
    ActionSpace,
    BoxActions,
    BoxObservations,
    DiscreteActions,
    DiscreteObservations,
    ObservationSpace,
)

ActionChooser: TypeAlias = Callable[[Array], Array]  # each episode's feature row -> its choice

_DEFAULT_MAX_EPISODE_STEPS = 1000
_EPISODES_FOR_STANDARDISING = 16


class EpisodeStep(NamedTuple):
    """One time step of each parallel episode. Where `is_running` is False, the episode had already
    ended and the other fields are meaningless."""

    is_running: Array
    observation_features: Array
    chosen_actions: Array
    rewards: Array
    next_observation_features: Array
    terminated: Array  # the task ended, unlike a truncation, after which more reward was possible


class EpisodeRunner:
    """Runs episodes in copies of an environment, and counts the total `steps` taken."""

    def __init__(self, env: Any, horizon: int | None, rng: np.random.Generator) -> None:
        self.gym, self.rng, self.total_steps_taken = import_optional("gymnasium", "rl"), rng, 0
        self.env_id = env if isinstance(env, str) else None
        self.env = self._make_env(env) if isinstance(env, str) else self._validate_env(env)
        self.reward_threshold = getattr(self.env.spec, "reward_threshold", None)
        self.max_episode_steps = horizon or self._env_step_limit() or _DEFAULT_MAX_EPISODE_STEPS
        self._vector_envs: dict[int, Any] = {}
        self.action_space = self._wrap_action_space(self.env.action_space)
        self.observation_space = self._wrap_observation_space(self.env.observation_space)
        if isinstance(self.observation_space, BoxObservations):
            self.observation_space = self._fit_observation_scaling(self.observation_space)

    def run_episodes(
        self, choose_actions: ActionChooser, episodes: int, seed: Any = None
    ) -> Iterator[EpisodeStep]:
        """Runs one episode in each copy of the environment, and yields each step.

        The starting states are random unless a `seed` is given. A copy whose episode has ended
        returns its last observation, resets at the next step, and is ignored until all episodes
        have ended.
        """
        envs, live = self._vector_env(episodes), np.ones(episodes, bool)
        rows = self.observation_space.to_features(
            envs.reset(seed=self.new_seed() if seed is None else seed)[0]
        )
        for _ in range(self.max_episode_steps):
            check_deadline()
            choices = choose_actions(rows)
            seen, rewards, terminated, truncated, _ = envs.step(
                self.action_space.to_env_actions(choices)
            )
            next_rows = self.observation_space.to_features(seen)
            if not (np.isfinite(rewards).all() and np.isfinite(next_rows).all()):
                raise InputError("The environment gave a reward or observation that is not finite.")
            self.total_steps_taken += int(live.sum())
            yield EpisodeStep(live, rows, choices, rewards, next_rows, terminated)
            live, rows = live & ~(terminated | truncated), next_rows
            if not live.any():
                return

    def episode_returns(
        self, choose_actions: ActionChooser, episodes: int, seed: Any = None
    ) -> Array:
        """Runs the episodes, and returns the total reward of each."""
        steps = self.run_episodes(choose_actions, episodes, seed)
        return sum((step.is_running * step.rewards for step in steps), np.zeros(episodes))

    def new_seed(self) -> int:
        return int(self.rng.integers(2**31))

    def shared_start_seed(self, episodes: int) -> Any:
        """Returns a new seed that gives all episodes the same starting state, if the copies of the
        environment can be seeded separately."""
        separate = isinstance(self._vector_env(episodes), self.gym.vector.SyncVectorEnv)
        return [self.new_seed()] * episodes if separate else self.new_seed()

    def close(self) -> None:
        """Closes the environments that this object created, but not one that the user passed in."""
        for envs in [*self._vector_envs.values(), *([self.env] if self.env_id else [])]:
            envs.close()

    def _vector_env(self, count: int) -> Any:
        if count not in self._vector_envs:
            self._vector_envs[count] = (
                self.gym.make_vec(self.env_id, count)
                if self.env_id
                else self.gym.vector.SyncVectorEnv([self._copy_env] * count)
            )
        return self._vector_envs[count]

    def _copy_env(self) -> Any:
        try:
            return copy.deepcopy(self.env)
        except TypeError as error:
            raise InputError(
                f"The environment cannot be copied ({error}). Register it and give its id."
            ) from None

    def _make_env(self, name: str) -> Any:
        try:
            return self.gym.make(name)
        except (self.gym.error.Error, ImportError) as error:
            reason = " ".join(str(error).split())
            raise InputError(f"Cannot make the environment {name!r}. {reason}") from None

    def _validate_env(self, env: Any) -> Any:
        if not isinstance(env, self.gym.Env):
            raise InputError(
                "env must be a single Gymnasium environment, or an id such as 'CartPole-v1', "
                f"not a {type(env).__name__}."
            )
        return env

    def _env_step_limit(self) -> int | None:
        """Reads the step limit from the `TimeLimit` wrapper, as an unregistered environment has no
        spec."""
        limited = self.env.has_wrapper_attr("_max_episode_steps")
        return self.env.get_wrapper_attr("_max_episode_steps") if limited else None

    def _wrap_action_space(self, space: Any) -> ActionSpace:
        if isinstance(space, self.gym.spaces.Discrete):
            return DiscreteActions(int(space.n), int(space.start))
        if isinstance(space, self.gym.spaces.Box) and space.dtype.kind == "f":
            return BoxActions(space.low, space.high)
        raise InputError(
            f"A {type(space).__name__} space of {space.dtype or 'mixed'} actions is not supported. "
            "Use Discrete, or a Box of floats."
        )

    def _wrap_observation_space(self, space: Any) -> ObservationSpace:
        if isinstance(space, self.gym.spaces.Discrete):
            return DiscreteObservations(int(space.n), int(space.start))
        if isinstance(space, self.gym.spaces.Box):
            return BoxObservations(space.shape, np.zeros(space.low.size), np.ones(space.low.size))
        raise InputError(
            f"A {type(space).__name__} space of observations is not supported. Use Discrete or "
            "Box, or wrap the environment in gymnasium.wrappers.FlattenObservation."
        )

    def _fit_observation_scaling(self, raw: BoxObservations) -> BoxObservations:
        """Returns observations standardised by their mean and standard deviation under a random
        policy, so that their units do not matter."""
        scores = np.zeros((_EPISODES_FOR_STANDARDISING, self.action_space.size))
        steps = self.run_episodes(
            lambda rows: self.action_space.sample_choice(scores, self.rng),
            _EPISODES_FOR_STANDARDISING,
        )
        scaler = Standardize().fit(
            np.vstack([step.observation_features[step.is_running] for step in steps])
        )
        return BoxObservations(raw.shape, scaler.mean_, scaler.scale_)
