"""Opens the journal that records a forecast's search."""

import hashlib
from collections.abc import Mapping

import numpy as np

from fivefold.forecasting.sealing import SealedSeries
from fivefold.problem.problem import Problem
from fivefold.series.options import ForecastOptions
from fivefold.tuning.custom_family import Family
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.journal import Journal, RecordedWindowAndRowCounts


def open_journal(
    sealed: SealedSeries,
    problem: Problem,
    counts: tuple[int, int],
    options: ForecastOptions,
    families: Mapping[str, BaseFamily],
) -> Journal:
    """Opens the journal, and refuses one that belongs to a different search.

    If the series are the same but their features differ, the recorded trials are run again.
    """
    reader = sealed.table_adapter.reader
    panel = sealed.history.panel
    targets = problem.targets[0].training_targets
    subject = {
        "task": "forecast",
        "target": reader.target,
        "time": list(reader.time),
        "group": list(reader.series),
        "known": list(sealed.table_adapter.known),
        "horizon": sealed.framing.horizon,
        "seasons": list(sealed.framing.seasons),
        "holidays": options.holidays,
        "totals": options.totals,
        "tested": sealed.has_test,
        "metric": sealed.metric_name,
        "seed": int(options.seed),
        "families": list(families),
        "own families": [repr(one) for one in families.values() if isinstance(one, Family)] or None,
        "data": _hash_arrays(problem.rows.values, targets.y, targets.weight),
    }
    given = _hash_arrays(panel.lengths, panel.values, panel.times, panel.known)
    return Journal(
        options.journal, subject, RecordedWindowAndRowCounts(given, *counts), options.trusted
    )


def _hash_arrays(*arrays: np.ndarray | None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(b"" if array is None else np.ravel(array).data)
    return digest.hexdigest()
