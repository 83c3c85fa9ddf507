"""Keeps other sites' pages from using the app through the user's browser."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastapi import Request
from fastapi.responses import PlainTextResponse

_SECURITY_HEADERS = [
    (b"x-frame-options", b"SAMEORIGIN"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class SameOriginMiddleware:
    """Middleware that refuses cross-site requests, except for following a link to a page.

    The server has already checked the `Host` header.
    """

    app: Callable[..., Any]

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def with_headers(message: Any) -> None:
            more = (
                {"headers": [*message["headers"], *_SECURITY_HEADERS]}
                if "headers" in message
                else {}
            )
            await send(message | more)

        refused = scope["type"] == "http" and not _is_same_origin_or_link(Request(scope))
        app = PlainTextResponse("The app answers only its own pages.", 403) if refused else self.app
        await app(scope, receive, with_headers)


def _is_same_origin_or_link(request: Request) -> bool:
    headers, app_origin = request.headers, f"http://{request.headers.get('host')}"
    followed = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    same_origin = headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    return headers.get("origin", app_origin) == app_origin and (same_origin or followed)
