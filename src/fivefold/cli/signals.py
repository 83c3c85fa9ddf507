"""Handles SIGTERM and Ctrl-C during `fit` and `forecast`. The library installs no handlers."""

import math
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from fivefold.budget import StopRequest
from fivefold.cli.terminal import print_lines

_SIGTERM_GRACE_SECONDS = 2.0  # for the closing steps; a container is killed after ten seconds


@contextmanager
def stop_gracefully_on_signal() -> Iterator[None]:
    """A context in which a signal ends the search early. The best model so far is tested and saved.

    A second Ctrl-C stops at once. A second SIGTERM does not, as `timeout` and others send two.
    """
    stop, received = StopRequest(), list[int]()

    def handle_signal(number: int, frame: Any) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(number)
        stop.request(_SIGTERM_GRACE_SECONDS if number == signal.SIGTERM else math.inf)
        if not stop.has_model:
            raise SystemExit

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, handle_signal))
        stack.enter_context(stop.activated())
        try:
            yield
        except BaseException:  # a library may replace the handler's exception with another
            if stop.has_model or not received:
                raise
            print_lines("Stopped before any trial had finished. Nothing was saved.", to_stderr=True)
            raise SystemExit(128 + received[0]) from None
