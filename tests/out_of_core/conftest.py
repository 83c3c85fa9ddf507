import pytest

from fivefold.out_of_core import chunks
from fivefold.problem import sampling
from fivefold.tables import limits


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    """A table of some thousands of rows is then sampled, and comes in many batches."""
    monkeypatch.setattr(limits, "BASE_BATCH_BYTES", 2**15)
    monkeypatch.setattr(chunks, "CELLS_PER_CHUNK", 8000)
    monkeypatch.setattr(sampling, "_MIN_SAMPLE_BYTES", 0)
    monkeypatch.setattr(sampling, "memory_limit", lambda: sampling.LIBRARY_OVERHEAD_BYTES + 2e6)
