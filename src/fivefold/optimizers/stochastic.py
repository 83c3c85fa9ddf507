"""Mini-batch optimisers, SGD and Adam: one shared training loop, and an update rule for each."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fivefold.arrays import Array, Matrix
from fivefold.errors import InputError, check_count
from fivefold.kernels import dense
from fivefold.kernels.threads import blocks, serial_blas
from fivefold.objective import Objective, Solution
from fivefold.objective.gradients import Differentiator
from fivefold.objective.settings import check_below_one, check_size
from fivefold.optimizers.descent import Point, soft_threshold
from fivefold.optimizers.progress import Progress
from fivefold.optimizers.schedules import CosineDecay, LearningRate, check_rate, schedule

# Work is counted as rows times parameters.
_SMALL_BATCH = 2e7  # below this, waking BLAS's threads costs more than it saves
_SMALL_PASS = 1e8  # above this, a network's final objective is not computed exactly
_MOMENTS = 10_000  # the schedule's length when the number of steps is not known


@dataclass(eq=False)
class Update:
    """An optimiser's state during a run. Calling it with a gradient updates the parameters."""

    optimizer: "_MiniBatch"
    parameters: Array  # updated in place
    rates: Any  # a function from the step number to the learning rate
    weights: int  # how many leading parameters are weights, not biases
    memory: Array  # running averages of the gradient's moments, [moments, parameters]
    rate: float = 0.0  # the learning rate of the latest step
    steps: int = 0
    layout: Any = None  # the parameters' `Layout`, if they belong to a hypothesis
    state: Any = None  # anything else that the update rule keeps, such as SOAP's bases

    def __call__(self, gradient: Array) -> None:
        self.rate = float(self.rates(self.steps))
        self.steps += 1
        self.optimizer.move(self, gradient)


class _MiniBatch:
    """The base of SGD and Adam. Each epoch shuffles the rows and takes one step per batch."""

    learning_rate: LearningRate | None
    batch_size: int
    epochs: int
    fixed_length: ClassVar[bool] = True
    moments: ClassVar[int]  # how many running averages the rule keeps for each parameter

    def __post_init__(self) -> None:
        check_rate(self.learning_rate)
        check_count("batch_size", self.batch_size, 1)
        check_count("epochs", self.epochs, 1)

    def usual_rate(self, objective: Objective) -> float:
        """Returns the peak of the cosine schedule that is used if no learning rate is given."""
        raise NotImplementedError

    def move(self, update: Update, gradient: Array) -> None:
        raise NotImplementedError

    def reach(self, update: Update) -> Any:
        """Returns how far a constant gradient of 1 would move each weight in the current step.

        This rate scales the soft threshold of the L1 penalty.
        """
        raise NotImplementedError

    def start(self, parameters: Array, steps: int, rate: float = 0.01, weights: int = 0) -> Update:
        """Returns a callable that updates the flat vector `parameters` in place from a gradient.

        This is for callers that compute their own gradients. `steps` is the length of the run,
        `rate` is used if the optimiser has no learning rate, and weight decay applies to the first
        `weights` parameters.
        """
        rates = schedule(self.learning_rate or CosineDecay(rate, warmup=0.05), steps)
        memory = np.zeros((self.moments, len(parameters)), parameters.dtype)
        return Update(self, parameters, rates, weights, memory)

    def minimize(self, objective: Objective) -> Solution:
        [solution] = self.stages(objective, [self.epochs])
        if objective.affine or len(objective.y) * objective.layout.size < _SMALL_PASS:
            return _measured(solution, objective)
        return solution

    def stages(self, objective: Objective, stops: Sequence[int]) -> Iterator[Solution]:
        """Trains once, and yields the solution after each number of epochs in `stops`.

        Each solution's objective is the mean of the mini-batch estimates in its last epoch.
        """
        if list(stops) != sorted(stops) or not 1 <= stops[0] <= stops[-1] <= self.epochs:
            raise InputError(f"stops must be ascending epochs, from 1 to {self.epochs}: {stops}.")
        batches = math.ceil(len(objective.y) / self.batch_size)
        run = _TrainingRun(self, objective, self.epochs * batches)
        small = self.batch_size * objective.layout.size < _SMALL_BATCH
        for stop in stops:
            with serial_blas if small else nullcontext(), np.errstate(all="ignore"):
                while run.update.steps < stop * batches and not run.monitor.stopped_early:
                    run.train_epoch(objective.rows)
                    run.monitor.validate(run.update.parameters, run.epoch_objective)
            yield run.solution()

    def streamed(
        self, objective: Objective, parts: Iterable[tuple[Matrix, Array, Array, float, float]]
    ) -> Iterator[Solution]:
        """Trains on rows that arrive in parts, and yields the solution after each part.

        A part is X, y, row weights that sum to 1, and its start and end as fractions of the whole
        run, which place it on the learning-rate schedule. The rows in `objective` are not trained
        on.
        """
        run = _TrainingRun(self, objective, _MOMENTS)
        rates = run.update.rates
        for X, y, weights, start, end in parts:
            batches = math.ceil(len(y) / self.batch_size)
            positions = np.linspace(start, end, batches, endpoint=False) * _MOMENTS
            run.update.rates = dict(enumerate(map(rates, positions), run.update.steps)).get
            with serial_blas, np.errstate(all="ignore"):
                run.train_epoch((X, y, weights))
            yield run.solution()


