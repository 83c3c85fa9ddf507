"""`fivefold serve`: serves a model over HTTP, with FastAPI and Uvicorn."""

import re
import socket
import warnings
from collections.abc import Callable, Sequence
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from fivefold.errors import InputError, require

_CLOSING_SECONDS = 5  # a container is killed ten seconds after SIGTERM
_LOOPBACK_NAMES = "localhost", "localhost.", "*.localhost", "127.0.0.1", "[::1]"


def serve(
    path: Path,
    load: Callable[[Path], Any],
    host: str,
    port: int,
    ready: Callable[[str], None],
    names: Sequence[str] = (),
    related: Any = None,
    at: Any = None,
    log: Path | None = None,
) -> None:
    """Serves the model until a signal stops the process.

    `ready` is called with the server's URL once the port is open. `allowed_hosts` are extra names
    that a request's `Host` header may have, such as a proxy's. The `related` tables are read each
    time the model is loaded.
    """
    for library in ("uvicorn", "fastapi"):
        require(library, "serve")
    from fivefold.serving.log import AnswerLog
    from fivefold.serving.model_file import ModelFile
    from fivefold.serving.routes import app_for

    if odd := [name for name in names if not re.fullmatch(r"\*|(\*\.)?[\w.-]+|\[[\w:]+\]", name)]:
        raise InputError(f"--allow-host takes a name such as models.example.org, not {odd[0]!r}.")
    app = app_for(ModelFile(path, load, related, at), AnswerLog(log) if log else None)
    listen(app, host, port, ready, names)


def listen(
    app: Any, host: str, port: int, ready: Callable[[str], None], names: Sequence[str] = ()
) -> None:
    """Runs a FastAPI app until a signal stops the process."""
    uvicorn = require("uvicorn", "serve")
    from fastapi.middleware.trustedhost import TrustedHostMiddleware

    from fivefold.serving.uploads import Connection

    with _listening(host, port) as listener:
        address, port, *_ = listener.getsockname()
        loopback = ip_address(address).is_loopback
        address = f"[{address}]" if ":" in address else address
        if loopback or names:  # checking the Host header prevents DNS rebinding
            allowed = [*_LOOPBACK_NAMES, address, host, *names]
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=allowed, www_redirect=False)
        if not loopback:
            warnings.warn(
                "Whoever can reach this port can use the model: the server asks for no password.",
                stacklevel=2,
            )
        settings = uvicorn.Config(
            app, http=Connection, log_level="warning", timeout_graceful_shutdown=_CLOSING_SECONDS
        )
        ready(f"http://{address}:{port}")
        uvicorn.Server(settings).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError is for a malformed host name
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(
            f"Cannot listen on port {port} of {host}: {cause}. Give another --port or --host."
        ) from None
    # Connections inherit this. Without it, a body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
