"""The `fivefold` command. Heavy libraries are imported inside each command, so help is instant."""

import os
import signal
import sys
import warnings
from contextvars import copy_context

from fivefold.cli.commands import app
from fivefold.cli.streams import guarded_stderr, guarded_stdout
from fivefold.cli.terminal import print_lines, print_warning
from fivefold.errors import InputError

_BAD_INPUT_EXIT_CODE = 2
# The codes with which a shell reports these signals.
_SIGINT_AND_SIGTERM_EXIT_CODES = (128 + signal.SIGINT, 128 + signal.SIGTERM)


def main() -> None:
    warnings.showwarning = lambda message, *place, **more: print_warning(str(message))
    with guarded_stderr():
        try:
            with guarded_stdout():
                code = copy_context().run(_run_command)  # isolates context variables
        except InputError as error:
            print_lines(f"Error: {error}", to_stderr=True)
            code = _BAD_INPUT_EXIT_CODE
    if code in _SIGINT_AND_SIGTERM_EXIT_CODES:  # do not wait for threads that are still fitting
        os._exit(code)
    sys.exit(code)


def _run_command() -> int:
    try:
        app(prog_name="fivefold", windows_expand_args=False)  # or pa$$word would be pa$word
    except SystemExit as end:
        return int(end.code or 0)
    return 0
