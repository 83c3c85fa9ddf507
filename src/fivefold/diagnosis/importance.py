"""Permutation importance: how much worse the score gets when one column is shuffled."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Expired, Stopwatch, check_deadline
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.diagnosis.samples import Sample, draw, rows_at_once
from fivefold.kernels.threads import blocks, parallel_map

_REPEATS = 5
_MANY_COLUMNS = 60
_FEWEST_ROWS = 40
_ROWS_WHEN_WIDE = 200  # with time for fewer, a wide table's columns are screened
_GROUP_ROWS = 4000


def permutation_importance(inputs: DiagnosisInputs, held: Sample, work: int) -> dict[str, float]:
    """Returns how much the score worsens when each column is shuffled, largest first.

    About `row_budget` rows are predicted in all. Columns that screening removed, or that were not
    reached by the deadline, are omitted.
    """
    names = list(held.rows.sources())
    columns = np.arange(len(names))
    if len(columns) > _MANY_COLUMNS and work // len(columns) < min(len(held), _ROWS_WHEN_WIDE):
        columns = _screened(inputs, held.first(_FEWEST_ROWS), work // 2)
        work //= 2
    held = held.first(max(work // len(columns), _FEWEST_ROWS))
    repeats = int(np.clip(work // (len(columns) * len(held)), 1, _REPEATS))
    scores = _shuffled(
        inputs,
        held,
        [(columns[[j]], repeat) for repeat in range(repeats) for j in range(len(columns))],
        lambda predictions: replace(held, predictions=predictions).score(inputs),
    )
    whole, losses = held.score(inputs), {}
    for j, column in enumerate(columns):
        if done := [score for score in scores[j :: len(columns)] if score is not None]:
            loss = inputs.metric.sign * np.mean(np.subtract(done, whole))
            losses[names[column]] = float(loss) + 0.0  # never −0.0
    return dict(sorted(losses.items(), key=lambda item: np.nan_to_num(-item[1], nan=np.inf)))


def group_importance(
    inputs: DiagnosisInputs, groups: Mapping[str, Sequence[str]], budget: Budget
) -> dict[str, float]:
    """Returns how much the score worsens when each group of columns is shuffled together.

    Groups that were not reached by the deadline are omitted.
    """
    place = {name: j for j, name in enumerate(inputs.rows.sources())}
    columns = {name: np.array([place[n] for n in own]) for name, own in groups.items() if own}
    if not columns:
        return {}
    watch = Stopwatch()
    held = draw(inputs, inputs.fold_held, _ROWS_WHEN_WIDE, inputs.fold_model)
    count = budget.affords(0.7, (len(columns) + 1) * watch.elapsed() / len(held), _GROUP_ROWS)
    held = draw(inputs, inputs.fold_held, count, inputs.fold_model) if count > len(held) else held
    with budget.enforced():
        scores = _shuffled(
            inputs,
            held,
            [(own, 0) for own in columns.values()],
            lambda predictions: replace(held, predictions=predictions).score(inputs),
        )
    whole, pairs = held.score(inputs), zip(columns, scores, strict=True)
    return {
        name: inputs.metric.sign * (score - whole) + 0.0
        for name, score in pairs
        if score is not None
    }


def _screened(inputs: DiagnosisInputs, held: Sample, work: int) -> Array:
    """Returns the columns that are worth measuring one by one, found by successive halving.

    Each round shuffles groups of columns, and keeps the half of the groups that change the
    predictions most.
    """
    columns = np.arange(len(held.rows.sources()))
    copies = work // len(held)
    rounds = np.log2(max(2.0, 4 * len(columns) / max(copies, 1)))
    groups = int(np.clip(copies / rounds, 8, _MANY_COLUMNS))
    while len(columns) > groups:
        parts = np.array_split(columns, groups)
        moves = _shuffled(
            inputs,
            held,
            [(part, 0) for part in parts],
            lambda predictions: float(np.square(predictions - held.predictions).mean()),
        )
        if None in moves:
            raise Expired
        best = np.argsort(-np.array(moves), kind="stable")[: groups // 2]
        columns = np.sort(np.concatenate([parts[g] for g in best]))
    return columns


def _shuffled(
    inputs: DiagnosisInputs,
    held: Sample,
    jobs: list[tuple[Array, int]],
    measure: Callable[[Array], float],
) -> list[float | None]:
    """Applies `measure` to the predictions for each job, which is (columns to shuffle, seed).

    A job that was not reached by the deadline gives None.
    """
    values, count, sources = held.rows.values, len(held), list(held.rows.sources().values())
    orders = [np.random.default_rng(seed).permutation(count) for seed in range(_REPEATS)]
    results: list[float | None] = [None] * len(jobs)

    def run(some: slice) -> None:
        copies = np.tile(values, (len(jobs[some]), 1, 1))
        for copy, (shuffled, seed) in zip(copies, jobs[some], strict=True):
            columns = np.concatenate([sources[j] for j in shuffled])
            copy[:, columns] = values[np.ix_(orders[seed], columns)]
        predictions = inputs.fold_model(replace(held.rows, values=np.concatenate(copies)))
        for job, one in enumerate(np.split(predictions, len(copies)), some.start):
            results[job] = measure(one)
            if not inputs.metric.vectorised:
                check_deadline()

    with suppress(Expired):
        parallel_map(run, blocks(len(jobs), max(1, rows_at_once(values.shape[1]) // count)))
    return results
