"""Mini-batch optimisers, SGD and Adam: one shared training loop, and an update rule for each."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fivefold.arrays import Array, Matrix, take
from fivefold.errors import InputError, check_count
from fivefold.kernels import neural_net
from fivefold.kernels.threads import block_slices, serial_blas
from fivefold.objective import Objective, Solution
from fivefold.objective.gradients import GradientEvaluator
from fivefold.objective.setting_checks import check_from_zero_to_below_one, check_positive
from fivefold.optimizers.descent import Iterate, soft_threshold
from fivefold.optimizers.monitor import TrainingMonitor
from fivefold.optimizers.schedules import (
    CosineDecay,
    LearningRate,
    as_schedule,
    check_learning_rate,
)

# Work is counted as rows times parameters.
_MIN_THREADED_BATCH_WORK = 2e7  # below this, waking BLAS's threads costs more than it saves
_MAX_EXACT_OBJECTIVE_WORK = 1e8  # above this, a network's final objective is not computed exactly
_STREAMED_SCHEDULE_STEPS = 10_000  # the schedule's length when the number of steps is not known


@dataclass(eq=False)
class OptimizerState:
    """An optimiser's state during a run. Calling it with a gradient updates the parameters."""

    optimizer: "_MiniBatchOptimizer"
    parameters: Array  # updated in place
    rate_schedule: Any  # a function from the step number to the learning rate
    n_weights: int  # how many leading parameters are weights, not biases
    running_moments: Array  # running averages of the gradient's moments, [moments, parameters]
    current_rate: float = 0.0  # the learning rate of the latest step
    steps_taken: int = 0
    layout: Any = None  # the parameters' `ParameterLayout`, if they belong to a hypothesis
    extra_state: Any = None  # anything else that the update rule keeps, such as SOAP's bases

    def __call__(self, gradient: Array) -> None:
        self.current_rate = float(self.rate_schedule(self.steps_taken))
        self.steps_taken += 1
        self.optimizer.apply_gradient(self, gradient)


class _MiniBatchOptimizer:
    """The base of SGD and Adam. Each epoch shuffles the rows and takes one step per batch."""

    learning_rate: LearningRate | None
    batch_size: int
    epochs: int
    fixed_length: ClassVar[bool] = True
    n_moments: ClassVar[int]  # how many running averages the rule keeps for each parameter

    def __post_init__(self) -> None:
        check_learning_rate(self.learning_rate)
        check_count("batch_size", self.batch_size, 1)
        check_count("epochs", self.epochs, 1)

    def default_learning_rate(self, objective: Objective) -> float:
        """Returns the peak of the cosine schedule that is used if no learning rate is given."""
        raise NotImplementedError

    def apply_gradient(self, state: OptimizerState, gradient: Array) -> None:
        raise NotImplementedError

    def step_size_per_unit_gradient(self, state: OptimizerState) -> Any:
        """Returns how far a constant gradient of 1 would move each weight in the current step.

        This rate scales the soft threshold of the L1 penalty.
        """
        raise NotImplementedError

    def start(
        self, parameters: Array, steps: int, rate: float = 0.01, weights: int = 0
    ) -> OptimizerState:
        """Returns a callable that updates the flat vector `parameters` in place from a gradient.

        This is for callers that compute their own gradients. `steps` is the length of the run,
        `rate` is used if the optimiser has no learning rate, and weight decay applies to the first
        `weights` parameters.
        """
        rates = as_schedule(self.learning_rate or CosineDecay(rate, warmup=0.05), steps)
        memory = np.zeros((self.n_moments, len(parameters)), parameters.dtype)
        return OptimizerState(self, parameters, rates, weights, memory)

    def minimize(self, objective: Objective) -> Solution:
        [solution] = self.stages(objective, [self.epochs])
        if objective.affine or len(objective.y) * objective.layout.size < _MAX_EXACT_OBJECTIVE_WORK:
            return _with_exact_objective(solution, objective)
        return solution

    def stages(self, objective: Objective, stops: Sequence[int]) -> Iterator[Solution]:
        """Trains once, and yields the solution after each number of epochs in `stops`.

        Each solution's objective is the mean of the mini-batch estimates in its last epoch.
        """
        if list(stops) != sorted(stops) or not 1 <= stops[0] <= stops[-1] <= self.epochs:
            raise InputError(f"stops must be ascending epochs, from 1 to {self.epochs}: {stops}.")
        batches = math.ceil(len(objective.y) / self.batch_size)
        run = _TrainingRun(self, objective, self.epochs * batches)
        small = self.batch_size * objective.layout.size < _MIN_THREADED_BATCH_WORK
        for stop in stops:
            with serial_blas if small else nullcontext(), np.errstate(all="ignore"):
                while (
                    run.optimizer_state.steps_taken < stop * batches
                    and not run.monitor.stopped_early
                ):
                    run.train_epoch(objective.training_arrays)
                    run.monitor.check_early_stopping(
                        run.optimizer_state.parameters, run.epoch_objective
                    )
            yield run.solution()

    def minimize_streamed(
        self, objective: Objective, parts: Iterable[tuple[Matrix, Array, Array, float, float]]
    ) -> Iterator[Solution]:
        """Trains on rows that arrive in parts, and yields the solution after each part.

        A part is X, y, row weights that sum to 1, and its start and end as fractions of the whole
        run, which place it on the learning-rate schedule. The rows in `objective` are not trained
        on.
        """
        run = _TrainingRun(self, objective, _STREAMED_SCHEDULE_STEPS)
        rates = run.optimizer_state.rate_schedule
        for X, y, weights, start, end in parts:
            batches = math.ceil(len(y) / self.batch_size)
            positions = np.linspace(start, end, batches, endpoint=False) * _STREAMED_SCHEDULE_STEPS
            run.optimizer_state.rate_schedule = dict(
                enumerate(map(rates, positions), run.optimizer_state.steps_taken)
            ).get
            with serial_blas, np.errstate(all="ignore"):
                run.train_epoch((X, y, weights))
            yield run.solution()


