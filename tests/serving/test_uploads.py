"""Reading a request's body, on each side of the sizes at which it is held differently."""

import asyncio
import tracemalloc

import numpy as np
import pytest
from fastapi import Request

from fivefold.serving.limits import REQUEST_SIZE_LIMITS, HTTPInputError
from fivefold.serving.uploads import _LARGE_BODY_BYTES, RequestBodyLimiter

LIMIT = REQUEST_SIZE_LIMITS["bytes"]


def read(body, piece_bytes, last=None):
    """Sends the body in pieces, with no stated length, and then the message `last`."""

    def messages():
        for start in range(0, len(body), piece_bytes):
            piece = body[start : start + piece_bytes]
            yield {"type": "http.request", "body": piece, "more_body": True}
        yield last or {"type": "http.request"}

    async def receive():
        return next(sent)

    async def whole():
        request = Request({"type": "http", "headers": []}, receive)
        async with RequestBodyLimiter().read_body(request) as received:
            return received

    sent = messages()
    return asyncio.run(whole())


@pytest.mark.parametrize("piece_bytes", [50_000, 2**16, LIMIT])
@pytest.mark.parametrize("size", [0, 1, _LARGE_BODY_BYTES, _LARGE_BODY_BYTES + 1, LIMIT])
def test_a_body_arrives_whole(size, piece_bytes):
    body = np.random.default_rng(0).bytes(size)
    assert read(body, piece_bytes) == body


@pytest.mark.parametrize("piece_bytes", [2**16, LIMIT + 1])
def test_one_byte_over_the_limit_is_refused(piece_bytes):
    with pytest.raises(HTTPInputError, match="over the limit") as refused:
        read(bytes(LIMIT + 1), piece_bytes)
    assert refused.value.status == 413


def test_an_unfinished_large_body_is_not_held_on_the_heap():
    body = bytes(LIMIT)
    tracemalloc.start()
    try:
        with pytest.raises(HTTPInputError, match="cut short"):
            read(body, 2**16, last={"type": "http.disconnect"})
        assert tracemalloc.get_traced_memory()[1] < LIMIT / 8
    finally:
        tracemalloc.stop()
