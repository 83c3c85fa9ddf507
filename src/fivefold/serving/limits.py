"""How large a request may be."""

from fivefold.errors import InputError

# Requests take turns, so these bound how long one can keep the others waiting.
LIMITS = {"bytes": 2**24, "rows": 100_000, "cells": 2_000_000}


class Refusal(InputError):
    """Bad input that has a status of its own. Any other is 422."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def check_size(what: str, count: int) -> None:
    if count > LIMITS[what]:
        cause = f"The request is over the limit of {LIMITS[what]:,} {what}. Send it in parts."
        raise Refusal(413, cause)