class _TrainingRun:
    """One mini-batch training run, with a learning-rate schedule that is `steps` long."""

    def __init__(self, optimizer: _MiniBatchOptimizer, objective: Objective, steps: int) -> None:
        self.rng = np.random.default_rng(objective.seed)
        parameters, rate = objective.start(self.rng), optimizer.default_learning_rate(objective)
        self.optimizer_state = optimizer.start(
            parameters, steps, rate, objective.layout.weight_count
        )
        self.optimizer_state.layout = objective.layout
        self.gradient_evaluator = GradientEvaluator(objective, parameters)
        self.monitor = TrainingMonitor(optimizer, objective)
        self.epoch_objective = math.nan  # the mean over the latest epoch's batches

    def train_epoch(self, rows: tuple[Matrix, Array, Array]) -> None:
        state = self.optimizer_state
        monitor = self.monitor
        objective = self.gradient_evaluator.objective
        optimizer, parameters, first = state.optimizer, state.parameters, state.steps_taken
        for X, y, weights in _shuffled_batches(*rows, optimizer.batch_size, self.rng):
            value = self.gradient_evaluator(X, y, weights, self.rng)
            monitor.record_step(value + objective.l1_penalty(parameters), state.current_rate)
            state(self.gradient_evaluator.gradient)
            if objective.l1:
                soft_threshold(
                    parameters[: state.n_weights],
                    objective.l1 * optimizer.step_size_per_unit_gradient(state),
                )
        if not np.isfinite(parameters).all():
            raise monitor.divergence_error(state.current_rate)
        self.epoch_objective = sum(monitor.history[first:]) / (state.steps_taken - first)

    def solution(self) -> Solution:
        parameters, steps = self.optimizer_state.parameters, self.optimizer_state.steps_taken
        return self.monitor.build_solution(parameters, self.epoch_objective, steps, converged=False)


def _shuffled_batches(
    X: Matrix, y: Array, weights: Array, size: int, rng: np.random.Generator
) -> Iterator[tuple[Matrix, Array, Array]]:
    """Yields the rows in shuffled batches, each as X, y and row weights.

    The weights are scaled so that the mean of the batches' losses is the mean loss over all rows. A
    row therefore counts the same in a short last batch as in any other.
    """
    order, batches = rng.permutation(len(y)), block_slices(len(y), size)
    y, weights = y[order], weights[order] * len(batches)
    for batch in batches:
        yield take(X, order[batch], axis=0), y[batch], weights[batch]


