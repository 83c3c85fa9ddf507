"""`fivefold app`: pages round the commands, for those who have no terminal habits.

Each step that takes time is the very command that its page shows, in a process of its own.
"""

from collections.abc import Callable
from pathlib import Path

from fivefold.errors import require


def run(folder: Path, port: int, ready: Callable[[str], None]) -> None:
    """Answer on loopback until a signal comes. `ready` is given the address."""
    require("fastapi", "serve")
    from fivefold.app.routes import app_for
    from fivefold.app.workspace import Workspace
    from fivefold.serving import listen

    listen(app_for(Workspace(folder)), "127.0.0.1", port, ready)
