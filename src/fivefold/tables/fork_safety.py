"""Detects a forked process in which Polars would hang, as its threads do not survive a fork."""

import multiprocessing
import os
import threading
from functools import cache

import polars as pl

from fivefold.errors import InputError

_IMPORTING_PROCESS_ID = os.getpid()
_PROBE_TIMEOUT_SECONDS = 2.0  # the probe query either takes a millisecond or never ends


def check_polars_can_run() -> None:
    """Raises an error if Polars would hang in this process."""
    child = multiprocessing.parent_process() and multiprocessing.get_start_method() == "fork"
    if (child or os.getpid() != _IMPORTING_PROCESS_ID) and not _is_polars_responsive(os.getpid()):
        raise InputError(
            "This process was forked after Polars had run, and Polars would hang in it. "
            'Start processes by spawn: multiprocessing.get_context("spawn").'
        )


@cache
def _is_polars_responsive(process: int) -> bool:
    query = pl.LazyFrame({"a": [2, 1], "b": [1, 2]}).select(pl.all().sort())
    probe = threading.Thread(target=query.collect, daemon=True)
    probe.start()
    probe.join(_PROBE_TIMEOUT_SECONDS)
    return not probe.is_alive()
