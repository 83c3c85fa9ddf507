"""Policy gradient with a baseline: choices that did better than expected become more probable.

The gradient of the expected return is the mean of advantage · ∇ log p(choice). This is the gradient
of a supervised objective, with the policy's choices as targets and their advantages as row weights.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.features import RBF
from fivefold.learners.episodes import EpisodeRunner, EpisodeStep
from fivefold.learners.learner import Learner
from fivefold.objective import Objective, ParameterLayout
from fivefold.penalties import L2

_EPISODES_PER_UPDATE = 16
_TD_LAMBDA = 0.95  # the weight of observed later rewards, against the baseline's estimate


def lambda_returns(steps: EpisodeStep, next_values: Array, discount: float) -> Array:
    """Returns G = reward + discount · ((1 − λ) next value + λ next G). Arrays are [steps,
    episodes].

    The future return is zero after a termination, and is estimated by the next value after a
    truncation.
    """
    returns = np.zeros(steps.rewards.shape)
    for t in reversed(range(len(returns))):
        future = next_values[t]
        if t + 1 < len(returns):
            future = future + _TD_LAMBDA * steps.is_running[t + 1] * (returns[t + 1] - future)
        returns[t] = steps.rewards[t] + discount * ~steps.terminated[t] * future
    return returns


class ValueBaseline:
    """Predicts the return from an observation, by ridge regression on the last round's episodes."""

    def __init__(self, discount: float) -> None:
        self.discount = discount
        self.learner: Learner | None = None

    def compute_advantages_and_refit(self, steps: EpisodeStep) -> Array:
        """Returns each step's λ-return minus the predicted return, then refits the baseline."""
        rows = steps.observation_features[steps.is_running]
        next_values = np.zeros(steps.is_running.shape)
        next_values[steps.is_running] = self._predict_values(
            steps.next_observation_features[steps.is_running]
        )
        returns = lambda_returns(steps, next_values, self.discount)[steps.is_running]
        advantages = returns - self._predict_values(rows)
        self.learner = Learner(RBF(64, refine=False), penalty=L2(1e-5)).fit(rows, returns)
        return advantages

    def _predict_values(self, rows: Array) -> Array:
        return np.zeros(len(rows)) if self.learner is None else self.learner.predict(rows)


def policy_gradient_ascent(
    runner: EpisodeRunner, hypothesis: Any, optimizer: Any, start: Array, discount: float
) -> Iterator[Array]:
    """Runs policy-gradient ascent for the optimiser's `epochs` or `steps`, and yields the flat
    parameter vector after each update."""
    actions, parameters, baseline = runner.action_space, start.copy(), ValueBaseline(discount)
    views = ParameterLayout(hypothesis.shapes(runner.observation_space.size, actions.size)).split(
        parameters
    )
    updates = optimizer.epochs if hasattr(optimizer, "epochs") else optimizer.steps
    rate = 0.1 if getattr(hypothesis, "affine", False) else 0.02
    update = optimizer.start(parameters, updates, rate)
    for _ in range(updates):
        played = runner.run_episodes(
            lambda rows: actions.sample_choice(hypothesis(views, rows), runner.rng),
            _EPISODES_PER_UPDATE,
        )
        steps = EpisodeStep(*map(np.array, zip(*played, strict=True)))
        rows = steps.observation_features[steps.is_running]
        choices = steps.chosen_actions[steps.is_running]
        targets = choices.ravel() if actions.size == 1 else choices
        advantages = baseline.compute_advantages_and_refit(steps)
        # Advantages are standardised, so that the learning rate is independent of reward units.
        weights = (advantages - advantages.mean()) / (advantages.std() + 1e-12) / len(rows)
        objective = Objective(
            hypothesis, actions.negative_log_likelihood, None, rows, targets, weights, actions.size
        )
        update(objective.value_and_gradient(parameters)[1].astype(float))
        yield parameters.copy()
