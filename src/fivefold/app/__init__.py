"""`fivefold app`: local web pages that run the commands, for people who do not use a terminal.

Each slow step runs exactly the command that its page shows, in a separate process.
"""

from collections.abc import Callable
from pathlib import Path

from fivefold.errors import import_optional


def serve_app(folder: Path, port: int, ready: Callable[[str], None]) -> None:
    """Serves the app on 127.0.0.1 until a signal stops it. `ready` is called with the app's
    address."""
    import_optional("fastapi", "serve")
    from fivefold.app.routes import create_app
    from fivefold.app.workspace import Workspace
    from fivefold.serving import run_app_until_stopped

    run_app_until_stopped(create_app(Workspace(folder)), "127.0.0.1", port, ready)
