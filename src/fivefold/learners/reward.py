"""`learn_policy`: reinforcement learning with the same hypotheses and optimisers as `Learner`."""

from collections.abc import Iterator
from contextlib import closing
from numbers import Real
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, check_count, check_share
from fivefold.hypotheses import Linear
from fivefold.kernels.threads import serial_blas
from fivefold.learners.episodes import Arena, Player
from fivefold.learners.parts import check_parts, seed_from
from fivefold.learners.policy import Policy
from fivefold.learners.policy_gradient import ascend
from fivefold.losses import Squared
from fivefold.objective import Layout
from fivefold.objective.settings import name_of
from fivefold.optimizers import Adam

_TRIAL = 8  # to compare one round's policy with another's
_PROOF = 100  # fresh episodes that must confirm a mean above the threshold
_MARGIN = 5  # wide, as many policies are tried and rare failures skew returns


def learn_policy(
    env: Any,
    hypothesis: Any = None,
    optimizer: Any = None,
    *,
    steps: int = 1_000_000,
    threshold: float | None = None,
    horizon: int | None = None,
    discount: float = 0.99,
    random_state: Any = 0,
) -> Policy:
    """Trains a policy that maximises the reward in a Gymnasium environment.

    Args:
        env: An environment's id, or a single environment with any wrappers. Episodes run in copies
            of the environment, never in the one that you pass.
        hypothesis: `Linear()` by default, or an `MLP`, whose `dropout` and `patience` are ignored.
        optimizer: `Adam()` by default. `Adam`, `SGD` and `GradientDescent` follow the policy
            gradient; `Genetic` and `RandomSearch` maximise the return directly.
        steps: Training stops after the round in which the total of environment steps reaches this
            number, unless the optimiser's generations or epochs run out first.
        threshold: Training stops once the mean return is safely above this value. The default is
            the environment's reward threshold. Give your own if a wrapper changes the rewards.
        horizon: The most steps in an episode: by default the environment's limit, or 1,000.
        discount: In policy gradient, a reward that comes t steps later is weighted by discountᵗ.
        random_state: Seeds the search and the episodes.
    """
    hypothesis = Linear() if hypothesis is None else hypothesis
    optimizer = Adam() if optimizer is None else optimizer
    _check_parts(hypothesis, optimizer)
    _check_settings(steps, threshold, horizon, discount)
    rng = np.random.default_rng(seed_from(random_state))
    with closing(Arena(env, horizon, rng)) as arena, serial_blas:
        sizes = arena.observations.size, arena.actions.size
        coach = _Coach(arena, hypothesis, arena.threshold if threshold is None else threshold)
        start = coach.layout.join(hypothesis.initialize(*sizes, rng))
        if hasattr(optimizer, "search"):
            leaders = optimizer.search(coach.losses, start, rng, noisy=True)
            return coach.best_of((leader for leader, _ in leaders), steps)
        return coach.best_of(ascend(arena, hypothesis, optimizer, start, discount), steps)


class _Coach:
    """Scores flat parameter vectors by the returns that their greedy policies earn."""

    def __init__(self, arena: Arena, hypothesis: Any, threshold: float | None) -> None:
        self.arena, self.hypothesis = arena, hypothesis
        self.threshold = np.inf if threshold is None else threshold
        self.layout = Layout(hypothesis.shapes(arena.observations.size, arena.actions.size))
        self.trial_seed = arena.seed()

    def losses(self, members: Array) -> Array:
        """Returns minus the return of each population member in one episode.

        All members get the same starting state, so that chance affects their ranking less.
        """
        arena, count = self.arena, len(members)
        returns = arena.returns(self._player(members), count, arena.same_start(count))
        # Many members may earn the maximum. Ties are broken at random, or one would always lead.
        return -returns + 1e-9 * np.abs(returns).max() * arena.rng.random(count)

    def best_of(self, rounds: Iterator[Array], steps: int) -> Policy:
        arena, spent = self.arena, []
        history: list[float] = []
        for parameters in rounds:
            score, solved = self._trial(self._player(parameters[None]))
            if solved or score >= max(history, default=score):
                best = self.layout.split(parameters)
            history.append(score)
            spent.append(arena.steps)
            if solved or arena.steps >= steps:
                break
        record = np.array(history), np.array(spent), solved
        return Policy(self.hypothesis, best, arena.observations, arena.actions, *record)

    def _trial(self, player: Player) -> tuple[float, bool]:
        """Returns a policy's mean return, and whether that mean is safely above the threshold."""
        returns = self.arena.returns(player, _TRIAL, self.trial_seed)
        if returns.mean() < self.threshold:
            return float(returns.mean()), False
        returns = self.arena.returns(player, _PROOF)
        least = returns.mean() - _MARGIN * returns.std(ddof=1) / np.sqrt(_PROOF)
        return float(returns.mean()), bool(least >= self.threshold)

    def _player(self, members: Array) -> Player:
        """Returns a function in which member i chooses the actions of episode i. A single member
        chooses for every episode."""
        parameters = self.layout.split(members)

        def choose(rows: Array) -> Array:
            scores = self.hypothesis(parameters, rows.reshape(len(members), -1, rows.shape[1]))
            return self.arena.actions.best(scores.reshape(len(rows), -1))

        return choose


def _check_parts(hypothesis: Any, optimizer: Any) -> None:
    check_parts(hypothesis, Squared(), None, optimizer)
    if not (hasattr(optimizer, "search") or hasattr(optimizer, "start")):
        raise InputError(
            f"{name_of(optimizer)} needs an exact objective, and returns are noisy. "
            "Use optimizer=Adam() or Genetic()."
        )


def _check_settings(steps: int, threshold: Any, horizon: int | None, discount: float) -> None:
    check_count("steps", steps, 1)
    check_share("discount", discount, ends=True)
    if horizon is not None:
        check_count("horizon", horizon, 1)
    if threshold is not None and (not isinstance(threshold, Real) or np.isnan(float(threshold))):
        raise InputError(f"threshold must be a number, not {threshold!r}.")
