"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Reordering sums lets loops use vector instructions. Unlike full fast-math, these flags leave
# NaN and infinity their meaning.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Callable[..., Any], *, reorder: bool = True) -> Callable[..., Any]:
    """Compile on first use, cache on disk, and release the GIL while running."""
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=reorder and _REORDER)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return compiled
    return compiled


def exact_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose arithmetic happens in the order written."""
    return kernel(function, reorder=False)
