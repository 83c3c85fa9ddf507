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
from fivefold.learners.episodes import ActionChooser, EpisodeRunner
from fivefold.learners.parts import check_parts, seed_from_random_state
from fivefold.learners.policy import Policy
from fivefold.learners.policy_gradient import policy_gradient_ascent
from fivefold.losses import Squared
from fivefold.objective import ParameterLayout
from fivefold.objective.setting_checks import function_or_class_name
from fivefold.optimizers import Adam

_EVALUATION_EPISODES = 8  # to compare one round's policy with another's
_CONFIRMATION_EPISODES = 100  # fresh episodes that must confirm a mean above the threshold
# wide, as many policies are tried and rare failures skew returns
_SOLVED_MARGIN_STANDARD_ERRORS = 5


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
    rng = np.random.default_rng(seed_from_random_state(random_state))
    with closing(EpisodeRunner(env, horizon, rng)) as runner, serial_blas:
        sizes = runner.observation_space.size, runner.action_space.size
        evaluator = _PolicyEvaluator(
            runner, hypothesis, runner.reward_threshold if threshold is None else threshold
        )
        start = evaluator.layout.join(hypothesis.initialize(*sizes, rng))
        if hasattr(optimizer, "search"):
            leaders = optimizer.search(evaluator.negative_returns, start, rng, noisy=True)
            return evaluator.run_rounds_and_keep_best((leader for leader, _ in leaders), steps)
        return evaluator.run_rounds_and_keep_best(
            policy_gradient_ascent(runner, hypothesis, optimizer, start, discount), steps
        )


class _PolicyEvaluator:
    """Scores flat parameter vectors by the returns that their greedy policies earn."""

    def __init__(self, runner: EpisodeRunner, hypothesis: Any, threshold: float | None) -> None:
        self.runner, self.hypothesis = runner, hypothesis
        self.reward_threshold = np.inf if threshold is None else threshold
        self.layout = ParameterLayout(
            hypothesis.shapes(runner.observation_space.size, runner.action_space.size)
        )
        self.evaluation_seed = runner.new_seed()

    def negative_returns(self, members: Array) -> Array:
        """Returns minus the return of each population member in one episode.

        All members get the same starting state, so that chance affects their ranking less.
        """
        runner, count = self.runner, len(members)
        returns = runner.episode_returns(
            self._greedy_action_chooser(members), count, runner.shared_start_seed(count)
        )
        # Many members may earn the maximum. Ties are broken at random, or one would always lead.
        return -returns + 1e-9 * np.abs(returns).max() * runner.rng.random(count)

    def run_rounds_and_keep_best(self, rounds: Iterator[Array], steps: int) -> Policy:
        runner, spent = self.runner, []
        history: list[float] = []
        for parameters in rounds:
            score, solved = self._mean_return_and_is_solved(
                self._greedy_action_chooser(parameters[None])
            )
            if solved or score >= max(history, default=score):
                best = self.layout.split(parameters)
            history.append(score)
            spent.append(runner.total_steps_taken)
            if solved or runner.total_steps_taken >= steps:
                break
        record = np.array(history), np.array(spent), solved
        return Policy(self.hypothesis, best, runner.observation_space, runner.action_space, *record)

    def _mean_return_and_is_solved(self, choose_actions: ActionChooser) -> tuple[float, bool]:
        """Returns a policy's mean return, and whether that mean is safely above the threshold."""
        returns = self.runner.episode_returns(
            choose_actions, _EVALUATION_EPISODES, self.evaluation_seed
        )
        if returns.mean() < self.reward_threshold:
            return float(returns.mean()), False
        returns = self.runner.episode_returns(choose_actions, _CONFIRMATION_EPISODES)
        lower_bound = returns.mean() - _SOLVED_MARGIN_STANDARD_ERRORS * returns.std(
            ddof=1
        ) / np.sqrt(_CONFIRMATION_EPISODES)
        return float(returns.mean()), bool(lower_bound >= self.reward_threshold)

    def _greedy_action_chooser(self, members: Array) -> ActionChooser:
        """Returns a function in which member i chooses the actions of episode i. A single member
        chooses for every episode."""
        parameters = self.layout.split(members)

        def choose(rows: Array) -> Array:
            scores = self.hypothesis(parameters, rows.reshape(len(members), -1, rows.shape[1]))
            return self.runner.action_space.greedy_choice(scores.reshape(len(rows), -1))

        return choose


def _check_parts(hypothesis: Any, optimizer: Any) -> None:
    check_parts(hypothesis, Squared(), None, optimizer)
    if not (hasattr(optimizer, "search") or hasattr(optimizer, "start")):
        raise InputError(
            f"{function_or_class_name(optimizer)} needs an exact objective, and returns are noisy. "
            "Use optimizer=Adam() or Genetic()."
        )


def _check_settings(steps: int, threshold: Any, horizon: int | None, discount: float) -> None:
    check_count("steps", steps, 1)
    check_share("discount", discount, inclusive=True)
    if horizon is not None:
        check_count("horizon", horizon, 1)
    if threshold is not None and (not isinstance(threshold, Real) or np.isnan(float(threshold))):
        raise InputError(f"threshold must be a number, not {threshold!r}.")
