import pytest

from fivefold.out_of_core import pieces
from fivefold.problem import sampling
from fivefold.tables import limits


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    """A table of some thousands of rows is then sampled, and comes in many batches."""
    monkeypatch.setattr(limits, "BATCH", 2**15)
    monkeypatch.setattr(pieces, "CELLS_AT_ONCE", 8000)
    monkeypatch.setattr(sampling, "_LEAST", 0)
    monkeypatch.setattr(sampling, "memory_limit", lambda: sampling.LIBRARIES + 2e6)
