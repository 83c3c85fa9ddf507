"""Gradient-free optimisers, which score a whole population of parameter vectors in one call."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.errors import InputError, check_count, check_share
from fivefold.objective import Objective, Solution
from fivefold.objective.setting_checks import check_positive
from fivefold.optimizers.monitor import TrainingMonitor

# Maps a population, [members, size], to its scores, [members]. Lower is better.
PopulationScorer: TypeAlias = Callable[[Array], Array]


def _score_population(score: PopulationScorer, members: Array) -> Array:
    """Returns each member's score. A NaN score becomes infinity, which is the worst possible."""
    check_deadline()
    with np.errstate(all="ignore"):
        values = np.asarray(score(members), float)
    if values.shape != (len(members),):
        raise InputError(f"The function must give one number for each vector, not {values.shape}.")
    return np.where(np.isnan(values), np.inf, values)


def _has_plateaued(history: Any) -> bool:
    """Whether the last 20% of the run made at most 0.1% of the total improvement."""
    return bool(
        history[len(history) * 4 // 5 - 1] - history[-1] <= (history[0] - history[-1]) / 1e3
    )


class _PopulationOptimizer:
    population: int
    generations: int
    scale: float
    fixed_length: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_count("population", self.population, 2)
        check_count("generations", self.generations, 1)
        check_positive("scale", self.scale)

    def search(
        self, score: PopulationScorer, start: Array, rng: np.random.Generator, noisy: bool = False
    ) -> Iterator[tuple[Array, float]]:
        """Yields each generation's best member and its score, with one call of `score` for each.

        If the scores are `noisy`, the mutations are kept from shrinking, so that the search does
        not settle on a member that scored well by chance.
        """
        raise NotImplementedError

    def minimize(
        self,
        objective: Objective | Callable[[Array], Any],
        start: Any = None,
        *,
        batched: bool = False,
        noisy: bool = False,
        random_state: Any = 0,
    ) -> Solution:
        """Minimises a learner's objective, or a plain function of a vector, starting at `start`.

        A `batched` function scores a whole population, [members, size], in one call.
        """
        if isinstance(objective, Objective):
            return self._minimize_objective(objective)
        if np.ndim(start) != 1:
            raise InputError("To minimise a function, give a vector to start from: minimize(f, x).")
        score: Any = objective if batched else lambda members: [objective(x) for x in members]
        rng, history = np.random.default_rng(random_state), []
        for leader in self.search(score, np.array(start, float), rng, noisy):
            history.append(leader[1])
        if history[-1] == np.inf:
            raise InputError("The function was NaN or infinite at every point. Try another start.")
        return Solution(*leader, self.generations, _has_plateaued(history), self, np.array(history))

    def _minimize_objective(self, objective: Objective) -> Solution:
        rng, monitor = np.random.default_rng(objective.seed), TrainingMonitor(self, objective)
        for best, value in self.search(objective.value_per_member, objective.start(rng), rng):
            monitor.record_step(value)
            if monitor.check_early_stopping(best, value):
                break
        history = monitor.history
        return monitor.build_solution(best, value, len(history), _has_plateaued(history))


@dataclass(frozen=True)
class RandomSearch(_PopulationOptimizer):
    """Adaptive random search: it samples points around the best so far, and moves to the best.

    The points' distances vary widely around a search radius. The radius starts at `scale`, and
    adapts to the distance of each generation's best point.
    """

    population: int = 50
    generations: int = 300
    scale: float = 1.0

    def search(
        self, score: PopulationScorer, start: Array, rng: np.random.Generator, noisy: bool = False
    ) -> Iterator[tuple[Array, float]]:
        best, radius = start, self.scale
        for _ in range(self.generations):
            distances = radius * 10 ** rng.uniform(-1.5, 0.5, self.population)
            distances[0] = 0  # the best point so far is scored again, and wins ties
            members = best + distances[:, None] * rng.standard_normal((self.population, len(best)))
            values = _score_population(score, members)
            winner = values.argmin()
            best = members[winner]
            if not noisy:
                radius = np.sqrt(3 * radius * distances[winner]) if winner else radius / 2
                radius = radius if radius > 1e-9 * self.scale else self.scale  # restart the radius
            yield best, float(values[winner])


@dataclass(frozen=True)
class Genetic(_PopulationOptimizer):
    """A genetic algorithm, whose first generation is Gaussian with standard deviation `scale`.

    Each later generation is bred in four steps:

    - Selection: each parent is the best of `tournament` members drawn at random.
    - Crossover: with probability `crossover`, a child lies on the line through its two parents.
    - Mutation: with probability `mutation`, each gene gets Gaussian noise of an inherited scale.
    - Elitism: the `elite` best members survive unchanged.
    """

    population: int = 100
    generations: int = 200
    scale: float = 1.0
    tournament: int = 3
    crossover: float = 0.9
    mutation: float = 0.3
    elite: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("tournament", self.tournament, 1)
        check_share("crossover", self.crossover, inclusive=True)
        check_share("mutation", self.mutation, inclusive=True)
        check_count("elite", self.elite, 0)
        check_count("population", self.population, self.elite + 1)

    def search(
        self, score: PopulationScorer, start: Array, rng: np.random.Generator, noisy: bool = False
    ) -> Iterator[tuple[Array, float]]:
        members = start + self.scale * rng.standard_normal((self.population, len(start)))
        members[0] = start
        mutation_scales = np.full(self.population, self.scale / 2)
        for _ in range(self.generations):
            values = _score_population(score, members)
            order = np.argsort(values, kind="stable")
            members, mutation_scales = members[order], mutation_scales[order]
            yield members[0].copy(), float(values[order[0]])
            members[self.elite :], mutation_scales[self.elite :] = self._breed_children(
                members, mutation_scales, rng
            )
            if noisy:
                mutation_scales = np.clip(mutation_scales, self.scale / 20, self.scale)

    def _breed_children(
        self, ranked: Array, mutation_scales: Array, rng: Any
    ) -> tuple[Array, Array]:
        """Returns children and their mutation scales, bred from a generation sorted best first."""
        count = self.population - self.elite
        mothers, fathers = rng.integers(len(ranked), size=(self.tournament, 2, count)).min(axis=0)
        # A child may lie beyond either parent; otherwise the population could only contract.
        shares = rng.uniform(-0.5, 1.5, count) * (rng.random(count) < self.crossover)
        children = ranked[mothers] + shares[:, None] * (ranked[fathers] - ranked[mothers])
        mutation_scales = np.sqrt(
            mutation_scales[mothers] * mutation_scales[fathers]
        ) * rng.lognormal(0, 0.5, count)
        mutated = rng.random(children.shape) < self.mutation
        return children + mutated * mutation_scales[:, None] * rng.standard_normal(
            children.shape
        ), mutation_scales
