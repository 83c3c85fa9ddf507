"""`fivefold serve`: a model behind HTTP, on FastAPI and Uvicorn."""

import socket
import warnings
from collections.abc import Callable
from ipaddress import ip_address

from fivefold.auto.model import Model
from fivefold.errors import InputError, require

_CLOSING_SECONDS = 5  # for the requests under way; a container is killed ten after SIGTERM


def serve(model: Model, host: str, port: int, ready: Callable[[str], None]) -> None:
    """Answer until a signal comes. `ready` is given the address, once requests are taken."""
    uvicorn, _ = require("uvicorn", "serve"), require("fastapi", "serve")
    from fivefold.serving.routes import app_for

    settings = uvicorn.Config(
        app_for(model), log_level="warning", timeout_graceful_shutdown=_CLOSING_SECONDS
    )
    with _listening(host, port) as listener:
        host, port, *_ = listener.getsockname()
        if not ip_address(host).is_loopback:
            warnings.warn(
                "Whoever can reach this port can use the model: the server asks for no password.",
                stacklevel=2,
            )
        ready(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
        uvicorn.Server(settings).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # the latter for a name that no host could have
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(
            f"Cannot listen on port {port} of {host}: {cause}. Give another --port or --host."
        ) from None
    # Connections inherit this. Without it, a body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
