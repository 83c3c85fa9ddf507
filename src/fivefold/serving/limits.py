"""Limits on the size of a request."""

from fivefold.errors import InputError

# Requests are predicted one at a time, so these bound how long one can keep the others waiting.
REQUEST_SIZE_LIMITS = {"bytes": 2**24, "rows": 100_000, "cells": 2_000_000}


class HTTPInputError(InputError):
    """An input error with its own HTTP status. Any other `InputError` gets status 422."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def check_request_size(what: str, count: int) -> None:
    if count > REQUEST_SIZE_LIMITS[what]:
        limit = REQUEST_SIZE_LIMITS[what]
        cause = f"The request is over the limit of {limit:,} {what}. Send it in parts."
        raise HTTPInputError(413, cause)
