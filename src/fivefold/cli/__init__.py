"""The `fivefold` command. Heavy libraries are imported inside each command, so help is instant."""

import os
import signal
import sys
import warnings
from contextvars import copy_context

from fivefold.cli.commands import app
from fivefold.cli.streams import guarded_errors, guarded_output
from fivefold.cli.terminal import say, warn
from fivefold.errors import InputError

_BAD_INPUT = 2
_STOPPED = 128 + signal.SIGINT, 128 + signal.SIGTERM  # as a shell reports them


def main() -> None:
    warnings.showwarning = lambda message, *place, **more: warn(str(message))
    with guarded_errors():
        try:
            with guarded_output():
                code = copy_context().run(_run)  # isolates context variables
        except InputError as error:
            say(f"Error: {error}", aside=True)
            code = _BAD_INPUT
    if code in _STOPPED:  # do not wait for threads that are still fitting
        os._exit(code)
    sys.exit(code)


def _run() -> int:
    try:
        app(prog_name="fivefold", windows_expand_args=False)  # or pa$$word would be pa$word
    except SystemExit as end:
        return int(end.code or 0)
    return 0
