"""Hot loops: arrays in, arrays out. Each is serial and frees the GIL; `threads` spreads them."""

from functools import cache
from importlib import import_module
from typing import Any


@cache
def compiled(name: str) -> Any:
    """A module of kernels, and with it Numba, which merely loading a model does not need."""
    return import_module(f"fivefold.kernels.{name}")
