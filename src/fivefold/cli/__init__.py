"""The `fivefold` command. Heavy libraries are imported inside each command, so help is instant."""

import os
import sys
import warnings

from fivefold.cli.commands import app
from fivefold.cli.terminal import warn
from fivefold.errors import InputError, printable


def main() -> None:
    warnings.showwarning = lambda message, *place, **more: warn(str(message))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="fivefold")
    except InputError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except SystemExit as end:
        if end.code == 130:  # Ctrl-C: do not wait for threads that are still fitting
            sys.stderr.flush()
            os._exit(130)
        raise
