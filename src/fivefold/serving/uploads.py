"""Reads request bodies under limits, so that slow clients hold little memory, and not for long."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from io import BytesIO
from mmap import mmap
from typing import Any

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from fivefold.errors import InputError
from fivefold.serving.limits import REQUEST_SIZE_LIMITS, HTTPInputError, check_request_size

_MAX_IDLE_SECONDS = 10
_MAX_UPLOAD_SECONDS = 60
_MAX_QUEUE_SECONDS = 30  # for a large body's turn to be read
_MAX_CONCURRENT_REQUESTS = 256
_MAX_CONCURRENT_LARGE_BODIES = 4
_LARGE_BODY_BYTES = 2**18
_DRAIN_REFUSED_BODY_SECONDS = 2  # enough for a nearby client to finish sending a refused body


class RequestBodyLimiter:
    """Limits the requests in progress. Large bodies queue unread, so never block small ones."""

    def __init__(self) -> None:
        self._active_request_count = 0
        self._large_body_slots = asyncio.Semaphore(_MAX_CONCURRENT_LARGE_BODIES)

    @asynccontextmanager
    async def read_body(self, request: Request) -> AsyncIterator[bytes]:
        """Yields the request's body. The request counts as in progress until the context ends."""
        check_request_size("bytes", int(request.headers.get("content-length", 0)))
        if self._active_request_count >= _MAX_CONCURRENT_REQUESTS:
            raise _server_busy_error()
        self._active_request_count += 1
        try:
            async with AsyncExitStack() as turn:
                yield await self._read_within_limits(request, turn)
        finally:
            self._active_request_count -= 1

    async def _read_within_limits(self, request: Request, turn: AsyncExitStack) -> bytes:
        pieces, max_bytes = request.stream(), REQUEST_SIZE_LIMITS["bytes"]
        with BytesIO() as start:
            await _copy_body(pieces, start, stop_above_bytes=_LARGE_BODY_BYTES)
            if start.tell() <= _LARGE_BODY_BYTES:
                return start.getvalue()
            await self._wait_for_large_body_slot(turn)
            # A buffer that grows leaves its earlier copies on the heap. Mapped memory is taken
            # only as it is written, and is returned to the system when it is closed.
            with mmap(-1, max_bytes) as body:
                body.write(start.getvalue())
                await _copy_body(pieces, body, stop_above_bytes=max_bytes)
                return body[: body.tell()]

    async def _wait_for_large_body_slot(self, turn: AsyncExitStack) -> None:
        try:
            async with asyncio.timeout(_MAX_QUEUE_SECONDS):
                await turn.enter_async_context(self._large_body_slots)
        except TimeoutError:
            raise _server_busy_error() from None


async def _copy_body(
    pieces: AsyncIterator[bytes], buffer: BytesIO | mmap, stop_above_bytes: int
) -> None:
    """Writes the pieces to the buffer, until they end or it holds more than `stop_above_bytes`."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + _MAX_UPLOAD_SECONDS
    try:
        while buffer.tell() <= stop_above_bytes:
            async with asyncio.timeout_at(min(deadline, clock() + _MAX_IDLE_SECONDS)):
                if (piece := await anext(pieces, None)) is None:
                    return
            check_request_size("bytes", buffer.tell() + len(piece))
            buffer.write(piece)
    except ClientDisconnect:
        raise HTTPInputError(400, "The body was cut short.") from None
    except TimeoutError:
        raise HTTPInputError(408, "The body came too slowly. Send it again, or in parts.") from None


def _server_busy_error() -> HTTPInputError:
    return HTTPInputError(503, "Too many requests are under way. Try again soon.")


class IdleTimeoutProtocol(AutoHTTPProtocol):  # type: ignore[valid-type, misc]
    """Closes a connection that sends no request. Uvicorn alone would wait for ever for headers."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._schedule_idle_check(None)

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(error)

    def _schedule_idle_check(self, answered: Any) -> None:
        def look() -> None:
            if self.cycle is answered:  # no request has begun since the last check
                self.transport.close()
            else:
                self._schedule_idle_check(self.cycle if self.cycle.response_complete else None)

        self._timer = self.loop.call_later(_MAX_IDLE_SECONDS, look)


def error_json(error: InputError) -> str:
    return json.dumps({"detail": str(error)})


def early_error_response(error: InputError, status: int) -> Response:
    """Returns the error response for a request whose body may not have been read to its end."""
    return _DrainingErrorResponse(
        error_json(error), status, {"connection": "close"}, "application/json"
    )


class _DrainingErrorResponse(Response):
    """An error response that is sent at once, after which the rest of the request's body is briefly
    read and discarded. A client that is cut off while sending would see a broken pipe in place of
    the error."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start"} | start)
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_REFUSED_BODY_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})
