"""Optimisers that step on mini-batches: one training loop, and an update rule for each."""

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

_SMALL_BATCH = (
    2e7  # rows times parameters: below this, waking BLAS's threads costs more than it saves
)
_SMALL_PASS = 1e8
_MOMENTS = 10_000  # the steps that a schedule is drawn over, where their true count is not known


@dataclass(eq=False)
class Update:
    """An update rule under way. Calling it with a gradient moves the parameters, in place."""

    optimizer: Any
    parameters: Array
    rates: Any
    weights: int
    memory: Array  # running averages, [moments, parameters]
    rate: float = 0.0
    steps: int = 0
    layout: Any = None  # of the parameters, where they are a hypothesis's
    state: Any = None  # whatever else the rule keeps

    def __call__(self, gradient: Array) -> None:
        self.rate = float(self.rates(self.steps))
        self.steps += 1
        self.optimizer.move(self, gradient)


class _MiniBatch:
    """Each epoch shuffles the rows and steps once for each batch."""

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
        """The peak of the cosine schedule that is followed when no learning rate is given."""
        raise NotImplementedError

    def move(self, update: Update, gradient: Array) -> None:
        raise NotImplementedError

    def reach(self, update: Update) -> Any:
        """How far a steady gradient of 1 now moves each weight: the proximal step's scale."""
        raise NotImplementedError

    def start(self, parameters: Array, steps: int, rate: float = 0.01, weights: int = 0) -> Update:
        """The update rule alone, for a caller with gradients of its own for a flat vector.

        `steps` is the length of the run, `rate` serves if there is no learning rate, and weight
        decay acts on the first `weights` parameters.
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
        """One run of all the epochs, seen after each count of epochs in `stops`.

        The objective of each is the mean of its last epoch's estimates.
        """
        if list(stops) != sorted(stops) or not 1 <= stops[0] <= stops[-1] <= self.epochs:
            raise InputError(f"Stops must rise from 1 to at most {self.epochs} epochs: {stops}.")
        rng, progress = np.random.default_rng(objective.seed), Progress(self, objective)
        parameters, batches = objective.start(rng), math.ceil(len(objective.y) / self.batch_size)
        update = self.start(
            parameters, self.epochs * batches, self.usual_rate(objective), objective.layout.weights
        )
        update.layout, differentiator = objective.layout, Differentiator(objective, parameters)
        small = self.batch_size * len(parameters) < _SMALL_BATCH
        for stop in stops:
            with serial_blas if small else nullcontext(), np.errstate(all="ignore"):
                while update.steps < stop * batches and not progress.stopped_early:
                    self._epoch(differentiator, update, progress, rng, objective.rows)
                    value = sum(progress.history[-batches:]) / batches
                    progress.validate(parameters, value)
            yield progress.solution(parameters, value, update.steps, converged=False)

    def streamed(
        self, objective: Objective, parts: Iterable[tuple[Matrix, Array, Array, float, float]]
    ) -> Iterator[Solution]:
        """One run over rows that come in parts, seen after each. The objective's own go unused.

        A part is X, y, weights that sum to 1, and the stretch of the run, from 0 to 1, that it is.
        """
        rng, progress = np.random.default_rng(objective.seed), Progress(self, objective)
        parameters, usual = objective.start(rng), self.usual_rate(objective)
        update = self.start(parameters, _MOMENTS, usual, objective.layout.weights)
        update.layout, differentiator = objective.layout, Differentiator(objective, parameters)
        rates = update.rates
        for X, y, weights, start, end in parts:
            first, batches = update.steps, math.ceil(len(y) / self.batch_size)
            moments = np.linspace(start, end, batches, endpoint=False) * _MOMENTS
            update.rates = dict(enumerate(map(rates, moments), first)).get
            with serial_blas, np.errstate(all="ignore"):
                self._epoch(differentiator, update, progress, rng, (X, y, weights))
            value = sum(progress.history[-batches:]) / batches
            yield progress.solution(parameters, value, update.steps, converged=False)

    def _epoch(
        self,
        differentiator: Differentiator,
        update: Update,
        progress: Progress,
        rng: Any,
        rows: tuple[Matrix, Array, Array],
    ) -> None:
        objective, parameters = differentiator.objective, update.parameters
        for X, y, weights in _batches(*rows, self.batch_size, rng):
            value = differentiator(X, y, weights, rng)
            progress.note(value + objective.l1_part(parameters), update.rate)
            update(differentiator.gradient)
            if objective.l1:
                soft_threshold(parameters[: update.weights], objective.l1 * self.reach(update))
        if not np.isfinite(parameters).all():
            raise progress.diverged(update.rate)


def _batches(
    X: Matrix, y: Array, weights: Array, size: int, rng: np.random.Generator
) -> Iterator[tuple[Matrix, Array, Array]]:
    """The rows in random order, weighted so that the batches' mean is the mean over all rows.

    So a row counts the same in a short last batch as in any other.
    """
    order, batches = rng.permutation(len(y)), blocks(len(y), size)
    y, weights = y[order], weights[order] * len(batches)
    contiguous = isinstance(X, np.ndarray) and X.flags.c_contiguous  # else `take` copies all of X
    for batch in batches:
        rows = order[batch]
        yield X.take(rows, axis=0) if contiguous else X[rows], y[batch], weights[batch]


def _measured(solution: Solution, objective: Objective) -> Solution:
    """The solution with its exact objective, from a pass over all the rows.

    With L1, a proximal step on that pass clears the specks that the batches' noise leaves.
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

    With no `learning_rate`, it follows a cosine from a rate that suits the size of the rows.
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
        gentle = 3 if getattr(objective.loss, "classifies", False) else 1  # such losses bend less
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
    """w ← w − rate · m / (√v + epsilon), with m and v running means of the gradient and its square.

    (Kingma and Ba, 2015.) Each step also shrinks the weights, not the biases, by the share
    rate · weight_decay. With no `learning_rate`, it follows a cosine from 0.2 for a linear
    hypothesis and from 0.005 for a network.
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