class _TrainingRun:
    """One mini-batch training run, with a learning-rate schedule that is `steps` long."""

    def __init__(self, optimizer: _MiniBatch, objective: Objective, steps: int) -> None:
        self.rng = np.random.default_rng(objective.seed)
        parameters, rate = objective.start(self.rng), optimizer.usual_rate(objective)
        self.update = optimizer.start(parameters, steps, rate, objective.layout.weights)
        self.update.layout = objective.layout
        self.evaluator = Differentiator(objective, parameters)
        self.monitor = Progress(optimizer, objective)
        self.epoch_objective = math.nan  # the mean over the latest epoch's batches

    def train_epoch(self, rows: tuple[Matrix, Array, Array]) -> None:
        update, monitor, objective = self.update, self.monitor, self.evaluator.objective
        optimizer, parameters, first = update.optimizer, update.parameters, update.steps
        for X, y, weights in _batches(*rows, optimizer.batch_size, self.rng):
            value = self.evaluator(X, y, weights, self.rng)
            monitor.note(value + objective.l1_part(parameters), update.rate)
            update(self.evaluator.gradient)
            if objective.l1:
                soft_threshold(parameters[: update.weights], objective.l1 * optimizer.reach(update))
        if not np.isfinite(parameters).all():
            raise monitor.diverged(update.rate)
        self.epoch_objective = sum(monitor.history[first:]) / (update.steps - first)

    def solution(self) -> Solution:
        parameters, steps = self.update.parameters, self.update.steps
        return self.monitor.solution(parameters, self.epoch_objective, steps, converged=False)


def _batches(
    X: Matrix, y: Array, weights: Array, size: int, rng: np.random.Generator
) -> Iterator[tuple[Matrix, Array, Array]]:
    """Yields the rows in shuffled batches, each as X, y and row weights.

    The weights are scaled so that the mean of the batches' losses is the mean loss over all rows. A
    row therefore counts the same in a short last batch as in any other.
    """
    order, batches = rng.permutation(len(y)), blocks(len(y), size)
    y, weights = y[order], weights[order] * len(batches)
    contiguous = isinstance(X, np.ndarray) and X.flags.c_contiguous  # else `take` copies all of X
    for batch in batches:
        rows = order[batch]
        yield X.take(rows, axis=0) if contiguous else X[rows], y[batch], weights[batch]


def _measured(solution: Solution, objective: Objective) -> Solution:
    """Returns the solution with its exact objective, computed in one pass over all the rows.

    Under an L1 penalty, a full-batch proximal step first zeroes the tiny weights that mini-batch
    noise leaves.
    """
    with np.errstate(all="ignore"):
        end = Point.at(objective, solution.parameters)
        if objective.l1:
            end = end.descend(1.0)[0]
    start = Point.at(objective, objective.start(np.random.default_rng(objective.seed)))
    converged = solution.converged or end.steepness() <= 0.03 * start.typical_slope()
    return replace(solution, parameters=end.parameters, objective=end.value, converged=converged)


@dataclass(frozen=True)
class SGD(_MiniBatch):
    """Stochastic gradient descent: v ← momentum · v + gradient, then w ← w − rate · v.

    If `learning_rate` is None, the rate follows a cosine schedule. For a linear hypothesis, the
    schedule's peak is chosen from the scale of the features.
    """

    learning_rate: LearningRate | None = None
    batch_size: int = 32
    epochs: int = 200
    momentum: float = 0.9
    moments: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_below_one("momentum", self.momentum)

    def usual_rate(self, objective: Objective) -> float:
        if not objective.affine:
            return 0.2 * (1 - self.momentum)
        mean, variance = objective.moments()  # the mean of |x|² bounds the curvature
        bound = 1 + float(np.sum(mean**2 + variance)) + objective.l2
        # Classification losses have less curvature, so they tolerate a higher rate.
        gentle = 3 if getattr(objective.loss, "classifies", False) else 1
        return gentle * min(0.3, (1 - self.momentum) * self.batch_size / 8) / bound

    def move(self, update: Update, gradient: Array) -> None:
        [velocity] = update.memory
        velocity *= self.momentum
        velocity += gradient
        update.parameters -= update.rate * velocity

    def reach(self, update: Update) -> float:
        return update.rate / (1 - self.momentum)


@dataclass(frozen=True)
class Adam(_MiniBatch):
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
    moments: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_below_one("beta1", self.beta1)
        check_below_one("beta2", self.beta2)
        check_size("epsilon", self.epsilon)
        check_size("weight_decay", self.weight_decay, zero=True)

    def usual_rate(self, objective: Objective) -> float:
        return 0.2 if objective.affine else 0.005

    def move(self, update: Update, gradient: Array) -> None:
        if gradient.shape != update.parameters.shape:
            raise InputError(f"The gradient must have shape {update.parameters.shape}.")
        settings = map(float, (self.beta1, self.beta2, self.epsilon, self.weight_decay))
        mean, square = update.memory[0], update.memory[1]
        dense.adam(
            update.parameters,
            gradient,
            mean,
            square,
            update.steps,
            update.rate,
            *settings,
            update.weights,
        )

    def reach(self, update: Update) -> Array:
        square = update.memory[1, : update.weights] / (1 - self.beta2**update.steps)
        return update.rate / (np.sqrt(square) + self.epsilon)
