"""`learn_policy`: learning from reward, with the hypotheses and optimisers of any other learner."""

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

_TRIAL = 8  # episodes that compare one round's policy with another's
_PROOF = 100  # fresh episodes that must bear out a trial above the threshold
_MARGIN = 5  # standard errors: many policies may be tried, and rare failures skew the returns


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
    """Learn to act in a Gymnasium environment.

    Args:
        env: An id, or a single environment with any wrappers. It is copied, never stepped itself.
        hypothesis: `Linear()` if left out; or an `MLP`, less its `dropout` and `patience`.
        optimizer: `Adam()` if left out. It, `SGD` and `GradientDescent` follow the policy gradient;
            `Genetic` and `RandomSearch` maximise the return directly.
        steps: Stop after the round that takes the episodes' steps to this many, unless the
            optimiser's generations or epochs run out first.
        threshold: Stop once the mean return is safely above this; by default the environment's.
            Give your own if a wrapper changes the rewards.
        horizon: Episodes are cut at this length: by default the environment's limit, or 1,000.
        discount: For policy gradient: a reward t steps away counts discountᵗ.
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
    """Judges flat vectors of parameters by the returns that their best actions earn."""

    def __init__(self, arena: Arena, hypothesis: Any, threshold: float | None) -> None:
        self.arena, self.hypothesis = arena, hypothesis
        self.threshold = np.inf if threshold is None else threshold
        self.layout = Layout(hypothesis.shapes(arena.observations.size, arena.actions.size))
        self.trial_seed = arena.seed()

    def losses(self, members: Array) -> Array:
        """Minus each member's return in one episode. A shared start takes luck out of the ranks."""
        arena, count = self.arena, len(members)
        returns = arena.returns(self._player(members), count, arena.same_start(count))
        # Many members may earn the most there is. Ties go by lot, or one would lead for ever.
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
        """The mean return, and whether it is safely above the threshold."""
        returns = self.arena.returns(player, _TRIAL, self.trial_seed)
        if returns.mean() < self.threshold:
            return float(returns.mean()), False
        returns = self.arena.returns(player, _PROOF)
        least = returns.mean() - _MARGIN * returns.std(ddof=1) / np.sqrt(_PROOF)
        return float(returns.mean()), bool(least >= self.threshold)

    def _player(self, members: Array) -> Player:
        """Member i plays episode i. A single member plays them all."""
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
