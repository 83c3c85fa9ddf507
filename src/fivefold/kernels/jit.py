"""The decorators that compile every kernel with Numba, and their on-disk cache."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import caching, serialize

# Reordering sums lets loops use vector instructions. Unlike full fast-math, these flags keep NaN
# and infinity working correctly.
_FASTMATH_FLAGS = {"reassoc", "contract", "nsz", "arcp"}


class _ChecksummedCacheFormat(caching.CompileResultCacheImpl):
    """Stores a checksum with cached machine code, because damaged code would crash the process."""

    def reduce(self, cres: Any) -> tuple[int, bytes]:
        data = serialize.dumps(super().reduce(cres))
        return zlib.crc32(data), data

    def rebuild(self, target_context: Any, payload: tuple[int, bytes]) -> Any:
        checksum, data = payload
        if zlib.crc32(data) != checksum:
            raise ValueError("The cached kernel is damaged.")
        return super().rebuild(target_context, pickle.loads(data))


class _FaultTolerantCache(caching.FunctionCache):
    """A Numba disk cache that never raises: on any error, the kernel is compiled in memory."""

    _impl_class = _ChecksummedCacheFormat

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):
            return super().load_overload(sig, target_context)
        with suppress(OSError):
            self.flush()  # so that the next process does not find a damaged cache
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def jit_kernel(function: Callable[..., Any], *, reorder: bool = True) -> Callable[..., Any]:
    """Makes a Numba kernel that compiles on first use, is cached on disk and releases the GIL."""
    jit = numba.njit(nogil=True, error_model="numpy", fastmath=reorder and _FASTMATH_FLAGS)
    compiled: Any = jit(function)
    with suppress(RuntimeError, OSError):  # no folder is writable
        compiled._cache = _FaultTolerantCache(function)
    return compiled


def strict_math_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a Numba kernel whose floating-point operations run in exactly the order written."""
    return jit_kernel(function, reorder=False)
