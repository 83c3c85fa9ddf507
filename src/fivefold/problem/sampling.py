"""Samples a large table for the search, and maps the sample's rows back to the whole table."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget
from fivefold.memory import LIBRARY_OVERHEAD_BYTES, memory_limit
from fivefold.options import Options
from fivefold.problem.roles import LabelledRows
from fivefold.tables import ReadSettings
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import Sample, SampleLimits, read_or_sample
from fivefold.tables.sources import Source
from fivefold.tuning.family import BaseFamily

_PEAK_SAMPLE_COPIES = 12  # copies of the sample that a search may hold in memory at its peak
_MIN_SAMPLE_BYTES = 2e7
_MAX_UNSAMPLED_SIZE_RATIO = 2  # a table up to this many times the sample's limit is not sampled
_BYTES_PER_BUDGET_SECOND = 3e6  # what one second of budget can learn from
_MIN_BYTES_TO_SAMPLE_FOR_TIME = 2**30  # a smaller table is never sampled just to save time
# When all rows are trained on after the search, the sample only serves to choose settings, and is
# sized in rows. A table up to the given multiple of that size is searched whole.
_ROWS_PER_BUDGET_SECOND = 2000
_SEARCH_ROWS_RANGE = 50_000, 1_000_000
_MAX_UNSAMPLED_ROWS_RATIO = 6
_MAX_READING_BUDGET_SHARE = 0.1  # of the budget


def sample_limits(options: Options, budget: Budget, memory: float = math.inf) -> SampleLimits:
    in_memory = max(
        _MIN_SAMPLE_BYTES,
        (min(memory, memory_limit()) - LIBRARY_OVERHEAD_BYTES) / _PEAK_SAMPLE_COPIES,
    )
    in_time = max(_MIN_SAMPLE_BYTES, _BYTES_PER_BUDGET_SECOND * budget.data_sizing_seconds)
    whole = min(
        _MAX_UNSAMPLED_SIZE_RATIO * in_memory,
        max(_MAX_UNSAMPLED_SIZE_RATIO * in_time, _MIN_BYTES_TO_SAMPLE_FOR_TIME),
    )
    return SampleLimits(whole, min(in_memory, in_time), options.max_rows)


def read_table_or_sample(
    options: Options, budget: Budget, families: Iterable[BaseFamily] = (), memory: float = math.inf
) -> tuple[RawTable, Sample | None]:
    """Returns the table's raw cells, or for a large table those of a sample and its `Sample`.

    `families` are the families that will be trained. `memory` is a worker's memory in bytes, if
    workers will hold the sample.
    """
    given = options.target if options.has_several_targets else [options.target]
    targets = [str(name) for name in given if name is not None and options.within is None]
    source = Source(options.table, ReadSettings.from_options(options), targets)
    limits = sample_limits(options, budget, memory)
    extends = any(family.supports_out_of_core for family in families) and _can_train_beyond_sample(
        options
    )
    if extends and math.isfinite(budget.data_sizing_seconds):
        rows = int(
            np.clip(_ROWS_PER_BUDGET_SECOND * budget.data_sizing_seconds, *_SEARCH_ROWS_RANGE)
        )
        limits = replace(
            limits, max_unsampled_rows=_MAX_UNSAMPLED_ROWS_RATIO * rows, max_sample_rows=rows
        )
    cells, sample = read_or_sample(source, targets, limits, options.seed)
    return cells, sample and replace(sample, trains_on_all_rows=extends)


def _can_train_beyond_sample(options: Options) -> bool:
    """Whether the options allow training on the unsampled rows, with one hold-out for scoring."""
    own_folds = not isinstance(options.folds, int) or options.folds != Options.folds
    return not (
        options.has_several_targets or own_folds or options.max_rows or options.related is not None
    )


def charged_reading_seconds(sample: Sample, budget: Budget) -> float:
    """Returns the seconds that one more pass over the table is charged to the budget."""
    return min(sample.reading_seconds, _MAX_READING_BUDGET_SHARE * budget.seconds)


def reindex_and_weight_to_full_table(rows: LabelledRows, sample: Sample | None) -> LabelledRows:
    """Gives sampled rows their positions in the whole table, and inverse-probability weights.

    The weights undo the oversampling of rare classes.
    """
    if sample is None:
        return rows
    targets = rows.targets.with_resample_counts(
        _inverse_probability_weights(sample.inclusion_probabilities[rows.positions])
    )
    return replace(rows, positions=sample.positions[rows.positions], targets=targets)


def _inverse_probability_weights(probabilities: Array) -> Array | None:
    """Returns 1 / probability, scaled to a mean of 1; or None if all probabilities are equal."""
    return 1 / probabilities / np.mean(1 / probabilities) if np.ptp(probabilities) else None
