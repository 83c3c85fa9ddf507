"""The protocol for a trial's fitted candidates, which every way of fitting them returns."""

import copy
from typing import Any, Protocol

from fivefold.arrays import Array, OutputKind


class FoldFits(Protocol):
    """A trial's candidates, fitted on one fold."""

    def predict_held_out(self, output: OutputKind) -> Array:
        """Predict the held-out rows: [candidates, rows], then classes or outputs if several."""

    def fitted_candidate(self, index: int) -> Any:
        """Return the fitted learner of one candidate."""


def unfitted_copy(candidate: Any) -> Any:
    """Return an unfitted copy that shares the original's parts, so is far quicker than `clone`."""
    fresh = copy.copy(candidate)
    for name in [name for name in vars(fresh) if name.endswith("_")]:
        delattr(fresh, name)
    return fresh
