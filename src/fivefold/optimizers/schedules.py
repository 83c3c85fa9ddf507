"""Learning-rate schedules: functions of the step number, which counts updates from 0."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from fivefold.errors import check_count, check_share
from fivefold.objective.setting_checks import check_from_zero_to_below_one, check_positive


@dataclass(frozen=True)
class StepDecay:
    """A learning rate that falls in stages: rate · factor^⌊step / every⌋."""

    rate: float = 0.1
    factor: float = 0.5
    every: int = 100

    def __post_init__(self) -> None:
        check_positive("rate", self.rate)
        check_share("factor", self.factor, inclusive=True)
        check_count("every", self.every, 1)

    def __call__(self, step: int) -> float:
        return self.rate * self.factor ** (step // self.every)


@dataclass(frozen=True)
class ExponentialDecay:
    """A learning rate that falls exponentially: rate · exp(−decay · step)."""

    rate: float = 0.1
    decay: float = 0.001

    def __post_init__(self) -> None:
        check_positive("rate", self.rate)
        check_positive("decay", self.decay, allow_zero=True)

    def __call__(self, step: int) -> float:
        return self.rate * math.exp(-self.decay * step)


@dataclass(frozen=True)
class InverseTimeDecay:
    """A learning rate that falls as rate / (1 + decay · step)."""

    rate: float = 0.1
    decay: float = 0.01

    def __post_init__(self) -> None:
        check_positive("rate", self.rate)
        check_positive("decay", self.decay, allow_zero=True)

    def __call__(self, step: int) -> float:
        return self.rate / (1 + self.decay * step)


@dataclass(frozen=True)
class CosineDecay:
    """A learning rate that rises linearly to `rate`, then falls to zero along half a cosine.

    `warmup` is the fraction of the run that the rise takes.
    """

    rate: float = 0.1
    warmup: float = 0.0

    def __post_init__(self) -> None:
        check_positive("rate", self.rate)
        check_from_zero_to_below_one("warmup", self.warmup)

    def over(self, steps: int) -> Callable[[int], float]:
        """Returns the learning rate as a function of the step, for a run of `steps` steps."""
        rise = int(self.warmup * steps)

        def rate(step: int) -> float:
            if step < rise:
                return self.rate * (step + 1) / rise
            return self.rate * (1 + math.cos(math.pi * min(1, (step - rise) / (steps - rise)))) / 2

        return rate


LearningRate: TypeAlias = float | Callable[[int], float] | CosineDecay


def check_learning_rate(learning_rate: Any) -> None:
    if not (learning_rate is None or callable(learning_rate) or hasattr(learning_rate, "over")):
        check_positive("learning_rate", learning_rate)


def as_schedule(learning_rate: Any, steps: int) -> Callable[[int], float]:
    """Turns a constant, callable or `CosineDecay` learning rate into a function of the step."""
    if hasattr(learning_rate, "over"):
        return learning_rate.over(steps)
    return learning_rate if callable(learning_rate) else lambda step: learning_rate
