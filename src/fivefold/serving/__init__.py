"""`fivefold serve`: serves a model over HTTP, with FastAPI and Uvicorn."""

import re
import socket
import warnings
from collections.abc import Callable, Sequence
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from fivefold.errors import InputError, import_optional

_SHUTDOWN_GRACE_SECONDS = 5  # a container is killed ten seconds after SIGTERM
_LOOPBACK_NAMES = "localhost", "localhost.", "*.localhost", "127.0.0.1", "[::1]"


def serve(
    path: Path,
    load: Callable[[Path], Any],
    host: str,
    port: int,
    ready: Callable[[str], None],
    allowed_hosts: Sequence[str] = (),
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
        import_optional(library, "serve")
    from fivefold.serving.log import PredictionLog
    from fivefold.serving.model_file import ModelFileWatcher
    from fivefold.serving.routes import create_app

    if invalid := [
        name for name in allowed_hosts if not re.fullmatch(r"\*|(\*\.)?[\w.-]+|\[[\w:]+\]", name)
    ]:
        raise InputError(
            f"--allow-host takes a name such as models.example.org, not {invalid[0]!r}."
        )
    app = create_app(ModelFileWatcher(path, load, related, at), PredictionLog(log) if log else None)
    run_app_until_stopped(app, host, port, ready, allowed_hosts)


def run_app_until_stopped(
    app: Any, host: str, port: int, ready: Callable[[str], None], allowed_hosts: Sequence[str] = ()
) -> None:
    """Runs a FastAPI app until a signal stops the process."""
    uvicorn = import_optional("uvicorn", "serve")
    from fastapi.middleware.trustedhost import TrustedHostMiddleware

    from fivefold.serving.uploads import IdleTimeoutProtocol

    with _listening_socket(host, port) as listener:
        address, port, *_ = listener.getsockname()
        loopback = ip_address(address).is_loopback
        address = f"[{address}]" if ":" in address else address
        if loopback or allowed_hosts:  # checking the Host header prevents DNS rebinding
            allowed = [*_LOOPBACK_NAMES, address, host, *allowed_hosts]
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=allowed, www_redirect=False)
        if not loopback:
            warnings.warn(
                "Whoever can reach this port can use the model: the server asks for no password.",
                stacklevel=2,
            )
        settings = uvicorn.Config(
            app,
            http=IdleTimeoutProtocol,
            log_level="warning",
            timeout_graceful_shutdown=_SHUTDOWN_GRACE_SECONDS,
        )
        ready(f"http://{address}:{port}")
        uvicorn.Server(settings).run([listener])


def _listening_socket(host: str, port: int) -> socket.socket:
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
