"""Runs one planned trial on the folds. Threads here and Dask workers call the same code."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import Deadline, Expired, allowed, parallel_map, serial_blas, until
from fivefold.metrics.metric import Metric
from fivefold.selection.dataset import Dataset
from fivefold.selection.folds import Design, Fold, sampled
from fivefold.selection.stages import stages
from fivefold.selection.trials import fit_fold
from fivefold.tuning.blend import Bag
from fivefold.tuning.families import all_families
from fivefold.tuning.family import Recipe, Shape
from fivefold.tuning.judge import Judge
from fivefold.tuning.links import ClassLink, Link, NumberLink
from fivefold.tuning.outcome import Outcome, Plan, Result

_RIVAL_CELLS = 5000  # up to here, luck in choosing along a path matters, so all of it is kept
_GAIN = 4e-4  # a smaller relative gain does not keep a learner growing


class _Hopeless(Exception):
    """The first folds were far worse than the leader's."""


@dataclass(frozen=True, eq=False)
class Workbench:
    """All that a trial needs. It holds training rows only."""

    data: Dataset
    design: Design
    metric: Metric
    seed: int
    shape: Shape = field(init=False)

    def __post_init__(self) -> None:
        data = self.data
        sizes = max(len(fold.train) for fold in data.folds), len(data.folds[-1].held)
        shape = Shape.of(data.X, data.y, sizes, data.classes, self.metric.name)
        object.__setattr__(self, "shape", shape)

    @cached_property
    def held(self) -> Array:
        """The rows that have out-of-fold predictions, in their order."""
        return np.concatenate([fold.held for fold in self.data.folds])

    @cached_property
    def judge(self) -> Judge:
        data = self.data
        return Judge(self.metric, data.y[self.held], data.weights_of(self.held), data.classes)

    @cached_property
    def first_rows(self) -> slice:
        """Of `held`, the rows of the folds after which a hopeless trial is dropped."""
        return slice(sum(len(fold.held) for fold in self.data.folds[:2]))

    def link(self, form: Any) -> Link:
        data = self.data
        if not data.classes:
            return NumberLink.of(form, data.y)
        shares = np.bincount(data.y, data.weights, data.classes) + 1e-9
        return ClassLink(form, shares / shares.sum())

    def recipe(self, plan: Plan) -> Recipe:
        shape = replace(self.shape, rows=min(plan.rows, self.shape.rows))
        seed = int(np.random.default_rng([self.seed, plan.number]).integers(2**30))
        return all_families()[plan.family].recipe(plan.settings, shape, plan.effort, seed)

    def thinned(self, fold: Fold, rows: int, design: Design | None = None) -> Fold:
        """The fold with at most about `rows` to train on: the same ones for all who ask."""
        rng = np.random.default_rng([self.seed, *fold.held[:1]])
        return self.data.cache.get(
            ("sample", fold, rows), lambda: sampled(fold, design or self.design, rows, rng)
        )

    def run(self, plan: Plan, deadline: Deadline) -> Outcome:
        start, result, error = time.perf_counter(), None, ""
        try:
            with serial_blas, until(deadline), np.errstate(all="ignore"):
                result = self._follow_path(plan)
        except (Expired, _Hopeless):
            pass
        except Exception as failure:  # one bad trial must not end the search
            error = f"{type(failure).__name__}: {failure}"
        seconds = (time.perf_counter() - start) * min(allowed(), len(self.data.folds))
        return Outcome(plan, seconds, result, error, cut_short=deadline.left() <= 0)

    def _follow_path(self, plan: Plan) -> Result:
        recipe, judge = self.recipe(plan), self.judge
        link = self.link(recipe.form)
        folds = [self.thinned(fold, plan.rows) for fold in self.data.folds]
        scores, rivals, best, stale = [], [], None, 0
        try:
            for learners, outputs in self._path(recipe, link, folds, plan.bar):
                if not np.isfinite(outputs).all():
                    raise ArithmeticError("its predictions are not finite")
                link = link.tuned(outputs, judge.y, judge.weights)
                predictions = link(outputs)
                loss = float(judge.loss(judge.essence(predictions)))
                predictions = predictions.astype(np.float32 if judge.classes else float)
                scores.append(float(judge.score(predictions)))
                rivals += [predictions] if predictions.size <= _RIVAL_CELLS else []
                stale = stale + 1 if best and loss > best[0] - _GAIN * abs(best[0]) else 0
                if best is None or loss < best[0]:
                    best = loss, len(scores) - 1, predictions, learners, link
                if 0 < recipe.patience <= stale:
                    break
        except Expired:
            if best is None:
                raise
        assert best is not None
        loss, index, predictions, learners, link = best
        bag, values = Bag(learners(), link), list(recipe.values[: len(scores)])
        shown = plan.settings | recipe.shown | {recipe.varied: values[index]}
        shown |= {"rows": plan.rows} if plan.rows < self.shape.rows else {}
        return Result(
            {name: value for name, value in shown.items() if value is not None},
            recipe.varied,
            values,
            scores,
            index,
            loss,
            predictions,
            np.stack(rivals or [predictions]),
            bag,
            sum(map(recipe.answer_cost, bag.learners)),
        )

    def _path(
        self, recipe: Recipe, link: Link, folds: list[Fold], bar: float
    ) -> Iterator[tuple[Any, Array]]:
        """For each candidate: a function that gives its learners, and its out-of-fold outputs."""
        data = _linked(self.data, link)
        if recipe.patience:
            for stage in stages(recipe.candidates[0], data, folds, recipe.values, link.output):
                learners, outputs = zip(*stage, strict=True)
                yield (lambda learners=learners: learners), np.concatenate(outputs)
            return

        def fit(fold: Fold) -> tuple[Any, Array]:
            fits = fit_fold(recipe.candidates, data, fold)
            return fits, fits.predict(link.output)

        early = 2 if np.isfinite(bar) else len(folds)
        done = parallel_map(fit, folds[:early])
        if early < len(folds):
            judge = self.judge[self.first_rows]
            first = np.concatenate([outputs for _, outputs in done], axis=1)
            tuned = (link.tuned(outputs, judge.y, judge.weights)(outputs) for outputs in first)
            if all(judge.loss(judge.essence(predictions)) > bar for predictions in tuned):
                raise _Hopeless
            done += parallel_map(fit, folds[early:])
        for i in range(len(recipe.candidates)):
            yield (
                lambda i=i: tuple(fits.learner(i) for fits, _ in done),
                np.concatenate([outputs[i] for _, outputs in done]),
            )

    def refit(self, plan: Plan, result: Result, fold: Fold, data: Dataset | None = None) -> Bag:
        """The result's candidate, trained on another fold of these rows, or of `data`."""
        recipe, link = self.recipe(plan), result.bag.link
        data, stop = _linked(data or self.data, link), result.values[result.best]
        fold = Fold(fold.train, fold.held[:0], fold.inner)
        with serial_blas, np.errstate(all="ignore"):
            if recipe.patience:
                [(learner, _)] = next(
                    stages(recipe.candidates[0], data, [fold], [stop], link.output)
                )
            else:
                learner = fit_fold([recipe.candidates[result.best]], data, fold).learner(0)
        return Bag((learner,), link)


def _linked(data: Dataset, link: Link) -> Dataset:
    return data.with_target(link.form, *link.target(data.y))
