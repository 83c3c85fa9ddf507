"""Permutation importance: how much worse the score gets when one column is shuffled."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Expired, Stopwatch, check_deadline
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.diagnosis.samples import PredictedSample, draw_predicted_sample, rows_per_batch
from fivefold.kernels.threads import block_slices, parallel_map

_MAX_REPEATS = 5
_MAX_UNSCREENED_COLUMNS = 60
_MIN_SAMPLE_ROWS = 40
_MIN_ROWS_PER_SHUFFLE = 200  # with time for fewer, a wide table's columns are screened
_MAX_GROUP_SAMPLE_ROWS = 4000


def permutation_importance(
    inputs: DiagnosisInputs, held_out: PredictedSample, row_budget: int
) -> dict[str, float]:
    """Returns how much the score worsens when each column is shuffled, largest first.

    About `row_budget` rows are predicted in all. Columns that screening removed, or that were not
    reached by the deadline, are omitted.
    """
    names = list(held_out.rows.positions_by_source())
    columns = np.arange(len(names))
    if len(columns) > _MAX_UNSCREENED_COLUMNS and row_budget // len(columns) < min(
        len(held_out), _MIN_ROWS_PER_SHUFFLE
    ):
        columns = _screen_columns(inputs, held_out.first_rows(_MIN_SAMPLE_ROWS), row_budget // 2)
        row_budget //= 2
    held_out = held_out.first_rows(max(row_budget // len(columns), _MIN_SAMPLE_ROWS))
    repeats = int(np.clip(row_budget // (len(columns) * len(held_out)), 1, _MAX_REPEATS))
    scores = _measure_after_each_shuffle(
        inputs,
        held_out,
        [(columns[[j]], repeat) for repeat in range(repeats) for j in range(len(columns))],
        lambda predictions: replace(held_out, predictions=predictions).score(inputs),
    )
    unshuffled, losses = held_out.score(inputs), {}
    for j, column in enumerate(columns):
        if done := [score for score in scores[j :: len(columns)] if score is not None]:
            loss = inputs.metric.sign * np.mean(np.subtract(done, unshuffled))
            losses[names[column]] = float(loss) + 0.0  # never −0.0
    return dict(sorted(losses.items(), key=lambda item: np.nan_to_num(-item[1], nan=np.inf)))


def group_importance(
    inputs: DiagnosisInputs, groups: Mapping[str, Sequence[str]], budget: Budget
) -> dict[str, float]:
    """Returns how much the score worsens when each group of columns is shuffled together.

    Groups that were not reached by the deadline are omitted.
    """
    place = {name: j for j, name in enumerate(inputs.training_rows.positions_by_source())}
    columns = {
        name: np.array([place[n] for n in members]) for name, members in groups.items() if members
    }
    if not columns:
        return {}
    watch = Stopwatch()
    held_out = draw_predicted_sample(
        inputs, inputs.fold_held_out_indices, _MIN_ROWS_PER_SHUFFLE, inputs.fold_predict
    )
    count = budget.count_that_fits(
        0.7, (len(columns) + 1) * watch.elapsed() / len(held_out), _MAX_GROUP_SAMPLE_ROWS
    )
    held_out = (
        draw_predicted_sample(inputs, inputs.fold_held_out_indices, count, inputs.fold_predict)
        if count > len(held_out)
        else held_out
    )
    with budget.enforced():
        scores = _measure_after_each_shuffle(
            inputs,
            held_out,
            [(members, 0) for members in columns.values()],
            lambda predictions: replace(held_out, predictions=predictions).score(inputs),
        )
    unshuffled, pairs = held_out.score(inputs), zip(columns, scores, strict=True)
    return {
        name: inputs.metric.sign * (score - unshuffled) + 0.0
        for name, score in pairs
        if score is not None
    }


def _screen_columns(inputs: DiagnosisInputs, held_out: PredictedSample, row_budget: int) -> Array:
    """Returns the columns that are worth measuring one by one, found by successive halving.

    Each round shuffles groups of columns, and keeps the half of the groups that change the
    predictions most.
    """
    columns = np.arange(len(held_out.rows.positions_by_source()))
    copies = row_budget // len(held_out)
    rounds = np.log2(max(2.0, 4 * len(columns) / max(copies, 1)))
    groups = int(np.clip(copies / rounds, 8, _MAX_UNSCREENED_COLUMNS))
    while len(columns) > groups:
        parts = np.array_split(columns, groups)
        moves = _measure_after_each_shuffle(
            inputs,
            held_out,
            [(part, 0) for part in parts],
            lambda predictions: float(np.square(predictions - held_out.predictions).mean()),
        )
        if None in moves:
            raise Expired
        best = np.argsort(-np.array(moves), kind="stable")[: groups // 2]
        columns = np.sort(np.concatenate([parts[g] for g in best]))
    return columns


def _measure_after_each_shuffle(
    inputs: DiagnosisInputs,
    held_out: PredictedSample,
    jobs: list[tuple[Array, int]],
    measure: Callable[[Array], float],
) -> list[float | None]:
    """Applies `measure` to the predictions for each job, which is (columns to shuffle, seed).

    A job that was not reached by the deadline gives None.
    """
    values = held_out.rows.values
    count = len(held_out)
    sources = list(held_out.rows.positions_by_source().values())
    orders = [np.random.default_rng(seed).permutation(count) for seed in range(_MAX_REPEATS)]
    results: list[float | None] = [None] * len(jobs)

    def run(batch: slice) -> None:
        copies = np.tile(values, (len(jobs[batch]), 1, 1))
        for copy, (shuffled, seed) in zip(copies, jobs[batch], strict=True):
            columns = np.concatenate([sources[j] for j in shuffled])
            copy[:, columns] = values[np.ix_(orders[seed], columns)]
        predictions = inputs.fold_predict(replace(held_out.rows, values=np.concatenate(copies)))
        for job, one in enumerate(np.split(predictions, len(copies)), batch.start):
            results[job] = measure(one)
            if not inputs.metric.vectorised:
                check_deadline()

    with suppress(Expired):
        parallel_map(run, block_slices(len(jobs), max(1, rows_per_batch(values.shape[1]) // count)))
    return results
