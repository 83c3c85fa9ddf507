"""Numba-compiled inner loops on arrays, and the thread pool that runs them.

Each kernel is single-threaded and releases the GIL; the `threads` module runs them in parallel.
"""

from functools import cache
from importlib import import_module
from typing import Any


@cache
def import_kernel_module(name: str) -> Any:
    """Imports a kernel module on first use, so that loading a model does not import Numba."""
    return import_module(f"fivefold.kernels.{name}")
