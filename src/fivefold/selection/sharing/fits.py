"""What every way of fitting a trial's candidates on a fold gives back."""

import copy
from typing import Any, Protocol

from fivefold.arrays import Array, Output


class Fits(Protocol):
    """A trial's candidates, fitted on one fold."""

    def predict(self, output: Output) -> Array:
        """Answers for the held rows: [candidates, rows], then classes or outputs if several."""

    def learner(self, index: int) -> Any:
        """One candidate, fitted."""


def unfitted(candidate: Any) -> Any:
    """A copy with the same settings. Unlike `clone`, it shares its parts, which is far quicker."""
    fresh = copy.copy(candidate)
    for name in [name for name in vars(fresh) if name.endswith("_")]:
        delattr(fresh, name)
    return fresh