def _with_exact_objective(solution: Solution, objective: Objective) -> Solution:
    """Returns the solution with its exact objective, computed in one pass over all the rows.

    Under an L1 penalty, a full-batch proximal step first zeroes the tiny weights that mini-batch
    noise leaves.
    """
    with np.errstate(all="ignore"):
        end = Iterate.evaluated_at(objective, solution.parameters)
        if objective.l1:
            end = end.backtracking_step(1.0)[0]
    start = Iterate.evaluated_at(objective, objective.start(np.random.default_rng(objective.seed)))
    converged = solution.converged or end.subgradient_norm() <= 0.03 * start.median_abs_gradient()
    return replace(
        solution, parameters=end.parameters, objective=end.objective_value, converged=converged
    )


@dataclass(frozen=True)
class SGD(_MiniBatchOptimizer):
    """Stochastic gradient descent: v ← momentum · v + gradient, then w ← w − rate · v.

    If `learning_rate` is None, the rate follows a cosine schedule. For a linear hypothesis, the
    schedule's peak is chosen from the scale of the features.
    """

    learning_rate: LearningRate | None = None
    batch_size: int = 32
    epochs: int = 200
    momentum: float = 0.9
    n_moments: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_from_zero_to_below_one("momentum", self.momentum)

    def default_learning_rate(self, objective: Objective) -> float:
        if not objective.affine:
            return 0.2 * (1 - self.momentum)
        # The mean of |x|² bounds the curvature.
        mean, variance = objective.column_mean_and_variance()
        bound = 1 + float(np.sum(mean**2 + variance)) + objective.l2
        # Classification losses have less curvature, so they tolerate a higher rate.
        rate_factor = 3 if getattr(objective.loss, "classifies", False) else 1
        return rate_factor * min(0.3, (1 - self.momentum) * self.batch_size / 8) / bound

    def apply_gradient(self, update: OptimizerState, gradient: Array) -> None:
        [velocity] = update.running_moments
        velocity *= self.momentum
        velocity += gradient
        update.parameters -= update.current_rate * velocity

    def step_size_per_unit_gradient(self, update: OptimizerState) -> float:
        return update.current_rate / (1 - self.momentum)


@dataclass(frozen=True)
class Adam(_MiniBatchOptimizer):
    """Adam (Kingma and Ba, 2015): w ← w − rate · m / (√v + epsilon).

    m and v are running means of the gradient and of its square. Each step also shrinks the weights,
    but not the biases, by the fraction rate · weight_decay, as in AdamW. If `learning_rate` is
    None, the rate follows a cosine schedule from 0.2 for a linear hypothesis, or from 0.005 for a
    network.
    """

    learning_rate: LearningRate | None = None
    batch_size: int = 64
    epochs: int = 200
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.0
    n_moments: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_from_zero_to_below_one("beta1", self.beta1)
        check_from_zero_to_below_one("beta2", self.beta2)
        check_positive("epsilon", self.epsilon)
        check_positive("weight_decay", self.weight_decay, allow_zero=True)

    def default_learning_rate(self, objective: Objective) -> float:
        return 0.2 if objective.affine else 0.005

    def apply_gradient(self, update: OptimizerState, gradient: Array) -> None:
        if gradient.shape != update.parameters.shape:
            raise InputError(f"The gradient must have shape {update.parameters.shape}.")
        settings = map(float, (self.beta1, self.beta2, self.epsilon, self.weight_decay))
        mean, square = update.running_moments[0], update.running_moments[1]
        neural_net.adam_update(
            update.parameters,
            gradient,
            mean,
            square,
            update.steps_taken,
            update.current_rate,
            *settings,
            update.n_weights,
        )

    def step_size_per_unit_gradient(self, update: OptimizerState) -> Array:
        square = update.running_moments[1, : update.n_weights] / (
            1 - self.beta2**update.steps_taken
        )
        return update.current_rate / (np.sqrt(square) + self.epsilon)
