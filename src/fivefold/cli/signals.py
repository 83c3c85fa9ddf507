"""How the `fit` command hears SIGTERM and Ctrl-C. The library itself installs no handler."""

import math
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from fivefold.budget import Stop
from fivefold.cli.terminal import say

_NOTICE = 2.0  # seconds for the closing steps; a container is killed ten seconds after SIGTERM


@contextmanager
def stopping_gracefully() -> Iterator[None]:
    """Within this, a signal cuts a fit short, and what it has found is still tested and saved.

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
        except BaseException:  # a library may raise its own in place of the handler's
            if stop.has_model or not heard:
                raise
            say("Stopped before any trial had finished. Nothing was saved.", aside=True)
            raise SystemExit(128 + heard[0]) from None
