"""Handles SIGTERM and Ctrl-C during `fit` and `forecast`. The library installs no handlers."""

import math
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from fivefold.budget import Stop
from fivefold.cli.terminal import say

_NOTICE = 2.0  # for the closing steps; a container is killed after ten seconds


@contextmanager
def stopping_gracefully() -> Iterator[None]:
    """A context in which a signal ends the search early. The best model so far is tested and saved.

    A second Ctrl-C stops at once. A second SIGTERM does not, as `timeout` and others send two.
    """
    stop, heard = Stop(), list[int]()

    def hear(number: int, frame: Any) -> None:
        if number == signal.SIGINT and heard:
            raise KeyboardInterrupt
        heard.append(number)
        stop.ask(_NOTICE if number == signal.SIGTERM else math.inf)
        if not stop.has_model:
            raise SystemExit

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, hear))
        stack.enter_context(stop.heeded())
        try:
            yield
        except BaseException:  # a library may replace the handler's exception with another
            if stop.has_model or not heard:
                raise
            say("Stopped before any trial had finished. Nothing was saved.", aside=True)
            raise SystemExit(128 + heard[0]) from None
