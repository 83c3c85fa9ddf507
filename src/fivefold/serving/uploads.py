"""Reads request bodies under limits, so that slow clients hold little memory, and not for long."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from fivefold.errors import InputError
from fivefold.serving.limits import Refusal, check_size

_SILENT_SECONDS = 10
_UPLOAD_SECONDS = 60
_WAIT_SECONDS = 30  # for a large body's turn to be read
_MOST_REQUESTS = 256
_MOST_LARGE = 4
_LARGE_BYTES = 2**18
_LINGER_SECONDS = 2  # enough for a nearby client to finish sending a refused body


class Uploads:
    """Limits the requests in progress. Large bodies queue unread, so never block small ones."""

    def __init__(self) -> None:
        self._requests, self._turns = 0, asyncio.Semaphore(_MOST_LARGE)

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytes]:
        """Yields the request's body. The request counts as in progress until the context ends."""
        check_size("bytes", int(request.headers.get("content-length", 0)))
        if self._requests >= _MOST_REQUESTS:
            raise _busy()
        self._requests += 1
        try:
            async with AsyncExitStack() as turn:
                yield await self._read(request, turn)
        finally:
            self._requests -= 1

    async def _read(self, request: Request, turn: AsyncExitStack) -> bytes:
        body, pieces, clock = bytearray(), request.stream(), asyncio.get_running_loop().time
        deadline, large = clock() + _UPLOAD_SECONDS, False
        try:
            while True:
                async with asyncio.timeout_at(min(deadline, clock() + _SILENT_SECONDS)):
                    if (piece := await anext(pieces, None)) is None:
                        return bytes(body)
                body += piece
                check_size("bytes", len(body))
                if not large and len(body) > _LARGE_BYTES:
                    await self._take_turn(turn)
                    deadline, large = clock() + _UPLOAD_SECONDS, True
        except ClientDisconnect:
            raise Refusal(400, "The body was cut short.") from None
        except TimeoutError:
            raise Refusal(408, "The body came too slowly. Send it again, or in parts.") from None
        finally:
            body.clear()  # or an error's traceback would hold it

    async def _take_turn(self, turn: AsyncExitStack) -> None:
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                await turn.enter_async_context(self._turns)
        except TimeoutError:
            raise _busy() from None


def _busy() -> Refusal:
    return Refusal(503, "Too many requests are under way. Try again soon.")


class Connection(AutoHTTPProtocol):  # type: ignore[valid-type, misc]
    """Closes a connection that sends no request. Uvicorn alone would wait for ever for headers."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._watch(None)

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(error)

    def _watch(self, answered: Any) -> None:
        def look() -> None:
            if self.cycle is answered:  # no request has begun since the last check
                self.transport.close()
            else:
                self._watch(self.cycle if self.cycle.response_complete else None)

        self._timer = self.loop.call_later(_SILENT_SECONDS, look)


def cause_of(error: InputError) -> str:
    return json.dumps({"detail": str(error)})


def early_refusal(error: InputError, status: int) -> Response:
    """Returns the error response for a request whose body may not have been read to its end."""
    return _EarlyRefusal(cause_of(error), status, {"connection": "close"}, "application/json")


class _EarlyRefusal(Response):
    """An error response that is sent at once, after which the rest of the request's body is briefly
    read and discarded. A client that is cut off while sending would see a broken pipe in place of
    the error."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start"} | start)
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})
